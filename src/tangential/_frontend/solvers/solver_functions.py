"""The intrinsics that solvers are written with, as the compiler carries them out."""

from __future__ import annotations

from typing import Any

from tangential._declarations.requests import Request
from tangential._diagnostics import users_location
from tangential._frontend.calculus import derivatives, selection
from tangential._frontend.machine import arrays, failures, scalars
from tangential._frontend.solvers import decisions
from tangential._frontend.solvers.fragments import Fragment, ValuesOnly
from tangential._frontend.solvers.nudging import Nudger
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.values.compounds import Native
from tangential._frontend.values.numbers import BOOLEAN, DOUBLE, ELEMENT_TYPES, INTEGER, boolean, integer
from tangential._frontend.values.stand_ins import Scalar
from tangential._intrinsics import solvers
from tangential._intrinsics.registry import native
from tangential._ir.nodes import ZERO, Attributes, Op, Region, Value


@native(solvers.outlined)
def _outlined(trace: Trace, function: Any, *examples: Any, steers: bool = False) -> Native:
    steering = {"levels": (), "linear": None, "parameters_home": trace.builder.region} if steers else {}
    with trace.at(trace.node, "outline", len(trace.here.levels), **steering):
        fragment = Fragment(trace, function, examples)
    if trace.here.depth and fragment.writes and (location := users_location(trace.location)):
        trace.observed.solves.append(location)

    def call(trace: Trace, *arguments: Any, slopes: bool = True) -> Any:
        return fragment.call(trace, arguments, None if slopes else ValuesOnly(trace.builder, fragment.region))

    return Native(call)


@native(solvers.watched)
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
    trace.buffers.note_write(watch.log.pointer)
    guard, signature, count = watcher.findings()
    return result, Scalar(guard, DOUBLE, True), integer(signature), integer(count)


@native(solvers.nudged)
def _nudged(trace: Trace, function: Any, nudge: Any, *arguments: Any) -> Any:
    def change(value: Value, number: Value) -> Value:
        with trace.at(unchecked=True):
            result = calls.call(trace, nudge, (Scalar(value, DOUBLE, True), integer(number)))
        found: Value = scalars.lift(trace, result).value
        return found

    fragment, home = Fragment(trace, function, arguments), trace.here.parameters_home
    assert isinstance(home, Region)
    nudger = Nudger(trace.builder, fragment.program, home, change)
    if nudger.grows and trace.here.depth > len(trace.here.levels):
        message = "this function adds to a list or a dict, but the solver calls it at other points than SciPy's does"
        fix = "compute what you record from the solution, after the solve"
        trace.observed.errors.append(trace.error("unsupported", message, fix))
    return fragment.call(trace, arguments, nudger), integer(nudger.count)


@native(solvers.along)
def _along(trace: Trace, function: Any, x: Any) -> Any:
    call = selection.Selected(trace, selection.FIRST, function, (x,), {})
    return derivatives.push_forward(trace, call, 1.0, "steering")


@native(solvers.varies)
def _varies(trace: Trace, x: Any) -> Any:
    builder, parts = trace.builder, scalars.lift(trace, x).parts
    if not trace.here.levels or not parts[0].type.is_float:
        return False
    return boolean(builder.scalar("or", builder.scalar("varies", parts[0]), builder.scalar("varies", parts[-1])))


@native(solvers.departures)
def _departures(trace: Trace) -> int:
    return trace.observed.departures


@native(solvers.grown)
def _grown(trace: Trace, buffer: Any, size: Any) -> Any:
    count = trace.builder.scalar("maximum", scalars.cast(trace, size, INTEGER).value, ZERO)
    count = trace.builder.multiply(count, arrays.TWO) if buffer.dtype.kind == "c" else count
    trace.builder.emit(Op.RESERVE, (buffer.pointer, count), (), Attributes(element=ELEMENT_TYPES[buffer.dtype]))
    trace.buffers.note_write(buffer.pointer)
    return buffer


@native(solvers.refuse_unless)
def _refuse_unless(trace: Trace, condition: Any, code: str, message: str, fix: str) -> None:
    failures.refuse_unless(trace, scalars.cast(trace, condition, BOOLEAN).value, trace.error(code, message, fix))


@native(solvers.with_effects)
def _with_effects(trace: Trace, function: Any, x: Any) -> Any:
    """The function has been called before, so a buffer of the caller's that it writes has been written already."""
    written = trace.buffers.written.copy()
    with trace.store.watching() as changed:
        result = calls.call(trace, function, (x,))
    return result, bool(changed) or any(trace.buffers.written_since(*each) for each in written.items())


@native(solvers.slope)
def _slope(trace: Trace, function: Any, x: Any) -> Any:
    return derivatives.call(trace, Request("gradient"), function, (x,), {})
