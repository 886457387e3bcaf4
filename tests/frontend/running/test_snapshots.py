"""A rule that runs in Python may leave its slope anywhere for its pullback, and be called again before that runs."""

import math
import types

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close
from support.rules import forget_rules  # noqa: F401

settings = types.ModuleType("settings")
settings.work = np.zeros(1)
WORK, SLOPE = np.zeros(1), 0.0


class Solver:
    work, slope = np.zeros(1), 0.0

    def latest(self):
        return WORK[0]


class Slotted:
    __slots__ = ("slope",)


def assign_global(slope):
    global SLOPE
    SLOPE = slope


def in_a_cell():
    kept = None

    def keep(slope):
        nonlocal kept
        kept = slope

    return keep, lambda: kept


def in_an_attribute(holder):
    return lambda slope: setattr(holder, "slope", slope), lambda: holder.slope


solver, table, history, cells = Solver(), {}, [], [np.zeros(1) for _ in range(300)]
PLACES = {
    "a module's array": (settings.work.fill, lambda: settings.work[0]),
    "a class's array": (Solver.work.fill, lambda: Solver.work[0]),
    "behind a method": (WORK.fill, lambda: solver.latest()),
    "one of many arrays": (cells[7].fill, lambda: cells[7][0]),
    "a global": (assign_global, lambda: SLOPE),
    "a cell": in_a_cell(),
    "an instance": in_an_attribute(Solver()),
    "a class": in_an_attribute(Solver),
    "a slot": in_an_attribute(Slotted()),
    "a namespace": in_an_attribute(types.SimpleNamespace()),
    "a dict": (lambda slope: table.update(slope=np.array([slope])), lambda: table["slope"][0]),
    "the end of a list": (history.append, lambda: history[-1]),
}


def three_sines(keep, recall):
    def sine(x: float) -> float:
        return math.sin(x)

    @tg.derivative(of=sine)
    def rule(x: float):
        class Local:
            pass

        keep(math.cos(x))
        return tg.ValueWithPullback(sine(x), lambda v: v * recall())

    return lambda x: sine(x) + sine(2 * x) + sine(3 * x)


EXPECTED = sum(k * math.cos(0.7 * k) for k in (1, 2, 3))


@pytest.mark.parametrize("place", PLACES)
def test_each_pullback_finds_the_slope_of_its_own_call(place):
    keep, recall = PLACES[place]
    assert_close(tg.gradient(three_sines(keep, recall))(0.7), EXPECTED)
    assert_close(recall(), math.cos(3 * 0.7))


def test_a_pullback_may_count_and_log_and_take_from_a_stack():
    stack, log, counts = [], [], {"pullbacks": 0}

    def keep(slope):
        stack.append(slope)
        log.append("rule")

    def recall():
        counts["pullbacks"] += 1
        log.append("pullback")
        return stack.pop()

    assert_close(tg.gradient(three_sines(keep, recall))(0.7), EXPECTED)
    assert (stack, log, counts) == ([], ["rule"] * 3 + ["pullback"] * 3, {"pullbacks": 3})
