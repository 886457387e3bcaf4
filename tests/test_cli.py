import re
import subprocess
import sys
import textwrap

HEADING = re.compile(r"^(\S+):(\d+):(\d+): (error|warning)\[([a-z-]+)\]: \S", re.MULTILINE)

GOOD = """\
    import tangential as tg

    @tg.differentiable
    def square(x: float) -> float:
        print("the function ran")
        return x * x
"""


def run(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), "utf-8")
    command = [sys.executable, "-m", "tangential", "check", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    return result


def test_a_good_file_passes_without_running_its_functions(tmp_path):
    result = run(tmp_path, {"model.py": GOOD}, "model.py")
    assert (result.returncode, result.stdout) == (0, "")
    assert "imports 1 file" in result.stderr
    assert "0 errors and 0 warnings in 1 declaration" in result.stderr


def test_one_run_reports_every_error(tmp_path):
    model = """\
        from dataclasses import dataclass
        import tangential as tg

        @tg.differentiable(wrt="y")
        def misnamed(x: float) -> float:
            return x

        @tg.differentiable
        def truncated(θ: float) -> float:
            return θ * int(θ)

        @dataclass
        class Ball:
            speed: float

            @tg.differentiable
            def steps(self) -> float:
                return 0.5 * int(self.speed)
    """
    result = run(tmp_path, {"model.py": model}, "model.py")
    found = HEADING.findall(result.stdout)
    assert result.returncode == 1
    assert [each[:4] for each in found if each[3] == "error"] == [
        ("model.py", "4", "2", "error"),
        ("model.py", "10", "16", "error"),
        ("model.py", "18", "22", "error"),
    ]
    assert found[0][4] == "unknown-parameter"


def test_a_warning_alone_passes(tmp_path):
    result = run(tmp_path, {"model.py": GOOD.replace("x * x", "1.0")}, "model.py")
    assert result.returncode == 0
    assert [each[3] for each in HEADING.findall(result.stdout)] == ["warning"]


def test_folders_packages_and_awkward_names(tmp_path):
    files = {
        "package/__init__.py": "",
        "package/a.py": "from .b import square",
        "package/b.py": GOOD,
        "scripts/my-model.py": GOOD,
        "scripts/math.py": GOOD,
        ".hidden/broken.py": "raise ValueError",
    }
    result = run(tmp_path, files, ".")
    assert result.returncode == 0
    assert "in 3 declarations" in result.stderr


def test_a_failed_import_is_an_error_and_the_rest_is_checked(tmp_path):
    files = {"a.py": "x = 1\nimport missing_module\n", "b.py": "\n\ndef (", "c.py": "raise SystemExit", "d.py": GOOD}
    result = run(tmp_path, files, *files)
    assert result.returncode == 1
    found = [(path, line, code) for path, line, _, _, code in HEADING.findall(result.stdout)]
    assert found == [("a.py", "2", "import-failed"), ("b.py", "3", "import-failed"), ("c.py", "1", "import-failed")]
    assert "in 1 declaration" in result.stderr


def test_usage(tmp_path):
    assert "imports the files" in " ".join(run(tmp_path, {}, "--help").stdout.split())
    missing = run(tmp_path, {}, "absent.py")
    assert (missing.returncode, "absent.py" in missing.stderr) == (2, True)


def test_members_rules_and_transposes(tmp_path):
    model = """\
        import math
        from collections.abc import Callable
        import numpy as np
        import tangential as tg

        class Plain:
            @tg.differentiable
            def __init__(self, a: float):
                self.a, self.b = a, a * int(a)
                self.weights = np.ones(3)

            @tg.differentiable(wrt="x")
            def __call__(self, x: float, link: Callable[[float], float]) -> float:
                return link(x) * self.weights[0]

        @tg.differentiable
        def corner(a: np.ndarray, scale) -> float:
            return a[0, 1] * int(scale)

        @tg.derivative(of=math.erf)
        def rule(x):
            return tg.ValueWithPullback(math.erf(x), lambda t: t * t)

        def blur(signal, width):
            return np.convolve(signal, np.ones(width))

        @tg.transpose(of=blur, wrt=0)
        def transposed(width: int, t: tg.Vector) -> tg.Vector:
            return np.correlate(t, np.ones(width))
    """
    found = HEADING.findall(run(tmp_path, {"model.py": model}, "model.py").stdout)
    expected = [("9", "integer-conversion"), ("18", "integer-conversion"), ("22", "nonlinear-map")]
    assert [(line, code) for _, line, _, _, code in found] == expected
