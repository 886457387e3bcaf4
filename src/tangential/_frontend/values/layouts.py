"""Where the fields of a list, dict or instance lie in memory.

An instance is a record. A list is a record of three buffers, for the pointers, floats and ints of its items, and its
length.
"""

from __future__ import annotations

from typing import Any

from tangential._frontend.values.holes import holes_of
from tangential._frontend.values.stand_ins import NOTHING, Marker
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
        other._merged = self
        return other._patterns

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
