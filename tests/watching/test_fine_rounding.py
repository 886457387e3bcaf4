"""Rounding by hand to many decimals keeps the slope, and a real grid does not."""

import math

import numpy as np
import pytest

import tangential as tg

TIDIED = {
    "round": lambda x, _: round(x * 1e10) / 1e10,
    "a step": lambda x, _: np.rint(x / 1e-12) * 1e-12,
    "floor": lambda x, _: math.floor(x * 10**9 + 0.5) * 1e-9,
    "an array": lambda x, _: np.mean(np.round(x * np.ones(20) * 1e8) / 1e8),
    "given digits": lambda x, scale: math.floor(x * 10 ** len(str(scale)) + 0.5) / 10 ** len(str(scale)),
    "a given scale": lambda x, scale: round(x * scale) / scale,
}


@pytest.mark.parametrize("name", TIDIED)
@pytest.mark.parametrize("x", [0.0, 0.7])
def test_the_slope_is_kept(name, x):
    function = TIDIED[name]
    assert tg.value_with_gradient(function)(x, 1e10) == pytest.approx((function(x, 1e10), 1.0))


def test_a_coarse_scale_makes_steps():
    assert tg.gradient(TIDIED["a given scale"])(0.713, 100.0) == 0.0


@pytest.mark.parametrize("side", [3e-9, 1e-9])
def test_a_periodic_box_in_metres(side):
    assert tg.gradient(lambda x, side: x - side * round(x / side))(4.2e-9, side) == 1.0
    assert tg.gradient(lambda x: x - 1e-9 * np.rint(x / 1e-9))(4.2e-9) == 1.0
    assert tg.gradient(lambda x: 1e-9 * math.ceil(x / 1e-9) - x)(4.2e-9) == -1.0
    assert tg.gradient(lambda x, side: side * round(x / side))(4.2e-9, side) == 0.0
