import numpy as np
from numpy import linalg

from support.samples import Sample, complexes, floats, integers

SAMPLES = [
    Sample(
        linalg.norm,
        lambda x, a, z: (linalg.norm(x), linalg.norm(a), linalg.norm(z)),
        floats(3),
        floats(2, 10),
        complexes(3),
    ),
    Sample(
        linalg.norm,
        lambda x: (linalg.norm(x, 1), linalg.norm(x, 2), linalg.norm(x, np.inf), linalg.norm(x, 0)),
        floats(4),
    ),
    Sample(linalg.norm, lambda x, p: (linalg.norm(x, p), linalg.norm(x, 3), linalg.norm(x, -np.inf)), floats(4), 2.0),
    Sample(
        linalg.norm,
        lambda a: (linalg.norm(a, axis=1), linalg.norm(a, 1, 0, True), linalg.norm(a, keepdims=True)),
        floats(3, 4),
    ),
    Sample(linalg.norm, lambda a: (linalg.norm(a, "fro"), linalg.norm(a, 1), linalg.norm(a, -np.inf)), floats(3, 4)),
    Sample(linalg.norm, lambda a: (linalg.norm(a, 2), linalg.norm(a, "nuc")), floats(3, 4)),
    Sample(linalg.norm, lambda a: linalg.norm(a, np.inf, (2, 0), True), floats(2, 3, 4)),
    Sample(linalg.norm, lambda k: linalg.norm(k), integers(4)),
    Sample(linalg.norm, lambda x: linalg.norm(x, "fro"), floats(3), raises=ValueError),
    Sample(
        [linalg.vector_norm, linalg.matrix_norm],
        lambda a: (linalg.vector_norm(a, ord=1), linalg.matrix_norm(a)),
        floats(2, 3, 4),
    ),
    Sample(linalg.cond, lambda a: (linalg.cond(a), linalg.cond(a, 1)), floats(3, 3), variants=False),
]
