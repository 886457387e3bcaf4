"""Differentiable types under the operators: structs, ties, manifolds, and the algebra in compiled code."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tangential as tg
from support.structures import Frozen, Layer, Named, Pair, Plain, Slotted, flat, random_tangent
from tangential.manifolds import PositiveDefinite, Rotation, Sphere

WEIGHTS = np.array([[0.3, -1.0, 2.0], [0.5, 0.7, -0.2], [1.5, 0.1, 0.9]])


def differences(f, x, h=1e-6):
    """The gradient of `t -> f(moved(x, along=t))` at zero, in plain Python."""
    zero, unflatten = tg.flatten(tg.zero_tangent_vector(x))
    steps = [unflatten(h * row) for row in np.eye(len(zero))]
    return np.array([(f(tg.moved(x, along=step)) - f(tg.moved(x, along=-step))) / (2 * h) for step in steps])


@pytest.mark.parametrize("holder", [Pair, Frozen, Slotted, Named, Plain])
def test_a_gradient_has_the_derived_type(holder):
    gradient = tg.gradient(lambda x: x.first * np.sum(x.second))(holder(2.0, np.array([1.0, 3.0])))
    assert type(gradient) is tg.tangent_type(holder)
    assert flat(gradient).tolist() == [4, 2, 2]


def test_each_path_to_a_tied_weight_gets_its_own_partial():
    weight = np.array([[1.0, 2.0], [3.0, 4.0]])
    model = Pair(weight, weight.T)
    f = lambda x: np.sum(x.first * x.first * x.second)
    gradient = tg.gradient(f)(model)
    assert_allclose(gradient.first, 2 * weight * weight.T)
    assert_allclose(gradient.second, weight * weight)
    assert_allclose(tg.sum_tied(model, gradient).first.ravel(), differences(f, model)[:4], rtol=1e-7)


def algebra(t):
    u = (2.0 * t + 1.0) * t - t / 3.0 + Layer.TangentVector.one
    v = np.sqrt(abs(u)) + Layer.TangentVector.tanh(t) - u.reciprocal + np.maximum(t, -u) ** 2
    return tg.inner(v, t + Layer.TangentVector.zero) + tg.norm(-v)


def test_the_algebra_compiles_and_differentiates():
    t = Layer.TangentVector(weight=np.array([0.5, -1.5]), bias=2.0)
    assert tg.compiled(algebra)(t) == pytest.approx(algebra(t))
    assert_allclose(flat(tg.gradient(algebra)(t)), differences(algebra, t), rtol=1e-6)


def test_a_users_algebra_compiles_and_differentiates():
    @dataclass
    class Point(tg.Differentiable, tg.VectorProtocol):
        x: float
        y: float

    def f(point):
        total = Point.zero
        for _ in range(3):
            total = total + 0.5 * point
        return total.x * total.y

    assert tg.gradient(f)(Point(1.0, 2.0)) == Point(4.5, 2.25)


def test_a_gradient_step_is_differentiable():
    def loss(layer):
        return np.sum(layer.weight**2) * layer.bias

    def after_a_step(rate, layer):
        return loss(tg.moved(layer, along=-rate * tg.gradient(loss)(layer)))

    layer = Layer(np.array([1.0, 2.0]), 3.0)
    assert tg.gradient(after_a_step)(0.0, layer) == pytest.approx(-(36 + 144 + 25))


def start_of(manifold):
    start = {Sphere: [1.0, 2.0, -2.0], Rotation: np.eye(3), PositiveDefinite: np.diag([1.0, 2.0, 3.0])}[manifold]
    return tg.moved(manifold(start), along=0.3 * random_tangent(np.random.default_rng(0), manifold(start)))


def score(x):
    return np.sum(np.sin(WEIGHTS * (x.point if isinstance(x, Sphere) else x.matrix)))


@pytest.mark.parametrize("manifold", [Sphere, Rotation, PositiveDefinite])
def test_a_manifolds_gradient_is_that_of_its_move(manifold):
    x = start_of(manifold)
    gradient = tg.gradient(score)(x)
    assert type(gradient) is manifold.TangentVector
    assert_allclose(flat(gradient), differences(score, x), atol=1e-7)


@pytest.mark.parametrize("manifold", [Sphere, Rotation, PositiveDefinite])
def test_a_move_is_smooth_to_second_order_at_zero(manifold):
    x = start_of(manifold)
    direction = random_tangent(np.random.default_rng(1), x)
    along = lambda s: score(tg.moved(x, along=s * direction))
    expected = (along(1e-4) - 2 * along(0.0) + along(-1e-4)) / 1e-8
    assert tg.gradient(tg.gradient(along))(0.0) == pytest.approx(expected, rel=1e-5)


def test_a_manifold_inside_a_model():
    @dataclass
    class Scale(tg.Differentiable):
        factor: float
        TangentVector = float

        def move(self, along):
            self.factor *= math.exp(along)

    gradient = tg.gradient(lambda x: x.first[0].factor ** 2 * x.second)(Pair([Scale(3.0)], 5.0))
    assert (gradient.first[0], gradient.second) == (90.0, 9.0)
    # Inside a function, fields are differentiated as they stand.
    assert tg.gradient(lambda x: Scale(x).factor ** 2)(3.0) == 6.0


def test_a_move_that_is_singular_at_zero_is_refused():
    @dataclass
    class Careless(tg.Differentiable):
        position: np.ndarray

        def move(self, along):
            length = np.linalg.norm(along.position)
            if length > 0:
                self.position = self.position + np.sin(length) * along.position / length

    with pytest.raises(tg.DifferentiationError, match="move"):
        tg.gradient(lambda x: np.sum(x.position))(Careless(np.ones(2)))
