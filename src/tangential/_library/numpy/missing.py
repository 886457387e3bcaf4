"""The reductions that pass over NaN. Their quantiles are with the others, in `quantiles`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, implements, known
from tangential._library.numpy import cumulative, reductions, statistics
from tangential._library.numpy.axes import as_mask, delivered, require_cast


def _filled(a: Array, value: Any) -> Array:
    a = np.asarray(a)
    return np.where(np.isnan(a), a.dtype.type(value), a) if a.dtype.kind in "fc" else a


def _present(a: Array, where: Array) -> Array:
    present = ~np.isnan(np.asarray(a))
    return present if where is None else present & as_mask(where, np.shape(a))


def _with_neutral(reduction: Callable[..., Array], neutral: int) -> Callable[..., Array]:
    def function(a: Array, *arguments: Any, **keywords: Any) -> Array:
        return reduction(_filled(a, neutral), *arguments, **keywords)

    return function


implements(np.nansum)(_with_neutral(reductions.total, 0))
implements(np.nanprod)(_with_neutral(reductions.product, 1))
implements(np.nancumsum)(_with_neutral(cumulative.cumsum, 0))
implements(np.nancumprod)(_with_neutral(cumulative.cumprod, 1))


def _extreme(reduction: Callable[..., Array], worst: float) -> Callable[..., Array]:
    def function(
        a: Array, axis: Any = None, out: Array = None, keepdims: bool = False, initial: Any = None, where: Array = None
    ) -> Array:
        start = None if initial is None else _filled(initial, worst)
        result = reduction(_filled(a, worst), axis, None, keepdims, start, where)
        if result.dtype.kind == "f":
            is_found = np.any(_present(a, where), axis, keepdims=keepdims)
            result = np.where(is_found if initial is None else is_found | ~np.isnan(initial), result, math.nan)
        return delivered(result, out)

    return function


implements(np.nanmax)(_extreme(reductions.largest, -math.inf))
implements(np.nanmin)(_extreme(reductions.smallest, math.inf))


def _position(reduction: Callable[..., Array], worst: float) -> Callable[..., Array]:
    def function(a: Array, axis: int | None = None, out: Array = None, *, keepdims: bool = False) -> Array:
        if not np.all(np.any(_present(a, None), axis)):
            raise ValueError("All-NaN slice encountered")
        return reduction(_filled(a, worst), axis, out, keepdims=keepdims)

    return function


implements(np.nanargmax)(_position(reductions.argmax, -math.inf))
implements(np.nanargmin)(_position(reductions.argmin, math.inf))


@implements(np.nanmean)
def nanmean(
    a: Array, axis: Any = None, dtype: Any = None, out: Array = None, keepdims: bool = False, *, where: Array = None
) -> Array:
    if dtype is not None and np.dtype(dtype).kind not in "fc" and np.asarray(a).dtype.kind in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    return reductions.mean(a, axis, dtype, out, keepdims, where=_present(a, where))


def _spread(finish: Callable[[Array], Array]) -> Callable[..., Array]:
    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Array = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array = None,
    ) -> Array:
        present = _present(a, where)
        variance = statistics.var(a, axis, dtype, None, ddof, keepdims, where=present)
        if np.asarray(a).dtype.kind in "fc":
            variance = np.where(np.sum(present, axis, keepdims=keepdims) > ddof, variance, math.nan)
        return delivered(finish(variance), out)

    return function


implements(np.nanvar)(_spread(np.asarray))
implements(np.nanstd)(_spread(np.sqrt))


@implements(np.nan_to_num)
def nan_to_num(x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    result = np.array(x, copy=known(copy))
    if result.dtype.kind in "fc":
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            for given in (nan, posinf, neginf):
                require_cast(np.result_type(0 if given is None else given), part.dtype, "same_kind")
            largest = np.finfo(part.dtype).max
            limits = np.where(part > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
            part[...] = np.where(np.isnan(part), nan, np.where(np.isinf(part), limits, part))
    return delivered(result)
