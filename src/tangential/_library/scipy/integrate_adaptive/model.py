"""The user's function, in the two forms that a solver needs: one to steer by, and one to differentiate."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, generate, hidden, is_known, order_of_derivatives, primitive, put, view
from tangential._intrinsics.solvers import Watch, along, departures, nudged, outlined, watched
from tangential._library.scipy.integrate_adaptive.tables import ZERO, block, copy_to, finite, zeros

Function = Callable[[float, Array], Array]
_FEWEST_PROBES, _MOST_PROBES, _PERIOD = 2, 16, 64
_LASTING_TIE = 14  # calls: more than one step makes, and fewer than one panel


class Probes(NamedTuple):
    """Directions among the parameters. `speeds` has a row for each, which repeats along the parameters' numbers.

    The rows of a solver are its state, and then each probe's derivatives of it, from the first to the `order`.
    """

    total: int
    order: int
    speeds: Array

    @property
    def rows(self) -> int:
        return 1 + self.total * self.order

    def row(self, probe: int, degree: int = 1) -> int:
        return probe * self.order + degree

    def movement(self, probe: int, value: float, number: int) -> float:
        return _movement(block(self.speeds, probe), value, number)


def _movement(speeds: Array, value: float, number: int) -> float:
    return at(speeds, number & (_PERIOD - 1)) * primitive("maximum", abs(value), 1.0)


def no_probes() -> Probes:
    return Probes(0, 1, zeros(0, _PERIOD))


def probes_for(parameters: int, size: int) -> Probes:
    """One for each parameter if they are few. A higher order has one more that moves all, for the mixed derivatives."""
    order = order_of_derivatives()
    if not order:
        return no_probes()
    apart = min(parameters, _MOST_PROBES) if parameters <= _MOST_PROBES or size <= _MOST_PROBES else _FEWEST_PROBES
    total = apart + (order > 1 and parameters > 1)
    speeds = zeros(total, _PERIOD)
    for number in range(hidden(_PERIOD) if total else 0):
        # Scattered, so that parameters that share a probe do not cancel.
        bits = (number * 40503 + 617) >> 4
        speed = (1.0 - (bits & 511) / 1024) * (1 - ((bits >> 8) & 2))
        put(speeds, speed, number % apart, number)
        if total > apart:
            put(speeds, speed, apart, number)
    return Probes(total, order, speeds)


class Reading(NamedTuple):
    """`values` has the function's result and then its derivatives along a path, and `guards` those of one guard."""

    values: tuple[Array, ...]
    guards: tuple[float, ...]
    signature: int
    decisions: int
    parameters: int


def _with_derivative(path: Callable[[float], Any]) -> Callable[[float], Any]:
    def derivatives(x: float) -> Any:
        (values, guards, notes), slopes = along(path, x)
        return (*values, slopes[0][-1]), (*guards, slopes[1][-1]), notes

    return derivatives


def _bent(directions: Array, i: int, x: float) -> float:
    """The distance along a path with these derivatives."""
    total = 0.0
    for degree in range(len(directions), 0, -1):
        total = (total + at(directions, degree - 1, i)) * x / degree
    return total


class Model:
    """A function of a time and a state. With `needs_slopes`, it has a first derivative to steer by in any case."""

    def __init__(self, function: Function, t: float, state: Array, needs_slopes: bool = False) -> None:
        self.size, self.order = len(state), order_of_derivatives()
        depth = max(self.order, int(needs_slopes))
        self.no_log, self.still = no_log, still = zeros(0, 2, dtype=int), np.zeros((depth, len(state)))
        self._at_rest, self._ties = zeros(_PERIOD), zeros(1, dtype=int)

        def exactly(t: float, y: Array, plan: Array, forced: int, chosen: int, strict: bool) -> Any:
            return watched(function, Watch(no_log, 0, plan, forced, chosen, strict), t, y)

        def to_steer(t: float, y: Array, directions: Array, pace: float, speeds: Array, *watch: Any) -> Any:
            def path(x: float) -> Any:
                def nudge(value: float, number: int) -> float:
                    return x * _movement(speeds, value, number)

                point = generate(y.shape, float, lambda i: primitive("surrogate", at(y, i), _bent(directions, i, x)))
                time = primitive("surrogate", t, x * pace)
                found = watched(lambda t, y: nudged(function, nudge, t, y), Watch(*watch), time, point)
                (value, parameters), guard, signature, decisions = found
                return (value,), (guard,), (signature, decisions, parameters)

            derivatives: Callable[[float], Any] = path
            for _ in (None,) * depth:
                derivatives = _with_derivative(derivatives)
            return derivatives(0.0)

        self.exactly = outlined(exactly, t, state, no_log, 0, 0, True) if self.order else None
        if self.exactly is not None:
            # Whatever the function computes once and keeps is now made with its derivative.
            self.exactly(t, state, no_log, 0, -1, False)
        earlier = departures()
        self._to_steer = outlined(
            to_steer, t, state, still, 0.0, self._at_rest, no_log, 0, no_log, 0, 0, True, steers=True
        )
        self.departs = departures() > earlier

    def survey(self, t: float, state: Array) -> tuple[int, bool]:
        """How many parameters the function has, and whether it makes any decisions."""
        reading = self.read(t, state)
        return reading.parameters, not is_known(reading.decisions)

    def watch(self, strict: bool = False) -> Watch:
        return Watch(self.no_log, 0, self.no_log, 0, -1, strict)

    def read(self, t: float, state: Array, watch: Watch | None = None) -> Reading:
        """The value alone."""
        given = t, state, self.still, 0.0, self._at_rest, *(watch or self.watch())
        values, guards, notes = self._to_steer(*given, slopes=False)
        return Reading(values[:1], guards[:1], *notes)

    def read_along(
        self, t: float, state: Array, directions: Array, pace: float, speeds: Array = None, watch: Watch | None = None
    ) -> Reading:
        """On a path where the state has the derivatives `directions`, time the `pace`, and parameters the `speeds`."""
        speeds = self._at_rest if speeds is None else speeds
        values, guards, notes = self._to_steer(t, state, directions, pace, speeds, *(watch or self.watch()))
        return Reading(values, guards, *notes)

    def directions(self, rows: Array, probes: Probes, probe: int) -> Array:
        return view(rows, self.still.shape, (self.size, 1), probes.row(probe) * self.size)

    def rates(self, t: float, rows: Array, target: Array, probes: Probes, strict: bool) -> int:
        """Fills the vector `target` for the vector `rows`, and returns the signature."""
        size = self.size
        state, table = view(rows, (size,), (1,)), view(target, (probes.rows, size), (size, 1))
        reading = self.read(t, state, self.watch(strict))
        copy_to(target, reading.values[0])
        stirring = ZERO
        for probe in range(probes.total):
            values, guards, *_ = self.read_along(
                t, state, self.directions(rows, probes, probe), 0.0, block(probes.speeds, probe)
            )
            stirring += abs(guards[min(1, len(guards) - 1)])
            for degree in range(1, self.order + 1):
                row = block(table, probes.row(probe, degree))
                for i in range(size):
                    put(row, finite(at(values[degree], i)), i)
        self.note_ties(stirring if probes.total else reading.guards[0])
        return reading.signature

    def note_ties(self, stirring: float) -> None:
        """It is not zero if a probe moves a comparison off a tie. A rehearsal of the value has none, and counts any."""
        if at(self._ties, 0) < _LASTING_TIE:
            put(self._ties, at(self._ties, 0) + 1 if stirring > 0 else 0, 0)

    def doubted(self, result: Array) -> Array:
        """After a lasting tie, as of `sign(v)` at rest, the path misleads. A sign of zero has the call examined."""
        level = primitive("surrogate", float(at(self._ties, 0) < _LASTING_TIE), np.sum(result))
        return result * primitive("copysign", 1.0, primitive("watched", level))  # no decision for a solver outside

    def rate(self, t: float, state: Array) -> Array:
        """With its derivatives."""
        assert self.exactly is not None
        return self.exactly(t, state, self.no_log, 0, -1, False)[0]


class Tolerance:
    """Measures rows against `rtol` and `atol`. If `paired`, the elements are the parts of complex numbers in turn."""

    def __init__(self, rtol: Array, atol: Array, paired: bool, rows: int) -> None:
        self.rtol, self.atol, self.paired = rtol, atol, paired
        self.least_rtol = np.min(rtol, initial=1.0)
        self.weights = np.zeros((rows, len(atol)))

    def _magnitude(self, row: Array, i: int) -> float:
        return math.hypot(at(row, i), at(row, i ^ 1)) if self.paired else abs(at(row, i))

    def weigh(self, rows: Array, following: Array) -> None:
        """Sets the weights for a step between two vectors of rows."""
        count, size = self.weights.shape
        for row in range(count):
            old, new, largest = view(rows, (size,), (1,), row * size), view(following, (size,), (1,), row * size), ZERO
            for i in range(size if row else 0):
                largest = max(largest, abs(at(old, i)), abs(at(new, i)))
            for i in range(size):
                magnitude = np.maximum(self._magnitude(old, i), self._magnitude(new, i))
                scale = at(self.atol, i) + at(self.rtol, i) * magnitude
                # A probe is asked for no more than the rounding of its own elements, and of the state, allows.
                floor = 1e-13 * largest + 1e-15 * abs(at(rows, i)) + 1e-290 if row else 0.0
                put(self.weights, 1 / (scale + floor), row, i)

    def squares(self, x: Array, row: int) -> float:
        size, total = len(self.atol), ZERO
        numbers = view(x, (size,), (1,), row * size)
        for i in range(size):
            total = primitive("sum", total, (at(numbers, i) * at(self.weights, row, i)) ** 2)
        return total / (size // 2 if self.paired else size)

    def norm(self, x: Array) -> float:
        """The largest root mean square of a row."""
        largest = ZERO
        for row in range(len(self.weights)):
            largest = primitive("maximum", largest, self.squares(x, row))
        return primitive("sqrt", largest)
