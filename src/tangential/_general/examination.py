"""The derivative at a doubtful point, from rehearsals of the call on one line through it.

A rehearsal starts from the state that the real call found, and its effects are undone. Its values only decide whether
to correct or to refuse: every number that is returned is made of exact derivatives.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._findings import UNREPEATABLE
from tangential._general.linearizing import Finish, Linearization
from tangential._general.selection import Selected
from tangential._general.state.doubts import NARROW, Doubts, Endless
from tangential._general.state.journal import Recording, Unrecorded
from tangential._general.state.places import Loss, Place
from tangential._general.state.run import Run
from tangential._general.state.tape import weights
from tangential._runtime import extrapolation
from tangential._runtime.extrapolation import STEP
from tangential._runtime.neighbourhoods import Correction

_SINGLE_STEPS = 32  # how much further a float32 has to move
_LEAST_SHARE = 1e-4  # of the slope, for choices to be said to carry it
_FINE_LEVEL = -6  # where curvature matters far less
_EXTRA_TURNS = 2, 6, 18, 54, 160, 480


class _Sample:
    """A run, summed up as one number and its gradient."""

    def __init__(self, found: Linearization, gradient: np.ndarray | None = None) -> None:
        terms = weights(len(found.numbers)) * found.numbers
        terms = terms[np.isfinite(terms)] if len(terms) > 1 else terms
        self.found, self.value, self.size = found, float(terms.sum()), float(np.abs(terms).sum())
        self.gradient, self.path = found.probe() if gradient is None else gradient, found.doubts.path


def examine(call: Selected, finish: Finish, real: Linearization, gradient: np.ndarray | None) -> Correction | None:
    """None if the call's own derivative stands. `gradient` is its probe, if that is known."""
    if not real.doubts or not real.source.shape[0] or not np.isfinite(real.numbers).any():
        return None
    examination = _Examination(call, finish, _Sample(real, gradient))
    with real.run.journal.undone(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return examination.verdict()


class _Examination:
    def __init__(self, call: Selected, finish: Finish, real: _Sample) -> None:
        self.call, self.finish, self.real, self.doubts = call, finish, real, real.found.doubts
        self.obstacle: DifferentiationError | None = None  # why a point nearby could not be differentiated
        doubts = self.doubts.searches or self.doubts.firm or self.doubts.slight or self.doubts.unrepeatable
        self.place: Place = next(iter(doubts.values()))

    def rehearse(
        self, offset: np.ndarray, extra_turns: int, holds_constants: bool = False, contradicts: bool = False
    ) -> _Sample | None:
        """None if the function is not defined there."""
        real = self.real.found
        most_choices = (30 + extra_turns) * real.doubts.choices + 100_000
        run = Run(Recording(real.run.recording), Doubts(most_choices, extra_turns))
        run.holds_constants, run.goes_forward = holds_constants, real.run.goes_forward
        run.contradicted = real.doubts.unrepeatable if contradicts else ()
        try:
            found = Linearization(self.call, self.finish, run, offset)
            sample = _Sample(found) if found.numbers.shape == real.numbers.shape else None
            return sample if sample and math.isfinite(sample.value) else None
        except Unrecorded as error:
            message = "the derivative here can only be found by running the function again, which this call prevents"
            fix = "make it before the function is differentiated, or differentiate at a point nearby"
            self.obstacle = Loss("singular-point", message, fix, error.place).error()
        except DifferentiationError as error:
            self.obstacle = error
        except Endless:
            message = "the derivative here can only be found from points nearby, where the function takes far longer"
            self.obstacle = Loss("singular-point", message, "give it a rule with @tg.derivative", self.place).error()
        except Exception:
            pass
        finally:
            run.journal.undo()
            run.release()
        return None

    def verdict(self) -> Correction | None:
        point, scale = self.real.found.point, self._scales()
        if self.doubts.unrepeatable:
            self._refuse_if_foreign_code_chooses(np.zeros_like(point))
        is_zero, is_tiny = point == 0, ~(np.abs(point) > NARROW)
        sizes = np.where(np.isfinite(point), np.abs(point), 0.0)
        line = _Line(self, scale * np.where(is_zero, 1.0, sizes))
        # A function that checks its arguments may allow only some of them to move.
        inwards = np.where(is_zero, 1, -1) * line.direction * is_zero.any()
        for direction in (self._symmetric(line.direction), inwards, scale * is_zero):
            line = line if line.signs or not direction.any() else _Line(self, direction)
        if not line.signs:
            self._refuse_if_unable(point)
            return None
        # A tiny number may be a size in small units, or stand for a zero. Only in the second case can it move far.
        if (is_tiny & ~is_zero).any() and self.doubts.firm and line.keeps_doubts():
            far = _Line(self, scale * np.where(is_tiny, 1.0, sizes))
            if len(far.signs) == 2 and not far.keeps_doubts() and (correction := far.correction()):
                return correction
        correction = line.correction()
        if not correction and "repeated" in self.doubts.firm and np.isnan(self.real.gradient).any():
            message = "eigenvalues or singular values repeat here and nearby, so their vectors have no derivative"
            self.place = self.doubts.firm["repeated"]
            self.refuse("singular-point", message, "use a matrix function, such as scipy.linalg.expm or sqrtm")
        line.refuse_hidden_slope()
        return correction

    def _refuse_if_foreign_code_chooses(self, here: np.ndarray) -> None:
        """Another answer may leave the derivative as it is, or be a status for which the function raises."""
        other = self.rehearse(here, 0, contradicts=True)
        # The path beside a guard is often not defined at the point itself.
        other = other or self.rehearse(STEP * self._scales(), 0, contradicts=True)
        if self.obstacle or (other and not np.array_equal(other.gradient, self.real.gradient, equal_nan=True)):
            self.place = next(iter(self.doubts.unrepeatable.values()))
            self.refuse("singular-point", *UNREPEATABLE)

    def _scales(self) -> np.ndarray:
        charts = self.real.found.inputs
        parts = [chart.vector([np.full_like(x, _steps_of(x)) for x in chart.zeros]) for chart in charts]
        return np.concatenate(parts) * weights(len(self.real.found.point) + 1)[1:]

    def _symmetric(self, direction: np.ndarray) -> np.ndarray:
        def mirrored(part: np.ndarray) -> np.ndarray:
            return (part + part.mT) / 2 if part.ndim > 1 and part.shape[-1] == part.shape[-2] else part

        found = self.real.found
        pairs = zip(found.inputs, found.split(direction), strict=True)
        symmetric = np.concatenate([chart.vector(list(map(mirrored, chart.split(part)))) for chart, part in pairs])
        return symmetric * (symmetric != direction).any()

    def _refuse_if_unable(self, point: np.ndarray) -> None:
        """If the function itself raises on both sides, the path's derivative stands."""
        is_firm = self.doubts.firm or self.doubts.searches
        if self.obstacle and (is_firm or self.obstacle.code != "singular-point"):
            raise self.obstacle
        if is_firm and self.rehearse(np.zeros_like(point), 0) is None:
            message = "the derivative here can only be found by running the function again, and that fails"
            self.refuse("singular-point", message, "differentiate at a point nearby, or give it a rule")

    def require_same_again(self) -> None:
        """Rehearsals say nothing if the function keeps some state that is not undone."""
        again, real = self.rehearse(np.zeros_like(self.real.found.point), 0), self.real
        if again is not None and not abs(again.value - real.value) <= 1e-9 * real.size:
            message = "the derivative here can only be found by running the function again, which gives another result"
            self.refuse("singular-point", message, "pass in what changes from call to call, such as noise")

    def refuse(self, code: str, message: str, fix: str) -> None:
        raise Loss(code, message, fix, self.place).error()


def _steps_of(zero: np.ndarray) -> Any:
    return (1 if zero.real.itemsize >= 8 else _SINGLE_STEPS) * (1 + 1j if zero.dtype.kind == "c" else 1)


class _Line:
    """The points on either side along one direction. Level 0 is a step away, and each level doubles that."""

    def __init__(self, examination: _Examination, direction: np.ndarray) -> None:
        self.examination, self.direction, self.centre, self.extra_turns = examination, direction, examination.real, 0
        self._rehearse = functools.cache(lambda step, *options: examination.rehearse(step * direction, *options))
        self.holds_constants = False
        self.signs = [sign for sign in (1, -1) if self.at(sign, 0)]
        # A guard comes out the other way on both sides, and a kink on one.
        self.is_guard = all(side.path != self.centre.path for side in self.sides(0) or ())

    def at(self, sign: int, level: int) -> _Sample | None:
        return self._rehearse(sign * STEP * 2.0**level, self.extra_turns, self.holds_constants)

    def sides(self, level: int) -> tuple[_Sample, _Sample] | None:
        """A side where the function is not defined has the other's."""
        found: list[Any] = [self.at(sign, level) for sign in self.signs]
        return (found[0], found[-1]) if found and all(found) else None

    def keeps_doubts(self) -> bool:
        doubts = self.examination.doubts
        return any(doubts.firm.keys() <= side.found.doubts.firm.keys() for side in self.sides(0) or ())

    def _gradients(self, level: int) -> extrapolation.Sides | None:
        sides = self.sides(level)
        is_inside = sides and level < 0 and self.is_guard and self.examination.real.path in (x.path for x in sides)
        return None if sides is None or is_inside else (sides[0].gradient, sides[1].gradient)

    def _agrees(self, level: int = 0) -> bool:
        """Whether the centre's is the mean of the two sides', or between them if this can only be a kink."""
        if (sides := self._gradients(level)) is None:
            return False
        mean, half = (sides[0] + sides[1]) / 2, np.abs(sides[0] - sides[1]) / 2
        noise = 1e-12 * np.max(np.abs(mean), initial=0.0) * (self.centre.gradient != 0)
        noise += self.examination.doubts.roughness * np.abs(mean)
        share = 1e-2 if self.is_guard or self.examination.doubts.has_tolerances else 1.01
        return bool(np.all(np.abs(mean - self.centre.gradient) <= share * half + noise))

    def correction(self) -> Correction | None:
        if self._agrees():
            return None
        place = self.examination.place.location()
        held = Correction(place, self.centre.found) if self._hold_loops() else None  # type: ignore[arg-type]
        if held and (self._agrees() or self._agrees(_FINE_LEVEL)):
            return held
        self.examination.require_same_again()
        if not self._is_continuous():
            return held
        if (found := extrapolation.best_limit(self._gradients, self.centre.gradient)) is None:
            return held
        (levels, limit), centre = found, self.centre.gradient
        is_wrong = extrapolation.differs(limit, centre, self.is_guard)
        if not is_wrong.any() or limit.error > 1e-2:
            return held
        if limit.error <= (1e-5 if self.direction.max() < _SINGLE_STEPS / 2 or self._is_double() else 1e-2):
            pairs: Any = [tuple(side.found for side in self.sides(level) or ()) for level in levels]
            return Correction(place, self.centre.found, pairs, self.is_guard)  # type: ignore[arg-type]
        if np.any(is_wrong & (np.abs(limit.mean - centre) > 100 * limit.errors)):
            message = "the derivative along the path taken is wrong at this point, and its limit is too rough to use"
            fix = "use a formula that holds around the point, such as a series, or give a rule with @tg.derivative"
            self.examination.refuse("singular-point", message, fix)
        return held

    def _is_double(self) -> bool:
        return all(zero.real.itemsize >= 8 for chart in self.centre.found.inputs for zero in chart.zeros)

    def _hold_loops(self) -> bool:
        """Loops take more turns, until the derivative stops changing. That must leave the value as it is."""
        real, sides = self.examination.real, self.sides(0) or ()
        if not any(each.found.doubts.has_tolerances for each in (real, *sides)):
            return False
        leeway = 10 * max(abs(side.value - real.value) for side in sides) + 1e-6 * real.size
        latest, latest_turns, change, witness = None, 0, math.inf, None
        for turns in _EXTRA_TURNS:
            held, ahead = self._rehearse(0.0, turns), self._rehearse(self.signs[0] * STEP, turns)
            if not (held and ahead and abs(held.value - real.value) <= leeway and np.isfinite(ahead.gradient).all()):
                break
            now = np.nan_to_num([held.gradient, ahead.gradient])
            step = math.inf if witness is None else np.abs(now - witness).max() / (np.abs(now).max() + 1e-300)
            if change < 1e-7 and step >= change:  # only rounding is left
                break
            latest, latest_turns, change, witness = held, turns, step, now
            if change < 1e-12:
                break
        if latest is not None and change < 1e-5:
            self.centre, self.extra_turns = latest, latest_turns
        return self.centre is not real

    def _is_continuous(self) -> bool:
        """A jump has no slope."""
        start, size = self.centre.value, self.centre.size

        def closes_in(sign: int, level: int) -> bool:
            near, far = self.at(sign, level), self.at(sign, level + 1)
            if near is None or (level < 0 and self.is_guard and near.path == self.examination.real.path):
                return False
            return abs(near.value - start) <= 0.9 * abs((far or near).value - start) + 1e-4 * size + 1e-12

        return all(closes_in(sign, 0) or closes_in(sign, -9) for sign in self.signs)

    def _hidden_slope(self, level: int) -> float:
        """The part of the value's slope that the derivatives on the two sides do not show, if that is clear."""
        if (sides := self.sides(level)) is None:
            return 0.0
        step, (ahead, behind) = STEP * 2.0**level, sides
        width, start = (2 * step, behind.value) if len(self.signs) == 2 else (self.signs[0] * step, self.centre.value)
        terms = (ahead.gradient + behind.gradient) / 2 * self.direction
        hidden = (ahead.value - start) / width - terms.sum()
        rounding = (1e-12 if self._is_double() else 1e-5) * max(ahead.size, behind.size) / step
        # A controller of steps leaves an error with some slope. A parameter in large units must not hide a search.
        doubts = self.examination.doubts
        share = _LEAST_SHARE * 1e-3 ** (len(terms) > 1) if doubts.searches else max(_LEAST_SHARE, 300 * doubts.loosest)
        return float(hidden) if abs(hidden) > share * np.abs(terms).sum() + rounding else 0.0

    def refuse_hidden_slope(self) -> None:
        """A jump or noise gives another slope at each step. A search, or rounding to many digits, gives the same."""
        doubts, self.extra_turns = self.examination.doubts, 0
        self.holds_constants = self.examination.real.found.run.departs
        if self.holds_constants and not doubts.searches:
            return
        for levels in [(0, -2), (5, 3)] if doubts.searches else [(0, -2, -5)]:
            slopes: Callable[[], Any] = functools.partial(map, self._hidden_slope, levels[1:])
            if (first := self._hidden_slope(levels[0])) and all(abs(x - first) < 0.3 * abs(first) for x in slopes()):
                message = "this choice steers a search or rounds finely, so the path taken does not show the derivative"
                fix = "use scipy.optimize.brentq, end a search with a step of Newton's method, or give it a rule"
                self.examination.refuse("search-derivative", message, fix)
