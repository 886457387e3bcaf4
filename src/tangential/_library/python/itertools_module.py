"""`itertools`, for the compiler to read. Each function copies its input, or reads it lazily, just as CPython's does."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tangential._intrinsics import as_users, known, replaces
from tangential._library.python.prelude import MISSING, chain_from, enumerate_generator, growing, holds

# Their length cannot change, so that a loop over their positions is as lazy as their iterator.
_FIXED = (tuple, range, np.ndarray)


@replaces(itertools.filterfalse)
def filtered_out(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if not holds(function, item))


@replaces(itertools.starmap)
def starmap(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*row) for row in iterable)


@replaces(itertools.compress)
def compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    return (item for item, chosen in zip(data, selectors) if as_users(bool, chosen))


@replaces(itertools.chain)
def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return chain_from(iterables)


@replaces(itertools.cycle)
def cycle(iterable: Iterable[Any]) -> Iterator[Any]:
    if isinstance(iterable, (tuple, range)):
        return (iterable[position % len(iterable)] for position in range(2**62 if iterable else 0))
    return _Cycle(iter(iterable))


class _Cycle:
    def __init__(self, source: Iterator[Any]) -> None:
        self.source, self.seen, self.position = source, growing(), -1

    def __iter__(self) -> _Cycle:
        return self

    def __next__(self) -> Any:
        if self.position < 0 and _fetched(self.source, self.seen):
            return self.seen[-1]
        if not self.seen:
            raise StopIteration
        self.position = (self.position + 1) % len(self.seen)
        return self.seen[self.position]


def _fetched(source: Iterator[Any], seen: list[Any]) -> bool:
    """Whether there was another item, which has been added to the list."""
    try:
        item = next(source)
    except StopIteration:
        return False
    seen.append(item)
    return True


@replaces(itertools.islice)
def islice(iterable: Iterable[Any], *bounds: Any) -> Iterator[Any]:
    part = slice(*bounds)
    start, step = part.start or 0, 1 if part.step is None else part.step
    if start < 0 or step < 1 or (part.stop is not None and part.stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step must be positive")
    if isinstance(iterable, _FIXED):
        return iter(iterable[part])
    return _islice(iterable, start, part.stop, step)


def _islice(iterable: Iterable[Any], start: int, stop: int | None, step: int) -> Iterator[Any]:
    if stop is None or max(start, stop) > 0:
        for position, item in enumerate_generator(iterable, 0):
            if position >= start and (position - start) % step == 0:
                yield item
            if stop is not None and position + 1 >= max(start, stop):
                return


def counted_up(number: Any, step: Any) -> Iterator[Any]:
    """`count` of floats, whose rounding adds up."""
    while True:
        yield number
        number = number + step


@replaces(itertools.takewhile)
def takewhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        if not holds(predicate, item):
            return
        yield item


@replaces(itertools.dropwhile)
def dropwhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and holds(predicate, item)
        if not dropping:
            yield item


@replaces(itertools.accumulate)
def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    if initial is not None:
        yield initial
    for item in iterable:
        initial = item if initial is None else initial + item if func is None else func(initial, item)
        yield initial


def _pool(iterable: Iterable[Any]) -> Any:
    """The items as they are now. The rows of a matrix are views, and so follow it."""
    if isinstance(iterable, np.ndarray):
        return iterable.copy() if iterable.ndim == 1 else iterable
    return iterable if isinstance(iterable, (tuple, range)) else list(iterable)


@replaces(itertools.pairwise)
def pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    if isinstance(iterable, (tuple, range)):
        return zip(iterable[:-1], iterable[1:])  # noqa: RUF007
    return _neighbours(iterable) if isinstance(iterable, (list, np.ndarray)) else _pairwise(iterable)


def _neighbours(items: Any) -> Iterator[tuple[Any, Any]]:
    if len(items):
        rest = iter(items)
        previous = next(rest)
        for item in rest:
            yield previous, item
            previous = item


def _pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    previous = MISSING
    for item in iterable:
        if previous is not MISSING:
            yield previous, item
        previous = item


@replaces(itertools.product)
def product(*iterables: Iterable[Any], repeat: int = 1) -> Iterator[tuple[Any, ...]]:
    return _product(tuple([_pool(iterable) for iterable in iterables]) * repeat)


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
    return _choices(_pool(iterable), known(r), 0, 1)


@replaces(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Iterable[Any], r: int) -> Iterator[tuple[Any, ...]]:
    return _choices(_pool(iterable), known(r), 0, 0)


@replaces(itertools.permutations)
def permutations(iterable: Iterable[Any], r: int | None = None) -> Iterator[tuple[Any, ...]]:
    pool = _pool(iterable)
    return _arrangements(pool, known(len(pool) if r is None else r))


def _arrangements(pool: Any, count: int) -> Iterator[tuple[Any, ...]]:
    for places in _product((range(len(pool)),) * count):
        if all(first != second for first, second in combinations(places, 2)):
            yield tuple([pool[place] for place in places])


@replaces(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[tuple[Any, ...]]:
    if not all(isinstance(iterable, _FIXED) for iterable in iterables):
        return _zip_longest(tuple([iter(iterable) for iterable in iterables]), fillvalue)
    longest = max([len(pool) for pool in iterables], default=0)
    return (tuple([pool[at] if at < len(pool) else fillvalue for pool in iterables]) for at in range(longest))


def _zip_longest(iterators: tuple[Iterator[Any], ...], fill: Any) -> Iterator[tuple[Any, ...]]:
    row: tuple[Any, ...] = (None,) * len(iterators)
    while True:
        row = tuple([MISSING if last is MISSING else next(each, MISSING) for each, last in zip(iterators, row)])
        if all(item is MISSING for item in row):
            return
        yield tuple([fill if item is MISSING else item for item in row])


@replaces(itertools.tee)
def tee(iterable: Iterable[Any], n: int = 2, /) -> tuple[Iterator[Any], ...]:
    if isinstance(iterable, (tuple, range)):
        return tuple([iter(iterable) for _ in range(known(n))])
    source, seen = iter(iterable), growing()
    return tuple([_Branch(source, seen) for _ in tuple(range(known(n)))])


class _Branch:
    """One of the iterators that `tee` makes. They share what any of them has `seen`."""

    def __init__(self, source: Iterator[Any], seen: list[Any]) -> None:
        self.source, self.seen, self.position = source, seen, 0

    def __iter__(self) -> _Branch:
        return self

    def __next__(self) -> Any:
        if self.position == len(self.seen) and not _fetched(self.source, self.seen):
            raise StopIteration
        self.position += 1
        return self.seen[self.position - 1]


@replaces(itertools.groupby)
def groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[tuple[Any, Any]]:
    return _Groups(iter(iterable), key)


class _Groups:
    """`ahead` is the label and the item that have been read and not yet given. `label` is that of the last group."""

    def __init__(self, source: Iterator[Any], key: Any) -> None:
        self.source, self.key, self.count = source, key, 0
        self.ahead: tuple[Any, Any] | None = None
        self.label: Any = MISSING

    def __iter__(self) -> _Groups:
        return self

    def peek(self) -> tuple[Any, Any]:
        if (ahead := self.ahead) is None:
            item = next(self.source)
            ahead = self.ahead = item if self.key is None else self.key(item), item
        return ahead

    def __next__(self) -> tuple[Any, Any]:
        self.count += 1
        while True:
            label = self.peek()[0]
            if self.label is MISSING or label != self.label:
                self.label = label
                return label, _Group(self, self.count)
            self.ahead = None


class _Group:
    """It is empty once the next group has begun."""

    def __init__(self, groups: _Groups, number: int) -> None:
        self.groups, self.number = groups, number

    def __iter__(self) -> _Group:
        return self

    def __next__(self) -> Any:
        if self.number != self.groups.count:
            raise StopIteration
        label, item = self.groups.peek()
        if label != self.groups.label:
            raise StopIteration
        self.groups.ahead = None
        return item


if hasattr(itertools, "batched"):  # Python 3.12

    @replaces(itertools.batched)
    def batched(iterable: Iterable[Any], n: int, *, strict: bool = False) -> Iterator[tuple[Any, ...]]:
        if n < 1:
            raise ValueError("n must be at least one")
        return _batches(iterable, n, strict)


def _batches(iterable: Iterable[Any], size: int, strict: bool) -> Iterator[Any]:
    batch = growing()
    for item in iterable:
        batch.append(item)
        if len(batch) == size:
            yield tuple(batch)
            batch.clear()
    if batch:
        if strict:
            raise ValueError("batched(): incomplete batch")
        yield tuple(batch)
