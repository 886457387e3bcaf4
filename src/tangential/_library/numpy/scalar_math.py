"""What the compiler does not have built in of `math`, and all of `cmath`."""

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import as_users, implements, implements_member, primitive


@implements(math.isnan, cmath.isnan)
def isnan(x: Any, /) -> bool:
    return bool(np.isnan(x))


@implements(math.isinf, cmath.isinf)
def isinf(x: Any, /) -> bool:
    return bool(np.isinf(x))


@implements(math.isfinite, cmath.isfinite)
def isfinite(x: Any, /) -> bool:
    return bool(np.isfinite(x))


@implements_member(float, "is_integer")
def is_integer(x: float, /) -> bool:
    return bool(as_users(operator.eq, x, np.floor(x))) and math.isfinite(x)


@implements(math.isclose, cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    rel_tol, abs_tol = float(rel_tol), float(abs_tol)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = a + 0.0, b + 0.0
    gap = abs(a - b)
    return bool(a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


@implements(math.prod)
def prod(values: Any, /, *, start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


@implements(math.hypot)
def hypot(*coordinates: Any) -> float:
    if len(coordinates) < 2:
        return abs(float(coordinates[0])) if coordinates else 0.0
    if len(coordinates) == 2:
        return float(np.hypot(float(coordinates[0]), float(coordinates[1])))
    return _length(coordinates)


def _length(coordinates: Any) -> float:
    # Nested calls of `hypot` would lose second derivatives where the first two coordinates are zero.
    largest = 0.0
    for x in coordinates:
        largest = float(np.fmax(largest, abs(primitive("detach", float(x)))))
    unit, total = largest if 0.0 < largest < math.inf else 1.0, 0.0
    for x in coordinates:
        total += (float(x) / unit) * (float(x) / unit)
    return math.inf if largest == math.inf else unit * math.sqrt(total)


@implements(math.dist)
def dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return _length(np.asarray(p, np.float64) - np.asarray(q, np.float64))


if hasattr(math, "sumprod"):  # Python 3.12

    @implements(math.sumprod)
    def sumprod(p: Any, q: Any, /) -> Any:
        total, lost = 0, 0.0
        for x, y in zip(p, q, strict=True):
            term = x * y
            if type(term) is float and type(total + term) is float:
                lost += _lost_in_product(_fixed(x), _fixed(y)) + _lost_in_sum(_fixed(total), _fixed(term))
            total = total + term
        return total + lost if type(total) is float and math.isfinite(lost) else total


def _fixed(x: Any) -> float:
    return float(primitive("detach", float(x)))


def _lost_in_sum(x: float, y: float) -> float:
    """What rounding takes from `x + y`, exactly."""
    share = (x + y) - x
    return (x - ((x + y) - share)) + (y - share)


def _lost_in_product(x: float, y: float) -> float:
    """What rounding takes from `x * y`, exactly: the products of halves need no rounding."""
    splitter = 2.0**27 + 1
    high_x, high_y = splitter * x - (splitter * x - x), splitter * y - (splitter * y - y)
    low_x, low_y = x - high_x, y - high_y
    return ((high_x * high_y - x * y) + high_x * low_y + low_x * high_y) + low_x * low_y


@implements(math.radians)
def radians(x: Any, /) -> float:
    return float(x) * (math.pi / 180.0)


@implements(math.degrees)
def degrees(x: Any, /) -> float:
    return float(x) * (180.0 / math.pi)


@implements(math.modf)
def modf(x: Any, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@implements(math.ldexp)
def ldexp(x: Any, i: int, /) -> float:
    result = float(np.ldexp(float(x), _integer(i)))
    if math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result


@implements(math.remainder)
def remainder(x: Any, y: Any, /) -> float:
    period = abs(float(y))
    if (math.isinf(x) or period <= 0.0) and not (math.isnan(x) or math.isnan(y)):
        raise ValueError("math domain error")
    rest = math.fmod(x, 2 * period)
    if abs(rest) <= period - abs(rest):
        return rest
    # Each step is exact. A tie goes to the even multiple.
    step = math.copysign(period, primitive("detach", rest))
    rest -= step
    return rest - step if rest * math.copysign(2.0, step) >= period else rest


def _integer(n: Any) -> int:
    if not isinstance(n, (int, np.integer)):
        raise TypeError("'float' object cannot be interpreted as an integer")
    return int(n)


def _natural(n: Any) -> int:
    if _integer(n) < 0:
        raise ValueError("the argument must be a non-negative integer")
    return int(n)


@implements(math.factorial)
def factorial(n: int, /) -> int:
    return perm(n, n)


@implements(math.perm)
def perm(n: int, k: int | None = None, /) -> int:
    n, k = _natural(n), _natural(n if k is None else k)
    result = int(k <= n)
    for factor in range(n - k + 1, n + 1 if k <= n else n - k):
        result *= factor
    return result


@implements(math.comb)
def comb(n: int, k: int, /) -> int:
    n, k = _natural(n), _natural(k)
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        # Dividing first keeps every step below the result.
        common = gcd(result, i)
        result = result // common * ((n - i + 1) // (i // common))
    return result


@implements(math.gcd)
def gcd(*integers: int) -> int:
    result = 0
    for n in integers:
        result = int(np.gcd(result, _integer(n)))
    return result


@implements(math.lcm)
def lcm(*integers: int) -> int:
    result = 1
    for n in integers:
        result = abs(result // max(gcd(result, n), 1) * int(n))
    return result


@implements(math.isqrt)
def isqrt(n: int, /) -> int:
    n = _natural(n)
    root = math.floor(math.sqrt(n))
    return root - 1 if root * root > n else root


def _checked(ufunc: np.ufunc, z: Any) -> complex:
    """An infinity that comes from a finite operand is an error, as is a NaN that does not come from another."""
    result = complex(ufunc(complex(z)))
    if cmath.isinf(result) and cmath.isfinite(z):
        if ufunc is np.log or ufunc is np.log10 or ufunc is np.arctan or ufunc is np.arctanh:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    if cmath.isnan(result) and not cmath.isnan(z):
        raise ValueError("math domain error")
    return result


def _on_complex(ufunc: np.ufunc) -> Callable[[Any], complex]:
    def function(z: Any, /) -> complex:
        return _checked(ufunc, z)

    return function


for _name in ("exp", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    implements(getattr(cmath, _name))(_on_complex(getattr(np, _name)))
for _name in ("asin", "acos", "atan", "asinh", "acosh", "atanh"):
    implements(getattr(cmath, _name))(_on_complex(getattr(np, _name)))


@implements(cmath.log)
def complex_log(z: Any, base: Any = None, /) -> complex:
    if base is None:
        return _checked(np.log, z)
    above, below = complex(np.log(complex(z))), _checked(np.log, base)
    if abs(below) <= 0.0:
        raise ValueError("math domain error")
    return above / below


@implements(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(complex(z).imag, complex(z).real)


@implements(cmath.polar)
def polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any, /) -> complex:
    if math.isinf(phi) and abs(r) > 0.0:
        raise ValueError("math domain error")
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))
