"""Numbers that have one class on one path and another on another."""

import functools
import itertools
import operator
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_gradient_agrees, assert_same_outcome, differentiated_at

PAIRS = [
    (0, 2.5),
    (0.0, np.float64(0.0)),
    (3, np.float32(0.5)),
    (1000, np.uint8(200)),
    (2**40, np.int64(2**62)),
    (True, np.True_),
    (True, 2),
    (2.0, 1j),
]
BINARY = ["add", "truediv", "floordiv", "lt", "and_"]


@pytest.mark.parametrize("pair", PAIRS, ids=repr)
def test_each_path_keeps_its_class(pair):
    def describe(first, x, y):
        number = x if first[0] else y
        return number, isinstance(number, int), type(number) is float, number is True, f"{number}", [number] * 2

    for first in (True, False):
        assert_same_outcome(describe, np.array([first]), *pair)


@pytest.mark.parametrize("pair", PAIRS, ids=repr)
@pytest.mark.parametrize("name", BINARY)
def test_an_operator_follows_the_class(pair, name):
    function = getattr(operator, name)

    def apply(first, x, y):
        return function(x if first[0] else y, x if first[1] else y)

    for first in itertools.product((True, False), repeat=2):
        if not (name in ("lt", "floordiv") and 1j in pair):
            assert_same_outcome(apply, np.array(first), *pair, messages=False)


def test_a_total_of_nothing_is_pythons_zero():
    def share(x, weights):
        total = 0
        for weight in weights:
            if weight > 0.0:
                total += weight
        return x / total, total

    for weights in (-np.ones(20), np.ones(20), np.full(20, np.inf)):
        assert_same_outcome(share, 1.0, weights)


def test_the_extreme_keeps_its_class():
    def clipped(x, small):
        return max(x, 0), min(1000, small), max(1000, small), max([x, 0][i] for i in range(2)), 1 / max(x, 0)

    for x in (np.float64(2.0), np.float64(-2.0)):
        assert_same_outcome(clipped, x, np.uint8(7), messages=False)


def test_an_int_beside_a_float_is_still_an_index():
    def pick(items, x):
        place = 1 if x > 0.0 else x
        return items[place], np.array(items)[place], len(range(place))

    for x in (1.0, -1.0):
        assert_same_outcome(pick, [3.0, 4.0], x, messages=False)


def test_an_int_to_a_power_of_either_sign():
    for x in (1.0, -1.0):
        assert_same_outcome(lambda x: (2 if x > 0.0 else x) ** -1, x)


def test_a_single_dispatch_follows_the_class():
    @functools.singledispatch
    def scale(number):
        return 1.0

    scale.register(int, lambda number: 2.0)
    for x in (1.0, -1.0):
        assert_same_outcome(lambda x: scale(max(x, 0)), x)


@dataclass
class Tally:
    amount: float = 0


def test_the_callers_lists_and_fields_keep_their_classes():
    def update(items, tally, x):
        items[len(items) // 2] = x
        items.append(0)
        if x > 0.0:
            tally.amount += x

    for x, items in itertools.product((1.0, -1.0), ([1, 2.0, np.float64(3.0)] * 10, [1.0] * 30, [1] * 30)):
        assert_same_outcome(update, items, Tally(), x)


def test_a_large_uint64_stays_positive():
    huge = np.array([1, 2**64 - 1], np.uint64)
    assert_same_outcome(lambda x: (x.max(), x[1], list(x) * 20, float(x[1]), max(x[0], x[1])), huge)
    assert_same_outcome(lambda x: x - np.uint64(1), huge[1])
    with pytest.raises(OverflowError):
        tg.compiled(lambda x: int(x[1]))(huge)


@differentiated_at(np.array([0.5, -1.5, 2.0]))
def test_the_derivative_follows_the_path(x):
    total = 0
    for item in x:
        clipped = max(item, 0)
        total += 3 * clipped if isinstance(clipped, float) else item * item
    return total


@pytest.mark.parametrize("first", [-1.0, 0.25])
@pytest.mark.parametrize("floor", [0, False])
def test_the_first_result_decides_the_class_of_the_rest(first, floor):
    def clipped(value):
        return value if value > 0 else floor

    def function(x):
        return x @ (np.vectorize(clipped)(x) * 1.0 + np.apply_along_axis(lambda row: clipped(row[0]), 1, x[:, None]))

    assert_gradient_agrees(function, np.array([first, 0.5, -0.3, 2.5]))
