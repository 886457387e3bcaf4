"""Random programs whose objects meet at joins, against CPython and central differences."""

import contextlib
import runpy
from unittest import mock

import numpy as np
import pytest

import tangential as tg
from support.random_objects import generate
from tangential._autodiff import tapes
from tangential._operators.operators import request
from tangential._runtime.specializations import Versions


def numbers_in(box, seen):
    """What a chain of boxes holds, and where it meets itself."""
    if box is None or id(box) in seen:
        return [seen.get(id(box), -1)]
    seen[id(box)] = len(seen)
    return [box.value, *box.vector, *numbers_in(box.link, seen)]


def loaded(text, folder):
    path = folder / "program.py"
    path.write_text(text)
    return runpy.run_path(str(path))


@pytest.mark.parametrize("seed", range(9))
def test_random_objects_in_a_call_that_raises(seed, tmp_path):
    space = loaded(generate(seed, burns=True), tmp_path)

    def state_after(function, fuel):
        x, box, items, count = space["arguments"]()
        space["FUEL"][0], linked = fuel, box.link
        with contextlib.suppress(ValueError):
            function(x, box, items, count)
        seen = {}
        return [*space["FUEL"], *x, *numbers_in(box, seen), *numbers_in(linked, seen), *items]

    for fuel in range(1, 40):
        assert state_after(tg.gradient(space["program"]), fuel) == pytest.approx(state_after(space["program"], fuel))


def check_checkpoints(seed, folder):
    """Every loop is checkpointed, however short."""
    space = loaded(generate(seed), folder)

    def outcome(thrift):
        x, box, items, _ = given = space["arguments"]()
        found = Versions(request("value_with_gradient"), False, thrift=thrift).call(space["program"], given, {})
        return [found[0], *found[1], *x, *numbers_in(box, {}), *items]

    with mock.patch.object(tapes, "_FEW_TURNS", 0):
        assert outcome(1 + seed % 2) == pytest.approx(outcome(0), 1e-12)


@pytest.mark.parametrize("seed", range(25, 33))
def test_random_objects_with_checkpoints(seed, tmp_path):
    check_checkpoints(seed, tmp_path)


@pytest.mark.parametrize("seed", range(25))
def test_random_objects(seed, tmp_path):
    space = loaded(generate(seed), tmp_path)
    program, arguments = space["program"], space["arguments"]
    ours, theirs = arguments(), arguments()
    value, gradient = tg.value_with_gradient(program)(*ours)
    assert value == pytest.approx(program(*theirs))
    found, expected = ([*x, *numbers_in(box, {}), *items] for x, box, items, _ in (ours, theirs))
    assert found == pytest.approx(expected)
    step = 1e-6 * np.array([0.3, -0.8, 0.5, 0.7])
    ahead, behind = (program(arguments()[0] + sign * step, *arguments()[1:]) for sign in (1, -1))
    assert gradient @ step == pytest.approx((ahead - behind) / 2, abs=1e-11)
