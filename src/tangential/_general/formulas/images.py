"""The resampling and the rank filters of `scipy.ndimage`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, follows, lost, plainly, verified, writes

_MODES = "nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant"


def _sampled(output: Any, image: Any, places: Any, order: int, mode: int, fill: Any, padding: int) -> Any:
    values = scipy.ndimage.map_coordinates(image, places + padding, None, order, _MODES[mode], fill, False)
    return output, verified(output, values.reshape(output.shape))


def _indices(output: Any) -> Any:
    return np.indices(output.shape, float).reshape(output.ndim, -1)


@writes("scipy.ndimage._nd_image: zoom_shift")
def zoomed(after: Any, image: Any, zoom: Any, shift: Any, output: Any, *settings: Any) -> Any:
    *sampling, is_by_cells = settings
    centre = 0.5 * is_by_cells
    places = _indices(output) + (0.0 if shift is None else shift[:, None]) + centre
    return _sampled(after[3], image, places * (1.0 if zoom is None else zoom[:, None]) - centre, *sampling)


@writes("scipy.ndimage._nd_image: geometric_transform")
def transformed(after: Any, image: Any, mapping: Any, places: Any, matrix: Any, offset: Any, *rest: Any) -> Any:
    output, *sampling, _, _ = rest
    if matrix is None:
        return after[5], lost("`geometric_transform`", image, sampling)
    return _sampled(after[5], image, matrix @ _indices(output) + offset[:, None], *sampling)


@plainly
def _chosen(name: str, numbers: Any, shape: Any, settings: Any, keywords: Any) -> Any:
    """The place of each number that the filter takes, from the same filter on their ranks. The fill comes last."""
    order = np.argsort(numbers)
    ranks = np.argsort(order).astype(float)
    found = getattr(scipy.ndimage, name)(ranks[:-1].reshape(shape), *settings, cval=ranks[-1], **keywords)
    return order[found.astype(int)]


def _by_ranks(name: str) -> None:
    @follows(f"scipy.ndimage: {name}")
    def selected(result: Any, /, input: Any, *settings: Any, cval: Any = 0.0, **keywords: Any) -> Any:
        if len(settings) > 2 or "output" in keywords:
            return lost(f"this form of `{name}`", input, settings, cval, keywords)
        numbers = np.append(np.asarray(input), cval)
        return verified(result, numbers[_chosen(name, constant(numbers), np.shape(input), settings, keywords)])


for _name in ("median", "rank", "percentile", "minimum", "maximum"):
    _by_ranks(f"{_name}_filter")
for _name in ("minimum", "maximum"):
    _by_ranks(f"{_name}_filter1d")
