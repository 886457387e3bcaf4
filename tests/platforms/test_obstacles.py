import os
import subprocess
import sys
import types

import pytest

from tangential import _platform


def obstacle(monkeypatch, machine="x86_64", name="cpython", **changes):
    system = {"platform": "linux", "maxsize": 2**63 - 1, "version": "3.13.1 (main) [GCC 14.2.0]"} | changes
    monkeypatch.setattr(
        _platform, "sys", types.SimpleNamespace(implementation=types.SimpleNamespace(name=name), **system)
    )
    monkeypatch.setattr(os, "uname", lambda: types.SimpleNamespace(machine=machine), raising=False)
    return _platform.obstacle()


@pytest.mark.parametrize(
    "system", [{}, {"machine": "aarch64"}, {"platform": "darwin", "machine": "arm64"}, {"platform": "win32"}]
)
def test_a_platform_that_is_served(system, monkeypatch):
    assert obstacle(monkeypatch, **system) == ""


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ({"name": "pypy"}, "on pypy"),
        ({"maxsize": 2**31 - 1}, "32-bit"),
        ({"platform": "emscripten"}, "on emscripten"),
        ({"machine": "s390x"}, "on s390x"),
        ({"version": "3.14.0 free-threading build (main)"}, "not free-threaded"),
        ({"platform": "win32", "version": "3.13.1 [MSC v.1942 64 bit (ARM64)]"}, "Install the x86-64 build"),
    ],
)
def test_any_other_is_told_why(system, cause, monkeypatch):
    assert cause in obstacle(monkeypatch, **system)


def test_the_import_stops_before_anything_else_can_fail():
    script = """if True:
        import sys
        sys.maxsize = 2**31 - 1
        try:
            import tangential
        except ImportError as error:
            print(error, "numpy" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith("Tangential does not run on a 32-bit Python. It runs on") and printed.endswith("False\n")
