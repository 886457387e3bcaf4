"""The ways to run each program, and to time a run."""

import importlib
import math
import multiprocessing
import os
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import tangential as tg

sys.path.insert(0, str(Path(__file__).parent / "programs"))

ROUNDS = 5
IDLE_SECONDS = 0.15  # longer than the threads of OpenBLAS and XLA spin for after their last job


def runner(kind, name, wrt, **sizes):
    """A call that takes no arguments and returns a finished result, or None if the program has no such version."""
    program = importlib.import_module(name)
    arguments = program.arguments(**sizes)
    # The peers are imported late, to keep them out of the processes that time ours.
    if kind == "JAX":
        import jax

        import jax_programs

        jitted, arguments = jax_programs.value_and_gradient(name), jax_programs.on_device(name, arguments)
        return lambda: jax.block_until_ready(jitted(*arguments))
    if kind == "PyTorch":
        return importlib.import_module("torch_programs").value_and_gradient(name, arguments, wrt)
    if kind == "hand":
        function = getattr(importlib.import_module("hand_adjoints"), name, None)
    elif kind == "value":
        function = tg.compiled(program.objective)
    elif kind == "Hessian":
        function, arguments = tg.hessian_vector_product(program.objective), (arguments[0], *arguments)
    else:
        function = tg.value_with_gradient(program.objective, wrt)
    return function and (lambda: function(*arguments))


def check_agreement(name, runners):
    import jax

    value, gradients = runners["ours"]()
    ours = [tg.flatten(gradient)[0] for gradient in gradients]
    tolerance = 1e-3 if ours[0].dtype == np.float32 else 1e-8
    np.testing.assert_allclose(runners["value"](), value, tolerance, err_msg=name)
    for kind in runners.keys() & {"JAX", "hand", "PyTorch"}:
        their_value, theirs = runners[kind]()
        np.testing.assert_allclose(value, their_value, tolerance, err_msg=f"{name} against {kind}")
        for found, tree in zip(ours, theirs, strict=True):
            expected = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
            np.testing.assert_allclose(found, expected, 0, tolerance * abs(expected).max(), err_msg=f"{name}, {kind}")


def best_times(runners):
    """Each runner's best time for a call. The rounds interleave, so that a slow spell hits all runners alike."""
    for run in runners.values():
        run()
    best = {kind: timeit.timeit(run, number=1) for kind, run in runners.items()}
    for _ in range(ROUNDS):
        for kind, run in runners.items():
            time.sleep(IDLE_SECONDS)
            calls, repeats = math.ceil(0.005 / best[kind]), 10 if best[kind] < 0.02 else 2
            best[kind] = min(best[kind], min(timeit.repeat(run, number=calls, repeat=repeats)) / calls)
    return best


def in_new_process(function, *arguments, **environment):
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
