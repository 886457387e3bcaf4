"""Traces one call of an operator into a program, again and again until what it has assumed holds."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tangential import _library
from tangential._autodiff.scope import lift_functions
from tangential._declarations.requests import Request, Tier
from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.admission.inputs import Inputs
from tangential._frontend.boundary import callbacks
from tangential._frontend.boundary.effects import Boundary
from tangential._frontend.calculus import derivatives
from tangential._frontend.calculus.linearizing import Escaping
from tangential._frontend.calculus.rehearsing import Stage
from tangential._frontend.data_model import iteration, objects, opaque
from tangential._frontend.foreign import rereading
from tangential._frontend.foreign.stale_reads import StaleReads
from tangential._frontend.machine import arrays, flow, heap, scalars
from tangential._frontend.natives import copying, iterators, number_functions, python_functions
from tangential._frontend.numeric import array_intrinsics, kernels
from tangential._frontend.rules import applying, helpers
from tangential._frontend.solvers import kept_state, solver_functions
from tangential._frontend.state import last_uses
from tangential._frontend.state.interfaces import Interpreter
from tangential._frontend.state.plan import Decision, Plan, Restart
from tangential._frontend.state.trace import Poisoned, Trace
from tangential._frontend.syntax import calls, generators, memory_order
from tangential._frontend.syntax.binding import location_of
from tangential._frontend.tangents import flattening
from tangential._frontend.tangents.structures import Walk
from tangential._frontend.values.numbers import DOUBLE, boolean
from tangential._frontend.values.stand_ins import Array, Scalar
from tangential._ir.nodes import FALSE, Function, Op, Program, Value

_MOST_ATTEMPTS = 400
_MOST_EFFORT: dict[str, int] = {
    Tier.EITHER: 250_000,
    Tier.PART: 50_000,
}  # operations traced in vain, of which 30,000 take a second
_INTERPRETER = Interpreter(
    call=calls.call,
    call_library=calls.call_library,
    call_back=callbacks.call_back,
    consume=generators.consume,
    special_method=objects.special_method,
    method_of=opaque.method_of,
    as_sequence=iteration.as_sequence,
    unpack=iteration.unpack,
    call_with_rules=applying.call,
    differentiate=derivatives.call,
)
# Importing these registers the functions that they carry out.
_NATIVE = (
    array_intrinsics,
    kernels,
    copying,
    flattening,
    helpers,
    iterators,
    number_functions,
    python_functions,
    solver_functions,
)


@dataclass
class Traced:
    trace: Trace
    program: Program
    boundary: Boundary
    escaping: Any = None  # the label of a linear map that outlives the call
    returns: bool = False  # on any path
    nan_test: str | None = None  # an expression for whether a derivative holds a NaN


def trace_call(
    request: Request,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any],
    plan: Plan,
    history: dict[object, set[Any]],
) -> Traced:
    _library.load()
    derivatives.register_operators()
    location = location_of(getattr(function, "__func__", function))
    effort = 0
    for _ in range(_MOST_ATTEMPTS):
        plan.begin_attempt()
        trace = Trace(plan)
        trace.request = request
        trace.interpreter = Interpreter(*(functools.partial(function, trace) for function in _INTERPRETER))
        trace.inputs = inputs = Inputs(trace, history)
        traced = Traced(trace, Program(trace.entry), Boundary(trace, location))
        trace.journal = traced.boundary.journal
        try:
            _attempt(traced, inputs, request, function, arguments, keywords)
        except Restart:
            plan.restarts, plan.is_stale = plan.restarts + 1, True
        except DifferentiationError as error:
            error._location = error._location or location
            trace.observed.errors.append(error)
            traced.program = Program(Function("entry"))
        except Poisoned:
            traced.program = Program(Function("entry"))
        except Exception:
            if not plan.is_scouting:  # if it is real, the next attempt will meet it
                raise
        if trace.observed.errors and not plan.is_stale and plan.revise(Decision.SPECIALIZED, inputs.optional):
            plan.layouts.clear()
            trace.observed.errors.clear()
        if trace.observed.errors or plan.is_stale:
            _limit(effort := effort + trace.builder.count, trace, location)
        if not plan.is_stale:
            return traced
        trace.builder.dismantle()
    message = "the types in this function do not settle: some list or object keeps gaining new kinds of value"
    raise DifferentiationError("unstable-type", message, location, "keep one type in each list and field")


def _limit(effort: int, trace: Trace, location: Location | None) -> None:
    """With the general tier at hand, a refusal comes soon. Effort is counted, so it is the same each time."""
    if (most := _MOST_EFFORT.get(trace.request.tier)) is None:
        return
    if trace.observed.errors and effort > most // 10 and not trace.plan.is_scouting:
        raise trace.observed.errors[0]
    if effort > most:
        message, fix = "the types in this function take too long to settle", "pass strict=True, and wait"
        raise DifferentiationError("too-large", message, location, fix)


def _attempt(traced: Traced, inputs: Inputs, request: Request, function: Any, arguments: Any, keywords: Any) -> None:
    trace, boundary = traced.trace, traced.boundary
    other_keywords = f"tuple(keywords) != {tuple(keywords)!r}" if keywords else "keywords"
    inputs.unless(f"len(arguments) != {len(arguments)} or {other_keywords}")
    callee = inputs.argument("function", "function", function)
    given = tuple(inputs.argument(f"argument {at}", f"arguments[{at}]", value) for at, value in enumerate(arguments))
    named = {key: inputs.argument(f"argument {key}", f"keywords[{key!r}]", value) for key, value in keywords.items()}

    def call() -> Any:
        if trace.plan.rehearsal is None:
            return derivatives.call(trace, request, callee, given, named, escapes=True)
        trace.stage = Stage(trace, not request.differentiates)
        return _rehearsed(trace, request, derivatives.call(trace, request, callee, given, named, escapes=True))

    ending, body = flow.run(trace, call), trace.entry.body
    traced.returns = ending.falls
    if ending.falls and isinstance(ending.result, Escaping):
        traced.escaping = ending.result.label
        boundary.export(ending.result.parts)
        boundary.exporter.needs_exchange |= trace.observed.needs_exchange  # the rest of the code runs with the same one
        trace.builder.emit(Op.SUSPEND, list(boundary.exporter.operands))
        ending.result.label.resume(trace)
    elif ending.falls:
        if request.differentiates and not trace.stage:
            derivative = ending.result[1] if request.kind == "value_with_gradient" else ending.result
            traced.nan_test = boundary.exporter.expression(boolean(_holds_nan(trace, derivative)))
        boundary.export(ending.result)
        traced.program.replacements = boundary.find_replacements()
        body.outputs = boundary.exporter.outputs()
    memory_order.finish(trace)
    last_uses.finish(trace)
    kept_state.finish(trace, traced.program)
    boundary.finish_journal()
    heap.finish_columns(trace)
    traced.program.linked = frozenset(inputs.linked)
    rereading.finish(trace)
    stale_reads = StaleReads(trace)
    stale_reads.forbid_derivatives()
    lift_functions(traced.program)
    boundary.note_positions(traced.program)
    boundary.find_writes(traced.program)
    stale_reads.require_none(boundary)


def _rehearsed(trace: Trace, request: Request, result: Any) -> Any:
    """The stage's summaries, in the place of the value of a linear map, or else beside the derivative."""
    summaries = trace.stage.summaries
    if not request.differentiates or trace.stage.skips_derivative:
        return summaries, None
    if isinstance(result, Escaping):
        return Escaping(result.label, summaries, *result.parts[1:])
    if request.kind != "value_with_gradient":
        return summaries, result
    value = result[0][0] if request.has_aux else result[0]
    value = scalars.cast(trace, value, DOUBLE) if trace.observed.operators else None
    return summaries, (value, result[1])


def _holds_nan(trace: Trace, derivative: Any) -> Value:
    builder, found = trace.builder, trace.store.new_object(dict, {"nan": False}, None)

    def test(element: Scalar, earlier: Value) -> Value:
        for part in element.parts:
            earlier = builder.scalar("or", earlier, builder.scalar("not_equal", part, part))
        return earlier

    def leaf(value: Any) -> None:
        earlier = scalars.lift(trace, found.fields["nan"]).value
        if isinstance(value, Array):
            flat = Array(value.pointer, value.offset, (arrays.size_of(trace, value.shape),), None, value.dtype)
            (result,) = builder.repeat(
                flat.shape[0], [earlier], lambda at, old: [test(arrays.load(trace, flat, (at,)), old[0])]
            )
        else:
            result = test(scalars.lift(trace, value), earlier)
        trace.store.write(found)["nan"] = boolean(result)

    Walk(trace, "nan", leaf).visit(derivative)
    return scalars.lift(trace, found.fields["nan"]).value if found.fields["nan"] is not False else FALSE
