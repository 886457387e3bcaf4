import ast
import doctest
import functools
import inspect
import linecache
import math
import os
import runpy
import statistics
import subprocess
import sys
import textwrap
import types
import zipfile
import zipimport

import pytest

from tangential._source.syntax_trees import SourceError, find_definition, source_line


def find(function):
    return find_definition(function.__code__, function.__globals__)


def text_of(function):
    return ast.unparse(find(function))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.py"


def write(path, text):
    """Write a new version with a new time stamp, however coarse the file system's clock is."""
    stamp = path.stat().st_mtime + 1 if path.exists() else 1e9
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    os.utime(path, (stamp, stamp))


def load(path, text):
    write(path, text)
    return runpy.run_path(str(path))


def run_python(*arguments, typed=None):
    run = subprocess.run([sys.executable, *arguments], input=typed, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_function_has_real_positions_and_is_cached(path):
    f = load(path, "import math\n\ndef f(x):\n    return math.sin(x)\n")["f"]
    node = find(f)
    assert (node.name, node.lineno, node.body[0].lineno, node.body[0].col_offset) == ("f", 3, 4, 4)
    assert source_line(str(path), 4) == "    return math.sin(x)"
    assert source_line(str(path), 0) == source_line(str(path), 5) == source_line("absent.py", 1) == ""
    write(path, "")
    assert find(f) is node


def test_equal_code_from_two_files_is_kept_apart(tmp_path):
    first = load(tmp_path / "first.py", "def f(x: int): return x\n")["f"]
    second = load(tmp_path / "second.py", "def f(x: str): return x\n")["f"]
    assert "int" in text_of(first)
    assert "str" in text_of(second)


def test_methods_closures_and_decorators():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(x):
            return 2 * function(x)

        return wrapper

    class Model:
        @staticmethod
        @doubled
        def decorated(x):
            return math.sin(x)

        @property
        def level(self):
            return super().level + self.__hidden

        @level.setter
        def level(self, value):
            self.__hidden = value

    assert find(Model.decorated).name == "wrapper"
    assert find(Model.decorated.__wrapped__).name == "decorated"
    assert "super()" in text_of(Model.level.fget)
    assert "= value" in text_of(Model.level.fset)
    assert find(Model.decorated) in ast.walk(find(doubled))


def test_lambdas_on_one_line():
    f, g, one, two = (lambda x: x + 1), (lambda x: x - 1), (lambda: 1), (lambda: 2)
    assert [text_of(h) for h in (f, g, one, two)] == ["lambda x: x + 1", "lambda x: x - 1", "lambda: 1", "lambda: 2"]
    twins = [lambda x: x * x, lambda x: x * x]
    assert find(twins[0]).col_offset < find(twins[1]).col_offset
    outer = lambda a, b=lambda: 0: lambda c: a + c
    assert find(outer(1)) is find(outer).body
    assert text_of(outer.__defaults__[0]) == "lambda: 0"
    assert [text_of(h) for h in [(lambda: k, lambda: -k) for k in range(1)][0]] == ["lambda: k", "lambda: -k"]


def test_code_that_pytest_rewrote():
    def checked(x):
        assert x > 0, "positive"
        return x

    assert any(name.startswith("@py") for name in checked.__code__.co_varnames)
    assert isinstance(find(checked).body[0], ast.Assert)
    assert (text_of(lambda x: x * 2), text_of(lambda x: x * 3)) == ("lambda x: x * 2", "lambda x: x * 3")
    assert (lambda x: x * 4) and [text_of(lambda x: x * 5)] == ["lambda x: x * 5"]


ORIGINAL = "def f(x, y):\n    g = lambda: 3\n    return abs(x) * 2.0 + 0.0 - g() + (y in {1, 2})\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.5"),
        ("2.0", "2"),
        ("0.0", "-0.0"),
        ("*", "/"),
        ("abs", "int"),
        ("x, y", "y, x"),
        ("x, y", "x, *, y"),
        (": 3", ": 4"),
        ("{1, 2}", "{1, 3}"),
        ("def f", "def h"),
        ("def f", "def ("),
        ("def f", "\0def f"),
        (ORIGINAL, ""),
    ],
)
def test_edit_is_caught(path, old, new):
    f = load(path, ORIGINAL)["f"]
    linecache.getlines(str(path))
    write(path, ORIGINAL.replace(old, new))
    with pytest.raises(SourceError, match="has changed since it was imported") as caught:
        find(f)
    assert caught.value.stale


def test_edit_elsewhere_is_harmless(path):
    f = load(path, ORIGINAL)["f"]
    write(path, "import math\n\n" + ORIGINAL.replace("    return", "    # why\n    return") + "later = 1\n")
    assert source_line(str(path), find(f).body[-1].lineno).startswith("    return abs(x)")


def test_lambdas_that_swapped_places(path):
    names = load(path, "f, g = lambda x: x + 1, lambda x: x + 2\n")
    write(path, "f, g = lambda x: x + 2, lambda x: x + 1\n")
    assert text_of(names["f"]) == "lambda x: x + 1"


def test_import_again_after_an_edit(path):
    assert "2.0" in text_of(load(path, ORIGINAL)["f"])
    assert "7.0" in text_of(load(path, ORIGINAL.replace("2.0", "7.0"))["f"])


def test_file_is_parsed_once(path, monkeypatch):
    names = load(path, "def f(): return 1\ndef g(): return 2\n")
    find(names["f"])
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        patch.delattr("builtins.compile")
        node = find(names["g"])
    assert node.name == "g"


GREEK = "def f(θ):\n    return 'é', θ * 2\n"


@pytest.mark.parametrize(
    "content",
    [
        GREEK.encode(),
        GREEK.replace("\n", "\r\n").encode(),
        GREEK.replace("    ", "\t").encode(),
        GREEK.rstrip().encode(),
        GREEK.encode("utf-8-sig"),
        ("\f\n" + GREEK).encode(),
        ("# coding: euc-jp\n" + GREEK).encode("euc-jp"),
    ],
    ids=["greek", "crlf", "tabs", "no last newline", "bom", "form feed", "coding line"],
)
def test_columns_match_the_line(path, content):
    product = find(load(path, content)["f"]).body[0].value.elts[1]
    line = source_line(str(path), product.lineno)
    assert line.encode()[product.col_offset : product.end_col_offset].decode() == "θ * 2"
    assert line.endswith("2")


@pytest.mark.filterwarnings("error")
def test_nan_constants_and_syntax_warnings(path):
    with pytest.warns(SyntaxWarning):
        f = load(path, "def f(x):\n    return 1e999 - 1e999, x is 1\n")["f"]
    assert find(f).name == "f"


def test_module_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        bundle.writestr("zipped.py", ORIGINAL)
    loader = zipimport.zipimporter(str(tmp_path / "bundle.zip"))
    names = {"__name__": "zipped", "__loader__": loader}
    exec(loader.get_code("zipped"), names)
    assert find(names["f"]).name == "f"


def test_no_source(path):
    deleted = load(path, ORIGINAL)["f"]
    path.unlink()
    for function in (eval("lambda x: x"), deleted):
        with pytest.raises(SourceError, match="did not keep") as caught:
            find(function)
        assert not caught.value.stale


def test_coroutine_is_refused():
    async def waits():
        pass

    with pytest.raises(SourceError, match="not a plain `def`") as caught:
        find(waits)
    assert not caught.value.stale


def test_doctest():
    found = []
    text = ">>> import math\n>>> def f(x):\n...     return math.sin(x)\n>>> keep(f), keep(lambda: 2)\n(None, None)\n"
    keep = lambda function: found.append((find(function), function.__code__.co_filename))
    test = doctest.DocTestParser().get_doctest(text, {"keep": keep}, "sample", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0
    assert [ast.unparse(node) for node, _ in found] == ["def f(x):\n    return math.sin(x)", "lambda: 2"]
    assert source_line(found[0][1], 2) == "    return math.sin(x)"


SHOW = """
import ast
from tangential._source.syntax_trees import SourceError, find_definition
def show(f):
    try:
        print(ast.unparse(find_definition(f.__code__, f.__globals__)).split("\\n")[-1].strip())
    except SourceError as error:
        print("stale" if error.stale else "no source")

"""


def test_ipython_cells(path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(path.parent))
    cells = [
        SHOW,
        "from __future__ import annotations",
        "import math\n%cd -q .\ndef f(x):\n    def g(y: int): pass\n    return math.sin(x)\nshow(f)",
        "import asyncio\nawait asyncio.sleep(0)\ndef f(x):\n    return math.cos(x)\nshow(f)",
        "show(lambda: 1) or show(lambda: 2)",
    ]
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    write(path, textwrap.dedent(script))
    assert run_python(path).splitlines() == ["return math.sin(x)", "return math.cos(x)", "lambda: 1", "lambda: 2"]


def test_command_line():
    command = SHOW + "show(lambda x: x * 3)\nshow(eval('lambda x: x * 4'))"
    assert run_python("-c", command, "argument").splitlines() == ["lambda x: x * 3", "no source"]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="earlier prompts keep no source")
def test_interactive_prompt():
    assert run_python("-i", typed=SHOW + "f = lambda x: x * 3\nshow(f)\n").splitlines() == ["lambda x: x * 3"]


def test_without_asserts_or_columns(path):
    write(path, SHOW + "def f(x):\n    assert x\n    return x\nshow(f)\nshow([lambda: 1, lambda: 2][1])\n")
    assert run_python("-B", "-OO", "-X", "no_debug_ranges", path).splitlines() == ["return x", "no source"]


@pytest.mark.parametrize("module", [statistics, inspect, doctest], ids=lambda module: module.__name__)
def test_every_function_of_a_real_module(module):
    codes = [module.__loader__.get_code(module.__name__)]
    for code in codes:
        codes.extend(item for item in code.co_consts if isinstance(item, types.CodeType))
    functions = [code for code in codes if code.co_flags & inspect.CO_OPTIMIZED and code.co_name.isidentifier()]
    functions = [code for code in functions if code.co_name != "__annotate__"]
    assert len(functions) > 40
    for code in functions:
        node = find_definition(code, vars(module))
        assert (node.name, min(n.lineno for n in [node, *node.decorator_list])) == (code.co_name, code.co_firstlineno)


def test_constant_slices_are_compared(path):
    text = "def f(x):\n    return x[1:], x[:, ::2]\n"
    assert "x[:, ::2]" in text_of(load(path, text)["f"])
    for old, new in [("1:", "2:"), ("::2", ":2")]:
        function = load(path, text)["f"]
        write(path, text.replace(old, new))
        with pytest.raises(SourceError, match="has changed"):
            find(function)


def test_a_method_that_ipython_has_reloaded(path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(path.parent))
    module = 'class Model:\n    def rate(self, x):\n        """One,\n        two."""\n        return x * %s\n'
    (path.parent / "reloaded.py").write_text(module % 2, "utf-8")
    cells = [
        SHOW + f"import os, pathlib, sys, time\nsys.path.insert(0, {str(path.parent)!r})",
        "%load_ext autoreload\n%autoreload 2\nimport reloaded",
        f"pathlib.Path(file := reloaded.__file__).write_text({module % 5!r})\nos.utime(file, (time.time() + 9,) * 2)",
        "import tangential as tg\nprint(tg.gradient(reloaded.Model().rate)(1.0))",
    ]
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    write(path, textwrap.dedent(script))
    assert run_python(path).splitlines()[-1] == "5.0"
