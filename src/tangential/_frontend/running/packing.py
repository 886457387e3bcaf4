"""Real values as the slots of their patterns: one number, or the many items of a list at once."""

from __future__ import annotations

import collections
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate, chain, compress, count, repeat
from operator import is_, itemgetter
from typing import Any

import numpy as np

from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.values.holes import Record, holes_of
from tangential._frontend.values.numbers import (
    ELEMENT_TYPES,
    NUMBER_CLASSES,
    NUMBER_KINDS,
    PYTHON_TYPES,
    class_code,
    is_number,
)
from tangential._frontend.values.queries import is_same_constant
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Abstract, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import INT, POINTER

_KINDS = "buifc"
_CLASS_CODES = {cls: code for code, cls in enumerate(NUMBER_CLASSES)}
_TEXTS = frozenset({str, np.str_})
_FEWEST, _MOST_GROUPS = 8, 64
MOST_TEXTS = 2**24


class Misfit(Exception):
    """A value is not of the type that the code was compiled for."""


class Handles(list[Any]):
    """The foreign objects of one call, each at the whole part of its handle. Equal strings share the first one's.

    If the program compares strings, equal ones get the same number, and a handle's fraction is one more than that over
    `MOST_TEXTS`. Zero says nothing. `texts` are the constants, which have the first numbers.
    """

    def __init__(self, objects: list[Any], texts: tuple[str, ...]) -> None:
        super().__init__(objects)
        self._places: dict[type, dict[str, int]] = {str: {}, np.str_: {}}
        self.copied: list[Any] = []  # the objects that have gone into memory as their fields
        self.numbers = collections.defaultdict(count(len(texts)).__next__, zip(texts, count())) if texts else None

    def add_one(self, pattern: Opaque, value: Any) -> float:
        if pattern.cls is str and self.numbers:
            return float(self.add(pattern, [value], {type(value)})[0])
        require(pattern.cls is None or isinstance(value, pattern.cls))
        known, place = self._places.get(type(value)), len(self)
        self.append(value)
        return float(place if known is None else known.setdefault(value, place))

    def add(self, pattern: Opaque, values: list[Any], classes: set[type]) -> np.ndarray:
        require(pattern.cls is None or classes == {pattern.cls} or all(isinstance(x, pattern.cls) for x in values))
        places: Any = count(len(self))
        known = self._places.get(next(iter(classes))) if len(classes) == 1 else None
        places = places if known is None else map(known.setdefault, values, places)
        handles = np.fromiter(places, np.float64, len(values))
        self.extend(values)
        if pattern.cls is str and self.numbers:
            require(all(map(compares_as_text, classes)))
            if known and len(known) < len(values):
                by_place = np.zeros(len(self))
                by_place[list(known.values())] = list(map(self.numbers.__getitem__, known))
                marks = by_place[handles.astype(np.intp)] + 1
            else:
                marks = np.fromiter(map(self.numbers.__getitem__, values), np.float64, len(values)) + 1
            handles += np.where((marks < MOST_TEXTS) & (handles < 2**53 // MOST_TEXTS), marks / MOST_TEXTS, 0.0)
        return handles


def compares_as_text(cls: Any) -> bool:
    return cls is np.str_ or all(getattr(cls, name) is getattr(str, name) for name in ("__eq__", "__ne__", "__hash__"))


class Packer:
    """Packs many values of one pattern, a field at a time, so that Python's own loops do the work.

    It gives a sequence for each hole. What it has no quick way for goes to `pack_one`, as all of a callback's result
    does. `objects` are the foreign ones, by their handles.
    """

    def __init__(
        self,
        pack_one: Callable[[Any, Any], list[Any]],
        addresses_of: Callable[[Any, list[Any]], list[int]],
        objects: Handles,
        is_result: bool,
    ) -> None:
        self.pack_one, self.addresses_of, self.objects, self.is_result = pack_one, addresses_of, objects, is_result

    def pack(self, pattern: Any, values: list[Any], are_alike: bool = False) -> list[Any]:
        """Values that `are_alike` have one class, and if that is `dict`, the same keys in the same order."""
        if len(values) >= _FEWEST:
            samples = values[:1] if are_alike else values
            if (holes := self._quickly(pattern, values, samples)) is not None:
                return holes
        rows = [self.pack_one(pattern, value) for value in values]
        return list(zip(*rows)) if rows else [() for _ in holes_of(pattern)]

    def _quickly(self, pattern: Any, values: list[Any], samples: list[Any]) -> list[Any] | None:
        classes = set(map(type, samples))
        if isinstance(pattern, Scalar):
            return _numbers(pattern, values, classes)
        if self.is_result:
            return None
        if isinstance(pattern, Variant):
            return self._variants(pattern, values, classes)
        if isinstance(pattern, Opaque):
            return [self.objects.add(pattern, values, classes)]
        if isinstance(pattern, Reference):
            return [self.addresses_of(pattern.layout, values)]
        if isinstance(pattern, tuple):
            if classes != {type(pattern)} or type(pattern).__getitem__ is not tuple.__getitem__:
                return None
            require(set(map(len, values)) == {len(pattern)})
            parts = enumerate(pattern)
            return [hole for at, part in parts for hole in self.pack(part, list(map(itemgetter(at), values)))]
        if isinstance(pattern, Record):
            is_plain = classes == {pattern.cls} and type(pattern.fields) is dict
            return self._records(pattern, values, samples) if is_plain else None
        if isinstance(pattern, Abstract):
            return None
        is_same = is_ if pattern is None or pattern is UNBOUND else is_same_constant
        require(all(map(is_same, repeat(pattern), set(values) if len(classes) == 1 and classes < _TEXTS else values)))
        return []

    def _handles(self, values: list[Any]) -> np.ndarray:
        self.objects += values
        return np.arange(len(self.objects) - len(values), len(self.objects))

    def _records(self, pattern: Record, values: list[Any], samples: list[Any]) -> list[Any]:
        self.objects.copied += values
        holes = self.fields(pattern.cls, pattern.fields, values, samples)
        return [*holes, self._handles(values)] if pattern.identity else holes

    def fields(
        self, cls: type, patterns: dict[Any, Any], values: list[Any], samples: list[Any], is_ordered: bool = True
    ) -> list[Any]:
        """The holes of each field in turn. The `samples` have all the orders of keys that the values have."""
        tables, orders = (values, set(map(tuple, samples))) if cls is dict else _tables(cls, values)
        for keys in orders:
            require(patterns.keys() >= set(keys))
            require(not (is_ordered and issubclass(cls, dict)) or is_in_order(keys, patterns))
        holes = []
        for key, field in patterns.items():
            has_it = {key in keys for keys in orders}
            if has_it == {False}:
                holes += [np.full(len(values), slot) for slot in self.pack_one(field, UNBOUND)]
            elif has_it == {True}:
                holes += self.pack(field, list(map(itemgetter(key), tables)))
            else:
                holes += self.pack(field, list(map(dict.get, tables, repeat(key), repeat(UNBOUND))))
        return holes

    def _variants(self, pattern: Variant, values: list[Any], classes: set[type]) -> list[Any] | None:
        """An attempt at the wrong alternative must import nothing, so only its class may choose a pointer."""
        parts = [list(holes_of(alternative)) for alternative in pattern.alternatives.values()]
        every = [pattern.tag, *chain.from_iterable(parts)]
        tried = (part for part, each in zip(parts, pattern.alternatives.values()) if not isinstance(each, Reference))
        if any(hole.type is POINTER for part in tried for hole in part) or (groups := _groups(values, classes)) is None:
            return None
        holes = [np.full(len(values), max(x.low, 0), np.float64 if x.type.is_float else np.int64) for x in every]
        starts = list(accumulate(map(len, parts), initial=1))
        for chosen in groups:
            positions = chosen.nonzero()[0]
            is_few = 4 * len(positions) < len(values)
            alike = list(map(values.__getitem__, positions.tolist()) if is_few else compress(values, chosen.tobytes()))
            for at, filled in self._alike(pattern, starts, alike):
                holes[at][positions] = filled
        return holes

    def _alike(self, pattern: Variant, starts: list[int], values: list[Any]) -> Iterable[tuple[int, Any]]:
        """The holes that they fill, by position. They are likely to be of one alternative."""
        for (tag, alternative), start in zip(pattern.alternatives.items(), starts):
            with contextlib.suppress(Misfit):
                if isinstance(alternative, Reference):
                    require(type(values[0]) is alternative.cls)
                else:
                    self.pack_one(alternative, values[0])
                return [(0, tag), *enumerate(self.pack(alternative, values, are_alike=True), start)]
        return enumerate(zip(*[self.pack_one(pattern, value) for value in values]))


def _tables(cls: type, values: list[Any]) -> tuple[list[Any], Iterable[tuple[Any, ...]]]:
    """The fields of each, and the orders in which they have their keys."""
    is_plain = not issubclass(cls, dict) and hasattr(values[0], "__dict__") and not hasattr(cls, "__slots__")
    if is_plain and len(values) > 1:
        tables = list(map(vars, values))
        examples = dict(zip(map(tuple, tables), values))
        if all(fields_of(example).keys() == set(keys) for keys, example in examples.items()):
            return tables, examples
    tables = list(map(fields_of, values))
    return tables, set(map(tuple, tables))


def _groups(values: list[Any], classes: set[type]) -> list[np.ndarray] | None:
    """Masks for those that look alike."""
    looks: Iterable[Any] = map(tuple if classes == {dict} else type, values)
    if texts := classes & _TEXTS:
        looks = [(look, value) if look in texts else look for value, look in zip(values, looks)]
    numbers: dict[Any, int] = defaultdict(count().__next__)
    numbered = np.fromiter(map(numbers.__getitem__, looks), np.intp, len(values))
    return None if len(numbers) > _MOST_GROUPS else [numbered == number for number in numbers.values()]


def _numbers(pattern: Scalar, values: list[Any], classes: set[type]) -> list[Any] | None:
    codes = pattern.mixture.codes if pattern.mixture else (class_code(pattern),)
    if any(_CLASS_CODES.get(cls) not in codes for cls in classes) or pattern.dtype.kind in "uc":
        return None
    try:
        numbers = np.fromiter(values, np.float64 if pattern.dtype.kind == "f" else np.int64, len(values))
    except OverflowError:
        return None
    return [numbers, list(map(_CLASS_CODES.__getitem__, map(type, values)))] if pattern.mixture else [numbers]


def placeholders(pattern: Any) -> list[Any]:
    return [] if pattern is NOTHING else [max(hole.low, 0) for hole in holes_of(pattern)]


def is_in_order(keys: Any, assumed: Any) -> bool:
    return list(keys) == [key for key in assumed if key in keys]


def require(holds: bool) -> None:
    if not holds:
        raise Misfit


def number_slots(pattern: Scalar, value: Any, lenient: bool) -> list[Any]:
    """A callback's result is `lenient`: it may be any number that the dtype can hold."""
    codes = pattern.mixture.codes if pattern.mixture else (class_code(pattern),)
    if type(value) not in _CLASS_CODES:
        require(is_number(value) or (lenient and isinstance(value, np.ndarray) and value.ndim == 0))
        value = value[()] if isinstance(value, np.ndarray) else value
        require(is_number(value))
    code = _CLASS_CODES.get(type(value)) or class_code(value)
    if code not in codes:
        require(lenient and _KINDS.index(NUMBER_KINDS[code][0].kind) <= _KINDS.index(pattern.dtype.kind))
        code = max(codes, key=lambda each: _KINDS.index(NUMBER_KINDS[each][0].kind))
    number = PYTHON_TYPES[pattern.dtype.kind](value)
    if ELEMENT_TYPES[pattern.dtype] is INT and not -(2**63) <= number < 2**63:
        require(type(value) is np.uint64 and pattern.dtype == np.uint64)
        number -= 2**64
    parts = [number.real, number.imag] if pattern.dtype.kind == "c" else [number]
    return [*parts, code] if pattern.mixture else parts
