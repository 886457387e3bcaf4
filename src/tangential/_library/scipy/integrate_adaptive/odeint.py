"""`odeint`: its arguments and its report."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from tangential._intrinsics import Array, call_python, implements, known
from tangential._library.numpy.matrices import detached
from tangential._library.scipy.integrate_adaptive import course as columns
from tangential._library.scipy.integrate_adaptive.course import FAILED, Request
from tangential._library.scipy.integrate_adaptive.initial_value import settings_for
from tangential._library.scipy.integrate_adaptive.radau import ITERATIONS
from tangential._library.scipy.integrate_adaptive.solving import Problem, Run
from tangential._library.scipy.integrate_adaptive.steering import Limits
from tangential._library.scipy.integrate_adaptive.tables import fixed
from tangential._library.scipy.real_operands import real

_TOLERANCE = 1.49012e-8
_FAILURE = "Repeated error test failures (internal error)."


def _warn_of_failure() -> None:
    warnings.warn(f"{_FAILURE} Run with full_output = 1 to get quantitative information.", integrate.ODEintWarning, 2)


def _report(run: Run, count: int) -> dict[str, Any]:
    """LSODA's statistics for each time after the first, of our own steps."""
    samples, steps = run.course.samples.rows(), run.course.steps.rows()
    positions, rows = np.zeros(count - 1, np.int32), np.zeros((count - 1, steps.shape[1]))
    for k in range(1, len(samples)):
        positions[k - 1] = int(fixed(samples[k, columns.STEP]))
        rows[k - 1] = detached(steps[positions[k - 1]])
    return {
        "hu": np.abs(rows[:, columns.LENGTH]),
        "tcur": rows[:, columns.TIME] + rows[:, columns.LENGTH],
        "tolsf": np.zeros(count - 1),
        "tsw": np.zeros(count - 1),
        "nst": positions + np.int32(1),
        "nfe": rows[:, columns.CALLS].astype(np.int32),
        "nje": rows[:, columns.JACOBIANS].astype(np.int32),
        "nqu": np.full(count - 1, len(run.course.stepper.nodes) - 1, np.int32),
        "imxer": -1,
        "lenrw": 0,
        "leniw": 0,
        "mused": (1 + (rows[:, columns.CHOICES + ITERATIONS] > 0)).astype(np.int32),
        "message": _FAILURE if run.status == FAILED else "Integration successful.",
    }


@implements(integrate.odeint)
def odeint(
    func: Callable[..., Array],
    y0: Array,
    t: Array,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: int = 0,
    full_output: int = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Array = None,
    atol: Array = None,
    tcrit: Array = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: int = 0,
    tfirst: bool = False,
) -> Any:
    """What tunes LSODA's own workings, or tells it the Jacobian, is not needed."""
    times, y = real(t), np.array(real(y0), ndmin=1)
    if not isinstance(args, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    if y.ndim > 1 or times.ndim != 1:
        raise ValueError("Initial condition y0 and output times t must be one-dimensional.")
    if len(times) == 0:
        raise ValueError("compiled code cannot integrate to no times")
    given = detached(times)
    if not (np.all(given[1:] >= given[:-1]) or np.all(given[1:] <= given[:-1])):
        raise ValueError(
            "The values in t must be monotonically increasing or monotonically decreasing; repeated values are allowed."
        )
    is_time_first = known(tfirst)

    def rate(time: float, state: Array) -> Array:
        result = real(func(time, state.copy(), *args) if is_time_first else func(state.copy(), time, *args))
        if result.ndim > 1:
            raise RuntimeError(f"The array returned by func must be one-dimensional, but got ndim={result.ndim}.")
        if result.size != len(y):
            raise RuntimeError("The size of the array returned by func does not match the size of y0.")
        return np.broadcast_to(result, y.shape).copy()

    stops = np.zeros(0) if tcrit is None else detached(np.ravel(real(tcrit)))
    limits = Limits(abs(fixed(h0)), fixed(hmax) if hmax > 0 else np.inf, stops)
    rtol, atol = [_TOLERANCE if each is None else each for each in (rtol, atol)]
    problem = Problem(rate, times[0], times[-1], y, settings_for("LSODA", y, rtol, atol, limits))
    run = problem.with_derivatives(Request(given, 0, False, False, None), times)
    states = np.full((len(times), len(y)), np.nan)
    states[: len(run.states)], states[0] = run.states, y
    if run.status == FAILED:
        call_python(_warn_of_failure, like=None, pure=False)
    return (states, _report(run, len(times))) if known(full_output) else states
