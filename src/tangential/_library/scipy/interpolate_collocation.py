"""`make_interp_spline`: the B-spline through given samples, from a banded system."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, implements, known, put, refuse
from tangential._library.numpy.axes import one_axis
from tangential._library.numpy.creation import spread
from tangential._library.scipy.interpolate import piece_of, rolled
from tangential._library.scipy.interpolate_basis import BasisSpline, basis_at, with_ends
from tangential._library.scipy.linalg import solve_banded
from tangential._library.scipy.real_operands import real

# The order of a derivative at one end, and its value.
Condition = tuple[int, Array]


def not_a_knot(sites: Array, degree: int) -> Array:
    """The knots that need no conditions at the ends. For an even degree they lie between the sites."""
    inner = max(len(sites) - degree - 1, 0)

    def element(j: int) -> Any:
        if j <= degree or j > degree + inner:
            return at(sites, 0 if j <= degree else len(sites) - 1)
        site = j - degree + degree // 2
        return at(sites, site) if degree % 2 else (at(sites, site) + at(sites, site - 1)) / 2

    return generate((inner + 2 * degree + 2,), np.float64, element)


def _solved(band: Array, right: Array) -> Array:
    """For a band that is as wide above the diagonal as below, and a right side of any rank."""
    reach, columns = len(band) // 2, np.reshape(right, (len(right), math.prod(right.shape[1:])))
    return np.reshape(solve_banded((reach, reach), band, columns, check_finite=False), right.shape)


def _write_row(band: Array, row: int, knots: Array, degree: int, site: Any, order: int) -> None:
    piece = piece_of(knots, site, degree)
    if not piece - degree <= row <= piece:
        # A zero on the diagonal makes such a matrix singular.
        raise np.linalg.LinAlgError("The knots do not suit the samples: the collocation matrix is singular.")
    for j, share in enumerate(basis_at(knots, degree, piece, site, order)):
        put(band, share, 2 * degree + row - piece - j, piece - degree + j)


def coefficients(
    sites: Array, heights: Array, knots: Array, degree: int, start: tuple[Condition, ...], end: tuple[Condition, ...]
) -> Array:
    """Those of the spline that has these heights at the sites, and meets the conditions at its start and its end."""
    count = len(start) + len(sites) + len(end)
    band, right = np.zeros((2 * degree + 1, count)), np.empty((count, *heights.shape[1:]), heights.dtype)
    right[len(start) : count - len(end)] = heights
    for j in range(len(sites)):
        _write_row(band, len(start) + j, knots, degree, at(sites, j), 0)
    for conditions, first_row, site in ((start, 0, sites[0]), (end, count - len(end), sites[-1])):
        for j, (order, value) in enumerate(conditions):
            _write_row(band, first_row + j, knots, degree, site, order)
            right[first_row + j] = value
    return _solved(band, right)


def _periodic_knots(sites: Array, degree: int) -> Array:
    pieces, period = len(sites) - 1, sites[-1] - sites[0]

    def element(j: int) -> Any:
        turns, site = (0, pieces) if j - degree == pieces else ((j - degree) // pieces, (j - degree) % pieces)
        knot = at(sites, site)
        if degree % 2 == 0 and 0 < site < pieces:
            knot -= (knot - at(sites, site - 1)) / 2
        return knot + turns * period

    return generate((len(sites) + 2 * degree,), np.float64, element)


def _folded(index: int, count: int) -> int:
    """A place in an order that takes from the two ends of a cycle in turn, and so makes a cyclic band a plain one."""
    index %= count
    return min(2 * index, 2 * (count - index) - 1)


def _periodic_coefficients(sites: Array, heights: Array, knots: Array, degree: int) -> Array:
    count, reach, shift = len(sites) - 1, 2 * ((degree + 1) // 2), degree // 2
    # SciPy passes through the last sample only if there are few. A line takes up its small difference from the first.
    drift = (heights[-1] - heights[0]) / (sites[-1] - sites[0]) * (1.0 if count < degree else 0.0)
    band, right = np.zeros((2 * reach + 1, count)), np.empty((count, *heights.shape[1:]))
    for site in range(count):
        row = _folded(site, count)
        right[row] = heights[site] - drift * (sites[site] - sites[0])
        for j, share in enumerate(basis_at(knots, degree, degree + site, at(sites, site))):
            column = _folded(site + j - shift, count)
            band[reach + row - column, column] += share
    cycle, places = _solved(band, right), np.arange(count + degree)
    centres = sum([knots[j : j + len(places)] - sites[0] for j in range(1, degree + 1)]) / degree
    order = (places - shift) % count
    return cycle[np.minimum(2 * order, 2 * (count - order) - 1)] + drift * spread(centres, 0, heights.ndim)


def _periodic_spline(sites: Array, heights: Array, degree: int, axis: int) -> BasisSpline:
    if heights.dtype.kind == "c":
        refuse("a periodic spline is differentiable for real samples only", "interpolate the two parts separately")
    if len(sites) < 2:
        raise ValueError("A periodic spline needs at least 2 samples.")
    knots = _periodic_knots(sites, degree)
    return BasisSpline(knots, _periodic_coefficients(sites, heights, knots, degree), degree, "periodic", axis)


def _sides(bc_type: Any) -> tuple[Any, Any]:
    if bc_type is None:
        return None, None
    if isinstance(bc_type, str):
        return (None, None) if known(bc_type) in ("not-a-knot", "periodic") else (bc_type, bc_type)
    if not isinstance(bc_type, (tuple, list)):
        raise ValueError("`bc_type` must be None, a name or a pair.")
    start, end = bc_type
    return start, end


def _conditions(side: Any, heights: Array, degree: int, check_finite: bool) -> tuple[Condition, ...]:
    if side is None:
        return ()
    if isinstance(side, str):
        if known(side) not in ("clamped", "natural"):
            raise ValueError('A boundary condition with a name must be "clamped" or "natural".')
        side = [(1 if side == "clamped" else 2, np.zeros(heights.shape[1:]))]
    if len(side) == 0:
        raise ValueError("An end with no conditions takes None.")
    return tuple([_condition(pair, heights, degree, check_finite) for pair in side])


def _condition(pair: Any, heights: Array, degree: int, check_finite: bool) -> Condition:
    if not isinstance(pair, (tuple, list, np.ndarray)):
        raise ValueError("The conditions at an end must be a list of pairs of an order and a value.")
    order, value = pair
    if not 0 <= known(order) <= degree:
        raise ValueError("The order of a boundary condition must be between 0 and the degree.")
    if np.iscomplexobj(value) and heights.dtype.kind != "c":
        refuse("a spline of real samples needs real boundary values", "convert the samples to complex numbers")
    return order, np.reshape(_checked(np.asarray(value, heights.dtype), check_finite), heights.shape[1:])


def _checked(array: Array, check_finite: bool) -> Array:
    if check_finite and not np.all(np.isfinite(array)):
        raise ValueError("The samples, knots and boundary values must be finite.")
    return array


def _require_knots(knots: Array, sites: Array, degree: int, conditions: int) -> None:
    if knots.ndim != 1 or np.any(knots[1:] < knots[:-1]):
        raise ValueError("`t` must be a sorted vector.")
    if len(knots) != len(sites) + conditions + degree + 1 or len(knots) < 2 * degree + 2:
        raise ValueError("The numbers of samples, knots and boundary conditions do not suit the degree.")
    if sites[0] < knots[degree] or sites[-1] > knots[-degree - 1]:
        raise ValueError("`x` must lie within the base interval of `t`.")


@implements(interpolate.make_interp_spline)
def make_interp_spline(
    x: Array, y: Array, k: int = 3, t: Array = None, bc_type: Any = None, axis: int = 0, check_finite: bool = True
) -> BasisSpline:
    degree, (start, end) = operator.index(known(k)), _sides(bc_type)
    is_periodic, is_free = isinstance(bc_type, str) and bc_type == "periodic", start is None and end is None
    sites, heights = np.atleast_1d(real(x)), np.ascontiguousarray(y, np.result_type(np.asarray(y), np.float64))
    axis = one_axis(axis, heights.ndim)
    sites = _checked(rolled(sites), check_finite)
    heights = _checked(rolled(np.moveaxis(heights, axis, 0)), check_finite)
    if is_periodic and not np.allclose(heights[0], heights[-1], atol=1e-15):
        raise ValueError("The first and last samples of a periodic spline must be equal.")
    if sites.ndim != 1 or len(sites) != len(heights) or np.any(sites[1:] <= sites[:-1]):
        raise ValueError("`x` must be a strictly increasing vector, with the length of `y` along the axis.")
    if degree < 0 or len(sites) == 0:
        raise ValueError("A spline needs some samples, and a degree that is not negative.")
    if degree == 0 or (degree == 1 and t is None):
        if t is not None or not is_free:
            raise ValueError("A spline of this degree takes no boundary conditions, and one of degree 0 no knots.")
        return BasisSpline(with_ends(sites, 1)[1 - degree :], np.ascontiguousarray(heights), degree, True, axis)
    if is_periodic:
        if t is not None:
            raise NotImplementedError("A periodic spline chooses its own knots.")
        return _periodic_spline(sites, heights, degree, axis)
    if t is None:
        knots = not_a_knot(sites, degree) if is_free else with_ends(sites, degree)
    else:
        knots = _checked(rolled(np.ascontiguousarray(real(t))), check_finite)
    start, end = _conditions(start, heights, degree, check_finite), _conditions(end, heights, degree, check_finite)
    _require_knots(knots, sites, degree, len(start) + len(end))
    return BasisSpline(knots, coefficients(sites, heights, knots, degree, start, end), degree, True, axis)
