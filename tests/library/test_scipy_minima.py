"""Minima that SciPy finds, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import tangential as tg

TIMES = np.linspace(0.0, 1.0, 12)
LINE = np.column_stack([np.ones(12), TIMES])
FRAME = pd.DataFrame({"time": TIMES})
RISKS = np.array([0.04, 0.09, 0.16])


def by_brent(a):
    found = optimize.minimize_scalar(lambda x: np.exp(x) - 3 * a * x)
    return found.x + 2 * found.fun


def saving(wealth):
    found = optimize.minimize_scalar(lambda c: -np.log(c) - 0.5 * np.log(wealth - c), bounds=(1e-9, wealth - 1e-9))
    return found.x - found.fun


def at_a_bound(a):
    return optimize.minimize_scalar(lambda x, scale: scale * (x - 3) ** 2, bounds=(0, a), args=(a,)).fun


def in_a_valley(a, method):
    found = optimize.minimize(lambda x: (x[0] - a) ** 2 + 3 * (x[1] - x[0] ** 2) ** 2 + a, [0.0, 0.0], method=method)
    if not found.success:
        raise ValueError(found.message)
    return found["x"][1] + found.fun


def portfolio(cap):
    """The first weight is at its cap, and the last constraint is slack."""
    constraints = [
        {"type": "eq", "fun": lambda weights: weights.sum() - 1},
        {"type": "ineq", "fun": lambda weights, most: most - weights[0], "args": (cap**2,)},
        {"type": "ineq", "fun": lambda weights: 5 - weights[1]},
    ]
    settings = {"bounds": [(0, None)] * 3, "constraints": constraints, "tol": 1e-12}
    return optimize.minimize(lambda weights: RISKS @ weights**2, np.ones(3) / 3, **settings).x[1]


def projected(a):
    constraint = optimize.LinearConstraint([[1, 1, 1], [1, 0, 0], [0, 0, 1]], [1, -5, -np.inf], [1, 5, 0.5])
    return optimize.minimize(lambda x: np.sum((x - a * np.arange(3)) ** 2), np.zeros(3), constraints=constraint).x[1]


def of_columns(a):
    return optimize.curve_fit(lambda t, start, rate: start + rate * t, FRAME.time, np.sin(a * FRAME.time))[0][1]


def fitted_slope(a):
    return np.linalg.solve(LINE.T @ LINE, LINE.T @ np.sin(a * TIMES))[1]


def by_curve_fit(a):
    (_, rate), _ = optimize.curve_fit(lambda t, start, rate: start + np.exp(rate) * t, TIMES, np.sin(a * TIMES))
    return np.exp(rate)


def by_least_squares(a):
    found = optimize.least_squares(lambda x: LINE @ x - np.sin(a * TIMES), [1, 1], bounds=(-9, 9))
    return found.x[1] + found.cost - found.fun @ found.fun / 2


def by_a_date(a):
    def dip(days, middle):
        return np.exp(-((days - middle) ** 2))

    days = 2459000 + 10 * TIMES
    return optimize.curve_fit(dip, days, dip(days, 2459004 + a), [2459004.5], bounds=(2459000, 2459010))[0][0]


def in_small_units(a):
    return (
        1e8 * optimize.minimize_scalar(lambda x: (1e8 * x / a - 1) ** 2, bounds=(0, 1e-6), options={"xatol": 1e-18}).x
    )


def nearly_active(a):
    constraint = {"type": "ineq", "fun": lambda x: 1e-5 * (1 - x[0])}
    return optimize.minimize(lambda x: (x[0] - a) ** 2, [0.0], constraints=constraint).x[0]


def with_a_fallback(a):
    found = optimize.linprog([1.0], A_ub=[[1.0]], b_ub=[-a])
    return found.fun if found.success else 3 * a


CASES = {
    "brent": (by_brent, lambda a: np.log(3 * a) + 6 * a * (1 - np.log(3 * a))),
    "bounded": (saving, lambda a: a / 1.5 + np.log(a / 1.5) + 0.5 * np.log(a / 3)),
    "at a bound": (at_a_bound, lambda a: a * (a - 3) ** 2),
    "fminbound": (lambda a: optimize.fminbound(lambda x: np.exp(x) - 3 * a * x, 0, 4), lambda a: np.log(3 * a)),
    "BFGS": (lambda a: in_a_valley(a, None), lambda a: a * a + a),
    "Nelder-Mead": (lambda a: in_a_valley(a, "Nelder-Mead"), lambda a: a * a + a),
    "constraints": (portfolio, lambda a: (1 - a * a) * 0.16 / 0.25),
    "a linear constraint": (projected, lambda a: 0.25 + a / 2),
    "columns": (of_columns, fitted_slope),
    "curve_fit": (by_curve_fit, fitted_slope),
    "least_squares": (by_least_squares, fitted_slope),
    "leastsq": (lambda a: optimize.leastsq(lambda x: LINE @ x - np.sin(a * TIMES), [1, 1])[0][1], fitted_slope),
    "a large offset": (by_a_date, lambda a: a),
    "a small size": (in_small_units, lambda a: a),
    "ignored bounds": (
        lambda a: optimize.minimize(lambda x: (x[0] - a) ** 2, [0.0], bounds=[(0, 0.695)], method="BFGS").x[0],
        lambda a: a,
    ),
    "a nearly active constraint": (nearly_active, lambda a: a),
    "dispatch": (
        lambda a: optimize.linprog([1, 2], A_eq=[[1, 1]], b_eq=[150 * a], bounds=[(20, 60), (10, None)]).fun,
        lambda a: 300 * a,
    ),
    "a failure that is expected": (with_a_fallback, lambda a: 3 * a),
    "linprog": (
        lambda a: optimize.linprog([-a, -1], A_ub=[[1, 2], [3, 1]], b_ub=[4, 5 * a]).fun,
        lambda a: -a * (2 * a - 0.8) - (2.4 - a),
    ),
}


@pytest.mark.filterwarnings("ignore:Method BFGS", "ignore:Equality and")
@pytest.mark.parametrize("name", CASES)
def test_the_value_is_scipys_and_the_slope_is_exact(name):
    function, closed = CASES[name]
    for a in 0.7, 0.6:
        value, slope = tg.value_with_gradient(function)(a)
        assert value == pytest.approx(function(a), 1e-12)
        assert slope == pytest.approx((closed(a + 1e-5) - closed(a - 1e-5)) / 2e-5, 1e-6)


@pytest.mark.parametrize("name", ["bounded", "constraints"])
def test_forward_mode_and_second_order(name):
    function, closed = CASES[name]
    expected = (closed(0.7 + 1e-4) - 2 * closed(0.7) + closed(0.7 - 1e-4)) / 1e-8
    assert tg.differential(tg.gradient(function))(0.7)(1.0) == pytest.approx(expected, 1e-5)


def test_the_result_comes_back_as_scipys():
    def function(a):
        found = optimize.minimize(lambda x: (x[0] - a) ** 2, [0.0])
        return found.x[0], found

    (value, found), slope = tg.value_with_gradient(function, has_aux=True)(0.7)
    assert (type(found), found.x[0], found.success) == (optimize.OptimizeResult, value, True)
    assert slope == pytest.approx(1.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: optimize.minimize_scalar(lambda x: abs(x - a) + 0.1 * x * x).x,
        lambda a: optimize.minimize(lambda x: (x[0] + x[1] - a) ** 2, [0.0, 0.0]).x[0],
        lambda a: optimize.minimize(lambda x: np.cosh(x[0] - 9 * a), [0.0], options={"maxiter": 1}).x[0],
        lambda a: optimize.minimize(lambda x: np.cos(x[0] - a), [0.7]).x[0],
        lambda a: optimize.minimize_scalar(lambda x: 9.0 if x > a else (x - 0.705) ** 2, bounds=(0, 1)).x,
        lambda a: optimize.least_squares(lambda x: x[0] + x[1] - 1, [0.0, a]).x[1],
        lambda a: optimize.minimize_scalar(lambda x: abs(1e10 * x - a) + 1e19 * x * x, (0, 1e-9), tol=1e-12).x,
    ],
    ids=["a kink", "a valley", "unfinished", "a summit", "a wall", "only the start", "a small kink"],
)
def test_what_is_no_smooth_minimum_is_refused(function):
    with pytest.raises(tg.DifferentiationError, match="smooth minimum"):
        tg.gradient(function)(0.7)


def test_a_fit_that_would_fail_on_other_data():
    def rate(a):
        model, heights = lambda t, size, rate, floor: size * np.exp(-rate * t) + floor, np.exp(-a * a * FRAME.time)
        return optimize.curve_fit(model, FRAME.time, heights, (1, 1, 0))[0][1]

    assert tg.gradient(rate)(1.2) == pytest.approx(2.4)


def test_a_constant_search_may_end_anywhere():
    def function(a):
        return by_brent(a) * optimize.minimize_scalar(lambda x: abs(x - 2.0)).x

    assert tg.gradient(function)(0.7) == pytest.approx(2 * tg.gradient(by_brent)(0.7))


def test_a_function_that_draws_is_not_followed():
    def function(a):
        rng = np.random.default_rng(0)
        return optimize.minimize_scalar(lambda x: (x - a) ** 2 + 1e-9 * rng.normal()).x + rng.normal()

    with pytest.raises(tg.DifferentiationError, match="minimize_scalar"):
        tg.gradient(function)(0.7)


def test_the_other_results_have_no_derivative():
    def variance(a):
        return optimize.curve_fit(lambda t, rate: rate * t, TIMES, np.sin(a * TIMES))[1][0, 0]

    with pytest.raises(tg.DifferentiationError, match="curve_fit"):
        tg.gradient(variance)(0.7)


def test_a_search_that_arrives_and_reports_a_failure():
    options = {"gtol": 0, "maxiter": 4}

    def search(a):
        return optimize.minimize(lambda x: np.cosh(x[0] - a * a) + np.exp(x[0]), [1.0], options=options)

    found = search(0.7)
    bend = np.cosh(found.x[0] - 0.49)
    assert not found.success
    assert tg.gradient(lambda a: search(a).x[0])(0.7) == pytest.approx(1.4 * bend / (bend + np.exp(found.x[0])))
