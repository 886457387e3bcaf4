"""A write shows whether an array is a view or a copy, however the array was made and by whatever path it is written."""

import functools
import itertools
import operator

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg

import tangential as tg
from support.cpython import assert_gradient_agrees

X = np.array([1.0, 2.0, 3.5])
ORDER = np.array([2, 0, 1])
MATRIX = sparse.diags_array(X).tocsr()


def by_columns(x):
    return np.outer(x, x + 1)[:, ORDER]


def in_a_list(table):
    flats = [table.ravel() for _ in range(1 + int(table[0, 0] > 0))]
    return flats[-1]


FLATTENINGS = {
    "map": lambda table: next(map(np.ravel, [table])),
    "starmap": lambda table: next(itertools.starmap(np.reshape, [(table, -1)])),
    "partial": lambda table: functools.partial(np.reshape, shape=-1)(table),
    "a branch": lambda table: table.ravel() if table[0, 0] > 0 else np.zeros(9),
    "a list": in_a_list,
}


@pytest.mark.parametrize("name", FLATTENINGS)
def test_a_write_to_what_numpy_has_copied(name):
    flattened = FLATTENINGS[name]

    def function(x):
        flattened(table := by_columns(x))[1] = 0.0
        return np.sum(table * table)

    assert_gradient_agrees(function, X)


def made_by_map(x):
    (table,) = map(operator.getitem, [np.outer(x, x + 1)], [(slice(None), ORDER)])
    table.ravel()[1] = 0.0
    return np.sum(table * table)


def written_on_the_next_turn(x):
    table, flat = by_columns(x), np.zeros(9)
    for _ in range(2 + int(x[0] > 0)):
        flat[1] += 1.0
        flat = table.ravel()
    return np.sum(table * table)


def a_solution_that_is_its_right_side(x):
    right = np.zeros(3)
    solution, _ = cg(MATRIX, right)
    solution += x
    return right @ x


@pytest.mark.parametrize("function", [made_by_map, written_on_the_next_turn, a_solution_that_is_its_right_side])
def test_a_write_by_another_path(function):
    assert_gradient_agrees(function, X)


@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_a_right_side_that_is_zero_only_here(tier, monkeypatch):
    def function(x):
        solution, _ = cg(MATRIX, x - X, rtol=1e-12)
        solution += x
        return solution @ x

    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    assert_gradient_agrees(function, X)


def test_the_general_tier_refuses_to_lose_a_write_to_a_right_side(monkeypatch):
    def function(x):
        solution, _ = cg(MATRIX, right := x - X)
        solution += x
        return right @ x

    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    with pytest.raises(tg.DifferentiationError, match="right side itself"):
        tg.gradient(function)(X)


def test_foreign_code_that_returns_its_argument_for_some_numbers():
    def function(x, level):
        right = np.full(3, level)
        solution, _ = cg(MATRIX, right, maxiter=5)
        solution += x
        return right @ solution

    assert_gradient_agrees(lambda x: function(x, 1.0), X)
    with pytest.raises(tg.DifferentiationError, match="its argument's own memory"):
        tg.gradient(function, wrt=0)(X, 0.0)


def test_a_foreign_view_of_what_is_then_written():
    def function(x, numbers):
        view = np.require(numbers, requirements="C")
        numbers[1] = 7.0
        return view @ x

    with pytest.raises(tg.DifferentiationError, match="returns a view"):
        tg.gradient(function, wrt=0)(X, np.ones(3))


@pytest.mark.parametrize("lock", [lambda a: a.setflags(write=False), lambda a: setattr(a.flags, "writeable", False)])
def test_an_array_that_is_made_read_only(lock):
    def function(x, writes):
        lock(doubled := 2 * x)
        if writes:
            doubled[0] = 0.0
        return doubled @ x

    assert_gradient_agrees(lambda x: function(x, False), X)
    with pytest.raises(tg.DifferentiationError, match="would not heed this flag"):
        tg.gradient(lambda x: function(x, True))(X)
