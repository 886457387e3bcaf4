"""Arrays for the solvers: tables that grow, and loops over dense buffers that make no temporaries."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, hidden, primitive, put, view
from tangential._intrinsics.solvers import grown

# To start a total with. A Python float would change its class in the loop, which would then be traced twice.
ZERO: float = np.float64(0)


class Table:
    """Rows of one width, in one buffer. Unlike a list, it needs no retracing to find out that it grows."""

    def __init__(self, width: int, dtype: Any = float) -> None:
        self.width, self.buffer, self.used = width, np.zeros(hidden(0), dtype), zeros(1, dtype=int)

    def __len__(self) -> int:
        return int(at(self.used, 0))

    def __getitem__(self, position: int) -> Array:
        return view(self.buffer, (self.width,), (1,), position * self.width)

    def resize(self, count: int) -> None:
        self.buffer = grown(self.buffer, count * self.width)
        put(self.used, count, 0)

    def add(self, *numbers: Any) -> Array:
        """A new row that starts with these numbers."""
        self.resize(len(self) + 1)
        row = self[len(self) - 1]
        for column, number in enumerate(numbers):
            put(row, number, column)
        return row

    def rows(self, start: int = 0) -> Array:
        return view(self.buffer, (len(self) - start, self.width), (self.width, 1), start * self.width)


def as_tuples(a: Array) -> Any:
    """A table of constants, in the form that the compiler knows."""
    return tuple(map(as_tuples, a)) if np.ndim(a) else a.item()


def zeros(*shape: int, dtype: Any = float) -> Array:
    """A work array. Its first extent is hidden, so that it stays in memory however small it is."""
    return np.zeros((hidden(shape[0]), *shape[1:]), dtype)


def part(row: Array, start: int, length: int) -> Array:
    return view(row, (length,), (1,), start)


def flat(a: Array) -> Array:
    return part(a, 0, a.size)


def block(a: Array, position: int) -> Array:
    """`a[position]` of a dense array, as a vector, with no check."""
    length = a.shape[1] * (a.shape[2] if a.ndim > 2 else 1)
    return part(a, position * length, length)


def copy_to(target: Array, source: Array) -> None:
    for i in range(len(source)):
        put(target, at(source, i), i)


def combine(target: Array, start: Array, scale: float, weights: Array, stages: Array, count: int) -> None:
    """`target = start + scale * weights @ stages`, over the first `count` stages and the length of `start`."""
    size = len(start)
    for i in range(size):
        put(target, 0.0, i)
    for j in range(hidden(count)):
        weight, stage = at(weights, j), block(stages, j)
        if weight != 0:
            for i in range(size):
                put(target, at(target, i) + weight * at(stage, i), i)
    for i in range(size):
        put(target, at(start, i) + scale * at(target, i), i)


def lagrange(target: Array, nodes: Array, x: float) -> None:
    """The share of each node's value in the polynomial through them all, at `x`."""
    for k in range(hidden(len(nodes))):
        above = below = ZERO + 1
        for j in range(hidden(len(nodes))):
            if j != k:
                above, below = above * (x - at(nodes, j)), below * (at(nodes, k) - at(nodes, j))
        put(target, above / below, k)


def parts(y: Array) -> Array:
    """A new real vector, with the parts of each complex number in turn."""
    if y.dtype.kind != "c":
        return y.copy()
    return generate((2 * len(y),), float, lambda i: at(y, i >> 1).imag if i & 1 else at(y, i >> 1).real)


def as_given(states: Array, paired: bool) -> Array:
    """Complex numbers again, from their parts along the last axis."""
    return states[..., ::2] + 1j * states[..., 1::2] if paired else states


def fixed(x: Any) -> float:
    """With no derivative."""
    return primitive("detach", float(x))


def whole(row: Array, column: int) -> int:
    """An int that is kept in a table of floats."""
    return int(fixed(at(row, column)))


def finite(x: float) -> float:
    """Zero in place of an infinity or a NaN."""
    return x if abs(x) < np.inf else 0.0
