"""Copies regions through a builder, so that every pass folds and shares arithmetic again as it goes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tangential._ir.builder import Builder, add_counter
from tangential._ir.nodes import Function, Op, Operation, Region, Value
from tangential._ir.operations import Kind
from tangential._ir.scalars import PRIMITIVES


class Rewriter:
    """A pass overrides `rewrite`, and leaves to `copy` the operations that it does not change.

    A value that has not been bound stands for itself, so a region can also be copied in place.
    """

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder(Region(Op.FUNCTION))
        self.mapping: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        return self.mapping.get(old, old)

    def values(self, old: Iterable[Value]) -> list[Value]:
        mapping = self.mapping
        return [mapping.get(value, value) for value in old]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.mapping.update(zip(old, new, strict=True))

    def add_parameters(self, old: Sequence[Value], region: Region) -> None:
        self.bind(old, [region.add_parameter(value.type).bounded(value.low, value.high) for value in old])

    def run(self, function: Function) -> None:
        """Replace the function's body by its rewritten copy."""
        body = self.builder.region = Region(Op.FUNCTION)
        self.add_parameters(function.body.parameters, body)
        body.outputs = self.inline(function.body)
        function.body = body

    def inline(self, region: Region) -> list[Value]:
        """Rewrite the region's operations at the builder's position. Its parameters have been bound."""
        for operation in region.operations:
            self.builder.location = operation.location
            self.bind(operation.results, self.rewrite(operation))
        return self.values(region.outputs)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        return self.copy(operation)

    def copy(self, operation: Operation) -> Sequence[Value]:
        builder, name, operands = self.builder, operation.name, self.values(operation.operands)
        if name in PRIMITIVES:
            return (builder.scalar(name, *operands, type=operation.result.type),)
        if name is Op.CHECK:
            builder.check(operands[0], operation.attributes.failure, *operands[1:])
            return ()
        if name is Op.IF and operands[0].constant is not None:
            return self.inline(operation.regions[0 if operands[0].constant else 1])
        regions = [self._copy_region(name, region, operands) for region in operation.regions]
        builder.location = operation.location
        if name is Op.IF:
            return builder.close_if(operands[0], *regions)
        if name is Op.LOOP:
            return builder.close_loop(operands[0], operands[1:], regions[0], operation.attributes)
        types = [result.type for result in operation.results]
        results = builder.emit(name, operands, types, operation.attributes, regions).results
        return [new.bounded(old.low, old.high) for new, old in zip(results, operation.results, strict=True)]

    def _copy_region(self, name: Kind, old: Region, operands: Sequence[Value]) -> Region:
        with self.builder.inside(self.builder.open(name)) as region:
            limits = operands if name == Op.BUILD else operands[:1] if name == Op.LOOP else ()
            self.bind(old.parameters[: len(limits)], [add_counter(region, limit) for limit in limits])
            self.add_parameters(old.parameters[len(limits) :], region)
            region.outputs = self.inline(old)
        return region
