"""A package imports only from those before it in LAYERS. Public modules import only public names."""

import ast
import importlib.util
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
LAYERS = [
    "_diagnostics",
    "_protocols",
    "_declarations",
    "_portable",
    "_ir",
    "_optimize",
    "_autodiff",
    "_frontend",
    "_library",
    "_backend",
    "_runtime",
    "_operators",
    "_cli",
]
ENTRY_POINTS = ("__init__", "__main__")


def imported_names(text, package):
    """Yield (line, dotted name) for every import, those inside functions and `if TYPE_CHECKING` included."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def may_import(importer, name):
    root, *parts = name.split(".")
    if root != "tangential" or importer in ENTRY_POINTS or parts[:1] == [importer]:
        return True
    if importer in LAYERS:
        return bool(parts) and parts[0] in LAYERS[: LAYERS.index(importer)]
    return not any(part.startswith("_") for part in parts)


def violations(path, text):
    importer = path.with_suffix("").parts[1]
    names = imported_names(text, ".".join(path.parent.parts))
    return [f"{path}:{line} imports {name}" for line, name in names if not may_import(importer, name)]


def test_imports_follow_the_layers():
    paths = sorted(SOURCE.glob("tangential/**/*.py"))
    assert paths
    assert [v for path in paths for v in violations(path.relative_to(SOURCE), path.read_text("utf-8"))] == []


def test_every_private_package_has_a_layer():
    private = {path.stem for path in SOURCE.glob("tangential/_*")}
    assert private - {*ENTRY_POINTS, "__pycache__"} <= set(LAYERS)


@pytest.mark.parametrize(
    ("path", "text", "allowed"),
    [
        ("_backend/emit.py", "from tangential._ir import types", True),
        ("_backend/emit.py", "from . import memory", True),
        ("_backend/emit.py", "import numpy._core", True),
        ("_ir/types.py", "from tangential import _backend", False),
        ("_ir/types.py", "def late():\n    from .._backend.emit import emit", False),
        ("_ir/__init__.py", "from .. import _runtime", False),
        ("_ir/types.py", "import tangential as tg", False),
        ("_diagnostics.py", "from . import _ir", False),
        ("_operators.py", "from tangential.losses import hinge", False),
        ("losses.py", "from tangential import gradient", True),
        ("losses.py", "from tangential._operators import gradient", False),
        ("layers/dense.py", "from ._shapes import check", True),
        ("layers/dense.py", "from ..optimizers._base import Optimizer", False),
        ("__init__.py", "from ._operators import gradient", True),
    ],
)
def test_the_check_itself(path, text, allowed):
    assert (violations(Path("tangential", path), text) == []) == allowed
