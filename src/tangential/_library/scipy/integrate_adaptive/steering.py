"""The adaptive loop of an initial value problem. It runs on constants."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, order_of_derivatives, put
from tangential._library.scipy.integrate_adaptive.course import FAILED, FINISHED, STOPPED, Course
from tangential._library.scipy.integrate_adaptive.crossings import Crossings
from tangential._library.scipy.integrate_adaptive.fronts import Fronts
from tangential._library.scipy.integrate_adaptive.model import Model, Probes, Tolerance
from tangential._library.scipy.integrate_adaptive.tables import ZERO, block, copy_to, finite, part, zeros

_EPSILON = sys.float_info.epsilon
_RUNNING = 2
_OVER_A_FRONT = 100.0  # as an error


class Limits(NamedTuple):
    """`first_step` is zero if it is left to the solver. No step passes one of the `stops`."""

    first_step: float
    max_step: float
    stops: Array


class Evaluator:
    """Gives the rates of the rows. It counts the calls, and keeps the first point with unexpected decisions."""

    def __init__(self, model: Model, probes: Probes, watches: bool) -> None:
        self.model, self.probes, self.watches = model, probes, watches
        self.calls, self.expected, self.latest, self.is_flipped, self.is_strict = [
            zeros(1, dtype=int) for _ in (None,) * 5
        ]
        self.flipped = zeros(1 + model.size)

    def __call__(self, t: float, rows: Array, target: Array) -> None:
        signature = self.model.rates(t, rows, target, self.probes, at(self.is_strict, 0) != 0)
        put(self.calls, at(self.calls, 0) + 1, 0)
        if self.watches:
            put(self.latest, signature, 0)
            if signature != at(self.expected, 0) and not at(self.is_flipped, 0):
                put(self.is_flipped, 1, 0)
                put(self.flipped, t, 0)
                copy_to(part(self.flipped, 1, self.model.size), part(rows, 0, self.model.size))

    def forget(self) -> None:
        put(self.is_flipped, 0, 0)

    def settle(self) -> None:
        """The latest decisions are expected from now on."""
        put(self.expected, at(self.latest, 0), 0)


def _first_step(
    rates: Evaluator, stepper: Any, t: float, span: float, rows: Array, tolerance: Tolerance, exact: bool
) -> float:
    """Hairer, Norsett and Wanner's estimate. Its second half matters only where SciPy's steps are to be repeated."""
    tolerance.weigh(rows, rows)
    size, speed = tolerance.norm(rows), tolerance.norm(stepper.rate)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    if not exact:
        return min(max(trial, 1e-12 * finite(abs(span))), 1e-3 * abs(span))
    step, rate = np.copysign(trial, span), np.zeros(len(rows))
    rates(t + step, rows + step * stepper.rate, rate)
    largest = max(speed, tolerance.norm(rate - stepper.rate) / trial)
    guess = max(1e-6, 1e-3 * trial) if largest <= 1e-15 else (0.01 / largest) ** -stepper.exponent
    return min(100 * trial, guess, abs(span))


def steer(
    rates: Evaluator,
    stepper: Any,
    course: Course,
    crossings: Crossings | None,
    t: float,
    rows: Array,
    tolerance: Tolerance,
    limits: Limits,
    exact: bool,
) -> int:
    """Returns the status. With `crossings` it locates switches, and if `exact` it takes the steps that SciPy does."""
    model, stop, direction, following = rates.model, course.stop, course.direction, np.zeros(len(rows))
    state, following_state = part(rows, 0, model.size), part(following, 0, model.size)
    status, length, is_stale, rejected, next_stop = _RUNNING, ZERO + limits.first_step, True, False, 0
    start, fronts = t, None if exact or not order_of_derivatives() else Fronts(model, stop - t)
    t, aim = ZERO + t, ZERO + np.inf  # how far the next step goes, if it is on its way to a switch
    while status == _RUNNING and direction * (stop - t) > 0 and model.size:
        least = 10 * _EPSILON * abs(t)
        # Where SciPy would not call the function, an error of arithmetic only rejects the step, until that is no help.
        rates.is_strict[0] = exact or is_stale or length < max(1e3 * least, 1e-300)
        if is_stale:
            rates(t, rows, stepper.rate)
            rates.settle()
            length = length or _first_step(rates, stepper, t, stop - t, rows, tolerance, exact)
            is_stale = False
        length = length if rejected else limits.max_step if length > limits.max_step else max(length, least)
        if not (length >= least and length > 0):
            status = FAILED
            break
        while next_stop < len(limits.stops) and not direction * (limits.stops[next_stop] - t) > least:
            next_stop += 1
        bound = limits.stops[next_stop] if next_stop < len(limits.stops) else stop
        bound = stop if direction * (bound - stop) > 0 else bound
        end = t + direction * min(length, aim)
        end = bound if direction * (end - bound) > 0 else end
        step, is_aimed, aim = end - t, aim < length, ZERO + np.inf
        rates.forget()
        error, crossing, reach = stepper.attempt(rates, t, step, rows, following, tolerance), -1, end
        weights, is_flipped = block(tolerance.weights, 0), rates.is_flipped[0] != 0
        if crossings is not None and model.order == 1 and is_flipped and not (is_aimed or rejected):
            is_flipped = not crossings.are_harmless(rates.flipped, t, state, end, following, weights)
        if crossings is not None and is_flipped:
            error, gap = crossings.judge(rates.flipped, t, rows, stepper.rate, tolerance, error, length, is_aimed)
            if gap == 0:
                step, crossing = ZERO, len(crossings.rows)
                reach, end, length = crossings.land(following_state, t, length)
            elif gap < np.inf:
                aim = gap
                continue
        # A start may lie on a jump, as at rest under friction.
        if fronts is not None and crossing < 0 and error < 1 and t != start and rates.probes.total:
            is_over = fronts.lies_in(t, step, state, following_state, stepper.rate, weights)
            error = ZERO + _OVER_A_FRONT if is_over and abs(step) > 100 * least else error
        growth = 0.9 * error**stepper.exponent
        if crossing < 0 and not error < 1:
            length, rejected = abs(step) * (growth if growth > 0.2 else 0.2), True
            continue
        if course.record(t, reach, state, following_state, step, crossing, rates.calls[0]):
            status = STOPPED
        if crossings is not None and crossing >= 0:
            crossings.add(t, rows, stepper.rate)
            stepper.restart()
            is_stale = True
        else:
            copy_to(rows, following)
            stepper.accept(step)
            rates.settle()
            if crossings is not None and not is_aimed:
                crossings.forget()
            length = length if is_aimed else abs(step) * stepper.resized(min(1.0 if rejected else 10.0, growth))
        t, rejected = end, False
    if status == _RUNNING:
        course.finish(state, rates.calls[0])
    return FINISHED if status == _RUNNING else status
