"""Code that runs in Python never finds the old value of what the call has written."""

import functools
import logging
import sys
from unittest import mock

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


CACHED = functools.lru_cache(scaled)
UFUNC = np.frompyfunc(scaled, 1, 1)
ADAPTER = logging.LoggerAdapter(logging.getLogger("other"), SETTINGS)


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


def behind_a_wrapper(x, rate):
    SETTINGS["rate"] = rate
    return x * float(SERIES.apply(CACHED).sum())


def in_an_adapter(x, rate):
    SETTINGS["rate"] = rate
    ADAPTER.warning("a step")
    return x


def in_a_ufunc(x, rate):
    SETTINGS["rate"] = rate
    return x * float(UFUNC(2.0))


def by_name(x, rate):
    global RATE
    RATE = rate
    return x * float(SERIES.apply(lambda value: value * globals()["RATE"]).sum())


def written_by_python(x, rate):
    SERIES.apply(lambda value: LONG.append(value))
    return x * rate * LONG[-1]


def with_a_derivative(x, rate):
    BUFFER[0] = x
    return rate * x * float(SERIES.apply(lambda value: value * BUFFER[0]).sum())


@pytest.mark.parametrize(
    "function",
    [
        in_a_dict,
        in_a_global,
        in_a_long_list,
        in_a_class,
        on_the_turn_before,
        for_a_filter,
        behind_a_wrapper,
        in_an_adapter,
        in_a_ufunc,
        by_name,
        written_by_python,
        with_a_derivative,
    ],
)
def test_it_is_refused(function):
    with pytest.raises(tg.DifferentiationError, match="runs in Python, where it may"):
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


def test_a_query_finds_the_variables_that_it_names(monkeypatch):
    def function(x, frame, lowest):
        return x * float(frame.query("height > @lowest")["height"].sum())

    monkeypatch.delenv("TANGENTIAL_TIER")
    with pytest.warns(tg.DifferentiationWarning, match="variables by name"):
        assert tg.gradient(function, 0)(0.7, SERIES.to_frame("height"), 1.5) == 5.0


def test_a_global_that_a_context_manager_patches_is_noticed():
    module = sys.modules[__name__]

    def function(x):
        with mock.patch.object(module, "RATE", 3.0):
            return x * RATE

    with mock.patch.object(module, "RATE", 1.0), pytest.raises(tg.DifferentiationError, match="changed a variable"):
        tg.gradient(function)(0.7)


def test_a_trial_leaves_no_old_value_in_a_cache():
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(behind_a_wrapper, 0, strict=True)(0.7, 3.0)
    assert CACHED.cache_info().currsize == 0


def chosen(value):
    return value


def test_a_function_that_is_rebound_is_examined_again(monkeypatch):
    def function(x):
        SETTINGS["rate"] += 1.0
        return x * float(SERIES.apply(lambda value: chosen(value)).sum())

    gradient = tg.gradient(function, strict=True)
    assert gradient(0.7) == 6.0
    monkeypatch.setitem(globals(), "chosen", scaled)
    with pytest.raises(tg.DifferentiationError, match="old value"):
        gradient(0.7)


def test_a_hook_that_is_added_later_is_examined():
    hooks = []

    def run_hooks(value):
        return value + sum(hook(value) for hook in hooks)

    def function(x):
        SETTINGS["rate"] += 1.0
        return x * float(SERIES.apply(run_hooks).sum())

    gradient = tg.gradient(function, strict=True)
    assert gradient(0.7) == 6.0
    hooks.append(scaled)
    with pytest.raises(tg.DifferentiationError, match="old value"):
        gradient(0.7)


MANY_SETTINGS = [{"rate": 1.0} for _ in range(25_000)] + [SETTINGS]


def test_what_lies_beyond_the_search_is_taken_to_be_found():
    def function(x):
        SETTINGS["rate"] += 1.0
        return x * float(SERIES.apply(lambda value: value * MANY_SETTINGS[-1]["rate"]).sum())

    with pytest.raises(tg.DifferentiationError, match="old value"):
        tg.gradient(function, strict=True)(0.7)


LATEST = 0.0


class Monitor(logging.Handler):
    def __init__(self):
        super().__init__()
        self.latest, self.history = 0.0, []

    def emit(self, record):
        global LATEST
        self.latest = LATEST = 2 * record.args[0]
        self.history[:] = [self.latest]


@pytest.mark.parametrize("read", [lambda x: x.latest, lambda x: x.history[0], lambda _: LATEST])
def test_what_a_handler_of_a_log_stores_does_not_lose_its_derivative(read, monkeypatch):
    log, monitor = logging.Logger("monitored"), Monitor()
    log.addHandler(monitor)

    def function(x):
        log.info("%f", x * x)
        return read(monitor) + x

    assert function(3.0) == 21.0
    with pytest.raises(tg.DifferentiationError, match="that this function uses"):
        tg.gradient(function)(3.0)
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    with pytest.raises(tg.DifferentiationError, match="a handler of this log"):
        tg.gradient(function)(3.0)
    assert tg.gradient(lambda x: log.info("%f", x * x) or x * x)(3.0) == 6.0


class Tally:
    def __init__(self):
        self.total = 0.0

    def add(self, amount):
        self.total += amount


def after_jobs(x, jobs, tally):
    for job in jobs:
        job(2.0)
    return x * tally.total


def test_a_long_list_of_methods_that_write(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    tally = Tally()
    with pytest.warns(tg.DifferentiationWarning, match="that this function uses"):
        assert tg.gradient(after_jobs)(1.5, [tally.add] * 40, tally) == tally.total == 80.0


def test_a_trial_leaves_the_list_behind_a_method_alone():
    log = []
    assert tg.gradient(after_jobs)(1.5, [log.append] * 40, Tally()) == 0.0
    assert log == [2.0] * 40
