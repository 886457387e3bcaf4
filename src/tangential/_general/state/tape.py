"""The linear maps that a run has recorded, and sweeping them in either direction.

Each real number that has a derivative is a *node*, and a complex number is two. Node 0 stands for every constant.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._general.state.places import Loss

_ROUNDING = 4e-15
LARGE = 8192  # nodes, from which a pass over them costs more than the Python around it


@dataclass(eq=False, slots=True)
class Port:
    """The nodes of a number or an array, in C order."""

    nodes: slice | np.ndarray
    shape: tuple[int, ...]
    is_complex: bool = False

    def read(self, vector: np.ndarray) -> np.ndarray:
        numbers = vector[self.nodes]
        return (numbers.view(complex) if self.is_complex else numbers).reshape(self.shape)

    def fitted(self, amounts: Any) -> np.ndarray:
        """Summed over what was broadcast, and broadcast where it was summed."""
        if (amounts := np.asarray(amounts)).shape == self.shape:
            return amounts  # type: ignore[no-any-return]
        whole = np.broadcast_to(amounts, np.broadcast_shapes(amounts.shape, self.shape))
        extents = (1,) * (whole.ndim - len(self.shape)) + self.shape
        axes = tuple(axis for axis, extent in enumerate(extents) if extent != whole.shape[axis])
        if axes and whole.size >= LARGE > whole.shape[-1]:  # `reduce` starts afresh on each row
            return np.einsum(whole, range(whole.ndim), sorted({*range(whole.ndim)} - {*axes})).reshape(self.shape)  # type: ignore[no-any-return, call-overload]
        return (np.add.reduce(whole, axes) if axes else whole).reshape(self.shape)  # type: ignore[no-any-return]

    def add(self, vector: np.ndarray, amounts: Any) -> None:
        if type(amounts) is not np.ndarray or amounts.shape != self.shape:
            amounts = self.fitted(amounts)
        flat = np.asarray(amounts, complex).ravel().view(float) if self.is_complex else amounts.real.ravel()
        if type(self.nodes) is slice:
            sums = vector[self.nodes]
            sums += flat
        else:
            np.add.at(vector, self.nodes, flat)


@dataclass(eq=False, slots=True)
class Step:
    """`push` takes a tangent for each input, and `pull` gives one for each. Neither writes to what it is given."""

    output: Port
    inputs: Sequence[Port]
    push: Callable[..., Any]
    pull: Callable[[np.ndarray], Sequence[Any]]
    gain: float = 1.0  # the factor, if it multiplies a whole array by a large one


def weights(count: int) -> np.ndarray:
    """From 0.5 to 1.5, and the first is 1. They are positive, since zero is so often the edge of a domain."""
    return (np.arange(count) ** 2 * 0.7548776662466927 + np.arange(count) * 0.6180339887498949 + 0.5) % 1 + 0.5


def scaled(slope: Any, tangent: np.ndarray) -> Any:
    """A product in which zero times infinity or NaN is zero."""
    if type(slope) is float and math.isfinite(slope) and slope:
        return tangent if slope == 1.0 else slope * tangent
    product = slope * tangent
    return np.where((slope == 0) | (tangent == 0), 0.0, product) if may_have_nan(product) else product


def may_have_nan(numbers: Any) -> bool:
    # The product is the quicker, until BLAS would start threads for it.
    flat = np.asarray(numbers).ravel("K")
    total = flat.dot(flat) if len(flat) < LARGE else flat.min()
    return bool(total != total)


class Tape:
    """A step on scalars is the tuple `(output, input, slope, input, slope)`."""

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self.count = 1  # of the nodes
        self.array_steps = 0
        self.has_poison = self.has_large_results = False
        self.is_reverse_only = False
        self.moves: np.ndarray | None = None  # which nodes do, if that has been needed

    def since(self, step: int) -> Tape:
        """The steps from that one on, to be swept by themselves."""
        later = Tape()
        later.steps, later.count = self.steps[step:], self.count
        return later

    def new_port(self, shape: tuple[int, ...], is_complex: bool = False) -> Port:
        start = self.count
        self.count += math.prod(shape) << is_complex
        return Port(slice(start, self.count), shape, is_complex)

    def record(self, like: Any, inputs: Sequence[Port], push: Any, pull: Any, gain: float = 1.0) -> Port:
        like = like if type(like) is np.ndarray else np.asarray(like)
        start, is_complex = self.count, like.dtype.kind == "c"
        self.count = stop = start + (like.size << is_complex)
        self.steps.append(Step(output := Port(slice(start, stop), like.shape, is_complex), inputs, push, pull, gain))
        self.array_steps += 1
        self.has_large_results |= stop - start >= LARGE
        return output

    def record_elements(self, like: np.ndarray, inputs: list[Port], slopes: list[Any]) -> Port | None:
        """A step on scalars for each element of a short real result. None if an input is stretched along an axis."""
        shape, size, columns = like.shape, like.size, list[Any]()
        for port, slope in zip(inputs, slopes):
            nodes: Any = port.nodes
            is_array = type(slope) is np.ndarray
            if (port.shape and port.shape != shape) or (is_array and slope.shape != shape):
                return None
            nodes = range(nodes.start, nodes.stop) if type(nodes) is slice else nodes.tolist()
            columns.append(nodes if port.shape else [nodes[0]] * size)
            columns.append(slope.ravel().tolist() if is_array else [float(slope)] * size)
        start, rest = self.count, [(0,) * size] * (4 - len(columns))
        self.count += size
        self.array_steps += 1
        self.steps += zip(range(start, self.count), *columns, *rest)
        return Port(slice(start, self.count), shape)

    def poison(self, like: Any, loss: Loss) -> Port:
        """Nodes that raise if a result depends on them. Only a reverse sweep can tell that."""

        def complain(_: np.ndarray) -> Any:
            raise loss.error()

        self.has_poison = True
        return self.record(like, (), float, complain)

    def gain(self, node: int, depth: int = 4) -> float:
        """Roughly, by how much its last few steps have magnified a node."""
        place = bisect.bisect(self.steps, node, key=lambda x: x[0] if type(x) is tuple else x.output.nodes.start)
        if not (place and depth):
            return 1.0
        if type(step := self.steps[place - 1]) is tuple:
            edges = [step[1:3], step[3:]]
        else:
            edges = [((_range_of(port) or _bounds(port.nodes))[0], step.gain) for port in step.inputs[:2]]
        return max((abs(slope) * self.gain(source, depth - 1) for source, slope in edges if source), default=1.0)

    def mixes(self, node: int, since: int) -> bool:
        """Whether one of the later steps takes something that follows from the node, beside something that does not."""
        follows = np.zeros(self.count, bool)
        follows[node], every = True, np.arange(self.count)
        for step in self.steps[since:]:
            is_scalar = type(step) is tuple
            inputs = (step[1], step[3]) if is_scalar else (x for port in step.inputs for x in every[port.nodes])
            if len(kinds := {bool(follows[each]) for each in inputs if each}) > 1:
                return True
            follows[step[0] if is_scalar else step.output.nodes] |= True in kinds
        return False

    def pull_back(self, source: Port, tangent: Any) -> np.ndarray:
        """The tangent of each node that no step makes. That of a large result stays apart, as it was computed."""
        vector, apart = np.zeros(self.count), dict[Any, np.ndarray]()
        large = self._large_results(source) if self.moves is None and self.has_large_results else ()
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
                    continue
                amounts = step.output.read(vector)
                if large and (key := _range_of(step.output)) in large:
                    if key not in apart:
                        continue
                    amounts = apart.pop(key).reshape(amounts.shape)
                if not _has_any(amounts):
                    continue
                for port, part in zip(step.inputs, step.pull(amounts), strict=True):
                    if large and (key := _range_of(port)) in large and not port.is_complex:
                        part = np.asarray(port.fitted(part).real, float)
                        apart[key] = apart[key].reshape(part.shape) + part if key in apart else part
                    else:
                        port.add(vector, part)
        vector[0] = 0.0
        return vector

    def _large_results(self, source: Port) -> set[Any]:
        """The ranges of those that are only ever used whole."""
        steps = [step for step in self.steps if type(step) is not tuple]
        outputs = (step.output for step in steps)
        large = {_range_of(port) for port in outputs if math.prod(port.shape) >= LARGE and not port.is_complex}
        ports = [port for step in steps for port in step.inputs if port.is_complex or _range_of(port) not in large]
        spans = [_range_of(port) or _bounds(port.nodes) for port in (source, *ports)]
        spans += [(node, node + 1) for step in self.steps if type(step) is tuple for node in (step[1], step[3])]
        lows, highs = np.sort(spans, 0).T
        # A span overlaps a range if it starts before that ends, and does not end before that starts.
        return {each for each in large if each and lows.searchsorted(each[1]) == highs.searchsorted(each[0], "right")}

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


def _range_of(port: Port) -> tuple[int, int] | None:
    return (port.nodes.start, port.nodes.stop) if type(port.nodes) is slice else None


def _bounds(nodes: Any) -> tuple[int, int]:
    """Of those that are not constants."""
    return (nodes.min(where=nodes > 0, initial=high), high + 1) if (high := nodes.max(initial=0)) else (0, 1)


def _has_any(amounts: np.ndarray) -> bool:
    return bool(amounts.size and (amounts.item(0) or amounts.max() or amounts.min()))


def _total(terms: list[Any]) -> Any:
    total = functools.reduce(np.add, terms)
    return np.where(np.abs(total) < _ROUNDING * functools.reduce(np.add, map(np.abs, terms)), 0.0, total)
