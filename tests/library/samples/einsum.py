import numpy as np

from support.samples import Excuse, Sample, complexes, floats, integers

SAMPLES = [
    Sample(
        np.einsum,
        lambda a: (np.einsum("ii", a), np.einsum("ii->i", a), np.einsum("ji", a), np.einsum("ij->j", a)),
        floats(3, 3),
    ),
    Sample(
        np.einsum, lambda a, b: (np.einsum("ij,jk->ki", a, b), np.einsum("ij,jk", a, b)), floats(3, 10), floats(10, 2)
    ),
    Sample(np.einsum, lambda a, b: np.einsum("bij,bjk->bik", a, b, optimize=True), floats(2, 3, 9), floats(2, 9, 4)),
    Sample(np.einsum, lambda a, x: (np.einsum("i,ij,j", x, a, x), np.einsum("i,j->ij", x, x)), floats(3, 3), floats(3)),
    Sample(np.einsum, lambda a, b: np.einsum("...ij,...j->...i", a, b), floats(2, 1, 3, 4), complexes(5, 4)),
    Sample(np.einsum, lambda a, b: np.einsum("iij,jkl,mj->mk", a, b, a[0]), floats(2, 2, 9), floats(9, 3, 2)),
    Sample(np.einsum, lambda a, b: np.einsum("ij,jk->ik", a, b), floats(3, 9), floats(1, 2)),
    Sample(np.einsum, lambda a, b: np.einsum(a, [0, 1], b, [1, 2], [2, 0]), floats(3, 4), integers(4, 2)),
    Sample(np.einsum, lambda a: np.einsum("ij,ij", a, a.T), floats(3, 4), raises=ValueError),
    Sample(np.einsum, lambda a: np.einsum("ijk->i", a), floats(3, 4), raises=ValueError),
]
EXCUSES = [Excuse(np.einsum, lambda *given, dtype=None, **_: dtype and len(given) == 2, "NumPy's views ignore dtype")]
