"""Averages, spreads, covariances and quantiles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import Array, at, generate, implements, known, refuse
from tangential._library import reductions
from tangential._library.axes import delivered, inexact, kept_shape, one_axis, operand, some_axes
from tangential._library.creation import spread
from tangential._library.polynomials import blended
from tangential._library.sorting import insertion_point, sort


def squared_magnitude(a: Array) -> Array:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


@implements(np.var, method="var")
def var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = None,
    mean: Array = None,
) -> Array:
    a = np.asarray(a)
    a = np.asarray(a, inexact(a.dtype) if dtype is None else dtype)
    squares = squared_magnitude(a - (reductions.mean(a, axis, keepdims=True, where=where) if mean is None else mean))
    freedom = np.maximum(reductions.population(a, axis, keepdims, where) - ddof, 0).astype(squares.dtype)
    return delivered(reductions.total(squares, axis, keepdims=keepdims, where=where) / freedom, out)


@implements(np.std, method="std")
def std(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = None,
    mean: Array = None,
) -> Array:
    return delivered(np.sqrt(var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean)), out)


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = np.asarray(a)
    if weights is None:
        result, scale = np.mean(a, axis, keepdims=keepdims), reductions.population(a, axis, keepdims, None)
    else:
        w = np.asarray(weights)
        w = np.asarray(w, np.result_type(inexact(a.dtype), w))
        if axis is None and w.shape != a.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if w.ndim == 1 and a.ndim > 1:
            fits, w = len(w) == a.shape[one_axis(axis, a.ndim)], spread(w, one_axis(axis, a.ndim), a.ndim)
        elif w.ndim == a.ndim:
            fits = w.shape == a.shape
        else:
            refuse("weights over several axes are not supported", "broadcast them to the array's shape")
        if not fits:
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        scale = np.sum(w, axis, keepdims=keepdims)
        if not np.all(scale):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(a * w, axis, keepdims=keepdims) / scale
    return (result, delivered(np.full(result.shape, scale, result.dtype))) if known(returned) else result


def _variables(data: Array, by_rows: bool) -> Array:
    """One in each row."""
    data = np.asarray(data)
    if data.ndim > 2:
        raise ValueError("the data has more than 2 dimensions")
    return data.T if data.ndim == 2 and not by_rows else np.atleast_2d(data)


def _covariances(m: Array, y: Array, rowvar: bool, ddof: int, fweights: Array, aweights: Array, dtype: Any) -> Array:
    x = _variables(m, known(rowvar))
    if y is not None:
        x = np.concatenate((x, _variables(y, known(rowvar))))
    x = np.asarray(x, np.result_type(x, np.float64) if dtype is None else dtype)
    if fweights is None and aweights is None:
        centred = x - np.mean(x, 1, keepdims=True)
        return centred @ np.conj(centred).T / max(x.shape[1] - ddof, 0)
    w = np.ones(x.shape[1])
    for given in (fweights, aweights):
        if given is not None:
            if np.shape(given) != w.shape:
                raise RuntimeError("incompatible numbers of samples and weights")
            if np.any(np.less(given, 0)):
                raise ValueError("weights cannot be negative")
            w = w * np.asarray(given)
    total = np.sum(w)
    centred = x - np.sum(x * w, 1, keepdims=True) / total
    freedom = total - ddof * (1.0 if aweights is None else np.sum(w * np.asarray(aweights)) / total)
    return centred @ np.conj(centred * w).T / np.maximum(freedom, 0.0)


def _squeezed(matrix: Array) -> Array:
    return matrix[0, 0, ...] if known(len(matrix) == 1) else matrix


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    return _squeezed(_covariances(m, y, rowvar, 1 - int(bias) if ddof is None else ddof, fweights, aweights, dtype))


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    matrix = _covariances(x, y, rowvar, 1, None, None, dtype)
    deviations = np.sqrt(np.diagonal(matrix).real)
    result = matrix / deviations[:, None] / deviations
    if result.dtype.kind != "c":
        result = np.where(np.abs(result) > 1, np.sign(result), result)
    return delivered(_squeezed(result))


def quantiles(a: Array, q: Array, axis: Any, method: str, keepdims: bool, skips_nan: bool) -> Array:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        refuse(f"quantiles by {method!r} are not supported", "use linear, lower, higher, nearest or midpoint")
    a, levels = np.asarray(a), np.asarray(q, np.float64)
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    blends = method in ("linear", "midpoint")
    dtype = np.result_type(inexact(a.dtype), operand(q)) if blends else a.dtype
    axes = some_axes(axis, a.ndim)
    rows = sort(reductions.lanes(a, axes))
    if dtype.kind != "f" and rows.shape[-1] == 0:
        raise IndexError("cannot do a non-empty take from an empty axes.")

    def element(*place: int) -> Any:
        row = rows[place[levels.ndim :]]
        count = insertion_point(row, math.nan, False) if a.dtype.kind == "f" else len(row)
        if dtype.kind == "f" and (count == 0 or (count < len(row) and not skips_nan)):
            return dtype.type(math.nan)
        position = at(levels, *place[: levels.ndim]) * (count - 1)
        below, above = math.floor(position), math.ceil(position)
        if not blends:
            return at(
                row, math.floor(np.rint(position)) if method == "nearest" else below if method == "lower" else above
            )
        if method == "midpoint":
            return (dtype.type(at(row, below)) + dtype.type(at(row, above))) / 2
        # Two different elements, so that `q` has a derivative even where it falls on one.
        above = min(below + 1, count - 1)
        below = max(above - 1, 0)
        return blended(dtype.type(at(row, below)), dtype.type(at(row, above)), dtype.type(position - below))

    result = generate(levels.shape + rows.shape[:-1], dtype, element)
    return np.reshape(result, levels.shape + kept_shape(a.shape, axes)) if known(keepdims) else result


def _register_quantiles(skips_nan: bool, median: Any, quantile: Any, percentile: Any) -> None:
    @implements(median)
    def of_half(a: Array, axis: Any = None, out: Array = None, *, keepdims: bool = False) -> Array:
        return delivered(quantiles(a, 0.5, axis, "midpoint", keepdims, skips_nan), out)

    @implements(quantile)
    def of_fraction(
        a: Array, q: Array, axis: Any = None, out: Array = None, *, method: str = "linear", keepdims: bool = False
    ) -> Array:
        if not skips_nan and reductions.population(np.asarray(a), axis, False, None) == 0:
            raise IndexError("cannot do a non-empty take from an empty axes.")
        return delivered(quantiles(a, q, axis, method, keepdims, skips_nan), out)

    @implements(percentile)
    def of_percentage(
        a: Array, q: Array, axis: Any = None, out: Array = None, *, method: str = "linear", keepdims: bool = False
    ) -> Array:
        return of_fraction(a, operand(q) / 100, axis, out, method=method, keepdims=keepdims)


_register_quantiles(False, np.median, np.quantile, np.percentile)
_register_quantiles(True, np.nanmedian, np.nanquantile, np.nanpercentile)
