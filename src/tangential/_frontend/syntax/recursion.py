"""Recursion. It is written out while it follows known structure, and becomes a real call once the data decide it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tangential._frontend.machine import failures, flow, patterns
from tangential._frontend.state.position import Handler
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.syntax import calls
from tangential._frontend.values.compounds import Closure
from tangential._frontend.values.holes import Hole, holes_of
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import parts_of
from tangential._frontend.values.stand_ins import NOTHING, Array, Object, Variables, next_serial
from tangential._ir.nodes import FALSE, Attributes, Failure, Function, Op, Region, Value
from tangential._source.scopes import Definition

DEEPEST_CALLS = 200
_MOST_INLINED = 64
_DEEPEST_INLINED = 48
_MOST_TRIALS = 16


@dataclass
class Recursive:
    function: Function
    merger: patterns.Merger
    parameters: Any
    result: Any = NOTHING
    changed: bool = False
    handlers: tuple[Any, ...] = ()  # around any of its calls. If there are some, it returns what it raises.


class Activation(NamedTuple):
    definition: Definition
    arguments: tuple[Any, ...]  # the function comes first
    region: Region
    serial: int
    depth: int  # of derivatives
    recursive: Recursive | None = None


def _structure(value: Any, serial: int) -> object:
    """What tells one level of a recursion from the next while compiling. Objects made during it do not."""
    if isinstance(value, Object):
        return value if value.serial < serial else (value.cls, len(value.fields))
    if (parts := parts_of(value)) is not None:
        return type(value), tuple(_structure(part, serial) for part in parts)
    if isinstance(value, Array):
        return value.ndim
    return id(value) if callable(value) and not is_number(value) else None


def call(trace: Trace, function: Any, definition: Definition, values: dict[str, Any], consumer: Any = None) -> Any:
    arguments = (function, *values.values())
    activation = Activation(definition, arguments, trace.builder.region, next_serial(), len(trace.here.levels))
    same = [] if definition.is_library else [each for each in trace.here.activations if each.definition is definition]
    same = [each for each in same if each.depth == activation.depth]
    if same and consumer is None:
        structure = _structure(arguments, same[0].serial)
        alike = [each for each in same if _structure(each.arguments, same[0].serial) == structure]
        alike = same if len(same) > _DEEPEST_INLINED else alike
        if started := next((each.recursive for each in alike if each.recursive), None):
            return _call_again(trace, started, arguments)
        is_long = trace.store.recursions > _MOST_INLINED or alike is same
        if alike and (alike[-1].region is not activation.region or is_long):
            return _define_and_call(trace, activation)
        trace.store.recursions += bool(alike)
    if len(trace.here.activations) > DEEPEST_CALLS or (consumer and len(same) > 12):
        what = "a generator calls itself" if consumer else f"calls nest more than {DEEPEST_CALLS} deep"
        trace.refuse(f"{what} here, which cannot be compiled", "write it as a loop", "too-large")
    return _activate(trace, activation, function, values, consumer)


def _activate(trace: Trace, activation: Activation, function: Any, values: dict[str, Any], consumer: Any = None) -> Any:
    with trace.at(activations=(*trace.here.activations, activation)):
        return calls.inline(trace, function, activation.definition, values, consumer)


def _define_and_call(trace: Trace, activation: Activation) -> Any:
    trace.journal.commit()
    builder, definition = trace.builder, activation.definition
    merger = patterns.Merger(trace, trace.site("recursion"), builder.region, by_value=False)
    recursive = Recursive(Function(definition.code.co_name.strip("<>")), merger, activation.arguments)
    recursive.handlers = tuple(trace.here.handlers)
    for _ in range(_MOST_TRIALS):
        body = builder.open(Op.FUNCTION)
        recursive.changed = False

        def run(body: Region = body) -> Any:
            def parameter(hole: Hole) -> Value:
                return body.add_parameter(hole.type).bounded(hole.low, hole.high)

            function, *values = patterns.instantiate(trace, recursive.parameters, parameter)
            named = dict(zip(definition.scope.parameters, values, strict=True))
            started = activation._replace(recursive=recursive)
            return returning_errors(trace, recursive.handlers, lambda: _activate(trace, started, function, named))

        arm = run_apart(trace, body, run)
        result = merger.cover(recursive.result, arm.ending.result)
        if result is recursive.result and not recursive.changed:
            break
        recursive.result = result
    else:
        message = "the types in this recursion keep changing"
        trace.refuse(message, "pass lists or arrays, not nested tuples", "unstable-type")
    with builder.inside(body):
        body.outputs = patterns.Extractor(trace).extract(result, arm.ending.result).values
    recursive.function.body = body
    return _emit_call(trace, recursive, activation.arguments)


def run_apart(trace: Trace, region: Region, body: Callable[[], Any]) -> flow.Arm:
    """Trace code that will run from several places. The objects that it changes have to be in memory."""
    start = trace.buffers.clock
    arm = flow.run_inside(trace, region, body)
    for target, fields in arm.changes.items():
        if target.cls is not Variables and fields != target.fields:
            trace.store.move_to_heap({target.site})
    flow.check_copies(trace, arm, start)
    return arm


def returning_errors(trace: Trace, around: Sequence[Handler], body: Callable[[], Any]) -> Any:
    """A pair of the result and of the exception, which is None if there is a result, or no handler `around`."""
    if not around:
        return body(), None
    done, failed = trace.store.new_target(), trace.store.new_target()
    handlers = [Handler(None, failed, True), *reversed(around)]

    def succeed() -> None:
        flow.escape(trace, done, (failures.guarded(trace, handlers, body), None))

    return flow.catch(trace, done, lambda: (NOTHING, flow.catch(trace, failed, succeed)))


def _call_again(trace: Trace, recursive: Recursive, arguments: tuple[Any, ...]) -> Any:
    if not isinstance(arguments[0], Closure):
        arguments = (recursive.parameters[0], *arguments[1:])
    known = {handler.classes for handler in recursive.handlers}
    if fresh := tuple(handler for handler in trace.here.handlers if handler.classes not in known and handler.classes):
        recursive.handlers, recursive.changed = recursive.handlers + fresh, True
    elif trace.here.handlers and not recursive.handlers:
        recursive.handlers, recursive.changed = tuple(trace.here.handlers), True
    widened = recursive.merger.cover(recursive.parameters, arguments)
    if widened is not recursive.parameters:
        recursive.parameters, recursive.changed = widened, True
    return _emit_call(trace, recursive, arguments)


def _emit_call(trace: Trace, recursive: Recursive, arguments: tuple[Any, ...]) -> Any:
    builder = trace.builder
    operands = patterns.Extractor(trace).extract(recursive.parameters, arguments).values
    types = [hole.type for hole in holes_of(recursive.result)]
    results = builder.emit(Op.CALL, operands, types, Attributes(function=recursive.function)).results
    if recursive.result is NOTHING:
        failure = Failure(RecursionError, "maximum recursion depth exceeded")
        builder.emit(Op.CHECK, (FALSE,), (), Attributes(failure=failure))
        raise Stopped
    return returned(trace, recursive.result, results)


def returned(trace: Trace, pattern: Any, results: Sequence[Value]) -> Any:
    """The result in a pair from `returning_errors`. Its exception is raised again."""
    result, raised = patterns.instantiate(trace, pattern, patterns.filled_from(results))
    flow.split(trace, raised, lambda one: one and failures.throw(trace, one))
    if result is NOTHING:
        raise Stopped
    return result
