"""Jacobians of a right-hand side, and the linear systems that implicit steps solve with them.

The unknowns are ordered so that the nonzeros lie near the diagonal, and each row and column is stored from its first
nonzero on: the envelope, which elimination does not leave. There is no pivoting, since the factors only guide an
iteration, and a shorter step makes the diagonal dominate.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, hidden, is_known, put
from tangential._library.scipy.integrate_adaptive.tables import Table, finite, part, zeros

_LARGEST_DENSE = 8


class Envelope(NamedTuple):
    """`order` lists the unknowns, and `starts` where each row's entries begin. Both are None if it is dense.

    A matrix is a vector: the diagonal, the rows of the lower part, and then the columns of the upper part.
    """

    size: int
    order: Array
    starts: Array

    def unknown(self, i: int) -> int:
        return i if self.order is None else at(self.order, i)

    def start(self, i: int) -> int:
        return i * (i - 1) // 2 if self.starts is None else at(self.starts, i)

    def first(self, i: int) -> int:
        return 0 if self.starts is None else i - (self.start(i + 1) - self.start(i))

    def lower(self, i: int) -> int:
        """The place of the entry (i, j) is this plus j."""
        return self.size + self.start(i + 1) - i

    def upper(self, j: int) -> int:
        """The place of the entry (i, j) is this plus i."""
        return self.lower(j) + self.start(self.size)

    @property
    def length(self) -> int:
        return self.size + 2 * self.start(self.size)


def factor(envelope: Envelope, matrix: Array, shifts: Array, factors: Array) -> None:
    """Of `shift - matrix`, with a column for each shift. The diagonal holds the reciprocals of the pivots."""
    lanes = len(shifts)
    for i in range(hidden(envelope.size)):
        first, row, column = envelope.first(i), envelope.lower(i), envelope.upper(i)
        for lane in range(hidden(lanes)):
            pivot = at(shifts, lane) - at(matrix, i)
            for j in range(first, i):
                other_row, other_column = envelope.lower(j), envelope.upper(j)
                below, above = np.complex128(-at(matrix, row + j)), np.complex128(-at(matrix, column + j))
                for k in range(max(first, envelope.first(j)), j):
                    below -= at(factors, row + k, lane) * at(factors, other_column + k, lane)
                    above -= at(factors, other_row + k, lane) * at(factors, column + k, lane)
                below *= at(factors, j, lane)
                put(factors, below, row + j, lane)
                put(factors, above, column + j, lane)
                pivot -= below * above
            put(factors, 1 / pivot, i, lane)


def solve(envelope: Envelope, factors: Array, x: Array, lanes: int) -> None:
    """In place, for the first few columns of `x`, whose rows are in the envelope's order."""
    size = hidden(envelope.size)
    for i in range(size):
        row = envelope.lower(i)
        for j in range(envelope.first(i), i):
            for lane in range(hidden(lanes)):
                put(x, at(x, i, lane) - at(factors, row + j, lane) * at(x, j, lane), i, lane)
    for done in range(size):
        j = size - 1 - done
        column = envelope.upper(j)
        for lane in range(hidden(lanes)):
            put(x, at(x, j, lane) * at(factors, j, lane), j, lane)
        for i in range(envelope.first(j), j):
            for lane in range(hidden(lanes)):
                put(x, at(x, i, lane) - at(factors, column + i, lane) * at(x, j, lane), i, lane)


def _narrow_order(size: int, links: Array) -> Array:
    """Cuthill and McKee's, reversed: breadth first, from an unknown that a first search found to be far out."""
    ends, neighbours = zeros(size + 1, dtype=int), zeros(2 * len(links), dtype=int)
    for link in links:
        for i in link:
            ends[i] += 1
    for i in range(size):
        ends[i + 1] += ends[i]
    for link in links:
        for side in range(2):
            ends[link[side]] -= 1
            neighbours[ends[link[side]]] = link[1 - side]
    roots, order = np.arange(size), zeros(size, dtype=int)
    for _ in range(hidden(2)):
        is_seen, found, visited = zeros(size, dtype=bool), 0, 0
        for root in roots:
            if not is_seen[root]:
                is_seen[root], order[found], found = True, root, found + 1
            while visited < found:
                for k in range(ends[order[visited]], ends[order[visited] + 1]):
                    if not is_seen[i := neighbours[k]]:
                        is_seen[i], order[found], found = True, i, found + 1
                visited += 1
        roots[:] = order[::-1]
    return roots


class Jacobians:
    """Those of one solve, which a replay needs again. Each is known by the places of its layout and of its numbers.

    The layout starts as a diagonal, and widens whenever a product shows that it misses something.
    """

    def __init__(self, size: int, keeps: bool) -> None:
        self.size, self.keeps, self.is_dense = size, keeps, is_known(size) and size <= _LARGEST_DENSE
        self.layouts, self.numbers, self.links = Table(2 * size + 1, int), Table(1), Table(2, int)
        part(self.layouts.add(), 0, size)[:] = np.arange(size)

    def envelope(self, layout: int) -> Envelope:
        if self.is_dense:
            return Envelope(self.size, None, None)
        return Envelope(self.size, self.layouts[layout], part(self.layouts[layout], self.size, self.size + 1))

    def matrix(self, place: int) -> Array:
        return part(self.numbers.buffer, place, len(self.numbers) - place)

    def add(self, product: Callable[[Array], Array]) -> tuple[int, int]:
        """`product(direction)` multiplies by the Jacobian."""
        place = len(self.numbers) if self.keeps else 0
        for attempt in range(1 if self.is_dense else hidden(2)):
            envelope = self.envelope(len(self.layouts) - 1)
            self.numbers.resize(place + envelope.length)
            if self._fill(envelope, self.matrix(place), product) or attempt:
                break
            self._widen(product)
        return len(self.layouts) - 1, place

    def _fill(self, envelope: Envelope, matrix: Array, product: Callable[[Array], Array]) -> bool:
        """One product serves columns that are too far apart to share a row. A last one tests the result."""
        size, width = self.size, 0
        for i in range(hidden(size)):
            width = max(width, i - envelope.first(i))
        colours, direction = min(2 * width + 1, size), np.zeros(size)
        results = zeros(colours + 1, size)
        for colour in range(hidden(colours + (not self.is_dense))):
            for i in range(hidden(size)):
                entry = 1.5 + np.sin(i) if colour == colours else float(i % colours == colour)
                put(direction, entry, envelope.unknown(i))
            found = product(direction)
            for i in range(hidden(size)):
                put(results, finite(at(found, envelope.unknown(i))), colour, i)
        missed, sizes = results[colours], zeros(size)

        def enter(place: int, row: int, column: int) -> None:
            put(matrix, at(results, column % colours, row), place)
            if not self.is_dense:
                term = at(matrix, place) * at(direction, envelope.unknown(column))
                missed[row], sizes[row] = missed[row] - term, sizes[row] + abs(term)

        for i in range(hidden(size)):
            enter(i, i, i)
            for j in range(envelope.first(i), i):
                enter(envelope.lower(i) + j, i, j)
                enter(envelope.upper(i) + j, j, i)
        return self.is_dense or bool(np.all(np.abs(missed) <= 1e-6 * sizes))

    def _widen(self, product: Callable[[Array], Array]) -> None:
        """Finds the nonzeros column by column. Those found before stay, as an entry may be zero for a while."""
        size, direction = self.size, np.zeros(self.size)
        for j in range(hidden(size)):
            put(direction, 1.0, j)
            column = product(direction)
            put(direction, 0.0, j)
            for i in range(hidden(size)):
                if i != j and at(column, i) != 0:
                    self.links.add(i, j)
        links, layout = self.links.rows(), self.layouts.add()
        order, rank, widths = _narrow_order(size, links), zeros(size, dtype=int), zeros(size, dtype=int)
        for i in range(hidden(size)):
            layout[i], rank[order[i]] = order[i], i
        for link in links:
            i, j = rank[link[0]], rank[link[1]]
            widths[max(i, j)] = max(widths[max(i, j)], abs(i - j))
        for i in range(hidden(size)):
            layout[size + i + 1] = layout[size + i] + widths[i]
