"""Piecewise polynomials: `CubicSpline`, and any constant `PPoly` or B-spline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from tangential._frontend.intrinsics import Array, at, generate, implements, implements_member, known, refuse
from tangential._library.axes import one_axis
from tangential._library.creation import spread
from tangential._library.real_operands import real
from tangential._library.scipy_linalg import solve_banded
from tangential._library.sorting import insertion_point


def piecewise(c: Array, knots: Array, x: Array, order: int, extrapolate: Any, axis: int) -> Array:
    """That derivative of the pieces `c[power, piece, ...]`, whose highest power comes first."""
    points, degree = real(x), len(c) - 1
    first, last, rank = knots[0], knots[-1], points.ndim
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    if last < first:
        raise NotImplementedError("breakpoints that decrease are not supported in compiled code")
    if isinstance(extrapolate, str):
        points, extrapolate = np.asarray(first + (points - first) % (last - first)), True

    def element(*place: int) -> Any:
        point, total = at(points, *place[axis : axis + rank]), c.dtype.type(0)
        piece = min(max(insertion_point(knots, point, True), 1), len(knots) - 1) - 1
        power = 1.0
        for k in range(degree - order, -1, -1):
            coefficient = at(c, k, piece, *place[:axis], *place[axis + rank :])
            for factor in range(order):
                coefficient = coefficient * (degree - k - factor)
            total, power = total + coefficient * power, power * (point - at(knots, piece))
        return total if first <= point <= last or (extrapolate and not np.isnan(point)) else c.dtype.type(math.nan)

    return generate(c.shape[2 : 2 + axis] + points.shape + c.shape[2 + axis :], c.dtype, element)


@implements_member(interpolate.PPoly, "__call__")
def call_pieces(self: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    return piecewise(self.c, self.x, x, nu, self.extrapolate if extrapolate is None else extrapolate, known(self.axis))


def _table(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    """Copies, with the knots' axis first."""
    knots, heights = np.array(real(x)), np.asarray(y)
    axis = one_axis(axis, heights.ndim)
    if knots.ndim != 1 or len(knots) != heights.shape[axis] or len(knots) < 2:
        raise ValueError("`x` must be a vector of at least 2 elements, with the length of `y` along the axis.")
    return knots, np.array(np.moveaxis(heights, axis, 0), np.result_type(heights, np.float64)), axis


def _end_equation(condition: Any, gaps: Array, rises: Array, sign: int) -> tuple[Any, Any, Array]:
    """The weights of the slopes at the end and next to it, and the right side. Intervals are counted from the end."""
    if not isinstance(condition, str):
        order, value = condition
        if known(order) not in (1, 2):
            raise ValueError("The specified derivative order must be 1 or 2.")
        if np.shape(value) != rises.shape[1:]:
            raise ValueError("`deriv_value` does not have the shape of one sample.")
        if np.iscomplexobj(value) and rises.dtype.kind != "c":
            refuse("a spline of real samples needs real boundary values", "convert the samples to complex numbers")
        if order == 1:
            return 1.0, 0.0, np.zeros_like(rises[0]) + value
        return 2.0, 1.0, 3 * rises[0] - sign * gaps[0] * np.asarray(value) / 2
    if condition in ("clamped", "natural"):
        return _end_equation((1 if condition == "clamped" else 2, np.zeros(rises.shape[1:])), gaps, rises, sign)
    if condition != "not-a-knot":
        refuse(f"a spline with bc_type={condition!r} is not supported", "use not-a-knot, natural, clamped or a value")
    if len(gaps) == 1:
        return 1.0, 0.0, rises[0] * 1.0
    span = gaps[0] + gaps[1]
    return gaps[1], span, ((gaps[0] + 2 * span) * gaps[1] * rises[0] + gaps[0] * gaps[0] * rises[1]) / span


class Spline:
    """What `CubicSpline(...)` gives inside a compiled function."""

    def __init__(self, c: Array, x: Array, axis: int, extrapolate: Any) -> None:
        self.c, self.x, self.axis, self.extrapolate = c, x, axis, extrapolate

    __call__ = call_pieces

    def __getattr__(self, name: str) -> Any:
        """SciPy's other methods, which work on constants."""
        return getattr(
            interpolate.PPoly(
                np.moveaxis(self.c, (0, 1), (self.axis, self.axis + 1)), self.x, self.extrapolate, self.axis
            ),
            name,
        )

    def derivative(self, nu: int = 1) -> Spline:
        if known(nu) < 0:
            refuse("a spline's antiderivative is not supported", "integrate its values with `simpson`")
        c = self.c
        for _ in range(nu):
            c = c[:-1] * spread(np.arange(len(c) - 1, 0, -1), 0, c.ndim) if len(c) > 1 else np.zeros_like(c)
        return Spline(c.copy(), self.x, self.axis, self.extrapolate)


@implements(interpolate.CubicSpline)
def cubic_spline(x: Array, y: Array, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None) -> Spline:
    knots, heights, axis = _table(x, y, axis)
    if not (np.all(np.diff(knots) > 0) and np.all(np.isfinite(knots)) and np.all(np.isfinite(heights))):
        raise ValueError("`x` must be a strictly increasing sequence, and `x` and `y` must be finite.")
    c = cubic_pieces(knots, heights, bc_type)
    if not np.all(np.isfinite(c[2])):
        raise ValueError("`dydx` must contain only finite values.")
    return Spline(c, knots, axis, True if extrapolate is None else extrapolate)


def cubic_pieces(knots: Array, heights: Array, bc_type: Any) -> Array:
    gaps, count = np.diff(knots), len(knots)
    widths = spread(gaps, 0, heights.ndim)
    rises = np.diff(heights, axis=0) / widths
    # A tridiagonal system for the slopes at the knots, which makes the second derivative continuous.
    band, right = np.zeros((3, count)), np.empty(heights.shape, heights.dtype)
    band[0, 2:], band[1, 1:-1], band[2, :-2] = gaps[:-1], 2 * (gaps[:-1] + gaps[1:]), gaps[1:]
    right[1:-1] = 3 * (widths[1:] * rises[:-1] + widths[:-1] * rises[1:])
    start, end = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    band[1, 0], band[0, 1], right[0] = _end_equation(start, gaps, rises, 1)
    band[1, -1], band[2, -2], right[-1] = _end_equation(end, gaps[::-1], rises[::-1], -1)
    if start == "not-a-knot" and end == "not-a-knot" and count == 3:
        # The two conditions are one, so take the parabola.
        band[1, 0], band[0, 1], right[0] = 1.0, 1.0, 2 * rises[0]
    columns = np.reshape(right, (count, math.prod(right.shape[1:])))
    slopes = np.reshape(solve_banded((1, 1), band, columns, check_finite=False), right.shape)
    excess = (slopes[:-1] + slopes[1:] - 2 * rises) / widths
    return np.stack((excess / widths, (rises - slopes[:-1]) / widths - excess, slopes[:-1], heights[:-1]))


def de_boor(knots: Array, weights: Array, degree: int, x: Array) -> Array:
    """A B-spline, continued beyond its ends. The axes of the points come first."""
    points, degree = real(x), known(degree)
    dtype = np.result_type(weights, np.float64)
    if degree < 0 or len(knots) < 2 * degree + 2 or len(weights) < len(knots) - degree - 1:
        raise ValueError("Knots, coefficients and degree are inconsistent.")

    def element(*place: int) -> Any:
        point = at(points, *place[: points.ndim])
        piece = min(max(insertion_point(knots, point, True) - 1, degree), len(knots) - degree - 2)
        basis: tuple[Any, ...] = (1.0,)
        for _ in range(degree):
            basis = _next_basis(basis, knots, piece, point)
        total = dtype.type(math.nan if np.isnan(point) else 0.0)
        for j, share in enumerate(basis):
            total += at(weights, piece - degree + j, *place[points.ndim :]) * share
        return total

    return generate(points.shape + weights.shape[1:], dtype, element)


def _next_basis(basis: tuple[Any, ...], knots: Array, piece: int, point: Any) -> tuple[Any, ...]:
    """The basis functions of one degree more. One that has no width is zero."""
    result: tuple[Any, ...] = ()
    rising = np.float64(0.0)
    for j, value in enumerate(basis):
        low, high = at(knots, piece - len(basis) + 1 + j), at(knots, piece + 1 + j)
        share = np.float64(0.0) if high == low else value / (high - low)
        result, rising = (*result, rising + share * (high - point)), share * (point - low)
    return (*result, rising)


def beyond(result: Array, x: Array, ends: tuple[Any, Any], axis: int, raises: bool, fills: Any) -> Array:
    """Give the points outside the ends the two `fills`, unless those are None, and move their axes to `axis`."""
    points, result = np.asarray(x), np.asarray(result)
    below, above = points < ends[0], points > ends[1]
    if raises and np.any(below | above):
        raise ValueError("A value in x_new is outside the interpolation range.")
    if fills is not None:
        low, high = np.asarray(fills[0], result.dtype), np.asarray(fills[1], result.dtype)
        trailing = (..., *(None,) * (result.ndim - points.ndim))
        result = np.where(np.asarray(below)[trailing], low, np.where(np.asarray(above)[trailing], high, result))
    return np.moveaxis(result, tuple(range(points.ndim)), tuple(range(axis, axis + points.ndim)))


@implements_member(interpolate.BSpline, "__call__")
def call_b_spline(self: Any, x: Array) -> Array:
    if isinstance(self.extrapolate, str):
        refuse("a periodic B-spline is not supported", "reduce the argument to one period, and extrapolate")
    ends, result = (self.t[self.k], self.t[-self.k - 1]), de_boor(self.t, self.c, self.k, x)
    return beyond(result, x, ends, known(self.axis), False, None if self.extrapolate else (math.nan, math.nan))


@implements(interpolate.splev)
def evaluate_spline(x: Array, tck: Any, *, ext: int = 0) -> Array:
    if not isinstance(tck, (tuple, list)) or not isinstance(tck[1], np.ndarray) or tck[1].ndim != 1:
        refuse("`splev` is differentiable for the tuple of one curve", "call it for each coordinate")
    if np.size(x) == 0:
        raise ValueError("Invalid input data")
    return _from_tuple(x, tck, ext)


def _from_tuple(x: Array, tck: Any, ext: int) -> Array:
    knots, weights, degree = real(tck[0]), real(tck[1]), tck[2]
    if ext not in (0, 1, 2, 3):
        raise ValueError("ext is not in (0, 1, 2, 3)")
    ends, ext = (knots[degree], knots[-degree - 1]), known(ext)
    result = de_boor(knots, weights, degree, np.clip(real(x), *ends) if ext == 3 else x)
    return beyond(result, x, ends, 0, ext == 2, (0.0, 0.0) if ext == 1 else None)


@implements_member(interpolate.UnivariateSpline, "__call__")
def call_univariate_spline(self: Any, x: Array) -> Array:
    return _from_tuple(x, self._eval_args, self.ext)
