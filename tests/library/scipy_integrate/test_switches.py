"""Right-hand sides that jump or kink, beside closed forms."""

import bisect
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp
from scipy.interpolate import PchipInterpolator

import tangential as tg

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def final_state(rate, start, stop):
    return solve_ivp(rate, (0, stop), start, **TIGHT).y[:, -1]


def test_switches_in_time_of_every_kind():
    """Each element integrates its own function, and many switch at the same instant."""

    def final(p):
        def rate(t, y):
            return [
                (1.0 if t < 2.0 else 0.0) - p[0] * y[0],
                -0.7 * y[1] if t < p[1] else 0.0 * y[1],
                np.interp(t, [0.0, 1.0, 2.0, 3.0], p[2:6]) * y[2],
                float(t % p[6] < 0.25),
                math.floor(t / p[7]),
                np.sign(t - p[8]) + np.heaviside(t - p[9], 0.5),
                math.sqrt(t - p[10]) if t > p[10] else 0.0,
                p[:3][min(math.floor(t / p[11]), 2)],
            ]

        return final_state(rate, [0, 2, 1, 0, 0, 0, 0, 0], 3.1)

    def exact(p):
        area = p[2] / 2 + p[3] + p[4] + 0.6 * p[5]
        return np.array([
            (1 - np.exp(-2 * p[0])) / p[0] * np.exp(-1.1 * p[0]),
            2 * np.exp(-0.7 * p[1]),
            np.exp(area),
            0.75 + 3.1 - 3 * p[6],
            6.2 - 3 * p[7],
            6.2 - 2 * p[8] - p[9],
            (3.1 - p[10]) ** 1.5 / 1.5,
            (p[0] + p[1]) * p[11] + p[2] * (3.1 - 2 * p[11]),
        ])  # fmt: skip

    p = np.array([0.5, 1.25, 0.2, 0.9, -0.4, 0.6, 1.0, 1.25, 1.25, 1.25, 0.0, 1.25])
    assert_allclose(tg.jacobian(final)(p), tg.jacobian(exact)(p), 1e-7, 1e-7)


def test_second_derivatives_across_levels_of_the_state():
    def final(p):
        def rate(t, y):
            return [-p[0] * y[0] if y[0] > p[1] else -p[2], max(y[0], p[3]), t * y[0] if t < p[3] else 0.0]

        return np.sum(final_state(rate, [p[4], 0, 0], 2))

    def exact(p):
        jump, kink = np.log(p[4] / p[1]) / p[0], np.log(p[4] / p[3]) / p[0]
        moment = p[4] * (1 - np.exp(-p[0] * p[3]) * (1 + p[0] * p[3])) / p[0] ** 2
        return p[1] - p[2] * (2 - jump) + (p[4] - p[3]) / p[0] + p[3] * (2 - kink) + moment

    p = np.array([1.1, 0.4, 0.3, 0.7, 1.2])
    assert_allclose(tg.hessian(final)(p), tg.hessian(exact)(p), 1e-6, 1e-7)


def test_switches_inside_numpy_and_the_builtins():
    def final(p):
        def rate(t, y):
            moved = t - p
            return [
                t // p[0],
                round(moved[1] / 4) + round(moved[1] / 40, 1),
                np.searchsorted(p[2:4], t),
                bisect.bisect([p[4], 9.0], t),
                np.argmax([p[5], t]) + np.argsort([t, p[5]])[0],
                np.where(moved > 0, 1.0, 0.0)[6] + math.copysign(1, moved[6]),
                math.atan2(moved[7], -1) / math.tau,
            ]

        return np.sum(final_state(rate, np.zeros(7), 3))

    p = np.array([1.2, 0.5, 1.0, 2.0, 0.7, 2.2, 1.5, 0.4])
    turning = (math.atan(2.6) + math.atan(0.4)) / math.tau - 1
    assert_allclose(tg.gradient(final)(p), [-3, -1.1, -1, -1, -1, -2, -3, turning], 1e-7)


def test_a_forcing_that_is_a_curve_through_parameters():
    knots = np.array([0, 0.4, 1, 1.7, 2, 2.6, 3])

    def area(heights):
        curve = PchipInterpolator(knots, heights)
        return final_state(lambda t, y: curve(t), [0.0], 3)[0]

    exact = tg.gradient(lambda heights: PchipInterpolator(knots, heights).integrate(0, 3))
    assert_allclose(tg.gradient(area)(np.sin(2 * knots)), exact(np.sin(2 * knots)), 1e-8)


def test_many_elements_cross_levels_of_their_own_together():
    def final(levels):
        return np.sum(final_state(lambda t, y: np.where(y < levels, 1.0, np.arange(100.0)), np.zeros(100), 1))

    gradient = tg.gradient(final)
    for levels in (np.full(100, 0.5), np.linspace(0.1, 0.9, 100)):
        assert_allclose(gradient(levels), 1 - np.arange(100), 1e-7, 1e-9)


def test_a_span_that_ends_at_the_switch_and_an_event_on_it():
    def empty(t, y):
        return y[0]

    empty.terminal = True

    def outcome(p):
        def rate(t, y):
            return [(-1.0 if t < p[0] else -2.0) if y[0] > 0 else 0.0]

        y = np.array([p[1]])
        for span in np.array([[0, p[0]], [p[0], 9]]):
            solution = solve_ivp(rate, span, y, events=empty, **TIGHT)
            y = solution.y[:, -1]
        return solution.t[-1]

    assert_allclose(tg.gradient(outcome)(np.array([1.0, 4.0])), [0.5, 0.5], 1e-7)


def test_a_parameter_in_an_array_that_the_function_also_writes():
    def final(stop):
        work = np.full(100, stop)

        def rate(t, y):
            work[0] = 1.0 if t < work[1] else 0.0
            return [work[0]]

        return final_state(rate, [0.0], 3)[0]

    assert tg.gradient(final)(1.25) == pytest.approx(1.0)


def test_flips_that_do_no_harm():
    """A state that decays to a kink, and an iteration whose signs are noise."""

    def final(p):
        def rate(t, y):
            root = 1.0
            while abs(root * root - y[1]) > 1e-14:
                root = (root + y[1] / root) / 2
            return [-p[0] * max(y[0], 0.0) - abs(y[0]) + (y[0] < 0) * -3 * p[0] * y[0], -p[1] * root]

        return solve_ivp(rate, (0, 10), [1.0, 4.0], rtol=1e-7, atol=1e-9).y[:, -1]

    assert_allclose(tg.jacobian(final)(np.array([50.0, 0.2])), [[0, 0], [0, -10]], 1e-6, 1e-7)


def test_sliding_is_refused():
    def final(setting):
        return solve_ivp(lambda t, y: [(3.0 if y[0] < setting else 0.0) - y[0]], (0, 2), [0.0]).y[0, -1]

    gradient = tg.gradient(final)
    assert gradient(5.0) == 0
    with pytest.raises(tg.DifferentiationError, match="slides") as caught:
        gradient(1.0)
    assert caught.value.lineno == final.__code__.co_firstlineno + 1


def block_position(stiffness, direction, rtol=1e-3):
    def rate(t, y):
        return [y[1], -stiffness * y[0] - 0.5 * direction(y[1])]

    return solve_ivp(rate, (0, 3), [1.0, 0.5], rtol=rtol, atol=1e-3 * rtol).y[0, -1]


def test_a_steep_front_that_no_comparison_shows():
    def direction(speed):
        return np.tanh(1e4 * speed)

    gradient = tg.gradient(block_position, wrt=0)
    for stiffness in (7.0, 8.0, 9.0):
        ahead, behind = (block_position(stiffness + step, direction, 1e-11) for step in (1e-4, -1e-4))
        assert_allclose(gradient(stiffness, direction), (ahead - behind) / 2e-4, rtol=0.02)


def test_a_jump_that_no_comparison_shows_is_refused():
    with pytest.raises(tg.DifferentiationError, match="jumps where no comparison shows it"):
        tg.gradient(block_position, wrt=0)(9.0, lambda speed: speed / np.hypot(speed, 0.0))


def saturated(x):
    return np.sign(x) * min(abs(x), 2.0)


def test_a_guard_that_the_solution_rests_on():
    def final(drive):
        return final_state(lambda t, y: [drive - saturated(y[0])], [0.0], 3.0)[0]

    assert_allclose(tg.gradient(final)(0.0), 1 - math.exp(-3), rtol=1e-6)


def test_a_guard_that_a_whole_integrand_rests_on():
    assert_allclose(tg.gradient(lambda gain: quad(lambda x: saturated(gain * x), 0, 1)[0])(0.0), 0.5)


def test_a_switch_that_is_held_without_derivative_stays_where_it_is():
    def final(speed):
        return final_state(lambda t, y: [speed if tg.without_derivative(y[0]) < 1 else 0.5], [0.0], 3.0)[0]

    assert_allclose(tg.gradient(final)(2.0), 0.5, rtol=1e-6)


def test_noise_round_a_clamp_is_not_located():
    def total(conductance):
        def rate(t, u):
            return conductance * np.diff(np.concatenate([[1.0], np.clip(u, 0, None), [0.0]]) ** 2, 2)

        solution = solve_ivp(rate, (0, 0.2), np.zeros(12), "DOP853", rtol=1e-8, atol=1e-8)
        return solution.y[:, -1].sum()

    assert_allclose(tg.gradient(total)(70.0), (total(70.01) - total(69.99)) / 0.02, rtol=1e-4)
