"""Where the path taken misleads, the derivative is the function's, and the effects are those of one call."""

import ctypes
import math
import random

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import tangential as tg
from support.rules import forget_rules  # noqa: F401
from support.system import C_LIBRARY


def relative(x):
    return 0.0 if x == 0 else math.expm1(x) / x - 1


def settled(a):
    x = 1.0
    while abs(x * x - a) > 1e-10:
        x = (x + a / x) / 2
    return x


def started_at_the_answer(a):
    x = np.ones(2)
    while not np.allclose(x, (better := (x + a / x) / 2), rtol=0, atol=1e-13):
        x = better
    return x[0]


def remembered(x, known={1.0: 1.0}):  # noqa: B006
    return known[x] if x in known else x**3


def scaled_exponential(scale):
    term = total = scale
    for order in range(1, 40):
        term = term * 2 / order
        total = total + term
        if abs(term) <= 1e-16 * abs(total):
            break
    return total + scale * scale


def bisection(a):
    low, high = 0.0, a
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low


def finer_grids(a):
    centre, width = 1.0, 2.0
    for _ in range(12):
        grid = centre + width * np.linspace(-1, 1, 21)
        centre, width = grid[np.argmin(np.abs(grid**3 - a))], width / 10
    return centre + a


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (relative, 0.0, 0.5),
        (settled, 1.0, 0.5),
        (started_at_the_answer, 1.0, 0.5),
        (remembered, 1.0, 3.0),
        (scaled_exponential, 0.0, math.exp(2)),
        (lambda x: np.sinc(x) + np.where(x == 0, 0.0, x), 0.0, 1.0),
        (lambda x: x * math.acos((x / 2 - x) / (x / 2)), 3.0, math.pi),
        (lambda x: np.polyval(np.polymul([x, 1.0], [1.0, 2.0]), 3.0), 0.0, 15.0),
        (lambda x: max(x, 0.0) + abs(x), 0.0, 0.5),
        (lambda x: x * tg.without_derivative(bisection(x)), 2.0, math.sqrt(2)),
    ],
)
def test_the_derivative_is_the_functions(function, point, expected):
    assert tg.gradient(function)(point) == pytest.approx(expected, 1e-7)
    assert tg.differential(function)(point)(2.0) == pytest.approx(2 * expected, 1e-7)


@pytest.mark.parametrize(
    ("function", "point"),
    [(bisection, 2.0), (finer_grids, 2.0), (lambda p: bisection(p[0]) + p[1], np.array([2.0, 2e5]))],
)
def test_a_search_is_refused(function, point):
    with pytest.raises(tg.DifferentiationError, match="search-derivative"):
        tg.gradient(function)(point)


def test_an_integral_that_settles_at_once_for_a_zero():
    def function(gain):
        return scipy.integrate.quad_vec(lambda x: 1 + gain * np.exp(-(((x - 0.31) / 0.03) ** 2)), 0, 2)[0]

    assert tg.gradient(function)(0.0) == pytest.approx(0.03 * math.sqrt(math.pi), rel=1e-5)


def test_effects_happen_once(tmp_path, capsys):
    log, counts, generators = [], np.zeros(1), (np.random.default_rng(0), random.Random(0))

    def busy(x):
        log.append(x)
        counts[0] += 1
        print("once")
        with open(tmp_path / "log", "a") as file:
            file.write("once")
        return relative(x) * generators[0].random() * generators[1].random()

    twins = np.random.default_rng(0), random.Random(0)
    assert tg.gradient(busy)(0.0) == pytest.approx(twins[0].random() * twins[1].random() / 2)
    assert (log, counts[0], capsys.readouterr().out, (tmp_path / "log").read_text()) == ([0.0], 1, "once\n", "once")
    assert [each.random() for each in generators] == [each.random() for each in twins]


def test_foreign_code_that_only_a_point_nearby_would_call_is_not_called():
    draw = ctypes.CDLL(C_LIBRARY).rand
    with pytest.raises(tg.DifferentiationError, match="singular-point"):
        tg.gradient(lambda x: 0.0 if x == 0 else x * bool(draw()))(0.0)


def test_keys_whose_hash_needs_what_the_call_has_made():
    class Key:
        def __init__(self):
            self.name = "key"

        def __hash__(self):
            return hash(self.name)

    table = {}
    assert tg.gradient(lambda x: relative(table.setdefault(Key(), x)))(0.0) == pytest.approx(0.5)
    assert list(table.values()) == [0.0]


def test_a_constant_view_sees_later_writes_and_takes_none():
    def doubled(x):
        view = tg.without_derivative(x)
        x *= 2
        return view @ x

    def written(x):
        tg.without_derivative(x)[0] = 1.0
        return x.sum()

    np.testing.assert_allclose(tg.gradient(doubled)(np.array([1.0, 3.0])), [4.0, 12.0])
    with pytest.raises(tg.DifferentiationError, match="write-through"):
        tg.gradient(written)(np.ones(2))


def test_a_rule_serves_both_modes_and_keeps_an_alias():
    def same(x):
        return x

    @tg.derivative(of=same)
    def rule(x):
        return tg.ValueWithPullback(x, lambda t: -t)

    def written(x):
        same(x)[0] = 5.0
        return x.sum()

    np.testing.assert_array_equal(tg.gradient(lambda x: same(x) @ [1, 2])(np.ones(2)), [-1, -2])
    assert tg.differential(same)(3.0)(2.0) == -2.0
    with pytest.raises(tg.DifferentiationError, match="write-through"):
        tg.gradient(written)(np.ones(2))


def test_state_that_cannot_be_undone_is_changed_once():
    count = ctypes.c_int(0)

    def counting(x):
        count.value += 1
        return relative(x) * count.value

    with pytest.raises(tg.DifferentiationError, match="singular-point"):
        tg.gradient(counting)(0.0)
    assert count.value == 1


def test_the_draws_of_a_rule_are_made_once():
    generator, twin = np.random.default_rng(0), np.random.default_rng(0)

    def noisy(x):
        return x * generator.random()

    @tg.derivative(of=noisy)
    def rule(x):
        return tg.ValueWithPullback(value := noisy(x), lambda t: t * value / x)

    assert tg.gradient(lambda x: relative(x) * noisy(x + 1))(0.0) == pytest.approx(twin.random() / 2)
    assert generator.random() == twin.random()


def test_a_solvers_callback_leaves_the_log_that_it_does_in_python():
    def root(a, log):
        return scipy.optimize.brentq(lambda t: log.append(t) or t**3 - a, 0, 3)

    ours, theirs = [], []
    assert tg.gradient(root, wrt=0)(8.0, ours) == pytest.approx(1 / 12)
    root(8.0, theirs)
    assert ours == theirs
