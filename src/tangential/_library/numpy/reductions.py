"""Sums, products, extremes and their positions, over whole arrays or along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, at_compile_time, generate, implements, known, reduce_axes, refuse
from tangential._library.numpy.axes import (
    Shape,
    as_mask,
    delivered,
    flat_or_along,
    inexact,
    inserted,
    kept_shape,
    operand,
    picked,
    removed,
    require_cast,
    some_axes,
)


@at_compile_time
def _accumulator(dtype: np.dtype, requested: Any) -> np.dtype:
    return np.sum(np.zeros(0, dtype), dtype=requested).dtype


def accumulator(dtype: np.dtype, requested: Any, out: Array = None) -> np.dtype:
    """The dtype of a sum or a product, in which small integers widen unless `out` takes the result."""
    return _accumulator(dtype, np.result_type(dtype, out.dtype) if requested is None and out is not None else requested)


def reduced_axes(axis: Any, rank: int) -> Shape:
    # NumPy lets a scalar be reduced along its first or last axis.
    return some_axes(None if rank == 0 and known(axis) in (0, -1) else axis, rank)


def _reduced(kind: str, a: Array, axis: Any, keepdims: bool, where: Array, neutral: Any) -> Array:
    if where is not None:
        a = np.where(as_mask(where, a.shape), a, a.dtype.type(neutral))
    return reduce_axes(kind, a, reduced_axes(axis, a.ndim), bool(known(keepdims)))


@implements(np.sum, method="sum")
def total(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = None,
) -> Array:
    a = np.asarray(a)
    dtype = accumulator(a.dtype, dtype, out)
    result = _reduced("sum", np.asarray(a, dtype), axis, keepdims, where, 0)
    return delivered(result if initial is None else result + dtype.type(initial), out)


@implements(np.prod, method="prod")
def product(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = None,
) -> Array:
    a = np.asarray(a)
    dtype = accumulator(a.dtype, dtype, out)
    result = _reduced("prod", np.asarray(a, dtype), axis, keepdims, where, 1)
    return delivered(result if initial is None else result * dtype.type(initial), out)


@at_compile_time
def worst(kind: str, dtype: np.dtype) -> Any:
    """The value that loses to every other in a "max" or a "min"."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
    if dtype.kind == "b":
        return kind == "min"
    return -math.inf if kind == "max" else math.inf


def require_ordered(a: Array) -> None:
    if a.dtype.kind == "c":
        refuse("ordering complex numbers is not supported", "order `z.real` or `abs(z)`, whichever is meant")


def lanes(a: Array, axes: Shape) -> Array:
    """With those axes merged into a last one."""
    moved = np.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    if len(axes) == 1:
        return moved
    return np.reshape(moved, (*moved.shape[: a.ndim - len(axes)], math.prod(picked(a.shape, axes))))


def _extreme(kind: str, a: Array, axis: Any, keepdims: bool, initial: Any, where: Array) -> Array:
    a = np.asarray(a)
    require_ordered(a)
    if initial is None:
        if where is not None:
            raise ValueError(f"reduction operation '{kind}imum' needs 'initial' to use a where mask")
        return _reduced(kind, a, axis, keepdims, None, None)
    # The initial value joins the others in one reduction, so that a tie with it is shared equally.
    axes = reduced_axes(axis, a.ndim)
    if where is not None:
        a = np.where(as_mask(where, a.shape), a, a.dtype.type(worst(kind, a.dtype)))
    rows = lanes(a, axes)
    rows = np.concatenate([rows, np.full((*rows.shape[:-1], 1), initial, a.dtype)], -1)
    result = reduce_axes(kind, rows, (rows.ndim - 1,))
    return np.reshape(result, kept_shape(a.shape, axes)) if known(keepdims) else result


@implements(np.max, np.amax, method="max")
def largest(
    a: Array, axis: Any = None, out: Array = None, keepdims: bool = False, initial: Any = None, where: Array = None
) -> Array:
    return delivered(_extreme("max", a, axis, keepdims, initial, where), out)


@implements(np.min, np.amin, method="min")
def smallest(
    a: Array, axis: Any = None, out: Array = None, keepdims: bool = False, initial: Any = None, where: Array = None
) -> Array:
    return delivered(_extreme("min", a, axis, keepdims, initial, where), out)


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, out: Array = None, keepdims: bool = False) -> Array:
    return delivered(largest(a, axis, None, keepdims) - smallest(a, axis, None, keepdims), out)


@implements(np.any, method="any")
def any_true(a: Array, axis: Any = None, out: Array = None, keepdims: bool = False, *, where: Array = None) -> Array:
    return delivered(_reduced("any", np.asarray(a, np.bool_), axis, keepdims, where, False), out)


@implements(np.all, method="all")
def all_true(a: Array, axis: Any = None, out: Array = None, keepdims: bool = False, *, where: Array = None) -> Array:
    return delivered(_reduced("all", np.asarray(a, np.bool_), axis, keepdims, where, True), out)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return total(np.asarray(a, np.bool_), axis, keepdims=keepdims)


def population(a: Array, axis: Any, keepdims: bool, where: Array) -> Array:
    """How many elements each result of a reduction is made from, as a number that does not change its dtype."""
    if where is None:
        return math.prod(picked(a.shape, some_axes(axis, a.ndim)))
    return total(as_mask(where, a.shape), axis, keepdims=keepdims).astype(np.finfo(inexact(a.dtype)).dtype)


@implements(np.mean, method="mean")
def mean(
    a: Array, axis: Any = None, dtype: Any = None, out: Array = None, keepdims: bool = False, *, where: Array = None
) -> Array:
    a = np.asarray(a)
    a = np.asarray(a, inexact(a.dtype) if dtype is None else dtype)
    result = _reduced("sum", a, axis, keepdims, where, 0) / population(a, axis, keepdims, where)
    return delivered(result if dtype is None else np.asarray(result, dtype), out)


def _position(largest: bool, a: Array, axis: int | None, out: Array, keepdims: bool) -> Array:
    """Of the first extreme, or of the first NaN."""
    rows, along = flat_or_along(a, axis)
    require_ordered(rows)
    count = rows.shape[along]
    if count == 0:
        raise ValueError(f"attempt to get {'argmax' if largest else 'argmin'} of an empty sequence")
    if out is not None:
        require_cast(out.dtype, np.dtype(np.intp), "safe")

    def element(*indices: int) -> int:
        position, best = 0, at(rows, *inserted(indices, along, 0))
        for k in range(1, count):
            value = at(rows, *inserted(indices, along, k))
            if not (value <= best if largest else value >= best) and not np.isnan(best):
                position, best = k, value
        return position

    result = generate(removed(rows.shape, along), np.intp, element)
    if known(keepdims):
        result = np.reshape(result, kept_shape(np.shape(a), reduced_axes(axis, np.ndim(a))))
    return delivered(result, out)


@implements(np.argmax, method="argmax")
def argmax(a: Array, axis: int | None = None, out: Array = None, *, keepdims: bool = False) -> Array:
    return _position(True, a, axis, out, keepdims)


@implements(np.argmin, method="argmin")
def argmin(a: Array, axis: int | None = None, out: Array = None, *, keepdims: bool = False) -> Array:
    return _position(False, a, axis, out, keepdims)


@implements(np.isclose)
def isclose(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    x, y = operand(a), operand(b) * 1.0
    close = ((np.abs(x - y) <= atol + rtol * np.abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(all_true(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> bool:
    x, y = np.asarray(a1), np.asarray(a2)
    if x.ndim != y.ndim or x.shape != y.shape:
        return False
    return bool(all_true(np.equal(x, y) | (np.isnan(x) & np.isnan(y)) if equal_nan else np.equal(x, y)))
