"""Iteration. An array's items get their nodes, and an iterator that was made before the run is foreign code."""

from __future__ import annotations

import collections
import inspect
import itertools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._general.running import foreign
from tangential._general.running.calls import is_hooked, member_of, special
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS, has_hooks, hook
from tangential._general.state.run import Run, current

_CONTAINERS = (
    list,
    tuple,
    range,
    dict,
    set,
    frozenset,
    collections.deque,
    collections.OrderedDict,
    types.MappingProxyType,
)
_VIEWS = [
    type(getattr(cls(), name)()) for cls in (dict, collections.OrderedDict) for name in ("keys", "values", "items")
]
_PLAIN = frozenset((*_CONTAINERS, *_VIEWS))


def own(run: Run, iterator: Any) -> Any:
    """Notes that the run has made it, from what is safe to iterate."""
    if type(iterator) is types.GeneratorType:
        run.generators.add(iterator)
    else:
        run.iterators[id(iterator)] = iterator
    return iterator


def is_own(run: Run, iterator: Any) -> bool:
    if type(iterator) is not types.GeneratorType:
        return id(iterator) in run.iterators
    if has_hooks(iterator.gi_code) and inspect.getgeneratorstate(iterator) == inspect.GEN_CREATED:
        run.generators.add(iterator)
    return iterator in run.generators


@hook
def iterate(value: Any) -> Any:
    """Something to iterate in the place of the value."""
    if type(value) in _PLAIN or (run := current.run) is None or is_own(run, value):
        return value
    if type(value) is not np.ndarray and is_hooked(value, "__iter__"):
        iterator = iter(value)
        return iterator if is_hooked(iterator, "__next__") else iterate(iterator)
    if isinstance(value, np.flatiter):
        return own(run, (HOOKS.item(value.base.flat, value.index - 1) for _ in value))
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and value.dtype.kind in "fcSUTV":
            return own(run, map(HOOKS.item, itertools.repeat(value), range(len(value))))
        return value
    if isinstance(value, np.void):
        return own(run, map(HOOKS.item, itertools.repeat(value), value.dtype.names or ()))
    is_text = isinstance(value, str | bytes) and not run.shadows.loss_of(value)
    if is_text or isinstance(value, _CONTAINERS) or member_of(type(value), "__iter__") is None:
        return value
    return own(run, _foreign_items(run, value))


def _foreign_items(run: Run, iterable: Any) -> Iterator[Any]:
    iterator = iterable if member_of(type(iterable), "__next__") else special(iterable, "__iter__")()
    is_older = iterator is iterable and id(iterable) not in run.made
    reach = Reach(run.shadows, [iterable, iterator])
    is_constant = reach.is_pure and not reach.arrays and not reach.is_active
    if is_constant and not is_older:
        yield from iterator
        return
    while True:
        try:
            if is_constant:  # it is scanned once, and not for each item
                item = run.recording.call(type(iterator).__name__, iterator.__next__)
            else:
                item = foreign.call(run, _next_outside if is_older else next, iterator)
        except StopIteration:
            return
        yield item


def _next_outside(iterator: Iterator[Any]) -> Any:
    """As it is not from a pure module, a rehearsal does not call it again."""
    return next(iterator)


_next_outside.__name__ = "next"


@hook
def unpack(value: Any, pattern: tuple[Any, ...]) -> Any:
    """For assigning to a sequence of targets, some of which may be sequences."""
    items = iterate(value)
    if current.run is None or not any(type(each) is tuple for each in pattern):
        return items
    patterns = list(pattern)
    if ... in patterns:
        items, star = list(items), patterns.index(...)
        patterns[star : star + 1] = [None] * (len(items) - len(patterns) + 1)
    pairs = zip(items, itertools.chain(patterns, itertools.repeat(None)))
    return (unpack(item, inner) if inner else item for item, inner in pairs)


@hook
def unpack_each(items: Any, pattern: tuple[Any, ...]) -> Any:
    return map(unpack, items, itertools.repeat(pattern))


@hook
def unpack_for_each(value: Any, patterns: tuple[Any, ...]) -> Any:
    return (unpack(value, pattern) if pattern else value for pattern in patterns)
