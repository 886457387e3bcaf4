"""Cubics whose slope at each knot is given, or comes from the samples near it: Hermite, PCHIP and Akima."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, implements, known
from tangential._library.scipy.interpolate import Spline, chords, hermite_spline, rolled, table

# Akima's weights count as zero below this share of the largest.
_NEGLIGIBLE = 1e-9


class HermiteSpline(Spline):
    stands_for = interpolate.CubicHermiteSpline


class MonotoneSpline(Spline):
    stands_for = interpolate.PchipInterpolator


class AkimaSpline(Spline):
    stands_for = interpolate.Akima1DInterpolator


@implements(interpolate.CubicHermiteSpline)
def cubic_hermite_spline(x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None) -> Spline:
    if np.shape(dydx) != np.shape(y):
        raise ValueError("`y` and `dydx` must have the same shape.")
    knots, heights, axis = table(x, y, axis)
    slopes = rolled(np.moveaxis(np.asarray(dydx), axis, 0))
    slopes = np.asarray(slopes, np.result_type(slopes, heights))
    return hermite_spline(HermiteSpline, knots, heights, slopes, axis, extrapolate)


def _real_table(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    if np.iscomplexobj(y):
        raise ValueError("This interpolator needs real values for `y`.")
    return table(x, y, axis)


def _have_one_sign(one: Any, other: Any) -> Any:
    return (one > 0 and other > 0) or (one < 0 and other < 0)


def _inner_slope(gap: Any, other_gap: Any, rise: Any, other_rise: Any) -> Any:
    """A weighted harmonic mean of the chords on each side, or zero where the samples turn or are flat."""
    if not _have_one_sign(rise, other_rise):
        return np.float64(0.0)
    if abs(rise) > abs(other_rise):
        gap, other_gap, rise, other_rise = other_gap, gap, other_rise, rise
    # The reciprocal of a tiny chord would overflow in the derivative, and this ratio is at most 1.
    return rise * (3 * (gap + other_gap) / (gap + 2 * other_gap + (2 * gap + other_gap) * (rise / other_rise)))


def _end_slope(gap: Any, next_gap: Any, rise: Any, next_rise: Any) -> Any:
    """That of the parabola through three samples, limited so that the last piece is monotone."""
    slope = ((2 * gap + next_gap) * rise - gap * next_rise) / (gap + next_gap)
    if not _have_one_sign(slope, rise):
        return np.float64(0.0)
    return 3 * rise if abs(slope) > 3 * abs(rise) else slope


def _monotone_slopes(knots: Array, heights: Array) -> Array:
    gaps, rises, last = np.diff(knots), chords(knots, heights), len(knots) - 1

    def element(j: int, *place: int) -> Any:
        if last == 1:
            return at(rises, 0, *place)
        near, far = (0, 1) if j == 0 else (j - 1, j - 2) if j == last else (j - 1, j)
        sides = at(gaps, near), at(gaps, far), at(rises, near, *place), at(rises, far, *place)
        return _inner_slope(*sides) if 0 < j < last else _end_slope(*sides)

    return generate(heights.shape, np.float64, element)


@implements(interpolate.PchipInterpolator)
def pchip_interpolator(x: Array, y: Array, axis: int = 0, extrapolate: Any = None) -> Spline:
    knots, heights, axis = _real_table(x, y, axis)
    return hermite_spline(MonotoneSpline, knots, heights, _monotone_slopes(knots, heights), axis, extrapolate)


@implements(interpolate.pchip_interpolate)
def pchip_interpolate(xi: Array, yi: Array, x: Array, der: Any = 0, axis: int = 0) -> Any:
    curve = pchip_interpolator(xi, yi, axis)
    if isinstance(der, (list, tuple, range)):
        return [curve.derivative(order)(x) for order in der]
    return curve(x) if known(der) == 0 else curve.derivative(der)(x)


def _continued(rises: Array) -> Array:
    """The chords, with two more at each end that go on changing at the same rate."""
    result = np.empty((len(rises) + 4, *rises.shape[1:]))
    result[2:-2], inward = rises, min(len(rises) - 1, 1)
    result[1], result[-2] = 2 * rises[0] - rises[inward], 2 * rises[-1] - rises[-1 - inward]
    result[0], result[-1] = 2 * result[1] - rises[0], 2 * result[-2] - rises[-1]
    return result


def _akima_slopes(knots: Array, heights: Array, is_modified: bool) -> Array:
    """Each chord beside a knot is weighted by how much the chords change on the other side."""
    rises = _continued(chords(knots, heights))
    changes = np.abs(np.diff(rises, axis=0))
    if is_modified:
        changes = changes + 0.5 * np.abs(rises[1:] + rises[:-1])
    totals = changes[2:] + changes[:-2]
    floor = _NEGLIGIBLE * np.max(totals, initial=0.0)

    def element(j: int, *place: int) -> Any:
        if at(totals, j, *place) > floor:
            before, after = at(rises, j + 1, *place), at(rises, j + 2, *place)
            return before + at(changes, j, *place) / at(totals, j, *place) * (after - before)
        return 0.5 * (at(rises, j, *place) + at(rises, j + 3, *place))

    return generate(heights.shape, np.float64, element)


@implements(interpolate.Akima1DInterpolator)
def akima_interpolator(x: Array, y: Array, axis: int = 0, *, method: str = "akima", extrapolate: Any = None) -> Spline:
    if known(method) not in ("akima", "makima"):
        raise NotImplementedError('`method` must be "akima" or "makima".')
    knots, heights, axis = _real_table(x, y, axis)
    slopes = _akima_slopes(knots, heights, method == "makima")
    return hermite_spline(AkimaSpline, knots, heights, slopes, axis, False if extrapolate is None else extrapolate)
