import math
from dataclasses import dataclass

import numpy as np
import pytest

import tangential as tg
from tangential import manifolds


@dataclass
class Model:
    layers: list[np.ndarray]
    bias: float


def skewed(factor):
    def square(x):
        return x * x

    def rule(x):
        return tg.ValueWithPullback(x * x, lambda t: factor * 2 * x * t)

    rule.__qualname__ += repr(square)
    tg.derivative(of=square)(rule)
    return square


def loss(model, square):
    return np.sum(np.sin(model.layers[0])) * model.bias + square(model.layers[1][2, 1])


@pytest.mark.parametrize("factor", [0.0, -1.0, 1.001, math.nan])
def test_a_wrong_rule_is_caught_at_its_key_path(factor):
    model = Model([np.arange(4.0), np.ones((3, 2))], 0.5)
    assert tg.check_gradient(loss, model, skewed(1.0)) is None
    with pytest.raises(AssertionError, match=r"wrong at model\.layers\[1\]\[2, 1\]"):
        tg.check_gradient(loss, model, skewed(factor))


def test_one_wrong_element_of_a_large_array_is_caught():
    square = skewed(1.5)
    with pytest.raises(AssertionError, match=r"wrong at x\[717\]"):
        tg.check_gradient(lambda x: np.sum(np.exp(x)) + 0.1 * square(x[717]), np.linspace(0.1, 3.0, 1000))


def test_single_precision():
    x = np.linspace(0.5, 2.0, 100, dtype=np.float32)
    right, wrong = skewed(1.0), skewed(1.2)
    tg.check_gradient(lambda x: np.sum(np.sin(right(x))), x)
    with pytest.raises(AssertionError):
        tg.check_gradient(lambda x: np.sum(np.sin(wrong(x))), x)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (math.log, 1e-12),
        (math.log, 1e12),
        (math.cos, 0.0),
        (lambda x: 1e8 + x * x, 1e-9),
        (lambda x: math.sin(1000 * x), 50.0),
        (lambda x: (x + 1e3) ** 2 - 1e6, 1e-7),
        (lambda x: x**3, 0),
        (lambda z: abs(z * z + 1j), 1 + 2j),
        (lambda z: np.sum(np.abs(z) ** 3), np.array([1 + 2j, 3 - 1j])),
        (lambda table: table["a"][0] * table["b"], {"a": (1.0, "name"), "b": 3.0}),
    ],
)
def test_right_gradients_pass_at_awkward_scales(function, x):
    assert tg.check_gradient(function, x) is None


def test_wrt_and_functions_with_effects():
    def function(x, y, count, generator):
        x *= y
        return np.sum(x**count) * generator.normal() * np.random.rand() + square(y)

    x, square = np.arange(1.0, 4.0), skewed(2.0)
    tg.check_gradient(function, x, 2.0, 3, np.random.default_rng(0))
    assert x.tolist() == [1, 2, 3]
    for wrt in ("y", (1, 0), tg.ALL):
        with pytest.raises(AssertionError, match="wrong at y:"):
            tg.check_gradient(function, x, 2.0, 3, np.random.default_rng(0), wrt=wrt)


def test_tied_weights_and_manifolds():
    shared = np.ones((3, 2))
    assert tg.check_gradient(loss, Model([shared, shared], 0.5), np.square) is None
    assert tg.check_gradient(lambda sphere: sphere.point[0] ** 3, manifolds.Sphere(np.array([0.6, 0.8, 0.0]))) is None
