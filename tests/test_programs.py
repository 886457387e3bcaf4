"""The programs of benchmarks/programs, unchanged, against CPython, JAX and each other's mode."""

import importlib

import numpy as np
import pytest

import tangential as tg

# The parameters to differentiate, a tiny size, and a size unlike the default.
PROGRAMS = {
    "adaptive_ode": ((0,), {"horizon": 0.01}, {"horizon": 3.7}),
    "building": ((0,), {"steps": 1}, {"steps": 333}),
    "garch": ((0,), {"days": 2}, {"days": 1001}),
    "heat": ((0,), {"side": 3, "steps": 2}, {"side": 21, "steps": 13}),
    "kalman": ((0, 1), {"length": 1}, {"length": 37}),
    "mixture": ((0, 1, 2), {"count": 1}, {"count": 777}),
    "perceptron": ((0,), {"batch": 1}, {"batch": 19}),
    "soft_dtw": ((0, 1), {"length": 1}, {"length": 23}),
    "springs": ((0, 1), {"side": 2, "steps": 3}, {"side": 4, "steps": 150}),
}


class Problem:
    def __init__(self, name, size):
        self.name = name
        self.wrt, tiny, other = PROGRAMS[name]
        program = importlib.import_module(name)
        self.objective = program.objective
        self.arguments = program.arguments(**{"default": {}, "tiny": tiny, "other": other}[size])
        self.tolerance = 1e-3 if name == "perceptron" else 1e-8  # the one program in float32


@pytest.fixture(params=[(name, size) for name in PROGRAMS for size in ("default", "tiny", "other")], ids="-".join)
def problem(request):
    return Problem(*request.param)


def test_value_matches_cpython(problem):
    expected = problem.objective(*problem.arguments)
    for value in (
        tg.compiled(problem.objective)(*problem.arguments),
        tg.value_with_gradient(problem.objective, problem.wrt)(*problem.arguments)[0],
        tg.value_with_differential(problem.objective, problem.wrt)(*problem.arguments).value,
    ):
        assert value == pytest.approx(expected, rel=problem.tolerance)
        assert np.asarray(value).dtype == np.asarray(expected).dtype


def test_gradient_matches_jax(problem):
    jax = pytest.importorskip("jax")
    import jax_programs

    _, trees = jax_programs.value_and_gradient(problem.name)(*jax_programs.on_device(problem.name, problem.arguments))
    gradients = tg.gradient(problem.objective, problem.wrt)(*problem.arguments)
    for gradient, tree in zip(gradients, trees, strict=True):
        expected = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
        floor = 1e-3 * abs(expected).max()  # entries far below the largest are sums that cancel
        np.testing.assert_allclose(tg.flatten(gradient)[0], expected, problem.tolerance, problem.tolerance * floor)


def test_forward_mode_matches_reverse(problem):
    gradients = tg.gradient(problem.objective, problem.wrt)(*problem.arguments)
    differential = tg.differential(problem.objective, problem.wrt)(*problem.arguments)
    rng = np.random.default_rng(0)
    flat = [tg.flatten(gradient) for gradient in gradients]
    for _ in range(2):
        directions = [unflatten(rng.standard_normal(vector.size).astype(vector.dtype)) for vector, unflatten in flat]
        expected = sum(map(tg.inner, gradients, directions))
        scale = sum(np.linalg.norm(vector) for vector, _ in flat)
        assert differential(*directions) == pytest.approx(expected, rel=0, abs=problem.tolerance * float(scale))
