"""Calls: choosing what carries one out, binding its arguments, and tracing a function in the place of its call."""

from __future__ import annotations

import ast
import functools
from types import FunctionType, MethodType
from typing import Any, get_origin

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tangential._declarations import registry
from tangential._declarations.storage import key_of
from tangential._diagnostics import DifferentiationError
from tangential._frontend.data_model import instances, labelled, objects
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.foreign.folding import fold
from tangential._frontend.machine import failures, flow, mixtures, specializing
from tangential._frontend.numeric import ufuncs
from tangential._frontend.running.handlers import name_of
from tangential._frontend.state import last_uses
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Poisoned, Trace
from tangential._frontend.syntax import (
    exceptions,
    expressions,
    frames,
    generators,
    recursion,
    resuming,
    statements,
    wrapped,
)
from tangential._frontend.syntax.binding import Mismatch, bind, definition_of
from tangential._frontend.values.compounds import Closure, Derived, Method, Native, Partial
from tangential._frontend.values.numbers import is_mixed
from tangential._frontend.values.queries import is_known, type_name, type_of
from tangential._frontend.values.stand_ins import NO_KEYWORDS, POISON, Abstract, Keywords, Opaque, Variant
from tangential._intrinsics.registry import COMPILE_TIME, NATIVES, REPLACEMENTS, Declined, implementation_of
from tangential._source.origins import inner_function, is_foreign, is_generated, module_of
from tangential._source.scopes import Definition
from tangential._source.syntax_trees import SourceError

_PLACEHOLDER = getattr(functools, "Placeholder", object())  # Python 3.14
# The library calls these at every turn, and they need no trial.
_ABOUT_SHAPES_AND_TYPES = set(map(id, (np.dtype, np.can_cast, normalize_axis_index, normalize_axis_tuple)))


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords = NO_KEYWORDS) -> Any:
    if isinstance(function, Abstract):
        return _call_abstract(trace, function, arguments, keywords)
    has_labels = any(map(columns.has_labels, (*arguments, *keywords.values()) if keywords else arguments))
    if has_labels and (result := labelled.call(trace, function, arguments, keywords)) is not NotImplemented:
        return result
    if trace.here.depth and ((key := key_of(function)) in registry.rules or key in registry.declarations):
        return trace.interpreter.call_with_rules(function, arguments, keywords)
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
        named = dict(zip(function.label, values, strict=True)) | {**keywords}
        return call(trace, inner, _completed(trace, given, arguments), named)
    if isinstance(function, Derived):
        return trace.interpreter.differentiate(function.label, function.parts[0], arguments, keywords)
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


def call_without_rules(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if (replacement := REPLACEMENTS.get(id(function))) is not None:
        return invoke(trace, replacement, arguments, keywords)
    implementation = None if (entry := NATIVES.get(id(function))) else implementation_of(function)
    if entry or implementation or isinstance(function, np.ufunc):
        if Variant in map(type, arguments):
            return flow.split_all(trace, arguments, lambda *plain: call_without_rules(trace, function, plain, keywords))
        if entry:
            return _call_native(trace, function, entry[1], arguments, keywords)
        if implementation is None:
            return ufuncs.call(trace, function, arguments, dict(keywords))
        if module_of(function) == "math" and is_known(arguments) and not keywords:
            return fold(trace, function, arguments, {})
        return call_library(trace, function, implementation, arguments, keywords)
    if id(function) in _ABOUT_SHAPES_AND_TYPES and trace.in_numpy and is_known((*arguments, *keywords.values())):
        return fold(trace, function, arguments, dict(keywords))
    if isinstance(function, type):
        return instances.instantiate(trace, function, arguments, keywords)
    if isinstance(function, FunctionType):
        if function in COMPILE_TIME:
            given = specializing.known(trace, (arguments, tuple(keywords.items())))
            return fold(trace, function, given[0], dict(given[1]))
        if function.__name__ == "__init__" and is_generated(function):
            return instances.call_generated(trace, function, arguments[0], arguments[1:], keywords)
        if not is_foreign(module_of(function)):
            return _call_python(trace, function, arguments, keywords)
        if function.__code__.co_qualname == "contextmanager.<locals>.helper":
            inner = exceptions.manager_from(trace, trace.inputs.constant(function.__wrapped__))  # type: ignore[attr-defined]
            return call(trace, inner, arguments, keywords)
        if function.__code__.co_qualname == "singledispatch.<locals>.wrapper" and arguments:
            first, *rest = arguments
            return flow.split(trace, first, lambda one: _dispatch(trace, function, (one, *rest), keywords))
    elif isinstance(origin := get_origin(function), type):
        return call(trace, origin, arguments, keywords)
    elif inner_function(function) is not None:
        return wrapped.call(trace, function, arguments, keywords)
    elif isinstance(function, MethodType) and not is_foreign(module_of(function.__func__)):
        unbound, receiver = map(trace.inputs.constant, (function.__func__, function.__self__))
        return call(trace, unbound, (receiver, *arguments), keywords)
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
    chosen = inputs.at_site(f"{id(function)}.{id(cls)}", expression, lambda: function.dispatch(cls))
    return call(trace, chosen, arguments, keywords)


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
    message = f"cannot differentiate this form of `{name_of(function)}`: it {reason}"
    return trace.error("unsupported", message, "leave that argument out, or register a rule with @tg.derivative")


def call_library(trace: Trace, original: Any, implementation: Any, arguments: Any, keywords: Keywords) -> Any:
    """What the library cannot compile still runs in Python, if nothing in it is active."""
    site = trace.site("library")
    from_library = trace.in_library
    if (error := trace.plan.sites(Decision.REFUSED).get(site)) is None:
        try:
            values = bind(trace, implementation, definition_of(implementation), arguments, keywords)
        except Mismatch as mismatch:
            error = _unsupported_form(trace, original, str(mismatch))
        else:
            try:
                if from_library:
                    return _run(trace, implementation, definition_of(implementation), values)
                foreign.refuse_subclasses(trace, (arguments, tuple(keywords.values())))
                with last_uses.destroying(trace, _overwritten(values)):
                    return _run(trace, implementation, definition_of(implementation), values)
            except DifferentiationError as refusal:
                if from_library or refusal.code == "too-large":
                    raise
                trace.plan.retrace(Decision.REFUSED, site, detail=refusal)
                raise
    return foreign.call(trace, original, arguments, keywords, error)


def _overwritten(values: dict[str, Any]) -> list[tuple[str, Any]]:
    """SciPy's `overwrite_a` lets it destroy `a`. The library leaves that as it was."""
    names = [name for name in values if name.startswith("overwrite_") and values[name] not in (False, None)]
    return [(name, values.get(name.removeprefix("overwrite_"))) for name in names]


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


def invoke(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords = NO_KEYWORDS) -> Any:
    """Call a function whose source can be read."""
    definition = definition_of(function)
    try:
        values = bind(trace, function, definition, arguments, keywords)
    except Mismatch as mismatch:
        message = f"{definition.code.co_qualname}() {mismatch}"
    else:
        return _run(trace, function, definition, values)
    failures.fail(trace, TypeError, message)


def _run(trace: Trace, function: Any, definition: Definition, values: dict[str, Any]) -> Any:
    if definition.scope.is_generator:
        if generators.is_resumed(trace):
            return resuming.start(trace, function, definition, values)
        return generators.new_generator(trace, definition, _run_generator, function, tuple(values.values()))
    result = (inline if definition.is_library else recursion.call)(trace, function, definition, values)
    if result is POISON:
        raise Poisoned
    return result


def _run_generator(trace: Trace, consumer: generators.Consumer, function: Any, values: tuple[Any, ...]) -> None:
    definition = definition_of(function)
    recursion.call(trace, function, definition, dict(zip(definition.scope.parameters, values, strict=True)), consumer)


def inline(trace: Trace, function: Any, definition: Definition, values: dict[str, Any], consumer: Any = None) -> Any:
    frame, node = frames.Frame(trace, definition, function), definition.scope.node
    frame.consumer, frame.returns = consumer, trace.store.new_target()

    def body() -> Any:
        frame.bind(trace, values.copy())
        if isinstance(node, ast.Lambda):
            result = expressions.evaluate(trace, node.body)
            frames.locate(trace, node.body)
            trace.observed.returned = trace.location
            return result
        return statements.run_body(trace, node.body)

    return frames.run_in(trace, frame, lambda: flow.catch(trace, frame.returns, body))
