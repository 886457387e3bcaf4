"""Installed in a fresh environment outside the checkout, the package differentiates with no C compiler at hand."""

import math
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.installation

ROOT = Path(__file__).parents[1]
PROGRAM = """
import shutil
import sys
from importlib.resources import files

import numpy as np
import tangential as tg

assert tg.__file__.startswith(sys.prefix)
assert files("tangential").joinpath("py.typed").is_file()
assert not any(map(shutil.which, ["cc", "gcc", "clang", "as", "ld"]))

def f(x):
    state = np.full(20, x)
    for _ in range(3):
        state = np.eye(20) @ state * x
    return np.sum(state) + np.exp(x)

print(tg.gradient(f)(0.5))
"""


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    result = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def snapshot(tmp_path):
    """A copy of the working tree, so that changes are tested before they are committed."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "dist")
    return shutil.copytree(ROOT, tmp_path / "snapshot", ignore=ignored)


def as_wheel(snapshot):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "..", ".", cwd=snapshot)
    (wheel,) = snapshot.parent.glob("tangential-*-py3-none-any.whl")
    return wheel


def as_git_url(snapshot):
    run("git", "init", cwd=snapshot)
    run("git", "add", ".", cwd=snapshot)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Snapshot", cwd=snapshot)
    return f"git+{snapshot.as_uri()}"


def install(requirement, snapshot):
    """The Python of a new environment, which cannot lean on the sources."""
    home = snapshot.parent / "environment"
    venv.create(home, with_pip=True, symlinks=os.name != "nt")
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=snapshot.parent)
    snapshot.rename(snapshot.with_name("elsewhere"))
    return python


def test_the_opening_example_runs_from_a_wheel_without_a_compiler(snapshot, tmp_path):
    python = install(f"{as_wheel(snapshot)}[example]", snapshot)
    assert_differentiates(python, tmp_path)
    assert "sum of squares of 2.0187" in run(python, ROOT / "examples" / "predator_prey.py", "fit.png", cwd=tmp_path)


def test_it_installs_from_a_repository(snapshot, tmp_path):
    assert_differentiates(install(as_git_url(snapshot), snapshot), tmp_path)


def assert_differentiates(python, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    printed = run(
        python, "program.py", cwd=tmp_path, PATH=str(python.parent), TANGENTIAL_CACHE_DIR=str(tmp_path / "cache")
    )
    assert float(printed) == pytest.approx(80 * 0.5**3 + math.exp(0.5), rel=1e-12)
