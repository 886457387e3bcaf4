"""Where the fields of a list, dict or instance lie in memory.

An instance is a record. A list is a record of three buffers, for the pointers, floats and ints of its items, and its
length.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from typing import Any

from tangential._frontend.values.holes import Record, holes_of
from tangential._frontend.values.queries import keys_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, Marker, Object, Reference, Variant
from tangential._ir.nodes import FLOAT64, INT, POINTER, Type

ITEM = Marker("item")
COLUMNS = (POINTER, FLOAT64, INT)
LENGTH = len(COLUMNS)


def stored_type(type_: Type) -> Type:
    return POINTER if type_ is POINTER else FLOAT64 if type_.is_float else INT


class Layout:
    def __init__(self, cls: Any, site: object) -> None:
        self.cls, self.site = cls, site
        self.takes_any_order = False  # of a dict's keys, because the code never lists them
        self.is_numbered = False  # whether an instance ends with a serial number, for its hash. Only on a root.
        self.stamped: dict[Any, None] = {}  # the keys that a dict may gain, each with a slot for when it did. Likewise.
        self.is_relied_on = False  # whether the present attempt has looked at it. This counts only on a root.
        self._patterns: dict[Any, Any] = {}
        self._merged: Layout | None = None
        self._slots: tuple[dict[Any, list[int]], dict[Type, int]] | None = None

    def root(self) -> Layout:
        layout = self
        while layout._merged is not None:
            layout = layout._merged
        return layout

    def _looked_at(self) -> Layout:
        root = self.root()
        root.is_relied_on = True
        return root

    @property
    def is_list(self) -> bool:
        return issubclass(self.cls, list)

    def names(self) -> list[Any]:
        return list(self._looked_at()._patterns)

    def pattern(self, key: Any) -> Any:
        return self._looked_at()._patterns.get(key, NOTHING)

    def assign(self, key: Any, pattern: Any) -> None:
        root = self.root()
        root._patterns[key], root._slots = pattern, None

    def absorb(self, other: Layout) -> dict[Any, Any]:
        """Of two roots. Returns the other's patterns, which this one's have yet to cover."""
        other._merged, self.is_numbered = self, self.is_numbered or other.is_numbered
        self.stamped |= other.stamped
        return other._patterns

    def width(self) -> int:
        """Of an object, in words."""
        if self.is_list:
            return LENGTH + 1
        return sum(self.slots()[1].values()) + len(self.root().stamped) + self.root().is_numbered

    def stamps(self) -> dict[Any, int]:
        """The slots that say in what order a dict has gained its keys. Zero is for those that it had."""
        return {key: slot for slot, key in enumerate(self.root().stamped, sum(self.slots()[1].values()))}

    def slots(self) -> tuple[dict[Any, list[int]], dict[Type, int]]:
        """The slot of each hole of each field, and how many slots have each type. A list counts each type apart."""
        root = self._looked_at()
        if root._slots is None:
            types = {key: [stored_type(h.type) for h in holes_of(p)] for key, p in root._patterns.items()}
            counts = {column: sum(each.count(column) for each in types.values()) for column in COLUMNS}
            following = {POINTER: 0, FLOAT64: counts[POINTER], INT: counts[POINTER] + counts[FLOAT64]}
            following = dict.fromkeys(COLUMNS, 0) if self.is_list else following
            places: dict[Any, list[int]] = {key: [] for key in types}
            for key, each in types.items():
                for type_ in each:
                    places[key].append(following[type_])
                    following[type_] += 1
            root._slots = places, counts
        return root._slots


def copy_of(value: Any, copies: dict[Layout, Layout]) -> Any:
    """A layout or a pattern that can be widened, and leave as it is the one that a compiled version reads."""
    if isinstance(value, Layout):
        if (root := value.root()) not in copies:
            made = copies[root] = copy.copy(root)
            made.stamped, made._slots = dict(root.stamped), None
            made._patterns = {key: copy_of(pattern, copies) for key, pattern in root._patterns.items()}
        return copies[root]
    if isinstance(value, Reference):
        return Reference(value.pointer, copy_of(value.layout, copies))
    if isinstance(value, Variant):
        return Variant(value.tag, {tag: copy_of(each, copies) for tag, each in value.alternatives.items()})
    if isinstance(value, Record):
        fields = value.fields.copy()
        for key in keys_of(fields):
            fields[key] = copy_of(fields[key], copies)
        return Record(value.cls, fields, set(value.sites), value.identity is not None)
    old = parts_of(value) or ()
    new = [copy_of(part, copies) for part in old]
    return value if all(map(operator.is_, old, new)) else with_parts(value, new)


def reachable(value: Any, found: dict[Layout, None] | None = None) -> Iterator[Any]:
    found = {} if found is None else found
    yield value
    children: Any = parts_of(value) or ()
    if isinstance(value, Reference) and value.layout.root() not in found:
        found[value.layout.root()] = None
        children = [value.layout.pattern(name) for name in value.layout.names()]
    elif isinstance(value, Variant):
        children = value.alternatives.values()
    elif isinstance(value, Record):
        children = [value.fields[key] for key in keys_of(value.fields)]
    for child in children:
        yield from reachable(child, found)


def parts_in(value: Any, seen: set[Object] | None = None) -> Iterator[Any]:
    """Like `reachable`, but it goes into objects too. The value itself comes first."""
    seen = set() if seen is None else seen
    for part in reachable(value):
        yield part
        if isinstance(part, Object) and part not in seen:
            seen.add(part)
            for key in keys_of(part.fields):
                yield from parts_in(part.fields[key], seen)


def layouts_in(value: Any) -> list[Layout]:
    """Those that a stand-in or a pattern leads to."""
    return [each.layout.root() for each in reachable(value) if isinstance(each, Reference)]


def copied_in(value: Any) -> set[object]:
    """The sites of the objects that it holds as copies of their fields."""
    return {site for each in reachable(value) if isinstance(each, Record) for site in each.sites}
