"""Guards that a builtin or NumPy applies, and limits that rounding hides, in both tiers."""

import bisect
import collections
import ctypes
import itertools
import math
import statistics

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats

import tangential as tg
from tangential._general import examination
from tangential._runtime import corrections

WEIGHTS = np.array([1.0, 2.0, 3.0])
COLUMN = pd.Series(WEIGHTS)
STEP = 1e-10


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


def in_substeps(x):
    count, y = math.ceil(x * x / 0.1), 1.0
    for _ in range(count):
        y += y * x / count
    return y


def between_rows(x):
    low, high = math.floor(x + 1), math.ceil(x + 1)
    return WEIGHTS[low] + (x + 1 - low) * (WEIGHTS[high] - WEIGHTS[low])


def shifted(x):
    places = np.array([1.0, 0.5]) + x
    low, high = np.floor(places).astype(int), np.ceil(places).astype(int)
    return np.sum(WEIGHTS[low] + (places - low) * (WEIGHTS[high] - WEIGHTS[low]))


def at_the_money(x):
    """Its finest neighbours are still inside the guard."""
    z = x / 0.2 * math.log(100 / 90)
    return 1.0 if abs(z) < 1e-7 else z / math.log((math.sqrt(1 + 0.4 * z + z * z) + z + 0.2) / 1.2)


SLOPES = {
    "a floor and a ceiling": (between_rows, 1.0),
    "floors and ceilings": (shifted, 2.0),
    "a wide guard": (at_the_money, 0.5 * math.log(100 / 90)),
    "fine rounding": (lambda x: round(2 * x + 1, 12) + np.round(WEIGHTS * x, 6).sum() + round(x + 0.3, 2), 8.0),
    "substeps": (in_substeps, 1.0),
    "takewhile": (lambda x: sum(itertools.takewhile(bool, [1.0, x])), 1.0),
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


# Ways to ask whether x is zero.
TESTS = {
    "a foreign bool": lambda x: linalg.issymmetric(np.array([[1.0, x], [0.0, 1.0]])),
    "a foreign mask": lambda x: np.isin(WEIGHTS * x, WEIGHTS - 1, kind="sort").any(),
    "a foreign count": lambda x: sparse.csr_array(np.array([[0.0, x]])).nnz == 0,
    "distinct values": lambda x: (COLUMN * x).nunique() == 1,
    "a tie of values": lambda x: pd.Series([x + 1, 1.0]).nunique() == 1,
    "unique": lambda x: len(np.unique(np.array([x, 0.0]))) == 1,
    "text": lambda x: f"{x:.9f}" == "0.000000000",
    "a condition number": lambda x: np.linalg.cond(np.array([[1 + x, 1.0], [1.0, 1.0]])) > 1e12,
    "digits": lambda x: np.log10(np.linalg.cond(np.array([[x, 1.0], [0.0, 1.0]]))) > 12,
    "a long list": lambda x: len(statistics.multimode([x * k for k in np.arange(40.0)])) == 1,
    "the length of a text": lambda x: len(str(x / 7)) == 3,
    "a reciprocal": lambda x: abs(1 / np.float64(x)) > 1e12,
    "int": lambda x: int(x * 1e10) == 0,
    "int away from zero": lambda x: int((x + 1) * 1e10) == int(1e10),
    "a band": lambda x: -x - STEP < x < -x + STEP,
    "a literal band": lambda x: not (x > 1e-9 - x or x < -x - 1e-9),
    "a divisor": lambda x: abs(x) / STEP < 1,
    "a scaled band": lambda x: -1 < x * 1e9 < 1,
    "a factor": lambda x: abs(x) * 1e9 < 1 + x,
    "a fine step": lambda x: not round(x / STEP),
    "astype": lambda x: not (WEIGHTS * x * 1e10).astype(int).any(),
    "a set display": lambda x: len({0.0, x}) == 1,
    "a dict display": lambda x: len({k * x: k for k in (1, 2)}) == 1,
    "texts as keys": lambda x: f"at {x}" in {f"at {each}": 1 for each in (2 * x, 1.0)},
    "pairs": lambda x: len(dict(zip([0.0, x], "ab"))) == 1,
    "an intersection": lambda x: bool({x} & {0.0}),
    "groupby": lambda x: len([key for key, _ in itertools.groupby([0.0, x])]) == 1,
    "bisect": lambda x: bisect.bisect_left([0.0, 1.0], x) != bisect.bisect_right([0.0, 1.0], x),
    "searchsorted": lambda x: np.searchsorted([-1e-9, 1e-9], x) == 1,
}


@pytest.fixture(params=["compiled", "general"])
def tier(request, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", request.param)


def guarded_by(is_zero):
    return lambda x: 1.0 if is_zero(x) else relative(x)


@pytest.mark.parametrize("name", SLOPES)
def test_the_derivative_is_the_limit(name, tier):
    function, slope = SLOPES[name]
    assert tg.gradient(function)(0.0) == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize("name", TESTS)
@np.errstate(divide="ignore")
def test_a_guard_need_not_compare_floats(name, tier):
    function = guarded_by(TESTS[name])
    for x in (0.0, 0.3):
        assert tg.gradient(function)(x) == pytest.approx((function(x + 1e-4) - function(x - 1e-4)) / 2e-4, 1e-6)


def test_a_dtype_that_the_numbers_decide(monkeypatch):
    function = guarded_by(lambda x: np.isrealobj(np.real_if_close(WEIGHTS + 1j * x)))
    with pytest.raises(tg.DifferentiationError, match="dtype of this result"):
        tg.gradient(function, strict=True)(0.0)
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    assert tg.gradient(function)(0.0) == pytest.approx(0.5)


def test_foreign_code_that_cannot_be_asked_again(tier):
    is_zero = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double)(lambda x: x == 0)

    def checked(x):
        if is_zero(x + 1) or not is_zero(x):
            raise ValueError
        return 2 * x

    function = guarded_by(lambda x: int(is_zero(x)))
    assert tg.gradient(function)(1.0) == pytest.approx(1.0)
    assert tg.gradient(checked)(0.0) == 2.0
    with pytest.raises(tg.DifferentiationError, match="cannot be run again"):
        tg.gradient(function)(0.0)


def test_a_matrix_that_is_edited_cannot_be_asked_again():
    def is_zero(x):
        matrix = sparse.lil_array((2, 2))
        matrix[0, 1] = x
        return matrix.nnz == 0

    with pytest.raises(tg.DifferentiationError, match="cannot be run again"):
        tg.gradient(guarded_by(is_zero))(0.0)


def test_a_position_in_a_table_is_not_examined(tier, monkeypatch):
    def function(x, spacing):
        return x * WEIGHTS[int(x / spacing)] * WEIGHTS[np.searchsorted(WEIGHTS, x)]

    monkeypatch.setattr(corrections, "examine", None)
    monkeypatch.setattr(examination, "_Examination", None)
    assert [tg.gradient(function, wrt=0)(x, 0.5) for x in (0.0, 0.1)] == [1.0, 1.0]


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
