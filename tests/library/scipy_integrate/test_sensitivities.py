"""Random systems whose sensitivities are known: the gradient's error stays within a small multiple of the tolerance."""

import functools

import numpy as np
import pytest
from scipy import linalg, optimize
from scipy.integrate import solve_ivp

import tangential as tg

SIZE, STOP = 3, 2.0
MULTIPLE = 10


def final(p, matrix, frequency, weights, tolerance, method):
    """The parameters are the start, a gain on the matrix, a drive, a dose and its end, and a push and its level."""
    gain, drive, dose, dose_end, push, level = p[SIZE:]

    def rate(t, y):
        forcing = drive * np.sin(frequency * t) + (dose if t < dose_end else 0.0) + (push if y[0] > level else 0.0)
        return gain * (matrix @ y) + forcing

    return weights @ solve_ivp(rate, (0, STOP), p[:SIZE], method, rtol=tolerance, atol=tolerance).y[:, -1]


def exact_final(p, matrix, frequency, weights):
    """By matrix exponentials between the switches, for complex parameters too."""
    gain, drive, dose, dose_end, push, level = p[SIZE:]
    state, t = np.concatenate((p[:SIZE], [0, 1, 1])), 0.0
    is_dosed, is_pushed = True, p[0].real > level.real
    while True:
        system = np.zeros((SIZE + 3, SIZE + 3), complex)
        system[:SIZE, :SIZE], system[:SIZE, SIZE] = gain * matrix, drive
        system[:SIZE, -1] = dose * is_dosed + push * is_pushed
        system[SIZE, SIZE + 1], system[SIZE + 1, SIZE] = frequency, -frequency
        length = (dose_end if is_dosed else STOP) - t

        def height(time, system=system, state=state):
            return (linalg.expm(system * time) @ state)[0] - level

        grid = np.linspace(0, length.real, 101)
        other = [k for k in range(1, 101) if push.real and (height(grid[k]).real > 0) != is_pushed]
        if other:
            length = optimize.brentq(lambda x: height(x).real, grid[other[0] - 1] + 1e-9, grid[other[0]], xtol=1e-15)
            length -= height(length) / (system @ linalg.expm(system * length) @ state)[0]
        state, t = linalg.expm(system * length) @ state, t + length
        if not (other or is_dosed):
            return weights @ state[:SIZE]
        is_pushed, is_dosed = is_pushed ^ bool(other), is_dosed and bool(other)


@functools.cache
def drawn(kind, seed):
    generator = np.random.default_rng([seed, len(kind)])
    basis = np.eye(SIZE) + 0.3 * generator.standard_normal((SIZE, SIZE))
    rates = np.array([0.5, 1e2, 1e4]) if kind == "stiff" else np.array([0.3, 1.0, 4.0])
    matrix = basis @ np.diag(-rates * generator.uniform(0.5, 1.5, SIZE)) @ np.linalg.inv(basis)
    start, drive = generator.uniform(-1, 1, SIZE), generator.uniform(0.5, 2)
    dose, push, level = 0.0, 0.0, 1e3
    if kind == "at rest":
        start, drive = 0 * start, 0.0
    if kind == "switching":
        # The push is away from the level, so the solution does not slide along it.
        dose, push, level, drive = generator.uniform(2, 3), generator.uniform(0.2, 1), start[0] + 0.3, 0.2 * drive
    p = np.array([*start, 1.0, drive, dose, generator.uniform(0.5, 1.5), push, level])
    rest = matrix, generator.uniform(3, 20), generator.standard_normal(SIZE)
    return p, rest, np.array([exact_final(p + 1e-30j * unit, *rest).imag / 1e-30 for unit in np.eye(len(p))])


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "LSODA"])
def test_the_gradient_meets_the_tolerance(method):
    gradient, worst = tg.gradient(final), {}
    for kind in ("smooth", "stiff", "at rest", "switching"):
        for seed in range(1 if kind == "stiff" and method[0] != "L" and method != "Radau" else 4):
            p, rest, expected = drawn(kind, seed)
            for tolerance in (1e-4, 1e-6, 1e-8, 1e-10):
                error = np.abs(gradient(p, *rest, tolerance, method) - expected) / (1 + np.abs(expected))
                worst[kind, tolerance] = max(worst.get((kind, tolerance), 0), error.max() / tolerance)
    assert max(worst.values()) < MULTIPLE, worst
