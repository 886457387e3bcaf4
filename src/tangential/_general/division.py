"""Choosing where a function that the compiler has refused is divided, for the values of one call."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
import linecache
import math
import types
from typing import Any

import numpy as np

from tangential._declarations import has_rules
from tangential._declarations.annotations import scope_of
from tangential._declarations.sites import look_up
from tangential._diagnostics import DifferentiationError
from tangential._general.selection import Selected
from tangential._runtime.descriptions import name_of
from tangential._source.dividing import Division, Indivisible
from tangential._source.origins import is_generated, is_library, module_of
from tangential._source.reach import reachable
from tangential._source.syntax_trees import SourceError, find_definition

_CONVERSIONS = float, len, list, tuple, np.array, np.asarray
# A statement that only reads and does arithmetic calls none of these.
_NOT_OPERATORS = {"__init__", "__post_init__", "__new__", "__call__", "__repr__", "__str__", "__eq__", "__hash__"}


def divide(call: Selected, given: set[Any], error: DifferentiationError) -> Division:
    """`given` are the positions and keywords of the arguments. Raises Indivisible."""
    function, names = call.function, list(map(call.name, call.slots))
    if type(function) is not types.FunctionType or has_rules(function) or hasattr(function, "__wrapped__"):
        raise Indivisible
    code = function.__code__
    if not given.issuperset(call.slots) or not set(names) <= set(code.co_varnames) or len(set(names)) < len(names):
        raise Indivisible
    try:
        definition = find_definition(code, function.__globals__)
    except SourceError:
        raise Indivisible from None
    variables = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
    visible, classes = vars(builtins) | scope_of(function) | variables, _classes_in(call.points)
    is_fixed = functools.partial(_is_fixed, visible, classes)
    division = Division(code, definition, _last_line(error, code), names, is_fixed)
    read = {getattr(node, "attr", "") for statement in division.deferred for node in ast.walk(statement)}
    if read and (any(_runs_code(cls, read) for cls in classes) or _is_shared(call)):
        raise Indivisible
    return division


def _is_shared(call: Selected) -> bool:
    """Whether a part of a point that could be changed is within reach by another path."""
    others = [call.function, *(value for slot, value in call.values.items() if slot not in call.slots)]
    parts = {id(each) for each in reachable(call.points) if isinstance(each, list | dict | set | np.ndarray)}
    return not parts.isdisjoint(map(id, reachable(others)))


def _last_line(error: DifferentiationError, code: types.CodeType) -> int | None:
    """Of the function's own lines that lead to a refusal. A value of unknown type may come from any earlier one."""
    if error.code == "opaque-value":
        return None
    places = [each._location and list(each._location.chain())[-1] for each in (error, *error._others)]
    if not all(place and (place.filename, place.function) == (code.co_filename, code.co_name) for place in places):
        raise Indivisible
    return max(place.line for place in places if place)


def serves_one_call(made: list[Any]) -> bool:
    """Whether a set-up has made a class, or a function from text, whose source is kept only under hooks."""
    functions = (each for each in reachable(made) if type(each) is types.FunctionType and not is_generated(each))
    files = {each.__code__.co_filename for each in functions if not is_library(module_of(each))}
    return not all(map(linecache.getlines, files)) or not all(map(name_of, _classes_in(made)))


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
