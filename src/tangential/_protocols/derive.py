"""The tangent type of a type."""

import copyreg
import functools
import operator
import threading
import types
from typing import Any, get_args

import numpy as np

import tangential._protocols as protocols

from .conformance import check_algebra
from .fields import annotation_role
from .hints import alternatives, class_of, describe, item_hints, unwrap
from .lifetimes import per_class
from .structs import declared_fields, is_closed, is_declared_tangent, is_manifold, is_named_tuple, is_struct, own_member

_deriving = threading.Lock()


class DerivedTangentType(type):
    """The type of derived tangent classes. It lets them be pickled, and own their `zero` and `one`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if type(instance) is protocols.Fill:
            return instance.__annotation__ is cls
        return super().__instancecheck__(instance)


def tangent_type(hint: Any, /) -> Any:
    """The type of the tangents of a class or annotation. Raises TypeError if it has none."""
    if annotation_role(hint) is None:
        raise TypeError(f"{describe(hint)} is not differentiable: it has no tangent type")
    hint = unwrap(hint)
    if alternatives(hint) is not None:
        members = (tangent_type(member) if annotation_role(member) else types.NoneType for member in get_args(hint))
        return functools.reduce(operator.or_, members)
    cls = class_of(hint)
    if cls is None:
        raise TypeError(f"the tangent type of {describe(hint)} depends on the value: use zero_tangent_vector(value)")
    if issubclass(cls, protocols.Tangent):
        return cls
    if is_struct(cls):
        return _struct_tangent_type(cls)
    if item_hints(hint) is None:
        return hint
    if hasattr(cls, "keys"):
        return protocols.DictTangent
    return protocols.TupleTangent if issubclass(cls, tuple) else protocols.ListTangent


@per_class
def _struct_tangent_type(cls: type) -> Any:
    own = own_member(cls, "TangentVector")
    if (is_manifold(cls) and own is not None) or own is cls:
        return own
    return fieldwise_tangent_type(cls)


@per_class
def fieldwise_tangent_type(cls: type) -> type:
    """The tangent type that mirrors the fields of a struct, whatever `TangentVector` of its own it has."""
    if issubclass(cls, protocols.StructTangent):
        return cls
    if is_declared_tangent(cls) or _is_own_tangent(cls, ()):
        check_algebra(cls)
        return cls
    return derived_tangent_type(cls)


def derived_tangent_type(cls: type) -> type:
    """The subclass of `StructTangent` for `cls`."""
    with _deriving:
        return _derive(cls)


@per_class
def _derive(cls: type) -> type:
    base = protocols.NamedTupleTangent if is_named_tuple(cls) else protocols.StructTangent
    members = {
        "__primal__": cls,
        "__module__": cls.__module__,
        "__qualname__": f"{cls.__qualname__}.TangentVector",
        "__doc__": f"The tangent of {describe(cls)}.",
    }
    return DerivedTangentType("TangentVector", (base,), members)


def _is_own_tangent(hint: Any, enclosing: tuple[type, ...]) -> bool:
    if annotation_role(hint) is None:
        return False
    hint = unwrap(hint)
    if (members := alternatives(hint)) is not None:
        return all(_is_own_tangent(member, enclosing) for member in members)
    cls = class_of(hint)
    has_no_fields = float | complex | np.generic | np.ndarray | protocols.Tangent
    if cls is None or cls in enclosing or issubclass(cls, has_no_fields):
        return True
    if not (issubclass(cls, protocols.Differentiable) and issubclass(cls, protocols.AdditiveArithmetic)):
        return False
    if not is_closed(cls) or own_member(cls, "TangentVector") not in (None, cls):
        return False
    return all(_is_own_tangent(field, (*enclosing, cls)) for field in declared_fields(cls).values())


def _reduce_derived_type(cls: Any) -> Any:
    return (derived_tangent_type, (cls.__primal__,)) if "__primal__" in vars(cls) else cls.__qualname__


copyreg.pickle(DerivedTangentType, _reduce_derived_type)
