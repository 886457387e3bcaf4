"""Derivatives that differences cannot check, as the manual gives them, and what the library refuses."""

import numpy as np
import pytest
from scipy import linalg, optimize

import tangential as tg

KNOTS, HEIGHTS = np.array([0.0, 1.0, 3.0]), np.array([0.0, 2.0, 1.0])
WEIGHTS = np.array([1.0, 10.0, 100.0])
CASES = {
    "clip at its bounds": (lambda x: np.sum(np.clip(x, 0.0, 1.0)), [0.0, 0.5, 1.0, 2.0], [0.5, 1.0, 0.5, 0.0]),
    "max with ties": (lambda x: np.max(x), [2.0, 1.0, 2.0, 2.0], [1 / 3, 0.0, 1 / 3, 1 / 3]),
    "max tied with its initial value": (lambda x: np.max(x, initial=2.0), [2.0, 1.0, 2.0], [1 / 3, 0.0, 1 / 3]),
    "sort with ties": (lambda x: np.sort(x) @ WEIGHTS, [5.0, 1.0, 5.0], [10.0, 1.0, 100.0]),
    "interp at its knots": (lambda x: np.sum(np.interp(x, KNOTS, HEIGHTS)), KNOTS, [2.0, -0.5, -0.5]),
    "quantile on an element": (lambda q: np.sum(np.quantile(KNOTS, q)), [0.0, 0.5, 1.0], [2.0, 4.0, 4.0]),
    "cumprod with zeros": (lambda x: np.sum(np.cumprod(x)), [2.0, 0.0, 3.0, 0.0], [1.0, 8.0, 0.0, 0.0]),
    "std of equal values": (lambda x: np.std(x), [1.0, 1.0], [0.0, 0.0]),
    "nanmean beside a NaN": (lambda x: np.nanmean(x * x), [1.0, np.nan, 3.0], [1.0, 0.0, 3.0]),
    "nanstd beside a NaN": (lambda x: np.nanstd(x), [1.0, np.nan, 3.0], [-0.5, 0.0, 0.5]),
    "nanmax beside a NaN": (lambda x: np.nanmax(x), [1.0, np.nan, 3.0], [0.0, 0.0, 1.0]),
}


@pytest.mark.parametrize("name", CASES)
def test_awkward_point(name):
    function, point, expected = CASES[name]
    np.testing.assert_allclose(tg.gradient(function)(np.array(point)), expected, atol=1e-14)
    differential = tg.differential(function)(np.array(point))
    np.testing.assert_allclose([differential(unit) for unit in np.eye(len(point))], expected, atol=1e-14)


def test_a_root_has_higher_derivatives():
    def cube_root(c):
        return optimize.brentq(lambda x: x**3 - c, 0.0, 5.0)

    second = tg.gradient(tg.gradient(cube_root))
    assert second(8.0) == pytest.approx(-2 / 9 * 8.0 ** (-5 / 3), rel=1e-9)
    assert tg.gradient(second)(8.0) == pytest.approx(10 / 27 * 8.0 ** (-8 / 3), rel=1e-9)


def test_a_root_does_not_depend_on_its_bracket():
    def root(c):
        return optimize.brentq(lambda x: x - 2 * c, c, 2 * c)

    assert tg.value_with_gradient(root)(1.5) == pytest.approx((3.0, 2.0))


REFUSED = {
    "a mode of pad": lambda x: np.sum(np.pad(x, 1, "median")),
    "a method of quantile": lambda x: np.quantile(x, 0.3, method="hazen"),
    "a keyword that is not honoured": lambda x: np.sum(np.polyfit(KNOTS, x, 1, full=True)[0]),
    "sorting complex numbers": lambda x: np.sort(x * 1j)[0].imag,
    "an order that depends on memory": lambda x: x.ravel("K")[0],
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_at_the_users_line(name):
    function = REFUSED[name]
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(function)(HEIGHTS)
    assert (caught.value.filename, caught.value.lineno) == (__file__, function.__code__.co_firstlineno)


def test_what_is_refused_still_works_on_constants():
    def function(x):
        return np.sum(np.pad(KNOTS, 1, "median")) * x

    assert tg.gradient(function)(2.0) == 6.0


def test_the_root_of_a_system_has_higher_derivatives():
    def root(c):
        return optimize.fsolve(lambda x: [x[0] * x[1] - c, x[0] ** 2 - x[1]], [1.0, 1.0])[0]

    assert tg.hessian(root)(8.0) == pytest.approx(-2 / 9 * 8.0 ** (-5 / 3), rel=1e-7)


def test_a_system_with_no_root_raises():
    with pytest.raises(RuntimeError, match="did not converge"):
        tg.gradient(lambda c: optimize.fsolve(lambda x: x * x + c, 0.3)[0])(1.0)


def test_a_leading_zero_does_not_lose_its_derivative_in_silence():
    with pytest.raises(ValueError, match="leading zeros"):
        tg.gradient(lambda p: np.polyval(np.polymul(p, [1.0, 2.0]), 3.0))(HEIGHTS)


def test_the_hessian_of_a_gaussian_process_likelihood():
    places, heights = np.random.default_rng(0).normal(size=(2, 40))

    def energy(p):
        covariance = np.exp(p[0] - (places[:, None] - places) ** 2 * p[1]) + 0.1 * np.eye(40)
        white = linalg.solve_triangular(np.linalg.cholesky(covariance), heights, lower=True)
        return white @ white + np.linalg.slogdet(covariance)[1]

    steps = 1e-3 * np.eye(2)
    expected = [
        [energy(1 + u + v) - energy(1 + u - v) - energy(1 - u + v) + energy(1 - u - v) for u in steps] for v in steps
    ]
    np.testing.assert_allclose(tg.hessian(energy)(np.ones(2)), np.array(expected) / 4e-6, rtol=1e-4)
