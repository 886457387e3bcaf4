"""Compiled linear algebra on matrices where a shortcut would lose what LAPACK keeps."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import tangential as tg


def exact_determinant(a):
    if len(a) == 0:
        return Fraction(1)
    minors = [exact_determinant(np.delete(a[1:], j, 1)) for j in range(len(a))]
    return sum((-1) ** j * Fraction(x) * minor for j, (x, minor) in enumerate(zip(a[0], minors)))


def exact_cofactors(a):
    def cofactor(i, j):
        return (-1) ** (i + j) * float(exact_determinant(np.delete(np.delete(a, i, 0), j, 1)))

    return np.array([[cofactor(i, j) for j in range(len(a))] for i in range(len(a))])


determinant = tg.value_with_gradient(lambda a: np.linalg.det(a))


@pytest.mark.parametrize("rank", [2, 3])
def test_the_volume_of_a_small_simplex_far_from_the_origin(rank):
    corners = np.array([3e5, 5e6, 2e4])[:rank] + np.random.default_rng(0).uniform(0, 0.2, (rank + 1, rank))
    a = np.column_stack([corners, np.ones(rank + 1)])
    value, gradient = determinant(a)
    assert value == pytest.approx(float(exact_determinant(a)), rel=1e-6)
    assert_allclose(gradient, exact_cofactors(a), rtol=1e-5)


@pytest.mark.parametrize(
    "scales", [(1e200, 1e150, -1e-250), (1e-200, 1e-200, 1e200, 1e190), (1e250,) * 3 + (1e-250,) * 3]
)
def test_a_determinant_is_finite_where_partial_products_are_not(scales):
    assert determinant(np.diag(scales))[0] == pytest.approx(np.linalg.det(np.diag(scales)), rel=1e-12, abs=0)


def test_a_small_singular_determinant_has_two_derivatives():
    a = np.arange(9.0).reshape(3, 3)
    assert_allclose(determinant(a)[1], exact_cofactors(a))
    # The polynomial is t**3 - 12 t**2 - 18 t.
    assert tg.hessian(lambda t: np.linalg.det(t * np.eye(3) - a))(0.0) == pytest.approx(-24.0)


@pytest.mark.parametrize("size", [4, 6])
def test_float32_is_rounded_only_at_the_end(size):
    def results(a):
        return np.linalg.inv(a), np.linalg.solve(a, a[0] * a[1]), np.linalg.cholesky(a), np.linalg.det(a)

    a = linalg.hilbert(size).astype(np.float32)
    for found, expected in zip(tg.value_with_pullback(results)(a).value, results(a)):
        assert_allclose(found, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("order", [1, None])
def test_a_singular_matrix_has_an_infinite_condition(order):
    stack = np.array([np.zeros((2, 2)), [[1.0, 0.0], [2.0, 0.0]], [[2.0, 0.0], [0.0, 0.5]]])
    assert tg.compiled(lambda a: np.linalg.cond(a, order))(stack).tolist() == [np.inf, np.inf, 4.0]


def test_the_spectral_norm_of_an_infinite_matrix_returns():
    a = np.random.default_rng(0).normal(size=(5, 3))
    a[0, 0] = np.inf
    assert np.isnan(tg.value_with_gradient(lambda a: np.linalg.norm(a, 2))(a)[0])


def test_the_exponential_of_a_stiff_decay_chain_keeps_the_slow_rate():
    rates = np.array([[-1e17, 0.0], [1e17, -1.0]])
    value, slopes = tg.value_with_gradient(lambda a: linalg.expm(a)[1, 1])(rates)
    assert_allclose([value, slopes[1, 1]], np.exp(-1.0), 1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_the_exponential_of_mixed_rates_is_accurate(seed):
    mpmath, generator = pytest.importorskip("mpmath"), np.random.default_rng(seed)
    rates = 10.0 ** generator.uniform(-8, 6, (4, 4))
    rates -= np.diag(rates.sum(0))
    with mpmath.workdps(60):
        exact = np.array(mpmath.expm(mpmath.matrix(rates.tolist())).tolist(), float)
    assert_allclose(tg.compiled(lambda a: linalg.expm(a))(rates), exact, 0, 1e-10)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_scipys_norm_is_finite_where_the_squares_are_not(scale):
    value, slopes = tg.value_with_gradient(lambda x: linalg.norm(x))(np.array([3.0, 4.0]) * scale)
    assert_allclose([value / scale, *slopes], [5.0, 0.6, 0.8], 1e-14)
