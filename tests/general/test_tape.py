"""Short arrays go on the tape as their elements, and the tangents of large ones are kept apart from the rest."""

import numpy as np
import pytest
import scipy.optimize

import tangential as tg
from support.tiers import assert_right, named
from tangential._general.state.tape import LARGE


def whole_and_in_part(y):
    z = np.sin(y)
    return np.sum(z * z) + z[0, 1] * np.sum(z[::2]) + np.sum(z.T * z.sum(1)) + np.sum(z.reshape(-1) ** 2)


def written_later(y):
    z = np.exp(y)
    first = np.sum(z * y)
    z[1] = y[0] ** 2
    z **= 2
    return first + np.sum(z)


@pytest.mark.parametrize("rows", [2, 5, LARGE // 2])
@pytest.mark.parametrize(
    **named(
        whole_and_in_part=whole_and_in_part,
        written_later=written_later,
        broadcast=lambda y: np.sum(y * y[0] - y[:, :1] * y.sum() / y.size + y[1, 1] * np.cos(y)),
        extremes=lambda y: np.sum(np.max(y * y, axis=1)) * np.min(y + 1.0) + np.sum(np.abs(y).min(0, keepdims=True)),
        complex=lambda y: np.abs(np.sum(np.exp(1j * (y * y)) * (y + 2.0))),
        gathered=lambda y: np.sum(np.array([y[0, 0], 2.0]) * np.array([y[1, 0], y[1, 0]]) * y),
    )
)
def test_arrays_of_any_size(function, rows):
    table = np.random.default_rng(0).uniform(0.5, 1.5, (rows, 1)) * [1.0, 1.1]
    assert_right(lambda x: function(table * x), [0.4, 0.9])


@pytest.mark.parametrize("rows", [2, LARGE])
def test_a_tie_beside_a_row_with_no_winner(rows):
    table = np.tile([[1.0, 1.0], [np.nan, 0.0]], (rows // 2, 1))
    gradient = tg.gradient(lambda x: np.max(table * x[0], axis=1)[0] + x[1])(np.ones(2))
    assert gradient.tolist() == [1.0, 1.0]


@pytest.mark.parametrize("size", [3, LARGE])
def test_zero_times_infinity(size):
    zeros = np.zeros(size)
    assert tg.gradient(lambda x: x + np.sum(np.sqrt(zeros * x + zeros)))(2.0) == 1.0


def test_a_large_array_that_a_solver_has_left_behind_is_not_a_constant():
    def function(x):
        kept = []

        def gap(y):
            kept.append(np.ones(LARGE) * y)
            return y**3 - x

        scipy.optimize.brentq(gap, 0.0, 3.0)
        return np.sum(kept[2]) if len(kept) > 2 else x

    with pytest.raises(tg.DifferentiationError):
        tg.gradient(function)(2.0)
