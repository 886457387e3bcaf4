"""The builtins that make and advance iterators."""

from __future__ import annotations

import itertools
from types import GeneratorType
from typing import Any

from tangential._frontend.data_model import containers, iteration, objects
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import failures, flow, heap
from tangential._frontend.numeric import indexing
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Raised, Range
from tangential._frontend.values.numbers import integer
from tangential._frontend.values.queries import is_cursor, is_iterator, is_list, type_name, type_of
from tangential._frontend.values.stand_ins import UNBOUND, Opaque, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import INT, ONE, ZERO, Value, constant
from tangential._library.python import itertools_module, prelude


@native(range)
def _range(trace: Trace, *bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        failures.fail(trace, TypeError, f"range expected 1 to 3 arguments, got {len(bounds)}")
    values = [indexing.as_index(trace, bound) for bound in bounds]
    start, stop, step = (ZERO, values[0], ONE) if len(values) == 1 else (*values, ONE)[:3]
    failures.check(trace, trace.builder.scalar("not_equal", step, ZERO), ValueError, "range() arg 3 must not be zero")
    parts = [integer(value) for value in (start, stop, step)]
    return range(*parts) if all(type(part) is int for part in parts) else Range(None, *parts)


def _zipped(trace: Trace, *sequences: Any) -> iteration.Items:
    lengths, getters = zip(*[iteration.as_sequence(trace, sequence) for sequence in sequences], strict=True)
    shortest = lengths[0]
    for length in lengths[1:]:
        shortest = trace.builder.scalar("minimum", shortest, length)
    return shortest, lambda position: tuple(item_at(position) for item_at in getters)


@native(zip)
def _zip(trace: Trace, *iterables: Any, strict: Any = False) -> Any:
    if any(isinstance(iterable, Variant) for iterable in iterables):
        return flow.split_all(trace, iterables, lambda *plain: _zip(trace, *plain, strict=strict))
    if len(set(map(id, filter(is_iterator, iterables)))) < len(list(filter(is_iterator, iterables))):
        return trace.interpreter.call(prelude.zip_in_step, (iterables, strict))
    given, iterables = iterables, tuple(iteration.as_iterable(trace, iterable) for iterable in iterables)
    is_lazy = [isinstance(each, Variant) or iteration.is_generator(each) for each in iterables]
    if sum(is_lazy) > 1 or (any(is_lazy) and len(is_lazy) > 2 and strict is not False):
        return trace.interpreter.call(prelude.zip_in_step, (given, strict))
    sequences = [iteration.take_sequence(trace, iterable) for iterable in iterables]
    lazy = [position for position, sequence in enumerate(sequences) if sequence is None]
    if lazy:
        sides = sequences[: lazy[0]], sequences[lazy[0] + 1 :]
        before, after = (iteration.Composite(_zipped, *side) if side else None for side in sides)
        return trace.interpreter.call(prelude.zip_generator, (before, iterables[lazy[0]], after, strict))
    rows = iteration.Composite(_zipped, *sequences) if sequences else ()
    if strict is not False and len({iteration.as_sequence(trace, sequence)[0] for sequence in sequences}) > 1:
        return trace.interpreter.call(prelude.zip_strictly, (rows, tuple(sequences), strict))
    return iteration.new_cursor(trace, rows)


@native(prelude.stored_length)
def _stored_length(trace: Trace, sequence: Any) -> Any:
    return integer(iteration.as_sequence(trace, sequence)[0])


def _counted(trace: Trace, start: Any, step: Any) -> iteration.Items:
    return constant(2**62, INT), lambda position: trace.interpreter.call(
        prelude.nth_count, (start, step, integer(position))
    )


def _counting(start: Any, step: Any) -> iteration.Composite:
    return iteration.Composite(_counted, start, step)


def _enumerated(trace: Trace, sequence: Any, start: Any) -> iteration.Items:
    (length, item_at), first = iteration.as_sequence(trace, sequence), indexing.as_index(trace, start)
    return length, lambda position: (integer(trace.builder.add(first, position)), item_at(position))


@native(enumerate)
def _enumerate(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    if (
        not isinstance(iterable, Variant)
        and (sequence := iteration.take_sequence(trace, iterable := iteration.as_iterable(trace, iterable))) is not None
    ):
        return iteration.new_cursor(trace, iteration.Composite(_enumerated, sequence, start))
    return trace.interpreter.call(prelude.enumerate_generator, (iterable, start))


def _backwards(trace: Trace, sequence: Any, count: Any) -> iteration.Items:
    builder, length, item_at = trace.builder, indexing.as_index(trace, count), iteration.as_sequence(trace, sequence)[1]

    def item(position: Value) -> Any:
        position = builder.subtract(builder.subtract(length, ONE), position)
        return containers.get_item(trace, sequence, integer(position)) if is_list(sequence) else item_at(position)

    return length, item


@native(reversed)
def _reversed(trace: Trace, value: Any) -> Any:
    if isinstance(value, Variant):
        return flow.split(trace, value, lambda one: _reversed(trace, one))
    if (method := objects.special_method(trace, value, "__reversed__")) is not None:
        return method()
    if is_cursor(value) or iteration.is_generator(value):
        failures.fail(trace, TypeError, "an iterator is not reversible")
    sequence = iteration.take_sequence(trace, value)
    sequence = containers.list_of(trace, value) if sequence is None else sequence
    return iteration.new_cursor(
        trace, iteration.Composite(_backwards, sequence, integer(iteration.as_sequence(trace, sequence)[0]))
    )


@native(iter)
def _iter(trace: Trace, value: Any) -> Any:
    def start(one: Any) -> Any:
        if objects.special_method(trace, one, "__next__") is not None:
            return trace.interpreter.call(objects.get_attribute(trace, one, "__iter__"), ())
        one = iteration.as_iterable(trace, one)
        return one if is_cursor(one) or iteration.is_generator(one) else iteration.new_cursor(trace, one)

    return flow.split(trace, value, start)


@native(next)
def _next(trace: Trace, iterator: Any, default: Any = UNBOUND) -> Any:
    if isinstance(iterator, Opaque):
        return foreign.call(trace, next, (iterator,) if default is UNBOUND else (iterator, default), {})
    if (method := objects.special_method(trace, iterator, "__next__")) is not None and not is_cursor(iterator):
        return method() if default is UNBOUND else trace.interpreter.call(prelude.next_or, (iterator, default))

    def exhausted() -> Any:
        return failures.throw(trace, Raised((StopIteration, None))) if default is UNBOUND else default

    if is_cursor(iterator):
        sequence, start = iteration.cursor_fields(trace, iterator)
        position = indexing.as_index(trace, start)

        def advance(one: Any) -> Any:
            length, item_at = iteration.as_sequence(trace, one)

            def take() -> Any:
                heap.write(trace, iterator, "position", integer(trace.builder.add(position, ONE)))
                return item_at(position)

            def stop() -> Any:
                iteration.exhaust(trace, iterator, one)
                return exhausted()

            return flow.branch(trace, trace.builder.invert(trace.builder.scalar("less", position, length)), stop, take)

        return flow.split(trace, sequence, advance)
    if type_of(iterator) is not GeneratorType:
        failures.fail(trace, TypeError, f"'{type_name(iterator)}' object is not an iterator")
    found = trace.store.new_target()

    def first() -> Any:
        iteration.iterate(trace, iterator, lambda item: flow.escape(trace, found, item))
        return exhausted()

    return flow.catch(trace, found, first)


@native(itertools.count)
def _count(trace: Trace, start: Any = 0, step: Any = 1) -> Any:
    if type_of(start) is not int or type_of(step) is not int:
        return trace.interpreter.call(itertools_module.counted_up, (start, step))
    return iteration.new_cursor(trace, _counting(start, step))


@native(itertools.repeat)
def _repeat(trace: Trace, item: Any, times: Any = None) -> Any:
    sequence = _counting(item, None)
    if times is None:
        return iteration.new_cursor(trace, sequence)
    return trace.interpreter.call(prelude.first_of_each, (sequence, times))
