"""Time the first call and the gradient of each model in models/, beside JAX's first call and a run in CPython."""

import os

# These pin OpenBLAS to one processor's kernels, which would slow some runners and not others.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import importlib
import tempfile
import timeit
from pathlib import Path

import loads
import tangential as tg
from runners import best_times, in_new_process


def measure(name):
    model = importlib.import_module(f"models.{name}")
    arguments, gradient = model.arguments(), tg.value_with_gradient(model.objective)
    runners = {"gradient": lambda: gradient(*arguments), "CPython": lambda: model.objective(*arguments)}
    return timeit.timeit(runners["gradient"], number=1), best_times(runners)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the models to time; by default, all")
    names = parser.parse_args().names or sorted(path.stem for path in Path(__file__).parent.glob("models/*.py"))
    jax, _ = min(in_new_process(loads.first_call, "JAX", "kalman", (0, 1), {}) for _ in range(2))
    print(f"JAX's first call on `kalman` takes {jax:.2f} s.\n")
    print("| Model | First call, s | Against JAX's (target ≤ 10) | Gradient, ms | Times faster than CPython's value |")
    print("|---|--:|--:|--:|--:|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            first, times = in_new_process(measure, name, TANGENTIAL_CACHE_DIR=folder)
        figures = first, first / jax, 1e3 * times["gradient"], times["CPython"] / times["gradient"]
        print("| `{}` | {:.2f} | {:.1f} | {:.2f} | {:.1f} |".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
