"""The builtins on any object, and the functions of `operator` and `functools`, that the compiler carries out itself."""

from __future__ import annotations

import abc
import functools
import operator
import typing
from collections.abc import Callable
from types import GeneratorType
from typing import Any

from tangential import _intrinsics
from tangential._frontend.boundary import callbacks
from tangential._frontend.data_model import containers, identities, iteration, objects, operators
from tangential._frontend.foreign import foreign
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import flow, heap, mixtures, specializing
from tangential._frontend.state import realness
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound, Partial
from tangential._frontend.values.numbers import boolean, integer, is_mixed
from tangential._frontend.values.queries import is_instance, is_known, type_of
from tangential._frontend.values.stand_ins import UNBOUND, Cursor, Opaque, Reference, Scalar
from tangential._intrinsics.registry import COMPILE_TIME, native
from tangential._library.python import prelude
from tangential._protocols import Fill
from tangential._source.origins import is_library, owner_of

COMPILE_TIME.add(prelude.constant_order)


# Types and attributes.


def _note_class_test(trace: Trace, value: Any) -> None:
    if isinstance(value, Scalar) and not trace.in_library:
        realness.note_test(trace, value)


@native(type)
def _type(trace: Trace, value: Any) -> Any:
    if type_of(value) is None:
        foreign.refuse_opaque(trace, value, "with `type`")
    _note_class_test(trace, value)
    if is_mixed(value) and not trace.in_numpy:
        return mixtures.split(trace, value, type_of)
    return getattr(type_of(value), "stands_for", type_of(value))


@native(_intrinsics.with_class)
def _with_class(trace: Trace, function: Any, value: Any) -> Any:
    return trace.interpreter.call(function, (value, type_of(value)))


@native(_intrinsics.serial_number)
def _serial_number(trace: Trace, value: Any) -> Any:
    is_numbered = isinstance(value, Reference) and not value.layout.is_list
    return integer(heap.serial_number(trace, value)) if is_numbered else 0


@native(isinstance)
def _isinstance(trace: Trace, value: Any, classes: Any) -> Any:
    classes = specializing.known(trace, classes, "the class", "name it")
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, classes, by=isinstance)
    _note_class_test(trace, value)
    _guard_registrations(trace, type_of(value), classes)
    if is_mixed(value) and not trace.in_numpy:
        return boolean(mixtures.has_class(trace, value, lambda cls: _isinstance(trace, cls(0), classes)))
    if hasattr(type_of(value), "stands_for"):
        ours = classes if isinstance(classes, type) and hasattr(classes, "stands_for") else ()
        return issubclass(type_of(value).stands_for, classes) or issubclass(type_of(value), ours)
    if iteration.is_generator(value):
        is_users = heap.read(trace, value, "is_users")  # the library's generators stand for `map` and its like
        return issubclass(Cursor, classes) or (issubclass(GeneratorType, classes) and is_users)
    if is_known(value):
        return evaluate_now(trace, isinstance, (value, classes))
    if type_of(value) is Fill and is_known(annotation := objects.get_attribute(trace, value, "__annotation__")):
        return isinstance(Fill(0.0, annotation), classes)
    return evaluate_now(trace, issubclass, (type_of(value), classes))


def _guard_registrations(trace: Trace, cls: type, classes: Any) -> None:
    """An abstract class of the user's may later have this one registered."""
    for each in classes if isinstance(classes, tuple) else getattr(classes, "__args__", (classes,)):
        if type(each) is abc.ABCMeta and not is_library(each.__module__) and not issubclass(cls, each):
            trace.inputs.guard_once(f"issubclass({trace.inputs.name_of(cls)}, {trace.inputs.name_of(each)})")


@native(callable)
def _callable(trace: Trace, value: Any) -> Any:
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, by=callable)
    return owner_of(type_of(value), "__call__") is not None


@native(getattr)
def _getattr(trace: Trace, value: Any, name: Any, default: Any = UNBOUND) -> Any:
    name = specializing.known(trace, name, "the name of an attribute")
    return objects.get_attribute(trace, value, name, None if default is UNBOUND else lambda: default)


@native(hasattr)
def _hasattr(trace: Trace, value: Any, name: Any) -> Any:
    name = specializing.known(trace, name, "the name of an attribute")
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, name, by=hasattr)
    if is_mixed(value) and not trace.in_numpy:
        return boolean(mixtures.has_class(trace, value, lambda cls: hasattr(cls, name)))
    if not is_instance(value) and not is_known(value) and not isinstance(value, Opaque):
        return hasattr(type_of(value), name)
    absent = Compound("absent")
    found = objects.get_attribute(trace, value, name, lambda: absent)
    alternatives = getattr(found, "alternatives", {0: found})
    if not any(getattr(one, "label", None) == "absent" for one in alternatives.values()):
        return True
    return flow.split(trace, found, lambda one: getattr(one, "label", None) != "absent")


@native(setattr)
def _setattr(trace: Trace, target: Any, name: Any, value: Any) -> None:
    objects.set_attribute(trace, target, specializing.known(trace, name, "the name of an attribute"), value)


@native(vars)
def _vars(trace: Trace, value: Any) -> Any:
    return objects.get_attribute(trace, value, "__dict__")


@native(slice)
def _slice(trace: Trace, *bounds: Any) -> slice:
    return slice(*bounds)


@native(typing.cast)
def _cast(trace: Trace, hint: Any, value: Any) -> Any:
    return foreign.annotated(trace, value, hint) if isinstance(value, Opaque) else value


@native(eval, exec, locals, globals, compile, __import__, id)
def _reflect(trace: Trace, *arguments: Any, **keywords: Any) -> None:
    trace.refuse("compiled code cannot look at its own variables or run text", "call an ordinary function")


@native(print)
def _print(trace: Trace, *values: Any, **options: Any) -> None:
    callbacks.call_back(trace, print, values, options, description="`print`", repeats=False)


def _text_function(function: Callable[..., str]) -> None:
    @native(function)
    def run(trace: Trace, *values: Any) -> Any:
        if is_known(values):
            return evaluate_now(trace, function, values)
        return foreign.convert(trace, str, *values, by=function)


for _function in (str, repr, format):
    _text_function(_function)


@native(functools.partial)
def _partial(trace: Trace, function: Any, /, *arguments: Any, **keywords: Any) -> Partial:
    return Partial(tuple(keywords), function, arguments, tuple(keywords.values()))


# Operators as functions.


def _operator_function(name: str, run: Callable[..., Any], operation: str) -> None:
    native(getattr(operator, name))(lambda trace, *operands: run(trace, operation, *operands))


def _register_operators() -> None:
    binary = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    for name in binary.split():
        _operator_function(f"__i{name}__", lambda *all: operators.in_place(*all), name)
    for name in (*binary.split(), "lt", "le", "gt", "ge", "eq", "ne"):
        _operator_function(f"__{name}__", lambda *all: operators.binary(*all), name)
    for name in ("neg", "pos", "invert", "abs"):
        _operator_function(name, lambda *all: operators.unary(*all), name)
    native(abs)(lambda trace, value: operators.unary(trace, "abs", value))
    native(operator.not_)(lambda trace, value: boolean(trace.builder.invert(operators.truth(trace, value))))
    native(operator.is_)(lambda trace, left, right: boolean(identities.is_identical(trace, left, right)))
    native(operator.contains)(lambda trace, container, item: operators.contains(trace, container, item))
    native(operator.getitem)(lambda trace, owner, index: containers.get_item(trace, owner, index))
    native(operator.setitem)(lambda trace, owner, index, value: containers.set_item(trace, owner, index, value))


_register_operators()
