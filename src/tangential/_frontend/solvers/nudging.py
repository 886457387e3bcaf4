"""Moving the floats that a function captures, so that it can be differentiated in parameters that it was not passed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tangential._autodiff.buffers import capacity
from tangential._autodiff.scope import captured_by, with_callees
from tangential._ir.aliases import Aliases
from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, FLOAT64, INT, ZERO, Op, Operation, Program, Region, Type, Value, constant
from tangential._ir.rewriter import Rewriter

# What is reached through a list or an object in memory cannot be numbered, and counts as this many parameters.
_UNCOUNTED = constant(1000, INT)


class Nudger(Rewriter):
    """Copies a program's entry. Each captured float that has a tangent is a parameter, and loses that tangent.

    `nudge(value, number)` gives the float64 whose derivative the parameter of that number takes instead. The
    parameters are counted in the region `home`, and what is defined deeper than that is none of them.
    """

    def __init__(
        self, builder: Builder, program: Program, home: Region, nudge: Callable[[Value, Value], Value]
    ) -> None:
        super().__init__(builder)
        self.nudge, self.aliases, body = nudge, Aliases(program), program.entry.body
        captured = [value for value in captured_by(body) if value.region and value.region.depth <= home.depth]
        self.outside = set(self.aliases.reachable(captured))
        operations = list(with_callees(body))
        self.written = {group for o in operations if o.name is not Op.CALLBACK for group in self.aliases.written_by(o)}
        self.grows = any(o.name is Op.RESERVE and self.aliases.of(o.operands[0]) in self.outside for o in operations)
        self.first: dict[Value, Value] = {}  # the number of a float, or of an array's first element
        self.sizes: dict[Value, Value] = {}
        self.count: Value = ZERO
        with builder.inside(home):
            for value in captured:
                if value.type.is_float:
                    self._number(value, builder.convert(builder.scalar("varies", value), INT))
            for pointer, element, is_array in dict.fromkeys(self._reads(operations)):
                is_counted = is_array and pointer in captured
                self._number(pointer, self._varied_size(pointer, element) if is_counted else _UNCOUNTED)
        numbers = [value for value in self.first if value.type.is_float]
        self.bind(numbers, [self._moved(value, value, ZERO) for value in numbers])

    def _reads(self, operations: list[Operation]) -> list[tuple[Value, Type, bool]]:
        found = []
        for operation in operations:
            if operation.name is Op.LOAD and operation.result.type.is_float:
                found.append((operation.operands[0], operation.result.type, operation.attributes.field is None))
            elif operation.name is Op.MATMUL:
                found += [(pointer, operation.attributes.element, True) for pointer in operation.operands[4:12:4]]
        return [read for read in found if self.aliases.of(read[0]) in self.outside]

    def _number(self, value: Value, size: Value) -> None:
        self.first[value], self.sizes[value], self.count = self.count, size, self.builder.add(self.count, size)

    def _varied_size(self, pointer: Value, element: Type) -> Value:
        builder, size = self.builder, capacity(self.builder, pointer, element)

        def test(index: Value, found: list[Value]) -> list[Value]:
            return [builder.scalar("or", found[0], builder.scalar("varies", builder.load(pointer, index, element)))]

        return builder.select(builder.repeat(size, [constant(False, BOOL)], test)[0], size, ZERO)

    def _moved(self, value: Value, source: Value, index: Value) -> Value:
        """`source` is the captured float itself, or the pointer that it was read through."""
        builder, fixed = self.builder, self.builder.scalar("detach", value)
        number = builder.scalar("wrapping_add", self.first[source], index)
        change = builder.convert(self.nudge(builder.convert(fixed, FLOAT64), number), value.type)
        is_moved = builder.scalar("varies", value)
        if is_rewritten := source is not value and self.aliases.of(source) in self.written:
            is_moved = builder.scalar("and", is_moved, builder.scalar("less", ZERO, self.sizes[source]))
        change = builder.select(is_moved, change, constant(0, value.type))
        # What the function itself may have stored keeps the tangent that it was stored with.
        return builder.scalar("surrogate", fixed, builder.add(value, change) if is_rewritten else change)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder, operands = self.builder, operation.operands
        if operation.name is Op.LOAD and operation.result.type.is_float and operands[0] in self.first:
            return [self._moved(self.copy(operation)[0], operands[0], self.value(operands[1]))]
        if operation.name is not Op.MATMUL:
            return self.copy(operation)

        def multiply(current: list[Value], positions: list[int]) -> list[Value]:
            """A constant matrix is not copied."""
            if not positions:
                return builder.emit(Op.MATMUL, current, (), operation.attributes).results
            position, *rest = positions

            def with_copy() -> list[Value]:
                copy = self._moved_buffer(operands[position], operation.attributes.element)
                return multiply([*current[:position], copy, *current[position + 1 :]], rest)

            is_varied = builder.scalar("less", ZERO, self.sizes[operands[position]])
            return builder.branch(is_varied, with_copy, lambda: multiply(current, rest))

        return multiply(self.values(operands), [position for position in (4, 8) if operands[position] in self.first])

    def _moved_buffer(self, old: Value, element: Type) -> Value:
        builder, pointer = self.builder, self.value(old)
        size = capacity(builder, pointer, element)
        copy = builder.allocate(size, element)

        def move(index: Value, _: list[Value]) -> list[Value]:
            builder.store(copy, index, self._moved(builder.load(pointer, index, element), old, index))
            return []

        builder.repeat(size, [], move, independent=True)
        return copy
