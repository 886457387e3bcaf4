import math

import mpmath
import numpy as np
import pytest

from support.native import elementwise, native
from tangential._backend.target import current_target
from tangential._backend.vector_functions import COEFFICIENTS, HALF_PI, LARGEST_ANGLE, TWO_THIRDS
from tangential._ir.nodes import FLOAT32, FLOAT64

pytestmark = pytest.mark.skipif(not current_target().has_fma, reason="needs fused multiply-add")
each_type = pytest.mark.parametrize("type", [FLOAT64, FLOAT32], ids=str)


def apply(name, type, x, y):
    """Whole vectors, so that no element is left to the C library."""
    padded = [np.resize(np.asarray(each, type.name), -(-len(x) // 128) * 128) for each in (x, y)]
    found = np.zeros_like(padded[0])
    native(elementwise(name, type)).entry(*padded, found, len(found))
    return found[: len(x)]


def worst_error(function, found, *operands):
    with mpmath.workdps(40):
        exact = map(function, *[map(mpmath.mpf, each.tolist()) for each in operands])
        return max(abs(each - float(value)) / float(np.spacing(abs(value))) for each, value in zip(exact, found))


@each_type
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_are_within_two_ulp(name, type):
    rng = np.random.default_rng(0)
    zeros = np.floor(np.exp(rng.uniform(0, math.log(LARGEST_ANGLE), 1000))) * (math.pi / 2)
    x = np.concatenate([rng.uniform(-7, 7, 1000), np.exp(rng.uniform(-40, 40, 1000)), zeros]).astype(type.name)
    found = apply(name, type, x, x)
    assert worst_error(getattr(mpmath, name), found, x) < 2
    assert abs(found).max() == 1
    np.testing.assert_array_equal(apply(name, type, np.sort(x), x), found[np.argsort(x)])


@each_type
def test_powers_are_within_one_ulp(type):
    rng, limits = np.random.default_rng(0), np.finfo(type.name)
    ends = np.log([limits.smallest_subnormal, limits.max / 2], dtype=float)
    x = np.concatenate([rng.uniform(0.6, 1.5, 2000), np.exp(rng.uniform(*ends, 1000))]).astype(type.name)
    y = (rng.uniform(*ends, len(x)) / np.log(x)).astype(type.name)
    assert worst_error(mpmath.power, apply("power", type, x, y), x, y) < 1


def test_a_power_that_is_a_float_is_exact():
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(53) if abs(x**y) < 2**53]
    cases += [(x * x, y / 2, x**y) for x, y, _ in cases if x > 0] + [(2, y, 2.0**y) for y in range(-1074, 1024)]
    x, y, expected = np.array(cases, float).T
    np.testing.assert_array_equal(apply("power", FLOAT64, x, y), expected)


@each_type
@pytest.mark.parametrize("name", ["sin", "cos", "power"])
def test_special_values_and_their_signs(name, type):
    numbers = [0.0, 1.0, 0.5, 2.0, 3.0, 2.0**24 - 1, 2.0**53 - 1, 1e30, 1e-40, math.inf, math.nan]
    numbers = np.array([*numbers, *(-each for each in numbers)], type.name)
    x, y = (each.ravel() for each in np.meshgrid(numbers, numbers))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*[each.astype(float) for each in (x, y)[: 1 + (name == "power")]])
        expected = expected.astype(type.name)
    found, is_number = apply(name, type, x, y), ~np.isnan(expected)
    np.testing.assert_allclose(found, expected, 4 * np.finfo(type.name).eps)
    np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(expected[is_number]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_constants_are_as_documented():
    with mpmath.workdps(50):
        circle, line = [0, (mpmath.pi / 4) ** 2], [0, (3 - 2 * mpmath.sqrt(2)) ** 2]
        # As series, which have no 0/0.
        remainders = {
            "sin": (lambda z: -mpmath.hyper([1], [2, 2.5], -z / 4) / 6, circle),
            "cos": (lambda z: mpmath.hyper([1], [2.5, 3], -z / 4) / 24, circle),
            "atanh": (lambda z: 2 * mpmath.hyp2f1(1, 2.5, 3.5, z) / 5, line),
        }
        for name, stored in COEFFICIENTS.items():
            assert stored == tuple(map(float, reversed(mpmath.chebyfit(*remainders[name], len(stored)))))
        assert abs(mpmath.fsum(HALF_PI) - mpmath.pi / 2) < 1e-48
        assert abs(mpmath.fsum(TWO_THIRDS) * 3 - 2) < 1e-31
