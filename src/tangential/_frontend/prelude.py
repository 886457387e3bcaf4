"""Python's builtins and the common parts of its standard library, written in the Python that the compiler reads."""

from __future__ import annotations

import collections
import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import is_known, known, primitive

# By the identity of what each stands in for.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}
_MISSING = object()
_LONGEST_NETWORK = 6


def replaces(*targets: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        REPLACEMENTS.update(dict.fromkeys(map(id, targets), function))
        return function

    return register


# Lists.


def truncate(items: list[Any], count: int) -> None:
    del items[count:]


def replace_items(items: list[Any], new: list[Any]) -> None:
    items.clear()
    items.extend(new)


def sliced(items: list[Any], start: int, step: int, count: int) -> list[Any]:
    return [items[start + step * position] for position in range(count)]


def sliced_range(whole: range, start: int, step: int, count: int) -> range:
    first = whole.start + whole.step * start
    return range(first, first + whole.step * step * count, whole.step * step)


def splice(items: list[Any], start: int, step: int, count: int, new: list[Any] | None) -> None:
    if step == 1:
        tail = items[start + count :]
        truncate(items, start)
        items.extend(() if new is None else new)
        items.extend(tail)
    elif new is None:
        gone = range(start, start + step * count, step)
        replace_items(items, [item for position, item in enumerate(items) if position not in gone])
    else:
        if len(new) != count:
            raise ValueError("attempt to assign a sequence to an extended slice of another size")
        for position in range(count):
            items[start + step * position] = new[position]


def to_list(array: Any) -> list[Any]:
    return [item.tolist() for item in array]


def repeated(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def contains(iterable: Any, wanted: Any) -> bool:
    if isinstance(iterable, range) and isinstance(wanted, (int, np.integer)):
        offset = wanted - iterable.start
        return bool(offset % iterable.step == 0 and 0 <= offset // iterable.step < len(iterable))
    return any(item is wanted or item == wanted for item in iterable)


def compare_sequences(compare: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    is_equality = compare is operator.eq or compare is operator.ne
    if is_equality and len(left) != len(right):
        return compare is operator.ne
    for first, second in zip(left, right):
        if not (first is second or first == second):
            return compare is operator.ne if is_equality else compare(first, second)
    return compare(len(left), len(right))


@replaces(list.index, tuple.index)
def index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item is wanted or item == wanted:
            return position
    raise ValueError("the item is not in the sequence")


@replaces(list.count, tuple.count)
def count_of(items: Any, wanted: Any) -> int:
    return sum(1 if item is wanted or item == wanted else 0 for item in items)


@replaces(list.remove)
def remove(items: list[Any], wanted: Any) -> None:
    items.pop(index(items, wanted))


@replaces(list.reverse)
def reverse_in_place(items: list[Any]) -> None:
    replace_items(items, items[::-1])


@replaces(list.sort)
def sort_in_place(items: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    replace_items(items, sorted_list(items, key=key, reverse=reverse))


@replaces(sorted)
def sorted_list(iterable: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    if is_known(len(items)) and is_known(tuple(keys)) and is_known(reverse):
        return [items[position] for position in constant_order(tuple(keys), reverse)]
    if is_known(len(items)) and len(items) <= _LONGEST_NETWORK:
        pairs = list(zip(keys, items))
        for sweep in tuple(range(len(pairs))):
            for at in tuple(range(sweep % 2, len(pairs) - 1, 2)):
                low, high = pairs[at], pairs[at + 1]
                swap = low[0] < high[0] if reverse else high[0] < low[0]
                pairs[at], pairs[at + 1] = (high, low) if swap else (low, high)
        return [item for _, item in pairs]
    return [items[position] for position in _merge_order(keys, reverse)]


def constant_order(keys: tuple[Any, ...], reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse))


def _merge_order(keys: list[Any], reverse: bool) -> list[int]:
    count, width = len(keys), 1
    order = [position for position in range(count)]  # noqa: C416
    while width < count:
        merged = []
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for _ in range(stop - start):
                from_right = left == middle
                if left < middle and right < stop:
                    low, high = keys[order[left]], keys[order[right]]
                    from_right = bool(low < high if reverse else high < low)
                merged.append(order[right if from_right else left])
                left, right = (left, right + 1) if from_right else (left + 1, right)
        order, width = merged, 2 * width
    return order


@replaces(heapq.nsmallest)
def smallest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def largest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


# Dicts and objects.


@replaces(dict.setdefault, collections.OrderedDict.setdefault)
def set_default(table: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if known(key) not in table:
        table[key] = default
    return table[key]


@replaces(dict.pop, collections.OrderedDict.pop)
def pop_entry(table: dict[Any, Any], key: Any, default: Any = _MISSING) -> Any:
    if default is not _MISSING and known(key) not in table:
        return default
    value = table[key]
    del table[key]
    return value


def from_keys(keys: Iterable[Any], value: Any = None) -> dict[Any, Any]:
    return {key: value for key in tuple(keys)}  # noqa: C420


def compare_fields(compare: Any, names: tuple[str, ...], left: Any, right: Any) -> Any:
    """As a dataclass does."""
    if type(left) is not type(right):
        return NotImplemented
    return compare(tuple([getattr(left, name) for name in names]), tuple([getattr(right, name) for name in names]))


def replace_fields(named: Any, /, **changes: Any) -> Any:
    return type(named)(**(dict(zip(named._fields, named)) | changes))


def named_as_dict(named: Any) -> dict[str, Any]:
    return dict(zip(named._fields, named))


def copy_by_method(value: Any, deep: bool) -> Any:
    return value.__deepcopy__({}) if deep else value.__copy__()


# Folds.


@replaces(sum)
def total(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@replaces(any)
def any_true(iterable: Iterable[Any], /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@replaces(all)
def all_true(iterable: Iterable[Any], /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


@replaces(functools.reduce)
def reduce(function: Any, iterable: Iterable[Any], result: Any = _MISSING, /) -> Any:
    for item in iterable:
        result = item if result is _MISSING else function(result, item)
    if result is _MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


def extreme(is_better: Any, iterable: Iterable[Any], key: Any = None, default: Any = _MISSING) -> Any:
    """Floats that tie share the derivative."""
    found = None
    for item in iterable:
        rank = item if key is None else key(item)
        if found is None or is_better(rank, found[1]):
            found = (item, rank, item if key is None and _is_float(item) else 0.0, 1)
        elif key is None and _is_float(item) and rank == found[1]:
            found = (found[0], found[1], found[2] + item, found[3] + 1)
    if found is None:
        if default is _MISSING:
            raise ValueError("the argument of min() or max() is an empty sequence")
        return default
    best, _, tied, count = found
    if key is None and _is_float(best):
        return type(best)(primitive("surrogate", best, type(best)(tied / count)))
    return best


def _is_float(value: Any) -> bool:
    return isinstance(value, (float, np.floating))


@replaces(divmod)
def quotient_and_remainder(a: Any, b: Any, /) -> tuple[Any, Any]:
    return a // b, a % b


def rounded(number: Any, digits: int) -> Any:
    return type(number)(np.round(number, digits))


# Iterators.


def until_stopped(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def until_out_of_range(sequence: Any) -> Iterator[Any]:
    if hasattr(sequence, "__len__"):
        for position in range(len(sequence)):
            yield sequence[position]
        return
    for position in itertools.count():
        try:
            item = sequence[position]
        except IndexError:
            return
        yield item


def next_or(iterator: Any, default: Any) -> Any:
    try:
        return iterator.__next__()
    except StopIteration:
        return default


def require_one_length(strict: bool, *lengths: int) -> None:
    for length in lengths[1:]:
        if strict and length != lengths[0]:
            raise ValueError("the arguments of zip() differ in length")


def zip_generator(driver: Iterable[Any], others: Any, place: int, strict: bool) -> Iterator[tuple[Any, ...]]:
    rest = iter(itertools.repeat(()) if others is None else others)
    for item in driver:
        row = next(rest, None)
        if row is None:
            require_one_length(strict, 0, 1)
            return
        yield (*row[:place], item, *row[place:])
    if others is not None and strict and next(rest, None) is not None:
        require_one_length(strict, 0, 1)


def enumerate_generator(iterable: Iterable[Any], position: int) -> Iterator[tuple[int, Any]]:
    for item in iterable:
        yield position, item
        position += 1


def nth_count(start: Any, step: Any, position: int) -> Any:
    return start if step is None else start + position * step


def first_of_each(items: Iterable[Any], times: int) -> Iterator[Any]:
    return (item for item, _ in zip(items, range(times)))


@replaces(map)
def mapped(function: Any, *iterables: Iterable[Any]) -> Iterator[Any]:
    return (function(*row) for row in zip(*iterables))


@replaces(filter)
def filtered(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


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


def chain_from(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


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
    previous = _MISSING
    for item in iterable:
        if previous is not _MISSING:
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


class Progress:
    """A progress bar round a loop. The bar lives in Python, and the items never leave compiled code."""

    def __init__(self, make: Any, iterable: Any = None, *arguments: Any, **options: Any) -> None:
        if len(arguments) < 2 and "total" not in options and hasattr(iterable, "__len__"):
            options["total"] = len(iterable)
        self.iterable, self.bar = iterable, open_bar(make, *arguments, **options)

    def __iter__(self) -> Iterator[Any]:
        for item in self.iterable:
            yield item
            self.bar.update(1)
        self.bar.close()

    def __len__(self) -> int:
        return len(self.iterable)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.bar, name)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: Any) -> None:
        self.bar.close()


def open_bar(make: Any, *arguments: Any, **options: Any) -> Any:
    return make(None, *arguments, **options)
