"""The ufuncs on complex numbers, in terms of their parts.

Each formula is smooth wherever the function is, the axes included: `abs` of a part would lose the derivative there.
"""

import math
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import implements_ufunc, is_known


def _element(*ufuncs: np.ufunc) -> Any:
    return implements_ufunc(*ufuncs, kinds="c")


def _swapped(z: Any) -> complex:
    return complex(z.imag, z.real)


@_element(np.add)
def add(z: Any, w: Any) -> complex:
    return complex(z.real + w.real, z.imag + w.imag)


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
    whole = w.imag == 0 and abs(w.real) < 100 and w.real == np.rint(w.real)
    if not whole:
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
    return complex(length * np.cos(z.imag), length * np.sin(z.imag))


@_element(np.exp2)
def exp2(z: Any) -> complex:
    return exp(complex(z.real * math.log(2.0), z.imag * math.log(2.0)))


@_element(np.expm1)
def expm1(z: Any) -> complex:
    half = np.sin(0.5 * z.imag)
    return complex(np.expm1(z.real) * np.cos(z.imag) - 2 * half * half, np.exp(z.real) * np.sin(z.imag))


@_element(np.log)
def log(z: Any) -> complex:
    return complex(np.log(absolute(z)), np.arctan2(z.imag, z.real))


@_element(np.log2)
def log2(z: Any) -> complex:
    return complex(np.log2(absolute(z)), np.arctan2(z.imag, z.real) / math.log(2.0))


@_element(np.log10)
def log10(z: Any) -> complex:
    return complex(np.log10(absolute(z)), np.arctan2(z.imag, z.real) / math.log(10.0))


@_element(np.log1p)
def log1p(z: Any) -> complex:
    return log(complex(1 + z.real, z.imag))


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
    return complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag))


@_element(np.cosh)
def cosh(z: Any) -> complex:
    return complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag))


@_element(np.tanh)
def tanh(z: Any) -> complex:
    x, cosine, sine = z.real, np.cos(z.imag), np.sin(z.imag)
    if abs(x) > 20:
        return complex(np.copysign(1.0, x), 4 * sine * cosine * np.exp(-2 * abs(x)))
    growth = np.sinh(x)
    divisor = growth * growth + cosine * cosine
    return complex(growth * np.cosh(x) / divisor, sine * cosine / divisor)


# The inverse functions follow Kahan, whose products of two roots put each cut on the side of the zero's sign.


@_element(np.arcsin)
def arcsin(z: Any) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    return complex(np.arctan2(z.real, a.real * b.real - a.imag * b.imag), np.arcsinh(a.real * b.imag - a.imag * b.real))


@_element(np.arccos)
def arccos(z: Any) -> complex:
    a, b = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    return complex(2 * np.arctan2(a.real, b.real), np.arcsinh(b.real * a.imag - b.imag * a.real))


@_element(np.arctan)
def arctan(z: Any) -> complex:
    return _swapped(arctanh(_swapped(z)))


@_element(np.arcsinh)
def arcsinh(z: Any) -> complex:
    return _swapped(arcsin(_swapped(z)))


@_element(np.arccosh)
def arccosh(z: Any) -> complex:
    a, b = sqrt(complex(z.real - 1, z.imag)), sqrt(complex(z.real + 1, z.imag))
    return complex(np.arcsinh(a.real * b.real + a.imag * b.imag), 2 * np.arctan2(a.imag, b.real))


@_element(np.arctanh)
def arctanh(z: Any) -> complex:
    side, y = np.copysign(1.0, z.real), z.imag
    x = side * z.real
    real = 0.25 * side * np.log1p(4 * x / ((1 - x) * (1 - x) + y * y))
    return complex(real, 0.5 * np.arctan2(2 * y, (1 - x) * (1 + x) - y * y))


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
