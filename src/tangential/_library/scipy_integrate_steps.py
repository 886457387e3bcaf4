"""Initial value problems by explicit Runge-Kutta pairs, in the steps that SciPy takes."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from tangential._frontend.intrinsics import Array, at_compile_time, implements, known, refuse
from tangential._library.axes import inexact
from tangential._library.real_operands import real

Rate = Callable[[float, Array], Array]
_EPSILON = sys.float_info.epsilon


class Solution:
    def __init__(self, t: Array, y: Array, nfev: int, success: bool) -> None:
        self.t, self.y, self.nfev, self.njev, self.nlu = t, y, nfev, 0, 0
        self.sol = self.t_events = self.y_events = None
        self.success, self.status = success, 0 if success else -1
        self.message = (
            "The solver successfully reached the end of the integration interval."
            if success
            else "Required step size is less than spacing between numbers."
        )

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@at_compile_time
def _tableau(method: str) -> tuple[Any, ...]:
    """The order of the error, the stages' times and weights, and the weights of the error and of each power of time."""
    pair = getattr(integrate, method)
    stages = (*(row[:stage] for stage, row in enumerate(pair.A) if stage), pair.B)
    weights, powers = (tuple(tuple(row.tolist()) for row in rows) for rows in (stages, pair.P.T))
    return pair.error_estimator_order + 1, (*pair.C.tolist()[1:], 1.0), weights, tuple(pair.E.tolist()), powers


def _combination(weights: tuple[Any, ...], rates: tuple[Array, ...]) -> Array:
    total = weights[0] * rates[0]
    for weight, rate in zip(weights[1:], rates[1:]):
        total = total + weight * rate
    return total


def _size(x: Array) -> float:
    return float(np.linalg.norm(x)) / math.sqrt(len(x))


def _first_step(f: Rate, t: float, span: float, y: Array, rate: Array, scale: Array, order: int) -> float:
    """Hairer, Norsett and Wanner's estimate, from the sizes of the state and of its first two derivatives."""
    size, speed = _size(y / scale), _size(rate / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    step = math.copysign(trial, span)
    largest = max(speed, _size((f(t + step, y + step * rate) - rate) / scale) / trial)
    return min(100 * trial, max(1e-6, 1e-3 * trial) if largest <= 1e-15 else (0.01 / largest) ** (1 / order), abs(span))


def _requested_times(t_eval: Array, start: float, stop: float) -> Array:
    times = np.asarray(t_eval)
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    if np.any(times < min(start, stop)) or np.any(times > max(start, stop)):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if abs(stop - start) > 0 and np.any(np.diff(times) * math.copysign(1.0, stop - start) <= 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")
    return times


def _interpolated(y: Array, rates: tuple[Array, ...], powers: tuple[Any, ...], step: float, share: float) -> Array:
    weights = (0.0,) * len(rates)
    for row in powers[::-1]:
        weights = tuple([(weight + coefficient) * share for weight, coefficient in zip(weights, row)])
    return y + step * _combination(weights, rates)


@implements(integrate.solve_ivp)
def solve_ivp(
    fun: Callable[..., Array],
    t_span: Any,
    y0: Array,
    method: str = "RK45",
    t_eval: Array = None,
    dense_output: bool = False,
    events: Any = None,
    *,
    args: Any = None,
    rtol: float = 1e-3,
    atol: Array = 1e-6,
    max_step: float = math.inf,
    first_step: float | None = None,
) -> Solution:
    if known(method) not in ("RK45", "RK23"):
        refuse(f"`solve_ivp` has no derivative with the method {method!r}", 'use "RK45" or "RK23"')
    if known(dense_output) or events is not None:
        refuse("`solve_ivp` has no derivative with `dense_output` or `events`", "pass the times in `t_eval`")
    order, nodes, stages, error_weights, powers = _tableau(method)
    start, stop = t_span
    t, stop, y = float(real(start)), float(real(stop)), np.asarray(y0)
    dtype, extra = np.result_type(inexact(y.dtype), np.float64), () if args is None else tuple(args)
    if y.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.all(np.isfinite(y)):
        raise ValueError("All components of the initial state `y0` must be finite.")
    if max_step <= 0 or np.any(np.less(atol, 0)) or (first_step is not None and not 0 < first_step <= abs(stop - t)):
        raise ValueError("`max_step`, `atol` or `first_step` is out of range.")
    y, rtol, atol = y.astype(dtype), np.maximum(rtol, 100 * _EPSILON), np.asarray(atol)
    requested = None if t_eval is None else _requested_times(t_eval, t, stop)
    if not abs(stop - t) > 0:
        raise ValueError("compiled code cannot integrate over an empty `t_span`")

    def f(time: float, state: Array) -> Array:
        return np.broadcast_to(np.asarray(fun(time, state, *extra), dtype), state.shape).copy()

    rate, direction, calls = f(t, y), math.copysign(1.0, stop - t), 2 if first_step is None else 1
    length = _first_step(f, t, stop - t, y, rate, atol + np.abs(y) * rtol, order) if first_step is None else first_step
    times, states, done = [t], [y], 0
    samples = np.zeros((0 if requested is None else len(requested), len(y)), dtype)
    rejected, success = False, True
    while direction * (stop - t) > 0:
        least = 10 * _EPSILON * abs(t)
        length = length if rejected else max_step if length > max_step else least if length < least else length
        if not length >= least or not length > 0:
            success = False
            break
        end = t + direction * length
        end = stop if direction * (end - stop) >= 0 else end
        step, rates, following = end - t, (rate,), y
        for node, weights in zip(nodes, stages):
            following = y + step * _combination(weights, rates)
            rates = (*rates, f(t + node * step, following))  # type: ignore[assignment]
        calls += len(nodes)
        scale = atol + np.maximum(np.abs(y), np.abs(following)) * rtol
        error = _size(step * _combination(error_weights, rates) / scale)
        growth = 0.9 * error ** (-1 / order)
        if not error < 1:
            length, rejected = abs(step) * (growth if growth > 0.2 else 0.2), True
            continue
        if requested is None:
            times.append(end)
            states.append(following)
        else:
            while done < len(requested) and direction * (end - requested[done]) >= 0:
                samples[done] = _interpolated(y, rates, powers, step, (requested[done] - t) / step)
                done += 1
        length = abs(step) * min(1.0 if rejected else 10.0, growth)
        t, y, rate, rejected = end, following, rates[-1], False
    if requested is None:
        return Solution(np.array(times), np.array(states).T, calls, success)
    return Solution(requested[:done].copy(), samples[:done].T, calls, success)
