"""Random programs against CPython, finite differences and the dot-product identity.

As a script this runs any range of seeds, with the optimizer and without, and can reduce a program that fails:

    python tests/test_random_programs.py 0 1000
    python tests/test_random_programs.py 0 1000 --awkward
    python tests/test_random_programs.py 0 1000 --checks sparse batch checkpoints
    python tests/test_random_programs.py 417 418 --reduce --optimize on
"""

import argparse
import ast
import collections
import contextlib
import importlib.util
import itertools
import os
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest

import tangential as tg
from support import awkward_programs
from support.random_programs import PARAMETERS, generate
from tangential._operators.operators import request
from tangential._runtime.specializations import Versions

QUICK_SEEDS = [*range(12), 30320]  # the last is one at which LLVM 22 aborts with its default options
COUNT = 3

pytestmark = pytest.mark.filterwarnings("ignore::tangential.DifferentiationWarning")
serials, tally = itertools.count(), collections.Counter()


def load(text, folder):
    path = Path(folder, f"random_program_{next(serials)}.py")
    path.write_text(text)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def slope(function, point, direction, step=1e-4):
    """Central differences of the fourth order."""
    near, far = (function(point + k * step * direction) - function(point - k * step * direction) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def assert_close(found, expected, tolerance, what):
    scale = 1 + np.max(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=False, err_msg=what)


class Case:
    """A program, the parameters to differentiate, and a point near which it is smooth."""

    generate = staticmethod(generate)
    checks = ("value", "first_order", "gradient", "second_order")
    large_checks = ("sparse", "batch", "checkpoints")

    def __init__(self, text, seed, folder):
        self.module, self.text = load(text, folder), text
        random = np.random.default_rng(seed)
        size = self.module.SIZE
        sections = np.split(np.arange(8 + 4 * size), [1, 4, 8, 8 + size])
        self.sections = dict(zip(("x", "small", "state", "large", "matrix"), sections))
        self.wrt = tuple(name for name in PARAMETERS[:-1] if random.random() < 0.7) or ("large",)
        self.chosen = np.concatenate([self.sections[name] for name in self.wrt])
        for _ in range(20):
            self.point, self.direction = self.draw(random, 8 + 4 * size)
            self.partial_direction = np.zeros_like(self.direction)
            self.partial_direction[self.chosen] = self.direction[self.chosen]
            if self.is_smooth():
                return
        self.point = None

    def draw(self, random, count):
        return random.uniform(-1, 1, (2, count))

    def python(self, point):
        return self.module.flat(point, COUNT)

    def is_smooth(self):
        with np.errstate(all="ignore"):
            try:
                for direction in (self.direction, self.partial_direction):
                    fine, coarse = (slope(self.python, self.point, direction, step) for step in (1e-4, 4e-4))
                    if not (abs(fine) < 1e3 and abs(fine - coarse) < 1e-8 * (1 + abs(fine))):
                        return False
                arguments = self.arguments(self.point)
                return abs(self.module.program(*arguments)) < 1e3 and np.max(np.abs(self.numbers(arguments))) < 1e3
            except (OverflowError, ValueError):  # `math` at infinity
                return False

    def arguments(self, point):
        x, small, large, matrix, state = (point[self.sections[name]] for name in PARAMETERS[:-1])
        return float(x[0]), small, large, matrix.reshape(3, -1), self.module.State(float(state[0]), state[1:]), COUNT

    @staticmethod
    def numbers(values):
        parts = [np.append(each.level, each.vector) if hasattr(each, "level") else np.ravel(each) for each in values]
        return np.concatenate(parts)

    def call(self, operator, **options):
        """The operator's result, once its effects on the arguments are known to be CPython's."""
        ours, theirs = self.arguments(self.point), self.arguments(self.point)
        result, expected = operator(self.module.program, **options)(*ours), self.module.program(*theirs)
        assert_close(result[0] if options else result, expected, 1e-9, f"the value from {operator.__name__}")
        assert_close(self.numbers(ours), self.numbers(theirs), 1e-9, f"the arguments after {operator.__name__}")
        return result

    def check_value(self):
        self.call(tg.compiled)

    def differential(self):
        tangents = dict(zip(PARAMETERS, self.arguments(self.direction)))
        tangents["state"] = tg.tangent_type(self.module.State)(**vars(tangents["state"]))
        return self.call(tg.value_with_differential, wrt=self.wrt).differential(*map(tangents.get, self.wrt))

    def check_forward(self):
        found = self.differential()
        assert_close(found, slope(self.python, self.point, self.partial_direction), 1e-7, "forward mode")
        return found

    def check_first_order(self):
        forward = self.check_forward()
        pullback = self.call(tg.value_with_pullback, wrt=self.wrt).pullback
        for weight in (0.7, -1.3):
            reverse = self.numbers(pullback(weight)) @ self.direction[self.chosen]
            assert_close(reverse, weight * forward, 1e-10, "the dot-product identity")

    def check_gradient(self):
        _, gradient = self.call(tg.value_with_gradient, wrt=self.wrt)
        expected = slope(self.python, self.point, self.partial_direction)
        assert_close(self.numbers(gradient) @ self.direction[self.chosen], expected, 1e-7, "the gradient")

    def check_second_order(self):
        gradient = tg.gradient(self.module.flat)
        expected = slope(self.python, self.point, self.direction)
        assert_close(gradient(self.point, COUNT) @ self.direction, expected, 1e-7, "the gradient of `flat`")
        product = tg.hessian_vector_product(self.module.flat)(self.point, self.direction, COUNT)
        expected = slope(lambda point: gradient(point, COUNT), self.point, self.direction, step=1e-5)
        assert_close(product, expected, 1e-6, "the Hessian-vector product")

    def check_sparse(self):
        def numbers(point):
            x, small, large, matrix, state, count = self.arguments(point)
            return self.module.program(x, small, large, matrix, state, count), small, large, matrix, state

        for point in (self.point, -self.point):
            dense = tg.jacobian(numbers)(point.copy())
            found = tg.jacobian(numbers, sparse=True)(point.copy()).toarray()
            if np.isfinite(dense).all():
                assert_close(found, dense, 1e-12, "the sparse Jacobian")
        found = tg.hessian(self.module.flat, sparse=True)(self.point, COUNT)
        assert_close(found.toarray(), tg.hessian(self.module.flat)(self.point, COUNT), 1e-10, "the sparse Hessian")

    def check_batch(self):
        points, operator = self.point + 1e-4 * np.outer(np.arange(9), self.direction), tg.gradient(self.module.flat)
        expected = [operator(point, COUNT) for point in points]
        assert_close(tg.vmap(operator, (0, None))(points, COUNT), expected, 1e-10, "`vmap`")

    def check_checkpoints(self):
        """These programs are too small for any budget that would hold their arrays, so its last resorts are forced."""
        asked, count = request("value_with_gradient", self.wrt), 4 * COUNT + 1
        plain, thrifty = (*self.arguments(self.point)[:-1], count), (*self.arguments(self.point)[:-1], count)
        try:
            expected = Versions(asked, False).call(self.module.program, plain, {})
        except (ArithmeticError, ValueError):
            return
        found = Versions(asked, False, thrift=1 + len(self.text) % 3).call(self.module.program, thrifty, {})
        ours, theirs = (self.numbers((x[0], *x[1], *after)) for x, after in ((found, thrifty), (expected, plain)))
        tally["same bits" if np.array_equal(ours, theirs, equal_nan=True) else "other bits"] += 1
        if np.max(np.abs(theirs)) < 1e6:
            assert_close(ours, theirs, 1e-10, "the gradient with checkpoints")


class AwkwardCase(Case):
    """It starts at zeros, ties and solutions. Where central differences agree from 1e-4 to 1e-6, so must we.

    Only a search may be refused.
    """

    generate = staticmethod(awkward_programs.generate)
    checks = ("slope", "another_way")

    def draw(self, random, count):
        point, direction = super().draw(random, count)
        point = np.where(random.random(count) < random.choice([0, 0.5, 1]), random.choice([0, point[0]]), point)
        self.module.MEMORY[:] = 0
        for _ in range(2):  # the second time, the loops start warm
            with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError, ValueError, RuntimeError):
                self.remember(point)
        return point, direction

    def remember(self, point):
        module, plain, seen = self.module, self.module.keep, set()

        def keep(slot, value):
            if slot not in seen:
                seen.add(slot)
                module.MEMORY[slot] = value
            return value

        module.keep = keep
        try:
            self.python(point)
        finally:
            module.keep = plain

    def difference(self, direction, step):
        return (self.python(self.point + step * direction) - self.python(self.point - step * direction)) / (2 * step)

    def is_smooth(self):
        with np.errstate(all="ignore"):
            try:
                slopes = [self.difference(self.partial_direction, step) for step in (1e-4, 1e-5, 1e-6)]
                size = np.max(np.abs([self.python(self.point), *self.numbers(self.arguments(self.point)), slopes[0]]))
                return size < 1e3 and np.ptp(slopes) < 1e-4 * (1 + abs(slopes[0]))
            except (ArithmeticError, ValueError, RuntimeError):
                return False

    @contextlib.contextmanager
    def allowing_refusal(self):
        try:
            yield
        except tg.DifferentiationError as error:
            if error.code != "search-derivative" or "if middle_" not in self.text.splitlines()[error.lineno - 1]:
                raise
            tally["refused"] += 1

    def assert_slope(self, found, what):
        assert_close(found, self.difference(self.partial_direction, 1e-5), 1e-5, what)

    def check_slope(self):
        with self.allowing_refusal():
            gradient = self.call(tg.value_with_gradient, wrt=self.wrt)[1]
            self.assert_slope(self.numbers(gradient) @ self.direction[self.chosen], "the gradient")

    def check_another_way(self):
        """One of them, since each compiles its own rehearsals."""
        with self.allowing_refusal():
            (self.check_differential, self.check_pullback, self.check_curvature)[len(self.text) % 3]()

    def check_differential(self):
        self.assert_slope(self.differential(), "forward mode")

    def check_pullback(self):
        pullback = self.call(tg.value_with_pullback, wrt=self.wrt).pullback
        self.assert_slope(self.numbers(pullback(-2.0)) @ self.direction[self.chosen] / -2.0, "the pullback")

    def check_curvature(self):
        def second(step):
            ahead, here, behind = (self.python(self.point + k * step * self.direction) for k in (1, 0, -1))
            return (ahead - 2 * here + behind) / step**2

        # Extrapolated, since a function of `abs` has a third derivative that jumps.
        coarse, fine = (2 * second(step) - second(2 * step) for step in (2e-3, 1e-3))
        if abs(coarse - fine) < 1e-4 * (1 + abs(fine)):
            product = tg.hessian_vector_product(self.module.flat)(self.point, self.direction, COUNT)
            assert_close(product @ self.direction, fine, 3e-4, "the Hessian-vector product")


def test_the_generator_is_repeatable_and_mostly_smooth(tmp_path):
    assert generate(5) == generate(5) != generate(6)
    assert sum(Case(generate(seed), seed, tmp_path).point is not None for seed in range(60)) >= 55


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_random_program(seed, tmp_path):
    case = Case(generate(seed), seed, tmp_path)
    assert case.point is not None
    for check in case.checks:
        getattr(case, f"check_{check}")()


@pytest.mark.parametrize("seed", range(20, 23))
@pytest.mark.parametrize("check", Case.large_checks)
def test_random_program_as_a_large_problem(seed, check, tmp_path):
    getattr(Case(generate(seed), seed, tmp_path), f"check_{check}")()


@pytest.mark.parametrize("seed", [*range(7), 1873])  # the last has a centre that rounding makes huge
def test_random_program_at_an_awkward_point(seed, tmp_path):
    case = AwkwardCase(AwkwardCase.generate(seed), seed, tmp_path)
    assert case.point is not None
    for check in case.checks:
        getattr(case, f"check_{check}")()


def first_failure(case, checks):
    """The name of the first check that fails and its exception, or None."""
    for check in checks if case.point is not None else ():
        try:
            getattr(case, f"check_{check}")()
        except Exception as error:
            return check, error
    return None


def reduce(text, fails):
    """Drop statements and terms, and unwrap blocks, for as long as the program still fails."""
    tree = ast.parse(text)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name not in ("flat", "keep")]
    for node in (node for function in reversed(functions) for node in ast.walk(function)):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            for index in reversed(range(len(block))) if isinstance(block, list) else ():
                before, statement = list(block), block[index]
                if isinstance(node, ast.While) and (index == 0 or "steps" not in ast.unparse(node.test)):  # it must end
                    continue
                for replacement in [[], *([statement.body] if isinstance(statement, ast.If | ast.For) else [])]:
                    block[index : index + 1] = replacement
                    if fails(ast.unparse(tree)):
                        break
                    block[:] = before
        while isinstance(node, ast.Return | ast.Assign) and isinstance(whole := node.value, ast.BinOp):
            for node.value in (whole.left, whole.right):
                if fails(ast.unparse(tree)):
                    break
            else:
                node.value = whole
                break
    return ast.unparse(tree)


def run_seeds(options, folder):
    failures, skipped, kind = 0, 0, AwkwardCase if options.awkward else Case
    for seed in range(options.start, options.stop):
        print(f"seed {seed}", end="\r", flush=True)  # the last one shown is the one that crashed
        case = kind(kind.generate(seed), seed, folder)
        skipped += case.point is None
        failure = first_failure(case, options.checks or kind.checks)
        if failure is None:
            continue
        failures += 1
        check, error = failure
        print(f"seed {seed} fails {check}:", "".join(traceback.format_exception(error, limit=-3))[-1500:], flush=True)
        if options.reduce:

            def fails(text):
                try:
                    again = first_failure(kind(text, seed, folder), [check])
                except Exception:  # the edit broke the program in CPython too
                    return False
                kinds = [(type(each), getattr(each, "code", None)) for each in (error, again and again[1])]
                return kinds[0] == kinds[1]

            print(reduce(kind.generate(seed), fails))
    checked = options.stop - options.start - skipped
    print(f"{failures} of {checked} programs failed; {skipped} more had no smooth point and were not checked")
    print(f"{tally['refused']} derivatives of searches were refused")
    if tally["same bits"]:
        print(f"{tally['same bits']} gradients kept their bits with checkpoints, and {tally['other bits']} did not")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--checks", nargs="+", choices=Case.checks + Case.large_checks + AwkwardCase.checks)
    parser.add_argument(
        "--awkward", action="store_true", help="converging loops and guards, at the points where they bite"
    )
    parser.add_argument("--optimize", choices=("on", "off", "both"), default="both")
    parser.add_argument("--reduce", action="store_true", help="print a smaller program that fails in the same way")
    options = parser.parse_args()
    if options.optimize == "both":
        runs = [subprocess.run([sys.executable, *sys.argv, "--optimize", setting]) for setting in ("on", "off")]
        return any(run.returncode for run in runs)
    warnings.simplefilter("ignore", tg.DifferentiationWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TANGENTIAL_CACHE_DIR=folder, TANGENTIAL_OPTIMIZE=str(int(options.optimize == "on")))
        return run_seeds(options, folder) > 0


if __name__ == "__main__":
    sys.exit(main())
