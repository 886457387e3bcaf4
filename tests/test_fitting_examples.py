import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, folder):
    result = subprocess.run([sys.executable, EXAMPLES / name], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_the_rotation_is_orthogonal_and_agrees_with_scipy(tmp_path):
    from_truth, from_scipy, from_orthogonal = map(float, re.findall(r": (\S+)", run("rotation.py", tmp_path).stdout))
    assert from_truth < 0.02 and from_scipy < 1e-10 and from_orthogonal < 1e-12


def test_the_calibration_finds_the_truth(tmp_path):
    rows = re.findall(r"([\d.]+) +([\d.]+)$", run("calibration.py", tmp_path).stdout, re.MULTILINE)
    assert [float(fit) for fit, _ in rows] == pytest.approx([22.0, 1.1, 2.4, 190.0], rel=0.02)


def test_the_digits_reach_97_percent(tmp_path):
    for package in ("matplotlib", "sklearn", "tqdm"):
        pytest.importorskip(package)
    result = run("digits.py", tmp_path)
    assert float(re.search(r"([\d.]+)%", result.stdout)[1]) >= 97
    assert "12/12" in result.stderr
    assert (tmp_path / "build" / "digits.png").read_bytes().startswith(b"\x89PNG")
