"""Making and copying instances of the user's classes."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import inspect
import types
from typing import Any

from tangential._frontend.data_model import containers, dicts, iteration, objects
from tangential._frontend.foreign import foreign
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import failures, heap
from tangential._frontend.machine.new_containers import new_dict, new_list
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Method, Raised
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import is_instance, is_known, type_of
from tangential._frontend.values.stand_ins import Keywords, Opaque
from tangential._intrinsics.registry import native
from tangential._library.python import prelude
from tangential._source.origins import is_fixed, is_foreign, is_generated, is_library, owner_of


def _is_plain_enum(cls: Any) -> bool:
    """Whether its members are a few numbers, and a value that none has is an error."""
    is_strict = owner_of(cls, "_missing_") is enum.Enum and type(cls) is enum.EnumType
    return is_strict and len(cls) <= containers.LONGEST_STATIC and all(type(each.value) is int for each in cls)


def instantiate(trace: Trace, cls: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if issubclass(cls, BaseException):
        return Raised((cls, None), *arguments) if not keywords else foreign.call(trace, cls, arguments, keywords)
    if issubclass(cls, enum.Enum) and is_known(arguments):
        return evaluate_now(trace, cls, arguments)
    if issubclass(cls, enum.Enum) and len(arguments) == 1 and is_number(arguments[0]) and _is_plain_enum(cls):
        return trace.interpreter.call(prelude.member_with, (cls, tuple((each.value, each) for each in cls), *arguments))
    if cls is types.SimpleNamespace and not arguments:
        return heap.new(trace, cls, dict(keywords), trace.site("instance"))
    if cls.__module__.partition(".")[0] == "tqdm":
        return trace.interpreter.call(prelude.Progress, (cls, *arguments), keywords)
    if cls is contextlib.nullcontext:
        return cls(*arguments, **keywords)
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and "_fields" in vars(owner_of(cls, "__new__")):
        _guard_defaults(trace, cls, "__new__")
        return tuple.__new__(cls, _bound(trace, cls, inspect.signature(cls), arguments, keywords).values())
    bases = [base for base in cls.__mro__ if is_foreign(base.__module__) and base.__basicsize__ > object.__basicsize__]
    if is_foreign(cls.__module__):
        return foreign.call(trace, cls, arguments, keywords)
    if (base := next(filter(_has_hidden_state, bases), None)) is not None:
        message = f"cannot differentiate `{cls.__name__}`, whose base class `{base.__name__}` runs in Python"
        fix = f"keep the `{base.__name__}` in a field instead of inheriting from it"
        return foreign.call(trace, cls, arguments, keywords, trace.error("opaque-call", message, fix))
    if inspect.isabstract(cls):
        evaluate_now(trace, object.__new__, (cls,))
    if not is_fixed(owner_of(type(cls), "__call__") or type):
        trace.refuse(f"the metaclass of `{cls.__name__}` defines `__call__`", "make the instance outside the function")
    if not is_fixed(owner_of(cls, "__new__") or object):
        instance = trace.interpreter.call(objects.get_attribute(trace, cls, "__new__"), (cls, *arguments), keywords)
        if isinstance(instance, Opaque) and instance.cls is None:
            trace.refuse(f"the `__new__` of `{cls.__name__}` runs in Python", "make the instance outside the function")
    elif issubclass(cls, tuple):
        return tuple.__new__(cls, iteration.unpack(trace, *arguments) if arguments else ())
    elif issubclass(cls, list | dict) and not is_fixed(owner_of(cls, "__init__") or object):
        instance = new_list(trace, (), cls) if issubclass(cls, list) else new_dict(trace, {}, cls)
    elif issubclass(cls, list):
        return containers.list_of(trace, arguments[0] if arguments else (), cls)
    elif issubclass(cls, dict):
        return dicts.dict_of(trace, cls, *arguments, **keywords)
    elif is_generated(cls.__init__):
        return _initialize_dataclass(trace, cls, owner_of(cls, "__init__"), None, arguments, keywords)
    else:
        instance = _new(trace, cls)
    if issubclass(type_of(instance) or object, cls):
        initializer = objects.class_member(trace, type_of(instance), "__init__")
        trace.interpreter.call(Method(None, initializer, instance), arguments, keywords)
    return instance


def _has_hidden_state(base: type) -> bool:
    return base not in (list, dict, tuple, types.SimpleNamespace) and base.__module__ not in ("abc", "typing")


@native(object.__new__)
def _new(trace: Trace, cls: type) -> Any:
    return heap.new(trace, cls, {}, trace.site(cls))


@native(object.__init__)
def _do_nothing(trace: Trace, instance: Any) -> None:
    return None


def _bound(trace: Trace, cls: type, signature: Any, arguments: Any, keywords: Keywords) -> dict[str, Any]:
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        message = f"{cls.__qualname__}() {error}"
    else:
        parameters = signature.parameters.items()
        return {name: given[name] if name in given else trace.inputs.trusted(each.default) for name, each in parameters}
    failures.fail(trace, TypeError, message)


def _guard_defaults(trace: Trace, cls: type, method: str) -> None:
    """A notebook that reloads a module gives them to the old class."""
    if (defaults := getattr(cls, method).__defaults__) and not is_library(cls.__module__):
        trace.inputs.require(f"{trace.inputs.name_of(cls)}.{method}.__defaults__", defaults)


def call_generated(trace: Trace, method: Any, instance: Any, arguments: Any, keywords: Keywords) -> Any:
    """The `__init__` that `dataclass` wrote, when a subclass calls it."""
    owner = next(base for base in instance.cls.__mro__ if vars(base).get("__init__") is method)
    _initialize_dataclass(trace, instance.cls, owner, instance, arguments, keywords)


def _initialize_dataclass(trace: Trace, cls: Any, owner: Any, instance: Any, arguments: Any, keywords: Any) -> Any:
    parameters = list(inspect.signature(owner.__init__).parameters.values())[1:]
    _guard_defaults(trace, owner, "__init__")
    given = _bound(trace, cls, inspect.Signature(parameters), arguments, keywords)
    defaulted = {parameter.name for parameter in parameters if given[parameter.name] is parameter.default}
    fields = {}
    for field in dataclasses.fields(owner):
        if field.default_factory is not dataclasses.MISSING and (field.name not in given or field.name in defaulted):
            with trace.at(trace.node, field.name):
                fields[field.name] = trace.interpreter.call(trace.inputs.constant(field.default_factory), ())
        elif field.name in given or field.default is not dataclasses.MISSING:
            fields[field.name] = given[field.name] if field.name in given else trace.inputs.trusted(field.default)
    frozen = owner.__dataclass_params__.frozen
    hooked = not frozen and owner_of(cls, "__setattr__") is not object
    hooked = hooked or any(isinstance(inspect.getattr_static(cls, name, None), property) for name in fields)
    if instance is None and not hooked:
        instance = heap.new(trace, cls, fields, trace.site(cls))
    else:
        instance = _new(trace, cls) if instance is None else instance
        for name, value in fields.items():
            (objects.store_attribute if frozen else objects.set_attribute)(trace, instance, name, value)
    if hasattr(owner, "__post_init__"):
        extra = tuple(given[name] for name in owner.__dataclass_fields__ if name in given and name not in fields)
        trace.interpreter.call(objects.get_attribute(trace, instance, "__post_init__"), extra)
    return instance


@native(dataclasses.replace)
def _replace(trace: Trace, instance: Any, /, **changes: Any) -> Any:
    if not is_instance(instance) or not dataclasses.is_dataclass(instance.cls):
        failures.fail(trace, TypeError, "replace() should be called on dataclass instances")
    names = [field.name for field in dataclasses.fields(instance.cls) if field.init and field.name not in changes]
    kept = {name: objects.get_attribute(trace, instance, name) for name in names}
    return trace.interpreter.call(instance.cls, (), kept | changes)


@native(dataclasses.fields)
def _fields(trace: Trace, value: Any) -> Any:
    return evaluate_now(trace, dataclasses.fields, (value if isinstance(value, type) else type_of(value),))


@native(dataclasses.is_dataclass)
def _is_dataclass(trace: Trace, value: Any) -> bool:
    return dataclasses.is_dataclass(value if isinstance(value, type) else type_of(value))
