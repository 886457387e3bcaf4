"""Models from many fields, written as their users would write them, against CPython and central differences."""

import importlib
from pathlib import Path

import pytest

from support.cpython import assert_gradient_agrees

MODELS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchmarks" / "models").glob("[a-z]*.py"))


@pytest.mark.parametrize("name", MODELS)
def test_model_differentiates_unchanged(name):
    model = importlib.import_module(f"models.{name}")
    assert_gradient_agrees(model.objective, *model.arguments(), step=1e-6, tolerance=1e-5)
