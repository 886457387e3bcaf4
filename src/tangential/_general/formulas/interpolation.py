"""The kernels under `scipy.interpolate`, but for those of B-splines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import chosen, constant, follows, lost, plainly, verified, writes


def interval(knots: Any, x: Any) -> Any:
    knots = constant(knots)
    sign = 1 if knots[-1] >= knots[0] else -1
    return np.clip(chosen(np.searchsorted(sign * knots, sign * constant(x), "right"), x) - 1, 0, len(knots) - 2)


@writes("scipy.interpolate._ppoly: evaluate")
def piecewise_polynomial(after: Any, coefficients: Any, knots: Any, x: Any, order: int, _: Any, out: Any) -> Any:
    at, total = interval(knots, x), np.zeros(out.shape)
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
    first, last = at = interval(knots, ends)
    within = _areas(coefficients[:, at], ends - knots[at])
    total = np.sum(_areas(coefficients, np.diff(knots))[first:last], 0) + within[1] - within[0]
    return after[-1], verified(after[-1], total)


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


@plainly
def _corners(points: Any, places: Any) -> tuple[Any, Any]:
    """Those of the simplex that holds each place, and whether one does."""
    mesh = scipy.spatial.Delaunay(points)
    found = mesh.find_simplex(places)
    return mesh.simplices[found], found >= 0


@follows("scipy.interpolate: griddata")
def scattered(
    result: Any, /, points: Any, values: Any, xi: Any, method: str = "linear", fill_value: Any = np.nan
) -> Any:
    sites, values = coordinates(None, points).astype(float), np.asarray(values)
    if method != "linear" or values.ndim != 1 or sites.ndim != 2 or sites.shape[1] < 2:
        return lost("this form of `griddata`", points, values, xi, fill_value)
    places = coordinates(None, xi).reshape(-1, sites.shape[1]).astype(float)
    corners, is_inside = _corners(constant(sites), constant(places))
    origins, others = corners[:, :1], corners[:, 1:]
    slopes = np.linalg.solve(sites[others] - sites[origins], (values[others] - values[origins])[..., None])[..., 0]
    inside = values[origins[:, 0]] + np.sum(slopes * (places - sites[origins[:, 0]]), 1)
    return verified(np.ravel(result), np.where(is_inside, inside, fill_value))
