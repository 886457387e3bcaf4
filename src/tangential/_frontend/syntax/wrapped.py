"""Calls through `functools.lru_cache` and `numba.njit`. The function inside is compiled where that changes nothing."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from tangential._frontend.boundary import callbacks, worlds
from tangential._frontend.machine import flow, patterns
from tangential._frontend.machine.new_containers import new_dict
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.syntax.binding import Mismatch, bind, definition_of
from tangential._frontend.values.queries import parts_of, with_parts
from tangential._frontend.values.stand_ins import SEALED, Array, Keywords, Reference, Scalar
from tangential._intrinsics.registry import native
from tangential._ir.nodes import Operation
from tangential._library.python import standard_modules
from tangential._source.origins import inner_function, module_of
from tangential._source.syntax_trees import SourceError


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    def run() -> Any:
        return calls.call(trace, trace.inputs.constant(inner_function(function)), arguments, keywords)

    if not hasattr(function, "cache_parameters"):
        with trace.at(in_numba=True):
            return run()
    if function.cache_parameters()["maxsize"] == 0:
        return run()
    site = trace.site("cached")
    if trace.plan.has(Decision.REFUSED, site):
        return _sealed(_call_back(trace, function, arguments, keywords, trace.plan.sites(Decision.REFUSED)[site]))
    ending, has_effects = _run_watched(trace, lambda: _call_cached(trace, function, site, arguments, keywords))
    if ending.falls and has_effects:
        like = patterns.Merger(trace, site, None, by_value=False).confine(ending.result)
        trace.plan.retrace(Decision.REFUSED, site, detail=like)
    return _sealed(flow.proceed(trace, ending))


class _Outermost(NamedTuple):
    site: object
    given: dict[Any, Any]  # by position or name
    results: Any  # a dict, if the function comes back to itself


def _call_cached(trace: Trace, function: Any, site: object, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """A recursion would take exponential time without its cache, so it gets one that lasts as long as it does."""
    inner = trace.inputs.constant(inner_function(function))
    given = _by_parameter(trace, inner, arguments, keywords)
    if (outermost := trace.here.caches.get(cache := (function, trace.here.depth))) is None:
        results = new_dict(trace, {}) if trace.plan.has(Decision.REMEMBERED, site) else None
        with trace.at(caches={**trace.here.caches, cache: _Outermost(site, given, results)}):
            return calls.call(trace, inner, arguments, keywords)
    trace.plan.retrace(Decision.REMEMBERED, outermost.site)
    are_passed_on = tuple(_is_passed_on(value, outermost.given.get(name)) for name, value in given.items())
    form = trace.plan.path(tuple(given), are_passed_on)
    key = form, *(value for value, is_passed_on in zip(given.values(), are_passed_on) if not is_passed_on)
    named = trace.store.new_object(dict, dict(keywords), None)
    return calls.call(trace, standard_modules.remembered, (outermost.results, key, inner, arguments, named))


def _by_parameter(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> dict[Any, Any]:
    """So that every call has a key of one shape."""
    if isinstance(function, FunctionType) and not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        with contextlib.suppress(Mismatch, SourceError):
            return bind(trace, function, definition_of(function), arguments, keywords)
    return dict([*enumerate(arguments), *keywords.items()])


def _is_passed_on(value: Any, first: Any) -> bool:
    """As an object or a parameter is, which then need not be in the key."""
    if isinstance(value, Scalar) and isinstance(first, Scalar):
        return value.dtype.kind in "fc" and value.parts == first.parts
    if isinstance(value, Reference) and isinstance(first, Reference):
        return value.pointer is first.pointer
    return value is first and not isinstance(value, int | str | tuple | None)


@native(standard_modules.noting_effects)
def _noting_effects(trace: Trace, function: Any, arguments: Any, keywords: Any) -> Any:
    ending, has_effects = _run_watched(trace, lambda: calls.call(trace, function, arguments, dict(keywords.fields)))
    return flow.proceed(trace, ending), has_effects


def _run_watched(trace: Trace, body: Callable[[], Any]) -> tuple[Any, bool]:
    """How it ends, and whether it has effects."""
    region, writes = trace.builder.region, _outside_writes(trace)
    mark = len(region.operations)
    ending = flow.run(trace, body)
    return ending, _outside_writes(trace) != writes or any(map(_has_effects, region.operations[mark:]))


def _outside_writes(trace: Trace) -> int:
    return trace.store.outside_changes + trace.buffers.outside_writes


def _has_effects(operation: Operation) -> bool:
    inner = (each for region in operation.regions for each in region.walk())
    return any(each.has_foreign_effects for each in (operation, *inner))


def _call_back(trace: Trace, function: Any, arguments: Any, keywords: Keywords, like: Any) -> Any:
    """A function that draws, prints or counts does so only when the cache misses, so the real cache has to run."""
    name = function.__name__
    message = f"cannot differentiate `{name}`, which has effects and a cache, and so runs in Python"
    diagnostic = trace.error("opaque-call", message, "take its cache off, or move its effects out of it")
    options: dict[str, Any] = {"world": worlds.of_module(module_of(function.__wrapped__)), "diagnostic": diagnostic}
    return callbacks.call_back(trace, function, arguments, keywords, description=f"`{name}`", like=like, **options)


def _sealed(result: Any) -> Any:
    """In Python a write to an array that a cache has returned would change what it returns next."""
    if isinstance(result, Array) and result.pointer.operation is not None:
        return Array(result.pointer, result.offset, result.shape, result.steps, result.dtype, result.flags | SEALED)
    return with_parts(result, map(_sealed, parts_of(result) or ())) if isinstance(result, tuple) else result
