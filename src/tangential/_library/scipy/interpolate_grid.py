"""Interpolation on a rectangular grid: `RegularGridInterpolator` and `interpn`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, hidden, implements, implements_member, known, put, refuse
from tangential._library.numpy.matrices import inexact
from tangential._library.scipy.interpolate import piece_of, rolled, with_fields
from tangential._library.scipy.interpolate_basis import basis_at
from tangential._library.scipy.interpolate_collocation import coefficients, not_a_knot
from tangential._library.scipy.real_operands import real

_SPLINES = ("slinear", "cubic", "quintic")
_REFUSED = ("pchip", "slinear_legacy", "cubic_legacy", "quintic_legacy")
# A sum over more coefficients than this is compiled as loops.
_UNROLLED_TERMS = 16

# The value at one point, from that point's number and the indices of one of the values there.
Element = Callable[[int, tuple[int, ...]], Any]


def _method(method: str) -> str:
    if known(method) in _REFUSED:
        refuse(f"interpolation on a grid has no derivative with method={method!r}", "use linear, cubic or quintic")
    if method not in ("linear", "nearest", *_SPLINES):
        raise ValueError("This method of interpolation is not defined.")
    return known(method)


def _degree(method: str) -> int:
    return 2 * _SPLINES.index(method) + 1


def _cell(line: Array, point: Any) -> tuple[int, int, Any]:
    """The nodes on each side of a point, and its share of the way between them. A lone node is on both sides."""
    if len(line) == 1:
        return 0, 0, np.float64(0.0)
    j = piece_of(line, point)
    return j, j + 1, (point - at(line, j)) / (at(line, j + 1) - at(line, j))


def _nearest(grid: tuple[Array, ...], values: Array, points: Array) -> Element:
    def element(row: int, place: tuple[int, ...]) -> Any:
        cells = [_cell(line, at(points, row, axis)) for axis, line in enumerate(grid)]
        return at(values, *[low if share <= 0.5 else high for low, high, share in cells], *place)

    return element


def _blend(values: Array, cells: tuple[Any, ...], corner: tuple[int, ...], place: tuple[int, ...]) -> Any:
    if len(corner) == len(cells):
        return at(values, *corner, *place)
    low, high, share = cells[len(corner)]
    below = _blend(values, cells, (*corner, low), place) * (1 - share)
    return below + _blend(values, cells, (*corner, high), place) * share


def _linear(grid: tuple[Array, ...], values: Array, points: Array) -> Element:
    def element(row: int, place: tuple[int, ...]) -> Any:
        return _blend(values, tuple([_cell(line, at(points, row, axis)) for axis, line in enumerate(grid)]), (), place)

    return element


class TensorSpline:
    """A product of B-splines: the knots `t` along each axis, and the coefficients `c`."""

    def __init__(self, grid: tuple[Array, ...], values: Array, degree: int) -> None:
        if any(len(line) <= degree for line in grid):
            raise ValueError("A spline needs more points in each dimension than its degree.")
        if not all(np.all(np.isfinite(line)) for line in grid):
            raise ValueError("The points of a spline's grid must be finite.")
        knots = tuple([not_a_knot(rolled(line), degree) for line in grid])
        c = np.array(values, np.result_type(values, np.float64))
        # The system is a Kronecker product, so it can be solved along one axis at a time. Lines need none.
        for axis, line in enumerate(grid if degree > 1 else ()):
            c = np.moveaxis(coefficients(rolled(line), np.moveaxis(c, axis, 0), knots[axis], degree, (), ()), 0, axis)
        self.t, self.c = knots, c


def _bases(knots: Array, degree: int, points: Array, order: int) -> tuple[Array, Array]:
    """For each point on one axis, the first coefficient that counts there, and the weights from that one on."""
    starts, weights = np.empty(len(points), np.int64), np.empty((len(points), degree + 1))
    for row in range(hidden(len(points))):
        piece = piece_of(knots, at(points, row), degree)
        put(starts, piece - degree, row)
        for j, share in enumerate(basis_at(knots, degree, piece, at(points, row), order)):
            put(weights, share, row, j)
    return starts, weights


def _by_spline(spline: Any, degree: int, points: Array, nu: Any) -> Element:
    c, rank = spline.c, len(spline.t)
    orders = (0,) * rank if nu is None else known(tuple(nu))
    if len(orders) != rank or min(orders) < 0:
        raise ValueError("`nu` must give an order that is not negative for each dimension.")
    bases = tuple([_bases(knots, degree, points[:, axis], orders[axis]) for axis, knots in enumerate(spline.t)])
    width = degree + 1 if (degree + 1) ** rank <= _UNROLLED_TERMS else hidden(degree + 1)

    def total(row: int, corner: tuple[int, ...], place: tuple[int, ...]) -> Any:
        if len(corner) == rank:
            return at(c, *corner, *place)
        (starts, weights), result = bases[len(corner)], c.dtype.type(0)
        for j in range(width):
            result += at(weights, row, j) * total(row, (*corner, at(starts, row) + j), place)
        return result

    return lambda row, place: total(row, (), place)


def _coordinates(xi: Any, rank: int) -> Array:
    """The points as one array, with their coordinates along the last axis."""
    if isinstance(xi, tuple) and len(xi) == 1:
        xi = xi[0]
    if isinstance(xi, tuple):
        points = np.stack(np.broadcast_arrays(*[real(part) for part in xi]), axis=-1)
    else:
        points = np.reshape(real(xi), (-1, rank)) if np.ndim(xi) == 1 else real(xi)
    if points.shape[-1] != rank:
        raise ValueError("The points do not have as many coordinates as the grid has dimensions.")
    return points


def _evaluated(table: Any, points: Array, dtype: Any, value: Element) -> Array:
    """`value` at each row of the points, except where the table raises or fills."""
    grid, shape = table.grid, table.values.shape[len(table.grid) :]
    fills = not known(table.bounds_error) and table.fill_value is not None
    fill = np.broadcast_to(np.asarray(table.fill_value, dtype), (1, *shape))[0, ...] if fills else None

    def is_outside(row: int) -> Any:
        result = False
        for axis, line in enumerate(grid):
            result = result or not at(line, 0) <= at(points, row, axis) <= at(line, len(line) - 1)
        return result

    def element(row: int, *place: int) -> Any:
        if any(np.isnan(at(points, row, axis)) for axis in range(len(grid))):
            return dtype.type(math.nan)
        return at(fill, *place) if fills and is_outside(row) else dtype.type(value(row, place))

    if table.bounds_error:
        for row in range(hidden(len(points))):
            if is_outside(row):
                raise ValueError("One of the requested xi is out of bounds.")
    return generate((len(points), *shape), dtype, element)


@implements_member(interpolate.RegularGridInterpolator, "__call__")
def call_grid(self: Any, xi: Any, method: str | None = None, *, nu: Any = None) -> Array:
    method, grid, values = _method(self.method if method is None else method), self.grid, self.values
    if not isinstance(values, np.ndarray):
        refuse("interpolation on a grid is differentiable only if its values are an array", "pass np.asarray(values)")
    if nu is not None and method not in _SPLINES:
        raise ValueError("`nu` needs one of the methods slinear, cubic and quintic.")
    given = _coordinates(xi, len(grid))
    points = np.reshape(given, (math.prod(given.shape[:-1]), len(grid)))
    if any(len(line) == 0 for line in grid):
        raise IndexError("The grid is empty.")
    if method == "nearest":
        dtype = values.dtype if values.dtype.kind in "fc" else np.dtype(np.float64)
        value = _nearest(grid, values, points)
    elif method == "linear":
        dtype, value = np.result_type(values, np.float64), _linear(grid, values, points)
    else:
        degree = _degree(method)
        spline = self._spline if method == known(self.method) else TensorSpline(grid, values, degree)
        dtype, value = spline.c.dtype, _by_spline(spline, degree, points, nu)
    return np.reshape(_evaluated(self, points, dtype, value), given.shape[:-1] + values.shape[len(grid) :])


class Grid:
    """A `RegularGridInterpolator` that is made inside a compiled function. Its axes ascend."""

    stands_for, shows_its_fields = interpolate.RegularGridInterpolator, True

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        rest = dict(fields)
        table = cls.stands_for(rest.pop("grid"), rest.pop("values"))
        if (spline := rest["_spline"]) is not None:
            rest["_spline"] = interpolate.NdBSpline(spline.t, spline.c, _degree(rest["method"]))
        return with_fields(table, rest)

    def __init__(
        self, grid: tuple[Array, ...], values: Array, method: str, bounds_error: bool, fill_value: Any
    ) -> None:
        self.grid, self.values, self.method = grid, values, method
        self.bounds_error, self.fill_value = bounds_error, fill_value
        self._spline = TensorSpline(grid, values, _degree(method)) if method in _SPLINES else None

    __call__ = call_grid


def _ascending(line: Array, values: Array, axis: int) -> tuple[Array, Array]:
    """One axis of the grid and the values, both reversed if it descends."""
    if line.ndim != 1 or len(line) != values.shape[axis]:
        raise ValueError("The points in each dimension must be a vector, as long as that axis of the values.")
    line = rolled(line)
    step = 1 if np.all(line[1:] > line[:-1]) else -1
    if step < 0 and not np.all(line[1:] < line[:-1]):
        raise ValueError("The points in each dimension must be strictly ascending or descending.")
    return line if step > 0 else line[::-1].copy(), values[(*(slice(None),) * axis, slice(None, None, step))]


@implements(interpolate.RegularGridInterpolator)
def regular_grid_interpolator(
    points: Any,
    values: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = math.nan,
    *,
    solver: Any = None,
    solver_args: Any = None,
) -> Grid:
    """A spline's system is solved directly, so `solver` only decides, as in SciPy, whether a NaN is an error."""
    method, values, rank = _method(method), inexact(values), known(len(points))
    if not 0 < rank <= values.ndim:
        raise ValueError("The values need an axis for each dimension of the grid.")
    if fill_value is not None and np.iscomplexobj(fill_value) and values.dtype.kind != "c":
        raise ValueError("`fill_value` must be None, or of a type that the values can hold.")
    if method not in _SPLINES and (solver is not None or solver_args):
        raise ValueError("Only the methods slinear, cubic and quintic take a solver.")
    if method in _SPLINES and solver is None and not np.all(np.isfinite(values)):
        raise ValueError("The values of a spline must be finite.")
    grid: tuple[Array, ...] = ()
    for axis in range(rank):
        line, values = _ascending(real(points[axis]), values, axis)
        grid = (*grid, line)
    return Grid(grid, values, method, bounds_error, fill_value)


@implements(interpolate.interpn)
def interpn(
    points: Any, values: Array, xi: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = math.nan
) -> Array:
    if known(method) == "splinef2d":
        refuse('`interpn` has no derivative with method="splinef2d"', 'use method="cubic"')
    # SciPy reads a tuple of scalars twice, and the second time as a list of one point.
    table = regular_grid_interpolator(points, values, method, bounds_error, fill_value)
    return table(_coordinates(xi, len(table.grid)))
