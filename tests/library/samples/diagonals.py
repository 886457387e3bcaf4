import numpy as np

from support.samples import Sample, floats, named


def filled(a, b, x):
    np.fill_diagonal(a, x[0])
    np.fill_diagonal(b, x)
    return a * 2, b * 2


SAMPLES = [
    Sample(
        named("diagonal .diagonal trace .trace"),
        lambda a: (np.diagonal(a, 1, 2, 0), a.diagonal(), np.diagonal(a, 5), np.trace(a, -1), a.trace(0, 1, 2)),
        floats(3, 4, 2),
    ),
    Sample(
        named("diag diagflat"),
        lambda x, a: (np.diag(x), np.diag(x, -2), np.diag(a, 1), np.diagflat(a, 1)),
        floats(3),
        floats(2, 3),
    ),
    Sample(np.diag, lambda a: np.diag(a), floats(2, 2, 2), raises=ValueError),
    Sample(
        named("diagonal trace", np.linalg),
        lambda a: (np.linalg.diagonal(a, offset=1), np.linalg.trace(a)),
        floats(2, 3, 4),
    ),
    Sample(np.fill_diagonal, filled, floats(4, 3), floats(3, 3), floats(2)),
    Sample(
        named("tri tril triu"),
        lambda a: (np.tri(len(a), 4, 1), np.tril(a), np.triu(a, 1), np.tril(a, -1)),
        floats(2, 3, 4),
    ),
]
