"""Decides what a call's derivative is, when the call has come to a point where the path taken may mislead.

Most such doubts are idle: a point nearby meets the same guards, and its loops work as hard. Otherwise the loops are
held until their derivatives settle too, and a singular point gets the limit of the exact derivatives around it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tangential._autodiff import Column, Findings, Rehearsal
from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.rehearsing import Summary
from tangential._runtime import extrapolation
from tangential._runtime.extrapolation import STEP, Sides
from tangential._runtime.rehearsals import Outcome, Rehearser
from tangential._runtime.searches import refuse_searches

_MORE_EFFORT = 0.25
_ROUGHEST_ERROR = 1e-2  # beyond which a limit is not known to exist
Vector = Callable[[Outcome], np.ndarray]


@dataclass
class Correction:
    """How the right derivative is made from those of some rehearsals. `place` is where the path misled."""

    place: Location | None
    centre: Outcome
    levels: Sequence[tuple[Outcome, Outcome]] = ()
    across_kinks: bool = False

    def vector(self, vector_of: Vector) -> np.ndarray:
        centre = vector_of(self.centre)
        if not self.levels:
            return centre
        with np.errstate(all="ignore"):
            limit = extrapolation.limit_of([(vector_of(a), vector_of(b)) for a, b in self.levels], centre)
            return np.where(extrapolation.differs(limit, centre, self.across_kinks), limit.mean, centre)


def examine(rehearser: Rehearser, found: Findings, vector_of: Vector) -> Correction | None:
    """None if the call's own derivative stands. `found` has poles only if that may hold a NaN."""
    searches, moves = found.searches, False
    if found.hits or found.exits:
        ahead = rehearser.values(STEP, is_relative=False)
        searches = searches or (ahead is not None and ahead.findings.searches)
        moves = not _is_alike(found, ahead) and not _is_alike(found, ahead, rehearser.values(-STEP, is_relative=False))
    if searches:
        refuse_searches(rehearser)
    splits = bool(found.repeated) and rehearser.values(splitting=math.nan) is None
    if not (moves or splits or found.poles) or (here := rehearser.values()) is None:
        return None
    # A tiny number may be a size in small units, or stand for a zero. Only in the second case can it move far.
    far = _Neighbourhood(rehearser, here, vector_of, False, splits) if moves else None
    if far and len(far.sides) == 2 and not far.is_in_doubt and not found.poles:
        return None
    near = _Neighbourhood(rehearser, here, vector_of, True, splits)
    near.is_in_doubt |= bool(found.poles)
    correction = (far.correction() if far and far.escapes_more_than(near) else None) or near.correction()
    if (unrecorded := rehearser.unrecorded) is not None and not near.sides:
        message = f"the derivative here depends on a path that calls {unrecorded.description}, which this call did not"
        fix = "call it before the branch, or differentiate at a point nearby"
        raise DifferentiationError("singular-point", message, unrecorded.location, fix)
    return correction


def _is_alike(found: Findings, *others: Outcome | None) -> bool:
    """On average."""
    findings = [other.findings for other in others if other is not None]
    if len(findings) < len(others):
        return False
    hits, effort = sum(each.hits for each in findings), sum(each.effort for each in findings)
    works_alike = not found.exits or abs(effort / len(others) - found.effort) < _MORE_EFFORT
    return works_alike and math.isclose(hits / len(others), found.hits)


class _Neighbourhood:
    """The points along one line through that of the call."""

    def __init__(self, rehearser: Rehearser, here: Outcome, vector_of: Vector, is_relative: bool, splits: bool) -> None:
        self.rehearser, self.here, self.is_relative, self.splits = rehearser, here, is_relative, splits
        self.vector_of, self.least_turns = vector_of, 0
        self._levels: dict[int, tuple[Outcome, Outcome] | None] = {}
        self._vectors: dict[int, Sides | None] = {}
        found = {sign: self._values(sign * STEP) for sign in (1, -1)}
        self.sides = {sign: outcome for sign, outcome in found.items() if outcome is not None}
        # What only drifts with the point, such as the time of coming to rest, cancels between the sides.
        self.change = np.mean([side.table for side in self.sides.values()] or [here.table], 0) - here.table
        lost, hits = -self.change[:, Column.HITS], here.table[:, Column.HITS]
        self.left = (lost >= 0.75) | ((np.abs(self.change[:, Column.HITS_THAT_HOLD]) >= 0.75) & (hits > 0))
        self.laboured = (self.change[:, Column.EFFORT] >= _MORE_EFFORT) & (here.table[:, Column.EXITS] > 0)
        self.is_in_doubt = splits or bool(self.left.any() or self.laboured.any())
        # A guard comes out the other way on both sides, and a kink on one.
        is_reversed = np.abs(self.change[:, Column.HOLDS]) > 0.75 * np.where(lost >= 0.75, lost, hits)
        self._is_guard = is_relative and bool(np.any(self.left & is_reversed))

    def _values(self, step: float) -> Outcome | None:
        return self.rehearser.values(step, self.is_relative, step * self.splits)

    def _derivatives(self, step: float) -> Outcome | None:
        settings = {"is_relative": self.is_relative, "splitting": step * self.splits, "least_turns": self.least_turns}
        return self.rehearser.run(Rehearsal.DERIVATIVES, step=step, **settings)

    def escapes_more_than(self, other: _Neighbourhood) -> bool:
        return len(self.sides) == 2 and bool(np.any((self.left & ~other.left) | (self.laboured & ~other.laboured)))

    @functools.cached_property
    def place(self) -> Location | None:
        suspects = 2 * (self.left | self.laboured) + self.here.table[:, [Column.REPEATED, Column.POLES]].any(1)
        return self.here.places[int(np.argmax(suspects))]

    def correction(self) -> Correction | None:
        if not self.sides or not self.is_in_doubt or not self._is_continuous():
            return None
        self.rehearser.most_turns = 30 * int(max(each.findings.turns for each in self.sides.values())) + 1000
        if (centre := self._derivatives(0.0)) is None or self._agrees(self.vector_of(centre)):
            return None
        settled = self._settled(centre) if self.laboured.any() else None
        if settled is not None and not (self.left.any() or self.splits) and np.isfinite(self.vector_of(settled)).all():
            return Correction(self.place, settled)
        return self._limit(settled or centre) or (settled and Correction(self.place, settled))

    def _is_continuous(self) -> bool:
        """A jump has no slope, and keeps that of the path taken."""
        start, size = self.here.value(Summary.INNERMOST), self.here.size(Summary.INNERMOST)
        for sign, near in self.sides.items():
            far = self._values(2 * sign * STEP) or near
            nearer, further = (abs(each.value(Summary.INNERMOST) - start) for each in (near, far))
            if nearer > 0.9 * further + 1e-4 * size + 1e-12:
                return False
        return True

    # Derivatives.

    def _sides_at(self, level: int) -> Sides | None:
        if level not in self._levels:
            found = [self._derivatives(sign * STEP * 2.0**level) for sign in self.sides]
            outside = [each for each in found if each is not None and (level >= 0 or self._is_outside(each))]
            pair = self._levels[level] = (outside[0], outside[-1]) if len(outside) == len(found) else None
            self._vectors[level] = pair and (self.vector_of(pair[0]), self.vector_of(pair[1]))
        return self._vectors[level]

    def _is_outside(self, outcome: Outcome) -> bool:
        """Whether a small step has still left the guards, and is still beyond the tolerances."""
        has_left = any(abs(outcome.findings.hits - side.findings.hits) < 0.2 for side in self.sides.values())
        works = self.least_turns or not self.laboured.any() or outcome.findings.effort > self.here.findings.effort + 1
        return bool(works and has_left)

    def _agrees(self, centre: np.ndarray) -> bool:
        """Whether the derivative is the mean of the two sides', or between them if this can only be a kink."""
        if (sides := self._sides_at(0)) is None:
            return False
        mean, half = (sides[0] + sides[1]) / 2, np.abs(sides[0] - sides[1]) / 2
        share = 1e-2 if self._is_guard or self.laboured.any() else 1.01
        noise = 1e-7 * np.abs(mean) + 1e-13 * np.max(np.abs(mean), initial=0.0) * (centre != 0)
        return bool(np.all(np.abs(mean - centre) <= share * half + noise))

    def _settled(self, centre: Outcome) -> Outcome | None:
        """With the loops held until their derivatives stop changing. That must leave the value as it is."""
        start = centre.value(Summary.INNERMOST)
        leeway = 10 * max(abs(side.value(Summary.INNERMOST) - start) for side in self.sides.values())
        leeway += 1e-6 * centre.size(Summary.INNERMOST)
        latest, vector, turns, extra, change = None, self.vector_of(centre), 0, 2, math.inf
        while change > 1e-13 and extra < self.rehearser.most_turns // 2:
            self.least_turns = int(centre.findings.turns) + extra
            outcome = self._derivatives(0.0)
            if outcome is None or abs(outcome.value(Summary.INNERMOST) - start) > leeway:
                break
            following = self.vector_of(outcome)
            sizes = np.abs(following) + 1e-3 * np.max(np.abs(following), initial=0.0) + 1e-300
            step = float(np.max(np.abs(following - vector) / sizes, initial=0.0))
            if not np.isfinite(following).all() or (change < 1e-7 and step >= change):  # only rounding is left
                break
            latest, vector, turns, extra = outcome, following, self.least_turns, extra + 1 + extra // 2
            change = step if extra > 4 else math.inf
        is_settled = latest is not None and change < 1e-5 and self._is_nearer(vector, self.vector_of(centre))
        self.least_turns = turns if is_settled else 0
        if is_settled:
            self._levels.clear()
        return latest if is_settled else None

    def _is_nearer(self, vector: np.ndarray, centre: np.ndarray) -> bool:
        """To the derivatives on either side, unless a guard makes those differ anyway."""
        turns, self.least_turns = self.least_turns, 0
        sides, self.least_turns = self._sides_at(0), turns
        if sides is None or self.left.any() or not np.isfinite(centre).all():
            return True
        mean = (sides[0] + sides[1]) / 2
        return bool(np.linalg.norm(vector - mean) < 0.9 * np.linalg.norm(centre - mean) + 1e-6 * np.linalg.norm(mean))

    def _limit(self, centre: Outcome) -> Correction | None:
        vector = self.vector_of(centre)
        if (found := extrapolation.best_limit(self._sides_at, vector)) is None:
            return None
        levels, limit = found
        is_wrong = extrapolation.differs(limit, vector, self._is_guard)
        if not is_wrong.any() or limit.error > _ROUGHEST_ERROR:
            return None
        if limit.error <= (1e-5 if vector.dtype == np.float64 else _ROUGHEST_ERROR):
            pairs = [pair for level in levels if (pair := self._levels[level])]
            return Correction(self.place, centre, pairs, self._is_guard)
        if len(self.sides) == 2 and np.any(is_wrong & (np.abs(limit.mean - vector) > 100 * limit.errors)):
            message = (
                "the derivative along the path taken is wrong at this point, and its limit cannot be found exactly"
            )
            fix = "use a formula that holds around the point, such as a series, or give a rule with @tg.derivative"
            raise DifferentiationError("singular-point", message, self.place, fix)
        return None
