"""The kernels under `scipy.interpolate`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tangential._general.leaves.following import constant, follows, lost, verified, writes


def _interval(knots: Any, x: Any) -> Any:
    knots, x = constant(knots), constant(x)
    sign = 1 if knots[-1] >= knots[0] else -1
    return np.clip(np.searchsorted(sign * knots, sign * x, "right") - 1, 0, len(knots) - 2)


@writes("scipy.interpolate._ppoly: evaluate")
def piecewise_polynomial(after: Any, coefficients: Any, knots: Any, x: Any, order: int, _: Any, out: Any) -> Any:
    at, total = _interval(knots, x), np.zeros(out.shape)
    offsets = (x - knots[at])[:, None]
    for power in range(len(coefficients) - 1, order - 1, -1):
        total = total * offsets + math.perm(power, order) * coefficients[-1 - power, at]
    return after[-1], total


def _areas(coefficients: Any, widths: Any) -> Any:
    """Of each piece, from its knot."""
    powers = np.arange(len(coefficients), 0, -1)[:, None, None]
    return np.sum(coefficients * widths[:, None] ** powers / powers, 0)


@writes("scipy.interpolate._ppoly: integrate")
def integral(after: Any, coefficients: Any, knots: Any, low: Any, high: Any, _: Any, out: Any) -> Any:
    ends = np.array([low, high])
    first, last = at = _interval(knots, ends)
    within = _areas(coefficients[:, at], ends - knots[at])
    total = np.sum(_areas(coefficients, np.diff(knots))[first:last], 0) + within[1] - within[0]
    return after[-1], verified(after[-1], total)


@follows("scipy.interpolate._dierckx: evaluate_spline")
def basis_spline(_: Any, knots: Any, coefficients: Any, degree: int, x: Any, order: int, extrapolates: Any, /) -> Any:
    """By de Boor's recurrence."""
    at = degree + _interval(knots[degree : len(knots) - degree], x)
    terms = [coefficients[at - degree + each] for each in range(degree + 1)]
    for level in range(1, degree + 1):
        for each in range(degree, level - 1, -1):
            low, high = knots[at - degree + each, None], knots[at + 1 + each - level, None]
            slope = (terms[each] - terms[each - 1]) / (high - low)
            terms[each] = (
                (degree + 1 - level) * slope if level <= order else terms[each - 1] + (x[:, None] - low) * slope
            )
    return terms[degree] * (order <= degree)


@follows("scipy.interpolate._fitpack_impl: splev")
def fitted_spline(result: Any, /, x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    (knots, coefficients, degree), x = tck, np.ravel(x)
    if np.ndim(coefficients) > 1:
        return lost("`splev` for a curve", x, tck)
    inside = np.clip(x, knots[degree], knots[-degree - 1]) if ext else x
    values = basis_spline(None, knots, np.asarray(coefficients)[:, None], degree, inside, der, True)[:, 0]
    return verified(np.ravel(result), values * (constant(inside) == constant(x)) if ext == 1 else values)


@follows("scipy.interpolate._interpnd: _ndim_coords_from_arrays")
def coordinates(result: Any, /, points: Any, ndim: Any = None) -> Any:
    return np.stack(np.broadcast_arrays(*points), -1) if isinstance(points, tuple) else np.asarray(points)


@follows("scipy.interpolate._rgi_cython: find_indices")
def grid_cells(result: Any, grid: Any, points: Any, /) -> Any:
    cells = zip(grid, points, result[0])
    return 0.0, np.array(
        [(x - axis[at]) / (axis[at + 1] - axis[at]) if len(axis) > 1 else 0 * x for axis, x, at in cells]
    )


@follows("scipy.interpolate._rgi_cython: evaluate_linear_2d")
def bilinear(_: Any, values: Any, cells: Any, shares: Any, grid: Any, out: Any, /) -> Any:
    (rows, columns), (down, across) = cells, shares
    lines = [values[np.minimum(rows + 1, len(values) - 1) if step else rows] for step in (0, 1)]
    mixed, at = lines[0] + down[:, None] * (lines[1] - lines[0]), np.arange(len(rows))
    return mixed[at, columns] + across * (mixed[at, np.minimum(columns + 1, values.shape[1] - 1)] - mixed[at, columns])
