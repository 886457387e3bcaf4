"""Finding a jump of a right-hand side that moves with what is differentiated. A solver's steps cannot show that."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from tangential._general.leaves.operators import trial_loss
from tangential._general.running.calls import aside, callee
from tangential._general.running.swapping import READY
from tangential._general.state.doubts import Doubts
from tangential._general.state.run import Run, suspended

_STEEPEST = 3  # of the pairs of calls, for a jump that no choice shows, as in `v / norm(v)`
_HALVINGS, _ROUNDS = 6, 7


class _Call(NamedTuple):
    time: float
    state: np.ndarray
    rates: np.ndarray
    path: int
    is_time_active: bool


class RightHandSide:
    """`watched` is what to give to the solver."""

    def __init__(self, run: Run, function: Any) -> None:
        self.run, self.function, doubts = run, function, run.doubts
        self.calls: list[_Call] = []
        self.starts_constant = False
        self.extra: tuple[Any, ...] = ()

        def watched(time: Any, state: np.ndarray, *extra: Any) -> Any:
            self.extra = extra
            self.starts_constant |= not self.calls and not run.shadows.is_active(state)
            with run.doubting(doubts):
                rates, call = self._call(time, state)
            self.calls += [call] if state.size == len(state) else []  # a Jacobian is estimated from many at once
            return rates

        READY.add(watched)  # type: ignore[arg-type]
        self.watched = watched

    @property
    def makes_choices(self) -> bool:
        return any(call.path for call in self.calls)

    def longest_step(self) -> float:
        """To within a small factor."""
        with suspended():
            return float(np.diff(np.unique([call.time for call in self.calls])).max(initial=0.0)) * 2

    def _call(self, time: Any, state: np.ndarray) -> tuple[Any, _Call]:
        with suspended():
            numbers = np.array(state)
        rates, path = self.run.doubts.path_of(lambda: callee(self.function)(time, state, *self.extra))
        with suspended():
            return rates, _Call(float(time), numbers, np.array(rates).ravel(), path, self.run.shadows.is_active(time))

    def _at(self, time: float, state: np.ndarray, is_time_active: bool) -> _Call:
        """Every choice by the state counts."""
        shadows, loss = self.run.shadows, trial_loss()
        point = shadows.poison(time * 1.0, loss) if is_time_active else time, shadows.poison(state.copy(), loss)
        found: _Call = aside(self.run, lambda: self._call(*point)[1])
        return found

    def has_moving_jump(self) -> bool:
        """The solver closes in on a jump, so the nearest calls on its two sides are those to look between."""
        calls = self.calls[self.starts_constant :]  # which may lie on a jump, as at rest under friction
        if len(calls) < 2:
            return False
        with suspended(), np.errstate(all="ignore"):
            points = np.array([[call.time, *call.state.flat] for call in calls])
            rates = np.array([call.rates for call in calls])
            scales = np.nanmax(np.abs(rates), 0) + 1e-300
            distances = _distances(points, np.abs(points - points[0]).max(0) + 1e-300)
            steepest = np.argsort(-np.nan_to_num(_distances(rates, scales) / distances, posinf=0))[:_STEEPEST].tolist()
            pairs = list(itertools.pairwise(calls))
            nearest = {(pairs[at][0].path, pairs[at][1].path): at for at in np.argsort(-distances).tolist()}
        chosen = dict.fromkeys([*steepest, *(at for (one, other), at in nearest.items() if one != other)])
        return any(self._jumps_between(pairs[at][0], pairs[at][1], scales) for at in chosen)

    def _crosses(self, low: _Call, high: _Call, is_time_active: bool) -> bool:
        """Whether some choice flips as its numbers pass a boundary, and not because they have jumped themselves."""
        logs = []
        for call in (low, high):
            with self.run.doubting(doubts := Doubts()):
                doubts.log = []
                self._at(call.time, call.state, is_time_active)
                logs.append(doubts.log)
        with suspended():
            return any(one != other and _are_alike(these, those) for (one, these), (other, those) in zip(*logs))

    def _mixes_time(self, call: _Call) -> bool:
        """Whether the time meets anything else that moves, as in `t - lag`."""
        tape = self.run.tape
        since, node = len(tape.steps), tape.count  # the time gets the next one
        self._at(call.time, call.state, True)
        return tape.mixes(node, since)

    def _jumps_between(self, low: _Call, high: _Call, scales: np.ndarray) -> bool:
        def change(one: _Call, other: _Call) -> float:
            with suspended():
                return float((np.abs(one.rates - other.rates) / scales).max())

        is_time_active = low.is_time_active and high.is_time_active
        try:
            low, high = (self._at(each.time, each.state, is_time_active) for each in (low, high))
            for _ in range(_ROUNDS):
                earlier = change(low, high)
                for _ in range(_HALVINGS):
                    middle = self._at((low.time + high.time) / 2, (low.state + high.state) / 2, is_time_active)
                    is_below = change(low, middle) > change(middle, high)
                    if (low.path == middle.path) != (middle.path == high.path):
                        is_below = low.path != middle.path
                    low, high = (low, middle) if is_below else (middle, high)
                if not change(low, high) > earlier / 4 + 1e-12:
                    return False
            if self._crosses(low, high, is_time_active):
                return True
            if self.run.departs or self._crosses(low, high, True):  # the user's word, or a choice by the time alone
                return False
            moved = self._at(low.time, high.state, False)
            return is_time_active or change(low, moved) > change(low, high) / 2 or self._mixes_time(low)
        except ArithmeticError:  # it has come to the very point, as `0 / 0`
            return True
        except ValueError:  # the line between two trial points need not be in the function's domain
            return False


def _are_alike(these: list[np.ndarray], those: list[np.ndarray]) -> bool:
    return all(x.shape != y.shape or np.allclose(x, y, 1e-6, 1e-9, equal_nan=True) for x, y in zip(these, those))


def _distances(rows: np.ndarray, scales: np.ndarray) -> np.ndarray:
    distances: np.ndarray = (np.abs(np.diff(rows, axis=0)) / scales).max(1)
    return distances
