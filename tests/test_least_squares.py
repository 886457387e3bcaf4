"""`least_squares` beside SciPy's `curve_fit`, and the constraints of `minimize`."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import sparse

import tangential as tg
from tangential.manifolds import Rotation, Sphere

TIMES = np.linspace(0, 4, 40)
NOISE = np.random.default_rng(0).normal(size=40)
COUNTS = 2.5 * np.exp(-1.3 * TIMES) + 0.5 + 0.1 * TIMES + 0.02 * NOISE


@dataclass
class Decay:
    height: float
    rate: float
    trend: np.ndarray
    name: str = "decay"


def curve(times, height, rate, level, slope):
    return height * np.exp(-rate * times) + level + slope * times


def misfits(decay, counts=COUNTS):
    return curve(TIMES, decay.height, decay.rate, *decay.trend) - counts


def start():
    return Decay(1, 1.0, np.zeros(2))


@pytest.mark.parametrize(
    "settings", [{}, {"method": "lm"}, {"absolute_sigma": True}, {"method": "trf", "loss": "soft_l1", "f_scale": 0.02}]
)
def test_it_agrees_with_curve_fit(settings):
    fit = tg.least_squares(misfits, start(), (COUNTS,), **settings)
    values, covariance = scipy.optimize.curve_fit(curve, TIMES, COUNTS, [1, 1, 0, 0], **settings)
    assert isinstance(fit, scipy.optimize.OptimizeResult) and fit.success and type(fit.x) is Decay
    assert_allclose(tg.flatten(fit.x)[0], values, 1e-5)
    assert_allclose(fit.covariance, covariance, 1e-3)
    assert type(fit.standard_errors) is tg.tangent_type(Decay)
    assert_allclose(tg.flatten(fit.standard_errors)[0], np.sqrt(np.diag(covariance)), 1e-3)
    assert fit.undetermined == []


def test_the_table_has_names_values_errors_and_bounds():
    fit = tg.least_squares(misfits, start(), bounds={"rate": (None, 1.2)})
    lines = str(pickle.loads(pickle.dumps(fit))).splitlines()
    assert lines[0].startswith("Converged") and lines[3].split() == ["parameter", "value", "standard", "error"]
    assert [line.split()[0] for line in lines[4:]] == ["height", "rate", "trend[0]", "trend[1]"]
    assert_allclose(np.array(lines[4].split()[1:], float), [fit.x.height, fit.standard_errors.height], 1e-2)
    assert lines[5].endswith("at a bound") and fit.x.rate == pytest.approx(1.2)


def test_what_the_data_do_not_determine():
    def residuals(p):
        return curve(TIMES, p["a"] * p["b"], 1e9 * p["rate"], *p["trend"][:2]) - COUNTS

    fit = tg.least_squares(residuals, {"a": 1.0, "b": 2.0, "rate": 1e-9, "trend": np.zeros(3)}, x_scale="jac")
    assert fit.undetermined == ["['a']", "['b']", "['trend'][2]"]
    assert "The data do not determine ['a'], ['b'], ['trend'][2]." in str(fit)
    assert fit.standard_errors["a"] == np.inf
    alone = tg.least_squares(misfits, start()).standard_errors.rate
    assert 1e9 * fit.standard_errors["rate"] == pytest.approx(alone * np.sqrt(36 / 34), 1e-3)


def test_no_more_residuals_than_parameters():
    fit = tg.least_squares(lambda x: x**2 - 2, 1)
    assert fit.x == pytest.approx(2**0.5) and fit.standard_errors == np.inf and fit.undetermined == []
    assert "no more residuals than parameters" in str(fit)


def test_residuals_of_any_form():
    def residuals(z, *, weight):
        return {"near": weight * (z - np.array([[1 + 2j], [3 + 4j]])), "constants": (0, [1.0, 2])}

    fit = tg.least_squares(residuals, 0j, kwargs={"weight": 2.0})
    assert fit.x == pytest.approx(2 + 3j) and fit.fun.shape == (7,)
    assert [line.split()[0] for line in str(fit).splitlines()[4:]] == ["x.real", "x.imag"]


def test_a_tied_weight_is_one_parameter():
    shared = np.zeros(1)
    fit = tg.least_squares(lambda p: p[0] * TIMES + p[1] * TIMES + p[2] - COUNTS, [shared, shared, 0.0])
    values, covariance = np.polyfit(2 * TIMES, COUNTS, 1, cov=True)
    assert fit.x[0] is fit.x[1]
    assert_allclose(fit.covariance, covariance)
    assert_allclose(tg.flatten(fit.standard_errors)[0], np.sqrt(np.diag(covariance))[[0, 0, 1]])


def test_manifolds_have_errors_at_the_solution():
    points = np.array([0.0, 3.0, 0.0]) + 0.1 * NOISE[:39].reshape(13, 3)
    first = {"direction": Sphere(np.array([0.8, 0.6, 0.0])), "radius": 1.0}
    fit = tg.least_squares(lambda p: p["radius"] * p["direction"].point - points, first)
    error = np.sqrt(2 * fit.cost / 36 / 13)
    assert fit.undetermined == [] and fit.standard_errors["radius"] == pytest.approx(error)
    assert np.sqrt(np.diag(fit.covariance))[[0, 2, 3]] == pytest.approx(error / np.array([3, 3, 1]), 0.02)
    turned = tg.least_squares(lambda rotation: rotation(points) - points[:, [1, 2, 0]], Rotation())
    assert turned.cost < 1e-12 and turned.covariance.shape == (3, 3)


def smoothing(p, signal):
    return np.concatenate([p["curve"] - signal, 3 * np.diff(p["curve"])])


def test_a_large_problem_is_sparse():
    size = 3000
    signal = np.sin(np.arange(size) / 50) + 0.1 * np.random.default_rng(1).normal(size=size)
    fit = tg.least_squares(smoothing, {"curve": np.zeros(size), "idle": 0.0}, (signal,))
    assert sparse.issparse(fit.jac) and fit.undetermined == ["['idle']"]
    normal = sparse.csc_array((fit.jac.T @ fit.jac)[:size, :size])
    assert_allclose(fit.x["curve"], sparse.linalg.spsolve(normal, signal), atol=1e-4)
    variance = sparse.linalg.spsolve(normal, np.eye(1, size, 70)[0])[70] * 2 * fit.cost / (size - 2)
    assert fit.standard_errors["curve"][70] == pytest.approx(np.sqrt(variance))
    assert "and 2,961 more" in str(fit)
    assert not sparse.issparse(tg.least_squares(smoothing, {"curve": np.zeros(150)}, (signal[:150],)).jac)


def test_a_jacobian_that_is_not_finite_names_its_parameter():
    with pytest.raises(FloatingPointError, match="`rate`"):
        tg.least_squares(lambda decay: misfits(decay) + np.sqrt(decay.rate - 1), start())


def test_residuals_that_do_not_compile(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    with pytest.warns(tg.DifferentiationWarning, match="general-tier"):
        fit = tg.least_squares(lambda decay: misfits(decay) * int(1 + 1e-3 * decay.rate), start())
    assert_allclose(fit.covariance, tg.least_squares(misfits, start()).covariance, 1e-6)


CALLS = np.zeros(1)


def on_circles(vector, radius=1.0):
    CALLS[0] += 1
    return vector[::2] ** 2 + vector[1::2] ** 2 - radius**2


@pytest.mark.parametrize("size", [20, 120])
@pytest.mark.parametrize(
    ("method", "constraints"),
    [
        ("SLSQP", {"type": "eq", "fun": on_circles, "args": (1.0,)}),
        ("SLSQP", [scipy.optimize.NonlinearConstraint(on_circles, 0, 0)]),
        ("trust-constr", scipy.optimize.NonlinearConstraint(on_circles, 0, 0)),
    ],
)
def test_minimize_differentiates_its_constraints(size, method, constraints):
    CALLS[0] = 0
    fit = tg.minimize(lambda x: np.sum((x - 2) ** 2), np.linspace(0.5, 1, size), method=method, constraints=constraints)
    assert_allclose(fit.x, np.sqrt(0.5), atol=1e-3)
    assert CALLS[0] <= 4 * (fit.nfev + 3)
    assert getattr(constraints, "jac", "2-point") == "2-point"


def test_constraints_are_never_ignored():
    circle = {"type": "ineq", "fun": lambda x: 1 - x @ x}
    fit = tg.minimize(lambda x: np.sum((x - 2) ** 2), np.zeros(2), constraints=circle)
    assert_allclose(fit.x, 0.5**0.5, 1e-5)
    with pytest.raises(ValueError, match="would ignore the constraints"):
        tg.minimize(np.sum, np.zeros(2), method="L-BFGS-B", constraints=circle)


@pytest.mark.filterwarnings("ignore:.*general-tier")
def test_masked_residuals_do_not_count(monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    measured = np.ma.masked_greater([1.0, 3, 5, 999, 9, 11], 100)
    fit = tg.least_squares(lambda p: p[0] * np.arange(6) + p[1] - measured, np.ones(2))
    assert_allclose(fit.x, [2, 1])
    assert len(fit.fun) == 5


def test_a_list_of_unequal_arrays_and_a_bound_by_a_dicts_key():
    def residuals(p):
        return [p["first"] - np.arange(3.0), p["second"] - np.arange(4.0)]

    fit = tg.least_squares(residuals, {"first": 0.2, "second": 0.2}, bounds={"first": (0, 0.5)})
    assert fit.x == pytest.approx({"first": 0.5, "second": 1.5})


def test_a_large_fit_tells_poorly_scaled_parameters_from_free_ones():
    data, powers = np.random.default_rng(0).normal(size=3400), np.vander(np.linspace(2000, 2008, 3400), 3)

    def residuals(p):
        return np.concatenate([p[5:] - data[:1700], powers @ p[:3] - data, p[3:4] + p[4:5]])

    errors = tg.least_squares(residuals, np.zeros(1705), absolute_sigma=True, max_nfev=3).standard_errors
    assert_allclose(errors[:6], [*np.linalg.norm(np.linalg.pinv(powers), axis=1), np.inf, np.inf, 1], 1e-4)
