import cmath
import itertools
import math
import operator
import sys

import numpy as np
import pytest

import tangential as tg
from support.cpython import assert_same_outcome, differentiated_at

LARGEST_LOGARITHM = math.log(sys.float_info.max)
EDGES = [LARGEST_LOGARITHM, 710.4758600739439, 1024.0, 1.0, 171.5, 171.7]
AWKWARD = [0.0, 0.5, 2.0, 3.0, 1e-310, 1e200, 1e308, math.inf, math.nan]
AWKWARD += [-x for x in AWKWARD]
NEAR_EDGES = [sign * math.nextafter(x, side) for x in EDGES for side in (0, x, math.inf) for sign in (1, -1)]
UNARY = "sqrt log log2 log10 log1p asin acos acosh atanh sin cos tan exp exp2 expm1 sinh cosh gamma lgamma"


@pytest.mark.parametrize(
    "grown", [lambda n: math.factorial(n), lambda n: n**n, lambda n: int(1e30 * n), lambda n: 1 << 4 * n]
)
def test_no_clause_catches_an_overflow_that_python_does_not_have(grown):
    def function(x, n):
        try:
            return x * (grown(n) % 7)
        except Exception:
            return -x

    with pytest.raises(OverflowError):
        tg.gradient(function)(1.0, 25)


def test_the_int_of_an_infinity_can_be_caught():
    def function(x, size):
        try:
            return x * int(size)
        except OverflowError:
            return -x

    assert [tg.gradient(function)(1.0, size) for size in (2.5, math.inf)] == [2.0, -1.0]


@pytest.mark.parametrize("name", UNARY.split())
def test_a_function_raises_where_pythons_does(name):
    function = getattr(math, name)
    # Beside its zero at 1, CPython's own `lgamma` has no correct digit.
    for x in AWKWARD + NEAR_EDGES * (name != "lgamma"):
        assert_same_outcome(lambda x: function(x), x)


@pytest.mark.parametrize(
    "function",
    [operator.truediv, operator.floordiv, operator.mod, divmod, math.pow, math.fmod, math.remainder, math.log],
)
def test_a_function_of_two_floats_raises_where_pythons_does(function):
    for x, y in itertools.product(AWKWARD, repeat=2):
        assert_same_outcome(lambda x, y: function(x, y), x, y, messages=function is not divmod)


def test_a_power_is_pythons_unless_it_is_complex():
    for x, y in itertools.product(AWKWARD, repeat=2):
        if -math.inf < x < 0 and y % 1 > 0:
            with pytest.raises(tg.DifferentiationError, match="complex-power"):
                tg.compiled(operator.pow)(x, y)
        else:
            assert_same_outcome(operator.pow, x, y)


@pytest.mark.parametrize("function", [lambda x: x**2, lambda x: x**-1, lambda x: 2.0**x, lambda x: math.ldexp(x, 900)])
def test_a_constant_operand(function):
    for x in AWKWARD:
        assert_same_outcome(function, x)


@pytest.mark.parametrize("name", ["exp", "log", "log10", "sin", "cosh", "atan", "atanh", "sqrt"])
def test_cmath_raises_where_pythons_does(name):
    function = getattr(cmath, name)
    for z in (0j, 1j, 1 + 0j, 800 + 1j, 1 + 800j, 0.3 - 2j):
        assert_same_outcome(lambda z: function(z), z)


def test_complex_arithmetic_raises_where_pythons_does():
    for z, w in itertools.product((0j, 2j, -1 + 0j), repeat=2):
        assert_same_outcome(lambda z, w: z / w, z, w)
        assert_same_outcome(lambda z, w: z**w, z, w)
    assert_same_outcome(lambda z: abs(z), 1.5e308 + 1.5e308j)


def test_numpys_numbers_give_infinities():
    def divide(x, y):
        return x[0] / y, y / x[1], np.log(y), x[0] ** 0.5, np.float64(y) ** -1

    assert_same_outcome(divide, np.array([-1.0, 0.0]), 0.0)


def test_the_error_is_raised_under_a_derivative_at_the_users_line():
    def root(x):
        return math.sqrt(x)

    with pytest.raises(ValueError) as raised:
        tg.gradient(root)(-1.0)
    assert "math.sqrt(x)" in str(raised.traceback[-1].statement)


def test_a_result_that_is_not_used_still_raises():
    assert_same_outcome(lambda x: (1.0 / x, x)[1], 0.0)
    assert_same_outcome(lambda x: x + math.log(-1), 0.0)


@differentiated_at(np.array([-1.0, 4.0, 900.0, 2.3]))
def test_each_handler_takes_its_own_error(x):
    total = 0.0
    for item in x:
        try:
            total += math.sqrt(item) + math.exp(item) + 1.0 / (round(item) - 4.0)
        except ValueError:
            total -= 3.0 * item
        except OverflowError:
            total += 0.01 * item
        except ZeroDivisionError:
            total += item * item
    return total


def test_a_complex_power_is_not_taken_for_an_error_of_pythons():
    def root(x):
        try:
            return x**0.5
        except Exception:
            return 0.0

    with pytest.raises(tg.DifferentiationError, match="complex"):
        tg.compiled(root)(-4.0)


@pytest.mark.parametrize("count", [5, 300])
def test_a_loop_raises_its_earliest_error(count):
    def total(x):
        result = 0.0
        for item in x:
            result += math.exp(item) + (math.log(item) if item > -5.0 else 0.0)
        return result

    def in_place(x):
        for position in range(len(x)):
            x[position] = math.log(x[position])

    def recurrence(x):
        state = total = 1.0
        for item in x:
            total += math.log(state) + math.exp(item)
            state = 0.5 * state + item
        return total

    for first, second in itertools.product((1.0, -3.0, -9.0, 800.0), repeat=2):
        x = np.ones(count)
        x[-4], x[-2] = first, second
        for function in (total, in_place, recurrence):
            assert_same_outcome(function, x)


def test_the_sign_of_a_zero_chooses_the_side_of_a_cut():
    for zero in (0.0, -0.0):
        assert_same_outcome(lambda x, y: cmath.sqrt(complex(x, y)), -4.0, zero)
        assert_same_outcome(lambda x, y: np.sqrt(np.complex128(complex(x, y)) + 1), -5.0, zero)


@pytest.mark.parametrize("point", [2.0, 2.0 + 0j])
def test_a_rule_that_divides_a_tangent_is_still_compiled(point):
    def halved(x):
        return x

    @tg.derivative(of=halved)
    def halved_rule(x):
        return tg.ValueWithDifferential(halved(x), lambda dx: dx / x)

    assert tg.gradient(lambda x: halved(x).real)(point) == 0.5
