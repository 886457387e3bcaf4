"""Explicit Runge-Kutta pairs, with SciPy's coefficients and its control of the step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from tangential._intrinsics import Array, at, at_compile_time, hidden, primitive
from tangential._library.scipy.integrate_adaptive.model import Tolerance
from tangential._library.scipy.integrate_adaptive.tables import ZERO, as_tuples, block, combine, copy_to, flat, zeros

# Fills its last argument with the rate of change of the rows.
Rates = Callable[[float, Array, Array], Any]


class Tableau(NamedTuple):
    """The stage `last` is at the end of the step, and any after it serve only to interpolate.

    Within a step the state is a polynomial. `shares` has the weights of the stages at each of its `nodes`.
    """

    exponent: float
    last: int
    times: Any
    weights: Any
    errors: Any
    nodes: Any
    shares: Any


@at_compile_time
def _tableau(name: str, given_nodes: Any) -> tuple[Any, ...]:
    pair = getattr(integrate, name)
    last, extra = pair.n_stages, getattr(pair, "A_EXTRA", ())
    weights = np.zeros((last + 1 + len(extra),) * 2)
    weights[:last, : pair.A.shape[1]], weights[last, :last] = pair.A, pair.B
    nodes = (1 - np.cos(np.linspace(0, np.pi, 8 if len(extra) else pair.P.shape[1] + 1))) / 2
    nodes = np.array(given_nodes or nodes)
    x = nodes[:, None]
    if len(extra):
        weights[last + 1 :], unit = extra, np.eye(len(weights))
        whole, errors, shares = weights[last], [pair.E5, pair.E3], np.zeros((len(nodes), len(weights)))
        terms = [whole, unit[0] - whole, 2 * whole - unit[0] - unit[last], *pair.D]
        for power, term in reversed(list(enumerate(terms))):
            shares = (shares + term) * (1 - x if power % 2 else x)
    else:
        errors, shares = [pair.E], x ** np.arange(1, len(nodes)) @ pair.P.T
    shares[-1] = weights[last]
    times = np.concatenate((pair.C, [1.0], getattr(pair, "C_EXTRA", ())))
    tables = times, weights, np.array(errors), nodes, shares
    return -1 / (pair.error_estimator_order + 1), last, *map(as_tuples, tables)


def tableau(name: str, nodes: tuple[float, ...] = ()) -> Tableau:
    exponent, last, *tables = _tableau(name, nodes)
    return Tableau(exponent, last, *[np.array(table) for table in tables])


class Explicit:
    """Takes steps of a vector of `size` numbers. Unless it `interpolates`, it leaves out the extra stages."""

    def __init__(self, pair: Tableau, size: int, interpolates: bool) -> None:
        self.pair, self.nodes, self.shares, self.exponent = pair, pair.nodes, pair.shares, pair.exponent
        self.stages, self.point = zeros(len(pair.times), size), np.zeros(size)
        self.count = len(pair.times) if interpolates else pair.last + 1
        self.rate = block(self.stages, 0)

    def scale(self, step: float) -> float:
        return step

    def advance(self, rates: Rates, t: float, step: float, rows: Array, following: Array, first: int) -> None:
        """From the stage `first` on."""
        pair = self.pair
        for stage in range(first, hidden(self.count)):
            combine(self.point, rows, step, block(pair.weights, stage), self.stages, stage)
            rates(t + at(pair.times, stage) * step, self.point, block(self.stages, stage))
            if stage == pair.last:
                copy_to(following, self.point)

    def accept(self, step: float) -> None:
        copy_to(self.rate, block(self.stages, self.pair.last))


class ExplicitSteering(Explicit):
    def __init__(self, pair: Tableau, size: int, interpolates: bool) -> None:
        super().__init__(pair, size, interpolates)
        self.errors, self.nothing = np.zeros((len(pair.errors), size)), np.zeros(size)

    def attempt(self, rates: Any, t: float, step: float, rows: Array, following: Array, tolerance: Tolerance) -> float:
        """The error, as a share of the tolerance."""
        self.advance(rates, t, step, rows, following, 1)
        tolerance.weigh(rows, following)
        pair, largest = self.pair, ZERO
        for estimate in range(len(pair.errors)):
            weights = block(pair.errors, estimate)
            combine(block(self.errors, estimate), self.nothing, step, weights, self.stages, pair.last + 1)
        for row in range(len(tolerance.weights)):
            square = tolerance.squares(flat(self.errors), row)
            if len(pair.errors) > 1 and square != 0:
                square *= square / (square + 0.01 * tolerance.squares(block(self.errors, 1), row))
            largest = primitive("maximum", largest, square)
        return primitive("sqrt", largest)

    def resized(self, growth: float) -> float:
        return growth

    def choices(self) -> tuple[float, ...]:
        """What a replay of the last step needs to know."""
        return ()

    def restart(self) -> None:
        pass

    def effort(self) -> tuple[int, int]:
        """How many Jacobians and factorizations there have been."""
        return 0, 0

    def replayer(self, size: int) -> ExplicitReplay:
        return ExplicitReplay(self.pair, size, self.count > self.pair.last + 1)


class ExplicitReplay(Explicit):
    def repeat(
        self, rates: Rates, t: float, step: float, y: Array, following: Array, choices: Array, is_first: bool
    ) -> None:
        self.advance(rates, t, step, y, following, 1 - is_first)
