"""SciPy's `overwrite_*` keywords compile where nothing reads the array again. Elsewhere SciPy itself overwrites it."""

import numpy as np
import pytest
from scipy import fft, linalg
from scipy.integrate import solve_ivp

import tangential as tg
from support.cpython import assert_gradient_agrees

MATRIX = np.array([[4.0, 1, 0], [1, 5, 2], [0, 2, 6]]) / 4
FACTORS = linalg.lu_factor(MATRIX)


def solved(right):
    bands = np.outer([0.1, 1.0, 0.2], np.ones(len(right)))
    return linalg.solve_banded((1, 1), bands, right, overwrite_ab=True, overwrite_b=True)


def a_temporary(x, size):
    return linalg.cholesky(MATRIX * x, overwrite_a=True).sum() + solved(np.arange(size) * x).sum()


def replaced_in_a_loop(x, size):
    state = np.arange(size) * x
    for _ in range(30):
        state = solved(state)
    return state.sum()


def chosen_from_temporaries(x, size):
    return solved(np.arange(size) * x if x > 0 else np.ones(size)).sum()


def read_afterwards(x, size):
    solved(right := np.arange(size) * x)
    return right.sum()


def by_position(x, size):
    linalg.lu_solve(FACTORS, right := np.arange(3) * x, 0, True)
    return right.sum()


def kept_in_a_list(x, size):
    states = [np.arange(size) * x]
    for _ in range(30):
        states.append(solved(states[-1]))
    return states[3].sum()


def the_start_of_a_loop(x, size):
    state = start = np.arange(size) * x
    for _ in range(30):
        state = solved(state)
    return start.sum()


def given_on_every_turn(x, size):
    right, total = np.arange(size) * x, 0.0
    for _ in range(30):
        total += solved(right).sum()
    return total


def chosen_by_a_branch(x, size):
    right = np.arange(size) * x
    return solved(right if x > 0 else np.ones(size)).sum() + right.sum()


def in_a_recursion(x, size, right=None):
    right = np.arange(size) * x if right is None else right
    solved(right)
    return right.sum() if x < 0.01 else x * in_a_recursion(x / 2, size, right)


def in_a_solver(x, size):
    def slope(_, state):
        solved(right := 2 * state)
        return -x * right

    return solve_ivp(slope, (0, 1), np.ones(size), rtol=1e-10, atol=1e-10).y[:, -1].sum()


def a_transform(x, size):
    fft.dct(signal := np.arange(size) * x, overwrite_x=True)
    return signal[0]


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize("function", [a_temporary, replaced_in_a_loop, chosen_from_temporaries])
def test_an_array_that_is_not_read_again(function, size):
    assert_gradient_agrees(lambda x: function(x, size), 0.7)


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize(
    "function",
    [
        read_afterwards,
        by_position,
        kept_in_a_list,
        the_start_of_a_loop,
        given_on_every_turn,
        chosen_by_a_branch,
        in_a_recursion,
        in_a_solver,
    ],
)
def test_an_array_that_is_read_again_does_not_compile(function, size):
    with pytest.raises(tg.DifferentiationError, match="lets SciPy destroy"):
        tg.gradient(lambda x: function(x, size))(0.7)


def test_the_caller_can_read_its_array_again():
    with pytest.raises(tg.DifferentiationError, match="lets SciPy destroy"):
        tg.gradient(lambda x: solved(x).sum())(np.ones(20))


@pytest.mark.parametrize("function", [read_afterwards, by_position, kept_in_a_list, given_on_every_turn, a_transform])
def test_the_general_tier_follows_a_result_that_takes_the_place_of_an_argument(function, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    assert_gradient_agrees(lambda x: function(x, 5), 0.7)


def test_what_is_left_of_a_destroyed_array_has_no_derivative(monkeypatch):
    def function(x):
        bands = np.outer([1.0, 4.0 + x, 1.0], np.ones(5))
        return linalg.solve_banded((1, 1), bands, np.ones(5), overwrite_ab=True).sum() + bands.sum()

    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    with pytest.raises(tg.DifferentiationError, match="solve_banded"):
        tg.gradient(function)(0.7)
