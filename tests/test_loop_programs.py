"""Array code of the shapes that the optimizer restructures, against CPython and finite differences."""

import math

import numpy as np
import pytest

import tangential as tg
from support.passes import assert_gradient


def periodic(u, n):
    for _ in range(3):
        left, right = np.roll(u, 1), np.roll(u, -n)
        u = u - 0.1 * u * (right - left) + 0.2 * (left - 2.0 * u + right)
    return np.sum(u**3)


def joined(h, n):
    for _ in range(3):
        flux = np.where(h[:-1] > 0.5, h[:-1], h[1:]) ** 2
        h = h - 0.1 * np.diff(np.concatenate(([0.0], flux, [0.0])))
    return np.sum(np.pad(h, 2, mode="edge") ** 1.5)


def computed_extents(x, n):
    u = np.linspace(0.0, 1.0, n) * x[0]
    for _ in range(3):
        u[1:-1] += x[1] * (u[2:] - 2.0 * u[1:-1] ** 2 + u[:-2])
    return np.sum(u**2) + np.sum(x * np.cos(u[: 1 + len(x) // 1000]))


def indexed(x, n):
    total = 0.0
    for i in range(n):
        if x[i] > 0.5:
            total -= math.exp(x[i - 1] * x[(i + 2) % len(x)])
        else:
            total += math.sin(x[i])
    return total


def recurrence(x, n):
    level, total = 1.0, 0.0
    for t in range(len(x)):
        level = 0.5 * level + math.exp(x[t] * math.sin(t / n))
        total += math.log(level) * x[t]
    return total + level


@pytest.mark.parametrize("function", [periodic, joined, computed_extents, indexed, recurrence])
def test_value_and_gradient(function):
    for length, n in ((9, 1), (9, 3), (300, 299)):
        x, direction = np.random.default_rng(length).uniform(0.2, 0.9, (2, length))
        value, gradient = tg.value_with_gradient(function)(x, n)
        assert value == pytest.approx(function(x, n), rel=1e-12)
        slope = (function(x + 1e-6 * direction, n) - function(x - 1e-6 * direction, n)) / 2e-6
        assert gradient @ direction == pytest.approx(slope, rel=1e-6)


def test_the_first_bad_index_is_the_one_reported():
    with pytest.raises(IndexError, match="index 40 is out of bounds"):
        tg.gradient(indexed)(np.ones(40), 100)


def test_a_tape_that_is_long_enough_to_be_prefetched():
    def diffused(x):
        u = x.copy()
        for _ in range(len(x) * 3):
            u[1:-1, 1:-1] += 0.1 * x[1:-1, 1:-1] * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * u[1:-1, 1:-1])
        return np.sum(u**2)

    assert_gradient(diffused, np.random.default_rng(0).uniform(size=(90, 75)))


def test_zeros_stay_where_a_row_is_not_wholly_written():
    def filled(x):
        whole, gap, short, sometimes = (np.zeros((len(x), width)) for width in (3, 3, 2, 2))
        for i in range(len(x)):
            whole[i, 2], whole[i, 0], whole[i, 1] = x[i], 1.0, 2.0
            gap[i, 0], gap[i, 2] = x[i], 1.0
            sometimes[i, 0] = 1.0
            if x[i] > 0:
                sometimes[i, 1] = x[i]
        for i in range(len(x) - 1):
            short[i] = x[i], 1.0
        return whole, gap, short, sometimes

    for x in np.random.default_rng(0).normal(size=(3, 40)):  # later calls get used buffers
        np.testing.assert_equal(tg.compiled(filled)(x), filled(x))
