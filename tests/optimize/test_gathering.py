"""Loops whose indices come from data."""

import math

import numpy as np
import pytest

import tangential as tg
from support.passes import assert_gradient, assert_same_error, count_runs
from tangential._optimize import gathering


def answers(x, pairs):
    total = 0.0
    for who, item in pairs:
        chance = 1 / (1 + math.exp(x[item, 0] - x[who, 1]))
        total += math.log(chance) if who % 2 else math.log(x[who, 2] - chance)
    return total


def forces(x, pairs):
    force = np.zeros_like(x)
    for i, j in pairs:
        gap = x[i] - x[j]
        distance = math.sqrt(gap @ gap + 1)
        pull = (math.exp(-2 * distance) - math.exp(1 - distance)) * gap
        force[i] += pull
        force[j] -= 0.5 * pull
    return np.sum(force**2)


def ratings(x, pairs):
    """Each turn reads what earlier ones wrote, and `level` has to keep its order too."""
    rating, level, history = np.zeros(len(x)), 0.0, np.zeros(len(pairs))
    for turn in range(len(pairs)):
        i, j = pairs[turn]
        surprise = np.tanh(x[i, 0]) * np.exp(-x[j, 1]) + np.log(x[i, 2])
        rating[i] = 0.5 * rating[j] + surprise
        level = 0.9 * level + rating[i]
        history[turn] = level
    return np.sum(history) + np.sum(rating**2)


def sample(count):
    random = np.random.default_rng(count)
    return random.uniform(1, 2, (12, 3)), random.integers(-12, 12, (count, 2))


@pytest.mark.parametrize("function", [answers, forces, ratings])
def test_the_pass_applies_and_keeps_the_gradient(function, monkeypatch):
    runs = count_runs(gathering._Gathering, monkeypatch)
    for count in (9, 127, 128, 129, 300):
        assert_gradient(function, *sample(count))
    assert runs


def test_the_error_is_that_of_the_earliest_turn():
    x, pairs = sample(300)
    pairs %= 4
    pairs[200, 1] = 12
    assert assert_same_error(answers, x, pairs) is IndexError
    x[6, 2], pairs[199, 0] = -1.0, 6
    assert assert_same_error(answers, x, pairs) is ValueError
    x[7, 0], pairs[150, 1] = 800.0, 7
    assert assert_same_error(answers, x, pairs) is OverflowError
    pairs[0, 0] = -13
    assert assert_same_error(answers, x, pairs) is IndexError


def test_a_failure_leaves_the_callers_array_as_python_would():
    def add(totals, x, pairs):
        for i, j in pairs:
            totals[i] += math.log(x[i, 0]) * math.exp(x[j, 1])

    x, pairs = sample(300)
    pairs[200, 1], ours, theirs = 12, np.zeros(12), np.zeros(12)
    for function, totals in ((tg.compiled(add), ours), (add, theirs)):
        with pytest.raises(IndexError):
            function(totals, x, pairs)
    np.testing.assert_allclose(ours, theirs, 1e-12)
