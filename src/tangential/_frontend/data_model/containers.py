"""Lists, tuples and dicts. What the prelude does for any list is done here directly where positions are known."""

from __future__ import annotations

import collections
import functools
import operator
from typing import Any

import numpy as np

from tangential._frontend.data_model import dicts, iteration, objects, opaque, operators
from tangential._frontend.foreign import columns, foreign, records
from tangential._frontend.foreign.folding import evaluate_now, fold
from tangential._frontend.machine import arrays, failures, flow, heap, searches, specializing
from tangential._frontend.machine.new_containers import new_list
from tangential._frontend.numeric import conversion, indexing
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.values.compounds import Range, View
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.numbers import integer, is_number
from tangential._frontend.values.queries import is_dict, is_known, is_list, static_items, type_name, type_of
from tangential._frontend.values.stand_ins import Array, Object, Opaque, Reference, Scalar, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import INT, ONE, Value, constant
from tangential._library.python import prelude

LONGEST_STATIC = 32
_MOST_CHOICES = 8


def stored_length(trace: Trace, value: Any) -> Value:
    if isinstance(value, Reference):
        return heap.length(trace, value)
    items = value if isinstance(value, str | bytes) else static_items(value)
    assert items is not None
    return constant(len(items), INT)


@native(len)
def _len(trace: Trace, value: Any) -> Any:
    if (method := objects.special_method(trace, value, "__len__")) is not None:
        return method()
    if columns.is_column(value):
        value = columns.numbers_of(trace, value)
    if records.is_readable(trace, value):
        return trace.inputs.part_of(value, ".shape[0]", value.example.__len__)
    if isinstance(value, Opaque):
        return foreign.convert(trace, int, value, by=len)
    if isinstance(value, View):
        return trace.interpreter.call(len, value.parts)
    if is_dict(value):
        return len(dicts.entries(trace, value))
    if isinstance(value, Array | Range | tuple) or is_list(value):
        if isinstance(value, Array) and not value.ndim:
            failures.fail(trace, TypeError, "len() of unsized object")
        return integer(iteration.as_sequence(trace, value)[0])
    if not is_known(value):
        failures.fail(trace, TypeError, f"object of type '{type_name(value)}' has no len()")
    return evaluate_now(trace, len, (value,))


def length(trace: Trace, value: Any) -> Value:
    return indexing.as_index(trace, _len(trace, value))


def item_at(trace: Trace, sequence: Any, position: Value) -> Any:
    """The position is in range."""
    if isinstance(sequence, Reference):
        return heap.load(trace, sequence, ITEM, position)
    items = sequence if isinstance(sequence, str | bytes) else static_items(sequence)
    if not items or (position.constant or 0) >= len(items):
        raise Stopped
    if position.constant is not None:
        return items[position.constant]
    if is_spelled(items):
        letters, codes = _spelling(items)
        code = arrays.load(trace, trace.inputs.constant(codes, is_ours=True), [position]).value
        return searches.by_cases(trace, code, range(len(letters)), letters.__getitem__)
    are_numbers, is_long = all(map(is_number, items)), len(items) > _MOST_CHOICES
    if is_long and isinstance(sequence, Object) and (are_numbers or len(set(map(type_of, items))) == 1):
        _index_in_memory(trace, sequence)
    if searches.are_many_numbers(items):
        return searches.number_at(trace, position, items)
    if is_long and are_numbers and not isinstance(sequence, Object):
        trace.plan.decide(Decision.IN_MEMORY, trace.site("list"))
        return item_at(trace, new_list(trace, items), position)
    return searches.by_cases(trace, position, range(len(items)), items.__getitem__)


def is_spelled(items: Any) -> bool:
    """Whether it is a long string over a short alphabet, as a gene is, so that only each letter needs code."""
    return type(items) is str and len(items) > 32 and 2 * len(_spelling(items)[0]) < len(items)


@functools.lru_cache(16)
def _spelling(text: str) -> tuple[list[str], np.ndarray]:
    """Its alphabet, and the position there of each letter."""
    positions = {letter: position for position, letter in enumerate(dict.fromkeys(text))}
    return list(positions), np.array([positions[letter] for letter in text])


def _index_in_memory(trace: Trace, items: Object) -> None:
    """The data choose an item. That is quickest in memory, but there the list's length is no longer known."""
    if not trace.plan.has(Decision.SPECIALIZED, items.site):
        trace.plan.decide(Decision.INDEXED, items.site)
        trace.store.move_to_heap({items.site})


def try_to_keep_length(trace: Trace, items: Reference) -> None:
    """Trace again, if that may make the length of a list in memory known."""
    plan, site = trace.plan, items.layout.site
    if plan.has(Decision.INDEXED, site) and plan.revise(Decision.SPECIALIZED, [site]):
        plan.restart(released=site)
    specializing.try_to_keep_static(trace, items)


def _position(trace: Trace, sequence: Any, index: Any, template: str) -> Value:
    return indexing.wrap_index(
        trace, indexing.as_index(trace, index), iteration.as_sequence(trace, sequence)[0], template
    )


def _is_plain_slice(index: Any) -> bool:
    return type(index) is slice and index.step is None and {type(index.start), type(index.stop)} <= {int, type(None)}


def get_item(trace: Trace, owner: Any, index: Any) -> Any:
    if isinstance(owner, Array):
        return indexing.get_item(trace, owner, index)
    if type(owner) is tuple and (-len(owner) <= index < len(owner) if type(index) is int else _is_plain_slice(index)):
        return owner[index]
    if isinstance(owner, Variant) or isinstance(index, Variant):
        return flow.split_all(trace, (owner, index), lambda *both: get_item(trace, *both))
    if isinstance(owner, Opaque) and (item := records.item_of(trace, owner, index)) is not None:
        return item
    if (method := objects.special_method(trace, owner, "__getitem__")) is not None:
        return method(index)
    if isinstance(owner, Opaque):
        return opaque.subscript(trace, owner, index)
    if is_dict(owner):
        return dicts.entry(trace, owner, index)
    if isinstance(owner, tuple | Range) or is_list(owner) or (isinstance(owner, range | str) and not is_known(index)):
        return _stored_item(trace, owner, index)
    if isinstance(owner, Scalar) and not owner.weak:
        return indexing.get_item(trace, conversion.as_array(trace, owner), index)
    if is_known(owner) and is_known(index):
        return fold(trace, operator.getitem, (owner, index), {})
    failures.fail(trace, TypeError, f"'{type_name(owner)}' object is not subscriptable")


@native(list.__getitem__, tuple.__getitem__)
def _stored_item(trace: Trace, owner: Any, index: Any) -> Any:
    if not isinstance(index, slice):
        position = _position(trace, owner, index, f"{type_name(owner)} index out of range")
        return iteration.as_sequence(trace, owner)[1](position)
    if isinstance(owner, tuple | str):
        part = specializing.known(trace, index, "a slice of a tuple", "use a list or an array")
        return evaluate_now(trace, operator.getitem, (static_items(owner) or owner[:], part))
    if isinstance(owner, Object) and is_known(index):
        return new_list(trace, evaluate_now(trace, operator.getitem, (owner.fields, index)))
    start, step, count = map(integer, indexing.slice_bounds(trace, index, iteration.as_sequence(trace, owner)[0]))
    return trace.interpreter.call(
        prelude.sliced if is_list(owner) else prelude.sliced_range, (owner, start, step, count)
    )


def set_item(trace: Trace, owner: Any, index: Any, value: Any) -> None:
    if isinstance(owner, Array):
        indexing.set_item(trace, owner, index, value)
    elif isinstance(owner, Variant) or isinstance(index, Variant):
        flow.split_all(trace, (owner, index), lambda *both: set_item(trace, *both, value))  # type: ignore[call-arg]
    elif (method := objects.special_method(trace, owner, "__setitem__")) is not None:
        method(index, value)
    elif isinstance(owner, Opaque):
        opaque.mutate(trace, operator.setitem, owner, index, value)
    elif is_dict(owner):
        dicts.store(trace, owner, index, value)
    elif not is_list(owner):
        failures.fail(trace, TypeError, f"'{type_name(owner)}' object does not support item assignment")
    elif isinstance(index, slice):
        _splice(trace, owner, index, list_of(trace, value))
    else:
        position = _position(trace, owner, index, "list assignment index out of range")
        if isinstance(owner, Reference):
            heap.store(trace, owner, ITEM, value, position)
        elif position.constant is None:
            _index_in_memory(trace, owner)
            searches.by_cases(trace, position, range(len(owner.fields)), lambda at: set_item(trace, owner, at, value))
        else:
            trace.store.write(owner)[position.constant] = value


def _splice(trace: Trace, owner: Any, part: slice, items: Any) -> None:
    """Replace a slice of a list, or delete it if `items` is None."""
    if isinstance(owner, Object) and is_known(part) and not isinstance(items, Reference):
        function, rest = (operator.delitem, ()) if items is None else (operator.setitem, (items.fields,))
        evaluate_now(trace, function, (trace.store.write(owner), part, *rest))
    else:
        bounds = map(integer, indexing.slice_bounds(trace, part, stored_length(trace, owner)))
        trace.interpreter.call(prelude.splice, (owner, *bounds, items))


def delete_item(trace: Trace, owner: Any, index: Any) -> None:
    if isinstance(owner, Variant):
        flow.split(trace, owner, lambda one: delete_item(trace, one, index))
    elif (method := objects.special_method(trace, owner, "__delitem__")) is not None:
        method(index)
    elif isinstance(owner, Opaque):
        opaque.mutate(trace, operator.delitem, owner, index)
    elif is_dict(owner) and issubclass(owner.cls, collections.Counter):
        trace.interpreter.call(dict.pop, (owner, index, None))
    elif is_dict(owner):
        dicts.delete(trace, owner, index)
    elif not is_list(owner):
        failures.fail(trace, TypeError, f"'{type_name(owner)}' object does not support item deletion")
    elif isinstance(index, slice):
        _splice(trace, owner, index, None)
    else:
        _pop(trace, owner, index)


# Lists.


@native(prelude.growing)
def _growing(trace: Trace) -> Any:
    trace.plan.decide(Decision.IN_MEMORY, trace.site("list"))
    return new_list(trace, ())


@native(prelude.require_order)
def _require_order(trace: Trace, is_ordered: Any) -> None:
    message = "a NaN is being sorted, which leaves the other numbers in an order that depends on the algorithm"
    refusal = trace.error("unsupported", message, "leave the NaNs out, or use np.sort, which puts them last")
    failures.refuse_unless(trace, operators.truth(trace, is_ordered), refusal)


@native(list.append)
def append(trace: Trace, owner: Any, item: Any) -> None:
    if isinstance(owner, Object):
        trace.store.write(owner).append(item)
        return
    loops = {site: limit for site, limit, body in trace.here.rolled if not body.contains(owner.pointer)}
    trace.store.filled_by.setdefault(owner.layout.site, {}).update(loops)
    heap.append(trace, owner, item)


@native(list.__init__)
def _initialize(trace: Trace, owner: Any, iterable: Any = ()) -> None:
    _truncate(trace, owner)
    extend(trace, owner, iterable)


@native(list.extend)
def extend(trace: Trace, owner: Any, iterable: Any) -> None:
    if isinstance(iterable, Reference) and is_list(iterable):
        iterable = iteration.Composite(_first_items, iterable, integer(heap.length(trace, iterable)))
    elif isinstance(iterable, Object) and is_list(iterable):
        iterable = tuple(iterable.fields)
    if isinstance(owner, Object) and type(iterable) is tuple:
        trace.store.write(owner).extend(iterable)
    else:
        iteration.iterate(trace, iterable, lambda item: append(trace, owner, item))


def _first_items(trace: Trace, items: Reference, count: Any) -> iteration.Items:
    """So that a list can be extended by itself."""
    return indexing.as_index(trace, count), lambda position: item_at(trace, items, position)


@native(list, list.copy)
def list_of(trace: Trace, iterable: Any = (), cls: type = list) -> Any:
    result = new_list(trace, (), cls)
    extend(trace, result, iterable)
    return result


@native(list.pop)
def _pop(trace: Trace, owner: Any, index: Any = -1) -> Any:
    position = _position(trace, owner, index, "pop index out of range")
    item = item_at(trace, owner, position)
    if isinstance(owner, Reference) and index == -1:
        heap.shorten(trace, owner, position)
    elif isinstance(owner, Reference) or position.constant is None:
        trace.interpreter.call(prelude.close_gap, (owner, integer(position)))
    else:
        _splice(trace, owner, slice(integer(position), integer(trace.builder.add(position, ONE))), None)
    return item


@native(list.insert)
def _insert(trace: Trace, owner: Any, index: Any, item: Any) -> None:
    _splice(trace, owner, slice(index, index), new_list(trace, (item,)))


@native(list.clear, prelude.truncate)
def _truncate(trace: Trace, owner: Any, count: Any = 0) -> None:
    if isinstance(owner, Reference):
        heap.shorten(trace, owner, indexing.as_index(trace, count))
    elif is_known(count):
        del trace.store.write(owner)[count:]
    else:
        trace.store.move_to_heap({owner.site})


@native(tuple)
def _tuple(trace: Trace, iterable: Any = ()) -> Any:
    if type(iterable) is tuple or type_of(iterable) is prelude.Row:
        return iterable
    sequence = iteration.take_sequence(trace, iterable)
    sequence = list_of(trace, iterable) if sequence is None else sequence
    if has_short_length(trace, sequence):
        return iteration.unpack(trace, sequence)
    return list_of(trace, sequence, prelude.Row)


def has_short_length(trace: Trace, sequence: Any) -> bool:
    """Whether the items can be separate values. If specializing would make them so, the function is traced again."""
    if isinstance(sequence, Reference):
        specializing.try_to_keep_static(trace, sequence, LONGEST_STATIC)
        return False
    count = iteration.as_sequence(trace, sequence)[0]
    specializing.try_to_know(trace, count, longest=LONGEST_STATIC)
    return count.constant is not None and (count.constant <= LONGEST_STATIC or iteration.is_structural(sequence))


def operate(trace: Trace, name: str, left: Any, right: Any) -> Any:
    """An operator on containers, or NotImplemented."""
    both_lists, both_tuples = is_list(left) and is_list(right), isinstance(left, tuple) and isinstance(right, tuple)
    if name == "add" and both_tuples:
        return tuple.__add__(left, right)
    if name == "add" and both_lists:
        result = list_of(trace, left)
        extend(trace, result, right)
        return result
    if name == "mul" and is_number(left):
        left, right = right, left
    if name == "mul" and is_number(right) and (isinstance(left, tuple) or is_list(left)):
        count = integer(indexing.as_index(trace, right))
        if isinstance(left, tuple):
            return tuple.__mul__(left, specializing.known(trace, count, "the length of a tuple", "use a list"))
        if isinstance(left, Object) and is_known(count) and count * len(left.fields) <= LONGEST_STATIC:
            return new_list(trace, left.fields * count)
        return trace.interpreter.call(prelude.repeated, (left, count))
    if name in ("eq", "ne", "lt", "le", "gt", "ge") and (both_lists or both_tuples):
        if both_tuples and is_known(left) and is_known(right):
            return evaluate_now(trace, getattr(operator, name), (tuple(left), tuple(right)))
        return trace.interpreter.call(prelude.compare_sequences, (getattr(operator, name), left, right))
    return dicts.operate(trace, name, left, right)
