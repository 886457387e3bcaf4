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

    copies_scalars = False  # without asking `rewrite`

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder(Region(Op.FUNCTION))
        self.mapping: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        return self.mapping.get(old, old)

    def values(self, old: Iterable[Value]) -> list[Value]:
        get, found = self.mapping.get, []
        for value in old:
            found.append(get(value, value))  # before Python 3.12 a comprehension is a call, which takes longer
        return found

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
        self.inline_operations(region.operations)
        return self.values(region.outputs)

    def inline_operations(self, operations: Iterable[Operation]) -> None:
        builder, mapping, get, copies = self.builder, self.mapping, self.mapping.get, self.copies_scalars
        for operation in operations:
            builder.location, results = operation.location, operation.results
            if copies and operation.name in PRIMITIVES:
                old = operation.operands
                new = (get(old[0], old[0]), get(old[1], old[1])) if len(old) == 2 else (*map(get, old, old),)
                mapping[results[0]] = builder.compute(operation.name, new, results[0].type)
            elif len(results) == 1:
                (mapping[results[0]],) = self.rewrite(operation)
            elif (found := self.rewrite(operation)) or results:
                self.bind(results, found)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        return self.copy(operation)

    def copy(self, operation: Operation) -> Sequence[Value]:
        builder, name, operands = self.builder, operation.name, self.values(operation.operands)
        if name in PRIMITIVES:
            return (builder.compute(name, tuple(operands), operation.results[0].type),)
        if name is Op.CHECK:
            builder.check(operands[0], operation.attributes.failure, *operands[1:])
            return ()
        if name is Op.IF and operands[0].constant is not None:
            return self.inline(operation.regions[0 if operands[0].constant else 1])
        regions: Sequence[Region] = ()
        if operation.regions:
            regions = [self._copy_region(name, region, operands) for region in operation.regions]
        builder.location = operation.location
        if name is Op.IF:
            return builder.close_if(operands[0], *regions)
        if name is Op.LOOP:
            return builder.close_loop(operands[0], operands[1:], regions[0], operation.attributes)
        copy = builder.emit(name, operands, (), operation.attributes, regions)
        for old in operation.results:
            copy.results.append(Value(old.type, builder.region, copy).bounded(old.low, old.high))
        return copy.results

    def _copy_region(self, name: Kind, old: Region, operands: Sequence[Value]) -> Region:
        with self.builder.inside(self.builder.open(name)) as region:
            limits = operands if name == Op.BUILD else operands[:1] if name == Op.LOOP else ()
            self.bind(old.parameters[: len(limits)], [add_counter(region, limit) for limit in limits])
            self.add_parameters(old.parameters[len(limits) :], region)
            region.outputs = self.inline(old)
        return region
