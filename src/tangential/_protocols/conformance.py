"""Whether a type conforms to a protocol."""

import functools
import numbers
from typing import Any, TypeVar

import numpy as np

import tangential._protocols as protocols

from .hints import FloatingPoint, alternatives, class_of, describe, element_hint, is_marked, item_hints, unwrap
from .lifetimes import per_class
from .structs import declared_fields, is_struct


def conforms(hint: Any, protocol: type | tuple[type, ...], /) -> bool:
    """Whether the type or annotation `hint` conforms to `protocol`, or to every one of a tuple of them."""
    required = protocol if isinstance(protocol, tuple) else (protocol,)
    return all(_conforms(hint, each, in_field=False) for each in required)


def _algebra_protocols() -> tuple[type, ...]:
    additive = protocols.AdditiveArithmetic, protocols.VectorProtocol
    return *additive, protocols.PointwiseMultiplicative, protocols.ElementaryFunctions


def _conforms(hint: Any, protocol: type, in_field: bool, enclosing: tuple[Any, ...] = ()) -> bool:
    """For a field, what the annotation leaves open is allowed, since the value is checked when it is used."""
    differentiable = protocol is protocols.Differentiable
    if differentiable and is_marked(hint):
        return False
    hint = unwrap(hint)
    if hint in enclosing:  # a recursive alias
        return True
    check = functools.partial(_conforms, protocol=protocol, in_field=in_field, enclosing=(*enclosing, hint))
    if isinstance(hint, TypeVar):
        return all(map(check, hint.__constraints__ or [hint.__bound__ or Any]))
    cls = class_of(hint)
    if not differentiable and protocol not in _algebra_protocols():
        return cls is not None and issubclass(cls, protocol)
    if (members := alternatives(hint)) is not None:
        return all(map(check, members))
    if cls is None or cls in (np.generic, np.number):
        return in_field
    if issubclass(cls, protocols.Tangent):
        return True
    if (items := item_hints(hint)) is not None:
        return items == (Any,) or (any if differentiable else all)(map(check, items))
    if issubclass(cls, np.ndarray):
        element = element_hint(hint)
        return element is Any or (check(element) and (not differentiable or conforms(element, FloatingPoint)))
    if issubclass(cls, float | complex | np.inexact | FloatingPoint):
        return True
    if issubclass(cls, numbers.Integral):
        return protocol is protocols.AdditiveArithmetic and cls is not bool
    if differentiable:
        return is_struct(cls)
    return issubclass(cls, protocol) and (in_field or _unsupported_field(cls, protocol) is None)


def _unsupported_field(cls: type, protocol: type) -> str | None:
    fields = declared_fields(cls).items()
    return next((name for name, hint in fields if not _conforms(hint, protocol, in_field=True)), None)


@per_class
def check_algebra(cls: type) -> None:
    """Raise TypeError if a field of a user's struct cannot support a protocol that the struct subclasses."""
    for protocol in _algebra_protocols():
        if issubclass(cls, protocol) and (name := _unsupported_field(cls, protocol)) is not None:
            raise TypeError(
                f"{describe(cls)} cannot be {protocol.__name__}: its field `{name}` is annotated "
                f"{describe(unwrap(declared_fields(cls)[name]))}, which is not"
            )
