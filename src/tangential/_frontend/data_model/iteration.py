"""Loops over anything iterable. A sequence has a length and an item at each position; the rest are generators."""

from __future__ import annotations

import collections
import enum
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any, NoReturn

from tangential._frontend.data_model import containers, dicts, objects, opaque
from tangential._frontend.foreign import columns
from tangential._frontend.machine import failures, flow, heap, patterns, specializing
from tangential._frontend.numeric import indexing
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound, Range, View
from tangential._frontend.values.layouts import LENGTH
from tangential._frontend.values.numbers import as_scalar, integer, is_number
from tangential._frontend.values.queries import is_cursor, is_dict, is_instance, is_list, keys_of, type_name, type_of
from tangential._frontend.values.stand_ins import UNBOUND, Array, Cursor, Object, Opaque, Reference, Variant
from tangential._ir.nodes import INT, LARGEST_INT, NO_ATTRIBUTES, ONE, TRUE, Attributes, Value, constant
from tangential._library.python import prelude

Items = tuple[Value, Callable[[Value], Any]]
Body = Callable[[Any], Any]
# A loop of a known length up to this is unrolled, unless that takes more operations than the budget.
_MOST_UNROLLED = 8
_UNROLLING_BUDGET = 1200
_HEAVY_BODY = 4000
_RESIZED = {
    dict: "dictionary changed size during iteration",
    set: "Set changed size during iteration",
    collections.deque: "deque mutated during iteration",
}
_MOST_UNPACKED = 512
_BEYOND_ANY_LIST = 2**49


class Composite(Compound):
    """A sequence made from others: `label(trace, *parts)` gives its length and items."""

    keeps_kinds = True


class Checkpointed(Compound):
    """The range that `checkpointed` was given."""

    cls = range


def range_parts(value: Any) -> tuple[Any, ...]:
    value = value.parts[0] if isinstance(value, Checkpointed) else value
    return (value.start, value.stop, value.step) if isinstance(value, range) else value.parts


def as_sequence(trace: Trace, value: Any) -> Items:
    builder = trace.builder
    if isinstance(value, range | Range | Checkpointed):
        start, stop, step = (indexing.as_index(trace, part) for part in range_parts(value))
        count = indexing.count_steps(trace, start, stop, step)
        return count, lambda position: integer(builder.add(start, builder.multiply(position, step)))
    if isinstance(value, Array):
        if not value.ndim:
            failures.fail(trace, TypeError, "iteration over a 0-d array")
        return value.shape[0], lambda position: indexing.row(trace, value, position)
    if isinstance(value, Composite):
        found: Items = value.label(trace, *value.parts)
        return found
    return containers.stored_length(trace, value), lambda position: containers.item_at(trace, value, position)


def is_structural(value: Any) -> bool:
    """Whether a sequence's items are separate values, so that a loop over it had better unroll."""
    if isinstance(value, Composite):
        return getattr(value.label, "is_structural", False) or any(map(is_structural, value.parts))
    items = value.fields if isinstance(value, Object) else value
    if not isinstance(items, tuple | list | str | bytes):
        return False
    return len(items) <= 32 or not (containers.is_spelled(items) or all(map(is_number, items)))


def is_generator(value: Any) -> bool:
    return is_instance(value) and value.cls in (GeneratorType, prelude.Resumable)


def as_iterable(trace: Trace, value: Any) -> Any:
    """A sequence, a cursor or a generator."""
    if isinstance(value, Array | range | Range | Composite | Checkpointed | str | bytes):
        return value
    if columns.is_column(value):
        return columns.numbers_of(trace, value)
    if isinstance(value, Opaque):
        return opaque.iterable(trace, value)
    if is_cursor(value) or is_generator(value):
        return value
    if (method := objects.special_method(trace, value, "__iter__")) is not None:
        result = method()
        if not is_generator(result) and objects.special_method(trace, result, "__next__") is not None:
            return trace.interpreter.call(prelude.until_stopped, (result,))
        return result if isinstance(result, Variant) else as_iterable(trace, result)
    if isinstance(value, tuple) or is_list(value):
        return value
    if is_dict(value):
        return dicts.viewed(trace, View("keys", value))
    if isinstance(value, View):
        return dicts.viewed(trace, value)
    if isinstance(value, frozenset | enum.EnumType):
        return trace.inputs.key(tuple(value))
    if objects.special_method(trace, value, "__getitem__") is not None:
        return trace.interpreter.call(prelude.until_out_of_range, (value,))
    failures.fail(trace, TypeError, f"'{type_name(value)}' object is not iterable")


def new_cursor(trace: Trace, sequence: Any) -> Any:
    return heap.new(trace, Cursor, {"sequence": sequence, "position": 0}, trace.site("cursor"))


def _rest(trace: Trace, sequence: Any, start: Any) -> Items:
    (length, item_at), offset = as_sequence(trace, sequence), indexing.as_index(trace, start)
    return indexing.count_steps(trace, offset, length, ONE), lambda at: item_at(trace.builder.add(at, offset))


def take_sequence(trace: Trace, value: Any) -> Any:
    """The sequence behind an iterable, or None if there is none. A cursor is handed over, and cannot be used again."""
    value = as_iterable(trace, value)
    if not is_cursor(value):
        return None if isinstance(value, Variant) or is_generator(value) else value
    sequence, position = cursor_fields(trace, value)
    if isinstance(sequence, Variant):
        return None
    heap.write(trace, value, "sequence", UNBOUND)
    return sequence if position == 0 else Composite(_rest, sequence, position)


def cursor_fields(trace: Trace, cursor: Any) -> tuple[Any, Any]:
    sequence = heap.read(trace, cursor, "sequence")
    if patterns.may_be_unbound(sequence):
        trace.refuse("this iterator has already been handed to `zip` or `enumerate`", "make a list of it first")
    return sequence, heap.read(trace, cursor, "position")


def refuse_unsettled(trace: Trace) -> NoReturn:
    message = "a variable gets a new type or rank on every turn of this loop"
    trace.refuse(
        message, "keep one type for each variable, and collect what grows in a list or an array", "unstable-type"
    )


def iterate(trace: Trace, iterable: Any, body: Body, assigned: flow.Assigned = ()) -> None:
    if isinstance(iterable, Variant):
        flow.split(trace, iterable, lambda one: iterate(trace, one, body, assigned))
    elif isinstance(iterable := as_iterable(trace, iterable), Variant):
        iterate(trace, iterable, body, assigned)
    elif type_of(iterable) is GeneratorType:
        trace.interpreter.consume(iterable, body, assigned)
    elif is_generator(iterable):
        with trace.at("turns"):  # a site that nothing else can have made resumable
            turns = trace.interpreter.call(prelude.until_stopped, (iterable,))
        trace.interpreter.consume(turns, body, assigned)
    elif is_cursor(iterable):
        sequence, start = cursor_fields(trace, iterable)
        flow.split(trace, sequence, lambda one: _run(trace, one, body, assigned, iterable, start))
        exhaust(trace, iterable, sequence)
    else:
        _run(trace, iterable, body, assigned, None, 0)


def exhaust(trace: Trace, cursor: Any, sequence: Any) -> None:
    """An iterator that has come to the end of a list stays there, even if the list grows."""
    if any(_lists_in(sequence)):
        heap.write(trace, cursor, "position", _BEYOND_ANY_LIST)


def watch_size(trace: Trace, iterable: Any) -> Callable[[], None]:
    """What to run after each turn of a loop, to raise if it has resized the dict, set or deque that it goes over."""
    owner = iterable.parts[0] if isinstance(iterable, View) else iterable
    cls = getattr(type_of(owner), "stands_for", type_of(owner)) if is_instance(owner) else object
    message = next((text for base, text in _RESIZED.items() if issubclass(cls, base)), None)
    if message is None:
        return lambda: None
    size, moment = containers.length(trace, owner), (trace.store.changes, trace.buffers.clock)

    def verify() -> None:
        if (trace.store.changes, trace.buffers.clock) != moment:
            is_same = trace.builder.scalar("equal", containers.length(trace, owner), size)
            failures.check(trace, is_same, RuntimeError, message)

    return verify


def _lists_in(sequence: Any) -> Iterator[Object | Reference]:
    if isinstance(sequence, Composite | Variant):
        for part in sequence.parts if isinstance(sequence, Composite) else sequence.alternatives.values():
            yield from _lists_in(part)
    elif isinstance(sequence, Object | Reference):
        yield sequence


def _run(trace: Trace, sequence: Any, body: Body, assigned: flow.Assigned, cursor: Any, start: Any) -> None:
    builder, site, plan = trace.builder, trace.site(), trace.plan
    position = indexing.as_index(trace, start)

    def visit(position: Value, item_at: Callable[[Value], Any]) -> Value:
        """Returns the next position, which the body may have moved."""
        item, following = item_at(position), builder.add(position, ONE)
        if cursor is None:
            body(item)
            return following
        heap.write(trace, cursor, "position", integer(following))
        body(item)
        return indexing.as_index(trace, heap.read(trace, cursor, "position"))

    length, item_at = as_sequence(trace, sequence)
    mark = len(trace.store.pending)
    is_heavy = plan.has(Decision.ROLLED, site) and not plan.has(Decision.UNROLLED, site)
    forced = plan.has(Decision.UNROLLED, site) or (is_structural(sequence) and not is_heavy)
    while (
        position.constant is not None
        and not isinstance(sequence, Checkpointed)
        and not plan.has(Decision.RESIZED, site)
    ):
        remaining = builder.subtract(length, position)
        if remaining.high <= 0:
            return
        cheap = remaining.constant is not None and remaining.constant <= _MOST_UNROLLED
        if not (remaining.high <= _MOST_UNPACKED if forced else cheap and _fits(trace, site, remaining.constant)):
            break
        if remaining.low <= 0:
            done = trace.store.new_target()
            return _while_in_range(trace, done, sequence, position, visit)
        count = builder.count
        position = visit(position, item_at)
        flow.flatten(trace, mark)
        plan.costs.setdefault(site, builder.count - count)
        length, item_at = as_sequence(trace, sequence)
        if not (is_heavy or plan.has(Decision.UNROLLED, site)) and _is_heavy(plan.costs[site], length, item_at):
            plan.retrace(Decision.ROLLED, site)

    if isinstance(cursor, Object):
        assigned = (*assigned, (cursor, "position", False))
    clock, first = trace.buffers.clock, position
    try:
        if plan.has(Decision.RESIZED, site):
            return _run_checking(trace, sequence, cursor or new_cursor(trace, sequence), first, body, assigned)

        def step(counter: Value) -> Value:
            position = builder.add(first, counter)
            if visit(position, item_at) is not builder.add(position, ONE):
                plan.retrace(Decision.RESIZED, site)
            return TRUE

        attributes = Attributes(checkpointed=True, optional=trace.in_numpy)
        attributes = attributes if isinstance(sequence, Checkpointed) else NO_ATTRIBUTES
        flow.loop(trace, indexing.count_steps(trace, first, length, ONE), step, assigned, attributes)
    except flow.Unsettled:
        if not plan.has(Decision.UNROLLED, site):
            specializing.try_to_know(trace, length, unroll=site)
        refuse_unsettled(trace)
    finally:
        layouts = (each.layout.root() for each in _lists_in(sequence) if isinstance(each, Reference))
        resized = (trace.buffers.written_since((layout, LENGTH), clock) for layout in layouts)
        plan.revise(Decision.RESIZED, [site] if any(resized) else [])


def _is_heavy(cost: int, length: Value, item_at: Callable[[Value], Any]) -> bool:
    """Whether a body, such as one with a solver in it, is too large to copy, and one copy can serve every item."""
    if cost < _HEAVY_BODY or length.constant is None or length.constant < 2:
        return False
    return len({_outline(item_at(constant(at, INT))) for at in range(min(length.constant, _MOST_UNPACKED))}) == 1


def _outline(value: Any, depth: int = 0) -> object:
    if isinstance(value, tuple):
        return type(value), tuple(_outline(part, depth) for part in tuple.__iter__(value))
    if isinstance(value, Object) and depth < 3:
        return value.cls, tuple((key, _outline(value.fields[key], depth + 1)) for key in keys_of(value.fields))
    return as_scalar(value).dtype.kind.replace("i", "f") if is_number(value) else patterns.kind_of(value)


def _fits(trace: Trace, site: object, remaining: int) -> bool:
    return remaining <= 1 or trace.plan.costs.get(site, 0) * remaining <= _UNROLLING_BUDGET


def _while_in_range(trace: Trace, done: int, sequence: Any, position: Value, visit: Any) -> None:
    """Unroll a loop whose length is only bounded, as when a tuple is zipped with an array."""

    def turns(position: Value = position) -> None:
        while True:
            length, item_at = as_sequence(trace, sequence)
            flow.branch(
                trace, trace.builder.scalar("less", position, length), lambda: None, lambda: flow.escape(trace, done)
            )
            position = visit(position, item_at)
            if position.constant is None:
                trace.refuse("this loop moves its own iterator", "loop over a range of positions")

    flow.catch(trace, done, turns)


def _run_checking(trace: Trace, sequence: Any, cursor: Any, first: Value, body: Body, assigned: flow.Assigned) -> None:
    """For a loop that changes the length of its list, or moves its own iterator."""

    def step(_: Value) -> Value:
        position = indexing.as_index(trace, heap.read(trace, cursor, "position"))
        length, item_at = as_sequence(trace, sequence)

        def turn() -> None:
            heap.write(trace, cursor, "position", integer(trace.builder.add(position, ONE)))
            body(item_at(position))

        more = trace.builder.scalar("less", position, length)
        flow.branch(trace, more, turn, lambda: None)
        return more

    heap.write(trace, cursor, "position", integer(first))
    flow.loop(trace, constant(LARGEST_INT, INT), step, assigned)


def unpack(trace: Trace, value: Any) -> tuple[Any, ...]:
    """The items of something whose length has to be known while compiling."""
    if type(value) is tuple:
        return value
    if isinstance(value, Variant):
        items = flow.split(trace, value, lambda one: unpack(trace, one))
        if isinstance(items, Variant):
            trace.refuse("the length of this sequence differs between paths", "use a list, or give it one length")
        return tuple(items)
    sequence = take_sequence(trace, value)
    if sequence is None:
        sequence = containers.list_of(trace, value)
    length, item_at = as_sequence(trace, sequence)
    if isinstance(sequence, Reference):
        containers.try_to_keep_length(trace, sequence)
    count = specializing.known(trace, integer(length), "the length of this sequence", "use a list or an array")
    if count > _MOST_UNPACKED * 8:
        trace.refuse(f"a tuple of {count} items is too long to compile", "use a list or an array")
    return tuple(item_at(constant(position, INT)) for position in range(count))


def destructure(trace: Trace, value: Any, count: int, star: int | None) -> tuple[Any, ...]:
    """The values for `count` targets, of which the one at `star` takes a list."""
    if type(value) is tuple and len(value) == count and star is None:
        return value
    if isinstance(value, Variant):
        return tuple(flow.split(trace, value, lambda one: destructure(trace, one, count, star)))
    if isinstance(value, Opaque) and not columns.is_column(value):
        value = opaque.unpacked(trace, value, count if star is None else None)
    sequence = take_sequence(trace, value)
    sequence = containers.list_of(trace, value) if sequence is None else sequence
    builder, (length, item_at) = trace.builder, as_sequence(trace, sequence)
    needed = constant(count - (star is not None), INT)
    message = f"not enough values to unpack (expected {'' if star is None else 'at least '}{needed.constant}, got {{}})"
    failures.check(trace, builder.scalar("less_equal", needed, length), ValueError, message, length)
    if star is None:
        message = f"too many values to unpack (expected {count})"
        failures.check(trace, builder.scalar("less_equal", length, needed), ValueError, message)
        return tuple(item_at(constant(position, INT)) for position in range(count))
    after = count - 1 - star
    middle = containers.get_item(trace, containers.list_of(trace, sequence), slice(star, -after or None))
    ending = [item_at(builder.subtract(length, constant(back, INT))) for back in range(after, 0, -1)]
    return (*[item_at(constant(position, INT)) for position in range(star)], middle, *ending)
