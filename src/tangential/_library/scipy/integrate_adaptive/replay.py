"""The steps of a solve, taken again as plain code that is differentiated."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._declarations.helpers import checkpointed
from tangential._intrinsics import Array, at, hidden, order_of_derivatives, primitive, put
from tangential._intrinsics.solvers import refuse_unless, varies
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.integrate_adaptive import course as columns
from tangential._library.scipy.integrate_adaptive.course import Course, Interpolator
from tangential._library.scipy.integrate_adaptive.crossings import Crossings
from tangential._library.scipy.integrate_adaptive.model import Model, Tolerance
from tangential._library.scipy.integrate_adaptive.switches import flow
from tangential._library.scipy.integrate_adaptive.tables import ZERO, block, copy_to, fixed, part, whole


def replay(model: Model, course: Course, crossings: Crossings | None, start: float, y0: Array) -> Array:
    """The state at each sample, as if its time were constant."""
    size = model.size
    stepper: Any = course.stepper.replayer(size)
    interpolator, states = Interpolator(stepper), np.zeros((len(course.samples), size))
    y, following = y0.copy(), np.zeros(size)
    if varies(start):
        rate = detached(model.rate(start, y0))
        copy_to(y, flow(model.rate, start, y0, rate, fixed(start) - start, order_of_derivatives()))

    def rates(t: float, state: Array, target: Array) -> None:
        copy_to(target, model.rate(t, state))

    done, is_first = 0, True
    for position in checkpointed(range(len(course.steps))):
        row = course.steps[position]
        t, step, count = fixed(at(row, columns.TIME)), fixed(at(row, columns.LENGTH)), whole(row, columns.SAMPLES)
        if step:
            stepper.repeat(rates, t, step, y, following, row[columns.CHOICES :], is_first)
        for k in range(done, count):
            interpolator.fill(block(states, k), y, step, fixed(at(course.samples[k], columns.SHARE)))
        if step:
            stepper.accept(step)
            copy_to(y, following)
        elif crossings is not None and at(row, columns.CROSSING) >= 0:
            copy_to(y, crossings.crossed(whole(row, columns.CROSSING), t, y))
        done, is_first = count, not step
    return states


def anchored(course: Course, states: Array, tolerance: Tolerance) -> Array:
    """The samples that steering made, with the derivatives of their replay, which has to agree with them."""
    steered, worst = course.samples.rows()[:, columns.STATE :], ZERO
    for i in range(hidden(states.shape[1])):
        size = distance = ZERO
        for k in range(len(states)):
            size = max(size, abs(fixed(at(steered, k, i))))
            distance = primitive("maximum", distance, abs(fixed(at(states, k, i) - at(steered, k, i))))
        allowed = 10 * (at(tolerance.atol, i) + max(at(tolerance.rtol, i), 1e-10) * size)
        worst = primitive("maximum", worst, distance - allowed)
    message = "the solution differed when its steps were taken again: the right-hand side has a state, or is chaotic"
    fix = "make it depend on its arguments alone, with no random draws, or integrate over a shorter span"
    refuse_unless(worst <= 0, "solver-derivative", message, fix)
    return with_derivative_of(states, steered)


def retimed(model: Model, course: Course, states: Array, targets: Array) -> Array:
    """Lets each sample follow its time, which is a target or an event's. Changes the states, and returns the times."""
    events, order, times = course.request.events, order_of_derivatives(), np.zeros(len(states))
    for k in range(len(states)):
        sample = course.samples[k]
        t = fixed(at(sample, columns.TIME))
        cause, target = whole(sample, columns.CAUSE), whole(sample, columns.TARGET)
        delay = primitive("surrogate", 0.0, at(targets, target)) if target >= 0 else 0.0
        if (events is not None and cause >= 0) or (target >= 0 and varies(delay)):
            y = part(block(states, k), 0, model.size).copy()
            rate = detached(model.rate(t, y))

            def state_after(delay: float, t: float = t, y: Array = y, rate: Array = rate) -> Array:
                return flow(model.rate, t, y, rate, delay, order)

            if events is not None and cause >= 0:
                delay = events.delay(cause, t, y, rate, state_after)
            copy_to(block(states, k), state_after(delay))
        put(times, t + delay, k)
    return times
