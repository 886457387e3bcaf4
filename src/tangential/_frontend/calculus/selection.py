"""Which arguments of a call an operator differentiates."""

from __future__ import annotations

import contextlib
import inspect
import types
from inspect import Parameter, Signature
from typing import Any

from tangential._declarations import (
    check_declared,
    counts_as_float,
    declared_sets,
    has_rules,
    parameter_annotations,
    registry,
    resolve_wrt,
    widest_declared,
)
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError
from tangential._frontend.admission import examples
from tangential._frontend.data_model import objects
from tangential._frontend.machine import failures
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.syntax.binding import Mismatch, default_of, definition_of, location_of
from tangential._frontend.tangents import structures
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT
from tangential._frontend.values.compounds import Closure, Derived, Method, Partial
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import is_instance, type_name
from tangential._frontend.values.stand_ins import Array, Keywords, Opaque
from tangential._source.origins import is_sparse
from tangential._source.syntax_trees import SourceError

_ANYTHING = Signature([Parameter("arguments", Parameter.VAR_POSITIONAL), Parameter("keywords", Parameter.VAR_KEYWORD)])
HIGHER_ORDER = ", at a higher order"
FIRST = object()  # as `wrt`, the first argument, whatever a declaration prefers
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def _closure_signature(closure: Closure) -> Signature:
    given = closure.label.scope.node.args
    groups = [
        (given.posonlyargs, Parameter.POSITIONAL_ONLY),
        (given.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([given.vararg] if given.vararg else [], Parameter.VAR_POSITIONAL),
        (given.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([given.kwarg] if given.kwarg else [], Parameter.VAR_KEYWORD),
    ]
    return Signature([Parameter(each.arg, kind) for group, kind in groups for each in group])


def _signature(function: Any) -> Signature:
    if isinstance(function, Closure):
        return _closure_signature(function)
    if has_rules(function):
        return registry.rules[key_of(function)][0].signature
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _ANYTHING


def _without_operators(function: Any) -> Any:
    is_alike = isinstance(function, Derived) and function.label.kind != "hessian_vector_product"
    return _without_operators(function.parts[0]) if is_alike else function


class Selected:
    """A call, with the `points` at which it is differentiated. `run` makes the call with others in their place."""

    def __init__(self, trace: Trace, wrt: Any, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> None:
        self.trace, self.keywords = trace, dict(keywords)
        self.function, self.arguments, bound = function, list(arguments), 0
        if is_instance(function):
            function = objects.get_attribute(trace, function, "__call__", lambda: function)
        if isinstance(function, Method):
            self.function, self.arguments, bound = function.parts[0], [function.parts[1], *arguments], 1
        self.original, signature = self._innermost(self.function)
        self.parameters = list(signature.parameters.values())
        declared = self.original if not isinstance(self.original, Closure) and callable(self.original) else None
        self.hints = parameter_annotations(declared) if isinstance(declared, types.FunctionType) else {}
        is_whole = self.original is self.function
        wrt = bound if wrt is FIRST else wrt
        location = trace.location or location_of(self.original)
        named = declared if _without_operators(self.function) is self.original else None
        selection = resolve_wrt(named, signature, wrt, bound, location)
        self.bare = selection.bare
        if selection.positions is None:
            self.slots = self._every_slot(bound, named)
        else:
            self.slots = [self._slot(position) for position in selection.positions]
        self.points = tuple(self._value(slot) for slot in self.slots)
        self.names = [self._name(slot) for slot in self.slots]
        self.roles = [
            FLOAT if selection.positions is not None and is_number(point) else self._role(slot)
            for slot, point in zip(self.slots, self.points, strict=True)
        ]
        if is_whole and declared is not None and declared_sets(declared) and selection.positions:
            values = examples.Inventor(trace, with_data=False).example(tuple(self._values_in_order()))
            values = [float(x) if type(x) is int and at in selection.positions else x for at, x in enumerate(values)]
            check_declared(declared, values, selection.positions, trace.location)
        for name, point, role in zip(self.names, self.points, self.roles, strict=True):
            self._require_tangent(name, point, role)

    def _innermost(self, function: Any) -> tuple[Any, Signature]:
        """The function that gives the parameters their names, and those of them that are left to pass."""
        if is_instance(function):
            function = objects.get_attribute(self.trace, function, "__call__", lambda: None)
        if not isinstance(function, Derived | Method | Partial):
            return function, _signature(function)
        original, signature = self._innermost(function.parts[0])
        parameters = list(signature.parameters.values())
        if isinstance(function, Derived):
            if function.label.kind == "hessian_vector_product":
                return original, _ANYTHING
            return original, signature
        given = 1 if isinstance(function, Method) else len(function.parts[1])
        skipped = [each for each in parameters[:given] if each.kind in _POSITIONAL]
        kept = [each for each in parameters if each not in skipped and each.name not in (function.label or ())]
        return original, Signature(kept, __validate_parameters__=False)

    def _slot(self, position: int) -> int | str:
        """A position among the arguments, or a keyword."""
        named = [each for each in self.parameters if each.kind is not Parameter.VAR_KEYWORD]
        is_positional = position >= 0 and (position >= len(named) or named[position].kind is not Parameter.KEYWORD_ONLY)
        is_positional = is_positional or (
            position >= 0 and any(each.kind is Parameter.VAR_POSITIONAL for each in named)
        )
        if is_positional and position < len(self.arguments):
            return position
        parameter = named[min(position, len(named) - 1)]
        if parameter.name not in self.keywords:
            self.keywords[parameter.name] = self._default(parameter)
        return parameter.name

    def _default(self, parameter: Parameter) -> Any:
        """A wrapper's parameters are those of what it wraps."""
        if isinstance(self.original, Closure | types.FunctionType):
            with contextlib.suppress(Mismatch, SourceError):
                return default_of(self.trace, self.original, definition_of(self.original), parameter.name)
        if parameter.default is Parameter.empty:
            failures.fail(self.trace, TypeError, f"the function is missing the required argument '{parameter.name}'")
        return self.trace.inputs.constant(parameter.default)

    def _every_slot(self, bound: int, declared: Any) -> list[int | str]:
        order = {each.name: position for position, each in enumerate(self.parameters)}
        named = sorted(self.keywords, key=lambda name: order.get(name, len(order)))
        slots: list[int | str] = [*range(bound, len(self.arguments)), *named]
        slots = [slot for slot in slots if self._value(slot) is not None]
        slots = [slot for slot in slots if structures.has_tangent(self._value(slot), self._role(slot))]
        if declared is not None:
            positions = {slot if isinstance(slot, int) else order.get(slot, len(order)): slot for slot in slots}
            permitted = widest_declared(declared, list(positions), len(self._values_in_order()))
            slots = slots if permitted is None else [positions[position] for position in permitted]
        if not slots:
            message = "no argument of this call is differentiable"
            self.trace.refuse(message, "pass a float or a float array", "nothing-to-differentiate")
        return slots

    def _values_in_order(self) -> list[Any]:
        variadic = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
        rest = [each for each in self.parameters[len(self.arguments) :] if each.kind not in variadic]
        return [*self.arguments, *(self.keywords.get(each.name, each.default) for each in rest)]

    def _value(self, slot: int | str) -> Any:
        return self.arguments[slot] if isinstance(slot, int) else self.keywords[slot]

    def _name(self, slot: int | str) -> str:
        if isinstance(slot, str):
            return slot
        is_named = slot < len(self.parameters) and self.parameters[slot].kind in _POSITIONAL
        return self.parameters[slot].name if is_named else f"argument {slot}"

    def _role(self, slot: int | str) -> Any:
        return FLOAT if counts_as_float(self.hints.get(self._name(slot), Any)) else BY_VALUE

    def _require_tangent(self, name: str, point: Any, role: Any) -> None:
        if point is None or structures.has_tangent(point, role):
            return
        if isinstance(point, Opaque) and is_sparse(point.example):
            message = f"`{name}` is a sparse matrix, whose entries only the general tier differentiates"
            self.trace.refuse(message, "pass a dense array")
        kind = f"an array of {point.dtype}" if isinstance(point, Array) else f"a `{type_name(point)}`"
        fix = "pass a float, an array of floats or a struct of them, or choose another parameter with `wrt`"
        fix = f"pass `{name}.astype(float)`" if isinstance(point, Array) else fix
        location = self.trace.location or location_of(self.original)
        raise DifferentiationError(
            "non-differentiable-parameter", f"`{name}` is {kind}, which is not differentiable", location, fix
        )

    @property
    def subject(self) -> str:
        is_higher = isinstance(self.function, Derived) and self.function.label.differentiates
        return ", ".join(f"`{name}`" for name in self.names) + HIGHER_ORDER * is_higher

    @property
    def reachable(self) -> Any:
        return self.function, tuple(self.arguments), tuple(self.keywords.values())

    def run(self, points: tuple[Any, ...]) -> Any:
        arguments, keywords = list(self.arguments), dict(self.keywords)
        for slot, point in zip(self.slots, points, strict=True):
            (arguments if isinstance(slot, int) else keywords)[slot] = point  # type: ignore[index]
        return calls.call(self.trace, self.function, tuple(arguments), keywords)
