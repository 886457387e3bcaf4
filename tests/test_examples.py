import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from support.numeric import curvatures

EXAMPLE = Path(__file__).parents[1] / "examples" / "predator_prey.py"


def optimum_by_scipy(pelts, start):
    """The parameters with the sum of squares, then the standard errors, from SciPy and finite differences."""

    def errors(log_parameters):
        a, b, c, d = np.exp(log_parameters[:4])
        log_rates = lambda _, logs: [a - b * np.exp(logs[1]), d * np.exp(logs[0]) - c]
        years = np.arange(len(pelts))
        solution = solve_ivp(log_rates, (0, years[-1]), log_parameters[4:], "DOP853", years, rtol=1e-11, atol=1e-11)
        return (solution.y.T - np.log(pelts)).ravel()

    fit = least_squares(errors, np.log(start), ftol=1e-12)
    hessian = curvatures(lambda point: np.sum(errors(point) ** 2), fit.x)
    variance = 2 * fit.cost / (pelts.size - 6)
    return [*np.exp(fit.x), 2 * fit.cost], np.exp(fit.x) * np.sqrt(np.diag(2 * variance * np.linalg.inv(hessian)))


def test_predator_prey_reaches_the_optimum(tmp_path):
    pytest.importorskip("matplotlib")
    run = subprocess.run([sys.executable, EXAMPLE, "fit.png"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

    example = runpy.run_path(str(EXAMPLE))
    expected, errors = optimum_by_scipy(example["PELTS"], list(example["START"].values()))
    printed = [float(number) for number in re.findall(r"= ([\d.]+)", run.stdout)]
    assert printed == pytest.approx(expected, rel=3e-4)  # four digits are printed
    assert printed[-1] == 2.0187
    assert [float(number) for number in re.findall(r"\+/- ([\d.]+)", run.stdout)] == pytest.approx(errors, rel=0.05)
