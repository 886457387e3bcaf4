"""When a watchpoint counts as met. Each function emits that test, on operands that have no derivative."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tangential._findings import INVERSE_NOISE
from tangential._ir.nodes import TRUE, Op, Value
from tangential._ir.primitive import Term
from tangential._watching.watchpoints import LOOSEST_TOLERANCE, NARROW, ROOTS, Watchpoint

_NOISE = 1e-11  # what rounding may leave of a zero
_TIE_IN_LOOP = 1e-9  # narrower than outside one, or millions of turns would always meet one by chance


def size(number: Term) -> Term:
    return number.apply("absolute")


def is_on_boundary(point: Watchpoint, value: Term, other: Term) -> Term:
    """At a tie, or inside a guard: a narrow band round a whole number, which is nearly always zero, or round a pole."""
    tie = size(other) * (_TIE_IN_LOOP if point.repeats else NARROW)
    if point.threshold is None:
        return size(value - other).apply("less", tie + 1e-30)
    centre = other.apply("rint")
    width = size(other - centre)
    widest = LOOSEST_TOLERANCE if point.feeds_back and point.is_magnitude and not point.accepts else NARROW
    # A controller keeps its error just inside its tolerance.
    band = (width * (1e-3 if point.accepts else 1.01)).where(width.apply("less_equal", widest), 0.0)
    is_guard = width.apply("less_equal", LOOSEST_TOLERANCE)
    radius = (band + tie + _NOISE).where(is_guard, tie)
    is_near = size(value - centre.where(is_guard, other)).apply("less", radius)
    if not point.has_pole:
        return is_near
    return is_near.apply("or", _is_large(other).apply("and", size(other).apply("less", size(value))))


def _is_large(number: Term) -> Term:
    return number.like(1 / NARROW).apply("less_equal", size(number))


def rounds_to_a_landmark(product: Term, factor: Term, divides: bool) -> Term:
    """Whether it is about zero, or exactly whole, with a step so fine that this is a guard."""
    is_fine = size(factor).apply("less_equal", NARROW) if divides else _is_large(factor)
    is_whole = product.apply("equal", product.apply("floor"))
    return is_fine.apply("and", is_whole.apply("or", size(product).apply("less_equal", 1.0)))


def is_floored(value: Term, floor: Term) -> Term:
    return size(value).apply("less", size(floor).where(size(floor).apply("less_equal", NARROW), 0.0))


def is_degenerate(coefficient: Term) -> Term:
    least, most = INVERSE_NOISE
    is_beyond = coefficient.like(most).apply("less", size(coefficient))
    is_beyond = is_beyond.apply("and", size(coefficient).apply("less", float("inf")))
    return size(coefficient).apply("less", least).apply("or", is_beyond).apply("xor", True)


def is_singular(name: str, order: int, x: Term, y: Term | None = None) -> Term:
    if name in ("asin", "acos", "acosh"):
        return size(x).apply("equal", 1.0)
    is_zero = x.apply("equal", 0.0)
    if y is None:
        return is_zero
    if name == "copysign":
        return is_zero.apply("or", y.apply("equal", 0.0))
    if name in ROOTS:
        is_root = y.apply("less", order).apply("and", y.apply("not_equal", y.apply("floor")))
        return is_zero.apply("and", is_root.apply("or", y.apply("less", 0.0)))
    return is_zero.apply("and", y.apply("equal", 0.0))


def is_clamped(value: Value, known: Callable[[Value], Term], depth: int = 6) -> Term | None:
    """Whether it is a zero that stays so on all sides, as `max(x, 0) * y` does for x < 0. None if it never is.

    `known` gives a value of the program as a term. An x any nearer to zero may be one that has been rounded.
    """
    if (operation := value.operation) is None or not depth:
        return None
    name, operands = operation.name, operation.operands
    zeros, inner = [each.constant == 0 for each in operands], partial(is_clamped, known=known, depth=depth - 1)
    if name is Op.MAXIMUM and any(zeros):
        return known(operands[zeros[0]]).apply("less", -NARROW)
    if name is Op.SELECT and any(zeros[1:]):
        test = operands[0].operation
        if test is None or test.name not in (Op.LESS, Op.LESS_EQUAL) or not test.operands[0].type.is_float:
            return None
        lesser, greater = map(known, test.operands if zeros[1] else test.operands[::-1])
        return (lesser - greater).apply("less", -NARROW)
    if name is Op.SELECT:
        chosen, otherwise = map(inner, operands[1:])
        return chosen and otherwise and chosen.apply("and", otherwise)
    if name is Op.MULTIPLY:
        return inner(operands[0]) or inner(operands[1])
    if name is Op.DIVIDE or (name is Op.MINIMUM and (operands[1].constant or 0) > 0):
        return inner(operands[0])
    return inner(operands[1]) if name is Op.SURROGATE else None


class Standing(NamedTuple):
    is_within: Term
    is_near: Term  # within it, or so near that rounding may have decided
    effort: Term  # 0 within it, and rising to 1 beyond it


def standing_to_tolerance(point: Watchpoint, value: Term, other: Term) -> Standing:
    """A tolerance is round zero, or round a whole number, as in `cosine > 1 - 1e-12`."""
    centre = other if point.threshold is None else other.apply("rint")
    tolerance = size(other - centre)
    is_tolerance = tolerance.apply("less_equal", LOOSEST_TOLERANCE)
    if point.is_magnitude:  # which may have been divided by its tolerance
        is_offset = is_tolerance.apply("and", tolerance.apply("not_equal", 0.0))
        centre, tolerance = centre.where(is_offset, 0.0), tolerance.where(is_offset, size(other))
        is_tolerance = Term(value.builder, TRUE)
    distance = size(value - centre)
    is_within = is_tolerance.apply("and", distance.apply("less_equal", tolerance))
    is_near = is_tolerance.apply("and", distance.apply("less_equal", tolerance + size(centre) * 1e-14))
    if point.threshold is None:  # either may be the tolerance
        is_near = is_near.apply("or", (size(value) + size(other)).apply("less", NARROW))
    is_beyond = is_tolerance.apply("and", tolerance.apply("less", distance))
    return Standing(is_within, is_near, (1.0 - tolerance / distance).where(is_beyond, 0.0))
