"""New arrays: fills, ranges and grids."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements, implements_member, known, prefers_fortran, refuse
from tangential._library.numpy.axes import as_shape, as_tuple, inexact, operand, replaced, require_divisor, since


@implements(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None, order: Any = "C") -> Array:
    fill, shape = np.asarray(fill_value, dtype), as_shape(shape)
    if fill.ndim > len(shape):
        fill = np.squeeze(fill, tuple(range(fill.ndim - len(shape))))
    return np.broadcast_to(fill, shape).copy(order)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    return np.asarray(generate(as_shape(shape), np.dtype(dtype), lambda *_: 1), order=order)


def _like(a: Array, dtype: Any, order: Any, shape: Any) -> tuple[Any, Any, Any]:
    """The shape, dtype and order of a new array."""
    a = np.asarray(a)
    if order in ("K", "A"):
        order = "F" if prefers_fortran(a) else "C"
    return a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order


@implements(np.empty_like)
def empty_like(prototype: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    # Zeros, so that no result depends on what the memory held before.
    return zeros_like(prototype, dtype, order, shape=shape)


@implements(np.zeros_like)
def zeros_like(a: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return np.zeros(*_like(a, dtype, order, shape))


@implements(np.ones_like)
def ones_like(a: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    return ones(*_like(a, dtype, order, shape))


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Array:
    shape, dtype, order = _like(a, dtype, order, shape)
    return full(shape, fill_value, dtype, order)


@implements(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    return generate(as_shape((N, N if M is None else M)), np.dtype(dtype), lambda i, j: i + k == j)


@implements(np.identity)
def identity(n: int, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


def _count_of_steps(start: Any, stop: Any, step: Any) -> int:
    require_divisor(step if type(stop - start) in (int, float) else None)
    span = stop - start
    ratio = np.divide(span, step)
    if np.isnan(ratio):
        raise ValueError("arange: cannot compute length")
    if not abs(ratio) < 2.0**63:
        raise ValueError("Maximum allowed size exceeded")
    # A step so long that the ratio underflows still leaves room for the start.
    return int(not np.signbit(ratio)) if not ratio and span else math.ceil(ratio)


@implements(np.arange)
def arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    if stop is None:
        start, stop = 0, start
    if step is None:
        step = 1
    natural = np.result_type(np.intp, start, stop, step)
    dtype = natural if dtype is None else np.dtype(dtype)
    if natural.kind == "c" or np.result_type(start, stop).kind == "b":
        refuse("`np.arange` takes real numbers here", "scale a range of ints")
    if natural.kind == "i":
        count = -((int(start) - int(stop)) // int(step))
    else:
        count = _count_of_steps(start, stop, step)
    # NumPy's step is the difference of its first two elements, after rounding them.
    first = dtype.type(start)
    gap = dtype.type(start + step) - first
    return generate((max(count, 0),), dtype, lambda i: first + dtype.type(i) * (gap if count > 1 else dtype.type(0)))


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    working = inexact(np.result_type(operand(start), operand(stop)))
    first, last = np.asarray(start, working), np.asarray(stop, working)
    intervals = num - 1 if endpoint else num
    step = np.asarray((last - first) / max(intervals, 1))
    first, last = np.broadcast_to(first, step.shape), np.broadcast_to(last, step.shape)

    def element(i: int, *rest: int) -> Any:
        return at(last, *rest) if i == intervals and i > 0 else i * at(step, *rest) + at(first, *rest)

    result = generate((num, *step.shape), working, element)
    if known(axis) != 0:
        result = np.moveaxis(result, 0, axis)
    if dtype is not None:
        result = (np.floor(result) if np.dtype(dtype).kind in "iu" else result).astype(dtype)
    return (result, step * (1.0 if intervals > 0 else math.nan)) if known(retstep) else result


@implements(np.logspace)
def logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Array:
    if np.ndim(base) > 0:
        refuse("`np.logspace` with an array of bases is not supported", "raise the bases to `np.linspace(...)`")
    return np.asarray(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> Array:
    working = np.result_type(np.asarray(start), np.asarray(stop), np.float64 if dtype is None else dtype)
    first, last = np.asarray(start, inexact(working)), np.asarray(stop, inexact(working))
    if np.any(np.logical_not(first)) or np.any(np.logical_not(last)):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(first)
    first, last = first / sign, last / sign
    result = logspace(np.log10(first), np.log10(last), num, endpoint)
    if num > 0:
        result[0] = first
    if num > 1 and endpoint:
        result[-1] = last
    return np.asarray(result * sign, dtype)


def spread(vector: Array, axis: int, rank: int) -> Array:
    """A view that lies along one of `rank` axes."""
    return vector[replaced((None,) * rank, axis, slice(None))]


def _grid(vectors: list[Array], axes: tuple[int, ...], sparse: bool) -> tuple[Array, ...]:
    lines = tuple([spread(vector, axis, len(axes)) for vector, axis in zip(vectors, axes)])
    return lines if known(sparse) else np.broadcast_arrays(*lines)


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = tuple(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes = (1, 0, *axes[2:])
    grids = _grid([np.reshape(x, -1) for x in xi], axes, sparse)
    return tuple([grid.copy() for grid in grids]) if known(copy) else grids


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    vectors = [arange(extent, dtype=dtype) for extent in as_shape(dimensions)]
    grids = _grid(vectors, tuple(range(len(vectors))), sparse)
    return grids if known(sparse) else np.stack(grids)


def range_of_slice(piece: slice) -> Array:
    """As in `np.r_` and `np.mgrid`, where an imaginary step is a count of points."""
    start = 0 if piece.start is None else piece.start
    if isinstance(piece.step, (complex, np.complexfloating)):
        return linspace(start, piece.stop, math.floor(np.abs(piece.step)))
    return arange(start, piece.stop, piece.step)


@implements_member(type(np.mgrid), "__getitem__")
@implements_member(type(np.ogrid), "__getitem__")
def grid_of_slices(self: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return range_of_slice(key)
    vectors = [range_of_slice(piece) for piece in key]
    ends = [x for piece in key for x in (piece.start, piece.stop) if x is not None]
    dtype = np.result_type(0, *ends, *[abs(piece.step) for piece in key if piece.step is not None])
    grids = _grid([np.asarray(vector, dtype) for vector in vectors], tuple(range(len(key))), self.sparse)
    return grids if self.sparse else np.stack(grids)


@implements(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **keywords: Any) -> Any:
    grids = indices(shape, dtype)
    return function(*[grids[axis] for axis in range(len(shape))], **keywords)


@implements(np.fromiter)
def fromiter(iter: Iterable[Any], dtype: Any, count: int = -1) -> Array:
    result = np.array(list(iter if known(count < 0) else itertools.islice(iter, count)), dtype)
    if result.ndim > 1:
        raise ValueError("setting an array element with a sequence.")
    if len(result) < count:
        raise ValueError("iterator too short")
    return result


@implements(np.copy)
def copy(a: Array, order: Any = "K") -> Array:
    return np.array(a, order=order)


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: Array, dtype: Any = None) -> Array:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


@implements(np.asanyarray)
def asanyarray(a: Array, dtype: Any = None) -> Array:
    return np.asarray(a, dtype)


@implements(*since("astype"))
def astype(x: Array, dtype: Any, /, *, copy: bool = True) -> Array:
    if not isinstance(x, (np.ndarray, np.generic)):
        raise TypeError("Input should be a NumPy array or scalar.")
    return x.astype(dtype) if known(copy) else np.asarray(x, dtype)


@implements(np.ndindex)
def ndindex(*shape: Any) -> Iterable[tuple[int, ...]]:
    return itertools.product(*[range(extent) for extent in as_shape(as_tuple(shape[0]) if len(shape) == 1 else shape)])


@implements(np.ndenumerate)
def ndenumerate(arr: Array) -> Iterable[tuple[tuple[int, ...], Any]]:
    array = np.asarray(arr)
    return ((index, at(array, *index)) for index in ndindex(array.shape))
