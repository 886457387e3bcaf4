"""How the solution of an equation gets across a switch: steps that aim at it, and then a leap of no length."""

from __future__ import annotations

import sys

import numpy as np

from tangential._intrinsics import Array, at, hidden, order_of_derivatives, put
from tangential._intrinsics.solvers import Watch, refuse_unless
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.integrate_adaptive.model import Model, Probes, Tolerance
from tangential._library.scipy.integrate_adaptive.switches import Flips, flow, locate
from tangential._library.scipy.integrate_adaptive.tables import ZERO, Table, block, copy_to, fixed, part, whole, zeros

_EPSILON = sys.float_info.epsilon
# An error estimate across a kink can be this much too small.
_KINK_MARGIN = 100
_HARMLESS = 0.1  # of the tolerance, if it went on for the whole span
_MOST_IDLE_CROSSINGS = 200
# A switch that this many steps have aimed at is one that the solution only creeps up to.
_MOST_APPROACHES = 4
# What is noted of the switch ahead, and of the crossings behind that made no headway.
_APPROACHES, _IS_JUMP, _LOW_TIME, _LAST_TIME, _IDLE = range(5)
# The vectors of a crossing.
_BEFORE, _AFTER, _RATE_AFTER = range(3)


class Crossings:
    """Each has a row: the end of its flips, the time just across, and then its vectors."""

    def __init__(self, model: Model, probes: Probes, span: float) -> None:
        self.model, self.size, self.probes, self.span = model, model.size, probes, abs(span)
        self.flips, self.rows = Flips(model, model.size, probes), Table(2 + 3 * model.size)
        self.notes, self.landing = zeros(_IDLE + 1), zeros(1 + model.size)
        self.notes[_LAST_TIME] = np.inf

    def _vector(self, crossing: int, position: int) -> Array:
        return part(self.rows[crossing], 2 + position * self.size, self.size)

    def are_harmless(self, far: Array, t: float, y: Array, end: float, following: Array, weights: Array) -> bool:
        """Whether the old decisions would do, at the first flip and at the end. Noise round a clamp flips for ever."""
        model, size, log, effect = self.model, self.size, zeros(0, 2, dtype=int), ZERO
        natural, room, first = zeros(2, size), 0, (at(far, 0), part(far, 1, size))
        # A dose of zero changes no value, so the slope along all the probes at once counts too.
        direction, speeds = np.zeros(model.still.shape), np.sum(self.probes.speeds, 0)
        for probe in range(self.probes.total):
            direction += model.directions(following, self.probes, probe)
        # Two turns count the decisions at the start and log them. Then each point is read without them and with.
        for turn in range(hidden(6)):
            time, point = (t, y) if turn < 2 else first if turn < 4 else (end, part(following, 0, size))
            is_forced = turn > 1 and turn % 2 == 1
            watch = Watch(log, room * (turn == 1), log, room * is_forced, -1, False)
            reading = model.read_along(time, point, direction, 0.0, speeds, watch)
            if turn == 0:
                room, log = reading.decisions, zeros(reading.decisions, 2, dtype=int)
            for degree in (0, 1):
                for i in range(hidden(size) if is_forced else 0):
                    effect += abs(at(reading.values[degree], i) - at(natural, degree, i)) * at(weights, i)
                copy_to(block(natural, degree), reading.values[degree])
        return bool(effect * self.span < _HARMLESS)

    def judge(
        self,
        far: Array,
        t: float,
        rows: Array,
        rate: Array,
        tolerance: Tolerance,
        error: float,
        length: float,
        is_aimed: bool,
    ) -> tuple[float, float]:
        """Of a trial step whose decisions flipped at the time and state `far`: its error, and how far to go instead.

        That is zero if the switch is near enough to leap, and infinite if the step stands or falls by its error.
        """
        notes, size, gap = self.notes, self.size, ZERO + np.inf
        if notes[_IDLE] >= _MOST_IDLE_CROSSINGS:
            return error, gap
        tolerance.weigh(rows, rows)
        far_time, far_state, weights = far[0], part(far, 1, size), block(tolerance.weights, 0)
        bracket = locate(self.model, t, part(rows, 0, size), far_time, far_state, weights)
        if not bracket.is_jump and _KINK_MARGIN * error < 1:
            return _KINK_MARGIN * error, gap
        near = min(max(0.1 * tolerance.least_rtol, 1e-12), 1e-9) * length + 40 * _EPSILON * abs(t)
        distance, time_left = ZERO, abs(bracket.low_time - t)
        for i in range(hidden(size)):
            distance = max(distance, abs(at(bracket.high_state, i) - at(rows, i)) * at(weights, i))
        notes[_APPROACHES] += 1
        is_still = notes[_APPROACHES] > _MOST_APPROACHES and time_left * tolerance.norm(rate) <= 0.1
        if distance <= 1 and (time_left <= near or is_still):
            # A little beyond, so as not to rest on the switch itself.
            beyond, gap = near / max(4 * abs(far_time - bracket.high_time), near), ZERO
            self.landing[0] = bracket.high_time + beyond * (far_time - bracket.high_time)
            copy_to(part(self.landing, 1, size), bracket.high_state + beyond * (far_state - bracket.high_state))
            notes[_APPROACHES], notes[_IS_JUMP], notes[_LOW_TIME] = 0, bracket.is_jump, bracket.low_time
        elif time_left > near:
            # A step that was aimed has overshot, so this one stops well short.
            gap = time_left * (0.9 if is_aimed else 1.0) - near / 2
        return ZERO + np.inf, gap

    def forget(self) -> None:
        """After a step that aimed at nothing."""
        self.notes[_APPROACHES] = 0

    def land(self, state: Array, t: float, length: float) -> tuple[float, float, float]:
        """Fills in the state across. Returns the times on either side of the switch, and the next step's length."""
        notes = self.notes
        is_idle = abs(t - notes[_LAST_TIME]) <= 1e-6 * length
        notes[_IDLE], notes[_LAST_TIME] = notes[_IDLE] + notes[_IS_JUMP] if is_idle else 0.0, self.landing[0]
        message = "the solution slides along a jump of the right-hand side, which pushes it back from both sides"
        fix = "smooth the switch, as with np.tanh(x / width), or stop there with an event"
        refuse_unless(notes[_IDLE] < _MOST_IDLE_CROSSINGS or self.probes.total == 0, "solver-derivative", message, fix)
        copy_to(state, part(self.landing, 1, self.size))
        return notes[_LOW_TIME], self.landing[0], length / 2 if is_idle and not notes[_IS_JUMP] else length

    def add(self, t: float, rows: Array, rate: Array) -> None:
        """Records the leap, and moves the rows across."""
        flips, probes, size, first = self.flips, self.probes, self.size, len(self.flips)
        time, state, crossing = self.landing[0], part(self.landing, 1, size), len(self.rows)
        self.rows.add(first, time)
        after = self._vector(crossing, _RATE_AFTER)
        # A kink adds nothing to a first derivative.
        if probes.total > 0 and (self.notes[_IS_JUMP] or probes.order > 1):
            copy_to(after, flips.add(t, rows, rate, time, state))
            self.rows[crossing][0] = len(flips)
        copy_to(self._vector(crossing, _BEFORE), part(rows, 0, size))
        copy_to(self._vector(crossing, _AFTER), state)
        copy_to(rows, state)
        for flip in range(first, len(flips)):
            later = flips.value_before(flip + 1) if flip + 1 < len(flips) else after
            for row in range(1, probes.rows):
                # The same push serves a higher derivative: it only has to stir the same motions.
                shift, probe = flips.shift(flip, (row - 1) // probes.order), part(rows, row * size, size)
                for i in range(hidden(size)):
                    put(probe, at(probe, i) + shift * (at(flips.value_before(flip), i) - at(later, i)), i)

    def crossed(self, crossing: int, t: float, y: Array) -> Array:
        """The state across, with its derivatives. Each side of the function holds from one flip's delay to the next."""
        flips, order, row = self.flips, order_of_derivatives(), self.rows[crossing]
        first = whole(self.rows[crossing - 1], 0) if crossing else 0
        start = with_derivative_of(y, self._vector(crossing, _BEFORE))
        state, elapsed = start.copy(), 0.0

        def state_after(delay: float) -> Array:
            return flow(flips.side(first), t, start, detached(flips.value_before(first)), delay, order)

        for flip in range(first, whole(row, 0)):
            delay, rate = flips.delay(flip, t, state_after, start), detached(flips.value_before(flip))
            state[:], elapsed = flow(flips.side(flip), t + elapsed, state, rate, delay - elapsed, order), delay
        across = with_derivative_of(state, self._vector(crossing, _AFTER))
        rate = detached(self._vector(crossing, _RATE_AFTER))
        return flow(self.model.rate, fixed(at(row, 1)) + elapsed, across, rate, -elapsed, order)
