"""Hot loops go to the compiler, and behave as they do in Python."""

import collections
import contextlib
import copy
import dataclasses
import functools
import importlib
import math

import numpy as np
import pytest

import tangential as tg
from support.tiers import assert_right, named

TURNS = 4000
DATA = np.cos(np.arange(TURNS))
TOTALS = np.zeros(1)


@dataclasses.dataclass
class State:
    position: float
    field: np.ndarray
    steps: int = 0


def is_compiled(function):
    return "the loop at" in tg.explain(tg.pullback(function), np.array([0.3, 0.8]))


def recurrence(x):
    level = 0.0
    for at, value in enumerate(DATA):
        level = x[0] * level + math.sin(value * x[1]) / (1 + at)
    return level, at


def until(x):
    time, level = 0.0, x[0]
    while time < 1.0:
        time, level = time + 1 / 1999.5, level - x[1] * level * level / 2000
    return level


def leaving_early(x):
    total = 0.0
    for value, weight in zip(DATA, list(range(TURNS))):
        if weight > 3000:
            break
        if value < 0:
            continue
        total += x[0] ** value
    return total


def writing_to_a_view(x):
    whole = np.ones(8)
    part = whole[2:6]
    for _ in range(TURNS):
        part[1:] += 1e-4 * x[0] * part[:-1]
    return whole


def swapping(x):
    first = old = np.array([1.0, x[0]])
    new = np.zeros(2)
    for _ in range(TURNS + 1):
        new[:] = old + 1e-4 * x[1] * old[::-1]
        old, new = new, old
    first *= 2
    return old, new, first


def advance(state, rate):
    state.position += 1e-4 * rate * state.field[0]
    state.field *= 1 - 1e-4 * state.position
    state.steps += 1


def through_an_object(x):
    state = State(x[0], np.ones(2))
    field = state.field
    for _ in range(TURNS):
        advance(state, x[1])
    return state.position * state.steps, field


def appending(x):
    history = [x[0]]
    same = history
    for _ in range(TURNS):
        history.append(history[-1] * (1 - 1e-4 * x[1]))
    return same[::500]


def changing_nothing_here(x):
    levels, total = {"a": 1.0}, np.ones(2)
    for _ in range(TURNS):
        levels["a"] += x[0] - 0.3
        total += x[1] - 0.8
    return levels["a"], total


def with_local_functions(x):
    rate = x[0]
    decay = lambda y: -rate * y

    def step(y):
        return y + 1e-4 * decay(y)

    level = x[1]
    for _ in range(TURNS):
        level = step(level)
    return level


def inside_a_loop_that_stays(x):
    levels = []
    for name in "ab":
        level = float(int(name, 16))
        for value in DATA:
            level += 1e-3 * x[0] * value * level
        levels.append(level)
    return levels


def under_two_names(x):
    level = x * 1
    for _ in range(100):
        level = new = level + 0.01 * np.sin(level)
    new[0] = 0.0
    return level


def with_a_total_that_stays_an_int(x):
    level, penalty = 0.0, 0
    for value in DATA:
        level += x[0] * value
        if level > 100:
            penalty += (level - 100) ** 2
    return level + penalty


def leaving_a_view(x):
    whole = np.ones(2)
    for value in DATA:
        whole = whole + x[0] * value
        part = whole[:1]
    part *= 2
    return whole


def in_fortran_order(x):
    table = np.ones((2, 2), order="F")
    for value in DATA:
        table.T.reshape(-1)[1] += value * x[0]
    return table


def raising_on_overflow(x):
    total = 0.0
    with contextlib.suppress(FloatingPointError), np.errstate(over="raise"):
        for value in np.arange(TURNS):
            total += x[0] / np.exp(value * 0.5)
        return 0.0
    return total


def relax(rate, scale):
    level = 1.0
    for _ in range(TURNS):
        level -= 1e-4 * rate(level) * scale
    return level


def reading_what_changes_later(x):
    return [relax(lambda level: factor * level, x[0]) for factor in (1.0, 2.0)]


@dataclasses.dataclass
class Body:
    mass: float

    @functools.cached_property
    def first_mass(self):
        return self.mass * 1


def with_a_cached_property(x):
    body, total = Body(x[0]), 0.0
    body.mass = body.first_mass * x[1]
    for value in DATA:
        total += value * body.first_mass + body.mass
    return total


def with_an_alias(x):
    field = np.ones(3)
    edge = field[:1]
    for _ in range(TURNS):
        field += 1e-4 * x[0] * edge
    return field


def writing_to_a_global(x):
    TOTALS[0] = 0.0
    for value in DATA:
        TOTALS[0] += x[0] * value
    return TOTALS[0] * x[1]


def drawing(x):
    generator, level = np.random.default_rng(0), 0.0
    for _ in range(TURNS):
        level = x[0] * level + generator.random()
    return level, generator.random()


def raising(x):
    total = 0.0
    try:
        for at in range(TURNS + 9):
            total += x[0] * DATA[at]
    except IndexError:
        return total


def seen_by_a_closure(x):
    level = 0.0
    doubled = lambda: 2 * level
    for value in DATA:
        level += x[0] * value
    return doubled()


def short(x):
    total = 0.0
    for value in DATA[:20]:
        total += x[0] * value
    return total


HANDED = [recurrence, until, leaving_early, writing_to_a_view, swapping, through_an_object, appending]
HANDED += [in_fortran_order, changing_nothing_here, with_local_functions, inside_a_loop_that_stays]
HANDED += [under_two_names, with_a_total_that_stays_an_int, reading_what_changes_later]
KEPT = [with_an_alias, writing_to_a_global, drawing, raising, seen_by_a_closure, short]
KEPT += [leaving_a_view, raising_on_overflow, with_a_cached_property]


@pytest.mark.parametrize(**named(**{each.__name__: each for each in HANDED + KEPT}))
def test_a_loop(function):
    assert_right(function, [0.3, 0.8], rounding=1e-12)
    assert is_compiled(function) == (function in HANDED)


def test_two_calls_give_the_same_bits():
    first, second = (tg.value_with_gradient(until)(np.array([0.4, 0.7])) for _ in range(2))
    assert (first[0], first[1].tolist()) == (second[0], second[1].tolist())


def test_a_loop_that_prints_does_so_once(capsys):
    def loud(x):
        for at in range(TURNS):
            x *= 0.999
            if at == 3000:
                print("here")
        return x

    assert tg.gradient(loud)(1.0) == pytest.approx(0.999**TURNS)
    assert capsys.readouterr().out == "here\n"


@pytest.mark.parametrize("name", ["building", "garch", "heat", "soft_dtw"])
def test_the_tiers_agree_on_a_benchmark(name):
    program = importlib.import_module(name)
    arguments = program.arguments()
    general, compiled = (
        tg.flatten(tg.value_with_gradient(program.objective, 0, strict=strict)(*copy.deepcopy(arguments)))[0]
        for strict in (False, True)
    )
    np.testing.assert_allclose(general, compiled, rtol=1e-8, atol=1e-12 * np.abs(compiled).max())


def test_a_loop_writes_to_the_values_of_a_large_dict():
    def function(x):
        visits, total = {key: [0.0, 1.0] for key in range(300)}, 0.0
        for turn in range(TURNS):
            visits[turn % 300][0] += 1.0
            total += x[0] * visits[turn % 300][0]
        return total + x[1] * visits[7][0]

    assert_right(function, [0.3, 0.8])


class Account:
    def __init__(self):
        self.total = 0.0

    def add(self, amount):
        self.total += amount


JOBS = named(
    method=lambda account, amount: (account.add, amount),
    partial=lambda account, amount: (functools.partial(Account.add, account), amount),
    closure=lambda account, amount: (lambda more: account.add(amount * more), 2.0),
)


@pytest.mark.parametrize(**JOBS)
def test_a_loop_stores_what_refers_to_an_object(function):
    def deposits(x):
        account, jobs = Account(), []
        for _ in range(TURNS):
            account.total += x[1]
            jobs.append(function(account, x[0] * x[1]))
        for action, amount in jobs[:3]:
            action(amount)
        return account.total

    assert_right(deposits, [0.3, 0.8])


Record = collections.namedtuple("Record", "field time")


@dataclasses.dataclass(slots=True)
class Slotted:
    field: np.ndarray
    time: float


def recorded(cls, x):
    field, records = np.ones(2), []
    for turn in range(300):
        field = field * (1 - 0.001 * x[0])
        records.append(cls(field, x[1] * turn))
    field *= x[1]
    return sum(record.field * record.time for record in records) / 1e4


def best_rewarded(x):
    agents, best = [State(x[0] + 0.01 * at, DATA) for at in range(200)], None
    for agent in agents:
        if best is None or agent.position * x[1] > best.position * x[1]:
            best = agent
    best.position *= x[1]
    return agents[-1].position


def popped_and_scaled_by_one(x):
    stack, total = [np.ones(2) for _ in range(100)], 0.0
    kept, one = stack[-60], x[0] / 0.3
    for _ in range(90):
        top = stack.pop()
        top *= one
        total += top[0] * x[1]
    return kept, total


def damp(table, rate):
    copied = table.reshape(-1)
    copied *= rate
    table[0, 0] += 0.001 * rate


def reshaped_in_a_helper(x):
    table, carried = np.ones((3, 2)).T, np.arange(6.0).reshape(2, 3).T
    for _ in range(300):
        damp(table, x[0])
        carried = carried * (1 - 0.001 * x[1])
    return table, carried.ravel("K")


@pytest.mark.parametrize(
    **named(
        in_named_tuples=functools.partial(recorded, Record),
        in_slots=functools.partial(recorded, Slotted),
        best=best_rewarded,
        popped=popped_and_scaled_by_one,
        reshaped=reshaped_in_a_helper,
    )
)
def test_what_a_loop_leaves_is_what_python_would(function):
    assert_right(function, [0.3, 0.8], rounding=1e-12)


@pytest.mark.parametrize("start", [lambda x: np.ones(3), lambda x: np.ones(3) * x[0]], ids=["constant", "varying"])
def test_a_field_that_is_given_new_arrays_is_compiled(start):
    def relaxed(x):
        state = State(0.0, start(x))
        for _ in range(TURNS):
            state.field = 0.5 * state.field + x[0] * x[1]
        return Record(state.field, 0.0)

    assert is_compiled(lambda x: relaxed(x).field)
