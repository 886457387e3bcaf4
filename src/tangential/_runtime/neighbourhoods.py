"""The derivative at a doubtful point, from rehearsals at it and on one line through it.

Loops are held until their derivatives settle too. A singular point gets the limit of the exact derivatives around it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tangential._diagnostics import DifferentiationError, Location
from tangential._findings import Column, Motion, Rehearsal, Summary
from tangential._runtime import extrapolation
from tangential._runtime.extrapolation import STEP, Sides
from tangential._runtime.rehearsals import Outcome, Rehearser

MORE_EFFORT = 0.25
_MOST_OF_ONE = 0.75  # of a count, on average over the two sides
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


class Neighbourhood:
    """`left` and `laboured` mark the rows whose guards its points have left, and whose loops work harder there."""

    def __init__(self, rehearser: Rehearser, here: Outcome, motion: Motion, splits: bool) -> None:
        self.rehearser, self.here, self.motion, self.splits = rehearser, here, motion, splits
        found = {sign: self._values(sign * STEP) for sign in (1, -1)}
        self.sides = {sign: outcome for sign, outcome in found.items() if outcome is not None}
        # What only drifts with the point, such as the time of coming to rest, cancels between the sides.
        change = np.mean([side.table for side in self.sides.values()] or [here.table], 0) - here.table
        lost, hits = -change[:, Column.HITS], here.table[:, Column.HITS]
        is_crossed = (np.abs(change[:, Column.HITS_THAT_HOLD]) >= _MOST_OF_ONE) & (hits > 0)
        self.left = (lost >= _MOST_OF_ONE) | is_crossed
        self.laboured = (change[:, Column.EFFORT] >= MORE_EFFORT) & (here.table[:, Column.EXITS] > 0)
        # A guard comes out the other way on both sides, and a kink on one.
        is_reversed = np.abs(change[:, Column.HOLDS]) > _MOST_OF_ONE * np.where(lost >= _MOST_OF_ONE, lost, hits)
        self.is_guard = motion is not Motion.ABSOLUTE and bool(np.any(self.left & is_reversed))

    def _values(self, step: float) -> Outcome | None:
        return self.rehearser.values(step, self.motion, step * self.splits)

    def derivatives(self, step: float, least_turns: int) -> Outcome | None:
        settings = {"motion": self.motion, "splitting": step * self.splits, "least_turns": least_turns}
        return self.rehearser.run(Rehearsal.DERIVATIVES, step=step, **settings)

    @property
    def is_singular(self) -> bool:
        return self.splits or bool(self.left.any())

    @property
    def differs(self) -> bool:
        return self.is_singular or bool(self.laboured.any())

    def escapes_more_than(self, other: Neighbourhood) -> bool:
        return len(self.sides) == 2 and bool(np.any((self.left & ~other.left) | (self.laboured & ~other.laboured)))

    @property
    def place(self) -> Location | None:
        suspects = 2 * (self.left | self.laboured) + self.here.table[:, [Column.REPEATED, Column.POLES]].any(1)
        return self.here.places[int(np.argmax(suspects))]

    def is_outside(self, outcome: Outcome, are_loops_held: bool) -> bool:
        """Whether a small step has still left the guards, and is still beyond the tolerances."""
        has_left = any(abs(outcome.findings.hits - side.findings.hits) < 0.2 for side in self.sides.values())
        works = are_loops_held or not self.laboured.any() or outcome.findings.effort > self.here.findings.effort + 1
        return has_left and works

    def is_continuous(self) -> bool:
        """A jump has no slope. One that is only nearby is not met by the smaller step."""
        start, size = self.here.value(Summary.INNERMOST), self.here.size(Summary.INNERMOST)

        def closes_in(step: float) -> bool:
            near, far = self._values(step), self._values(2 * step)
            if near is None or (abs(step) < STEP and not self.is_outside(near, False)):
                return False
            nearer, further = (abs(each.value(Summary.INNERMOST) - start) for each in (near, far or near))
            return nearer <= 0.9 * further + 1e-4 * size + 1e-12

        return all(closes_in(sign * STEP) or closes_in(sign * STEP / 512) for sign in self.sides)

    def correction(self, vector_of: Vector) -> Correction | None:
        """None if the call's own derivative stands."""
        is_continuous = self.is_continuous()
        if not self.sides or not (is_continuous or self.laboured.any()):
            return None
        self.rehearser.most_turns = 30 * int(max(each.findings.turns for each in self.sides.values())) + 1000
        around = _Derivatives(self, vector_of, 0)
        if around.centre is None or around.agree():
            return None
        held = around.settled() if self.laboured.any() else None
        if held and not (is_continuous and (self.is_singular or not np.isfinite(held.vector).all())):
            return held.correction()
        return ((held or around).limit() if is_continuous else None) or (held.correction() if held else None)


class _Derivatives:
    """Those in a neighbourhood, with every loop taking at least so many turns."""

    def __init__(self, neighbourhood: Neighbourhood, vector_of: Vector, least_turns: int) -> None:
        self.neighbourhood, self.vector_of, self.least_turns = neighbourhood, vector_of, least_turns
        self.centre = neighbourhood.derivatives(0.0, least_turns)
        self.vector = np.zeros(0) if self.centre is None else vector_of(self.centre)
        self._pairs: dict[int, tuple[Outcome, Outcome]] = {}
        self.sides_at = functools.cache(self._sides_at)

    def correction(self, levels: Sequence[int] = ()) -> Correction:
        assert self.centre is not None
        pairs = [self._pairs[level] for level in levels]
        return Correction(self.neighbourhood.place, self.centre, pairs, self.neighbourhood.is_guard)

    def _sides_at(self, level: int) -> Sides | None:
        near, found = self.neighbourhood, []
        for sign in near.sides:
            outcome = near.derivatives(sign * STEP * 2.0**level, self.least_turns)
            if outcome is None or (level < 0 and not near.is_outside(outcome, self.least_turns > 0)):
                return None
            found.append(outcome)
        sides = self.vector_of(found[0]), self.vector_of(found[-1])
        if any(side.shape != self.vector.shape for side in sides):  # a mask has chosen more or fewer results
            return None
        self._pairs[level] = found[0], found[-1]
        return sides

    def agree(self) -> bool:
        """Whether the centre's is the mean of the two sides', or between them if this can only be a kink."""
        if (sides := self.sides_at(0)) is None:
            return False
        mean, half = (sides[0] + sides[1]) / 2, np.abs(sides[0] - sides[1]) / 2
        share = 1e-2 if self.neighbourhood.is_guard or self.neighbourhood.laboured.any() else 1.01
        noise = 1e-7 * np.abs(mean) + 1e-13 * np.max(np.abs(mean), initial=0.0) * (self.vector != 0)
        return bool(np.all(np.abs(mean - self.vector) <= share * half + noise))

    def settled(self) -> _Derivatives | None:
        """With the loops held until the derivative stops changing. That must leave the value as it is."""
        near, latest, change = self.neighbourhood, self, math.inf
        own, needed = int(near.here.findings.turns), int(max(side.findings.turns for side in near.sides.values()))
        # The witness is not held at all until it has taken its own turns.
        own, extra = needed if near.is_singular else own, max(2, (needed - own) // 2)
        start = near.here.value(Summary.INNERMOST)
        leeway = 10 * max(abs(side.value(Summary.INNERMOST) - start) for side in near.sides.values())
        leeway += 1e-6 * near.here.size(Summary.INNERMOST)
        while change > 1e-13 and extra < near.rehearser.most_turns // 2:
            held = _Derivatives(near, self.vector_of, own + extra)
            if held.centre is None or held.vector.shape != self.vector.shape:
                break
            if not abs(held.centre.value(Summary.INNERMOST) - start) <= leeway:
                break
            now, before = held._witness(), latest._witness()
            sizes = np.abs(now) + 1e-3 * np.max(np.abs(now), initial=0.0) + 1e-300
            step = float(np.max(np.abs(now - before) / sizes, initial=0.0))
            if not np.isfinite(now).all() or (change < 1e-7 and step >= change):  # only rounding is left
                break
            change = math.inf if latest is self else step
            latest, extra = held, extra + 1 + extra // 2
        return latest if change < 1e-5 and self._bears_out(latest.vector) else None

    def _witness(self) -> np.ndarray:
        """The derivative that has to settle. At the centre a guard may keep it out of the loop."""
        sides = self.sides_at(0) if self.neighbourhood.is_singular else None
        return sides[0] if sides else self.vector

    def _bears_out(self, vector: np.ndarray) -> bool:
        """Whether the derivatives on either side do, as far as they agree. A guard may make them differ anyway."""
        if self.neighbourhood.is_singular or not np.isfinite(self.vector).all():
            return True
        if (near := self.sides_at(0)) is None or (far := self.sides_at(3)) is None:
            return True
        mean, length = np.mean(near, 0), np.linalg.norm
        return bool(length(vector - mean) <= 10 * length(np.mean(far, 0) - mean) + 1e-6 * length(mean))

    def limit(self) -> Correction | None:
        near = self.neighbourhood
        if (found := extrapolation.best_limit(self.sides_at, self.vector)) is None:
            return None
        levels, limit = found
        is_wrong = extrapolation.differs(limit, self.vector, near.is_guard)
        if not is_wrong.any() or limit.error > _ROUGHEST_ERROR:
            return None
        if limit.error <= (1e-5 if self.vector.dtype == np.float64 else _ROUGHEST_ERROR):
            return self.correction(levels)
        if len(near.sides) == 2 and np.any(is_wrong & (np.abs(limit.mean - self.vector) > 100 * limit.errors)):
            message = "the derivative along the path taken is wrong at this point, and its limit is too rough to use"
            fix = "use a formula that holds around the point, such as a series, or give a rule with @tg.derivative"
            raise DifferentiationError("singular-point", message, near.place, fix)
        return None
