"""Every Python block in the README and the manual runs. A page's blocks run in order, as one script."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text("utf-8"))]


def script_of(markdown):
    """The page's code, with blank lines for its prose so that a traceback gives the page's line numbers."""
    script = ""
    for block in BLOCK.finditer(markdown):
        script += "\n" * (markdown.count("\n", 0, block.start(1)) - script.count("\n")) + textwrap.dedent(block[1])
    return script


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    code = script_of(page.read_text("utf-8"))
    for framework in re.findall(r"^(?:import|from) (jax|numba|torch)\b", code, re.MULTILINE):
        pytest.importorskip(framework)
    script = tmp_path / f"page_{page.stem}.py"  # a real file, because the compiler reads source
    script.write_text(code, "utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_blocks_keep_their_order_and_lines():
    markdown = "Title\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = a\n  ```\n"
    assert script_of(markdown) == "\n\na = 1\n\n\n\n\n\n\nb = a\n"


def test_the_files_that_the_architecture_names_exist():
    files = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*")]
    files += [path.as_posix() for path in ROOT.iterdir()]
    named = re.findall(r"`([\w/]+\.py|\w+/[\w/]+)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert named and [name for name in named if not any(file.endswith(f"/{name.strip('/')}") for file in files)] == []
