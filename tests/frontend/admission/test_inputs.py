"""Globals, cells and class members are seen as they are at each call."""

import collections
import functools
import itertools
import sys
import types
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import tangential as tg
from tangential._runtime import pipeline

RATE, SIZE, TABLE, SETTINGS, CALLS, HISTORY = 2.0, 3, np.ones(3), {"gain": 1.0}, 0, []
THIS = sys.modules[__name__]


@pytest.fixture
def compilations(monkeypatch):
    seen, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda *given: seen.append(given) or build(*given))
    return seen


def helper(x, power=2):
    return x**power


class Constants:
    offset = 1.0

    def shift(self, x):
        return x * self.offset


class Derived(Constants):
    pass


def model(x):
    return RATE * helper(x) + np.sum(np.ones(SIZE)) * x + TABLE[0] * x * SETTINGS["gain"] + Derived().shift(x) + abs(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(THIS, "RATE", 5.0),
        lambda patch: patch.setattr(THIS, "RATE", 5),
        lambda patch: patch.setattr(THIS, "SIZE", 7),
        lambda patch: patch.setattr(THIS, "TABLE", np.arange(4, 40)),
        lambda patch: patch.setitem(SETTINGS, "gain", 3.0),
        lambda patch: patch.setattr(THIS, "helper", lambda x: x**5),
        lambda patch: patch.setattr(helper, "__defaults__", (3,)),
        lambda patch: patch.setattr(helper, "__code__", (lambda x, power: power * x**4).__code__),
        lambda patch: patch.setattr(Constants, "offset", 4.0),
        lambda patch: patch.setattr(Derived, "offset", 4.0, raising=False),
        lambda patch: patch.setattr(Derived, "shift", lambda self, x: -x, raising=False),
        lambda patch: patch.setattr(THIS, "abs", lambda x: 9 * x, raising=False),
    ],
)
def test_code_is_never_stale(change, monkeypatch):
    compiled = tg.compiled(model)
    before = compiled(1.5)
    assert before == pytest.approx(model(1.5))
    change(monkeypatch)
    assert compiled(1.5) == pytest.approx(model(1.5)) != before


def test_a_lambda_in_a_loop_compiles_once(compilations):
    for step in range(5):
        batch, scale = np.full(20 + step, 1.0 + step), float(step)
        slope = tg.gradient(lambda w: scale * step * np.sum(w * batch))(2.0)
        assert slope == pytest.approx(scale * step * batch.sum())
    assert len(compilations) == 1


def test_closures_of_one_function_keep_their_own_values():
    def make(scale):
        return lambda x: scale * x * x

    def both(x, first, second):
        return first(x) + 10 * second(x)

    same = make(1.0)
    assert tg.gradient(both)(1.0, same, same) == 22.0
    assert tg.gradient(both)(1.0, make(2.0), make(3.0)) == 64.0
    assert tg.gradient(both)(1.0, same, functools.partial(helper, power=3)) == 32.0


def test_what_keeps_changing_is_generalized(compilations):
    def function(x, items, label):
        return np.sum(x * x) * sum(items) * len(label)

    for size in range(2, 9):
        x = np.ones(size)
        assert tg.gradient(function)(x, [1.0] * size, "a" * size) == pytest.approx(2 * x * size**2)
    assert len(compilations) <= 5


def test_an_argument_that_must_be_known_is_specialized_on():
    def function(x, axis, key):
        return np.sum(np.sum(x, axis=axis) ** 2) * {"a": 1.0, "b": 2.0}[key]

    x = np.arange(6.0).reshape(2, 3)
    for axis, key in ((0, "a"), (1, "b"), (0, "b")):
        assert tg.compiled(function)(x, axis, key) == function(x, axis, key)


def test_globals_are_written_once_for_each_call(monkeypatch):
    def function(x):
        global CALLS
        CALLS += 1
        HISTORY.append(x * 2)
        function.seen += 1
        return x * CALLS

    monkeypatch.setattr(THIS, "HISTORY", [])
    monkeypatch.setattr(THIS, "CALLS", 0)
    function.seen = 0
    assert [tg.gradient(function)(float(k)) for k in range(8)] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert (CALLS, function.seen, HISTORY) == (8, 8, [2.0 * k for k in range(8)])


def test_an_attribute_of_the_users_module_is_read_at_each_call():
    settings = types.ModuleType("settings")
    for settings.gain in (1.0, 2.0):
        assert tg.gradient(lambda x: settings.gain * x)(1.0) == settings.gain


@dataclass
class Holder:
    value: float
    other: object = None


def test_an_object_that_is_passed_twice_is_one_object():
    def function(x, first, second):
        first.value += x
        return second.value

    shared = Holder(1.0)
    assert tg.gradient(function)(2.0, Holder(1.0), Holder(1.0)) == 0.0
    assert tg.value_with_gradient(function)(2.0, shared, shared) == (3.0, 1.0)
    assert shared.value == 3.0


def test_a_cyclic_constant_is_read():
    first = Holder(2.0)
    first.other = Holder(3.0, first)
    assert tg.gradient(lambda x, node: x * node.other.other.other.value)(1.0, first) == 3.0


def test_a_table_is_constant_data():
    def function(x, table):
        return np.sum((x * table["a"] - table.b.values) ** 2) + sum(x * value for value in table["b"]) + len(table)

    for size in (20, 30):
        table = pd.DataFrame({"a": np.arange(size), "b": np.linspace(0, 1, size), "name": "row"})
        expected = 2 * np.sum((2.0 * table.a - table.b) * table.a) + table.b.sum()
        assert tg.value_with_gradient(function)(2.0, table) == pytest.approx((function(2.0, table), expected))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (k for k in range(4)),
        lambda: iter([1.0, 2.0, 3.0]),
        lambda: {"a": 2.0, "b": 4.0}.values(),
        lambda: {1, 2, 3},
        lambda: tuple([0.01] * 600),
    ],
)
def test_any_iterable_is_an_argument(make):
    assert tg.gradient(lambda x, items: sum(x * float(item) for item in items))(1.0, make()) == pytest.approx(6.0)


def test_an_iterator_is_advanced_only_as_far_as_the_loop_goes():
    def function(x, items):
        for item in items:
            if int(item) > 2:
                return x * int(item)

    items = itertools.count()
    assert tg.gradient(function)(1.0, items) == 3.0 and next(items) == 4


class Defaulting(dict):
    def __init__(self, scale):
        super().__init__(scale=scale)

    def __missing__(self, key):
        return 7.0 * self["scale"]


def test_subclasses_of_dict():
    def function(x, counts, table):
        return Defaulting(x)["other"] * (counts["a"] + counts["z"]) + sum(table[k] * x for k in range(len(table)))

    assert tg.gradient(function)(1.0, collections.Counter("aab"), dict.fromkeys(range(40), 0.5)) == 34.0


FIELD = np.ones(12)


def test_an_update_in_place_does_not_rebind_a_global():
    def total(x):
        global FIELD
        FIELD[:] = 1.0
        FIELD += x
        FIELD *= x
        return FIELD.sum()

    before = FIELD
    assert tg.value_with_gradient(total)(2.0) == (72.0, 60.0)
    assert FIELD is before
    assert FIELD[0] == 6.0
