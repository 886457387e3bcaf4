"""Functions of the standard library and NumPy."""

from __future__ import annotations

import cmath
import contextlib
import itertools
import math
from typing import Any

import numpy as np

from tangential._general.leaves.following import chosen, constant, follows, lost, stands_for, with_hooks


@follows(math.hypot)
def hypot(length: float, *sides: Any) -> Any:
    return np.hypot.reduce([0.0, *sides]) if length else np.sqrt(np.sum(np.square(sides)))


@follows(math.dist)
def distance(_: float, first: Any, second: Any, /) -> Any:
    return math.hypot(*np.subtract(first, second))


@follows("math: fma")
def multiply_and_add(_: float, x: Any, y: Any, z: Any, /) -> Any:
    return x * y + z


@follows(math.modf, np.modf)
def parts(_: Any, x: Any, /) -> Any:
    return x, 0.0


@follows(math.frexp, np.frexp)
def mantissa(result: Any, x: Any, /) -> Any:
    return np.ldexp(x, -result[1]), 0.0


@follows(math.nextafter)
def next_after(_: float, x: Any, toward: Any, /) -> Any:
    return x


@follows("statistics: mean")
def mean(_: float, /, data: Any) -> Any:
    return np.mean(list(data))


@follows("statistics: variance")
def variance(_: float, /, data: Any) -> Any:
    return np.var(list(data), ddof=1)


@follows("statistics: pvariance")
def population_variance(_: float, /, data: Any) -> Any:
    return np.var(list(data))


@follows("statistics: stdev")
def deviation(_: float, /, data: Any) -> Any:
    return np.std(list(data), ddof=1)


@follows("statistics: pstdev")
def population_deviation(_: float, /, data: Any) -> Any:
    return np.std(list(data))


@follows(np.divmod)
def quotient_and_remainder(result: Any, x: Any, y: Any, /) -> Any:
    return 0.0, x - result[0] * np.asarray(y)


@follows(cmath.phase)
def phase(_: float, z: Any, /) -> Any:
    return np.angle(z)


@follows(cmath.polar)
def polar(_: Any, z: Any, /) -> Any:
    return abs(z), np.angle(z)


@follows(cmath.rect)
def rectangular(_: complex, radius: Any, angle: Any, /) -> Any:
    return radius * np.exp(1j * angle)


@follows("numpy._core.umath: clip")
def clip(_: Any, x: Any, low: Any, high: Any, /, out: None = None) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _by_method(value: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if (method := getattr(value, name, None)) is not None:
        with contextlib.suppress(TypeError):  # its class takes other arguments
            return method(*arguments, **keywords)
    return _as_array(value, name, *arguments, **keywords)


def _as_array(value: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    converter = np._core._multiarray_umath._array_converter(value)  # type: ignore[attr-defined]
    result = getattr(converter.as_arrays(subok=False)[0], name)(*arguments, **keywords)
    return converter.wrap(result, to_scalar=False)


# These were Python until NumPy 2.6.
stands_for("numpy._core._multiarray_umath: _wrapfunc")(_by_method)
stands_for("numpy._core._multiarray_umath: _wrapit")(_as_array)


@follows("numpy._core._multiarray_umath: _unwrap")
def unwrapped(_: Any, angles: Any, discontinuity: Any, period: Any, /, **options: Any) -> Any:
    return angles + lost("`unwrap` in its period", period)


@follows(np.vdot)
def conjugate_dot(_: Any, left: Any, right: Any, /) -> Any:
    return np.conjugate(np.ravel(left)) @ np.ravel(right)


@follows(np.vecdot)
def vector_dot(_: Any, left: Any, right: Any, /, *, axis: int = -1) -> Any:
    return np.sum(np.conjugate(np.moveaxis(left, axis, -1)) * np.moveaxis(right, axis, -1), -1)


@follows("numpy: matvec")
def matrix_by_vector(_: Any, matrix: Any, vector: Any, /) -> Any:
    return np.matmul(matrix, np.asarray(vector)[..., None])


@follows("numpy: vecmat")
def vector_by_matrix(_: Any, vector: Any, matrix: Any, /) -> Any:
    return np.conjugate(vector)[..., None, :] @ matrix


@follows(np.inner)
def inner(_: Any, left: Any, right: Any, /) -> Any:
    return np.tensordot(left, right, (-1, -1)) if np.ndim(left) and np.ndim(right) else np.multiply(left, right)


@follows(np.ndarray.trace)
def trace(
    _: Any, array: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Any:
    return array.diagonal(offset, axis1, axis2).sum(-1)


@follows(np.arange)
def evenly(result: Any, /, start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, **_: Any) -> Any:
    return (0 if stop is None else start) + (1 if step is None else step) * np.arange(len(result))


@follows("numpy._core.multiarray: interp interp_complex")
def interpolate(_: Any, x: Any, knots: Any, samples: Any, left: Any = None, right: Any = None) -> Any:
    x, knots, samples = np.asarray(x), np.asarray(knots), np.asarray(samples)
    at = np.clip(np.searchsorted(knots, x, "right") - 1, 0, max(len(knots) - 2, 0))
    after = np.minimum(at + 1, len(knots) - 1)
    width = np.where(constant(knots[after]) > constant(knots[at]), knots[after] - knots[at], np.inf)
    inside = samples[at] + (samples[after] - samples[at]) * ((x - knots[at]) / width)
    below, above = chosen(np.array([constant(x) < constant(knots[0]), constant(x) > constant(knots[-1])]), x)
    ends = samples[0] if left is None else left, samples[-1] if right is None else right
    return np.where(below, ends[0], np.where(above, ends[1], inside))


@with_hooks
def sum_of_products(left: Any, right: Any) -> Any:
    """`np.dot` of objects."""
    if not np.ndim(left) or not np.ndim(right):
        return np.multiply(left, right)
    return np.sum(left * right, -1) if np.ndim(right) == 1 else np.sum(left[..., None] * right, -2)


@with_hooks
def accumulated(ufunc: Any, array: Any, axis: int) -> Any:
    rows = np.moveaxis(array, axis, 0).copy()
    if ufunc not in (np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp):
        return np.moveaxis(np.array(list(itertools.accumulate(rows, ufunc))), 0, axis)
    for level in range(len(rows).bit_length()):
        rows[2**level :] = ufunc(rows[: -(2**level)], rows[2**level :])
    return np.moveaxis(rows, 0, axis)


@with_hooks
def reduced_by_parts(ufunc: Any, array: Any, starts: Any, axis: int) -> Any:
    rows = np.moveaxis(array, axis, 0)
    lengths = np.maximum(np.diff(starts, append=len(rows)), 1)
    if ufunc is not np.add:
        return np.stack([ufunc.reduce(rows[start : start + length]) for start, length in zip(starts, lengths)], axis)
    parts, places = ranges(starts, lengths)
    return np.moveaxis(summed(parts, rows[places], len(starts)), 0, axis)


@with_hooks
def applied_at(ufunc: Any, array: Any, index: Any, *amounts: Any) -> None:
    places = np.arange(array.size).reshape(array.shape)[index]
    for place, *others in zip(np.ravel(places), *(np.broadcast_to(each, places.shape).ravel() for each in amounts)):
        array.flat[place] = ufunc(array.flat[place], *others)


def ranges(starts: Any, lengths: Any) -> tuple[Any, Any]:
    """For each place in each of the ranges: which range that is, and the place."""
    parts = np.repeat(np.arange(len(starts)), lengths)
    return parts, np.arange(len(parts)) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def summed(places: Any, terms: Any, size: int) -> Any:
    totals = np.zeros((size, *terms.shape[1:]), terms.dtype)
    np.add.at(totals, places, terms)
    return totals
