"""The optimizers that docs/types.md shows are right, and a type checker accepts the page."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.structures import flat, random_tangent

ROOT = Path(__file__).parents[2]
CODE = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/types.md").read_text("utf-8"), re.DOTALL))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    script = tmp_path_factory.mktemp("manual") / "page.py"
    script.write_text(CODE, "utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize("name", ["Adam", "AdaMax"])
def test_the_optimizers_match_numpy(name, page):
    rng = np.random.default_rng(0)
    model = page["Polynomials"]([rng.normal(size=shape) for shape in [(3,), (2, 4), (), (1, 2, 3)]], 0.5)
    optimizer = page[name](model, rate=0.01)
    x, m, v, u = flat(model), 0.0, 0.0, 0.0
    for t in range(1, 26):
        gradient = random_tangent(rng, model)
        optimizer.update(model, gradient)
        g = flat(gradient)
        m, v, u = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2, np.maximum(0.999 * u, abs(g))
        scale = np.sqrt(1 - 0.999**t) / (np.sqrt(v) + 1e-8) if name == "Adam" else 1 / (u + 1e-8)
        x = x - 0.01 / (1 - 0.9**t) * m * scale
    np.testing.assert_allclose(flat(model), x, rtol=1e-12)


def test_mypy_accepts_the_page_and_sees_the_types(tmp_path):
    pytest.importorskip("mypy")
    mistakes = "wrong: str = model.temperature\nalso_wrong: str = tg.moved(model, along=step)\n"
    (tmp_path / "page.py").write_text(CODE + mistakes, "utf-8")
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT / 'src'}\ncheck_untyped_defs = True\nfollow_imports = silent\n"
        "[mypy-scipy.*,llvmlite.*,tqdm.*,safetensors.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    run = subprocess.run([sys.executable, "-m", "mypy", "page.py"], cwd=tmp_path, capture_output=True, text=True)
    errors = re.findall(r"error: (.*)", run.stdout)
    assert [re.findall(r'expression has type "(\w+)"', error) for error in errors] == [["float"], ["Polynomials"]], (
        errors
    )
