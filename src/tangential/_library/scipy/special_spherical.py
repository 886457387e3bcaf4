"""The spherical Bessel functions of `scipy.special`, on real numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import Array, at, generate, implements, known, order_of_derivatives, primitive, refuse

Element = Callable[[Any, Any], Any]
_ZERO = np.float64(0.0)


def _of_half_order(name: str, n: Any, x: Any) -> Any:
    return math.sqrt(math.pi / 2) / np.sqrt(x) * primitive(name, n + 0.5, x)


def _upwards(below: Any, value: Any, n: Any, x: Any) -> Any:
    """An oscillating function of order n, from those of orders -1 and 0."""
    k = 0
    while k < n and abs(value) < math.inf:
        below, value, k = value, (2 * k + 1) / x * value - below, k + 1
    return value


def _parity(n: Any, x: Any) -> Any:
    return -1.0 if x < 0 and n % 2 == 1 else 1.0


def _near_zero(n: Any, x: Any) -> Any:
    """The first term of either regular function. The function of half order would underflow before it."""
    return x**n / 2.0**n * (math.sqrt(math.pi) / 2 / primitive("gamma", n + 1.5)) if n else _ZERO + 1


def _first_kind(n: Any, x: Any) -> Any:
    if abs(x) < 1e-9 or abs(x) == math.inf:
        return _near_zero(n, x) if abs(x) < 1 else _ZERO
    if abs(x) > n:  # where the recurrence is stable
        return _upwards(np.cos(x) / x, np.sin(x) / x, n, x)
    return _parity(n, x) * _of_half_order("jv", n, abs(x))


def _second_kind(n: Any, x: Any) -> Any:
    if x == 0 or abs(x) == math.inf:
        return _ZERO - math.inf if x == 0 else _ZERO
    return _parity(n + 1, x) * _upwards(np.sin(x) / x, -np.cos(x) / abs(x), n, abs(x))


def _growing(n: Any, x: Any) -> Any:
    if abs(x) < 1e-9:
        return _near_zero(n, x)
    return _parity(n, x) * (abs(x) if abs(x) == math.inf else _of_half_order("iv", n, abs(x)))


def _decaying(n: Any, x: Any) -> Any:
    if abs(x) == math.inf:
        return _ZERO if x > 0 else x
    value = _of_half_order("kv", n, abs(x))
    return -math.pi * _growing(n, -x) - _parity(n, x) * value if x < 0 else value


def _register(function: Any, value: Element, below: float, above: float) -> None:
    """The slope is a mean of the functions of the orders on either side, with these signs, so it divides by no x."""

    def slope(n: Any, x: Any, depth: int) -> Any:
        lower = below * n / (2 * n + 1) * with_slopes(n - 1, x, depth) if n > 0 else _ZERO
        upper = above * (n + 1) / (2 * n + 1) * with_slopes(n + 1, x, depth)
        return upper if abs(upper) == math.inf else lower + upper

    def with_slopes(n: Any, x: Any, depth: int) -> Any:
        result = value(n, primitive("detach", x))
        return primitive("with_slopes", result, x, slope(n, x, depth - 1)) if depth else result

    @implements(function)
    def spherical(n: Array, z: Array, derivative: bool = False) -> Array:
        if np.asarray(n).dtype.kind not in "iu":
            refuse("the order of a spherical Bessel function must be an integer", "convert it to an int")
        if np.asarray(z).dtype not in (np.float64, np.int64):
            refuse("a spherical Bessel function is differentiable in float64 only", "convert its argument")
        element, depth = slope if known(derivative) else with_slopes, order_of_derivatives()
        orders, points = np.broadcast_arrays(np.asarray(n, np.float64), np.asarray(z, np.float64))

        def one(*place: int) -> Any:
            order, x = at(orders, *place), at(points, *place)
            return element(order, x, depth) if order >= 0 and x == x else math.nan * (x + order)

        return generate(points.shape, np.float64, one)[()]


_register(special.spherical_jn, _first_kind, 1.0, -1.0)
_register(special.spherical_yn, _second_kind, 1.0, -1.0)
_register(special.spherical_in, _growing, 1.0, 1.0)
_register(special.spherical_kn, _decaying, -1.0, -1.0)
