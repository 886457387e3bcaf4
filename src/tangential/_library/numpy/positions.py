"""Arrays of indices: finding them, building them and converting them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, as_users, at, generate, implements, implements_member, is_known, put
from tangential._library.numpy.axes import Shape, as_shape, delivered
from tangential._library.numpy.creation import spread


def as_indices(item: Any) -> Array:
    """An array of `intp`, or a mask."""
    if isinstance(item, (list, tuple)) and is_known(len(item)) and len(item) == 0:
        return np.zeros(0, np.intp)
    array = np.asarray(item)
    if array.dtype.kind not in "iub":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return array if array.dtype.kind == "b" else np.asarray(array, np.intp)


def unraveled(position: int, shape: Shape) -> Shape:
    """The indices of the element at a position in C order."""
    indices: Shape = ()
    for extent in shape[:0:-1]:
        indices = (position % max(extent, 1), *indices)
        position = position // max(extent, 1)
    return (position, *indices) if len(shape) > 0 else ()


def _coordinates(positions: Array, shape: Shape) -> tuple[Array, ...]:
    def coordinate(axis: int) -> Array:
        return generate(positions.shape, np.intp, lambda *place: unraveled(at(positions, *place), shape)[axis])

    return tuple([coordinate(axis) for axis in range(len(shape))])


@implements(np.flatnonzero)
def flatnonzero(a: Array) -> Array:
    mask = as_users(np.asarray, a, np.bool_)
    mask = mask if mask.ndim == 1 else np.ravel(mask)
    positions = np.empty(len(mask), np.intp)
    count = 0
    for position in range(len(mask)):
        put(positions, position, count)
        count += int(at(mask, position))
    return positions[:count]


@implements(np.nonzero, method="nonzero")
def nonzero(a: Array) -> tuple[Array, ...]:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return _ascending_coordinates(flatnonzero(a), a.shape)


def _ascending_coordinates(positions: Array, shape: Shape) -> tuple[Array, ...]:
    """`_coordinates`, with no division."""
    if len(shape) == 1:
        return (positions,)
    rows, columns, row = np.empty(len(positions), np.intp), np.empty(len(positions), np.intp), 0
    for place in range(len(positions)):
        while at(positions, place) >= (row + 1) * shape[-1]:
            row += 1
        put(rows, row, place)
        put(columns, at(positions, place) - row * shape[-1], place)
    return *_ascending_coordinates(rows, shape[:-1]), columns


@implements(np.argwhere)
def argwhere(a: Array) -> Array:
    return np.stack(nonzero(a), 1) if np.ndim(a) > 0 else np.zeros((len(flatnonzero(a)), 0), np.intp)


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    positions, shape = np.asarray(as_indices(indices), np.intp), as_shape(shape)
    if np.any((positions < 0) | (positions >= math.prod(shape))):
        raise ValueError(f"index is out of bounds for array with size {math.prod(shape)}")
    return tuple([delivered(coordinate) for coordinate in _coordinates(positions, shape)])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Array:
    shape = as_shape(dims)
    if len(multi_index) != len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    position = 0
    for axis, extent in enumerate(shape):
        indices = as_indices(multi_index[axis])
        if np.any((indices < 0) | (indices >= extent)):
            raise ValueError("invalid entry in coordinates array")
        position = position * extent + indices
    return position


@implements(np.ix_)
def ix_(*sequences: Array) -> tuple[Array, ...]:
    return tuple([spread(_line(sequence), axis, len(sequences)) for axis, sequence in enumerate(sequences)])


def _line(sequence: Array) -> Array:
    line = as_indices(sequence) if isinstance(sequence, list) else np.asarray(sequence)
    if line.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return flatnonzero(line) if line.dtype.kind == "b" else line


@implements_member(type(np.s_), "__getitem__")
def index_expression(self: Any, key: Any) -> Any:
    return (key,) if self.maketuple and not isinstance(key, tuple) else key


@implements(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (np.arange(n),) * ndim


def require_equal_sides(a: Array) -> None:
    for extent in a.shape[1:]:
        if extent != len(a):
            raise ValueError("All dimensions of input must be of equal length")


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    if arr.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    require_equal_sides(arr)
    return diag_indices(len(arr), arr.ndim)


def _row_by_row(n: int, first: Callable[[int], int], stop: Callable[[int], int]) -> tuple[Array, ...]:
    """The places from column `first(row)` up to `stop(row)`."""
    count = sum(max(stop(row) - first(row), 0) for row in range(n))
    rows, columns, done = np.empty(count, np.intp), np.empty(count, np.intp), 0
    for row in range(n):
        length = max(stop(row) - first(row), 0)
        for step in range(length):
            put(rows, row, done + step)
            put(columns, first(row) + step, done + step)
        done += length
    return rows, columns


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    (n, m), k = as_shape((max(n, 0), max(n if m is None else m, 0))), math.floor(k)
    return _row_by_row(n, lambda _: 0, lambda row: min(row + k + 1, m))


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    (n, m), k = as_shape((max(n, 0), max(n if m is None else m, 0))), math.floor(k)
    return _row_by_row(n, lambda row: max(row + k, 0), lambda _: m)


@implements(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


@implements(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)
