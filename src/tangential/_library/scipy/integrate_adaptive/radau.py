"""Collocation at Radau's points, which serves all of SciPy's stiff methods.

A replay repeats the very iterations that steering took. The probes took part in those, so the derivative of the
iterations has converged just as their value has.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, hidden, primitive, put, view
from tangential._library.scipy.integrate_adaptive.envelope import Envelope, Jacobians, factor, solve
from tangential._library.scipy.integrate_adaptive.explicit import Rates
from tangential._library.scipy.integrate_adaptive.model import Model, Tolerance
from tangential._library.scipy.integrate_adaptive.tables import (
    ZERO,
    Table,
    as_tuples,
    block,
    combine,
    copy_to,
    fixed,
    flat,
    lagrange,
    zeros,
)

_STAGES = 7
_LANES = (_STAGES + 1) // 2
_MOST_ITERATIONS = 10
# The choices of a step, which a replay needs, and what else steering notes.
_RATIO, _LAYOUT, _PLACE, _FACTORED_STEP, ITERATIONS = range(5)
_LAST_STEP, _IS_SLOW, _JACOBIAN_TIME, _JACOBIANS, _FACTORINGS = range(5, 10)
_LARGEST_EXTRAPOLATION = 12.0


def _coefficients() -> tuple[Any, ...]:
    """The stage equations decouple in the eigenvectors of the inverse tableau. Of a conjugate pair, one is enough."""
    legendre = np.polynomial.Legendre
    times = np.sort((legendre.basis(_STAGES, (0, 1)) - legendre.basis(_STAGES - 1, (0, 1))).roots())
    nodes = np.concatenate(([0.0], times[:-1], [1.0]))
    gaps = nodes[:, None] - nodes + np.eye(len(nodes))
    leading = 1 / np.prod(gaps, 1)
    slopes = leading / leading[:, None] / gaps
    slopes -= np.diag(np.sum(slopes, 1))
    values, vectors = np.linalg.eig(slopes[1:, 1:])
    chosen = np.argsort(values.imag)[_LANES - 1 :]
    outward = np.array([vectors[:, chosen[0]].real, *(x for v in vectors.T[chosen[1:]] for x in (v.real, -v.imag))]).T
    # The highest term of the polynomial, at its largest, bounds the error of interpolating with it.
    x = np.linspace(0, 1, 101)[:, None]
    highest = leading[1:] * np.max(np.abs(np.prod(x - np.delete(nodes, _LANES), 1)))
    tables = np.array([slopes[1:, 1:], np.linalg.inv(outward), outward])
    return tuple(map(as_tuples, (nodes, values[chosen], tables, np.array([-slopes[0, 1:], highest]))))


NODES, _EIGENVALUES, _TABLES, _ESTIMATES = _coefficients()


def _mix(target: Array, kept: Array, scale: float, weights: Array, source: Array) -> None:
    """`target = kept + scale * weights @ source`, where `kept` may be None, or the target."""
    for row in range(hidden(len(weights))):
        factors = [at(weights, row, k) for k in range(_STAGES)]
        for i in range(hidden(target.shape[1])):
            total = factors[0] * at(source, 0, i)
            for j in range(1, _STAGES):
                total += factors[j] * at(source, j, i)
            put(target, total if kept is None else at(kept, row, i) + scale * total, row, i)


class Radau:
    """Takes steps of `count` rows of `size` numbers. Its `stages` are the changes of the rows up to each node."""

    def __init__(self, jacobians: Jacobians, count: int, size: int) -> None:
        self.jacobians, self.count, self.size = jacobians, count, size
        self.stages, self.previous = zeros(_STAGES, count * size), zeros(_STAGES, count * size)
        self.point, self.nothing = np.zeros(count * size), np.zeros(count * size)
        self.nodes, self.shares = np.array(NODES), np.eye(hidden(_STAGES + 1), _STAGES, -1)
        self.tables, self.eigenvalues = [np.array(table) for table in _TABLES], np.array(_EIGENVALUES)
        self.factored = zeros(2)

    def scale(self, step: float) -> float:
        return 1.0

    def accept(self, step: float) -> None:
        copy_to(flat(self.previous), flat(self.stages))

    def _predict(self, ratio: float) -> None:
        """Extrapolates the last step, which this one is `ratio` times as long as."""
        weights, basis = zeros(_STAGES, _STAGES), zeros(_STAGES + 1)
        for stage in range(hidden(_STAGES)):
            lagrange(basis, self.nodes, 1 + at(self.nodes, stage + 1) * ratio)
            for j in range(hidden(_STAGES)):
                put(weights, at(basis, j + 1) - (j == _STAGES - 1), stage, j)
        _mix(self.stages, None, 1.0, weights, self.previous)

    def _is_factored(self, place: int, length: float) -> bool:
        return bool(place == at(self.factored, 0) and length == at(self.factored, 1))

    def _factor(self, layout: int, place: int, length: float, factors: Array) -> None:
        shifts = generate((_LANES,), complex, lambda lane: at(self.eigenvalues, lane) * (1 / length))
        factor(self.jacobians.envelope(layout), self.jacobians.matrix(place), shifts, factors)
        self.factored[0], self.factored[1] = place, length

    def _iterate(self, rates: Rates, t: float, step: float, rows: Array, layout: int, factors: Array) -> Array:
        """One simplified Newton iteration, and its changes. Its work arrays are its own, to stay out of checkpoints."""
        stages, (differentiating, inward, outward) = self.stages, self.tables
        slopes, modes = np.empty(stages.shape), np.empty(stages.shape)
        for stage in range(hidden(_STAGES)):
            for i in range(len(rows)):
                put(self.point, at(rows, i) + at(stages, stage, i), i)
            rates(t + at(self.nodes, stage + 1) * step, self.point, block(slopes, stage))
        _mix(slopes, slopes, -1 / step, differentiating, stages)
        _mix(modes, None, 1.0, inward, slopes)
        self._solve(self.jacobians.envelope(layout), factors, modes, _LANES)
        _mix(slopes, None, 1.0, outward, modes)
        for i in range(hidden(stages.size)):
            put(flat(stages), at(flat(stages), i) + at(flat(slopes), i), i)
        return slopes

    def _solve(self, envelope: Envelope, factors: Array, modes: Array, lanes: int) -> None:
        """In place, for each row. The first mode is real, and the others are real and imaginary parts in turn."""
        work = np.empty((hidden(self.size), _LANES), complex)
        for row in range(self.count):
            own = view(modes, (_STAGES, self.size), (len(self.point), 1), row * self.size)
            for k in range(hidden(self.size)):
                i = envelope.unknown(k)
                put(work, at(own, 0, i), k, 0)
                for lane in range(1, lanes):
                    put(work, complex(at(own, 2 * lane - 1, i), at(own, 2 * lane, i)), k, lane)
            solve(envelope, factors, work, lanes)
            for k in range(hidden(self.size)):
                i = envelope.unknown(k)
                put(own, at(work, k, 0).real, 0, i)
                for lane in range(1, lanes):
                    put(own, at(work, k, lane).real, 2 * lane - 1, i)
                    put(own, at(work, k, lane).imag, 2 * lane, i)

    def _finish(self, rows: Array, following: Array) -> None:
        for i in range(len(rows)):
            put(following, at(rows, i) + at(self.stages, _STAGES - 1, i), i)


class RadauReplay(Radau):
    def __init__(self, jacobians: Jacobians, size: int) -> None:
        super().__init__(jacobians, 1, size)
        self.factors = zeros(0, _LANES, dtype=complex)

    def repeat(
        self, rates: Rates, t: float, step: float, y: Array, following: Array, choices: Array, is_first: bool
    ) -> None:
        ratio, length = fixed(at(choices, _RATIO)), fixed(at(choices, _FACTORED_STEP))
        layout, place, iterations = [int(fixed(at(choices, i))) for i in (_LAYOUT, _PLACE, ITERATIONS)]
        if not self._is_factored(place, length):
            # A new array, so that the reverse pass need not copy what it reads from the old one.
            factors = np.empty((hidden(self.jacobians.envelope(layout).length), _LANES), complex)
            self._factor(layout, place, length, factors)
            self.factors = factors
        self._predict(ratio)
        for _ in range(iterations):
            self._iterate(rates, t, step, y, layout, self.factors)
        self._finish(y, following)


class RadauSteering(Radau):
    """Its numbers are in the array `notes`, so that the loops that change them are traced only once."""

    def __init__(self, model: Model, count: int) -> None:
        super().__init__(Jacobians(model.size, model.order > 0), count, model.size)
        self.model, self.exponent, self.direction = model, -1 / (_STAGES + 1), np.zeros(model.still.shape)
        self.rate, self.following_rate = np.zeros(count * model.size), np.zeros(count * model.size)
        self.estimates, self.factors, self.notes = np.array(_ESTIMATES), Table(_LANES, complex), zeros(_FACTORINGS + 1)
        self.restart()

    def attempt(self, rates: Any, t: float, step: float, rows: Array, following: Array, tolerance: Tolerance) -> float:
        """The error, as a share of the tolerance."""
        notes, ratio = self.notes, step / self.notes[_LAST_STEP]
        notes[_RATIO] = ratio if ratio < _LARGEST_EXTRAPOLATION else 0.0
        while True:
            if notes[_IS_SLOW] and notes[_JACOBIAN_TIME] != t:
                self._refresh(t, rows)
            # The factors serve a step that differs only by the rounding of the time.
            is_close = abs(step - self.factored[1]) < 1e-3 * abs(step)
            length = notes[_FACTORED_STEP] = self.factored[1] if is_close else step
            layout, place = int(notes[_LAYOUT]), int(notes[_PLACE])
            if not self._is_factored(place, length):
                self.factors.resize(self.jacobians.envelope(layout).length)
                self._factor(layout, place, length, self.factors.rows())
                notes[_FACTORINGS] += 1
            self._predict(notes[_RATIO])
            if self._converge(rates, t, step, rows, following, tolerance):
                break
            notes[_IS_SLOW] = True
            if notes[_JACOBIAN_TIME] == t:
                return np.float64(0.5 ** (1 / self.exponent))
        rates(t + step, following, self.following_rate)
        return self._error(step, tolerance)

    def _refresh(self, t: float, rows: Array) -> None:
        def product(direction: Array) -> Array:
            copy_to(flat(self.direction), direction)
            return self.model.read_along(t, view(rows, (self.size,), (1,)), self.direction, 0.0).values[1]

        self.notes[_LAYOUT], self.notes[_PLACE] = self.jacobians.add(product)
        self.notes[_JACOBIAN_TIME], self.factored[1] = t, 0.0
        self.notes[_JACOBIANS] += 1

    def _converge(self, rates: Any, t: float, step: float, rows: Array, following: Array, tolerance: Tolerance) -> bool:
        noise, size = max(1e-4, 1e-14 / tolerance.least_rtol), ZERO
        for iteration in range(hidden(_MOST_ITERATIONS)):
            rates.forget()
            changes = self._iterate(rates, t, step, rows, int(self.notes[_LAYOUT]), self.factors.rows())
            self._finish(rows, following)
            tolerance.weigh(rows, following)
            earlier, size = size, ZERO
            for stage in range(hidden(_STAGES)):
                size = primitive("maximum", size, tolerance.norm(block(changes, stage)))
            rate = size / earlier
            if iteration and (size < noise or size * rate < 0.01 * (1 - rate)):
                self.notes[ITERATIONS] = iteration + 1
                self.notes[_IS_SLOW] = iteration > 1 and size > noise and rate > 1e-3
                return True
            # The probes lag one iteration behind the state.
            if not size < np.inf or (iteration > 1 and not size * rate ** (_MOST_ITERATIONS - iteration) < 1):
                break
        return False

    def _error(self, step: float, tolerance: Tolerance) -> float:
        """The larger of the defect at the start, filtered as Hairer and Wanner do, and the error of interpolating."""
        combine(self.point, self.rate, 1 / step, block(self.estimates, 0), self.stages, _STAGES)
        self._solve(self.jacobians.envelope(int(self.notes[_LAYOUT])), self.factors.rows(), self.point, 1)
        error = tolerance.norm(self.point)
        combine(self.point, self.nothing, 0.1, block(self.estimates, 1), self.stages, _STAGES)
        return primitive("maximum", error, tolerance.norm(self.point))

    def accept(self, step: float) -> None:
        super().accept(step)
        copy_to(self.rate, self.following_rate)
        self.notes[_LAST_STEP] = step

    def resized(self, growth: float) -> float:
        """A step that would grow a little keeps its factors instead."""
        return 1.0 if 1 <= growth < 1.2 and not self.notes[_IS_SLOW] else growth

    def choices(self) -> tuple[float, ...]:
        return tuple([self.notes[choice] for choice in range(ITERATIONS + 1)])

    def restart(self) -> None:
        self.notes[_LAST_STEP], self.notes[_IS_SLOW], self.notes[_JACOBIAN_TIME] = np.inf, True, np.nan

    def effort(self) -> tuple[int, int]:
        return int(self.notes[_JACOBIANS]), int(self.notes[_FACTORINGS])

    def replayer(self, size: int) -> RadauReplay:
        return RadauReplay(self.jacobians, size)
