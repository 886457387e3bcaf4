"""Gauss-Kronrod rules on a part of an interval, which may be infinite."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from tangential._intrinsics import Array, at, primitive
from tangential._library.scipy.integrate_adaptive.tables import ZERO, as_tuples, fixed

MOST_NODES = 21
# The columns of a panel in a table. Each row of the probes then has an error, a size, and each integral.
SIDE, START, STOP, WEIGHT, IS_FINAL, IS_ROUGH, ROWS = range(7)


def _rule(count: int) -> Array:
    """Nodes on (0, 1), their weights, and those of the Gauss rule of `count` points among them.

    The added nodes are the roots of the polynomial that is orthogonal to all lower ones under Legendre's as a weight.
    """
    x, weights = legendre.leggauss(2 * count)
    basis = legendre.legvander(x, count + 1)
    products = (basis.T * weights * basis[:, count]) @ basis
    added = legendre.legroots([*np.linalg.lstsq(products[:-1, :-1], -products[:-1, -1], rcond=None)[0], 1.0])
    nodes, gauss = np.sort(np.concatenate((added.real, legendre.leggauss(count)[0]))), np.zeros(2 * count + 1)
    nodes, gauss[1::2] = (nodes - nodes[::-1]) / 2, legendre.leggauss(count)[1] / 2
    kronrod = np.linalg.solve(legendre.legvander(nodes, 2 * count).T, np.eye(len(nodes))[0])
    return np.pad([(nodes + 1) / 2, kronrod, gauss], ((0, 0), (0, MOST_NODES - len(nodes))))


# QUADPACK's pair, so that we see whatever narrow peaks it does.
_RULES = as_tuples(np.array([_rule(10), _rule(7)]))


def rules() -> Array:
    return np.array(_RULES)


class Panel(NamedTuple):
    """The part of an interval from the share `start` to `stop`, measured from its `near` end to keep that one exact."""

    near: float
    far: float
    start: float
    stop: float

    @property
    def rule(self) -> int:
        return int(fixed(self.far - self.near) in (np.inf, -np.inf))

    @property
    def nodes(self) -> int:
        return MOST_NODES - 6 * self.rule

    def share(self, rules: Array, node: int) -> float:
        return self.start + (self.stop - self.start) * at(rules, self.rule, 0, node)

    def point(self, share: float) -> tuple[float, float]:
        """The position, and its derivative in the share."""
        if not self.rule:
            return self.near + (self.far - self.near) * share, self.far - self.near
        is_inward, sign = abs(fixed(self.near)) == np.inf, primitive("copysign", 1.0, fixed(self.far - self.near))
        rest = share if is_inward else 1 - share
        distance = -(1 - share) / share if is_inward else share / rest
        return (self.far if is_inward else self.near) + sign * distance, sign / (rest * rest)


def estimate(rules: Array, rule: int, values: Array, count: int, result: Array) -> tuple[float, float, bool]:
    """Fills in the mean of each output. Returns QUADPACK's error, the mean size, and whether the rule is lost."""
    difference, spread, size = 0.0, 0.0, 0.0
    for i in range(len(result)):
        kronrod, gauss, deviation, magnitude = ZERO, ZERO, ZERO, ZERO
        for node in range(count):
            kronrod += at(rules, rule, 1, node) * at(values, node, i)
            gauss += at(rules, rule, 2, node) * at(values, node, i)
        for node in range(count):
            deviation += at(rules, rule, 1, node) * abs(at(values, node, i) - kronrod)
            magnitude += at(rules, rule, 1, node) * abs(at(values, node, i))
        result[i] = kronrod
        difference = _length(difference, kronrod - gauss)
        spread, size = _length(spread, deviation), _length(size, magnitude)
    ratio = 200 * difference / spread
    return spread * min(ratio * primitive("sqrt", ratio), 1.0) if spread else difference, size, ratio >= 1


def _length(x: float, y: float) -> Any:
    return primitive("hypot", x, y) if x else abs(y)
