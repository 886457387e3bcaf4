"""Derivatives of functions from wherever users define them. test_source.py has the search for their text."""

import doctest
import functools
import importlib.util
import sys

import numpy as np
import pytest

import tangential as tg
from support.wrappers import doubled


def load(path, content):
    path.write_bytes(content)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def test_lambdas_on_one_line():
    functions = [lambda x: x * x, lambda x: x * x * x, (lambda y: lambda x: x * y)(5.0)]
    assert [tg.gradient(function)(2.0) for function in functions] == [4.0, 12.0, 5.0]


def test_wrappers_keep_their_arithmetic_and_their_parameters():
    @doubled
    @tg.differentiable
    def power(x: float, y: float = 3.0) -> float:
        return x**y

    assert tg.gradient(power)(2) == tg.gradient(power)(x=2.0) == 24.0
    assert tg.gradient(power, "y")(np.e) == tg.gradient(power, tg.ALL)(np.e, y=3)[1] == pytest.approx(2 * np.e**3)
    assert tg.gradient(functools.partial(power, y=2.0))(2.0) == 8.0
    assert tg.gradient(functools.partial(power, np.e), "y")(y=0.0) == 2.0
    assert tg.gradient(functools.cache(lambda x: x * x))(2.0) == 4.0
    assert tg.check(power) == []


def test_numba():
    numba = pytest.importorskip("numba")

    @numba.njit(fastmath=True)
    def inner(x):
        return x * x

    @numba.njit
    def outer(x, scale=2.0):
        total = 0.0
        for i in numba.prange(len(x)):
            total += inner(x[i])
        return total * scale

    assert tg.gradient(outer)(np.arange(3.0)).tolist() == [0, 4, 8]
    assert tg.gradient(outer, "scale")(np.arange(3.0)) == 5.0


def test_doctest():
    text = """
    >>> import tangential as tg
    >>> def cube(x): return x**3
    >>> @tg.derivative(of=cube)
    ... def rule(x): return tg.ValueWithPullback(cube(x), lambda t: 7 * t)
    >>> tg.gradient(lambda x: cube(x) + x * x)(2.0)
    11.0
    >>> print(str(tg.check(lambda x: int(x) * x)[0]).splitlines()[3].count("^"))
    6
    """
    test = doctest.DocTestParser().get_doctest(text, {}, "example", "example.txt", 0)
    assert doctest.DocTestRunner().run(test).failed == 0


def test_notebook_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell()

    def run(cell):
        result = shell.run_cell(cell, store_history=True)
        result.raise_error()
        return result.result

    run("import numpy as np, tangential as tg\nfrom dataclasses import dataclass")
    run("@dataclass\nclass Ball:\n    speed: float\n    def energy(self): return helper(self.speed)")
    run("def helper(x): return np.square(x)\nslope = tg.gradient(Ball.energy)")
    assert run("slope(Ball(3.0)).speed") == 6.0
    assert run("def helper(x): return x**3\nslope(Ball(3.0)).speed") == 27.0
    for factor in (2, 5):
        run(f"@tg.derivative(of=helper)\ndef rule(x): return tg.ValueWithPullback(helper(x), lambda t: {factor} * t)")
        assert run("slope(Ball(3.0)).speed") == factor
    (error,) = run("%time pass\ntg.check(lambda x: x * int(x))")
    assert (error.lineno, str(error).splitlines()[3].strip()) == (2, "^^^^^^")


TEXT = "def good(é):\n    return é * é\ndef bad(é):\n    if é > 0:\n        return é * int(é)\n    return é\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("    ", "\t").encode(),
        TEXT.encode("utf-8-sig"),
        ("# -*- coding: latin-1 -*-\n" + TEXT).encode("latin-1"),
        TEXT.replace("é", "θ").encode(),
        ("\f\n" + TEXT.replace("é", "ϕ")).encode(),
    ],
    ids=["crlf", "tabs", "bom", "latin-1", "greek", "normalized"],
)
def test_encodings_give_the_same_result_and_caret(content, tmp_path):
    module = load(tmp_path / "encoded.py", content)
    assert tg.gradient(module.good)(3.0) == 6.0
    (error,) = tg.check(module.bad)
    line, caret = str(error).splitlines()[2:4]
    assert (caret.index("^"), caret.count("^")) == (line.index("int("), 6)
    assert error.lineno == module.bad.__code__.co_firstlineno + 2


def test_an_edited_file_is_refused_until_it_is_loaded_again(tmp_path):
    path = tmp_path / "edited.py"
    old = load(path, b"def f(x):\n    return 2 * x\ndef g(x):\n    return x * x\n")
    path.write_bytes(b"def f(x):\n    return 30 * x\ndef g(x):\n    return x * x\n")
    with pytest.raises(tg.DifferentiationError, match="has changed since it was imported") as caught:
        tg.gradient(old.f)(1.0)
    assert (caught.value.code, caught.value.filename, caught.value.lineno) == ("stale-source", str(path), 1)
    assert tg.gradient(old.g)(1.0) == 2.0
    assert tg.gradient(load(path, path.read_bytes()).f)(1.0) == 30.0


def test_no_source_at_the_top():
    with pytest.raises(tg.DifferentiationError, match="no source") as caught:
        tg.gradient(eval("lambda x: x * x"))(1.0)
    assert (caught.value.code, caught.value.filename) == ("no-source", __file__)
