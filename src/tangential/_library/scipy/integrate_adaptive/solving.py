"""One initial value problem, in real numbers, from its steering to its samples and their derivatives."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tangential._intrinsics import Array, at, hidden, order_of_derivatives, put
from tangential._intrinsics.solvers import varies
from tangential._library.numpy.matrices import detached
from tangential._library.scipy.integrate_adaptive import course as columns
from tangential._library.scipy.integrate_adaptive.course import Course, Request
from tangential._library.scipy.integrate_adaptive.crossings import Crossings
from tangential._library.scipy.integrate_adaptive.explicit import ExplicitSteering, tableau
from tangential._library.scipy.integrate_adaptive.model import Function, Model, Probes, Tolerance, no_probes, probes_for
from tangential._library.scipy.integrate_adaptive.radau import RadauSteering
from tangential._library.scipy.integrate_adaptive.replay import anchored, replay, retimed
from tangential._library.scipy.integrate_adaptive.steering import Evaluator, Limits, steer
from tangential._library.scipy.integrate_adaptive.switching import SwitchingSteering
from tangential._library.scipy.integrate_adaptive.tables import block, copy_to, finite, fixed, flat, part

EXPLICIT, STIFF = ("RK23", "RK45", "DOP853"), ("Radau", "BDF", "LSODA")


class Settings(NamedTuple):
    """The tolerances have an element for each real number of the state."""

    method: str
    rtol: Array
    atol: Array
    paired: bool
    limits: Limits


class Run(NamedTuple):
    """`times` and `states` are those of the course's samples."""

    course: Course
    times: Array
    states: Array
    status: int
    calls: int

    def series(self, series: int) -> tuple[Array, Array]:
        samples, count = self.course.samples, 0
        times, states = np.zeros(len(samples)), np.zeros(self.states.shape)
        for k in range(len(samples)):
            if at(samples[k], columns.SERIES) == series:
                put(times, at(self.times, k), count)
                copy_to(block(states, count), block(self.states, k))
                count += 1
        return times[:count], states[:count]


class Problem:
    def __init__(self, function: Function, start: float, stop: float, y0: Array, settings: Settings) -> None:
        self.start, self.stop, self.y0, self.settings = start, stop, y0, settings
        self.is_stiff = settings.method in STIFF
        self.model = Model(function, fixed(start), y0.copy(), self.is_stiff)
        self.parameters, self.has_switches = self.model.survey(fixed(start), detached(y0))

    def as_scipy(self, request: Request) -> Run:
        """In the steps that SciPy's explicit method takes, with no derivative."""
        return self._run(request, no_probes(), detached(self.y0), None)

    def with_derivatives(self, request: Request, targets: Array) -> Run:
        """`targets` has the times of the request and then the end of the span, with their derivatives."""
        size, moves = self.model.size, False
        for i in range(size):
            moves |= varies(at(self.y0, i))
        probes = probes_for(self.parameters + size * moves + varies(self.start), size)
        rows = np.zeros((probes.rows, size))
        copy_to(flat(rows), detached(self.y0))
        rate = self.model.read(fixed(self.start), detached(self.y0)).values[0]
        for probe in range(probes.total):
            delay = varies(self.start) * probes.movement(probe, 0.0, self.parameters + size * moves)
            for i in range(hidden(size)):
                own = moves * probes.movement(probe, at(rows, 0, i), self.parameters + i)
                put(rows, own - delay * finite(at(rate, i)), probes.row(probe), i)
        return self._run(request, probes, flat(rows), targets)

    def _stepper(self, request: Request, probes: Probes) -> Any:
        model, method = self.model, self.settings.method
        if self.is_stiff:
            return (SwitchingSteering if method == "LSODA" else RadauSteering)(model, probes.rows)
        interpolates = request.dense or request.events is not None or len(request.times) > request.each
        return ExplicitSteering(tableau(method), probes.rows * model.size, interpolates)

    def _run(self, request: Request, probes: Probes, rows: Array, targets: Array) -> Run:
        model, settings, start, exact = self.model, self.settings, fixed(self.start), targets is None
        crossings = Crossings(model, probes, fixed(self.stop) - start) if self.has_switches and not exact else None
        rates, stepper = Evaluator(model, probes, crossings is not None), self._stepper(request, probes)
        tolerance = Tolerance(settings.rtol, settings.atol, settings.paired, probes.rows)
        course = Course(stepper, request, start, fixed(self.stop), part(rows, 0, model.size), not exact)
        status = steer(rates, stepper, course, crossings, start, rows, tolerance, settings.limits, exact)
        if exact or not order_of_derivatives():
            samples = course.samples.rows()
            times, states = detached(samples[:, columns.TIME]), detached(samples[:, columns.STATE :])
        else:
            states = anchored(course, replay(model, course, crossings, self.start, self.y0), tolerance)
            times = retimed(model, course, states, targets)
            states = model.doubted(states) if self.has_switches else states
        return Run(course, times, states, status, int(rates.calls[0]))
