"""The limit of exact derivatives as their points close in from either side, by Richardson's extrapolation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

STEP = 4e-4  # of level 0; each level doubles it
_WINDOWS = range(3, 7)  # how many levels one estimate may use
_FINE, _FINEST, _COARSEST = -9, -17, 10
_ENOUGH, _USABLE = 1e-10, 1e-5

# The derivatives ahead of the point and behind it, as vectors. A side where there is none has the other's.
Sides = tuple[np.ndarray, np.ndarray]


class Limit(NamedTuple):
    """The mean of the limits from the two sides, half their difference, and the error of each element."""

    mean: np.ndarray
    half: np.ndarray
    errors: np.ndarray
    error: float  # the worst, relative to the size of its element


def _at_zero(rows: np.ndarray) -> np.ndarray:
    """Of the polynomial through the rows, each of which has twice the step of the one before."""
    steps = [2.0**level for level in range(len(rows))]
    weights = [math.prod(other / (other - step) for other in steps if other != step) for step in steps]
    return np.tensordot(weights, rows, 1)


def limit_of(levels: Sequence[Sides], centre: np.ndarray) -> Limit:
    """An infinite element of `centre`, the derivative at the point, is taken to have no limit."""
    rows = np.array(levels, np.float64)
    ahead, behind = estimate = _at_zero(rows)
    errors = np.max([np.abs(estimate - _at_zero(fewer)).max(0) for fewer in (rows[1:], rows[:-1])], 0)
    mean, counts = (ahead + behind) / 2, np.isfinite(errors) & ~(np.isinf(centre) & (errors > 1e-6 * np.abs(ahead)))
    sizes = np.where(counts, np.abs(rows).max((0, 1)), 0.0)
    # A limit of zero is measured against the centre, but rounding may have made that huge.
    distances = np.nan_to_num(np.abs(mean - centre), posinf=0.0)
    sizes += np.minimum(distances, sizes.max(initial=1.0)) * counts
    # An element may be nothing but noise, unless it is clearly not the centre's.
    sizes += 1e-3 * sizes.max(initial=0.0) * ~(np.abs(mean - centre) > 1e3 * errors) + 1e-300
    relative = np.where(counts, errors, 0.0) / sizes
    error = float(relative.max()) if counts.any() else math.inf
    return Limit(mean, (ahead - behind) / 2, np.where(counts, errors, math.inf), error)


def _flat(levels: Sequence[Sides]) -> np.ndarray:
    """The elements that are the same at all these points."""
    rows = np.array(levels, np.float64)
    return np.ptp(rows, (0, 1)) <= 1e-12 * np.abs(rows[0, 0])  # type: ignore[no-any-return]


def _may_have_cancelled(fine: Sequence[Sides], coarse: Sides) -> bool:
    """Whether some element is flat close by, and has another value on both sides further out."""
    near = np.asarray(fine[0][0], np.float64)
    return bool(np.any(_flat(fine) & np.all([np.abs(side - near) > 1e-6 * np.abs(side) for side in coarse], 0)))


def _has_cancelled(fine: Sequence[Sides], coarse: Limit) -> bool:
    """So close that `1 - cos(x)` is exactly zero, the derivatives agree with one another, and are all wrong."""
    distance = np.abs(coarse.mean - fine[0][0])
    is_clear = (distance > 1e-6 * np.abs(coarse.mean)) & (distance > 10 * (coarse.errors + np.abs(coarse.half)))
    return bool(np.any(_flat(fine) & is_clear))


def best_limit(sides_at: Callable[[int], Sides | None], centre: np.ndarray) -> tuple[range, Limit] | None:
    """And the levels that gave it. Small steps stay clear of kinks, and large ones of cancellation."""
    best: tuple[range, Limit] | None = None

    def improves(levels: range) -> bool:
        nonlocal best
        found: list[Any] = [sides_at(level) for level in levels]
        if any(sides is None for sides in found):
            return False
        limit = limit_of(found, centre)
        if best is not None:
            noise = 10 * (limit.errors + best[1].errors) + 1e-6 * np.nanmax(np.abs(limit.mean), initial=0.0)
            # The finest steps may lie inside a guard, or be too small to part repeated values.
            may_differ = levels[0] <= best[0][0] and (levels[0] != _FINEST or best[1].error > _USABLE)
            if not may_differ and np.any(np.abs(limit.mean - best[1].mean) > noise):
                return False
            if not limit.error < best[1].error or np.any(np.isnan(limit.mean) & np.isfinite(best[1].errors)):
                return False
            if levels[-1] < min(best[0][0], _FINE + _WINDOWS[0]) and _has_cancelled(found, best[1]):
                return False
        best = levels, limit
        return True

    def is_enough(error: float) -> bool:
        return best is not None and best[1].error <= error

    fine = range(_FINE, _FINE + _WINDOWS[0])
    close: list[Any] = [sides_at(level) for level in fine]
    further = None if any(sides is None for sides in close) else sides_at(0)
    if not (is_doubted := further is not None and _may_have_cancelled(close, further)):
        improves(fine)
    # The function's domain may end before the levels from 0 have a window.
    misses, first = 0, 0 if is_enough(_ENOUGH) or sides_at(_WINDOWS[0]) else -_WINDOWS[0]
    for top in range(first + _WINDOWS[0], _COARSEST + 2):
        if is_enough(_ENOUGH) or misses == 3:
            break
        gains = [improves(range(top - size, top)) for size in _WINDOWS if top - size >= first]
        misses = 0 if any(gains) else misses + 1
    if is_doubted and best and not _has_cancelled(close, best[1]):
        best = None if limit_of(close, centre).error <= _ENOUGH else best
    if is_doubted:
        improves(fine)
    if not is_enough(1e-7):
        improves(range(_FINEST, _FINEST + _WINDOWS[0]))
    return best


def differs(limit: Limit, centre: np.ndarray, across_kinks: bool) -> np.ndarray:
    """Which elements of `centre` are not the limit. At a kink it keeps its convention, unless `across_kinks`."""
    size = np.abs(limit.mean) + np.abs(limit.half)
    noise = 4 * limit.errors + 1e-9 * size
    distance, half = np.abs(limit.mean - centre), np.abs(limit.half)
    is_kink = half > noise + 1e-3 * distance
    is_one_side = np.abs(distance - half) <= noise
    is_wrong = (distance > noise) & (~is_kink | (across_kinks & ~is_one_side))
    return np.isfinite(limit.errors) & (is_wrong | ~np.isfinite(centre))  # type: ignore[no-any-return]
