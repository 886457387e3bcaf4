"""Time the gradient of each model in a folder, beside a run in CPython."""

import os

# These pin OpenBLAS to one processor's kernels, which would slow some runners and not others.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import importlib
import statistics
from pathlib import Path

import tangential as tg
from runners import best_times, in_new_process


def measure(name):
    model = importlib.import_module(name)
    arguments, gradient = model.arguments(), tg.value_with_gradient(model.objective)
    return best_times({"gradient": lambda: gradient(*arguments), "CPython": lambda: model.objective(*arguments)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the models to time; by default, all")
    parser.add_argument("--folder", default="models", choices=["models", "hard_models"])
    options = parser.parse_args()
    names = options.names or sorted(path.stem for path in Path(__file__).parent.glob(f"{options.folder}/*.py"))
    print("| Model | Value and gradient, ms | Times faster than CPython's value |\n|---|--:|--:|")
    gains = []
    for name in names:
        times = in_new_process(measure, f"{options.folder}.{name}")
        gains.append(times["CPython"] / times["gradient"])
        print(f"| `{name}` | {1e3 * times['gradient']:.2f} | {gains[-1]:.1f} |", flush=True)
    print(f"\nLeast {min(gains):.1f}, median {statistics.median(gains):.1f}, most {max(gains):.1f}")


if __name__ == "__main__":
    main()
