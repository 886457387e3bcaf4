"""Reading and writing through masks and arrays of indices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._intrinsics import (
    Array,
    at,
    at_compile_time,
    check,
    generate,
    implements,
    implements_member,
    once,
    put,
    refuse,
)
from tangential._library.numpy.axes import (
    Shape,
    as_mask,
    delivered,
    flat_or_along,
    for_each,
    other_axes,
    picked,
    replaced,
    require_cast,
)
from tangential._library.numpy.positions import as_indices, nonzero, unraveled


def check_bounds(indices: Array, extent: int, axis: int) -> None:
    def visit(*place: int) -> None:
        index = at(indices, *place)
        is_within = (index >= -extent) & (index < extent)
        check(is_within, IndexError, "index {} is out of bounds for axis {} with size {}", index, axis, extent)

    for_each(indices.shape, visit)


def wrapped(index: int, extent: int) -> int:
    return index + extent if index < 0 else index


def _check_mask(mask: Array, shape: Shape, first_axis: int) -> None:
    for axis, length in enumerate(mask.shape, first_axis):
        if length != shape[axis]:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; "
                f"size of axis is {shape[axis]} but size of corresponding boolean axis is {length}"
            )


def is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _signature(item: Any) -> Any:
    """What planning needs of one item of an index: its kind, or the rank of a mask."""
    if is_basic(item):
        return "new" if item is None else "rest" if item is Ellipsis else "slice"
    return item.ndim if item.dtype.kind == "b" else "indices"


@at_compile_time
def _plan(signatures: tuple[Any, ...], rank: int) -> tuple[Shape, Shape, int]:
    """Each item's first axis, the axes of the sliced array that take indices, and where the indices' axes go."""
    consumed = [{"new": 0, "rest": 0, "slice": 1, "indices": 1}.get(kind, kind) for kind in signatures]
    if sum(consumed) > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {sum(consumed)} were indexed")
    if signatures.count("rest") > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    starts, items = [], []
    axes: list[int] = []
    source = sliced = 0
    for item, (kind, count) in enumerate(zip(signatures, consumed)):
        count = rank - sum(consumed) if kind == "rest" else count
        width = count if kind == "rest" else max(count, 1)
        if kind not in ("new", "rest", "slice"):
            items.append(item)
            axes += range(sliced, sliced + width)
        starts.append(source)
        source, sliced = source + count, sliced + width
    adjacent = items[-1] - items[0] < len(items)
    return tuple(starts), tuple(axes), axes[0] if adjacent else 0


def _joint_shape(arrays: tuple[Array, ...]) -> Shape:
    for count, first in enumerate(arrays):
        for second in arrays[:count]:
            for one, other in zip(first.shape[::-1], second.shape[::-1]):
                if one != other and one != 1 and other != 1:
                    raise IndexError("shape mismatch: indexing arrays could not be broadcast together")
    return np.broadcast_shapes(*[array.shape for array in arrays])


def select(array: Array, index: tuple[Any, ...], writing: bool = False) -> tuple[Array, Shape, Callable[..., Shape]]:
    """A view, the shape of `array[index]`, and a function from a place in that to the place in the view."""
    items = tuple([item if is_basic(item) else as_indices(item) for item in index])
    starts, axes, first = _plan(tuple([_signature(item) for item in items]), array.ndim)
    basic: tuple[Any, ...] = ()
    arrays: tuple[Array, ...] = ()
    for item, start in zip(items, starts):
        if is_basic(item):
            basic += (item,)
        elif item.dtype.kind == "b":
            _check_mask(item, array.shape, start)
            basic += (slice(None),) * item.ndim if item.ndim > 0 else (None,)
            arrays += once(nonzero, item if item.ndim > 0 else item[None])
        else:
            check_bounds(item, array.shape[start], start)
            basic += (slice(None),)
            # The indices may be part of the array that is written to.
            arrays += (item.copy() if writing and item.dtype == array.dtype else item,)
    source = array[basic]
    joint = arrays[0].shape
    if len(arrays) > 1:
        joint = _joint_shape(arrays)
        arrays = tuple([np.broadcast_to(indices, joint) for indices in arrays])
    rest = picked(source.shape, other_axes(axes, source.ndim))
    # A variable that `locate` captures is assigned once, or a caught error would leave it with two lengths.
    last, chosen = first + len(joint), tuple(zip(axes, arrays))

    def locate(*place: int) -> Shape:
        result = place[:first] + place[last:]
        for axis, indices in chosen:
            result = (*result[:axis], wrapped(at(indices, *place[first:last]), source.shape[axis]), *result[axis:])
        return result

    return source, rest[:first] + joint + rest[first:], locate


@implements_member(np.ndarray, "__getitem__")
def gather(array: Array, index: tuple[Any, ...]) -> Array:
    source, shape, locate = select(np.asarray(array), index)
    return delivered(generate(shape, source.dtype, lambda *place: at(source, *locate(*place))))


def assignable(value: Array, shape: Shape, dtype: Any) -> Array:
    """A copy, since it may overlap its destination, broadcast as an assignment does."""
    values = np.array(value, dtype)
    if values.ndim > len(shape):
        values = np.squeeze(values, tuple(range(values.ndim - len(shape))))
    return np.broadcast_to(values, shape)


def require_writeable(array: Array) -> None:
    array[None][:0] = False


@implements_member(np.ndarray, "__setitem__")
def scatter(array: Array, index: tuple[Any, ...], value: Array) -> None:
    mask = index[0]
    whole = len(index) == 1 and isinstance(mask, np.ndarray) and mask.dtype.kind == "b" and mask.ndim == array.ndim
    if whole and np.ndim(value) == 0:
        _check_mask(mask, array.shape, 0)
        array[...] = np.where(mask, np.asarray(value, array.dtype), array)
    else:
        require_writeable(array)
        target, shape, locate = select(array, index, writing=True)
        values = assignable(value, shape, array.dtype)
        for_each(shape, lambda *place: put(target, at(values, *place), *locate(*place)))


def _limited(indices: Array, extent: int, mode: str) -> Array:
    indices = np.asarray(as_indices(indices), np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got '{mode}')")
    if mode == "raise":
        return indices
    return np.asarray(indices % max(extent, 1) if mode == "wrap" else np.maximum(np.minimum(indices, extent - 1), 0))


@implements(np.take, method="take")
def take(a: Array, indices: Array, axis: int | None = None, out: Array = None, mode: str = "raise") -> Array:
    a, axis = flat_or_along(a, axis)
    return delivered(gather(a, (slice(None),) * axis + (_limited(indices, a.shape[axis], mode),)), out)


def _index_along(array: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return replaced(np.indices(array.shape, sparse=True), axis, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    array, axis = flat_or_along(arr, axis)
    return gather(array, _index_along(array, indices, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        refuse("`np.put_along_axis` needs an axis", "assign to `arr.flat[indices]`")
    array, axis = flat_or_along(arr, axis)
    scatter(array, _index_along(array, indices, axis), values)


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: Array = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis, out)


@implements_member(np.ndarray, "compress")
def compress_method(a: Array, condition: Array, axis: int | None = None, out: Array = None) -> Array:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return take(arr, np.flatnonzero(condition))


def _cycled(values: Array, count: int, dtype: Any) -> Array:
    source = np.ravel(np.asarray(values, dtype))
    length = len(source)
    return generate((count if length > 0 else 0,), dtype, lambda i: at(source, i % max(length, 1)))


@implements(np.put)
def put_flat(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    require_writeable(a)
    indices = _limited(ind, a.size, mode).flatten()
    check_bounds(indices, a.size, 0)
    values = _cycled(v, len(indices), a.dtype)
    for k in range(len(values)):
        put(a, at(values, k), *unraveled(wrapped(at(indices, k), a.size), a.shape))


@implements_member(np.ndarray, "put")
def put_method(a: Array, indices: Array, values: Array, mode: str = "raise") -> None:
    put_flat(a, indices, values, mode)


def _masked_positions(a: Array, mask: Array) -> Array:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


def _require_storable(values: Array, a: Array) -> None:
    if isinstance(values, np.ndarray):
        require_cast(values.dtype, a.dtype, "safe")


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    positions = _masked_positions(arr, mask)
    _require_storable(vals, arr)
    if np.size(vals) == 0 and len(positions) > 0:
        raise ValueError("Cannot insert from an empty array!")
    put_flat(arr, positions, vals)


@implements(np.putmask)
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    positions = _masked_positions(a, mask)
    _require_storable(values, a)
    if np.size(values) > 0:
        put_flat(a, positions, take(values, positions, mode="wrap"))


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: str = "same_kind", where: Array = None) -> None:
    require_cast(np.result_type(dst, src) if np.isscalar(src) else np.asarray(src).dtype, dst.dtype, casting)
    dst[...] = src if where is None else np.where(as_mask(where, dst.shape), np.asarray(src, dst.dtype), dst)


@implements_member(np.ndarray, "fill")
def fill(a: Array, value: Any) -> None:
    if np.ndim(value) > 0:
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


class FlatIterator:
    """An array's `flat`."""

    stands_for = np.flatiter

    def __init__(self, base: Array) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        for position in range(self.base.size):
            yield at(self.base, *unraveled(position, self.base.shape))

    def _positions(self, key: Any) -> Array:
        size = self.base.size
        if isinstance(key, slice):
            chosen = np.broadcast_to(False, (size,))[key]
            step = 1 if key.step is None else operator.index(key.step)
            start = (0 if step > 0 else size - 1) if key.start is None else wrapped(operator.index(key.start), size)
            return generate(chosen.shape, np.intp, lambda i: min(max(start, 0), size - 1) + i * step)
        positions = as_indices(key)
        if positions.dtype.kind == "b":
            _check_mask(positions, (size,), 0)
            return np.flatnonzero(positions)
        check_bounds(positions, size, 0)
        return positions

    def __getitem__(self, key: Any) -> Array:
        base, positions = self.base, self._positions(key)

        def element(*place: int) -> Any:
            return at(base, *unraveled(wrapped(at(positions, *place), base.size), base.shape))

        return delivered(generate(positions.shape, base.dtype, element))

    def __setitem__(self, key: Any, value: Array) -> None:
        put_flat(self.base, self._positions(key), value)

    def copy(self) -> Array:
        return self.base.flatten()


@implements_member(np.ndarray, "flat", attribute=True)
def flat(a: Array) -> FlatIterator:
    return FlatIterator(np.asarray(a))
