"""The sparse matrix of a linear map. It depends on that map alone, and an earlier colouring only saves time."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from tangential._findings import PATH_MODULUS, Direction
from tangential._sparsity.colouring import Colouring
from tangential._sparsity.detection import Pattern, Sweep, candidates, weights


class Sweeps(Protocol):
    """A linear map between vectors, which may give None for its structure."""

    shape: tuple[int, int]
    dtype: np.dtype
    mode: str  # "forward", "reverse" or "both"

    def __call__(self, direction: Direction, vector: np.ndarray) -> Any: ...


def assemble(
    sweeps: Sweeps, is_symmetric: bool = False, earlier: Colouring | None = None
) -> tuple[sparse.csr_array, Colouring | None]:
    """With the colouring, if a later call can check that."""
    push, pull, count_paths = (functools.partial(sweeps, direction) for direction in Direction)
    if sweeps.mode == "reverse":
        matrix = by_numbers(pull, pull if is_symmetric else None, sweeps.shape[::-1], sweeps.dtype)
        return matrix.T.tocsr(), None
    by_rows = push if is_symmetric else pull if sweeps.mode == "both" else None
    if earlier and (earlier.shape != sweeps.shape or (by_rows is None and len(earlier.pattern.dense))):
        earlier = None
    signature = np.empty((2, sweeps.shape[0]), np.int64)
    for row, probe in enumerate(earlier.probes if earlier else weights(2 * sweeps.shape[1], 1).reshape(2, -1)):
        if (counts := count_paths(probe)) is None:
            return by_numbers(push, by_rows, sweeps.shape, sweeps.dtype), None
        signature[row] = counts
    if earlier is None or not earlier.fits(count_paths, signature):
        places = candidates(count_paths, np.ones(sweeps.shape[1]), sweeps.shape[0], by_rows is not None, math.inf)
        is_entry = Colouring(places, sweeps.shape).entries(count_paths) != 0
        earlier = Colouring(
            Pattern(places.rows[is_entry], places.columns[is_entry], places.dense), sweeps.shape, signature
        )
    return _read(earlier, push, by_rows, sweeps.dtype), earlier


def by_numbers(
    push: Sweep, by_rows: Sweep | None, shape: Any, dtype: np.dtype, most: float = math.inf
) -> sparse.csr_array:
    """Without the structure, only the entries that are not zero here can be found, so each call finds them anew.

    Raises `TooDense` if many rows have more than `most` entries.
    """
    places = candidates(push, weights(shape[1]) / PATH_MODULUS, shape[0], by_rows is not None, most)
    matrix = _read(Colouring(places, shape), push, by_rows, dtype)
    matrix.eliminate_zeros()
    return matrix


def _read(colouring: Colouring, push: Sweep, by_rows: Any, dtype: np.dtype) -> sparse.csr_array:
    entries, indices, pointers = colouring.entries(push, dtype), colouring.indices.copy(), colouring.pointers.copy()
    if len(dense := colouring.pattern.dense):
        lines = [np.array(by_rows(np.arange(colouring.shape[0]) == row)) for row in dense]
        columns = [np.flatnonzero(line) for line in lines]
        places = np.repeat(pointers[dense], counts := list(map(len, columns)))
        entries = np.insert(entries, places, np.concatenate([line[at] for line, at in zip(lines, columns)]))
        indices = np.insert(indices, places, np.concatenate(columns))
        pointers = np.add(pointers, np.searchsorted(np.repeat(dense, counts), np.arange(len(pointers))))
    return sparse.csr_array((entries, indices, pointers), colouring.shape)


def in_blocks(matrix: sparse.csr_array, counts: Sequence[int], is_symmetric: bool) -> tuple[Any, ...]:
    """Cut into so many columns each, and into such rows too if it is symmetric."""
    parts = list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(counts, initial=0))))
    if is_symmetric:
        return tuple(tuple(matrix[rows, columns] for columns in parts) for rows in parts)
    return tuple(matrix[:, columns] for columns in parts)
