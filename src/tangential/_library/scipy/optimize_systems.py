"""Roots of a system of equations, differentiated by the implicit function theorem.

The search is Powell's hybrid method with MINPACK's settings, so that it finds SciPy's root of several. Like SciPy's, it
steers by differences, which play no part in the root's derivative.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from tangential._intrinsics import Array, hidden, implements, order_of_derivatives, refuse, solvers
from tangential._library.numpy.elimination import lu, solve_factored
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.linalg import length
from tangential._library.scipy.optimize import through_root, with_arguments
from tangential._library.scipy.real_operands import real

System = Callable[[Array], Array]
_EPSILON = sys.float_info.epsilon


def _length(x: Array) -> float:
    return float(length(x))


def _differences(f: System, x: Array, values: Array, least: float = 0.0) -> Array:
    """Each step is in proportion to its coordinate, or to `least` if that is larger."""
    result = np.empty((len(x), len(x)))
    for j in range(len(x)):
        size = max(abs(x[j]), least)
        step, nearby = math.sqrt(_EPSILON) * (size if size else 1.0), x.copy()
        nearby[j] += step
        result[:, j] = (f(nearby) - values) / step
    return result


def _newtons_step(jacobian: Array, values: Array) -> Array:
    """A singular matrix gives a very long step, which the dogleg cuts short."""
    factors, pivots = lu(jacobian)
    for i in range(len(values)):
        if not factors[i, i]:
            largest = np.max(np.abs(factors[:, i]))
            factors[i, i] = _EPSILON * (largest if largest else 1.0)
    return -solve_factored(factors, pivots, values)


def _dogleg(jacobian: Array, values: Array, radius: float) -> Array:
    """Newton's step, bent towards steepest descent until it is no longer than the radius."""
    newton = _newtons_step(jacobian, values)
    if _length(newton) <= radius:
        return newton
    descent = -(values @ jacobian)
    if not _length(descent) > 0:
        return newton * (radius / _length(newton))
    corner = descent * (_length(descent) / _length(jacobian @ descent)) ** 2
    if _length(corner) >= radius:
        return corner * (radius / _length(corner))
    onward = (newton - corner) / _length(newton - corner)
    along, slack = corner @ onward, radius**2 - corner @ corner
    return corner + onward * (slack / (along + math.sqrt(along * along + slack)))


def _search(f: System, x: Array, xtol: float, most_calls: int, factor: float) -> Array:
    values, scales, jacobian = f(x), np.zeros(len(x)), np.zeros((len(x), len(x)))
    radius, calls, has_moved, is_fresh = 0.0, 1, False, True
    successes, failures, slow_steps, slow_jacobians = 0, 0, 0, 0
    while _length(values) > 0:
        if is_fresh:
            jacobian, calls = _differences(f, x, values), calls + len(x)
            columns = np.sqrt(np.sum(jacobian * jacobian, 0))
            scales = np.maximum(scales, columns) if has_moved else np.where(columns > 0, columns, 1.0)
            if not has_moved:
                radius = factor * (_length(scales * x) if _length(scales * x) > 0 else 1.0)
        step = _dogleg(jacobian / scales, values, radius) / scales
        distance, trial, expected = _length(scales * step), f(x + step), values + jacobian @ step
        radius, calls, size = radius if has_moved else min(radius, distance), calls + 1, _length(values)
        gained = 1 - (_length(trial) / size) ** 2 if _length(trial) < size else -1.0
        ratio = gained / (1 - (_length(expected) / size) ** 2) if _length(expected) < size else 0.0
        if ratio < 0.1:
            successes, failures, radius = 0, failures + 1, radius / 2
        else:
            successes, failures = successes + 1, 0
            if ratio >= 0.5 or successes > 1:
                radius = 2 * distance if abs(ratio - 1) <= 0.1 else max(radius, 2 * distance)
        if ratio >= 1e-4:
            x, values, has_moved = x + step, trial, True
        if radius <= xtol * _length(scales * x):
            break
        slow_steps = 0 if gained >= 1e-3 else slow_steps + 1
        slow_jacobians = 0 if gained >= 0.1 else slow_jacobians + is_fresh
        if calls >= most_calls or slow_steps == 10 or slow_jacobians == 5 or not distance > 0:
            break
        jacobian = jacobian + np.outer(trial - expected, scales * scales * step / distance**2)
        is_fresh = failures == 2
    return x


def _is_root(f: System, x: Array, scale: float, tolerance: float) -> bool:
    """Whether Newton's step is short. A coordinate that is zero but for rounding needs the wider differences."""
    values = detached(f(x))
    for attempt in range(hidden(2)):
        if _length(_newtons_step(_differences(f, x, values, attempt * scale), values)) <= tolerance * scale:
            return True
    return False


def _root(func: Callable[..., Array], x0: Array, args: Any, xtol: float, maxfev: int, factor: float) -> Array:
    if np.iscomplexobj(x0) or np.asarray(x0).dtype == np.float32:
        refuse("a system is solved in float64", "convert the starting point")
    start, given = np.array(x0, np.float64).ravel(), with_arguments(func, args)

    def f(x: Array) -> Array:
        values = np.array(real(given(x.copy()))).ravel()
        if len(values) != len(start):
            raise TypeError("fsolve: there is a mismatch between the input and output shape of the 'func' argument")
        return values

    root = detached(_search(f, start, xtol, maxfev or 200 * (len(start) + 1), factor))
    # With no root there is no derivative, so SciPy's warning is an error here.
    if not _is_root(f, root, max(_length(root), 1e-3 * _length(start)), max(1e-6, 100 * xtol)):
        raise RuntimeError("the search for a root of the system did not converge")
    return through_root(_chords, f, root) if order_of_derivatives() else root


def _chords(f: System, root: Array) -> tuple[Array, bool]:
    """Each step of the chord method from the root leaves its value alone, and makes one more derivative exact."""
    jacobian = np.empty((len(root), len(root)))
    for i in range(len(root)):
        jacobian[i] = detached(solvers.slope(lambda x: f(x)[i], root))  # noqa: B023
    factors, pivots = lu(jacobian)
    x = root
    for _ in (None,) * order_of_derivatives():
        values, stores = solvers.with_effects(f, x)
        x = with_derivative_of(x - solve_factored(factors, pivots, values), root)
    return x, stores


@implements(optimize.fsolve)
def fsolve(
    func: Callable[..., Array],
    x0: Array,
    args: Any = (),
    *,
    xtol: float = 1.49012e-8,
    maxfev: int = 0,
    factor: float = 100,
) -> Array:
    return _root(func, x0, args, xtol, maxfev, factor)
