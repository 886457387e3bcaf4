"""A hash table in place of `set`, for the compiler to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import at_compile_time, call_python, is_known
from tangential._frontend.prelude import replaces

_MODULUS = 2**31 - 1


def _hash(item: Any) -> int:
    """Equal items get equal numbers. Those that cannot be told apart cheaply all get zero."""
    if isinstance(item, (int, np.integer)):
        return int(item) % _MODULUS
    if isinstance(item, (float, np.floating)):
        return int(np.floor(item)) % _MODULUS if abs(item) < 2.0**62 else 0
    if isinstance(item, tuple):
        total = 0
        for part in item:
            total = (total * 1_000_003 + _hash(part)) % _MODULUS
        return total
    if isinstance(item, (list, dict, np.ndarray)):
        raise TypeError("an item of a set must be hashable")
    return 0


class Set:
    """`items` are in no particular order. Each chain of their positions starts in `heads` and goes on in `links`."""

    stands_for = set

    def __init__(self, iterable: Iterable[Any] = ()) -> None:
        self.items: list[Any] = []
        self.links: list[int] = []
        self.heads = np.full(16, -1)
        self.update(iterable)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> set[Any]:
        return set(fields["items"])

    def _find(self, item: Any) -> int:
        position = int(self.heads[_hash(item) % len(self.heads)])
        while position >= 0 and not (self.items[position] is item or self.items[position] == item):
            position = self.links[position]
        return position

    def _link(self, position: int) -> None:
        bucket = _hash(self.items[position]) % len(self.heads)
        self.links[position], self.heads[bucket] = int(self.heads[bucket]), position

    def _unlink(self, position: int) -> None:
        bucket = _hash(self.items[position]) % len(self.heads)
        earlier = int(self.heads[bucket])
        if earlier == position:
            self.heads[bucket] = self.links[position]
            return
        while self.links[earlier] != position:
            earlier = self.links[earlier]
        self.links[earlier] = self.links[position]

    def add(self, item: Any) -> None:
        if self._find(item) < 0:
            self.items.append(item)
            self.links.append(-1)
            first = len(self.items) - 1
            if first >= len(self.heads):
                self.heads, first = np.full(4 * len(self.heads), -1), 0
            for position in range(first, len(self.items)):
                self._link(position)

    def discard(self, item: Any) -> None:
        position, last = self._find(item), len(self.items) - 1
        if position >= 0:
            self._unlink(position)
            if position != last:
                self._unlink(last)
                self.items[position] = self.items[last]
                self._link(position)
            self.items.pop()
            self.links.pop()

    def remove(self, item: Any) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        for item in self:
            self.discard(item)
            return item
        raise KeyError("pop from an empty set")

    def clear(self) -> None:
        self.items.clear()
        self.links.clear()
        self.heads[:] = -1

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for item in other.items[:] if isinstance(other, Set) else other:
                self.add(item)

    def copy(self) -> Set:
        return Set(self)

    __copy__ = copy

    def __len__(self) -> int:
        return len(self.items)

    def __contains__(self, item: Any) -> bool:
        return self._find(item) >= 0

    def __iter__(self) -> Iterator[Any]:
        """In the order of a set that Python has just made of the items."""
        order = call_python(_order, self.items, like=np.empty(len(self.items), np.int64))
        return iter([self.items[position] for position in order])

    def union(self, *others: Iterable[Any]) -> Set:
        result = self.copy()
        result.update(*others)
        return result

    def intersection(self, other: Iterable[Any]) -> Set:
        return Set(item for item in Set(other).items if item in self)

    def difference(self, other: Iterable[Any]) -> Set:
        gone = Set(other)
        return Set(item for item in self.items if item not in gone)

    def symmetric_difference(self, other: Iterable[Any]) -> Set:
        those = Set(other)
        return self.difference(those).union(those.difference(self))

    def issubset(self, other: Iterable[Any]) -> bool:
        return not self.difference(other)

    def issuperset(self, other: Iterable[Any]) -> bool:
        return Set(other).issubset(self)

    def isdisjoint(self, other: Iterable[Any]) -> bool:
        return not self.intersection(other)

    def _become(self, other: Set) -> Set:
        self.items, self.links, self.heads = other.items, other.links, other.heads
        return self

    def __ior__(self, other: Any) -> Set:
        self.update(other)
        return self

    def __iand__(self, other: Any) -> Set:
        return self._become(self.intersection(other))

    def __isub__(self, other: Any) -> Set:
        return self._become(self.difference(other))

    def __ixor__(self, other: Any) -> Set:
        return self._become(self.symmetric_difference(other))

    def __rsub__(self, other: Any) -> Set:
        return Set(other).difference(self)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, (Set, set, frozenset)) and len(other) == len(self) and self.issuperset(other)

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> bool:
        return len(self) > len(other) and self.issuperset(other)

    __or__ = __ror__ = union
    __and__ = __rand__ = intersection
    __xor__ = __rxor__ = symmetric_difference
    __sub__, __le__, __ge__ = difference, issubset, issuperset


Set.__name__ = Set.__qualname__ = "set"


def _order(items: list[Any]) -> np.ndarray:
    try:
        positions = {item: position for position, item in enumerate(items)}
    except TypeError:  # copies of objects that compare by value
        return np.arange(len(items))
    return np.array([positions[item] for item in set(items)], np.int64)


@replaces(set)
def new_set(iterable: Iterable[Any] = (), /) -> Set:
    return Set(iterable)


@replaces(frozenset)
def new_frozen_set(iterable: Iterable[Any] = (), /) -> Any:
    items = list(iterable)
    return _constant_set(tuple(items)) if is_known(items) else Set(items)


@at_compile_time
def _constant_set(items: tuple[Any, ...]) -> frozenset[Any]:
    return frozenset(items)
