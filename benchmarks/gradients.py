"""Time the value and gradient of the programs in programs/ beside their peers, and compare with our targets."""

import os

# These pin OpenBLAS to one processor's kernels, which would slow some runners and not others.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import compileall
import platform
import re
import statistics
import tempfile
from pathlib import Path

import loads
import report
import tangential as tg
from runners import best_times, check_agreement, in_new_process, runner

ELEMENTWISE = ("heat", "mixture", "perceptron")
SECOND_ORDER = ("garch", "heat", "springs")


def speed_row(name, wrt):
    kinds = ["ours", "JAX", "hand", "PyTorch", "value"] + ["Hessian"] * (name in SECOND_ORDER)
    runners = {kind: run for kind in kinds if (run := runner(kind, name, wrt))}
    check_agreement(name, runners)
    if "Hessian" in runners:
        runners["gradient"] = runner("ours", name, 0)
    return {kind: 1e3 * seconds for kind, seconds in best_times(runners).items()}


def small_call_row(wrt):
    times = best_times({kind: runner(kind, "building", wrt, steps=20) for kind in ("ours", "JAX")})
    return {kind: 1e6 * seconds for kind, seconds in times.items()}


def with_empty_cache(function, *arguments, times=1):
    with tempfile.TemporaryDirectory() as folder:
        return [in_new_process(function, *arguments, TANGENTIAL_CACHE_DIR=folder) for _ in range(times)]


def first_call_row(name, wrt):
    (cold, setup), *warm = with_empty_cache(loads.first_call, "ours", name, wrt, {}, times=3)
    ((_, longer),) = with_empty_cache(loads.first_call, "ours", name, wrt, loads.SIZES[name][1])
    theirs, _ = in_new_process(loads.first_call, "JAX", name, wrt, {})
    return {"cold": cold, "warm": min(warm)[0], "JAX": theirs, "setup": setup, "setup x10": longer}


def threads_row(wrt):
    times = [in_new_process(loads.large_mixture, wrt, TANGENTIAL_THREADS=count) for count in "1212"]
    return {"one": 1e3 * min(times[::2]), "two": 1e3 * min(times[1::2])}


def checkpoint_row():
    """The plain loop runs a tenth of the steps: its whole tape would be timed mostly by its page faults."""
    plain = in_new_process(loads.simulation, loads.plain, 2000)
    return in_new_process(loads.simulation, loads.checkpointed, 20_000) | {
        "plain": 10 * plain["seconds"],
        "plain MB": 10 * plain["MB"],
    }


def print_table(title, rows, columns, ratios):
    """Print and return each row. A ratio is written as two column names with a slash between them."""

    def print_row(label, cells):
        print(f"{label:15}" + "".join(f"{cells.get(key, '-'):>{max(len(key), 8) + 2}}" for key in headings), flush=True)

    headings, found, table = columns + ratios, {ratio: [] for ratio in ratios}, {}
    print(f"\n{title}")
    print_row("", {heading: heading for heading in headings})
    for name, row in rows:
        table[name] = dict(row)
        cells = {column: f"{figure:.{0 if isinstance(figure, int) else 3}f}" for column, figure in row.items()}
        for ratio in ratios:
            above, below = ratio.split("/")
            if row.get(above, 0) > 0 and row.get(below, 0) > 0:
                found[ratio].append(row[above] / row[below])
                table[name][ratio] = found[ratio][-1]
                cells[ratio] = f"{found[ratio][-1]:.2f}"
        print_row(name, cells)
    if means := {key: f"{statistics.geometric_mean(each):.2f}" for key, each in found.items() if len(each) > 1}:
        print_row("geometric mean", means)
    return table


def processor_name():
    listing = Path("/proc/cpuinfo")
    match = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return match[1] if match else platform.processor()


def measure(programs):
    """Each table is printed as it is measured."""

    def rows(row, among=programs):
        return ((name, row(name, wrt)) for name, wrt in programs.items() if name in among)

    tables = {}
    tables["speed"] = print_table(
        "Value and gradient, in milliseconds. `value` is our compiled value alone.",
        rows(speed_row),
        ["ours", "JAX", "hand", "PyTorch", "value"],
        ["JAX/ours", "ours/hand", "ours/value"],
    )
    tables["second order"] = print_table(
        "A Hessian-vector product and a gradient, for the first parameter, in milliseconds.",
        rows(lambda name, _: tables["speed"][name], SECOND_ORDER),
        ["Hessian", "gradient"],
        ["Hessian/gradient"],
    )
    tables["small call"] = print_table(
        "The whole Python call at 20 steps, in microseconds.",
        rows(lambda _, wrt: small_call_row(wrt), ["building"]),
        ["ours", "JAX"],
        ["JAX/ours"],
    )
    tables["first call"] = print_table(
        "First call in a new process, in seconds. `setup` is what the second call does not repeat.",
        rows(first_call_row),
        ["cold", "warm", "JAX", "setup", "setup x10"],
        ["cold/JAX", "warm/cold", "setup x10/setup"],
    )
    tables["tenfold"] = print_table(
        "Ten times the work. `compiled` counts recompilations.",
        rows(lambda name, wrt: in_new_process(loads.tenfold, name, wrt)),
        ["ms", "ms x10", "MB", "MB x10", "compiled"],
        ["ms x10/ms", "MB x10/MB"],
    )
    tables["threads"] = print_table(
        "One thread and two at ten times the size, in milliseconds.",
        rows(lambda _, wrt: threads_row(wrt), ["mixture"]),
        ["one", "two"],
        ["one/two"],
    )
    tables["vectors"] = print_table(
        "Loops that use vector instructions.",
        rows(lambda name, wrt: with_empty_cache(loads.vector_loops, name, wrt)[0], ELEMENTWISE),
        ["loops", "lanes"],
        [],
    )
    tables["checkpointed"] = print_table(
        "20,000 steps on 10,000 elements, checkpointed and plain.",
        [("reaction", checkpoint_row())],
        ["seconds", "plain", "MB", "plain MB"],
        ["seconds/plain"],
    )
    return tables


def main():
    import jax
    import torch

    from jax_programs import WRT

    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", choices=WRT, default=WRT, metavar="NAME", help="the programs to time")
    choice.add_argument("--publish", action="store_true", help="rewrite the figures and the chart in the manual")
    options = parser.parse_args()

    compileall.compile_dir(Path(tg.__file__).parent, quiet=1)  # as installing it would have
    machine = (
        f"{processor_name()}, {os.cpu_count()} cores; "
        f"Python {platform.python_version()}, JAX {jax.__version__}, PyTorch {torch.__version__}"
    )
    print(machine)
    tables = measure({name: WRT[name] for name in options.only})
    print("\n" + report.targets(tables))
    if options.publish:
        report.publish(machine, tables)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TANGENTIAL_CACHE_DIR"]:
        main()
