"""The values in the files of `tests/data`, for each version of the format. With `step=0` each is a pattern."""

import collections
import datetime
import enum
import fractions
import functools
import random
import types

import numpy as np

import tangential as tg


class Phase(enum.Enum):
    WARMING = "warming"
    COOLING = "cooling"


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x


def assorted(step):
    """Some of this was left out of version 1."""
    rng = np.random.default_rng(step)
    rng.spawn(step)
    state = types.SimpleNamespace(
        weight=np.arange(4.0).reshape(2, 2) * step,
        wave=np.array([1 + 2j], np.complex64) * step,
        count=np.int16(7 * step),
        level=Level(step),
        rng=rng,
        operator=tg.compiled(Scale(1.0 + step)),
        masked=np.ma.array([1.0 * step, 2.0], mask=[False, bool(step)]),
        legacy=np.random.RandomState(step),
        python=random.Random(step),
        history=collections.deque([(0.5, np.ones(2), "a", None, b"b", 1j)] * step, 3),
        seen={2**70, frozenset({3})} if step else set(),
        phase=list(Phase)[step],
        share=fractions.Fraction(step, 3),
        day=datetime.date(2000, 1, 1 + step),
        labels=np.array(["a", "bc"][: 1 + step]),
        shift=functools.partial(np.add, 1.0 * step),
    )
    state.row = state.weight[1]
    return state
