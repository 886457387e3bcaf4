"""The parts of `itertools`, `functools`, `heapq` and their like that numerical code uses, for the compiler to read."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import itertools
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import at_compile_time, known
from tangential._frontend.prelude import MISSING, chain_from, enumerate_generator, reduce, replace_items, replaces

# Iterators.


@replaces(itertools.filterfalse)
def filtered_out(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if not (item if function is None else function(item)))


@replaces(itertools.starmap)
def starmap(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*row) for row in iterable)


@replaces(itertools.compress)
def compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    return (item for item, chosen in zip(data, selectors) if chosen)


@replaces(itertools.chain)
def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return chain_from(iterables)


@replaces(itertools.cycle)
def cycle(iterable: Iterable[Any]) -> Iterator[Any]:
    items = list(iterable)
    return (items[position % len(items)] for position in range(2**62 if items else 0))


@replaces(itertools.islice)
def islice(iterable: Iterable[Any], *bounds: Any) -> Iterator[Any]:
    part = slice(*bounds)
    if isinstance(iterable, (list, tuple, range, np.ndarray)):
        return iter(iterable[part])
    return _islice(iterable, part.start or 0, part.stop, part.step or 1)


def _islice(iterable: Iterable[Any], start: int, stop: int | None, step: int) -> Iterator[Any]:
    if stop is None or stop > 0:
        for position, item in enumerate_generator(iterable, 0):
            if position >= start and (position - start) % step == 0:
                yield item
            if stop is not None and position + 1 >= stop:
                return


@replaces(itertools.takewhile)
def takewhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@replaces(itertools.dropwhile)
def dropwhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@replaces(itertools.accumulate)
def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    if initial is not None:
        yield initial
    for item in iterable:
        initial = item if initial is None else initial + item if func is None else func(initial, item)
        yield initial


def _indexable(iterable: Iterable[Any]) -> Any:
    return iterable if isinstance(iterable, (tuple, range, np.ndarray)) else list(iterable)


@replaces(itertools.pairwise)
def pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    if isinstance(iterable, (list, tuple, range, np.ndarray)):
        return zip(iterable[:-1], iterable[1:])  # noqa: RUF007
    return _pairwise(iterable)


def _pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    previous = MISSING
    for item in iterable:
        if previous is not MISSING:
            yield previous, item
        previous = item


@replaces(itertools.product)
def product(*iterables: Iterable[Any], repeat: int = 1) -> Iterator[tuple[Any, ...]]:
    return _product(tuple([_indexable(iterable) for iterable in iterables]) * repeat)


def _product(pools: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if not pools:
        yield ()
        return
    for item in pools[0]:
        for rest in _product(pools[1:]):
            yield (item, *rest)


@replaces(np.ndindex)
def ndindex(*shape: Any) -> Iterator[tuple[Any, ...]]:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(tuple([range(extent) for extent in extents]))


@replaces(np.ndenumerate)
def ndenumerate(array: Any) -> Iterator[tuple[Any, Any]]:
    array = np.asarray(array)
    return ((place, array[place]) for place in ndindex(array.shape))


def _choices(pool: Any, count: int, start: int, gap: int) -> Iterator[tuple[Any, ...]]:
    if count == 0:
        yield ()
        return
    for position in range(start, len(pool)):
        for rest in _choices(pool, count - 1, position + gap, gap):
            yield (pool[position], *rest)


@replaces(itertools.combinations)
def combinations(iterable: Iterable[Any], r: int) -> Iterator[tuple[Any, ...]]:
    return _choices(_indexable(iterable), known(r), 0, 1)


@replaces(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Iterable[Any], r: int) -> Iterator[tuple[Any, ...]]:
    return _choices(_indexable(iterable), known(r), 0, 0)


@replaces(itertools.permutations)
def permutations(iterable: Iterable[Any], r: int | None = None) -> Iterator[tuple[Any, ...]]:
    pool = _indexable(iterable)
    for places in _product((range(len(pool)),) * known(len(pool) if r is None else r)):
        if all(first != second for first, second in combinations(places, 2)):
            yield tuple([pool[place] for place in places])


@replaces(itertools.zip_longest)
def zip_longest(*iterables: Iterable[Any], fillvalue: Any = None) -> Iterator[tuple[Any, ...]]:
    pools = tuple([_indexable(iterable) for iterable in iterables])
    longest = max([len(pool) for pool in pools], default=0)
    return (tuple([pool[at] if at < len(pool) else fillvalue for pool in pools]) for at in range(longest))


@replaces(itertools.tee)
def tee(iterable: Iterable[Any], n: int = 2, /) -> tuple[Iterator[Any], ...]:
    items = list(iterable)
    return tuple([iter(items) for _ in range(known(n))])


@replaces(itertools.groupby)
def groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[tuple[Any, Any]]:
    groups: list[tuple[Any, list[Any]]] = []
    for item in iterable:
        label = item if key is None else key(item)
        if not groups or groups[-1][0] != label:
            groups.append((label, []))
        groups[-1][1].append(item)
    return ((label, iter(members)) for label, members in groups)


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


@replaces(functools.lru_cache, functools.cache)
def cache(maxsize: Any = None, typed: bool = False) -> Any:
    return maxsize if callable(maxsize) else wraps(None)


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


# Statistics.


@replaces(statistics.mean, statistics.fmean)
def mean(data: Iterable[Any]) -> Any:
    items = list(data)
    if not items:
        raise statistics.StatisticsError("mean requires at least one data point")
    return sum(items) / len(items)


def _spread(lost: int, power: float) -> Callable[[Any], Any]:
    def spread(data: Iterable[Any]) -> Any:
        items = list(data)
        if len(items) <= lost:
            raise statistics.StatisticsError("there are too few data points")
        middle = mean(items)
        return (sum((item - middle) ** 2 for item in items) / (len(items) - lost)) ** power

    return spread


replaces(statistics.pvariance)(_spread(0, 1))
replaces(statistics.variance)(_spread(1, 1))
replaces(statistics.pstdev)(_spread(0, 0.5))
replaces(statistics.stdev)(_spread(1, 0.5))


@replaces(statistics.median)
def median(data: Iterable[Any]) -> Any:
    items = sorted(data)
    if not items:
        raise statistics.StatisticsError("no median for empty data")
    middle = len(items) // 2
    return items[middle] if len(items) % 2 else (items[middle - 1] + items[middle]) / 2
