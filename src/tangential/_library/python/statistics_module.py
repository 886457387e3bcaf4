"""The averages and spreads of `statistics`, for the compiler to read."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tangential._intrinsics import replaces


def _in_class_of(items: list[Any], value: float) -> Any:
    """As `statistics` turns its exact fraction back into the class of the data."""
    example = items[0]
    for item in items:
        example = item if isinstance(example, int) else example
    if isinstance(example, int):
        return round(value) if value % 1.0 <= 0.0 else value
    return type(example)(value)


def _middle(items: list[Any]) -> float:
    """The second pass takes out the rounding of the first, so that equal numbers have themselves for a mean."""
    guess = 0.0
    for item in items:
        guess += float(item) / len(items)
    if not math.isfinite(guess):
        return guess
    return guess + math.fsum(term for item in items for term in (float(item), -guess)) / len(items)


@replaces(statistics.mean)
def mean(data: Iterable[Any]) -> Any:
    items = list(data)
    if not items:
        raise statistics.StatisticsError("mean requires at least one data point")
    return _in_class_of(items, _middle(items))


@replaces(statistics.fmean)
def float_mean(data: Iterable[Any], weights: Iterable[Any] | None = None) -> float:
    items = list(data)
    if weights is None:
        if not items:
            raise statistics.StatisticsError("fmean requires at least one data point")
        return math.fsum(items) / len(items)
    shares = list(weights)
    if len(shares) != len(items):
        raise statistics.StatisticsError("data and weights must be the same length")
    if not abs(whole := math.fsum(shares)) > 0.0 and not math.isnan(whole):
        raise statistics.StatisticsError("sum of weights must be non-zero")
    return math.fsum(item * share for item, share in zip(items, shares)) / whole


def _spread(lost: int, is_root: bool) -> Callable[..., Any]:
    def spread(items: list[Any], center: Any) -> Any:
        if len(items) <= lost:
            raise statistics.StatisticsError("there are too few data points")
        middle = _middle(items) if center is None else float(center)
        gaps = np.array([float(item) - middle for item in items])
        if is_root:
            return math.dist(gaps, np.zeros_like(gaps)) / math.sqrt(len(items) - lost)
        return _in_class_of(items, float(gaps @ gaps) / (len(items) - lost))

    if lost:
        return lambda data, xbar=None: spread(list(data), xbar)
    return lambda data, mu=None: spread(list(data), mu)


replaces(statistics.pvariance)(_spread(0, False))
replaces(statistics.variance)(_spread(1, False))
replaces(statistics.pstdev)(_spread(0, True))
replaces(statistics.stdev)(_spread(1, True))


@replaces(statistics.median)
def median(data: Iterable[Any]) -> Any:
    items = sorted(data)
    if not items:
        raise statistics.StatisticsError("no median for empty data")
    middle = len(items) // 2
    return items[middle] if len(items) % 2 else (items[middle - 1] + items[middle]) / 2
