import ctypes

import pytest

import tangential as tg
from support.system import C_LIBRARY

cbrt = ctypes.CDLL(C_LIBRARY).cbrt
cbrt.argtypes, cbrt.restype = [ctypes.c_double], ctypes.c_double


def weighted(x, weight):
    return x * weight


@tg.derivative(of=weighted, wrt="x")
def weighted_rule(x, weight):
    return tg.ValueWithDifferential(x * weight, lambda dx: dx * weight)


def test_a_foreign_result_is_no_constant_to_a_rule_that_leaves_it_out():
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda x: weighted(x, cbrt(x)))(8.0)
    assert tg.gradient(lambda x: weighted(x, cbrt(tg.without_derivative(x))))(8.0) == pytest.approx(2.0)
