"""Linear interpolation."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements
from tangential._library.numpy.axes import delivered, safely
from tangential._library.numpy.sorting import insertion_point, require_line


def _on_segment(point: Any, start: Any, stop: Any, low: Any, high: Any) -> Any:
    """From the nearest knot that is not to the right. What is not finite spreads no further than it does in NumPy."""
    slope = (high - low) / (stop - start)
    if point >= stop:
        return high + slope * (point - stop) if np.isfinite(slope) and np.isfinite(point) else high
    value = low + slope * (point - start)
    if not np.isnan(value):
        return value
    if point <= start:
        return low
    value = high + slope * (point - stop)
    return low if np.isnan(value) and low == high else value


def _interpolated(points: Array, knots: Array, heights: Array, left: Any, right: Any) -> Array:
    last = len(knots) - 1

    def element(*place: int) -> Any:
        point = at(points, *place)
        if point > at(knots, last):
            return at(heights, last) if right is None else np.float64(right)
        if point < at(knots, 0):
            return at(heights, 0) if left is None else np.float64(left)
        if last == 0 or np.isnan(point):
            return point if last > 0 else at(heights, 0)
        # At a knot the slope is that to its right, and at the last one that to its left.
        j = min(max(insertion_point(knots, point, True), 1), last)
        return _on_segment(point, at(knots, j - 1), at(knots, j), at(heights, j - 1), at(heights, j))

    return generate(points.shape, np.float64, element)


def _beyond(value: Any, dtype: Any) -> tuple[Any, Any]:
    """The parts of `left` or `right`."""
    if value is None:
        return None, None
    if np.ndim(value) > 0:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    value = np.asarray(value, dtype)[()]
    return value.real, value.imag


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Array:
    convert = safely if period is None else np.asarray
    points, knots = (np.asarray if np.isscalar(x) else convert)(x, np.float64), convert(xp, np.float64)
    dtype = np.result_type(np.asarray(fp), np.float64)
    heights = np.asarray(fp, dtype)
    require_line(knots)
    require_line(heights)
    if len(knots) != len(heights):
        raise ValueError("fp and xp are not of the same length.")
    if len(knots) == 0 and points.size > 0:
        raise ValueError("array of sample points is empty")
    if period is not None:
        period = abs(period)
        if period <= 0:
            raise ValueError("period must be a non-zero value")
        order = np.argsort(knots % period)
        knots, heights = knots[order] % period, heights[order]
        knots = np.concatenate((knots[-1:] - period, knots, knots[:1] + period))
        return interp(points % period, knots, np.concatenate((heights[-1:], heights, heights[:1])))
    before, after = _beyond(left, dtype), _beyond(right, dtype)
    real = _interpolated(points, knots, heights.real, before[0], after[0])
    if dtype.kind != "c":
        return delivered(real)
    imaginary = _interpolated(points, knots, heights.imag, before[1], after[1])
    return delivered(generate(points.shape, dtype, lambda *place: complex(at(real, *place), at(imaginary, *place))))
