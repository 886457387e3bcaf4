"""The operators, as the compiler carries them out: at the top of a call, or nested in other compiled code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._declarations import ValueWithDifferential, ValueWithPullback
from tangential._declarations.requests import OPERATORS, Request
from tangential._diagnostics import DifferentiationError
from tangential._findings import Summary
from tangential._frontend.calculus import ports, seeding, selection
from tangential._frontend.data_model import iteration
from tangential._frontend.foreign import foreign, result_types
from tangential._frontend.machine import arrays, failures, flow, scalars, specializing
from tangential._frontend.numeric import conversion, ufuncs
from tangential._frontend.state.position import Handler, Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.syntax.binding import location_of
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT
from tangential._frontend.values.compounds import Compound, Derived, Native, Port
from tangential._frontend.values.numbers import is_number, is_numeric
from tangential._frontend.values.queries import is_list, type_name
from tangential._frontend.values.stand_ins import Array, Keywords, Opaque, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import BOOL, TOKEN, ZERO, Attributes, Op, Region, Value, constant
from tangential._protocols import FieldRole

_DEEPEST_NESTING = 8


class Escaping(Compound):
    """A linear map that outlives the call. Its label is a `Linear`, and its parts the ports that it reads and fills."""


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


def _linearize(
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


def _send(trace: Trace, level: Level, result: Any, role: FieldRole = BY_VALUE) -> Any:
    if trace.stage and trace.stage.applies:
        rows = [Summary.OUTERMOST] * (level.number == 1) + [Summary.INNERMOST] * (
            level.number == trace.observed.latest_level
        )
        trace.stage.observe(result, rows, role)
    return ports.send(trace, level, result, role)


def _observed(trace: Trace, derivative: Any) -> Any:
    if trace.stage and trace.stage.is_compiled and not trace.here.depth:
        trace.stage.observe(derivative, [Summary.DERIVATIVES], FLOAT if is_number(derivative) else BY_VALUE)
    return derivative


def _refuse_result(trace: Trace, result: Any, needed: str, fix: str, code: str) -> None:
    found = f"an array of rank {result.ndim}" if isinstance(result, Array) else f"a `{type_name(result)}`"
    message = f"the function returns {found}, where {needed} is needed"
    raise DifferentiationError(code, message, trace.observed.returned or trace.location, fix)


def _as_scalar(trace: Trace, result: Any, is_one_of_several: bool = False) -> Any:
    if isinstance(result, Variant):
        return flow.split(trace, result, lambda one: _as_scalar(trace, one, True))
    if isinstance(result, Opaque):
        return foreign.assumed_float(trace, result, "as a result")
    number = arrays.scalar_if_rank_zero(trace, result)
    if is_number(number) and scalars.lift(trace, number).dtype.kind != "c":
        return number
    if is_one_of_several:
        failures.fail(
            trace, TypeError, f"the function returned a {type_name(result)}, where a gradient needs a real number"
        )
    fix = "reduce it to one real number, pass has_aux=True for a pair, or use tg.jacobian or tg.pullback"
    return _refuse_result(trace, result, "one real number", fix, "non-scalar-result")  # type: ignore[func-returns-value]


def _gradient(trace: Trace, request: Request, call: selection.Selected) -> tuple[Any, Any]:
    def finish(level: Level, result: Any) -> Any:
        if request.has_aux:
            if len(result) != 2 if isinstance(result, tuple) else not (isinstance(result, Variant) or is_list(result)):
                _refuse_result(
                    trace, result, "a pair", "return (scalar, extra), or leave has_aux out", "non-scalar-result"
                )
            result = iteration.destructure(trace, result, 2, None)
        number = _as_scalar(trace, result[0] if request.has_aux else result)
        value = (number, result[1]) if request.has_aux else number
        return value, _send(
            trace, level, scalars.cast(trace, number, np.result_type(scalars.lift(trace, number).dtype, 0.0))
        )

    found = _linearize(trace, call, "reverse", finish)
    ports.write(trace, found.outputs, 1.0)
    found.linear.run(trace, transposed=True)
    gradients = _read_all(trace, found.inputs, copy=False)
    return found.value, gradients[0] if call.bare else gradients


def _read_all(trace: Trace, inputs: tuple[Any, ...], copy: bool) -> tuple[Any, ...]:
    found = []
    for position, each in enumerate(inputs):
        with trace.at("tangent", position):
            found.append(ports.read(trace, each, copy or trace.here.depth > 0 or trace.here.frame is not None))
    return _observed(trace, tuple(found))  # type: ignore[no-any-return]


def _any_result(trace: Trace) -> Callable[[Level, Any], Any]:
    def finish(level: Level, result: Any) -> Any:
        result = foreign.assumed_float(trace, result, "as a result") if isinstance(result, Opaque) else result
        outputs = _send(trace, level, result, FLOAT if is_number(result) else BY_VALUE)
        if outputs is None:
            fix = "return floats, arrays or a struct of them"
            _refuse_result(trace, result, "a differentiable value", fix, "non-differentiable-result")
        return result, outputs

    return finish


def _apply_linear(trace: Trace, holder: Compound, inputs: tuple[Any, ...], outputs: Any, *tangents: Any) -> Any:
    linear: Linear = holder.label
    region: Region | None = trace.builder.region
    while region is not linear.region and region is not None and region.kind is not Op.FUNCTION:
        region = region.parent
    if region is not linear.region:
        trace.refuse(
            "this linear map is used outside the branch, loop or call that made it", "apply it where it is made"
        )
    sources, targets = ((outputs,), inputs) if linear.transposed else (inputs, (outputs,))
    if len(tangents) != len(sources):
        failures.fail(
            trace, TypeError, f"this linear map takes {len(sources)} tangents, but {len(tangents)} were given"
        )
    for source, tangent in zip(sources, tangents, strict=True):
        ports.write(trace, source, tangent)
    for target in targets:
        ports.clear(trace, target)
    linear.run(trace, linear.transposed)
    results = _read_all(trace, targets, copy=True)
    return results if linear.transposed and not linear.bare else results[0]


def _linear_map(trace: Trace, request: Request, call: selection.Selected, escapes: bool) -> Any:
    transposed = request.kind.endswith("pullback")
    found = _linearize(trace, call, "reverse" if transposed else "forward", _any_result(trace))
    if escapes:
        return Escaping(found.linear, found.value, found.inputs, found.outputs)
    function = Native(_apply_linear, Compound(found.linear), found.inputs, found.outputs)
    if not request.kind.startswith("value"):
        return function
    return (ValueWithPullback if transposed else ValueWithDifferential)(found.value, function)


def _jacobian(trace: Trace, call: selection.Selected, mode: str) -> Any:
    def finish(level: Level, result: Any) -> Any:
        if conversion.is_array_like(result) or isinstance(result, Opaque | Variant):
            result = conversion.as_array(trace, result)
        if not isinstance(result, Array) or result.dtype.kind == "c":
            fix = "use tg.pullback or tg.differential"
            _refuse_result(trace, result, "a real number or array", fix, "non-differentiable-result")
        return None, _send(
            trace, level, result if result.dtype.kind == "f" else arrays.copy_of(trace, result, np.dtype(float))
        )

    point = call.points[0]
    if not call.bare or not is_numeric(point) or ufuncs.result_type(trace, point).kind == "c":
        message = "a Jacobian or Hessian is taken with respect to one real number or array"
        location = trace.location or location_of(call.original)
        raise DifferentiationError("invalid-wrt", message, location, "name one such parameter, or use tg.flatten")
    builder, found = trace.builder, _linearize(trace, call, mode, finish)
    if trace.stage and trace.stage.skips_derivative:
        return None
    source, target = (port.parts[0] for port in (found.inputs[0], found.outputs))
    columns, rows = arrays.size_of(trace, source.shape), arrays.size_of(trace, target.shape)
    matrix = arrays.allocate(trace, target.shape + source.shape, np.result_type(source.dtype, target.dtype))
    flat = Array(matrix.pointer, ZERO, (rows, columns), None, matrix.dtype)
    source, target = (Array(a.pointer, ZERO, (n,), None, a.dtype) for a, n in ((source, columns), (target, rows)))

    def sweep(transposed: bool) -> tuple[()]:
        given, filled = (target, source) if transposed else (source, target)

        def line(index: Value, _: Any) -> tuple[()]:
            ports.clear(trace, (Port(None, given), Port(None, filled)))
            arrays.store(trace, given, (index,), 1.0)
            found.linear.run(trace, transposed)
            arrays.for_each(
                trace,
                filled.shape,
                lambda at: arrays.store(
                    trace, flat, (index, at[0]) if transposed else (at[0], index), arrays.load(trace, filled, at)
                ),
            )
            return ()

        builder.repeat(given.shape[0], (), line)
        return ()

    is_wide = builder.scalar("less", rows, columns) if mode == "both" else constant(mode == "reverse", BOOL)
    builder.branch(is_wide, lambda: sweep(True), lambda: sweep(False))
    return _observed(trace, matrix)


def _of_gradient(request: Request, selected: selection.Selected) -> selection.Selected:
    """The same call, of the function's gradient."""
    selected.function = Derived(request._replace(kind="gradient", wrt=selected.slots[0]), selected.function)
    return selected


def _hessian_product(trace: Trace, request: Request, function: Any, arguments: Any, keywords: Keywords) -> Any:
    if len(arguments) < 2:
        failures.fail(trace, TypeError, "a Hessian-vector product takes the point, then the direction")
    point, direction, *rest = arguments
    selected = _of_gradient(request, selection.Selected(trace, selection.FIRST, function, (point, *rest), keywords))
    if trace.plan.mode == "reverse":
        found = _linearize(trace, selected, "reverse", _any_result(trace))
        return _apply_linear(trace, Compound(found.linear), found.inputs, found.outputs, direction)
    return push_forward(trace, selected, direction, "forward")[1]


def push_forward(trace: Trace, call: selection.Selected, direction: Any, mode: str) -> tuple[Any, Any]:
    """The value and its tangent, in one pass with no tape."""
    found = _linearize(trace, call, mode, _any_result(trace), directions=(direction,))
    found.linear.run(trace, transposed=False)
    return found.value, _observed(trace, ports.read(trace, found.outputs))


def call(
    trace: Trace, request: Request, function: Any, arguments: tuple[Any, ...], keywords: Keywords, escapes: bool = False
) -> Any:
    kind = request.kind
    if kind == "compiled":
        return calls.call(trace, function, arguments, keywords)
    if any(isinstance(value, Variant) for value in (function, *arguments)):
        return flow.split_all(
            trace, (function, *arguments), lambda one, *plain: call(trace, request, one, plain, keywords)
        )
    trace.observed.operators += trace.here.frame is not None
    if kind == "hessian_vector_product":
        return _hessian_product(trace, request, function, arguments, keywords)
    selected = selection.Selected(trace, request.wrt, function, arguments, keywords)
    if kind == "hessian":
        return _jacobian(trace, _of_gradient(request, selected), trace.plan.mode or "forward")
    if kind == "jacobian":
        return _jacobian(trace, selected, trace.plan.mode or "both")
    if kind.endswith("gradient"):
        pair = _gradient(trace, request, selected)
        return pair[1] if kind == "gradient" else pair
    return _linear_map(trace, request, selected, escapes)


def _derive(operator: Callable[..., Any], trace: Trace, /, *arguments: Any, **keywords: Any) -> Derived:
    options = dict(inspect.signature(operator).bind(*arguments, **keywords).arguments)
    inner = options.pop("f")
    return Derived(
        OPERATORS[operator](**{k: specializing.known(trace, v, f"`{k}`") for k, v in options.items()}), inner
    )


def register_operators() -> None:
    """Lets them be called inside compiled code."""
    for operator in OPERATORS:
        native(operator)(functools.partial(_derive, operator))
