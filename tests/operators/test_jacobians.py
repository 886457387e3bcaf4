"""Jacobians and Hessians of structs, dense and sparse, in both tiers."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special
from scipy import sparse

import tangential as tg
from support.numeric import assert_close, curvatures, slopes
from tangential.manifolds import Sphere

FORMS = pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])


@pytest.fixture(params=["compiled", "general"])
def tier(request, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", request.param)


def dense(matrix):
    assert type(matrix) in (np.ndarray, sparse.csr_array)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def on_vectors(function, value):
    vector, unflatten = tg.flatten(value)
    return lambda numbers: tg.flatten(function(unflatten(numbers)))[0], vector


@dataclass
class Model(tg.Differentiable):
    gain: float
    weights: np.ndarray
    extra: dict
    name: str = "model"


def new_model():
    return Model(1.5, np.array([[0.1, 0.2], [0.3, 0.4]]), {"phase": 0.3 + 0.4j, "terms": [0.5, 0.6], "count": 3})


def outputs(model):
    wave = np.exp(model.extra["phase"] * model.weights[0])
    return {"wave": wave, "pair": (model.gain**2, np.sin(model.weights).T * model.extra["terms"][1]), "label": "x"}


def loss(model):
    return abs(model.extra["phase"]) * np.sum(np.cos(model.gain * model.weights)) * sum(model.extra["terms"]) ** 2


@FORMS
def test_structs_on_both_sides(tier, is_sparse):
    assert_close(dense(tg.jacobian(outputs, sparse=is_sparse)(new_model())), slopes(*on_vectors(outputs, new_model())))


@FORMS
def test_a_wide_jacobian_of_a_struct(tier, is_sparse):
    def pair(model):
        return np.array([loss(model), model.gain])

    assert_close(dense(tg.jacobian(pair, sparse=is_sparse)(new_model())), slopes(*on_vectors(pair, new_model())))


@FORMS
def test_hessian_of_a_struct(is_sparse):
    expected = curvatures(*on_vectors(loss, new_model()))[0]
    assert_close(dense(tg.hessian(loss, sparse=is_sparse)(new_model())), expected, 1e-5)


def tied():
    shared = np.array([0.5, 1.5])
    return {"encoder": shared, "scale": 2.0, "decoder": shared}


def round_trip(model):
    return model["scale"] * np.sum(np.sin(model["encoder"]) * model["decoder"] ** 2)


@FORMS
def test_a_tied_weight_has_one_column(tier, is_sparse):
    def tall(model):
        return np.arange(5) * round_trip(model)

    for function in (round_trip, tall):
        found = dense(tg.jacobian(function, sparse=is_sparse)(tied()))
        assert_close(found.reshape(-1, 3), slopes(*on_vectors(function, tied())))


@FORMS
def test_hessian_of_a_tied_weight(is_sparse):
    expected = curvatures(*on_vectors(round_trip, tied()))[0]
    assert_close(dense(tg.hessian(round_trip, sparse=is_sparse)(tied())), expected, 1e-5)


def test_a_long_list_of_structs(tier):
    def gaps(points):
        return [math.hypot(a["x"] - b["x"], a["y"] - b["y"]) for a, b in itertools.pairwise(points)]

    points = [{"x": float(at), "y": math.sin(at)} for at in range(80)]
    expected = slopes(*on_vectors(gaps, points))
    assert_close(tg.jacobian(gaps)(points), expected)
    assert_close(tg.jacobian(gaps, sparse=True)(points).toarray(), expected)


def test_a_manifold_has_the_columns_of_its_tangent(tier):
    def position(model):
        return model["direction"].point * model["radius"]

    model = {"direction": Sphere(np.array([0.6, 0.0, 0.8])), "radius": 2.0}
    zero, unflatten = tg.flatten(tg.zero_tangent_vector(model))
    assert_close(tg.jacobian(position)(model), slopes(lambda step: position(tg.moved(model, unflatten(step))), zero))


def test_each_side_keeps_its_shape(tier):
    assert tg.jacobian(lambda model: model.weights * model.gain)(new_model()).shape == (2, 2, 9)
    assert tg.jacobian(lambda x: (x[:, 0], x[:, 1], x.sum()))(np.ones((3, 2))).shape == (7, 3, 2)
    assert tg.jacobian(lambda x: [[x, 0], [1, x]])(1.0).shape == (2, 2)
    assert_close(tg.jacobian(lambda z: z * z)(1 + 2j), [[2, -4], [4, 2]])
    single = {"a": np.ones(2, np.float32), "b": np.float32(2)}
    assert tg.jacobian(lambda p: (p["a"] * p["b"], p["b"]))(single).dtype == np.float32
    assert tg.jacobian(lambda p: p["a"] * p["b"], sparse=True)(single).dtype == np.float32


def blend(x, scale, model):
    return np.sum(np.sin(x * scale) ** 2) * model["a"] ** 2


@FORMS
def test_a_tuple_of_parameters_gives_blocks(tier, is_sparse):
    x, model = np.array([0.1, 0.2, 0.3]), {"a": 2.0}

    def flat(v):
        return blend(v[:3], v[3], {"a": v[4]})

    blocks = tg.jacobian(lambda *given: np.arange(2) * blend(*given), (0, 1, 2), sparse=is_sparse)(x, 2, model)
    assert [block.shape for block in blocks] == [(2, 3), (2, 1) if is_sparse else (2,), (2, 1)]
    point = np.append(x, [2.0, 2.0])
    assert_close(np.column_stack(list(map(dense, blocks)))[1], slopes(flat, point))
    table = tg.hessian(blend, ("x", "scale", "model"), sparse=is_sparse)(x, 2.0, model)
    whole = np.block([[dense(block).reshape(n, -1) for block in row] for n, row in zip((3, 1, 1), table)])
    assert_close(whole, curvatures(flat, point), 1e-5)


def test_the_hessian_of_a_struct_nests():
    def determinant(scale):
        return np.linalg.det(tg.hessian(lambda p: scale * p["a"] ** 2 * p["b"] ** 3)({"a": 1.0, "b": scale}))

    assert_close(tg.gradient(determinant)(1.2), slopes(determinant, 1.2))


@FORMS
def test_effects_happen_once(tier, is_sparse, capsys):
    def step(model, counts):
        print("step")
        counts += 1
        model.gain *= 2
        return model.gain * model.weights[0]

    model, counts = new_model(), np.zeros(2, int)
    assert_close(dense(tg.jacobian(step, sparse=is_sparse)(model, counts))[:, :3], [[0.2, 3, 0], [0.4, 0, 3]])
    assert (capsys.readouterr().out, model.gain, list(counts)) == ("step\n", 3.0, [1, 1])


# Patterns.


def stencil(u):
    return u[2:] - 2 * u[1:-1] ** 3 + np.sin(u[:-2])


def bordered(u):
    return np.concatenate([stencil(u) * u[0], [np.sum(u**2)], u[::-1], [np.prod(np.cos(u))]])


def upwind(u):
    return u * np.where(u > 0, u - np.roll(u, 1), np.roll(u, -1) - u)


def branching(u):
    result = np.zeros(len(u))
    for i in range(len(u)):
        if u[i] > 0:
            result[i] = u[i] * u[i - 1]
        elif u[i] > -0.5:
            result[(3 * i) % len(u)] += 1e-30 * u[i]
    return result


def indexed(u):
    return u[np.argsort(u)] * u[int(7 * abs(u[0]))]


BANDED = np.eye(150) + 2 * np.eye(150, k=3)
DIAGONALS = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (150, 150))


def products(u):
    return BANDED @ np.sin(u) + (u.reshape(15, 10) @ u[:100].reshape(10, 10)).ravel()


def with_a_sparse_matrix(u):
    return DIAGONALS @ u**2 + DIAGONALS.tocsr() @ u


def halves(u):
    return np.square(u) if len(u) < 4 else np.concatenate([halves(u[: len(u) // 2]), halves(u[len(u) // 2 :]) * u[0]])


def stepped(u):
    for _ in range(3):
        u = u + 0.1 * np.tanh(np.roll(u, 1) - u)
    return u


def doubled(u):
    for _ in range(2000):
        u = 0.5 * (u + np.sin(u))
    return u


@pytest.mark.parametrize(
    "function",
    [
        stencil,
        bordered,
        upwind,
        branching,
        indexed,
        products,
        with_a_sparse_matrix,
        halves,
        stepped,
        doubled,
        np.cumsum,
    ],
)
def test_sparse_is_dense_wherever_the_data_lead(function):
    numbers, jacobian = np.random.default_rng(0), tg.jacobian(function, sparse=True)
    points = [numbers.uniform(0.1, 1, 150), *numbers.uniform(-1, 1, (3, 150))]
    found = [jacobian(point) for point in points]
    for point, matrix in zip(points, found):
        assert matrix.has_canonical_format
        np.testing.assert_allclose(matrix.toarray(), tg.jacobian(function)(point), rtol=1e-11, atol=1e-300)
    again = jacobian(points[1])
    assert all(np.array_equal(getattr(again, x), getattr(found[1], x)) for x in ("data", "indices", "indptr"))


@pytest.mark.parametrize("function", [stencil, bordered, branching, indexed, with_a_sparse_matrix])
def test_sparse_is_dense_in_the_general_tier(function, monkeypatch):
    point = np.random.default_rng(0).uniform(-1, 1, 150)
    expected = tg.jacobian(function)(point)
    monkeypatch.setenv("TANGENTIAL_TIER", "general")
    np.testing.assert_allclose(tg.jacobian(function, sparse=True)(point).toarray(), expected, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("function", [stencil, bordered, upwind, branching, products])
def test_sparse_hessians(function):
    def total(u):
        return np.sum(np.sin(function(u)[:-1] + 1)[:148])

    for point in np.random.default_rng(1).uniform(-1, 1, (2, 150)):
        assert_close(tg.hessian(total, sparse=True)(point).toarray(), tg.hessian(total)(point), 1e-11)


def test_the_pattern_has_the_entries_that_are_zero_only_here():
    at_rest, moving = (tg.jacobian(stencil, sparse=True)(point) for point in (np.zeros(100), np.ones(100)))
    assert at_rest.nnz == 3 * 98
    assert np.array_equal(at_rest.indices, moving.indices)
    assert tg.jacobian(lambda u: np.sum(np.eye(50) * u, 1), sparse=True)(np.zeros(50)).nnz == 50


def test_a_large_problem_with_dense_rows_and_columns():
    point = np.linspace(0.0, 0.001, 100_000)
    matrix, direction = tg.jacobian(bordered, sparse=True)(point), np.cos(np.arange(len(point)))
    assert matrix.nnz < 8 * len(point)
    assert_close(matrix @ direction, tg.differential(bordered)(point)(direction), 1e-9)


def test_an_irregular_pattern():
    pairs = np.random.default_rng(2).integers(0, 3000, (2, 9000))

    def lengths(u):
        return np.hypot(u[pairs[0]], u[pairs[1]] + 1)

    point = np.linspace(1, 2, 3000)
    rows, values = np.tile(np.arange(9000), 2), np.append(point[pairs[0]], point[pairs[1]] + 1)
    expected = sparse.csr_array((values / lengths(point)[rows], (rows, pairs.ravel())))
    assert abs(tg.jacobian(lengths, sparse=True)(point) - expected).max() < 1e-14


def test_a_rule_that_serves_only_the_reverse_mode():
    def airy(x):
        return scipy.special.airy(x)[0]

    def pull(x, t) -> tg.Vector:
        return np.array([scipy.special.airy(a)[1] * b for a, b in zip(x.tolist(), t.tolist())])

    @tg.derivative(of=airy)
    def rule(x: tg.Vector):
        return tg.ValueWithPullback(airy(x), lambda t: pull(x, t))

    def function(u):
        return airy(stencil(tg.with_derivative(u, lambda t: t)))

    point = np.linspace(0, 1, 60)
    assert_close(tg.jacobian(function, sparse=True)(point).toarray(), slopes(function, point))


def test_a_guard_is_mended(tier):
    def ratios(u):
        return np.array([math.expm1(x) / x if x != 0 else 1.0 for x in u])

    point = np.array([0.0, 1.0, 0.0])
    assert_close(tg.jacobian(ratios, sparse=True)(point).toarray(), np.diag([0.5, 1.0, 0.5]))
    assert_close(tg.jacobian(lambda p: ratios(p["u"]))({"u": point}), np.diag([0.5, 1.0, 0.5]))


def test_nothing_and_one_number(tier):
    assert tg.jacobian(np.sin, sparse=True)(np.zeros(0)).shape == (0, 0)
    assert_close(tg.jacobian(np.sin, sparse=True)(0.0).toarray(), [[1.0]])
    assert_close(tg.jacobian(lambda x: x * np.arange(3), sparse=True)(0.0).toarray(), [[0.0], [1.0], [2.0]])


def test_a_sparse_jacobian_is_not_differentiated(tier):
    with pytest.raises(tg.DifferentiationError):
        tg.gradient(lambda u: tg.jacobian(stencil, sparse=True)(u).sum())(np.ones(5))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_mask_that_chooses_more_nearby(is_sparse):
    assert tg.jacobian(lambda x: x[x > 0] ** 2, sparse=is_sparse)(np.zeros(3)).shape == (0, 3)
