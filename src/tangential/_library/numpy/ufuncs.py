"""The ufuncs on real numbers that the compiler does not have built in, and the functions that act like them."""

import math
from typing import Any

import numpy as np

from tangential._intrinsics import (
    Array,
    at,
    generate,
    implements,
    implements_member,
    implements_ufunc,
    known,
    primitive,
)


def like(x: Any, number: Any) -> Any:
    """`number`, in the type of `x`."""
    return np.result_type(x).type(number)


@implements_ufunc(np.sign)
def sign(x: Any) -> Any:
    return like(x, x > 0) - like(x, x < 0) if x == x else primitive("detach", x)


@implements_ufunc(np.sign, kinds="iu")
def integer_sign(x: Any) -> Any:
    return like(x, x > 0) - like(x, x < 0)


@implements_ufunc(np.isnan, kinds="biuf")
def isnan(x: Any) -> Any:
    return x != x


@implements_ufunc(np.isinf, kinds="biuf")
def isinf(x: Any) -> Any:
    return abs(float(x)) == math.inf


@implements_ufunc(np.isfinite, kinds="biuf")
def isfinite(x: Any) -> Any:
    return abs(float(x)) < math.inf


@implements_ufunc(np.signbit)
def signbit(x: Any) -> Any:
    return np.copysign(1.0, x) < 0


@implements_ufunc(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    # Either order is the same smooth function, so ties need no care; `maximum` would spoil second derivatives there.
    high, low = (x, y) if x > y else (y, x)
    return high if np.isinf(high) and low == high else high + np.log1p(np.exp(low - high))


@implements_ufunc(np.logaddexp2)
def logaddexp2(x: Any, y: Any) -> Any:
    high, low = (x, y) if x > y else (y, x)
    return high if np.isinf(high) and low == high else high + np.log1p(np.exp2(low - high)) / math.log(2.0)


@implements_ufunc(np.fmax, kinds="biuf")
def fmax(x: Any, y: Any) -> Any:
    return np.maximum(x if x == x else y, y if y == y else x)


@implements_ufunc(np.fmin, kinds="biuf")
def fmin(x: Any, y: Any) -> Any:
    return np.minimum(x if x == x else y, y if y == y else x)


@implements_ufunc(np.heaviside)
def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else np.maximum(sign(x), 0)


@implements_ufunc(np.reciprocal, kinds="fc")
def reciprocal(x: Any) -> Any:
    return 1 / x


@implements_ufunc(np.reciprocal, kinds="iu")
def integer_reciprocal(x: Any) -> Any:
    return x if abs(x) == 1 else like(x, 0)


@implements_ufunc(np.deg2rad, np.radians)
def radians(x: Any) -> Any:
    return x * (math.pi / 180.0)


@implements_ufunc(np.rad2deg, np.degrees)
def degrees(x: Any) -> Any:
    return x * (180.0 / math.pi)


@implements_ufunc(np.float_power, kinds="fc")
def float_power(x: Any, y: Any) -> Any:
    return np.power(x, y)


@implements_ufunc(np.conjugate, kinds="biuf")
def real_conjugate(x: Any) -> Any:
    return x


@implements_ufunc(np.ldexp)
def ldexp(x: Any, exponent: Any) -> Any:
    # In three steps, since the power of two alone may be out of range when the result is not.
    whole = min(max(int(exponent), -2200), 2200)
    third = np.exp2(float(whole // 3))
    return like(x, float(x) * third * third * np.exp2(float(whole - whole // 3 * 2)))


@implements_ufunc(np.gcd, kinds="iu")
def gcd(x: Any, y: Any) -> Any:
    while y != 0:
        x, y = y, x % y
    return abs(x)


@implements_ufunc(np.lcm, kinds="iu")
def lcm(x: Any, y: Any) -> Any:
    return abs(x // np.maximum(gcd(x, y), 1) * y)


@implements(np.divmod)
def divide_with_remainder(x: Array, y: Array, /) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements(np.modf)
def modf(x: Array, /) -> tuple[Array, Array]:
    x = np.asarray(x, np.result_type(np.asarray(x), np.float32))
    whole = np.trunc(x)
    return np.where(np.isinf(x), np.copysign(0.0, x), x - whole)[()], whole


def elementwise(function: Any, x: Array, dtype: Any) -> Array:
    """A scalar function of each element. As from a ufunc, a result of rank 0 is a scalar."""
    x = np.asarray(x, dtype)
    return function(x[()]) if x.ndim == 0 else generate(x.shape, dtype, lambda *index: function(at(x, *index)))


@implements(np.sinc)
def sinc(x: Array) -> Array:
    return elementwise(_sinc, x, np.result_type(np.asarray(x), 1.0))


def _sinc(x: Any) -> Any:
    angle = math.pi * x
    if not abs(angle) < 1:
        return np.sin(angle) / angle
    # The quotient's derivatives cancel badly near 0.
    total = like(x, 1)
    for k in (20, 18, 16, 14, 12, 10, 8, 6, 4, 2):
        total = 1 - angle * angle * (1 / (k * (k + 1))) * total
    return total


@implements(np.i0)
def i0(x: Array) -> Array:
    return elementwise(lambda value: primitive("i0", value), x, np.result_type(np.asarray(x), 1.0))


@implements(np.real)
def real(val: Array) -> Array:
    return (np.asarray(val) if isinstance(val, (list, tuple)) else val).real


@implements(np.imag)
def imag(val: Array) -> Array:
    return (np.asarray(val) if isinstance(val, (list, tuple)) else val).imag


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    z = np.asarray(z)
    result = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return np.degrees(result) if known(deg) else result


@implements_member(np.ndarray, "conj", "conjugate")
def conjugate_method(z: Array) -> Array:
    return np.conjugate(z) if np.iscomplexobj(z) else z


@implements_member(complex, "conjugate")
def conjugate_of_complex(z: complex) -> complex:
    return complex(z.real, -z.imag)


@implements(np.isreal)
def isreal(x: Array) -> Array:
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return np.not_equal(imag(x), 0)


def _is_infinity(x: Array, infinity: float) -> Array:
    if np.iscomplexobj(x):
        raise TypeError("This operation is not supported for complex values because it would be ambiguous.")
    return np.equal(x, infinity)


@implements(np.isposinf)
def isposinf(x: Array) -> Array:
    return _is_infinity(x, math.inf)


@implements(np.isneginf)
def isneginf(x: Array) -> Array:
    return _is_infinity(x, -math.inf)
