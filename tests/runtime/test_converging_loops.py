"""A loop that stops on a tolerance has the derivative of what it converges to, wherever it starts."""

import math

import numpy as np
import pytest
import scipy.integrate

import tangential as tg
from support.limits import assert_close, assert_right, differences


def newton(a):
    x = 2.0
    while abs(x * x - a) > 1e-12:
        x -= (x * x - a) / (2 * x)
    return x


def settle(rate, guess, tolerance=1e-12):
    x = guess
    for _ in range(1000):
        new = rate * math.cos(x)
        if abs(new - x) < tolerance:
            break
        x = new
    return new


def equilibrium(recruits, stock):
    while True:
        after = 0.9 * stock + recruits
        if abs(after - stock) < 1e-12:
            return after
        stock = after


def test_newton_started_at_its_root():
    assert tg.value_with_gradient(newton)(4.0) == (2.0, 0.25)


@pytest.mark.parametrize("tolerance", [1e-14, 1e-12, 1e-8, 1e-5])
def test_a_fixed_point_started_from_the_last_solution(tolerance):
    x = settle(0.9, 0.0, 1e-15)
    assert_close(tg.gradient(settle)(0.9, x, tolerance), math.cos(x) / (1 + 0.9 * math.sin(x)), 1e-10)


def test_an_iteration_that_starts_converged():
    assert_close(tg.gradient(equilibrium)(2.0, 0.0), 10.0)
    assert_close(tg.gradient(equilibrium, wrt=tg.ALL)(2.0, 20.0), (10.0, 0.0), 1e-10)


def test_every_mode_and_order():
    assert_close(tg.differential(newton)(4.0)(2.0), 0.5)
    assert_close(tg.pullback(newton)(4.0)(2.0), 0.5)
    assert_close(tg.jacobian(newton)(4.0), 0.25)
    assert_close(tg.hessian(newton)(4.0), -1 / 32, 1e-12)
    assert_close(tg.hessian_vector_product(newton)(4.0, 2.0), -1 / 16, 1e-12)
    assert_close(tg.gradient(tg.gradient(tg.gradient(newton)))(4.0), 3 / 256, 1e-12)


def conjugate_gradients(diagonal):
    """The right-hand side is an eigenvector, so the value needs one step and the derivative needs more."""
    a, b = np.diag(diagonal) + 0.5 * np.ones((3, 3)), np.ones(3)
    x, residual = np.zeros(3), b.copy()
    direction, square = residual.copy(), residual @ residual
    while square > 1e-24:
        image = a @ direction
        step = square / (direction @ image)
        x, residual = x + step * direction, residual - step * image
        square, old = residual @ residual, square
        direction = residual + square / old * direction
    return x[0]


def gauss_seidel(source):
    """In place, and with nothing to do at no source."""
    u = np.zeros(len(source) + 2)
    for _ in range(5000):
        change = 0.0
        for i in range(1, len(u) - 1):
            new = 0.5 * (u[i - 1] + u[i + 1] + source[i - 1])
            change, u[i] = max(change, abs(new - u[i])), new
        if change < 1e-13:
            return u[2] + math.sin(u[5])
    raise RuntimeError("no convergence")


def power_iteration(weights):
    a = np.diag(weights) + np.ones((4, 4))
    v = np.full(4, 0.5)
    while True:
        w = a @ v
        w /= np.linalg.norm(w)
        if np.allclose(w, v, rtol=1e-13, atol=1e-14):
            return w[0]
        v = w


def fast_subspace(p):
    """The value converges in the fast direction alone, and the derivative is in the slow one too."""
    x, done = np.zeros(2), False
    while not done:
        new = np.array([0.05 * x[0] + 1 + p, 0.9 * x[1] + p])
        done, x = np.max(np.abs(new - x)) <= 1e-13 * np.max(np.abs(new)), new
    return x[0] * (1 + x[1])


def secant(a):
    x, before = 2.0, 2.5
    while abs(x**3 - a) > 1e-13:
        x, before = x - (x**3 - a) * (x - before) / (x**3 - before**3), x
    return x


def kepler(e):
    anomaly = 1.0
    while abs(step := (anomaly - e * math.sin(anomaly) - 1.0) / (1 - e * math.cos(anomaly))) > 1e-14:
        anomaly -= step
    return anomaly


def until_equal(a):
    x, before = 3.0, 0.0
    for _ in range(200):
        if x == before:
            break
        x, before = 0.5 * x + a, x
    return x


def scaled_error(a):
    x = np.full(20, 2 * 1.5)
    for _ in range(500):
        new = 0.5 * x + a
        if np.sqrt(np.mean(((new - x) / (1e-12 + 1e-12 * np.abs(new))) ** 2)) < 1:
            break
        x = new
    return np.sum(x)


def skipping_turns(a):
    """It never breaks, and starts just inside its tolerance."""
    x = 2.0 + 1e-9
    for _ in range(30):
        if abs(x * x - a) > 1e-8:
            x = (x + a / x) / 2
    return x


def beside_a_jump(a):
    return newton(a) + math.floor(a + 0.9999)


def recursive(a, x=2.0):
    return x if abs(x * x - a) < 1e-13 else recursive(a, (x + a / x) / 2)


def steady_state(supply):
    """Each implicit step starts at its solution."""
    level = 1.0
    for _ in range(30):
        z = level
        while abs(residual := z - level - 0.1 * (supply - z**3)) > 1e-13:
            z -= residual / (1 + 0.3 * z * z)
        level = z
    return level


def sinkhorn(cost):
    kernel, u = np.exp(-cost), np.ones(3) / 3
    while True:
        v = 1 / (kernel.T @ u)
        if np.abs(u * (kernel @ v) - 1).sum() < 1e-13:
            return (u[:, None] * kernel * v)[0, 1]
        u = 1 / (kernel @ v)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (conjugate_gradients, np.full(3, 2.0)),
        (gauss_seidel, np.zeros(6)),
        (power_iteration, np.ones(4)),
        (fast_subspace, 0.0),
        (secant, 8.0),
        (kepler, 0.0),
        (until_equal, 1.5),
        (scaled_error, 1.5),
        (recursive, 4.0),
        (steady_state, 1.0),
        (sinkhorn, np.zeros((3, 3))),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_loop_with_too_little_to_do(function, point):
    assert_right(function, point)


@pytest.mark.parametrize("function", [skipping_turns, beside_a_jump])
def test_a_square_root_that_is_known_already(function):
    assert_right(function, 4.0, 0.25, 1e-6)


def checking_now_and_then(a):
    x = 0.0
    for turn in range(10_000):
        x, before = 0.95 * math.sin(x) + a, x
        if turn % 10 == 0 and abs(x - before) < 1e-14:
            break
    return x / 20


def relaxing(a, rate=1e-3):
    x = 0.0
    while abs(a - x) > 1e-12:
        x += rate * (a - x)
    return x


def stopping_by(has_settled):
    def iterate(a):
        x, before = a, 0.0
        while not has_settled(x, before):
            x, before = 0.5 * math.sin(x) + a, x
        return x / 2

    return iterate


@pytest.mark.parametrize(
    "function",
    [
        checking_now_and_then,
        relaxing,
        stopping_by(lambda x, y: round(x, 12) == round(y, 12)),
        stopping_by(lambda x, y: math.log10(abs(x - y) + 1e-300) < -12),
        stopping_by(lambda x, y: np.allclose(x, y, rtol=0, atol=1e-12)),
    ],
)
def test_ways_to_stop(function):
    assert_right(function, 0.0, 1.0)


def test_a_loop_that_is_too_slow_to_examine_is_refused():
    with pytest.raises(tg.DifferentiationError, match="2,000,000 turns") as caught:
        tg.gradient(relaxing)(0.0, 1e-7)
    assert caught.value.lineno == relaxing.__code__.co_firstlineno + 2


def test_a_loop_behind_a_guard():
    def shifted(x):
        return settle(0.9 + (0.0 if x == 0 else math.expm1(x) ** 2 / x), root, 1e-7)

    root = settle(0.9, 0.0, 1e-15)
    assert_close(tg.gradient(shifted)(0.0), math.cos(root) / (1 + 0.9 * math.sin(root)), 1e-9)


def test_a_loop_inside_an_integrand():
    assert_close(tg.gradient(lambda a: scipy.integrate.quad(lambda t: newton(4 + a * t), 0, 1)[0])(0.0), 0.125)


def test_the_curvature_of_a_series_that_ends_at_once():
    def exponential(x):
        total, term, k = 0.0, 1.0, 0
        while abs(term) > 1e-16:
            total, k = total + term, k + 1
            term *= x / k
        return total

    assert_close(tg.gradient(exponential)(0.0), 1.0)
    assert_close(tg.hessian(exponential)(0.0), 1.0)


def test_the_curvature_of_a_loop_started_from_its_solution():
    x = settle(0.9, 0.0, 1e-15)
    expected = differences(lambda rate: tg.gradient(settle)(rate, 0.0), 0.9)
    assert_close(tg.hessian(settle)(0.9, x), expected)


def test_a_loop_that_may_not_take_more_turns():
    def capped(a):
        x = 15.0
        for _ in range(3):
            if abs(0.9 * x + a - x) < 1e-12:
                break
            x = 0.9 * x + a
        return x

    assert_right(capped, 1.5, 1 + 0.9 + 0.81)


def test_a_loop_that_would_not_end_nearby():
    def countdown(x):
        left, total = x, 0.0
        while left != 0.0:
            left, total = left - 1.0, total + x
        return total

    assert tg.gradient(countdown)(3.0) == 3.0


def test_a_loop_that_is_no_fixed_point_keeps_its_turns():
    def waiting(rate):
        left, spent = 1.0, 0.0
        while left > 1e-9:
            left, spent = left * 0.5 * rate, spent + rate
        return spent

    assert tg.gradient(waiting)(1.0) == 30.0


def test_a_held_loop_may_run_out_and_return_nothing():
    def rate_of_return(coupon):
        def excess(rate):
            return sum(coupon / (1 + rate) ** year for year in range(1, 6)) + 1 / (1 + rate) ** 5 - 1

        old, new = 0.05, 0.06
        for _ in range(50):
            before, now = excess(old), excess(new)
            if abs(now) < 1e-12 or now == before:
                return new
            old, new = new, new - now * (new - old) / (now - before)

    assert tg.differential(rate_of_return)(0.05)(1.0) == pytest.approx(1.0)


BANDS = {
    "literal": lambda square, a, _: a - 1e-12 < square < a + 1e-12,
    "given": lambda square, a, tolerance: a - tolerance <= square <= a + tolerance,
    "relative": lambda square, a, _: a * (1 - 1e-12) < square < a * (1 + 1e-12),
    "a given share": lambda square, a, tolerance: a * (1 - tolerance) < square < a * (1 + tolerance),
    "scaled": lambda square, a, _: abs(square - a) * 1e12 < a,
}


@pytest.mark.parametrize("name", BANDS)
@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_a_tolerance_in_other_words(name, tier, monkeypatch):
    def root(a, tolerance):
        x = 2.0
        while not is_close(x * x, a, tolerance):
            x = (x + a / x) / 2
        return x

    is_close = BANDS[name]
    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    assert tg.gradient(root)(4.0, 1e-12) == pytest.approx(0.25, 1e-7)
