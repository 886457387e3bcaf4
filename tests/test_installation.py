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
    """A copy of the working tree without its ignored files, so that changes are tested before they are committed."""
    copy = tmp_path / "snapshot"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy


def as_wheel(snapshot):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "..", ".", cwd=snapshot)
    (wheel,) = snapshot.parent.glob("tangential-*-py3-none-any.whl")
    return wheel


def as_git_url(snapshot):
    run("git", "init", cwd=snapshot)
    run("git", "add", ".", cwd=snapshot)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Snapshot", cwd=snapshot)
    return f"git+{snapshot.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_differentiates_without_a_compiler(package, snapshot, tmp_path):
    venv.create(tmp_path / "environment", with_pip=True, symlinks=True)
    python = tmp_path / "environment" / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-compile", package(snapshot), cwd=tmp_path)
    shutil.rmtree(snapshot)

    (tmp_path / "program.py").write_text(PROGRAM)
    printed = run(
        python, "program.py", cwd=tmp_path, PATH=str(python.parent), TANGENTIAL_CACHE_DIR=str(tmp_path / "cache")
    )
    assert float(printed) == pytest.approx(80 * 0.5**3 + math.exp(0.5), rel=1e-12)
