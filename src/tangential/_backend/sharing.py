"""Finds the loops whose iterations may be shared out among threads."""

from __future__ import annotations

from dataclasses import dataclass

from tangential._backend.native.layout import MOST_DETAILS
from tangential._backend.plan import BRIEF, Plan
from tangential._ir.nodes import POINTER, Op, Operation, Region, Type, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.footprints import accesses_of, fails_every_time, iterations_stay_apart
from tangential._optimize.rewriting import is_counted
from tangential._optimize.totals import follow_sum

_LEAST_COST = 16  # of an iteration; a cheaper loop waits for memory, and more threads do not help it
_MOST_SUMS = 64


@dataclass
class Sharing:
    """Each chunk of iterations has its own copy of the `private` arrays, and of the loop's sums."""

    private: dict[Value, Type]
    failures: list[Value]  # if any holds, the loop may need Python to word an error, so it stays on one thread


def own_cost(region: Region) -> int:
    """In additions, leaving out the regions within it."""
    return sum(PRIMITIVES[each.name].cost if each.name in PRIMITIVES else 1 for each in region.operations)


def find_sharing(plan: Plan, loop: Operation, repeats: bool) -> Sharing | None:
    body = loop.regions[0]
    if not (is_counted(loop) and _may_pay(plan, loop, repeats) and _carries_only_sums(body)):
        return None
    accesses = accesses_of(loop, plan.aliases, {}, with_checks=True, for_threads=True)
    if accesses is None or not all(map(_needs_no_lock, body.walk())):
        return None
    branches = (each for each in body.walk() if each.name is Op.IF and fails_every_time(each, body))
    sharing = Sharing({}, [branch.operands[0] for branch in branches])
    for buffers, found in accesses.items():
        names = {access.name for access in found}
        # Iterations after one that fails may have run.
        if names != {Op.LOAD} and plan.effects[body].checks and buffers in plan.seen_by_python:
            return None
        if Op.ACCUMULATE not in names and loop.attributes.independent:
            continue
        if iterations_stay_apart({buffers: found}, {buffers: found}, accumulations_too=True):
            continue
        if names != {Op.ACCUMULATE} or any(body.contains(each.pointer) or each.field is not None for each in found):
            return None
        pointers = {access.pointer for access in found}
        for operation in body.walk():
            if operation.name is Op.ACCUMULATE and operation.operands[0] in pointers:
                sharing.private[operation.operands[0]] = operation.operands[2].type
    return sharing


def _may_pay(plan: Plan, loop: Operation, repeats: bool) -> bool:
    """Sharing costs a call even when it is not used, which a short loop in a long one would feel."""
    body = loop.regions[0]
    inner_work = plan.effects[body].iterations
    if loop.operands[0].high < 2 or loop.operands[0].high * (1 + inner_work) <= BRIEF:
        return False
    if inner_work > BRIEF:
        return True
    regions = [body, *(region for operation in body.walk() for region in operation.regions)]
    return not repeats and inner_work + sum(map(own_cost, regions)) >= _LEAST_COST


def _needs_no_lock(operation: Operation) -> bool:
    """Counts of references are not atomic, so no pointer may be passed on."""
    if operation.name is Op.CHECK:
        return len(operation.operands) - 1 <= MOST_DETAILS
    passed = operation.results if operation.regions or operation.name is Op.MATMUL else operation.operands[2:]
    return all(value.type is not POINTER for value in passed)


def _carries_only_sums(body: Region) -> bool:
    carried = body.parameters[1:]
    are_sums = (each.type.is_float and follow_sum(body, each) == at for at, each in enumerate(carried, 1))
    return len(carried) <= _MOST_SUMS and all(are_sums)
