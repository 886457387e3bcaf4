"""The hash table behind sets, and dicts whose keys depend on the data, for the compiler to read."""

from __future__ import annotations

import dataclasses
import decimal
import numbers
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import at_compile_time, primitive, serial_number, text_number, with_class
from tangential._library.python.prelude import growing, is_same
from tangential._source.origins import is_foreign, is_generated, module_of

_MODULUS = 2**31 - 1


@at_compile_time
def _hashed_fields(cls: Any) -> tuple[str, ...]:
    """Of a dataclass that compares and hashes by the methods that were written for it."""
    if not (dataclasses.is_dataclass(cls) and is_generated(cls.__eq__) and is_generated(cls.__hash__)):
        return ()
    owner: Any = next(each for each in cls.__mro__ if "__eq__" in vars(each))  # type: ignore[union-attr]
    return tuple(field.name for field in dataclasses.fields(owner) if field.compare and field.hash is None)


@at_compile_time
def _has_no_hash_of_its_own(cls: Any) -> bool:
    return cls is not None and cls.__hash__ is object.__hash__


@at_compile_time
def _is_unhashable(cls: Any) -> bool:
    return cls is not None and getattr(cls, "stands_for", cls).__hash__ is None


def is_hashed_by_address(item: Any) -> Any:
    return with_class(lambda _, cls: _has_no_hash_of_its_own(cls), item)


@at_compile_time
def _may_disagree(cls: Any) -> bool:
    """Whether the class's hash may tell apart two instances that are equal."""
    if cls is None or not isinstance(cls.__hash__, types.FunctionType) or is_foreign(module_of(cls.__hash__)):
        return False
    is_written = dataclasses.is_dataclass(cls) and is_generated(cls.__hash__) and is_generated(cls.__eq__)
    return not is_written or any(field.hash and not field.compare for field in dataclasses.fields(cls))


def _instances_hash_alike(entry: Any, key: Any, cls: Any) -> Any:
    if _may_disagree(cls):
        return entry is key or hash(entry) == hash(key)
    names = _hashed_fields(cls)
    return not names or all([_hashes_alike(getattr(entry, name), getattr(key, name)) for name in names])  # noqa: C419


def _hashes_alike(entry: Any, key: Any) -> Any:
    """For equal keys. Their own hashes may run in Python, so they are not used to find the chain."""
    if isinstance(entry, tuple) and isinstance(key, tuple):
        # Tuples of several lengths are told apart first, or the iterators over them would have to go to memory.
        return with_class(lambda key, _: with_class(lambda entry, _: all(map(_hashes_alike, entry, key)), entry), key)
    return with_class(lambda key, cls: _instances_hash_alike(entry, key, cls), key)


def _is_same_key(entry: Any, key: Any) -> Any:
    return entry is key if is_hashed_by_address(key) else is_same(entry, key) and _hashes_alike(entry, key)


def _hash_of_float(number: float) -> int:
    number = primitive("detach", number)
    if abs(number) < 2.0**62:
        return (int(np.floor(number)) + int(number % 1.0 * 2**30)) % _MODULUS
    return int(number % _MODULUS) if abs(number) < np.inf else 0


def _hash_of_instance(item: Any, cls: Any) -> int:
    if _is_unhashable(cls):
        raise TypeError("unhashable type")
    if _has_no_hash_of_its_own(cls):
        return serial_number(item) % _MODULUS
    return _hash(tuple([getattr(item, name) for name in _hashed_fields(cls)]))


def _hash(item: Any) -> int:
    """Equal items get equal numbers. Those that cannot be told apart cheaply all get zero."""
    if isinstance(item, (int, np.integer, np.bool_)):
        return int(item) % _MODULUS
    if isinstance(item, (numbers.Real, decimal.Decimal)):
        return _hash_of_float(float(item))
    if isinstance(item, (complex, np.complexfloating)):
        return _hash_of_float(float(item.real))
    if isinstance(item, str):
        return text_number(item) % _MODULUS
    if isinstance(item, tuple):
        total = 0
        for part in item:
            total = (total * 1_000_003 + _hash(part)) % _MODULUS
        return total
    if isinstance(item, (list, dict, set, np.ndarray)):
        raise TypeError("unhashable type")
    return with_class(_hash_of_instance, item)  # type: ignore[no-any-return]


def chains_for(keys: list[Any], number_of_text: Callable[[str], int]) -> tuple[np.ndarray, list[int]]:
    """In Python: the `heads` and `links` of a `Hashed`, for keys that are all ints or all strings."""
    hashes = map(number_of_text, keys) if type(keys[0]) is str else keys
    buckets = np.fromiter(hashes, np.int64, len(keys)) % _MODULUS % (2 * len(keys))
    order, heads, links = np.argsort(buckets, kind="stable"), np.full(2 * len(keys), -1), np.full(len(keys), -1)
    follows = buckets[order[1:]] == buckets[order[:-1]]
    links[order[1:][follows]], lasts = order[:-1][follows], order[np.append(~follows, True)]
    heads[buckets[lasts]] = lasts
    return heads, links.tolist()


class Hashed:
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
        while position >= 0 and not _is_same_key(self.entries[position], key):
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
        self._link_from(first)

    def _link_anew(self) -> None:
        """The keys have been replaced by copies."""
        self.heads[:] = -1
        self._link_from(0)

    def _link_from(self, first: int) -> None:
        for position in range(first, len(self.entries)):
            bucket = _hash(self.entries[position]) % len(self.heads)
            self.links[position], self.heads[bucket] = int(self.heads[bucket]), position

    def _remove_at(self, position: int) -> None:
        self.present[position] = False
        self.count -= 1

    def _drop_last(self) -> None:
        """Forget the place of a key that was removed. Being the newest, it starts its chain."""
        self.heads[_hash(self.entries.pop()) % len(self.heads)] = self.links.pop()
        self.present.pop()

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
