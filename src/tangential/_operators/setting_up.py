"""Set-up code that does not compile, and uses nothing that is differentiated, runs as plain Python.

The rest of the function is then differentiated as a function of its own, whose arguments are the set-up's variables.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
import math
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from tangential._declarations import has_rules, parameter_annotations
from tangential._declarations.annotations import scope_of
from tangential._declarations.requests import Request
from tangential._declarations.sites import look_up
from tangential._diagnostics import DifferentiationError
from tangential._frontend.running.captures import reachable
from tangential._general.selection import Selected, location_of, method_and_receiver
from tangential._protocols.graph import Graph, Kind
from tangential._runtime.descriptions import name_of
from tangential._runtime.specializations import Call
from tangential._source.dividing import Division, Indivisible
from tangential._source.origins import is_generated, is_library, module_of
from tangential._source.syntax_trees import SourceError, find_definition

_CONVERSIONS = float, len, list, tuple, np.array, np.asarray
# A statement that only reads and does arithmetic calls none of these.
_NOT_OPERATORS = {"__init__", "__post_init__", "__new__", "__call__", "__repr__", "__str__", "__eq__", "__hash__"}


class SetUp:
    """For the calls that have one outline. Raises Indivisible."""

    def __init__(self, request: Request, call: Call, error: DifferentiationError) -> None:
        try:
            selected = Selected(request.wrt, *call)
            function = selected.function
            if type(function) is not types.FunctionType or has_rules(function) or hasattr(function, "__wrapped__"):
                raise Indivisible
            code, definition = function.__code__, find_definition(function.__code__, function.__globals__)
        except (TypeError, SourceError):
            raise Indivisible from None
        self.slots, self.roles, names = selected.slots, selected.roles, list(map(selected.name, selected.slots))
        given = {*range(selected.count), *call.keywords}
        if not given.issuperset(self.slots) or not set(names) <= set(code.co_varnames) or len(set(names)) < len(names):
            raise Indivisible
        variables = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
        visible, classes = vars(builtins) | scope_of(function) | variables, _classes_in(selected.points)
        is_fixed = functools.partial(_is_fixed, visible, classes)
        self.division = Division(code, definition, _last_line(error, code), names, is_fixed)
        read = [node for statement in self.division.deferred for node in ast.walk(statement)]
        if read and any(_runs_code(cls, {getattr(node, "attr", "") for node in read}) for cls in classes):
            raise Indivisible
        self.request = request._replace(wrt=0 if selected.bare else tuple(range(len(names))))
        self.hints = {name: hint for name, hint in parameter_annotations(function).items() if name in names}
        self._makes_classes: bool | None = None

    def head(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Call, list[Any]]:
        """With the points, which it is not given."""
        function, receiver = method_and_receiver(function)
        values: dict[Any, Any] = {**dict(enumerate((*receiver, *arguments))), **keywords}
        points, head = [values[slot] for slot in self.slots], _with_code(function, self.division.head)
        head.__defaults__, head.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        values |= dict.fromkeys(self.slots, ...)
        return Call(head, tuple(map(values.pop, range(len(receiver) + len(arguments)))), values), points

    def tail(self, function: Any, points: list[Any], variables: dict[str, Any]) -> Call:
        passed = self.division.passed
        code = self.division.tail(tuple(name for name in passed if name not in variables))
        tail = _with_code(method_and_receiver(function)[0], code)
        tail.__annotations__ = self.hints
        return Call(tail, (*points, *map(variables.get, passed)), {})

    def run(self, *call: Any) -> tuple[Call, dict[str, Any]]:
        """The call that is left to differentiate, and the variables, which have to outlive it."""
        head, points = self.head(*call)
        before = self._contents(points)
        variables = head.function(*head.arguments, **head.keywords)
        if self._contents(points) != before:
            message = "a differentiated argument is reachable by two paths, and the function writes to it"
            raise DifferentiationError("aliased-write", message, location_of(head.function), "pass a copy")
        return self.tail(call[0], points, variables), variables

    def makes_classes(self, variables: dict[str, Any]) -> bool:
        """Code that has been compiled for a class of one call would serve no other."""
        if self._makes_classes is None:
            classes = _classes_in([variables.get(name) for name in self.division.made])
            self._makes_classes = not all(map(name_of, classes))
        return self._makes_classes

    def _contents(self, points: list[Any]) -> list[Any]:
        graphs = (Graph(point, role, enter_manifolds=True) for point, role in zip(points, self.roles, strict=True))
        leaves = (leaf for graph in graphs for leaf in graph.leaves)
        return [leaf.value.tobytes() if leaf.kind is Kind.ARRAY else leaf.value for leaf in leaves]


def _last_line(error: DifferentiationError, code: types.CodeType) -> int | None:
    """Of the function's own lines that lead to a refusal. A value of unknown type may come from any earlier one."""
    if error.code == "opaque-value":
        return None
    places = [each._location and list(each._location.chain())[-1] for each in (error, *error._others)]
    if not all(place and (place.filename, place.function) == (code.co_filename, code.co_name) for place in places):
        raise Indivisible
    return max(place.line for place in places if place)


def _with_code(function: types.FunctionType, code: types.CodeType) -> types.FunctionType:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return types.FunctionType(code, function.__globals__, None, None, tuple(cells[name] for name in code.co_freevars))


def _classes_in(values: list[Any]) -> set[type]:
    """The user's own."""
    classes = {value if isinstance(value, type) else type(value) for value in reachable(values)}
    return {cls for cls in classes if not is_library(module_of(cls))}


def _is_fixed(visible: dict[str, Any], classes: set[type], name: ast.expr) -> bool:
    """Whether it names a constant of a library, or a function of its arguments alone. A dataclass joins `classes`."""
    value = look_up(name, visible)
    if isinstance(value, type) and is_generated(value.__init__) and not hasattr(value, "__post_init__"):  # type: ignore[misc]
        classes.add(value)
        return all(field.default_factory is dataclasses.MISSING for field in dataclasses.fields(value))
    if isinstance(value, float) and isinstance(name, ast.Attribute):
        return any(look_up(name.value, visible) is library for library in (math, np))
    is_mathematical = isinstance(value, np.ufunc) and "vectorized" not in value.__name__
    return is_mathematical or module_of(value) == "math" or any(value is each for each in _CONVERSIONS)


def _runs_code(cls: type, attributes: set[str]) -> bool:
    """Whether the user's code may run when one of these attributes is read, or an operator is applied."""
    bases = (base for base in cls.__mro__ if not is_library(module_of(base)))
    members = ((name, member) for base in bases for name, member in vars(base).items())
    return any(
        name in attributes or (name.startswith("__") and name not in _NOT_OPERATORS)
        for name, member in members
        if hasattr(member, "__get__") and not is_generated(member) and _is_written_in_python(member)
    )


def _is_written_in_python(descriptor: Any) -> bool:
    if isinstance(descriptor, types.FunctionType):
        return not is_library(module_of(descriptor))
    return isinstance(descriptor, property) or isinstance(type(descriptor).__get__, types.FunctionType)
