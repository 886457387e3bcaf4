"""Each iterator copies its input, or reads it lazily, just where CPython's does."""

import itertools
import sys

import numpy as np
import pytest

from support.cpython import assert_same_outcome, differentiated_at

X = np.array([1.0, 1.0, 2.0, 3.0, 3.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])
# Each makes an iterator of floats.
MAKERS = {
    "product": lambda x: (u * v for u, v in itertools.product(x, (1.0, 2.0))),
    "combinations": lambda x: (u + 10 * v for u, v in itertools.combinations(x, 2)),
    "with replacement": lambda x: (u + 10 * v for u, v in itertools.combinations_with_replacement(x, 2)),
    "permutations": lambda x: (u + 10 * v for u, v in itertools.permutations(x, 2)),
    "pairwise": lambda x: (u + 10 * v for u, v in itertools.pairwise(x)),
    "cycle": lambda x: itertools.islice(itertools.cycle(x), 30),
    "islice": lambda x: itertools.islice(x, 1, 9, 3),
    "empty islice": lambda x: itertools.islice(x, 4, 2),
    "chain": lambda x: itertools.chain((0.5,), x),
    "accumulate": lambda x: itertools.accumulate(x),
    "takewhile": lambda x: itertools.takewhile(lambda v: v < 5.0, x),
    "compress": lambda x: itertools.compress(x, (1, 0, 1)),
    "zip after": lambda x: (u * v for u, v in zip(range(3), x)),
    "zip before": lambda x: (u * v for u, v in zip(x, range(3))),
    "zip between": lambda x: (u * v + w for u, v, w in zip(range(4), x, range(5))),
    "strict zip": lambda x: (u * v for u, v in zip(range(3), x, strict=True)),
    "strict zip of three": lambda x: (u * v for u, _, v in zip(range(12), range(14), x, strict=True)),
    "zip_longest": lambda x: (u + v for u, v in itertools.zip_longest(x, (1.0, 2.0), fillvalue=0.5)),
    "tee": lambda x: (u + 10 * v for u, v in staggered(*itertools.tee(x))),
    "groupby": lambda x: (label + 10 * sum(group) for label, group in itertools.groupby(x)),
    "skipped groups": lambda x: (label for label, _ in itertools.groupby(x, lambda v: v // 3)),
    "spent groups": lambda x: (1.0 * len(list(group)) for _, group in list(itertools.groupby(x))),
}
if sys.version_info >= (3, 12):
    MAKERS["batched"] = lambda x: (sum(batch) for batch in itertools.batched(x, 5))


def staggered(first, second):
    next(second, None)
    return zip(first, second)


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("x", [X, [*X.tolist(), *X.tolist()]], ids=["array", "list"])
def test_a_sequence_that_changes_in_the_loop(name, x):
    make = MAKERS[name]

    def run(x, found):
        iterator = make(x)
        x[1] += 0.25
        for item in iterator:
            found.append(float(item))
            for position in range(len(x)):
                x[position] += 0.001
        return found

    assert_same_outcome(lambda x: run(x, []), x, messages=False)


@pytest.mark.parametrize("name", MAKERS)
def test_when_each_item_is_drawn(name):
    make = MAKERS[name]

    def run(x, drawn):
        def source():
            for item in x:
                drawn[0] += 1
                yield item

        iterator = make(source())
        found = [1.0 * drawn[0]]
        for item in iterator:
            found += [1.0 * item, 1.0 * drawn[0]]
        return np.array(found)

    assert_same_outcome(run, X, np.zeros(1, int), messages=False)


def test_a_strict_zip_raises_only_at_its_end():
    def first(x, y):
        for u, v in zip(x, y, strict=True):
            if u > 2.0:
                return u * v

    assert_same_outcome(first, X, X[:-1].copy())
    assert_same_outcome(first, 0.0 * X, X[:-1].copy(), messages=False)


def test_a_count_of_floats_adds_up_its_steps():
    assert_same_outcome(lambda x: list(itertools.takewhile(lambda t: t < 1.0, itertools.count(0.0, x))), 0.1)


def test_groups_can_be_the_keys_of_a_dict():
    def totals(x):
        rows = [("a", x[0]), ("a", x[1]), ("b", x[2])]
        return {label: sum(row[1] for row in group) for label, group in itertools.groupby(rows, lambda row: row[0])}

    assert_same_outcome(totals, X)


@differentiated_at(np.linspace(0.3, 1.7, 12))
def test_derivatives_pass_through_lazy_iterators(x):
    total = sum(u * v for u, v in staggered(*itertools.tee(v * v for v in x)))
    total += sum(u * v for u, v in zip(x, itertools.cycle([x[0], 2.0])))
    total += sum(max(group) for _, group in itertools.groupby(x, lambda v: v > 1.01))
    return total + sum(u * v for u, v in itertools.zip_longest(list(x), [x[1]], fillvalue=x[2]))
