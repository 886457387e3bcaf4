"""The kernels under pandas' groups, windows and differences. Like those, they skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._general.formulas.elementary import ranges, summed
from tangential._general.leaves.following import constant, follows, verified, writes

_GROUPS, _WINDOWS = "pandas._libs.groupby", "pandas._libs.window.aggregations"


def _statistic(kind: str, values: Any, labels: Any, result: Any, ddof: int = 1) -> Any:
    """Of the rows of each label, which is a row of the result."""
    values, labels, size = values[labels >= 0], labels[labels >= 0], len(result)
    counts = ~np.isnan(values)
    if kind in ("max", "min"):
        counts &= constant(values) == result[labels]
    total = summed(labels, np.where(counts, values, 0.0), size)
    count = summed(labels, 1.0 * counts, size)
    if kind in ("sum", "mean", "max", "min"):
        return verified(result, total if kind == "sum" else total / np.maximum(count, 1))
    deviations = np.where(counts, values - (total / np.maximum(count, 1))[labels], 0.0)
    variance = summed(labels, deviations * deviations, size) / np.maximum(count - ddof, 1)
    return verified(result, variance if kind == "var" else np.sqrt(variance / (count if kind == "sem" else 1)))


def _of_groups(kind: str) -> None:
    @writes(f"{_GROUPS}: group_{kind}")
    def statistic(after: Any, out: Any, counts: Any, values: Any, labels: Any, *_: Any, **options: Any) -> Any:
        name, ddof = options.get("name", kind), options.get("ddof", 1)
        return after[0], _statistic(name, values, labels, constant(after[0]), ddof)


def _of_windows(kind: str) -> None:
    @follows(f"{_WINDOWS}: roll_{kind}")
    def statistic(result: Any, values: Any, start: Any, end: Any, least: int, /, ddof: int = 1) -> Any:
        labels, places = ranges(start, np.maximum(end - start, 0))
        return _statistic(kind, values[places], labels, result, ddof)


for _kind in ("sum", "mean", "var", "max", "min"):
    _of_groups(_kind)
    _of_windows(_kind)


def _like_numpys(name: str) -> None:
    @follows(f"bottleneck: {name}")  # pandas uses it wherever it is installed
    def statistic(result: Any, values: Any, /, axis: Any = None, **options: Any) -> Any:
        return verified(result, getattr(np, name)(np.asarray(values), axis, **options))


for _name in ("nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax", "median", "nanmedian"):
    _like_numpys(_name)


@follows("pandas._libs.algos: nancorr")
def correlations(result: Any, table: Any, /, cov: bool = False, minp: Any = None) -> Any:
    def of_pair(pair: Any) -> Any:
        rows = pair[:, np.isfinite(pair).all(0)]
        return (np.cov(rows) if cov else np.corrcoef(rows))[0, 1] if rows.shape[1] > 1 else 0.0

    columns = range(table.shape[1])
    return verified(result, np.array([[of_pair(table.T[[row, column]]) for column in columns] for row in columns]))


def _members(labels: Any) -> list[Any]:
    """The rows of each label, in order."""
    order = np.argsort(labels, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if labels[rows[0]] >= 0]


def _running(name: str, operation: Any) -> None:
    @writes(f"{_GROUPS}: group_{name}")
    def running(after: Any, out: Any, values: Any, labels: Any, *_: Any, **__: Any) -> Any:
        for rows in _members(labels):
            out[rows] = operation.accumulate(np.where(np.isnan(values[rows]), operation.identity, values[rows]), 0)
        return after[0], verified(after[0], out)


_running("cumsum", np.add)
_running("cumprod", np.multiply)


def _reduced(name: str, reduce: Any) -> None:
    @writes(f"{_GROUPS}: group_{name}")
    def each_group(after: Any, out: Any, counts: Any, values: Any, labels: Any, *_: Any, **__: Any) -> Any:
        for rows in _members(labels):
            for at, column in enumerate(values[rows].T):
                present = column[~np.isnan(column)]
                out[labels[rows[0]], at] = reduce(present) if len(present) else 0.0
        return after[0], verified(after[0], out)


_reduced("prod", np.prod)
_reduced("median_float64", np.median)
_reduced("nth", lambda values: values[0])
_reduced("last", lambda values: values[-1])


@follows(f"{_WINDOWS}: ewm")
def exponential_mean(result: Any, values: Any, start: Any, end: Any, least: int, /, **options: Any) -> Any:
    keeps, means = options["com"] / (1 + options["com"]), np.zeros(len(values))
    fresh = 1.0 if options["adjust"] else 1 - keeps
    for first, last in zip(start, end):
        mean, weight = 0.0, 0.0
        for at in range(first, last):
            is_present = not np.isnan(values[at])
            weight = weight * keeps if is_present or not options["ignore_na"] else weight
            if is_present:
                mean = (weight * mean + fresh * values[at]) / (weight + fresh)
                weight = weight + fresh if options["adjust"] else 1.0
            means[at] = mean
    return verified(result, means)


@writes("pandas._libs.algos: diff_2d")
def difference(after: Any, values: Any, out: Any, periods: int, axis: int, datetimelike: bool = False) -> Any:
    return after[1], verified(after[1], values - np.roll(values, periods, axis))
