"""The methods of ufuncs, and the methods of arrays that are made of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core import _methods  # type: ignore[attr-defined]

from tangential._general.leaves import compiled, elementwise
from tangential._general.leaves.marking import ARRAYS, following, note_zeros, rounded_to
from tangential._general.leaves.numbers import as_numbers, has_objects, overrides
from tangential._general.running.calls import callee, unknown
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.table import leaf, method
from tangential._general.state.run import Run
from tangential._general.state.shadows import is_inexact, plain
from tangential._general.state.tape import may_have_nan, scaled

_NOTHING: Any = object()


def _others(x: np.ndarray, _: Any, total: Callable[..., Any], product: Callable[..., Any]) -> np.ndarray:
    """The product of all the other elements."""
    is_zero = x == 0
    nonzero = np.where(is_zero, 1.0, x)
    return np.where(total(is_zero) - is_zero > 0, 0.0, product(nonzero) / nonzero)


def _shares(x: np.ndarray, result: Any, total: Callable[..., Any], _: Any) -> np.ndarray:
    return (x == result) / np.maximum(total(x == result), 1)


def _sole_winners(x: np.ndarray, extremes: np.ndarray) -> np.ndarray | None:
    """The shares, where there is no tie to count."""
    wins = x == extremes
    return wins if np.count_nonzero(wins) == extremes.size and not may_have_nan(extremes) else None


_WEIGHTS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda *_: 1.0,
    np.multiply: _others,
    np.logaddexp: lambda x, result, *_: np.exp(x - result),
    np.hypot: lambda x, result, *_: np.where(result == 0, 0.0, x / result),
    **dict.fromkeys((np.maximum, np.minimum, np.fmax, np.fmin), _shares),
}


def _numbers(array: Any, dtype: Any) -> Any:
    return elementwise.as_objects(array) if dtype is not None and np.dtype(dtype) == object else as_numbers(array)


def _into(out: Any, result: Any) -> Any:
    if (out := out[0] if isinstance(out, tuple) else out) is None:
        return result
    callee(np.copyto)(out, result, "unsafe")
    return out


@method(np.ufunc, "reduce")
def reduce(run: Run, function: Any, ufunc: np.ufunc, /, array: Any, *arguments: Any, **keywords: Any) -> Any:
    if overrides(array, "__array_ufunc__"):
        return function(ufunc, array, *arguments, **keywords)
    options = dict(zip(("axis", "dtype", "out", "keepdims", "initial", "where"), arguments)) | keywords
    options = {name: value for name, value in options.items() if value is not np._NoValue}  # type: ignore[attr-defined]
    array, out, initial = _numbers(array, options.get("dtype")), options.pop("out", None), options.get("initial")
    if has_objects(array) and (loop := elementwise.on_objects(ufunc)) and array.size and ufunc in _WEIGHTS:
        flat = array.ravel() if options.get("axis", 0) is None and not options.get("keepdims") else array
        options |= {} if flat is array else {"axis": 0}
        return _into(out, loop.reduce(flat, **options))
    if ufunc in (np.logical_and, np.logical_or):
        note_zeros(run, array)
        return _into(out, ufunc.reduce(array, **options))
    if ufunc not in _WEIGHTS and options.keys() <= {"axis"} and run.shadows.is_active(array):
        steps = HOOKS.accumulated(ufunc, array, axis := options.get("axis", 0))
        return _into(out, following(run, ufunc.reduce(array, axis), callee(steps.take)(-1, axis)))
    if ufunc in _WEIGHTS and run.shadows.is_active(initial) and "where" not in options and array.size:
        rest = reduce(run, function, ufunc, array, **{name: options[name] for name in options if name != "initial"})
        return _into(out, following(run, ufunc.reduce(array, **options), callee(ufunc)(rest, initial)))
    if ufunc not in _WEIGHTS or has_objects(array) or run.shadows.is_active(initial):
        return _into(out, unknown(run, function, ufunc, array, **options))
    port, result = run.shadows.port(array), ufunc.reduce(array, **options)
    if port is None or not is_inexact(result):
        return _into(out, result)
    x, where = np.asarray(array), np.array(options.get("where", True))
    axis = options.get("axis", 0) if x.ndim else None
    total = lambda terms: np.add.reduce(terms, axis, keepdims=True, where=where)  # noqa: E731
    weights: Any = 1.0
    shape = _kept_shape(x.shape, axis)
    nodes: Any = port.nodes
    is_choice = _WEIGHTS[ufunc] is _shares and type(nodes) is slice and initial is None and "where" not in options
    if is_choice and (wins := _sole_winners(x, np.asarray(result).reshape(shape))) is not None:
        if type(result) is np.float64:
            return _into(out, run.shadows.derive_scalar(result, nodes.start + int(wins.argmax()), 1.0))
        weights = wins
    elif ufunc is not np.add:
        start, kept = 1.0 if initial is None else initial, np.asarray(result).reshape(shape)
        product = lambda terms: np.multiply.reduce(terms, axis, keepdims=True, initial=start, where=where)  # noqa: E731
        with np.errstate(all="ignore"):
            counted = total if initial is None or ufunc is np.multiply else lambda ties: total(ties) + (kept == initial)
            weights = _WEIGHTS[ufunc](x, kept, counted, product)
        if _WEIGHTS[ufunc] is _shares and (type(port.nodes) is not slice or initial is not None):
            _note_choice(run, array, weights, initial)
    weights = weights if "where" not in options else np.where(where, weights, 0.0)

    def push(tangent: np.ndarray) -> Any:
        return total(scaled(weights, tangent)).reshape(np.shape(result))

    def pull(tangent: np.ndarray) -> list[Any]:
        return [scaled(weights.conjugate(), tangent.reshape(shape))]

    return _into(out, run.shadows.derive(result, [port], push, pull))


def _kept_shape(shape: tuple[int, ...], axis: Any) -> tuple[int, ...]:
    if axis is None:
        return (1,) * len(shape)
    axes = [each % len(shape) for each in np.asarray(axis).flat]
    return tuple(1 if at in axes else extent for at, extent in enumerate(shape))


def _note_choice(run: Run, array: Any, shares: np.ndarray, initial: Any) -> None:
    """A constant that wins may be a guard, as in `np.max([r, 1e-12])`."""
    winners = np.asarray(shares).nonzero() if shares.ndim else ()
    sizes, nodes = np.abs(np.asarray(array)[winners]), np.asarray(run.shadows.of(array))[winners]
    if ((nodes == 0) & (sizes <= 1e-4)).any() or (initial is not None and abs(initial) <= 1e-4):
        run.doubts.note("extreme")


@method(np.ufunc, "accumulate")
def accumulate(
    run: Run, function: Any, ufunc: Any, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    if overrides(array, "__array_ufunc__"):
        return function(ufunc, array, axis, dtype, out)
    array = _numbers(array, dtype)
    if has_objects(array) and (loop := elementwise.on_objects(ufunc)):
        return _into(out, loop.accumulate(array, axis))
    if (port := run.shadows.port(array)) is None:
        return _into(out, unknown(run, function, ufunc, array, axis, dtype))
    if ufunc is not np.add:
        return _into(out, following(run, ufunc.accumulate(array, axis, dtype), HOOKS.accumulated(ufunc, array, axis)))

    def pull(tangent: np.ndarray) -> list[Any]:
        return [np.flip(np.flip(tangent, axis).cumsum(axis), axis)]

    result = ufunc.accumulate(array, axis, dtype)
    return _into(
        out, run.shadows.derive(result, [port], lambda t: t.cumsum(axis), pull) if is_inexact(result) else result
    )


@method(np.ufunc, "outer")
def outer(run: Run, function: Any, ufunc: np.ufunc, left: Any, right: Any, /, **keywords: Any) -> Any:
    left, right = (callee(np.asanyarray)(each) for each in (left, right))
    return callee(ufunc)(left[(..., *(None,) * right.ndim)], right, **keywords)


@method(np.ufunc, "reduceat")
def reduce_at(run: Run, function: Any, ufunc: Any, /, array: Any, indices: Any, axis: int = 0, **keywords: Any) -> Any:
    if not run.shadows.is_active(array := as_numbers(array)):
        return unknown(run, function, ufunc, array, indices, axis, **keywords)
    out = keywords.pop("out", None)
    result = ufunc.reduceat(array, indices, axis, **keywords)
    return _into(out, following(run, result, HOOKS.reduced_by_parts(ufunc, array, np.asarray(indices), axis)))


def _scattered(run: Run, result: np.ndarray, start: Any, index: Any, amounts: Any, sign: float = 1.0) -> np.ndarray:
    """`result` is `start` with the amounts added at the index."""
    ports = [run.shadows.port(each) or run.tape.new_port(np.shape(each)) for each in (start, amounts)]
    places = np.arange(result.size).reshape(result.shape)[index]

    def push(first: np.ndarray, added: np.ndarray) -> np.ndarray:
        total = np.array(np.broadcast_to(first, result.shape), np.result_type(first, added), order="C")
        np.add.at(total.reshape(-1), np.ravel(places), np.broadcast_to(sign * added, np.shape(places)).ravel())
        return total

    return run.shadows.derive(result, ports, push, lambda tangent: [tangent, sign * tangent.reshape(-1)[places]])


@method(np.ufunc, "at")
def at(run: Run, function: Any, ufunc: np.ufunc, array: Any, index: Any, amounts: Any = _NOTHING, /) -> None:
    amounts = amounts if amounts is _NOTHING else as_numbers(amounts)
    is_active = run.shadows.is_active(array) or run.shadows.is_active(amounts)
    others = [amounts] * (amounts is not _NOTHING)
    if not is_active or not is_inexact(array):
        return unknown(run, function, ufunc, array, index, *others)
    if ufunc not in (np.add, np.subtract):
        return HOOKS.applied_at(ufunc, array, index, *others)
    ufunc.at(result := plain(array).copy(), index, amounts)
    callee(np.copyto)(array, _scattered(run, result, array, index, amounts, 1.0 if ufunc is np.add else -1.0))


@leaf(np.bincount)
def count_in_bins(run: Run, function: Any, x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    weights = None if weights is None else as_numbers(weights)
    result = function(x, weights, minlength)
    return _scattered(run, result, 0.0, np.asarray(x), weights) if run.shadows.is_active(weights) else result


@method(ARRAYS, "sum prod max min mean var std clip")
def by_numpys_python(run: Run, function: Any, array: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """These methods only call into Python."""
    name = function.__name__
    inner = getattr(_methods, f"_a{name}" if name in ("max", "min") else f"_{name}")
    return callee(inner)(callee(np.asanyarray)(array), *arguments, **keywords)


@method(ARRAYS, "cumsum cumprod")
def cumulative(run: Run, function: Any, array: Any, /, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    if not is_inexact(array) and not has_objects(array):
        return unknown(run, function, array, axis, dtype, out)
    if isinstance(array, np.ndarray) and type(array) is not np.ndarray and out is None:
        return following(run, function(array, axis, dtype), cumulative(run, function, plain(array), axis, dtype))
    flat = callee(array.ravel)() if axis is None or not array.ndim else array
    return callee((np.add if function.__name__ == "cumsum" else np.multiply).accumulate)(flat, axis or 0, dtype, out)


@method((*ARRAYS, complex, float), "conj conjugate")
def conjugate(run: Run, function: Any, value: Any, /) -> Any:
    if not np.iscomplexobj(value) and not has_objects(value):
        return following(run, result, value) if (result := function(value)) is not value else value
    return elementwise.apply(run, np.conjugate, [value], lambda: function(value))


@method((*ARRAYS, float), "round __round__ __int__ __floor__ __ceil__ __trunc__")
def rounded(run: Run, function: Any, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if run.shadows.loss_of(value) or has_objects(value):
        return unknown(run, function, value, *arguments, **keywords)
    out, digits = keywords.pop("out", (*arguments[1:], None)[0]), (*arguments, *keywords.values(), 0)[0]
    return _into(out, rounded_to(run, function(value, *arguments[:1], **keywords), value, digits))


@method((*ARRAYS, float), "is_integer")
def is_whole(run: Run, function: Any, value: Any, /) -> Any:
    if run.shadows.loss_of(value):
        return unknown(run, function, value)
    if (result := function(value)) and run.shadows.is_active(value):
        run.doubts.note_guard("whole")
    return result


@method((np.generic, float), "as_integer_ratio")
def as_ratio(run: Run, function: Any, value: Any, /) -> Any:
    """Two ints carry the whole number off, so the function is examined as for a fine rounding."""
    if run.shadows.is_active(value):
        run.doubts.note("rounding")
    return function(value)


@leaf(np.dot)
@method(np.ndarray, "dot")
def dot(run: Run, function: Any, /, a: Any, b: Any, out: Any = None) -> Any:
    if overrides(a, "__array_function__") or overrides(b, "__array_function__"):
        return function(a, b, out)
    a, b = as_numbers(a), as_numbers(b)
    if has_objects(a) or has_objects(b):
        return _into(out, HOOKS.sum_of_products(a, b))
    ranks = np.asarray(a).ndim, np.asarray(b).ndim
    if min(ranks) and ranks[1] > 2:
        return _into(out, compiled.compiled(run, np.dot, a, b))
    return _into(out, elementwise.apply(run, np.matmul if min(ranks) else np.multiply, [a, b], lambda: np.dot(a, b)))
