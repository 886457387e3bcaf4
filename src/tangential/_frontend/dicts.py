"""Dicts. Their keys are known while compiling; one whose keys turn out to depend on the data becomes a `Table`."""

from __future__ import annotations

import collections
import functools
from typing import Any

from tangential._frontend import (
    calls,
    containers,
    failures,
    flow,
    frames,
    heap,
    iteration,
    objects,
    operators,
    patterns,
    prelude,
    specializing,
    tables,
)
from tangential._frontend.natives import native
from tangential._frontend.tracing import Restart, Trace
from tangential._frontend.values import (
    UNBOUND,
    Array,
    Compound,
    Marker,
    Raised,
    Scalar,
    Variant,
    boolean,
    is_dict,
    is_known,
    is_list,
    type_name,
    type_of,
)

FACTORY = Marker("factory")  # the key under which a defaultdict keeps its factory
_MOST_COMPARED = 16


def new_dict(trace: Trace, fields: dict[Any, Any], cls: type = dict) -> Any:
    site = trace.site("dict")
    if site not in trace.hints.tables or cls not in (dict, collections.defaultdict):
        return heap.new(trace, cls, fields, site)
    pairs = tuple(pair for pair in fields.items() if pair[0] is not FACTORY)
    return calls.call(trace, tables.Table, (pairs, fields.get(FACTORY)))


def _try_as_table(trace: Trace, owner: Any) -> None:
    """Trace again, if the dict is one that compiled code makes."""
    site = heap.site_of(owner)
    if isinstance(site, tuple) and site[-1] == "dict" and site not in trace.hints.tables:
        trace.hints.tables.add(site)
        trace.hints.layouts.clear()
        raise Restart


def from_pairs(trace: Trace, pairs: list[tuple[Any, Any]], cls: type = dict) -> Any:
    if all(is_known(key) for key, _ in pairs):
        return new_dict(trace, dict(pairs), cls)
    result = new_dict(trace, {}, cls)
    for key, value in pairs:
        containers.set_item(trace, result, key, value)
    return result


def store(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    if not is_known(key) and getattr(key, "source", None) is None:
        _try_as_table(trace, owner)
    heap.write(trace, owner, as_key(trace, key), value)


def as_key(trace: Trace, key: Any) -> Any:
    key = iteration.unpack(trace, key) if type_of(key) is prelude.Row else key
    if is_list(key) or isinstance(key, Array):
        failures.fail(trace, TypeError, f"unhashable type: '{type_name(key)}'")
    return specializing.known(trace, key, "the key of a dict", "use a list or an array for computed keys")


def entries(trace: Trace, owner: Any) -> dict[Any, Any]:
    if not is_dict(owner):
        trace.refuse(f"a dict is needed here, and this is {type_name(owner)}", "pass a dict with fixed keys")
    found = {}
    for key in heap.names(owner):
        value = heap.read(trace, owner, key)
        value = flow.narrowed(trace, value) if isinstance(value, Variant) else value
        if value is not UNBOUND and patterns.may_be_unbound(value):
            _try_as_table(trace, owner)
            message = f"whether this dict has the key {key!r} depends on the data, so its keys cannot be listed"
            trace.refuse(message, "give it all its keys from the start")
        if value is not UNBOUND and key is not FACTORY:
            found[key] = value
    return found


def _lookup(trace: Trace, owner: Any, key: Any, otherwise: Any) -> Any:
    if isinstance(key, Scalar | tuple) and not is_known(key):
        if FACTORY in heap.names(owner) or len(heap.names(owner)) > _MOST_COMPARED:
            _try_as_table(trace, owner)
    else:
        return frames.defined(trace, heap.read(trace, owner, as_key(trace, key)), otherwise)
    candidates = [
        name for name in heap.names(owner) if name is not FACTORY and isinstance(name, tuple) == isinstance(key, tuple)
    ]

    found, mark = flow.new_target(trace), len(trace.pending)

    def take(name: Any) -> None:
        flow.escape(trace, found, _lookup(trace, owner, name, otherwise))

    def search() -> Any:
        for name in candidates:
            is_it = operators.truth(trace, operators.binary(trace, "eq", key, name))
            flow.branch(trace, is_it, functools.partial(take, name), lambda: None)
            flow.flatten(trace, mark)
        return otherwise()

    return flow.catch(trace, found, search)


@native(dict.__getitem__)
def entry(trace: Trace, owner: Any, key: Any) -> Any:
    def missing() -> Any:
        if (method := objects.special_method(trace, owner, "__missing__")) is not None:
            return method(key)
        if issubclass(owner.cls, collections.Counter):
            return 0
        if (factory := heap.read(trace, owner, FACTORY)) is UNBOUND or factory is None:
            failures.throw(trace, Raised((KeyError, None), key))
        value = calls.call(trace, factory, ())
        store(trace, owner, key, value)
        return value

    return _lookup(trace, owner, key, missing)


@native(dict.get)
def _get(trace: Trace, owner: Any, key: Any, default: Any = None) -> Any:
    return _lookup(trace, owner, key, lambda: default)


def has_key(trace: Trace, owner: Any, key: Any) -> Any:
    return boolean(trace.builder.invert(operators.is_identical(trace, heap.read(trace, owner, key), UNBOUND)))


@native(dict.__init__, dict.update, collections.OrderedDict.update)
def update(trace: Trace, owner: Any, other: Any = (), /, **more: Any) -> None:
    def add(pair: Any) -> None:
        containers.set_item(trace, owner, *iteration.destructure(trace, pair, 2, None))

    if type_of(other) is tables.Table:
        other = calls.call(trace, tables.Table.items, (other,))
    iteration.iterate(trace, tuple(entries(trace, other).items()) if is_dict(other) else other, add)
    iteration.iterate(trace, tuple(more.items()), add)


def dict_of(trace: Trace, cls: type, other: Any = (), /, **more: Any) -> Any:
    if is_dict(other) or other == ():
        return new_dict(trace, (entries(trace, other) if is_dict(other) else {}) | more, cls)
    result = new_dict(trace, {}, cls)
    update(trace, result, other, **more)
    return result


@native(dict, collections.OrderedDict)
def _dict(trace: Trace, other: Any = (), /, **more: Any) -> Any:
    return dict_of(trace, dict, other, **more)


@native(collections.defaultdict)
def _defaultdict(trace: Trace, factory: Any = None, other: Any = (), /, **more: Any) -> Any:
    result = new_dict(trace, {FACTORY: factory}, collections.defaultdict)
    update(trace, result, other, **more)
    return result


@native(dict.copy, collections.OrderedDict.copy, collections.defaultdict.copy)
def _copy(trace: Trace, owner: Any) -> Any:
    return new_dict(trace, {key: heap.read(trace, owner, key) for key in heap.names(owner)}, owner.cls)


@native(dict.clear, collections.OrderedDict.clear)
def _clear(trace: Trace, owner: Any) -> None:
    for key in heap.names(owner):
        if key is not FACTORY:
            heap.write(trace, owner, key, UNBOUND)


class View(Compound):
    """The keys, values or items of a dict. The label is the name of the method."""


def viewed(trace: Trace, view: View) -> tuple[Any, ...]:
    if heap.site_of(view.parts[0]) in trace.hints.unordered:
        _try_as_table(trace, view.parts[0])
        trace.refuse("the order of this dict's keys depends on the data", "give it all its keys from the start")
    return tuple(getattr(entries(trace, view.parts[0]), view.label)())


for _name in ("keys", "values", "items"):
    _methods = (vars(cls)[_name] for cls in (dict, collections.OrderedDict))
    native(*_methods)(lambda trace, owner, *, _name=_name: View(_name, owner))
