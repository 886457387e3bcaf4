"""Lists, dicts and instances on their way into memory and back, many of one layout at a time."""

from __future__ import annotations

import types
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from tangential._frontend.running.packing import Packer, require
from tangential._frontend.running.real_objects import construct, overwrite
from tangential._frontend.values.holes import Hole, holes_of
from tangential._frontend.values.layouts import COLUMNS, ITEM, LENGTH, Layout, stored_type
from tangential._frontend.values.numbers import class_code, number_of_class
from tangential._frontend.values.queries import type_of
from tangential._frontend.values.stand_ins import UNBOUND, Reference, Scalar
from tangential._ir.nodes import POINTER, Type

_DEEPEST = 32  # of the objects that are being read within one another


class _Words(NamedTuple):
    """Some objects of one layout. Each has a row, and the items of lists have theirs in each of the `columns`."""

    rows: np.ndarray
    columns: dict[Type, np.ndarray]


class _Batch(NamedTuple):
    layout: Layout
    values: list[Any]
    addresses: np.ndarray
    words: _Words


class Graph(ABC):
    """If it `writes`, the call may change the objects that are imported."""

    def __init__(self, memory: Any, writes: bool) -> None:
        self.memory, self.writes = memory, writes
        self.imported: dict[int, Any] = {}  # by identity, with the arrays among them
        self.originals: dict[int, Any] = {}  # by address
        self.shared = False  # whether anything was imported by two paths
        self.shared_classes: set[type] = set()  # of the objects among that
        self._addresses: dict[Layout, dict[int, int]] = defaultdict(dict)  # by identity
        self._unfilled: dict[Layout, list[Any]] = defaultdict(list)
        self._batches: list[_Batch] = []  # as they were imported
        self._built: dict[int, Any] = {}  # by address, since compiled code last ran
        self._refreshed: set[int] = set()  # the addresses that have ever been read
        self._numbered = 0
        self._depth, self._postponed = 0, list[tuple[Layout, list[int]]]()

    @abstractmethod
    def packer(self, extents: Iterator[int] | None) -> Packer: ...

    @abstractmethod
    def unpack(self, pattern: Any, slots: Iterator[Any]) -> Any: ...

    # Into memory.

    def place(self, layout: Layout, value: Any) -> int:
        """Imports one of the caller's objects, and all that it leads to."""
        (address,), packer = self.addresses_of(layout, [value]), self.packer(None)
        while self._unfilled:
            values = self._unfilled.pop(layout := next(iter(self._unfilled)))
            addresses = np.fromiter(map(self._addresses[layout].__getitem__, map(id, values)), np.int64, len(values))
            words = self._fill(layout, values, addresses, packer)
            self._batches += [_Batch(layout, values, addresses, words)] * self.writes
        return address

    def addresses_of(self, layout: Layout, values: list[Any]) -> list[int]:
        """Those that are new get their contents before `place` returns."""
        require(set(map(type, values)) == {layout.cls})
        known, new = self._addresses[layout := layout.root()], dict(zip(identities := list(map(id, values)), values))
        for identity in new.keys() & known.keys():
            del new[identity]
        if len(new) < len(values):
            self.shared = True
            self.shared_classes.add(layout.cls)
        if new:
            require(self.imported.keys().isdisjoint(new.keys()))  # each can have only one layout
            addresses = self._allocate(layout, len(new)).tolist()
            known.update(zip(new, addresses))
            self.imported.update(new)
            self.originals.update(zip(addresses, new.values()))
            self._unfilled[layout] += new.values()
        return list(map(known.__getitem__, identities))

    def place_result(self, layout: Layout, value: Any, extents: Iterator[int]) -> int:
        """Of a callback. It is a new object each time, and a tuple will do for a list."""
        require(type(value) is layout.cls or (layout.is_list and isinstance(value, list | tuple)))
        self._fill(layout, [value], addresses := self._allocate(layout, 1), self.packer(extents))
        return int(addresses[0])

    def _allocate(self, layout: Layout, count: int) -> np.ndarray:
        addresses = np.full(count, layout.width(), np.int64)
        self.memory.allocate_each(addresses, LENGTH if layout.is_list else layout.slots()[1][POINTER])
        return addresses

    def _fill(self, layout: Layout, values: list[Any], addresses: np.ndarray, packer: Packer) -> _Words:
        (places, counts), rows = layout.slots(), np.zeros((len(values), layout.width()), np.int64)
        columns = {}
        if layout.is_list:
            rows[:, LENGTH], items = list(map(len, values)), list(chain.from_iterable(values))
            columns = {kind: np.empty((len(items), count), np.int64) for kind, count in counts.items() if count}
            holes = zip(holes_of(layout.pattern(ITEM)), places.get(ITEM, ()), packer.pack(layout.pattern(ITEM), items))
            for hole, slot, numbers in holes:
                self._put(columns[stored_type(hole.type)], slot, hole, numbers)
            for kind, table in columns.items():
                buffers = (sizes := rows[:, LENGTH] * counts[kind]).copy()
                self.memory.allocate_each(buffers, -(kind is POINTER))
                self.memory.copy_each(buffers, sizes, table, True)
                rows[:, COLUMNS.index(kind)] = buffers
        else:
            patterns = {key: layout.pattern(key) for key in places}
            is_ordered = not (packer.is_result or layout.root().takes_any_order)
            filled = packer.fields(layout.cls, patterns, values, values, is_ordered)
            slots = chain.from_iterable(places.values())
            for hole, slot, numbers in zip(holes_of(tuple(patterns.values())), slots, filled, strict=True):
                self._put(rows, slot, hole, numbers)
            if layout.root().is_numbered:
                rows[:, -1] = np.arange(self._numbered, self._numbered + len(rows))
                self._numbered += len(rows)
        self.memory.copy_each(addresses, np.full(len(rows), rows.shape[1], np.int64), rows, True)
        return _Words(rows, columns)

    def _put(self, table: np.ndarray, slot: int, hole: Hole, numbers: Sequence[Any]) -> None:
        if hole.type is POINTER and np.ndarray in map(type, numbers):  # a callback's result has the arrays themselves
            numbers = [self.memory.wrap(each) if type(each) is np.ndarray else each for each in numbers]
        _column(table, slot, hole)[:] = numbers

    # Out of memory.

    def read(self, layout: Layout, address: int) -> Any:
        return self._read_all(layout, [address])[0]

    def _read_all(self, layout: Layout, addresses: list[int]) -> list[Any]:
        """The objects at these addresses. Those that were imported are updated in place."""
        built, cls = self._built, layout.cls
        unread = [address for address in dict.fromkeys(addresses) if address not in built]
        if hasattr(cls, "in_python"):
            for address, contents in zip(unread, self._contents(layout, unread)):
                built.setdefault(address, construct(cls, contents))
        elif unread:
            for address in unread:
                original = self.originals.get(address)
                built[address] = construct(cls, [] if layout.is_list else {}) if original is None else original
            unread = unread if self.writes else [address for address in unread if address not in self.originals]
            # A long chain would overflow the stack. But a set that holds an object may need its fields for its hash.
            if self._depth >= _DEEPEST and cls.__hash__ in (None, object.__hash__):
                self._postponed.append((layout, unread))
            else:
                self._update(layout, unread)
        return list(map(built.__getitem__, addresses))

    def _update(self, layout: Layout, addresses: list[int]) -> None:
        self._refreshed.update(addresses)
        self._depth += 1
        try:
            targets, orders = map(self._built.__getitem__, addresses), self._gains(layout, addresses)
            for target, contents, gains in zip(targets, self._contents(layout, addresses), orders):
                if isinstance(target, types.CellType):
                    target.cell_contents = contents["value"]
                elif isinstance(target, dict):  # dicts that share a layout may each have their own order
                    gained = {key: contents.pop(key) for key in gains}
                    overwrite(target, {key: contents[key] for key in target if key in contents} | contents | gained)
                else:
                    overwrite(target, contents)
            while self._depth == 1 and self._postponed:
                self._update(*self._postponed.pop())
        finally:
            self._depth -= 1

    def _gains(self, layout: Layout, addresses: list[int]) -> Iterable[Sequence[Any]]:
        """The keys that each dict has gained, in order."""
        if not layout.root().stamped:
            return repeat(())
        keys, slots = zip(*layout.stamps().items())
        stamps = self._words(layout, np.array(addresses, np.int64)).rows[:, slots]
        orders = list(map(tuple, np.where(np.sort(stamps) > 0, np.argsort(stamps), -1).tolist()))
        named = {order: [keys[at] for at in order if at >= 0] for order in set(orders)}
        return map(named.__getitem__, orders)

    def _contents(self, layout: Layout, addresses: list[int]) -> list[Any]:
        """The items or the fields of each."""
        if not addresses:
            return []
        words = self._words(layout, np.array(addresses, np.int64))
        if layout.is_list:
            return self._lists(layout, words.columns, words.rows[:, LENGTH])
        fields = {key: self._field(layout, key, words.rows) for key in layout.slots()[0]}
        return [dict(zip(fields, each)) for each in (zip(*fields.values()) if fields else repeat((), len(addresses)))]

    def _words(self, layout: Layout, addresses: np.ndarray) -> _Words:
        rows, columns = np.empty((len(addresses), layout.width()), np.int64), {}
        self.memory.copy_each(addresses, np.full(len(rows), rows.shape[1], np.int64), rows, False)
        for kind, count in layout.slots()[1].items() if layout.is_list else ():
            if count:
                table = columns[kind] = np.empty((rows[:, LENGTH].sum(), count), np.int64)
                self.memory.copy_each(rows[:, COLUMNS.index(kind)].copy(), rows[:, LENGTH] * count, table, False)
        return _Words(rows, columns)

    def _lists(self, layout: Layout, columns: dict[Type, np.ndarray], lengths: np.ndarray) -> list[list[Any]]:
        slots = zip(holes_of(pattern := layout.pattern(ITEM)), layout.slots()[0].get(ITEM, ()))
        holes, ends = [_column(columns[stored_type(x.type)], at, x) for x, at in slots], [0, *lengths.cumsum().tolist()]
        items = self._unpack_all(pattern, holes, ends[-1])
        return [items[start:stop] for start, stop in pairwise(ends)]

    def _field(self, layout: Layout, key: Any, rows: np.ndarray) -> list[Any]:
        holes = zip(holes_of(pattern := layout.pattern(key)), layout.slots()[0][key])
        return self._unpack_all(pattern, [_column(rows, slot, hole) for hole, slot in holes], len(rows))

    def _unpack_all(self, pattern: Any, holes: list[np.ndarray], count: int) -> list[Any]:
        lists = [hole.tolist() for hole in holes]
        if isinstance(pattern, Scalar) and len(lists) == 1 + bool(pattern.mixture) and pattern.dtype.kind != "c":
            if not pattern.mixture and type_of(pattern) in (float, int, bool, np.float64):
                return list(map(type_of(pattern), lists[0]))
            return list(map(number_of_class, lists[1] if pattern.mixture else repeat(class_code(pattern)), lists[0]))
        if isinstance(pattern, Reference) and lists:
            return self._read_all(pattern.layout, lists[0])
        return [self.unpack(pattern, iter(slots)) for slots in (zip(*lists) if lists else repeat((), count))]

    def write_objects_back(self) -> None:
        """Only what has changed."""
        settled, doubtful = list(self._built), self._refreshed.difference(self._built)
        batches = [each for each in self._batches if not hasattr(each.layout.cls, "in_python")]
        for batch in batches:
            self._built.update(zip(batch.addresses.tolist(), batch.values))
        for batch in batches:
            now = self._words(batch.layout, batch.addresses)
            is_open = ~np.isin(batch.addresses, settled) if settled else np.ones(len(batch.values), bool)
            rest = (self._lists_back if batch.layout.is_list else self._fields_back)(batch, now, is_open)
            again = doubtful.intersection(batch.addresses.tolist()) if doubtful else ()
            self._update(batch.layout, list({*batch.addresses[rest].tolist(), *again}))

    def _fields_back(self, batch: _Batch, now: _Words, is_open: np.ndarray) -> list[int]:
        """Returns the positions of the objects that need more than an assignment."""
        layout, differs = batch.layout, (now.rows != batch.words.rows) & is_open[:, None]
        if issubclass(layout.cls, dict | types.CellType):
            return np.flatnonzero(differs.any(1)).tolist()
        rest = []
        for key, slots in layout.slots()[0].items():
            changed = np.flatnonzero(differs[:, slots].any(1))
            for position, value in zip(changed.tolist(), self._field(layout, key, now.rows[changed])):
                if value is UNBOUND:
                    rest.append(position)
                else:
                    object.__setattr__(batch.values[position], key, value)
        return rest

    def _lists_back(self, batch: _Batch, now: _Words, is_open: np.ndarray) -> list[int]:
        before, lengths = batch.words.rows[:, LENGTH], now.rows[:, LENGTH]
        is_changed = ~(is_as_long := before == lengths)
        owners = np.repeat(np.flatnonzero(is_as_long), lengths[is_as_long])
        for kind, table in now.columns.items():
            old = batch.words.columns[kind][np.repeat(is_as_long, before)]
            is_changed[owners[(table[np.repeat(is_as_long, lengths)] != old).any(1)]] = True
        is_changed &= is_open
        columns = {kind: table[np.repeat(is_changed, lengths)] for kind, table in now.columns.items()}
        lists = self._lists(batch.layout, columns, lengths[is_changed])
        for position, items in zip(np.flatnonzero(is_changed).tolist(), lists):
            overwrite(batch.values[position], items)
        return []


def _column(table: np.ndarray, slot: int, hole: Hole) -> np.ndarray:
    return (table.view(np.float64) if hole.type.is_float else table)[:, slot]
