"""Ordering, searching and counting. The order is a constant, and derivatives follow the elements to their places."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, call_python, generate, implements, implements_member, known, put, refuse
from tangential._library.numpy.axes import (
    delivered,
    flat_or_along,
    for_each,
    inexact,
    inserted,
    removed,
    replaced,
    safely,
)
from tangential._library.numpy.matrices import detached
from tangential._library.numpy.reductions import require_ordered

# Up to this length, an insertion sort costs less than a call of NumPy's.
_LONGEST_NATIVE_SORT = 48


def precedes(x: Any, y: Any) -> Any:
    """NaN comes last."""
    return x < y or (np.isnan(y) and not np.isnan(x))


def _keys(a: Array) -> Array:
    require_ordered(a)
    return detached(a) if a.dtype.kind == "f" else a


def _order_by_numpy(keys: Array, axis: int, stable: bool) -> Array:
    return np.argsort(keys, axis, stable=stable)


def order_of(a: Array, axis: int, stable: bool = False) -> Array:
    require_ordered(a)
    order, count = np.empty(a.shape, np.intp), a.shape[axis]
    if count > _LONGEST_NATIVE_SORT:
        return call_python(_order_by_numpy, _keys(a), axis, stable, like=order)

    def sort_lane(*lane: int) -> None:
        for k in range(count):
            key, hole = at(a, *inserted(lane, axis, k)), k
            while hole > 0:
                other = at(order, *inserted(lane, axis, hole - 1))
                if not precedes(key, at(a, *inserted(lane, axis, other))):
                    break
                put(order, other, *inserted(lane, axis, hole))
                hole -= 1
            put(order, k, *inserted(lane, axis, hole))

    for_each(removed(a.shape, axis), sort_lane)
    return order


def _arranged(a: Array, order: Array, axis: int) -> Array:
    return generate(a.shape, a.dtype, lambda *place: at(a, *replaced(place, axis, at(order, *place))))


@implements(np.argsort, method="argsort")
def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got '{kind}')")
    a, axis = flat_or_along(a, axis)
    return order_of(a, axis, bool(stable) or kind in ("mergesort", "stable"))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    a, axis = flat_or_along(a, axis, strictly=True)
    return _arranged(a, argsort(a, axis, kind, stable=stable), axis)


@implements_member(np.ndarray, "sort")
def sort_in_place(a: Array, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    a[...] = sort(a, axis, kind, stable=stable)


@implements(np.argpartition, method="argpartition")
def argpartition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    a, axis = flat_or_along(a, axis)
    return call_python(np.argpartition, _keys(a), np.asarray(kth), axis, like=np.empty(a.shape, np.intp))


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    a, axis = flat_or_along(a, axis, strictly=True)
    return _arranged(a, argpartition(a, kth, axis), axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    columns = tuple([_keys(np.asarray(keys[k])) for k in range(known(len(keys)))])
    return call_python(np.lexsort, columns, axis, like=np.empty(columns[0].shape, np.intp))


def insertion_point(line: Array, value: Any, right: bool) -> int:
    low, high = 0, len(line)
    while low < high:
        middle = (low + high) >> 1
        if not precedes(value, at(line, middle)) if right else precedes(at(line, middle), value):
            low = middle + 1
        else:
            high = middle
    return low


def require_line(a: Array) -> None:
    if a.ndim != 1:
        raise ValueError(f"object too {'deep' if a.ndim else 'small depth'} for desired array")


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Array, v: Array, side: str = "left", sorter: Array = None) -> Array:
    line, values = np.asarray(a), np.asarray(v)
    require_line(line)
    require_ordered(line)
    require_ordered(values)
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got '{side}')")
    if sorter is not None:
        order = np.asarray(sorter)
        if order.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if order.shape != line.shape or np.any((order < 0) | (order >= len(line))):
            raise ValueError("sorter must have the size of the array, and indices in its range")
        line = line[order]
    right = side == "right"
    return delivered(generate(values.shape, np.intp, lambda *place: insertion_point(line, at(values, *place), right)))


@implements(np.digitize)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    edges = np.asarray(bins)
    side = "left" if known(right) else "right"
    if np.all(edges[1:] >= edges[:-1]):
        return searchsorted(edges, x, side)
    if not np.all(edges[1:] <= edges[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(edges) - searchsorted(edges[::-1], x, side)


@implements(np.isin)
def isin(element: Array, test_elements: Array, assume_unique: bool = False, invert: bool = False) -> Array:
    values, pool = np.asarray(element), sort(test_elements, None)

    def is_found(*place: int) -> Any:
        value = at(values, *place)
        position = insertion_point(pool, value, False)
        return (position < len(pool) and bool(at(pool, position) <= value)) != invert

    return generate(values.shape, np.bool_, is_found)


@implements(np.unique)
def unique(ar: Array, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    line = np.ravel(ar)
    order = order_of(line, 0, True)
    ordered = _arranged(line, order, 0)
    is_first = generate(line.shape, np.bool_, lambda i: i == 0 or bool(precedes(at(ordered, i - 1), at(ordered, i))))
    starts = np.flatnonzero(is_first)
    results: tuple[Array, ...] = (ordered[starts],)
    if known(return_index):
        results += (order[starts],)
    if known(return_inverse):
        inverse = np.empty(len(line), np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        results += (np.reshape(inverse, np.shape(ar)),)
    if known(return_counts):
        results += (np.diff(starts, append=len(line)),)
    return results if len(results) > 1 else results[0]


@implements(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    bins = np.asarray(x)
    require_line(bins)
    if bins.dtype.kind not in "iub":
        raise TypeError(f"Cannot cast array data from {bins.dtype!r} to dtype('int64') according to the rule 'safe'")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError("The weights and list don't have the same length.")
    lowest, highest = 0, -1
    for k in range(len(bins)):
        lowest, highest = min(lowest, int(at(bins, k))), max(highest, int(at(bins, k)))
    if lowest < 0:
        raise ValueError("'list' argument must have no negative elements")
    length = max(int(minlength), highest + 1)
    amounts = np.broadcast_to(1, bins.shape) if weights is None else safely(weights, np.float64)
    totals = np.zeros(length, amounts.dtype)
    for k in range(len(bins)):
        slot = int(at(bins, k))
        put(totals, at(totals, slot) + at(amounts, k), slot)
    return totals


def _bin_edges(values: Array, bins: Any, limits: Any) -> Array:
    if isinstance(bins, str):
        refuse("choosing a histogram's bins by name is not supported", "pass their number or their edges")
    if np.ndim(bins) > 0:
        edges = np.asarray(bins)
        require_line(edges)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    dtype = inexact(values.dtype)
    if limits is not None:
        low, high = limits[0] * 1.0, limits[1] * 1.0
        dtype = np.result_type(values, low, high)
    elif len(values) > 0:
        low, high = dtype.type(np.min(values)), dtype.type(np.max(values))
    else:
        low, high = dtype.type(0), dtype.type(1)
    if not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("the range of a histogram must be finite and increasing")
    margin = 0.0 if low < high else 0.5
    edges = np.linspace(low - margin, high + margin, bins + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {bins} finite-sized bins.")
    return edges


@implements(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Array = None
) -> tuple[Array, Array]:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    values = np.ravel(a)
    edges = _bin_edges(values, bins, range)
    # The last bin is closed on both sides, and the slot before the first collects what lies outside.
    slots = searchsorted(edges[:-1], values, "right")
    slots = np.where(np.all(values[:, None] <= edges[-1:], 1), slots, 0)
    amounts = np.broadcast_to(1, values.shape) if weights is None else np.ravel(weights)
    if amounts.dtype.kind == "b":
        refuse("a histogram's weights cannot be bools", "convert them to int")
    least = np.float64 if amounts.dtype.kind in "fc" else amounts
    totals = np.zeros(max(len(edges), 1), np.result_type(amounts, least))
    np.add.at(totals, slots, amounts)
    counts = totals[1:].astype(amounts.dtype)
    if known(density):
        return counts / np.asarray(np.diff(edges), np.float64) / np.sum(counts), edges
    return counts, edges
