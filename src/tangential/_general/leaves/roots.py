"""SciPy's root finders. A root has the derivative of the implicit function, whatever the search did to find it."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import scipy

from tangential._diagnostics import DifferentiationError
from tangential._general.leaves.charts import copied
from tangential._general.leaves.following import mapped
from tangential._general.leaves.inverses import inverse
from tangential._general.leaves.marking import following
from tangential._general.leaves.operators import Stretch, for_solver, tried
from tangential._general.running import foreign
from tangential._general.running.calls import aside, callee
from tangential._general.running.reach import Reach
from tangential._general.running.table import leaf
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import is_inexact

_FURTHEST = 1e-4  # that Newton's next step may go from a root, as a share of its size
_NOISE = 1e-13
_LARGEST_DENSE, _DENSEST_ROW = 200, 80

# The derivative of their iterations is not that of a minimum.
leaf("scipy.optimize: minimize minimize_scalar fmin* brent golden least_squares leastsq curve_fit linprog")(
    foreign.call
)
leaf("scipy.optimize: brute basinhopping differential_evolution direct dual_annealing shgo lsq_linear")(foreign.call)


@leaf("scipy.optimize: bisect brenth brentq fsolve newton ridder root toms748")
@leaf("scipy.optimize: anderson broyden1 broyden2 diagbroyden excitingmixing linearmixing newton_krylov")
def root(run: Run, solver: Any, /, *arguments: Any, **keywords: Any) -> Any:
    is_active = Reach(run.shadows, [*arguments, *keywords.values()]).is_active
    with suspended():
        bound = inspect.signature(solver).bind(*arguments, **keywords).arguments
    bound |= bound.pop("kw", {})
    name, extra = next(iter(bound)), bound.pop("args", ())
    function, extra = bound[name], extra if isinstance(extra, tuple) else (extra,)

    def for_search(key: str, value: Any) -> Any:
        is_given_extra = key in (name, "jac", "fprime", "fprime2") and callable(value)
        return tried(run, value, is_active, *extra) if is_given_extra else for_solver(run, value, is_active)

    with suspended():
        result = solver(**{key: for_search(key, value) for key, value in bound.items()})
    if not is_active:
        return result
    found = result[0] if isinstance(result, tuple) else result["x"] if isinstance(result, dict) else result
    found = copied(found) if is_inexact(found) else float(found)

    def residual(x: Any) -> Any:
        value = callee(function)(x, *extra)
        return callee(callee(np.asarray)(value[0] if bound.get("jac") is True else value).ravel)()

    rest = foreign.denied(run, result, (), foreign.loss_for(solver))
    found = _implicit(run, found, residual)
    if isinstance(rest, dict):
        rest["x"] = found
    elif isinstance(rest, tuple) and hasattr(rest[1], "root"):
        rest[1].root = found
    return (found, *rest[1:]) if isinstance(rest, tuple) else rest if isinstance(rest, dict) else found


def _implicit(run: Run, found: Any, residual: Any) -> Any:
    stretch, size = Stretch(run, residual, found), np.size(found)
    source, target = stretch.source, stretch.target
    fix = "solve real equations, with one root nearby, to a tighter tolerance"
    failure = refusal("solver-derivative", "the solver has not found a simple real root, so it has no derivative", fix)
    if source is None or target is None or target.shape != (size,) or source.is_complex or target.is_complex:
        return run.shadows.poison(found, failure)
    errors = aside(run, lambda: callee(np.negative)(residual(copied(found))))
    try:
        with suspended():
            solve, adjoint = _inverse(stretch, size)
            step = solve(np.asarray(errors))
    except np.linalg.LinAlgError:
        return run.shadows.poison(found, failure)
    except DifferentiationError as error:
        return run.shadows.poison(found, refusal(error.code, error.message, error._fix))
    length = np.abs(step).max()
    if not length <= _FURTHEST * np.abs(found).max() + _NOISE:
        # Near zero, the root's size says nothing of the problem's. The equations must be straight that far instead.
        with suspended():
            nearer = found + step.reshape(np.shape(found))
        left = aside(run, lambda: residual(nearer)) if length <= _FURTHEST else None
        with suspended():
            is_straight = left is not None and np.abs(solve(np.asarray(left))).max() <= _FURTHEST * length + _NOISE
        if not is_straight:
            return run.shadows.poison(found, failure)
    return following(run, found, callee(mapped)(solve, adjoint, errors))


def _inverse(stretch: Stretch, size: int) -> Any:
    """Of the Jacobian of the equations, with its adjoint. That of a large system is never dense."""
    if size <= _LARGEST_DENSE:
        matrix = np.linalg.inv(np.array([stretch.pull(unit) for unit in np.eye(size)]))
        return matrix.__matmul__, matrix.T.__matmul__
    from tangential._sparsity.detection import TooDense
    from tangential._sparsity.matrices import by_numbers

    try:
        return inverse(by_numbers(stretch.pull, stretch.push, (size, size), np.dtype(float), _DENSEST_ROW).T.tocsr())
    except TooDense:
        return inverse(scipy.sparse.linalg.LinearOperator((size, size), stretch.push, stretch.pull, dtype=float))
