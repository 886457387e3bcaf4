"""Rounding to six decimals or more that is written by hand, as in `round(x * 1e10) / 1e10`, keeps the slope of `x`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tangential._ir.nodes import Op, Operation, Program, Value
from tangential._ir.primitive import Term
from tangential._ir.rewriter import Rewriter
from tangential._watching.influence import ROUNDINGS
from tangential._watching.watchpoints import NARROW

_FEWEST_STEPS = 1e4  # with fewer, what is not multiplied by a literal is a real grid in small units


class _Scaling(NamedTuple):
    number: Value
    scale: Value
    is_step: bool  # whether the number is divided by the scale, and not multiplied


class _Rounding(NamedTuple):
    there: _Scaling
    back: _Scaling


def keep_fine_slopes(program: Program) -> None:
    for function in program.functions():
        found = {each: rounding for each in function.body.walk() if (rounding := _rounding_ended_by(each))}
        # A remainder, as in a periodic box, is never a tidied number.
        differences = (each.operands for each in function.body.walk() if found and each.name is Op.SUBTRACT)
        for number, rounded in differences:
            if rounded.operation in found and found[rounded.operation].there.number is number:
                del found[rounded.operation]
        if found:
            _Keeper(found).run(function)


def _is_scaling(operation: Operation | None) -> bool:
    return operation is not None and operation.name in (Op.MULTIPLY, Op.DIVIDE) and operation.result.type.is_float


def _splits(operation: Operation) -> list[_Scaling]:
    """The ways to read a product or a quotient as a number and its scale."""
    left, right = operation.operands
    if operation.name is Op.DIVIDE:
        return [_Scaling(left, right, True)]
    return [_Scaling(left, right, False), _Scaling(right, left, False)]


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
        splits = _splits(scaling) if scaling and _is_scaling(scaling) else []
        for there in splits:
            if _may_undo(back, there):
                return _Rounding(there, back)
    return None


def _may_undo(back: _Scaling, there: _Scaling) -> bool:
    if there.scale.constant is None and back.scale.constant is None:
        are_ints = all(each.scale.made_by(Op.CONVERT) for each in (there, back))  # as `10**digits` is, twice over
        return back.is_step != there.is_step and (back.scale is there.scale or are_ints)
    if not (there.scale.constant and back.scale.constant):
        return False
    first, second = (each.scale.constant ** (-1 if each.is_step else 1) for each in (there, back))
    return bool(abs(first) * NARROW >= 1 and abs(first * second - 1) < 1e-12)


class _Keeper(Rewriter):
    def __init__(self, found: dict[Operation, _Rounding]) -> None:
        super().__init__()
        self.found = found

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        results, builder = self.copy(operation), self.builder
        if operation not in self.found:
            return results
        rounding, back = self.found[operation]
        number, scale = (Term(builder, self.value(each)) for each in (rounding.number, rounding.scale))
        size, step = (each.apply("detach").apply("absolute") for each in (number, scale))
        step = step if rounding.is_step else 1.0 / step
        is_fine = step.apply("less_equal", NARROW)
        if rounding.is_step or not rounding.scale.constant:
            is_fine = is_fine.apply("and", (step * _FEWEST_STEPS).apply("less", size))
        if back.scale.constant is None:
            first, second = (Term(builder, self.value(each.scale)).apply("detach") for each in (rounding, back))
            is_fine = is_fine.apply("and", first.apply("equal", second))
        slope = builder.convert(number.value, results[0].type)
        return [builder.select(is_fine.value, builder.scalar("surrogate", results[0], slope), results[0])]
