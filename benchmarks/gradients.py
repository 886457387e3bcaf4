"""Time the value and gradient of the programs in programs/, beside JAX and beside adjoints written by hand."""

import os

# These pin OpenBLAS to one processor's kernels, which would slow some runners and not others.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import importlib
import math
import multiprocessing
import platform
import re
import statistics
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tangential as tg

PROGRAMS = Path(__file__).parent / "programs"
sys.path.insert(0, str(PROGRAMS))

ROUNDS = 5
IDLE_SECONDS = 0.15  # longer than the threads of OpenBLAS and XLA spin for after their last job
HUNDREDFOLD = {  # 100 times the default trip count, for the programs that have a loop over time or data
    "adaptive_ode": {"horizon": 1000},
    "building": {"steps": 200_000},
    "garch": {"days": 2_000_000},
    "heat": {"steps": 10_000},
    "kalman": {"length": 50_000},
    "soft_dtw": {"length": 2000},
    "springs": {"steps": 20_000},
}


def runner(kind, name, wrt, **sizes):
    """A call that takes no arguments and returns a finished result, or None if the program has no such version."""
    program = importlib.import_module(name)
    arguments = program.arguments(**sizes)
    if kind == "JAX":  # imported late, as the hand adjoints are, to keep them out of the processes that time ours
        import jax

        import jax_programs

        jitted, arguments = jax_programs.value_and_gradient(name), jax_programs.on_device(name, arguments)
        return lambda: jax.block_until_ready(jitted(*arguments))
    if kind == "hand":
        function = getattr(importlib.import_module("hand_adjoints"), name, None)
    else:
        function = tg.compiled(program.objective) if kind == "value" else tg.value_with_gradient(program.objective, wrt)
    return function and (lambda: function(*arguments))


def check_agreement(name, runners):
    import jax

    value, gradients = runners["ours"]()
    ours = [tg.flatten(gradient)[0] for gradient in gradients]
    tolerance = 1e-3 if ours[0].dtype == np.float32 else 1e-8
    np.testing.assert_allclose(runners["value"](), value, tolerance, err_msg=name)
    for kind in runners.keys() & {"JAX", "hand"}:
        their_value, theirs = runners[kind]()
        np.testing.assert_allclose(value, their_value, tolerance, err_msg=f"{name} against {kind}")
        for found, tree in zip(ours, theirs, strict=True):
            expected = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
            np.testing.assert_allclose(found, expected, 0, tolerance * abs(expected).max(), err_msg=f"{name}, {kind}")


def best_times(runners):
    """Each runner's best time for a call. The rounds interleave, so that a slow spell hits all runners alike."""
    best = {kind: timeit.timeit(run, number=1) for kind, run in runners.items()}
    for _ in range(ROUNDS):
        for kind, run in runners.items():
            time.sleep(IDLE_SECONDS)
            calls = math.ceil(0.01 / best[kind])
            best[kind] = min(best[kind], min(timeit.repeat(run, number=calls, repeat=5)) / calls)
    return best


def time_first_calls(kind, name, wrt, sizes):
    with tempfile.TemporaryDirectory() as os.environ["TANGENTIAL_CACHE_DIR"]:
        return timeit.repeat(runner(kind, name, wrt, **sizes), number=1, repeat=2)


def first_calls(kind, name, wrt, **sizes):
    """The times of the first two calls in a new process with an empty cache, imports left out."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(time_first_calls, kind, name, wrt, sizes).result()


def speed_row(name, wrt):
    runners = {kind: run for kind in ("ours", "JAX", "hand", "value") if (run := runner(kind, name, wrt))}
    check_agreement(name, runners)
    return {kind: 1e3 * seconds for kind, seconds in best_times(runners).items()}


def first_call_row(name, wrt):
    first, second = first_calls("ours", name, wrt)
    row = {"ours": first, "JAX": first_calls("JAX", name, wrt)[0], "setup": first - second}
    if name in HUNDREDFOLD:
        first, second = first_calls("ours", name, wrt, **HUNDREDFOLD[name])
        row |= {"ours x100": first, "setup x100": first - second}
    return row


def print_table(title, rows, columns, ratios):
    """Print each row as it is measured. A ratio is written as two column names with a slash between them."""

    def print_row(label, cells):
        print(f"{label:15}" + "".join(f"{cells.get(key, '-'):>{max(len(key), 8) + 2}}" for key in headings), flush=True)

    headings, found = columns + ratios, {ratio: [] for ratio in ratios}
    print(f"\n{title}")
    print_row("", {heading: heading for heading in headings})
    for name, row in rows:
        cells = {column: f"{figure:.3f}" for column, figure in row.items()}
        for ratio in ratios:
            above, below = ratio.split("/")
            if row.get(above, 0) > 0 and row.get(below, 0) > 0:
                found[ratio].append(row[above] / row[below])
                cells[ratio] = f"{found[ratio][-1]:.2f}"
        print_row(name, cells)
    print_row("geometric mean", {key: f"{statistics.geometric_mean(each):.2f}" for key, each in found.items() if each})


def processor_name():
    listing = Path("/proc/cpuinfo")
    match = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return match[1] if match else platform.processor()


def main():
    import jax

    from jax_programs import WRT

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WRT, default=WRT, metavar="NAME", help="the programs to time")
    names = parser.parse_args().only

    print(f"{processor_name()}, {os.cpu_count()} cores; Python {platform.python_version()}, JAX {jax.__version__}")
    print_table(
        "Value and gradient, in milliseconds. `value` is our compiled value alone.",
        ((name, speed_row(name, WRT[name])) for name in names),
        ["ours", "JAX", "hand", "value"],
        ["JAX/ours", "ours/hand", "ours/value"],
    )
    print_table(
        "First call with an empty cache, in seconds. `setup` is our first call less our second; x100 is the trip count.",
        ((name, first_call_row(name, WRT[name])) for name in names),
        ["ours", "JAX", "ours x100", "setup", "setup x100"],
        ["ours/JAX", "setup x100/setup"],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TANGENTIAL_CACHE_DIR"]:
        main()
