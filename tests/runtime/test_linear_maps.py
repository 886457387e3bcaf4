import gc
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from support.numeric import assert_close, slopes

WEIGHTS = np.linspace(1.0, 2.0, 12)


def diffuse(x, rates):
    state = x * WEIGHTS
    for _ in range(4):
        state[1:] += rates[1:] * np.sin(state[:-1])
    return np.exp(state * 0.1)


@pytest.mark.parametrize("operator", [tg.value_with_pullback, tg.value_with_differential])
def test_a_map_stays_right_whatever_changes_afterwards(operator, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    x, rates = np.linspace(0.0, 1.0, 12), np.full(12, 0.3)
    matrix = slopes(lambda y: diffuse(y, rates), x)
    matrix = matrix.T if operator is tg.value_with_pullback else matrix
    value, linear_map = operator(diffuse)(x, rates)
    assert_close(value, diffuse(x, rates))
    for array in (x, rates, value, WEIGHTS):
        array[:] = 7.0
    other = operator(diffuse)(x, rates)
    gc.collect()
    tangents = np.random.default_rng(0).normal(size=(20, 12))
    given = tangents.copy()
    with ThreadPoolExecutor(2) as pool:
        assert_close(np.array(list(pool.map(linear_map, given))), tangents @ matrix.T)
    assert (given == tangents).all()
    assert (x == 7).all()


def test_a_pullback_does_not_write_to_the_arguments_again():
    def square_in_place(x):
        x *= x
        return x

    x = np.arange(12.0)
    value, pullback = tg.value_with_pullback(square_in_place)(x)
    assert value is x
    for _ in range(2):
        assert_close(pullback(np.ones(12)), 2 * np.arange(12.0))
        assert_close(x, np.arange(12.0) ** 2)


@dataclass
class Pair(tg.Differentiable):
    first: float
    rest: np.ndarray
    name: str = "pair"


def test_structures_on_both_sides():
    def function(pair, scale):
        return {"pair": Pair(pair.first * scale, pair.rest**2), "both": (scale, 3, [pair.first]), "none": None}

    pair = Pair(2.0, np.array([1.0, 3.0]))
    result = tg.value_with_differential(function, tg.ALL)(pair, 5.0)
    tangent = result.differential(Pair.TangentVector(first=1.0, rest=np.ones(2)), 10.0)
    assert result.value["pair"].name == "pair"
    assert tangent["pair"] == Pair.TangentVector(first=25.0, rest=np.array([2.0, 6.0]))
    assert tuple(tangent["both"]) == (10.0, None, [1.0])
    back = tg.value_with_pullback(function, tg.ALL)(pair, 5.0).pullback(tangent)
    assert type(back) is tuple
    assert back == (Pair.TangentVector(first=126.0, rest=np.array([4.0, 36.0])), 60.0)
    assert result.differential(Pair.TangentVector.zero, 1.0)["pair"].first == 2.0
    assert result.differential(Pair.TangentVector.one, 0.0)["pair"].first == 5.0


def test_lists_whose_length_depends_on_the_data():
    def powers(xs, limit):
        found = [xs[0]]
        while found[-1] < limit:
            found.append(found[-1] * sum(xs))
        return found

    xs = [0.1] * 20
    value, pullback = tg.value_with_pullback(powers)(xs, 0.5)
    assert value == pytest.approx([0.1, 0.2, 0.4, 0.8])
    assert list(pullback([0.0, 0.0, 0.0, 1.0])) == pytest.approx([9.2] + [1.2] * 19)
    assert list(tg.differential(powers)(xs, 0.5)([1.0] + [0.0] * 19)) == pytest.approx([1.0, 2.1, 4.4, 9.2])


def test_a_result_that_is_optional_or_appears_twice():
    def maybe(x):
        return (x * x if x > 0 else None), x

    assert tg.pullback(maybe)(3.0)((1.0, 1.0)) == 7.0
    assert tg.pullback(maybe)(-3.0)((None, 1.0)) == 1.0
    twice = lambda x: (lambda y: (y, y, y[:1]))(x * 2)
    assert_close(tg.pullback(twice)(np.ones(2))((np.ones(2), np.ones(2), np.ones(1))), [6.0, 4.0])


def test_types_follow_the_values():
    assert type(tg.pullback(math.sin)(1.0)(1.0)) is float
    assert tg.pullback(np.sin)(np.ones(3, np.float32))(np.ones(3)).dtype == np.float32
    assert type(tg.differential(np.sin)(np.float32(1))(1.0)) is np.float32
    assert tg.pullback(lambda z: z * 2j)(1 + 1j)(1.0) == -2j
    assert_close(tg.pullback(np.sin)(np.zeros(2))([1, 2]), [1.0, 2.0])
    assert_close(tg.pullback(np.sin)(np.zeros(2))(np.array([1, 2])), [1.0, 2.0])


def test_a_wrong_tangent_is_refused_and_does_no_harm():
    pullback = tg.pullback(np.sin)(np.zeros(3))
    for wrong in (np.ones(4), np.ones((3, 1)), 1.0, "text"):
        with pytest.raises(ValueError, match="shape"):
            pullback(wrong)
    with pytest.raises(TypeError, match="takes 1 tangent"):
        pullback()
    assert_close(pullback(np.ones(3)), np.ones(3))


def test_a_finished_map_is_constant_code_to_another_derivative():
    pullback = tg.pullback(np.sin)(WEIGHTS)
    assert_close(tg.gradient(lambda x: x @ pullback(np.ones(12)))(WEIGHTS.copy()), np.cos(WEIGHTS))
    with pytest.raises(tg.DifferentiationError, match="made outside this call"):
        tg.gradient(lambda t: pullback(t).sum())(np.ones(12))
