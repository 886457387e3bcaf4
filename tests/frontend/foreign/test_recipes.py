"""Sparse matrices whose entries are differentiated, in compiled code."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import tangential as tg
from support.cpython import assert_gradient_agrees
from support.numeric import assert_close
from support.samples import floats

X = np.linspace(0.5, 1.6, 12)
ROWS, COLUMNS = np.array([0, 2, 1, 2, 0, 1, 3, 3, 2]), np.array([1, 2, 0, 2, 2, 1, 4, 0, 3])
GIVEN = sparse.csr_array(floats(4, 5) * (floats(4, 5, seed=1) > 0))
MASK = GIVEN != 0
LAPLACIAN = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(12, 12)).tocsr()


def scattered(x):
    return sparse.coo_array((x[:9], (ROWS, COLUMNS)), shape=(4, 5))


def from_lists(x):
    rows, columns, numbers = [], [], []
    for at in range(len(x)):
        rows.append(at % 4)
        columns.append(at % 5)
        numbers.append(x[at] ** 2)
    return sparse.csr_matrix((numbers, (rows, columns)), shape=(4, 5))


def from_a_band_that_is_then_written(x):
    band = x[:4].copy()
    matrix = sparse.diags_array(band, offsets=1, shape=(4, 5)).tocsr()
    band *= x[5]
    return matrix + sparse.diags_array(np.sin(band), shape=(4, 5))


MATRICES = {
    "entries": scattered,
    "lists": from_lists,
    "dense": lambda x: sparse.csr_array(np.outer(x[:4], x[4:9])),
    "bands": lambda x: sparse.diags([x[:3], x[3], -2.0, x[4:7]], [-1, 0, 1, 2], shape=(4, 5), format="csc"),
    "one band": from_a_band_that_is_then_written,
    "sums": lambda x: (x[0] * GIVEN - scattered(x) / x[1] + (-scattered(x**2)) * 2.0).tocsc(),
    "products": lambda x: sparse.diags_array(x[:4]) @ GIVEN @ (scattered(x).T @ scattered(x[::-1])),
    "matrices": lambda x: from_lists(x) * (from_lists(x).T * x[0]).dot(from_lists(x)),
    "selections": lambda x: scattered(x).tocsr()[np.array([3, 0, 0, -2])][:, ::-1],
    "blocks": lambda x: scattered(x).tocsr()[np.ix_(ROWS[:4], COLUMNS[2:7])],
    "complex": lambda x: (1j * x[0]) * GIVEN + scattered(x * (1 + 2j)),
    "a tuple": lambda x: scattered(x).tocsr()[(3, 0, 1, 1), :],
    "bools": lambda x: sparse.diags_array(x[:4]) @ (MASK + MASK),
    "cancelling": lambda x: scattered(x) + (1e17 * GIVEN - 1e17 * GIVEN),
    "zeros": lambda x: GIVEN + (scattered(x) - scattered(X)).tocsr(),
}


@pytest.mark.parametrize("name", MATRICES)
def test_products(name):
    make = MATRICES[name]

    def function(x):
        matrix = make(x)
        parts = matrix @ x[:5], x[4:8] @ matrix, matrix.T @ x.reshape(4, 3)
        return np.sum(np.abs(parts[0]) ** 2) + np.sum(np.sin(parts[1].real)) + np.sum(np.abs(parts[2] + 0.3j))

    assert_gradient_agrees(function, X)


def drifting(x):
    return LAPLACIAN + sparse.diags([x, 0.3 * x[1:]], [0, 1])


SOLVERS = {
    "direct": lambda x: linalg.spsolve(drifting(x), np.sin(x)),
    "complex": lambda x: np.abs(linalg.spsolve((1j * drifting(x) + LAPLACIAN).tocsc(), x)),
    "cg": lambda x: linalg.cg(LAPLACIAN + sparse.diags(x), x, rtol=1e-13, M=sparse.diags(1 / (2 + x)))[0],
    "gmres": lambda x: linalg.gmres(drifting(x), np.ones(12), np.ones(12), rtol=1e-13)[0],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_in_each_mode_and_at_second_order(name):
    solve = SOLVERS[name]

    def function(x):
        return np.sum(solve(x) ** 2)

    assert_gradient_agrees(function, X)
    gradient, direction = tg.gradient(function), floats(12)
    assert_close(tg.differential(function)(X)(direction), gradient(X) @ direction, 1e-8)
    slope = (gradient(X + 1e-5 * direction) - gradient(X - 1e-5 * direction)) / 2e-5
    assert_close(tg.hessian(function)(X) @ direction, slope, 1e-6)


def test_a_new_matrix_in_each_step():
    def function(x):
        u = np.sin(3 * x)
        for _ in range(30):
            u = linalg.spsolve(sparse.identity(12, format="csr") + 0.1 * LAPLACIAN @ sparse.diags(x + u**2), u)
        return u @ x

    assert_gradient_agrees(function, X)


@pytest.mark.parametrize("make", [lambda _: LAPLACIAN, lambda x: drifting(X + x)])
def test_a_point_nearby_has_its_own_solution(make):
    def function(x):
        u = linalg.spsolve(make(x), x * X)[0]
        return 1.0 if x == 0 else np.expm1(u) / u

    expected = linalg.spsolve(make(0.0), X)[0] / 2
    assert_close(tg.gradient(function)(0.0), expected, 1e-5)


def edited(x):
    matrix = scattered(x).tocsr()
    matrix[0, 1] = 5.0
    return matrix @ x[:5]


def written_later(x):
    numbers = x[:9].copy()
    matrix = sparse.coo_array((numbers, (ROWS, COLUMNS)))
    numbers[0] = x[1]
    return matrix @ x[:5]


REFUSED = {
    "an edit": edited,
    "a write to its array": written_later,
    "another use": lambda x: scattered(x).toarray(),
    "another way to make it": lambda x: scattered(x).multiply(GIVEN) @ x[:5],
    "a part that is made in another way": lambda x: (GIVEN + scattered(x).power(2)) @ x[:5],
    "a solve with such a part": lambda x: linalg.cg(LAPLACIAN + sparse.diags(x).power(2), x)[0],
    "a start": lambda x: linalg.cg(LAPLACIAN, X, x)[0],
    "iterations that are cut short": lambda x: linalg.cg(LAPLACIAN, x, maxiter=3)[0],
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_recipe_is_left_to_the_general_tier(name):
    function = REFUSED[name]
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda x: np.sum(function(x)), strict=True)(X)


def test_iterations_that_do_not_converge_have_no_derivative():
    def function(x):
        return linalg.cg(sparse.diags(x[1:], 1) - sparse.diags(x[1:], -1) + 0.01 * LAPLACIAN, X)[0].sum()

    with pytest.raises(tg.DifferentiationError, match="solver-derivative") as caught:
        tg.gradient(function)(X)
    assert caught.value.filename == __file__


def test_a_matrix_that_only_the_points_nearby_make():
    def function(x):
        return np.sum((x + 2) * x) if x[0] == 0 else np.sum(sparse.diags_array(x + 2) @ x)

    assert_close(tg.gradient(function)(X - X[0]), 2 * (X - X[0]) + 2, 1e-8)


def test_a_loop_factorizes_its_matrix_once(monkeypatch):
    def function(x, matrix):
        for _ in range(30):
            x = linalg.spsolve(matrix, np.sin(x))
        return x

    matrix, calls, splu = LAPLACIAN + sparse.identity(12, format="csr"), [], linalg.splu
    monkeypatch.setattr(linalg, "splu", lambda *given: calls.append(None) or splu(*given))
    operator = tg.value_with_pullback(function, 0)
    _, pull_back = operator(X, matrix)
    slopes = pull_back(X)
    assert len(calls) == 1
    matrix.data *= 2
    np.testing.assert_allclose(operator(X, matrix)[0], function(X, matrix), 1e-9)
    assert pull_back(X).tolist() == slopes.tolist()
