"""The events of `solve_ivp`: the times when a function of the state passes through zero."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, hidden
from tangential._intrinsics.solvers import along, outlined
from tangential._library.numpy.matrices import detached
from tangential._library.scipy.integrate_adaptive.switches import delay_until
from tangential._library.scipy.integrate_adaptive.tables import fixed, zeros
from tangential._library.scipy.optimize import brent

_PRECISION = 4 * sys.float_info.epsilon


def _limit(event: Any) -> float:
    terminal = getattr(event, "terminal", None)
    if terminal is None or terminal == 0:
        return np.inf
    if not (terminal > 0 and terminal % 1 == 0):
        raise ValueError("The `terminal` attribute of each event must be a boolean or positive integer.")
    return fixed(terminal)


class Events:
    """`call(event, t, state)` gives an event's level."""

    def __init__(self, events: tuple[Any, ...], call: Callable[..., Any], t: float, state: Array) -> None:
        def levels(t: float, state: Array) -> Array:
            return np.array([np.asarray(call(event, t, state), float).item() for event in events], float)

        self.count, self.function, self.levels = len(events), levels, outlined(levels, t, state)
        self.limits = np.array([_limit(event) for event in events], float)
        self.directions = np.array([fixed(getattr(event, "direction", 0)) for event in events], float)

    def delay(self, event: int, t: float, y: Array, rate: Array, state_after: Callable[[float], Array]) -> float:
        point = detached(y)
        speed = along(lambda x: self.function(t + x, point + x * rate), 0.0)[1][event]
        return delay_until(lambda t, y: self.levels(t, y)[event], t, y, state_after, fixed(speed))


class Lookout:
    """Follows the events through one solve. After each step, `roots` has the time of each that happened, or NaN."""

    def __init__(self, events: Events, t: float, state: Array) -> None:
        self.events, self.seen, self.roots, self.levels = events, *[zeros(events.count) for _ in (None,) * 3]
        self.levels[:] = detached(events.levels(t, state))

    def look(self, t: float, end: float, state: Array, state_at: Callable[[float], Array], is_brief: bool) -> int:
        """Returns the event that ends the solve, or -1. In a step that `is_brief`, all happen at its start."""
        events, direction, terminal = self.events, 1.0 if end >= t else -1.0, -1
        levels = detached(events.levels(end, state))
        for event in range(hidden(events.count)):
            old, new, wanted = self.levels[event], levels[event], events.directions[event]
            self.levels[event], self.roots[event] = new, np.nan
            if (old <= 0 <= new and wanted >= 0) or (old >= 0 >= new and wanted <= 0):

                def level(time: float, event: int = event) -> float:
                    return fixed(events.levels(time, state_at(time))[event])

                is_first = is_brief or old == 0
                root = t if is_first else brent(level, (t, end, old, new), _PRECISION, _PRECISION, 200, False)
                self.roots[event], self.seen[event] = root, self.seen[event] + 1
                is_earlier = terminal < 0 or direction * (root - self.roots[terminal]) < 0
                terminal = event if self.seen[event] >= events.limits[event] and is_earlier else terminal
        for event in range(hidden(events.count) if terminal >= 0 else 0):
            lead = direction * (self.roots[event] - self.roots[terminal])
            if lead > 0 or (lead == 0 and event > terminal):
                self.roots[event] = np.nan
        return terminal
