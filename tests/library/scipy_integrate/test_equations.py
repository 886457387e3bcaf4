"""`solve_ivp` and `odeint` beside SciPy's, and their derivatives beside closed forms."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg
from scipy.integrate import odeint, solve_ivp

import tangential as tg

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def differences(f, x, step=1e-4):
    x = np.asarray(x, float)
    return np.stack([(f(x + step * unit) - f(x - step * unit)) / (2 * step) for unit in np.eye(len(x))], -1)


def test_states_at_rest_have_accurate_derivatives():
    def final(p, stop, rtol, atol):
        def rate(t, y):
            return np.array([p[0] - y[0], p[1] * np.sin(20 * t) - y[1], -5 * y[2] * (1 + y[2] ** 2), 1 - p[3] * y[3]])

        return solve_ivp(rate, (0, stop), [0.0, 0.0, p[2], 0.0], rtol=rtol, atol=atol).y[:, -1]

    jacobian, rest = tg.jacobian(final), np.array([0.0, 0.0, 0.0, 1.0])
    forced = (math.sin(40) - 20 * math.cos(40) + 20 * math.exp(-2)) / 401
    expected = [1 - math.exp(-2), forced, math.exp(-10), 3 * math.exp(-2) - 1]
    assert_allclose(jacobian(rest, 2.0, 1e-8, 1e-12), np.diag(expected), 1e-6)
    assert_allclose(jacobian(rest, 1000.0, 1e-3, 1e-6)[3, 3], -1, 5e-3)


def test_a_small_sensitivity_is_not_lost_beside_a_large_one():
    def final(p):
        return solve_ivp(lambda t, y: 1e6 * p[0] + 1e-3 * p[1] * np.sin(40 * t) - y, (0, 5), [0.0], **TIGHT).y[0, -1]

    forced = (math.sin(200) - 40 * math.cos(200) + 40 * math.exp(-5)) / 1601
    assert_allclose(tg.gradient(final)(np.zeros(2)), [1e6 * (1 - math.exp(-5)), 1e-3 * forced], 1e-6)


def test_an_explicit_method_has_the_steps_and_the_value_of_scipy_while_it_is_differentiated():
    def orbit(birth, stop):
        solution = solve_ivp(lambda t, y: [y[0] * (birth - y[1]), y[1] * (y[0] - 0.8)], (0, stop), [2.0, 0.5])
        return solution.y[0, -1], (solution.t, solution.y, solution.nfev, solution.status, solution["success"])

    found = tg.value_with_gradient(orbit, has_aux=True)
    for stop in (30.0, -4.0, 0.0):
        for ours, theirs in zip(found(1.1, stop)[0][1], orbit(1.1, stop)[1], strict=True):
            assert_allclose(ours, theirs, 1e-7)


@pytest.mark.parametrize("method", ["DOP853", "BDF"])
def test_every_time_and_every_order(method):
    """The start, the end and the samples move, for a complex state."""

    def total(p):
        rate, start, stop = p
        times = np.array([start, (start + stop) / 2, stop])
        solution = solve_ivp(lambda t, y: 1j * rate * t * y, (start, stop), [1 + 0j], method, times, **TIGHT)
        return np.sum(solution.y.real * solution.t)

    def exact(p):
        times = np.array([p[1], (p[1] + p[2]) / 2, p[2]])
        return np.sum(np.cos(p[0] * (times**2 - p[1] ** 2) / 2) * times)

    hessian = tg.hessian(total)
    for p in (np.array([1.3, 0.5, 2.0]), np.array([0.0, 3.0, -1.0])):
        assert_allclose(hessian(p), tg.hessian(exact)(p), 1e-7, 1e-8)


def test_events_and_dense_output():
    def flight(p):
        def ground(t, y, gravity):
            return y[0]

        def apex(t, y, gravity):
            return y[1]

        def whistle(t, y, gravity):
            return math.sin(3 * t) - p[2]

        ground.terminal, ground.direction, whistle.direction = True, -1, 1
        fall = solve_ivp(
            lambda t, y, gravity: np.array([y[1], -gravity - 0.1 * y[1]]),
            (0, 9),
            [0.0, p[1]],
            dense_output=True,
            events=[ground, apex, whistle],
            args=(p[0],),
            vectorized=False,
            **TIGHT,
        )
        times = np.concatenate((*fall.t_events, fall.t[-1:], [fall.status, fall.sol.t_max * 0]))
        return np.concatenate((times, fall.y_events[1][0], fall.y[:, -1], fall.sol(times[:2] / 2)[0], fall.sol(0.3)))

    p = np.array([9.8, 15.0, 0.2])
    value, differential = tg.value_with_differential(flight)(p)
    assert_allclose(value, flight(p), 1e-9, 1e-9)
    assert_allclose(np.transpose([differential(unit) for unit in np.eye(3)]), differences(flight, p), 1e-6, 1e-6)


def ground(t, y):
    return y[0]


ground.terminal = True


def test_the_second_derivative_of_the_time_of_an_event():
    def landing(gravity):
        return solve_ivp(lambda t, y: [y[1], -gravity], (0, np.inf), [20.0, 0.0], events=ground, rtol=1e-10).t_events[
            0
        ][0]

    assert_allclose(tg.hessian(landing)(10.0), 0.015, 1e-7)


def test_samples_up_to_an_event_at_a_loose_tolerance():
    def heights(drag):
        def rate(t, y):
            return [y[1], -9.8 - drag * y[1] * abs(y[1])]

        solution = solve_ivp(rate, (0, 20), [20.0, 30.0], t_eval=np.linspace(0, 20, 20001), events=ground)
        return np.sum(solution.y[0]) / 1000

    found = tg.value_with_gradient(heights)
    for drag in np.linspace(0.01, 0.2, 8):
        value, slope = found(drag)
        assert value == pytest.approx(heights(drag), 1e-9)
        assert slope == pytest.approx(differences(lambda x: heights(x[0]), [drag], 1e-3)[0], 0.1)


def robertson(t, y, k1, k2, k3):
    return [-k1 * y[0] + k3 * y[1] * y[2], k1 * y[0] - k2 * y[1] ** 2 - k3 * y[1] * y[2], k2 * y[1] ** 2]


def test_stiff_kinetics_at_loose_and_tight_tolerances():
    def amounts(log_rates, rtol):
        times, atol = np.logspace(-3, 9, 13), rtol * np.array([1e-4, 1e-9, 1e-4])
        rates = tuple(np.exp(log_rates))
        solution = solve_ivp(robertson, (0, 1e9), [1, 0, 0], "Radau", times, args=rates, rtol=rtol, atol=atol)
        return solution.y[:2] * np.array([[1.0], [1e4]])

    p, jacobian = np.log([0.04, 3e7, 1e4]), tg.jacobian(amounts)
    expected = differences(lambda p: amounts(p, 1e-8), p, 1e-3)
    for rtol in (1e-2, 1e-3, 1e-6, 1e-12):
        assert_allclose(jacobian(p, rtol), expected, 0, max(3 * rtol, 1e-6))


def test_a_large_stiff_system_whose_unknowns_are_out_of_order():
    """Two species on a ring, one after the other, with a coupling that is zero at the start."""
    size = 60

    def rate(y, t, spread):
        u, v = y[:size], y[size:]
        curvatures = [np.roll(x, 1) - 2 * x + np.roll(x, -1) for x in (u, v)]
        return np.concatenate((spread * curvatures[0] + np.arange(size) % 7 - u * v, 300 * curvatures[1] + u * u - v))

    def loss(spread):
        start = np.concatenate((np.zeros(size), np.sin(np.arange(size)) ** 2))
        y, report = odeint(rate, start, [0, 0.2, 20], (spread,), rtol=1e-10, atol=1e-12, mxstep=10**5, full_output=True)
        return np.sum(y[1:] ** 3 * np.cos(np.arange(2 * size) / 3)), report

    spread, direction = np.linspace(1, 9, size), np.cos(np.arange(size))
    (value, report), gradient = tg.value_with_gradient(loss, has_aux=True)(spread)
    assert value == pytest.approx(loss(spread)[0], 1e-7)
    expected = (loss(spread + 0.01 * direction)[0] - loss(spread - 0.01 * direction)[0]) / 0.02
    assert gradient @ direction == pytest.approx(expected, 1e-3)
    assert report.keys() == loss(spread)[1].keys()
    assert report["nst"][-1] < 500
    assert report["mused"][-1] == 2


def test_odeint_with_time_first_and_repeated_times():
    def decay(p, times):
        return odeint(lambda t, y: -p[0] * y, p[1], times, tfirst=True, tcrit=[0.5], Dfun=lambda t, y: [[-p[0]]])[:, 0]

    jacobian, p = tg.jacobian(decay), np.array([0.7, 2.0])
    for times in (np.array([0, 0, 1, 1, 3.0]), np.array([2, 1, 0, -1, -1.0]), np.full(5, 1.0)):
        factors = np.exp(-0.7 * (times - times[0]))
        assert_allclose(jacobian(p, times), np.transpose([-2 * (times - times[0]) * factors, factors]), 1e-7, 1e-7)


def test_a_solve_that_fails_reports_as_scipy_does():
    def blow_up(gain):
        solution = solve_ivp(lambda t, y: gain * y * y, (0, 2), [1.0], t_eval=[0.5, 0.9, 1.5], rtol=1e-8)
        return solution.y[0, 0], (solution.t, solution.status, solution.success, solution.message)

    (_, report), gradient = tg.value_with_gradient(blow_up, has_aux=True)(1.0)
    np.testing.assert_equal(report, blow_up(1.0)[1])
    assert gradient == pytest.approx(2.0, 1e-6)
    with pytest.warns(integrate.ODEintWarning):
        assert np.isnan(tg.compiled(lambda x: odeint(lambda y, t: y * y, x, [0.0, 0.5, 2.0]))(1.0)[2, 0])


def test_an_error_in_the_right_hand_side_can_be_caught():
    def final(limit):
        try:
            return solve_ivp(lambda t, y: [math.sqrt(limit - t)], (0, 1), [0.0], **TIGHT).y[0, -1]
        except ValueError:
            return -limit

    gradient = tg.gradient(final)
    assert gradient(2.0) == pytest.approx(math.sqrt(2) - 1)
    assert gradient(0.5) == -1


@dataclass
class Network(tg.Differentiable):
    couplings: tg.Matrix
    sources: list[float]

    @functools.cached_property
    def matrix(self):
        return self.couplings - 30 * np.eye(len(self.couplings))


def test_parameters_in_a_matrix_that_is_made_on_first_use_and_in_a_long_list():
    size = 30

    def final(network):
        scratch = np.zeros(size)

        def rate(t, y):
            for i in range(size):
                scratch[i] = network.sources[i]
            return network.matrix @ y + scratch

        return np.sum(solve_ivp(rate, (0, 0.5), np.zeros(size), **TIGHT).y[:, -1])

    def exact(network):
        return np.sum(
            np.linalg.solve(network.matrix, (linalg.expm(network.matrix / 2) - np.eye(size)))
            @ np.array(network.sources)
        )

    couplings = np.random.default_rng(0).standard_normal((size, size))
    for source in (0.0, 1.0):
        found, expected = (tg.gradient(f)(Network(couplings, [source] * size)) for f in (final, exact))
        assert_allclose(found.couplings, expected.couplings, 1e-7, 1e-12)
        assert_allclose(found.sources, expected.sources, 1e-7)


def test_a_loop_over_data_sets_has_one_solver():
    sets = [(1.0, np.array([0.0, 1.0])), (2.0, np.array([0.0, 0.5, 2.0])), (3.0, np.array([0.0, 3.0]))]

    def loss(rate):
        return sum(solve_ivp(lambda t, y: -rate * y, (0, t[-1]), [y0], t_eval=t, **TIGHT).y[0, -1] for y0, t in sets)

    assert tg.gradient(loss)(0.4) == pytest.approx(sum(-t[-1] * y0 * math.exp(-0.4 * t[-1]) for y0, t in sets))


def test_a_right_hand_side_that_keeps_a_record_or_draws_is_refused():
    def recorded(rate):
        seen = []
        solve_ivp(lambda t, y: seen.append(y[0]) or -rate * y, (0, 1), [1.0])
        return max(seen)

    def noisy(rate):
        return solve_ivp(lambda t, y: 2e-5 * np.random.normal() - rate * y, (0, 1), [1.0], rtol=1e-8, atol=0).y[0, -1]

    with pytest.raises(tg.DifferentiationError, match="adds to a list"):
        tg.gradient(recorded)(1.0)
    with pytest.raises(tg.DifferentiationError, match="taken again"):
        tg.gradient(noisy)(1.0)
