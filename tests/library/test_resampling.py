"""Resampling at the points where registration starts: on the grid."""

import numpy as np
import pytest
from scipy import ndimage

import tangential as tg

RAMP = np.add.outer(2.0 * np.arange(5), 3.0 * np.arange(5))


@pytest.mark.parametrize("tier", ["compiled", "general"])
def test_no_shift_has_the_slopes_of_the_pieces_inside(tier, monkeypatch):
    monkeypatch.setenv("TANGENTIAL_TIER", tier)
    slopes = tg.gradient(lambda step: ndimage.shift(RAMP, step, order=1).mean())(np.zeros(2))
    np.testing.assert_allclose(slopes, [-2.0, -3.0])


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant"])
def test_values_on_the_grid_and_between(mode):
    line, places = np.cos(np.arange(5.0)), np.arange(-24, 36)[None] / 2

    def resampled(line):
        return [ndimage.map_coordinates(line, places, None, order, mode, 0.3) for order in (0, 1, 2)]

    np.testing.assert_allclose(tg.compiled(resampled)(line), resampled(line), atol=1e-14)


@pytest.mark.parametrize("mode", ["nearest", "reflect", "mirror", "grid-wrap", "grid-constant"])
def test_at_no_shift_every_pixel_takes_the_same_side(mode):
    def shifted(step):
        return ndimage.shift(np.array([1.0, 4.0, 9.0, 16.0]), step, order=1, mode=mode)

    np.testing.assert_allclose(tg.jacobian(shifted)(0.0), (shifted(0.0) - shifted(-0.25)) / 0.25)
