"""Guards that a builtin or NumPy applies, and limits that rounding hides, in both tiers."""

import collections
import itertools
import math

import numpy as np
import pytest
from scipy import linalg, stats

import tangential as tg

WEIGHTS = np.array([1.0, 2.0, 3.0])


def relative(x):
    return math.expm1(x) / x


def in_small_units(x):
    u = 1e-3 * x
    return 0.0 if u == 0 else 1e3 * (1 - math.cos(u)) / u


def remembered(x):
    seen, total = {}, 0.0
    for u in (0.0, x, 2 * x):
        if u not in seen:
            seen[u] = math.exp(u)
        total += seen[u]
    return total


def by_rank(x):
    matrix = np.array([[x, 1.0], [0.0, 1.0]])
    return 1.0 if np.linalg.matrix_rank(matrix) < 2 else relative(x)


def by_exception(x):
    matrix = np.array([[x, 1.0], [0.0, 1.0]])
    try:
        return np.linalg.solve(matrix, linalg.expm(matrix) - np.eye(2))[0, 0]
    except np.linalg.LinAlgError:
        return 1.0


def until_rounded(x):
    root = 2.0
    while round(root * root - 4 - x, 10) != 0:
        root -= (root * root - 4 - x) / (2 * root)
    return root


def beside_a_kink(x):
    return (1.0 if x == 0 else relative(x)) + 5 * max(x - 2e-5, 0.0)


SLOPES = {
    "small units": (in_small_units, 0.5),
    "a kink nearby": (beside_a_kink, 0.5),
    "nonzero": (lambda x: np.sum((WEIGHTS * x)[np.nonzero(WEIGHTS * x)]), 6.0),
    "compress": (lambda x: np.compress(WEIGHTS * x, WEIGHTS * x).sum(), 6.0),
    "a cast": (lambda x: np.sum(WEIGHTS * x * (WEIGHTS * x).astype(bool)), 6.0),
    "filter": (lambda x: sum(filter(None, [x, 1.0])), 1.0),
    "selectors": (lambda x: sum(itertools.compress([x, 1.0], [x, 1.0])), 1.0),
    "count": (lambda x: 1.0 if [x, 1.0].count(0.0) else relative(x), 0.5),
    "a set": (lambda x: 1.0 if len(set((x, 2 * x))) == 1 else relative(x), 0.5),
    "keys": (remembered, 3.0),
    "a whole number": (lambda x: 1.0 if (x + 1).is_integer() else relative(x), 0.5),
    "rounding": (lambda x: 1.0 if round(x, 10) == 0 else relative(x), 0.5),
    "a loop until it rounds": (until_rounded, 0.25),
    "rank": (by_rank, 0.5),
    "an exception": (by_exception, 0.5),
}


@pytest.mark.parametrize("tier", ["compiled", "general"])
@pytest.mark.parametrize("name", SLOPES)
def test_the_derivative_is_the_limit(name, tier, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    function, slope = SLOPES[name]
    assert tg.gradient(function)(0.0) == pytest.approx(slope, 1e-6)


def test_keys_that_a_counter_merges(monkeypatch):
    def function(x):
        return sum(key * count for key, count in collections.Counter([x, 2 * x, 1.0]).items())

    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    assert tg.gradient(function)(0.0) == pytest.approx(3.0)


def test_a_foreign_result_is_not_taken_for_that_of_other_arguments():
    def function(x):
        return sum((x + k) * float(stats.skewnorm.ppf(0.3, k + 1.0)) for k in range(3) if x + k != 0)

    with pytest.raises(tg.DifferentiationError, match="singular-point"):
        tg.gradient(function)(0.0)
