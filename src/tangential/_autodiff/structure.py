"""Emits the linear part so that it counts paths: it runs forwards, with 1 for every slope that may not be zero.

Counts are whole numbers from 1 to `PATH_MODULUS`, and wrap round, so nothing cancels or overflows, and a zero means
that there is no path. Equal results for a seed with no pattern show that two calls have the same structure.
"""

from __future__ import annotations

from collections.abc import Sequence

from tangential._autodiff.draft import Role
from tangential._autodiff.forward import Forward
from tangential._autodiff.replay import Linear
from tangential._findings import PATH_MODULUS
from tangential._ir.builder import Builder
from tangential._ir.nodes import NO_ATTRIBUTES, Attributes, Op, Operation, Value, constant
from tangential._ir.scalars import PRIMITIVES


def has_structure(linear: Linear) -> bool:
    """Not if some of it runs in Python, or is known only by its transpose."""
    residuals = linear.residuals
    return not any(o.name in (Op.CALLBACK, Op.ADJOINT) and o in residuals.forward for o in residuals.scope.operations)


class Structure(Forward):
    """What varies with the point is not looked at, so that the pattern is the same from one point to the next."""

    suffix = "_structure"

    def __init__(self, linear: Linear, builder: Builder) -> None:
        super().__init__(linear, builder)
        self.moving = set(self.draft.varied)
        for operation in self.residuals.scope.operations:
            if operation.name in PRIMITIVES and not self.moving.isdisjoint(operation.operands):
                self.moving.add(operation.result)

    def _joined(self, left: Value, right: Value) -> Value:
        if left.constant is not None or right.constant is not None:
            return right if left.constant is not None else left
        builder, modulus = self.builder, constant(PATH_MODULUS, left.type)
        total = builder.add(left, right)
        return builder.select(builder.scalar("less", modulus, total), builder.subtract(total, modulus), total)

    def _unless_zero(self, factor: Value, count: Value) -> Value:
        zero = constant(0, count.type)
        return self.builder.select(self.builder.scalar("equal", factor, zero), zero, count)

    def _on_add(self, operation: Operation) -> Sequence[Value]:
        return [self._joined(*self.values(operation.operands[-2:]))]

    _on_sum = _on_subtract = _on_add

    def _on_negate(self, operation: Operation) -> Sequence[Value]:
        return self.values(operation.operands)

    def _on_scale(self, operation: Operation) -> Sequence[Value]:
        tangent, factor = sorted(operation.operands, key=lambda each: self.draft.role(each) is not Role.TANGENT)
        count = self.value(tangent)
        return [count if factor in self.moving else self._unless_zero(self.value(factor), count)]

    _on_multiply = _on_scale

    def _on_select(self, operation: Operation) -> Sequence[Value]:
        return self._on_add(operation) if operation.operands[0] in self.moving else self.copy(operation)

    def _add_to(self, pointer: Value, index: Value, count: Value, field: object = None) -> None:
        builder = self.builder
        builder.store(pointer, index, self._joined(builder.load(pointer, index, count.type, field), count), field)

    def _on_accumulate(self, operation: Operation) -> Sequence[Value]:
        self._add_to(*self.values(operation.operands), operation.attributes.field)  # type: ignore[call-arg]
        return ()

    def _on_matmul(self, operation: Operation) -> Sequence[Value]:
        builder, operands, element = self.builder, self.values(operation.operands), operation.attributes.element

        def place(start: int, row: Value, column: Value) -> tuple[Value, Value]:
            pointer, offset, down, across = operands[start : start + 4]
            step = builder.add(builder.multiply(row, down), builder.multiply(column, across))
            return pointer, builder.add(offset, step)

        def nest(*indices: Value) -> tuple[()]:
            if len(indices) < 3:
                builder.repeat(operands[12 + len(indices)], (), lambda index, _: nest(*indices, index))
                return ()
            row, column, middle = indices
            pair = builder.load(*place(4, row, middle), element), builder.load(*place(8, middle, column), element)
            count, factor = pair if self.draft.linear_factor[operation] == 4 else pair[::-1]
            self._add_to(*place(0, row, column), self._unless_zero(factor, count))
            return ()

        return nest()

    def loop_attributes(self, loop: Operation) -> Attributes:
        """Its accumulations are now loads and stores, which may not be reordered."""
        accumulates = any(inner.name in (Op.ACCUMULATE, Op.MATMUL, Op.CALL) for inner in loop.regions[0].walk())
        return NO_ATTRIBUTES if accumulates else loop.attributes
