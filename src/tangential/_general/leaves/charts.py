"""A differentiable value as one real vector, in which each path to a leaf has its own place."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy

from tangential._frontend.running.python_rules import fitted
from tangential._general.running.calls import callee
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import plain, renewed
from tangential._general.state.tape import Port
from tangential._protocols import FieldRole, flatten
from tangential._protocols.graph import Graph, Kind, Node, walk
from tangential._protocols.paths import key_path
from tangential._protocols.structs import is_struct, replaced
from tangential._protocols.zeros import build_tangent, leaf_zero


class Chart:
    """`zeros` has the shape and dtype of each leaf. That of a manifold is its tangent's, flattened."""

    def __init__(self, value: Any, role: FieldRole = FieldRole.BY_VALUE) -> None:
        with suspended():
            self.value, self.root = value, Graph(value, role).root
            self.paths = list(walk(self.root))
            self.leaves = [leaf for _, leaf in self.paths]
            self.is_flat = all(leaf.kind in (Kind.SCALAR, Kind.ARRAY) for leaf in self.leaves)
            self.zeros = [np.zeros_like(_numbers_of(leaf), subok=False) for leaf in self.leaves]
        sizes = (zero.size << (zero.dtype.kind == "c") for zero in self.zeros)
        self.ends = list(itertools.accumulate(sizes, initial=0))
        self.size = self.ends[-1]

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Its part for each leaf, in double precision."""
        parts = (np.array(vector[start:end], float) for start, end in itertools.pairwise(self.ends))
        return [
            (x.view(complex) if zero.dtype.kind == "c" else x).reshape(zero.shape) for x, zero in zip(parts, self.zeros)
        ]

    def vector(self, parts: list[Any]) -> np.ndarray:
        def flat(part: Any, zero: np.ndarray) -> np.ndarray:
            if zero.dtype.kind == "c":
                return np.asarray(part, complex).ravel().view(float)
            return np.asarray(np.asarray(part).real, float).ravel()

        return np.concatenate([np.zeros(0), *itertools.starmap(flat, zip(parts, self.zeros, strict=True))])

    def numbers(self) -> np.ndarray:
        return self.vector([_numbers_of(leaf) for leaf in self.leaves])

    def tangent(self, vector: np.ndarray) -> Any:
        parts = zip(self.split(vector), self.zeros, strict=True)
        return self.root and build_tangent(self.root, lambda leaf: _like(leaf, *next(parts)))

    def leaves_of(self, tangent: Any) -> list[Any]:
        """Raises a StructureError if the tangent does not fit."""
        return self.parts_of(fitted(self.tangent(np.zeros(self.size)), tangent) if self.root else None)

    def parts_of(self, tangent: Any) -> list[Any]:
        parts = ((key_path(trail).get(tangent), leaf) for trail, leaf in self.paths)
        return [flatten(part)[0] if leaf.kind is Kind.MANIFOLD else part for part, leaf in parts]

    def port(self, run: Run) -> Port:
        """The nodes that the value has now."""
        found = (run.shadows.of(leaf.value) for leaf in self.leaves)
        nodes = self.vector([zero if each is None else each for each, zero in zip(found, self.zeros, strict=True)])
        return Port(nodes.astype(np.intp), (self.size,))

    def rebuilt(self, new_leaf: Callable[[Node], Any], made: Callable[[Node, Any], None] | None = None) -> Any:
        """A tree like the value, in which nothing that has a tangent is shared. `made` is told of each part."""

        def visit(node: Node) -> Any:
            parts = node.children and {key: visit(child) for key, child in node.children.items() if child}
            with suspended():
                new = None if parts is None else replaced(node.value, parts)
            new = new_leaf(node) if parts is None else new
            if made:
                made(node, new)
            return new

        return visit(self.root) if self.root else self.value

    def constant(self) -> Any:
        """A copy with no nodes."""
        return self.rebuilt(lambda leaf: copied(leaf.value))

    def ports_in(self, port: Port) -> Iterator[Port]:
        first = port.nodes.start  # type: ignore[union-attr]
        for (start, end), zero in zip(itertools.pairwise(self.ends), self.zeros, strict=True):
            yield Port(slice(first + start, first + end), zero.shape, zero.dtype.kind == "c")

    def attach(self, run: Run, port: Port, made: Callable[[Node, Any], None] | None = None) -> Any:
        """A copy with these new nodes."""
        ports = self.ports_in(port)
        return self.rebuilt(lambda leaf: run.shadows.attach(copied(leaf.value), next(ports)), made)


class SparseChart(Chart):
    """That of a sparse matrix is that of its entries, row by row. Its tangents are matrices with the same pattern."""

    def __init__(self, matrix: Any) -> None:
        with suspended():
            self.matrix, self.entries = matrix, matrix.tocoo(copy=True)
            self.entries.sum_duplicates()
        super().__init__(self.entries.data)

    def _with_entries(self, numbers: Any) -> Any:
        entries = self.entries
        return callee(callee(type(entries))((numbers, entries.coords), entries.shape).asformat)(self.matrix.format)

    def tangent(self, vector: np.ndarray) -> Any:
        return self._with_entries(super().tangent(vector))

    def leaves_of(self, tangent: Any) -> list[Any]:
        if np.shape(tangent) != self.matrix.shape:
            raise ValueError(f"the matrix has the shape {self.matrix.shape}, but its tangent {np.shape(tangent)}")
        tangent = scipy.sparse.csr_array(tangent)
        numbers = np.ravel(tangent[self.entries.coords]) if self.size else np.zeros(0)
        if np.count_nonzero(numbers) < tangent.count_nonzero():
            raise ValueError("the tangent of a sparse matrix cannot have entries where the matrix has none")
        return [numbers]

    def rebuilt(self, new_leaf: Callable[[Node], Any], made: Callable[[Node, Any], None] | None = None) -> Any:
        self.copy = self._with_entries(super().rebuilt(new_leaf))
        return self.copy

    def has_changed(self) -> bool:
        """Whether the function has written to the copy that it was given."""
        now, before = (scipy.sparse.csr_array(each, copy=True) for each in (self.copy, self.entries))
        return now.shape != before.shape or bool(np.any(np.nan_to_num((now - before).data)))


def copied(leaf: Any) -> Any:
    with suspended():
        if isinstance(leaf, np.ndarray):
            return leaf.copy("K") if type(leaf) is np.ndarray else copy.deepcopy(leaf)
        if isinstance(leaf, tuple):
            return tuple(map(copied, leaf))
        return _renewed_inside(leaf) if is_struct(type(leaf)) else renewed(leaf)


def _renewed_inside(value: Any) -> Any:
    """A deep copy of a manifold, which shares no float with it."""
    graph = Graph(new := copy.deepcopy(value), enter_manifolds=True)
    for trail, leaf in walk(graph.root):
        if leaf.kind is Kind.SCALAR:
            key_path(trail).set(new, renewed(leaf.value))
    return new


def _numbers_of(leaf: Node) -> Any:
    if leaf.kind is Kind.MANIFOLD:
        return flatten(leaf_zero(leaf))[0]
    return plain(leaf.value) if leaf.kind is Kind.ARRAY else leaf.value


def _like(leaf: Node, part: np.ndarray, zero: np.ndarray) -> Any:
    if leaf.kind is Kind.MANIFOLD:
        return flatten(leaf_zero(leaf))[1](part)
    if leaf.kind is Kind.ARRAY:
        return part.astype(zero.dtype, copy=False)
    return zero.dtype.type(part) if isinstance(leaf.value, np.generic) else part.item()
