"""Loops run in stretches. Between two, the compiler may take over the turns that are left.

The choice depends only on the call itself, so that two calls with the same arguments give the same bits.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._general.leaves.handing_over import hand_over
from tangential._general.running.calls import callee
from tangential._general.running.iteration import iterate
from tangential._general.running.rewriting import PARTS, hook
from tangential._general.state.places import is_entry
from tangential._general.state.run import current

# In steps on scalars, which take about a microsecond each.
_HOT, _ARRAY_STEP, _NODES_IN_A_STEP = 3000, 12, 100
_FEW_TURNS = 50
_SIZED = range, list, tuple, np.ndarray


@hook
class Stretches:
    """`outputs` are the variables' values once the compiler has finished the loop."""

    def __init__(self, number: int, wrapper: Any, *sequences: Any) -> None:
        self.part, self.sequences, self.run = PARTS[number], sequences, current.run
        source = callee(wrapper)(*sequences) if wrapper else sequences[0] if sequences else None
        self.items = iter(iterate(source)) if sequences else itertools.repeat(None)
        is_sized = all(type(each) in _SIZED and getattr(each, "ndim", 1) for each in sequences)
        is_plain = wrapper in (None, zip) or (wrapper is enumerate and len(sequences) == 1)
        self.length = min(map(len, sequences), default=sys.maxsize) if is_sized and is_plain and self.run else 0
        self.done, self.start = 0, self._work()
        # The main loop of the function that is differentiated is worth compiling unseen.
        is_main = self.part.runs_once and self.length >= _FEW_TURNS and is_entry(sys._getframe(2)) and math.inf > _HOT
        self.stretch = 0 if is_main or self._is_hot(self.part.work, 1) else 1
        self.outputs: Any = None

    def _work(self) -> int:
        tape = self.run and self.run.tape
        return len(tape.steps) + _ARRAY_STEP * tape.array_steps + tape.count // _NODES_IN_A_STEP if tape else 0

    def _is_hot(self, work: int, turns: int) -> bool:
        return work * (self.length - self.done) >= _HOT * turns if self.sequences else work >= _HOT

    def turns(self) -> Iterator[Any]:
        self.length *= self.done + self.stretch < self.length - 1
        return itertools.islice(self.items, self.stretch) if self.length else self.items

    def goes_on(self) -> bool:
        """A stretch has ended."""
        if not self.length:
            return False
        self.done += self.stretch
        if not self.done or self._is_hot(self._work() - self.start, self.done):
            rests = [each[self.done :] for each in self.sequences] + [self.done] * (self.part.wrapper == "enumerate")
            frame, self.length = sys._getframe(1), 0
            self.outputs = hand_over(self.run, self.part, frame.f_globals, dict(frame.f_locals), rests, self.sequences)
        self.stretch = max(self.done // 2, 1)
        return self.outputs is None
