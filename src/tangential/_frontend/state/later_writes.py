"""Whether an array is a view or a copy matters only if a later write could show it. This finds those writes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tangential._frontend.state.buffers import Buffers, is_new
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Array
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import Op, Program, Value


class _Awaited(NamedTuple):
    pointer: Value
    time: int
    in_loop: bool
    is_older: bool  # than that loop
    then: Callable[[], object]


def is_in_loop(trace: Trace) -> bool:
    region: Any = trace.builder.region
    while region.parent and region.kind is not Op.LOOP:
        region = region.parent
    return region.kind is Op.LOOP


def await_write(trace: Trace, arrays: Iterable[Array], then: Callable[[], object]) -> None:
    """`then` is called at the end of the attempt, if one of the arrays may be written after this point."""
    buffers, in_loop = trace.buffers, is_in_loop(trace)
    for array in arrays:
        is_older = in_loop and not buffers.is_same_iteration(array.pointer.region)
        trace.observed.awaited.append(_Awaited(array.pointer, buffers.clock, in_loop, is_older, then))


def refuse_write(trace: Trace, arrays: Iterable[Array], error: Exception) -> None:
    def refuse() -> None:
        raise error

    await_write(trace, arrays, refuse)


def finish(trace: Trace) -> None:
    aliases = functools.cache(lambda: Aliases(Program(trace.entry)))
    buffers = trace.buffers
    keys = buffers.written if trace.observed.awaited else {}
    shared = [key for key in keys if isinstance(key, Value) and not buffers.is_sole_pointer(key)]
    for awaited in trace.observed.awaited:
        if _is_written(buffers, awaited, shared, aliases):
            awaited.then()


def _is_written(buffers: Buffers, awaited: _Awaited, shared: list[Value], aliases: Callable[[], Aliases]) -> bool:
    """Another pointer may lead to the buffer, and in a loop the code above comes later too."""
    pointer = awaited.pointer
    if buffers.written_since(pointer, 0 if awaited.is_older else awaited.time):
        return True
    return not buffers.is_sole_pointer(pointer) and any(
        aliases().of(other) is aliases().of(pointer)
        for other in shared
        if other is not pointer and not (is_new(other) and is_new(pointer))
        if awaited.in_loop or buffers.written_since(other, awaited.time)
    )
