"""`solve_ivp` and `odeint` in the general tier, beside differences of tight solves."""

import bisect
import math

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from scipy.integrate import odeint, solve_ivp
from scipy.interpolate import interp1d

import tangential as tg

DAYS, RAIN = np.arange(10.0) - 3, np.array([1.0, 3, 0, 8, 2, 0, 0, 5, 1, 0])
HELD, STEPS, SERIES = interp1d(DAYS, RAIN, "previous"), interp1d(DAYS, RAIN, "zero"), pd.Series(RAIN, DAYS)


def last_state(k, rates, method="RK45", rtol=1e-6, start=1.0, **options):
    solution = solve_ivp(rates, (0, 4.6), [start], method, args=(k,), rtol=rtol, atol=1e-3 * rtol, **options)
    return pd.DataFrame({"y": solution.y[0]}).y.iloc[-1]


def difference(function, k, step=1e-4):
    return (function(k + step) - function(k - step)) / (2 * step)


def assert_right(k, rates, method="RK45", tolerance=2e-3, **options):
    value, slope = tg.value_with_gradient(lambda k: last_state(k, rates, method, **options))(k)
    assert value == pytest.approx(last_state(k, rates, method, **options), rel=1e-12)
    exact = difference(lambda k: last_state(k, rates, "DOP853", 1e-11, **options), k)
    assert slope == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_forcing_by_a_table(method):
    assert_right(0.5, lambda t, y, k: np.interp(t, DAYS, RAIN) - k * y, method)


RATES = {
    "a jump at a fixed time": (0.5, lambda t, y, k: RAIN[int(t)] - k * y),
    "a square wave": (0.5, lambda t, y, k: signal.square(t) - k * y),
    "a kink in the state": (0.5, lambda t, y, k: 3 * np.sin(t) - 1 - k * np.maximum(y, 0)),
    "a step that saturates": (0.7, lambda t, y, k: min(4 * k * (3.0 * (t > 1) - y[0]), 1.5) - y),
    "a search of a list": (0.5, lambda t, y, k: RAIN[bisect.bisect(DAYS.tolist(), t)] - k * y),
    "the nearest day": (0.5, lambda t, y, k: RAIN[round(t)] + np.sin(k * t) - y),
    "the end of a table": (0.5, lambda t, y, k: np.interp(t, [1, 2], [1, 2], 0, 0) - k * y),
    "a held spline": (0.5, lambda t, y, k: STEPS(t) - k * y),
    "a state at rest": (0.0, lambda t, y, k: k * np.sin(3 * t) + 1 - y),
    "a drive of zero": (0.0, lambda t, y, k: k * np.sin(20 * t) - 0.1 * y),
}


@pytest.mark.parametrize("case", RATES)
def test_a_right_hand_side(case):
    assert_right(*RATES[case])


def test_a_start_at_rest_under_friction():
    assert_right(0.9, lambda t, y, k: k - 0.3 * np.sign(y) - 0.1 * y, start=0.0)


MOVING_JUMPS = {
    "a comparison": lambda t, y, k: (t > 10 * k) - y,
    "a held table": lambda t, y, k: HELD(t - k) - y,
    "a series": lambda t, y, k: SERIES.asof(t - k) - y,
    "an index": lambda t, y, k: RAIN[int(t + 1 - k)] - y,
    "a spline": lambda t, y, k: STEPS(t - k) - y,
    "a phase": lambda t, y, k: np.angle(np.exp(1j * (20 * k * t - y))),
    "a fraction": lambda t, y, k: math.modf(t + k)[0] - y,
    "a remainder": lambda t, y, k: (t + k) % 1 - y,
    "a sign": lambda t, y, k: -k - 0.2 - 0.1 * np.sign(y),
    "a direction": lambda t, y, k: -k - 0.2 - 0.1 * y / np.linalg.norm(y),
}


@pytest.mark.parametrize("case", MOVING_JUMPS)
def test_a_jump_that_moves_is_refused(case):
    with pytest.raises(tg.DifferentiationError, match="jumps at a place that moves"):
        tg.gradient(lambda k: last_state(0.0, lambda t, y, _: MOVING_JUMPS[case](t, y, k), rtol=1e-3))(0.2)


def test_a_jump_that_args_move_goes_to_the_compiled_solver():
    assert_right(0.2, MOVING_JUMPS["an index"], tolerance=1e-4, dense_output=True)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_events_and_dense_output_of_a_drive_of_zero(is_terminal):
    def function(k, rtol=1e-6):
        def half(t, y):
            calls.append(t)
            return y[0] - 0.5

        half.terminal, calls = is_terminal, []
        options = {"events": half, "dense_output": True, "rtol": rtol, "atol": 1e-3 * rtol}
        solution = solve_ivp(lambda t, y: k * np.cos(30 * t) - 0.2 * y, (0, 5), [1.0], **options)
        total = solution.t_events[0][0] + solution.sol(1.3)[0] + solution.y[0, -1]
        return pd.DataFrame({"y": [total]}).y.iloc[0], len(calls)

    (_, count), slope = tg.value_with_gradient(function, has_aux=True)(0.0)
    assert slope == pytest.approx(difference(lambda k: function(k, 1e-11)[0], 0.0), rel=1e-3)
    assert count == function(0.0)[1]


def test_odeint_at_rest():
    def function(k):
        states = odeint(lambda y, t: k * np.sin(5 * t) - y, 0.0, [0, 4.6], rtol=1e-10, atol=1e-14)
        return pd.DataFrame(states).iloc[-1, 0]

    assert tg.gradient(function)(0.0) == pytest.approx(difference(function, 0.0), rel=1e-5)


def test_an_empty_span():
    def function(end):
        return pd.Series(solve_ivp(lambda t, y: 2 - y, (0, end), [0.5]).y[0]).iloc[-1]

    assert tg.gradient(function)(0.0) == pytest.approx(1.5)


def test_odeint_with_one_array_for_every_result():
    def function(k):
        rates = np.zeros(2)

        def swing(y, t):
            rates[:] = y[1], -k * y[0]
            return rates

        return odeint(swing, [1.0, 0.0], [0, 1])[-1, 0]

    assert tg.gradient(function)(4.0) == pytest.approx(-np.sin(2) / 4, rel=1e-5)
