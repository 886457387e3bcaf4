"""Tickets, with which native code draws numbers from a generator without a callback for each."""

from __future__ import annotations

import ctypes
import functools
import random
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from tangential._backend.native.layout import FIRST_LOCK, FIRST_TICKET, MOST_LOCKS, OFFSETS, TICKET_WORDS, TICKETS
from tangential._frontend.running import exchange
from tangential._frontend.running.handlers import Callback, MethodCall

_ROOM = 2**14  # draws between callbacks
_REENTRANT = type(threading.RLock())
# The C functions that NumPy exports for extensions. It has none for a `RandomState`'s own algorithms.
_ROUTINES = {"standard_normal": "normal", "standard_exponential": "exponential", "random": "uniform"}
_LEGACY_ROUTINES = dict.fromkeys(("random", "random_sample", "rand"), "uniform")


def is_source(cls: Any) -> bool:
    return cls is random.Random or cls is np.random.Generator or cls is np.random.RandomState


@functools.cache
def _routine(distribution: str) -> int:
    library = ctypes.CDLL(np.random._generator.__file__)  # type: ignore[attr-defined]
    found: Any = getattr(library, f"random_standard_{distribution}", None)
    return ctypes.cast(found, ctypes.c_void_p).value or 0


def _bits_of(source: Any) -> Any:
    """Its bit generator, if that has a lock which can be held while its methods are called."""
    bits = getattr(source, "_bit_generator", None)
    return bits if isinstance(getattr(bits, "lock", None), _REENTRANT) else None


class Desk:
    """One call's tickets, and the log of what was drawn with them.

    While it is open it holds its generators' locks. Native code closes it before any other Python runs.
    """

    def __init__(self) -> None:
        self.words, self.log = np.zeros(FIRST_TICKET + TICKETS * TICKET_WORDS, np.int64), np.empty((2, _ROOM), np.int64)
        self.words[OFFSETS["log"]], self.address = self.log.ctypes.data, self.words.ctypes.data
        self.tickets = self.words[FIRST_TICKET:].reshape(TICKETS, TICKET_WORDS)
        self.holders: dict[int, tuple[Draw, Any]] = {}  # by ticket, with the method that it keeps alive
        self.sources: dict[Any, tuple[Any, Any]] = {}  # the bit generator, and the release of its lock
        self.seen: set[tuple[int, float]] = set()

    def take_log(self) -> list[tuple[str, np.ndarray]]:
        """What has been drawn at each place since this was last asked."""
        count, self.words[OFFSETS["logged"]] = self.words[OFFSETS["logged"]], 0
        values, numbers = self.log[:, :count]
        places: dict[tuple[str, np.dtype], np.ndarray] = {}
        for number, (draw, _) in self.holders.items() if count else ():
            kind = draw.place, draw.pattern.dtype
            places[kind] = (numbers == number) | places.get(kind, False)
        return [(place, values[chosen].view(dtype)) for (place, dtype), chosen in places.items()]

    def issue(self, draw: Draw, key: int, handle: float, method: Any) -> None:
        """From a site's second draw on, since most sites draw only once."""
        if (key, handle) not in self.seen:
            self.seen.add((key, handle))
            return
        source = method.__self__
        is_stale = any(_bits_of(each) is not bits for each, (bits, _) in self.sources.items())
        if is_stale or (len(self.sources) == MOST_LOCKS and source not in self.sources):
            self.tickets[:], self.holders, self.sources, self.seen = 0, {}, {}, set()
        routine = state = 0
        if (bits := _bits_of(source)) is not None:
            self.sources[source] = bits, bits.lock.release
            routines = _ROUTINES if type(source) is np.random.Generator else _LEGACY_ROUTINES
            if not draw.count and method.__name__ in routines:
                routine, state = _routine(routines[method.__name__]), bits.ctypes.bit_generator.value
        self.holders[key % TICKETS] = draw, method
        self.tickets[key % TICKETS] = key, np.float64(handle).view(np.int64), id(method), routine, state
        self._open()

    def _open(self) -> None:
        """It never waits for a lock, so no two threads can wait for each other."""
        self.words[OFFSETS["logged"]] = 0
        for count, (bits, release) in enumerate(self.sources.values()):
            self.words[FIRST_LOCK + count] = id(release)
            # Counted first, in case of an interrupt: releasing a lock that was not taken only fails.
            self.words[OFFSETS["locks"]] = count + 1
            if not bits.lock.acquire(blocking=False):
                self.words[OFFSETS["locks"]] = count
                return
        self.words[OFFSETS["room"]] = _ROOM


@dataclass(eq=False)
class Draw(Callback):
    """The callback for a method of a generator that takes `count` numbers and gives one."""

    count: int = 0

    def __call__(self, memory: Any, *operands: Any) -> list[Any]:
        (key, handle), operands = operands[:2], operands[2 + self.count :]
        slots = super().__call__(memory, *operands)
        current = exchange.RUNNING[id(memory)]
        function, arguments, *_ = self._build(current, memory, operands)
        method = getattr(arguments[0], function.name) if isinstance(function, MethodCall) else function
        desk = current.desk = current.desk or Desk()
        is_live = current.recording is None or current.recording.follows(self.place, desk.take_log)
        if is_live and is_source(type(method.__self__)):
            desk.issue(self, key, handle, method)
        return [*slots, desk.address]
