"""The ufuncs on complex numbers, in terms of their parts.

Each formula is smooth wherever the function is, the axes included: `abs` of a part would lose the derivative there.
Where the derivative of a formula would cancel or overflow, the function is given its own.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import implements_ufunc, is_known, order_of_derivatives, primitive


def _element(*ufuncs: np.ufunc) -> Any:
    return implements_ufunc(*ufuncs, kinds="c")


def _swapped(z: Any) -> complex:
    return complex(z.imag, z.real)


def _times(a: Any, b: Any) -> Any:
    """A product in which zero hides infinity and NaN, as in C's complex functions."""
    product = a * b
    return product if product == product else primitive("scale", a, b)


def _with_slope(value: complex, z: Any, slope: Callable[[], Any], order: int = 1) -> complex:
    """The value of a holomorphic function of z. Its slope is traced only under that many derivatives."""
    if order_of_derivatives() < order:
        return value
    rate = slope()
    real = primitive("with_slopes", value.real, z.real, rate.real, z.imag, -rate.imag)
    return complex(real, primitive("with_slopes", value.imag, z.real, rate.imag, z.imag, rate.real))


@_element(np.add)
def add(z: Any, w: Any) -> complex:
    """The sign of a zero chooses the side of a cut, and a plain sum with a constant zero would be folded away."""
    return complex(z.real - -w.real, z.imag - -w.imag)


@_element(np.subtract)
def subtract(z: Any, w: Any) -> complex:
    return complex(z.real - w.real, z.imag - w.imag)


@_element(np.multiply)
def multiply(z: Any, w: Any) -> complex:
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@_element(np.divide)
def divide(z: Any, w: Any) -> complex:
    """Smith's method, which does not overflow on the way."""
    if abs(w.real) >= abs(w.imag):
        a, b, c, d = z.real, z.imag, w.real, w.imag
    else:
        a, b, c, d = z.imag, -z.real, w.imag, -w.real
    ratio = d / (c + (c == 0))
    divisor = c + d * ratio
    return complex((a + b * ratio) / divisor, (b - a * ratio) / divisor)


@_element(np.negative)
def negative(z: Any) -> complex:
    return complex(-z.real, -z.imag)


@_element(np.positive)
def positive(z: Any) -> Any:
    return z


@_element(np.conjugate)
def conjugate(z: Any) -> complex:
    return complex(z.real, -z.imag)


@_element(np.absolute)
def absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


@_element(np.sign)
def sign(z: Any) -> complex:
    length = absolute(z)
    if np.isinf(z.real) != np.isinf(z.imag):
        return complex(np.sign(z.real), 0.0) if np.isinf(z.real) else complex(0.0, np.sign(z.imag))
    return complex(z.real / length, z.imag / length) if length != 0 else 0j


@_element(np.rint)
def rint(z: Any) -> complex:
    return complex(np.rint(z.real), np.rint(z.imag))


@_element(np.square)
def square(z: Any) -> complex:
    return multiply(z, z)


@_element(np.sqrt)
def sqrt(z: Any) -> complex:
    x, y = z.real, z.imag
    larger = np.sqrt(0.5 * np.hypot(x, y) + 0.5 * (x if x >= 0 else -x))
    smaller = y / (2 * larger + (larger == 0))
    if x >= 0:
        return complex(larger, smaller)
    return complex(-smaller, -larger) if np.signbit(y) else complex(smaller, larger)


@_element(np.power)
def power(z: Any, w: Any) -> complex:
    if is_known(w):
        return _power(z, w) if w in (0, 1, 2) else _fixed_power(z, w)
    if order_of_derivatives():
        fixed = complex(primitive("detach", w.real), primitive("detach", w.imag))
        if 1e100 < np.float64(absolute(z)) < math.inf:
            # The factor is 1, and carries the derivative with respect to the exponent.
            return multiply(_fixed_power(z, fixed), exp(multiply(subtract(w, fixed), log(z))))
    return _power(z, w)


def _fixed_power(z: Any, w: Any) -> complex:
    """With no derivative in the exponent. A power of the reciprocal does not overflow on the way to a small slope."""
    return _with_slope(
        _power(z, w),
        z,
        lambda: w * (_power(np.divide(1, z), 1 - w) if _is_whole(w) and w.real < 0 else _power(z, w - 1)),
    )


def _is_whole(w: Any) -> Any:
    return w.imag == 0 and abs(w.real) < 100 and w.real == np.rint(w.real)


def _power(z: Any, w: Any) -> complex:
    if not _is_whole(w):
        return 0j if z == 0 and w.real > 0 else exp(multiply(w, log(z)))
    count = int(np.rint(w.real))
    result = _whole_power(complex(z), count)
    if is_known(w) or z == 0:
        return result
    # The factor is 1, and carries the derivative with respect to the exponent.
    return multiply(result, exp(multiply(complex(w.real - count, w.imag), log(z))))


def _whole_power(z: complex, count: int) -> complex:
    if is_known(count) and count in (1, 2):
        return z if count == 1 else square(z)
    result, remaining = 1 + 0j, abs(count)
    while remaining:
        if remaining % 2:
            result = multiply(result, z)
        z, remaining = square(z), remaining // 2
    return result if count >= 0 else complex(np.divide(1, result))


@_element(np.exp)
def exp(z: Any) -> complex:
    length = np.exp(z.real)
    return complex(_times(length, np.cos(z.imag)), _times(length, np.sin(z.imag)))


@_element(np.exp2)
def exp2(z: Any) -> complex:
    return exp(complex(z.real * math.log(2.0), z.imag * math.log(2.0)))


@_element(np.expm1)
def expm1(z: Any) -> complex:
    half = np.sin(0.5 * z.imag)
    value = complex(np.expm1(z.real) * np.cos(z.imag) - 2 * half * half, np.exp(z.real) * np.sin(z.imag))
    return _with_slope(value, z, lambda: exp(z))


@_element(np.log)
def log(z: Any) -> complex:
    x, y, length = z.real, z.imag, absolute(z)
    # Near 1, the length would be rounded before its small logarithm is taken.
    real = 0.5 * np.log1p((x - 1) * (x + 1) + y * y) if x > 0.75 and length < 1.5 else np.log(length)
    return complex(real, np.arctan2(y, x))


@_element(np.log2)
def log2(z: Any) -> complex:
    value = log(z)
    return complex(value.real / math.log(2.0), value.imag / math.log(2.0))


@_element(np.log10)
def log10(z: Any) -> complex:
    value = log(z)
    return complex(value.real / math.log(10.0), value.imag / math.log(10.0))


@_element(np.log1p)
def log1p(z: Any) -> complex:
    return complex(np.log(np.hypot(1 + z.real, z.imag)), np.arctan2(z.imag, 1 + z.real))


@_element(np.sin)
def sin(z: Any) -> complex:
    return _swapped(sinh(_swapped(z)))


@_element(np.cos)
def cos(z: Any) -> complex:
    return cosh(complex(-z.imag, z.real))


@_element(np.tan)
def tan(z: Any) -> complex:
    return _swapped(tanh(_swapped(z)))


@_element(np.sinh)
def sinh(z: Any) -> complex:
    return complex(_times(np.sinh(z.real), np.cos(z.imag)), _times(np.cosh(z.real), np.sin(z.imag)))


@_element(np.cosh)
def cosh(z: Any) -> complex:
    return complex(_times(np.cosh(z.real), np.cos(z.imag)), _times(np.sinh(z.real), np.sin(z.imag)))


@_element(np.tanh)
def tanh(z: Any) -> complex:
    x, cosine, sine = z.real, np.cos(z.imag), np.sin(z.imag)
    if abs(x) > 20:
        side = np.copysign(1.0, x)
        value = complex(side, 4 * sine * cosine * np.exp(-2 * abs(x)))
        return _with_slope(value, z, lambda: 4 * exp(complex(-2 * abs(x), -2 * side * z.imag)))
    growth = np.sinh(x)
    divisor = growth * growth + cosine * cosine
    value = complex(growth * np.cosh(x) / divisor, sine * cosine / divisor)
    return _with_slope(value, z, lambda: square(np.divide(1, cosh(z))))


# The inverse functions follow Kahan, whose products of two roots put each cut on the side of the zero's sign.


def _inverse_slope(z: Any, slope: Any, factor: int, power: int) -> complex:
    """The slope of an inverse function, whose own is `factor * z * slope**power`."""
    return _with_slope(slope, z, lambda: factor * z * slope * slope * (slope if power == 3 else 1), 2)


@_element(np.arcsin)
def arcsin(z: Any) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    real = np.arctan2(z.real, a.real * b.real - a.imag * b.imag)
    value = complex(real, np.arcsinh(a.real * b.imag - a.imag * b.real))
    return _with_slope(value, z, lambda: _inverse_slope(z, np.divide(1, a * b), 1, 3))


@_element(np.arccos)
def arccos(z: Any) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    value = complex(2 * np.arctan2(a.real, b.real), np.arcsinh(b.real * a.imag - b.imag * a.real))
    return _with_slope(value, z, lambda: _inverse_slope(z, np.divide(-1, a * b), 1, 3))


@_element(np.arctan)
def arctan(z: Any) -> complex:
    return _swapped(arctanh(_swapped(z)))


@_element(np.arcsinh)
def arcsinh(z: Any) -> complex:
    return _swapped(arcsin(_swapped(z)))


@_element(np.arccosh)
def arccosh(z: Any) -> complex:
    a, b = sqrt(complex(z.real - 1, z.imag)), sqrt(complex(z.real + 1, z.imag))
    value = complex(np.arcsinh(a.real * b.real + a.imag * b.imag), 2 * np.arctan2(a.imag, b.real))
    return _with_slope(value, z, lambda: _inverse_slope(z, np.divide(1, a * b), -1, 3))


@_element(np.arctanh)
def arctanh(z: Any) -> complex:
    side, y = np.copysign(1.0, np.float64(z.real)), np.float64(z.imag)
    x = side * z.real
    # The squares are in units of the distance from the pole, which keeps them in range.
    gap = np.hypot(1 - x, y)
    if gap == math.inf:
        value = complex(side * 0.0, np.copysign(math.pi / 2, y))
    elif gap == 0:
        value = complex(side * math.inf, y)
    else:
        real = 0.25 * np.log1p(4 * (x / gap) / gap) if gap > 1e-100 else 0.5 * (math.log(2.0) - np.log(gap))
        value = complex(side * real, 0.5 * np.arctan2(2 * (y / gap), (1 - x) / gap * (1 + x) - y / gap * y))
    return _with_slope(value, z, lambda: _inverse_slope(z, np.divide(np.divide(1, 1 - z), 1 + z), 2, 2))


@_element(np.isnan)
def isnan(z: Any) -> Any:
    return np.isnan(z.real) | np.isnan(z.imag)


@_element(np.isinf)
def isinf(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@_element(np.isfinite)
def isfinite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@_element(np.equal)
def equal(z: Any, w: Any) -> Any:
    return (z.real == w.real) & (z.imag == w.imag)


@_element(np.not_equal)
def not_equal(z: Any, w: Any) -> Any:
    return (z.real != w.real) | (z.imag != w.imag)


@_element(np.less)
def less(z: Any, w: Any) -> Any:
    return less_equal(z, w) & not_equal(z, w)


@_element(np.less_equal)
def less_equal(z: Any, w: Any) -> Any:
    ordered = (z.real < w.real) & (z.imag == z.imag) & (w.imag == w.imag)
    return ordered | ((z.real == w.real) & (z.imag <= w.imag))


@_element(np.greater)
def greater(z: Any, w: Any) -> Any:
    return less(w, z)


@_element(np.greater_equal)
def greater_equal(z: Any, w: Any) -> Any:
    return less_equal(w, z)


@_element(np.maximum)
def maximum(z: Any, w: Any) -> Any:
    return z if isnan(z) or less_equal(w, z) else w


@_element(np.minimum)
def minimum(z: Any, w: Any) -> Any:
    return z if isnan(z) or less_equal(z, w) else w


@_element(np.fmax)
def fmax(z: Any, w: Any) -> Any:
    return z if isnan(w) or less_equal(w, z) else w


@_element(np.fmin)
def fmin(z: Any, w: Any) -> Any:
    return z if isnan(w) or less_equal(z, w) else w


@_element(np.logical_and)
def logical_and(z: Any, w: Any) -> Any:
    return (z != 0) & (w != 0)


@_element(np.logical_or)
def logical_or(z: Any, w: Any) -> Any:
    return (z != 0) | (w != 0)


@_element(np.logical_xor)
def logical_xor(z: Any, w: Any) -> Any:
    return (z != 0) != (w != 0)


@_element(np.logical_not)
def logical_not(z: Any) -> Any:
    return z == 0
