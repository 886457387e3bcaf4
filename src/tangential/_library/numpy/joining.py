"""Joining arrays, splitting them, and adding or removing entries."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements, implements_member, is_known, known, refuse
from tangential._library.numpy.axes import (
    delivered,
    flat_or_along,
    one_axis,
    other_axes,
    replaced,
    require_cast,
    section,
    since,
)
from tangential._library.numpy.creation import range_of_slice
from tangential._library.numpy.indexing import check_bounds
from tangential._library.numpy.positions import as_indices

# An element of a fused join tests each part in turn, which costs more than copying once there are many.
_MOST_FUSED_PARTS = 8


def _check_fit(first: Array, part: Array, axis: int) -> None:
    if part.ndim != first.ndim:
        raise ValueError("all the input arrays must have same number of dimensions")
    for other in other_axes((axis,), first.ndim):
        if part.shape[other] != first.shape[other]:
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match exactly, "
                f"but along dimension {other} there are sizes {first.shape[other]} and {part.shape[other]}"
            )


def _fused(parts: tuple[Array, ...], shape: tuple[int, ...], dtype: np.dtype, axis: int) -> Array:
    def element(*indices: int) -> Any:
        position = indices[axis]
        for part in parts[:-1]:
            if position < part.shape[axis]:
                return dtype.type(at(part, *replaced(indices, axis, position)))
            position -= part.shape[axis]
        return dtype.type(at(parts[-1], *replaced(indices, axis, position)))

    return generate(shape, dtype, element)


def _joined(arrays: Any, prepare: Callable[[Array], Array], axis: int, dtype: Any = None, out: Array = None) -> Array:
    """Of `prepare(array)` for each of a sequence, whose length may be known only at run time."""
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    fixed = is_known(len(arrays))
    if fixed:
        arrays, prepare = tuple([prepare(array) for array in arrays]), np.asarray
    first = prepare(arrays[0])
    if first.ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = one_axis(axis, first.ndim)
    natural = np.result_type(*arrays) if fixed else first.dtype
    dtype = out.dtype if out is not None else natural if dtype is None else np.dtype(dtype)
    require_cast(natural, dtype, "same_kind")
    length = 0
    for array in arrays:
        part = prepare(array)
        _check_fit(first, part, axis)
        length += part.shape[axis]
    shape = replaced(first.shape, axis, length)
    if fixed and len(arrays) <= _MOST_FUSED_PARTS:
        return delivered(_fused(arrays, shape, dtype, axis), out)
    result, start = np.empty(shape, dtype), 0
    for array in arrays:
        part = prepare(array)
        section(result, axis, start, start + part.shape[axis])[...] = part
        start += part.shape[axis]
    return delivered(result, out)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], /, axis: int | None = 0, out: Array = None, *, dtype: Any = None) -> Array:
    return _joined(arrays, np.ravel, 0, dtype, out) if axis is None else _joined(arrays, np.asarray, axis, dtype, out)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, out: Array = None, *, dtype: Any = None) -> Array:
    return _joined(arrays, lambda array: np.expand_dims(array, axis), axis, dtype, out)


@implements(np.vstack)
def vstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    return _joined(tup, np.atleast_2d, 0, dtype)


@implements(np.hstack)
def hstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    if len(tup) == 0:
        raise ValueError("need at least one array to concatenate")
    return _joined(tup, np.atleast_1d, 0 if np.ndim(tup[0]) < 2 else 1, dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return _joined(tup, np.atleast_3d, 2)


def _as_columns(array: Array) -> Array:
    return np.atleast_2d(array).T if np.ndim(array) < 2 else np.asarray(array)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return _joined(tup, _as_columns, 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate((arr, values), axis)


def _pieces(key: Any) -> tuple[tuple[Any, ...], np.dtype]:
    """The items of `np.r_[...]`, and their joint dtype, in which Python's scalars are weak."""
    items = key if isinstance(key, tuple) else (key,)
    if isinstance(items[0], str):
        refuse("a directive in `np.r_` or `np.c_` is not supported", "use `np.concatenate` with an axis")
    items = tuple([range_of_slice(item) if isinstance(item, slice) else item for item in items])
    return items, np.result_type(*[item if np.isscalar(item) else np.asarray(item) for item in items])


@implements_member(type(np.r_), "__getitem__")
def join_rows(self: Any, key: Any) -> Array:
    items, dtype = _pieces(key)
    return _joined(items, lambda item: np.atleast_1d(np.asarray(item, dtype)), 0)


@implements_member(type(np.c_), "__getitem__")
def join_columns(self: Any, key: Any) -> Array:
    items, dtype = _pieces(key)
    return _joined(items, lambda item: _as_columns(np.asarray(item, dtype)), -1)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks")
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _rank(blocks: Any) -> int:
    if not isinstance(blocks, list):
        return np.ndim(blocks)
    return max([_rank(item) for item in blocks]) if is_known(len(blocks)) else _rank(blocks[0])


def _assembled(blocks: Any, depth: int, rank: int) -> Array:
    if _depth(blocks) != depth:
        raise ValueError("List depths are mismatched.")
    if depth == 0:
        return np.asarray(blocks)[(None,) * (rank - np.ndim(blocks)) + (...,)]
    return concatenate([_assembled(item, depth - 1, rank) for item in blocks], -depth)


@implements(np.block)
def block(arrays: Any) -> Array:
    if isinstance(arrays, list) and len(arrays) == 0:
        raise ValueError("List at arrays cannot be empty")
    depth = _depth(arrays)
    return _assembled(arrays, depth, max(depth, _rank(arrays))) if depth > 0 else np.array(arrays)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or np.ndim(value) > 0


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    array = np.asarray(ary)
    axis = one_axis(axis, array.ndim)
    length = array.shape[axis]
    if _is_sequence(indices_or_sections):
        cuts, count = indices_or_sections, len(indices_or_sections)
        return [
            section(array, axis, cuts[k - 1] if k > 0 else 0, cuts[k] if k < count else length)
            for k in range(count + 1)
        ]
    sections = int(indices_or_sections)
    if sections <= 0:
        raise ValueError("number sections must be larger than 0.")
    each, extra = length // sections, length % sections
    return [section(array, axis, k * each + min(k, extra), (k + 1) * each + min(k + 1, extra)) for k in range(sections)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not _is_sequence(indices_or_sections) and np.shape(ary)[known(axis)] % indices_or_sections != 0:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_along(name: str, array: Array, indices_or_sections: Any, axis: int, rank: int) -> list[Array]:
    if np.ndim(array) < rank:
        raise ValueError(f"{name} only works on arrays of {rank} or more dimensions")
    return split(array, indices_or_sections, axis)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return _split_along("vsplit", ary, indices_or_sections, 0, 2)


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return _split_along("hsplit", ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0, 1)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return _split_along("dsplit", ary, indices_or_sections, 2, 3)


@implements(*since("unstack"))
def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    parts = np.moveaxis(x, axis, 0)
    return tuple([parts[k] for k in range(known(len(parts)))])


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    array, along = flat_or_along(arr, axis, strictly=True)
    length = array.shape[along]
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        check_bounds(np.asarray(obj), length, along)
        position = operator.index(obj) % length
        return concatenate((section(array, along, 0, position), section(array, along, position + 1, None)), along)
    if not isinstance(obj, slice):
        obj = as_indices(obj)
        if obj.dtype.kind == "b" and obj.shape != (length,):
            raise ValueError(f"boolean array argument obj to delete must match the axis length of {length}")
    keep = np.ones(length, np.bool_)
    keep[obj] = False
    return np.compress(keep, array, along)


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    array, along = flat_or_along(arr, axis, strictly=True)
    length = array.shape[along]
    places = np.arange(length)[obj] if isinstance(obj, slice) else as_indices(obj)
    places = np.flatnonzero(places) if places.dtype.kind == "b" else places
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if np.any((places < -length) | (places > length)):
        raise IndexError(f"index is out of bounds for axis {along} with size {length}")
    places = np.where(places < 0, places + length, places)
    new = np.asarray(values, array.dtype)
    new = new[(None,) * (array.ndim - new.ndim) + (...,)]
    if places.ndim == 0:
        new = np.moveaxis(new, 0, along)
        new = np.broadcast_to(new, replaced(array.shape, along, new.shape[along]))
        place = int(places)
        return concatenate((section(array, along, 0, place), new, section(array, along, place, None)), along)
    count = new.shape[along] if len(places) == 1 else len(places)
    new = np.broadcast_to(new, replaced(array.shape, along, count))
    # A stable sort puts each new entry just before the old one whose place it names.
    order = np.argsort(concatenate((np.broadcast_to(places, (count,)), np.arange(length))), kind="stable")
    return np.take(concatenate((new, array), along), order, along)
