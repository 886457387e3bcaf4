"""One run of a function in the general tier, and the thread that it is on."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Container, Hashable, Iterator
from typing import Any

from tangential._general.state.doubts import Doubts
from tangential._general.state.journal import Journal, Recording
from tangential._general.state.places import Loss
from tangential._general.state.shadows import Shadows
from tangential._general.state.tape import Tape

KEYED: Any = dict, set, frozenset, type({}.keys())


class Run:
    def __init__(
        self, recording: Recording | None = None, doubts: Doubts | None = None, transposed: Any = None
    ) -> None:
        self.transposed = transposed  # the function whose rule's linear map is being run, and may call it
        self.goes_forward = False  # whether tangents will be pushed through the tape
        self.holds_constants = False  # whether `without_derivative` gives what it gave in the real run
        self.contradicted: Container[Hashable] = ()  # the recorded calls that give other results than in the real run
        self.unwritten: list[tuple[Any, Any, Loss]] = []  # containers that must keep their contents
        self.made: dict[int, Any] = {}  # iterators that pure foreign code has made in the run
        self.tape = Tape()
        self.shadows = Shadows(self.tape)
        self.journal = Journal()
        self.recording = recording or Recording()
        self.doubts = Doubts() if doubts is None else doubts
        self.leak: Loss | None = None  # how a differentiated value came to the world outside, which may give it back
        self.refusal: Loss | None = None  # raised at the end, whatever the result depends on
        self.shown: dict[str, Loss] = {}  # the packages that it has been shown to, such as Matplotlib
        self.loggers: dict[int, tuple[Any, list[Any]]] = {}  # each, with the user's code that it runs
        self.origins: dict[int, Any] = {}  # by identity: the user's own objects, for their copies and for themselves
        self.sought: dict[int, Any] = {}  # those of them that a container has been asked for
        self.is_moved = False  # whether the copies are at a point nearby
        self.exposed: list[Any] = []  # arrays whose address has been taken
        self.departs = False  # whether a rule or the like may have made the derivative unlike the value's slope
        self.iterators: dict[int, Any] = {}  # those that were made in the run, and so need no undoing
        self.memos: dict[Any, Any] = {}  # in the place of `functools.cache`, and what leaves have noted
        self.variables: dict[int, Any] = {}  # the globals and cells that functions with hooks assign
        self.callees: dict[int, tuple[Any, Any]] = {}  # what is called in the place of each callable, which is kept
        self.generators: weakref.WeakSet[Any] = weakref.WeakSet()
        self.calls: collections.Counter[tuple[str, str]] = collections.Counter()  # by how they ran, and their names

    def seek(self, key: Any) -> None:
        """A container tells a copy from its original, unless their class compares their contents."""
        if (original := self.origins.get(id(key))) is not None and type(key).__eq__ is object.__eq__:
            self.sought[id(original)] = original

    def key_in(self, container: Any, key: Any) -> Any:
        """The original of a copy, if this dict or set holds it. It may be a cache, which a point nearby misses."""
        original = self.origins.get(id(key), key)
        if original is not key and type(key).__eq__ is object.__eq__ and not self.is_moved:
            keys = dict.keys(container) if isinstance(container, dict) else container
            if isinstance(container, KEYED) and original in keys:
                self.doubts.note_guard("match")
                return original
        return key

    @contextlib.contextmanager
    def doubting(self, doubts: Doubts) -> Iterator[None]:
        """Meanwhile choices are noted there."""
        outer, self.doubts = self.doubts, doubts
        try:
            yield
        finally:
            self.doubts = outer

    def release(self) -> None:
        """Lets go of the user's objects. The tape stays."""
        self.shadows, self.journal, self.recording = Shadows(self.tape), Journal(), Recording()
        self.exposed, self.unwritten, self.iterators, self.made = [], [], {}, {}
        self.origins, self.sought = {}, {}
        self.callees, self.memos, self.variables, self.loggers = {}, {}, {}, {}


class _Current(threading.local):
    run: Any = None
    holds_lock = False  # for a run, which may be suspended


# Hooks do nothing where `current.run` is None.
current = _Current()


class suspended:
    """Code inside runs as if it had no hooks."""

    __slots__ = ("_run",)

    def __enter__(self) -> None:
        self._run, current.run = current.run, None

    def __exit__(self, *_: object) -> None:
        current.run = self._run
