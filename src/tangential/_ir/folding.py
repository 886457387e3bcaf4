"""Rewrites of one scalar operation into something simpler. None changes a value, except the sign of a zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tangential._ir import integers
from tangential._ir.nodes import BOOL, FALSE, INT, LARGEST_INT, SMALLEST_INT, TRUE, ZERO, Op, Type, Value, constant
from tangential._ir.operations import Kind
from tangential._ir.scalars import PRIMITIVES

if TYPE_CHECKING:
    from tangential._ir.builder import Builder

_COMPARISONS = frozenset({Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL})
_NEVER_WARN = _COMPARISONS | {Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE}  # as Python carries them out
_SPECIAL = frozenset({Op.SELECT, Op.CONVERT, Op.SURROGATE, Op.DETACH})
FOLD_ON_VARIABLES = frozenset({Op.CONVERT, Op.SURROGATE, Op.NEGATE})  # of those that take floats
# The exact operation behind each of these.
_OVERFLOWS = {Kind(f"{name}_overflows"): name for name in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY)}
_EXACT = _OVERFLOWS | {name: Kind(name.removeprefix("wrapping_")) for name in PRIMITIVES if "wrapping_" in name}


def fold(builder: Builder, name: Kind, operands: Sequence[Value], type: Type) -> Value | None:
    """Commutative operations arrive with a constant operand second."""
    first, last = operands[0], operands[-1]
    if name in _SPECIAL:
        if name is Op.SELECT:
            return _fold_select(builder, *operands)
        if name is Op.CONVERT:
            return _fold_convert(first, type)
        if name is Op.SURROGATE:
            return builder.scalar("detach", first) if last.constant is not None else first if first is last else None
        if not type.is_float and first.low == first.high:
            return first
    if first.constant is not None and last.constant is not None and (function := PRIMITIVES[name].fold):
        if first.type.is_float and name not in _NEVER_WARN:
            function = np.errstate(all="ignore")(function)
        number = function(*[operand.constant for operand in operands])
        return constant(number, type) if type is not INT or SMALLEST_INT <= number <= LARGEST_INT else None
    if first.type is INT:
        return _fold_integer(builder, name, first, last)
    if first.type is BOOL:
        return _fold_logic(name, first, last)
    return _fold_float(builder, name, first, last)


def _fold_select(builder: Builder, condition: Value, chosen: Value, otherwise: Value) -> Value | None:
    if condition.constant is not None or chosen is otherwise:
        return chosen if condition.constant else otherwise
    if chosen is TRUE:
        return builder.scalar("or", condition, otherwise)
    if otherwise is FALSE:
        return builder.scalar("and", condition, chosen)
    if chosen is FALSE and otherwise is TRUE:
        return builder.invert(condition)
    return None


def _fold_convert(value: Value, type: Type) -> Value | None:
    if value.type is type:
        return value
    number = value.constant
    if number is not None and (type is not INT or (math.isfinite(number) and abs(number) < 2**63)):
        return constant(number, type)
    if value.operation and value.operation.name is Op.CONVERT:
        source = value.operation.operands[0]
        widened = source.type is BOOL or (source.type.is_float and value.type.is_float and value.type.size > type.size)
        if source.type is type and widened:
            return source
    return None


def _fold_integer(builder: Builder, name: Kind, left: Value, right: Value) -> Value | None:
    if name in _COMPARISONS:
        outcome = integers.compare(name, left, right)
        if outcome is not None:
            return TRUE if outcome else FALSE
        if right.constant is not None and left.operation and left.operation.name is Op.SELECT:
            # Tags and exit flags are selected constants, and are then compared with a constant.
            condition, *choices = left.operation.operands
            if all(choice.constant is not None for choice in choices):
                return builder.select(condition, *[builder.scalar(name, choice, right) for choice in choices])
    elif name in (Op.MAXIMUM, Op.MINIMUM):
        for lesser, greater in ((left, right), (right, left)):
            if integers.compare(Op.LESS_EQUAL, lesser, greater):
                return greater if name is Op.MAXIMUM else lesser
        if name is Op.MAXIMUM and right is ZERO:
            return _fold_length(builder, left)
    elif exact := _EXACT.get(name):
        low, high = integers.range_of(exact, (left, right))
        if low >= SMALLEST_INT and high <= LARGEST_INT:
            return FALSE if name in _OVERFLOWS else builder.scalar(exact, left, right)
    elif name is Op.FLOOR_DIVIDE and right.constant == 1:
        return left
    elif name is Op.MODULO and right.low > 0 and integers.compare(Op.LESS, left, right):
        if left.low >= 0:
            return left
        if left.high < 0 and left.low >= -right.low:
            return builder.add(left, right)
    return None


def _adds_up_safely(form: integers.Form) -> bool:
    """Whether its terms can be added and subtracted in turn, with no overflow on the way."""
    low = high = form[0]
    for atom, sign in form[1].items():
        low, high = (low + atom.low, high + atom.high) if sign > 0 else (low - atom.high, high - atom.low)
        if abs(sign) != 1 or low < SMALLEST_INT or high > LARGEST_INT:
            return False
    return SMALLEST_INT <= form[0] <= LARGEST_INT


def _fold_length(builder: Builder, difference: Value) -> Value | None:
    """A difference that is clamped at zero needs no clamps of its own. So slices of one length get one extent."""
    form = integers.form_of(difference)
    for atom, factor in form[1].items():
        if atom.operation is None or (atom.operation.name, factor) not in (("maximum", 1), ("minimum", -1)):
            continue
        rest = integers.combine(form, (0, {atom: 1}), -factor)
        for kept, clamp in (atom.operation.operands, atom.operation.operands[::-1]):
            simpler = integers.combine(rest, integers.form_of(kept), factor)
            clamped = integers.bounds(integers.combine(rest, integers.form_of(clamp), factor))[1]
            if clamped <= 0 and _adds_up_safely(simpler):
                total: Value = constant(simpler[0], INT)
                for each, sign in simpler[1].items():
                    total = builder.scalar("add" if sign > 0 else "subtract", total, each)
                return builder.scalar("maximum", total, ZERO)
    return None


def _fold_logic(name: Kind, left: Value, right: Value) -> Value | None:
    if name is Op.AND:
        return left if right is TRUE or left is right else FALSE if right is FALSE else None
    if name is Op.OR:
        return left if right is FALSE or left is right else TRUE if right is TRUE else None
    if name is Op.XOR and right is FALSE:
        return left
    if name is Op.XOR and right is TRUE and left.operation and left.made_by(Op.XOR):
        return left.operation.operands[0] if left.operation.operands[1] is TRUE else None
    return None


def _fold_float(builder: Builder, name: Kind, left: Value, right: Value) -> Value | None:
    number = right.constant
    if name is Op.NEGATE and left.operation and left.made_by(Op.NEGATE):
        return left.operation.operands[0]
    if number is None:
        return None
    # Subtracting -0.0 stays, as the way to add a zero where the sign of the sum matters.
    if number == 0.0 and (name in (Op.ADD, Op.SUM) or (name is Op.SUBTRACT and math.copysign(1.0, number) > 0)):
        return left
    if name in (Op.MULTIPLY, Op.DIVIDE, Op.SCALE, Op.QUICK_SCALE) and abs(number) == 1.0:
        return left if number > 0 else builder.scalar("negate", left)
    if name in (Op.SCALE, Op.QUICK_SCALE) and number == 0.0:
        return right
    if name in (Op.SCALE, Op.QUICK_SCALE) and math.isfinite(number):
        return builder.multiply(left, right)
    if name is Op.DIVIDE and abs(math.frexp(number)[0]) == 0.5 and 1e-30 < abs(number) < 1e30:
        return builder.scalar("multiply", left, constant(1.0 / number, left.type))
    if name is Op.POWER and number in (0.0, 1.0, 2.0):
        return builder.scalar("multiply", left, left) if number == 2 else left if number else constant(1, left.type)
    return None
