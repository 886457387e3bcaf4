"""Which arguments of a call the general tier differentiates."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Mapping
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from tangential._declarations import counts_as_float, parameter_annotations, resolve_wrt
from tangential._diagnostics import DifferentiationError, Location
from tangential._protocols import FieldRole, has_tangent
from tangential._source.origins import is_sparse

_ANYTHING = Signature([Parameter("arguments", Parameter.VAR_POSITIONAL), Parameter("keywords", Parameter.VAR_KEYWORD)])
_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


def location_of(function: Any) -> Location | None:
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno, code.co_name)


def method_and_receiver(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """What carries out a call, and the arguments that come before the caller's."""
    if type(function) is types.FunctionType:
        return function, ()
    if type(inspect.getattr_static(type(function), "__call__", None)) is types.FunctionType:
        function = function.__call__ if not hasattr(function, "_request") else function
    return (function.__func__, (function.__self__,)) if isinstance(function, types.MethodType) else (function, ())


def _signature(function: Any) -> Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _ANYTHING


class Selected:
    """A call, and the `points` at which it is differentiated. Its values are by position, or by keyword."""

    def __init__(self, wrt: Any, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> None:
        self.function, receiver = method_and_receiver(function)
        bound, given = len(receiver), (*receiver, *arguments)
        self.values: dict[Any, Any] = {**dict(enumerate(given)), **keywords}
        self.instead: Any = None
        self.count, self.location = len(given), location_of(function)
        signature = _signature(self.function)
        self.parameters = list(signature.parameters.values())
        named = None if isinstance(self.function, functools.partial) else self.function
        selection = resolve_wrt(named, signature, wrt, bound, self.location)
        self.bare, is_named = selection.bare, selection.positions is not None
        slots = self._every_slot(bound) if selection.positions is None else map(self._slot, selection.positions)
        self.slots = list(slots)
        self.roles = [
            FieldRole.FLOAT if is_named and type(self.values[x]) is int else self._role(x) for x in self.slots
        ]
        self.points = [self.values[slot] for slot in self.slots]
        for slot, point, role in zip(self.slots, self.points, self.roles, strict=True):
            if point is not None and not has_tangent(point, role) and not is_sparse(point):
                kind = f"an array of {point.dtype}" if isinstance(point, np.ndarray) else f"a `{type(point).__name__}`"
                message = f"`{self.name(slot)}` is {kind}, which is not differentiable"
                fix = "pass a float, an array of floats or a struct of them, or choose another parameter with `wrt`"
                raise DifferentiationError("non-differentiable-parameter", message, self.location, fix)

    def name(self, slot: int | str) -> str:
        is_named = isinstance(slot, int) and slot < len(self.parameters) and self.parameters[slot].kind in _POSITIONAL
        return self.parameters[int(slot)].name if is_named else slot if isinstance(slot, str) else f"argument {slot}"

    def _role(self, slot: int | str) -> FieldRole:
        hints = parameter_annotations(self.function) if isinstance(self.function, types.FunctionType) else {}
        return FieldRole.FLOAT if counts_as_float(hints.get(self.name(slot), Any)) else FieldRole.BY_VALUE

    def _slot(self, position: int) -> int | str:
        named = [each for each in self.parameters if each.kind is not Parameter.VAR_KEYWORD]
        parameter = named[min(position, len(named) - 1)]
        is_variadic = any(each.kind is Parameter.VAR_POSITIONAL for each in named)
        if 0 <= position < self.count and (is_variadic or parameter.kind is not Parameter.KEYWORD_ONLY):
            return position
        if self.values.setdefault(parameter.name, parameter.default) is Parameter.empty:
            raise TypeError(f"the function is missing the required argument '{parameter.name}'")
        return parameter.name

    def _every_slot(self, bound: int) -> list[int | str]:
        order = {each.name: position for position, each in enumerate(self.parameters)}
        named = sorted(list(self.values)[self.count :], key=lambda name: order.get(name, len(order)))
        slots = [x for x in (*range(bound, self.count), *named) if has_tangent(self.values[x], self._role(x))]
        if not slots:
            message, fix = "no argument of this call is differentiable", "pass a float or a float array"
            raise DifferentiationError("nothing-to-differentiate", message, self.location, fix)
        return slots

    def call_at(self, points: list[Any]) -> tuple[list[Any], dict[Any, Any]]:
        """The arguments and keywords, with other points."""
        values = self.values | dict(zip(self.slots, points, strict=True))
        return [values.pop(position) for position in range(self.count)], values
