import numpy as np

from support.samples import Sample, complexes, fixed, floats, integers, named, positives

LEVELS = np.array([0.0, 0.3, 0.85, 1.0])


def by_methods(x):
    return [np.quantile(x, LEVELS, method=method) for method in ("lower", "higher", "nearest", "midpoint")]


SAMPLES = [
    Sample(
        named("var .var std .std"),
        lambda a: (np.var(a), a.var(0, ddof=1), np.std(a, 1, keepdims=True), a.std(where=a > -1)),
        floats(3, 4),
    ),
    Sample(named("var std"), lambda z, k: (np.var(z), np.std(k)), complexes(4), integers(5)),
    Sample(
        np.average,
        lambda a, w: (
            np.average(a),
            np.average(a, 1, w, True),
            np.average(a, weights=a * a),
            np.average(a, 0, returned=True),
        ),
        floats(3, 4),
        positives(4),
    ),
    Sample(np.average, lambda x: np.average(x, weights=0 * x), floats(3), raises=ZeroDivisionError),
    Sample(
        np.cov,
        lambda a, x: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(x), np.cov(x, a, ddof=0)),
        floats(3, 5),
        floats(5),
    ),
    fixed(np.cov, lambda z, k, w: np.cov(z, fweights=k, aweights=w), complexes(2, 5), integers(5, low=1), positives(5)),
    Sample(
        np.corrcoef,
        lambda a, x: (np.corrcoef(a), np.corrcoef(x, x * x), np.corrcoef(a, rowvar=False)),
        floats(3, 5),
        floats(5),
    ),
    Sample(np.median, lambda a: (np.median(a), np.median(a, 0), np.median(a, 1, keepdims=True)), floats(3, 4)),
    Sample(
        named("quantile percentile"),
        lambda a, q: (np.quantile(a, q), np.quantile(a, LEVELS, 1, keepdims=True), np.percentile(a, [5, 95], 0)),
        floats(3, 4),
        0.37,
    ),
    fixed(np.quantile, by_methods, floats(6)),
    fixed(named("median percentile"), lambda k: (np.median(k), np.percentile(k, 30)), integers(6)),
    fixed(
        np.median, lambda a: np.median(a, 1), np.array([[1.0, np.nan, 2.0], [np.inf, 0.0, 1.0]]), differentiable=False
    ),
    Sample(np.quantile, lambda x: np.quantile(x, 1.5), floats(3), raises=ValueError),
    fixed(
        np.average, lambda a, w: (np.average(a, (2, 0), w), np.average(a, (0,), w[0])), floats(2, 3, 4), positives(4, 2)
    ),
    fixed(np.cov, lambda a, y: np.cov(a, y, rowvar=False), floats(4, 2), floats(1, 4)),
]
