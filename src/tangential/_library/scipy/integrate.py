"""The rules of `scipy.integrate` that work on fixed samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from scipy import integrate, special

from tangential._intrinsics import Array, at_compile_time, implements, known, refuse
from tangential._library.numpy.axes import inexact, one_axis, operand, section
from tangential._library.numpy.cumulative import edge, trapezoids, widths
from tangential._library.scipy.real_operands import real

_NODES_FOLLOW_THE_LIMITS = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


@implements(integrate.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = np.asarray(y)
    axis = one_axis(axis, y.ndim)
    if x is not None:
        x = np.asarray(x) if np.ndim(x) == 1 else np.broadcast_to(x, y.shape)
        if x.dtype.kind == "b":
            raise TypeError("numpy boolean subtract, the `-` operator, is not supported")
    if y.dtype.kind != "c" and np.iscomplexobj(dx if x is None else x):
        refuse("`trapezoid` of real samples needs real positions", "convert the samples to complex numbers")
    return np.asarray(np.sum(trapezoids(y, x, dx, axis), axis), inexact(y.dtype))[()]


def _samples(y: Array, x: Array, axis: int) -> tuple[Array, int]:
    y = np.asarray(y)
    axis = one_axis(axis, y.ndim)
    if x is not None and np.ndim(x) not in (1, y.ndim):
        raise ValueError("If given, shape of x must be 1-D or the same as y.")
    if x is not None and np.shape(x)[axis if np.ndim(x) > 1 else 0] != y.shape[axis]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return y, axis


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1, initial: Any = None) -> Array:
    y, axis = _samples(y, x, axis)
    if y.shape[axis] == 0:
        raise ValueError("At least one point is required along `axis`.")
    result = np.cumsum(trapezoids(y, x, dx, axis), axis)
    if initial is None:
        return result
    if initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    return np.concatenate((edge(result.dtype.type(0), result, axis), result), axis)


@implements(integrate.simpson)
def simpson(y: Array, x: Array = None, *, dx: Array = 1.0, axis: int = -1) -> Array:
    y, axis = _samples(y, x, axis)
    count = y.shape[axis]
    if x is None and np.ndim(dx) > 0:
        refuse("`simpson` is differentiable for one spacing at a time", "multiply the result by the array instead")
    if count == 0:
        raise IndexError(f"index -1 is out of bounds for axis {axis} with size 0")
    y = np.asarray(y, inexact(y.dtype))
    gaps = real(widths(y, x, dx, axis), np.result_type(y.real, dx) if x is None else np.float64)
    h = np.moveaxis(np.broadcast_arrays(gaps, section(y, axis, 1, None))[0], axis, -1)
    f = np.moveaxis(y, axis, -1)
    stop = (count - 1) // 2 * 2
    a, b = h[..., 0:stop:2], h[..., 1:stop:2]
    middle = f[..., 1:stop:2] * (_ratio(a + b, a) * _ratio(a + b, b))
    ends = f[..., 0:stop:2] * (2 - _ratio(b, a)) + f[..., 2 : stop + 1 : 2] * (2 - _ratio(a, b))
    total = np.sum((a + b) * (middle + ends), -1) / 6
    if count == 2:
        return total + h[..., 0] * (f[..., 0] + f[..., 1]) / 2
    if count % 2 == 0:
        # The odd interval lies under the parabola through the last three points.
        a, b = h[..., -2], h[..., -1]
        ends = f[..., -1] * _ratio(2 * b + 3 * a, a + b) - f[..., -3] * (_ratio(b, a) * _ratio(b, a + b))
        return total + b * (ends + f[..., -2] * _ratio(b + 3 * a, a)) / 6
    return total


def _ratio(top: Array, bottom: Array) -> Array:
    """Zero over an interval of no width."""
    return np.where(np.abs(bottom) > 0, top / bottom, 0)


@at_compile_time
def _gauss_legendre(count: int) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(part.tolist()) for part in special.roots_legendre(count))


@implements(integrate.fixed_quad)
def fixed_quad(func: Callable[..., Array], a: float, b: float, args: Any = (), n: int = 5) -> tuple[Array, None]:
    if np.isinf(a) or np.isinf(b):
        raise ValueError("Gaussian quadrature is only available for finite limits.")
    nodes, weights = _gauss_legendre(known(n))
    half, dtype = (b - a) / 2.0, np.result_type(operand(a), operand(b), 1.0) if _NODES_FOLLOW_THE_LIMITS else np.float64
    points = half * (np.array(nodes, np.finfo(dtype).dtype) + 1) + a
    return half * np.sum(np.array(weights, dtype) * func(points, *args), -1), None
