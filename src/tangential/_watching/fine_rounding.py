"""Rounding to six decimals or more that is written by hand, as in `round(x * 1e10) / 1e10`, keeps the slope of `x`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tangential._ir.nodes import Op, Operation, Program, Value
from tangential._ir.primitive import Term
from tangential._ir.rewriter import Rewriter
from tangential._watching.influence import ROUNDINGS
from tangential._watching.watchpoints import NARROW

_FEWEST_STEPS = 1e4  # with fewer, what is no literal power of ten is a real grid in small units


class _Rounding(NamedTuple):
    number: Value
    scale: Value
    is_step: bool  # whether the number is divided by the scale, and not multiplied


def keep_fine_slopes(program: Program) -> None:
    for function in program.functions():
        found = {each: rounding for each in function.body.walk() if (rounding := _rounding_ended_by(each))}
        # A remainder, as in a periodic box, is never a tidied number.
        differences = (each.operands for each in function.body.walk() if found and each.name is Op.SUBTRACT)
        for number, rounded in differences:
            if rounded.operation in found and found[rounded.operation].number is number:
                del found[rounded.operation]
        if found:
            _Keeper(found).run(function)


def _is_scaling(operation: Operation | None) -> bool:
    return operation is not None and operation.name in (Op.MULTIPLY, Op.DIVIDE) and operation.result.type.is_float


def _splits(operation: Operation) -> list[_Rounding]:
    """The ways to read a product or a quotient as a number and its scale."""
    left, right = operation.operands
    if operation.name is Op.DIVIDE:
        return [_Rounding(left, right, True)]
    return [_Rounding(left, right, False), _Rounding(right, left, False)]


def _before_rounding(value: Value) -> Operation | None:
    """What made the number, if this is that number rounded, perhaps after adding a half."""
    operation, is_rounded = value.operation, False
    while operation is not None and operation.name in (*ROUNDINGS, Op.CONVERT, Op.DETACH):
        is_rounded |= operation.name in ROUNDINGS
        operation = operation.operands[0].operation
    if operation is not None and operation.name is Op.ADD and any(x.constant == 0.5 for x in operation.operands):
        operation = next((each.operation for each in operation.operands if each.constant is None), None)
    return operation if is_rounded else None


def _rounding_ended_by(operation: Operation) -> _Rounding | None:
    for back in _splits(operation) if _is_scaling(operation) else ():
        scaling = _before_rounding(back.number)
        for rounding in _splits(scaling) if scaling and _is_scaling(scaling) else ():
            if _undoes(back, rounding):
                return rounding
    return None


def _undoes(back: _Rounding, rounding: _Rounding) -> bool:
    if not (rounding.scale.constant and back.scale.constant):
        return back.scale is rounding.scale and back.is_step != rounding.is_step
    there, again = (each.scale.constant ** (-1 if each.is_step else 1) for each in (rounding, back))
    return bool(abs(there) * NARROW >= 1 and abs(there * again - 1) < 1e-12)


class _Keeper(Rewriter):
    def __init__(self, found: dict[Operation, _Rounding]) -> None:
        super().__init__()
        self.found = found

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        results, builder = self.copy(operation), self.builder
        if (rounding := self.found.get(operation)) is None:
            return results
        number, scale = (Term(builder, self.value(each)) for each in (rounding.number, rounding.scale))
        size, step = (each.apply("detach").apply("absolute") for each in (number, scale))
        step = step if rounding.is_step else 1.0 / step
        is_fine = step.apply("less_equal", NARROW)
        if not math.log10(abs(rounding.scale.constant or 2)).is_integer():
            is_fine = is_fine.apply("and", (step * _FEWEST_STEPS).apply("less", size))
        slope = builder.convert(number.value, results[0].type)
        return [builder.select(is_fine.value, builder.scalar("surrogate", results[0], slope), results[0])]
