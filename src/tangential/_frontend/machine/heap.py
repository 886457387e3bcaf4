"""Lists, dicts and instances whose identity or length is decided at run time, and so live in memory.

All that can meet share a `Layout`, which has a pattern for each field. It widens as values are stored, and the
function is traced again until it stops changing.
"""

from __future__ import annotations

import functools
from typing import Any

from tangential._frontend.machine import patterns
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.values.compounds import InstanceDict
from tangential._frontend.values.holes import holes_of
from tangential._frontend.values.layouts import COLUMNS, ITEM, LENGTH, Layout, stored_type
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Object, Reference, Variant
from tangential._ir.nodes import INT, ONE, POINTER, ZERO, Attributes, Op, Type, Value, constant


def layout_at(trace: Trace, cls: Any, site: object) -> Layout:
    if (site, cls) not in trace.plan.layouts:
        trace.plan.layouts[site, cls] = Layout(cls, site)
    return trace.plan.layouts[site, cls]


def new(trace: Trace, cls: Any, fields: Any, site: object) -> Object | Reference:
    """An object with these fields or items. It is in memory only if an earlier attempt found that it has to be."""
    if not trace.plan.has(Decision.IN_MEMORY, site):
        return trace.store.new_object(cls, fields, site)
    builder, layout = trace.builder, layout_at(trace, cls, site)
    if layout.is_list:
        result = Reference(builder.allocate(constant(LENGTH + 1, INT), INT, True, LENGTH), layout)
        for position, column in enumerate(COLUMNS):
            builder.store(result.pointer, constant(position, INT), builder.allocate(ZERO, column, True), position)
            trace.store.columns.append((layout, column, builder.region, builder.region.operations[-1]))
        for item in fields:
            append(trace, result, item)
        return result
    if issubclass(cls, dict):
        trace.plan.note_order(layout.root().site, fields, dict.fromkeys([*layout.names(), *fields]))
    fields = fields | {key: UNBOUND for key in layout.names() if key not in fields}
    for key, value in fields.items():
        patterns.widen(trace, layout, key, value)
    result = Reference(builder.allocate(constant(layout.width(), INT), INT, True, layout.slots()[1][POINTER]), layout)
    if layout.root().is_numbered:
        _number(trace, result)
    for key, value in fields.items():
        _store(trace, result, key, value)
    return result


def _number(trace: Trace, target: Reference) -> None:
    """An address would not do: a checkpoint runs on copies. Numbers that clash cost only time."""
    builder, slot = trace.builder, target.layout.width() - 1
    if trace.store.counter is None:
        with builder.inside(trace.entry.body):
            trace.store.counter = builder.allocate(ONE, INT, zeroed=True)
    number = builder.scalar("wrapping_add", builder.load(trace.store.counter, ZERO, INT), ONE)
    builder.store(trace.store.counter, ZERO, number)
    builder.store(target.pointer, constant(slot, INT), number, slot)


def serial_number(trace: Trace, source: Reference) -> Value:
    """Of an instance. It never changes."""
    layout = source.layout.root()
    trace.plan.is_stale |= not layout.is_numbered
    layout.is_numbered = True
    trace.observed.identified.add(layout.cls)
    return trace.builder.load(source.pointer, constant(layout.width() - 1, INT), INT, layout.width() - 1)


def finish_columns(trace: Trace) -> None:
    """A new list gets every column, so that its first item needs no other attempt. Now their use is known."""
    rewritten = {layout.root() for layout in trace.store.rewritten}
    for layout, _, _, store in trace.store.columns:
        if layout.root() not in rewritten and (allocation := store.operands[2].operation):
            allocation.attributes = allocation.attributes._replace(only_grows=True)
    unused = {store: region for layout, column, region, store in trace.store.columns if not layout.slots()[1][column]}
    for region in set(unused.values()):
        region.operations = [operation for operation in region.operations if operation not in unused]


def _places(trace: Trace, target: Reference, key: Any, position: Value | None) -> list[tuple[Value, Value, int]]:
    """The buffer, index and `field` of each hole."""
    builder, (places, counts) = trace.builder, target.layout.slots()
    if position is None:
        return [(target.pointer, constant(slot, INT), slot) for slot in places[key]]
    found, buffers = [], {}
    for hole, slot in zip(holes_of(target.layout.pattern(key)), places[key], strict=True):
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
    places = zip(holes_of(pattern), _places(trace, source, key, position), strict=True)
    values = [
        builder.convert(builder.load(buffer, index, stored_type(hole.type), field), hole.type)
        for hole, (buffer, index, field) in places
    ]
    return patterns.instantiate(trace, pattern, patterns.filled_from(values))


def store(trace: Trace, target: Reference, key: Any, value: Any, position: Value | None = None) -> None:
    trace.buffers.note_write(target.layout.root())
    trace.store.rewritten.add(target.layout)
    if key is not ITEM and target.layout.pattern(key) is NOTHING:
        patterns.widen(trace, target.layout, key, UNBOUND)
    _store(trace, target, key, value, position)


def _store(trace: Trace, target: Reference, key: Any, value: Any, position: Value | None = None) -> None:
    builder = trace.builder
    extractor = patterns.Extractor(trace).extract(patterns.widen(trace, target.layout, key, value), value)
    trace.store.stored_again |= extractor.copied_again
    for part, (buffer, index, field) in zip(extractor.values, _places(trace, target, key, position), strict=True):
        builder.store(buffer, index, builder.convert(part, stored_type(part.type)), field)


def length(trace: Trace, source: Reference) -> Value:
    return trace.builder.load(source.pointer, constant(LENGTH, INT), INT, LENGTH).bounded(0, 2**48)


def shorten(trace: Trace, target: Reference, count: Value) -> None:
    trace.store.rewritten.add(target.layout)
    _set_length(trace, target, count)


def _set_length(trace: Trace, target: Reference, count: Value) -> None:
    trace.buffers.note_write(target.layout.root())
    trace.buffers.note_write((target.layout.root(), LENGTH))
    trace.builder.store(target.pointer, constant(LENGTH, INT), count, LENGTH)


def append(trace: Trace, target: Reference, item: Any) -> None:
    builder = trace.builder
    patterns.widen(trace, target.layout, ITEM, item)
    position = length(trace, target)
    count = builder.add(position, ONE)
    for column, width in target.layout.slots()[1].items():
        if width:
            needed = builder.multiply(count, constant(width, INT))
            builder.emit(Op.RESERVE, (_column(trace, target, column), needed), (), Attributes(element=column))
    _store(trace, target, ITEM, item, position)
    _set_length(trace, target, count)


def _holder(value: Any) -> Any:
    return value.parts[0] if isinstance(value, InstanceDict) else value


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
        trace.plan.note_order(site_of(target), [*(name for name in names(target) if name != key), key], names(target))
    if isinstance(target, Reference):
        if issubclass(target.cls, dict) and value is not UNBOUND:
            _stamp(trace, target, key)
        store(trace, target, key, value)
    elif value is UNBOUND:
        trace.store.write(target).pop(key, None)
    else:
        trace.store.write(target)[key] = value


def _stamp(trace: Trace, target: Reference, key: Any) -> None:
    """Puts the key after the others if it is new, for when the dict goes back to Python."""
    builder, layout = trace.builder, target.layout.root()
    if (pattern := layout.pattern(key)) is not NOTHING and not patterns.may_be_unbound(pattern):
        return
    trace.plan.is_stale |= key not in layout.stamped
    layout.stamped[key] = None
    if isinstance(old := load(trace, target, key), Variant):
        tag = next(tag for tag, each in old.alternatives.items() if each is UNBOUND)
        slots = layout.stamps()
        stamps = {name: builder.load(target.pointer, constant(slot, INT), INT, slot) for name, slot in slots.items()}
        latest = functools.reduce(functools.partial(builder.scalar, "maximum"), stamps.values())
        is_new = builder.scalar("equal", old.tag, constant(tag, INT))
        stamp = builder.select(is_new, builder.scalar("wrapping_add", latest, ONE), stamps[key])
        builder.store(target.pointer, constant(slots[key], INT), stamp, slots[key])


def names(source: Any) -> list[Any]:
    source = _holder(source)
    return list(source.fields) if isinstance(source, Object) else source.layout.names()
