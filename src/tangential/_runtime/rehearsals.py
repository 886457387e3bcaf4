"""Running a call again, near its point and with no effects, once it has run for real."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import Location
from tangential._findings import Column, Findings, Motion, Rehearsal, Summary
from tangential._frontend.running.recordings import Recording, Unrecorded
from tangential._runtime.specializations import Saved, restore


class Settings(NamedTuple):
    """The compiled rehearsal reads these: see `rehearsing.Stage`, and `tallies.Controls`."""

    recording: Recording | None
    most_turns: int
    saved: Saved  # to which it adds the arrays that it may write
    step: float = 0.0
    motion: int = Motion.RELATIVE
    splitting: float = 0.0
    least_turns: int = 0
    plan: np.ndarray = np.zeros(1, np.int64)
    room: int = 0
    pinned: int = 0


CONTROLS = [f"settings.{x}" for x in ("most_turns", "least_turns", "step != 0", "plan", "room", "pinned")]


class Outcome(NamedTuple):
    findings: Findings
    table: np.ndarray
    places: Sequence[Location | None]  # of the table's rows
    summaries: np.ndarray
    result: Any

    def value(self, summary: Summary) -> float:
        return float(self.summaries[summary, 0])

    def size(self, summary: Summary) -> float:
        return float(self.summaries[summary, 1])


def save(arrays: Iterable[np.ndarray]) -> Saved:
    return [(array, array.copy()) for array in arrays]


def outcome_of(outputs: Sequence[Any], memory: Any, places: Sequence[Location | None], exported: Any) -> Outcome:
    table = memory.view(outputs[len(Findings._fields)], np.float64)[: len(places) * len(Column)]
    findings = Findings(*outputs[: len(Findings._fields)])
    return Outcome(findings, table.reshape(len(places), -1).copy(), places, exported[0].copy(), exported[1])


def forgiving(run: Callable[..., Any]) -> Callable[..., Any]:
    """A function need not be defined at a point nearby. Its rehearsal then has no outcome."""

    def attempt(*arguments: Any) -> Any:
        try:
            return run(*arguments)
        except (Unrecorded, TimeoutError) as error:
            return error
        except Exception:
            return None

    return attempt


class Rehearser:
    """`written` is what the real call may have changed, as it was before."""

    def __init__(
        self,
        call: Callable[[Rehearsal, Settings], Any],
        written: Saved,
        recording: Recording | None,
        turns: float,
        is_nested: bool,
    ) -> None:
        self._call, self._written, self._recording = call, written, recording
        self.most_turns = 10 * int(turns) + 20_000
        self.is_nested = is_nested  # whether the call takes a derivative of a derivative
        self.unrecorded: Unrecorded | None = None
        self.has_timed_out = False
        self._values: dict[tuple[float, Motion, float], Outcome | None] = {}

    def values(self, step: float = 0.0, motion: Motion = Motion.RELATIVE, splitting: float = 0.0) -> Outcome | None:
        if (key := (step, motion, splitting)) not in self._values:
            self._values[key] = self.run(Rehearsal.VALUES, step=step, motion=motion, splitting=splitting)
        return self._values[key]

    def outcomes(self) -> list[Outcome]:
        """Those of `values` so far."""
        return [outcome for outcome in self._values.values() if outcome is not None]

    def allow(self, turns: int) -> None:
        self.most_turns, self.has_timed_out, self._values = turns, False, {}

    def run(self, kind: Rehearsal, **settings: Any) -> Outcome | None:
        saved: Saved = []
        with self._recording.replay() if self._recording else nullcontext() as recording:
            try:
                outcome = self._call(kind, Settings(recording, self.most_turns, saved, **settings))
            finally:
                restore(saved)
        if isinstance(outcome, TimeoutError):
            self.has_timed_out = True
        elif isinstance(outcome, Unrecorded):
            self.unrecorded = outcome
        elif outcome is not None and math.isfinite(outcome.size(Summary.INNERMOST)):
            return outcome  # type: ignore[no-any-return]
        return None

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Meanwhile the arrays are as the real call found them."""
        after = save(array for array, _ in self._written)
        try:
            restore(self._written)
            with np.errstate(all="ignore"):
                yield
        finally:
            restore(after)
