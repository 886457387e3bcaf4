import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import tangential as tg

EXAMPLE = Path(__file__).parents[1] / "examples" / "predator_prey.py"


def optimum_by_scipy(pelts, start):
    """The parameters and their standard errors, from SciPy and finite differences."""

    def errors(log_parameters):
        a, b, c, d = np.exp(log_parameters[:4])
        log_rates = lambda _, logs: [a - b * np.exp(logs[1]), d * np.exp(logs[0]) - c]
        years = np.arange(len(pelts))
        solution = solve_ivp(log_rates, (0, years[-1]), log_parameters[4:], "DOP853", years, rtol=1e-11, atol=1e-11)
        return (solution.y.T - np.log(pelts)).ravel()

    fit = least_squares(errors, np.log(start), "3-point", ftol=1e-12)
    covariance = np.linalg.inv(fit.jac.T @ fit.jac) * 2 * fit.cost / (pelts.size - 6)
    return np.exp(fit.x), np.exp(fit.x) * np.sqrt(np.diag(covariance))


def test_predator_prey_reaches_the_optimum(tmp_path):
    pytest.importorskip("matplotlib")
    run = subprocess.run([sys.executable, EXAMPLE, "fit.png"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

    example = runpy.run_path(str(EXAMPLE))
    expected, errors = optimum_by_scipy(example["PELTS"], tg.flatten(example["Model"]())[0])
    printed = np.array(re.findall(r"^\S+ +([\d.]+) +([\d.]+)$", run.stdout, re.MULTILINE), float)
    assert printed[:, 0] == pytest.approx(expected, rel=3e-4)
    assert printed[:, 1] == pytest.approx(errors, rel=0.01)
    assert "sum of squares of 2.0187" in run.stdout


def test_the_beam_gets_stiffer_with_the_same_material(tmp_path):
    pytest.importorskip("matplotlib")
    command = [sys.executable, EXAMPLE.with_name("topology.py"), "beam.png", "--height", "10"]
    environment = {name: value for name, value in os.environ.items() if name != "TANGENTIAL_TIER"}
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment)
    assert (run.returncode, run.stderr) == (0, "")
    assert (tmp_path / "beam.png").read_bytes().startswith(b"\x89PNG")
    compliances, shares = np.array(re.findall(r"compliance +([\d.]+), material ([\d.]+)", run.stdout), float).T
    assert compliances[-1] < compliances[0] / 3
    assert shares == pytest.approx(0.5, abs=0.01)
