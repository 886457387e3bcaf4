"""Gives each of a segment's accumulations into one buffer a loop of its own, since together they do not vectorize.

They are the adjoints of a periodic stencil, whose places lie a distance apart that is known only at run time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tangential._ir.nodes import Op, Operation, Region, Value
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.rewriting import Pass, each_function, strides_in
from tangential._optimize.stencils import movable_accumulations


def _deferred_in(loop: Operation, effects: Effects) -> dict[Operation, int]:
    """With the stride of each."""
    strides, seen, found = strides_in(loop.regions[0]), set(), {}
    for operation in movable_accumulations(loop, effects):
        pointer, index = operation.operands[:2]
        if (stride := strides.get(index)) in (1, -1):
            if pointer in seen:
                found[operation] = stride
            seen.add(pointer)
    return found


class _Deferral(Pass):
    def __init__(self, deferred: dict[Operation, dict[Operation, int]]) -> None:
        super().__init__()
        self.deferred = deferred
        self.buffers: dict[Operation, tuple[Value, Value]] = {}  # and the counter that indexes each

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation in self.buffers:
            buffer, counter = self.buffers[operation]
            builder.store(buffer, self.value(counter), self.value(operation.operands[2]))
            return ()
        if operation not in self.deferred:
            return self.copy(operation)
        limit, body = self.value(operation.operands[0]), operation.regions[0]
        for accumulation in self.deferred[operation]:
            self.buffers[accumulation] = builder.allocate(limit, accumulation.operands[2].type), body.parameters[0]
        results, strides = self.copy(operation), strides_in(body)
        indexing = [each for each in body.operations if each.results and each.result in strides]

        def add(accumulation: Operation, counter: Value, _: list[Value]) -> Sequence[Value]:
            self.mapping[body.parameters[0]] = counter
            self.inline_operations(indexing)
            term = builder.load(self.buffers[accumulation][0], counter, accumulation.operands[2].type)
            pointer, index = self.values(accumulation.operands[:2])
            builder.accumulate(pointer, index, term)
            return ()

        for accumulation in self.deferred[operation]:
            builder.repeat(limit, (), partial(add, accumulation), independent=True)
        return results


@each_function
def defer_scatters(body: Region, effects: Analysis) -> Pass | None:
    segments = (loop for loop in body.skeleton() if loop.name is Op.LOOP and loop.attributes.segment)
    deferred = {loop: found for loop in segments if (found := _deferred_in(loop, effects()))}
    return _Deferral(deferred) if deferred else None
