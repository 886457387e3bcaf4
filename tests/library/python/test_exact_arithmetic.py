import math
import statistics

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_same_outcome, differentiated_at


def test_round_goes_to_the_nearest_decimal():
    rng, compiled = np.random.default_rng(0), tg.compiled(lambda x, digits: round(x, digits))
    for digits in [*range(-24, 25), 400, -400]:
        halves = [float(f"{whole}.5e{-digits}") for whole in rng.integers(-(10**6), 10**6, 50)]
        spread = (rng.standard_normal(50) * 10.0 ** rng.uniform(-25, 25, 50)).tolist()
        for x in [*halves, *spread, 2.675, 0.45, 0.125, -0.5, 25.0, math.inf]:
            assert compiled(x, digits) == round(x, digits), (x, digits)


@pytest.mark.parametrize("x", [25, 35, -25, 2**62 + 51, True, np.float64(2.675), np.float32(0.45), np.int64(25)])
def test_round_keeps_to_the_class(x):
    for digits in (2, 1, -1, -2):
        assert_same_outcome(lambda x, digits: round(x, digits), x, digits, tolerance=0.0)


def test_fsum_is_exact():
    rng = np.random.default_rng(0)
    cases = [
        rng.choice([-1.0, 1.0], 12) * 2.0 ** (53.0 * rng.integers(-3, 3, 12) + rng.integers(2)) for _ in range(300)
    ]
    for ending in ([math.inf, 1.0], [math.inf, -math.inf], [math.nan, math.inf], [1e308, 1e308]):
        cases.append(np.append(np.ones(10), ending))
    for values in cases:
        assert_same_outcome(lambda x: math.fsum(x), values, tolerance=0.0)


@pytest.mark.parametrize(
    "items",
    [
        [1.0, 1e16, -1e16],
        [0.1] * 30,
        [1, 1e16, 1.0, -1e16, np.float64(0.0)],
        [math.inf, 1.0],
        np.array([1, 1e16, -1e16]),
    ],
)
def test_sum_rounds_as_this_python_does(items):
    assert_same_outcome(lambda items: sum(items), items, tolerance=1e-15)


@pytest.mark.parametrize(
    "data",
    [
        [1, 2, 3],
        [1, 2],
        [1, 2.5],
        [0.1] * 3,
        [1e15 + 1, 1e15 + 2, 1e15 + 6],
        np.array([1.0, 2.5]),
        np.array([1, 2]),
        [],
    ],
    ids=repr,
)
def test_statistics_have_the_class_of_the_data(data):
    assert_same_outcome(lambda x: (statistics.mean(x), statistics.fmean(x), statistics.variance(x)), data)


def test_statistics_take_weights_and_a_center():
    def summarize(x, weights):
        return statistics.fmean(x, weights), statistics.stdev(x), statistics.pstdev(x, 1.0), statistics.pvariance(x)

    assert_same_outcome(summarize, [1.0, 2.0, 7.0], [1.0, 0.5, 2.0])
    assert_same_outcome(lambda x: statistics.fmean(x), np.array([200, 200], np.uint8))


@differentiated_at(np.array([0.3, -1.2, 2.0]))
def test_exact_sums_have_derivatives(x):
    items = x.tolist()
    return math.fsum(x * x) + sum(items) * statistics.mean(x) + statistics.stdev(items) + math.log(x[0], x[2])
