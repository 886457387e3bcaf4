"""A call that raises leaves the caller's objects, lists and globals as Python would."""

import math
import types
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_same_outcome


def differentiated(function):
    return lambda *arguments: tg.value_with_gradient(function)(*arguments)[0]


both_ways = pytest.mark.parametrize("operator", [tg.compiled, differentiated], ids=["value", "gradient"])


@dataclass
class Body:
    mass: float = 2.0
    position: np.ndarray = field(default_factory=lambda: np.array([1.0, 2.0]))
    grid: np.ndarray = field(default_factory=lambda: np.linspace(1.0, 2.0, 100))
    steps: int = 0
    busy: bool = False


def drift(body, rates, history):
    for rate in rates:
        body.steps += 1
        body.position = body.position + math.sqrt(rate + 1.0) * body.mass
        body.busy = True
        body.grid = 0.5 * body.grid + math.log(rate + 0.75)
        history.append(body.position[0] * 1.0)
        body.position[1] += 1.0
        if rate > 5.0:
            body.mass *= 2.0
            raise RuntimeError(f"too fast at step {body.steps}")
        body.busy = False
    return body.grid.sum() + body.position[0]


@both_ways
@pytest.mark.parametrize("count", [3, 20])
def test_a_loop_that_fails_at_any_point(operator, count):
    for place in (0, 1, -1):
        for rate in (0.5, -2.0, -0.9, 6.0):
            rates = np.ones(count)
            rates[place] = rate
            assert_same_outcome(drift, Body(), rates, [], operator=operator)


@both_ways
def test_containers_that_gain_and_lose_items(operator):
    def edit(x, items, table, ordered, space):
        items[0] = x
        table["a"] = [x, (1, "two")]
        total = 1.0 / (x - 1.0)
        items.pop()
        del table["b"]
        space.new = space.same = types.SimpleNamespace(depth=x)
        ordered.move_to_end("first")
        total += 1.0 / (x - 2.0)
        space.new.depth += 1.0
        table["a"].append(None)
        del space.old
        return total + 1.0 / (x - 3.0)

    for x in (1.0, 2.0, 3.0, 4.0):
        given = [0.0, 1.0], {"a": 0, "b": 1}, OrderedDict(first=1, second=2), types.SimpleNamespace(old=1)
        assert_same_outcome(edit, x, *given, operator=operator)


def test_a_new_object_in_two_fields_stays_one():
    def share(x, space):
        space.left = space.right = [x]
        return 1.0 / x

    space = types.SimpleNamespace(left=None, right=None)
    with pytest.raises(ZeroDivisionError):
        tg.compiled(share)(0.0, space)
    assert space.left is space.right and space.left == [0.0]


CALLS, LAST = 0, None


def test_globals_and_captured_variables():
    tries = 0

    def count(x):
        global CALLS, LAST
        nonlocal tries
        CALLS, LAST, tries = CALLS + 1, "begun", tries + 1
        assert x > 0.0
        LAST = "finished"
        return x * x

    before = CALLS
    for _ in range(6):
        with pytest.raises(AssertionError):
            tg.gradient(count)(-1.0)
    assert (CALLS - before, LAST, tries) == (6, "begun", 6)


@both_ways
def test_a_long_list_of_objects(operator):
    def heavier(bodies, x):
        total = 0.0
        for body in bodies:
            body.steps += 1
            body.mass = math.log(body.mass * x)
            total += body.mass
        return total

    bodies = [Body(mass=float(25 - number), grid=np.ones(2)) for number in range(30)]
    assert_same_outcome(heavier, bodies, 1.0, operator=operator)


@both_ways
def test_a_long_list_of_numbers(operator):
    def roots(items):
        for position in range(len(items)):
            items[position] = math.sqrt(items[position])
        return sum(items)

    assert_same_outcome(roots, [float(25 - number) for number in range(30)], operator=operator)


def test_a_strided_array_that_is_differentiated():
    def roots(x):
        for position in range(len(x)):
            x[position] = math.sqrt(x[position])
        return x.sum()

    ours, theirs = (np.arange(25.0, -15.0, -1.0) for _ in range(2))
    for function, x in ((tg.gradient(roots), ours), (roots, theirs)):
        with pytest.raises(ValueError):
            function(x[::2])
    np.testing.assert_allclose(ours, theirs)


@both_ways
def test_a_recursion_that_counts_its_calls(operator):
    def descend(x, body, extra):
        body.steps += 1
        return descend(x - 1.0, body, extra) if x > 0.0 else math.log(x)

    def start(x, body, extra):
        extra.mass = 3.0
        return descend(x, body, extra)

    assert_same_outcome(start, 40.0, Body(), Body(), operator=operator)


@both_ways
def test_foreign_code_that_raises(operator):
    def parse(x, body, text):
        body.steps += 1
        return x * float(text.strip())

    for text in ("1", "2", "3", "4", "5", "six"):
        assert_same_outcome(parse, 1.0, Body(), text, operator=operator)


def test_a_function_that_never_returns():
    def give_up(body, other):
        body.steps += 10
        other.steps += 1
        raise NotImplementedError

    assert_same_outcome(give_up, Body(), Body())
    assert_same_outcome(give_up, *[Body()] * 2)


@pytest.mark.parametrize("classes", [ValueError, KeyError])
def test_a_derivative_that_is_taken_in_compiled_code(classes):
    def energy(body, x):
        body.steps += 1
        return math.log(x) * body.mass

    def train(body, x):
        for _ in range(20):
            x -= 1.0
            try:
                body.mass -= tg.gradient(energy)(body, x).mass
            except classes:
                return body.steps

    assert_same_outcome(train, Body(), 4.5)


def test_a_checkpointed_loop():
    def run(x, body):
        total = 0.0
        for _ in tg.checkpointed(range(30)):
            body.steps += 1
            body.grid = body.grid * 0.9
            x -= 1.0
            total += math.sqrt(x) * body.grid[0]
        return total

    for x in (7.5, 40.0):
        assert_same_outcome(run, x, Body(), operator=differentiated)
        assert_same_outcome(run, x, Body(), operator=lambda f: lambda *given: tg.value_with_pullback(f)(*given)[0])
