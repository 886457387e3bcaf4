"""A search or a controller that is written by hand is refused, if its choices carry the result's slope."""

import inspect
import math

import numpy as np
import pytest
import scipy.optimize

import tangential as tg
from support.limits import assert_close, assert_right

pytestmark = pytest.mark.filterwarnings("ignore:.*constant-result")


def bisection(a):
    low, high = 0.0, a
    for _ in range(60):
        middle = (low + high) / 2
        if middle * middle < a:  # <-
            low = middle
        else:
            high = middle
    return low


def rate_of_return(flows):
    low, high = 0.0, 1.0
    while high - low > 1e-7:
        middle = (low + high) / 2
        if np.sum(flows / (1 + middle) ** np.arange(len(flows))) > 0:  # <-
            low = middle
        else:
            high = middle
    return middle


def by_signs(a):
    low, high = 0.0, 4.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        if middle * middle == a:
            return middle
        if np.sign(middle * middle - a) == np.sign(low * low - a):  # <-
            low = middle
        else:
            high = middle
    return low


def many_at_once(a):
    low, high = np.zeros_like(a), np.full_like(a, 5.0)
    for _ in range(45):
        middle = (low + high) / 2
        is_short = middle**3 < a  # <-
        low[is_short], high[~is_short] = middle[is_short], middle[~is_short]
    return np.sum(low * a)


def recursive(a, low=0.0, high=3.0):
    middle = (low + high) / 2
    if high - low < 1e-11:
        return middle
    return recursive(a, middle, high) if math.exp(middle) < a else recursive(a, low, middle)  # <-


def lowest_point(a):
    low, high, share = 0.0, 3.0, (math.sqrt(5) - 1) / 2
    while high - low > 1e-9:
        left, right = high - share * (high - low), low + share * (high - low)
        if math.exp(left) - a * left < math.exp(right) - a * right:  # <-
            high = right
        else:
            low = left
    return low


def finer_grids(a):
    centre, width = 1.0, 2.0
    for _ in range(12):
        grid = centre + width * np.linspace(-1, 1, 21)
        centre, width = grid[np.argmin(np.abs(grid**3 - a))], width / 10  # <-
    return centre


def switched_off(stop):
    """The rejected steps find the switch."""
    t, y, h = 0.0, 0.0, 1e-2
    while t < 2.0:
        h = min(h, 2.0 - t)
        first, second = float(t < stop) - y, float(t + h < stop) - (y + h * (float(t < stop) - y))  # <-
        if abs(h * (second - first)) > 1e-8:
            h /= 2
        else:
            t, y, h = t + h, y + h * (first + second) / 2, h * 1.1
    return y * stop


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (bisection, 2.0),
        (bisection, 4.0),
        (rate_of_return, np.array([-3e6, 1e6, 1.5e6, 2e6])),
        (by_signs, 2.0),
        (by_signs, 4.0),
        (many_at_once, np.linspace(1, 9, 30)),
        (recursive, 2.0),
        (lowest_point, 2.0),
        (finer_grids, 2.0),
        (switched_off, 0.77),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_search_is_refused_at_its_choice(function, point):
    lines, first = inspect.getsourcelines(function)
    with pytest.raises(tg.DifferentiationError, match="brentq") as caught:
        tg.gradient(function)(point)
    assert (caught.value.code, caught.value.filename) == ("search-derivative", __file__)
    assert lines[caught.value.lineno - first].endswith("# <-\n")


def polished(a):
    x = bisection(a)
    return x - (x * x - a) / (2 * x)


def test_a_step_of_newtons_mends_the_slope_but_not_the_curvature():
    assert_right(polished, 5.0)
    with pytest.raises(tg.DifferentiationError, match="search-derivative"):
        tg.hessian(polished)(5.0)


def test_a_search_that_moves_only_at_second_order():
    def flat(x):
        return bisection(2.0 + x * x) + x

    assert tg.gradient(flat)(0.0) == 1.0
    with pytest.raises(tg.DifferentiationError, match="search-derivative"):
        tg.hessian(flat)(0.0)


def test_two_steps_of_newtons_mend_the_curvature():
    assert_close(tg.hessian(lambda a: ((x := polished(a)) + a / x) / 2)(4.1), -(4.1**-1.5) / 4)


def checked(a):
    x = bisection(a)
    assert abs(x * x - a) < 1e-9
    return x


@pytest.mark.parametrize(
    ("function", "point"), [(checked, 2.0), (lambda p: bisection(p[0]) + p[1], np.array([2.0, 2e5]))]
)
def test_a_search_is_not_hidden_by_a_check_or_by_large_units(function, point):
    with pytest.raises(tg.DifferentiationError, match="search-derivative"):
        tg.gradient(function)(point)


def test_what_a_tolerance_leaves_is_not_laid_to_a_search():
    def mixed(a):
        x, before = 0.0, -1.0
        while x - before > 1e-9:
            x, before = 0.8 * x + a, x
        return x + 1e-9 * polished(a)

    assert_right(mixed, 2.0, 5.0, 1e-6)


def test_a_polished_search_may_be_checked():
    def careful(a):
        x = polished(a)
        assert abs(x * x - a) < 1e-9
        return x

    assert_right(careful, 5.0)


def test_the_search_that_matters_is_the_one_named():
    with pytest.raises(tg.DifferentiationError, match="in recursive"):
        tg.gradient(lambda a: recursive(a) + polished(a))(2.0)


def test_the_lowest_value_does_not_depend_on_its_place():
    assert_right(lambda a: math.exp(x := lowest_point(a)) - a * x, 2.0, -math.log(2.0))


def test_a_search_that_is_held_constant():
    assert tg.gradient(lambda a: a * tg.without_derivative(bisection(a)))(2.0) == pytest.approx(math.sqrt(2))
    assert_close(tg.gradient(lambda a: polished(a) * tg.without_derivative(a))(4.1), math.sqrt(4.1) / 2)


def test_a_search_with_a_rule():
    def root(a):
        return bisection(a)

    @tg.derivative(of=root)
    def root_rule(a):
        x = root(a)
        return tg.ValueWithDifferential(x, lambda da: da / (2 * x))

    assert_close(tg.hessian(root)(2.0), -(2**-1.5) / 4)


def test_newton_with_a_bracket_to_fall_back_on():
    def root(a):
        low, high, x = 0.0, 10.0, 9.0
        while abs(error := math.atan(x - a) + 0.01 * x) > 1e-14:
            low, high = (x, high) if error < 0 else (low, x)
            x -= error / (1 / (1 + (x - a) ** 2) + 0.01)
            x = x if low <= x <= high else (low + high) / 2
        return x

    assert_right(root, 2.0)


def test_scipys_bisection_has_higher_derivatives():
    def cube_root(y):
        return scipy.optimize.bisect(lambda x: x**3 - y, 0.0, 5.0, xtol=1e-14)

    second = tg.gradient(tg.gradient(cube_root))
    assert_close(second(8.0), -2 / 9 / 32, 1e-9)
    assert_close(tg.gradient(second)(8.0), 10 / 27 / 256, 1e-9)


def level(rate, stop, tolerance):
    """Heun's method, with Euler's as its estimate of the error."""
    t, y, h = 0.0, 0.0, 1e-2
    while t < 3.0:
        h = min(h, 3.0 - t)
        first = (1.0 if t < stop else 0.0) - rate * y
        second = (1.0 if t + h < stop else 0.0) - rate * (y + h * first)
        error = abs(h * (second - first) / 2) / tolerance
        if error < 1:
            t, y = t + h, y + h * (first + second) / 2
        h *= min(5.0, max(0.2, 0.9 * (error + 1e-30) ** -0.5))
    return y


def test_a_controller_that_crosses_a_switch_is_refused():
    with pytest.raises(tg.DifferentiationError, match="solve_ivp"):
        tg.gradient(level)(0.7, 1.0, 1e-9)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-7])
def test_a_controller_on_a_smooth_problem(tolerance):
    expected = (3 * math.exp(-2.1) - (1 - math.exp(-2.1)) / 0.7) / 0.7
    assert_close(tg.gradient(level)(0.7, 5.0, tolerance), expected, 10 * tolerance)


def oscillator(p):
    def rates(t, y):
        return np.array([y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0] + p[1] * np.sin(5 * t)])

    t, y, step = 0.0, np.array([p[2], 0.0]), p[3] / 10
    while t < p[3]:
        step = min(step, p[3] - t)
        first = rates(t, y)
        second = rates(t + step / 2, y + step / 2 * first)
        third = rates(t + 0.75 * step, y + 0.75 * step * second)
        new = y + step * (2 * first + 3 * second + 4 * third) / 9
        error = np.abs(step * (-5 * first / 72 + second / 12 + third / 9 - rates(t + step, new) / 8)).max()
        if error <= 1e-9:
            t, y = t + step, new
        step *= min(4, max(0.1, 0.9 * (1e-9 / (error + 1e-30)) ** (1 / 3)))
    return y.sum()


def test_a_controller_with_so_many_steps_that_a_point_nearby_takes_more():
    point = np.array([1.0, 0.5, 2.0, 3.0])
    expected = [(oscillator(point + step) - oscillator(point - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    assert tg.gradient(oscillator)(point) == pytest.approx(expected, 1e-5)
