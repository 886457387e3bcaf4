import numpy as np

from support.samples import Sample, fixed, floats, integers, named


def into(a, out):
    return np.sum(a, 0, out=out) * np.max(a, 0, out)


SAMPLES = [
    Sample(
        named("sum .sum prod .prod"),
        lambda a: (
            (np.sum(a), a.sum((0, 2), keepdims=True), np.sum(a, -1, initial=2.0, where=a > 0), np.sum(a > 0)),
            (np.prod(a, 0), a.prod((1, 2)), np.prod(a, 1, np.float64, where=a > 0)),
        ),
        floats(2, 3, 4),
    ),
    fixed(np.prod, lambda a: np.prod(a, 1), np.array([[2.0, 0.0, 3.0], [0.0, 0.0, 1.0]])),
    Sample(
        named("sum prod"), lambda k: (np.sum(k), np.prod(k, 0), np.sum(k, dtype=float)), integers(2, 3).astype(np.int8)
    ),
    Sample(named("sum max"), into, floats(2, 3), floats(3)),
    Sample(np.sum, lambda a: np.sum(a, 2), floats(2, 3), raises=np.exceptions.AxisError),
    Sample(
        named("max amax .max min amin .min ptp"),
        lambda a: (
            np.max(a),
            np.amax(a, 0),
            a.max(1, keepdims=True),
            np.min(a),
            np.amin(a, (0, 1)),
            a.min(-1),
            np.ptp(a, 1),
        ),
        floats(3, 4),
    ),
    Sample(named("max min"), lambda a: (np.max(a, 1, initial=0.5), np.min(a, where=a > 0, initial=9.0)), floats(3, 4)),
    Sample(
        named("any .any all .all count_nonzero"),
        lambda a: (np.any(a > 1), (a > 1).any(0), np.all(a, where=a > 0), (a > 0).all(1), np.count_nonzero(a > 0, 1)),
        floats(3, 4),
        differentiable=False,
    ),
    Sample(
        named("mean .mean"),
        lambda a, k: (np.mean(a), a.mean(0, keepdims=True), np.mean(a, 1, where=a > -1), np.mean(k)),
        floats(3, 4),
        integers(4),
    ),
    Sample(
        named("argmax .argmax argmin .argmin"),
        lambda a: (np.argmax(a), a.argmax(0), np.argmin(a, 1, keepdims=True), a.argmin()),
        np.array([[1.0, 3.0, 3.0], [-1.0, np.nan, -1.0]]),
        differentiable=False,
    ),
    Sample(
        named("isclose allclose array_equal"),
        lambda x: (
            (np.isclose(x, x + 1e-9), np.isclose(x, 1, 0.5, equal_nan=True), np.allclose(x, x)),
            (np.array_equal(x, x), np.array_equal(x, x, True), np.array_equal(x, x[1:])),
        ),
        np.array([1.0, 0.7, 0.0, np.inf, np.nan]),
        differentiable=False,
        variants=False,
    ),
]
