"""Which fields of a struct its tangent has, as far as annotations decide."""

import enum
import numbers
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_origin

import numpy as np

from .hints import alternatives, class_of, describe, element_hint, is_marked, item_hints, unwrap
from .lifetimes import per_class
from .members import AnyStructTangent
from .structs import cached_properties, declared_fields, is_closed, is_struct


class FieldRole(enum.Enum):
    FLOAT = enum.auto()
    """Annotated as a float or a container of floats, so an int in it counts as a float. Otherwise as BY_VALUE."""
    BY_VALUE = enum.auto()
    """The value decides, and the tangent is None if the value has none."""


def annotation_role(hint: Any, enclosing: tuple[Any, ...] = ()) -> FieldRole | None:
    """How a value with this annotation is differentiated, or None if it never is."""
    if is_marked(hint):
        return None
    hint = unwrap(hint)
    if hint in enclosing:  # a recursive alias
        return FieldRole.BY_VALUE
    members = alternatives(hint) or item_hints(hint)
    if members is not None:
        return _joint_role(hint, members, enclosing)
    cls = class_of(hint)
    if cls is None:
        return None if get_origin(hint) is Literal else FieldRole.BY_VALUE
    if issubclass(cls, float | np.floating):
        return FieldRole.FLOAT
    if issubclass(cls, np.ndarray):
        return FieldRole.BY_VALUE if annotation_role(element_hint(hint)) else None
    if cls is Callable or issubclass(cls, numbers.Integral):  # type: ignore[comparison-overlap]
        return None
    abstract = cls in (np.generic, np.number) or cls.__module__ in ("collections.abc", "numbers", "typing")
    return FieldRole.BY_VALUE if abstract or issubclass(cls, complex | np.inexact) or is_struct(cls) else None


def _joint_role(hint: Any, members: tuple[Any, ...], enclosing: tuple[Any, ...]) -> FieldRole | None:
    roles = [annotation_role(member, (*enclosing, hint)) for member in members]
    if not any(roles):
        return None
    if any(map(is_marked, members)):
        raise TypeError(f"NoDerivative cannot mark just a part of {hint}: give that part a field of its own")
    # An array beside a float, as in `float | np.ndarray`, holds no Python int that could be meant as one.
    others = (member for member, role in zip(members, roles, strict=True) if role is not FieldRole.FLOAT)
    only_floats = FieldRole.FLOAT in roles and all(class_of(unwrap(member)) is np.ndarray for member in others)
    return FieldRole.FLOAT if only_floats else FieldRole.BY_VALUE


@per_class
def declared_roles(cls: type) -> dict[str, FieldRole | None]:
    return {name: annotation_role(hint) for name, hint in declared_fields(cls).items()}


def tangent_fields(cls: type, names: Iterable[str]) -> dict[str, FieldRole]:
    """The fields of the tangent of an instance of `cls` that stores `names`, in that order.

    For a manifold these are the fields as they stand, not those of its own `TangentVector`.
    """
    if issubclass(cls, AnyStructTangent):
        return dict.fromkeys(names, FieldRole.FLOAT)
    roles, caches = declared_roles(cls), cached_properties(cls)
    undeclared = None if is_closed(cls) else FieldRole.BY_VALUE
    return {name: role for name in names if (role := roles.get(name, undeclared)) and name not in caches}


def omits_empty_field(cls: type, name: str) -> bool:
    """Whether the tangent leaves this field out, rather than holding None, when its value has no tangent."""
    return name not in declared_fields(cls) and not issubclass(cls, AnyStructTangent)


def why_absent(cls: type, name: str) -> str:
    """Why the tangent of an instance of `cls` has no field `name`."""
    field = f"{describe(cls)}.{name}"
    if name in declared_fields(cls) and declared_roles(cls)[name] is None:
        hint = declared_fields(cls)[name]
        if any(map(is_marked, alternatives(hint) or [hint])):
            return f"{field} is marked NoDerivative"
        return f"{field} is annotated {describe(hint)}, which is not differentiable and has no tangent"
    if is_closed(cls):
        return f"{field} is not a declared field"
    return f"{field} was either not set or held a value that is not differentiable"
