"""Listing the leaves of a value, and packing them into one vector."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .graph import Graph, Kind, Node, rebuild, require_root, walk
from .hints import alternatives, class_of, element_hint, unwrap
from .memory import copy_arrays, overlapping_spans
from .paths import KeyPath, StructureError, key_path

T = TypeVar("T")


def key_paths(x: Any, /, to: Any = None) -> list[KeyPath]:
    """Every path to a differentiable leaf of a value or tangent, in declaration order; `to` keeps one type of leaf."""
    return [key_path(trail) for trail, leaf in walk(_shaped_graph(x).root) if to is None or is_a(leaf.value, to)]


def manifold_paths(x: Any, /) -> list[KeyPath]:
    """Every path to a part of `x` that moves by its own `move`. The path to `x` itself is empty."""
    return [key_path(trail) for trail, leaf in walk(Graph(x).root) if leaf.kind is Kind.MANIFOLD]


def is_a(leaf: Any, hint: Any) -> bool:
    hint = unwrap(hint)
    members = hint if isinstance(hint, tuple) else alternatives(hint)
    if members is not None:
        return any(is_a(leaf, member) for member in members)
    if not isinstance(leaf, class_of(hint) or hint):
        return False
    element = class_of(element_hint(hint))
    return element is None or issubclass(np.asarray(leaf).dtype.type, element)


def _shaped_graph(x: Any) -> Graph:
    graph = Graph(x, enter_manifolds=True)
    if any(leaf.kind is Kind.FILL for leaf in graph.leaves):
        trail = next(trail for trail, leaf in walk(graph.root) if leaf.kind is Kind.FILL)
        raise StructureError.at(trail, "`zero` and `one` have no shape, and so no leaves; use `zero_tangent_vector(x)`")
    return graph


def flatten(x: T, /) -> tuple[np.ndarray, Callable[[ArrayLike], T]]:
    """The leaves of `x` as one real vector, and the function that makes a new value like `x` from such a vector.

    Tied weights appear once, and a complex number as its real and imaginary parts.
    """
    graph = _shaped_graph(x)
    root, masks, arrays = require_root(graph, x), _first_appearances(graph.leaves), copy_arrays(graph.leaves)
    pieces = [_real_elements(leaf, masks) for leaf in graph.leaves]
    # A copy, so that later changes to `x` do not reach it.
    like = rebuild(root, lambda leaf: arrays.get(leaf, leaf.value))
    return np.concatenate(pieces) if pieces else np.zeros(0), Unflatten(like)


def _real_elements(leaf: Node, masks: dict[Node, np.ndarray]) -> np.ndarray:
    elements = np.ascontiguousarray(leaf.value[masks[leaf]] if leaf in masks else leaf.value).ravel()
    return elements.view(elements.real.dtype)


class Unflatten:
    """An object rather than a closure, so that it pickles, and the compiler can see `like`."""

    def __init__(self, like: Any) -> None:
        self.like = like

    def __call__(self, vector: ArrayLike) -> Any:
        return from_vector(self.like, vector)


def from_vector(like: Any, vector: ArrayLike) -> Any:
    given, graph = np.asarray(vector), _shaped_graph(like)
    masks, copies = _first_appearances(graph.leaves), copy_arrays(graph.leaves)
    ends = list(itertools.accumulate((_real_elements(leaf, masks).size for leaf in graph.leaves), initial=0))
    places = dict(zip(graph.leaves, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
    if given.shape != (ends[-1],):
        raise ValueError(f"expected a vector of shape {(ends[-1],)}, but got shape {given.shape}")
    if given.dtype.kind not in "fiu":
        raise TypeError(f"expected a vector of real numbers, but got dtype {given.dtype}")

    def new_leaf(leaf: Node) -> Any:
        old = np.asarray(leaf.value)
        elements = given[places[leaf]].astype(old.real.dtype).view(old.dtype)
        if leaf.kind is Kind.SCALAR:
            return elements[0] if isinstance(leaf.value, np.generic) else elements.item()
        copies[leaf][masks.get(leaf, ...)] = elements if leaf in masks else elements.reshape(old.shape)
        return copies[leaf]

    return rebuild(require_root(graph, like), new_leaf)


def _first_appearances(leaves: list[Node]) -> dict[Node, np.ndarray]:
    """For each array that may overlap others, a mask of the elements that no earlier one holds."""
    taken = {leaf: view for span in overlapping_spans(leaves) for leaf, view in span.views(np.bool_).items()}
    masks = {}
    for leaf in leaves:
        if leaf in taken:
            masks[leaf] = ~taken[leaf]
            taken[leaf][...] = True
    return masks
