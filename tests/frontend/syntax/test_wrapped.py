import functools
import math

import numpy as np
import pytest

import tangential as tg
from support.cpython import differentiated_at


def test_a_cache_of_random_draws_is_kept():
    rng = np.random.default_rng(0)

    @functools.cache
    def shocks(day):
        return rng.normal(size=12)

    def exposure(x):
        return sum(x * shocks(day % 3).sum() for day in range(20))

    found = tg.value_with_gradient(exposure)(1.0)
    assert shocks.cache_info().misses == 3
    assert found == pytest.approx((exposure(1.0), exposure(1.0)))


def test_a_cache_counts_only_its_misses():
    misses = []

    @functools.cache
    def weight(k):
        misses.append(k)
        return 1.0 / (k + 1)

    assert tg.gradient(lambda x: sum(x * weight(k % 2) for k in range(20)))(1.0) == 15.0
    assert misses == [0, 1]


def test_a_cache_with_effects_has_no_derivative():
    @functools.cache
    def noisy(x):
        print("computing")
        return x * x

    with pytest.raises(tg.DifferentiationError, match="has effects and a cache"):
        tg.gradient(lambda x: noisy(x))(1.0)


def test_what_a_cache_holds_cannot_be_written():
    @functools.cache
    def grid(count):
        return np.linspace(0.0, 1.0, count)

    def stretch(x):
        points = grid(20)
        points *= x
        return grid(20).sum()

    with pytest.raises(tg.DifferentiationError, match="copy"):
        tg.gradient(stretch)(2.0)


@differentiated_at(0.45, 60)
def test_a_local_cache_saves_a_recursion_from_exponential_time(up, depth):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def price(step, rises):
        if step == depth:
            return max(1.05**rises - 3.0, 0.0)
        return up * price(step + 1, rises + 1) + (1.0 - up) * price(step + 1, rises)

    return price(0, 0)


class Policy:
    def __init__(self, mortality):
        self.mortality = mortality

    @functools.cache  # noqa: B019
    def alive(self, year):
        return 1.0 if year == 0 else self.alive(year - 1) - self.deaths(year - 1) - 0.02 * self.alive(year - 1)

    @functools.cache  # noqa: B019
    def deaths(self, year):
        return self.alive(year) * self.mortality


def test_cached_methods_that_call_each_other_take_linear_time():
    assert tg.gradient(lambda rate, term: Policy(rate).alive(term))(0.01, 60) == pytest.approx(-60 * 0.97**59)


@functools.cache
def option(time, rises, up, kind="call"):
    if time >= 15.0:
        return max(1.05**rises - 3.0, 0.0) if kind == "call" else 0.0
    later = time + 0.25
    return up * option(later, rises + 1, up, kind=kind) + (1.0 - up) * option(later, rises, up, kind=kind)


@differentiated_at(0.45)
def test_a_global_cache_whose_keys_have_a_parameter_and_constant_floats(up):
    return option(0.0, 0, up)


@functools.cache
def halved(x, depth):
    return x[0] * x[0] + x[1] if depth == 0 else halved((x[0], x[1]), depth - 1) * halved((x[1], x[0]), depth - 1)


def test_a_recursion_keeps_equal_floats_apart():
    found = tg.gradient(lambda x: halved((x[0], x[1]), 1))(np.array([1.5, 1.5]))
    assert found == pytest.approx([15.0, 15.0])
    assert tg.gradient(lambda x: halved((x, 1.5), 2))(1.5) == pytest.approx(2 * 3.75**2 * 15.0)


@differentiated_at(np.array([1.5, 1.5]))
def test_equal_floats_keep_their_own_derivatives(x):
    square = functools.cache(lambda item: item * item)
    return square(x[0]) + 3.0 * square(x[1])


def test_math_does_not_raise_under_numba():
    numba = pytest.importorskip("numba")
    logarithm = numba.njit(lambda x: math.log(x))
    assert tg.compiled(lambda x: logarithm(x))(0.0) == logarithm(0.0) == -math.inf


@functools.cache
def discounted(steps, weight=1.0):
    return weight if steps == 0 else discounted(steps - 1, weight) + 0.5 * discounted(steps - 1)


@differentiated_at(0.7)
def test_an_argument_that_is_passed_on_is_not_one_that_is_left_out(x):
    return discounted(4, x)


@differentiated_at(0.7)
def test_a_typed_cache(x):
    scaled = functools.lru_cache(typed=True)(lambda key: 2 * x if isinstance(key, int) else x * x)
    return scaled(1) + scaled(1.0)


def test_a_cache_of_draws_that_would_drop_one_is_refused():
    def exposure(x, days):
        rng = np.random.default_rng(0)
        shock = functools.lru_cache(2)(lambda _: rng.normal())
        return sum(x * shock(day % days) for day in range(20))

    assert tg.gradient(exposure)(1.0, 2) == pytest.approx(exposure(1.0, 2))
    with pytest.raises(tg.DifferentiationError, match="just as often"):
        tg.gradient(exposure)(1.0, 3)
