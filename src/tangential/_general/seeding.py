"""A function is given copies of its points, so that each path to a number has its own node. It may write to them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from tangential._general.leaves.charts import Chart, copied
from tangential._general.running.calls import callee, seen
from tangential._general.running.reach import Reach
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import root_of
from tangential._general.state.tape import Port
from tangential._protocols import flatten, is_mutable, stored_fields
from tangential._protocols.graph import Kind, Node
from tangential._protocols.structs import assign, cached_properties
from tangential._protocols.zeros import leaf_zero


def contents_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | dict):
        return dict(value) if isinstance(value, dict) else dict(enumerate(value))
    return {name: part for name, part in stored_fields(value).items() if name not in cached_properties(type(value))}


class Seeds:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._copies: list[tuple[Any, Any, Any]] = []  # each original, its copy, and what that held at first
        self._originals: dict[int, Any] = {}

    def seed(self, chart: Chart, port: Port, offset: np.ndarray | None) -> Any:
        """A copy with these nodes, moved by the offset."""
        ports, steps = chart.ports_in(port), iter(chart.split(np.zeros(chart.size) if offset is None else offset))

        def new_leaf(leaf: Node) -> Any:
            value, step, shadows = copied(leaf.value), next(steps), self.run.shadows
            if leaf.kind is Kind.MANIFOLD:
                with suspended():
                    unflatten = flatten(leaf_zero(leaf))[1]
                callee(seen(value).move)(callee(unflatten)(shadows.attach(step.copy(), next(ports))))
                return value
            if offset is not None:
                value = np.add(value, step, out=value) if leaf.kind is Kind.ARRAY else type(value)(value + step)
            return shadows.attach(value, next(ports))

        return chart.rebuilt(new_leaf, self._note)

    def _note(self, node: Node, copy: Any) -> None:
        if node.kind is Kind.SCALAR:
            return
        self._originals[id(seen(copy))] = node.value
        with suspended():
            if node.kind is Kind.ARRAY:
                copy.flags.writeable = node.value.flags.writeable
                self._copies.append((node.value, copy, copy.tobytes()))
            elif is_mutable(copy) and node.kind is not Kind.MANIFOLD:
                self._copies.append((node.value, copy, contents_of(copy)))
            else:
                return
            self.run.origins |= dict.fromkeys((id(copy), id(node.value)), node.value)

    def original_of(self, value: Any) -> Any:
        return self._originals.get(id(value), value)

    def write_back(self, others: Iterable[Any]) -> None:
        """`others` are all that the function was given."""
        for container, first, loss in self.run.unwritten:
            self.run.refusal = loss if self._has_changed(container, first) else self.run.refusal
        written = [(original, copy) for original, copy, first in self._copies if self._has_changed(copy, first)]
        suspects = [original for original, _ in written]
        if not self.run.recording.is_replay:
            suspects += [x for x, _, first in self._copies if type(first) is bytes and x.tobytes() != first]
        sought = [] if self.run.is_moved else list(self.run.sought.values())
        if suspects and self._is_shared(suspects, Reach(self.run.shadows, others)):
            message = "a differentiated argument is reachable by two paths, and the function writes to it"
            self.run.refusal = refusal("aliased-write", message, "pass a copy")
        elif sought and self._is_shared(sought, Reach(self.run.shadows, others)):
            message = "a differentiated object is reachable by two paths, and the function looks for it in a container"
            self.run.refusal = refusal("aliased-write", message, "look for its index or its name instead")
        for original, copy in written:
            self.run.journal.note(original)
            if isinstance(original, np.ndarray):
                original[...] = copy
            else:
                self._assign(original, {key: self.original_of(part) for key, part in contents_of(copy).items()})

    @staticmethod
    def _has_changed(copy: Any, first: Any) -> bool:
        if type(first) is bytes:
            return bool(copy.tobytes() != first)
        now = contents_of(copy)
        return list(now) != list(first) or not all(map(operator.is_, now.values(), first.values()))

    def _is_shared(self, suspects: list[Any], reach: Reach) -> bool:
        paths = collections.Counter(id(original) for original, _, _ in self._copies)
        arrays = collections.defaultdict(list)
        for array in (*reach.arrays, *(x for x, _, first in self._copies if type(first) is bytes)):
            arrays[id(root_of(array))].append(array)
        return any(
            sum(np.shares_memory(each, other) for other in arrays[id(root_of(each))]) > 1
            if isinstance(each, np.ndarray)
            else paths[id(each)] > 1 or id(each) in reach.objects
            for each in suspects
        )

    def _assign(self, original: Any, contents: dict[Any, Any]) -> None:
        if isinstance(original, list):
            original[:] = contents.values()
            return
        self.run.journal.note(getattr(original, "__dict__", None))
        for key in contents_of(original).keys() - contents.keys():
            original.pop(key) if isinstance(original, dict) else object.__delattr__(original, key)
        assign(original, contents)
