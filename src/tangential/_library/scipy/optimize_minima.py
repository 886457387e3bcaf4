"""Minima that SciPy has found, differentiated by the conditions that hold at them.

The unknowns are the point and then a multiplier for each constraint. One that is *held* stays at its bound, which for
the multiplier of a slack constraint is zero. The others keep the gradient of the Lagrangian at zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from tangential._intrinsics import (
    Array,
    constant_object,
    follows_result,
    hidden,
    length_in_trial,
    order_of_derivatives,
    solvers,
)
from tangential._library.numpy.elimination import lu, solve_factored
from tangential._library.numpy.matrices import detached, with_derivative_of

Function = Callable[[Array], Any]
_UNBOUNDED = -np.inf, np.inf
_NEAR = 2e-5  # to a bound, as `minimize_scalar` comes by default
_FURTHEST, _SETTLED = 1e-2, 1e-7  # that Newton's first step may go, and that its last one need not undercut
_TURNS = 4


class _Problem:
    """A constraint is a function whose results may not be negative, beside whether each has to be zero."""

    def __init__(self, objective: Function, bounds: Any, constraints: Any = ()) -> None:
        self.objective, self.bounds, self.constraints = objective, bounds, constraints

    def value(self, x: Array) -> Any:
        return np.sum(self.objective(x.copy()))

    def solution(self, found: Array) -> Array:
        """The minimum beside what was found, with its derivatives."""
        x = detached(np.array(found, float).ravel())
        low, high = [np.zeros(len(x)) + side for side in self.bounds]
        parts = [(np.ravel(slack(x.copy())), is_equal) for slack, is_equal in self.constraints]
        slacks = _joined([slack for slack, _ in parts])
        are_equal = _joined([np.zeros(len(slack)) + is_equal for slack, is_equal in parts]) > 0
        if not solvers.varies(self.value(x) + low.sum() + high.sum() + slacks.sum()):
            return x
        near = _NEAR * np.maximum(np.abs(x), 1)
        are_low, are_high = x - detached(low) <= near, detached(high) - x <= near
        are_held = np.concatenate([are_low | are_high, ~are_equal & (detached(slacks) > _NEAR)])
        limits = _joined([np.where(are_low, low, np.where(are_high, high, 0.0)), np.zeros(len(slacks))])
        start = _joined([x, np.zeros(len(slacks))])
        point, slopes, matrix = self._polished(start, len(x), are_held, detached(limits))
        # Whatever holds the point has to push it inwards.
        pushes = np.concatenate([slopes[: len(x)] * (1.0 * are_low - are_high), point[len(x) :] * ~are_equal])
        free = np.where(are_held[:, None] | are_held, np.eye(len(point)), matrix)
        is_lowest = np.sum(np.linalg.eigvalsh(free) < 0) == np.sum(~are_held[len(x) :])
        _require(is_lowest and np.all(pushes >= -_SETTLED * np.abs(matrix).max()))
        factors, pivots = lu(matrix)
        moving = point
        for _ in (None,) * order_of_derivatives():
            errors = np.where(are_held, moving - limits, self._slopes(moving, len(x)))
            moving = with_derivative_of(moving - solve_factored(factors, pivots, errors), point)
        return moving[: len(x)]

    def _slopes(self, point: Array, count: int) -> Array:
        def lagrangian(point: Array) -> Any:
            slacks = _joined([np.ravel(slack(point[:count].copy())) for slack, _ in self.constraints])
            return self.value(point[:count]) - np.sum(point[count:] * slacks)

        return solvers.slope(lagrangian, point)

    def _polished(self, start: Array, count: int, are_held: Array, limits: Array) -> tuple[Array, Array, Array]:
        """By Newton's method, whose steps would not shrink at a kink. With the slopes and the Jacobian there."""
        point, slopes, matrix, lengths = start.copy(), start.copy(), np.eye(len(start)), np.zeros(_TURNS)
        for turn in range(hidden(_TURNS)):
            slopes[:] = detached(self._slopes(point, count))
            for row in np.flatnonzero(~are_held):
                matrix[row] = detached(solvers.slope(lambda z: self._slopes(z, count)[row], point))  # noqa: B023
            factors, pivots = lu(matrix)
            step = solve_factored(factors, pivots, np.where(are_held, point - limits, slopes))
            lengths[turn] = np.max(np.abs(step[:count]) / (np.abs(start[:count]) + _FURTHEST))
            _require(lengths[turn] <= _FURTHEST)
            point -= step
        _require(lengths[-1] <= 0.1 * lengths[0] + _SETTLED)
        return point, slopes, matrix


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])


def _require(condition: Any) -> None:
    message = "this search has not ended at a smooth minimum that stands alone, so its derivative is not known"
    fix = "tighten its tolerance, smooth the function, or leave out unknowns and constraints that are redundant"
    solvers.refuse_unless(condition, "solver-derivative", message, fix)


def _like(formula: Any, found: Any) -> Any:
    shaped = with_derivative_of(np.reshape(formula, np.shape(found)), detached(np.asarray(found)))
    return shaped if isinstance(found, np.ndarray) else float(shaped) if type(found) is float else shaped[()]


class _Result:
    """SciPy's, in which some fields have been given their derivatives."""

    stands_for: type = optimize.OptimizeResult
    shows_its_fields = True

    def __init__(self, found: Any, **formulas: Any) -> None:
        self._found = found
        for name, formula in formulas.items():
            setattr(self, name, _like(formula, getattr(found, name)))

    @classmethod
    def in_python(cls, fields: dict[str, Any]) -> Any:
        return optimize.OptimizeResult(fields["_found"], **{key: x for key, x in fields.items() if key != "_found"})

    def __getattr__(self, name: str) -> Any:
        is_report = name in ("success", "status", "message", "nit", "nfev", "njev")
        return getattr(constant_object(self._found) if is_report else self._found, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _minimum(found: Any, problem: _Problem) -> _Result:
    x = problem.solution(found.x)
    return _Result(found, x=x, fun=problem.value(x))


def _given(function: Callable[..., Any], args: Any) -> Function:
    return lambda x: function(x, *(args if isinstance(args, tuple) else (args,)))


def _sides(bounds: Any) -> Any:
    """The lower bounds and the upper, from a pair for each unknown."""
    if bounds is None:
        return _UNBOUNDED
    if isinstance(bounds, optimize.Bounds):
        return bounds.lb, bounds.ub
    lows = [-np.inf if low is None else float(low) for low, _ in bounds]
    return np.array(lows), np.array([np.inf if high is None else float(high) for _, high in bounds])


def _slacks_of(constraint: Any) -> tuple[Any, ...]:
    if isinstance(constraint, dict):
        return ((_given(constraint["fun"], tuple(constraint.get("args", ()))), constraint["type"].lower() == "eq"),)
    matrix, low, high = constraint.A, constraint.lb, constraint.ub
    has_top = (low < high) & (high < np.inf)
    above = (lambda x: np.where(low > -np.inf, matrix @ x - low, 1.0)), low == high
    return above, ((lambda x: np.where(has_top, high - matrix @ x, 1.0)), False)


@follows_result(optimize.minimize)
def minimize(
    found: Any,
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
    listed = constraints if isinstance(constraints, (list, tuple)) else (constraints,)
    if not all([isinstance(each, (dict, optimize.LinearConstraint)) for each in listed]):  # noqa: C419
        return found
    slacks = [pair for each in listed for pair in _slacks_of(each)]
    function = _given(fun, args)
    objective = (lambda x: function(x)[0]) if jac is True else function
    return _minimum(found, _Problem(objective, _sides(bounds), slacks))


@follows_result(optimize.minimize_scalar)
def minimize_scalar(
    found: Any, fun: Callable[..., Any], bracket: Any = None, bounds: Any = None, args: Any = (), **_: Any
) -> Any:
    return _minimum(found, _Problem(lambda x: _given(fun, args)(x[0]), _UNBOUNDED if bounds is None else bounds))


@follows_result(optimize.fminbound)
def fminbound(found: Any, func: Callable[..., Any], x1: Any, x2: Any, args: Any = (), **_: Any) -> Any:
    problem = _Problem(lambda x: _given(func, args)(x[0]), (x1, x2))
    return found if isinstance(found, tuple) else _like(problem.solution(found), found)


def _of_squares(residuals: Function, bounds: Any) -> _Problem:
    sides = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return _Problem(lambda x: np.sum(np.asarray(residuals(x)) ** 2) / 2, [np.asarray(side) for side in sides])


@follows_result(optimize.least_squares)
def least_squares(
    found: Any,
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    bounds: Any = _UNBOUNDED,
    *,
    loss: Any = "linear",
    args: Any = (),
    kwargs: Any = None,
    **_: Any,
) -> Any:
    if loss != "linear":
        return found

    def residuals(x: Array) -> Array:
        return np.asarray(fun(x.copy(), *args, **(kwargs or {})))

    x = _of_squares(residuals, bounds).solution(found.x)
    errors = residuals(x)
    return _Result(found, x=x, fun=errors, cost=np.sum(errors**2) / 2)


@follows_result(optimize.leastsq)
def leastsq(found: Any, func: Callable[..., Any], x0: Any, args: Any = (), **_: Any) -> Any:
    return _like(_of_squares(_given(func, args), _UNBOUNDED).solution(found[0]), found[0]), *found[1:]


@follows_result(optimize.curve_fit, xtol=1e300)
def curve_fit(
    found: Any,
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    *,
    bounds: Any = _UNBOUNDED,
    loss: Any = "linear",
    nan_policy: Any = None,
    **_: Any,
) -> Any:
    if loss != "linear" or nan_policy is not None or (sigma is not None and np.ndim(sigma) > 1):
        return found
    places = np.asarray(xdata, float) if isinstance(xdata, (list, tuple, np.ndarray)) else xdata
    heights, spreads = np.asarray(ydata, float), 1.0 if sigma is None else np.asarray(sigma, float)
    count = length_in_trial(found[0])
    problem = _of_squares(lambda x: (f(places, *[x[at] for at in range(count)]) - heights) / spreads, bounds)
    return _like(problem.solution(found[0].reshape(count)), found[0]), *found[1:]


@follows_result(optimize.linprog)
def linprog(
    found: Any,
    c: Any,
    A_ub: Any = None,
    b_ub: Any = None,
    A_eq: Any = None,
    b_eq: Any = None,
    bounds: Any = (0, None),
    *,
    integrality: Any = None,
    **_: Any,
) -> Any:
    if integrality is not None:
        return found

    def slack(matrix: Any, limits: Any) -> Function:
        return lambda x: np.ravel(np.asarray(limits)) - np.asarray(matrix) @ x

    kinds = (A_eq, b_eq, True), (A_ub, b_ub, False)
    slacks = [(slack(matrix, limits), is_equal) for matrix, limits, is_equal in kinds if matrix is not None]
    pairs = ((0, None),) if bounds is None else bounds if np.ndim(bounds[0] or 0) else (bounds,)
    return _minimum(found, _Problem(lambda x: np.asarray(c) @ x, _sides(pairs), slacks))
