"""Merges neighbouring branches on one condition, such as a test of the tag that the branch before it set."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function

_MOST_REPEATED = 8


def _runs(operations: Sequence[Operation]) -> dict[int, int]:
    """The first and last positions of each run of such branches. Only arithmetic lies between them."""
    runs: dict[int, int] = {}
    first, repeated = None, 0
    dependent: set[Value] = set()
    for position, operation in enumerate(operations):
        if operation.name in PRIMITIVES:
            if dependent and not dependent.isdisjoint(operation.operands):
                dependent.add(operation.result)
                repeated += PRIMITIVES[operation.name].cost
        elif operation.name is not Op.IF:
            first, dependent = None, set()
        elif first is not None and repeated <= _MOST_REPEATED and operation.operands == operations[first].operands:
            runs[first] = position
            dependent.update(operation.results)
        else:
            first, repeated, dependent = position, 0, set(operation.results)
    return runs


class _Merging(Pass):
    def inline(self, region: Region) -> list[Value]:
        operations, done = region.operations, 0
        for first, last in _runs(operations).items():
            self.inline_operations(operations[done:first])
            self._merge(operations[first : last + 1])
            done = last + 1
        self.inline_operations(operations[done:])
        return self.values(region.outputs)

    def _merge(self, run: list[Operation]) -> None:
        builder = self.builder
        results = [result for operation in run if operation.name is Op.IF for result in operation.results]
        dependent, remaining = set(results), []
        for operation in run:
            if operation.name is not Op.IF and dependent.isdisjoint(operation.operands):
                self.inline_operations((operation,))
            else:
                dependent.update(operation.results)
                remaining.append(operation)
        arms = []
        for side in (0, 1):
            with builder.inside(builder.open(Op.IF)) as arm:
                for operation in remaining:
                    if operation.name is Op.IF:
                        self.bind(operation.results, self.inline(operation.regions[side]))
                    else:
                        self.inline_operations((operation,))
                arm.outputs = self.values(results)
            arms.append(arm)
        self.bind(results, self.close_if(run[0], self.value(run[0].operands[0]), arms))
        self.inline_operations(operation for operation in remaining if operation.name is not Op.IF)


@each_function
def merge_branches(body: Region, _: Analysis) -> Pass | None:
    regions = [body] + [region for operation in body.skeleton() for region in operation.regions]
    return _Merging() if any(_runs(region.operations) for region in regions) else None
