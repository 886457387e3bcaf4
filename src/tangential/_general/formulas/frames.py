"""The kernels under pandas' groups, windows and differences. Like those, they skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._general.formulas.elementary import ranges, summed
from tangential._general.leaves.following import constant, follows, stands_for, verified, writes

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
    if kind in ("skew", "kurt"):
        return verified(result, _shape(kind, count, *(summed(labels, deviations**k, size) for k in (2, 3, 4))))
    variance = summed(labels, deviations * deviations, size) / np.maximum(count - ddof, 1)
    return verified(result, variance if kind == "var" else np.sqrt(variance / (count if kind == "sem" else 1)))


def _shape(kind: str, n: Any, squares: Any, cubes: Any, fourths: Any) -> Any:
    """Corrected for the bias of a sample."""
    if kind == "skew":
        return n * np.sqrt(n - 1) / (n - 2) * cubes / squares**1.5
    return (n - 1) * (n * (n + 1) * fourths / squares**2 - 3 * (n - 1)) / ((n - 2) * (n - 3))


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


for _kind in ("sum", "mean", "var", "max", "min", "skew", "kurt"):
    _of_groups(_kind)
    _of_windows(_kind)


def _of_columns(kind: str) -> None:
    @follows(f"pandas._libs.algos: scalar_{kind} axis_{kind}")
    def statistic(result: Any, values: Any, /, *options: Any) -> Any:
        table = np.moveaxis(values, options[0], 0) if values.ndim > 1 else values
        return _statistic(kind, table, np.zeros(len(table), int), np.array([result]))


_of_columns("skew")
_of_columns("kurt")


@follows(f"{_WINDOWS}: roll_cov")
def rolling_covariance(result: Any, x: Any, y: Any, start: Any, end: Any, least: int, ddof: int = 1) -> Any:
    return verified(result, _covariances(x, y, start, end, ddof))


@follows(f"{_WINDOWS}: roll_corr")
def rolling_correlation(result: Any, x: Any, y: Any, start: Any, end: Any, least: int, /) -> Any:
    pairs = (x, y), (x, x + 0 * y), (y, y + 0 * x)
    shared, first, second = (_covariances(*pair, start, end, 0) for pair in pairs)
    return verified(result, shared / np.sqrt(first * second))


def _covariances(x: Any, y: Any, start: Any, end: Any, ddof: int) -> Any:
    labels, places = ranges(start, np.maximum(end - start, 0))
    are_present = ~np.isnan(x[places] + y[places])
    labels, pairs = labels[are_present], np.column_stack([x, y])[places[are_present]]
    count = np.bincount(labels, minlength=len(start))
    deviations = pairs - summed(labels, pairs, len(start))[labels] / count[labels, None]
    return summed(labels, deviations[:, 0] * deviations[:, 1], len(start)) / np.maximum(count - ddof, 1)


def _quantile(values: Any, share: Any, interpolation: Any) -> Any:
    present = values[~np.isnan(values)]
    return np.quantile(present, share, method=interpolation) if len(present) else 0.0 * share


@follows(f"{_WINDOWS}: roll_median_c roll_quantile")
def rolling_quantile(
    result: Any, values: Any, start: Any, end: Any, least: int, /, quantile: Any = 0.5, interpolation: str = "linear"
) -> Any:
    return verified(result, np.array([_quantile(values[a:b], quantile, interpolation) for a, b in zip(start, end)]))


@writes(f"{_GROUPS}: group_quantile")
def group_quantile(
    after: Any, out: Any, /, *, values: Any, labels: Any, qs: Any, interpolation: str, **others: Any
) -> Any:
    for label, (first, last) in enumerate(zip(others["starts"], others["ends"])):
        out[label] = _quantile(values[first:last], qs, interpolation)
    return after[0], verified(after[0], out)


@stands_for(f"{_WINDOWS}: roll_apply")
def rolling_apply(
    values: Any, start: Any, end: Any, least: int, *, function: Any, raw: bool, args: Any, kwargs: Any
) -> Any:
    numbers = np.ascontiguousarray(values, float)
    results, windows = np.full(len(start), np.nan), numbers if raw else values.iloc
    for at, (first, last) in enumerate(zip(start, end)):
        if np.isfinite(numbers[first:last]).sum() >= least:
            results[at] = function(windows[first:last], *args, **kwargs)
    return results


@follows("pandas._libs.algos: rank_1d rank_2d", f"{_WINDOWS}: roll_rank")
def ranks(result: Any, /, *_: Any, **__: Any) -> Any:
    return 0.0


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


@follows(f"{_WINDOWS}: ewmcov")
def exponential_covariance(
    result: Any, x: Any, start: Any, end: Any, least: int, y: Any, com: float, adjust: bool, ignore_na: bool, bias: bool
) -> Any:
    """The weights add up to one, and `squares` is the sum of their squares."""
    keeps, results = com / (1 + com), np.zeros(len(x))
    fresh = 1.0 if adjust else 1 - keeps
    for first, last in zip(start, end):
        mean_x = mean_y = covariance = weight = squares = 0.0
        for at in range(first, last):
            is_present = not np.isnan(x[at] + y[at])
            weight = weight * keeps if is_present or not ignore_na else weight
            if is_present:
                share, across, up = fresh / (weight + fresh), x[at] - mean_x, y[at] - mean_y
                covariance = (1 - share) * (covariance + share * across * up)
                mean_x, mean_y = mean_x + share * across, mean_y + share * up
                squares = (1 - share) ** 2 * squares + share**2
                weight = weight + fresh if adjust else 1.0
            results[at] = covariance if bias or squares >= 1 else covariance / (1 - squares)
    return verified(result, results)


@writes("pandas._libs.algos: diff_2d")
def difference(after: Any, values: Any, out: Any, periods: int, axis: int, datetimelike: bool = False) -> Any:
    return after[1], verified(after[1], values - np.roll(values, periods, axis))
