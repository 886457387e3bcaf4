"""Moves the addition to a loop's total out of a branch, which then yields only the term."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import Op, Operation, Region, Value, constant, uses_of
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function
from tangential._optimize.totals import after_adding, follow_sum


def _users(branch: Operation, total: Value) -> list[Operation]:
    return [each for arm in branch.regions for each in arm.walk() if total in each.operands]


def _addition(branch: Operation, total: Value) -> str:
    """One that may be reordered, if those that take the total in the branch may be."""
    return Op.SUM if all(each.name is Op.SUM for each in _users(branch, total)) else Op.ADD


def _adds_in_steps(branch: Operation, total: Value) -> bool:
    """Whether an ordered addition is followed by another, whose term may cancel its own, as in rounding."""
    firsts = (each.result for each in _users(branch, total) if each.name in (Op.ADD, Op.SUBTRACT))
    return any(_users(branch, each) for each in firsts)


class _Hoisting(Pass):
    def __init__(self, totals: dict[Operation, dict[Value, Value]]) -> None:
        super().__init__()
        self.totals = totals  # for each branch, the totals that enter it, and the results that they become

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        totals = self.totals.get(operation, {})
        before = {result: self.value(total) for total, result in totals.items()}
        self.bind(list(totals), [constant(0, total.type) for total in totals])
        results = zip(operation.results, self.copy(operation), strict=True)
        names = {result: _addition(operation, total) for total, result in totals.items()}
        return [self.builder.scalar(names[old], before[old], new) if old in before else new for old, new in results]


@each_function
def hoist_totals(body: Region, _: Analysis) -> Pass | None:
    found: dict[Operation, dict[Value, Value]] = {}
    for inner in (loop.regions[0] for loop in body.skeleton() if loop.name is Op.LOOP):
        if not any(each.name is Op.IF and each.results for each in inner.operations):
            continue
        for position, total in enumerate(inner.parameters):
            if not total.type.is_float or follow_sum(inner, total) != position:
                continue
            for operation in inner.operations:
                if total in uses_of(operation) and (following := after_adding(operation, total, 1)):
                    if operation.name is Op.IF and not _adds_in_steps(operation, total):
                        found.setdefault(operation, {})[total] = following
                    total = following
    return _Hoisting(found) if found else None
