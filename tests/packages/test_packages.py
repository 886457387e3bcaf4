"""Objectives over published packages, against CPython and central differences. `make test-packages` runs them all."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

import tangential as tg

FOLDER = Path(__file__).parent / "programs"
QUICK = "control_lqr control_step fluids_tank scipy_distance scipy_rosen scipy_signal_filter scipy_stats_fit"
STEPS = 1e-5, 1e-7, 1e-9
NAMES = sorted(path.stem for path in FOLDER.glob("*.py")) if os.environ.get("TANGENTIAL_FULL_TABLE") else QUICK.split()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_is_right(name, monkeypatch):
    monkeypatch.delenv("TANGENTIAL_TIER")
    monkeypatch.syspath_prepend(FOLDER)
    program = importlib.import_module(name)
    value, gradient = tg.value_with_gradient(program.objective, wrt=0)(*program.arguments())
    point, unflatten = tg.flatten(program.arguments()[0])

    def plain(numbers):
        return float(program.objective(unflatten(numbers), *program.arguments()[1:]))

    assert value == pytest.approx(plain(point), 1e-8)
    direction = np.random.default_rng(0).normal(size=point.shape) * (np.abs(point) + 0.01 * np.abs(point).mean())
    terms = tg.flatten(gradient)[0] * direction
    slopes = [(plain(point + step * direction) - plain(point - step * direction)) / (2 * step) for step in STEPS]
    assert np.nanmin(np.abs(slopes - terms.sum())) <= 1e-5 * np.linalg.norm(terms)
