"""Groups of columns that share no row, so that one sweep gives the entries of all the columns in a group."""

from __future__ import annotations

import itertools

import numpy as np

from tangential._findings import PATH_MODULUS
from tangential._sparsity.detection import Pattern, Sweep, weights


def _colours(pattern: Pattern, height: int, width: int) -> np.ndarray:
    """Each column takes the first colour that none of its rows has. One with no entry has none."""
    order = np.argsort(pattern.columns, kind="stable")
    ends, rows = np.searchsorted(pattern.columns[order], np.arange(width + 1)).tolist(), pattern.rows[order].tolist()
    taken, colours = [0] * height, []  # a bit for each colour
    for start, end in itertools.pairwise(ends):
        own, used = rows[start:end], 0
        for row in own:
            used |= taken[row]
        free = ~used & (used + 1)
        for row in own:
            taken[row] |= free
        colours.append(free.bit_length() - 1 if own else -1)
    return np.array(colours, np.int32)


class Colouring:
    """`signature` is what counting paths gave when the pattern was found, if it was found in that way."""

    def __init__(self, pattern: Pattern, shape: tuple[int, int], signature: np.ndarray | None = None) -> None:
        self.pattern, self.shape, self.signature = pattern, shape, signature
        self.colours = _colours(pattern, *shape)
        self.count = int(self.colours.max(initial=-1)) + 1
        self.probes = weights(2 * shape[1], 1).reshape(2, -1)
        self._places = self.colours[pattern.columns].astype(np.intp) * shape[0] + pattern.rows
        index = np.int32 if max(len(pattern.rows), *shape) < 2**31 else np.int64
        self.indices = pattern.columns.astype(index)
        self.pointers = np.searchsorted(pattern.rows, np.arange(shape[0] + 1)).astype(index)

    def entries(self, sweep: Sweep, dtype: np.dtype | type = float) -> np.ndarray:
        compressed = np.empty((self.count, self.shape[0]), dtype)
        for colour in range(self.count):
            compressed[colour] = sweep(self.colours == colour)
        return compressed.ravel().take(self._places)

    def fits(self, count_paths: Sweep, signature: np.ndarray) -> bool:
        """Whether the map has just this pattern. Other branches may have given it other numbers of paths."""
        if self.signature is None or signature.shape != self.signature.shape:
            return False
        if np.array_equal(signature, self.signature):
            return True
        rows, columns, dense = self.pattern
        counts, explained = self.entries(count_paths, np.int64), np.zeros(signature.shape, np.int64)
        for total, probe in zip(explained, self.probes.astype(np.int64), strict=True):
            np.add.at(total, rows, counts * probe[columns] % PATH_MODULUS)
        explained[:, dense] = self.signature[:, dense]
        return bool(counts.all() and not np.any((explained - signature) % PATH_MODULUS))
