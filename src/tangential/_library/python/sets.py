"""Sets, and the views of a dict that act as sets, for the compiler to read."""

from __future__ import annotations

from collections import abc
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tangential._intrinsics import at_compile_time, call_python, is_known, replaces
from tangential._library.python.hashing import Hashed, is_hashed_by_address


def _items(iterable: Any) -> Any:
    """In any order, which saves a call into Python."""
    return iterable._keys() if isinstance(iterable, Set) else iterable


def _like(model: Any, items: Any) -> Any:
    return FrozenSet(items) if isinstance(model, frozenset) else Set(items)


def _within(inner: Any, outer: Any) -> bool:
    return all(item in outer for item in _items(inner))


class SetOperators:
    """For a class that has a length, items and `in`. A result has the type of the left operand."""

    def __eq__(self: Any, other: Any) -> Any:
        return len(self) == len(other) and _within(self, other) if isinstance(other, abc.Set) else NotImplemented

    def __le__(self: Any, other: Any) -> Any:
        return _within(self, other) if isinstance(other, abc.Set) else NotImplemented

    def __lt__(self: Any, other: Any) -> Any:
        return len(self) < len(other) and _within(self, other) if isinstance(other, abc.Set) else NotImplemented

    def __ge__(self: Any, other: Any) -> Any:
        return _within(other, self) if isinstance(other, abc.Set) else NotImplemented

    def __gt__(self: Any, other: Any) -> Any:
        return len(self) > len(other) and _within(other, self) if isinstance(other, abc.Set) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return _like(self, self).union(other)

    def __ror__(self, other: Any) -> Any:
        return _like(other, other).union(self)

    def __and__(self, other: Any) -> Any:
        return _like(self, Set(item for item in _items(other) if item in self))  # type: ignore[operator]

    def __rand__(self, other: Any) -> Any:
        return _like(other, self & other)

    def __xor__(self, other: Any) -> Any:
        return _like(self, self).symmetric_difference(other)

    def __rxor__(self, other: Any) -> Any:
        return _like(other, other).symmetric_difference(self)

    def __sub__(self, other: Any) -> Any:
        return _like(self, self).difference(other)

    def __rsub__(self, other: Any) -> Any:
        return _like(other, other).difference(self)

    def isdisjoint(self, other: Iterable[Any]) -> bool:
        return not self & other


class Set(Hashed, SetOperators):
    stands_for: type = set

    def __init__(self, iterable: Iterable[Any] = ()) -> None:
        super().__init__()
        self.update(iterable)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return cls.stands_for(item for item, present in zip(fields["entries"], fields["present"]) if present)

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
            for item in _items(other):
                self.add(item)

    def difference_update(self, *others: Iterable[Any]) -> None:
        for other in others:
            for item in _items(other):
                self.discard(item)

    def intersection_update(self, *others: Iterable[Any]) -> None:
        for other in others:
            self.difference_update(self.difference(other))

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        for item in Set(other)._keys():
            if item in self:
                self.discard(item)
            else:
                self.add(item)

    def copy(self) -> Any:
        return _like(self, self)

    __copy__ = copy

    def __iter__(self) -> Iterator[Any]:
        """In the order of a set that Python has just made of the items."""
        items, order = self._keys(), np.arange(len(self))
        if not all(is_hashed_by_address(item) for item in items):  # for which one order is as good as another
            order = call_python(_order, items, like=order)
        return iter([items[position] for position in order])

    def union(self, *others: Iterable[Any]) -> Any:
        result = self.copy()
        result.update(*others)
        return result

    def intersection(self, *others: Iterable[Any]) -> Any:
        result = self
        for other in others:
            result = result & other
        return result if others else self.copy()

    def difference(self, *others: Iterable[Any]) -> Any:
        gone = Set()
        gone.update(*others)
        return _like(self, [item for item in self._keys() if item not in gone])

    def symmetric_difference(self, other: Iterable[Any]) -> Any:
        result = self.copy()
        result.symmetric_difference_update(other)
        return result

    def issubset(self, other: Iterable[Any]) -> bool:
        return _within(self, Set(other))

    def issuperset(self, other: Iterable[Any]) -> bool:
        return _within(other, self)

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def __iand__(self, other: Any) -> Any:
        self.intersection_update(other)
        return self

    def __isub__(self, other: Any) -> Any:
        self.difference_update(other)
        return self

    def __ixor__(self, other: Any) -> Any:
        self.symmetric_difference_update(other)
        return self


class FrozenSet(Set):
    stands_for = frozenset

    __ior__, __iand__, __isub__, __ixor__ = Set.__or__, Set.__and__, Set.__sub__, Set.__xor__


Set.__name__, FrozenSet.__name__ = "set", "frozenset"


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
    return _constant_set(tuple(items)) if is_known(items) else FrozenSet(items)


@at_compile_time
def _constant_set(items: tuple[Any, ...]) -> frozenset[Any]:
    return frozenset(items)
