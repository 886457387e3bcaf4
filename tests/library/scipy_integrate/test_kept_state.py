"""What a solver's function stores is right when it is read after the solve, or else the call is refused."""

import types

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import odeint, solve_ivp

import tangential as tg
from support.cpython import assert_gradient_agrees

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


@pytest.mark.parametrize("function", [peak_in_a_list, latest_in_a_field, latest_in_an_array])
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
