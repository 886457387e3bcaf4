"""SciPy's minimizers. Each searches in Python, and what it finds is then given its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from tangential._intrinsics import Array, call_python, constant_object, follows_result, known, parameter_count, solvers
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.optimize import with_arguments
from tangential._library.scipy.optimize_conditions import UNBOUNDED, Function, Problem

Search = Callable[[Any], Any]
_TAKE_CONSTRAINTS = "", "cobyla", "cobyqa", "slsqp", "trust-constr"
_TAKE_BOUNDS = *_TAKE_CONSTRAINTS, "nelder-mead", "powell", "l-bfgs-b", "tnc"
_COUNTS = "status", "nit", "nfev"
_NUMBER = np.float64(0.0)


def _require(is_known: Any) -> None:
    message = "this search has not ended at a smooth minimum that stands alone, so its derivative is not known"
    fix = "tighten its tolerance, smooth the function, or leave out unknowns and constraints that are redundant"
    solvers.refuse_unless(is_known, "solver-derivative", message, fix)


def _solution(problem: Problem, found: Any, has_succeeded: Any) -> tuple[Array, Any]:
    """With whether its derivative is known, as that of a constant is."""
    x = np.array(found, float).ravel()
    if not solvers.varies(np.sum(x)):
        return detached(x), True
    return problem.solution(detached(x), has_succeeded)


def _like(formula: Any, found: Any) -> Any:
    shaped = with_derivative_of(np.reshape(formula, np.shape(found)), detached(np.asarray(found)))
    return shaped if isinstance(found, np.ndarray) else shaped[()]


def _point(problem: Problem, found: Any, has_succeeded: Any = True) -> Any:
    x, is_known = _solution(problem, found, has_succeeded)
    _require(is_known)
    return _like(x, found)


def _numbers_in(found: Any, name: str, shape: tuple[int, ...]) -> Any:
    return np.full(shape, np.nan)[()] if found[name] is None else np.asarray(found[name], float).reshape(shape)[()]


class _Result:
    """SciPy's, in which some fields have derivatives. A failure matters only if one of those is read."""

    stands_for, shows_its_fields = optimize.OptimizeResult, True

    def __init__(self, found: Any, problem: Problem, like: Any, **formulas: Function) -> None:
        self._found = found
        end = call_python(_numbers_in, found, "x", np.shape(like), like=like)
        x, is_known = _solution(problem, end, self.success)
        self._is_known, self._fields = is_known and not np.any(np.isnan(detached(x))), {"x": _like(x, end)}
        for name, formula in formulas.items():
            value = np.asarray(formula(x))
            shown = call_python(_numbers_in, found, name, value.shape, like=detached(value)[()])
            self._fields[name] = _like(value, shown)

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        assigned = {name: value for name, value in fields.items() if not name.startswith("_")}
        followed = fields["_fields"] if fields["_is_known"] else {}
        return optimize.OptimizeResult(fields["_found"], **followed | assigned)

    def __getattr__(self, name: str) -> Any:
        if name == "success" or name in _COUNTS:
            return call_python(getattr, constant_object(self._found), name, like=0 if name in _COUNTS else False)
        if name == "message":
            return str(constant_object(self._found).message)
        if name not in self._fields:
            return getattr(self._found, name)
        _require(self._is_known)
        return self._fields[name]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _sides(bounds: Any) -> Any:
    """The lower bounds and the upper, from a pair for each unknown."""
    if bounds is None:
        return UNBOUNDED
    if isinstance(bounds, optimize.Bounds):
        return bounds.lb, bounds.ub
    lows = [-np.inf if low is None else float(low) for low, _ in bounds]
    return np.array(lows), np.array([np.inf if high is None else float(high) for _, high in bounds])


def _slacks_of(constraint: Any) -> tuple[Any, ...]:
    if isinstance(constraint, dict):
        slack = with_arguments(constraint["fun"], tuple(constraint.get("args", ())))
        return ((slack, constraint["type"].lower() == "eq"),)
    matrix, low, high = constraint.A, constraint.lb, constraint.ub
    has_top = (low < high) & (high < np.inf)
    above = (lambda x: np.where(low > -np.inf, matrix @ x - low, 1.0)), low == high
    return above, ((lambda x: np.where(has_top, high - matrix @ x, 1.0)), False)


@follows_result(optimize.minimize)
def minimize(
    search: Search,
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: Any = None,
    jac: Any = None,
    *,
    bounds: Any = None,
    constraints: Any = (),
    **_: Any,
) -> Any:
    listed = constraints if isinstance(constraints, (list, tuple)) else () if constraints is None else (constraints,)
    if callable(method) or not all([isinstance(each, (dict, optimize.LinearConstraint)) for each in listed]):  # noqa: C419
        return NotImplemented
    name, function = known(method or "").lower(), with_arguments(fun, args)
    slacks = [pair for each in listed for pair in _slacks_of(each)] if name in _TAKE_CONSTRAINTS else []
    objective = (lambda x: function(x)[0]) if jac is True else function
    problem = Problem(objective, _sides(bounds if name in _TAKE_BOUNDS else None), slacks)
    return _Result(search(...), problem, np.empty(np.size(x0)), fun=problem.value)


@follows_result(optimize.minimize_scalar)
def minimize_scalar(
    search: Search, fun: Any, bracket: Any = None, bounds: Any = None, args: Any = (), method: Any = None, **_: Any
) -> Any:
    problem = Problem(lambda x: with_arguments(fun, args)(x[0]), UNBOUNDED if bounds is None else bounds)
    return NotImplemented if callable(method) else _Result(search(...), problem, _NUMBER, fun=problem.value)


@follows_result(optimize.fminbound)
def fminbound(search: Search, func: Any, x1: Any, x2: Any, args: Any = (), *, full_output: Any = 0, **_: Any) -> Any:
    problem = Problem(lambda x: with_arguments(func, args)(x[0]), (x1, x2))
    return NotImplemented if full_output else _point(problem, search(_NUMBER))


def _of_squares(residuals: Function, bounds: Any) -> Problem:
    sides = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return Problem(lambda x: np.sum(np.asarray(residuals(x)) ** 2) / 2, [np.asarray(side) for side in sides])


@follows_result(optimize.least_squares)
def least_squares(
    search: Search,
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    bounds: Any = UNBOUNDED,
    *,
    loss: Any = "linear",
    args: Any = (),
    kwargs: Any = None,
    **_: Any,
) -> Any:
    def residuals(x: Array) -> Array:
        return np.atleast_1d(np.asarray(fun(x.copy(), *args, **(kwargs or {}))))

    if loss != "linear":
        return NotImplemented
    problem = _of_squares(residuals, bounds)
    return _Result(search(...), problem, np.empty(np.size(x0)), fun=residuals, cost=problem.value)


@follows_result(optimize.leastsq)
def leastsq(search: Search, func: Any, x0: Any, args: Any = (), *, full_output: Any = False, **_: Any) -> Any:
    if full_output:
        return NotImplemented
    found, status = search((np.empty(np.size(x0)), 0))
    return _point(_of_squares(with_arguments(func, args), UNBOUNDED), found, 1 <= status <= 4), status


@follows_result(optimize.curve_fit)
def curve_fit(
    search: Search,
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    *,
    bounds: Any = UNBOUNDED,
    loss: Any = "linear",
    nan_policy: Any = None,
    full_output: Any = False,
    **_: Any,
) -> Any:
    if loss != "linear" or nan_policy is not None or full_output or (sigma is not None and np.ndim(sigma) > 1):
        return NotImplemented
    places = np.asarray(xdata, float) if isinstance(xdata, (list, tuple, np.ndarray)) else xdata
    heights, spreads = np.asarray(ydata, float), 1.0 if sigma is None else np.asarray(sigma, float)
    count = parameter_count(f) - 1 if p0 is None else known(np.size(p0))
    problem = _of_squares(lambda x: (f(places, *[x[at] for at in range(count)]) - heights) / spreads, bounds)
    found, covariance = search((np.empty(count), np.empty((count, count))))
    return _point(problem, found), covariance


@follows_result(optimize.linprog)
def linprog(
    search: Search,
    c: Any,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    bounds: Any = None,
    *,
    integrality: Any = None,
    **_: Any,
) -> Any:
    def slack(matrix: Any, limits: Any) -> Function:
        return lambda x: np.ravel(np.asarray(limits)) - np.asarray(matrix) @ x

    if integrality is not None:
        return NotImplemented
    kinds = (A_eq, b_eq, True), (A_ub, b_ub, False)
    slacks = [(slack(matrix, limits), is_equal) for matrix, limits, is_equal in kinds if matrix is not None]
    bounds = (0, None) if bounds is None else bounds
    pairs = bounds if isinstance(bounds[0], (tuple, list, np.ndarray)) else (bounds,)
    problem = Problem(lambda x: np.asarray(c) @ x, _sides(pairs), slacks)
    return _Result(search(...), problem, np.empty(np.size(c)), fun=problem.value)
