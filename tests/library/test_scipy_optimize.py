"""Root finding where the table of samples cannot compare with SciPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize

import tangential as tg


def test_a_root_may_have_a_coordinate_of_zero():
    def crossing(radius):
        return optimize.fsolve(lambda p: [p @ p - radius**2, p[1] - 2 * np.exp(p[0])], [1.0, 1.0])[0]

    assert_allclose(tg.value_with_gradient(crossing)(2.0), [0.0, 0.5], atol=1e-8)


def test_newton_gives_the_function_numpys_floats():
    def pole(c):
        return optimize.newton(lambda x: np.arctan(1 / x) - c, 0.0, x1=0.1)

    assert_allclose(tg.value_with_gradient(pole)(1.0), [1 / np.tan(1.0), -1 / np.sin(1.0) ** 2], 1e-8)
