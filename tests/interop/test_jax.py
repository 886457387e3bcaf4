import numpy as np
import pytest
from numpy.testing import assert_allclose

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
