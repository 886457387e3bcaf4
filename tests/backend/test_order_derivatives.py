"""The derivatives of the Bessel functions in their order, and of zeta in its exponent."""

import itertools
import math

import numpy as np
import pytest
from scipy import special

import tangential as tg
from support.numeric import assert_derivatives

POINTS = [(0.0, 0.8), (1.0, 1e-40), (1.7, 0.7), (-0.3, 2.0), (-2.0, 5.0), (2.5, 400.0), (30.0, 30.0), (90.5, 12.0)]
EXACT = {"jv": "besselj", "yv": "bessely", "iv": "besseli", "kv": "besselk"}


def in_first(function):
    slope = tg.gradient(lambda a, x: np.sum(function(a, x)), wrt=0)
    return slope, tg.gradient(lambda a, x: np.sum(slope(a, x)), wrt=0)


@pytest.mark.parametrize("name", [*EXACT, "ive", "kve"])
def test_bessel_function(name):
    mp = pytest.importorskip("mpmath")
    function, sign = getattr(mp, EXACT[name[:2]]), {"ive": -1, "kve": 1}.get(name, 0)
    orders, arguments = np.array(POINTS).T.copy()
    slopes, curvatures = (each(orders, arguments) for each in in_first(getattr(special, name)))
    with mp.workdps(60):
        step = mp.mpf(10) ** -15
        for (order, x), slope, curvature in zip(POINTS, slopes, curvatures, strict=True):
            # mpmath is slow at a whole order, so the points are to either side of it.
            a, b, c, d = (function(order + k * step, x) * mp.exp(sign * x) for k in (-2, -1, 1, 2))
            assert slope == pytest.approx(float((c - b) / (2 * step)), rel=1e-12, abs=0)
            assert curvature == pytest.approx(float((a - b - c + d) / (3 * step**2)), rel=1e-12, abs=0)


def test_the_limits_and_the_end_of_the_domain():
    def slopes(order, x):
        functions = (special.jv, special.yv, special.iv, special.kv, special.zeta)
        return [tg.differential(lambda a: f(a, x))(order)(np.ones_like(order)) for f in functions]

    awkward = [math.nan, -math.inf, -1e300, -2.0, 0.0, 5e-324, 1.0, 2.5, 1e14, 1e300, math.inf]
    pairs = list(itertools.product(awkward, repeat=2))
    found = dict(zip(pairs, np.transpose(tg.compiled(slopes)(*np.array(pairs).T.copy())), strict=True))
    assert found[2.5, 0.0][:4].tolist() == [0.0, -math.inf, 0.0, math.inf]
    assert found[2.5, math.inf][[0, 1, 3, 4]].tolist() == [0.0] * 4
    # Below 0 they are real at whole orders only, so they have no slope in the order.
    assert np.isnan(found[1.0, -2.0]).all()


def test_a_third_derivative_in_the_order():
    def third(order):
        return tg.gradient(tg.gradient(tg.gradient(lambda v: special.kv(v, 0.7))))(order)

    t = np.arange(0.0, 8.0, 0.01)
    assert third(1.5) == pytest.approx(0.01 * np.sum(t**3 * np.sinh(1.5 * t) * np.exp(-0.7 * np.cosh(t))), rel=1e-12)


def test_a_matern_kernel_in_its_smoothness_and_range():
    def kernel(p):
        r = np.sqrt(2 * p[0]) * np.array([0.05, 0.7, 3.0]) / p[1]
        return np.sum(2 ** (1 - p[0]) / special.gamma(p[0]) * r ** p[0] * special.kv(p[0], r))

    assert_derivatives(kernel, np.array([2.0, 0.9]))


def test_zeta_at_known_points():
    slope, curvature = in_first(special.zeta)
    log_glaisher = 0.2487544770337843
    expected = math.pi**2 / 6 * (np.euler_gamma + math.log(2 * math.pi) - 12 * log_glaisher)
    assert slope(2.0, 1.0) == pytest.approx(expected, rel=1e-13)
    terms = np.arange(0.5, 200.0)
    assert curvature(12.0, 0.5) == pytest.approx(np.sum(np.log(terms) ** 2 * terms**-12), rel=1e-13)
    riemann = tg.gradient(lambda s: special.zeta(s))
    assert riemann(0.0) == pytest.approx(-0.5 * math.log(2 * math.pi), rel=1e-13)
    assert riemann(-1.0) == pytest.approx(1 / 12 - log_glaisher, rel=1e-13)


def test_a_zipf_likelihood_in_its_exponent_and_offset():
    assert_derivatives(lambda p: -p[0] * np.log(3.0 + p[1]) - np.log(special.zeta(p[0], p[1])), np.array([2.5, 1.0]))
