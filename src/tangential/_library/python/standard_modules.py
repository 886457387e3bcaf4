"""The parts of `functools`, `heapq` and their like that numerical code uses, for the compiler to read."""

from __future__ import annotations

import bisect
import collections
import enum
import functools
import heapq
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tangential._intrinsics import at_compile_time, primitive, refuse, replaces, solvers
from tangential._library.python.prelude import reduce, replace_items


@replaces(collections.namedtuple)
def namedtuple(typename: str, field_names: Any) -> type:
    return _named_tuple_type(typename, field_names)


@at_compile_time
def _named_tuple_type(name: str, fields: Any) -> type:
    return _NAMED_TUPLE_TYPES.setdefault((name, fields), collections.namedtuple(name, fields))


_NAMED_TUPLE_TYPES: dict[Any, type] = {}


# Callables.


@replaces(operator.itemgetter)
def itemgetter(*keys: Any) -> Callable[[Any], Any]:
    return lambda owner: owner[keys[0]] if len(keys) == 1 else tuple([owner[key] for key in keys])


@replaces(operator.attrgetter)
def attrgetter(*paths: str) -> Callable[[Any], Any]:
    def get(owner: Any) -> Any:
        found = tuple([reduce(getattr, path.split("."), owner) for path in paths])
        return found[0] if len(paths) == 1 else found

    return get


@replaces(functools.wraps)
def wraps(wrapped: Any) -> Callable[[Any], Any]:
    return lambda wrapper: wrapper


@replaces(functools.lru_cache)
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    return _remembering(maxsize, 128) if callable(maxsize) else lambda function: _remembering(function, maxsize)


@replaces(functools.cache)
def _remembering(function: Any, maxsize: int | None = None) -> Callable[..., Any]:
    results: dict[Any, Any] = {}

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        key = arguments, tuple(keywords.items())
        return remembered(results, key, function, arguments, keywords, maxsize)

    return wrapper


def remembered(results: Any, key: Any, function: Any, arguments: Any, keywords: Any, maxsize: int | None = None) -> Any:
    """A differentiated float is no key, since two that are equal may have different derivatives."""
    is_constant = _is_plain(key) and not _varies(key)
    entry = _with_classes(key) if _is_plain(key) else None
    if entry is not None and is_constant and entry in results:
        return results[entry]
    result, has_effects = noting_effects(function, arguments, keywords)
    problem = "this cached function has effects, and compiled code would not run it just as often as Python does"
    fix = "give it a cache with no limit, whose keys are ints or strings"
    if has_effects and entry is None:
        refuse(problem, fix)
    if has_effects:
        solvers.refuse_unless(is_constant and (maxsize is None or len(results) < maxsize), "unsupported", problem, fix)
    if entry is not None and is_constant:
        results[entry] = result
    return result


def noting_effects(function: Any, arguments: Any, keywords: Any) -> tuple[Any, bool]:
    """The result, and whether the call draws, prints, or writes to what the caller can see."""
    return function(*arguments, **keywords), True


def _is_plain(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_plain, key))
    return key is None or isinstance(key, (int, np.integer, str, float, enum.Enum))


def _varies(key: Any) -> bool:
    return any(map(_varies, key)) if isinstance(key, tuple) else isinstance(key, float) and solvers.varies(key)


def _with_classes(key: Any) -> Any:
    """In which 1, 1.0 and True differ."""
    if isinstance(key, tuple):
        return tuple([_with_classes(part) for part in key])
    if isinstance(key, float):
        return primitive("detach", key), None
    return (key, None, None) if isinstance(key, bool) else key


# Heaps and sorted lists.


@replaces(heapq.nsmallest)
def smallest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def largest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _sift_up(heap: list[Any], start: int, position: int) -> None:
    item = heap[position]
    while position > start and item < heap[(position - 1) // 2]:
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = item


def _sift_down(heap: list[Any], start: int) -> None:
    """To a leaf and back up, so that the list ends in the order that CPython leaves it in."""
    position, item = start, heap[start]
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    heap[position] = item
    _sift_up(heap, start, position)


@replaces(heapq.heappush)
def heap_push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _sift_up(heap, 0, len(heap) - 1)


@replaces(heapq.heapreplace)
def heap_replace(heap: list[Any], item: Any, /) -> Any:
    first, heap[0] = heap[0], item
    _sift_down(heap, 0)
    return first


@replaces(heapq.heappop)
def heap_pop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return heap_replace(heap, last) if heap else last


@replaces(heapq.heappushpop)
def heap_push_pop(heap: list[Any], item: Any, /) -> Any:
    return heap_replace(heap, item) if heap and heap[0] < item else item


@replaces(heapq.heapify)
def heapify(heap: list[Any], /) -> None:
    for position in reversed(range(len(heap) // 2)):
        _sift_down(heap, position)


def _search(to_the_right: bool) -> Callable[..., int]:
    def search(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
        if lo < 0:
            raise ValueError("lo must be non-negative")
        hi = len(a) if hi is None else hi
        while lo < hi:
            middle = (lo + hi) // 2
            item = a[middle] if key is None else key(a[middle])
            lo, hi = (middle + 1, hi) if (not x < item if to_the_right else item < x) else (lo, middle)
        return lo

    return search


def _insertion(search: Callable[..., int]) -> Callable[..., None]:
    def insert(a: list[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
        a.insert(search(a, x if key is None else key(x), lo, hi, key=key), x)

    return insert


replaces(bisect.insort_left)(_insertion(replaces(bisect.bisect_left)(_search(False))))
replaces(bisect.insort_right)(_insertion(replaces(bisect.bisect_right)(_search(True))))


class Deque(list[Any]):
    """A list in place of a `collections.deque`, with a class for each `maxlen`. Its left end takes linear time."""

    stands_for = collections.deque
    maxlen: int | None = None

    @classmethod
    def in_python(cls, items: list[Any]) -> Any:
        return collections.deque(items, cls.maxlen)

    def append(self, item: Any) -> None:
        list.append(self, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop(0)

    def appendleft(self, item: Any) -> None:
        list.insert(self, 0, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def insert(self, index: Any, item: Any) -> None:
        if self.maxlen is not None and len(self) == self.maxlen:
            raise IndexError("deque already at its maximum size")
        list.insert(self, index, item)

    def extend(self, iterable: Iterable[Any]) -> None:
        for item in list(iterable):
            self.append(item)

    def extendleft(self, iterable: Iterable[Any]) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def popleft(self) -> Any:
        return self.pop(0)

    def rotate(self, n: int = 1) -> None:
        cut = -n % max(len(self), 1)
        replace_items(self, self[cut:] + self[:cut])

    def copy(self) -> Any:
        return deque(self, self.maxlen)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return isinstance(other, collections.deque) and list(self) == list(other)

    def __add__(self, other: Any) -> Any:
        return self.copy().__iadd__(other)

    def __iadd__(self, other: Any) -> Any:
        self.extend(other)
        return self

    def __mul__(self, count: Any) -> Any:
        return deque(list(self) * count, self.maxlen) if isinstance(count, (int, np.integer)) else NotImplemented

    __rmul__ = __mul__


@at_compile_time
def _deque_type(maxlen: int | None) -> type:
    return _DEQUE_TYPES.setdefault(maxlen, type("deque", (Deque,), {"maxlen": maxlen, "__module__": __name__}))


_DEQUE_TYPES: dict[int | None, type] = {}


@replaces(collections.deque)
def deque(iterable: Iterable[Any] = (), maxlen: int | None = None) -> Any:
    result = _deque_type(maxlen)()
    result.extend(iterable)
    return result
