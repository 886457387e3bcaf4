"""Running a call once with hooks, which gives its value and its linear map."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.formulas import (
    draws,
    equations,
    frames,
    images,
    linear_algebra,
    rotations,
    solvers,
    sparse,
    splines,
)
from tangential._general.hooks import access, builtin_functions, containers, loops, text
from tangential._general.leaves import factorizations, initial_values, kernels, looking, quadrature, reductions, roots
from tangential._general.leaves.charts import Chart, SparseChart
from tangential._general.running import swapping
from tangential._general.running.calls import callee
from tangential._general.seeding import Seeds
from tangential._general.selection import Selected
from tangential._general.state.places import refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.tape import Port, weights
from tangential._source.origins import is_sparse

# Importing these registers their hooks and leaves.
_REGISTERED = access, builtin_functions, containers, loops, text
_LEAVES = factorizations, initial_values, kernels, looking, quadrature, reductions, roots
_FORMULAS = draws, equations, frames, images, linear_algebra, rotations, solvers, sparse, splines
# Given the function's result, it returns the value for the caller, and the part of it that is differentiated.
Finish = Callable[[Any], tuple[Any, Chart]]


class Linearization:
    """The first nodes of its tape are those of the points, in order. `offset` moves them."""

    def __init__(self, call: Selected, finish: Finish, run: Run, offset: np.ndarray | None = None) -> None:
        self.run, self.tape, self.doubts = run, run.tape, run.doubts
        self.inputs = [SparseChart(x) if is_sparse(x) else Chart(x, role) for x, role in zip(call.points, call.roles)]
        ports = [run.tape.new_port((chart.size,)) for chart in self.inputs]
        self.source = Port(slice(1, run.tape.count), (run.tape.count - 1,))
        self.point = np.concatenate([chart.numbers() for chart in self.inputs])
        offsets, seeds = itertools.repeat(None) if offset is None else self.split(offset), Seeds(run)
        run.is_moved = offset is not None and bool(offset.any())
        with swapping.running(run):
            points = [seeds.seed(*each) for each in zip(self.inputs, ports, offsets)]
            arguments, keywords = call.call_at(points)
            try:
                if call.instead:
                    value, self.output = finish(call.instead(call.function, arguments, keywords))
                else:
                    value, self.output = finish(callee(call.function)(*arguments, **keywords))
            finally:
                with suspended():
                    seeds.write_back([call.function, *arguments, *keywords.values()])
            with suspended():
                self.target, self.numbers = self.output.port(run), self.output.numbers()
        self.value = seeds.original_of(value)
        if any(chart.has_changed() for chart in self.inputs if isinstance(chart, SparseChart)):
            run.refusal = refusal(
                "write-through", "the function changes a sparse matrix that is differentiated", "copy it"
            )
        if run.refusal:
            raise run.refusal.error()

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        ends = itertools.accumulate((chart.size for chart in self.inputs), initial=0)
        return [vector[start:end] for start, end in itertools.pairwise(ends)]

    def tangents(self, vector: np.ndarray) -> tuple[Any, ...]:
        """One for each point."""
        return tuple(chart.tangent(part) for chart, part in zip(self.inputs, self.split(vector), strict=True))

    def vector(self, tangents: Any) -> np.ndarray:
        pairs = zip(self.inputs, tangents, strict=True)
        return np.concatenate([chart.vector(chart.leaves_of(tangent)) for chart, tangent in pairs])

    def pull_back(self, vector: np.ndarray) -> np.ndarray:
        return self.source.read(self.tape.pull_back(self.target, vector)).copy()

    def push_forward(self, vector: np.ndarray) -> np.ndarray:
        return self.tape.push_forward(self.source, vector, self.target)

    def probe(self) -> np.ndarray:
        """The pullback of a tangent with no pattern. It raises if the result depends on poison."""
        gradient = self.pull_back(weights(self.output.size))
        if self.doubts.firm and self.tape.moves is None and not np.isfinite(gradient).all():
            self.tape.find_constants(self.source, np.sqrt(weights(len(self.point) + 1)[1:]) * _sizes(self.point))
            return self.probe()
        return gradient


def _sizes(point: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(point) & (point != 0), np.abs(point), 1.0)
