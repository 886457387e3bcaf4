import dataclasses
import types
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tangential as tg
from support.simulators import closed_form, decay, summaries
from tangential.interop import to_jax

jax = pytest.importorskip("jax")
jnp = jax.numpy

TRANSFORMS = pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])


@TRANSFORMS
@pytest.mark.parametrize("argnums", [(0, 1), (1,)])
def test_a_simulator_inside_a_network(transform, argnums):
    def results(simulate):
        def loss(weight, rate):
            start = jnp.tanh(weight @ jnp.ones(2, jnp.float32))
            return jnp.sum(simulate(start, rate, steps=5) * start)

        arguments = jnp.arange(6, dtype=jnp.float32).reshape(3, 2) / 6, jnp.float32(0.7)
        return jax.tree.leaves(transform(jax.value_and_grad(loss, argnums))(*arguments))

    for found, expected in zip(results(to_jax(decay)), results(closed_form), strict=True):
        assert_allclose(found, expected, rtol=1e-5, strict=True)


def test_vmap():
    starts, rates = jnp.ones((2, 3), jnp.float32), jnp.array([0.5, 0.7], jnp.float32)
    found, expected = (
        jax.vmap(jax.grad(lambda rate, start: simulate(start, rate, 5).sum()))(rates, starts)
        for simulate in (to_jax(decay), closed_form)
    )
    assert_allclose(found, expected, rtol=1e-5)


@TRANSFORMS
def test_nested_arguments_and_results(transform):
    def loss(parts, picks):
        result = to_jax(summaries)(parts, picks)
        return result["total"] + result["rest"][0][0], result["rest"][1]

    parts = {"x": jnp.array([1.0, 2.0]), "scales": [jnp.array(3.0)]}
    gradient, picks = transform(jax.grad(loss, has_aux=True))(parts, jnp.array([1, 1]))
    assert (gradient["x"].tolist(), gradient["scales"][0], picks.tolist()) == ([2, 6], 4, [2, 2])


def test_complex_gradients_follow_jaxs_convention():
    z = jnp.array([1 + 2j, -1j])
    found, expected = (jax.grad(lambda z: jnp.imag(f(z)).sum())(z) for f in (to_jax(lambda z: z * z), jnp.square))
    assert_allclose(found, expected)


def test_result_like_spares_the_trial_call():
    def spread(x):
        if x[0] == x[1]:
            raise ValueError("the points coincide")
        return 1.0 / (x[0] - x[1])

    x = jnp.array([3.0, 1.0], jnp.float32)
    assert jax.jit(jax.grad(to_jax(spread, result_like=np.float32(0))))(x).tolist() == [-0.25, 0.25]
    with pytest.raises(ValueError, match="coincide"):
        jax.jit(to_jax(spread))(x)


def test_the_tangent_of_a_result_may_be_a_float():
    _, pullback = jax.vjp(to_jax(lambda x: np.sum(x**3)), jnp.array([1.0, 2.0]))
    assert pullback(2.0)[0].tolist() == [6, 24]


def test_a_jacobian_uses_one_pullback_for_every_row():
    assert jax.jacrev(to_jax(lambda x: x * x))(jnp.array([1.0, 2.0])).tolist() == [[2, 0], [0, 4]]


SCALE = 1.0


def captured(kind):
    """A function that scales by 1, and one that makes it scale by 2."""
    scale, array, table = 1.0, np.ones(1), {"scale": [1.0]}
    module = types.ModuleType("settings")
    module.scale = 1.0

    class Model:
        shared = 1.0

        def __init__(self):
            self.own = 1.0

        def __call__(self, x):
            return np.sum(x) * self.own * self.shared

    def rebind():
        nonlocal scale
        scale = 2.0

    globals().update(SCALE=1.0)
    model = Model()
    return {
        "cell": (lambda x: np.sum(x) * scale, rebind),
        "global": (lambda x: np.sum(x) * SCALE, lambda: globals().update(SCALE=2.0)),
        "array": (lambda x: np.sum(x * array), lambda: array.fill(2.0)),
        "item": (lambda x: np.sum(x) * table["scale"][0], lambda: table["scale"].insert(0, 2.0)),
        "field": (model, lambda: setattr(model, "own", 2.0)),
        "class": (model.__call__, lambda: setattr(Model, "shared", 2.0)),
        "module": (lambda x: np.sum(x) * module.scale, lambda: setattr(module, "scale", 2.0)),
    }[kind]


@pytest.mark.parametrize("kind", ["cell", "global", "array", "item", "field", "class", "module"])
def test_a_change_after_the_call_never_reaches_it(kind):
    def loss(x):
        f, change = captured(kind)
        result = to_jax(f)(x)
        change()
        return result

    assert jax.grad(loss)(jnp.ones(1)).tolist() == [1]
    for traced in (jax.jit(jax.grad(loss)), jax.grad(lambda x: jax.vmap(loss)(x[None]).sum()), jax.jit(loss)):
        with pytest.raises(RuntimeError, match="has changed since"):
            traced(jnp.ones(1)).block_until_ready()


@TRANSFORMS
def test_closures_of_a_loop(transform):
    def loss(x, binds):
        terms = []
        for power in (1, 2):
            terms.append(to_jax((lambda x, power=power: x**power) if binds else lambda x: x**power)(x))
        return sum(terms)

    assert transform(jax.grad(lambda x: loss(x, True)))(3.0) == jax.grad(loss)(3.0, False) == 7


def test_a_trace_allows_scratch_space_and_changes_to_what_is_not_read():
    class Fit:
        def __init__(self):
            self.scratch, self.history = np.zeros(2), []

        def __call__(self, x):
            self.scratch[:] = np.arange(2.0) + len(x)
            return np.sum(x * self.scratch)

    fit = Fit()
    operation = to_jax(fit)
    slope = jax.jit(jax.grad(lambda x: operation(x) + operation(2 * x)))
    for _ in range(2):
        fit.history.append(slope(jnp.ones(2)).tolist())
    assert fit.history == [[6, 9]] * 2


@TRANSFORMS
def test_arguments_are_copied_when_the_call_is_made(transform):
    def step(x, velocity, state):
        velocity += x
        state.position += velocity
        return np.sum(state.position**2)

    velocity, state = np.ones(2), types.SimpleNamespace(position=np.zeros(2))

    def loss(x):
        result = to_jax(step)(x, velocity, state)
        velocity[0] = 9.0
        return result

    assert transform(jax.grad(loss))(jnp.array([1.0, 2.0])).tolist() == [4, 6]
    assert (velocity.tolist(), state.position.tolist()) == ([9, 1], [0, 0])


def test_noise_is_drawn_once_or_refused():
    noisy, rng = to_jax(lambda x, rng: x * rng.normal()), np.random.default_rng(0)
    found = [jax.value_and_grad(noisy)(1.0, rng) for _ in range(2)]
    assert_allclose(found, np.random.default_rng(0).normal(size=(2, 1)) * np.ones(2), rtol=1e-6)
    for f, x in ((lambda x: noisy(x, rng), 0.0), (to_jax(lambda x: x * np.random.normal()), 1.0)):
        with pytest.raises(RuntimeError, match="random numbers"):
            jax.jit(jax.grad(f))(x).block_until_ready()


def test_other_modes_are_refused():
    square = to_jax(lambda x: x * x)
    for operator in (jax.jacfwd, jax.hessian, lambda f: jax.grad(jax.grad(f))):
        with pytest.raises((TypeError, ValueError), match=r"(?i)jvp"):
            operator(square)(1.0)


@pytest.mark.filterwarnings("ignore::tangential.DifferentiationWarning")
def test_a_field_never_loses_its_derivative():
    class Foreign(NamedTuple):
        weight: jax.Array

    class Partly(NamedTuple):
        weight: np.ndarray
        scale: tg.NoDerivative[np.ndarray]

    @dataclasses.dataclass
    class Result:
        total: float

    x = jnp.ones(2)
    gradient = jax.grad(to_jax(lambda p: np.sum(p.weight * p.scale)))(Partly(x, 2 * x))
    assert (gradient.weight.tolist(), gradient.scale.tolist()) == ([2, 2], [0, 0])
    with pytest.raises(TypeError, match="field of an argument"):
        jax.grad(to_jax(lambda p: np.sum(p.weight)))(Foreign(x))
    with pytest.raises(TypeError, match="field of the result"):
        jax.grad(lambda x: to_jax(lambda x: Foreign(x))(x).weight.sum())(x)
    with pytest.raises(TypeError, match="result of type Result"):
        jax.grad(lambda x: to_jax(lambda x: Result(np.sum(x)))(x).total)(x)


def test_a_float_is_not_cut_to_an_int():
    with pytest.raises(RuntimeError, match="result_like"):
        jax.jit(to_jax(lambda x: x, result_like=0))(2.5).block_until_ready()
