"""`solve_ivp`: its arguments, and the one or two runs that give its results."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from tangential._intrinsics import Array, at_compile_time, implements, known, order_of_derivatives, refuse
from tangential._intrinsics.solvers import refuse_unless
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.integrate_adaptive.course import FAILED, FIRST_EVENT, PATH, Request
from tangential._library.scipy.integrate_adaptive.events import Events
from tangential._library.scipy.integrate_adaptive.results import DenseOutput, Solution
from tangential._library.scipy.integrate_adaptive.solving import EXPLICIT, STIFF, Problem, Run, Settings
from tangential._library.scipy.integrate_adaptive.steering import Limits
from tangential._library.scipy.integrate_adaptive.tables import as_given, fixed, parts
from tangential._library.scipy.real_operands import real

_LEAST_RTOL = 100 * sys.float_info.epsilon
# Our stiff steps are far longer than SciPy's, and users plot them, or take their largest.
_POINTS_PER_STIFF_STEP = 8
# Of an event in one run behind that in another, as a share of the time so far. Any more, and they are two events.
_LARGEST_LAG = 0.1


@at_compile_time
def _method_name(method: Any) -> str | None:
    return next((name for name in EXPLICIT + STIFF if method in (name, getattr(integrate, name))), None)


def _for_each_part(tolerance: Array, name: str, y0: Array) -> Array:
    values = np.asarray(tolerance, float)
    if values.ndim > 0 and values.shape != y0.shape:
        raise ValueError(f"`{name}` has wrong shape.")
    values = detached(np.broadcast_to(values, y0.shape))
    return np.repeat(values, 2) if y0.dtype.kind == "c" else values


def settings_for(method: str, y0: Array, rtol: Array, atol: Array, limits: Limits) -> Settings:
    relative, absolute = np.maximum(_for_each_part(rtol, "rtol", y0), _LEAST_RTOL), _for_each_part(atol, "atol", y0)
    if np.any(absolute < 0):
        raise ValueError("`atol` must be positive.")
    # With no absolute tolerance, an element that stays zero would have no scale.
    return Settings(method, relative, np.maximum(absolute, 1e-290), y0.dtype.kind == "c", limits)


def _requested_times(t_eval: Array, start: float, stop: float) -> Array:
    times = real(t_eval)
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    given = detached(times)
    if np.any(given < min(start, stop)) or np.any(given > max(start, stop)):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if start != stop and np.any((given[1:] - given[:-1]) * np.sign(stop - start) <= 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")
    return times[: len(times) * (start != stop)]


def _initial_state(y0: Array, method: str) -> Array:
    y = np.asarray(y0)
    if y.dtype.kind == "c" and method in ("Radau", "LSODA"):
        raise ValueError("`y0` is complex, but the chosen solver does not support integration in a complex domain.")
    if y.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.all(np.isfinite(y)):
        raise ValueError("All components of the initial state `y0` must be finite.")
    return y.astype(complex if y.dtype.kind == "c" else float)


def _limits(first_step: float | None, max_step: float, span: float) -> Limits:
    if max_step <= 0:
        raise ValueError("`max_step` must be positive.")
    if first_step is not None and not 0 < fixed(first_step) <= abs(span):
        raise ValueError("`first_step` must be positive." if first_step <= 0 else "`first_step` exceeds bounds.")
    return Limits(0.0 if first_step is None else fixed(first_step), fixed(max_step), np.zeros(0))


def _runs(problem: Problem, times: Array, dense: bool, events: Events | None) -> tuple[Run, Run]:
    """One for the values and one for the derivatives. An explicit method has SciPy's values, whatever their error."""
    is_free, targets = times is None, np.array([problem.start]) if times is None else times
    each = is_free * (_POINTS_PER_STIFF_STEP if problem.is_stiff else 1)
    request = Request(detached(targets), each, is_free, dense, events)
    if problem.is_stiff:
        run = problem.with_derivatives(request, np.append(targets, problem.stop))
        return run, run
    shown = problem.as_scipy(request)
    if not order_of_derivatives():
        return shown, shown
    reached = shown.series(PATH)[0]
    if is_free:
        targets = np.concatenate((targets, reached[1 : len(reached) - (shown.status != FAILED)]))
    else:
        targets = targets[: len(reached)]
    request = Request(detached(targets), 0, is_free, dense, events, True)
    run = problem.with_derivatives(request, np.append(targets, problem.stop))
    message = "the derivative of this solution cannot be computed to the tolerance: it may be infinite"
    fix = "start or stop away from the singular point, or loosen `rtol` and `atol`"
    refuse_unless(run.status != FAILED or shown.status == FAILED, "solver-derivative", message, fix)
    return shown, run


def _series(shown: Run, run: Run, series: int, start: float, paired: bool) -> tuple[Array, Array]:
    times, states = run.series(series)
    if shown is not run:
        shown_times, shown_states = shown.series(series)
        count = min(len(times), len(shown_times))
        lag = np.max(np.abs(detached(times[:count]) - shown_times[:count]), initial=0.0)
        elapsed = np.max(np.abs(shown_times - start), initial=0.0)
        agree = (len(shown_times) == len(times) or shown.status == FAILED) and lag <= _LARGEST_LAG * elapsed
        message = "the events, or the times that are reached, change when this solve takes more accurate steps"
        refuse_unless(agree, "solver-derivative", message, "tighten `rtol` and `atol`, or lower `max_step`")
        times = with_derivative_of(times, shown_times[:count])
        states = with_derivative_of(states, shown_states[:count])
    return times, as_given(states, paired)


@implements(integrate.solve_ivp)
def solve_ivp(
    fun: Callable[..., Array],
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Array = 1e-3,
    atol: Array = 1e-6,
    max_step: float = np.inf,
    first_step: float | None = None,
    jac: Any = None,
    jac_sparsity: Any = None,
    lband: int | None = None,
    uband: int | None = None,
    min_step: float = 0.0,
) -> Solution:
    """The hints about the Jacobian are not needed, as we have the Jacobian itself."""
    if (name := _method_name(method)) is None:
        if isinstance(method, str):
            raise ValueError(f"`method` must be one of {EXPLICIT + STIFF} or OdeSolver class.")
        refuse("`solve_ivp` has no derivative with a solver class of your own", "name one of SciPy's methods")
    start, stop = [float(real(time)) for time in t_span]
    extra, y = () if args is None else tuple(args), _initial_state(y0, name)
    times = None if t_eval is None else _requested_times(t_eval, fixed(start), fixed(stop))
    settings = settings_for(name, y, rtol, atol, _limits(first_step, max_step, fixed(stop - start)))
    paired, is_vectorized, dense = settings.paired, known(vectorized), known(dense_output)

    def rate(t: float, state: Array) -> Array:
        given = as_given(state.copy(), paired)
        result = np.asarray(fun(t, given[:, None] if is_vectorized else given, *extra), y.dtype)
        result = np.ravel(result) if is_vectorized or (result.ndim > 1 and len(result) == 1) else result
        return parts(np.broadcast_to(result, y.shape))

    def level(event: Any, t: float, state: Array) -> Any:
        return event(t, as_given(state.copy(), paired), *extra)

    problem = Problem(rate, start, stop, parts(y), settings)
    watched = None
    if events is not None:
        watched = Events((events,) if callable(events) else tuple(events), level, fixed(start), parts(y))
    shown, run = _runs(problem, times, dense, watched)
    t, states = _series(shown, run, PATH, fixed(start), paired)
    t = t if t_eval is None else np.asarray(t_eval)[: len(t)].copy()
    sol = DenseOutput(shown, run, start, problem.y0, paired) if dense else None
    if watched is None:
        return Solution(shown, t, states.T, sol, None, None)
    found = [
        _series(shown, run, FIRST_EVENT + event, fixed(start), paired)
        for event, _ in enumerate((None,) * watched.count)
    ]
    return Solution(shown, t, states.T, sol, [pair[0] for pair in found], [pair[1] for pair in found])
