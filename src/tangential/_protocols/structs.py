"""Which classes are structs of fields, and how to read, copy and write their instances."""

import argparse
import copy
import dataclasses
import functools
import inspect
import types
import weakref
from collections.abc import Mapping
from typing import Any

from tangential._platform.files import is_standard

from .hints import class_annotations, describe
from .lifetimes import per_class
from .members import AnyDifferentiable, AnyFill

_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
# Bases from these modules add behaviour and no state.
_INTERFACE_MODULES = {"abc", "collections.abc", "contextlib", "numbers", "typing"}
# The floats inside these libraries' objects are their own business, never a user's parameters.
_LIBRARIES = {"jax", "jaxlib", "matplotlib", "numpy", "pandas", "scipy", "torch", "tqdm"}
_declared_tangents: weakref.WeakSet[type] = weakref.WeakSet()


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


@per_class
def is_struct(cls: type) -> bool:
    """Whether instances of `cls` are a struct of named fields. Derived tangents are; containers and fills are not."""
    if is_named_tuple(cls) or cls in _NAMESPACES:
        return True
    if cls is object or issubclass(cls, list | tuple | dict | AnyFill):
        return False
    if dataclasses.is_dataclass(cls) or issubclass(cls, AnyDifferentiable):
        return True
    inherited = (base for base in cls.__mro__[1:-1] if base not in _NAMESPACES)
    bases = (base for base in inherited if base.__module__ not in _INTERFACE_MODULES)
    return _is_users_own(cls) and all(map(_is_users_own, bases))


def _is_users_own(cls: type) -> bool:
    written_in_python = cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    if not written_in_python or isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType):
        return False
    package = cls.__module__.partition(".")[0]
    return package == "builtins" or not (is_standard(package) or package in _LIBRARIES)


@per_class
def is_closed(cls: type) -> bool:
    """Whether the class fixes its fields. Otherwise each instance has whichever attributes it was given."""
    return is_named_tuple(cls) or "__dataclass_fields__" in vars(cls)


@per_class
def declared_fields(cls: type) -> dict[str, Any]:
    """Each field that the class itself declares, with its annotation."""
    hints = class_annotations(cls)
    if is_named_tuple(cls):
        return {name: hints.get(name, Any) for name in cls._fields}  # type: ignore[attr-defined]
    if is_closed(cls):
        return {field.name: hints.get(field.name, Any) for field in dataclasses.fields(cls)}
    return hints


@per_class
def _slots(cls: type) -> tuple[str, ...]:
    names = []
    for owner in reversed(cls.__mro__):
        written = vars(owner).get("__slots__", ())
        for name in [written] if isinstance(written, str) else written:
            private = name.startswith("__") and not name.endswith("__")
            names.append(f"_{owner.__name__.lstrip('_')}{name}" if private else name)
    return tuple(name for name in names if name not in ("__dict__", "__weakref__"))


def stored_fields(x: Any) -> dict[str, Any]:
    """Every instance attribute of a struct: the declared ones in order, then the rest as they were assigned."""
    cls: Any = type(x)
    if is_named_tuple(cls):
        return dict(zip(cls._fields, x, strict=True))
    stored = {name: getattr(x, name) for name in _slots(cls) if hasattr(x, name)}
    stored.update(getattr(x, "__dict__", ()))
    stored.pop("__orig_class__", None)
    declared = declared_fields(cls)
    if is_closed(cls):
        # A default with `init=False` stays on the class.
        return {name: getattr(x, name) for name in declared if name in stored or hasattr(x, name)} | stored
    return {name: stored[name] for name in declared if name in stored} | stored


@per_class
def cached_properties(cls: type) -> frozenset[str]:
    members = (item for owner in cls.__mro__ for item in vars(owner).copy().items())
    return frozenset(name for name, member in members if isinstance(member, functools.cached_property))


def own_member(cls: type, name: str) -> Any:
    """The user's own definition of a member of `Differentiable`, or None."""
    member = inspect.getattr_static(cls, name, None)
    is_field = isinstance(member, dataclasses.Field | types.MemberDescriptorType)
    (protocol,) = AnyDifferentiable.__subclasses__()
    if is_field or member is vars(protocol)[name]:
        return None
    return None if name != "TangentVector" and is_closed(cls) and name in declared_fields(cls) else member


@per_class
def is_manifold(cls: type) -> bool:
    """Whether `cls` moves by its own method: it has its own `TangentVector` and `move`, or a `move(along)`."""
    if not is_struct(cls):
        return False
    move, tangent = own_member(cls, "move"), own_member(cls, "TangentVector")
    if tangent is None:
        # `Particle.move(dt)` has nothing to do with this protocol.
        return inspect.isfunction(move) and "along" in inspect.signature(move).parameters
    if not callable(move) and tangent is not cls:
        raise TypeError(
            f"{describe(cls)} has its own TangentVector but no `move`: define `move(self, along)`, "
            "or remove TangentVector to have both derived"
        )
    if isinstance(tangent, type):
        _declared_tangents.add(tangent)
    return callable(move)


def is_declared_tangent(cls: type) -> bool:
    """Whether a manifold has `cls` for its `TangentVector`."""
    return cls.__name__ == "TangentVector" or cls in _declared_tangents


def is_mutable(x: Any) -> bool:
    """Whether the fields or items of a struct or container can be assigned."""
    parameters = getattr(type(x), "__dataclass_params__", None)
    return not isinstance(x, tuple) and not (parameters is not None and parameters.frozen)


def assign(x: Any, changes: Mapping[Any, Any]) -> None:
    """Write fields or items in place, as they are stored: no `__setattr__` runs."""
    if isinstance(x, list | dict):
        for key, value in changes.items():
            x[key] = value
    else:
        for name, value in changes.items():
            object.__setattr__(x, name, value)


def new_struct(cls: Any, fields: Mapping[str, Any]) -> Any:
    """An instance with exactly these fields, made without running `__init__`."""
    if is_named_tuple(cls):
        return tuple.__new__(cls, fields.values())
    instance = (types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else object).__new__(cls)
    assign(instance, fields)
    return instance


def replaced(x: Any, changes: Mapping[Any, Any]) -> Any:
    """A shallow copy of a struct or container with some fields or items changed."""
    cls: type = type(x)
    if is_struct(cls):
        stale = cached_properties(cls)
        return new_struct(cls, {name: old for name, old in stored_fields(x).items() if name not in stale} | {**changes})
    if isinstance(x, tuple):
        return tuple.__new__(type(x), (changes.get(index, old) for index, old in enumerate(x)))
    result = copy.copy(x)
    assign(result, changes)
    return result
