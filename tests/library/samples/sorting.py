import numpy as np

from support.samples import Excuse, Sample, fixed, floats, integers, named, positives

AWKWARD = np.array([1.0, np.nan, -np.inf, 1.0, 0.0, np.nan, -2.0, np.inf, 1.0])
EDGES = np.array([-2.0, 0.0, 1.0, 1.0, 3.0])


def in_place(a):
    a.sort(0)
    return a * a


def partitioned(x):
    return np.partition(x, 2)[2], np.sum(np.partition(x, 2)[:2]), np.argpartition(x, -2)[-2], x.argpartition(0)[0]


def is_unsorted(a, v, side="left", sorter=None):
    line = np.ravel(a if sorter is None else np.take(a, sorter, mode="clip"))
    return not np.array_equal(line, np.sort(line), equal_nan=True)


def has_ties(a, *_, kind=None, stable=None, **__):
    return not (kind or stable) and np.unique(a).size < np.size(a)


SAMPLES = [
    Sample(
        named("sort argsort .argsort"),
        lambda a: (np.sort(a), np.sort(a, 0), np.sort(a, None), np.argsort(a), a.argsort(0)),
        floats(3, 5),
    ),
    fixed(named("sort argsort"), lambda x: (np.sort(x), np.argsort(x, kind="stable")), floats(60)),
    fixed(named("sort argsort"), lambda x: (np.sort(x), np.argsort(x, stable=True)), AWKWARD, differentiable=False),
    Sample(named(".sort"), in_place, floats(4, 2)),
    Sample(named("partition argpartition .argpartition"), partitioned, floats(6)),
    Sample(np.lexsort, lambda x, k: x[np.lexsort((x, k))], floats(6), integers(6, high=2)),
    fixed(
        named("searchsorted .searchsorted digitize"),
        lambda edges, x: (
            (np.searchsorted(edges, x), edges.searchsorted(x, "right"), np.searchsorted(edges, 0.5)),
            (np.digitize(x, edges), np.digitize(x, edges, True), np.digitize(x, edges[::-1])),
        ),
        EDGES,
        AWKWARD,
        differentiable=False,
    ),
    Sample(np.searchsorted, lambda x, a: a * np.searchsorted(x, a, sorter=np.argsort(x)), floats(5), floats(2, 3)),
    Sample(np.digitize, lambda x: np.digitize(x, x), np.array([0.0, 2.0, 1.0]), raises=ValueError),
    Sample(np.isin, lambda j, k: (np.isin(j, k), np.isin(j, [1, 2], invert=True)), integers(2, 4), integers(3)),
    Sample(np.unique, lambda k, x: (np.unique(k, True, True, True), np.unique(x)), integers(2, 4), floats(5)),
    fixed(np.unique, lambda x: np.unique(x, return_counts=True), AWKWARD, differentiable=False),
    Sample(np.bincount, lambda k, w: (np.bincount(k), 1.0 * np.bincount(k, w, 9)), integers(6), floats(6)),
    Sample(np.bincount, lambda k: np.bincount(k), np.array([1, -1]), raises=ValueError),
    Sample(
        np.histogram,
        lambda x, w: (np.histogram(x, 4), np.histogram(x, 3, (-1, 1), True), np.histogram(x, EDGES, weights=w)),
        floats(8),
        positives(8),
    ),
    fixed(np.histogram, lambda x: np.histogram(x, EDGES[:3]), AWKWARD, differentiable=False),
]
EXCUSES = [
    Excuse(named("searchsorted .searchsorted"), is_unsorted, "the array must be sorted"),
    Excuse(named("argsort .argsort"), has_ties, "the order of ties is open"),
    Excuse(np.digitize, lambda x, bins, *_, **__: np.isnan(bins).any(), "the edges must be sorted"),
    Excuse(np.histogram, lambda a, bins, *_, **__: np.isnan(bins).any(), "the edges must be sorted"),
    Excuse(
        np.histogram,
        lambda *_, weights=1, **__: not np.max(np.abs(weights)) < 1e4 * np.min(np.abs(weights)),
        "NumPy subtracts running totals, so a weight that is huge or not finite spoils the bins after its own",
    ),
    Excuse(np.partition, lambda *_, **__: np.isnan(_[0]).any(), "the order on each side is open"),
]
