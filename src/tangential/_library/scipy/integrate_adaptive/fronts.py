"""Steep changes of the user's function that no decision shows, as in `tanh(1000 * v)` or `v / norm(v)`.

A step that is short enough for the value passes over one, and the derivative loses all that the front's movement adds.
"""

from __future__ import annotations

import numpy as np

from tangential._intrinsics import Array, at, hidden, put
from tangential._intrinsics.solvers import refuse_unless
from tangential._library.scipy.integrate_adaptive.model import Model
from tangential._library.scipy.integrate_adaptive.tables import ZERO, block, copy_to, zeros

# A halving keeps a quarter of a smooth function's bend, and all of a jump's. It is a front after a few that keep more
# than this share, and a jump after many.
_KEPT, _FEW_HALVINGS, _MANY_HALVINGS = 0.35, 2, 40
_WARY_STEPS = 8  # after a front has been seen, one halving is enough
_LEAST_SHARE = 1e-3  # of the function's size
# The function is known at five points of an interval, from 0 to 4. This is the order in which they are read.
_PLACES, _HELD = (4, 2, 1, 3), 5


class Fronts:
    def __init__(self, model: Model, span: float) -> None:
        self.model, self.span, self.places = model, min(abs(span), 1e100), np.array(_PLACES)
        self.alert = zeros(1, dtype=int)
        self.point, self.values, self.signatures = zeros(model.size), zeros(6, model.size), zeros(6, dtype=int)

    def _bend(self, low: int, middle: int, high: int, weights: Array) -> float:
        values, total = self.values, ZERO
        for i in range(hidden(self.model.size)):
            total += abs(at(values, low, i) - 2 * at(values, middle, i) + at(values, high, i)) * at(weights, i)
        return total

    def _keep_half(self, first: int) -> None:
        for k in range(hidden(3)):
            source = 2 + k if first else 2 - k
            copy_to(block(self.values, 2 * (source - first)), block(self.values, source))
            put(self.signatures, at(self.signatures, source), 2 * (source - first))

    def lies_in(self, t: float, step: float, y: Array, following: Array, rate: Array, weights: Array) -> bool:
        """Whether the step passes over one. On the line between its ends, this follows the half that bends more."""
        size, least = self.model.size, 1 / self.span
        for i in range(hidden(size)):
            put(self.values, at(rate, i), 0, i)
            least += _LEAST_SHARE * abs(at(rate, i)) * at(weights, i)
        start, width, bend, halvings, turn = ZERO, ZERO + 1, ZERO, 0, 0
        while True:
            # The last reading holds the time and moves the state, since a jump at a fixed time does no harm.
            place = _HELD if halvings == _MANY_HALVINGS else at(self.places, turn)
            share = start + width * min(place, 4) / 4
            for i in range(hidden(size)):
                put(self.point, at(y, i) + share * (at(following, i) - at(y, i)), i)
            reading = self.model.read(t + (start if place == _HELD else share) * step, self.point)
            copy_to(block(self.values, place), reading.values[0])
            put(self.signatures, reading.signature, place)
            if place == _HELD:
                is_shown = at(self.signatures, 0) != at(self.signatures, 4)  # a shorter step will come to it
                is_fixed = self.model.departs or self._bend(_HELD, 0, 0, weights) < bend / 2
                message = "the right-hand side jumps where no comparison shows it, as `v / norm(v)` or noise does"
                fix = "write the jump with `if` or np.sign, and draw noise beforehand"
                refuse_unless(is_shown or is_fixed, "solver-derivative", message, fix)
                return bool(is_shown)
            if place == 2 and not (bend := self._bend(0, 2, 4, weights)) > least:
                return False
            turn += 1
            if place == 3:
                below, above = self._bend(0, 1, 2, weights), self._bend(2, 3, 4, weights)
                if not max(below, above) > max(_KEPT * bend, least):
                    put(self.alert, _WARY_STEPS if halvings >= _FEW_HALVINGS else max(at(self.alert, 0) - 1, 0), 0)
                    return halvings > 0 and at(self.alert, 0) > 0
                self._keep_half(0 if below > above else 2)
                start, width = start + (0.0 if below > above else width / 2), width / 2
                bend, halvings, turn = max(below, above), halvings + 1, 2
