"""Running totals, differences and integrals along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, implements, known, put, refuse
from tangential._library.numpy.axes import (
    delivered,
    flat_or_along,
    for_each,
    inexact,
    one_axis,
    replaced,
    require_divisor,
    section,
    since,
    some_axes,
)
from tangential._library.numpy.creation import spread
from tangential._library.numpy.matrices import with_derivative_of
from tangential._library.numpy.reductions import accumulator


def accumulated(combine: Callable[[Any, Any], Any], a: Array, axis: int, dtype: np.dtype) -> Array:
    result = np.array(a, dtype)

    def visit(*previous: int) -> None:
        place = replaced(previous, axis, previous[axis] + 1)
        put(result, dtype.type(combine(at(result, *previous), at(result, *place))), *place)

    for_each(replaced(a.shape, axis, max(a.shape[axis] - 1, 0)), visit)
    return result


@implements(np.cumsum, method="cumsum")
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: Array = None) -> Array:
    a, axis = flat_or_along(a, axis)
    return delivered(accumulated(np.add, a, axis, accumulator(a.dtype, dtype, out)), out)


@implements(np.cumprod, method="cumprod")
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: Array = None) -> Array:
    a, axis = flat_or_along(a, axis)
    return delivered(accumulated(np.multiply, a, axis, accumulator(a.dtype, dtype, out)), out)


def edge(value: Array, a: Array, axis: int) -> Array:
    """What is joined to an array along an axis: a scalar stands for one layer."""
    value = np.asarray(value)
    return np.broadcast_to(value, replaced(a.shape, axis, 1)) if value.ndim == 0 else value


def _with_initial(running: Callable[..., Array], initial: int) -> Callable[..., Array]:
    def function(
        x: Array, /, *, axis: int | None = None, dtype: Any = None, out: Array = None, include_initial: bool = False
    ) -> Array:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        x, along = flat_or_along(x, axis)
        result = running(x, along, dtype)
        if known(include_initial):
            result = np.concatenate((edge(result.dtype.type(initial), x, along), result), along)
        return delivered(result, out)

    return function


implements(*since("cumulative_sum"))(_with_initial(cumsum, 0))
implements(*since("cumulative_prod"))(_with_initial(cumprod, 1))


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    a, n = np.asarray(a), known(n)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if a.ndim == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = one_axis(axis, a.ndim)
    if prepend is not None:
        a = np.concatenate((edge(prepend, a, axis), a), axis)
    if append is not None:
        a = np.concatenate((a, edge(append, a, axis)), axis)
    later, earlier = section(a, axis, 1, None), section(a, axis, None, -1)
    return diff(later != earlier if a.dtype.kind == "b" else later - earlier, n - 1, axis)


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    line = np.ravel(ary)
    parts = [part for part in (to_begin, line[1:] - line[:-1], to_end) if part is not None]
    return np.concatenate(parts, None, dtype=line.dtype)


def _parabola_weights(before: Any, after: Any, side: int) -> tuple[Any, Any, Any]:
    """What three samples count for in the slope at the first, the middle or the last, for a side of -1, 0 or 1."""
    span = before + after
    if side < 0:
        return -(2.0 * before + after) / (before * span), span / (before * after), -before / (after * span)
    if side > 0:
        return after / (before * span), -span / (before * after), (2.0 * after + before) / (after * span)
    return -after / (before * span), (after - before) / (before * after), before / (after * span)


def _slopes(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    count, is_step = f.shape[axis], np.ndim(spacing) == 0
    if count <= edge_order or count < (2 if edge_order == 1 else 3):
        error = ValueError if count <= edge_order else IndexError
        raise error("Shape of array too small to calculate a numerical gradient")
    if is_step:
        steps, is_even = np.broadcast_to(spacing, (count - 1,)), True
        if edge_order != 1:
            require_divisor(spacing)
    elif np.ndim(spacing) != 1 or len(spacing) != count:
        raise ValueError("distances must be scalars, or 1d with the length of the corresponding dimension")
    else:
        places = np.asarray(spacing)
        steps = diff(np.asarray(places, np.float64) if places.dtype.kind in "iu" else places)
        is_even = bool(np.all(steps == steps[0]))
    if steps.dtype.kind not in "fiu":
        refuse("`np.gradient` takes real distances here", "convert them to float")

    def slope_at(place: tuple[int, ...], j: int, side: int) -> Any:
        """At `j + side`, from the samples around `j`."""

        def sample(index: int) -> Any:
            return at(f, *replaced(place, axis, index))

        if edge_order == 1 and side:
            j += min(side, 0)
            return (sample(j + 1) - sample(j)) / (spacing if is_step else at(steps, j))
        before, after = (spacing * 1.0, spacing * 1.0) if is_step else (at(steps, j - 1), at(steps, j))
        low, middle, high = sample(j - 1), sample(j), sample(j + 1)
        if not is_even:
            a, b, c = _parabola_weights(before, after, side)
            return a * low + b * middle + c * high
        if side:
            a, b, c = (-1.5, 2.0, -0.5) if side < 0 else (0.5, -2.0, 1.5)
            slope = a / before * low + b / before * middle + c / before * high
        else:
            slope = (high - low) / (before + after)
        return slope if is_step else _for_uneven_steps(slope, before, after, low, middle, high, side)

    def element(*place: int) -> Any:
        # A loop is split at tests of this form, so that the ends do not slow the middle.
        if place[axis] < 1:
            return f.dtype.type(slope_at(place, 1, -1))
        if place[axis] < count - 1:
            return f.dtype.type(slope_at(place, place[axis], 0))
        return f.dtype.type(slope_at(place, count - 2, 1))

    return generate(f.shape, f.dtype, element)


def _for_uneven_steps(slope: Any, before: Any, after: Any, low: Any, middle: Any, high: Any, side: int) -> Any:
    """The slope for equal steps, with the derivatives that it has when they move apart."""
    a, b, c = _parabola_weights(before, after, side)
    general = a * low + b * middle + c * high
    return with_derivative_of(np.asarray(general), np.asarray(slope))[()] if np.isfinite(general) else slope


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    if f.dtype.kind == "b":
        refuse("`np.gradient` takes no bools here", "convert them to float")
    f, axes = np.asarray(f, inexact(f.dtype)), some_axes(axis, f.ndim)
    spacings = (1.0,) if len(varargs) == 0 else varargs
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    results = tuple([_slopes(f, spacing, along, known(edge_order)) for spacing, along in zip(spacings, axes)])
    return results[0] if len(results) == 1 else results


def widths(y: Array, x: Array, dx: Array, axis: int) -> Array:
    """Of the intervals between samples, ready to broadcast against them."""
    if x is None:
        return dx
    return spread(diff(x), axis, y.ndim) if np.ndim(x) == 1 else diff(x, 1, axis - y.ndim)


def trapezoids(y: Array, x: Array, dx: Array, axis: int) -> Array:
    return widths(y, x, dx, axis) * (section(y, axis, 1, None) + section(y, axis, None, -1)) / 2.0


@implements(np.trapezoid, *since("trapz"))
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = np.asarray(y)
    return np.sum(trapezoids(y, x, dx, one_axis(axis, y.ndim)), axis)


@implements(np.unwrap)
def unwrap(p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> Array:
    p = np.asarray(p)
    axis = one_axis(axis, p.ndim)
    jumps = diff(p, 1, axis)
    result = np.array(p, np.result_type(jumps, period))
    half = period // 2 if result.dtype.kind in "iu" else period / 2
    lowest = -half
    wrapped = (jumps - lowest) % period + lowest
    if result.dtype.kind not in "iu" or period % 2 == 0:
        # Half a turn keeps its direction.
        wrapped = np.where((wrapped == lowest) & (jumps > 0), wrapped + period, wrapped)
    turns = np.where(np.abs(jumps) < (period / 2 if discont is None else discont), 0, wrapped - jumps)
    section(result, axis, 1, None)[...] = section(p, axis, 1, None) + cumsum(turns, axis)
    return result
