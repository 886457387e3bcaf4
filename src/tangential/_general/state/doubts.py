"""Notices when a run comes to a point where the path that it takes may not give the function's derivative."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from tangential._general.state.places import Place

T = TypeVar("T")
LOOSEST_TOLERANCE, NARROW = 1e-4, 1e-6
_TIE_IN_ARRAY = 1e-9  # narrower than for one number, or a large array would always meet one by chance
_NOISE = 1e-11  # what rounding may leave of a zero
# If a comparison steers a search, its outcome keeps changing while its margin is near, and the margin closes in.
_NEAR, _CLOSING_IN = 5e-2, 1e-4
_PRIME = 2**61 - 1


Exits = frozenset[bool]  # the outcomes of a test that may end a loop
NO_EXITS: Exits = frozenset()
EXITS = NO_EXITS, frozenset([False]), frozenset([True]), frozenset([False, True])


def exits_at(site: int) -> Exits:
    return EXITS[site % len(EXITS)]


class Endless(BaseException):
    """A rehearsal has gone on for far longer than the real run."""


class Doubts:
    """A *firm* doubt is refused if it cannot be examined. `path` sums up how the run's choices came out.

    In a rehearsal, each loop that stops on a tolerance takes `extra_turns` more.
    """

    def __init__(self, most_choices: float = math.inf, extra_turns: int = 0) -> None:
        self.firm: dict[Hashable, Place] = {}
        self.slight: dict[Hashable, Place] = {}
        self.searches: dict[Hashable, Place] = {}
        self.unrepeatable: dict[Hashable, Place] = {}  # foreign code with effects that has been given a zero
        self.has_tolerances = False  # whether one may end a loop
        self.loosest = 0.0  # of all the tolerances that have been met
        self.roughness = 1e-7  # by what share the derivatives at points nearby may differ for no reason
        self.path = self.choices = 0
        self.follows_steps = False
        self.log: list[tuple[int, list[np.ndarray]]] | None = None  # of each outcome, with the numbers that decided it
        self._most_choices, self._extra_turns = most_choices, extra_turns
        # The widest margin, the last outcome, how many in a row have been near, and how many of those were reversals.
        self._history: dict[Hashable, tuple[float, int, int, int]] = {}
        self._held: dict[Hashable, int] = {}

    def __bool__(self) -> bool:
        return bool(self.firm or self.slight or self.searches or self.unrepeatable)

    def note(self, site: Hashable, among: dict[Hashable, Place] | None = None) -> None:
        if site not in (among := self.firm if among is None else among):
            among[site] = Place.here()

    def note_guard(self, site: Hashable) -> None:
        """A special case has been met, which a point nearby may not meet."""
        self.note(site)
        self.follow(1)

    def follow(self, outcome: int, *operands: Any) -> None:
        if self.log is not None:
            self.log.append((outcome, [np.array(each) for each in operands]))
        self.path, self.choices = (self.path * 1_000_003 + outcome + 1) % _PRIME, self.choices + 1
        if self.choices > self._most_choices:
            raise Endless

    def path_of(self, compute: Callable[[], T]) -> tuple[T, int]:
        """For one call of a solver's function, where the outcomes of `floor`, `sign` and their kin count too.

        The solver closes in on a kink from call to call, which is no search.
        """
        outer = self.path, self.follows_steps, self._history
        self.path, self.follows_steps, self._history = 0, True, {}
        try:
            return compute(), self.path
        finally:
            self.path, self.follows_steps, self._history = outer

    def follow_step(self, outcome: Callable[[], Any], *operands: Any) -> None:
        if self.follows_steps:
            self.follow(zlib.crc32(np.ascontiguousarray(outcome() + 0).tobytes()), *operands)

    def compare(self, site: Hashable, value: float, other: float, outcome: Any, exits: Exits = NO_EXITS) -> Any:
        """`value` is differentiated. Returns the outcome to go on with."""
        if (margin := abs(value - other)) < math.inf:
            width = abs(other - round(other))
            is_tolerance = width <= LOOSEST_TOLERANCE and abs(value - round(other)) <= 1.01 * width + _NOISE
            # A solver comes near to each kink that it crosses.
            if is_tolerance or margin <= NARROW * abs(other) * (not self.follows_steps):
                self.note(site)
                self.loosest = max(self.loosest, width * is_tolerance)
            self._measure(site, margin, bool(outcome), not 0 < width <= LOOSEST_TOLERANCE)
            if exits and self._holds(site, is_tolerance and width > 0 and margin < 2 * width and outcome in exits):
                outcome = type(outcome)(not outcome)
        self.follow(bool(outcome), min(value, other), max(value, other))
        return outcome

    def compare_arrays(self, site: Hashable, values: Any, others: Any, outcome: Any, exits: Exits = NO_EXITS) -> Any:
        """The arrays hold only the elements that are differentiated."""
        with np.errstate(all="ignore"):
            margins, centres = np.abs(values - others), np.rint(others)
            widths = np.abs(others - centres)
            are_within = (widths <= LOOSEST_TOLERANCE) & (np.abs(values - centres) <= 1.01 * widths + _NOISE)
            are_finite = margins < math.inf
            if (are_within | ((margins <= _TIE_IN_ARRAY * np.abs(others)) & are_finite)).any():
                self.note(site)
            holds, is_tolerance = int(np.asarray(outcome, bool).sum()), ((widths > 0) & are_within).any()
            self._measure(site, float(margins.sum(where=are_finite)), holds, not is_tolerance)
        if exits and self._holds(site, bool((are_within & (widths > 0)).all()) and bool(holds) in exits):
            outcome = ~outcome
        self.follow(holds, values, others)
        return outcome

    def choose(self, site: Hashable, spread: float, outcome: int) -> None:
        """A place has been picked among numbers that are this far apart."""
        self._measure(site, spread, outcome, True)
        self.follow(outcome)

    def _measure(self, site: Hashable, margin: float, outcome: int, may_search: bool) -> None:
        widest, last, streak, reversals = self._history.get(site) or (margin, outcome, 0, 0)
        if margin >= _NEAR * widest:
            self._history[site] = margin if margin > widest else widest, outcome, 0, 0
            return
        self._history[site] = widest, outcome, streak + 1, (reversals := reversals + (outcome != last))
        if margin < _CLOSING_IN * widest and streak > 1:
            self.note(site, self.searches if may_search and reversals > 2 else self.slight)

    def _holds(self, site: Hashable, is_within_tolerance: bool) -> bool:
        self.note(site, self.slight)
        if not is_within_tolerance:
            return False
        self.has_tolerances, held = True, self._held.get(site, 0)
        self._held[site] = held + 1 if held < self._extra_turns else 0
        return held < self._extra_turns
