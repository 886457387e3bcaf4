"""A package or folder imports only from those before it in LAYERS. Public modules import only public names,
and `_platform`.
"""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.sparse import csgraph, lil_array

SOURCE = Path(__file__).parents[1] / "src"
FRONTEND = "values state running machine admission boundary foreign numeric data_model natives syntax "
FRONTEND += "tangents calculus rules solvers entry"
LAYERS = [
    *(
        "_platform",
        "_diagnostics",
        "_findings",
        "_sparsity",
        "_protocols",
        "_declarations",
        "_portable",
        "_source",
        "_ir",
        "_optimize",
        "_autodiff",
    ),
    *("_watching", "_backend", "_intrinsics"),
    *(f"_library.{folder}" for folder in ("python", "numpy", "scipy", "pandas")),
    "_library",
    *(f"_frontend.{folder}" for folder in FRONTEND.split()),
    *("_frontend", "_runtime"),
    *(f"_general.{folder}" for folder in ("state", "running", "leaves", "formulas", "hooks")),
    *("_general", "_operators", "_cli"),
]
ENTRY_POINTS = ("__init__", "__main__")
LARGEST_CYCLE, LARGEST_FOLDER = 10, 12


def imported_names(text, package):
    """Yield (line, dotted name) for every import, those inside functions and `if TYPE_CHECKING` included."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def layer_of(parts):
    return next((name for name in (".".join(parts[:2]), *parts[:1]) if name in LAYERS), None)


def may_import(importer, name):
    root, *parts = name.split(".")
    if root != "tangential" or importer[0] in ENTRY_POINTS:
        return True
    if (layer := layer_of(importer)) is None:
        return parts[:1] in ([importer[0]], ["_platform"]) or not any(part.startswith("_") for part in parts)
    return layer_of(parts) in LAYERS[: LAYERS.index(layer) + 1]


def violations(path, text):
    importer = path.with_suffix("").parts[1:]
    names = imported_names(text, ".".join(path.parent.parts))
    return [f"{path}:{line} imports {name}" for line, name in names if not may_import(importer, name)]


@pytest.fixture(scope="module")
def texts():
    return {path.relative_to(SOURCE): path.read_text("utf-8") for path in sorted(SOURCE.glob("tangential/**/*.py"))}


def test_imports_follow_the_layers(texts):
    assert texts
    assert [each for path, text in texts.items() for each in violations(path, text)] == []


def test_every_private_package_and_folder_has_a_layer():
    private = {path.stem for path in SOURCE.glob("tangential/_*")}
    private |= {f"_frontend.{path.stem}" for path in SOURCE.glob("tangential/_frontend/[a-z]*")}
    private |= {f"_general.{path.name}" for path in SOURCE.glob("tangential/_general/[a-z]*/")}
    assert private - {*ENTRY_POINTS, "__pycache__"} <= set(LAYERS)


def test_cycles_are_small(texts):
    modules = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in texts]
    numbers, edges = {name: at for at, name in enumerate(modules)}, lil_array((len(modules), len(modules)))
    for at, (path, text) in enumerate(texts.items()):
        for _, name in imported_names(text, ".".join(path.parent.parts)):
            if (target := numbers.get(name, numbers.get(name.rpartition(".")[0]))) is not None:
                edges[at, target] = 1
    _, labels = csgraph.connected_components(edges.tocsr(), connection="strong")
    cycles = ([name for name, label in zip(modules, labels) if label == each] for each in set(labels))
    assert [cycle for cycle in cycles if len(cycle) > LARGEST_CYCLE] == []


def test_a_cycle_can_be_entered_at_any_file():
    script = """if True:
        import importlib, sys
        for name in sys.argv[1:]:
            folder = name.rpartition(".")[0]
            importlib.import_module(name)
            for loaded in [each for each in sys.modules if each.startswith(folder)]:
                del sys.modules[loaded]
    """
    paths = sorted(SOURCE.glob("tangential/_frontend/*/[a-z]*.py"))
    names = [".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in paths]
    subprocess.run([sys.executable, "-c", script, *names], check=True)


@pytest.mark.parametrize("folder", FRONTEND.split()[:-1])
def test_a_folder_of_the_frontend_is_small_and_states_its_job(folder):
    home = SOURCE / "tangential" / "_frontend" / folder
    assert len(list(home.glob("[a-z]*.py"))) <= LARGEST_FOLDER
    assert ast.get_docstring(ast.parse((home / "__init__.py").read_text("utf-8")))


@pytest.mark.parametrize(
    ("path", "text", "allowed"),
    [
        ("_backend/emit.py", "from tangential._ir import types", True),
        ("_backend/emit.py", "from . import memory", True),
        ("_backend/emit.py", "import numpy._core", True),
        ("_ir/types.py", "from tangential import _backend", False),
        ("_frontend/syntax/calls.py", "from tangential._frontend.machine import flow", True),
        ("_frontend/machine/flow.py", "from tangential._frontend.syntax import calls", False),
        ("_frontend/machine/flow.py", "import tangential._frontend as frontend", False),
        ("_library/numpy/axes.py", "from tangential._frontend.values import stand_ins", False),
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
