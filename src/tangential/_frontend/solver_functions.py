"""The intrinsics that adaptive solvers are written with. As in `intrinsics.py`, each body says what it means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend import (
    arrays,
    calls,
    decisions,
    derivatives,
    failures,
    scalars,
    selection,
    tangent_maps,
)
from tangential._frontend.fragments import Fragment, ValuesOnly
from tangential._frontend.intrinsics import Array
from tangential._frontend.natives import native
from tangential._frontend.nudging import Nudger
from tangential._frontend.tracing import Trace
from tangential._frontend.values import BOOLEAN, DOUBLE, ELEMENT_TYPES, INTEGER, Native, Scalar, boolean, integer
from tangential._ir.nodes import ZERO, Region, Value


class Watch(NamedTuple):
    """What to do about a function's decisions: see `decisions.Watch`. A log is an array of ints with two columns."""

    log: Array
    room: int
    plan: Array
    forced: int
    chosen: int
    strict: bool


def outlined(function: Callable[..., Any], *examples: Any, steers: bool = False) -> Callable[..., Any]:
    """The function, traced once for numbers and dense arrays like the examples, however often it is called.

    One that `steers` only guides a solver, so no derivative that is being taken outside applies to it. A call of it
    may say `slopes=False`: the derivatives that it takes with `along` are then not wanted, and may be anything.
    """
    return lambda *arguments, slopes=True: function(*arguments)


def watched(function: Callable[..., Any], watch: Watch, *arguments: Any) -> tuple[Any, float, int, int]:
    """The result, the chosen guard, a signature of the decisions that the arguments lead to, and their count.

    The count is known to be zero if there can be none.
    """
    return function(*arguments), 0.0, 0, 0


def nudged(function: Callable[..., Any], nudge: Callable[[float, int], float], *arguments: Any) -> tuple[Any, int]:
    """The result, and the number of parameters: the floats that the function captures, and that have tangents.

    In place of its own derivative, each has that of `nudge(value, number)`. This is for an outline that steers.
    """
    return function(*arguments), 0


def along(function: Callable[[float], Any], x: float) -> tuple[Any, Any]:
    """The result and its derivative, for steering: what has no derivative is constant, and is not refused.

    In plain Python nothing has one.
    """
    result = function(x)
    return result, _zero_like(result)


def _zero_like(value: Any) -> Any:
    return tuple(map(_zero_like, value)) if isinstance(value, tuple) else np.zeros_like(value)


def varies(x: float) -> bool:
    """Whether the number has a tangent. A branch on this costs nothing at run time."""
    return False


def grown(buffer: Array, size: int) -> Array:
    """A vector with room for that many elements, the new ones zero. Its length means nothing: use `view`."""
    return buffer if size <= len(buffer) else np.concatenate((buffer, np.zeros(size, buffer.dtype)))


def refuse_unless(condition: bool, code: str, message: str, fix: str) -> None:
    """An error at the user's line, when the call runs."""
    if not condition:
        raise DifferentiationError(code, message, None, fix)


@native(outlined)
def _outlined(trace: Trace, function: Any, *examples: Any, steers: bool = False) -> Native:
    outer = trace.parameters_home
    trace.parameters_home = trace.builder.region if steers else outer
    try:
        with tangent_maps.at_levels(trace, [] if steers else trace.levels, None if steers else trace.linear, "outline"):
            fragment = Fragment(trace, function, examples)
    finally:
        trace.parameters_home = outer

    def call(trace: Trace, *arguments: Any, slopes: bool = True) -> Any:
        return fragment.call(trace, arguments, None if slopes else ValuesOnly(trace.builder, fragment.region))

    return Native(call)


@native(watched)
def _watched(trace: Trace, function: Any, watch: Any, *arguments: Any) -> Any:
    fragment = Fragment(trace, function, arguments)
    found = decisions.find_decisions(fragment.program)
    if not set(fragment.region.walk()).issuperset(found):
        message = "this function branches inside a recursion, where its jumps cannot be located"
        trace.refuse(message, "write the recursion as a loop")
    room, forced, chosen = (scalars.cast(trace, x, INTEGER).value for x in (watch.room, watch.forced, watch.chosen))
    strict = scalars.cast(trace, watch.strict, BOOLEAN).value
    log, plan = ((array.pointer, array.offset) for array in (watch.log, watch.plan))
    watcher = decisions.Watcher(trace.builder, found, decisions.Watch(log, room, plan, forced, chosen, strict))
    result = fragment.call(trace, arguments, watcher)
    if not found:
        return result, 0.0, 0, 0
    trace.note_write(watch.log.pointer)
    guard, signature, count = watcher.findings()
    return result, Scalar(guard, DOUBLE, True), integer(signature), integer(count)


@native(nudged)
def _nudged(trace: Trace, function: Any, nudge: Any, *arguments: Any) -> Any:
    def change(value: Value, number: Value) -> Value:
        with arrays.unchecked(trace):
            result = calls.call(trace, nudge, (Scalar(value, DOUBLE, True), integer(number)))
        found: Value = scalars.lift(trace, result).value
        return found

    fragment, home = Fragment(trace, function, arguments), trace.parameters_home
    assert isinstance(home, Region)
    nudger = Nudger(trace.builder, fragment.program, home, change)
    if nudger.grows and trace.depth > len(trace.levels):
        message = "this function adds to a list or a dict, but the solver calls it at other points than SciPy's does"
        fix = "compute what you record from the solution, after the solve"
        trace.errors.append(trace.error("unsupported", message, fix))
    return fragment.call(trace, arguments, nudger), integer(nudger.count)


@native(along)
def _along(trace: Trace, function: Any, x: Any) -> Any:
    call = selection.Selected(trace, selection.FIRST, function, (x,), {})
    return derivatives.push_forward(trace, call, 1.0, "steering")


@native(varies)
def _varies(trace: Trace, x: Any) -> Any:
    builder, parts = trace.builder, scalars.lift(trace, x).parts
    if not trace.levels or not parts[0].type.is_float:
        return False
    return boolean(builder.scalar("or", builder.scalar("varies", parts[0]), builder.scalar("varies", parts[-1])))


@native(grown)
def _grown(trace: Trace, buffer: Any, size: Any) -> Any:
    count = trace.builder.scalar("maximum", scalars.cast(trace, size, INTEGER).value, ZERO)
    count = trace.builder.multiply(count, arrays.TWO) if buffer.dtype.kind == "c" else count
    trace.builder.emit("reserve", (buffer.pointer, count), (), {"element": ELEMENT_TYPES[buffer.dtype]})
    trace.note_write(buffer.pointer)
    return buffer


@native(refuse_unless)
def _refuse_unless(trace: Trace, condition: Any, code: str, message: str, fix: str) -> None:
    failures.refuse_unless(trace, scalars.cast(trace, condition, BOOLEAN).value, trace.error(code, message, fix))
