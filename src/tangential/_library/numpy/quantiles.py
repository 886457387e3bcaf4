"""Medians and quantiles, and those that pass over NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements, known, refuse
from tangential._library.numpy import reductions
from tangential._library.numpy.axes import Shape, delivered, inexact, kept_shape, operand, some_axes
from tangential._library.numpy.sorting import insertion_point, sort


def _of_sorted_lanes(
    pick: Callable[..., Any], outer: Shape, dtype: np.dtype, a: Array, axis: Any, keepdims: bool, skips_nan: bool
) -> Array:
    """`pick(row, count, *place)` for each place in `outer` and each lane, whose `count` numbers come first."""
    axes = some_axes(axis, a.ndim)
    rows = sort(reductions.lanes(a, axes))
    if dtype.kind != "f" and rows.shape[-1] == 0:
        raise IndexError("cannot do a non-empty take from an empty axes.")

    def element(*place: int) -> Any:
        row = rows[place[len(outer) :]]
        count = insertion_point(row, math.nan, False) if a.dtype.kind == "f" else len(row)
        if dtype.kind == "f" and (count == 0 or (count < len(row) and not skips_nan)):
            return dtype.type(math.nan)
        return dtype.type(pick(row, count, *place[: len(outer)]))

    result = generate(outer + rows.shape[:-1], dtype, element)
    return np.reshape(result, outer + kept_shape(a.shape, axes)) if known(keepdims) else result


def _medians(a: Array, axis: Any, keepdims: bool, skips_nan: bool) -> Array:
    dtype = inexact(a.dtype)

    def pick(row: Array, count: int) -> Any:
        middle = dtype.type(at(row, count // 2))
        return middle if count % 2 else (dtype.type(at(row, count // 2 - 1)) + middle) / 2

    return _of_sorted_lanes(pick, (), dtype, a, axis, keepdims, skips_nan)


def _blended(row: Array, count: int, position: Any, dtype: np.dtype) -> Any:
    """By NumPy's formula, which is exact at each element, and NaN at one whose next is infinite."""
    below = min(math.floor(position), count - 1)
    above = min(below + 1, count - 1)
    # The last element takes the slope to its left, so that the level has a derivative there too.
    if above == below and below > 0 and np.isfinite(at(row, below) - at(row, below - 1)):
        below -= 1
    low, high, share = at(row, below), at(row, above), dtype.type(position - below)
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def _quantiles(a: Array, q: Array, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Array:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        refuse(f"quantiles by {method!r} are not supported", "use linear, lower, higher, nearest or midpoint")
    levels = np.asarray(q)
    reductions.require_ordered(levels)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    blends = method == "midpoint" or (method == "linear" and levels.dtype.kind == "f")
    if blends and a.dtype.kind == "b":
        raise TypeError("numpy boolean subtract, the `-` operator, is not supported")
    dtype = np.result_type(a, operand(q) * 1.0) if blends else a.dtype

    def pick(row: Array, count: int, *place: int) -> Any:
        position = (at(levels, *place) * 1.0) * (count - 1)
        # The product of a float32 may round up past the end.
        below, above = min(math.floor(position), count - 1), min(math.ceil(position), count - 1)
        if blends:
            return _blended(row, count, (below + above) / 2 if method == "midpoint" else position, dtype)
        nearest = min(math.floor(np.rint(position)), count - 1)
        return at(row, nearest if method == "nearest" else below if method == "lower" else above)

    return _of_sorted_lanes(pick, levels.shape, dtype, a, axis, keepdims, skips_nan)


def _register(skips_nan: bool, median: Any, quantile: Any, percentile: Any) -> None:
    @implements(median)
    def of_half(a: Array, axis: Any = None, out: Array = None, *, keepdims: bool = False) -> Array:
        return delivered(_medians(np.asarray(a), axis, keepdims, skips_nan), out)

    @implements(quantile)
    def of_fraction(
        a: Array, q: Array, axis: Any = None, out: Array = None, *, method: str = "linear", keepdims: bool = False
    ) -> Array:
        a = np.asarray(a)
        if not skips_nan and reductions.population(a, axis, False, None) == 0:
            raise IndexError("cannot do a non-empty take from an empty axes.")
        return delivered(_quantiles(a, q, axis, method, keepdims, skips_nan), out)

    @implements(percentile)
    def of_percentage(
        a: Array, q: Array, axis: Any = None, out: Array = None, *, method: str = "linear", keepdims: bool = False
    ) -> Array:
        return of_fraction(a, operand(q) / 100, axis, out, method=method, keepdims=keepdims)


_register(False, np.median, np.quantile, np.percentile)
_register(True, np.nanmedian, np.nanquantile, np.nanpercentile)
