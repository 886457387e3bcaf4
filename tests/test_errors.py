"""Every code has an entry in the manual, and each entry's mistake gives that code, line and text.

test_docs.py runs the fixes.
"""

import ast
import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import tangential as tg
from support.rules import forget_rules  # noqa: F401
from tangential._cli import main

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "errors.md").read_text("utf-8")
ENTRIES = {
    code: (text, mistake)
    for code, text, mistake in re.findall(
        r"^### (\S+)\n\n> (.*?)\n.*?```py\n(.*?)```\n\n```python\n", MANUAL, re.M | re.S
    )
}
SHARED = "".join(re.findall(r":\n\n```python\n(.*?)```", MANUAL, re.S))
FOUND_WHILE_RUNNING = ("foreign-write", "complex-power", "solver-derivative", "search-derivative", "singular-point")


def codes_in_source():
    """The hyphenated words given to whatever makes a diagnostic, and the one-word codes."""
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and re.search(r"(?i)error|warning|refuse|fail", ast.unparse(node.func)):
                given = [*node.args, *(keyword.value for keyword in node.keywords)]
                words = [each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)]
                yield from (word for word in words if re.fullmatch(r"[a-z]+(-[a-z]+)+", word))
                if ast.unparse(node.func).startswith("Differentiation") and isinstance(node.args[0], ast.Constant):
                    yield node.args[0].value


def test_the_manual_has_exactly_the_codes_of_the_source():
    assert set(ENTRIES) == set(codes_in_source())


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "mistake.py"


def write(script, code):
    text = SHARED + ENTRIES[code][1]
    script.write_text(text, "utf-8")
    return text.count("\n", 0, text.index("# <-")) + 1


@pytest.mark.parametrize("code", [code for code in ENTRIES if code != "import-failed"])
def test_the_mistake_is_reported(code, script, monkeypatch):
    if code == "general-tier":
        monkeypatch.delenv("TANGENTIAL_TIER")
    line = write(script, code)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises((tg.DifferentiationError, tg.DifferentiationWarning)) as caught,
    ):
        runpy.run_path(str(script))
    found, text = caught.value, str(caught.value)
    assert (found.code, found.filename, found.lineno) == (code, str(script), line), text
    assert ENTRIES[code][0] in text
    assert re.search(r"# <-\n +\^+\n(.*\n)*help: \S", text), text
    assert not getattr(found, "__notes__", None)
    if isinstance(found, tg.DifferentiationError) and code not in FOUND_WHILE_RUNNING:
        assert sum("tangential" in Path(entry.path).parts[-3:-1] for entry in caught.traceback) <= 2


def test_a_rule_is_checked_before_the_names_that_it_uses_are_loaded(script):
    write(script, "rule-linear-map")
    assert "rule-linear-map" in subprocess.run([sys.executable, script], capture_output=True, text=True).stderr


def test_a_failed_import_is_reported(script, monkeypatch, capsys):
    line = write(script, "import-failed")
    monkeypatch.setattr("sys.argv", ["tangential", "check"])
    monkeypatch.syspath_prepend(script.parent)  # so that the path is put back
    assert main(["check", str(script)]) == 1
    assert f"mistake.py:{line}:9: error[import-failed]: {ENTRIES['import-failed'][0]}" in capsys.readouterr().out
