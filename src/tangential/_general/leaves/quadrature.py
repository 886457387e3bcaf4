"""SciPy's integrals. The result of `quad` is a weighted sum of the values that it asked for, which keep their nodes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tangential._general.leaves.marking import following
from tangential._general.running import foreign
from tangential._general.running.calls import aside, callee, resumed, unknown
from tangential._general.running.reach import Reach
from tangential._general.running.rewriting import HOOKS
from tangential._general.running.swapping import with_hooks
from tangential._general.running.table import leaf
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended

# QUADPACK's rules, by how many points they have: the last point of each, on the interval from -1 to 1.
_LAST_POINTS = {21: 0.995657163025808080735527280689003, 15: 0.991455371120812639206854697526329}


def _weights(x: np.ndarray, low: float, high: float) -> np.ndarray:
    """For the points in the order of the calls. Those of a panel that was later split have none."""
    ends = [end for end in (low, high) if math.isfinite(end)]
    t, count = (x, 21) if len(ends) == 2 else (1 / (1 + np.abs(x - sum(ends))), 15)
    panels = (t if ends else t[x > 0]).reshape(-1, count)
    centres = panels.mean(1, keepdims=True)
    radii = (panels.max(1, keepdims=True) - centres) / _LAST_POINTS[count]
    basis = np.polynomial.legendre.legvander((panels[0] - centres[0]) / radii[0], count - 1)
    standard = np.linalg.solve(basis.T, 2.0 * np.eye(count)[0])
    is_split = np.triu(np.abs(centres - centres.T) < radii, 1).any(1, keepdims=True)
    weights = (standard * radii * ~is_split).ravel()
    if not ends:  # each point is taken on both sides of zero
        weights = weights[np.where(x > 0, np.cumsum(x > 0), np.cumsum(x < 0)) - 1]
    return weights if count == 21 else weights / t**2


def _jumps(x: np.ndarray, values: np.ndarray, paths: np.ndarray) -> bool:
    """Whether the panels have closed in on a choice that depends on a differentiated value, and leaves a gap."""
    if len(x) < 2:
        return False
    steps, gaps, changes = (np.abs(np.diff(each[np.argsort(x)])) for each in (x, values, paths))
    return bool(np.any((changes != 0) & (steps < 1e-3 * np.ptp(x)) & (gaps > 1e2 * steps * np.ptp(values) / np.ptp(x))))


@leaf("scipy.integrate._quadpack_py: _quad")
def integral(run: Run, function: Any, integrand: Any, low: Any, high: Any, extra: Any, /, *options: Any) -> Any:
    if not callable(integrand) or hasattr(integrand, "argtypes"):  # it is C
        return unknown(run, function, integrand, low, high, extra, *options)
    points, values, paths = list[float](), list[float](), list[int]()
    call = resumed(run, lambda x: callee(float)(callee(integrand)(x, *extra)))

    def recorded(x: float) -> float:
        value, path = run.doubts.path_of(lambda: call(x))
        points.append(x)
        values.append(value)
        paths.append(path)
        return values[-1]

    with suspended():
        choices, result = run.doubts.choices, function(recorded, low, high, (), *options)
        # The panels suit the value, and may be too wide for the derivative. A jump has a slope that no value shows.
        if run.doubts.choices > choices or any(map(run.shadows.is_active, values)):
            run.doubts.note("quadrature", run.doubts.slight)
        jumps = _jumps(*map(np.array, (points, values, paths)))
        if not jumps and not any(map(run.shadows.is_active, [low, high, *values])):
            return result
        weights = _weights(np.array(points), float(low), float(high))
        is_sum = abs(weights @ values - result[0]) <= 1e-7 * (weights @ np.abs(values))
    value, *rest = foreign.denied(run, result, (), foreign.loss_for(function))
    if jumps or not is_sum:
        message = "this integrand has a singularity or a jump that moves, so the integral's derivative is not known"
        loss = refusal("solver-derivative", message, "split the integral at a jump, or change the variable")
        return run.shadows.poison(value * 1.0, loss), *rest
    total = HOOKS.matmul(weights, callee(np.array)(values))
    for sign, end in ((-1.0, low), (1.0, high)):
        if run.shadows.is_active(end) and math.isfinite(end):
            total = HOOKS.add(total, HOOKS.mul(sign * aside(run, functools.partial(call, float(end) * 1.0)), end))
    return following(run, value * 1.0, total), *rest


@leaf("scipy.integrate: quad_vec cubature tanhsinh nsum")
def adaptive(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Their own Python is differentiated. It stops when the value has settled, as it has at once for a zero."""
    if (hooked := with_hooks(function)) is None:
        return unknown(run, function, *arguments, **keywords)
    if Reach(run.shadows, [result := hooked(*arguments, **keywords)]).is_active:
        run.doubts.note("quadrature", run.doubts.slight)
    return result
