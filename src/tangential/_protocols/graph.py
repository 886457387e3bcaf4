"""The differentiable part of a value, as a graph in which whatever is shared is one node."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .fields import FieldRole, tangent_fields
from .members import AnyFill, AnyTangent
from .paths import StructureError, Trail, place, summarize
from .structs import assign, cached_properties, is_manifold, is_mutable, is_struct, replaced, stored_fields


class Kind(enum.Enum):
    SCALAR = enum.auto()
    ARRAY = enum.auto()
    FILL = enum.auto()
    MANIFOLD = enum.auto()
    STRUCT = enum.auto()
    CONTAINER = enum.auto()


@dataclass(eq=False, slots=True)
class Node:
    kind: Kind
    value: Any
    children: "dict[Any, Node | None] | None" = None
    """By field, index or key. None for a leaf, and in place of a child that has no tangent."""
    in_tangent: bool = False
    """A tangent is a pure value: one array in two of its fields is no tie, and is never written to."""


class Graph:
    """`root` is None if the value has no tangent. `leaves` holds each leaf once, in declaration order."""

    def __init__(
        self,
        x: Any,
        role: FieldRole = FieldRole.BY_VALUE,
        *,
        enter_manifolds: bool = False,
        enter_root: bool = False,
        trail: Trail = None,
    ) -> None:
        self.leaves: list[Node] = []
        self._enter_manifolds = enter_manifolds
        self._enter_root = enter_root
        self._shared: dict[int, Node | None] = {}
        self._enclosing: dict[int, Trail] = {}
        self.root = self._visit(x, trail, role, in_tangent=False)

    def _visit(self, x: Any, trail: Trail, role: FieldRole, in_tangent: bool) -> Node | None:
        if isinstance(x, float | complex | np.inexact):
            return self._leaf(Kind.SCALAR, x, in_tangent)
        if isinstance(x, int | np.integer):
            counts_as_float = role is FieldRole.FLOAT and not isinstance(x, bool)
            return self._leaf(Kind.SCALAR, float(x), in_tangent) if counts_as_float else None
        if isinstance(x, AnyFill):
            return self._leaf(Kind.FILL, x, in_tangent)
        in_tangent = in_tangent or isinstance(x, AnyTangent)
        # A tuple, named or not, is a value as a float is: CPython merges equal constant ones.
        if in_tangent or isinstance(x, tuple):
            return self._visit_object(x, trail, role, in_tangent)
        if id(x) not in self._shared:
            self._shared[id(x)] = self._visit_object(x, trail, role, in_tangent)
        return self._shared[id(x)]

    def _leaf(self, kind: Kind, x: Any, in_tangent: bool) -> Node:
        self.leaves.append(Node(kind, x, None, in_tangent))
        return self.leaves[-1]

    def _visit_object(self, x: Any, trail: Trail, role: FieldRole, in_tangent: bool) -> Node | None:
        cls: type = type(x)
        if isinstance(x, np.ndarray):
            return self._leaf(Kind.ARRAY, x, in_tangent) if x.dtype.kind in "fc" else None
        if is_struct(cls):
            if is_manifold(cls) and not self._enter_manifolds and not (self._enter_root and trail is None):
                return self._leaf(Kind.MANIFOLD, x, in_tangent)
            kind, parts = Kind.STRUCT, stored_fields(x)
            roles = tangent_fields(cls, parts)
        elif isinstance(x, list | tuple | dict) and not cls.__module__.startswith("scipy.sparse"):
            kind, parts = Kind.CONTAINER, items_of(x)
            roles = dict.fromkeys(parts, role)
        else:
            return None

        if id(x) in self._enclosing:
            raise StructureError.at(
                trail,
                f"the structure is cyclic: this refers back to {place(self._enclosing[id(x)])}; "
                "mark the field that closes the cycle NoDerivative",
            )
        self._enclosing[id(x)] = trail
        children = {}
        for key, part_role in roles.items():
            children[key] = self._visit(parts[key], (trail, kind is Kind.STRUCT, key), part_role, in_tangent)
        del self._enclosing[id(x)]

        holds_only_constants = parts and not any(children.values()) and all(part is not None for part in parts.values())
        return None if kind is Kind.CONTAINER and holds_only_constants else Node(kind, x, children, in_tangent)


def items_of(container: Any) -> dict[Any, Any]:
    return container if isinstance(container, dict) else dict(enumerate(container))


def has_tangent(x: Any, role: FieldRole = FieldRole.BY_VALUE, trail: Trail = None) -> bool:
    """Every struct has a tangent, and so has a container, unless it holds only things like ints and strings."""
    return is_struct(type(x)) or Graph(x, role, trail=trail).root is not None


def require_root(graph: Graph, x: Any) -> Node:
    if graph.root is None:
        raise TypeError(f"{summarize(x)} is not differentiable: it has no tangent")
    return graph.root


def walk(node: Node | None, trail: Trail = None) -> Iterator[tuple[Trail, Node]]:
    """Every way down to a leaf, so a shared leaf comes once for each."""
    pending = [(trail, node)]
    while pending:
        trail, node = pending.pop()
        if node is not None and node.children is not None:
            is_attribute = node.kind is Kind.STRUCT
            pending += [((trail, is_attribute, key), child) for key, child in reversed(node.children.items())]
        elif node is not None:
            yield trail, node


def rebuild(root: Node, new_leaf: Callable[[Node], Any], *, in_place: bool = False) -> Any:
    """The value with every leaf replaced. What was shared is shared in the result."""
    done: dict[Node, Any] = {}

    def visit(node: Node) -> Any:
        if node not in done:
            done[node] = new_leaf(node) if node.children is None else visit_parts(node, node.children)
        return done[node]

    def visit_parts(node: Node, children: dict[Any, Node | None]) -> Any:
        changes = {key: new for key, child in children.items() if child and (new := visit(child)) is not child.value}
        if in_place:
            for stale in cached_properties(type(node.value)):
                vars(node.value).pop(stale, None)
        if in_place and not changes:
            return node.value
        if in_place and is_mutable(node.value) and (node is root or not node.in_tangent):
            assign(node.value, changes)
            return node.value
        return replaced(node.value, changes)

    return visit(root)
