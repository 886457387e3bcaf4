"""Jacobians in the general tier. What is not a real number or array counts as the vector of its numbers."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._findings import Direction
from tangential._general.leaves.charts import Chart
from tangential._general.linearizing import Finish, Linearization
from tangential._general.running.calls import callee
from tangential._protocols import flatten
from tangential._protocols.graph import Kind


def _holds_only_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(map(_holds_only_numbers, value))
    return isinstance(value, numbers.Number | np.generic) or (isinstance(value, np.ndarray) and not value.ndim)


def rows_of(as_any_value: Finish, result: Any) -> tuple[None, Chart]:
    if _holds_only_numbers(result) or (hasattr(type(result), "__array__") and Chart(result).root is None):
        result = callee(np.asarray)(result)
        result = result.astype(float) if result.dtype.kind in "biu" else result
    return None, as_any_value(result)[1]


def _shape(chart: Chart, count: int) -> tuple[int, ...]:
    is_plain = chart.root is not None and chart.root.kind in (Kind.SCALAR, Kind.ARRAY)
    return chart.zeros[0].shape if is_plain and chart.zeros[0].dtype.kind == "f" else (count,)


def _places(chart: Chart) -> np.ndarray:
    """The column of each number of the tangent. Tied weights share theirs."""
    if len(chart.leaves) < 2:
        return np.arange(chart.size)
    zeros = dict(zip(chart.leaves, chart.zeros, strict=True))
    is_flat = {leaf: leaf.kind is not Kind.MANIFOLD for leaf in chart.leaves}
    vector, unflatten = flatten([leaf.value if is_flat[leaf] else zeros[leaf] for leaf in chart.leaves])
    return chart.vector(unflatten(np.arange(len(vector)))).astype(np.intp)


class Sweeps:
    """The linear map between the vectors. `swept` mends a sweep at an awkward point."""

    def __init__(self, found: Linearization, swept: Callable[[Any], np.ndarray], bare: bool) -> None:
        self._found, self._swept, self.bare = found, swept, bare
        places = [_places(chart) for chart in found.inputs]
        self.counts = [int(each.max(initial=-1)) + 1 for each in places]
        self._starts = list(itertools.accumulate(self.counts, initial=0))
        self._places = np.concatenate([each + start for each, start in zip(places, self._starts)])
        self.shape = found.output.size, self._starts[-1]
        dtypes = {zero.real.dtype for chart in (found.output, *found.inputs) for zero in chart.zeros}
        self.dtype = np.result_type(*dtypes or [float])
        self.mode = "reverse" if found.tape.is_reverse_only else "both"

    def __call__(self, direction: Direction, vector: np.ndarray) -> np.ndarray | None:
        vector = vector.astype(float)
        if direction is Direction.FORWARD:
            return self._swept(lambda each: each.push_forward(vector[self._places]))
        if direction is Direction.REVERSE:
            return np.bincount(self._places, self._swept(lambda each: each.pull_back(vector)), self.shape[1])
        return None

    def dense(self) -> Any:
        is_wide = self.shape[0] < self.shape[1] or self.mode == "reverse"
        matrix = np.empty(self.shape, self.dtype)
        lines, direction = (matrix, Direction.REVERSE) if is_wide else (matrix.T, Direction.FORWARD)
        for at, line in enumerate(lines):
            line[...] = self(direction, np.arange(len(lines)) == at)
        rows = _shape(self._found.output, self.shape[0])
        blocks = tuple(
            np.ascontiguousarray(matrix[:, start : start + count]).reshape(rows + _shape(chart, count))
            for chart, start, count in zip(self._found.inputs, self._starts, self.counts)
        )
        return blocks[0] if self.bare else blocks
