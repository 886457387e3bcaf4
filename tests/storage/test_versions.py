"""The files in `tests/data` were written by the release of each version. Never write them again."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tangential as tg
from support.stored import Level, assorted
from support.structures import flat, network
from tangential import optimizers

DATA = Path(__file__).parents[1] / "data"


def test_a_model_and_its_optimizer_in_version_1():
    """The file holds `network()`, and Adam with a rate of 0.25 after one step along ones."""
    vector, unflatten = tg.flatten(network())
    like = {"model": unflatten(0 * vector), "optimizer": optimizers.Adam(network())}
    loaded = tg.load(DATA / "version_1.safetensors", like=like)
    assert_array_equal(flat(loaded["model"]), flat(network()))
    assert (loaded["optimizer"].step, loaded["optimizer"].learning_rate) == (1, 0.25)
    assert flat(loaded["optimizer"].first_moments) == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["version_1_assorted", "version_2"])
def test_what_every_version_holds(name):
    loaded, saved = tg.load(DATA / f"{name}.safetensors", like=assorted(0)), assorted(1)
    for field in ("weight", "row", "wave", "count"):
        assert_array_equal(getattr(loaded, field), getattr(saved, field), strict=True)
    assert np.shares_memory(loaded.row, loaded.weight) and loaded.level is Level.HIGH
    assert loaded.rng.random() == saved.rng.random()
    assert loaded.masked.data.tolist() == [1.0, 2.0]
    assert loaded.operator(1.0) == 2.0


@pytest.mark.parametrize(("name", "step"), [("version_1_assorted", 0), ("version_2", 1)])
def test_what_version_1_left_out_comes_from_the_pattern(name, step):
    loaded, expected = tg.load(DATA / f"{name}.safetensors", like=assorted(0)), assorted(step)
    for field in ("phase", "share", "day", "history", "labels"):
        assert repr(getattr(loaded, field)) == repr(getattr(expected, field))
    assert loaded.seen == expected.seen
    assert loaded.masked.mask.tolist() == expected.masked.mask.tolist()
    assert loaded.rng.spawn(1)[0].random() == expected.rng.spawn(1)[0].random()
    assert (loaded.legacy.rand(), loaded.python.random()) == (expected.legacy.rand(), expected.python.random())
    assert loaded.shift(1.0) == expected.shift(1.0)
