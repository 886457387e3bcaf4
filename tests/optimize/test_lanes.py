"""Outer loops that run in lanes, and loops that are skipped for a zero."""

import math

import numpy as np
import pytest

import tangential as tg
from support.passes import assert_gradient, count_runs
from tangential._optimize import lanes, zero_skipping


def polynomial(x):
    return np.sum((np.polyval(x[:20] / 9, x / 2) - x) ** 2)


def growth(x):
    ends = np.empty(len(x))
    for member in range(len(x)):
        level = 0.1
        for _ in range(len(x) // 2):
            level += 0.01 * x[member] * level * (1 - level)
        ends[member] = level
    return np.sum(ends**2)


def swapping(x):
    total = 0.0
    for member in range(len(x)):
        first, second = x[member], x[0]
        for step in range(30):
            first, second = second, math.sin(first) if first > second else 0.5 * first + x[step % 9]
            total += 0.1 * first * second
    return total


def nested(x):
    total = 0.0
    for member in range(len(x)):
        level = x[member]
        for _ in range(20):
            inner = level
            for _ in range(18):
                inner = 0.9 * inner + 0.1 * math.sqrt(1.0 + inner * x[1])
            level = 0.5 * (level + inner)
        total += level * x[member]
    return total


def rows(x):
    """They are short at the first few sizes."""
    scores = np.sin(np.concatenate([x, x**2]))[:, None] * x
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.sum(np.log(weights.sum(axis=1)))


def nearest(x):
    centres = np.outer(x[:12], x[:10])
    return np.sum((np.outer(x, np.sin(x[-10:]))[:, None] - centres) ** 2, axis=2).min(axis=1).sum()


@pytest.mark.parametrize(
    ("function", "rewriter"),
    [
        *((each, lanes._Lanes) for each in (polynomial, growth, swapping, nested, rows)),
        (nearest, zero_skipping._Skipping),
    ],
)
def test_the_pass_applies_and_keeps_the_gradient(function, rewriter, monkeypatch):
    runs = count_runs(rewriter, monkeypatch)
    for count in (20, 32, 33, 129, 260):
        assert_gradient(function, np.random.default_rng(count).uniform(0.5, 1.5, count))
    assert runs


def test_the_error_is_that_of_the_earliest_turn():
    def decays(x):
        total = 0.0
        for member in range(len(x)):
            level = x[member]
            for _ in range(40):
                level = math.sqrt(level - 0.3) + 1e-9 * math.exp(level)
            total += level
        return total

    x = np.full(50, 1.0)
    x[7] = 1e4
    for function in (decays, tg.gradient(decays)):
        with pytest.raises(ValueError, match=r"domain|nonnegative"):
            function(x)


@pytest.mark.parametrize("place", [None, 0, 7, 19])
def test_an_outer_extreme_keeps_its_nan(place):
    def extremes(x):
        return (x**2).sum(axis=1).min(), x.sum(axis=1).max()

    x = np.random.default_rng(0).normal(size=(20, 30))
    if place is not None:
        x[place, 3] = np.nan
    np.testing.assert_allclose(tg.compiled(extremes)(x), extremes(x), 1e-12)
