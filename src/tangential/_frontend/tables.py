"""Hash tables in place of `set`, and of a dict whose keys depend on the data, for the compiler to read."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import at_compile_time, call_python, is_known
from tangential._frontend.prelude import MISSING, growing, replaces

_MODULUS = 2**31 - 1


def _hash(item: Any) -> int:
    """Equal items get equal numbers. Those that cannot be told apart cheaply all get zero."""
    if isinstance(item, (int, np.integer)):
        return int(item) % _MODULUS
    if isinstance(item, (float, np.floating)):
        return int(np.floor(item)) % _MODULUS if abs(float(item)) < 2.0**62 else 0
    if isinstance(item, tuple):
        total = 0
        for part in item:
            total = (total * 1_000_003 + _hash(part)) % _MODULUS
        return total
    if isinstance(item, (list, dict, np.ndarray)):
        raise TypeError("unhashable type")
    return 0


class _Hashed:
    """Keys in order of insertion. Each chain of their positions starts in `heads`, and goes on in `links`.

    A key that is removed keeps its place, behind any that is added again.
    """

    def __init__(self) -> None:
        self.entries: list[Any] = growing()
        self.present: list[bool] = growing()
        self.links: list[int] = growing()
        self.heads = np.full(16, -1)
        self.count = 0

    def _find(self, key: Any) -> int:
        position = int(self.heads[_hash(key) % len(self.heads)])
        while position >= 0 and not (self.entries[position] is key or self.entries[position] == key):
            position = self.links[position]
        return position if position >= 0 and self.present[position] else -1

    def _insert(self, key: Any) -> None:
        first = len(self.entries)
        self.entries.append(key)
        self.present.append(True)
        self.links.append(-1)
        self.count += 1
        if first >= len(self.heads):
            self.heads, first = np.full(4 * first, -1), 0
        for position in range(first, len(self.entries)):
            bucket = _hash(self.entries[position]) % len(self.heads)
            self.links[position], self.heads[bucket] = int(self.heads[bucket]), position

    def _remove_at(self, position: int) -> None:
        self.present[position] = False
        self.count -= 1

    def _keys(self) -> list[Any]:
        return [key for key, present in zip(self.entries, self.present) if present]

    def clear(self) -> None:
        self.entries.clear()
        self.present.clear()
        self.links.clear()
        self.heads[:], self.count = -1, 0

    def __len__(self) -> int:
        return self.count

    def __contains__(self, key: Any) -> bool:
        return self._find(key) >= 0


class _View:
    def __init__(self, table: Table, part: str) -> None:
        self.table, self.part = table, part

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return getattr(fields["table"], fields["part"])()

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        table, count = self.table, len(self.table)
        for position in range(len(table.entries)):
            if table.present[position]:
                key, value = table.entries[position], table.held[position]
                yield key if self.part == "keys" else value if self.part == "values" else (key, value)
                if len(table) != count:
                    raise RuntimeError("dictionary changed size during iteration")


class Table(_Hashed):
    stands_for = dict

    def __init__(self, pairs: Any = (), default_factory: Any = None) -> None:
        super().__init__()
        self.held: list[Any] = growing()
        self.default_factory = default_factory
        self.update(pairs)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> dict[Any, Any]:
        pairs = (pair for *pair, present in zip(fields["entries"], fields["held"], fields["present"]) if present)
        factory = fields["default_factory"]
        return dict(pairs) if factory is None else collections.defaultdict(factory, pairs)  # type: ignore[arg-type]

    def __getitem__(self, key: Any) -> Any:
        if (position := self._find(key)) >= 0:
            return self.held[position]
        if self.default_factory is None:
            raise KeyError(key)
        self._insert(key)
        self.held.append(self.default_factory())
        return self.held[-1]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (position := self._find(key)) >= 0:
            self.held[position] = value
        else:
            self._insert(key)
            self.held.append(value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None) -> Any:
        position = self._find(key)
        return default if position < 0 else self.held[position]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if (position := self._find(key)) < 0:
            self._insert(key)
            self.held.append(default)
        return self.held[position]

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        if (position := self._find(key)) >= 0:
            self._remove_at(position)
            return self.held[position]
        if default is MISSING:
            raise KeyError(key)
        return default

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in other.items() if isinstance(other, dict) else other:
            self[key] = value
        for key, value in more.items():
            self[key] = value

    def clear(self) -> None:
        super().clear()
        self.held.clear()

    def copy(self) -> Table:
        return Table(self, self.default_factory)

    def keys(self) -> _View:
        return _View(self, "keys")

    def values(self) -> _View:
        return _View(self, "values")

    def items(self) -> _View:
        return _View(self, "items")

    def __iter__(self) -> Iterator[Any]:
        return self.keys().__iter__()

    def __ior__(self, other: Any) -> Table:
        self.update(other)
        return self

    def __or__(self, other: Any) -> Table:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> Table:
        return Table(other).__ior__(self)

    def __eq__(self, other: Any) -> bool:
        same_size = isinstance(other, dict) and len(other) == len(self)
        return same_size and all(key in self and self[key] == value for key, value in other.items())

    __copy__ = copy


class Set(_Hashed):
    stands_for = set

    def __init__(self, iterable: Iterable[Any] = ()) -> None:
        super().__init__()
        self.update(iterable)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> set[Any]:
        return {item for item, present in zip(fields["entries"], fields["present"]) if present}

    def add(self, item: Any) -> None:
        if self._find(item) < 0:
            self._insert(item)

    def discard(self, item: Any) -> None:
        if (position := self._find(item)) >= 0:
            self._remove_at(position)

    def remove(self, item: Any) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        for item in self:
            self.discard(item)
            return item
        raise KeyError("pop from an empty set")

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for item in other._keys() if isinstance(other, Set) else other:
                self.add(item)

    def copy(self) -> Set:
        return Set(self)

    __copy__ = copy

    def __iter__(self) -> Iterator[Any]:
        """In the order of a set that Python has just made of the items."""
        items = self._keys()
        return iter([items[position] for position in call_python(_order, items, like=np.empty(len(items), np.int64))])

    def union(self, *others: Iterable[Any]) -> Set:
        result = self.copy()
        result.update(*others)
        return result

    def intersection(self, other: Iterable[Any]) -> Set:
        return Set(item for item in Set(other)._keys() if item in self)

    def difference(self, other: Iterable[Any]) -> Set:
        gone = Set(other)
        return Set(item for item in self._keys() if item not in gone)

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
        self.clear()
        self.update(other)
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

    def __or__(self, other: Any) -> Set:
        return self.union(other)

    def __and__(self, other: Any) -> Set:
        return self.intersection(other)

    def __xor__(self, other: Any) -> Set:
        return self.symmetric_difference(other)

    def __sub__(self, other: Any) -> Set:
        return self.difference(other)

    __ror__, __rand__, __rxor__, __le__, __ge__ = __or__, __and__, __xor__, issubset, issuperset


Set.__name__, Table.__name__ = "set", "dict"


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
