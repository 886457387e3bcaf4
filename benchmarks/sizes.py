"""Processor time to compile the gradient of large structures and long code, at doubling sizes.

Each shape is a script whose `loss` has about `n` parts. Time should no more than double with the size.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

HEADING = "import math\nfrom dataclasses import dataclass\nimport numpy as np\nimport tangential as tg\n"
SQUARES = """
def loss(weights):
    total = 0.0
    for weight in {}:
        total += np.sum(weight * weight)
    return total
"""
LAYERS = """
@dataclass
class Scale(tg.Differentiable):
    w: np.ndarray
    def __call__(self, x):
        return np.tanh(self.w * x)
@dataclass
class Shift(tg.Differentiable):
    b: float
    def __call__(self, x):
        return x + self.b
def loss(layers, x):
    for layer in layers:
        x = layer(x)
    return np.sum(x)
"""


def each(n, line, between="\n"):
    return between.join(line.format(i=i, next=i + 1) for i in range(n))


def squares(over, given):
    return SQUARES.format(over) + f"arguments = [{given}]"


def function(body, given="0.5", before=""):
    return f"{before}\ndef loss(x):\n{textwrap.indent(body, '    ')}\narguments = [{given}]"


SHAPES = {
    "dict of vectors": lambda n: squares("weights.values()", f"{{f'k{{i}}': np.ones(3) for i in range({n})}}"),
    "dict of arrays": lambda n: squares("weights.values()", f"{{f'k{{i}}': np.ones(30) for i in range({n})}}"),
    "dict of floats": lambda n: squares("weights.values()", f"{{f'k{{i}}': 0.5 for i in range({n})}}"),
    "dict by key": lambda n: function(
        "return sum(np.sum(x[key] ** 2) for key in x)", f"{{f'k{{i}}': np.ones(3) for i in range({n})}}"
    ),
    "dict comprehension": lambda n: function(
        "y = {key: 2.0 * value for key, value in x.items()}\nreturn sum(np.sum(v * v) for v in y.values())",
        f"{{f'k{{i}}': np.ones(3) for i in range({n})}}",
    ),
    "dict at an index": lambda n: function(
        "total = 0.0\nfor i in INDICES:\n    total += x[i] ** 2\nreturn total",
        f"{{i: 0.5 for i in range({n})}}",
        "INDICES = np.arange(20)",
    ),
    "dict written": lambda n: function(
        "for key in STATE:\n    STATE[key] *= 0.5\nreturn x * x",
        before=f"STATE = {{i: np.ones(3) for i in range({n})}}",
    ),
    "list of arrays": lambda n: squares("weights", f"[np.ones(3) for i in range({n})]"),
    "tuple of arrays": lambda n: squares("weights", f"tuple(np.ones(3) for i in range({n}))"),
    "mixed list": lambda n: squares("weights", f"[np.ones(3) if i % 2 else 0.5 for i in range({n})]"),
    "list of dicts": lambda n: function(
        "return sum(np.sum(d['a'] * d['b']) for d in x)", f"[dict(a=np.ones(3), b=0.5) for i in range({n})]"
    ),
    "layers": lambda n: (
        LAYERS + f"arguments = [[Scale(np.ones(30)) if i % 2 else Shift(0.5) for i in range({n})], np.ones(30)]"
    ),
    "list of functions": lambda n: function(
        "for f in STEPS:\n    x = f(x)\nreturn x",
        before=f"STEPS = [(lambda a: lambda x: math.sin(a + x))(0.1 * i) for i in range({n})]",
    ),
    "list of names": lambda n: function(
        "return sum(x[name] ** 2 for name in NAMES)",
        "dict.fromkeys(NAMES, 0.5)",
        f"NAMES = [f'k{{i}}' for i in range({n})]",
    ),
    "fields": lambda n: function(
        "total = 0.0\n" + each(n, "total += np.sum(x.f{i} ** 2)") + "\nreturn total",
        f"Model(*[np.ones(3) for i in range({n})])",
        "@dataclass\nclass Model(tg.Differentiable):\n" + each(n, "    f{i}: np.ndarray"),
    ),
    "arguments": lambda n: (
        SQUARES.format("weights").replace("(weights)", "(*weights)") + f"arguments = [np.ones(3) for i in range({n})]"
    ),
    "nested": lambda n: function(
        "total = 0.0\nwhile x is not None:\n    total += x.value ** 2\n    x = x.next\nreturn total",
        "chain",
        "@dataclass\nclass Link(tg.Differentiable):\n    value: float\n    next: 'Link | None'\n"
        f"chain = None\nfor i in range({n}):\n    chain = Link(0.5, chain)",
    ),
    "statements": lambda n: function(each(n, "x = math.sin(x) * {i}.5 + x") + "\nreturn x"),
    "array statements": lambda n: function(each(n, "x = np.sin(x) * {i}.5 + x") + "\nreturn x.sum()", "np.ones(30)"),
    "variables": lambda n: function(
        "v0 = x\n" + each(n, "v{next} = math.sin(v{i})") + f"\nreturn sum([{each(n, 'v{i}', ', ')}])"
    ),
    "branches": lambda n: function(each(n, "if x > {i}.5:\n    x = math.sin(x)") + "\nreturn x"),
    "returns": lambda n: function(each(n, "if x < {i}.5:\n    return math.sin(x) * {i}") + "\nreturn x"),
    "clauses": lambda n: function(each(n, "if x < {i}.5:\n    x = math.sin(x) * {i}", "\nel") + "\nreturn x"),
    "loops": lambda n: function(
        "total = 0.0\n" + each(n, "for v in x:\n    total = total * 0.5 + v * {i}.5") + "\nreturn total", "np.ones(30)"
    ),
    "loop body": lambda n: function(
        "for _ in range(100):\n" + each(n, "    x = math.sin(x) * {i}.5 + x") + "\nreturn x"
    ),
    "loop state": lambda n: function(
        each(n + 1, "v{i} = x")
        + "\nfor _ in range(100):\n"
        + each(n, "    v{i} += 0.1 * v{i} * v{next}")
        + f"\nreturn sum([{each(n, 'v{i}', ', ')}])"
    ),
    "dict as state": lambda n: function(
        "y = dict(x)\nfor _ in range(100):\n    for k in y:\n        y[k] = math.sin(y[k])\nreturn sum(y.values())",
        f"{{f'k{{i}}': 0.5 for i in range({n})}}",
    ),
    "reactions": lambda n: function(
        "for _ in range(100):\n    x = x + 0.1 * np.array(["
        + each(n, "x[{i}] * x[{i} // 2]", ", ")
        + "])\nreturn x.sum()",
        f"np.ones({n})",
    ),
    "element writes": lambda n: function(
        "y = np.zeros(len(x))\n" + each(n, "y[{i}] = x[{i}] * x[{i} // 2]") + "\nreturn y @ y", f"np.ones({n})"
    ),
    "expression": lambda n: function("return " + each(n, "x * {i}.5", " + ")),
    "table of pairs": lambda n: function(
        f"for name, rate in ({each(n, '(K, {i}.5)', ', ')}):\n    x = math.sin(x * rate)\nreturn x", before="K = 'k'"
    ),
}


def compile_time(script):
    """In this process, once the support code is loaded."""
    import tangential as tg

    space = runpy.run_path(script)
    tg.gradient(lambda x: x * x)(1.0)
    start = time.process_time()
    try:
        tg.gradient(space["loss"], wrt=tg.ALL if space["loss"].__code__.co_argcount == 0 else 0)(*space["arguments"])
    except tg.DifferentiationError as error:
        return f"{time.process_time() - start:.1f} ({error.code})"
    return f"{time.process_time() - start:.1f}"


def measure(shape, size, patience):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "large.py")
        script.write_text(HEADING + SHAPES[shape](size))
        limited = f"import resource, sizes; resource.setrlimit(resource.RLIMIT_CPU, ({patience}, {patience}))"
        done = subprocess.run(
            [sys.executable, "-c", f"{limited}; print(sizes.compile_time({str(script)!r}))"],
            cwd=Path(__file__).parent,
            env=os.environ | {"TANGENTIAL_CACHE_DIR": folder},
            capture_output=True,
            text=True,
        )
    return done.stdout.strip() or (done.stderr.splitlines() or [f"over {patience}"])[-1][:60]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[250, 500, 1000, 2000, 4000])
    parser.add_argument("--patience", type=int, default=120, help="seconds, after which a shape is given up")
    options = parser.parse_args()
    print("| Seconds |", *(f"{size} |" for size in options.sizes), "\n|---|" + "---|" * len(options.sizes))
    for shape in options.shapes:
        cells = []
        for size in options.sizes:
            if not cells or not cells[-1].startswith("over"):
                cells.append(measure(shape, size, options.patience))
        print(f"| {shape} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
