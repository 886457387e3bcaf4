"""Solvers around other things that have derivatives of their own."""

import math

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import quad, solve_ivp

import tangential as tg
from support.cpython import assert_gradient_agrees

TIGHT = {"rtol": 1e-11, "atol": 1e-12}
FOREIGN_SINE = eval("lambda x: __import__('math').sin(x)")


def sine(x: float) -> float:
    return FOREIGN_SINE(x)


@tg.derivative(of=sine)
def sine_rule(x: float) -> tg.ValueWithPullback:
    slope = eval(f"lambda t: t * {math.cos(x)}")
    return tg.ValueWithPullback(sine(x), lambda t: float(slope(t)))


def test_a_right_hand_side_with_a_solve_a_root_and_a_rule_in_python():
    def final(p):
        def rate(t, y):
            mass = np.eye(6) * p[0] + 0.1 * np.outer(y, y)
            root = optimize.brentq(lambda x: x**3 + x - y[0], -5, 5, xtol=1e-15)
            return np.linalg.solve(mass, sine(p[1] * y[1]) - root * y + (t < p[2]))

        return np.sum(solve_ivp(rate, (0, 1), np.linspace(0.1, 1, 6), **TIGHT).y[:, -1])

    assert_gradient_agrees(final, np.array([1.3, 0.7, 0.4]), step=1e-3, tolerance=1e-5)


def test_a_force_that_is_a_gradient():
    def final(stiffness):
        force = tg.gradient(lambda x: -stiffness * x * x / 2 if x > 0 else x)
        return solve_ivp(lambda t, y: [y[1], force(float(y[0]))], (0, 2), [1.0, 0.0], **TIGHT).y[0, -1]

    def exact(stiffness):
        left = 2 - math.pi / 2 / math.sqrt(stiffness)
        return left * left / 2 - math.sqrt(stiffness) * left

    assert tg.gradient(final)(1.5) == pytest.approx(tg.gradient(exact)(1.5), 1e-8)


def test_a_network_in_float32_as_the_right_hand_side():
    network = tg.layers.Sequential(
        tg.layers.Dense(2, 40, tg.layers.relu, rng=np.random.default_rng(0), dtype=np.float32),
        tg.layers.Dense(40, 2, rng=np.random.default_rng(1), dtype=np.float32),
    )

    def final(network):
        return np.sum(solve_ivp(lambda t, y: network(y), (0, 2), [1.0, -0.5], rtol=1e-8, atol=1e-9).y[:, -1])

    def by_small_steps(network):
        y = np.array([1.0, -0.5])
        for _ in range(20_000):
            y = y + 1e-4 * network(y + 5e-5 * network(y))
        return np.sum(y)

    found, expected = (tg.flatten(tg.gradient(f)(network))[0] for f in (final, by_small_steps))
    np.testing.assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


def test_an_integral_in_a_pullback_that_is_called_twice():
    value, pullback = tg.value_with_pullback(lambda p: quad(lambda x: x ** p[0], 0, p[1])[0])(np.array([2.0, 1.0]))
    assert value == pytest.approx(1 / 3)
    for weight in (1.0, -2.0):
        np.testing.assert_allclose(pullback(weight), [-weight / 9, weight], 1e-7)
