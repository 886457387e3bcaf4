"""Hash tables in place of the dicts whose keys depend on the data, for the compiler to read."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tangential._intrinsics import refuse
from tangential._library.python import mappings
from tangential._library.python.hashing import Hashed
from tangential._library.python.prelude import MISSING, growing
from tangential._library.python.sets import SetOperators


class _View:
    def __init__(self, table: Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        table, count = self.table, len(self.table)
        for position in range(len(table.entries)):
            if table.present[position]:
                yield self._at(position)
                if len(table) != count:
                    raise RuntimeError("dictionary changed size during iteration")

    def _at(self, position: int) -> Any:
        raise NotImplementedError


class _Keys(_View, SetOperators):
    stands_for: type = type({}.keys())

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return fields["table"].keys()

    def _at(self, position: int) -> Any:
        return self.table.entries[position]

    def __contains__(self, key: Any) -> bool:
        return key in self.table


class _Values(_View):
    stands_for: type = type({}.values())

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return fields["table"].values()

    def _at(self, position: int) -> Any:
        return self.table.held[position]


class _Items(_View, SetOperators):
    stands_for: type = type({}.items())

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return fields["table"].items()

    def _at(self, position: int) -> Any:
        return self.table.entries[position], self.table.held[position]


def made_once(table: Table, key: Any, make: Callable[[], Any]) -> Any:
    if (position := table._find(key)) < 0:
        table.held.append(make())
        table._insert(key)
        position = len(table.held) - 1
    return table.held[position]


class Table(Hashed):
    stands_for: type = dict

    def __init__(self, pairs: Any = ()) -> None:
        super().__init__()
        self.held: list[Any] = growing()
        self.update(pairs)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        pairs = itertools.compress(zip(fields["entries"], fields["held"]), fields["present"])
        return cls.stands_for(fields["default_factory"], pairs) if cls is DefaultTable else cls.stands_for(pairs)

    def __getitem__(self, key: Any) -> Any:
        position = self._find(key)
        return self.__missing__(key) if position < 0 else self.held[position]

    def __missing__(self, key: Any) -> Any:
        raise KeyError(key)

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

    def popitem(self) -> Any:
        if not self.count:
            raise KeyError("popitem(): dictionary is empty")
        while not self.present[-1]:
            self._drop_last()
            self.held.pop()
        self._remove_at(len(self.entries) - 1)
        return self.entries[-1], self.held[-1]

    def update(self, other: Any = (), /, **more: Any) -> None:
        for key, value in mappings.pairs_of(other):
            self[key] = value
        for key, value in more.items():
            self[key] = value

    def clear(self) -> None:
        super().clear()
        self.held.clear()

    def copy(self) -> Any:
        return _like(self, self)

    def keys(self) -> _View:
        return _Keys(self)

    def values(self) -> _View:
        return _Values(self)

    def items(self) -> _View:
        return _Items(self)

    def __iter__(self) -> Iterator[Any]:
        return self.keys().__iter__()

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def __or__(self, other: Any) -> Any:
        return _like(other if type(self) is dict else self, self).__ior__(other)

    def __ror__(self, other: Any) -> Any:
        return _like(self if type(other) is dict else other, other).__ior__(self)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        both_ordered = isinstance(self, collections.OrderedDict) and isinstance(other, collections.OrderedDict)
        if len(other) != len(self) or (both_ordered and self._keys() != list(other)):
            return False
        return all(key in self and self[key] == value for key, value in other.items())

    __copy__ = copy


class GivenTable(Table):
    """A large dict of the caller's. Python makes its fields for each call, so a change to them would be lost."""

    def _insert(self, *_: Any) -> None:
        refuse("this changes a large dict that the caller has passed in", "copy it with `dict(...)` first")

    __setitem__ = _remove_at = clear = _insert  # type: ignore[assignment]


class DefaultTable(Table):
    stands_for = collections.defaultdict

    def __init__(self, pairs: Any, default_factory: Any) -> None:
        super().__init__(pairs)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        self[key] = self.default_factory()
        return self.held[self._find(key)]


class OrderedTable(Table):
    """No key before the position `first` is present, which keeps a queue from searching all its past."""

    stands_for = collections.OrderedDict

    def __init__(self, pairs: Any = ()) -> None:
        super().__init__(pairs)
        self.first = 0

    def popitem(self, last: bool = True) -> Any:
        if last or not self.count:
            return super().popitem()
        while not self.present[self.first]:
            self.first += 1
        self._remove_at(self.first)
        return self.entries[self.first], self.held[self.first]

    def move_to_end(self, key: Any, last: bool = True) -> None:
        mappings.move_entry(self, key, last)

    def clear(self) -> None:
        super().clear()
        self.first = 0


Table.__name__, DefaultTable.__name__, OrderedTable.__name__ = "dict", "defaultdict", "OrderedDict"


def _like(model: Any, pairs: Any) -> Any:
    if isinstance(model, collections.defaultdict):
        return DefaultTable(pairs, model.default_factory)
    return OrderedTable(pairs) if isinstance(model, collections.OrderedDict) else Table(pairs)
