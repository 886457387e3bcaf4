"""Attributes and methods, looked up as Python does."""

from __future__ import annotations

import builtins
import collections
import dataclasses
import enum
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations.requests import Tier
from tangential._frontend.admission.class_guards import guard_kind, is_usual
from tangential._frontend.boundary.forbidding import store_global
from tangential._frontend.data_model import array_attributes, labelled, opaque
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.foreign.folding import adopt, evaluate_now, fold
from tangential._frontend.machine import failures, flow, heap
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import (
    Closure,
    Compound,
    InstanceDict,
    Method,
    Native,
    Partial,
    Raised,
    Range,
    View,
)
from tangential._frontend.values.numbers import is_numeric
from tangential._frontend.values.queries import is_dict, is_instance, is_known, is_list, type_name, type_of
from tangential._frontend.values.stand_ins import FACTORY, UNBOUND, Abstract, Opaque, Variant
from tangential._intrinsics.registry import library_member, native
from tangential._library.python import mappings, prelude
from tangential._protocols import ClassProperty, Fill, InstanceProperty
from tangential._source.origins import (
    inner_function,
    is_fixed,
    is_foreign,
    is_generated,
    is_library,
    module_of,
    owner_of,
)

_BUILT_IN_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CLASS_METHODS: dict[tuple[type, str], Any] = {
    (dict, "fromkeys"): mappings.from_keys,
    (itertools.chain, "from_iterable"): prelude.chain_from,
}
_TUPLE_FIELD = type(vars(collections.namedtuple("Pair", "first"))["first"])
_NAMED_TUPLE_METHODS = {"_replace": prelude.replace_fields, "_asdict": prelude.named_as_dict}


class Super(Compound):
    """The parts are the class to search after, and the instance or class."""


def class_member(trace: Trace, cls: type, name: str, after: type | None = None) -> Any:
    """What the class or a base holds, before any descriptor runs. UNBOUND if there is none."""
    owner = owner_of(cls, name, after)
    if owner is None:
        return UNBOUND
    for earlier in cls.__mro__[: cls.__mro__.index(owner)] if owner is not object and after is None else ():
        if (
            not is_fixed(earlier)
            and (value := heap.read(trace, trace.inputs.entry(earlier, name), "value")) is not UNBOUND
        ):
            return value
    if is_fixed(owner) or is_generated(vars(owner)[name]):
        return trace.inputs.trusted(vars(owner)[name])
    return heap.read(trace, trace.inputs.entry(owner, name), "value")


def bound_member(trace: Trace, member: Any, value: Any, name: str) -> Any:
    if isinstance(member, property):
        return trace.interpreter.call(member.fget, (value,))
    return Native(_call_member, name, member, value)


def _call_member(trace: Trace, name: str, member: Any, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if not is_usual(trace, receiver, name):
        message = (
            f"cannot differentiate `{name}` of this `{type_name(receiver)}`, which has settings or methods of its own"
        )
        refusal = trace.error("unsupported", message, "use the library's own instance, or write out the formula")
        return foreign.call(trace, MethodCall(name), (receiver, *arguments), keywords, refusal)

    def run(*plain: Any) -> Any:
        given = (receiver, *(columns.unlabelled(trace, value) for value in plain))
        return trace.interpreter.call_library(MethodCall(name), member, given, keywords)

    return flow.split_all(trace, arguments, run)


def special_method(trace: Trace, value: Any, name: str) -> Callable[..., Any] | None:
    """A method that the user or the library has defined. Those of Python's own types are the caller's business."""
    cls = type_of(value)
    if cls is None or cls in (tuple, list, dict, str) or is_numeric(value) or isinstance(value, Compound):
        return None
    if is_instance(value) or isinstance(value, tuple | enum.Enum):
        owner = owner_of(cls, name)
        if owner is None or is_foreign(owner.__module__) or vars(owner)[name] is None:
            return None
        method = _bind(trace, class_member(trace, cls, name), value, cls, name)
    elif (member := library_member(cls, name)) is not None:
        method = bound_member(trace, member, value, name)
    else:
        return None
    return lambda *arguments, **keywords: trace.interpreter.call(method, arguments, keywords)


def _bind(trace: Trace, member: Any, instance: Any, cls: type, name: str) -> Any:
    """Run a descriptor. `instance` is UNBOUND for an attribute of the class."""
    constant = trace.inputs.constant
    if isinstance(member, staticmethod):
        return constant(member.__func__)
    if isinstance(member, classmethod):
        return Method(None, constant(member.__func__), cls)
    if isinstance(member, ClassProperty):
        return fold(trace, member.fget, (cls,), {})
    if instance is UNBOUND:
        return member
    if isinstance(member, property | InstanceProperty):
        return trace.interpreter.call(constant(member.fget), (instance,))
    if isinstance(member, functools.cached_property):
        if trace.request.tier == Tier.PART:
            trace.refuse("a loop cannot share a cached property with the Python around it", "read it before the loop")
        value = trace.interpreter.call(constant(member.func), (instance,))
        if is_instance(instance):
            heap.write(trace, instance, name, value)
        return value
    if is_generated(member) and hasattr(operator, name):
        names = tuple(field.name for field in dataclasses.fields(cls) if field.compare)
        return Partial((), prelude.compare_fields, (getattr(operator, name.strip("_")), names, instance), ())
    if isinstance(member, (types.FunctionType, Closure, *_BUILT_IN_METHODS)) or inner_function(member) is not None:
        return Method(None, member, instance)
    if isinstance(member, Partial) and sys.version_info >= (3, 14):
        return Method(None, member, instance)
    if (getter := special_method(trace, member, "__get__")) is not None:
        return getter(instance, cls)
    return member


def _overrides_fields(member: Any) -> bool:
    return hasattr(type(member), "__set__") and not isinstance(member, types.MemberDescriptorType)


def _hides_fields(member: Any) -> bool:
    """A descriptor that can only be set leaves reading to the instance."""
    return _overrides_fields(member) and hasattr(type(member), "__get__")


def get_attribute(trace: Trace, value: Any, name: str, otherwise: Callable[[], Any] | None = None) -> Any:
    def missing() -> Any:
        if otherwise is not None:
            return otherwise()
        failures.fail(trace, AttributeError, f"'{type_name(value)}' object has no attribute '{name}'")

    if isinstance(value, types.ModuleType):
        return flow.defined(trace, trace.inputs.module_attribute(value, name), missing)
    if name in ("kind", "type") and isinstance(value, np.dtype):  # which the library asks at every turn
        return getattr(value, name)
    if is_numeric(value) and not isinstance(value, enum.Enum):
        return array_attributes.attribute(trace, value, name, missing)
    if is_instance(value) or isinstance(value, tuple | InstanceDict):
        return _instance_attribute(trace, value, name, missing, otherwise)
    if isinstance(value, Variant):
        return flow.split(trace, value, lambda one: get_attribute(trace, one, name, otherwise))
    if isinstance(value, Super):
        after, instance = value.parts
        if isinstance(instance, Variant):
            return flow.split(trace, instance, lambda one: get_attribute(trace, Super(None, after, one), name))
        cls = instance if isinstance(instance, type) else type_of(instance)
        member = flow.defined(trace, class_member(trace, cls, name, after), missing)
        return _bind(trace, member, UNBOUND if isinstance(instance, type) else instance, cls, name)
    if isinstance(value, type):
        if (value, name) in _CLASS_METHODS:
            return _CLASS_METHODS[value, name]
        if name == "_make" and issubclass(value, tuple):
            return Native(_make, value)
        is_enums = issubclass(value, enum.Enum) and (name in value.__members__ or name.startswith("_"))
        if not is_foreign(value.__module__) and not is_enums and name not in vars(type):
            return _bind(trace, flow.defined(trace, class_member(trace, value, name), missing), UNBOUND, value, name)
    elif (member := library_member(type_of(value), name)) is not None:
        return bound_member(trace, member, value, name)
    if isinstance(value, View) and value.label != "values" and name == "isdisjoint":
        return get_attribute(trace, trace.interpreter.call(mappings.ViewAsSet, (value,)), name)
    if isinstance(value, Opaque):
        return opaque.attribute(trace, value, name, missing)
    if isinstance(value, Range | slice) and name in ("start", "stop", "step"):
        return getattr(value, name) if isinstance(value, slice) else value.parts[("start", "stop", "step").index(name)]
    if isinstance(value, Closure) and name in ("__name__", "__qualname__"):
        return getattr(value.label.code, "co_" + name.strip("_"))
    if isinstance(value, Closure) and value.parts[3] is not None:
        return flow.defined(trace, heap.read(trace, value.parts[3], name), missing)
    if isinstance(value, Raised):
        if value.label[1] is None and not is_fixed(owner_of(value.cls, "__init__") or object):
            return get_attribute(trace, _initialized(trace, value), name, otherwise)
        has_arguments = name == "args" and value.label[1] is None
        return value.parts if has_arguments else foreign.call(trace, getattr, (value, name), {})
    if isinstance(value, Abstract) or not is_known(value):
        return missing()
    if isinstance(value, enum.Enum) and not is_foreign(type(value).__module__) and not name.startswith("__"):
        return _enum_attribute(trace, value, name, missing)
    if isinstance(value, types.FunctionType) and not is_library(module_of(value)):
        if not hasattr(types.FunctionType, name):
            return flow.defined(trace, heap.read(trace, trace.inputs.entry(value, name), "value"), missing)
        if name in ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__"):
            return trace.inputs.attribute(value, name)
    elif (stand_in := trace.inputs.key(value)) is not value:
        return get_attribute(trace, stand_in, name, otherwise)
    is_there = evaluate_now(trace, hasattr, (value, name))
    return adopt(trace, evaluate_now(trace, getattr, (value, name))) if is_there else missing()


def _enum_attribute(trace: Trace, value: enum.Enum, name: str, missing: Callable[[], Any]) -> Any:
    cls, owner = type(value), owner_of(type(value), name)
    if name in (*cls.__members__, "name", "value", "_name_", "_value_") and (not owner or is_foreign(owner.__module__)):
        return adopt(trace, getattr(value, name))
    if owner is None or is_foreign(owner.__module__) or name in vars(value) or name in cls.__members__:
        return flow.defined(trace, trace.inputs.attribute(value, name), missing)
    if isinstance(member := vars(owner)[name], types.DynamicClassAttribute):
        return trace.interpreter.call(trace.inputs.constant(member.fget), (value,))
    return _bind(trace, class_member(trace, cls, name), value, cls, name)


def _initialized(trace: Trace, raised: Raised) -> Any:
    """An instance with the attributes that an exception's own `__init__` gives it."""
    instance = heap.new(trace, raised.cls, {"args": raised.parts}, trace.site("exception"))
    trace.interpreter.call(class_member(trace, raised.cls, "__init__"), (instance, *raised.parts))
    return instance


@native(
    *{
        vars(cls)["__init__"]
        for cls in vars(builtins).values()
        if isinstance(cls, type) and issubclass(cls, BaseException) and "__init__" in vars(cls)
    }
)
def _initialize_exception(trace: Trace, instance: Any, *arguments: Any) -> None:
    heap.write(trace, instance, "args", arguments)


def _make(trace: Trace, cls: type, iterable: Any) -> Any:
    return trace.interpreter.call(cls, trace.interpreter.call(tuple, (iterable,)))


def _instance_attribute(trace: Trace, value: Any, name: str, missing: Callable[[], Any], otherwise: Any) -> Any:
    cls = type_of(value)
    shown = getattr(cls, "stands_for", cls)
    if name == "__class__":
        return shown
    if shown is not cls and not trace.in_library and not hasattr(cls, "shows_its_fields"):
        # The user's code sees the attributes of the real class, and none of ours.
        if not hasattr(shown, name):
            return missing()
        if columns.is_computed(value):
            return labelled.attribute(trace, value, name)
        if not hasattr(cls, name) and name != "default_factory":
            trace.refuse(f"`{name}` of this `{shown.__name__}` is not supported", "use a loop, or another method")
    if name == "default_factory" and issubclass(cls, collections.defaultdict):
        return heap.read(trace, value, FACTORY)
    if name == "__init__" and hasattr(cls, "in_python"):
        # The class that stands for it has an initializer of its own.
        trace.refuse("calling `__init__` again on this container is not supported", "make a new one, or use `clear`")
    if cls is Fill and (part := _part_of_fill(trace, value, name)) is not UNBOUND:
        return part
    if isinstance(value, tuple) and hasattr(cls, "n_sequence_fields") and name in cls.__match_args__:
        return getattr(value, name)
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        if name in cls._fields and type(getattr(cls, name)) is _TUPLE_FIELD:
            guard_kind(trace.inputs, owner_of(cls, name) or cls, name)
            return tuple.__getitem__(value, cls._fields.index(name))
        if name in _NAMED_TUPLE_METHODS:
            return Method(None, _NAMED_TUPLE_METHODS[name], value)
    has_fields = is_instance(value) and not is_list(value) and not is_dict(value)
    if has_fields and name == "__dict__":
        return InstanceDict(None, value)
    owner = owner_of(cls, name)
    if (custom := owner_of(cls, "__getattribute__")) and not is_fixed(custom):
        trace.refuse(f"`{cls.__name__}` defines `__getattribute__`, which is not supported", "use `__getattr__`")

    def from_class() -> Any:
        if owner is not None and isinstance(vars(owner)[name], types.ClassMethodDescriptorType):
            return _CLASS_METHODS.get((cls, name)) or adopt(trace, getattr(cls, name))
        if owner is not None and not isinstance(vars(owner)[name], types.MemberDescriptorType):
            read = functools.partial(_bind, trace, class_member(trace, cls, name), value, cls, name)
            may_fail = hasattr(type(vars(owner)[name]), "__get__") and not callable(vars(owner)[name])
            has_fallback = otherwise is not None or not is_fixed(owner_of(cls, "__getattr__") or object)
            return failures.catching(trace, (AttributeError,), read, from_hook) if may_fail and has_fallback else read()
        return from_hook()

    def from_hook() -> Any:
        if (hook := owner_of(cls, "__getattr__")) is None:
            return missing()
        if hook.__module__.startswith("tangential._protocols"):
            return missing() if otherwise else evaluate_now(trace, getattr, (object.__new__(cls), name))
        method = _bind(trace, class_member(trace, cls, "__getattr__"), value, cls, name)
        if otherwise is None:
            return trace.interpreter.call(method, (name,))
        return failures.catching(trace, (AttributeError,), lambda: trace.interpreter.call(method, (name,)), otherwise)

    if not has_fields or (owner is not None and _hides_fields(vars(owner)[name])):
        return from_class()
    if owner is not None and not isinstance(vars(owner)[name], types.FunctionType | types.MemberDescriptorType):
        guard_kind(trace.inputs, owner, name)
    return flow.defined(trace, heap.read(trace, value, name), from_class)


def _part_of_fill(trace: Trace, fill: Any, name: str) -> Any:
    if name == "value" or name.startswith("__"):
        return UNBOUND
    annotation, marker = heap.read(trace, fill, "__annotation__"), 0.5
    if not is_known(annotation):
        return UNBOUND
    part = getattr(Fill(marker, annotation), name, None)
    if isinstance(part, Fill) and part.value is marker:
        return new_fill(trace, heap.read(trace, fill, "value"), part.__annotation__)
    return heap.read(trace, fill, "value") if part is marker else UNBOUND


def new_fill(trace: Trace, value: Any, annotation: Any) -> Any:
    return heap.new(trace, Fill, {"value": value, "__annotation__": annotation}, trace.site("fill"))


def set_attribute(trace: Trace, target: Any, name: str, value: Any) -> None:
    if isinstance(target, Variant):
        flow.split(trace, target, lambda one: set_attribute(trace, one, name, value))
    elif is_instance(target) and (trace.in_library or not columns.is_computed(target)):
        owner = owner_of(target.cls, "__setattr__")
        if owner is not None and is_generated(vars(owner)["__setattr__"]):
            if owner is target.cls or name in owner.__dataclass_fields__:  # type: ignore[attr-defined]
                failures.fail(trace, dataclasses.FrozenInstanceError, f"cannot assign to field '{name}'")
        elif (method := special_method(trace, target, "__setattr__")) is not None:
            method(name, value)
            return
        store_attribute(trace, target, name, value)
    elif isinstance(target, types.ModuleType | type | types.FunctionType) and not is_foreign(module_of(target)):
        space = vars(target) if isinstance(target, types.ModuleType) else target
        store_global(trace, trace.inputs.entry(space, name), name, value)
    elif isinstance(target, Closure) and not name.startswith("__"):
        if target.parts[3] is None:
            trace.plan.retrace(Decision.ATTRIBUTED, target.label)
        heap.write(trace, target.parts[3], name, value)
    elif isinstance(target, Opaque):
        opaque.mutate(trace, setattr, target, name, value)
    elif isinstance(target, tuple) or target is None or type_of(target) in (int, float, str):
        failures.fail(trace, AttributeError, f"cannot set the attribute '{name}' of a '{type_name(target)}' object")
    elif type_of(target) is np.ndarray:
        array_attributes.set_attribute(trace, target, name, value)
    else:
        trace.refuse(
            f"the attribute `{name}` of a `{type_name(target)}` cannot be assigned", "make a new value instead"
        )


@native(object.__setattr__)
def store_attribute(trace: Trace, target: Any, name: str, value: Any) -> None:
    owner = owner_of(target.cls, name)
    if is_list(target) or is_dict(target):
        trace.refuse("a subclass of list or dict cannot have attributes", "hold the container in a field instead")
    if owner is None or not _overrides_fields(vars(owner)[name]):
        return heap.write(trace, target, name, value)
    member = class_member(trace, target.cls, name)
    if isinstance(member, property) and member.fset is not None:
        trace.interpreter.call(trace.inputs.constant(member.fset), (target, value))
    elif (setter := special_method(trace, member, "__set__")) is not None:
        setter(target, value)
    else:
        failures.fail(trace, AttributeError, f"property '{name}' of '{type_name(target)}' object has no setter")
