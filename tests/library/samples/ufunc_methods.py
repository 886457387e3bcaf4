import numpy as np

from support.samples import Sample, floats, integers

REDUCE, ACCUMULATE, REDUCEAT, OUTER, AT = [(np.ufunc, name) for name in "reduce accumulate reduceat outer at".split()]


def updated(a, k, x):
    np.add.at(a, k, x)
    np.multiply.at(a, (k, k), 1.5)
    np.maximum.at(a, (slice(None), k), 0.1)
    np.negative.at(a, k)
    np.subtract.at(a, slice(1, None), x)
    return a * a


SAMPLES = [
    Sample(
        REDUCE,
        lambda a: (np.add.reduce(a), np.multiply.reduce(a, None), np.maximum.reduce(a, 1), np.minimum.reduce([a, -a])),
        floats(3, 4),
    ),
    Sample(
        REDUCE,
        lambda a: (
            (np.logaddexp.reduce(a, (0, 1)), np.hypot.reduce(a, 1, keepdims=True), np.logical_or.reduce(a > 1)),
            (np.subtract.reduce(a, 1), np.logaddexp.reduce(a, where=a > -1, initial=0.5)),
        ),
        floats(3, 4),
    ),
    Sample(REDUCE, lambda k: (np.bitwise_and.reduce(k), np.gcd.reduce(k * 6), np.divide.reduce(k)), integers(3, low=1)),
    Sample(REDUCE, lambda x: np.subtract.reduce(x), floats(0), raises=ValueError),
    Sample(
        ACCUMULATE,
        lambda a: (np.add.accumulate(a), np.maximum.accumulate(a, 1), np.logaddexp.accumulate(a, -1)),
        floats(3, 4),
    ),
    Sample(
        REDUCEAT, lambda a, k: (np.add.reduceat(a, k), np.maximum.reduceat(a, k, 1)), floats(5, 6), np.array([0, 3, 1])
    ),
    Sample(
        OUTER,
        lambda a, x: (np.subtract.outer(x, x), np.multiply.outer(a, x), np.less.outer(x, 0)),
        floats(2, 2),
        floats(3),
    ),
    Sample(AT, updated, floats(3, 4), np.array([0, 2, 0, -1, 0]), floats(4)),
    Sample(AT, lambda x, k: np.add.at(x, k, 1.0), floats(3), np.array([3]), raises=IndexError),
]
