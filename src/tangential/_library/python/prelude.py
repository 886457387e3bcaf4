"""Python's builtins and the methods of its containers, written in the Python that the compiler reads."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tangential._intrinsics import as_users, is_known, primitive, replaces

MISSING = object()
_LONGEST_NETWORK = 6


# Lists.


def growing() -> list[Any]:
    """An empty list that is in memory from the start, which saves the compiler an attempt."""
    return []


def truncate(items: list[Any], count: int) -> None:
    del items[count:]


def replace_items(items: list[Any], new: list[Any]) -> None:
    list.clear(items)
    list.extend(items, new)


def sliced(items: list[Any], start: int, step: int, count: int) -> list[Any]:
    return [items[start + step * position] for position in range(count)]


def sliced_range(whole: range, start: int, step: int, count: int) -> range:
    first = whole.start + whole.step * start
    return range(first, first + whole.step * step * count, whole.step * step)


def splice(items: list[Any], start: int, step: int, count: int, new: list[Any] | None) -> None:
    if step == 1:
        tail = items[start + count :]
        truncate(items, start)
        list.extend(items, () if new is None else new)
        list.extend(items, tail)
    elif new is None:
        gone = range(start, start + step * count, step)
        replace_items(items, [item for position, item in enumerate(items) if position not in gone])
    else:
        if len(new) != count:
            raise ValueError("attempt to assign a sequence to an extended slice of another size")
        for position in range(count):
            items[start + step * position] = new[position]


def close_gap(items: list[Any], position: int) -> None:
    for at in range(position, len(items) - 1):
        items[at] = items[at + 1]
    truncate(items, len(items) - 1)


class Row(list[Any]):
    """A list in place of a tuple whose length depends on the data."""

    stands_for = tuple

    @classmethod
    def in_python(cls, items: list[Any]) -> tuple[Any, ...]:
        return tuple(items)

    def __getitem__(self, index: Any) -> Any:
        found = list.__getitem__(self, index)
        return Row(found) if isinstance(index, slice) else found

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError("'tuple' object does not support item assignment")

    def __add__(self, other: Any) -> Any:
        return Row([*self, *other]) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Row([*other, *self]) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Any:
        return Row(list(self) * count) if isinstance(count, (int, np.integer)) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        return (
            NotImplemented if isinstance(other, np.ndarray) else isinstance(other, tuple) and list(self) == list(other)
        )

    __iadd__, __imul__, __rmul__ = __add__, __mul__, __mul__


Row.__name__ = "tuple"


def columns_of(rows: list[Any]) -> Iterator[Any]:
    """`zip(*rows)`."""
    if not rows:
        raise ValueError("zip(*rows) needs at least one row in compiled code")
    if isinstance(rows[0], tuple) and is_known(len(rows[0])):
        return iter(tuple([Row([row[at] for row in rows]) for at in tuple(range(len(rows[0])))]))
    return iter([Row([row[at] for row in rows]) for at in range(min([len(row) for row in rows]))])


def to_list(array: Any) -> list[Any]:
    return [item.tolist() for item in array]


def repeated(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def is_same(item: Any, wanted: Any) -> Any:
    """As a container compares them. Whether two strings are one object would be a question for Python."""
    return (not isinstance(wanted, str) and as_users(operator.is_, item, wanted)) or item == wanted


def contains(iterable: Any, wanted: Any) -> bool:
    if isinstance(iterable, range) and isinstance(wanted, (int, np.integer)):
        offset = wanted - iterable.start
        return bool(offset % iterable.step == 0 and 0 <= offset // iterable.step < len(iterable))
    return any(is_same(item, wanted) for item in iterable)


def compare_sequences(compare: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    is_equality = compare is operator.eq or compare is operator.ne
    if is_equality and len(left) != len(right):
        return compare is operator.ne
    for first, second in zip(left, right):
        if not is_same(first, second):
            return compare is operator.ne if is_equality else compare(first, second)
    return compare(len(left), len(right))


@replaces(list.index, tuple.index)
def index(items: Any, wanted: Any, start: int = 0, stop: int = 2**62) -> int:
    places = range(len(items))[start:stop]
    for position, item in enumerate(items):
        if places.start <= position < places.stop and is_same(item, wanted):
            return position
    raise ValueError("the item is not in the sequence")


@replaces(list.count, tuple.count)
def count_of(items: Any, wanted: Any) -> int:
    return sum(1 if is_same(item, wanted) else 0 for item in items)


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
    for each in keys:
        if _is_float(each):
            require_order(len(keys) < 3 or not np.isnan(each))
    if is_known(len(items)) and len(items) <= _LONGEST_NETWORK:
        pairs = list(zip(keys, items))
        for sweep in tuple(range(len(pairs))):
            for at in tuple(range(sweep % 2, len(pairs) - 1, 2)):
                low, high = pairs[at], pairs[at + 1]
                swap = low[0] < high[0] if reverse else high[0] < low[0]
                pairs[at], pairs[at + 1] = (high, low) if swap else (low, high)
        return [item for _, item in pairs]
    return [items[position] for position in _merge_order(keys, reverse)]


def require_order(is_ordered: bool) -> None:
    """A refusal at run time."""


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


# Objects.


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


def state_of(value: Any, has_method: bool) -> Any:
    return value.__getstate__() if has_method else dict(vars(value)) or None


def with_state(blank: Any, state: Any) -> Any:
    if state is not None and hasattr(blank, "__setstate__"):
        blank.__setstate__(state)
    elif state is not None:
        for name, item in state.items():
            object.__setattr__(blank, name, item)
    return blank


# Folds.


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
def reduce(function: Any, iterable: Iterable[Any], /, initial: Any = MISSING) -> Any:
    result = initial
    for item in iterable:
        result = item if result is MISSING else function(result, item)
    if result is MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


def extreme(is_better: Any, iterable: Iterable[Any], key: Any = None, default: Any = MISSING) -> Any:
    """Floats that tie share the derivative."""
    found = None
    for item in iterable:
        rank = item if key is None else key(item)
        if key is None and _is_float(item):
            rank = type(item)(primitive("detach", item))
        if found is None or is_better(rank, found[1]):
            found = (item, rank, item if key is None and _is_float(item) else 0.0, 1)
        elif key is None and _is_float(item) and rank == found[1]:
            found = (found[0], found[1], found[2] + item, found[3] + 1)
    if found is None:
        if default is MISSING:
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


# Iterators.


class Resumable:
    """A generator whose `advance` gives a tuple of the next item, or None."""

    def __init__(self, advance: Callable[[], Any], is_users: bool) -> None:
        self.advance, self.is_users = advance, is_users

    def __iter__(self) -> Resumable:
        return self

    def __next__(self) -> Any:
        if (found := self.advance()) is None:
            raise StopIteration
        return found[0]


def cut_like(value: Any, example: Any) -> Any:
    """As a bool or an int, on the paths where the example is one. NumPy's part of the library cannot tell those."""
    if isinstance(example, (bool, np.bool_)):
        return value != 0
    return np.trunc(value) if isinstance(example, (int, np.integer)) else value


def member_with(cls: Any, members: tuple[tuple[int, Any], ...], wanted: Any) -> Any:
    """Of an enum."""
    for value, member in members:
        if value == wanted:
            return member
    raise ValueError(f"{wanted!r} is not a valid {cls.__qualname__}")


def until_stopped(iterator: Any) -> Iterator[Any]:
    while (item := next_or(iterator, MISSING)) is not MISSING:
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


def zip_strictly(rows: Iterable[Any], sequences: tuple[Any, ...], strict: bool) -> Iterator[tuple[Any, ...]]:
    yield from rows
    require_one_length(strict, *[stored_length(sequence) for sequence in sequences])


def stored_length(sequence: Any) -> int:
    return len(sequence)


def zip_generator(before: Any, driver: Iterable[Any], after: Any, strict: bool) -> Iterator[tuple[Any, ...]]:
    """`before` and `after` give the other columns, if there are any. The driver waits for those before it."""
    heads, tails = (iter(itertools.repeat(()) if rows is None else rows) for rows in (before, after))
    head = next(heads, None)
    if head is None and not strict:
        return
    for item in driver:
        tail = next(tails, None)
        if head is None or tail is None:
            require_one_length(strict, 0, 1)
            return
        yield (*head, item, *tail)
        head = next(heads, None)
        if head is None and not strict:
            return
    if strict and ((before is not None and head is not None) or (after is not None and next(tails, None) is not None)):
        require_one_length(strict, 0, 1)


def zip_in_step(iterables: tuple[Any, ...], strict: bool) -> Iterator[tuple[Any, ...]]:
    """For when no one of them can drive the loop alone."""
    iterators = tuple([iter(iterable) for iterable in iterables])
    while (row := _next_row(iterators, strict)) is not None:
        yield row


def _next_row(iterators: tuple[Any, ...], strict: bool) -> tuple[Any, ...] | None:
    """In a generator that is resumed, this loop would be a real one, and the row would have no one length."""
    row: tuple[Any, ...] = ()
    for iterator in iterators:
        if (item := next(iterator, MISSING)) is MISSING:
            if strict and (row or any(next(other, MISSING) is not MISSING for other in iterators[1:])):
                require_one_length(strict, 0, 1)
            return None
        row += (item,)
    return row


def enumerate_generator(iterable: Iterable[Any], position: int) -> Iterator[tuple[int, Any]]:
    for item in iterable:
        yield position, item
        position += 1


def nth_count(start: Any, step: Any, position: int) -> Any:
    return start if step is None else start + position * step


def first_of_each(items: Iterable[Any], times: int) -> Iterator[Any]:
    return (item for item, _ in zip(items, range(times)))


@replaces(map)
def mapped(function: Any, *iterables: Iterable[Any], strict: bool = False) -> Iterator[Any]:
    return (function(*row) for row in zip(*iterables, strict=strict))


def holds(test: Any, item: Any) -> Any:
    return as_users(bool, item if test is None else as_users(test, item))


@replaces(filter)
def filtered(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if holds(function, item))


def chain_from(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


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
