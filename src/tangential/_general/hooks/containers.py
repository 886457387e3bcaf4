"""Containers, and the functions that only pass items on. A number keeps its identity in them, and so its node."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._general.hooks.arithmetic import holds_active, note_match
from tangential._general.leaves.marking import note_place
from tangential._general.running.calls import callee, is_hooked, member_of, seen, unknown
from tangential._general.running.iteration import is_own, iterate, own
from tangential._general.running.rewriting import HOOKS, hook
from tangential._general.running.table import leaf, method
from tangential._general.state.doubts import NARROW
from tangential._general.state.run import Run, current

_MUTABLE = list, dict, set, collections.deque
_SETS = set, frozenset
_VIEWS: Any = type({}.keys()), type({}.items()), type({}.values()), types.MappingProxyType
_CONTAINERS: tuple[type, ...] = *_MUTABLE, *_VIEWS, tuple, frozenset, range, slice, collections.OrderedDict
_READS = {"__len__", "__iter__", "__reversed__", "copy", "__copy__", "keys", "values", "items", "__add__", "__or__"}
_SEARCHES = {"index", "count", "remove", "discard", "__contains__", "__getitem__", "get", "pop", "setdefault"}
_TAKE_KEYS = _SEARCHES | {"add", "__setitem__", "__delitem__"}
_TAKE_ITEMS = {"extend", "extendleft", "__iadd__", "union", "intersection", "difference", "issubset", "issuperset"}
_TAKE_ITEMS |= {"isdisjoint", "symmetric_difference", "intersection_update", "difference_update"}


@hook
def as_key(value: Any) -> Any:
    """A set or a dict compares its keys out of sight, and may merge a differentiated one with another."""
    if type(value) not in (str, int) and (run := current.run) is not None:
        run.seek(value)
        note_match(run, seen(value))
    return value


@hook
def as_keys(source: Any) -> Any:
    return source if type(source) in (set, frozenset, dict, range) else map(as_key, iterate(source))


def _pairs(source: Any) -> Any:
    """What a dict is made from."""
    if isinstance(source, dict):
        return source
    if hasattr(seen(source), "keys"):
        return ((key, HOOKS.item(source, key)) for key in as_keys(callee(source.keys)()))
    return ((as_key(key), value) for key, value in map(iterate, iterate(source)))


def _finished(run: Run, result: Any) -> Any:
    is_iterator = member_of(type(result), "__next__") is not None and not is_hooked(result, "__next__")
    return own(run, result) if is_iterator else result


@method(_CONTAINERS)
def container_method(run: Run, function: Any, container: Any, /, *arguments: Any, **keywords: Any) -> Any:
    name = function.__name__
    if name in ("__repr__", "__str__", "__format__"):
        return unknown(run, function, container, *arguments)
    if name not in _READS and isinstance(container, _MUTABLE):
        run.journal.note(container)
    if name == "append" or not (arguments or keywords):
        result = function(container, *arguments)
        return own(run, result) if name in ("__iter__", "__reversed__") else result
    given: Any = list(arguments)
    if name in _TAKE_KEYS and given and (key := run.key_in(container, given[0])) is not given[0]:
        return function(container, key, *given[1:], **keywords)
    if name in _TAKE_ITEMS or (name in ("__init__", "update", "__ior__") and given):
        is_factory = isinstance(container, collections.defaultdict) and name == "__init__"
        prepare = _pairs if isinstance(container, dict) else as_keys if isinstance(container, _SETS) else iterate
        given[is_factory : is_factory + 1] = map(prepare, given[is_factory : is_factory + 1])
    elif name == "__setitem__" and type(given[0]) is slice:
        given[1] = iterate(given[1])
    elif name in _SEARCHES and given:
        _search(run, name, container, seen(given[0]))
    if name in ("add", "__setitem__", "setdefault") and given and isinstance(container, dict | set):
        as_key(given[0])
    if keywords.get("key") is not None and name == "sort":
        keywords["key"] = callee(keywords["key"])
    return function(container, *given, **keywords)


def _has_default(container: Any) -> bool:
    return isinstance(container, collections.defaultdict)


def _search(run: Run, name: str, container: Any, key: Any) -> None:
    if issubclass(type(container), dict | set | frozenset):
        factory = container.default_factory if name == "__getitem__" and _has_default(container) else None
        if key in (dict.keys(container) if issubclass(type(container), dict) else container):
            note_match(run, key)
        elif factory and not is_hooked(container, "__missing__"):
            container[as_key(key)] = callee(factory)()
    elif name in ("index", "count", "remove", "__contains__") and type(key) is not str:
        run.seek(key)
        candidates = container if isinstance(key, int | float) else ()
        note_match(run, key, *(each for each in candidates if type(each) is float and each == key))


def consumer(items: slice, functions: slice = slice(0), prepare: Callable[[Any], Any] = iterate) -> Callable[..., Any]:
    """The handler of a function that iterates over these arguments, and calls those and its `key`."""

    def handler(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        given = list(arguments)
        given[items] = map(prepare, given[items])
        given[functions] = (each and callee(each) for each in given[functions])
        if keywords.get("key") is not None and function is not dict:
            keywords["key"] = callee(keywords["key"])
        if "iterable" in keywords and function is not dict:
            keywords["iterable"] = iterate(keywords["iterable"])
        result = function(*given, **keywords)
        for each in result if function is itertools.tee else ():
            own(run, each)
        return result if function is functools.reduce else _finished(run, result)

    return handler


_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)
leaf(list, tuple, sorted, enumerate, collections.deque)(consumer(_FIRST))
leaf(*_SETS, dict.fromkeys)(consumer(_FIRST, prepare=as_keys))
leaf("itertools: islice cycle combinations* permutations pairwise batched tee")(consumer(_FIRST))
leaf(zip, "itertools: chain product zip_longest")(consumer(_ALL))
leaf(map)(consumer(slice(1, None), _FIRST))
leaf(functools.reduce)(consumer(_SECOND, _FIRST))
leaf(itertools.starmap)(consumer(_SECOND, _FIRST, lambda rows: map(iterate, iterate(rows))))
leaf(any, all)(consumer(_FIRST, prepare=lambda values: map(HOOKS.truth, iterate(values))))
leaf(dict, collections.OrderedDict)(consumer(_FIRST, prepare=_pairs))
leaf(collections.defaultdict)(consumer(_SECOND, prepare=_pairs))
leaf(itertools.repeat)(consumer(slice(0)))
method((tuple, frozenset), "class.__new__")(consumer(_SECOND))
method(_MUTABLE, "class.__new__")(consumer(slice(0)))
method(dict, "class.fromkeys")(consumer(_FIRST, prepare=as_keys))
method(itertools.chain, "class.from_iterable")(consumer(_FIRST, prepare=lambda rows: map(iterate, iterate(rows))))


@leaf(bisect.bisect_left, bisect.bisect_right)
def search(run: Run, function: Any, /, a: Any, x: Any, *bounds: Any, key: Any = None, **keywords: Any) -> int:
    place: int = function(seen(a), seen(x), *bounds, key=key and callee(key), **keywords)
    if isinstance(x, float | int) and isinstance(a, list | tuple | np.ndarray) and key is None:
        for neighbour in iterate(a[max(place - 1, 0) : place + 1]):
            is_near = isinstance(neighbour, float | int) and x - 2 * NARROW <= neighbour <= x + 2 * NARROW
            if is_near and holds_active(run, (x, neighbour)):
                note_place(run, np.array(x, float), float(neighbour), function is bisect.bisect_right)
    return place


@leaf("collections: _count_elements")
def tally(run: Run, function: Any, counts: Any, iterable: Any, /) -> None:
    run.journal.note(counts)
    function(counts, as_keys(iterable))


@leaf(filter, "itertools: dropwhile takewhile filterfalse")
def select(run: Run, function: Any, predicate: Any, iterable: Any, /) -> Any:
    test = callee(bool if predicate is None else predicate)
    return own(run, function(lambda item: HOOKS.truth(test(item)), iterate(iterable)))


@leaf(itertools.compress)
def compress(run: Run, function: Any, /, data: Any, selectors: Any) -> Any:
    return own(run, function(iterate(data), map(HOOKS.truth, iterate(selectors))))


@leaf("heapq: heappush heappop heapify heapreplace heappushpop", bisect.insort_left, bisect.insort_right)
def reorder(run: Run, function: Any, items: list[Any], /, *arguments: Any, **keywords: Any) -> Any:
    run.journal.note(items)
    keywords |= {"key": callee(keywords["key"])} if keywords.get("key") else {}
    return function(items, *arguments, **keywords)


@leaf(itertools.accumulate)
def accumulate(run: Run, function: Any, /, iterable: Any, func: Any = None, **keywords: Any) -> Any:
    return own(run, function(iterate(iterable), callee(func or operator.add), **keywords))


@leaf(itertools.count)
def count(run: Run, function: Any, /, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is int and type(step) is int:
        return own(run, function(start, step))
    return own(run, itertools.accumulate(itertools.repeat(step), callee(operator.add), initial=start))


@leaf(itertools.groupby)
def group(run: Run, function: Any, /, iterable: Any, key: Any = None) -> Iterator[Any]:
    groups = function(iterate(iterable), lambda item: as_key(item if key is None else callee(key)(item)))
    return own(run, ((name, own(run, items)) for name, items in groups))


@leaf(iter)
def start_iterating(run: Run, _: Any, value: Any, /, *sentinel: Any) -> Any:
    return _finished(run, iter(callee(value), *sentinel) if sentinel else iter(iterate(value)))


@leaf(reversed)
def backwards(run: Run, _: Any, value: Any, /) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return start_iterating(run, iter, value[::-1])
    is_plain = isinstance(value, _CONTAINERS) or is_hooked(value, "__getitem__") or is_hooked(value, "__reversed__")
    return own(run, reversed(value if is_plain else list(iterate(value))))


@leaf(next)
def advance(run: Run, _: Any, iterator: Any, /, *default: Any) -> Any:
    is_plain = is_own(run, iterator) or is_hooked(iterator, "__next__") or not hasattr(iterator, "__next__")
    return next(iterator if is_plain else iterate(iterator), *default)


@method(types.GeneratorType)
def generator_method(run: Run, function: Any, generator: Any, /, *arguments: Any) -> Any:
    return function(generator, *arguments) if is_own(run, generator) else unknown(run, function, generator, *arguments)
