"""The record of one solve: the steps that it took, the switches that it crossed, and the samples that it made."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, hidden, put
from tangential._library.scipy.integrate_adaptive.events import Events, Lookout
from tangential._library.scipy.integrate_adaptive.tables import Table, combine, copy_to, lagrange, part, zeros

# The columns of a step. One of no length is a crossing, or the rest at the end.
TIME, LENGTH, SAMPLES, CROSSING, CALLS, JACOBIANS, CHOICES = range(7)
_MOST_CHOICES = 5
# The columns of a sample, after its time. Its cause is the event that sets its time, and its target the position of the
# time that was asked for. Either may be -1.
SERIES, SHARE, CAUSE, TARGET, STEP, STATE = range(1, 7)
# The series. The events' follow.
PATH, DENSE, FIRST_EVENT = range(3)
FAILED, FINISHED, STOPPED = -1, 0, 1
_OVERRUN = 1.5  # in steps


class Request(NamedTuple):
    """What to sample: at `times`, `each` times in every step, and at the end if `final`.

    If it `overruns`, the times are those that another run reached, whose last event may have come a little later.
    """

    times: Array
    each: int
    final: bool
    dense: bool
    events: Events | None
    overruns: bool = False


class Interpolator:
    """Gives the state within the step that a stepper has just taken."""

    def __init__(self, stepper: Any) -> None:
        self.stepper, self.basis = stepper, zeros(len(stepper.nodes))
        self.weights, self.nothing = zeros(stepper.shares.shape[1]), zeros(stepper.shares.shape[1])

    def fill(self, target: Array, y: Array, step: float, share: float) -> None:
        stepper = self.stepper
        lagrange(self.basis, stepper.nodes, share)
        combine(self.weights, self.nothing, 1.0, self.basis, stepper.shares, len(self.basis))
        scale, terms = stepper.scale(step) if step else 0.0, len(self.weights) * (step != 0)
        combine(target, y, scale, self.weights, stepper.stages, terms)


class Course:
    def __init__(self, stepper: Any, request: Request, t: float, stop: float, y: Array, keeps_steps: bool) -> None:
        self.stepper, self.request, self.size, self.keeps_steps = stepper, request, len(y), keeps_steps
        self.stop, self.direction = stop, 1.0 if stop >= t else -1.0
        self.steps, self.samples, self.bounds = Table(CHOICES + _MOST_CHOICES), Table(STATE + len(y)), Table(2)
        self.interpolator, self.served = Interpolator(stepper), zeros(1, dtype=int)
        self.lookout = None if request.events is None else Lookout(request.events, t, y)

    def record(self, t: float, end: float, y: Array, following: Array, step: float, crossing: int, calls: int) -> bool:
        """A step, or with no length a leap to `end`. Returns whether an event ends the solve in it."""
        request, first, terminal = self.request, len(self.samples), -1

        def sample(series: int, time: float, cause: int = -1, target: int = -1) -> None:
            self.samples.add(time, series, (time - t) / step if step else 0.0, cause, target, len(self.steps))

        if self.lookout is not None:
            point = np.zeros(self.size)

            def state_at(time: float) -> Array:
                self.interpolator.fill(point, y, step, (time - t) / step)
                return point

            terminal = self.lookout.look(t, end, following, state_at, step == 0)
            for event in range(len(self.lookout.roots)):
                if not np.isnan(self.lookout.roots[event]):
                    sample(FIRST_EVENT + event, self.lookout.roots[event], event)
            end = self.lookout.roots[terminal] if terminal >= 0 else end
        self._serve(t, step, t + _OVERRUN * step if request.overruns and terminal >= 0 and step else end)
        for k in range(1, request.each + 1 if step else 0):
            time = end if k == request.each else t + (end - t) * k / request.each
            if k < request.each or (terminal < 0 and end != self.stop):
                sample(PATH, time)
        if request.final and terminal >= 0:
            sample(PATH, end, terminal)
        if request.dense and step:
            self.bounds.add(t, step)
            for k in range(hidden(len(self.stepper.nodes))):
                self.samples.add(end, DENSE, at(self.stepper.nodes, k), -1, -1, len(self.steps))
        for k in range(first, len(self.samples)):
            self.interpolator.fill(part(self.samples[k], STATE, self.size), y, step, at(self.samples[k], SHARE))
        self._note(t, step, crossing, calls)
        return terminal >= 0

    def _serve(self, t: float, step: float, end: float) -> None:
        times, done = self.request.times, at(self.served, 0)
        while done < len(times) and self.direction * (end - at(times, done)) >= 0:
            share = (at(times, done) - t) / step if step else 0.0
            self.samples.add(at(times, done), PATH, share, -1, done, len(self.steps))
            done += 1
        put(self.served, done, 0)

    def _note(self, t: float, step: float, crossing: int, calls: int) -> None:
        if self.keeps_steps:
            self.steps.add(
                t, step, len(self.samples), crossing, calls, self.stepper.effort()[0], *self.stepper.choices()
            )

    def finish(self, y: Array, calls: int) -> None:
        """At the end of the span."""
        first = len(self.samples)
        self._serve(self.stop, 0.0, self.stop)
        if self.request.final:
            self.samples.add(self.stop, PATH, 0.0, -1, len(self.request.times), len(self.steps))
        for k in range(first, len(self.samples)):
            copy_to(part(self.samples[k], STATE, self.size), y)
        self._note(self.stop, 0.0, -1, calls)
