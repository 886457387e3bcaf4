"""Runs one of the project's tasks, in a virtual environment that it sets up: python tasks.py TASK [ARGUMENTS...]

The environment is the folder `.venv`, or the one that the variable VENV names.
"""

from __future__ import annotations

import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent


class Task(NamedTuple):
    extra: str  # of pyproject.toml
    commands: str  # arguments of Python, a line for each run. The last also gets the user's.
    pinned: str = ""  # further arguments of `pip install`
    folder: str = ""  # of an environment of its own
    is_exhaustive: bool = False


PYTEST = "-m pytest -n 2"
# What depends most on the versions of Python, NumPy and SciPy.
QUICK = (
    "tests/source/test_source.py tests/frontend/syntax/test_calls.py tests/frontend/machine/test_math_errors.py "
    "tests/library/python/test_exact_arithmetic.py tests/declarations tests/library/test_plain.py "
    "tests/test_programs.py tests/general/test_language.py tests/general/test_losses.py "
    "tests/general/test_handing_over.py"
)
TASKS = {
    "example": Task("example", "examples/predator_prey.py"),
    "lint": Task("lint", "-m ruff check .\n-m ruff format --check .\n-m mypy --platform win32\n-m mypy"),
    "test": Task("test", PYTEST),
    "test-quick": Task("quick", f"{PYTEST} {QUICK}"),
    "test-platform": Task("quick", f"{PYTEST} tests/platforms"),
    "test-macos": Task("macos", f"{PYTEST} tests/backend/test_macos.py", is_exhaustive=True),
    "test-installation": Task("test", f"{PYTEST} -m installation"),
    "test-library": Task("test", f"{PYTEST} tests/library tests/general/test_library.py", is_exhaustive=True),
    "test-packages": Task(
        "quick", f"{PYTEST} tests/packages", "--no-deps --requirement tests/packages/requirements.txt", "packages", True
    ),
    "benchmark": Task("compare", "benchmarks/gradients.py"),
    "benchmark-enzyme": Task("compare", "benchmarks/gradbench/race.py", "enzyme_ad==0.0.16"),
    "benchmark-equations": Task("race", "benchmarks/equations.py"),
    "benchmark-first-calls": Task("test", "benchmarks/first_calls.py"),
    "benchmark-general": Task("race", "benchmarks/general.py"),
    "benchmark-large": Task("race", "benchmarks/large.py"),
}


def run(*command: str | Path) -> None:
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


def prepare(task: Task) -> Path:
    """The Python of an environment that has what the task needs."""
    home = ROOT / os.environ.get("VENV", ".venv") / task.folder
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not list(python.parent.glob("pip*")):
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
    install = (python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    marker = home / f"has-{task.extra}"
    if not marker.exists() or marker.stat().st_mtime < (ROOT / "pyproject.toml").stat().st_mtime:
        run(*install, "--editable", f".[{task.extra}]")
        marker.touch()
    if task.pinned:
        run(*install, *task.pinned.split())
    return python


def main(name: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and this is {sys.version.split()[0]}")
    if name not in TASKS:
        sys.exit(f"{__doc__}\nThe tasks are: {', '.join(TASKS)}")
    task = TASKS[name]
    python = prepare(task)
    if task.is_exhaustive:
        os.environ["TANGENTIAL_FULL_TABLE"] = "1"
    *earlier, last = task.commands.splitlines()
    for command in earlier:
        run(python, *command.split())
    run(python, *last.split(), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
