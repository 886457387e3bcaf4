"""What is known about one loop's accesses, as far as that helps LLVM to vectorize it."""

from __future__ import annotations

from collections.abc import Container

from tangential._backend.plan import Place, Plan
from tangential._ir.nodes import FLOAT32, FLOAT64, Op, Operation, Region, Value, is_counted
from tangential._optimize.trials import is_plain

_ACCESSES = (Op.LOAD, Op.STORE, Op.ACCUMULATE)
_FEWEST_UNMASKED, _HEAVIEST_UNMASKED = 32, 60  # turns, and weight: a heavier loop hardly feels its masks


def sweeps_memory(body: Region, steps: dict[Value, int | None]) -> bool:
    """Whether each iteration moves on through a buffer, so that the size of memory bounds the loop's time."""
    return any(access.name in _ACCESSES and steps.get(access.operands[1], 0) != 0 for access in body.operations)


def rows_of(plan: Plan, loop: Operation) -> list[Operation]:
    """The loops within it, if those are all its work, and each is an innermost one that every turn runs in full."""
    body = loop.regions[0]
    effects, inner = plan.effects[body], [each for each in body.walk() if each.name is Op.LOOP]
    if not all(map(is_counted, (loop, *inner))) or effects.calls or effects.calls_back or effects.swept:
        return []
    are_steady = all(each.regions[0].parent is body and not body.contains(each.operands[0]) for each in inner)
    return inner if are_steady else []


def tape_accesses(plan: Plan, loop: Operation, steps: dict[Value, int | None]) -> list[Operation]:
    """Those of floats that move to the next element of a tape in every turn."""
    body = loop.regions[0]
    return [
        each
        for each in (body.operations if loop.operands[0].constant is None and is_counted(loop) else ())
        if each.name in _ACCESSES and steps.get(each.operands[1]) == 1 and not body.contains(each.operands[0])
        if plan.aliases.of(each.operands[0]) in plan.tapes and (*each.operands, *each.results)[-1].type.is_float
    ]


def is_contiguous(body: Region, steps: dict[Value, int | None]) -> bool:
    """Whether every access stays in place or moves to the next element."""
    indices = [access.operands[1] for access in body.walk() if access.name in _ACCESSES]
    return all(steps.get(index) in (-1, 0, 1) or not body.contains(index) for index in indices)


def is_arithmetic(body: Region) -> bool:
    """Whether it only computes, and moves numbers."""
    operations = list(body.walk())
    return is_plain(operations) and not any(each.name is Op.CHECK for each in operations)


def unmasked_lanes(plan: Plan, loop: Operation, steps: dict[Value, int | None]) -> int:
    """A length that whole vectors fill, if the loop is worth a second copy in which they need no mask. Otherwise 0."""
    body, limit = loop.regions[0], loop.operands[0]
    is_hot = body.depth > 1 or any(each.type.is_float for each in body.parameters)
    is_long = limit.constant is None and limit.high >= _FEWEST_UNMASKED and is_counted(loop)
    is_light = plan.effects[body].weight <= _HEAVIEST_UNMASKED
    if not (is_hot and is_long and is_light and sweeps_memory(body, steps) and is_arithmetic(body)):
        return 0
    types = {value.type for each in body.walk() for value in (*each.operands, *each.results)}
    return 16 if FLOAT32 in types and FLOAT64 not in types else 8


def find_reductions(plan: Plan, body: Region) -> list[Operation]:
    """The accumulations to a place that the loop neither changes nor looks at. They can be summed in a register."""
    effects = plan.effects[body]
    if effects.calls or effects.calls_back:
        return []
    return [
        operation
        for operation in body.walk()
        if operation.name is Op.ACCUMULATE
        and not any(body.contains(operand) for operand in operation.operands[:2])
        and (place := plan.place(operation)) not in effects.accessed
        and place[0] not in effects.swept
        and not (effects.checks and place[0] in plan.outlives_failure)
    ]


def is_parallel(plan: Plan, loop: Operation, steps: dict[Value, int | None], reductions: Container[Operation]) -> bool:
    """Whether LLVM may be told that no access of this innermost loop depends on another iteration's."""
    body = loop.regions[0]
    if not loop.attributes.independent:
        return False
    accumulated: dict[Place, list[Value]] = {}
    for operation in body.walk():
        # All iterations share a buffer on the stack.
        if operation.name in (Op.LOOP, Op.ALLOCATE, Op.CALL):
            return False
        if operation.name is Op.ACCUMULATE and operation not in reductions:
            element, place = operation.operands[:2], plan.place(operation)
            if body.contains(element[0]) or not steps.get(element[1]):
                return False
            if accumulated.setdefault(place, element) != element:
                return False
    return True
