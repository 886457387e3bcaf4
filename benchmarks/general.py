"""The general tier beside HIPS autograd, and the nine programs with a line before their loops that does not compile."""

import ast
import functools
import importlib
import inspect
import os
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import autograd
import autograd.numpy
import numpy as np

import tangential as tg
from runners import best_times

PROGRAMS = sorted(path.stem for path in (Path(__file__).parent / "programs").glob("*.py"))
# autograd cannot write to arrays, or differentiate a dataclass. These are made small enough for it.
SHARED = {"adaptive_ode": {"horizon": 0.25}, "garch": {"days": 500}, "kalman": {"length": 100}, "mixture": {}}
# The second uses what is differentiated, so plain Python cannot run it.
ODD_LINES = {"constant": "class Unused: pass", "differentiated": "class Unused: point = {}"}


def variant(name, folder, label, change):
    """The program, with its syntax tree changed."""
    tree = ast.parse(inspect.getsource(importlib.import_module(name)))
    change(tree)
    Path(folder, f"{name}_{label}.py").write_text(ast.unparse(tree))
    importlib.invalidate_caches()
    return importlib.import_module(f"{name}_{label}")


def add_odd_line(line, tree):
    objective = next(node for node in tree.body if getattr(node, "name", None) == "objective")
    objective.body.insert(0, ast.parse(line.format(objective.args.args[0].arg)).body[0])


def call_of(operator, program, **sizes):
    arguments = program.arguments(**sizes)
    return lambda: operator(*arguments)


def compare(name, runners):
    *ours, theirs = (tg.flatten(run())[0] for run in runners.values())
    for each in ours:
        np.testing.assert_allclose(each, theirs, 0, 1e-4 * np.abs(theirs).max(), err_msg=name)
    print(f"| {name} |", *(f"{seconds * 1e3:.3g} |" for seconds in best_times(runners).values()), flush=True)


def main(folder):
    from tangential._general.hooks import loops

    print("| Program | General tier alone, ms | autograd, ms |\n|---|--:|--:|")
    for name, sizes in SHARED.items():
        program, theirs = importlib.import_module(name), variant(name, folder, "autograd", id)
        theirs.np = theirs.math = autograd.numpy
        with mock.patch.dict(os.environ, TANGENTIAL_TIER="general"), mock.patch.object(loops, "_HOT", np.inf):
            operators = tg.value_with_gradient(program.objective, 0), autograd.value_and_grad(theirs.objective)
            compare(name, {operator: call_of(operator, program, **sizes) for operator in operators})
    print("\n| Program | A constant odd line, ms | A differentiated one, ms | Compiled, ms |\n|---|--:|--:|--:|")
    for name in PROGRAMS:
        changes = {label: functools.partial(add_odd_line, line) for label, line in ODD_LINES.items()}
        programs = *(variant(name, folder, *change) for change in changes.items()), importlib.import_module(name)
        compare(name, {each: call_of(tg.value_with_gradient(each.objective, 0), each) for each in programs})


if __name__ == "__main__":
    warnings.simplefilter("ignore", tg.DifferentiationWarning)
    with tempfile.TemporaryDirectory() as scratch:
        sys.path.insert(0, scratch)
        main(scratch)
