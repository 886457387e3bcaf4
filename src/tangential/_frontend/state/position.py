"""Where in the program the trace is: inside which calls, loops, handlers and derivatives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tangential._ir.nodes import Region, Value


class Handler(NamedTuple):
    """An `except` clause, or a `finally` if it has no classes. It is given the exception only if it `keeps` it."""

    classes: tuple[type, ...] | None
    target: int
    keeps: bool


class Level(NamedTuple):
    """One derivative in a nest of them. Its `mode` is "forward", "reverse", "both" or "steering"."""

    number: int
    mode: str


class Position:
    """It changes only through `with trace.at(...)`. Each tuple has its innermost entry last."""

    frame: Any = None
    path: int = 0  # numbers the calls that lead here
    activations: tuple[Any, ...] = ()  # of the user's functions, to find recursion
    machines: tuple[Any, ...] = ()  # of the generators that are being resumed
    caches: Mapping[Any, Any] = {}  # for each cached function among those, its outermost call
    handlers: tuple[Handler, ...] = ()
    rolled: tuple[tuple[object, Value, Region], ...] = ()  # the site, limit and body of each real loop
    unchecked: bool = False  # in an element of an array, which cannot fail
    in_numba: bool = False  # whose `math` does not raise
    recovers: bool = True  # whether a refused statement is skipped
    # Derivatives.
    depth: int = 0
    levels: tuple[Level, ...] = ()  # those that rules still apply to
    linear: Level | None = None  # the level whose differential this is
    seeds: tuple[Any, ...] = ()  # of those whose copies have yet to be written back
    hessians: Mapping[int, dict[Any, Any]] = {}  # by the outer level, each moved manifold's start and step
    is_ruled: bool = False  # inside a call that a user's rule answers for
    ruled_calls: list[tuple[object, Any]] | None = None  # collects them, in a differential that has to be transposed
    parameters_home: Region | None = None  # where the outline that is steering a solver was made

    def changed(self, changes: dict[str, Any]) -> Position:
        other = Position()
        other.__dict__ = vars(self) | changes
        return other
