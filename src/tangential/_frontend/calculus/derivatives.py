"""The operators, as the compiler carries them out: at the top of a call, or nested in other compiled code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, ValueWithPullback
from tangential._declarations.requests import OPERATORS, Request
from tangential._frontend.calculus import batches, jacobians, ports, selection
from tangential._frontend.calculus.linearizing import Escaping, Linear, linearize, observed, refuse_result, send
from tangential._frontend.data_model import iteration
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, failures, flow, mixtures, scalars, specializing
from tangential._frontend.state import realness
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT
from tangential._frontend.values.compounds import Compound, Derived, Native
from tangential._frontend.values.numbers import is_mixed, is_number
from tangential._frontend.values.queries import is_list, type_name
from tangential._frontend.values.stand_ins import Keywords, Opaque, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import Op, Region


def _as_scalar(trace: Trace, result: Any, is_one_of_several: bool = False) -> Any:
    if isinstance(result, Variant):
        return flow.split(trace, result, lambda one: _as_scalar(trace, one, True))
    if is_mixed(result) and result.dtype.kind == "c":
        return mixtures.split(trace, result, lambda one: _as_scalar(trace, one, True))
    if isinstance(result, Opaque):
        return foreign.assumed_float(trace, result, "as a result")
    number = arrays.scalar_if_rank_zero(trace, result)
    if is_number(number) and scalars.lift(trace, number).dtype.kind != "c":
        return number
    realness.note_test(trace, number)
    if is_one_of_several:
        failures.fail(
            trace, TypeError, f"the function returned a {type_name(result)}, where a gradient needs a real number"
        )
    fix = "reduce it to one real number, pass has_aux=True for a pair, or use tg.jacobian or tg.pullback"
    refuse_result(trace, result, "one real number", fix, "non-scalar-result")


def _gradient(trace: Trace, request: Request, call: selection.Selected) -> tuple[Any, Any]:
    def finish(level: Level, result: Any) -> Any:
        if request.has_aux:
            if len(result) != 2 if isinstance(result, tuple) else not (isinstance(result, Variant) or is_list(result)):
                refuse_result(
                    trace, result, "a pair", "return (scalar, extra), or leave has_aux out", "non-scalar-result"
                )
            result = iteration.destructure(trace, result, 2, None)
        number = _as_scalar(trace, result[0] if request.has_aux else result)
        value = (number, result[1]) if request.has_aux else number
        return value, send(
            trace, level, scalars.cast(trace, number, np.result_type(scalars.lift(trace, number).dtype, 0.0))
        )

    found = linearize(trace, call, "reverse", finish)
    ports.write(trace, found.outputs, 1.0)
    found.linear.run(trace, transposed=True)
    gradients = _read_all(trace, found.inputs, copy=False)
    return found.value, gradients[0] if call.bare else gradients


def _read_all(trace: Trace, inputs: tuple[Any, ...], copy: bool) -> tuple[Any, ...]:
    found = []
    for position, each in enumerate(inputs):
        with trace.at("tangent", position):
            found.append(ports.read(trace, each, copy or trace.here.depth > 0 or trace.here.frame is not None))
    return observed(trace, tuple(found))  # type: ignore[no-any-return]


def _any_result(trace: Trace) -> Callable[[Level, Any], Any]:
    def finish(level: Level, result: Any) -> Any:
        result = foreign.assumed_float(trace, result, "as a result") if isinstance(result, Opaque) else result
        outputs = send(trace, level, result, FLOAT if is_number(result) else BY_VALUE)
        if outputs is None:
            fix = "return floats, arrays or a struct of them"
            refuse_result(trace, result, "a differentiable value", fix, "non-differentiable-result")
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
    found = linearize(trace, call, "reverse" if transposed else "forward", _any_result(trace))
    if escapes:
        return Escaping(found.linear, found.value, found.inputs, found.outputs)
    function = Native(_apply_linear, Compound(found.linear), found.inputs, found.outputs)
    if not request.kind.startswith("value"):
        return function
    return (ValueWithPullback if transposed else ValueWithDifferential)(found.value, function)


def _of_gradient(request: Request, selected: selection.Selected) -> selection.Selected:
    """The same call, of the function's gradient."""
    wrt = selected.slots[0] if selected.bare else tuple(selected.slots)
    selected.function = Derived(request._replace(kind="gradient", wrt=wrt), selected.function)
    return selected


def _for_hessian(trace: Trace) -> Any:
    return trace.at(hessians={**trace.here.hessians, trace.here.depth + 1: {}})


def _hessian_product(trace: Trace, request: Request, function: Any, arguments: Any, keywords: Keywords) -> Any:
    if len(arguments) < 2:
        failures.fail(trace, TypeError, "a Hessian-vector product takes the point, then the direction")
    point, direction, *rest = arguments
    selected = _of_gradient(request, selection.Selected(trace, selection.FIRST, function, (point, *rest), keywords))
    if trace.plan.mode == "reverse":
        found = linearize(trace, selected, "reverse", _any_result(trace))
        return _apply_linear(trace, Compound(found.linear), found.inputs, found.outputs, direction)
    return push_forward(trace, selected, direction, "forward")[1]


def push_forward(trace: Trace, call: selection.Selected, direction: Any, mode: str) -> tuple[Any, Any]:
    """The value and its tangent, in one pass with no tape."""
    found = linearize(trace, call, mode, _any_result(trace), directions=(direction,))
    found.linear.run(trace, transposed=False)
    return found.value, observed(trace, ports.read(trace, found.outputs))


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
    if kind == "vmap":
        return batches.call(trace, request.wrt, function, arguments, keywords)
    trace.observed.operators += trace.here.frame is not None
    if kind == "hessian_vector_product":
        with _for_hessian(trace):
            return _hessian_product(trace, request, function, arguments, keywords)
    selected = selection.Selected(trace, request.wrt, function, arguments, keywords)
    if kind.endswith(("jacobian", "hessian")):
        if kind.startswith("sparse") and not escapes:
            trace.refuse("a sparse Jacobian or Hessian cannot be taken in compiled code", "take it outside, or dense")
        take = jacobians.sweeps if kind.startswith("sparse") else jacobians.dense
        if kind.endswith("jacobian"):
            return take(trace, selected, False)
        with _for_hessian(trace):
            return take(trace, _of_gradient(request, selected), True)
    if kind.endswith("gradient"):
        pair = _gradient(trace, request, selected)
        return pair[1] if kind == "gradient" else pair
    return _linear_map(trace, request, selected, escapes)


def _derive(operator: Callable[..., Any], trace: Trace, /, *arguments: Any, **keywords: Any) -> Derived:
    options = dict(inspect.signature(operator).bind(*arguments, **keywords).arguments)
    inner = options.pop("f")
    known = {
        name: batches.known_axes(trace, value)
        if name.endswith("axes")
        else specializing.known(trace, value, f"`{name}`")
        for name, value in options.items()
    }
    return Derived(OPERATORS[operator](**known), inner)


def register_operators() -> None:
    """Lets them be called inside compiled code."""
    for operator in OPERATORS:
        native(operator)(functools.partial(_derive, operator))
