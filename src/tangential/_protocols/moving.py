"""Moving a value along a tangent. The whole tangent is checked before anything moves."""

import copy
import operator
from typing import Any, TypeVar

import numpy as np

import tangential._protocols as protocols

from .derive import fieldwise_tangent_type
from .graph import Graph, Kind, Node, items_of, rebuild, require_root, walk
from .hints import describe
from .leafwise import check_fill, holds_nothing, is_number, memberwise, memberwise_at, sum_over_leaves
from .memory import copy_arrays, is_written_in_place, overlapping_spans, owner_id
from .paths import StructureError, Trail, summarize
from .structs import is_mutable, is_named_tuple, stored_fields
from .zeros import build_tangent, leaf_zero, manifold_zero

T = TypeVar("T")


def move(x: Any, /, along: Any) -> None:
    """Move `x` along a tangent, in place. Frozen objects, tuples and read-only arrays inside it are rebuilt."""
    _move_in_place(Graph(x), x, along)


def move_fields(x: Any, /, along: Any) -> None:
    """Move each field of the struct `x`, even if it has its own `move`: that method may call this by `super()`."""
    _move_in_place(Graph(x, enter_root=True), x, along)


def moved(x: T, /, along: Any) -> T:
    """A new value: `x` moved along a tangent. It shares with `x` only what is not differentiable."""
    if x is None and holds_nothing(along):
        return x
    graph = Graph(x)
    root = require_root(graph, x)
    steps = _steps(root, along)
    arrays = copy_arrays(graph.leaves)

    def new_leaf(node: Node) -> Any:
        # A manifold's own `move` may write to anything that it holds.
        start = copy.deepcopy(node.value) if node.kind is Kind.MANIFOLD else arrays.get(node, node.value)
        return _advance(node.kind, start, steps[node])

    result: T = rebuild(root, new_leaf)
    return result


def sum_tied(x: Any, tangent: Any, /) -> Any:
    """A tangent of `x` in which each element is the sum of `tangent` over all the paths to that element of `x`."""
    graph = Graph(x)
    root = require_root(graph, x)
    steps = _steps(root, tangent)
    totals = {node: view for span in overlapping_spans(graph.leaves) for node, view in span.views().items()}
    for node, total in totals.items():
        np.add(total, steps[node], out=total)

    def total_at(leaf: Node) -> Any:
        if leaf.kind is Kind.MANIFOLD:
            return memberwise(operator.pos, steps[leaf])
        return _advance(leaf.kind, leaf_zero(leaf), totals.get(leaf, steps[leaf]))

    return build_tangent(root, total_at)


def _move_in_place(graph: Graph, x: Any, along: Any) -> None:
    root = require_root(graph, x)
    if not (is_mutable(x) if root.children is not None else root.kind is Kind.MANIFOLD or is_written_in_place(root)):
        raise TypeError(f"cannot move {summarize(x)} in place, since it is immutable: use `moved(x, along=...)`")
    steps = _steps(root, along)
    written = {owner_id(node.value) for node in graph.leaves if node.kind is Kind.ARRAY}
    for node, step in steps.items():
        if isinstance(step, np.ndarray) and owner_id(step) in written:
            steps[node] = step.copy()

    def new_leaf(node: Node) -> Any:
        must_copy = node.kind is Kind.ARRAY and not is_written_in_place(node)
        return _advance(node.kind, node.value.copy() if must_copy else node.value, steps[node])

    rebuild(root, new_leaf, in_place=True)


def _advance(kind: Kind, value: Any, step: Any) -> Any:
    """Move one leaf, in place if it is an array or a manifold."""
    if kind is Kind.ARRAY:
        return np.add(value, step, out=value)
    if kind is Kind.MANIFOLD:
        # Renormalizing, as many exponential maps do, would round a value that should not change.
        if sum_over_leaves(np.count_nonzero, step):
            type(value).move(value, step)
        return value
    if kind is Kind.FILL:
        return value + step
    if isinstance(value, np.generic):
        return value.dtype.type(value + step)
    return complex(value + step) if isinstance(value, complex) else value + float(step)


def _steps(root: Node, along: Any) -> dict[Node, Any]:
    """For each leaf, the sum of the tangents of all the paths to it."""
    steps: dict[Node, Any] = {}

    def visit(node: Node | None, tangent: Any, trail: Trail) -> None:
        if node is None:
            if not holds_nothing(tangent):
                raise StructureError.at(trail, f"there is nothing to move, but the tangent is {summarize(tangent)}")
        elif node.children is None:
            step = _leaf_step(node, tangent, trail)
            steps[node] = memberwise(operator.add, steps[node], step) if node in steps else step
        elif tangent is not None or any(walk(node)):
            parts = _tangent_parts(node, node.children, tangent, trail)
            for key in node.children | parts:
                visit(node.children.get(key), parts.get(key), (trail, node.kind is Kind.STRUCT, key))

    visit(root, along, None)
    return steps


def _leaf_step(node: Node, tangent: Any, trail: Trail) -> Any:
    if tangent is None:
        raise _misfit(node, tangent, trail)
    if node.kind is Kind.MANIFOLD:
        # Its own `move` gets a tangent of full shape, which it is free to overwrite.
        return memberwise_at(trail, operator.add, manifold_zero(node.value), tangent)
    if node.kind is Kind.FILL:
        return tangent
    if isinstance(tangent, protocols.Fill):
        step = tangent.value
    elif is_number(tangent) and getattr(tangent, "shape", ()) == getattr(node.value, "shape", ()):
        step = tangent
    else:
        raise _misfit(node, tangent, trail)
    if type(step) is not float and np.iscomplexobj(step) and not np.iscomplexobj(node.value):
        raise StructureError.at(trail, "a real value cannot move along a complex tangent")
    return step


def _tangent_parts(node: Node, children: dict[Any, Node | None], tangent: Any, trail: Trail) -> dict[Any, Any]:
    cls: Any = type(node.value)
    if isinstance(tangent, protocols.Fill):
        check_fill(tangent, cls, trail)
        return dict.fromkeys(children, protocols.Fill(tangent.value))
    if node.kind is Kind.CONTAINER:
        same_kind = isinstance(tangent, dict if isinstance(node.value, dict) else list | tuple)
        if same_kind and (parts := items_of(tangent)).keys() == children.keys():
            return parts
        raise _misfit(node, tangent, trail)
    expected = fieldwise_tangent_type(cls)
    if type(tangent) is expected:
        stored = stored_fields(tangent)
        return stored if isinstance(tangent, protocols.StructTangent) else {name: stored[name] for name in children}
    if is_named_tuple(cls) and isinstance(tangent, list | tuple) and len(tangent) == len(cls._fields):
        return dict(zip(cls._fields, tangent, strict=True))
    raise StructureError.at(trail, f"expected a {describe(expected)}, but the tangent is {summarize(tangent)}")


def _misfit(node: Node, tangent: Any, trail: Trail) -> StructureError:
    return StructureError.at(trail, f"the value is {summarize(node.value)}, but the tangent is {summarize(tangent)}")
