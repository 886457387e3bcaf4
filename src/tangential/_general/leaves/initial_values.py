"""SciPy's solvers of differential equations. Their steps are differentiated, but not the choice of those steps."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np
import scipy

from tangential._diagnostics import DifferentiationError
from tangential._general.leaves.charts import copied
from tangential._general.leaves.compiled import compiled
from tangential._general.leaves.jumps import RightHandSide
from tangential._general.leaves.marking import following
from tangential._general.leaves.operators import is_matrix, tried
from tangential._general.running import foreign
from tangential._general.running.calls import aside, callee, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.swapping import READY, give_hooks
from tangential._general.running.table import leaf
from tangential._general.state.doubts import Doubts
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.tape import weights
from tangential._intrinsics import order_of_derivatives

_MOST_HALVINGS, _TIGHTEST = 10, 1e-13


@leaf("scipy.integrate: odeint")
def solve_on_a_grid(run: Run, solver: Any, /, func: Any, y0: Any, t: Any, args: Any = (), **options: Any) -> Any:
    """The value is `odeint`'s. The derivative is the compiled solver's if it can be, and else `solve_ivp`'s."""
    if not Reach(run.shadows, [func]).is_active:
        return compiled(run, solver, func, y0, t, args, **options)
    with suspended():
        result = solver(tried(run, func, True), y0, t, args, **options | {"full_output": True})
    values, report = foreign.denied(run, result, (), foreign.loss_for(solver))
    rates = func if options.get("tfirst") else _time_first(callee(func))
    values = _solved_again(run, values, rates, y0, np.asarray(t)[[0, -1]], t, args, bool(np.any(report["mused"] == 2)))
    return (values, report) if options.get("full_output") else values


def _solved_again(run: Run, states: np.ndarray, *problem: Any) -> Any:
    return following(run, states.copy(), aside(run, functools.partial(HOOKS.solution_like, states.copy(), *problem)))


def _by_lsoda(run: Run, solver: Any, given: dict[str, Any]) -> Any:
    """Its steps are Fortran's. Only the states at the times that it returns have derivatives."""
    with suspended():
        result = solver(**given | {"fun": tried(run, given["fun"], True)})
        times, is_stiff = result.t.copy(), bool(result.njev)
    result = foreign.denied(run, result, (), foreign.loss_for(solver))
    are_times_fixed = not Reach(run.shadows, [given["t_span"], given.get("t_eval")]).is_active
    if result.status == 0 and len(times) and are_times_fixed and not given.get("vectorized"):
        problem = given["fun"], given["y0"], given["t_span"], times, given.get("args"), is_stiff
        result["t"], result["y"] = times, _solved_again(run, result.y.T, *problem).T
    return result


def _time_first(function: Any) -> Any:
    READY.add(swapped := lambda time, state, *extra: function(state, time, *extra))  # type: ignore[arg-type]
    return swapped


@leaf("scipy.integrate._ivp.common: norm", "scipy.integrate._ivp.rk: DOP853._estimate_error_norm")
def size_of_error(run: Run, function: Any, /, *arguments: Any) -> Any:
    """The steps follow from it. Near a kink, their derivatives would grow without bound."""
    with suspended():
        return copied(function(*arguments))


@leaf("scipy.integrate: solve_ivp")
def initial_value_problem(run: Run, solver: Any, /, fun: Any, *arguments: Any, **keywords: Any) -> Any:
    with suspended():
        given = inspect.signature(solver).bind(fun, *arguments, **keywords).arguments
        given |= given.pop("options", {})
    if given.get("method") == "LSODA" and Reach(run.shadows, given.values()).is_active:
        return _by_lsoda(run, solver, {name: value for name, value in given.items() if value is not None})
    if not give_hooks(solver):
        return unknown(run, solver, fun, *arguments, **keywords)
    rates, start = RightHandSide(run, fun), (len(run.tape.steps), run.tape.count)
    with suspended():
        run.doubts.roughness = max(run.doubts.roughness, np.max(given.get("rtol", 1e-3)) ** 0.5)
    with run.doubting(Doubts()):  # the solver's own choices are no guards
        result = solver(rates.watched, *arguments, **keywords)
        is_active, step = Reach(run.shadows, [result.y, result.y_events]).is_active, rates.longest_step()
        if (is_active or rates.makes_choices) and rates.has_moving_jump():
            return _by_the_compiled_solver(run, solver, given, result)
        if is_active and result.status >= 0 and len(result.t) and step:
            _refine(run, solver, given | {"fun": rates.watched}, result, step, *start)
    if not step and Reach(run.shadows, [given["t_span"]]).is_active:
        run.doubts.note_guard("span")
    return result


def _by_the_compiled_solver(run: Run, solver: Any, given: dict[str, Any], result: Any) -> Any:
    """Only that follows a jump that moves. It takes derivatives in the start and in `args`, and of the states alone."""
    if result.status or Reach(run.shadows, [given["fun"], given["t_span"], given.get("t_eval")]).is_active:
        message = "the right-hand side jumps at a place that moves, which only the compiled solver can follow"
        fix = "pass its parameters in `args`, smooth it, or end the solution there by an event"
        run.refusal = refusal("solver-derivative", message, fix)
        return result
    times, states = copied(result.t), copied(result.y)
    options = {name: given[name] for name in ("method", "rtol", "atol", "max_step", "vectorized") if name in given}
    problem = given["fun"], tuple(given["t_span"]), given["y0"], times, tuple(given.get("args") or ())
    states = compiled(run, solve_ivp, states, *problem, **options)
    rest = {name: result[name] for name in ("sol", "t_events", "y_events")}
    result.update(foreign.denied(run, rest, (), foreign.loss_for(solver)), y=states)
    return result


def solve_ivp(states: Any, rates: Any, span: Any, start: Any, times: Any, extra: Any, **options: Any) -> Any:
    """For the compiler. In Python it gives the states that are known already."""
    if not order_of_derivatives():
        return states
    return scipy.integrate.solve_ivp(rates, span, start, t_eval=times, args=extra, **options).y


def _refine(run: Run, solver: Any, given: dict[str, Any], result: Any, step: float, since: int, older: int) -> None:
    """The steps suit the value. A state at rest, or a drive of zero, needs shorter ones for its derivative."""
    with suspended():
        rtol, atol = max(np.max(given.get("rtol", 1e-3)), _TIGHTEST), np.array(given.get("atol", 1e-6))
        sizes = np.abs(result.y).max(1, keepdims=True) + atol.reshape(-1, 1) / rtol + 1e-300
        tangent = weights(result.y.size).reshape(result.y.shape) * (sizes.min() / sizes)

    def slopes(states: np.ndarray) -> np.ndarray:
        """In each node from before the solve."""
        port = run.shadows.port(states)
        return run.tape.since(since).pull_back(port, tangent)[:older] if port else np.zeros(older)

    events = [given["events"]] if callable(given.get("events")) else given.get("events")
    callbacks = {"fun": _quiet(run, given["fun"]), "events": events and [_quiet(run, event) for event in events]}
    callbacks |= {"jac": _quiet(run, given["jac"], _constant_copy)} if callable(given.get("jac")) else {}
    states, solution, old = result.y, result, None
    for halvings in range(1, _MOST_HALVINGS + 1):
        share = max(8.0**-halvings, _TIGHTEST / rtol)
        options = {"max_step": step / 2**halvings, "rtol": share * rtol, "atol": share * atol}
        finer = solver(**given | callbacks | options | {"dense_output": True, "t_eval": None})
        finer_states = HOOKS.states_like(result, finer, given.get("t_eval") is None)
        try:
            with suspended():
                old, new = slopes(states) if old is None else old, slopes(finer_states)
                # No derivative can be better than its value, as that of a chaotic system shows.
                allowed = 10 * max(rtol, 1e-9) + 2 * np.max(np.abs(finer_states - states) / sizes)
                allowed += np.sqrt(rtol) * (halvings > 2)  # across a kink, it converges at half the order
                is_off = np.abs(new - old) > allowed * (np.abs(new) + 1e-4 * np.abs(new).max())
        except DifferentiationError:  # which the real sweep raises, if the result depends on it
            return
        if not is_off.any():
            break
        states, solution, old = finer_states, finer, new
    else:
        message = "the derivative of this solution does not settle as its steps get shorter"
        run.refusal = refusal("solver-derivative", message, "smooth the right-hand side, or solve a shorter span")
    if solution is not result:
        _adopt(run, result, states, solution)


def _constant_copy(matrix: Any) -> Any:
    with suspended():
        return matrix.copy() if is_matrix(matrix) else np.array(matrix)


def _quiet(run: Run, function: Any, copy: Any = None) -> Any:
    """A callback for a solve that Python would not make. Its result is copied before its writes are undone."""

    def call(*arguments: Any) -> Any:
        return aside(run, lambda: (copy or callee(np.array))(callee(function)(*arguments)))

    vars(call).update({name: getattr(function, name) for name in ("terminal", "direction") if hasattr(function, name)})
    READY.add(call)  # type: ignore[arg-type]
    return call


def _adopt(run: Run, result: Any, states: np.ndarray, finer: Any) -> None:
    """The numbers stay SciPy's, but for those of the dense output."""
    result["y"], result["sol"] = following(run, result.y, states), result.sol and finer.sol
    for key in ("t_events", "y_events") if result.t_events else ():
        for at, (own, better) in enumerate(zip(result[key], finer[key], strict=True)):
            result[key][at] = following(run, own, better) if own.shape == better.shape else own
