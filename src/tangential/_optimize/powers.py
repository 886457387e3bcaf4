"""Turns small whole and half powers into products and square roots, once no derivative is left to take."""

from __future__ import annotations

from collections.abc import Iterable

from tangential._ir.builder import Builder
from tangential._ir.nodes import Op, Operation, Region, Value, constant
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function

_LARGEST_EXPONENT = 8  # the error is about half this many ULP


def _is_simple(operation: Operation) -> bool:
    exponent = operation.operands[1].constant if operation.name is Op.POWER else None
    return exponent is not None and 0 < abs(exponent) <= _LARGEST_EXPONENT and (2 * exponent).is_integer()


def _power(builder: Builder, base: Value, exponent: float) -> Value:
    if exponent < 0:
        return builder.scalar("divide", constant(1, base.type), _power(builder, base, -exponent))
    if exponent in (0.5, 1):
        return base if exponent == 1 else builder.scalar("sqrt", base)
    part = exponent % 1 or exponent // 2
    return builder.multiply(_power(builder, base, part), _power(builder, base, exponent - part))


class _Expansion(Pass):
    def inline_operations(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            if _is_simple(operation):
                base, exponent = operation.operands
                self.builder.location = operation.location
                self.mapping[operation.result] = _power(self.builder, self.value(base), exponent.constant)
            else:
                super().inline_operations((operation,))


@each_function
def expand_powers(body: Region, _: Analysis) -> Pass | None:
    return _Expansion() if any(map(_is_simple, body.walk())) else None
