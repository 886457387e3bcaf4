"""One integral of a real vector: cutting it where the integrand jumps, and replaying its panels."""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from tangential._intrinsics import Array, at, hidden, order_of_derivatives, primitive, put
from tangential._intrinsics.solvers import refuse_unless, varies
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.integrate_adaptive.kronrod import SIDE, START, STOP, WEIGHT, Panel
from tangential._library.scipy.integrate_adaptive.model import Model, probes_for
from tangential._library.scipy.integrate_adaptive.subdivision import Subdivision
from tangential._library.scipy.integrate_adaptive.switches import Flips, flow, locate
from tangential._library.scipy.integrate_adaptive.tables import Table, copy_to, fixed, part, zeros

_EPSILON = sys.float_info.epsilon
# The columns of an end: the user's end or the flip that it follows, or -1, and where that flip's guard is read. Its
# position and its speeds in the probes come last.
_GIVEN, _FLIP, _GUARDED_AT, _POSITION = range(4)
# An integrand that iterates flips everywhere, harmlessly. Past these counts of pieces, kinks are cut less, then not.
_MANY_PIECES, _MOST_PIECES = 64, 20_000


class Quadrature:
    """`given` are the ends and the points between them, in order. An error that cannot be met is left in `excess`."""

    def __init__(
        self, function: Callable[[float], Array], given: Array, outputs: int, epsabs: float, epsrel: float
    ) -> None:
        self.given, self.outputs, self.nothing, moves = given, outputs, np.zeros(0), False
        inside = inner_point(given)
        self.model = model = Model(lambda x, _: function(x), inside, self.nothing)
        parameters, has_switches = model.survey(inside, self.nothing)
        for k in range(hidden(len(given))):
            moves |= varies(at(given, k))
        self.probes = probes = probes_for(parameters + moves * len(given), outputs)
        self.flips = Flips(model, outputs, probes) if has_switches else None
        self.piece = Subdivision(model, probes, outputs, fixed(epsabs), fixed(epsrel), has_switches)
        self.ends, self.pieces, self.panels = Table(_POSITION + 1 + probes.total), Table(2, int), Table(5)
        for k in range(hidden(len(given))):
            position = fixed(at(given, k))
            row = self.ends.add(k, -1, position, position)
            for probe in range(probes.total if moves and abs(position) < np.inf else 0):
                row[_POSITION + 1 + probe] = probes.movement(probe, position, parameters + k)
            if k:
                self.pieces.add(k - 1, k)

    def _position(self, end: int) -> float:
        return fixed(at(self.ends[end], _POSITION))

    def _cut(self, flips: Flips, low: float, high: float) -> tuple[int, int]:
        """Adds an end for each flip between two neighbouring points, and one across. Returns the outer two."""
        first, count = len(flips), len(self.ends)
        flips.add(low, self.nothing, self.nothing, high, self.nothing)
        for k in range(max(len(flips) - first, 1) + 1):
            flip = min(first + k, len(flips) - 1) if len(flips) > first else -1
            row = self.ends.add(-1, flip, low, high if k >= max(len(flips) - first, 1) else low)
            for probe in range(self.probes.total):
                row[_POSITION + 1 + probe] = flips.shift(flip, probe) if flip >= 0 else 0.0
        return count, len(self.ends) - 1

    def _look_at_ends(self, position: int) -> None:
        """No node is near enough to see a flip next to an end. One at a point between two pieces takes it over."""
        piece, (left, right) = self.piece, self.pieces[position]
        width = min(self._position(right) - self._position(left), 1e300)
        piece.seen[0] = 0
        for k in range(hidden(2)):
            end = right if k else left
            x = self._position(end)
            margin = 4 * _EPSILON * abs(x) + 1e-15 * min(width, 1.0) if self.ends[end][_GIVEN] >= 0 else 0.0
            if abs(x) < np.inf and margin < width:
                x += margin * (1 - 2 * k)
                piece.note(x, self.model.read(x, self.nothing).signature)

    def steer(self, most: int) -> tuple[Array, float, float]:
        """The integral, its error, and the largest share of the tolerance that the error of a piece is."""
        piece, total, error, excess, position = self.piece, zeros(self.outputs), 0.0, 0.0, 0
        self._cut_at_points()
        heeds_flips = True
        while position < len(self.pieces):
            left, right = self.pieces[position]
            for side in range(hidden(2)):
                copy_to(piece.ends[side], self.ends[right if side else left][_POSITION:])
            if self.flips is not None:
                self._look_at_ends(position)
            is_empty = self._position(left) == self._position(right)
            if is_empty:
                self.panels.add(left, right, 0.0, 1.0, 1.0)
            else:
                found = piece.refine(heeds_flips, most)
                if self.flips is not None and heeds_flips and piece.seen[0] > 1:
                    heeds_flips = self._split(self.flips, position, found)
                    position += heeds_flips
                    continue
                self._keep(left, right, total)
                error, excess = error + piece.totals[0, 0], primitive("maximum", excess, piece.excesses[0])
                for row in range(1, len(piece.totals)):
                    converges = piece.excesses[row] <= 1e3 or piece.totals[row, 0] <= 1e-7 * piece.totals[row, 1]
                    message = "the derivative of this integral does not converge"
                    fix = "check that it exists, and pass the places where the integrand is singular in `points`"
                    refuse_unless(converges or np.isnan(found), "solver-derivative", message, fix)
            position, heeds_flips = position + 1, True
        return total, error, excess

    def _cut_at_points(self) -> None:
        """A jump that is exactly at one of the user's points may move apart from it."""
        if self.flips is not None:
            for k in range(1, len(self.given) - 1):
                x, signatures = self._position(k), zeros(2, dtype=int)
                margin = 4 * _EPSILON * abs(x) + 1e-300
                for side in range(hidden(2)):
                    signatures[side] = self.model.read(x + margin * (2 * side - 1), self.nothing).signature
                if signatures[0] != signatures[1] and self._position(k - 1) < x < self._position(k + 1):
                    self.pieces[k - 1][1], self.pieces[k][0] = self._cut(self.flips, x - margin, x + margin)

    def _split(self, flips: Flips, position: int, excess: float) -> bool:
        """At a flip that has been seen, unless that is not worth it."""
        low, high = min(self.piece.points[0], self.piece.points[1]), max(self.piece.points[0], self.piece.points[1])
        bracket = locate(self.model, low, self.nothing, high, self.nothing, zeros(self.outputs) + 1.0)
        count = len(self.pieces)
        message = "this integrand jumps too often for its jumps to be located"
        fix = "smooth it, or integrate over shorter intervals"
        refuse_unless(count < 10 * _MOST_PIECES, "solver-derivative", message, fix)
        if not bracket.is_jump and (count > _MOST_PIECES or (count > _MANY_PIECES and excess < 0.01)):
            return False
        # A little apart, so that neither end rests on the switch itself.
        margin = 2 * _EPSILON * abs(bracket.low_time) + (bracket.high_time - bracket.low_time)
        before, after = self._cut(flips, max(bracket.low_time - margin, low), min(bracket.high_time + margin, high))
        left, right = self.pieces[position]
        self.pieces.add(left, before)
        self.pieces.add(after, right)
        return True

    def _keep(self, left: int, right: int, total: Array) -> None:
        piece = self.piece
        for position in range(len(piece.panels)):
            row = piece.panels[position]
            if row[WEIGHT]:
                near, far = (right, left) if row[SIDE] else (left, right)
                self.panels.add(near, far, row[START], row[STOP], row[WEIGHT] * (1 - 2 * row[SIDE]))
                for i in range(self.outputs):
                    total[i] += row[WEIGHT] * at(piece.rows_of(position), 0, 2 + i)

    def _moving_ends(self, total: Array) -> Array:
        """Their positions, with derivatives. What lies between flips that happen together goes to the total."""
        flips, positions, earlier = self.flips, np.zeros(len(self.ends)), 0.0
        for end in range(len(self.ends)):
            row = self.ends[end]
            given, flip, x = int(fixed(row[_GIVEN])), int(fixed(row[_FLIP])), fixed(row[_GUARDED_AT])
            put(positions, at(self.given, given) if given >= 0 else self._position(end), end)
            if flips is not None and flip >= 0:
                delay = flips.delay(flip, x, lambda _: self.nothing, self.nothing)
                put(positions, self._position(end) + delay, end)
                if (
                    self._position(end - 1) == x == self._position(end)
                    and fixed(self.ends[end - 1][_FLIP]) == flip - 1 >= 0
                ):

                    def between(t: float, _: Array, flip: int = flip) -> Array:
                        return flips.side(flip)(t, self.nothing)

                    value = detached(flips.value_before(flip))
                    total += flow(
                        between, x + earlier, np.zeros(self.outputs), value, delay - earlier, order_of_derivatives()
                    )
                earlier = delay
        return positions

    def with_derivatives(self, value: Array) -> Array:
        total, rules = np.zeros(self.outputs), self.piece.rules
        positions = self._moving_ends(total)
        for position in range(len(self.panels)):
            near, far, start, stop, weight = [fixed(at(self.panels[position], column)) for column in range(5)]
            panel = Panel(at(positions, int(near)), at(positions, int(far)), start, stop)
            for node in range(panel.nodes):
                x, stretch = panel.point(panel.share(rules, node))
                values = self.model.rate(x, self.nothing)
                factor = stretch * (weight * (stop - start) * at(rules, panel.rule, 1, node))
                for i in range(self.outputs):
                    put(total, at(total, i) + factor * at(values, i), i)
        total = with_derivative_of(total, part(value, 0, self.outputs))
        return total if self.flips is None else self.model.doubted(total)


def inner_point(given: Array) -> float:
    """The middle of the first piece, where SciPy calls the integrand too."""
    return Panel(fixed(given[0]), fixed(given[1]), 0.0, 1.0).point(0.5)[0]
