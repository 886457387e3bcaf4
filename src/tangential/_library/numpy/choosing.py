"""Choosing among values, limiting and rounding them, and mapping a function over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._findings import MOST_STEPPED_DIGITS
from tangential._intrinsics import Array, at, implements, implements_member, known, known_length, put, refuse
from tangential._library.numpy.axes import delivered, for_each, one_axis, operand, removed, require_cast, since
from tangential._library.numpy.matrices import with_derivative_of
from tangential._library.numpy.reductions import worst
from tangential._library.python.prelude import cut_like


@implements(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, out: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    result = np.asarray(a)
    if result.dtype.kind in "iu":
        # One of Python's ints may lie beyond the dtype, on the side where it has no effect.
        least, most = worst("max", result.dtype), worst("min", result.dtype)
        low = least if type(low) is int and low < least else low
        high = most if type(high) is int and most < 2**63 and high > most else high
    if low is None and high is None:
        result = np.positive(result)
    result = result if low is None else np.maximum(result, low)
    result = result if high is None else np.minimum(result, high)
    if out is not None:
        require_cast(result.dtype, out.dtype, "same_kind")
    return delivered(result, out)


@implements_member(np.ndarray, "clip")
def clip_method(a: Array, min: Array = None, max: Array = None, out: Array = None) -> Array:
    return clip(a, min, max, out)


@implements(np.round, np.around, method="round")
def rounded(a: Array, decimals: int = 0, out: Array = None) -> Array:
    a = np.asarray(a)
    if a.dtype.kind == "b":
        refuse("rounding bools gives float16, which is not supported", "convert them to float")
    scale = 10.0 ** abs(decimals)
    if a.dtype.kind in "fc":
        if out is not None:
            require_cast(a.dtype, out.dtype, "same_kind")
        result = np.asarray(np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale)
        return delivered(with_derivative_of(a, result) if decimals > MOST_STEPPED_DIGITS else result, out)
    if out is not None and decimals < 0:
        require_cast(np.dtype(np.float64), out.dtype, "same_kind")
    return delivered(a.copy() if decimals >= 0 else np.asarray(np.rint(a / scale) * scale, a.dtype), out)


@implements(*since("fix"))
def fix(x: Array, out: Array = None) -> Array:
    return np.trunc(x) if out is None else np.trunc(x, out=out)


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    count = known(len(condlist))
    if count != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if count == 0:
        raise ValueError("select with an empty condition list is not possible")
    choices = tuple([operand(choicelist[k]) for k in range(count)])
    result = np.asarray(default, np.result_type(*choices, operand(default)))
    for k in tuple(range(count))[::-1]:
        if np.asarray(condlist[k]).dtype.kind != "b":
            raise TypeError(f"invalid entry {k} in condlist: should be boolean ndarray")
        result = np.where(condlist[k], choices[k], result)
    return result


@implements(np.choose, method="choose")
def choose(a: Array, choices: Any, out: Array = None, mode: str = "raise") -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got '{mode}')")
    count, picks = known(len(choices)), np.asarray(a)
    require_cast(picks.dtype, np.dtype(np.intp), "safe")
    if mode == "raise" and np.any((picks < 0) | (picks >= count)):
        raise ValueError("invalid entry in choice array")
    picks = picks % count if mode == "wrap" else clip(picks, 0, count - 1)
    return delivered(select([picks == k for k in range(count)], choices, False), out)


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *arguments: Any, **keywords: Any) -> Array:
    x = np.asarray(x)
    if np.isscalar(condlist) or (x.ndim > 0 and np.ndim(condlist[0]) == 0):
        condlist = [condlist]
    masks = tuple([np.asarray(condlist[k], np.bool_) for k in range(known(len(condlist)))])
    if known(len(funclist)) == len(masks) + 1:
        masks += (np.asarray(~np.any(np.stack(masks), 0)),)
    elif len(funclist) != len(masks):
        raise ValueError(f"with {len(masks)} condition(s), either that many functions or one more are expected")
    result = np.zeros(x.shape, x.dtype)
    for mask, piece in zip(masks, funclist):
        if not callable(piece):
            result[mask] = piece
        elif np.any(mask):
            result[mask] = piece(x[mask], *arguments, **keywords)
    return result


def _like_first(value: Any, first: Any) -> Any:
    """NumPy casts every result to the first one's class. If that is a float on other paths, the array holds floats."""
    return cut_like(value, first) if np.asarray(first).dtype.kind == "f" else value


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Array], axis: int, arr: Array, *arguments: Any, **keywords: Any) -> Array:
    array = np.asarray(arr)
    axis = one_axis(axis, array.ndim)
    rows, outer = np.moveaxis(array, axis, -1), removed(array.shape, axis)
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    given = func1d(rows[(0,) * len(outer)], *arguments, **keywords)
    first = np.asarray(given)
    result = np.empty(outer + first.shape, first.dtype)
    result[(0,) * len(outer)] = first

    def visit(*place: int) -> None:
        if sum(place) > 0:
            result[place] = _like_first(func1d(rows[place], *arguments, **keywords), given)

    for_each(outer, visit)
    return np.moveaxis(result, tuple(range(len(outer), result.ndim)), tuple(range(axis, axis + first.ndim)))


def _mapped(function: Callable[..., Any], otypes: Any, arguments: tuple[Array, ...]) -> Array:
    arrays = np.broadcast_arrays(*arguments)
    shape = arrays[0].shape
    if otypes is not None:
        first = np.dtype(otypes[0]).type(0)
    elif 0 in shape:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    else:
        # NumPy makes this extra call too.
        first = function(*[at(array, *(0,) * len(shape)) for array in arrays])
    dtype = np.asarray(first).dtype
    result = np.empty(shape, dtype)

    def visit(*place: int) -> None:
        # An array's elements become Python's numbers, but one of NumPy's scalars stays as it is.
        value = function(*[x if isinstance(x, np.generic) else at(a, *place).item() for x, a in zip(arguments, arrays)])
        if not np.isscalar(value):
            refuse("`np.vectorize` is supported for a function that returns one number", "write a loop")
        put(result, dtype.type(_like_first(value, first)), *place)

    for_each(shape, visit)
    return result


@implements(np.vectorize)
def vectorize(pyfunc: Callable[..., Any], otypes: Any = None) -> Callable[..., Array]:
    return lambda *arguments: _mapped(pyfunc, otypes, arguments)


@implements_member(np.vectorize, "__call__")
def call_vectorized(self: Any, *arguments: Array) -> Array:
    if self.signature is not None or known_length(self.excluded) > 0 or known(self.cache):
        refuse("`np.vectorize` is not supported with `signature`, `excluded` or `cache`", "write a loop")
    return _mapped(self.pyfunc, self.otypes, arguments)
