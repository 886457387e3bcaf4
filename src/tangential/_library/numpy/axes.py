"""Shapes, axes and results, as every topic handles them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tangential._intrinsics import Array, at_compile_time, known

Shape = tuple[int, ...]


def since(name: str) -> tuple[Any, ...]:
    """The function of that name, if the installed NumPy has it."""
    return (getattr(np, name),) if name in vars(np) else ()


def as_tuple(value: Any) -> tuple[Any, ...]:
    """From one number or a sequence of them."""
    if isinstance(value, (tuple, list, range)) or (isinstance(value, np.ndarray) and value.ndim > 0):
        return tuple(value)
    return (value,)


def operand(value: Array) -> Array:
    """An array, unless it is a scalar, which stays weak."""
    return np.asarray(value) if isinstance(value, (list, tuple, range)) else value


def as_shape(shape: Any) -> Shape:
    extents = tuple([operator.index(extent) for extent in as_tuple(shape)])
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return extents


def one_axis(axis: int, rank: int) -> int:
    return normalize_axis_index(known(axis), rank)


def some_axes(axis: Any, rank: int) -> Shape:
    """Counted from 0. None means all."""
    return _some_axes(known(axis), rank)


@at_compile_time
def _some_axes(axis: Any, rank: int) -> Shape:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


@at_compile_time
def other_axes(axes: Shape, rank: int) -> Shape:
    return tuple(axis for axis in range(rank) if axis not in axes)


@at_compile_time
def inexact(dtype: np.dtype) -> np.dtype:
    """The dtype of a mean."""
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def picked(values: tuple[Any, ...], axes: Shape) -> tuple[Any, ...]:
    return tuple([values[axis] for axis in axes])


def replaced(values: tuple[Any, ...], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


def inserted(values: tuple[Any, ...], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis:])


def removed(values: tuple[Any, ...], axis: int) -> tuple[Any, ...]:
    return values[:axis] + values[axis + 1 :]


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    """The shape after a reduction with `keepdims`."""
    return tuple([1 if axis in axes else extent for axis, extent in enumerate(shape)])


def section(array: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def flat_or_along(array: Array, axis: int | None, strictly: bool = False) -> tuple[Array, int]:
    """For the functions in which no axis means that of the flattened array. Most take a scalar for a vector."""
    array = np.asarray(array)
    if axis is None:
        return (array if array.ndim == 1 else np.ravel(array)), 0
    array = array[None] if array.ndim == 0 and not strictly else array
    return array, one_axis(axis, array.ndim)


def for_each(shape: Shape, visit: Callable[..., None], indices: Shape = ()) -> None:
    """Call `visit(*indices)` in C order. Unlike an element of `generate`, it may write and raise."""
    if len(indices) == len(shape):
        visit(*indices)
    else:
        for index in range(shape[len(indices)]):
            for_each(shape, visit, (*indices, index))


def delivered(result: Array, out: Array = None) -> Array:
    """In `out` if there is one, and otherwise as a scalar if its rank is 0."""
    if out is None:
        return result[()] if isinstance(result, np.ndarray) and result.ndim == 0 else result
    if out.shape != np.shape(result):
        raise ValueError("output array does not have the shape of the result")
    out[...] = result
    return out


def require_cast(source: np.dtype, target: np.dtype, casting: str) -> None:
    if not _can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule '{casting}'")


def safely(value: Array, dtype: Any) -> Array:
    """As an array of that dtype, which must be able to hold it: an imaginary part is not dropped."""
    array = np.asarray(value)
    require_cast(array.dtype, np.dtype(dtype), "safe")
    return np.asarray(array, dtype)


def as_mask(where: Array, shape: Shape) -> Array:
    """The `where` of a reduction."""
    return np.broadcast_to(safely(where, np.bool_) if isinstance(where, np.ndarray) else np.asarray(where) != 0, shape)


def require_divisor(x: Any) -> None:
    """For where NumPy divides one of Python's own numbers by this."""
    if type(x) in (int, float) and x == 0:
        raise ZeroDivisionError("float division by zero")


@at_compile_time
def _can_cast(source: np.dtype, target: np.dtype, casting: Any) -> bool:
    return bool(np.can_cast(source, target, casting))
