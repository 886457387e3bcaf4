"""Time first calls, with an empty cache and a warm one, beside an earlier commit. `README.md` has the method."""

import argparse
import compileall
import importlib
import io
import os
import random
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).parent
RELEASE = "6147242"
TARGETS = {"cold": 0.5, "warm": 0.3, "statements": 0.25, "files": 0.25, "run": 1.0}


def child(path, is_repeated):
    """The program's own imports and its arguments are left out. Ours are counted."""
    sys.path.insert(0, str(path.parent))
    program = importlib.import_module(path.stem)
    arguments, start = program.arguments(), time.perf_counter()
    gradient = importlib.import_module("tangential").value_with_gradient(program.objective, wrt=0)
    gradient(*arguments)
    if not is_repeated:
        return time.perf_counter() - start
    return min(timeit.repeat(lambda: gradient(*arguments), number=1, repeat=300))


def in_new_process(source, path, cache, *options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, __file__, "--child", str(path), *options]
    done = subprocess.run(command, env=environment | {"TANGENTIAL_CACHE_DIR": cache}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{path.name} fails under {source}:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def best_times(sources, path, rounds, steps):
    """For each source, the best time of each step. A round starts with an empty cache, and the sources take turns."""
    times = {source: [] for source in sources}
    for _ in range(rounds):
        for source in sources:
            with tempfile.TemporaryDirectory() as cache:
                times[source].append([in_new_process(source, path, cache, *options) for options in steps])
    return [[min(column) for column in zip(*times[source])] for source in sources]


def compare(sources, paths, rounds, steps, unit=1):
    print(f"\n{'':20}" + "".join(f"{name:>12} {'earlier':>8} {'ratio':>6}" for name in steps))
    ratios = []
    for path in paths:
        pairs = list(zip(*best_times(sources, path, rounds, steps.values())))
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = (f"{unit * ours:12.3f} {unit * theirs:8.3f} {ours / theirs:6.2f}" for ours, theirs in pairs)
        print(f"{path.stem:20}" + "".join(cells), flush=True)
    for name, column in zip(steps, zip(*ratios)):
        print(f"{name}: geometric mean {geometric_mean(column):.2f}, worst {max(column):.2f}, target {TARGETS[name]}")


def straight_line(count, folder):
    """Code like that which SymPy's `cse` prints: each statement uses some recent ones, and none repeats another."""
    chance, names, lines = random.Random(0), [f"p[{position}]" for position in range(8)], []
    forms = "{} * {} + {c} * {}", "math.sin({}) * {} - {c} * {}", "({} - {c} * {}) / (1.5 + {} ** 2)"
    for number in range(count):
        operands = names[-1], *chance.sample(names[-40:-1], 2)
        lines.append(f"    x{number} = " + chance.choice(forms).format(*operands, c=round(chance.uniform(0.1, 0.4), 6)))
        names.append(f"x{number}")
    path = Path(folder, f"statements_{count}.py")
    body = "\n".join([*lines, f"    return {names[-1]}"])
    ending = "def arguments():\n    return (np.linspace(0.1, 0.5, 8),)"
    path.write_text(f"import math\nimport numpy as np\ndef objective(p):\n{body}\n{ending}\n", "utf-8")
    return path


def checked_out(revision, folder):
    archive = subprocess.run(["git", "archive", revision, "src"], cwd=HERE.parent, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Path(folder, "src")


def main(options, folder):
    sources = [HERE.parent / "src", checked_out(options.against, folder)]
    for source in sources:
        compileall.compile_dir(source, quiet=1)  # as installing it would have
    if options.files:
        compare(sources, [path.resolve() for path in options.files], options.rounds, {"files": []})
    elif options.run_time:
        compare(sources, sorted(HERE.glob("programs/*.py")), options.rounds, {"run": ["--run-time"]}, unit=1000)
    else:
        compare(sources, sorted(HERE.glob("models/*.py")), options.rounds, {"cold": [], "warm": []})
        compare(sources, [straight_line(5000, folder)], options.rounds, {"statements": []})
        short, long = (best_times(sources[:1], straight_line(n, folder), 1, [[]])[0][0] for n in (5000, 50_000))
        print(f"Ten times the statements take {long / short:.1f} times as long: {long:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="programs with `objective` and `arguments`, to time cold")
    parser.add_argument("--against", default=RELEASE, metavar="COMMIT", help="by default, the release")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--run-time", action="store_true", help="time later calls of the nine programs, in ms")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.child:
        print(child(chosen.child, chosen.run_time))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(chosen, scratch)
