import numpy as np
from numpy import linalg

from support.awkward import INFINITE
from support.samples import Excuse, Sample, complexes, fixed, floats

LOW_RANK = floats(5, 2) @ floats(2, 4)
ROTATING = floats(3, 3) / 4 + [[0, -2, 0], [1, 0, 0], [0, 0, 1]]


def leading_vectors(a):
    u, s, vh = linalg.svd(a)
    return u[:, :2], s, vh


SAMPLES = [
    fixed(linalg.eigh, lambda a: (linalg.eigh(a), linalg.eigh(a, "U").eigenvectors), floats(4, 4)),
    fixed(linalg.eigh, lambda z: (linalg.eigh(z), linalg.eigh(z, "U")), complexes(2, 3, 3)),
    Sample(
        linalg.eigvalsh, lambda a, z: (linalg.eigvalsh(a), linalg.eigvalsh(z, "U")), floats(2, 3, 3), complexes(3, 3)
    ),
    fixed(
        [linalg.eigh, linalg.eigvalsh],
        lambda a: (np.sum(linalg.eigh(a)[0] ** 2), np.sum(np.exp(linalg.eigvalsh(a)))),
        np.eye(3),
        repeated=True,
    ),
    fixed(
        linalg.eigvals, lambda a: (np.max(np.abs(linalg.eigvals(a))), np.sum(linalg.eigvals(a).real ** 2)), floats(4, 4)
    ),
    fixed(linalg.eig, lambda a, z: (linalg.eig(a), linalg.eig(z).eigenvectors), ROTATING, complexes(2, 2, 2)),
    fixed(linalg.eig, lambda a: [part.real for part in linalg.eig(a)], floats(3, 3) / 9 + np.diag([1.0, 2.0, 3.0])),
    fixed(
        linalg.svd,
        lambda a, b: (linalg.svd(a, full_matrices=False), linalg.svd(b, False)),
        floats(5, 3),
        floats(2, 2, 4),
    ),
    fixed(linalg.svd, lambda a, b: (linalg.svd(a), linalg.svd(b)), floats(3, 3), floats(2, 3)),
    fixed(linalg.svd, leading_vectors, floats(5, 2)),
    fixed(linalg.svd, lambda a, b: (linalg.svd(a, False), linalg.svd(b, False)), complexes(4, 3), complexes(2, 5)),
    Sample(
        [linalg.svd, linalg.svdvals],
        lambda a, z: (linalg.svd(a, compute_uv=False), linalg.svdvals(z)),
        floats(3, 4),
        complexes(3, 2),
    ),
    Sample(linalg.qr, lambda a, b: (linalg.qr(a), linalg.qr(b, "r")), floats(5, 3), floats(2, 2, 4)),
    fixed(linalg.qr, lambda a, z: (linalg.qr(a, "complete"), linalg.qr(z)), floats(4, 3), complexes(4, 3)),
    Sample(linalg.pinv, lambda a, z: (linalg.pinv(a), linalg.pinv(z)), floats(5, 3), complexes(2, 4)),
    fixed(
        linalg.pinv,
        lambda a, b: (linalg.pinv(a, 1e-2), linalg.pinv(b, rtol=0.5)),
        LOW_RANK,
        floats(4, 4),
        repeated=True,
    ),
    fixed(linalg.pinv, lambda a: linalg.pinv(a), np.eye(4, 3), repeated=True),
    Sample(linalg.lstsq, lambda a, x: linalg.lstsq(a, x, rcond=None), floats(6, 3), floats(6)),
    fixed(linalg.lstsq, lambda a, b: linalg.lstsq(a, b), floats(2, 4), complexes(2, 3)),
    Sample(linalg.lstsq, lambda a, x: linalg.lstsq(a, x), floats(6, 3), floats(5), raises=linalg.LinAlgError),
    fixed(
        linalg.matrix_rank,
        lambda a: (linalg.matrix_rank(a), linalg.matrix_rank(a, 100.0)),
        LOW_RANK,
        differentiable=False,
    ),
]
EXCUSES = [
    Excuse([linalg.svd, linalg.pinv, linalg.lstsq, np.polyfit], INFINITE, "LAPACK's SVD may never return"),
    Excuse([linalg.eig, linalg.eigvals, np.roots], "dtypes", "a dtype cannot depend on the numbers"),
]
