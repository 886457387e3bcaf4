"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, of any ufunc."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, at_compile_time, generate, implements_member, known, put
from tangential._library.numpy import reductions
from tangential._library.numpy.axes import as_mask, delivered, for_each, kept_shape, one_axis, replaced
from tangential._library.numpy.cumulative import accumulated
from tangential._library.numpy.indexing import assignable, check_bounds, is_basic, require_writeable, select
from tangential._library.numpy.positions import as_indices


@at_compile_time
def _reduced_dtype(ufunc: np.ufunc, dtype: np.dtype, requested: Any, axis_count: int = 1) -> np.dtype:
    """This raises as NumPy does for a ufunc that cannot reduce, or not over so many axes."""
    probe = np.ones((1,) * axis_count, dtype)
    return np.asarray(ufunc.reduce(probe, tuple(range(axis_count)), requested)).dtype


def _folded(ufunc: np.ufunc, rows: Array, initial: Any, mask: Array) -> Array:
    """Along the last axis, in order."""
    count, convert = rows.shape[-1], rows.dtype.type
    if initial is None and mask is not None:
        raise ValueError(f"reduction operation '{ufunc.__name__}' needs 'initial' to use a where mask")
    if initial is None and count == 0:
        raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")

    def element(*place: int) -> Any:
        total = at(rows, *place, 0) if initial is None else convert(initial)
        for k in range(1 if initial is None else 0, count):
            if mask is None or at(mask, *place, k):
                total = convert(ufunc(total, at(rows, *place, k)))
        return total

    return generate(rows.shape[:-1], rows.dtype, element)


@at_compile_time
def _identity(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    return None if ufunc.identity is None else np.array(ufunc.identity).astype(dtype)[()]


@implements_member(np.ufunc, "reduce")
def reduce(
    self: np.ufunc,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = None,
) -> Array:
    if self is np.add or self is np.multiply:
        combined = reductions.total if self is np.add else reductions.product
        return combined(array, axis, dtype, out, keepdims, initial, where)
    if self is np.maximum or self is np.minimum:
        extreme = reductions.largest if self is np.maximum else reductions.smallest
        return extreme(np.asarray(array, dtype), axis, out, keepdims, initial, where)
    a = np.asarray(array)
    axes = reductions.reduced_axes(axis, a.ndim)
    given = a.dtype if out is None or dtype is not None else np.result_type(a, out)
    a = np.asarray(a, _reduced_dtype(self, given, dtype, len(axes)))
    mask = None if where is None else reductions.lanes(as_mask(where, a.shape), axes)
    result = _folded(self, reductions.lanes(a, axes), _identity(self, a.dtype) if initial is None else initial, mask)
    return delivered(np.reshape(result, kept_shape(a.shape, axes)) if known(keepdims) else result, out)


@implements_member(np.ufunc, "accumulate")
def accumulate(self: np.ufunc, array: Array, axis: int = 0, dtype: Any = None, out: Array = None) -> Array:
    a = np.asarray(array)
    if a.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    return delivered(accumulated(self, a, one_axis(axis, a.ndim), _reduced_dtype(self, a.dtype, dtype)), out)


@implements_member(np.ufunc, "reduceat")
def reduceat(
    self: np.ufunc, array: Array, indices: Array, axis: int = 0, dtype: Any = None, out: Array = None
) -> Array:
    a, starts = np.asarray(array), as_indices(indices)
    axis = one_axis(axis, a.ndim)
    if np.any(starts < 0):
        raise IndexError(f"a negative index is out-of-bounds in {self.__name__}.reduceat")
    check_bounds(starts, a.shape[axis], axis)
    rows = np.moveaxis(np.asarray(a, _reduced_dtype(self, a.dtype, dtype)), axis, 0)
    result = np.empty(replaced(a.shape, axis, len(starts)), rows.dtype)
    parts = np.moveaxis(result, axis, 0)
    for k in range(len(starts)):
        start = int(starts[k])
        stop = max(int(starts[k + 1]), start + 1) if k + 1 < len(starts) else len(rows)
        parts[k] = reduce(self, rows[start:stop], 0, rows.dtype)
    return delivered(result, out)


@implements_member(np.ufunc, "outer")
def outer(self: np.ufunc, A: Array, B: Array, /, **keywords: Any) -> Array:
    if self.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    b = np.asarray(B)
    return self(np.asarray(A)[(..., *(None,) * b.ndim)], b, **keywords)


@implements_member(np.ufunc, "at")
def update_at(self: np.ufunc, a: Array, indices: Any, b: Array = None, /) -> None:
    if self.nin != (1 if b is None else 2):
        raise ValueError("second operand needed for ufunc" if b is None else "second operand given to a unary ufunc")
    index = indices if isinstance(indices, tuple) else (indices,)
    if all(is_basic(item) for item in index):
        a[index] = self(a[index]) if b is None else self(a[index], b)
        return
    require_writeable(a)
    target, shape, locate = select(a, index, writing=True)
    operands = () if b is None else (assignable(b, shape, np.asarray(b).dtype),)

    def visit(*place: int) -> None:
        spot = locate(*place)
        put(target, a.dtype.type(self(at(target, *spot), *[at(values, *place) for values in operands])), *spot)

    for_each(shape, visit)
