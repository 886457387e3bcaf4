"""The errors and warnings that activity reveals."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tangential._autodiff.activity import PRODUCTS, Activity
from tangential._diagnostics import Diagnostic, DifferentiationError, DifferentiationWarning
from tangential._ir.nodes import INT, Op, Operation, Value
from tangential._ir.primitive import Slope
from tangential._ir.scalars import LINEAR, PRIMITIVES


def diagnose(activity: Activity) -> Iterator[Diagnostic]:
    for operation in activity.scope.operations:
        yield from _errors(activity, operation)
        if problem := _nonlinearity(activity, operation):
            fix = "a differential or pullback may only add tangents, and scale them by values that are not tangents"
            yield DifferentiationError("nonlinear-map", f"this map is not linear: {problem}", operation.location, fix)
    request, memory = activity.memory.request, activity.memory
    members = (pointer for group in memory.ports for pointer in group.members)
    if any(pointer.made_by(Op.ALLOCATE) for pointer in members if pointer not in request.ports):
        message = "cannot tell the tangents of this call's arguments from other arrays"
        yield DifferentiationError("unsupported", message, request.operation.location, "pass copies of the arrays")
    if not request.transposes_rule and request.runs and _is_constant(activity):
        message = "the result does not depend on what it is differentiated with respect to, so its derivative is zero"
        fix = "check `wrt`, or wrap the result in tg.without_derivative if that is meant"
        yield DifferentiationWarning("constant-result", message, request.operation.location, fix)


def _errors(activity: Activity, operation: Operation) -> Iterator[Diagnostic]:
    name, location, request = operation.name, operation.location, activity.memory.request
    if name is Op.CALLBACK:
        yield from _callback_errors(activity, operation)
    elif name is Op.FORBID and operation.attributes.level in (None, request.level):
        operands, sizes = iter(operation.operands), operation.attributes.groups or [len(operation.operands)]
        groups = [activity.graph.seen_by(operation, list(islice(operands, size))) for size in sizes]
        varied = activity.varied if operation.attributes.level is None else activity.influenced
        if not any(map(varied.isdisjoint, groups)):
            yield operation.attributes.diagnostic
    elif name is Op.CONVERT and operation.result.type is INT and operation.result in activity.active:
        message = "a differentiated value reaches the result through a conversion to int, which has no derivative"
        fix = "write math.floor(x), or int(tg.without_derivative(x)), if a zero derivative is meant"
        yield DifferentiationError("integer-conversion", message, location, fix)
    elif name in PRIMITIVES and operation.result in activity.active:
        for position, (operand, slope) in enumerate(PRIMITIVES[name].partials_by(operation.operands), 1):
            if slope is Slope.UNKNOWN and operand in activity.varied:
                message = f"the derivative of `{name}` in its argument {position} is not known"
                fix = "register a rule with @tg.derivative, or pass that argument through tg.without_derivative"
                yield DifferentiationError("unknown-derivative", message, location, fix)
    elif name is Op.ADJOINT and operation in activity.active and request.forward and not operation.attributes.linear:
        message = "`with_derivative` changes the reverse pass, so it cannot be differentiated in forward mode"
        fix = "use tg.gradient or tg.pullback, or register a rule with @tg.derivative"
        yield DifferentiationError("forward-hook", message, location, fix)
    elif name is Op.WITH_TANGENT and operation.operands[0] in activity.linear:
        is_outer = not activity.memory.is_own(operation, name)
        if is_outer and operation.result in activity.active:
            message = "cannot take a higher derivative through a rule that is applied to a tangent"
            yield DifferentiationError("unsupported", message, location, "write the linear map without that function")


def _callback_errors(activity: Activity, callback: Operation) -> Iterator[Diagnostic]:
    if callback not in activity.active:
        return
    description = callback.attributes.description or "this call"
    tainted = [node for node in activity.graph.inputs[callback] if node in activity.tainted]
    handles = [result for result in callback.results if result.type is INT]
    users = [user for handle in handles for user in activity.users.get(handle, ()) if user in activity.useful]
    if not tainted or not activity.linear.issuperset(tainted) or not activity.tainted.issuperset(users):
        message = f"cannot differentiate {description}, which runs in Python"
        fix = "register a rule with @tg.derivative, or pass its arguments through tg.without_derivative"
        yield callback.attributes.diagnostic or DifferentiationError("opaque-call", message, callback.location, fix)
    elif activity.memory.request.transposed:
        has, lacks = (
            ("pullback", "differential") if activity.memory.request.transposes_rule else ("differential", "pullback")
        )
        message = (
            f"this needs a {lacks} rule: the {has} calls {description}, which runs in Python and cannot be transposed"
        )
        fix = f"register a second rule that returns tg.ValueWith{lacks.capitalize()}"
        yield DifferentiationError("missing-rule", message, callback.location, fix)


def _nonlinearity(activity: Activity, operation: Operation) -> str | None:
    name, operands, linear = operation.name, operation.operands, activity.linear

    def is_offset(value: Value) -> bool:
        certain = value.constant is not None or value.operation is None or value.operation.name is not Op.LOAD
        return certain and value not in activity.tainted and (value in activity.nonzero or bool(value.constant))

    if activity.memory.is_own(operation, Op.WITH_TANGENT):
        return "its result does not depend on the tangent" if is_offset(operands[1]) else None
    if name in (Op.STORE, Op.ACCUMULATE) and operands[2].type.is_float:
        is_port = activity.memory.of(operands[0]) in activity.memory.ports or operands[0].made_by(Op.PORT)
        own = is_port and activity.graph.place(operands[0]).versions[0] in activity.tainted
        return "its result does not depend on the tangent" if own and is_offset(operands[2]) else None
    if name is Op.MATMUL:
        return "it multiplies two tangents" if linear.issuperset(activity.graph.inputs[operation]) else None
    if name not in PRIMITIVES or not any(operand in linear and operand.type.is_float for operand in operands):
        return None
    if name in PRODUCTS:
        return "it multiplies two tangents" if linear.issuperset(operands) else None
    if name is Op.DIVIDE:
        return "it divides by a tangent" if operands[1] in linear else None
    if name is Op.DETACH:
        return "it takes a tangent as a constant" if operation.result in activity.useful else None
    if name in LINEAR and operation.result.type.is_float:
        numbers = operands[1:] if name is Op.SELECT else operands
        return "it adds a constant to a tangent" if any(map(is_offset, numbers)) else None
    if name is Op.SURROGATE:
        return None
    return "it compares a tangent" if PRIMITIVES[name].predicate else f"it applies `{name}` to a tangent"


def _is_constant(activity: Activity) -> bool:
    memory = activity.memory
    for group in memory.ports:
        for place in activity.graph.places[group].values():
            if any(write in activity.varied for _, write in place.writes):
                return False
    detached = [operation for operation in activity.scope.operations if operation.name is Op.DETACH]
    return not any(
        operation.operands[0] in activity.varied or operation.result in activity.useful for operation in detached
    )
