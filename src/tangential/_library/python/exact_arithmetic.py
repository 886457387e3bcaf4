"""The sums and the rounding that CPython does more exactly than float arithmetic would, for the compiler to read."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tangential._findings import MOST_STEPPED_DIGITS
from tangential._intrinsics import call_python, primitive, replaces
from tangential._library.python.prelude import growing, truncate

_COMPENSATES = sys.version_info >= (3, 12)
_MOST_EXACT_DIGITS = 22  # larger powers of ten are not floats


def _addition_error(left: float, right: float) -> float:
    """What rounding takes from their sum. It has no derivative."""
    left, right = primitive("detach", left), primitive("detach", right)
    rounded = left + right
    share = rounded - left
    return (left - (rounded - share)) + (right - share)


def _halves(x: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to it."""
    spread = 134217729.0 * x
    high = spread - (spread - x)
    return high, x - high


def _product_error(left: float, right: float) -> float:
    (a, b), (c, d) = _halves(left), _halves(right)
    return ((a * c - left * right) + a * d + b * c) + b * d


def _corrected(total: Any, lost: float | None) -> Any:
    return total if lost is None else total + (lost if math.isfinite(lost) else 0.0)


@replaces(sum)
def total(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    """Since Python 3.12, it makes up for rounding for as long as it meets only Python's own numbers."""
    lost = None
    for item in iterable:
        if not _COMPENSATES or not isinstance(item, (int, float)) or isinstance(item, np.generic):
            start, lost = _corrected(start, lost), None
        elif isinstance(start, float) and not isinstance(start, np.generic):
            lost = _addition_error(float(start), float(item)) + (0.0 if lost is None else lost)
        start = start + item
    return _corrected(start, lost)


@replaces(math.fsum)
def exact_total(values: Iterable[Any], /) -> float:
    """Shewchuk's method: the sum so far is held as floats whose bits do not overlap, smallest first."""
    pieces, plain, special, infinite = growing(), 0.0, 0.0, 0.0
    for value in values:
        plain += float(value)
        term = primitive("detach", float(value))
        if math.isfinite(term):
            _absorb(pieces, term)
        else:
            special, infinite = special + term, infinite + (term if math.isinf(term) else 0.0)
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return float(primitive("surrogate", _nearest(pieces) if math.isfinite(special) else special, plain))


def _absorb(pieces: list[float], term: float) -> None:
    count = 0
    for position in range(len(pieces)):
        term, error = term + pieces[position], _addition_error(term, pieces[position])
        if error:
            pieces[count], count = error, count + 1
    if not math.isfinite(term):
        raise OverflowError("intermediate overflow in fsum")
    truncate(pieces, count)
    pieces.append(term)


def _nearest(pieces: list[float]) -> float:
    result = error = 0.0
    while pieces and not error:
        piece = pieces.pop()
        result, error = result + piece, _addition_error(result, piece)
    # What looked like a tie is not one if smaller pieces lean the same way.
    if pieces and (pieces[-1] < 0.0) == (error < 0.0) and (result + 2.0 * error) - result == 2.0 * error:
        return result + 2.0 * error
    return result


def rounded(number: Any, digits: int) -> Any:
    """`round(number, digits)`."""
    if isinstance(number, np.generic):
        return np.round(number, digits)
    if isinstance(number, float):
        result = _rounded_float(number, int(digits))
        return primitive("surrogate", result, number) if digits > MOST_STEPPED_DIGITS else result
    if not isinstance(number, int):
        raise TypeError("this type does not define the __round__ method")
    return int(number) if digits >= 0 else _rounded_int(int(number), 10 ** max(-int(digits), 0))


def _rounded_int(number: int, unit: int) -> int:
    units, rest = divmod(number, unit)
    return (units + int(rest > unit - rest or (rest == unit - rest and units % 2 == 1))) * unit


def _rounded_float(x: float, digits: int) -> float:
    """To the decimal that is nearest to the float's exact value: 2.675 is a little less than it looks."""
    if abs(digits) > _MOST_EXACT_DIGITS:
        return call_python(round, primitive("detach", x), digits, like=0.0)  # type: ignore[no-any-return]
    unit = 1.0
    for _ in range(abs(digits)):
        unit *= 10.0
    scaled = x * unit if digits >= 0 else x / unit
    if not abs(scaled) < 2.0**53:
        return primitive("detach", x)  # type: ignore[no-any-return]
    whole = float(np.rint(scaled))
    if abs(scaled - whole) >= 0.5:
        excess = _product_error(x, unit) if digits >= 0 else (x - scaled * unit) - _product_error(scaled, unit)
        whole = primitive("detach", math.copysign(scaled + math.copysign(0.5, excess), x)) if excess else whole
    return whole / unit if digits >= 0 else whole * unit
