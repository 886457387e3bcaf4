"""Differential equations."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, lost, with_hooks


@with_hooks
def explicit_solution(result: Any, rates: Any, start: Any, times: Any, extra: Any) -> Any:
    grid, scale = constant(times), np.abs(result).max(0) + 1e-30
    options = {"t_eval": grid, "args": extra, "rtol": 1e-9, "atol": 1e-11 * scale}
    states = scipy.integrate.solve_ivp(rates, grid[[0, -1]], np.ravel(start), "DOP853", **options).y.T
    is_same = states.shape == result.shape and np.all(np.abs(constant(states) - result) <= 1e-3 * scale + 1e-6)
    return states + lost("`odeint` in its times", times) if is_same else lost("this solution", states)
