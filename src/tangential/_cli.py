"""The `tangential` command."""

import argparse
import importlib
import importlib.util
import io
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tangential._declarations import collecting_errors, declarations_in, rules_in
from tangential._diagnostics import Diagnostic, DifferentiationError, Location
from tangential._operators.checking import check_declaration, check_rule

_IMPORT_NOTICE = "It imports the files, so their top-level code runs. No declared function is called."
_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "site-packages"}


class Finding(NamedTuple):
    path: str
    line: int
    column: int
    severity: str
    code: str
    message: str


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tangential", description="Differentiable programming for ordinary Python.")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = f"Check every @differentiable, @derivative and @transpose in some files. {_IMPORT_NOTICE}"
    command = commands.add_parser("check", help=summary, description=summary, epilog="Exits with 1 on an error.")
    command.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, or a folder to search")
    paths: list[Path] = parser.parse_args(arguments).paths
    for path in paths:
        if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
            command.error(f"{path} is not a Python file or a folder")
    return _check_files(list(dict.fromkeys(file.resolve() for path in paths for file in _python_files(path))))


def _python_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        if child.is_dir():
            if not (child.name.startswith(".") or child.name in _NOT_SOURCE or (child / "pyvenv.cfg").exists()):
                yield from _python_files(child)
        # These two do their work when they are imported.
        elif child.suffix == ".py" and child.name not in ("__main__.py", "setup.py"):
            yield child


def _check_files(files: list[Path]) -> int:
    print(f"tangential check imports {_count(len(files), 'file')}, which runs top-level code", file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows may lack the letters of the user's source
        sys.stdout.reconfigure(errors="backslashreplace")
    findings: dict[Finding, str] = {}
    declarations = 0
    for file in files:
        diagnostics, count = _check_file(file)
        declarations += count
        for diagnostic in diagnostics:
            findings.setdefault(*_describe(diagnostic, file))
    for finding, details in sorted(findings.items()):
        print("{}:{}:{}: {}[{}]: {}".format(*finding), details, sep="\n" if details else "")
    errors = sum(finding.severity == "error" for finding in findings)
    totals = f"{_count(errors, 'error')} and {_count(len(findings) - errors, 'warning')}"
    print(f"{totals} in {_count(declarations, 'declaration')}", file=sys.stderr)
    return int(errors > 0)


def _check_file(file: Path) -> tuple[list[Diagnostic], int]:
    """The errors and warnings of a file, and how many declarations it has."""
    with collecting_errors() as refused:
        try:
            module = _import(file)
        except (Exception, SystemExit) as error:
            return [*refused, _import_failure(error, file)], len(refused)
    results = [*map(check_declaration, declarations_in(module)), *map(check_rule, rules_in(module))]
    return [*refused, *(diagnostic for found in results for diagnostic in found)], len(refused) + len(results)


def _import(file: Path) -> ModuleType:
    """Import a file under the name that it has in its package, so that relative imports work and it runs once."""
    parts = [] if file.stem == "__init__" else [file.stem]
    root = file.parent
    while (root / "__init__.py").is_file():
        parts.insert(0, root.name)
        root = root.parent
    for folder in (os.getcwd(), str(root)):
        if folder in sys.path:
            sys.path.remove(folder)
        sys.path.insert(0, folder)
    name = ".".join(parts)
    if all(part.isidentifier() for part in parts):
        specification = importlib.util.find_spec(name) if name != "__main__" else None
        if specification and specification.origin and Path(specification.origin).resolve() == file:
            return importlib.import_module(name)
    # Another module has the name, or it is not one that `import` could use.
    specification = importlib.util.spec_from_file_location(f"_checked_{len(sys.modules)}", file)
    assert specification and specification.loader
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def _import_failure(error: BaseException, file: Path) -> Diagnostic:
    if isinstance(error, Diagnostic):
        return error
    location = Location(str(file), 1, "<module>")
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).resolve() == file:
            end = frame.end_colno if frame.end_lineno == frame.lineno else None
            location = Location(str(file), frame.lineno or 1, frame.name, frame.colno or 0, end)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        location = Location(error.filename, error.lineno, "<module>", max((error.offset or 1) - 1, 0))
    fix = 'make the file importable, with a script\'s work under `if __name__ == "__main__":`'
    return DifferentiationError("import-failed", f"the import raised {type(error).__name__}: {error}", location, fix)


def _describe(diagnostic: Diagnostic, file: Path) -> tuple[Finding, str]:
    """The heading, in the form that editors follow, and the lines below it."""
    location = diagnostic._location or Location(str(file), 1, "<module>")
    path = Path(location.filename)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    column = len(location.split_line()[0]) + 1
    message = diagnostic.message.partition("\n")[0]
    details = "\n".join(f"  {line}" for line in str(diagnostic).splitlines()[1:])
    return Finding(str(shown), location.line, column, diagnostic.severity, diagnostic.code, message), details


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
