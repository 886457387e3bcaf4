"""Piecewise polynomials: their values, derivatives and integrals, and `CubicSpline`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, hidden, implements, implements_member, known, refuse
from tangential._intrinsics.registry import CONDITIONS
from tangential._library.numpy.creation import spread
from tangential._library.numpy.sorting import insertion_point
from tangential._library.scipy.linalg import solve_banded
from tangential._library.scipy.real_operands import real


def piece_of(knots: Array, point: Any, margin: int = 0) -> int:
    """The interval that holds the point, or else the nearest, leaving out `margin` of them at each end."""
    return min(max(insertion_point(knots, point, True) - 1, margin), len(knots) - margin - 2)


def rolled(array: Array) -> Array:
    """A view whose length the compiler does not know, so that the work on a short table is not unrolled."""
    return array[: hidden(len(array))]


def _require_increasing(knots: Array) -> None:
    if knots[-1] < knots[0]:
        raise NotImplementedError("breakpoints that decrease are not supported in compiled code")


def piecewise(c: Array, knots: Array, x: Array, order: int, extrapolate: Any, axis: int) -> Array:
    """That derivative of the pieces `c[power, piece, ...]`, whose highest power comes first."""
    points, degree = real(x), len(c) - 1
    first, last, rank = knots[0], knots[-1], points.ndim
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    _require_increasing(knots)
    if isinstance(extrapolate, str):
        points, extrapolate = np.asarray(first + (points - first) % (last - first)), True

    def element(*place: int) -> Any:
        point, total = at(points, *place[axis : axis + rank]), c.dtype.type(0)
        piece, power = piece_of(knots, point), 1.0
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


@implements_member(interpolate.PPoly, "derivative")
def differentiate_pieces(self: Any, nu: int = 1) -> Spline:
    if known(nu) < 0:
        return antidifferentiate_pieces(self, -nu)
    c = self.c
    for _ in range(nu):
        c = c[:-1] * spread(np.arange(len(c) - 1, 0, -1), 0, c.ndim) if len(c) > 1 else np.zeros_like(c)
    return Spline(c.copy(), self.x, self.axis, self.extrapolate)


def _area(c: Array, piece: int, width: Any, place: tuple[int, ...]) -> Any:
    """The integral of one piece, from its start and over this width."""
    total, power = c.dtype.type(0), width
    for k in range(len(c)):
        total, power = total + at(c, len(c) - 1 - k, piece, *place) * power / (k + 1), power * width
    return total


def _antiderivative(c: Array, knots: Array) -> Array:
    """The pieces of the one that is continuous, and zero at the first knot."""
    areas = generate(c.shape[1:], c.dtype, lambda j, *place: _area(c, j, at(knots, j + 1) - at(knots, j), place))
    result = np.zeros((len(c) + 1, *c.shape[1:]), c.dtype)
    result[:-1] = c / spread(np.arange(len(c), 0, -1), 0, c.ndim)
    result[-1, 1:] = np.cumsum(areas[:-1], axis=0)
    return result


@implements_member(interpolate.PPoly, "antiderivative")
def antidifferentiate_pieces(self: Any, nu: int = 1) -> Spline:
    if known(nu) <= 0:
        return differentiate_pieces(self, -nu)
    c = self.c
    for _ in range(nu):
        c = _antiderivative(c, self.x)
    return Spline(c, self.x, self.axis, False if isinstance(self.extrapolate, str) else self.extrapolate)


def limit(value: Any) -> Any:
    """One end of an integral, as a scalar."""
    if np.ndim(value) > 0:
        refuse("the limits of a spline's integral must be scalars", "subtract values of its `antiderivative`")
    return real(value)[()]


def over_periods(integral: Callable[[Any, Any], Array], a: Any, b: Any, first: Any, last: Any) -> Array:
    """The integral of a periodic function, from one that works between `first` and `last`."""
    (before, start), (after, stop) = np.divmod(a - first, last - first), np.divmod(b - first, last - first)
    return np.asarray((after - before) * integral(first, last) + integral(first + start, first + stop))


@implements_member(interpolate.PPoly, "integrate")
def integrate_pieces(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    c, knots, a, b = self.c, self.x, limit(a), limit(b)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    _require_increasing(knots)

    def integral(start: Any, stop: Any) -> Array:
        if np.isnan(start) or np.isnan(stop):
            raise ValueError("A limit of the integral is NaN.")
        low, high, sign = (stop, start, -1.0) if stop < start else (start, stop, 1.0)
        opening, closing = piece_of(knots, low), piece_of(knots, high)
        is_defined = bool(extrapolate) or (knots[0] <= low and high <= knots[-1])

        def element(*place: int) -> Any:
            total = -_area(c, opening, low - at(knots, opening), place)
            for j in range(opening, closing + 1):
                total += _area(c, j, (high if j == closing else at(knots, j + 1)) - at(knots, j), place)
            return sign * total if is_defined else c.dtype.type(math.nan)

        return generate(c.shape[2:], c.dtype, element)

    if isinstance(extrapolate, str):
        extrapolate = True
        return over_periods(integral, a, b, knots[0], knots[-1])
    return integral(a, b)


def _has_native_method(curve: Any, name: str) -> bool:
    """With breakpoints that decrease, a method other than the call is left to SciPy."""
    return name == "__call__" or curve.x[0] <= curve.x[-1]


CONDITIONS[interpolate.PPoly] = _has_native_method


def table(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    """Checked copies, with the knots' axis first."""
    knots, heights = np.array(real(x)), np.asarray(y)
    axis = known(axis) % heights.ndim
    if knots.ndim != 1 or len(knots) != heights.shape[axis] or len(knots) < 2:
        raise ValueError("`x` must be a vector of at least 2 elements, with the length of `y` along the axis.")
    knots, heights = rolled(knots), np.array(rolled(np.moveaxis(heights, axis, 0)), np.result_type(heights, np.float64))
    if not (np.all(np.diff(knots) > 0) and np.all(np.isfinite(knots)) and np.all(np.isfinite(heights))):
        raise ValueError("`x` must be a strictly increasing sequence, and `x` and `y` must be finite.")
    return knots, heights, axis


def chords(knots: Array, heights: Array) -> Array:
    """The slopes of the lines between neighbouring samples."""
    return np.diff(heights, axis=0) / spread(np.diff(knots), 0, heights.ndim)


def hermite_pieces(knots: Array, heights: Array, slopes: Array) -> Array:
    """The cubics that have these heights and slopes at the knots."""
    widths, rises = spread(np.diff(knots), 0, heights.ndim), chords(knots, heights)
    excess = (slopes[:-1] + slopes[1:] - 2 * rises) / widths
    return np.stack((excess / widths, (rises - slopes[:-1]) / widths - excess, slopes[:-1], heights[:-1]))


def hermite_spline(
    cls: type[Spline], knots: Array, heights: Array, slopes: Array, axis: int, extrapolate: Any
) -> Spline:
    if not np.all(np.isfinite(slopes)):
        raise ValueError("`dydx` must contain only finite values.")
    return cls(hermite_pieces(knots, heights, slopes), knots, axis, True if extrapolate is None else extrapolate)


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


def with_fields(curve: Any, fields: dict[str, Any]) -> Any:
    """One of SciPy's objects, given these attributes, among which may be some that the user has added."""
    for name, value in fields.items():
        setattr(curve, name, value)
    return curve


class Spline:
    """A `PPoly` that is made inside a compiled function. Each of SciPy's subclasses has a subclass of this."""

    stands_for, shows_its_fields = interpolate.PPoly, True

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return with_fields(cls.stands_for.construct_fast(fields["c"], fields["x"]), fields)

    def __init__(self, c: Array, x: Array, axis: int, extrapolate: Any) -> None:
        self.c, self.x, self.axis, self.extrapolate = c, x, axis, extrapolate

    __call__ = call_pieces
    derivative = differentiate_pieces
    antiderivative = antidifferentiate_pieces
    integrate = integrate_pieces

    def extend(self, c: Array, x: Array) -> None:
        refuse("a spline that is made in compiled code cannot be extended", "make a new one from all of the samples")

    def __getattr__(self, name: str) -> Any:
        """SciPy's other methods, which work on constants."""
        return getattr(interpolate.PPoly.construct_fast(self.c, self.x, self.extrapolate, self.axis), name)


class SmoothSpline(Spline):
    stands_for = interpolate.CubicSpline


@implements(interpolate.CubicSpline)
def cubic_spline(x: Array, y: Array, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None) -> Spline:
    knots, heights, axis = table(x, y, axis)
    return hermite_spline(SmoothSpline, knots, heights, smooth_slopes(knots, heights, bc_type), axis, extrapolate)


def smooth_slopes(knots: Array, heights: Array, bc_type: Any) -> Array:
    """The slopes of a cubic spline at its knots."""
    gaps, count = np.diff(knots), len(knots)
    widths, rises = spread(gaps, 0, heights.ndim), chords(knots, heights)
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
    return np.reshape(solve_banded((1, 1), band, columns, check_finite=False), right.shape)
