import numpy as np

from support.samples import Excuse, Sample, complexes, floats, integers, named


def into(a, b):
    out = np.zeros((3, 2))
    np.matmul(a, b, out=out)
    return out


SAMPLES = [
    Sample(np.matmul, lambda a, b: np.matmul(a, b), floats(3, 4), floats(4, 2)),
    Sample(np.matmul, lambda a, x, y: (a @ x, y @ a, x @ x), floats(3, 4), floats(4), floats(3)),
    Sample(np.matmul, lambda a, x: (np.matmul(a, a.T), np.matmul(a, x), np.matmul(x, x)), floats(11, 12), floats(12)),
    Sample(np.matmul, lambda a, b: np.matmul(a, b), floats(2, 1, 3, 4), floats(5, 4, 2)),
    Sample(np.matmul, lambda a, b: np.matmul(a, b), floats(2, 1, 3, 10), floats(3, 10, 2)),
    Sample(np.matmul, lambda a, b, x: (np.matmul(a, b), np.matmul(a, x)), floats(2, 3, 10), floats(10, 2), floats(10)),
    Sample(np.matmul, lambda x, a: np.matmul(x, a), floats(3), floats(2, 3, 4)),
    Sample(np.matmul, lambda a, b: np.matmul(a, b), complexes(2, 3), complexes(3, 2)),
    Sample(
        np.matmul, lambda a, b: (np.matmul(a, a.T), np.matmul(a, b), np.matmul(b.T, a.T)), complexes(2, 9), floats(9, 2)
    ),
    Sample(
        np.matmul,
        lambda a, b: (np.matmul(a, a.T), np.matmul(a > 2, a.T > 2), np.matmul(a, b)),
        integers(2, 9),
        floats(9),
    ),
    Sample(np.matmul, into, floats(3, 4), floats(4, 2), variants=False),
    Sample(np.matmul, lambda a: np.matmul(a, a), floats(3, 4), raises=ValueError),
    Sample(np.linalg.matmul, lambda a: np.linalg.matmul(a, a), floats(3, 3)),
    Sample(
        [np.dot, (np.ndarray, "dot")], lambda a, x: (np.dot(a, x), x.dot(x), np.dot(2.0, x)), floats(3, 4), floats(4)
    ),
    Sample(np.dot, lambda a, b: np.dot(a, b), floats(2, 3), floats(4, 3, 2)),
    Sample(np.dot, lambda a, b: np.dot(a, b), floats(3), floats(4), raises=ValueError),
    Sample(np.vdot, lambda a, b: np.vdot(a, b), complexes(2, 3), complexes(6)),
    Sample(
        [np.vecdot, np.linalg.vecdot],
        lambda a, b: (np.vecdot(a, b), np.linalg.vecdot(a, a, axis=0)),
        complexes(2, 3),
        floats(3),
    ),
    Sample(
        np.inner,
        lambda a, b, x: (np.inner(a, b), np.inner(b, a), np.inner(x, x)),
        floats(2, 3),
        floats(4, 2, 3),
        floats(3),
    ),
    Sample([np.outer, np.linalg.outer], lambda a, x: (np.outer(a, x), np.linalg.outer(x, x)), floats(2, 2), floats(3)),
    Sample(
        np.tensordot,
        lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, 0), np.tensordot(b, b)),
        floats(2, 3, 4),
        floats(3, 4),
    ),
    Sample(
        np.linalg.tensordot,
        lambda a, b: np.linalg.tensordot(a, b, axes=([2, 0], [0, 1])),
        floats(2, 3, 4),
        floats(4, 2),
    ),
    Sample(np.tensordot, lambda a: np.tensordot(a, a, 1), floats(2, 3), raises=ValueError),
    Sample(
        [np.cross, np.linalg.cross],
        lambda a, x: (np.cross(x, a[0]), np.cross(a, x), np.linalg.cross(x, a)),
        floats(4, 3),
        floats(3),
        variants=False,
    ),
    Sample(np.cross, lambda a, b: np.cross(a, b, axis=0), floats(3, 4), floats(3, 4, seed=1), variants=False),
    Sample(np.cross, lambda a: np.cross(a, a), floats(4), raises=ValueError),
    Sample(
        np.kron, lambda a, b, x: (np.kron(a, b), np.kron(x, a), np.kron(x, x)), floats(2, 3), floats(3, 2), floats(2)
    ),
    Sample(
        np.linalg.multi_dot,
        lambda a, x: (np.linalg.multi_dot([a, a.T, a]), np.linalg.multi_dot([x, a.T, a, x])),
        floats(2, 3),
        floats(3),
    ),
    Sample(np.inner, lambda s, a: (np.inner(s, a), np.inner(a, s)), 1.5, floats(2, 3)),
]
if hasattr(np, "matvec"):
    SAMPLES.append(
        Sample([np.matvec, np.vecmat], lambda a, x: (np.matvec(a, x), np.vecmat(x, a)), floats(2, 3, 3), complexes(3))
    )
EXCUSES = [
    Excuse(
        named("matmul dot .dot inner tensordot einsum") + named("matmul multi_dot matrix_power inv", np.linalg),
        "inf or nan",
        "whether a sum of products that overflow is infinite or NaN depends on their order, and on fusing",
    ),
    Excuse(np.linalg.cross, lambda *_, axis=-1: axis is None, "NumPy 2.5 passes it on unchecked"),
]
