"""Iterators, generators and the builtins that fold them."""

import collections
import functools
import itertools
import math
import operator
from collections import abc

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_same_outcome, differentiated_at, evaluated_at

X = np.linspace(0.3, 1.7, 12)


@differentiated_at(X)
def test_zip_enumerate_reversed(x):
    total = 0.0
    for k, (a, b, c) in enumerate(zip(x, reversed(x), x[2:]), start=1):
        total += k * a * b / c
    for weight, value in zip((1.0, 2.0, x[0]), x):
        total += weight * value
    return total


@differentiated_at(X)
def test_an_iterator_remembers_its_place(x):
    items = iter(x)
    total = next(items)
    for value in items:
        total += value * next(items, 5.0)
    return total + sum(items)


def decay(start, rate, count):
    state = start
    for _ in range(count):
        yield state
        state = state * rate
    yield from (rate, start)


def forever(x):
    while True:
        x = math.cos(x)
        yield x


@differentiated_at(0.7, 20)
def test_generators(x, count):
    total = sum(k * value for k, value in enumerate(decay(x, x, count)))
    for value, weight in zip(forever(x), X):
        total += value * weight
    return total + next(v for v in decay(x, 0.5, count) if v < 0.1) + sum(itertools.islice(forever(x), 2, 15, 3))


@differentiated_at(X)
def test_comprehensions(x):
    pairs = [a * b for k, a in enumerate(x) if a > 0.5 for b in x[:k] if b < 1.5]
    late = [lambda: k for k in range(3)]
    running = [(last := value * 2) for value in x]
    return sum(pairs) + late[0]() * last + running[1]


@differentiated_at(X)
def test_folds(x):
    total = (
        max(x) * min(v * v for v in x) + max(x, key=lambda v: -abs(v - 1.02)) + min(x[0], 2, x[3]) + max([], default=0)
    )
    if any(v > 1 for v in x) and all(x > 0):
        total += functools.reduce(operator.mul, x) + math.prod(x[:3]) + math.fsum(map(math.sin, x))
    return total + sum(filter(lambda v: v > 1, x))


@differentiated_at(X)
def test_itertools(x):
    total = sum(a * b**2 for a, b in itertools.combinations(x, 2))
    total += sum((b - a) ** 2 for a, b in itertools.pairwise(itertools.accumulate(x)))
    total += sum(x[i] / x[j] for i, j in itertools.product(range(len(x)), repeat=2))
    total += sum(a - 2 * b * b for a, b in itertools.permutations(x[:3], 2))
    total += sum(itertools.chain(x, [x[0]], itertools.repeat(x[1], 3)))
    for k, value in zip(itertools.count(5), itertools.takewhile(lambda v: v < 1, x)):
        total += k * value
    return total


@evaluated_at((7, 2), (-7, 2), (7, -3))
def test_ranges_and_integers(a, b):
    steps = range(a, 40, abs(b))
    return list(range(a, -a, -b)), len(steps), steps[-1], 9 in steps, divmod(a, b), a**2, round(a / b), a >> 1


def test_ties_in_the_builtins_share_the_derivative():
    assert tg.gradient(lambda a, b: max(a, b), wrt=(0, 1))(1.0, 1.0) == (0.5, 0.5)
    assert tg.gradient(lambda x: min(x[0], x[1], x[2], 7.0))(np.ones(3)) == pytest.approx([1 / 3] * 3)
    assert tg.gradient(lambda x: max(v for v in x))(np.ones(10)) == pytest.approx([0.1] * 10)


@differentiated_at(X)
def test_generators_are_resumed(x):
    source, squares = forever(x[0]), (value**2 for value in x if value > 0.5)
    total = sum(value * next(source) for value in x) + next(squares)
    for a, b in zip(decay(x[1], x[2], len(x)), squares):
        total += a * b
    return total + sum(a * b for a, b in zip(*[iter(x)] * 2))


def test_a_progress_bar_counts_the_turns(capsys):
    tqdm = pytest.importorskip("tqdm").tqdm

    def function(x, count):
        bar = tqdm(range(count), desc="steps")
        for _ in bar:
            x = x * 1.01
            bar.set_postfix(x=x)
        return x

    assert tg.gradient(function)(1.0, 30) == pytest.approx(1.01**30)
    assert "30/30" in capsys.readouterr().err


@differentiated_at(X)
def test_a_generator_expression_is_lazy_and_runs_once(x):
    a = x.copy()
    k = 1.0
    g = (v * k for v in a)
    a *= 2
    k = x[0]
    return sum(g) + sum(g)


@differentiated_at(X)
def test_a_loop_sees_writes_to_its_array(x):
    a = x.copy()
    t = 0.0
    for k, v in enumerate(a):
        a[(k + 1) % 12] *= v
        t += v
    for row in a.reshape(4, 3):
        row *= 2
    return t + a.sum()


@differentiated_at(X)
def test_tee(x):
    a, b = itertools.tee(x)
    next(b)
    return sum(p * q for p, q in zip(a, b))


@differentiated_at(X)
def test_groupby(x):
    return sum(len(list(g)) * x[0] for k, g in itertools.groupby([1, 1, 2]))


@pytest.mark.parametrize(
    "make, grow",
    [
        (lambda x: {"a": x, "b": x}, lambda table, key: table.pop(key)),
        (lambda x: {round(x), 7}, lambda items, item: items.add(item + 10)),
        (lambda x: collections.deque([x, x]), lambda queue, item: queue.append(item)),
    ],
    ids=["dict", "set", "deque"],
)
def test_a_loop_may_resize_its_container_only_if_it_then_leaves(make, grow):
    def run(x, leaves):
        container = make(x)
        for item in container:
            grow(container, item)
            if leaves:
                break
        return len(container)

    for leaves in (True, False):
        assert_same_outcome(run, 1.0, leaves)


def test_sorting_a_nan_is_refused():
    with pytest.raises(tg.DifferentiationError, match="NaN is being sorted"):
        tg.compiled(lambda items: sorted(items))([3.0, math.nan, 1.0])


def test_index_takes_bounds():
    for start, stop in [(1, 3), (-1, 5), (1, 2)]:
        assert_same_outcome(lambda *bounds: [2.0, 1.0, 2.0].index(2.0, *bounds), start, stop, messages=False)


@differentiated_at(X)
def test_zip_of_a_tuple_whose_length_depends_on_the_path(x):
    weights = (x[0], x[1]) if x[0] > 0 else (x[2],)
    return sum(weight * value for weight, value in zip(weights, (2.0, x[3])))


@differentiated_at(X)
def test_indexing_with_an_array_inside_try(x):
    try:
        return np.sum(x[np.nonzero(x > 1)[0]] ** 2)
    except IndexError:
        return 0.0


@differentiated_at(X)
def test_a_resumed_generator_yields_inside_try(x):
    def ratios(items):
        position = 0
        try:
            while True:
                try:
                    yield items[position] / (position % 3)
                except ZeroDivisionError:
                    yield 2 * items[position + 1]
                else:
                    yield items[position] ** 2
                position += 1
        except (KeyError, IndexError):
            yield items[0] ** 3

    first, second = ratios([float(item) for item in x]), ratios([float(item) for item in x[:10]])
    return next(first) * sum(a * b for a, b in zip(first, second))


def test_a_resumed_generator_does_not_catch_what_its_consumer_raises():
    def safely(items):
        try:
            yield from items
        except ZeroDivisionError:
            yield 0.0

    def function(x):
        items = safely(x)
        return 1.0 / float(next(items)) + next(items)

    assert_same_outcome(function, np.arange(20.0))


class Squares:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        for item in self.items:
            yield item * item


@differentiated_at(X)
def test_iter_of_a_class_whose_iterator_is_a_generator(x):
    squares = iter(Squares(x))
    return next(squares) * next(squares) * sum(squares)


@evaluated_at((X,))
def test_only_generators_are_generators(x):
    resumed, resumed_map = (item for item in x), map(abs, x)
    next(resumed), next(resumed), next(resumed_map), next(resumed_map)
    iterators = (item for item in x), resumed, iter(Squares(x)), map(abs, x), resumed_map, itertools.chain(x, x), x.flat
    return [(isinstance(each, abc.Generator), isinstance(each, abc.Iterator)) for each in iterators]


def _reciprocals(x):
    for position in range(len(x)):
        yield float(x[position]) / (position - 2)


@pytest.mark.parametrize(
    "make",
    [
        _reciprocals,
        lambda x: (float(x[at]) / (at - 2) for at in range(len(x))),
        lambda x: map(lambda at: float(x[at]) / (at - 2), range(len(x))),
    ],
)
def test_an_error_ends_a_generator_but_not_a_map(make):
    def function(x):
        items, total = make(x), 0.0
        for _ in x:
            try:
                total += next(items, 100.0)
            except ZeroDivisionError:
                total *= 2
        return total

    assert_same_outcome(function, X)


@evaluated_at((2,), (40,))
def test_an_iterator_that_has_ended_stays_so_when_its_list_grows(count):
    items = [float(at) for at in range(count)]
    looped, advanced, unfinished = iter(items), enumerate(items), iter(items)
    total = sum(looped)
    while next(advanced, None) is not None:
        total += next(unfinished)
    items.append(100.0)
    return total, list(looped), next(advanced, None), next(unfinished, None)


def logged(items, log):
    try:
        yield from items
    finally:
        log.append(1.0)


@evaluated_at((np.arange(20.0),))
def test_a_generator_is_closed_when_a_loop_leaves_it(x):
    log = []
    for each in logged(x, log):
        if each > 2:
            break
    stored = logged(x, log)
    return sum(stored), len(log)


def test_leaving_a_stored_generator_that_has_to_be_closed_is_refused():
    def function(x):
        log = []
        stored = logged(x, log)
        for each in stored:
            if each > 2:
                break
        return len(log)

    with pytest.raises(tg.DifferentiationError, match="stored generator"):
        tg.compiled(function)(np.arange(20.0))


class Table(abc.Mapping):
    def __init__(self, entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        yield from self.entries

    def __len__(self):
        return len(self.entries)


def scaled(items, factor):
    for item in items:
        yield item * factor


@differentiated_at(X)
def test_a_resumed_generator_yields_from_a_class_whose_iterator_is_one(x):
    table = Table({1: x[0], 2: x[1]})
    return sum(weight * table[key] for weight, key in zip(scaled(x, 2), table.keys()))


@differentiated_at(X)
def test_a_zip_of_generators_is_resumed(x):
    pairs = zip(scaled(x, 2), scaled(x, x[0]))
    return math.prod(next(pairs)) * math.prod(next(pairs))


@differentiated_at(X)
def test_a_map_of_a_map_is_resumed(x):
    items = iter([x[0], x[1], x[2]])
    for _ in range(2):
        items = map(lambda item: item * x[3], items)
    return next(items) * next(items)


def test_a_chain_of_generators_whose_length_the_data_decide_is_refused():
    def function(x, count):
        items = scaled(x, 2)
        for _ in range(int(count)):
            items = scaled(items, x[0])
        return next(items) * next(items)

    with pytest.raises(tg.DifferentiationError, match="resumed here inside another like it"):
        tg.gradient(function, wrt=0)(X, 3.0)
