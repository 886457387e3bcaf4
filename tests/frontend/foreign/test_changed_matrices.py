"""A sparse matrix that changes is refused by the compiler, and is right in the general tier."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import tangential as tg
from support.numeric import assert_close, slopes

X = np.array([1.0, 2.0, 3.0])


def given():
    return sparse.eye_array(3, format="csr")


def entries_of_a_copy(x, matrix):
    copy = matrix.copy()
    copy.data[:] = x
    return (copy @ x).sum()


def entries_by_a_ufunc(x, _):
    matrix = given()
    np.add.at(matrix.data, [0, 1, 2], x)
    return (matrix @ x).sum()


def entries_of_an_argument(x, matrix):
    matrix.data[:] = x
    return spsolve(matrix, x**3).sum()


def the_array_that_it_holds(x, _):
    entries = np.ones(3)
    matrix = sparse.csr_array((entries, [0, 1, 2], [0, 1, 2, 3]))
    entries[:] = x
    return (matrix @ x).sum()


def an_array_that_each_turn_refills(x, _):
    entries = np.ones(3)
    for turn in range(20):
        entries[:] = 1 + turn / 20
        x = sparse.csr_array((entries, [0, 1, 2], [0, 1, 2, 3])) @ x
    return x.sum()


def an_argument_after_its_use(x, matrix):
    first = matrix @ x
    matrix.setdiag(7.0)
    return (matrix @ first).sum()


def in_each_turn(x, _):
    matrix = given()
    for turn in range(20):
        matrix.setdiag(1 + turn / 20)
        x = spsolve(matrix, x)
    return x.sum()


def by_an_operator(x, _):
    matrix = given()
    first = spsolve(matrix, x)
    matrix *= 3.0
    return spsolve(matrix, first).sum()


@pytest.mark.filterwarnings("ignore:.*general-tier")
@pytest.mark.parametrize(
    "function",
    [
        *(entries_of_a_copy, entries_by_a_ufunc, entries_of_an_argument, the_array_that_it_holds),
        *(an_array_that_each_turn_refills, an_argument_after_its_use, in_each_turn, by_an_operator),
    ],
)
def test_a_matrix_that_changes(function, monkeypatch):
    matrix = given()
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(function)(X, matrix)
    assert (matrix.data == 1).all()
    monkeypatch.delenv("TANGENTIAL_TIER")
    value, gradient = tg.value_with_gradient(function)(X, matrix)
    assert value == pytest.approx(function(X, given()))
    assert_close(gradient, slopes(lambda x: function(x, given()), X))


def test_a_matrix_that_is_filled_before_its_use_compiles():
    def total(x):
        matrix = sparse.lil_array((3, 3))
        for row in range(3):
            matrix[row, row] = row + 1.0
        matrix = matrix.tocsr()
        for _ in range(12):
            x = spsolve(matrix, x)
        return x.sum()

    assert_close(tg.gradient(total)(X), X**-12)
