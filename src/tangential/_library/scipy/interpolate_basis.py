"""B-splines with given knots and coefficients: their values, derivatives and integrals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, implements_member, known
from tangential._library.numpy.creation import spread
from tangential._library.scipy.interpolate import limit, over_periods, piece_of, rolled, with_fields
from tangential._library.scipy.real_operands import real


def basis_at(knots: Array, degree: int, piece: int, point: Any, order: int = 0) -> tuple[Any, ...]:
    """That derivative of the `degree + 1` basis functions that reach into this piece."""
    basis: tuple[Any, ...] = (np.float64(order <= degree),)
    for step in range(degree):
        basis = _next_basis(basis, knots, piece, point, step >= degree - order)
    return basis


def _next_basis(basis: tuple[Any, ...], knots: Array, piece: int, point: Any, differentiates: bool) -> tuple[Any, ...]:
    """The basis functions of one degree more, or their derivatives. One that has no width is zero."""
    result: tuple[Any, ...] = ()
    rising = np.float64(0.0)
    for j, value in enumerate(basis):
        low, high = at(knots, piece - len(basis) + 1 + j), at(knots, piece + 1 + j)
        share = np.float64(0.0) if high == low else value / (high - low)
        down, up = (-len(basis), len(basis)) if differentiates else (high - point, point - low)
        result, rising = (*result, rising + share * down), share * up
    return (*result, rising)


def de_boor(knots: Array, weights: Array, degree: int, x: Array, order: int = 0) -> Array:
    """That derivative of a B-spline, continued beyond its ends. The axes of the points come first."""
    points, degree, order = real(x), known(degree), known(order)
    dtype = np.result_type(weights, np.float64)
    _require_enough(knots, weights, degree)

    def element(*place: int) -> Any:
        point = at(points, *place[: points.ndim])
        piece, total = piece_of(knots, point, degree), dtype.type(math.nan if np.isnan(point) else 0.0)
        for j, share in enumerate(basis_at(knots, degree, piece, point, order)):
            total += at(weights, piece - degree + j, *place[points.ndim :]) * share
        return total

    return generate(points.shape + weights.shape[1:], dtype, element)


def _require_enough(knots: Array, weights: Array, degree: int) -> None:
    if degree < 0 or len(knots) < 2 * degree + 2 or len(weights) < len(knots) - degree - 1:
        raise ValueError("Knots, coefficients and degree are inconsistent.")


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
def call_b_spline(self: Any, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
    points, first, last = real(x), self.t[self.k], self.t[-self.k - 1]
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    if known(nu) < 0:
        raise NotImplementedError("Order of derivative cannot be negative")
    if isinstance(extrapolate, str):
        points, extrapolate = np.asarray(first + (points - first) % (last - first)), True
    result = de_boor(self.t, self.c, self.k, points, nu)
    return beyond(result, points, (first, last), known(self.axis), False, None if extrapolate else (math.nan, math.nan))


def _in_use(spline: Any) -> tuple[Array, Array, int]:
    """The knots, the coefficients without their padding, and the degree."""
    knots, degree = rolled(spline.t), known(spline.k)
    _require_enough(knots, spline.c, degree)
    return knots, spline.c[: len(knots) - degree - 1], degree


def with_ends(knots: Array, copies: int) -> Array:
    """The knots, with this many more copies of the first and the last."""
    return generate(
        (len(knots) + 2 * copies,), np.float64, lambda j: at(knots, min(max(j - copies, 0), len(knots) - 1))
    )


@implements_member(interpolate.BSpline, "derivative")
def differentiate_b_spline(self: Any, nu: int = 1) -> BasisSpline:
    if known(nu) < 0:
        return _antiderivative(self, -nu, self.extrapolate)
    return _derivative(self, nu, self.extrapolate)


@implements_member(interpolate.BSpline, "antiderivative")
def antidifferentiate_b_spline(self: Any, nu: int = 1) -> BasisSpline:
    extrapolate = False if isinstance(self.extrapolate, str) else self.extrapolate
    return _derivative(self, -nu, extrapolate) if known(nu) < 0 else _antiderivative(self, nu, extrapolate)


def _derivative(spline: Any, order: int, extrapolate: Any) -> BasisSpline:
    knots, weights, degree = _in_use(spline)
    if order > degree:
        raise ValueError("The order of a derivative cannot exceed the degree of the spline.")
    for k in range(degree, degree - order, -1):
        knots = knots[1:-1]
        spans = knots[k:] - knots[:-k]
        if np.any(spans == 0):
            raise ValueError("The spline has repeated knots, at which it has no derivative of that order.")
        weights = np.diff(weights, axis=0) * k / spread(spans, 0, weights.ndim)
    # SciPy keeps as many coefficients as knots.
    padded = np.zeros((len(knots), *weights.shape[1:]), weights.dtype)
    padded[: len(weights)] = weights
    return BasisSpline(knots, padded, degree - order, extrapolate, spline.axis)


def _antiderivative(spline: Any, order: int, extrapolate: Any) -> BasisSpline:
    knots, weights, degree = _in_use(spline)
    if order == 0:
        return _derivative(spline, 0, extrapolate)
    for k in range(degree + 1, degree + order + 1):
        spans = spread(knots[k:] - knots[:-k], 0, weights.ndim)
        sums = np.cumsum(weights[: len(spans)] * spans, axis=0) / k
        knots = with_ends(knots, 1)
        weights = np.zeros((len(knots), *sums.shape[1:]), sums.dtype)
        weights[1 : len(sums)], weights[len(sums) :] = sums[:-1], sums[-1]
    return BasisSpline(knots, weights, degree + order, extrapolate, spline.axis)


@implements_member(interpolate.BSpline, "integrate")
def integrate_b_spline(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    a, b, first, last = limit(a), limit(b), self.t[self.k], self.t[-self.k - 1]
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    area = _antiderivative(self, 1, True)

    def integral(start: Any, stop: Any) -> Array:
        values = de_boor(area.t, area.c, area.k, rolled(np.array([start, stop])))
        return np.asarray(values[1] - values[0])

    if isinstance(extrapolate, str):
        return over_periods(integral, a, b, first, last)
    # Without extrapolation the spline counts as zero outside, but for several curves SciPy needs some overlap.
    is_undefined = not extrapolate and self.c.ndim > 1 and (max(a, b) < first or min(a, b) > last)
    if not extrapolate:
        a, b = within(a, first, last), within(b, first, last)
    return np.asarray(integral(a, b) * (math.nan if is_undefined else 1.0))


def within(point: Any, first: Any, last: Any) -> Any:
    """Unlike `clip`, this leaves all of the derivative with a point that is on an end."""
    return first if point < first else last if point > last else point


class BasisSpline:
    """A `BSpline` that is made inside a compiled function."""

    stands_for, shows_its_fields = interpolate.BSpline, True

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return with_fields(cls.stands_for.construct_fast(fields["t"], fields["c"], fields["k"]), fields)

    def __init__(self, t: Array, c: Array, k: int, extrapolate: Any, axis: int) -> None:
        self.t, self.c, self.k, self.extrapolate, self.axis = t, c, k, extrapolate, axis

    __call__ = call_b_spline
    derivative = differentiate_b_spline
    antiderivative = antidifferentiate_b_spline
    integrate = integrate_b_spline

    @property
    def tck(self) -> tuple[Array, Array, int]:
        return self.t, self.c, self.k

    def __getattr__(self, name: str) -> Any:
        """SciPy's other methods, which work on constants."""
        return getattr(interpolate.BSpline.construct_fast(self.t, self.c, self.k, self.extrapolate, self.axis), name)
