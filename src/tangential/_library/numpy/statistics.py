"""Averages, spreads and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, implements, known, refuse
from tangential._library.numpy import reductions
from tangential._library.numpy.axes import Shape, delivered, inexact, other_axes, picked, require_divisor, some_axes


def squared_magnitude(a: Array) -> Array:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def _working_dtype(natural: np.dtype, requested: Any) -> np.dtype:
    if requested is None:
        return inexact(natural)
    if np.dtype(requested).kind != inexact(natural).kind:
        refuse("`dtype` can only change the precision here", "convert the array first")
    return np.dtype(requested)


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
    a = np.asarray(a, _working_dtype(a.dtype, dtype))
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


def _weights_along(w: Array, shape: Shape, axis: Any) -> Array:
    """Ready to broadcast against an array of that shape."""
    if axis is None:
        if w.ndim != len(shape) or w.shape != shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        return w
    axes = some_axes(axis, len(shape))
    if w.ndim == len(shape) and w.shape == shape:
        return w
    if w.ndim != len(axes) or w.shape != picked(shape, axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    ordered = np.transpose(w, tuple([axes.index(along) for along in sorted(axes)]))
    return np.expand_dims(ordered, other_axes(axes, len(shape)))


@implements(np.average)
def average(
    a: Array, axis: Any = None, weights: Array = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = np.asarray(a)
    if weights is None:
        result, scale = np.mean(a, axis, keepdims=keepdims), reductions.population(a, axis, keepdims, None)
        require_divisor(result.size)
    else:
        w = np.asarray(weights)
        w = _weights_along(np.asarray(w, np.result_type(inexact(a.dtype), w)), a.shape, axis)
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
    if ddof != int(ddof):
        raise ValueError("ddof must be integer")
    x = _variables(m, known(rowvar))
    if y is not None:
        is_row = known(rowvar) or (np.ndim(y) == 2 and known(len(y) == 1))
        x = np.concatenate((x, _variables(y, is_row)))
    x = np.asarray(x, np.result_type(x, np.float64) if dtype is None else _working_dtype(x.dtype, dtype))
    if fweights is None and aweights is None:
        centred = x - np.mean(x, 1, keepdims=True)
        return centred @ np.conj(centred).T / max(x.shape[1] - ddof, 0)
    if fweights is not None and np.any(np.rint(np.asarray(fweights, np.float64)) != np.asarray(fweights)):
        raise TypeError("fweights must be integer")
    counts, sizes = _checked_weights(fweights, x.shape[1]), _checked_weights(aweights, x.shape[1])
    w = counts * sizes
    total = np.sum(w)
    centred = np.asarray(x - average(x, 1, w, keepdims=True), x.dtype)
    freedom = total - ddof * (1.0 if aweights is None or ddof == 0 else np.sum(w * sizes) / total)
    return centred @ np.conj(centred * w).T / np.maximum(freedom, 0.0)


def _checked_weights(given: Array, count: int) -> Array:
    w = np.ones(count) if given is None else np.asarray(given, np.float64)
    if w.ndim != 1 or len(w) != count:
        raise (RuntimeError if w.ndim else IndexError)("incompatible numbers of samples and weights")
    if np.any(w < 0):
        raise ValueError("weights cannot be negative")
    return w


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
