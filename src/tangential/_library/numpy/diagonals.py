"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements, strides, view
from tangential._library.numpy.axes import as_shape, other_axes, picked, some_axes
from tangential._library.numpy.positions import require_equal_sides


@implements(np.diagonal, method="diagonal")
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = np.asarray(a)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    first, second = some_axes((axis1, axis2), a.ndim)
    rest, steps = other_axes((first, second), a.ndim), strides(a)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[first] - row, a.shape[second] - column), 0)
    offset = row * steps[first] + column * steps[second] if length > 0 else 0
    along = (*picked(steps, rest), steps[first] + steps[second])
    return view(a, (*picked(a.shape, rest), length), along, offset, writeable=False)


@implements(np.trace, method="trace")
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Array = None) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.diagonal)
def last_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def last_trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    v = np.asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    side, zero = len(v) + abs(k), v.dtype.type(0)
    return generate((side, side), v.dtype, lambda i, j: at(v, i - max(-k, 0)) if i + k == j else zero)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(np.ravel(v), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2:
        require_equal_sides(a)
    a = np.asarray(a)
    line = view(a, (min(a.shape),), (sum(strides(a)),))
    if np.ndim(val) == 0:
        line[:] = val
    else:
        np.put(line, np.arange(len(line)), val)


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    return generate(as_shape((max(N, 0), max(N if M is None else M, 0))), np.dtype(dtype), lambda i, j: j <= i + k)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], k, np.bool_), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    return np.where(tri(m.shape[-2:][0], m.shape[-1], k - 1, np.bool_), m.dtype.type(0), m)
