"""What a solver's function stores is right when it is read after the solve, or else the call is refused."""

import types

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import odeint, quad, solve_ivp

import tangential as tg
from support.cpython import assert_gradient_agrees
from tangential._intrinsics import solvers

ROOT_FINDERS = {
    "brentq": lambda f: optimize.brentq(f, 0, 5, xtol=1e-14),
    "newton": lambda f: optimize.newton(f, 1.0, tol=1e-14),
    "fsolve": lambda f: optimize.fsolve(lambda x: f(x[0]), [1.0], xtol=1e-13),
}


@pytest.mark.parametrize("name", ROOT_FINDERS)
@pytest.mark.parametrize("place", ["field", "cell", "array"])
def test_what_a_residual_leaves_moves_with_the_root(name, place):
    def duty(flow):
        state, cell, buffer = types.SimpleNamespace(duty=0.0), 0.0, np.zeros(2)

        def residual(rise):
            nonlocal cell
            if place == "field":
                state.duty = flow * rise
            elif place == "cell":
                cell = flow * rise
            else:
                buffer[1] = flow * rise
            return flow * rise + rise**3 - 4

        solve(residual)
        return state.duty + cell + buffer[1]

    solve, step = ROOT_FINDERS[name], 1e-4
    assert tg.gradient(duty)(1.3) == pytest.approx((duty(1.3 + step) - duty(1.3 - step)) / (2 * step), 1e-5)


@pytest.mark.parametrize(
    "solve", [*ROOT_FINDERS.values(), lambda f: optimize.newton(f, 1.0, tol=1e-6), lambda f: optimize.bisect(f, 0, 5)]
)
def test_the_best_point_so_far_moves_with_the_root(solve):
    def best_rise(flow):
        best = np.array([np.inf, 0.0])

        def residual(rise):
            excess = flow * rise + rise**3 - 4
            if abs(excess) < best[0]:
                best[:] = abs(excess), rise
            return excess

        solve(residual)
        return best[1]

    rise = best_rise(1.3)
    assert tg.gradient(best_rise)(1.3) == pytest.approx(-rise / (1.3 + 3 * rise**2), 1e-6)


def test_a_function_that_fills_its_own_objects_stores_nothing():
    def function(x):
        def own(x):
            parts = {}
            parts["square"] = x * x
            return parts["square"]

        outer = []
        return solvers.with_effects(own, x)[1], solvers.with_effects(outer.append, x)[1]

    assert tg.compiled(function)(1.0) == (False, True)


def keeping_its_last_result(flow, state):
    def residual(rise):
        if rise != state.rise:
            state.rise, state.height = rise, flow * rise + rise**3
        return state.height - 4

    return residual


def starting_from_its_last_result(flow, state):
    def residual(rise):
        while abs(excess := state.height**3 + state.height - rise) > 1e-12:
            state.height -= excess / (3 * state.height**2 + 1)
        return state.height + rise - flow

    return residual


@pytest.mark.parametrize("name", ROOT_FINDERS)
@pytest.mark.parametrize("make", [keeping_its_last_result, starting_from_its_last_result])
def test_a_residual_that_uses_its_last_result(name, make):
    def function(flow):
        state = types.SimpleNamespace(rise=-1.0, height=0.0)
        return np.sum(solve(make(flow, state))) + 3 * state.height

    solve, step = ROOT_FINDERS[name], 1e-4
    expected = (function(1.3 + step) - function(1.3 - step)) / (2 * step)
    assert tg.gradient(function)(1.3) == pytest.approx(expected, 1e-5)


def test_a_residual_that_remembers_every_result_is_refused():
    def root(flow):
        heights = {}
        return optimize.brentq(lambda rise: heights.setdefault(rise, flow * rise + rise**3) - 4, 0, 5)

    with pytest.raises(tg.DifferentiationError, match="remembers its results"):
        tg.gradient(root)(1.3)


def test_what_the_derivative_for_newtons_method_leaves():
    def slope_at_root(level):
        latest = [0.0]

        def slope(x):
            latest[0] = 3 * x * x + 1
            return latest[0]

        optimize.newton(lambda x: x**3 + x - level, 1.0, slope, tol=1e-13)
        return latest[0]

    assert tg.gradient(slope_at_root)(2.0) == pytest.approx(1.5)


def peak_in_a_list(drive):
    highest = [0.0]

    def rates(_, y):
        highest[0] = max(highest[0], y[0])
        return drive - y

    solve_ivp(rates, (0, 1), [0.0])
    return highest[0]


def latest_in_a_field(drive):
    state = types.SimpleNamespace(flux=0.0)

    def rates(y, _):
        state.flux = drive - y[0]
        return [state.flux]

    odeint(rates, [0.0], [0, 1])
    return state.flux


def latest_in_an_array(drive):
    scratch = np.zeros(20)

    def rates(_, y):
        scratch[:] = drive - y
        return scratch.copy()

    solve_ivp(rates, (0, 1), np.zeros(20))
    return scratch.sum()


def left_by_an_event(drive):
    latest = [0.0]

    def half(time, y):
        latest[0] = drive * time
        return y[0] - 0.5

    half.terminal = True
    solve_ivp(lambda _, y: -drive * y, (0, 5), [1.0], events=half)
    return latest[0]


def recording_integral(drive, record):
    def height(time):
        record[0] = drive * time
        return drive * time * time

    return quad(height, 0, 1)[0]


def beside_another_element(drive):
    record = np.zeros(2)
    record[1] = recording_integral(drive, record)
    return record.sum()


def reset_on_another_path(drive):
    area = recording_integral(drive, record := [0.0])
    if drive > 5:
        record[0] = 0.0
    return area + record[0]


def read_on_the_next_turn(drive):
    record, total = np.zeros(1), 0.0
    for _ in range(20):
        total += record[0]
        total += recording_integral(drive, record)
    return total


@pytest.mark.parametrize(
    "function",
    [
        peak_in_a_list,
        latest_in_a_field,
        latest_in_an_array,
        left_by_an_event,
        beside_another_element,
        reset_on_another_path,
        read_on_the_next_turn,
    ],
)
def test_what_a_right_hand_side_leaves_is_refused(function):
    with pytest.raises(tg.DifferentiationError, match="read after the solve"):
        tg.gradient(function)(3.0)


def test_scratch_space_and_a_later_call_are_no_state():
    def flux(drive):
        state, scratch = types.SimpleNamespace(flux=0.0, gain=2.0 * drive), np.zeros(3)

        def rates(_, y):
            scratch[:] = drive - y
            state.flux = scratch[0]
            return scratch.copy()

        end = solve_ivp(rates, (0, 1), np.zeros(3), rtol=1e-10, atol=1e-12).y[:, -1]
        rates(1.0, end)
        return state.flux * state.gain + scratch[1]

    assert_gradient_agrees(flux, 3.0)
