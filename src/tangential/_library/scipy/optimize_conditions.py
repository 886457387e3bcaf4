"""The derivatives of a minimum, from the conditions that hold at it.

The unknowns are the point and then a multiplier for each constraint. One that is *held* stays at a bound, which for the
multiplier of a slack constraint is zero. The others keep the slopes of the Lagrangian at zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, hidden, order_of_derivatives, refuse, solvers
from tangential._library.numpy.elimination import lu, solve_factored
from tangential._library.numpy.matrices import detached, with_derivative_of
from tangential._library.python.standard_modules import noting_effects

Function = Callable[[Array], Any]
UNBOUNDED = -np.inf, np.inf
_NEAR = 1e-4  # to a bound or a constraint, for a first guess that it holds
_FURTHEST = 1e-2  # that the minimum may lie from what was found, as a share of that or of this
_FURTHEST_FROM_A_FAILURE = 1e-5  # a search that reports a loss of precision has often arrived
_NOISE = 1e-22  # in the square of a step, beside that of the point
_TURNS, _MOST_CHANGES = 4, 50


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])


def _solved(matrix: Array, are_held: Array, errors: Array) -> Array:
    factors, pivots = lu(np.where(are_held[:, None], np.eye(len(errors)), matrix))
    return solve_factored(factors, pivots, errors)


class Problem:
    """A constraint is a function whose results may not be negative, beside whether each has to be zero."""

    def __init__(self, objective: Function, bounds: Any, constraints: Any = ()) -> None:
        self.objective, self.bounds, self.constraints = objective, bounds, constraints

    def value(self, x: Array) -> Any:
        value, has_effects = noting_effects(self.objective, (x.copy(),), {})
        if has_effects:
            refuse("a function that is minimized would be called more often", "take its effects out of it")
        return np.sum(value)

    def solution(self, x: Array, has_succeeded: Any) -> tuple[Array, bool]:
        """The minimum beside this constant point, with its derivatives, and whether there is one."""
        parts = [(np.ravel(slack(x.copy())), is_equal) for slack, is_equal in self.constraints]
        slacks = detached(_joined([slack for slack, _ in parts]))
        are_equal = _joined([np.zeros(len(slack)) + is_equal for slack, is_equal in parts]) > 0
        low = _joined([np.zeros(len(x)) + self.bounds[0], np.where(are_equal, -np.inf, 0.0)])
        high = _joined([np.zeros(len(x)) + self.bounds[1], np.full(len(slacks), np.inf)])
        search = _Polishing(self, x, slacks, detached(low), detached(high))
        if not search.finds_a_minimum(_FURTHEST if has_succeeded else _FURTHEST_FROM_A_FAILURE):
            return x, False
        point, are_held, limits = search.point, search.sides != 0, np.where(search.sides < 0, low, high)
        moving = point
        for _ in (None,) * order_of_derivatives():
            errors = np.where(are_held, moving - limits, self.slopes(moving, len(x)))
            moving = with_derivative_of(moving - _solved(search.matrix, are_held, errors), point)
        return moving[: len(x)], True

    def slopes(self, point: Array, count: int) -> Array:
        def lagrangian(point: Array) -> Any:
            slacks = _joined([np.ravel(slack(point[:count].copy())) for slack, _ in self.constraints])
            return self.value(point[:count]) - np.sum(point[count:] * slacks)

        return solvers.slope(lagrangian, point)


class _Polishing:
    """Newton's method, on constants. `sides` is -1 or 1 for an unknown that is held at its lower or its upper bound."""

    def __init__(self, problem: Problem, x: Array, slacks: Array, low: Array, high: Array) -> None:
        self.problem, self.found, self.low, self.high = problem, x, low, high
        self.point, self.matrix = _joined([x, np.zeros(len(slacks))]), np.zeros((len(low), len(low)))
        below, above, near = x - low[: len(x)], high[: len(x)] - x, _NEAR * np.maximum(np.abs(x), 1)
        of_point = np.where(np.minimum(below, above) > near, 0.0, np.where(below < above, -1.0, 1.0))
        self.sides = _joined([of_point, np.where((slacks > _NEAR) & (low[len(x) :] == 0), -1.0, 0.0)])

    def finds_a_minimum(self, furthest: float) -> bool:
        """At a kink the steps would not shrink."""
        point, count, gains = self.point, len(self.found), np.zeros(_TURNS)
        for turn in range(hidden(_TURNS)):
            slopes = detached(self.problem.slopes(point, count))
            for row in range(hidden(len(point))):
                self.matrix[row] = detached(solvers.slope(lambda z: self.problem.slopes(z, count)[row], point))  # noqa: B023
            step = self._step(slopes)
            gains[turn] = np.sum(np.abs(step * np.where(self.sides != 0, 0.0, slopes)))
            point -= step
            if not np.all(np.abs(point[:count] - self.found) <= furthest * (np.abs(self.found) + _FURTHEST)):
                return False
        are_held, size = self.sides != 0, np.abs(point) @ np.abs(self.matrix) @ np.abs(point)
        if not gains[-1] <= 1e-2 * max(gains[0], gains[1]) + _NOISE * size:
            return False
        free = np.where(are_held[:, None] | are_held, np.eye(len(point)), self.matrix)
        units = np.sqrt(np.abs(free).max(0))
        return bool(np.sum(np.linalg.eigvalsh(free / units / units[:, None]) < 0) == np.sum(~are_held[count:]))

    def _step(self, slopes: Array) -> Array:
        """To the least of the quadratic model. What would pass a bound is held, and what pulls away from one is not."""
        point, sides = self.point, self.sides
        inwards = np.where(np.arange(len(point)) < len(self.found), -1.0, 1.0)  # a multiplier's slope is minus a slack
        for _ in range(hidden(_MOST_CHANGES)):
            limits = np.where(sides < 0, self.low, self.high)
            step = _solved(self.matrix, sides != 0, np.where(sides != 0, point - limits, slopes))
            pushes, sizes = slopes - self.matrix @ step, np.abs(slopes) + np.abs(self.matrix) @ np.abs(point)
            pull = (inwards * sides * pushes < -1e-12 * sizes) & (self.low < self.high)
            leeway = 1e-12 * np.abs(point - step)
            passed = 1.0 * (point - step > self.high + leeway) - 1.0 * (point - step < self.low - leeway)
            changes = np.flatnonzero(pull | ((passed != 0) & (sides == 0)))
            if len(changes) == 0:
                return step
            sides[changes[0]] = 0.0 if pull[changes[0]] else passed[changes[0]]
        return np.full(len(point), np.nan)
