"""Dicts. Their keys are known while compiling; one whose keys turn out to depend on the data becomes a `Table`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tangential._frontend.data_model import containers, identities, iteration, objects, opaque, operators
from tangential._frontend.foreign import texts
from tangential._frontend.machine import failures, flow, heap, patterns, searches, specializing
from tangential._frontend.machine.new_containers import TABLES, new_dict, require_order, try_as_table
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Raised, View
from tangential._frontend.values.numbers import as_scalar, boolean, is_mixed, is_number
from tangential._frontend.values.queries import is_dict, is_instance, is_known, is_list, type_name, type_of
from tangential._frontend.values.stand_ins import FACTORY, UNBOUND, Array, Marker, Object, Scalar, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import FALSE, INT, ZERO, Value, constant
from tangential._library.python import mappings, prelude, tables
from tangential._source.origins import is_foreign, owner_of

UNPACKED = Marker("unpacked")  # in place of the key, for a mapping after `**`
_MOST_COMPARED, _MOST_NAMED = 16, 1024
_INTS = int, np.int64, np.int32
_SET_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "sub", "xor")


def _method(name: str) -> Callable[[Any], Any]:
    """Registers the method of `dict` and `OrderedDict`. As in `dict.get(d, key)`, it may be handed a table."""

    def register(handler: Any) -> Any:
        def dispatch(trace: Trace, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if is_dict(owner):
                return handler(trace, owner, *arguments, **keywords)
            return trace.interpreter.call(objects.get_attribute(trace, owner, name), arguments, keywords)

        native(getattr(dict, name), getattr(collections.OrderedDict, name))(dispatch)
        return handler

    return register


def from_pairs(trace: Trace, pairs: list[tuple[Any, Any]], cls: type = dict) -> Any:
    if all(is_known(key) and key is not UNPACKED for key, _ in pairs):
        return new_dict(trace, dict(pairs), cls)
    result = new_dict(trace, {}, cls)
    for key, value in pairs:
        if key is UNPACKED:
            update(trace, result, value)
        else:
            containers.set_item(trace, result, key, value)
    return result


@_method("__setitem__")
def store(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    key = trace.inputs.as_key(key)
    if not is_known(key) and getattr(key, "source", None) is None:
        try_as_table(trace, heap.site_of(owner))
    heap.write(trace, owner, as_key(trace, key), value)


@_method("__delitem__")
def delete(trace: Trace, owner: Any, key: Any) -> None:
    _lookup(trace, owner, key, lambda: failures.throw(trace, Raised((KeyError, None), key)))
    store(trace, owner, key, UNBOUND)


def as_key(trace: Trace, key: Any) -> Any:
    key = iteration.unpack(trace, key) if type_of(key) is prelude.Row else key
    if is_list(key) or isinstance(key, Array):
        failures.fail(trace, TypeError, f"unhashable type: '{type_name(key)}'")
    return specializing.known(trace, key, "the key of a dict", "use a list or an array for computed keys")


def entries(trace: Trace, owner: Any) -> dict[Any, Any]:
    if issubclass(type_of(owner) or object, tables.Table):
        message = "the keys of this dict, or their order, depend on the data, so they cannot be listed here"
        trace.refuse(message, "give it all its keys from the start")
    if not is_dict(owner):
        trace.refuse(f"a dict is needed here, and this is {type_name(owner)}", "pass a dict with fixed keys")
    found = {}
    for key in heap.names(owner):
        value = heap.read(trace, owner, key)
        value = flow.narrowed(trace, value) if isinstance(value, Variant) else value
        if value is not UNBOUND and patterns.may_be_unbound(value):
            try_as_table(trace, heap.site_of(owner))
            message = f"whether this dict has the key {key!r} depends on the data, so its keys cannot be listed"
            trace.refuse(message, "give it all its keys from the start")
        if value is not UNBOUND and key is not FACTORY:
            found[key] = value
    return found


def ordered_entries(trace: Trace, owner: Any) -> dict[Any, Any]:
    require_order(trace, owner)
    return entries(trace, owner)


def _takes_any_text(trace: Trace, owner: Any) -> bool:
    """Whether a string that the data choose can pick an entry: each needs code, and the results have to be alike."""
    names = heap.names(owner)
    if len(names) > _MOST_NAMED or not all(type(name) is str for name in names):
        return False
    values = [heap.read(trace, owner, name) for name in names]
    return all(map(is_number, values)) or (len(set(map(type_of, values))) == 1 and not any(map(callable, values)))


def _by_number(trace: Trace, owner: Any, number: Value, numbers: list[int], otherwise: Callable[[], Any]) -> Any:
    """`numbers` stand for the dict's keys, in their order."""
    rows = sorted(zip(numbers, heap.names(owner), strict=True))
    position = searches.position_among(trace, number, [row[0] for row in rows])

    def found() -> Any:
        values = [heap.read(trace, owner, name) for _, name in rows] if isinstance(owner, Object) else []
        if searches.are_many_numbers(values):
            return searches.number_at(trace, position, values)
        return searches.by_cases(trace, position, range(len(rows)), entry_at)

    def entry_at(position: int) -> Any:
        return _lookup(trace, owner, rows[position][1], otherwise)

    is_found = trace.builder.scalar("less_equal", ZERO, position) if rows else FALSE
    return flow.branch(trace, is_found, found, otherwise)


def _as_number(trace: Trace, owner: Any, key: Any) -> tuple[Value, list[int]] | None:
    """The key and those of the dict, if they are all ints, or all tuples of as many."""
    given = key, *heap.names(owner)
    parts, *rows = (tuple(each) if isinstance(each, tuple) else (each,) for each in given)
    if len(rows) <= _MOST_COMPARED or len({isinstance(each, tuple) and len(each) + 1 for each in given}) > 1:
        return None
    if not all(type_of(each) in _INTS and not is_mixed(each) for row in (parts, *rows) for each in row):
        return None
    return searches.numbered(trace, [as_scalar(part).value for part in parts], [tuple(map(int, row)) for row in rows])


def _lookup(trace: Trace, owner: Any, key: Any, otherwise: Any) -> Any:
    key = trace.inputs.as_key(key)
    if texts.is_chosen(key):
        if heap.site_of(owner) not in trace.inputs.possible_tables and _takes_any_text(trace, owner):
            numbers = [texts.number_of(trace, name).constant for name in heap.names(owner)]
            return _by_number(trace, owner, texts.number_of(trace, key), numbers, otherwise)
        try_as_table(trace, heap.site_of(owner))
    if is_instance(key) and not is_list(key) and not is_dict(key):
        try_as_table(trace, heap.site_of(owner))
    if isinstance(key, Scalar | tuple) and not is_known(key):
        if FACTORY in heap.names(owner) or len(heap.names(owner)) > _MOST_COMPARED:
            try_as_table(trace, heap.site_of(owner))
    else:
        return flow.defined(trace, heap.read(trace, owner, as_key(trace, key)), otherwise)
    if numbered := _as_number(trace, owner, key):
        return _by_number(trace, owner, *numbered, otherwise)
    candidates = [
        name for name in heap.names(owner) if name is not FACTORY and isinstance(name, tuple) == isinstance(key, tuple)
    ]

    found, mark = trace.store.new_target(), len(trace.store.pending)

    def take(name: Any) -> None:
        flow.escape(trace, found, _lookup(trace, owner, name, otherwise))

    def search() -> Any:
        for name in candidates:
            # A float32 equals the nearby floats, but hashes apart from them.
            exact = np.float64(name) if isinstance(name, float | np.floating) else trace.inputs.constant(name)
            is_it = operators.truth(trace, operators.binary(trace, "eq", key, exact))
            flow.branch(trace, is_it, functools.partial(take, name), lambda: None)
            flow.flatten(trace, mark)
        return otherwise()

    return flow.catch(trace, found, search)


@_method("__getitem__")
def entry(trace: Trace, owner: Any, key: Any) -> Any:
    def missing() -> Any:
        if (method := objects.special_method(trace, owner, "__missing__")) is not None:
            return method(key)
        if issubclass(owner.cls, collections.Counter):
            return 0
        if (factory := heap.read(trace, owner, FACTORY)) is UNBOUND or factory is None:
            failures.throw(trace, Raised((KeyError, None), key))
        value = trace.interpreter.call(factory, ())
        store(trace, owner, key, value)
        return value

    if owner.cls is not dict or failures.handler_for(trace, KeyError):
        identities.refuse_cache_key(trace, owner, key)
    return _lookup(trace, owner, key, missing)


@_method("get")
def _get(trace: Trace, owner: Any, key: Any, default: Any = None) -> Any:
    identities.refuse_cache_key(trace, owner, key)
    return _lookup(trace, owner, key, lambda: default)


@_method("__contains__")
def has_key(trace: Trace, owner: Any, key: Any) -> Any:
    if not is_known(key):
        return operators.contains(trace, View("keys", owner), key)
    return boolean(trace.builder.invert(identities.is_identical(trace, heap.read(trace, owner, key), UNBOUND)))


def _fill(trace: Trace, assign: Callable[..., None], owner: Any, other: Any, more: dict[str, Any]) -> None:
    def add(pair: Any) -> None:
        assign(trace, owner, *iteration.destructure(trace, pair, 2, None))

    if is_dict(other):
        other = tuple(ordered_entries(trace, other).items())
    elif not isinstance(other, tuple):
        other = trace.interpreter.call(mappings.pairs_of, (other,))
    iteration.iterate(trace, other, add)
    iteration.iterate(trace, tuple(more.items()), add)


@native(dict.__init__, dict.update)
def update(trace: Trace, owner: Any, other: Any = (), /, **more: Any) -> None:
    _fill(trace, store if is_dict(owner) else containers.set_item, owner, other, more)


@native(collections.OrderedDict.update)
def _update_by_subscript(trace: Trace, owner: Any, other: Any = (), /, **more: Any) -> None:
    _fill(trace, containers.set_item, owner, other, more)


def dict_of(trace: Trace, cls: type, other: Any = (), /, **more: Any) -> Any:
    if is_dict(other) or other == ():
        return new_dict(trace, (ordered_entries(trace, other) if is_dict(other) else {}) | more, cls)
    result = new_dict(trace, {}, cls)
    update(trace, result, other, **more)
    return result


@native(dict)
def _dict(trace: Trace, other: Any = (), /, **more: Any) -> Any:
    return dict_of(trace, dict, other, **more)


@native(collections.OrderedDict)
def _ordered_dict(trace: Trace, other: Any = (), /, **more: Any) -> Any:
    return dict_of(trace, collections.OrderedDict, other, **more)


@native(collections.defaultdict)
def _defaultdict(trace: Trace, factory: Any = None, other: Any = (), /, **more: Any) -> Any:
    result = new_dict(trace, {FACTORY: factory}, collections.defaultdict)
    update(trace, result, other, **more)
    return result


def copied_fields(trace: Trace, owner: Any) -> dict[Any, Any]:
    """The entries, even those that may be absent, and the factory."""
    require_order(trace, owner)
    return {key: heap.read(trace, owner, key) for key in heap.names(owner)}


@native(dict.copy)
def _plain_copy(trace: Trace, owner: Any) -> Any:
    if not is_dict(owner):
        return dict_of(trace, dict, owner)
    return new_dict(trace, {key: value for key, value in copied_fields(trace, owner).items() if key is not FACTORY})


@native(collections.OrderedDict.copy, collections.defaultdict.copy)
def _copy(trace: Trace, owner: Any) -> Any:
    if not is_dict(owner):
        return trace.interpreter.call(objects.get_attribute(trace, owner, "copy"), ())
    return new_dict(trace, copied_fields(trace, owner), owner.cls)


@_method("clear")
def _clear(trace: Trace, owner: Any) -> None:
    for key in heap.names(owner):
        if key is not FACTORY:
            heap.write(trace, owner, key, UNBOUND)


# Operators.


def is_foreign_method(owner: Any, name: str) -> bool:
    """Whether a foreign subclass, such as `Counter`, gives the method a meaning of its own."""
    cls = owner_of(owner.cls, name) if is_dict(owner) else None
    return cls is not None and cls is not object and cls not in TABLES and is_foreign(cls.__module__)


def _is_set_view(value: Any) -> bool:
    return isinstance(value, View) and value.label != "values"


def operate(trace: Trace, name: str, left: Any, right: Any) -> Any:
    """An operator on dicts or their views, or NotImplemented."""
    if name in _SET_OPERATORS and (_is_set_view(left) or _is_set_view(right)):
        sides = [trace.interpreter.call(mappings.ViewAsSet, (x,)) if _is_set_view(x) else x for x in (left, right)]
        return operators.binary(trace, name, *sides)
    if not (is_dict(left) and is_dict(right)):
        return NotImplemented
    if is_foreign_method(left, f"__{name}__") and is_foreign_method(right, f"__{name}__"):
        return opaque.operate(trace, name, left, right)
    if name == "or":
        model = right if left.cls is dict or is_foreign_method(left, "__or__") else left
        fields = {FACTORY: heap.read(trace, model, FACTORY)} if issubclass(model.cls, collections.defaultdict) else {}
        cls = model.cls if fields or issubclass(model.cls, collections.OrderedDict) else dict
        return new_dict(trace, fields | ordered_entries(trace, left) | ordered_entries(trace, right), cls)
    if name not in ("eq", "ne"):
        return NotImplemented
    is_ordered = all(issubclass(side.cls, collections.OrderedDict) for side in (left, right))
    these, those = ((ordered_entries if is_ordered else entries)(trace, side) for side in (left, right))
    if these.keys() != those.keys() or (is_ordered and list(these) != list(those)):
        return name == "ne"
    return containers.operate(trace, name, tuple(these.values()), tuple(those[key] for key in these))


# Views.


@dataclass(frozen=True)
class _Listing:
    """The values or items of a dict. Each is read when a loop reaches it, as an earlier turn may have changed it."""

    keys: tuple[Any, ...]
    with_keys: bool
    is_structural: bool

    def __call__(self, trace: Trace, owner: Any) -> iteration.Items:
        def removed() -> None:
            failures.fail(trace, RuntimeError, "dictionary changed size during iteration")

        def item(key: Any) -> Any:
            value = flow.defined(trace, heap.read(trace, owner, key), removed)
            return (trace.inputs.key(key), value) if self.with_keys else value

        def item_at(position: Value) -> Any:
            if position.constant is not None and position.constant < len(self.keys):
                return item(self.keys[position.constant])
            return containers.item_at(trace, tuple(map(item, self.keys)), position)

        return constant(len(self.keys), INT), item_at


def viewed(trace: Trace, view: View) -> Any:
    """The view as a sequence."""
    if isinstance(view.parts[0], Variant):
        return flow.split(trace, view.parts[0], lambda one: viewed(trace, View(view.label, one)))
    if (site := heap.site_of(view.parts[0])) in trace.inputs.possible_tables:
        try_as_table(trace, site)
    found = ordered_entries(trace, view.parts[0])
    if view.label == "keys":
        return trace.inputs.key(tuple(found))
    is_structural = iteration.is_structural(tuple(getattr(found, view.label)()))
    return iteration.Composite(_Listing(tuple(found), view.label == "items", is_structural), view.parts[0])


for _name in ("keys", "values", "items"):
    _method(_name)(lambda trace, owner, *, _name=_name: View(_name, owner))
