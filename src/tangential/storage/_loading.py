"""Filling a pattern from the tensors of a file."""

import numbers
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

import tangential as tg

from . import _records
from ._files import are_same
from ._nodes import RECORD, Array, Bits, Misfit, Node, Numbers, Record, walk
from ._outlines import outline


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


class Loader:
    def __init__(self, tensors: dict[str, np.ndarray], version: int, like: Any) -> None:
        self._tensors, self._version = tensors, version
        self._weights = {str(path) for path in tg.key_paths(like)}
        self._root = outline(like)
        self._made: dict[int, tuple[Node, Any]] = {}
        self._arrays: dict[int, np.ndarray] = {}

    def result(self) -> Any:
        nodes = list(walk(self._root))
        required = [n for n in nodes if isinstance(n, Numbers | Record | Bits) and not n.place.is_foreign]
        if missing := [node.name for node in required if not self._stored(node) and not self._is_left_out(node)]:
            raise Misfit(f"it is missing {_listed(missing)}")
        if extra := self._tensors.keys() - {node.name + suffix for node in nodes for suffix in node.suffixes}:
            raise Misfit(f"`like` has no place for {_listed(sorted(extra))}")
        arrays = [node for node in required if isinstance(node, Array) and self._stored(node)]
        for group in _overlapping(list({id(node.value): node for node in reversed(arrays)}.values())):
            self._allocate(group)
        return self.filled(self._root)

    def filled(self, node: Node) -> Any:
        if self._is_left_out(node):
            return node.value
        if _can_be_tied(node) and id(node.value) in self._made:
            first, result = self._made[id(node.value)]
            if first is node or (name := self._first_difference(first, node)) is None:
                return result
            # Elsewhere one object may stand for several only because it is immutable, as a Fraction is.
            if not first.place.is_new and not node.place.is_new:
                raise _contradicted(name)
        is_replaced = node.name + RECORD in self._stored(node) and not isinstance(node, Record | Numbers)
        try:
            result = self.remember(node, self.replacement(node) if is_replaced else node.make(self))
        except Misfit:
            raise
        except (TypeError, LookupError, AttributeError, ValueError) as error:
            raise Misfit(f"`{node.name}` is not the state of a {type(node.value).__name__}: {error}") from None
        for name, attribute in node.attributes.items():
            if name in getattr(node.value, "__dict__", ()):  # past any property of the same name
                vars(result)[name] = self.filled(attribute)
            else:
                object.__setattr__(result, name, self.filled(attribute))
        return result

    def remember(self, node: Node, result: Any) -> Any:
        """What was one object in `like` is one in the result. Call this before filling parts that may refer back."""
        if _can_be_tied(node):
            self._made[id(node.value)] = node, result
        return result

    def tensor(self, name: str) -> np.ndarray:
        if name not in self._tensors:
            raise Misfit(f"it is missing `{name}`")
        return self._tensors[name]

    def record(self, node: Node) -> Any:
        return _records.decode(self.tensor(node.name + RECORD))

    def replacement(self, node: Node) -> Any:
        """The plain data that the file holds in place of the node."""
        stored, cls = self.record(node), type(node.value)
        if not node.place.is_foreign and type(stored) is not cls:
            raise Misfit(f"`{node.name}` is a {type(stored).__name__} in the file, but a {cls.__name__} in `like`")
        return self.tied(node.value, stored) if node.place.is_foreign else stored

    def tied(self, old: Any, new: Any) -> Any:
        """`new`, or the user's own array if a foreign object shares it in `like`, and the file agrees."""
        shared = self._arrays.get(id(old))
        return shared if shared is not None and isinstance(new, np.ndarray) and are_same(shared, new) else new

    def is_unchanged(self, root: Node) -> bool:
        """Whether the file holds just what `like` does."""
        stored = {name for node in walk(root) for name in self._stored(node)}
        own = {name: tensor for node in walk(root) for name, tensor in node.tensors().items()}
        return stored == own.keys() and all(are_same(self._tensors[name], own[name]) for name in own)

    def number(self, node: Node) -> Any:
        if isinstance(node.value, np.generic):
            return self._numbers(node, np.asarray(node.value))[()]
        if node.name not in self._tensors and isinstance(stored := self.record(node), numbers.Integral):
            return stored
        if isinstance(node.value, int) and not isinstance(node.value, bool) and node.name in self._tensors:
            # A rate of 0 may have become 0.5 since.
            kind = self._tensors[node.name].dtype.kind
            return self._numbers(node, np.zeros((), {"f": np.float64, "u": np.uint64}.get(kind, np.int64))).item()
        return self._numbers(node, np.asarray(node.value)).item()

    def array(self, node: Node) -> np.ndarray:
        if node.place.is_foreign or id(node.value) in self._made or id(node.value) not in self._arrays:
            return self._numbers(node, np.asarray(node.value))
        return self._arrays[id(node.value)]

    def _numbers(self, node: Node, pattern: np.ndarray) -> np.ndarray:
        """A new array with the pattern's shape, dtype and order."""
        is_record = node.name + RECORD in self._tensors
        stored = np.asarray(self.record(node)) if is_record else self.tensor(node.name)
        in_pairs = pattern.dtype.kind == "c" and not is_record
        shape = (*pattern.shape, 2) if in_pairs else pattern.shape
        if stored.shape != shape:
            raise Misfit(f"`{node.name}` has shape {stored.shape} in the file, but shape {shape} in `like`")
        if not np.can_cast(stored.dtype, pattern.dtype, "same_kind" if pattern.dtype.kind in "fc" else "safe"):
            raise Misfit(f"`{node.name}` has dtype {stored.dtype} in the file, but dtype {pattern.dtype} in `like`")
        result = np.empty_like(pattern)
        if in_pairs:
            result.real, result.imag = stored[..., 0], stored[..., 1]
        else:
            result[...] = stored
        return result

    def _allocate(self, group: list[Node]) -> None:
        """Arrays that overlap as they do in `like`. Those that are not weights part if the file says that they did."""
        olds = [np.asarray(node.value) for node in group]
        arrays = contents = [self._numbers(node, old) for node, old in zip(group, olds)]
        if len(group) > 1:
            starts, stops = zip(*map(byte_bounds, olds))
            memory = np.zeros(max(stops) - min(starts), np.uint8)
            views = [np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - min(starts), x.strides) for x in olds]
            for view, content in zip(views, contents):
                view[...] = content
            if all(map(are_same, views, contents)):
                arrays = views
            elif len(weights := [node for node in group if node.name in self._weights]) == len(group):
                raise _contradicted(weights[-1].name)
            else:
                for tied in _overlapping(weights):
                    self._allocate(tied)
        for node, array in zip(group, arrays):
            self._arrays.setdefault(id(node.value), array)

    def _stored(self, node: Node) -> list[str]:
        return [node.name + suffix for suffix in node.suffixes if node.name + suffix in self._tensors]

    def _is_left_out(self, node: Node) -> bool:
        return self._version == 1 and node.place.is_new and not any(map(self._stored, walk(node)))

    def _first_difference(self, first: Node, second: Node) -> str | None:
        """A name under `second` at which the file holds other numbers than it does under `first`."""

        def entries(root: Node) -> Iterator[tuple[str, str]]:
            for node in walk(root):
                yield from ((name.removeprefix(root.name).removeprefix("."), name) for name in self._stored(node))

        counterparts = dict(entries(first))
        for tail, name in entries(second):
            if tail in counterparts and not are_same(self._tensors[name], self._tensors[counterparts[tail]]):
                return name
        return None


def _can_be_tied(node: Node) -> bool:
    return node.has_identity and not (node.place.is_foreign and type(node) is Record)


def _contradicted(name: str) -> ValueError:
    return Misfit(f"`{name}` is tied to another weight in `like`, but they differ in the file")


def _overlapping(nodes: list[Node]) -> list[list[Node]]:
    """The nodes, in groups whose arrays can be written and lie in one range of memory."""
    groups, end, number = defaultdict(list), 0, 0
    can_overlap = [node for node in nodes if node.value.flags.writeable and node.value.size]
    for node in sorted(can_overlap, key=lambda node: byte_bounds(node.value)):
        start, stop = byte_bounds(node.value)
        number, end = number + (start >= end), max(end, stop)
        groups[number].append(node)
    return [*groups.values(), *([node] for node in set(nodes).difference(can_overlap))]
