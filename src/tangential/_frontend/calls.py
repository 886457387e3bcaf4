"""Calls: choosing what carries one out, binding its arguments, and tracing a function in the place of its call."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any, get_origin

import numpy as np

import tangential._frontend as frontend
from tangential._declarations import has_rules
from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend import (
    conversion,
    dicts,
    exceptions,
    expressions,
    failures,
    flow,
    foreign,
    frames,
    generators,
    instances,
    labelled,
    mixtures,
    objects,
    prelude,
    recursion,
    resuming,
    specializing,
    statements,
    ufuncs,
    wrapped,
)
from tangential._frontend.intrinsics import COMPILE_TIME, FUNCTIONS
from tangential._frontend.natives import NATIVES, Declined, is_foreign, module_of
from tangential._frontend.scopes import Definition, scope_of
from tangential._frontend.source import SourceError, find_definition
from tangential._frontend.tracing import Poisoned, Restart, Trace
from tangential._frontend.values import (
    POISON,
    Abstract,
    Closure,
    Derived,
    Method,
    Native,
    Opaque,
    Partial,
    Variant,
    is_known,
    is_mixed,
    type_name,
    type_of,
)

Keywords = Mapping[str, Any]
NO_KEYWORDS: Keywords = MappingProxyType({})
_PLACEHOLDER = getattr(functools, "Placeholder", object())  # Python 3.14
_definitions: dict[tuple[int, int], Definition] = {}


class Mismatch(Exception):
    """The arguments do not fit the parameters."""


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords = NO_KEYWORDS) -> Any:
    if isinstance(function, Abstract):
        return _call_abstract(trace, function, arguments, keywords)
    if (
        any(map(labelled.has_labels, (*arguments, *keywords.values())))
        and (result := labelled.call(trace, function, arguments, keywords)) is not NotImplemented
    ):
        return result
    if trace.depth:
        frontend.rules.enforce_declarations(trace, function, arguments, keywords)
        if has_rules(function):
            return frontend.rules.call(trace, function, arguments, keywords)
    return call_without_rules(trace, function, arguments, keywords)


def _call_abstract(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if isinstance(function, Closure):
        return invoke(trace, function, arguments, keywords)
    if isinstance(function, Method):
        return call(trace, function.parts[0], (function.parts[1], *arguments), keywords)
    if isinstance(function, Native):
        return function.label(trace, *function.parts, *arguments, **keywords)
    if isinstance(function, Partial):
        inner, given, values = function.parts
        return call(
            trace,
            inner,
            _completed(trace, given, arguments),
            dict(zip(function.label, values, strict=True)) | {**keywords},
        )
    if isinstance(function, Derived):
        return frontend.derivatives.call(trace, function.label, function.parts[0], arguments, keywords)
    if isinstance(function, Variant):
        return flow.split(trace, function, lambda one: call(trace, one, arguments, keywords))
    if (method := objects.special_method(trace, function, "__call__")) is not None:
        return method(*arguments, **keywords)
    if isinstance(function, Opaque):
        return foreign.call(trace, function, arguments, keywords)
    failures.fail(trace, TypeError, f"'{type_name(function)}' object is not callable")


def _completed(trace: Trace, given: tuple[Any, ...], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A partial's arguments, with its placeholders filled first."""
    count = sum(value is _PLACEHOLDER for value in given)
    if len(arguments) < count:
        message = f"missing positional arguments in 'partial' call; expected at least {count}, got {len(arguments)}"
        failures.fail(trace, TypeError, message)
    rest = iter(arguments)
    return (*[next(rest) if value is _PLACEHOLDER else value for value in given], *rest)


def implementation_of(function: Any) -> Any:
    try:
        return FUNCTIONS.get(function)
    except TypeError:  # not hashable
        return None


def call_without_rules(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if (replacement := prelude.REPLACEMENTS.get(id(function))) is not None:
        return invoke(trace, replacement, arguments, keywords)
    entry, implementation = NATIVES.get(id(function)), implementation_of(function)
    if entry or implementation or isinstance(function, np.ufunc):
        if any(isinstance(argument, Variant) for argument in arguments):
            return flow.split_all(trace, arguments, lambda *plain: call_without_rules(trace, function, plain, keywords))
        if entry:
            return _call_native(trace, function, entry[1], arguments, keywords)
        if implementation is None:
            return ufuncs.call(trace, function, arguments, dict(keywords))
        if module_of(function) == "math" and is_known(arguments) and not keywords:
            return foreign.fold(trace, function, arguments, {})
        return call_library(trace, function, implementation, arguments, keywords)
    if isinstance(function, type):
        return instances.instantiate(trace, function, arguments, keywords)
    if isinstance(function, FunctionType):
        if function in COMPILE_TIME:
            given = specializing.known(trace, (arguments, tuple(keywords.items())))
            return foreign.fold(trace, function, given[0], dict(given[1]))
        if function.__name__ == "__init__" and objects.is_generated(function):
            return instances.call_generated(trace, function, arguments[0], arguments[1:], keywords)
        if not is_foreign(module_of(function)):
            return _call_python(trace, function, arguments, keywords)
        if function.__code__.co_qualname == "contextmanager.<locals>.helper":
            inner = exceptions.manager_from(trace, trace.inputs.constant(function.__wrapped__))  # type: ignore[attr-defined]
            return call(trace, inner, arguments, keywords)
        if function.__code__.co_qualname == "singledispatch.<locals>.wrapper" and arguments:
            return flow.split(
                trace, arguments[0], lambda one: _dispatch(trace, function, (one, *arguments[1:]), keywords)
            )
    elif isinstance(origin := get_origin(function), type):
        return call(trace, origin, arguments, keywords)
    elif wrapped.inner_function(function) is not None:
        return wrapped.call(trace, function, arguments, keywords)
    elif isinstance(function, MethodType) and not is_foreign(module_of(function.__func__)):
        inputs = trace.inputs
        return call(
            trace, inputs.constant(function.__func__), (inputs.constant(function.__self__), *arguments), keywords
        )
    elif (method := objects.special_method(trace, function, "__call__")) is not None:
        return method(*arguments, **keywords)
    if not callable(function):
        failures.fail(trace, TypeError, f"'{type_name(function)}' object is not callable")
    return foreign.call(trace, function, arguments, keywords)


def _dispatch(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if is_mixed(first := arguments[0]):
        return mixtures.split(trace, first, lambda one: _dispatch(trace, function, (one, *arguments[1:]), keywords))
    inputs, cls = trace.inputs, type_of(arguments[0]) or object
    expression = f"{inputs.name_of(function)}.dispatch({inputs.name_of(cls)})"
    return call(
        trace,
        inputs.at_site(f"{id(function)}.{id(cls)}", expression, lambda: function.dispatch(cls)),
        arguments,
        keywords,
    )


def _call_native(trace: Trace, function: Any, handler: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    try:
        return handler(trace, *arguments, **keywords)
    except Declined as declined:
        reason = str(declined)
    except TypeError as error:
        if isinstance(error, DifferentiationError) or error.__traceback__.tb_next is not None:  # type: ignore[union-attr]
            raise
        reason = str(error).partition("() ")[2]
    return foreign.call(trace, function, arguments, keywords, _unsupported_form(trace, function, reason))


def _unsupported_form(trace: Trace, function: Any, reason: str) -> DifferentiationError:
    message = f"cannot differentiate this form of `{foreign.name_of(function)}`: it {reason}"
    return trace.error("unsupported", message, "leave that argument out, or register a rule with @tg.derivative")


def call_library(trace: Trace, original: Any, implementation: Any, arguments: Any, keywords: Keywords) -> Any:
    """What the library cannot compile still runs in Python, if nothing in it is active."""
    site = trace.site("library")
    from_library = trace.frame is not None and trace.frame.definition.is_library
    if (error := trace.hints.refused.get(site)) is None:
        try:
            values = _bind(trace, implementation, definition_of(implementation), arguments, keywords)
        except Mismatch as mismatch:
            error = _unsupported_form(trace, original, str(mismatch))
        else:
            try:
                if not from_library:
                    conversion.refuse_subclasses(trace, (arguments, tuple(keywords.values())))
                return _run(trace, implementation, definition_of(implementation), values)
            except DifferentiationError as refusal:
                if from_library or refusal.code == "too-large":
                    raise
                trace.hints.refused[site] = refusal
                raise Restart from None
    return foreign.call(trace, original, arguments, keywords, error)


def _call_python(trace: Trace, function: FunctionType, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    try:
        definition_of(function)
    except SourceError as error:
        if error.stale:
            trace.refuse(str(error), "reload the module, or restart Python", "stale-source")
        fix = "define it in a file or a notebook cell, or register a rule with @tg.derivative"
        diagnostic = trace.error("no-source", f"cannot differentiate a function with no source: {error}", fix)
        return foreign.call(trace, function, arguments, keywords, diagnostic)
    return invoke(trace, function, arguments, keywords)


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


def invoke(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords = NO_KEYWORDS) -> Any:
    """Call a function whose source can be read."""
    definition = definition_of(function)
    try:
        values = _bind(trace, function, definition, arguments, keywords)
    except Mismatch as mismatch:
        message = f"{definition.code.co_qualname}() {mismatch}"
    else:
        return _run(trace, function, definition, values)
    failures.fail(trace, TypeError, message)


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
        named = [
            parameter.arg for parameter, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default
        ]
        if name in named:
            return function.parts[1][named.index(name)]
    elif name in (function.__kwdefaults__ or ()):
        return trace.inputs.default(function, name, definition.is_library)
    raise Mismatch(f"is missing the required argument '{name}'")


def _bind(trace: Trace, function: Any, definition: Definition, arguments: Any, keywords: Keywords) -> dict[str, Any]:
    given = definition.scope.node.args
    count = len(given.posonlyargs) + len(given.args)
    names = definition.scope.parameters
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
        values[given.kwarg.arg] = dicts.new_dict(trace, extra)
    return {name: values[name] if name in values else default_of(trace, function, definition, name) for name in names}


def _run(trace: Trace, function: Any, definition: Definition, values: dict[str, Any]) -> Any:
    if definition.scope.is_generator:
        if generators.is_resumed(trace):
            return resuming.start(trace, function, definition, values)
        return generators.new_generator(trace, _run_generator, function, tuple(values.values()))
    result = recursion.call(trace, function, definition, values)
    if result is POISON:
        raise Poisoned
    return result


def _run_generator(trace: Trace, consumer: generators.Consumer, function: Any, values: tuple[Any, ...]) -> None:
    definition = definition_of(function)
    recursion.call(trace, function, definition, dict(zip(definition.scope.parameters, values, strict=True)), consumer)


def inline(trace: Trace, function: Any, definition: Definition, values: dict[str, Any], consumer: Any = None) -> Any:
    frame, node = frames.Frame(trace, definition, function), definition.scope.node
    frame.consumer, frame.returns = consumer, flow.new_target(trace)

    def body() -> Any:
        frame.bind(trace, dict(values))
        if isinstance(node, ast.Lambda):
            result = expressions.evaluate(trace, node.body)
            frames.locate(trace, node.body)
            trace.returned = trace.location
            return result
        statements.execute(trace, node.body)
        frames.keep_only(trace, frozenset())
        return None

    return in_frame(trace, frame, lambda: flow.catch(trace, frame.returns, body))


def in_frame(trace: Trace, frame: frames.Frame, body: Callable[[], Any]) -> Any:
    context = trace.frame, trace.path, trace.node, trace.builder.location
    trace.path = trace.extend_path(trace.node, frame.definition)
    frames.enter(trace, frame)
    try:
        return body()
    finally:
        trace.frame, trace.path, trace.node, trace.builder.location = context


def location_of(function: Any) -> Location | None:
    """The first line of a function's definition."""
    code = function.label.code if isinstance(function, Closure) else getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return None
    text = linecache.getline(code.co_filename, code.co_firstlineno)
    return Location(code.co_filename, code.co_firstlineno, code.co_name, len(text) - len(text.lstrip()))
