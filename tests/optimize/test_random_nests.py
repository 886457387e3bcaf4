"""Random loops that are long enough for the passes which restructure them. As a script, it takes a range of seeds."""

import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tangential as tg

SCALAR = ("math.exp(-({0})**2)", "math.log(1 + ({0})**2)", "math.sin({0})", "np.tanh({0})", "math.sqrt(1 + ({0})**2)")
SCALAR += ("({0}) * ({1})", "({0}) - 0.7 * ({1})", "({0}) / (2 + ({1})**2)", "({0} if {1} > 0.123 else 0.3 * ({1}))")
WHOLE = ("np.exp(-({0})**2)", "np.tanh({0})", "({0}) * ({1})", "({0}) - 0.7 * ({1})", "np.where({1} > 0.123, {0}, 0.0)")
WHOLE += tuple(f"({{0}}) - ({{1}}).{name}(axis=1, keepdims=True) / 4" for name in ("max", "min", "mean", "sum", "var"))


def expression(draw, forms, leaves, depth=3):
    if not depth:
        return draw.choice(leaves)
    return draw.choice(forms).format(*(expression(draw, forms, leaves, depth - draw.randint(1, depth)) for _ in "ab"))


def gathers(draw):
    leaves = ["x[i, 0]", "x[j, 1]", "x[i, j % 3]", "x[0, 2]", "0.01 * k"]
    leaves += draw.sample(["y[j, 0]", "s"], draw.randrange(2))
    targets = ["y[i, 0] +=", "y[j, 1] -=", "y[i, 2] =", "total +=", "s = 0.5 * s +", "z[k] =", "z[k] +=", "y[0, 1] +="]
    lines = [f"for k in range({draw.choice(['len(pairs)', 'len(pairs) - 1, -1, -1'])}):", "    i, j = pairs[k]"]
    for target in draw.sample(targets, 3):
        guard = f"if {draw.choice(leaves)} > 0.234: " * (draw.random() < 0.25)
        lines.append(f"    {guard}{target} 0.1 * ({expression(draw, SCALAR, leaves)})")
    return lines


def table(draw):
    near = [f"y[i + {draw.randint(-2, 1)}, j + {draw.randint(-2, 2)}]" for _ in range(2)]
    leaves = ["y[i, j - 1]", "y[i, j + 1]", "x[i, j]", "x[pairs[i, 0], 1]", "w[i - 1, j]", "w[i, j - 2]", *near]
    leaves += draw.sample(["x[i, 0]", "x[0, j]", "z[i]"], draw.randrange(3))
    rows, columns = (draw.choice([f"2, {end} - 2", f"{end} - 3, 1, -1"]) for end in "nm")
    lines = ["w = x * 0.5", f"for i in range({rows}):", f"    for j in range({columns}):"]
    for target in draw.sample(
        ["y[i, j] =", "w[i, j] +=", "y[i - 1, j] +=", "w[i, j + 1] =", "z[i] +="], draw.randint(1, 2)
    ):
        term = f"math.exp(-({expression(draw, SCALAR, leaves, 2)})**2) + math.sin({draw.choice(leaves)})"
        lines.append(f"        {target} 0.2 * np.tanh({term})")
    return [*lines, "total += w.sum()"]


def rows(draw):
    lines, leaves = ["a = x[:, :1] - x[0]", "b = np.sin(x[:, 1:2] * x[1])"], ["a", "b", *["x"] * draw.randrange(2)]
    for name in "cd":
        lines.append(f"{name} = {expression(draw, WHOLE, leaves)}")
        leaves = [*leaves, name]
    ending = draw.choice(["np.log(np.exp(np.tanh(d)).sum(axis=1)).sum()", "(c + d + a).max(axis=1).sum()"])
    nearest = "((x[:, None] - x[:11] / 2) ** 2).sum(axis=2).min(axis=1).sum()"
    return [*lines, f"total += {ending}", *[f"total += {nearest}"] * draw.randrange(2)]


def sums(draw):
    leaves = ["x[i, k]", "x[j, k]", "x[j, k - 1]", "x[pairs[j, 0], k]", *["y[j, k]"] * draw.randrange(2)]
    lines = ["for i in range(n):", f"    for j in range({draw.choice(['n', 'i', 'i + 1, n', 'n - 1, -1, -1'])}):"]
    lines += [f"        t = {draw.choice(['0.0', 'x[j, 0]', 's'])}", "        for k in range(m):"]
    lines.append(f"            t {draw.choice('+-')}= 0.1 * {draw.choice(leaves)} * {draw.choice(leaves)}")
    for target in draw.sample(["total +=", "y[j, 1] =", "z[j] +=", "s = 0.5 * s +"], 2):
        lines.append(f"        {target} 0.1 * math.sin({expression(draw, SCALAR, ['t', 'x[i, 0]'], 2)})")
    return lines


def generate(seed):
    draw = random.Random(seed)
    lines = ["n, m = x.shape", "y, z, total, s = np.zeros((n, m)), np.zeros(len(pairs)), 0.0, 0.1"]
    lines += (gathers, table, rows, sums)[seed % 4](draw)
    lines.append("return total + s + np.sum(np.sin(y)) + np.sum(z**2)")
    return "\n    ".join(["import math\nimport numpy as np\ndef program(x, pairs):", *lines])


def check(seed, folder):
    (path := Path(folder, f"nest{seed}.py")).write_text(generate(seed))
    program, numbers = runpy.run_path(str(path), run_name=path.stem)["program"], np.random.default_rng(seed)
    for n, m, count in ((41, 13, 150), (33, 35, 128), (12, 67, 40)):
        (x, direction), pairs = numbers.normal(size=(2, n, m)), numbers.integers(-n, n, (max(count, n), 2))
        value, gradient = tg.value_with_gradient(program, 0)(x, pairs)
        assert value == pytest.approx(program(x, pairs), 1e-9)
        size = np.abs(gradient).sum()
        np.testing.assert_allclose(tg.pullback(program, 0)(x, pairs)(2.0), 2 * gradient, atol=1e-11 * size)
        # A step may cross a branch, but hardly all three.
        steps = (1e-6, 1e-7, 1e-8)
        slopes = [(program(x + h * direction, pairs) - program(x - h * direction, pairs)) / (2 * h) for h in steps]
        assert np.abs(np.subtract(slopes, np.sum(gradient * direction))).min() < 1e-6 * (size + abs(value))


@pytest.mark.parametrize("seed", range(8))
def test_value_and_gradient(seed, tmp_path):
    check(seed, tmp_path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(*map(int, sys.argv[1:])):
            try:
                check(seed, folder)
            except Exception as error:
                print(f"seed {seed} fails: {error!r:.300}\n{generate(seed)}", flush=True)
