"""Finds where a linear map may have entries, from a number of sweeps that grows as the logarithm of its width.

Each row has candidates, which are blocks of columns. At each level the blocks are halved, and dealt at random into
buckets. One sweep for each bucket rules out, in every row that it leaves at zero, the candidates that lie in it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tangential._findings import PATH_MODULUS

Sweep = Callable[[np.ndarray], np.ndarray]
_FEWEST_BUCKETS = 16
_BUCKETS_FOR_AN_ENTRY = 3  # with fewer, false candidates multiply faster than they are ruled out


class Pattern(NamedTuple):
    """The places of the entries, sorted by rows and then columns. The rows in `dense` are left out."""

    rows: np.ndarray
    columns: np.ndarray
    dense: np.ndarray


class TooDense(Exception):
    """The map needs more sweeps than were allowed."""


def weights(count: int, seed: int = 0) -> np.ndarray:
    """Whole numbers with no pattern, which can seed a count of paths."""
    return np.random.default_rng(seed).integers(PATH_MODULUS // 2, PATH_MODULUS, count).astype(float)


def candidates(sweep: Sweep, seed: np.ndarray, height: int, has_rows: bool, most: float) -> Pattern:
    """Every entry, and a few places more. With `has_rows`, rows that cost less one at a time are set aside."""
    width, numbers = len(seed), np.random.default_rng(0)
    rows, blocks = np.arange(height if width else 0), np.zeros(height if width else 0, int)
    is_dense, buckets = np.zeros(height, bool), _FEWEST_BUCKETS
    shift = max(width - 1, 0).bit_length()
    while shift:
        shift -= 1
        count = ((width - 1) >> shift) + 1
        rows, blocks = np.repeat(rows, 2), (2 * blocks[:, None] + (0, 1)).ravel()
        rows, blocks = rows[blocks < count], blocks[blocks < count]
        if shift and 2 * count <= buckets:
            continue
        while True:
            bucket_of = numbers.permutation(count) % buckets
            of_columns = bucket_of[np.arange(width) >> shift]
            is_hit = np.array([sweep(seed * (of_columns == each)) != 0 for each in range(min(buckets, count))])
            is_crowded = (_BUCKETS_FOR_AN_ENTRY * is_hit.sum(0) > buckets) & ~is_dense & (count > buckets)
            if has_rows and np.count_nonzero(is_crowded | is_dense) <= buckets // _BUCKETS_FOR_AN_ENTRY:
                is_dense, is_crowded = is_dense | is_crowded, is_crowded & False
            is_kept = is_hit[bucket_of[blocks], rows] & ~is_dense[rows]
            rows, blocks = rows[is_kept], blocks[is_kept]
            if not is_crowded.any():
                break
            if (buckets := 2 * buckets) > _BUCKETS_FOR_AN_ENTRY * most:
                raise TooDense
    return Pattern(rows, blocks, np.flatnonzero(is_dense))
