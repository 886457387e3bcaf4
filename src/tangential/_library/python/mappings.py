"""The methods of dicts that are built on others, for the compiler to read.

They go through `dict` itself, because in Python they pass over what a subclass overrides.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from tangential._intrinsics import replaces
from tangential._library.python.prelude import MISSING
from tangential._library.python.sets import SetOperators


@replaces(dict.setdefault)
def set_default(table: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if not dict.__contains__(table, key):
        dict.__setitem__(table, key, default)
    return dict.__getitem__(table, key)


@replaces(collections.OrderedDict.setdefault)
def set_default_by_subscript(table: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if key in table:
        return table[key]
    table[key] = default
    return default


@replaces(dict.pop, collections.OrderedDict.pop)
def pop_entry(table: dict[Any, Any], key: Any, default: Any = MISSING) -> Any:
    if not dict.__contains__(table, key):
        if default is MISSING:
            raise KeyError(key)
        return default
    value = dict.__getitem__(table, key)
    dict.__delitem__(table, key)
    return value


@replaces(dict.popitem)
def pop_last(table: dict[Any, Any]) -> Any:
    return pop_end(table)


@replaces(collections.OrderedDict.popitem)
def pop_end(table: dict[Any, Any], last: bool = True) -> Any:
    keys = list(dict.keys(table))
    if not keys:
        raise KeyError("popitem(): dictionary is empty")
    key = keys[-1] if last else keys[0]
    return key, pop_entry(table, key)


@replaces(collections.OrderedDict.move_to_end)
def move_to_end(table: dict[Any, Any], key: Any, last: bool = True) -> None:
    move_entry(table, key, last)
    iter(dict.keys(table))  # makes the compiler keep the order from here on, or say that it cannot


def move_entry(table: Any, key: Any, last: bool) -> None:
    pairs = ((key, pop_entry(table, key)),)
    rest = [] if last else list(dict.items(table))
    if not last:
        dict.clear(table)
    dict.update(table, pairs)
    dict.update(table, rest)


def from_keys(keys: Iterable[Any], value: Any = None) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def pairs_of(source: Any) -> Any:
    """What `dict` reads from a mapping, or from any other iterable."""
    if isinstance(source, dict):
        return source.items()
    return ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118


def without_keys(mapping: Any, keys: tuple[Any, ...]) -> dict[Any, Any]:
    rest = dict(mapping)
    for key in keys:
        del rest[key]
    return rest


class ViewAsSet(SetOperators):
    """Gives operators to the keys or items of a dict whose keys are known."""

    stands_for: type = type({}.keys())

    def __init__(self, view: Any) -> None:
        self.view = view

    def __len__(self) -> int:
        return len(self.view)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.view)

    def __contains__(self, item: Any) -> bool:
        return item in self.view
