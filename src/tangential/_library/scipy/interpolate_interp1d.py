"""`interp1d`, whose methods of evaluation differ at repeated knots and at gaps in the samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy
from scipy import interpolate

from tangential._intrinsics import Array, implements, implements_member, known, refuse
from tangential._library.numpy.axes import one_axis
from tangential._library.numpy.matrices import inexact
from tangential._library.scipy.interpolate import hermite_pieces, piecewise, smooth_slopes
from tangential._library.scipy.interpolate_basis import beyond, de_boor
from tangential._library.scipy.real_operands import real

_WEIGHS_BOTH_ENDS = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


def _along_lines(knots: Array, heights: Array, points: Array, extrapolates: bool) -> Array:
    if knots.dtype in (np.float64, np.int64) and heights.dtype == np.float64 and heights.ndim == 1 and not extrapolates:
        return np.interp(points, knots, heights)
    upper = np.minimum(np.maximum(np.searchsorted(knots, points), 1), len(knots) - 1)
    trailing = (..., *(None,) * (heights.ndim - 1))
    start, stop, here = [np.asarray(each)[trailing] for each in (knots[upper - 1], knots[upper], points)]
    first, second = heights[upper - 1], heights[upper]
    if _WEIGHS_BOTH_ENDS:
        return (here - start) / (stop - start) * second + (stop - here) / (stop - start) * first
    return (second - first) / (stop - start) * (here - start) + first


def _fills(fill_value: Any, shape: tuple[int, ...]) -> Any:
    """What lies below and above the samples, each of which has this shape, or None to extrapolate."""
    if isinstance(fill_value, str):
        if known(fill_value) != "extrapolate":
            raise ValueError("`fill_value` must be a number, an array, a pair or 'extrapolate'.")
        return None
    pair = fill_value if isinstance(fill_value, tuple) and len(fill_value) == 2 else (fill_value, fill_value)
    return tuple([np.reshape(np.broadcast_to(np.asarray(fill), shape or (1,)), shape) for fill in pair])


def _points(x: Array) -> Array:
    return inexact(real(x, None))


def _finished(curve: Any, result: Array, points: Array) -> Array:
    axis = known(curve.axis)
    fills = _fills(curve.fill_value, curve.y.shape[:axis] + curve.y.shape[axis + 1 :])
    raises = fills is not None and curve.bounds_error
    return beyond(result, points, (curve.x[0], curve.x[-1]), axis, raises, fills)


class Curve:
    """What `interp1d(...)` gives inside a compiled function. `pieces` are those of the cubic, if it is one."""

    def __init__(self, x: Array, y: Array, axis: int, pieces: Any, bounds_error: bool, fill_value: Any) -> None:
        self.x, self.y, self.axis, self._pieces = x, y, axis, pieces
        self.bounds_error, self.fill_value = bounds_error, fill_value

    def __call__(self, x: Array) -> Array:
        points = _points(x)
        if self._pieces is not None:
            return _finished(self, piecewise(self._pieces, real(self.x), points, 0, True, 0), points)
        heights = np.moveaxis(self.y, known(self.axis), 0)
        return _finished(self, _along_lines(self.x, heights, points, isinstance(self.fill_value, str)), points)


def _cubic(knots: Array, heights: Array) -> Array:
    """One NaN among the samples makes all of the curve NaN."""
    if len(knots) < 4 or np.all(np.isnan(knots)):
        raise ValueError("A cubic needs at least 4 samples.")
    if np.any(np.isnan(knots)):
        knots, heights = np.arange(len(knots), dtype=np.float64), heights * math.nan
    if not (np.all(np.diff(knots) > 0) and np.all(np.isfinite(knots))):
        raise ValueError("Expect x to be sorted and finite, and to not have duplicates")
    heights = heights * (math.nan if np.any(np.isnan(heights)) else 1.0)
    return hermite_pieces(knots, heights, smooth_slopes(knots, heights, "not-a-knot"))


@implements(interpolate.interp1d)
def interp1d(
    x: Array,
    y: Array,
    kind: str = "linear",
    axis: int = -1,
    *,
    bounds_error: bool | None = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
) -> Curve:
    if known(kind) not in ("linear", "cubic"):
        refuse('`interp1d` is differentiable in its samples only if it is "linear" or "cubic"', "use one of those")
    x, y = np.array(real(x, None)), np.array(inexact(y))
    axis = one_axis(axis, y.ndim)
    if x.ndim != 1 or len(x) != y.shape[axis] or len(x) == 0:
        raise ValueError("x and y arrays must be equal in length along interpolation axis, and not empty.")
    if not known(assume_sorted):
        order = np.argsort(x, kind="stable")
        x, y = x[order], np.take(y, order, axis)
    extrapolates = _fills(fill_value, y.shape[:axis] + y.shape[axis + 1 :]) is None
    if extrapolates and bounds_error:
        raise ValueError("Cannot extrapolate and raise at the same time.")
    heights = np.asarray(np.moveaxis(y, axis, 0), np.result_type(y, np.float64))
    pieces = _cubic(real(x), heights) if kind == "cubic" else None
    return Curve(x, y, axis, pieces, not extrapolates if bounds_error is None else bounds_error, fill_value)


@implements_member(interpolate.interp1d, "__call__")
def call_curve(self: Any, x: Array) -> Array:
    heights, points = np.moveaxis(self.y, known(self.axis), 0), _points(x)
    if known(self._kind) == "linear":
        # This was settled when it was made, though `fill_value` can be assigned later.
        extrapolates = self._call is not interpolate.interp1d._call_linear_np
        return _finished(self, _along_lines(self.x, heights, points, extrapolates), points)
    if not hasattr(self, "_spline"):
        refuse("`interp1d` of this kind has no derivative", "pass its argument through tg.without_derivative")
    spline = self._spline
    result = de_boor(spline.t, np.reshape(spline.c, (len(spline.c), *heights.shape[1:])), spline.k, points)
    return _finished(self, result * math.nan if self._call is interpolate.interp1d._call_nan_spline else result, points)
