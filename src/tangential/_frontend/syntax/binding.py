"""A function's definition, and binding the arguments of a call to its parameters."""

from __future__ import annotations

import linecache
from types import CodeType
from typing import Any

from tangential._diagnostics import Location
from tangential._frontend.machine.new_containers import new_dict
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Closure
from tangential._frontend.values.stand_ins import Keywords
from tangential._source.scopes import Definition, scope_of
from tangential._source.syntax_trees import find_definition

_definitions: dict[tuple[int, int], Definition] = {}


class Mismatch(Exception):
    """The arguments do not fit the parameters."""


def definition_of(function: Any) -> Definition:
    if isinstance(function, Closure):
        found: Definition = function.label
        return found
    code: CodeType = function.__code__
    key = id(code), id(function.__globals__)
    if key not in _definitions:
        scope = scope_of(find_definition(code, function.__globals__))
        _definitions[key] = Definition(scope, code, function.__globals__, code.co_freevars)
    return _definitions[key]


def forget_definitions() -> None:
    """Those of the user's functions, which hold their globals. A compilation needs each to stay the same object."""
    for key in [key for key, each in _definitions.copy().items() if not each.is_library]:
        del _definitions[key]


def default_of(trace: Trace, function: Any, definition: Definition, name: str) -> Any:
    """Raises Mismatch if the parameter has none."""
    given = definition.scope.node.args
    positional = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
    is_closure = isinstance(function, Closure)
    if name in positional:
        position = positional.index(name) - len(positional)
        if len(function.parts[0] if is_closure else function.__defaults__ or ()) >= -position:
            if is_closure:
                return function.parts[0][position]
            return trace.inputs.default(function, position, definition.is_library)
    elif is_closure:
        named = [each.arg for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default]
        if name in named:
            return function.parts[1][named.index(name)]
    elif (key := definition.mangled(name)) in (function.__kwdefaults__ or ()):
        return trace.inputs.default(function, key, definition.is_library)
    raise Mismatch(f"is missing the required argument '{name}'")


def bind(trace: Trace, function: Any, definition: Definition, arguments: Any, keywords: Keywords) -> dict[str, Any]:
    given = definition.scope.node.args
    count = len(given.posonlyargs) + len(given.args)
    names = definition.scope.parameters
    if len(arguments) == count == len(names) and not keywords:
        return dict(zip(names, arguments))
    values = dict(zip(names[:count], arguments, strict=False))
    if given.vararg:
        values[given.vararg.arg] = tuple(arguments[count:])
    elif len(arguments) > count:
        raise Mismatch(f"takes {count} positional arguments but {len(arguments)} were given")
    extra = {}
    for name, value in keywords.items():
        if any(parameter.arg == name for parameter in (*given.args, *given.kwonlyargs)):
            if name in values:
                raise Mismatch(f"got multiple values for argument '{name}'")
            values[name] = value
        elif given.kwarg:
            extra[name] = value
        else:
            raise Mismatch(f"got an unexpected keyword argument '{name}'")
    if given.kwarg:
        values[given.kwarg.arg] = new_dict(trace, extra)
    return {name: values[name] if name in values else default_of(trace, function, definition, name) for name in names}


def location_of(function: Any) -> Location | None:
    """The first line of a function's definition."""
    code = function.label.code if isinstance(function, Closure) else getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return None
    text = linecache.getline(code.co_filename, code.co_firstlineno)
    return Location(code.co_filename, code.co_firstlineno, code.co_name, len(text) - len(text.lstrip()))
