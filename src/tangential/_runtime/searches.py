"""Refuses a search or a controller, written by hand, whose choices carry a part of the result's slope.

Bisection moves its root by choosing differently, and no derivative along one path can see that. So the function is run
at a point nearby twice: freely, and pinned to the choices that it made before. If the choices only jump here and there,
or make no difference, as when a step of Newton's follows them, the derivative stands. No derivative comes from this.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tangential._autodiff import Column, Rehearsal
from tangential._diagnostics import DifferentiationError
from tangential._frontend.rehearsing import Summary
from tangential._runtime.rehearsals import Outcome, Rehearser

_CENTRE = 3e-5  # away from the ties that the point itself may have
_STEPS = 1e-3, 1.4e-4
_LEAST_SHARE = 1e-4  # of the slope
_SUMMARIES = Summary.OUTERMOST, Summary.INNERMOST


class _Change(NamedTuple):
    """For a unit of step: how the result changes, and how much of that the choices clearly bring."""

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
    coarse = list(_changes(rehearser, centre, plan, _STEPS[0]))
    if not any(change.by_choices for change in coarse):
        return False
    return any(
        first.by_choices and abs(second.by_choices) > 5 * abs(first.whole - second.whole)
        for first, second in zip(coarse, _changes(rehearser, centre, plan, _STEPS[1]), strict=False)
    )


def _changes(rehearser: Rehearser, centre: Outcome, plan: np.ndarray, step: float) -> Iterator[_Change]:
    @functools.cache
    def run(sign: int, pinned: int) -> Outcome | None:
        return _run(rehearser, sign * step, plan, pinned=pinned)

    def side(sign: int, summary: Summary) -> tuple[float, float]:
        free, held = (each.value(summary) if each else math.nan for each in (run(sign, 0), run(sign, len(plan) - 1)))
        return free, free - held

    for summary in _SUMMARIES:
        ahead, gained = side(1, summary)
        if abs(gained) <= 0.1 * _LEAST_SHARE * abs(ahead - centre.value(summary)):
            yield _Change(math.nan, 0.0)
            continue
        behind, lost = side(-1, summary)
        # A jump is on one side alone, and noise is no more odd than it is even.
        noise = min(abs(ahead + behind - 2 * centre.value(summary)), abs(gained + lost))
        least = 10 * noise + _LEAST_SHARE * abs(ahead - behind) + 1e-12 * centre.size(summary)
        yield _Change((ahead - behind) / step, (gained - lost) / step if abs(gained - lost) > least else 0.0)
