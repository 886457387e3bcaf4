"""Differential equations."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, lost, with_hooks


@with_hooks
def solution_like(result: Any, rates: Any, start: Any, span: Any, times: Any, extra: Any, is_stiff: bool) -> Any:
    """That of LSODA, a state in each row, by a solver that is written in Python."""
    scale, method = np.abs(result).max(0) + 1e-30, "Radau" if is_stiff else "DOP853"
    options = {"t_eval": constant(times), "args": extra, "rtol": 1e-7 if is_stiff else 1e-9, "atol": 1e-11 * scale}

    def copied(*arguments: Any) -> Any:
        return np.array(rates(*arguments))  # LSODA allows one array to be filled again on each call

    states = scipy.integrate.solve_ivp(copied, constant(span), np.ravel(start), method, **options).y.T
    is_same = states.shape == result.shape and np.all(np.abs(constant(states) - result) <= 1e-3 * scale + 1e-6)
    return states + lost("LSODA's solution in its times", span, times) if is_same else lost("this solution", states)


@with_hooks
def states_like(result: Any, finer: Any, has_own_times: bool) -> Any:
    """Those of a finer solution, at the times of a result. If an event has ended both, the last is the finer one's."""
    ends_at_event = has_own_times and result.status == finer.status == 1
    return finer.sol(np.append(result.t[:-1], finer.t[-1]) if ends_at_event else result.t)
