"""The adaptive loop of an integral, over one piece between two ends. It runs on constants."""

from __future__ import annotations

import sys

import numpy as np

from tangential._intrinsics import Array, at, hidden, primitive, put, view
from tangential._library.scipy.integrate_adaptive.kronrod import (
    IS_FINAL,
    IS_ROUGH,
    MOST_NODES,
    ROWS,
    SIDE,
    START,
    STOP,
    WEIGHT,
    Panel,
    estimate,
    rules,
)
from tangential._library.scipy.integrate_adaptive.model import Model, Probes
from tangential._library.scipy.integrate_adaptive.tables import ZERO, Table, block, finite, part, zeros
from tangential._library.scipy.integrate_adaptive.tails import Tails

_EPSILON = sys.float_info.epsilon
_MOST_PANELS, _DEEPEST_SHARE = 2000, 2.0**-300


class Subdivision:
    """Each end is a vector: its position, and then how fast it moves in each probe."""

    def __init__(self, model: Model, probes: Probes, outputs: int, epsabs: float, epsrel: float, watches: bool) -> None:
        self.model, self.probes, self.outputs, self.epsabs, self.epsrel = model, probes, outputs, epsabs, epsrel
        self.watches, self.rules, self.nothing, count = watches, rules(), np.zeros(0), probes.rows
        self.panels, self.values = Table(ROWS + count * (2 + outputs)), zeros(count, MOST_NODES, outputs)
        self.ends, self.totals = zeros(2, 1 + probes.total), zeros(count, 2 + outputs)
        self.tolerances, self.excesses = zeros(count), zeros(count)
        # The first point seen, and the first whose decisions are not as its, if there are such.
        self.points, self.signature, self.seen = zeros(2), zeros(1, dtype=int), zeros(1, dtype=int)

    def note(self, x: float, signature: int) -> None:
        seen = at(self.seen, 0)
        if seen == 0 or (seen == 1 and signature != at(self.signature, 0)):
            self.points[seen], self.signature[0], self.seen[0] = x, signature, seen + 1

    def rows_of(self, panel: int) -> Array:
        return view(self.panels[panel], self.totals.shape, (self.totals.shape[1], 1), ROWS)

    def _sample(self, panel: Panel, side: int, node: int, strict: bool) -> None:
        model, probes, values, share = self.model, self.probes, self.values, panel.share(self.rules, node)
        x, stretch = panel.point(share)
        width = (panel.stop - panel.start) * (1 - 2 * side)
        for attempt in range(hidden(2)):
            # Where SciPy may not have called the function, an overflow that does no harm is no error.
            reading = model.read(x, self.nothing, model.watch(strict or attempt > 0))
            total = ZERO
            for i in range(self.outputs):
                put(values, at(reading.values[0], i) * stretch * width, 0, node, i)
                total += at(reading.values[0], i)
            if self.watches:
                self.note(x, reading.signature)
            if abs(total) < np.inf:
                break
        stirring = ZERO
        for probe in range(probes.total):
            near, far = at(self.ends, side, 1 + probe), at(self.ends, 1 - side, 1 + probe)
            pace, widening = (near + far, 0.0) if panel.rule else (near + (far - near) * share, far - near)
            found, guards, *_ = model.read_along(x, self.nothing, model.still, pace, block(probes.speeds, probe))
            stirring += abs(guards[min(1, len(guards) - 1)])
            for degree in range(1, model.order + 1):
                for i in range(self.outputs):
                    slope = stretch * at(found[degree], i) + degree * widening * at(found[degree - 1], i)
                    put(values, finite(slope * width), probes.row(probe, degree), node, i)
        model.note_ties(stirring if probes.total else reading.guards[0])

    def _integrate(self, position: int) -> None:
        row, rows = self.panels[position], self.rows_of(position)
        side = int(row[SIDE])
        panel = Panel(at(self.ends, side, 0), at(self.ends, 1 - side, 0), row[START], row[STOP])
        for node in range(panel.nodes):
            self._sample(panel, side, node, position == 0)
        row[IS_ROUGH] = 0.0
        for k in range(len(rows)):
            values = view(block(self.values, k), self.values.shape[1:], (self.outputs, 1))
            error, size, is_rough = estimate(
                self.rules, panel.rule, values, panel.nodes, part(block(rows, k), 2, self.outputs)
            )
            rows[k, 0], rows[k, 1], row[IS_ROUGH] = error, size, max(row[IS_ROUGH], is_rough)
        low, high = panel.point(panel.stop)[0], panel.point((panel.start + panel.stop) / 2)[0]
        row[IS_FINAL] = abs(high - low) <= 1e3 * _EPSILON * abs(high) or panel.stop < _DEEPEST_SHARE

    def excess(self, panel: int) -> float:
        """Its largest error, as a share of the tolerance."""
        rows, largest = self.rows_of(panel), ZERO
        for k in range(len(rows)):
            largest = primitive("maximum", largest, at(rows, k, 0) / at(self.tolerances, k))
        return largest

    def _add_up(self) -> float:
        totals, largest = self.totals, ZERO
        for k in range(len(totals)):
            length = ZERO
            for i in range(totals.shape[1]):
                total = ZERO
                for panel in range(len(self.panels)):
                    weight = at(self.panels[panel], WEIGHT)
                    total += weight * at(self.rows_of(panel), k, i) if weight else 0.0
                put(totals, total, k, i)
                length = length if i < 2 else primitive("hypot", length, total) if length else abs(total)
            rounding = _EPSILON * (100 * at(totals, k, 1) + 50 * at(totals, 0, 1)) + 1e-300
            put(self.tolerances, max(self.epsabs, self.epsrel * length, rounding), k)
            put(self.excesses, at(totals, k, 0) / at(self.tolerances, k), k)
            largest = primitive("maximum", largest, at(self.excesses, k))
        return largest

    def refine(self, heeds_flips: bool, most: int) -> float:
        """Halves the worst panel until the error is small, or decisions flip. Returns the error's share."""
        tails, done, excess = Tails(self), 0, np.inf
        self.panels.resize(0)
        self.panels.add(0.0, 0.0, 1.0, 1.0)
        while True:
            for position in range(done, len(self.panels)):
                self._integrate(position)
            if done > 1 and self.panels[done][START] == 0:
                tails.extend(done)
            done, excess = len(self.panels), self._add_up()
            is_settled = excess <= 1 and not (done == 1 and self.panels[0][IS_ROUGH] and excess > 0)
            gives_up = not excess < np.inf or done > max(most, _MOST_PANELS)
            if is_settled or (heeds_flips and self.seen[0] > 1) or gives_up:
                break
            worst, largest = -1, ZERO
            for position in range(done):
                row = self.panels[position]
                if at(row, WEIGHT) and not at(row, IS_FINAL) and (found := self.excess(position)) > largest:
                    worst, largest = position, found
            if worst < 0 or largest < 1e-3 * excess / done:
                break
            self._halve(worst)
        tails.substitute()
        return excess

    def _halve(self, position: int) -> None:
        row = self.panels[position]
        side, start, stop, row[WEIGHT] = row[SIDE], row[START], row[STOP], 0.0
        middle = (start + stop) / 2
        self.panels.add(side, start, middle, 1.0)
        self.panels.add(side if position else 1.0, middle if position else 0.0, stop if position else middle, 1.0)
