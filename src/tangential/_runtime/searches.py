"""Refuses a search or a controller, written by hand, whose choices carry a part of the result's slope.

Bisection moves its root by choosing differently, and no derivative along one path can see that. So the function is run
at a point nearby twice: freely, and pinned to the choices that it made before. If the choices only jump here and there,
or make no difference, as when a step of Newton's follows them, the derivative stands. No derivative comes from this.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._findings import Column, Rehearsal, Summary
from tangential._runtime.rehearsals import Outcome, Rehearser

_CENTRE = 3e-5  # away from the ties that the point itself may have
_STEPS = 1e-3, 1e-5, 1e-7  # a pinned run may fail the function's own checks at all but the least
_LEAST_SHARE = 1e-4  # of the slope
_FINE_SEARCH, _LEAST_CLEAR_SHARE = 1e4, 1e-9  # by its crowding; a parameter in large units may dwarf what it finds


class _Change(NamedTuple):
    """How the result changes, and how much of that the choices bring."""

    whole: float
    by_choices: float


def refuse_searches(rehearser: Rehearser) -> None:
    plan = np.zeros(2**16, np.int64)
    while (centre := _run(rehearser, 0.0, plan, room=len(plan) - 1)) is not None and plan[0] >= len(plan):
        plan = np.zeros(plan[0] + 1, np.int64)
    if centre is None or not centre.findings.searches:
        return
    plan, rows = plan[: plan[0] + 1], np.flatnonzero(centre.table[:, Column.SEARCHES])
    if not _carries_slope(rehearser, centre, _only(plan, centre, rows)):
        return
    culprits = (row for row in rows[:-1] if _carries_slope(rehearser, centre, _only(plan, centre, [row])))
    raise DifferentiationError(
        "search-derivative",
        "this choice steers a search or a step size, so the derivative along the path taken is not that of the result",
        centre.places[next(culprits, rows[-1])],
        "use scipy.optimize.brentq or scipy.integrate.solve_ivp, end a search with a step of Newton's method, give it "
        "a rule with @tg.derivative, or pass what it chooses through tg.without_derivative",
    )


def _run(rehearser: Rehearser, step: float, plan: np.ndarray, room: int = 0, pinned: int = 0) -> Outcome | None:
    plan[0] = 0
    return rehearser.run(Rehearsal.PINNED, step=_CENTRE + step, plan=plan, room=room, pinned=pinned)


def _only(plan: np.ndarray, centre: Outcome, rows: np.ndarray | list[int]) -> np.ndarray:
    """The plan for these searches. The ends of loops stay in it, to keep a run in step with it."""
    is_free = (centre.table[:, Column.COUNT] > 0) & (centre.table[:, Column.EXITS] == 0)
    is_free[rows] = False
    return np.concatenate(([0], np.where(is_free[plan[1:] // 2], -1, plan[1:])))


def _carries_slope(rehearser: Rehearser, centre: Outcome, plan: np.ndarray) -> bool:
    for step in _STEPS:
        if (coarse := _Comparison(rehearser, centre, plan, step)).can_be_pinned:
            break
    else:
        return coarse.run(1, 0) is not None
    fine = _Comparison(rehearser, centre, plan, step / 7)
    for summary in (Summary.OUTERMOST, Summary.INNERMOST):
        if coarse.matters(summary) and (first := coarse.slope(summary)).by_choices:
            is_slight = abs(first.by_choices) < _LEAST_SHARE * abs(first.whole)
            if is_slight and coarse.is_like(_Comparison(rehearser, centre, _only(plan, centre, []), step), summary):
                continue  # it is what a loop's tolerance leaves
            second = fine.slope(summary)
            noise = min(abs(first.whole - second.whole), abs(first.by_choices - second.by_choices))
            if abs(second.by_choices) > 5 * noise:
                return True
    if not rehearser.is_nested or not coarse.matters(Summary.INNERMOST) or not (first := coarse.curvature()).by_choices:
        return False
    return abs(fine.curvature().by_choices - first.by_choices) < 0.1 * abs(first.by_choices)


class _Comparison:
    """Of free runs and pinned ones, a step ahead of the centre and behind it."""

    def __init__(self, rehearser: Rehearser, centre: Outcome, plan: np.ndarray, step: float) -> None:
        self.centre, self.step, self.length = centre, step, len(plan) - 1
        self.share = _LEAST_CLEAR_SHARE if centre.findings.searches > _FINE_SEARCH else _LEAST_SHARE
        self.run = functools.cache(lambda sign, pinned: _run(rehearser, sign * step, plan, pinned=pinned))

    @property
    def can_be_pinned(self) -> bool:
        return self.run(1, self.length) is not None

    def _side(self, sign: int, summary: Summary) -> _Change:
        runs = self.run(sign, 0), self.run(sign, self.length)
        free, pinned = (each.value(summary) if each else math.nan for each in runs)
        return _Change(free - self.centre.value(summary), free - pinned)

    def matters(self, summary: Summary) -> bool:
        ahead = self._side(1, summary)
        return abs(ahead.by_choices) > 0.1 * self.share * abs(ahead.whole)

    def is_like(self, other: _Comparison, summary: Summary) -> bool:
        return math.isclose(self._side(1, summary).by_choices, other._side(1, summary).by_choices, rel_tol=0.5)

    def _parts(self, summary: Summary) -> tuple[_Change, _Change]:
        """The odd and the even."""
        ahead, behind = np.array(self._side(1, summary)), np.array(self._side(-1, summary))
        return _Change(*(ahead - behind)), _Change(*(ahead + behind))

    def _clear(self, change: _Change, summary: Summary, noise: float, unit: float) -> _Change:
        is_clear = abs(change.by_choices) > noise + 1e-12 * self.centre.size(summary)
        return _Change(change.whole / unit, change.by_choices / unit if is_clear else 0.0)

    def slope(self, summary: Summary) -> _Change:
        odd, even = self._parts(summary)
        # A pinned run that needs a few more steps than its plan has falls short, but only on one side.
        if abs(abs(odd.by_choices) - abs(even.by_choices)) < 1e-3 * self.share * abs(odd.whole):
            return _Change(odd.whole / self.step, 0.0)
        # A jump is on one side alone, and noise is no more odd than it is even.
        by_oddness = 10 * abs(even.by_choices) + self.share * abs(odd.whole)
        by_straightness = 10 * abs(even.whole) + _LEAST_SHARE * abs(odd.whole)
        return self._clear(odd, summary, min(by_oddness, by_straightness), self.step)

    def curvature(self) -> _Change:
        even = self._parts(Summary.INNERMOST)[1]
        return self._clear(even, Summary.INNERMOST, _LEAST_SHARE * abs(even.whole), self.step**2)
