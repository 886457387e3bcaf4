"""B-splines of `scipy.interpolate`, and FITPACK's fits where they interpolate or have given knots."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from tangential._general.formulas.interpolation import interval
from tangential._general.leaves.following import constant, follows, lost, mapped, plainly, verified


def _routines(names: str) -> list[str]:
    """SciPy 1.18 has moved them."""
    return [f"scipy.interpolate._fitpack2: dfitpack.{name} _fitpack.{name}" for name in names.split()]


def _de_boor(knots: Any, degree: int, x: Any, order: int, coefficient: Callable[[Any], Any]) -> Any:
    """That derivative at each point. `coefficient` takes an array of indices, with the shape of the points."""
    at = degree + interval(knots[degree : len(knots) - degree], x)
    terms = [coefficient(at - degree + each) for each in range(degree + 1)]
    for level in range(1, degree + 1):
        for each in range(degree, level - 1, -1):
            low, high = knots[at - degree + each], knots[at + 1 + each - level]
            slope = (terms[each] - terms[each - 1]) / (high - low)
            terms[each] = (degree + 1 - level) * slope if level <= order else terms[each - 1] + (x - low) * slope
    return terms[degree] * (order <= degree)


@follows("scipy.interpolate._dierckx: evaluate_spline")
def curves(_: Any, knots: Any, coefficients: Any, degree: int, x: Any, order: int = 0, __: Any = True, /) -> Any:
    """One for each column of the coefficients."""
    return _de_boor(knots, degree, x[:, None], order, lambda at: coefficients[at[:, 0]])


def _within(knots: Any, degree: int, x: Any) -> Any:
    """Unlike `clip`, this leaves all of the derivative with a point that is on an end."""
    first, last = knots[degree], knots[-degree - 1]
    return np.where(x < first, first, np.where(x > last, last, x))


@follows("scipy.interpolate._fitpack_impl: splev")
def curve(result: Any, /, x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    (knots, coefficients, degree), x = tck, np.ravel(x)
    knots, coefficients = np.asarray(knots), np.asarray(coefficients)
    if coefficients.ndim > 1:
        return lost("`splev` for a curve", x, tck)
    inside = _within(knots, degree, x) if ext == 1 or (ext == 3 and not der) else x
    values = _de_boor(knots, degree, inside, der, lambda at: coefficients[at])
    return verified(np.ravel(result), values * (constant(inside) == constant(x)) if ext == 1 else values)


@follows(*_routines("splint"))
def area(result: Any, knots: Any, coefficients: Any, degree: int, low: Any, high: Any, /) -> Any:
    knots = np.asarray(knots)
    widths = (knots[degree + 1 :] - knots[: -degree - 1]) / (degree + 1)
    sums = np.concatenate([[0.0], np.cumsum(np.asarray(coefficients)[: len(widths)] * widths)])
    ends = _within(knots, degree, np.array([low, high], float))
    first, last = _de_boor(np.concatenate([knots[:1], knots, knots[-1:]]), degree + 1, ends, 0, lambda at: sums[at])
    if not isinstance(result, tuple):
        return verified(result, last - first)
    return verified(result[0], last - first), lost("the areas of B-splines", knots, low, high)


def _surface(result: Any, is_grid: bool, x_knots: Any, y_knots: Any, coefficients: Any, *rest: Any) -> Any:
    x_degree, y_degree, *orders, x, y = rest
    (x_order, y_order), width = orders or (0, 0), len(y_knots) - y_degree - 1
    x, y = _within(x_knots, x_degree, np.ravel(x)), _within(y_knots, y_degree, np.ravel(y))

    def across(rows: Any) -> Any:
        return _de_boor(y_knots, y_degree, y, y_order, lambda at: coefficients[rows * width + at])

    return verified(result[0], _de_boor(x_knots, x_degree, x[:, None] if is_grid else x, x_order, across)), 0.0


@follows(*_routines("bispev parder"))
def surface_on_a_grid(result: Any, /, *arguments: Any) -> Any:
    return _surface(result, True, *arguments)


@follows(*_routines("bispeu pardeu"))
def surface_at_points(result: Any, /, *arguments: Any) -> Any:
    return _surface(result, False, *arguments)


# Fits.


@plainly
def _least_squares(knots: Any, degree: int, x: Any, weights: Any) -> tuple[Any, Any]:
    """The map from heights to coefficients, and its adjoint."""
    basis = scipy.interpolate.BSpline.design_matrix(x, knots, degree)
    is_square = basis.shape[0] == basis.shape[1]
    left = scipy.sparse.identity(len(x)) if is_square else basis.T @ scipy.sparse.diags(weights**2)
    factors = scipy.sparse.linalg.splu((left @ basis).tocsc())
    return lambda t: factors.solve(left @ t), lambda t: left.T @ factors.solve(t, "T")


def _knots(found: Any, degree: int, x: Any, start: Any, stop: Any) -> Any:
    """Those that FITPACK takes to interpolate. For an even degree they lie between the sites."""
    half = degree // 2
    inner = x[half + 1 : len(x) - half - 1] if degree % 2 else (x[half : -half - 1] + x[half + 1 : len(x) - half]) / 2
    ends = [x[0] if start is None else start], [x[-1] if stop is None else stop]
    return verified(found, np.concatenate([ends[0] * (degree + 1), inner, ends[1] * (degree + 1)]))


def _coefficients(found: Any, knots: Any, degree: int, x: Any, heights: Any, weights: Any = None) -> Any:
    """Along the first of two axes."""
    maps = _least_squares(
        constant(knots), degree, constant(x), np.ones(len(x)) if weights is None else constant(weights)
    )
    return mapped(*maps, heights - curves(None, knots, found, degree, x), found)


def _fit(knots: Any, found: Any, degree: int, x: Any, y: Any, w: Any, ends: Any, smoothing: Any, given: Any) -> Any:
    """The knots, the coefficients and the sum of squares. FITPACK's arrays have room to spare."""
    x, y, count = np.ravel(x).astype(float), np.ravel(y), len(knots) - degree - 1
    w = None if w is None else np.ravel(w).astype(float)
    if given is None and smoothing != 0:
        return [lost("a smoothing spline", x, y, w, ends, smoothing)] * 3
    if given is None:
        knots = _knots(knots, degree, x, *ends)
        return knots, _coefficients(found[:count, None], knots, degree, x, y[:, None])[:, 0], 0.0
    unknown = lost("a least-squares spline in its sites, knots or weights", x, w, ends, given)
    coefficients = _coefficients(found[:count, None], knots, degree, constant(x), y[:, None], w)[:, 0]
    residuals = (y - curves(None, knots, found[:, None], degree, constant(x))[:, 0]) * (1.0 if w is None else w)
    return unknown + 0 * knots, coefficients + unknown, np.sum(residuals**2) + unknown


def _padded(values: Any, like: Any) -> Any:
    return np.concatenate([values, np.zeros(len(like) - len(values))]) if np.ndim(values) else values


@follows("scipy.interpolate._fitpack_impl: splrep")
def representation(
    result: Any, /, x: Any, y: Any, w: Any, xb: Any, xe: Any, k: int, task: int, s: Any, t: Any, *options: Any
) -> Any:
    is_full, is_periodic, _ = options
    knots, found, _ = result[0] if is_full else result
    smoothing = 1.0 if is_periodic or task == 1 or (s is None and w is not None) else 0.0 if s is None else s
    moved, coefficients, squares = _fit(knots, found, k, x, y, w, (xb, xe), smoothing, None if is_periodic else t)
    parts = moved, _padded(coefficients, found), 0.0
    return (parts, squares, 0.0, 0.0) if is_full else parts


@follows(*_routines("fpcurf0 fpcurfm1"), "scipy.interpolate._fitpack2: _curfit")
def spline_object(
    result: Any, x: Any, y: Any, k: int, /, t: Any = None, *, w: Any, xb: Any, xe: Any, s: Any = None, iopt: int = 0
) -> Any:
    count, knots, found = result[7:10]
    moved, coefficients, squares = _fit(knots[:count], found, k, x, y, w, (xb, xe), s, t)
    given = x, y, 0.0 if w is None else w, x[0] if xb is None else xb, x[-1] if xe is None else xe, 0.0, s or 0.0
    fitted = _padded(moved, knots), _padded(coefficients, found), squares
    return *given, 0.0, *fitted, lost("FITPACK's working arrays", x, y, w, xb, xe, s, t), 0.0, 0.0


@follows(*_routines("regrid_smth"), "scipy.interpolate._fitpack2: _regrid_smth")
def surface_object(result: Any, x: Any, y: Any, z: Any, /, *settings: Any) -> Any:
    x_count, x_knots, y_count, y_knots, found, *_ = result
    x_degree, y_degree, smoothing = settings[4:7]
    if smoothing != 0:
        unknown = lost("a smoothing spline", x, y, z, settings)
        return 0.0, unknown, 0.0, unknown, unknown, unknown, 0.0
    x, y, table = x.astype(float), y.astype(float), found[: len(x) * len(y)].reshape(len(x), len(y))
    down, across = (
        _knots(x_knots[:x_count], x_degree, x, *settings[:2]),
        _knots(y_knots[:y_count], y_degree, y, *settings[2:4]),
    )
    rows = curves(None, constant(across), table.T, y_degree, constant(y)).T
    rows = _coefficients(rows, down, x_degree, x, z.reshape(table.shape))
    coefficients = _coefficients(table.T, across, y_degree, y, rows.T).T
    return 0.0, _padded(down, x_knots), 0.0, _padded(across, y_knots), _padded(coefficients.ravel(), found), 0.0, 0.0
