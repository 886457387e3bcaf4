"""Arrays that are views of one memory, as a weight and its transpose are, and copies that keep them so."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .graph import Kind, Node


def owner_id(array: np.ndarray) -> int:
    """Identifies the object that owns the array's memory."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return id(owner)


@dataclass
class Span:
    """A range of addresses, and the arrays that lie in it."""

    start: int
    stop: int
    nodes: list[Node]

    def views(self, dtype: type | None = None) -> dict[Node, np.ndarray]:
        """Zeroed arrays in new memory, which overlap exactly as the originals do."""
        memory = np.zeros(self.stop - self.start, np.uint8)
        return {
            node: np.ndarray(old.shape, dtype or old.dtype, memory, old.ctypes.data - self.start, old.strides)
            for node, old in ((node, node.value) for node in self.nodes)
        }


def overlapping_spans(leaves: Iterable[Node]) -> list[Span]:
    """The ranges of memory that hold more than one writable array."""
    by_owner = defaultdict(list)
    for node in leaves:
        if is_written_in_place(node) and node.value.size:
            by_owner[owner_id(node.value)].append(node)
    alone = (Span(*byte_bounds(node.value), [node]) for nodes in by_owner.values() if len(nodes) > 1 for node in nodes)
    spans: list[Span] = []
    for span in sorted(alone, key=lambda span: span.start):
        if spans and span.start < spans[-1].stop:
            spans[-1].stop = max(spans[-1].stop, span.stop)
            spans[-1].nodes += span.nodes
        else:
            spans.append(span)
    return [span for span in spans if len(span.nodes) > 1]


def sharing(*values: Any) -> tuple[tuple[int, ...], ...] | None:
    """The positions of the writable arrays that lie in each shared range of memory. None if a value comes twice."""
    if len(set(map(id, values))) < len(values):
        return None
    views = [value for value in values if isinstance(value, np.ndarray) and value.base is not None]
    if not views or len({*map(owner_id, views), *map(id, values)}) == len(views) + len(values):
        return ()
    positions = {Node(Kind.ARRAY, value): at for at, value in enumerate(values) if isinstance(value, np.ndarray)}
    return tuple(sorted(tuple(sorted(positions[node] for node in span.nodes)) for span in overlapping_spans(positions)))


def is_written_in_place(node: Node) -> bool:
    return node.kind is Kind.ARRAY and not node.in_tangent and node.value.flags.writeable


def copy_arrays(leaves: list[Node]) -> dict[Node, np.ndarray]:
    copies = {node: view for span in overlapping_spans(leaves) for node, view in span.views().items()}
    for node, view in copies.items():
        view[...] = node.value
    return copies | {node: node.value.copy("K") for node in leaves if node.kind is Kind.ARRAY and node not in copies}
