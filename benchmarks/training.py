"""Time a whole training step with Adam, beside PyTorch (fused Adam) and JAX with Optax.

Each runner has a process of its own, so that no other's threads are spinning while it is timed.
"""

import os

# These pin OpenBLAS to one processor's kernels, which would slow some runners and not others.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import multiprocessing
import platform
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

import tangential as tg
from tangential.optimizers import Adam

sys.path.insert(0, str(Path(__file__).parent / "programs"))

import perceptron
from gradients import print_table, processor_name

ROUNDS = 5
SECONDS = 0.8  # of timing, for each runner, problem and round
EPSILON = 1e-12  # so small that it does not matter on which side of the bias correction it is added


def small_network():
    rng = np.random.default_rng(7)
    layers = [
        perceptron.Dense((rng.standard_normal((n, m)) / n**0.5).astype(np.float32), np.zeros(m, np.float32))
        for n, m in pairwise([2, 32, 32, 1])
    ]
    inputs = rng.standard_normal((32, 2), np.float32)
    return perceptron.Perceptron(layers), inputs, np.sin(inputs[:, :1] * inputs[:, 1:])


def squared_error(model, inputs, targets):
    return np.mean((model(inputs) - targets) ** 2)


PROBLEMS = {"perceptron": perceptron.arguments, "2-32-32-1": small_network}


def two_calls(model, inputs, targets):
    optimizer = Adam(model, epsilon=EPSILON)
    value_with_gradient = tg.value_with_gradient(perceptron.objective if targets.ndim == 1 else squared_error)

    def step():
        value, gradient = value_with_gradient(model, inputs, targets)
        optimizer.update(model, along=gradient)
        return value

    return step


def one_call(model, inputs, targets):
    optimizer = Adam(model, epsilon=EPSILON)
    loss = perceptron.objective if targets.ndim == 1 else squared_error

    @tg.compiled
    def step(model, optimizer, inputs, targets):
        value, gradient = tg.value_with_gradient(loss)(model, inputs, targets)
        optimizer.update(model, along=gradient)
        return value

    return lambda: step(model, optimizer, inputs, targets)


def pytorch(model, inputs, targets):
    import torch

    layers = [[torch.tensor(x, requires_grad=True) for x in (layer.weight, layer.bias)] for layer in model.layers]
    optimizer = torch.optim.Adam([x for layer in layers for x in layer], eps=EPSILON, fused=True)
    loss = torch.nn.functional.cross_entropy if targets.ndim == 1 else torch.nn.functional.mse_loss
    inputs, targets = torch.tensor(inputs), torch.tensor(targets)

    def step():
        optimizer.zero_grad()
        x = inputs
        for weight, bias in layers[:-1]:
            x = torch.tanh(torch.addmm(bias, x, weight))
        value = loss(torch.addmm(layers[-1][1], x, layers[-1][0]), targets)
        value.backward()
        optimizer.step()
        return value.detach()

    return step


def jax_with_optax(model, inputs, targets):
    import jax
    import optax

    adam = optax.adam(1e-3, eps=EPSILON)
    loss = optax.softmax_cross_entropy_with_integer_labels if targets.ndim == 1 else optax.squared_error

    def objective(layers, x, targets):
        for weight, bias in layers[:-1]:
            x = jax.numpy.tanh(x @ weight + bias)
        return loss(x @ layers[-1][0] + layers[-1][1], targets).mean()

    def pure_step(layers, moments, inputs, targets):
        value, gradient = jax.value_and_grad(objective)(layers, inputs, targets)
        updates, moments = adam.update(gradient, moments)
        return value, optax.apply_updates(layers, updates), moments

    jitted = jax.jit(pure_step, donate_argnums=(0, 1))
    layers, inputs, targets = jax.device_put(([(x.weight, x.bias) for x in model.layers], inputs, targets))
    moments = adam.init(layers)

    def step():
        nonlocal layers, moments
        value, layers, moments = jitted(layers, moments, inputs, targets)
        return value

    return step


RUNNERS = {"ours": one_call, "two calls": two_calls, "PyTorch": pytorch, "JAX": jax_with_optax}


def measure(kind, problem):
    """The loss after ten steps, and the best time for a step. Only the last step of a run is waited for."""
    step = RUNNERS[kind](*PROBLEMS[problem]())

    def run(count):
        for _ in range(count - 1):
            step()
        return float(step())

    loss, times, deadline = run(10), [], time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        times.append(timeit.timeit(lambda: run(20), number=1))
    return loss, min(times) / 20


def rows():
    losses = {problem: {} for problem in PROBLEMS}
    best = {problem: dict.fromkeys(RUNNERS, np.inf) for problem in PROBLEMS}
    for kind in ROUNDS * list(RUNNERS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for problem in PROBLEMS:
                losses[problem][kind], seconds = process.submit(measure, kind, problem).result()
                best[problem][kind] = min(best[problem][kind], 1e3 * seconds)
    for found in losses.values():
        np.testing.assert_allclose(list(found.values()), found["PyTorch"], rtol=1e-3, err_msg=str(found))
    return best.items()


def main():
    print(f"{processor_name()}, {os.cpu_count()} cores; Python {platform.python_version()}")
    print_table(
        "One step, in milliseconds. `ours` is compiled whole; `two calls` is the gradient and then `update`.",
        rows(),
        list(RUNNERS),
        ["PyTorch/ours", "JAX/ours", "JAX/two calls"],
    )


if __name__ == "__main__":
    main()
