"""The curves and surfaces that FITPACK has fitted, at points that may move."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from tangential._intrinsics import Array, at, generate, implements, implements_member, known, refuse
from tangential._library.scipy.interpolate import piece_of
from tangential._library.scipy.interpolate_basis import basis_at, beyond, de_boor, within
from tangential._library.scipy.real_operands import real

_EXTENSIONS = "extrapolate", "zeros", "raise", "const"


@implements(interpolate.splev)
def evaluate_spline(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Array:
    if not isinstance(tck, (tuple, list)) or not isinstance(tck[1], np.ndarray) or tck[1].ndim != 1:
        refuse("`splev` is differentiable for the tuple of one curve", "call it for each coordinate")
    if np.size(x) == 0:
        raise ValueError("Invalid input data")
    return _curve(x, tck, der, ext)


@implements_member(interpolate.UnivariateSpline, "__call__")
def call_curve(self: Any, x: Array, nu: int = 0, ext: Any = None) -> Array:
    ext = self.ext if ext is None else _EXTENSIONS.index(known(ext)) if isinstance(ext, str) else ext
    return _curve(x, self._eval_args, nu, ext)


def _curve(x: Array, tck: Any, order: int, ext: int) -> Array:
    knots, weights, degree = real(tck[0]), real(tck[1]), tck[2]
    if not 0 <= known(order) <= degree:
        raise ValueError("The order of a derivative cannot exceed the degree of the spline.")
    if ext not in (0, 1, 2, 3):
        raise ValueError("ext is not in (0, 1, 2, 3)")
    ends, ext = (knots[degree], knots[-degree - 1]), known(ext)
    points = real(x)
    if ext == 3 and not order:  # FITPACK extrapolates a derivative where it would hold the value
        points = np.where(points < ends[0], ends[0], np.where(points > ends[1], ends[1], points))
    result = de_boor(knots, weights, degree, points, order)
    return beyond(result, x, ends, 0, ext == 2, (0.0, 0.0) if ext == 1 else None)


def _basis(knots: Array, degree: int, point: Any, order: int) -> tuple[int, tuple[Any, ...]]:
    """The first function that is not zero at the nearest point of the domain, and the values of them all."""
    point = within(point, at(knots, degree), at(knots, len(knots) - degree - 1))
    piece = piece_of(knots, point, degree)
    return piece - degree, basis_at(knots, degree, piece, point, order)


@implements_member(interpolate.BivariateSpline, "__call__")
def call_surface(self: Any, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
    x_knots, y_knots, weights = self.tck[0], self.tck[1], self.tck[2]
    x_degree, y_degree, x, y = known(self.degrees[0]), known(self.degrees[1]), real(x), real(y)
    if not (0 <= known(dx) < x_degree and 0 <= known(dy) < y_degree):
        refuse("a surface is differentiable for orders below its degrees", "fit it with a higher degree")
    if known(grid):
        if x.ndim > 1 or y.ndim > 1:
            refuse("the axes of a grid have to be vectors", "flatten them, or pass grid=False")
        x, y = np.ravel(x), np.ravel(y)
        if not (np.all(np.diff(x) >= 0) and np.all(np.diff(y) >= 0)):
            raise ValueError("x and y must be strictly increasing when `grid` is True")
        x = x[:, None]
    x, y = np.broadcast_arrays(x, y)
    width = len(y_knots) - y_degree - 1

    def element(*place: int) -> Any:
        row, down = _basis(x_knots, x_degree, at(x, *place), dx)
        column, across = _basis(y_knots, y_degree, at(y, *place), dy)
        total = np.float64(0.0)
        for i, share in enumerate(down):
            total += share * sum([at(weights, (row + i) * width + column + j) * each for j, each in enumerate(across)])
        return total

    return generate(x.shape, np.float64, element)


@implements_member(interpolate.BivariateSpline, "ev")
def surface_at(self: Any, xi: Array, yi: Array, dx: int = 0, dy: int = 0) -> Array:
    return call_surface(self, xi, yi, dx, dy, False)
