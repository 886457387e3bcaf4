"""Places where the user's function jumps or kinks: finding one, and what crossing it adds to a derivative.

When a parameter moves, so does the crossing, by a *delay*: a number that is zero, and that has derivatives. For that
long the solution follows one side of the function in place of the other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, at_compile_time, hidden, order_of_derivatives, primitive, put
from tangential._intrinsics.solvers import Watch, refuse_unless
from tangential._library.numpy.matrices import with_derivative_of
from tangential._library.scipy.integrate_adaptive.model import Function, Model, Probes
from tangential._library.scipy.integrate_adaptive.tables import (
    ZERO,
    Table,
    block,
    copy_to,
    finite,
    fixed,
    flat,
    part,
    zeros,
)

_HALVINGS = 64


class Bracket(NamedTuple):
    """Two points as near to each other as floats go, whose decisions differ."""

    low_time: float
    high_time: float
    high_state: Array
    is_jump: bool


def locate(model: Model, t: float, y: Array, other_time: float, other_state: Array, weights: Array) -> Bracket:
    """By bisection on the line between two such points. Of several flips, it follows the one that changes most."""
    size, outputs = len(y), len(weights)
    points, values, signatures = zeros(3, 1 + size), zeros(3, outputs), zeros(3, dtype=int)
    points[0, 0], points[1, 0] = t, other_time
    copy_to(points[0, 1:], y)
    copy_to(points[1, 1:], other_state)

    def change(one: int, other: int) -> float:
        total = ZERO
        for i in range(hidden(outputs)):
            total += abs(at(values, one, i) - at(values, other, i)) * at(weights, i)
        return total

    low, high, middle, earlier = 0, 1, 0, ZERO
    for turn in range(hidden(_HALVINGS)):
        reading = model.read(at(points, middle, 0), part(points[middle], 1, size))
        copy_to(values[middle], reading.values[0])
        put(signatures, reading.signature, middle)
        if turn > 1:
            goes_low = signatures[low] != reading.signature and (
                signatures[high] == reading.signature or not change(low, middle) < change(middle, high)
            )
            low, high = (low, middle) if goes_low else (middle, high)
        earlier = change(low, high) if 0 < turn < 14 else earlier
        middle, is_between = 3 - low - high if turn else 1, np.bool_(not turn)
        for i in range(hidden(1 + size) if turn else 0):
            put(points, (at(points, low, i) + at(points, high, i)) / 2, middle, i)
            is_between |= at(points, low, i) != at(points, middle, i) != at(points, high, i)
        if not is_between:
            break
    rounding = 1e-13 * np.sum(np.abs(values[low]) * weights)
    is_jump = not change(low, high) <= 1e-3 * earlier + rounding
    return Bracket(points[low, 0], points[high, 0], part(points[high], 1, size), is_jump)


class Flips:
    """The decisions that have flipped at each crossing. Several may flip together, and then move apart.

    So they are forced one after another, and each has a row: the speed of its guard, the function's value before it,
    and the speed of the crossing in each probe.
    """

    def __init__(self, model: Model, outputs: int, probes: Probes) -> None:
        self.model, self.outputs, self.probes = model, outputs, probes
        self.logs, self.marks, self.numbers = Table(2, int), Table(4, int), Table(1 + outputs + probes.total)

    def __len__(self) -> int:
        return len(self.marks)

    def value_before(self, flip: int) -> Array:
        return part(self.numbers[flip], 1, self.outputs)

    def shift(self, flip: int, probe: int) -> float:
        return at(self.numbers[flip], 1 + self.outputs + probe)

    def add(self, t: float, rows: Array, rate: Array, other_time: float, other_state: Array) -> Array:
        """Those between the rows, which change at the `rate`, and a point just across. Returns the value there."""
        model, start, first = self.model, len(self.logs), len(self)
        state, value, beyond = part(rows, 0, model.size), zeros(self.outputs), zeros(self.outputs)
        log, room, forced, turn = zeros(0, 2, dtype=int), 0, 0, 0
        while True:
            # The first two turns count the decisions beyond, and log them.
            plan, is_beyond = self.logs.rows(start), turn < 2
            time, point = (other_time, other_state) if is_beyond else (t, state)
            reading = model.read(time, point, Watch(log, room, plan, forced, -1, False))
            turn += 1
            if is_beyond:
                copy_to(beyond, reading.values[0])
                self.logs.resize(start + room)
                copy_to(flat(self.logs.rows(start)), flat(log))
                room = reading.decisions
                log = zeros(room, 2, dtype=int)
                continue
            # A side that is forced beyond its domain is taken to be the one before it.
            for i in range(hidden(self.outputs)):
                if abs(at(reading.values[0], i)) < np.inf:
                    put(value, at(reading.values[0], i), i)
            chosen, count = forced, min(room, reading.decisions)
            while (
                chosen < count
                and at(log, chosen, 0) == at(plan, chosen, 0)
                and at(log, chosen, 1) == at(plan, chosen, 1)
            ):
                chosen += 1
            if chosen == count or at(log, chosen, 0) != at(plan, chosen, 0):
                break
            self.marks.add(start, forced, chosen, reading.signature)
            copy_to(part(self.numbers.add(), 1, self.outputs), value)
            forced = chosen + 1
        for flip in range(first, len(self)):
            self._measure(flip, t, rows, rate)
        return beyond

    def _measure(self, flip: int, t: float, rows: Array, rate: Array) -> None:
        model, probes, row, mark = self.model, self.probes, self.numbers[flip], self.marks[flip]
        watch = Watch(model.no_log, 0, self.logs.rows(mark[0]), mark[1], mark[2], False)
        motion, speeds = np.zeros(model.still.shape), zeros(probes.speeds.shape[1])
        # First along the solution, and then in each probe.
        copy_to(flat(motion), part(rate, 0, model.size))
        for probe in range(-1, probes.total):
            if probe >= 0:
                copy_to(flat(motion), part(model.directions(rows, probes, probe), 0, model.size))
                copy_to(speeds, block(probes.speeds, probe))
            reading = model.read_along(t, part(rows, 0, model.size), motion, float(probe < 0), speeds, watch)
            self._require(flip, reading.signature)
            if probe < 0:
                row[0] = reading.guards[1]
            else:
                row[1 + self.outputs + probe] = finite(-reading.guards[1] / row[0])

    def _require(self, flip: int, signature: int) -> None:
        message = "the function that is integrated took other branches when it was called again"
        fix = "make it depend on its arguments alone, with no random draws and no state of its own"
        refuse_unless(signature == self.marks[flip][3], "solver-derivative", message, fix)

    def side(self, flip: int) -> Function:
        """The function as it is just before a flip, with its derivatives."""
        return lambda t, y: self.forced(flip, t, y)[0]

    def forced(self, flip: int, t: float, y: Array) -> Any:
        mark, exactly = self.marks[flip], self.model.exactly
        assert exactly is not None
        return exactly(t, y, self.logs.rows(mark[0]), mark[1], mark[2], False)

    def delay(self, flip: int, t: float, state_after: Callable[[float], Array], y: Array) -> float:
        def guard(time: float, state: Array) -> float:
            _, level, signature, _ = self.forced(flip, time, state)
            self._require(flip, signature)
            return float(level)

        return delay_until(guard, t, y, state_after, fixed(self.numbers[flip][0]))


def delay_until(
    level: Callable[[float, Array], float], t: float, y: Array, state_after: Callable[[float], Array], speed: float
) -> float:
    """Of the time when a level, which changes at this speed, has its present value. Each turn settles one order."""
    delay, slowness = 0.0, finite(1 / speed)
    for turn, _ in enumerate((None,) * order_of_derivatives()):
        delay = primitive("surrogate", 0.0, delay - slowness * level(t + delay, state_after(delay) if turn else y))
    return delay


@at_compile_time
def _gauss(order: int) -> tuple[tuple[float, float], ...]:
    nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    return tuple(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist()))


def flow(function: Function, t: float, y: Array, rate: Array, delay: float, order: int) -> Array:
    """The state after a delay, exact to that order of derivatives. `rate` is the function's value, as a constant."""
    if order > 1:
        values = [
            w * function(t + x * delay, flow(function, t, y, rate, x * delay, order - 1)) for x, w in _gauss(order)
        ]
        rate = sum(values[1:], values[0])
    return with_derivative_of(y + delay * rate, y)
