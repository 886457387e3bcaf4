"""What `solve_ivp` returns."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, order_of_derivatives
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.scipy.integrate_adaptive.course import DENSE, FAILED, FINISHED
from tangential._library.scipy.integrate_adaptive.solving import Run
from tangential._library.scipy.integrate_adaptive.tables import as_given, block, combine, fixed, lagrange, zeros


class _Pieces:
    """A polynomial for each step, by its values at the nodes."""

    def __init__(self, run: Run, start: Array) -> None:
        course = run.course
        self.bounds, self.nodes = detached(course.bounds.rows()), course.stepper.nodes.copy()
        ends, self.values = run.series(DENSE)
        self.ends, self.start, self.direction = ends[:: len(self.nodes)].copy(), start, course.direction

    def states(self, times: Array) -> Array:
        count = len(self.nodes)
        states, basis, nothing = np.zeros((len(times), len(self.start))), zeros(count), np.zeros(len(self.start))
        for k in range(len(times)):
            low, high = 0, len(self.ends) - 1
            while low < high:
                middle = (low + high) // 2
                is_before = self.direction * (times[k] - self.ends[middle]) <= 0
                low, high = (low, middle) if is_before else (middle + 1, high)
            if high < 0:
                states[k] = self.start
            else:
                lagrange(basis, self.nodes, (times[k] - self.bounds[low, 0]) / self.bounds[low, 1])
                combine(block(states, k), nothing, 1.0, basis, self.values[low * count :], count)
        return states


class DenseOutput:
    """The solution at any time. Its value comes from the run `shown`, and its derivatives from the other."""

    def __init__(self, shown: Run, run: Run, start: float, y0: Array, paired: bool) -> None:
        self._pieces, self._paired = _Pieces(run, y0), paired
        self._shown = None if shown is run or not order_of_derivatives() else _Pieces(shown, y0)
        self.ts = np.concatenate(([fixed(start)], (self._shown or self._pieces).ends))
        self.t_min, self.t_max, self.n_segments = np.min(self.ts), np.max(self.ts), len(self.ts) - 1

    def __call__(self, t: Array) -> Array:
        times = np.asarray(t, float)
        if times.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array.")
        states = self._pieces.states(np.atleast_1d(times))
        if self._shown is not None:
            states = with_derivative_of(states, self._shown.states(detached(np.atleast_1d(times))))
        states = as_given(states, self._paired)
        return states.T if times.ndim else states[0]


class Solution:
    def __init__(self, run: Run, t: Array, y: Array, sol: DenseOutput | None, t_events: Any, y_events: Any) -> None:
        self.t, self.y, self.sol, self.t_events, self.y_events = t, y, sol, t_events, y_events
        self.nfev, (self.njev, self.nlu) = max(run.calls, 1), run.course.stepper.effort()
        self.status, self.success = run.status, run.status != FAILED
        if run.status == FAILED:
            self.message = "Required step size is less than spacing between numbers."
        elif run.status == FINISHED:
            self.message = "The solver successfully reached the end of the integration interval."
        else:
            self.message = "A termination event occurred."

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)
