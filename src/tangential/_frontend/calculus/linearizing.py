"""Opening a derivative's region round a call, which every operator starts with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from tangential._diagnostics import DifferentiationError
from tangential._findings import Summary
from tangential._frontend.calculus import ports, seeding, selection
from tangential._frontend.foreign import result_types
from tangential._frontend.machine import failures, flow
from tangential._frontend.state.position import Handler, Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax.binding import location_of
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import type_name
from tangential._frontend.values.stand_ins import Array
from tangential._ir.nodes import TOKEN, Attributes, Op, Region, Value
from tangential._protocols import FieldRole

_DEEPEST_NESTING = 8


class Escaping(Compound):
    """A linear map that outlives the call. Its parts are the value, and the ports that it reads and fills.

    Its label, such as a `Linear`, can `resume`: that traces what each later call of the map runs.
    """


class Linear(NamedTuple):
    """A derivative whose linear part can be run."""

    token: Value
    region: Region
    transposed: bool
    bare: bool

    def run(self, trace: Trace, transposed: bool) -> None:
        trace.journal.commit()
        if not (trace.stage and trace.stage.skips_derivative):
            trace.builder.emit(Op.RUN_LINEAR, (self.token,), (), Attributes(transposed=transposed))

    def resume(self, trace: Trace) -> None:
        self.run(trace, self.transposed)


class Linearized(NamedTuple):
    linear: Linear
    value: Any
    inputs: tuple[Any, ...]
    outputs: Any


def _writing_back(trace: Trace, seeds: seeding.Seeds, run: Callable[[], Any]) -> Any:
    """The originals get what was written to their copies, even if an exception leaves for a handler outside."""
    done, failed = trace.store.new_target(), trace.store.new_target()
    handlers = [Handler(handler.classes, failed, True) for handler in trace.here.handlers]

    def attempt() -> Any:
        with trace.at(seeds=(*trace.here.seeds, seeds)):
            result = failures.guarded(trace, handlers, run)
            seeds.write_back()
        return result

    def pass_on(raised: Any) -> None:
        seeds.write_back()
        failures.throw(trace, raised)

    if not handlers:
        return attempt()
    return flow.catch(
        trace, done, lambda: pass_on(flow.catch(trace, failed, lambda: flow.escape(trace, done, attempt())))
    )


def linearize(
    trace: Trace, call: selection.Selected, mode: str, finish: Callable[[Level, Any], Any], directions: Any = None
) -> Linearized:
    """`finish(level, result)` gives the value and the ports of the result."""
    builder, level = trace.builder, Level(trace.here.depth + 1, mode)
    if level.number > _DEEPEST_NESTING:
        trace.refuse(f"derivatives nest more than {_DEEPEST_NESTING} deep here", "take fewer at once", "too-large")
    if not trace.in_library:
        trace.observed.deepest, trace.observed.latest_level = max(trace.observed.deepest, level.number), level.number
    inputs = []
    for position, (point, role) in enumerate(zip(call.points, call.roles, strict=True)):
        with trace.at("point", level.number, position):
            inputs.append(ports.ports_for(trace, level, point, role, manifolds=True))
            if directions is not None:
                ports.write(trace, inputs[-1], directions[position])

    def body() -> Any:
        seeds = seeding.Seeds(trace, level, call.reachable)
        points = tuple(seeds.seed(*each) for each in zip(call.points, inputs, call.roles, call.names, strict=True))
        return _writing_back(trace, seeds, lambda: finish(level, call.run(points)))

    inside = trace.at("derivative", level.number, levels=(*trace.here.levels, level), depth=level.number, linear=None)
    with inside, result_types.seeking_causes(trace):
        arm = flow.run_inside(trace, builder.open(Op.DERIVATIVE), body)
    token: list[Value] = []

    def close() -> list[Value]:
        location, builder.location = builder.location, builder.location or location_of(call.original)
        types = [TOKEN, *(value.type for value in arm.region.outputs)]
        attributes = Attributes(level=level.number, subject=call.subject, steers=mode == "steering")
        first, *results = builder.emit(Op.DERIVATIVE, (), types, attributes, (arm.region,)).results
        builder.location = location
        token.append(first)
        return [new.bounded(old.low, old.high) for new, old in zip(results, arm.region.outputs, strict=True)]

    region = builder.region
    value, outputs = flow.proceed(trace, flow.join(trace, [arm], trace.site("derivative"), close, by_value=False))
    return Linearized(Linear(token[0], region, mode == "reverse", call.bare), value, tuple(inputs), outputs)


def send(trace: Trace, level: Level, result: Any, role: FieldRole = BY_VALUE) -> Any:
    if trace.stage and trace.stage.applies:
        rows = [Summary.OUTERMOST] * (level.number == 1) + [Summary.INNERMOST] * (
            level.number == trace.observed.latest_level
        )
        trace.stage.observe(result, rows, role)
    return ports.send(trace, level, result, role)


def observed(trace: Trace, derivative: Any) -> Any:
    if trace.stage and trace.stage.is_compiled and not trace.here.depth:
        trace.stage.observe(derivative, [Summary.DERIVATIVES], FLOAT if is_number(derivative) else BY_VALUE)
    return derivative


def refuse_result(trace: Trace, result: Any, needed: str, fix: str, code: str) -> NoReturn:
    found = f"an array of rank {result.ndim}" if isinstance(result, Array) else f"a `{type_name(result)}`"
    message = f"the function returns {found}, where {needed} is needed"
    raise DifferentiationError(code, message, trace.observed.returned or trace.location, fix)
