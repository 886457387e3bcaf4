"""SciPy sorts a sparse matrix in place, and adds up its duplicates."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg, spsolve

import tangential as tg
from support.cpython import assert_gradient_agrees

X = np.array([1.0, 2.0])


def unsorted(**options):
    parts = np.array([1.0, 4.0, 2.0, 3.0, 5.0]), np.array([1, 0, 0, 0, 1]), np.array([0, 3, 5])
    return sparse.csr_array(parts, shape=(2, 2), **options)


FUNCTIONS = {
    "entries": lambda x, matrix: spsolve(matrix, x).sum() * matrix.data[0],
    "a product": lambda x, matrix: x @ (matrix @ spsolve(matrix, x * x)),
    "a transpose": lambda x, matrix: x @ (matrix @ spsolve(matrix.T, x * x)),
    "a method": lambda x, matrix: matrix.max() * matrix.data[0] * x[0],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_matrix_that_may_be_sorted_does_not_compile(name, monkeypatch):
    function, matrix = FUNCTIONS[name], unsorted()
    with pytest.raises(tg.DifferentiationError, match="sum_duplicates"):
        tg.gradient(function, wrt=0)(X, matrix)
    monkeypatch.delenv("TANGENTIAL_TIER")
    with pytest.warns(tg.DifferentiationWarning, match="sum_duplicates"):
        value, _ = tg.value_with_gradient(function, wrt=0)(X, unsorted())
    assert value == pytest.approx(function(X, unsorted()))
    matrix.sum_duplicates()
    assert tg.value_with_gradient(function, wrt=0, strict=True)(X, matrix)[0] == pytest.approx(function(X, matrix))


def test_products_and_iterations_leave_it_unsorted():
    matrix = unsorted()
    assert_gradient_agrees(lambda x: x @ (matrix.T @ (matrix @ x)) + cg(matrix.T @ matrix, x, rtol=1e-13)[0][0], X)


def test_the_arrays_of_a_matrix_that_the_call_builds():
    assert_gradient_agrees(lambda x: spsolve(unsorted(copy=True), x).sum(), X)
    with pytest.raises(tg.DifferentiationError, match="copy=True"):
        tg.gradient(lambda x: spsolve(unsorted(), x).sum())(X)
