from dataclasses import dataclass

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import tangential as tg
from support.structures import Frozen, Pair, flat
from tangential.manifolds import Sphere


@dataclass
class Line:
    slopes: np.ndarray
    offset: float


INPUTS = np.random.default_rng(0).normal(size=(20, 2))
OUTPUTS = INPUTS @ [2.0, -3.0] + 1.0 + 0.1 * np.sin(np.arange(20))
DESIGN = np.column_stack([INPUTS, np.ones(20)])


def misfit(line, inputs, outputs):
    return np.sum((inputs @ line.slopes + line.offset - outputs) ** 2)


def fit(**settings):
    return tg.minimize(misfit, Line(np.zeros(2), 0), (INPUTS, OUTPUTS), **settings)


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "SLSQP", "trust-constr", "Newton-CG", "trust-exact", "Powell"])
def test_every_kind_of_method_finds_least_squares(method):
    result = fit(method=method)
    assert isinstance(result, scipy.optimize.OptimizeResult) and result.success and type(result.x) is Line
    assert_allclose(flat(result.x), np.linalg.lstsq(DESIGN, OUTPUTS)[0], atol=1e-3)
    assert result.fun == pytest.approx(misfit(result.x, INPUTS, OUTPUTS))


def test_a_bare_number_or_array():
    assert tg.minimize(lambda x: (x - 3.0) ** 2, 0).x == pytest.approx(3)
    start = np.zeros((2, 1), np.float32)
    result = tg.minimize(lambda x: np.sum((x - 3.0) ** 2), start, bounds=[(None, 1), (None, None)])
    assert_allclose(result.x, np.array([[1], [3]], np.float32), rtol=1e-4, strict=True)
    assert not start.any()


def test_bounds_by_key_path():
    offset = tg.key_paths(Line(np.zeros(2), 0.0))[1]
    result = fit(bounds={"slopes": ([0, -1], None), offset: (None, 0.5)})
    expected = scipy.optimize.lsq_linear(DESIGN, OUTPUTS, ([0, -1, -np.inf], [np.inf, np.inf, 0.5]))
    assert_allclose(flat(result.x), expected.x, atol=1e-5)


def test_a_bound_covers_every_leaf_below_its_path():
    def distance(x):
        return (x.first[0] - 5) ** 2 + (x.first[1] + 5) ** 2 + (x.second - 5) ** 2

    result = tg.minimize(distance, Frozen((0.0, 0.0), 0.0), bounds={"first": (-1, 2), "first[0]": (None, 1)})
    assert_allclose(flat(result.x), [1, -1, 5])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": {"slope": (0, 1)}}, "cannot bound `slope`.*slopes, offset"),
        ({"bounds": {"slopes": (np.zeros(3), None)}}, "does not fit `slopes`"),
        ({"bounds": {"offset": (1, 0)}}, "`offset` leave no room"),
        ({"bounds": {"offset": (0, 1)}, "method": "BFGS"}, "ignore the bounds"),
    ],
)
def test_bad_bounds_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(**settings)


def test_tied_weights_are_one_variable():
    weight = np.zeros(2)
    result = tg.minimize(lambda x: np.sum((x.first - 1) ** 2 + 3 * (x.second - 5) ** 2), Pair(weight, weight))
    assert result.x.first is result.x.second and not weight.any()
    assert_allclose(result.x.first, 4, rtol=1e-6)


@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-ncg"])
def test_a_manifold_beside_a_flat_leaf(method):
    target = np.array([1.0, 2.0, 2.0])

    def distance(x):
        return np.sum((x.second * x.first.point - target) ** 2)

    result = tg.minimize(distance, Pair(Sphere([1.0, 0.0, 0.0]), 1.0), method=method, tol=1e-9)
    assert_allclose(flat(result.x), [*target / 3, 3], atol=1e-5)


def test_a_gradient_that_is_not_finite_names_its_key_path():
    with pytest.raises(FloatingPointError, match=r"not finite at `second\[1\]`;"):
        tg.minimize(lambda x: x.first**2 + x.second[0] + np.sqrt(x.second[1]), Pair(1.0, [1.0, -1.0]))


def test_the_callback_and_the_progress_bar_follow_the_iterations(capsys):
    pytest.importorskip("tqdm")
    seen = []
    result = fit(callback=seen.append, progress=True, options={"maxiter": 2})
    assert len(seen) == result.nit == 2 and flat(seen[-1]).tolist() == flat(result.x).tolist()
    assert "L-BFGS-B: 2it" in capsys.readouterr().err


def test_a_tied_weight_beside_a_manifold():
    def f(model):
        return np.sum((model[0] - 1) ** 2) + np.sum((model[1] - 3) ** 2) - model[2].point[1]

    weight = np.zeros(2)
    start = [weight, weight, Sphere([1.0, 0.0])]
    first = tg.minimize(f, start, method="BFGS", options={"maxiter": 0})
    assert_allclose(first.jac, [-8, -8, 0, -1])
    assert_allclose(tg.minimize(f, start, method="trust-ncg").x[1], 2, rtol=1e-4)


@pytest.mark.parametrize("start", [[1, 0.5], (1, 1), np.array([1, 1]), [np.int32(1), 0.5]])
def test_every_number_of_a_vector_is_varied(start):
    def residuals(x):
        return np.array([x[0] - 2.5, x[1] - 0.25 * x[0]])

    for fit in (tg.least_squares(residuals, start), tg.minimize(lambda x: np.sum(residuals(x) ** 2), start)):
        assert type(fit.x) is type(start)
        np.testing.assert_allclose(fit.x, [2.5, 0.625], 1e-5)


def test_an_int_in_a_dict_is_a_setting_and_says_so():
    with pytest.warns(UserWarning, match="not varied: `turns`") as caught:
        fit = tg.minimize(lambda p: sum((p["x"] - turn) ** 2 for turn in range(p["turns"])), {"x": 0.0, "turns": 4})
    assert fit.x == {"x": pytest.approx(1.5), "turns": 4} and caught[0].filename == __file__
