"""What is known about ints at compile time: sums of other ints, and bounds.

This is what removes bounds checks from loops, and shows that two extents agree.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tangential._ir.nodes import LARGEST_INT, SMALLEST_INT, Op, Value
from tangential._ir.operations import Kind

Form = tuple[int, dict[Value, int]]
_MOST_TERMS = 8


def form_of(value: Value) -> Form:
    if value.constant is not None:
        return value.constant, {}
    return value.form or (0, {value: 1})


def combine(left: Form, right: Form, factor: int) -> Form:
    """left + factor * right"""
    terms = left[1].copy()
    for atom, coefficient in right[1].items():
        if total := terms.get(atom, 0) + factor * coefficient:
            terms[atom] = total
        else:
            terms.pop(atom, None)
    return left[0] + factor * right[0], terms


def difference(left: Value, right: Value) -> Form:
    return combine(form_of(left), form_of(right), -1)


def form_of_operation(name: Kind, operands: Sequence[Value]) -> Form | None:
    first, last = operands[0], operands[-1]
    if name is Op.ADD or name is Op.SUBTRACT:
        form = combine(form_of(first), form_of(last), 1 if name is Op.ADD else -1)
    elif name is Op.MULTIPLY and last.constant is not None:
        form = combine((0, {}), form_of(first), last.constant)
    elif name is Op.NEGATE:
        form = combine((0, {}), form_of(first), -1)
    else:
        return None
    return form if len(form[1]) <= _MOST_TERMS else None


def least(form: Form, effort: int = 4, sign: int = 1) -> int:
    """A lower bound of `sign * form`. A counter that is subtracted may give way to its limit, which often cancels."""
    bound, depth = sign * form[0], -1
    counter: Any = None
    for atom, factor in form[1].items():
        factor *= sign
        if factor > 0:
            bound += factor * atom.low
        else:
            bound += factor * atom.high
            if atom.limit is not None and atom.region and atom.region.depth > depth:
                counter, depth = atom, atom.region.depth
    if counter and effort:
        shift, terms = difference(counter.limit, counter)
        bound = max(bound, least(combine(form, (shift - 1, terms), form[1][counter]), effort - 1, sign))
    return bound


def bounds(form: Form) -> tuple[int, int]:
    return least(form), -least(form, sign=-1)


def compare(name: str, left: Value, right: Value) -> bool | None:
    """The outcome of a comparison of ints, if it is certain."""
    low, high = right.low - left.high, right.high - left.low
    if low <= 0 <= high:
        gap = difference(right, left)
        low, high = max(low, least(gap)), min(high, -least(gap, sign=-1))
    if name == Op.LESS:
        return True if low > 0 else False if high <= 0 else None
    if name == Op.LESS_EQUAL:
        return True if low >= 0 else False if high < 0 else None
    equal = True if low == high == 0 else False if low > 0 or high < 0 else None
    return equal if equal is None or name == Op.EQUAL else not equal


def range_of(name: str, operands: Sequence[Value]) -> tuple[int, int]:
    """Bounds on the exact result, from the operands' bounds. They may lie outside 64 bits."""
    a, b = operands[-2:] if len(operands) > 1 else (operands[0], operands[0])
    if name == Op.ADD:
        return a.low + b.low, a.high + b.high
    if name == Op.SUBTRACT:
        return a.low - b.high, a.high - b.low
    if name == Op.NEGATE:
        return -a.high, -a.low
    if name == Op.MULTIPLY:
        corners = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
        return min(corners), max(corners)
    if name == Op.MAXIMUM:
        return max(a.low, b.low), max(a.high, b.high)
    if name == Op.MINIMUM:
        return min(a.low, b.low), min(a.high, b.high)
    if name == Op.SELECT:
        return min(a.low, b.low), max(a.high, b.high)
    if name == Op.MODULO and b.low > 0:
        return 0, b.high - 1
    if name == Op.FLOOR_DIVIDE and b.low > 0:
        return min(a.low // b.low, a.low // b.high), max(a.high // b.low, a.high // b.high)
    return SMALLEST_INT, LARGEST_INT
