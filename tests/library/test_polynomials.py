"""Roots and interpolation at the points that NumPy treats apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tangential as tg


def test_a_zero_constant_term_gives_the_last_root_and_moves_them_all():
    # x (x - 1) (x - 3), whose slopes at 3, 1 and 0 are 6, -2 and 3.
    value, differential = tg.value_with_differential(lambda p: np.roots(p).real)(np.array([1.0, -4.0, 3.0, 0.0]))
    assert_allclose(value, [3.0, 1.0, 0.0])
    assert_allclose(differential(np.array([0.0, 0.0, 0.0, 1.0])), [-1 / 6, 1 / 2, -1 / 3])


def test_zeros_that_stay_at_both_ends_of_a_polynomial():
    def total(c):
        return np.sum(np.roots(np.array([0.0, 1.0, 0.0, -c, 0.0, 0.0])).real ** 4)

    assert tg.value_with_gradient(total)(3.0) == pytest.approx((18.0, 12.0))
    assert tg.hessian(total)(3.0) == pytest.approx(4.0)


def test_a_product_is_trimmed_where_nothing_is_differentiated():
    assert tg.compiled(lambda p: np.polymul(p, [1.0, 2.0]))(np.array([0.0, 0.0, 3.0])).tolist() == [3.0, 6.0]


def test_infinite_knots_extend_the_heights_beside_them():
    knots, x = np.array([-np.inf, 0.0, 2.0, np.inf]), np.array([-7.0, 0.5, 9.0])
    total = tg.value_with_gradient(lambda x, heights: np.sum(np.interp(x, knots, heights)), wrt=(0, 1))
    value, (slopes, weights) = total(x, np.array([5.0, 1.0, 3.0, 8.0]))
    assert (value, slopes.tolist(), weights.tolist()) == (5.5, [0.0, 1.0, 0.0], [0.0, 1.75, 1.25, 0.0])
