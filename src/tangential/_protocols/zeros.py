"""Zero tangents shaped like a value, and the uniform `zero` and `one` of a type."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tangential._protocols as protocols

from .conformance import check_algebra
from .derive import fieldwise_tangent_type, tangent_type
from .fields import omits_empty_field
from .graph import Graph, Kind, Node, require_root
from .hints import class_of, describe, unwrap
from .leafwise import container_tangent, memberwise
from .structs import declared_fields, is_closed, is_struct, new_struct, own_member


def zero_tangent_vector(x: Any, /) -> Any:
    """A zero tangent with the structure, shapes and dtypes of `x`."""
    return None if x is None else _zero(require_root(Graph(x), x), _zero_like)


def zero_tangent_vector_initializer(x: Any, /) -> Callable[[], Any]:
    """A function that makes a new `zero_tangent_vector(x)` at each call. It holds shapes, and not `x`."""
    outline = None if x is None else _zero(require_root(Graph(x), x), _outline)
    return functools.partial(memberwise, _zero_like, outline)


def _zero_like(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.zeros(leaf.shape, leaf.dtype)
    if isinstance(leaf, np.generic):
        return leaf.dtype.type(0)
    return 0j if isinstance(leaf, complex) else 0.0


def _outline(leaf: Any) -> Any:
    """A zero that takes no memory."""
    return np.broadcast_to(leaf.dtype.type(0), leaf.shape) if isinstance(leaf, np.ndarray) else _zero_like(leaf)


def _zero(root: Node, zero_like: Callable[[Any], Any]) -> Any:
    return build_tangent(root, lambda leaf: leaf_zero(leaf, zero_like))


def leaf_zero(leaf: Node, zero_like: Callable[[Any], Any] = _zero_like) -> Any:
    if leaf.kind is Kind.FILL:
        return protocols.Fill(0.0, leaf.value.__annotation__)
    return memberwise(zero_like, manifold_zero(leaf.value)) if leaf.kind is Kind.MANIFOLD else zero_like(leaf.value)


def build_tangent(node: Node, at_leaf: Callable[[Node], Any]) -> Any:
    """The tangent that holds `at_leaf(leaf)` at the end of every path."""
    if node.children is None:
        return at_leaf(node)
    parts = {key: child and build_tangent(child, at_leaf) for key, child in node.children.items()}
    if node.kind is Kind.CONTAINER:
        return container_tangent(node.value, parts)
    cls: type = type(node.value)
    kept = {name: part for name, part in parts.items() if part is not None or not omits_empty_field(cls, name)}
    return new_struct(fieldwise_tangent_type(cls), kept)


def manifold_zero(x: Any) -> Any:
    cls: type = type(x)
    if own_member(cls, "zero_tangent_vector") is not None:
        return x.zero_tangent_vector
    tangent = tangent_type(cls)
    if tangent is fieldwise_tangent_type(cls):
        return _zero(require_root(Graph(x, enter_root=True), x), _zero_like)
    zero = _uniform_scalars(tangent, 0.0, ())
    if zero is None:
        raise TypeError(
            f"the shape of the TangentVector of {describe(cls)} is not known from its type: "
            "define the property `zero_tangent_vector`"
        )
    return zero


def uniform(cls: type, value: float) -> Any:
    """`cls.zero` or `cls.one`: a fill, or an ordinary instance for a user's dataclass that holds only scalars."""
    if issubclass(cls, protocols.Tangent):
        return protocols.Fill(value, cls)
    check_algebra(cls)
    instance = _uniform_scalars(cls, value, ())
    return protocols.Fill(value, cls) if instance is None else instance


def _uniform_scalars(hint: Any, value: float, enclosing: tuple[type, ...]) -> Any:
    """The instance in which every scalar is `value`, or None if the annotation leaves a shape open."""
    cls: Any = class_of(unwrap(hint))
    if cls is None or cls in enclosing:
        return None
    if issubclass(cls, float | complex | int | np.number):
        return value if cls in (np.number, np.inexact, np.floating) else cls(value)
    if not is_struct(cls) or not is_closed(cls):
        return None
    fields = {name: _uniform_scalars(field, value, (*enclosing, cls)) for name, field in declared_fields(cls).items()}
    return None if any(field is None for field in fields.values()) else new_struct(cls, fields)
