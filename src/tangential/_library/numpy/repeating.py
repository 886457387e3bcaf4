"""Arrays whose elements are those of another, shifted, repeated or padded."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tangential._intrinsics import Array, at, generate, implements, known, put, refuse
from tangential._library.numpy.axes import as_shape, as_tuple, flat_or_along, replaced


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    a = np.asarray(a)
    if axis is None and a.ndim != 1:
        return np.reshape(roll(np.ravel(a), shift, 0), a.shape)
    shifts, axes = as_tuple(shift), normalize_axis_tuple(0 if axis is None else known(axis), a.ndim, None, True)
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    elif len(shifts) != len(axes):
        raise ValueError("shape mismatch: `shift` and `axis` cannot be broadcast to a single shape")
    amounts = tuple([int(amount) % max(a.shape[along], 1) for amount, along in zip(shifts, axes)])

    def element(*indices: int) -> Any:
        for amount, along in zip(amounts, axes):
            index = indices[along] - amount
            indices = replaced(indices, along, index + a.shape[along] if index < 0 else index)
        return at(a, *indices)

    return generate(a.shape, a.dtype, element)


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    a, counts = np.asarray(A), as_shape(reps)
    a = a[(None,) * (len(counts) - a.ndim) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    # Each axis becomes two, of which the first is broadcast, so no index needs a division.
    paired = tuple([extent for pair in zip(counts, a.shape) for extent in pair])
    tiles = generate(paired, a.dtype, lambda *indices: at(a, *indices[1::2]))
    return np.reshape(tiles, tuple([count * extent for count, extent in zip(counts, a.shape)]))


@implements(np.repeat, method="repeat")
def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    source, along = flat_or_along(a, axis)
    shape = source.shape
    if np.ndim(repeats) == 0:
        (count,) = as_shape(repeats)
        copies = generate(
            (*shape[: along + 1], count, *shape[along + 1 :]),
            source.dtype,
            lambda *indices: at(source, *indices[: along + 1], *indices[along + 2 :]),
        )
        return np.reshape(copies, replaced(shape, along, shape[along] * count))
    counts = np.broadcast_to(np.asarray(repeats), (shape[along],))
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    origins, filled = np.empty(operator.index(np.sum(counts)), np.intp), 0
    for origin in range(len(counts)):
        for _ in range(int(at(counts, origin))):
            put(origins, origin, filled)
            filled += 1
    return generate(
        replaced(shape, along, len(origins)),
        source.dtype,
        lambda *indices: at(source, *replaced(indices, along, at(origins, indices[along]))),
    )


@implements(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    source, shape = np.ravel(a), as_shape(new_shape)
    length, zero = len(source), source.dtype.type(0)
    cycle = generate((math.prod(shape),), source.dtype, lambda i: at(source, i % max(length, 1)) if length else zero)
    return np.reshape(cycle, shape)


def _pairs(value: Any, rank: int) -> tuple[tuple[Any, Any], ...]:
    """What comes before and after each axis, from any of the short forms that `np.pad` takes."""
    entries = as_tuple(value)
    rows = (entries,) if np.ndim(entries[0]) == 0 else tuple([as_tuple(entry) for entry in entries])
    if len(rows) not in (1, rank) or max([len(row) for row in rows]) > 2:
        raise ValueError(f"operands could not be broadcast together with the requested shape ({rank}, 2)")
    return tuple([(row[0], row[-1]) for row in rows]) * (rank if len(rows) == 1 else 1)


def _folded(index: int, extent: int, mode: str) -> int:
    """The index inside the array that supplies the element at one outside it."""
    if mode == "edge":
        return min(max(index, 0), extent - 1)
    if 0 <= index < extent:
        return index
    if mode == "wrap":
        return index % max(extent, 1)
    period = 2 * extent if mode == "symmetric" else 2 * extent - 2
    index %= max(period, 1)
    return index if index < extent else period - index - (1 if mode == "symmetric" else 0)


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Array:
    a = np.asarray(array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or isinstance(pad_width, dict):
        refuse("this form of `np.pad` is not supported", "use widths with constant, edge, wrap, reflect or symmetric")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {{'constant_values'}}")
    widths = tuple([as_shape(pair) for pair in _pairs(pad_width, max(a.ndim, 1))])[: a.ndim]
    shape = tuple([before + extent + after for (before, after), extent in zip(widths, a.shape)])
    if mode == "constant":
        pairs = _pairs(0 if constant_values is None else constant_values, a.ndim)
        if a.dtype.kind != "c" and np.result_type(a, *[fill for pair in pairs for fill in pair]).kind == "c":
            refuse("a real array cannot be padded with complex numbers", "pass their real parts")
        fills = tuple([(a.dtype.type(before), a.dtype.type(after)) for before, after in pairs])
    else:
        for axis, extent in enumerate(a.shape):
            if extent == 0 and shape[axis] > 0:
                raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")

    def element(*indices: int) -> Any:
        inner = tuple([index - before for index, (before, _) in zip(indices, widths)])
        if mode != "constant":
            return at(a, *[_folded(index, extent, mode) for index, extent in zip(inner, a.shape)])
        # The last axis is padded last, so it has the corners.
        for index, extent, (before, after) in zip(inner[::-1], a.shape[::-1], fills[::-1]):
            if index < 0 or index >= extent:
                return before if index < 0 else after
        return at(a, *inner)

    return generate(shape, a.dtype, element)
