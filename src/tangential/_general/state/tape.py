"""The linear maps that a run has recorded, and sweeping them in either direction.

Each real number that has a derivative is a *node*, and a complex number is two. Node 0 stands for every constant.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._general.state.places import Loss

_ROUNDING = 4e-15


class Port(NamedTuple):
    """The nodes of a number or an array, in C order."""

    nodes: slice | np.ndarray
    shape: tuple[int, ...]
    is_complex: bool = False

    def read(self, vector: np.ndarray) -> np.ndarray:
        numbers = vector[self.nodes]
        return (numbers.view(complex) if self.is_complex else numbers).reshape(self.shape)

    def add(self, vector: np.ndarray, amounts: Any) -> None:
        """Sums over what was broadcast, and broadcasts what was summed."""
        amounts = np.asarray(amounts)
        if amounts.shape != self.shape:
            whole = np.broadcast_to(amounts, np.broadcast_shapes(amounts.shape, self.shape))
            extents = (1,) * (whole.ndim - len(self.shape)) + self.shape
            amounts = np.add.reduce(whole, tuple(axis for axis, extent in enumerate(extents) if extent == 1))
        flat = np.asarray(amounts, complex).ravel().view(float) if self.is_complex else amounts.real.ravel()
        if type(self.nodes) is slice:
            vector[self.nodes] += flat
        else:
            np.add.at(vector, self.nodes, flat)


class Step(NamedTuple):
    """`push` takes a tangent for each input, and `pull` gives one for each. Neither writes to what it is given."""

    output: Port
    inputs: Sequence[Port]
    push: Callable[..., Any]
    pull: Callable[[np.ndarray], Sequence[Any]]


def scaled(slope: Any, tangent: np.ndarray) -> Any:
    """A product in which zero times infinity or NaN is zero."""
    if type(slope) is float and math.isfinite(slope) and slope:
        return tangent if slope == 1.0 else slope * tangent
    product = slope * tangent
    total = np.add.reduce(product, None)
    return product if total == total else np.where((slope == 0) | (tangent == 0), 0.0, product)


class Tape:
    """A step on scalars is the tuple `(output, input, slope, input, slope)`."""

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self.count = 1  # of the nodes
        self.array_steps = 0
        self.has_poison = False
        self.is_reverse_only = False
        self.moves: np.ndarray | None = None  # which nodes do, if that has been needed

    def new_port(self, shape: tuple[int, ...], is_complex: bool = False) -> Port:
        start = self.count
        self.count += math.prod(shape) << is_complex
        return Port(slice(start, self.count), shape, is_complex)

    def record(self, like: Any, inputs: Sequence[Port], push: Callable[..., Any], pull: Callable[..., Any]) -> Port:
        like = np.asarray(like)
        output = self.new_port(like.shape, like.dtype.kind == "c")
        self.steps.append(Step(output, inputs, push, pull))
        self.array_steps += 1
        return output

    def poison(self, like: Any, loss: Loss) -> Port:
        """Nodes that raise if a result depends on them. Only a reverse sweep can tell that."""

        def complain(_: np.ndarray) -> Any:
            raise loss.error()

        self.has_poison = True
        return self.record(like, (), float, complain)

    def pull_back(self, source: Port, tangent: Any) -> np.ndarray:
        """The tangent of every node."""
        vector = np.zeros(self.count)
        source.add(vector, tangent)
        cells: Any = vector.data
        with np.errstate(all="ignore"):
            for step in self._clearing(reversed(self.steps), vector, before=True):
                if type(step) is tuple:
                    output, first, first_slope, second, second_slope = step
                    if amount := cells[output]:
                        if first_slope:
                            cells[first] += amount * first_slope
                        if second_slope:
                            cells[second] += amount * second_slope
                elif _has_any(amounts := step.output.read(vector)):
                    for port, part in zip(step.inputs, step.pull(amounts), strict=True):
                        port.add(vector, part)
        vector[0] = 0.0
        return vector

    def push_forward(self, source: Port, tangent: Any, target: Port) -> np.ndarray:
        """The tangent of `target`. A step that has no derivative gives NaN, which is an error only if it gets there."""
        vector, failures = np.zeros(self.count), []
        source.add(vector, tangent)
        cells: Any = vector.data
        with np.errstate(all="ignore"):
            for step in self._clearing(self.steps, vector, before=False):
                if type(step) is tuple:
                    output, first, first_slope, second, second_slope = step
                    if first_slope and (amount := cells[first]):
                        cells[output] = amount * first_slope
                    if second_slope and (amount := cells[second]):
                        cells[output] += amount * second_slope
                else:
                    tangents = [port.read(vector) for port in step.inputs]
                    try:
                        if any(map(_has_any, tangents)):
                            step.output.add(vector, step.push(*tangents))
                    except DifferentiationError as error:
                        failures.append(error)
                        vector[step.output.nodes] = math.nan
        if failures and np.isnan(target.read(vector)).any():
            raise failures[-1]
        return target.read(vector)

    def _clearing(self, steps: Iterable[Any], vector: np.ndarray, before: bool) -> Iterable[Any]:
        """The steps, with the tangents of their constant outputs cleared before each or after it."""

        def cleared(moves: np.ndarray) -> Iterator[Any]:
            for step in steps:
                yield from () if before else (step,)
                nodes = slice(step[0], step[0] + 1) if type(step) is tuple else step.output.nodes
                vector[nodes][~moves[nodes]] = 0.0
                yield from (step,) if before else ()

        return steps if self.moves is None else cleared(self.moves)

    def find_constants(self, source: Port, direction: np.ndarray) -> None:
        """Finds the nodes whose terms cancel, as in `acos(h / (2 * (h / 2)))`. An infinite slope then has no effect."""
        vector = np.zeros(self.count)
        source.add(vector, direction)
        with np.errstate(all="ignore"):
            for step in self.steps:
                if type(step) is tuple:
                    terms = [scaled(step[at + 1], vector[step[at]]) for at in (1, 3)]
                    vector[step[0]] = _total(terms)
                    continue
                tangents = [port.read(vector) for port in step.inputs]
                try:
                    alone = ([each * (at == only) for at, each in enumerate(tangents)] for only in range(len(tangents)))
                    step.output.add(vector, _total([step.push(*each) for each in alone]) if tangents else math.nan)
                except DifferentiationError:
                    vector[step.output.nodes] = math.nan
        self.moves = vector != 0


def _has_any(amounts: np.ndarray) -> bool:
    return bool(amounts.size and (amounts.item(0) or np.logical_or.reduce(amounts, None)))


def _total(terms: list[Any]) -> Any:
    total = functools.reduce(np.add, terms)
    return np.where(np.abs(total) < _ROUNDING * functools.reduce(np.add, map(np.abs, terms)), 0.0, total)
