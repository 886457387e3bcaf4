"""Decides whether a call's doubts are real. Most are idle: a point nearby meets the same guards, and works as hard."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._findings import UNREPEATABLE, Column, Findings, Motion
from tangential._runtime.extrapolation import STEP
from tangential._runtime.neighbourhoods import MORE_EFFORT, Correction, Neighbourhood, Vector
from tangential._runtime.rehearsals import Outcome, Rehearser
from tangential._runtime.searches import refuse_searches

_MOST_TURNS = 2_000_000


@dataclass
class Experience:
    """What the last examination of a function showed, so that the next can start with the run that settled it."""

    drifts: bool = False


def examine(rehearser: Rehearser, found: Findings, vector_of: Vector, experience: Experience) -> Correction | None:
    """None if the call's own derivative stands. `found` has poles only if that may hold a NaN."""
    moves = bool(found.hits or found.exits) and _is_otherwise_nearby(rehearser, found, experience)
    searches = found.searches or any(outcome.findings.searches for outcome in rehearser.outcomes())
    if searches:
        refuse_searches(rehearser)
    splits = bool(found.repeated) and (rehearser.is_nested or _uses_arbitrary_vectors(rehearser))
    if not (moves or splits or found.poles) or (here := rehearser.values()) is None:
        return None
    _refuse_unrepeatable_tests(rehearser, here)
    far = Neighbourhood(rehearser, here, Motion.ABSOLUTE, splits) if moves else None
    if far and len(far.sides) == 2 and not far.differs and not found.poles:
        return None
    near = _defined_around(rehearser, here, splits)
    # A tiny number may be a size in small units, or stand for a zero. Only in the second case can it move far.
    correction = far.correction(vector_of) if far and far.escapes_more_than(near) else None
    return correction or (near.correction(vector_of) if near.differs or found.poles else None)


def _is_otherwise_nearby(rehearser: Rehearser, found: Findings, experience: Experience) -> bool:
    """A count may only drift with the point, as that of the turns after coming to rest does. A slight step keeps it."""

    def only_drifts() -> bool:
        return not found.exits and _is_alike(found, rehearser.values(STEP / 64, Motion.SLIGHT))

    if experience.drifts and only_drifts():
        return False
    ahead = rehearser.values(STEP, Motion.ABSOLUTE)
    if rehearser.has_timed_out and found.effort < 1.5 * found.exits:
        ahead = _patiently(rehearser)
    experience.drifts = False
    if _is_alike(found, ahead):
        return False
    behind = rehearser.values(-STEP, Motion.ABSOLUTE)
    if ahead and behind and (ahead.findings.hits - found.hits) * (behind.findings.hits - found.hits) < 0:
        experience.drifts = only_drifts()
    return not experience.drifts and not _is_alike(found, ahead, behind)


def _refuse_unrepeatable_tests(rehearser: Rehearser, here: Outcome) -> None:
    """A zero that stays one nearby is a constant."""
    zeros = here.table[:, Column.UNREPEATABLE]
    if zeros.any() and (ahead := rehearser.values(STEP, Motion.ABSOLUTE)) is not None:
        for row in np.flatnonzero(ahead.table[:, Column.UNREPEATABLE] < zeros):
            raise DifferentiationError("singular-point", UNREPEATABLE[0], here.places[int(row)], UNREPEATABLE[1])


def _patiently(rehearser: Rehearser) -> Outcome | None:
    """A loop that started converged has not shown how many turns it needs."""
    rehearser.allow(_MOST_TURNS)
    ahead = rehearser.values(STEP, Motion.ABSOLUTE)
    if rehearser.has_timed_out and (here := rehearser.values()) is not None:
        place = here.places[int(here.table[:, Column.EXITS].argmax())]
        message = f"this loop started converged, but at a point nearby it needs more than {_MOST_TURNS:,} turns"
        fix = "solve with np.linalg.solve or scipy.optimize, or give a rule with @tg.derivative"
        raise DifferentiationError("singular-point", message, place, fix)
    return ahead


def _defined_around(rehearser: Rehearser, here: Outcome, splits: bool) -> Neighbourhood:
    """A function that checks its arguments may allow only some of them to move."""
    for motion in (Motion.RELATIVE, Motion.SYMMETRIC, Motion.ZEROS):
        if (found := Neighbourhood(rehearser, here, motion, splits)).sides:
            break
        if (unrecorded := rehearser.unrecorded) is not None:
            message = "the derivative here depends on foreign code or a draw that only the points around this one run"
            fix = "run it before the branch, or differentiate at a point nearby"
            raise DifferentiationError("singular-point", message, unrecorded.location, fix)
    return found


def _uses_arbitrary_vectors(rehearser: Rehearser) -> bool:
    marked = rehearser.values(splitting=math.nan)
    return marked is None or not np.isfinite(marked.summaries).all()


def _is_alike(found: Findings, *others: Outcome | None) -> bool:
    """On average."""
    findings = [other.findings for other in others if other is not None]
    if len(findings) < len(others):
        return False
    hits, effort = sum(each.hits for each in findings), sum(each.effort for each in findings)
    works_alike = not found.exits or abs(effort / len(others) - found.effort) < MORE_EFFORT
    return works_alike and math.isclose(hits / len(others), found.hits)
