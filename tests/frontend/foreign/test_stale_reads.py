"""Code that runs in Python never finds the old value of what the call has written."""

import logging

import numpy as np
import pandas as pd
import pytest

import tangential as tg

SERIES, SETTINGS, BUFFER, RATE = pd.Series([1.0, 2.0, 3.0]), {"rate": 0.0}, np.zeros(2), 0.0
LONG, CALLS, LOG = [0.0] * 100, [], logging.getLogger(__name__)


class Clock:
    time = 0.0

    def __repr__(self):
        return "." * int(Clock.time)

    def __call__(self, value):
        return value * len(CALLS)


class Stamp(logging.Filter):
    def filter(self, record):
        return RATE > 1


LOG.addFilter(Stamp())


def scaled(value):
    return value * SETTINGS["rate"]


def in_a_dict(x, rate):
    SETTINGS["rate"] = rate
    return x * float(SERIES.apply(scaled).sum())


def in_a_global(x, rate):
    global RATE
    RATE = rate
    return x * float(SERIES.apply(lambda value: value * RATE).sum())


def in_a_long_list(x, rate):
    LONG[int(rate)] = rate
    return x * float(SERIES.apply(lambda value: value * LONG[3]).sum())


def in_a_class(x, rate):
    Clock.time = rate
    return x * len(repr(Clock()))


def on_the_turn_before(x, rate):
    total = 0.0
    for turn in range(int(10 * rate)):
        total += x * float(SERIES.apply(scaled).sum())
        SETTINGS["rate"] = rate * turn
    return total


def for_a_filter(x, rate):
    global RATE
    RATE = rate
    LOG.warning("a step")
    return x


def with_a_derivative(x, rate):
    BUFFER[0] = x
    return rate * x * float(SERIES.apply(lambda value: value * BUFFER[0]).sum())


@pytest.mark.parametrize(
    "function",
    [in_a_dict, in_a_global, in_a_long_list, in_a_class, on_the_turn_before, for_a_filter, with_a_derivative],
)
def test_it_is_refused(function):
    with pytest.raises(tg.DifferentiationError, match="runs in Python, where it may read"):
        tg.gradient(function, 0, strict=True)(0.7, 3.0)


def test_the_general_tier_takes_it(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    with pytest.warns(tg.DifferentiationWarning, match="general tier"):
        assert tg.gradient(in_a_dict, 0)(0.7, 5.0) == 30.0


def test_what_python_does_not_read_or_reads_first_may_be_written(capsys):
    def function(x):
        CALLS.append(1)
        print(Clock())
        total = x * float(SERIES.apply(scaled).sum())
        SETTINGS["rate"] = 4.0
        return total

    SETTINGS["rate"] = 2.0
    assert [tg.gradient(function, strict=True)(0.7) for _ in range(2)] == [12.0, 24.0]
