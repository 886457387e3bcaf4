"""Calls through `functools.lru_cache` and `numba.njit`. The function inside is compiled where that changes nothing."""

from __future__ import annotations

from typing import Any

from tangential._frontend import callbacks, calls, flow, patterns, worlds
from tangential._frontend.natives import module_of
from tangential._frontend.tracing import Restart, Trace
from tangential._frontend.values import SEALED, Array, parts_of, with_parts
from tangential._ir.nodes import Operation


def inner_function(function: Any) -> Any:
    """The Python function inside one that only speeds it up, or None."""
    if type(function).__module__.startswith("numba."):
        return getattr(function, "py_func", None)
    return function.__wrapped__ if type(function).__name__ == "_lru_cache_wrapper" else None


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: calls.Keywords) -> Any:
    def run() -> Any:
        return calls.call(trace, trace.inputs.constant(inner_function(function)), arguments, keywords)

    if not hasattr(function, "cache_parameters"):
        outer, trace.in_numba = trace.in_numba, True
        try:
            return run()
        finally:
            trace.in_numba = outer
    if function.cache_parameters()["maxsize"] == 0:
        return run()
    site = trace.site("cached")
    if site in trace.hints.remembered:
        return _sealed(_call_back(trace, function, arguments, keywords, trace.hints.remembered[site]))
    region, writes = trace.builder.region, trace.outside_writes
    mark = len(region.operations)
    ending = flow.run(trace, run)
    if ending.falls and (trace.outside_writes != writes or any(map(_has_effects, region.operations[mark:]))):
        trace.hints.remembered[site] = patterns.Merger(trace, site, None, by_value=False).confine(ending.result)
        raise Restart
    return _sealed(flow.proceed(trace, ending))


def _has_effects(operation: Operation) -> bool:
    if operation.name == "callback":
        return not operation.attributes["pure"] and operation.attributes["description"] != "raise"
    return any(_has_effects(inner) for region in operation.regions for inner in region.operations)


def _call_back(trace: Trace, function: Any, arguments: Any, keywords: calls.Keywords, like: Any) -> Any:
    """A function that draws, prints or counts does so only when the cache misses, so the real cache has to run."""
    name = function.__name__
    message = f"cannot differentiate `{name}`, which has effects and a cache, and so runs in Python"
    diagnostic = trace.error("opaque-call", message, "take its cache off, or move its effects out of it")
    options: dict[str, Any] = {"world": worlds.of_module(module_of(function.__wrapped__)), "diagnostic": diagnostic}
    return callbacks.call_back(
        trace, function, arguments, keywords, description=f"`{name}`", pure=False, like=like, **options
    )


def _sealed(result: Any) -> Any:
    """In Python a write to an array that a cache has returned would change what it returns next."""
    if isinstance(result, Array) and result.pointer.operation is not None:
        return Array(result.pointer, result.offset, result.shape, result.steps, result.dtype, result.flags | SEALED)
    return with_parts(result, map(_sealed, parts_of(result) or ())) if isinstance(result, tuple) else result
