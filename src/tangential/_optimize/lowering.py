"""Turns `build` into an allocation and a nest of loops, and `offset` into arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tangential._ir.nodes import ONE, ZERO, Op, Operation, Region, Value
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function


class Lowering(Pass):
    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name is Op.OFFSET:
            operands = self.values(operation.operands)
            rank = len(operands) // 2
            return (self.builder.linear_index(operands[:rank], operands[rank:]),)
        if operation.name is Op.BUILD:
            extents = self.values(operation.operands)
            count = reduce(self.builder.multiply, [ONE, *extents])
            pointer = self.builder.allocate(count, operation.attributes.element).bounded(operation.result.low)
            self._fill(operation, pointer, extents, [])
            return (pointer,)
        return self.copy(operation)

    def _fill(self, build: Operation, pointer: Value, extents: list[Value], indices: list[Value]) -> None:
        builder = self.builder
        if len(indices) == len(extents):
            self.bind(build.regions[0].parameters, indices)
            (element,) = self.inline(build.regions[0])
            builder.location = build.location
            builder.store(pointer, builder.linear_index(indices, extents), element)
        elif extents[len(indices)] is ONE:
            self._fill(build, pointer, extents, [*indices, ZERO])
        else:

            def step(counter: Value, _: list[Value]) -> Sequence[Value]:
                self._fill(build, pointer, extents, [*indices, counter])
                return ()

            builder.repeat(extents[len(indices)], (), step, independent=True)


@each_function
def lower_builds(body: Region, _: Analysis) -> Pass | None:
    return Lowering() if any(operation.name in (Op.BUILD, Op.OFFSET) for operation in body.skeleton()) else None
