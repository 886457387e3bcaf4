"""Filters with a state, and differential equations."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, follows, lost, verified, with_hooks


@with_hooks
def explicit_solution(result: Any, rates: Any, start: Any, times: Any, extra: Any) -> Any:
    grid, scale = constant(times), np.abs(result).max(0) + 1e-30
    options = {"t_eval": grid, "args": extra, "rtol": 1e-9, "atol": 1e-11 * scale}
    states = scipy.integrate.solve_ivp(rates, grid[[0, -1]], np.ravel(start), "DOP853", **options).y.T
    is_same = states.shape == result.shape and np.all(np.abs(constant(states) - result) <= 1e-3 * scale + 1e-6)
    return states + lost("`odeint` in its times", times) if is_same else lost("this solution", states)


@follows("scipy.signal._sigtools: _linear_filter")
def filter_with_state(result: Any, b: Any, a: Any, x: Any, axis: int, state: Any, /) -> Any:
    """The state acts as an input, to the recursive part alone."""
    x, state, order = np.moveaxis(x, axis, -1), np.moveaxis(state, axis, -1), max(len(a), len(b)) - 1
    length, lead = x.shape[-1], a[0]
    a, b = (np.pad(each, (0, order + 1 - len(each))) / lead for each in (a, b))
    state = np.pad(state, [(0, 0)] * (x.ndim - 1) + [(0, length)])
    y = scipy.signal.lfilter(b, a, x) + scipy.signal.lfilter([1.0], a, state[..., :length])
    final = state[..., length:].copy()
    for back in range(1, min(order, length) + 1):
        final[..., : order + 1 - back] += b[back:] * x[..., -back, None] - a[back:] * y[..., -back, None]
    return verified(result[0], np.moveaxis(y, -1, axis)), verified(result[1], np.moveaxis(final, -1, axis))
