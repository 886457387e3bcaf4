"""What an integral has left next to a singular end, from the panels that lead up to it.

Panels that halve towards an algebraic or logarithmic singularity have integrals that obey a linear recurrence. One
recurrence is fitted to the value and its derivatives together, so the tail is a fixed combination of the last panels,
and can be differentiated as such.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tangential._intrinsics import Array, at, hidden, primitive, put
from tangential._library.scipy.integrate_adaptive.kronrod import IS_FINAL, SIDE, START, STOP, WEIGHT
from tangential._library.scipy.integrate_adaptive.tables import ZERO, Table, finite, zeros

if TYPE_CHECKING:
    from tangential._library.scipy.integrate_adaptive.subdivision import Subdivision

_LENGTH = 6
# How many panels a fit needs.
_WINDOW = 2 * _LENGTH
_RIDGE = 1e-15
# Halving goes on this far before a tail is trusted, so that what only looks singular from afar is resolved.
_DEEP_SHARE, _DEEP_DISTANCE = 2.0**-40, 1e-4
_MOST_STALLS = 6


def _tail_weights(terms: Array) -> Array:
    """Of the last terms, latest first, for the sum of all that would follow. Each column is a sequence."""
    count, equations = len(terms), (_WINDOW - _LENGTH) * terms.shape[1]
    # Least squares by Gram and Schmidt. The last vector is the right-hand side.
    vectors, triangle = zeros(_LENGTH + 1, equations + _LENGTH), zeros(_LENGTH, _LENGTH + 1)
    for equation in range(equations):
        last, sequence = count - 1 - equation % (_WINDOW - _LENGTH), equation // (_WINDOW - _LENGTH)
        size = 1e-300
        for lag in range(hidden(_LENGTH + 1)):
            size = max(size, abs(at(terms, last - lag, sequence)))
        for lag in range(hidden(_LENGTH + 1)):
            put(vectors, at(terms, last - lag, sequence) / size, lag - 1 if lag else _LENGTH, equation)
    for k in range(hidden(_LENGTH)):
        vectors[k, equations + k] = _RIDGE
        for other in range(k, hidden(_LENGTH + 1)):
            triangle[k, other] = np.sum(vectors[k] * vectors[other])
            for i in range(equations + _LENGTH if other > k else 0):
                vectors[other, i] -= triangle[k, other] / triangle[k, k] * at(vectors, k, i)
    coefficients, weights, total = zeros(_LENGTH), zeros(_LENGTH), ZERO
    for done in range(hidden(_LENGTH)):
        k = _LENGTH - 1 - done
        coefficients[k] = (triangle[k, _LENGTH] - np.sum(triangle[k, :_LENGTH] * coefficients)) / triangle[k, k]
        total += coefficients[k]
        weights[k] = total
    return weights / (1 - total)


class Tails:
    """For each side of a piece: the panels that lead up to its end, and the best estimate of the rest so far."""

    def __init__(self, piece: Subdivision) -> None:
        self.piece, count, width = piece, len(piece.totals), len(piece.totals) * piece.outputs
        self.leading = Table(2, int)  # by depth
        self.depths, self.best_depths = zeros(2, dtype=int), zeros(2, dtype=int)
        self.estimates, self.changes, self.best_errors = zeros(2, width), zeros(2, count), zeros(2, count)
        self.weights = zeros(2, _LENGTH)

    def extend(self, last: int) -> None:
        """The panel at an end has been halved into `last`, and the one after that."""
        piece, row = self.piece, self.piece.panels[last]
        side, count, outputs = int(row[SIDE]), len(piece.totals), piece.outputs
        depth = self.depths[side] = self.depths[side] + 1
        self.leading.resize(max(len(self.leading), depth))
        self.leading[depth - 1][side] = last + 1
        if depth < _WINDOW:
            return
        terms = zeros(_WINDOW, count * outputs)
        for k in range(hidden(_WINDOW)):
            rows = piece.rows_of(self.leading[depth - _WINDOW + k][side])
            for i in range(count * outputs):
                terms[k, i] = rows[i // outputs, 2 + i % outputs]
        is_apart = self._set_apart(terms, side, depth)
        weights, errors, excess, best = _tail_weights(terms), zeros(count), ZERO, ZERO
        for k in range(count):
            change = ZERO
            for i in range(k * outputs, (k + 1) * outputs):
                tail = ZERO
                for lag in range(hidden(_LENGTH)):
                    tail += weights[lag] * terms[_WINDOW - 1 - lag, i]
                change += abs(tail + terms[_WINDOW - 1, i] - self.estimates[side, i])
                self.estimates[side, i] = tail
            # Terms that grow have no sum, though their recurrence would give one.
            is_growing = self._growth(terms, k) > 1 and self._size(terms, _WINDOW - 1, k) > 1e-3 * piece.tolerances[k]
            change = 0.0 if is_apart[k] else np.inf if is_growing else change
            errors[k], self.changes[side, k] = change + self.changes[side, k], change
            excess = primitive("maximum", excess, errors[k] / piece.tolerances[k])
            best = max(best, self.best_errors[side, k] / piece.tolerances[k])
        near, far = piece.ends[side, 0], piece.ends[1 - side, 0]
        is_blurred = row[STOP] * min(abs(far - near), 1e300) < _DEEP_DISTANCE * finite(abs(near))
        is_deep = row[STOP] <= _DEEP_SHARE or is_blurred or np.any(is_apart)
        if is_deep and depth > _WINDOW + 1 and excess < (best if self.best_depths[side] else piece.excess(last)):
            self.best_depths[side], self.best_errors[side], self.weights[side] = depth, errors, weights
        if self.best_depths[side]:
            piece.rows_of(last)[:, 0] = self.best_errors[side]
            row[IS_FINAL] = row[IS_FINAL] or depth - self.best_depths[side] >= _MOST_STALLS

    def _size(self, terms: Array, position: int, row: int) -> float:
        size = ZERO
        for i in range(hidden(self.piece.outputs)):
            size += abs(terms[position, row * self.piece.outputs + i])
        return size

    def _growth(self, terms: Array, row: int) -> float:
        return self._size(terms, _WINDOW - 1, row) / self._size(terms, _WINDOW - 2, row)

    def _set_apart(self, terms: Array, side: int, depth: int) -> Array:
        """The rows that diverge only because their probes move an end and its singularity apart.

        A derivative that exists moves the two together, and is like the value, times a logarithm at worst. So that is
        what these rows are replaced with.
        """
        piece, count, outputs = self.piece, len(self.piece.totals), self.piece.outputs
        is_apart, least = zeros(count, dtype=bool), max(1.25 * self._growth(terms, 0), 0.9)
        for k in range(1, count):
            is_apart[k] = self._growth(terms, k) > least
        # It takes one probe that moves the end, and another that moves the singularity.
        if np.sum(is_apart) < 2 or not np.any(piece.ends[side, 1:]):
            is_apart[:] = False
        for i in range(outputs, count * outputs):
            for k in range(hidden(_WINDOW) if is_apart[i // outputs] else 0):
                terms[k, i] = (depth - _WINDOW + k) * terms[k, i % outputs]
        return is_apart

    def substitute(self) -> None:
        """Weighs the panels so that the best estimate takes the place of all that lies beyond it."""
        panels = self.piece.panels
        for side in range(hidden(2)):
            if best := self.best_depths[side]:
                edge = panels[self.leading[best - 1][side]][START]
                for position in range(len(panels)):
                    if panels[position][SIDE] == side and panels[position][STOP] <= edge:
                        panels[position][WEIGHT] = 0.0
                for lag in range(hidden(_LENGTH)):
                    panels[self.leading[best - 1 - lag][side]][WEIGHT] += self.weights[side, lag]
