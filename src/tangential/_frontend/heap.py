"""Lists, dicts and instances whose identity or length is decided at run time, and so live in memory.

All that can meet share a `Layout`, which has a pattern for each field. It widens as values are stored, and the
function is traced again until it stops changing. An instance is a record. A list is a record of three buffers, for
the pointers, floats and ints of its items, and its length.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tangential._frontend import patterns
from tangential._frontend.tracing import Stopped, Trace
from tangential._frontend.values import (
    NOTHING,
    UNBOUND,
    Attributes,
    Marker,
    Object,
    Reference,
    Variant,
    keys_of,
    parts_of,
)
from tangential._ir.nodes import FLOAT64, INT, ONE, POINTER, ZERO, Type, Value, constant

ITEM = Marker("item")
COLUMNS = (POINTER, FLOAT64, INT)
LENGTH = len(COLUMNS)


def stored_type(type_: Type) -> Type:
    return POINTER if type_ is POINTER else FLOAT64 if type_.is_float else INT


class Layout:
    def __init__(self, cls: Any, site: object) -> None:
        self.cls, self.site = cls, site
        self.takes_any_order = False  # of a dict's keys, because the code never lists them
        self._patterns: dict[Any, Any] = {}
        self._merged: Layout | None = None
        self._slots: tuple[dict[Any, list[int]], dict[Type, int]] | None = None

    def root(self) -> Layout:
        layout = self
        while layout._merged is not None:
            layout = layout._merged
        return layout

    @property
    def is_list(self) -> bool:
        return issubclass(self.cls, list)

    def names(self) -> list[Any]:
        return list(self.root()._patterns)

    def pattern(self, key: Any) -> Any:
        return self.root()._patterns.get(key, NOTHING)

    def widen(self, trace: Trace, key: Any, value: Any) -> Any:
        old = self.pattern(key)
        new = patterns.Merger(trace, (self.site, key), None, by_value=False).cover(old, value)
        # Covering may have unified layouts, and so changed this very field.
        if (current := self.pattern(key)) is not old:
            return self.widen(trace, key, new) if current is not new else new
        if new is not old:
            root = self.root()
            root._patterns[key], root._slots = new, None
            trace.stale = True
        return new

    def unify(self, trace: Trace, other: Layout) -> None:
        kept, gone = self.root(), other.root()
        if kept is not gone:
            gone._merged, trace.stale = kept, True
            for key, pattern in gone._patterns.items():
                kept.widen(trace, key, pattern)

    def slots(self) -> tuple[dict[Any, list[int]], dict[Type, int]]:
        """The slot of each hole of each field, and how many slots have each type. A list counts each type apart."""
        root = self.root()
        if root._slots is None:
            types = {key: [stored_type(h.type) for h in patterns.holes_of(p)] for key, p in root._patterns.items()}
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


def layout_at(trace: Trace, cls: Any, site: object) -> Layout:
    if (site, cls) not in trace.hints.layouts:
        trace.hints.layouts[site, cls] = Layout(cls, site)
    return trace.hints.layouts[site, cls]


def new(trace: Trace, cls: Any, fields: Any, site: object) -> Object | Reference:
    """An object with these fields or items. It is in memory only if an earlier attempt found that it has to be."""
    if site not in trace.hints.on_heap:
        return trace.new_object(cls, fields, site)
    builder, layout = trace.builder, layout_at(trace, cls, site)
    if layout.is_list:
        result = Reference(builder.allocate(constant(LENGTH + 1, INT), INT, True, LENGTH), layout)
        for position, column in enumerate(COLUMNS):
            if layout.slots()[1][column]:
                builder.store(result.pointer, constant(position, INT), builder.allocate(ZERO, column, True), position)
        for item in fields:
            append(trace, result, item)
        return result
    if issubclass(cls, dict):
        trace.note_order(layout.root().site, fields, dict.fromkeys([*layout.names(), *fields]))
    fields = fields | {key: UNBOUND for key in layout.names() if key not in fields}
    for key, value in fields.items():
        layout.widen(trace, key, value)
    counts = layout.slots()[1]
    result = Reference(builder.allocate(constant(sum(counts.values()), INT), INT, True, counts[POINTER]), layout)
    for key, value in fields.items():
        _store(trace, result, key, value)
    return result


def _places(trace: Trace, target: Reference, key: Any, position: Value | None) -> list[tuple[Value, Value, int]]:
    """The buffer, index and `field` of each hole."""
    builder, (places, counts) = trace.builder, target.layout.slots()
    if position is None:
        return [(target.pointer, constant(slot, INT), slot) for slot in places[key]]
    found, buffers = [], {}
    for hole, slot in zip(patterns.holes_of(target.layout.pattern(key)), places[key], strict=True):
        column = stored_type(hole.type)
        if column not in buffers:
            buffers[column] = _column(trace, target, column)
        index = builder.add(builder.multiply(position, constant(counts[column], INT)), constant(slot, INT))
        found.append((buffers[column], index, slot))
    return found


def _column(trace: Trace, target: Reference, column: Type) -> Value:
    return trace.builder.load(target.pointer, constant(COLUMNS.index(column), INT), POINTER, COLUMNS.index(column))


def load(trace: Trace, source: Reference, key: Any, position: Value | None = None) -> Any:
    builder, pattern = trace.builder, source.layout.pattern(key)
    if pattern is NOTHING:
        if key is ITEM:
            raise Stopped
        return UNBOUND
    places = zip(patterns.holes_of(pattern), _places(trace, source, key, position), strict=True)
    values = [
        builder.convert(builder.load(buffer, index, stored_type(hole.type), field), hole.type)
        for hole, (buffer, index, field) in places
    ]
    return patterns.instantiate(trace, pattern, patterns.filled_from(values))


def store(trace: Trace, target: Reference, key: Any, value: Any, position: Value | None = None) -> None:
    trace.note_write(target.layout.root())
    if key is not ITEM and target.layout.pattern(key) is NOTHING:
        target.layout.widen(trace, key, UNBOUND)
    _store(trace, target, key, value, position)


def _store(trace: Trace, target: Reference, key: Any, value: Any, position: Value | None = None) -> None:
    builder = trace.builder
    values = patterns.Extractor(trace).extract(target.layout.widen(trace, key, value), value).values
    for part, (buffer, index, field) in zip(values, _places(trace, target, key, position), strict=True):
        builder.store(buffer, index, builder.convert(part, stored_type(part.type)), field)


def length(trace: Trace, source: Reference) -> Value:
    return trace.builder.load(source.pointer, constant(LENGTH, INT), INT, LENGTH).bounded(0, 2**48)


def set_length(trace: Trace, target: Reference, count: Value) -> None:
    trace.note_write(target.layout.root())
    trace.written[target.layout.root(), LENGTH] = trace.clock
    trace.builder.store(target.pointer, constant(LENGTH, INT), count, LENGTH)


def append(trace: Trace, target: Reference, item: Any) -> None:
    builder = trace.builder
    target.layout.widen(trace, ITEM, item)
    position = length(trace, target)
    count = builder.add(position, ONE)
    for column, width in target.layout.slots()[1].items():
        if width:
            needed = builder.multiply(count, constant(width, INT))
            builder.emit("reserve", (_column(trace, target, column), needed), (), {"element": column})
    _store(trace, target, ITEM, item, position)
    set_length(trace, target, count)


def _holder(value: Any) -> Any:
    return value.parts[0] if isinstance(value, Attributes) else value


def _held(source: Object | Reference, key: Any) -> Any:
    return source.fields.get(key) if isinstance(source, Object) else source.layout.pattern(key)


def site_of(source: Any) -> object:
    source = _holder(source)
    return source.site if isinstance(source, Object) else source.layout.root().site


def read(trace: Trace, source: Any, key: Any) -> Any:
    """A field of an instance or an entry of a dict, which may be UNBOUND."""
    source = _holder(source)
    return source.fields.get(key, UNBOUND) if isinstance(source, Object) else load(trace, source, key)


def write(trace: Trace, target: Any, key: Any, value: Any) -> None:
    target = _holder(target)
    if issubclass(target.cls, dict) and patterns.may_be_unbound(_held(target, key)):
        trace.note_order(site_of(target), [*(name for name in names(target) if name != key), key], names(target))
    if isinstance(target, Reference):
        store(trace, target, key, value)
    elif value is UNBOUND:
        trace.write(target).pop(key, None)
    else:
        trace.write(target)[key] = value


def names(source: Any) -> list[Any]:
    source = _holder(source)
    return list(source.fields) if isinstance(source, Object) else source.layout.names()


def _reachable(value: Any, found: dict[Layout, None]) -> Iterator[Any]:
    yield value
    children: Any = parts_of(value) or ()
    if isinstance(value, Reference) and value.layout.root() not in found:
        found[value.layout.root()] = None
        children = [value.layout.pattern(name) for name in value.layout.names()]
    elif isinstance(value, Variant):
        children = value.alternatives.values()
    elif isinstance(value, patterns.Record):
        children = [value.fields[key] for key in keys_of(value.fields)]
    for child in children:
        yield from _reachable(child, found)


def layouts_in(value: Any) -> list[Layout]:
    """Those that a stand-in or a pattern leads to."""
    return [each.layout.root() for each in _reachable(value, {}) if isinstance(each, Reference)]


def copied_in(value: Any) -> set[object]:
    """The sites of the objects that it holds as copies of their fields."""
    return {site for each in _reachable(value, {}) if isinstance(each, patterns.Record) for site in each.sites}
