"""The library's version of a method serves only the instances that behave as the one it was written for."""

import numpy as np
import pytest
from scipy import interpolate, sparse, stats

import tangential as tg

Normal = type(stats.norm)
KNOTS = np.arange(4.0)


class Pointed(Normal):
    def _pdf(self, x):
        return 0.5 * np.exp(-np.abs(x))


class Shifted(interpolate.CubicSpline):
    def __call__(self, x):
        return super().__call__(x + 1)


class Doubled(np.polynomial.Polynomial):
    @staticmethod
    def _val(x, c):
        return 2 * np.polynomial.polynomial.polyval(x, c)


class Negated(sparse.csr_array):
    def _matmul_vector(self, other):
        return -super()._matmul_vector(other)


def patched():
    distribution = Normal(name="patched")
    distribution._pdf = lambda x: 0 * x
    return distribution


def density(x, distribution):
    return distribution.pdf(x)


@pytest.mark.parametrize(
    ("f", "instance"),
    [
        (density, Pointed()),
        (density, Pointed()(0.0, 2.0)),
        (density, Normal(a=1.0)),
        (density, Normal(a=1.0)(0.0, 2.0)),
        (density, Normal(badvalue=0.0)),
        (density, patched()),
        (lambda x, curve: curve(x), Shifted(KNOTS, KNOTS)),
        (lambda x, curve: curve(x), Doubled([0.0, 1.0])),
        (lambda x, matrix: (matrix @ np.full(2, x))[0], Negated(np.eye(2))),
    ],
)
def test_another_behaviour_is_refused(f, instance):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(f)(0.5, instance)


def test_settings_are_read_on_every_call_and_constants_run_in_python():
    def scaled(x, distribution):
        return x * distribution.pdf(0.5)

    for distribution in (
        stats.norm,
        Normal(a=1.0),
        stats.norm,
        stats.norm(1.0),
        Normal(b=-2.0)(1.0),
        stats.cauchy(1.0),
    ):
        assert tg.gradient(scaled)(2.0, distribution) == pytest.approx(distribution.pdf(0.5))


def test_a_distribution_draws_from_its_own_generator():
    draw = tg.compiled(lambda distribution: distribution.rvs(1.0, 2.0))
    assert draw(Normal(seed=3)) == Normal(seed=3).rvs(1.0, 2.0)


def test_a_subclass_that_only_adds_is_served():
    class Described(Normal):
        def describe(self):
            return "normal"

        def __repr__(self):
            return self.describe()

    assert tg.gradient(density)(0.5, Described()) == pytest.approx(-0.5 * stats.norm.pdf(0.5))
