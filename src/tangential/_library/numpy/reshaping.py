"""The same elements in another shape or order: a view wherever NumPy gives one."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tangential._intrinsics import (
    Array,
    at_compile_time,
    implements,
    implements_member,
    is_dense,
    is_known,
    known,
    refuse,
    strides,
    view,
)
from tangential._library.numpy.axes import Shape, as_shape, as_tuple, one_axis, other_axes, picked, replaced, some_axes


def dense_steps(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def is_contiguous(a: Array) -> bool:
    """Whether the array is in C order, decided at run time if need be."""
    if is_dense(a):
        return True
    contiguous = True
    for extent, step, expected in zip(a.shape, strides(a), dense_steps(a.shape)):
        contiguous = contiguous and (extent == 1 or step == expected)
    return contiguous or a.size == 0


def _is_fortran(order: str | None) -> bool:
    if order not in ("C", "F", None):
        refuse(f"order={order!r} is not supported, as it depends on the layout in memory", 'pass order="C" or "F"')
    return order == "F"


def _completed(shape: Any, size: int) -> Shape:
    """With the missing extent worked out."""
    extents = [operator.index(extent) for extent in as_tuple(shape)]
    given, missing = 1, 0
    for extent in extents:
        given *= 1 if extent < 0 else extent
        missing += 1 if extent < 0 else 0
    if missing > 1:
        raise ValueError("can only specify one unknown dimension")
    if given != size if missing == 0 else given == 0 or size % given != 0:
        raise ValueError(f"cannot reshape array of size {size} into a shape whose given extents multiply to {given}")
    return tuple([size // given if extent < 0 else extent for extent in extents])


def _strided_reshape(a: Array, shape: Shape) -> Array:
    """A view exists if each break in the even spacing of the elements falls between two of the new axes."""
    blocks = dense_steps(shape)
    steps = blocks
    fits, block, expected = a.size > 0, 1, 0
    for extent, step in zip(a.shape[::-1], strides(a)[::-1]):
        if extent > 1:
            if block == 1 or step != expected:
                between = block == 1
                for inner in blocks:
                    between = between or inner == block
                fits = fits and between
                steps = tuple([step * (inner // block) if inner >= block else old for inner, old in zip(blocks, steps)])
            expected = step * extent
            block *= extent
    return view(a, shape, steps) if fits else view(a.copy(), shape, blocks)


def _reshaped(a: Array, shape: Shape) -> Array:
    if is_dense(a):
        return view(a, shape, dense_steps(shape))
    if a.ndim == 1:
        return view(a, shape, tuple([strides(a)[0] * step for step in dense_steps(shape)]))
    return _strided_reshape(a, shape)


@implements(np.reshape)
def reshape(a: Array, shape: Any, order: str = "C") -> Array:
    a = np.asarray(a)
    shape = _completed(shape, a.size)
    return _reshaped(a.T, shape[::-1]).T if _is_fortran(order) else _reshaped(a, shape)


@implements_member(np.ndarray, "reshape")
def reshape_method(a: Array, *shape: Any, order: str = "C") -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements_member(np.ndarray, "view")
def view_method(a: Array) -> Array:
    return a[...]


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Array, dtype: Any = None) -> Array:
    a = _at_least(np.asarray(a, dtype), 1)
    return a if is_dense(a) else view(a if is_contiguous(a) else a.copy(), a.shape, dense_steps(a.shape))


@implements(np.asfortranarray)
def asfortranarray(a: Array, dtype: Any = None) -> Array:
    a = np.asarray(a)
    return ascontiguousarray(a, dtype) if a.ndim < 2 else ascontiguousarray(a.T, dtype).T


@implements(np.ravel, method="ravel")
def ravel(a: Array, order: str = "C") -> Array:
    a = np.asarray(a).T if _is_fortran(order) else np.asarray(a)
    return view(a if is_contiguous(a) else a.copy(), (a.size,), (1,))


@implements_member(np.ndarray, "flatten")
def flatten(a: Array, order: str = "C") -> Array:
    a = np.asarray(a).T if _is_fortran(order) else np.asarray(a)
    return view(a.copy(), (a.size,), (1,))


def permuted(a: Array, axes: Shape) -> Array:
    return view(a, picked(a.shape, axes), picked(strides(a), axes))


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    a = np.asarray(a)
    if axes is None:
        return a.T
    if len(axes) != a.ndim:
        raise ValueError("axes don't match array")
    return permuted(a, some_axes(as_tuple(axes), a.ndim))


@implements_member(np.ndarray, "transpose")
def transpose_method(a: Array, *axes: Any) -> Array:
    if len(axes) == 0 or axes[0] is None:
        return a.T
    return transpose(a, as_tuple(axes[0]) if len(axes) == 1 else axes)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    a = np.asarray(a)
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    return permuted(a, replaced(replaced(tuple(range(a.ndim)), first, second), second, first))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
@implements_member(np.ndarray, "mT", attribute=True)
def matrix_transpose(x: Array, /) -> Array:
    return swapaxes(x, -1, -2)


@at_compile_time
def _moved_order(source: Any, destination: Any, rank: int) -> Shape:
    return tuple(extent - 1 for extent in np.moveaxis(_probe(rank), source, destination).shape)


def _probe(rank: int) -> Array:
    """An array whose extents tell its axes apart."""
    return np.broadcast_to(False, range(1, rank + 1))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    a = np.asarray(a)
    return permuted(a, _moved_order(known(source), known(destination), a.ndim))


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = one_axis(axis, a.ndim), known(start + a.ndim if start < 0 else start)
    return moveaxis(a, axis, start - 1 if axis < start else start)


@implements(np.squeeze, method="squeeze")
def squeeze(a: Array, axis: Any = None) -> Array:
    if np.ndim(a) == 0 and known(axis) in (None, 0, -1):
        return a if isinstance(a, np.generic) else np.asarray(a)
    a = np.asarray(a)
    if axis is None:
        kept = tuple([axis for axis, extent in enumerate(a.shape) if known(extent != 1)])
        return a if len(kept) == a.ndim else permuted(a, kept)
    axes = some_axes(axis, a.ndim)
    for axis in axes:
        if a.shape[axis] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return permuted(a, other_axes(axes, a.ndim))


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    a = np.asarray(a)
    rank = a.ndim + len(as_tuple(axis))
    axes = some_axes(axis, rank)
    return a[(*[None if place in axes else slice(None) for place in range(rank)], ...)]


def _at_least(a: Array, rank: int) -> Array:
    a = np.asarray(a)
    if a.ndim >= rank:
        return a
    if rank == 3 and a.ndim > 0:
        return a[None, :, None] if a.ndim == 1 else a[:, :, None]
    return a[(None,) * (rank - a.ndim)]


def _each_at_least(arrays: tuple[Array, ...], rank: int) -> Any:
    return _at_least(arrays[0], rank) if len(arrays) == 1 else tuple([_at_least(a, rank) for a in arrays])


@implements(np.atleast_1d)
def atleast_1d(*arrays: Array) -> Any:
    return _each_at_least(arrays, 1)


@implements(np.atleast_2d)
def atleast_2d(*arrays: Array) -> Any:
    return _each_at_least(arrays, 2)


@implements(np.atleast_3d)
def atleast_3d(*arrays: Array) -> Any:
    return _each_at_least(arrays, 3)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*[np.shape(a) for a in arrays])
    return tuple([_stretched(np.asarray(a), shape) for a in arrays])


def _stretched(a: Array, shape: Shape) -> Array:
    """Unlike the result of `np.broadcast_to`, this can be written to."""
    if is_known(a.shape == shape) and a.shape == shape:
        return a
    steps = [0 if extent == 1 else step for extent, step in zip(a.shape, strides(a))]
    return view(a, shape, (0,) * (len(shape) - a.ndim) + tuple(steps))


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    m = np.asarray(m)
    axes = some_axes(axis, m.ndim)
    return m[tuple([slice(None, None, -1) if place in axes else slice(None) for place in range(m.ndim)])]


@implements(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    first, second = some_axes(axes, np.ndim(m))
    turns = k % 4
    if turns == 0:
        return np.asarray(m)[:]
    if turns == 2:
        return flip(m, (first, second))
    return swapaxes(flip(m, second) if turns == 1 else flip(m, first), first, second)


@implements(sliding_window_view)
def sliding_windows(x: Array, window_shape: Any, axis: Any = None, *, writeable: bool = False) -> Array:
    x = np.asarray(x)
    windows = as_shape(window_shape)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(known(axis), x.ndim, None, True)
    if len(windows) != len(axes):
        raise ValueError("Must provide matching length window_shape and axis")
    shape = x.shape
    for place, window in zip(axes, windows):
        if shape[place] < window:
            raise ValueError("window shape cannot be larger than input array shape")
        shape = replaced(shape, place, shape[place] - window + 1)
    return view(x, shape + windows, strides(x) + picked(strides(x), axes), writeable=known(writeable))


@implements(np.size)
def size(a: Array, axis: int | None = None) -> int:
    return math.prod(picked(np.shape(a), some_axes(axis, np.ndim(a))))


class Flags:
    """What an array's `flags` say of its layout."""

    def __init__(self, a: Array) -> None:
        self.c_contiguous = self.contiguous = is_contiguous(a)
        self.f_contiguous, self._array = is_contiguous(a.T), a

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "writeable":
            self._array.setflags(write=value)
        else:
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> bool:
        return self[name]

    def __setitem__(self, name: str, value: Any) -> None:
        refuse(f"the flag {name!r} cannot be assigned", "use `setflags`")

    def __getitem__(self, name: str) -> bool:
        if name not in ("C", "C_CONTIGUOUS", "CONTIGUOUS", "F", "F_CONTIGUOUS"):
            refuse(f"the flag {name!r} is not supported", "read it before the call, and pass it in")
        return self.f_contiguous if name in ("F", "F_CONTIGUOUS") else self.c_contiguous


@implements_member(np.ndarray, "flags", attribute=True)
def flags(a: Array) -> Flags:
    return Flags(np.asarray(a))


@implements_member(np.ndarray, "strides", attribute=True)
def strides_in_bytes(a: Array) -> Shape:
    return tuple([step * a.itemsize for step in strides(np.asarray(a))])


@implements_member(np.ndarray, "nbytes", attribute=True)
def nbytes(a: Array) -> int:
    return a.size * a.itemsize
