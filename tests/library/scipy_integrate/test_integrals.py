"""`quad` and its kin, beside closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special
from scipy.integrate import dblquad, quad, quad_vec

import tangential as tg


def test_limits_that_are_infinite_equal_or_reversed():
    def integral(p):
        return quad(lambda x, rate: math.exp(-rate * x * x), p[1], p[2], p[0])[0]

    found = tg.value_with_gradient(integral)
    for a, b in [(0.5, np.inf), (-np.inf, np.inf), (-np.inf, 1), (0.3, 0.3), (2, -1), (np.inf, 0), (-30, 30)]:
        ends = np.array([a, b], float)
        value = math.sqrt(math.pi / 8) * np.diff(special.erf(math.sqrt(2) * ends))[0]
        heights = np.exp(-2 * ends**2) * [-1, 1]
        slope = (np.nan_to_num(ends) @ heights - value) / 4
        assert_allclose(np.hstack(found(np.array([2.0, a, b]))), [value, slope, *heights], 1e-8, 1e-10)


def test_singular_ends():
    def beta(p):
        return quad(lambda x: (x - p[2]) ** (p[0] - 1) * (p[3] - x) ** (p[1] - 1), p[2], p[3])[0]

    def exact(p):
        return special.beta(p[0], p[1]) * (p[3] - p[2]) ** (p[0] + p[1] - 1)

    found, expected = tg.value_with_gradient(beta), tg.value_with_gradient(exact)
    for p in ([0.5, 0.5, 0, 1], [1, 1, 0, 1], [0.1, 0.2, 0, 1], [2, 1.5, 3, 5], [0.3, 0.7, -2, 10]):
        assert_allclose(np.hstack(found(np.array(p, float))), np.hstack(expected(np.array(p, float))), 1e-7, 1e-7)


def test_a_singularity_that_moves_with_the_limit():
    def period(amplitude):
        height = math.cos(amplitude)
        return quad(lambda x: (2 * (math.cos(x) - height)) ** -0.5 + math.log(amplitude - x), 0, amplitude)[0]

    def exact(amplitude):
        return special.ellipk(math.sin(amplitude / 2) ** 2) + amplitude * (math.log(amplitude) - 1)

    assert tg.gradient(period)(1.2) == pytest.approx((exact(1.2 + 1e-5) - exact(1.2 - 1e-5)) / 2e-5, 1e-7)


def test_a_slow_tail_and_what_only_looks_singular():
    def integral(p, stop):
        return quad(lambda x: (x + p[0]) ** -p[1], 0, stop)[0]

    gradient = tg.gradient(integral)
    assert_allclose(gradient(np.array([1.0, 1.2]), np.inf), [-1, -25], 1e-7)
    assert_allclose(gradient(np.array([1e-8, 0.5]), 1.0)[0], 1 - 1e4, 1e-7)
    with pytest.raises(tg.DifferentiationError, match="does not converge"):
        gradient(np.array([0.0, 0.5]), 1.0)
    with pytest.warns(integrate.IntegrationWarning):
        tg.compiled(integral)(np.array([0.0, 1.5]), 1.0)


def test_an_integrand_that_is_zero_has_an_accurate_derivative():
    slope = tg.gradient(lambda a: quad(lambda x: a * math.sin(50 * x), 0, 3)[0])(0.0)
    assert slope == pytest.approx((1 - math.cos(150)) / 50, 1e-9)


def test_jumps_and_kinks_move_with_their_parameters():
    def integral(p, point):
        def integrand(x):
            cap = math.sqrt(p[2] - x) if x < p[2] else 0.0
            return (x * x if x < p[0] else 0.0) + max(x - p[1], 0.0) * x + cap + np.sign(x - p[3]) * x

        return quad(integrand, 0, 2, points=[point])[0]

    def exact(p):
        return p[0] ** 3 / 3 - 2 * p[1] + p[1] ** 3 / 6 + p[2] ** 1.5 / 1.5 - p[3] ** 2

    hessian = tg.hessian(integral)
    for p, point in [([0.3, 0.9, 1.4, 1.999], 5.0), ([1.0, 1.0, 0.5, 1.0], 1.0), ([1.0, 1.0, 0.5, 1.0], 0.2)]:
        assert_allclose(hessian(np.array(p), point), tg.hessian(exact)(np.array(p)), 1e-6, 1e-7)


def test_a_singular_point_between_the_limits():
    def integral(centre):
        return quad(lambda x: abs(x - centre) ** -0.5, 0, 1, points=[centre])[0]

    value, slope = tg.value_with_gradient(integral)(0.3)
    assert_allclose([value, slope], [2 * (0.3**0.5 + 0.7**0.5), 0.3**-0.5 - 0.7**-0.5], 1e-7)


def test_a_double_integral_with_moving_limits_and_an_indicator():
    def integral(p):
        return dblquad(lambda y, x, k: x * y**k if y < p[2] else 0.0, 0, p[0], 0, lambda x: p[1] * x, (2,))[0]

    def exact(p):
        corner = p[2] / p[1]
        return p[1] ** 3 * corner**5 / 15 + p[2] ** 3 * (p[0] ** 2 - corner**2) / 6

    p = np.array([1.5, 2.0, 1.1])
    assert_allclose(tg.gradient(integral)(p), tg.gradient(exact)(p), 1e-7)


def test_vectors_and_complex_numbers():
    powers = np.arange(12.0).reshape(3, 4)

    def total(p):
        moments = quad_vec(lambda x: x**powers * np.exp(-p[0] * x), 0, np.inf)[0]
        wave = quad(lambda x: np.exp(1j * p[1] * x), 0, 1, complex_func=True)[0]
        return np.sum(moments / special.factorial(powers)) + wave.real + 2 * wave.imag

    def exact(p):
        return np.sum(p[0] ** -(powers + 1)) + (np.sin(p[1]) + 2 * (1 - np.cos(p[1]))) / p[1]

    p = np.array([1.3, 7.0])
    assert_allclose(np.hstack(tg.value_with_gradient(total)(p)), np.hstack(tg.value_with_gradient(exact)(p)), 1e-7)
