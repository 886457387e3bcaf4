import numpy as np
from numpy import linalg

from support.samples import Excuse, Sample, complexes, fixed, floats, integers


def regular(*shape, kind=floats):
    """Well conditioned, and in need of pivoting."""
    return kind(*shape) + 2 * shape[-1] * np.roll(np.eye(shape[-1]), 1, 0)


def definite(*shape, kind=floats):
    """Not symmetric, to show which triangle is read."""
    return kind(*shape) + 3 * shape[-1] * np.eye(shape[-1])


def of_rank(rank, n):
    return integers(n, rank, low=-2, high=3) @ integers(rank, n, low=-2, high=3, seed=1) * 1.0


def has_equal_columns(a, *_):
    return np.ndim(a) > 1 and np.any(np.all(np.diff(np.asarray(a, complex)) == 0, -2) & np.any(a, -2)[..., 1:])


SAMPLES = [
    Sample(
        linalg.solve, lambda a, b, x: (linalg.solve(a, b), linalg.solve(a, x)), regular(2, 2), floats(2, 4), floats(2)
    ),
    fixed(linalg.solve, lambda a, x: linalg.solve(a, x), regular(4, 4), floats(4)),
    fixed(linalg.solve, lambda a, b: linalg.solve(a, b), regular(3, 3), floats(3, 10)),
    fixed(linalg.solve, lambda a, x: linalg.solve(a, x), regular(6, 6), floats(6)),
    fixed(linalg.solve, lambda a, b: linalg.solve(a, b), regular(35, 35), floats(35, 2)),
    fixed(linalg.solve, lambda a, b: linalg.solve(a, b), regular(3, 2, 2), floats(2, 1, 2, 1)),
    fixed(linalg.solve, lambda a, x: linalg.solve(a, x), regular(2, 2, kind=complexes), integers(2)),
    fixed(linalg.solve, lambda a, x: linalg.solve(a, x), regular(9, 9, kind=complexes), floats(9)),
    Sample(linalg.solve, lambda a, x: linalg.solve(a, x), np.ones((2, 2)), floats(2), raises=linalg.LinAlgError),
    Sample(linalg.solve, lambda a, x: linalg.solve(a, x), np.ones((9, 9)), floats(9), raises=linalg.LinAlgError),
    Sample(linalg.solve, lambda a, x: linalg.solve(a, x), floats(2, 3), floats(2), raises=linalg.LinAlgError),
    Sample(linalg.solve, lambda a, x: linalg.solve(a, x), floats(2, 2), floats(3), raises=ValueError),
    Sample(linalg.inv, lambda a: linalg.inv(a), regular(3, 3)),
    fixed(linalg.inv, lambda a: linalg.inv(a), regular(2, 18, 18)),
    Sample(linalg.slogdet, lambda a: linalg.slogdet(a), regular(3, 3)),
    fixed(linalg.slogdet, lambda a: linalg.slogdet(a).logabsdet, regular(3, 2, 2)),
    fixed(
        linalg.slogdet,
        lambda a, z: (linalg.slogdet(a), linalg.slogdet(z)),
        regular(10, 10),
        regular(9, 9, kind=complexes),
    ),
    fixed(linalg.slogdet, lambda a: linalg.slogdet(a), np.ones((3, 3)), differentiable=False),
    # NumPy's determinant is the exponential of a sum of logarithms, which costs it digits when they are large.
    Sample(linalg.det, lambda a, b: (linalg.det(a), linalg.det(b)), floats(2, 2), floats(4, 3, 3), tolerance=1e-12),
    fixed(linalg.det, lambda a, z: (linalg.det(a), linalg.det(z)), floats(4, 4), complexes(5, 5) / 2),
    fixed(
        linalg.det,
        lambda a, b, c: (linalg.det(a), linalg.det(b), linalg.det(c)),
        of_rank(2, 3),
        np.eye(5, k=1),
        of_rank(3, 4),
    ),
    Sample(linalg.cholesky, lambda a: (linalg.cholesky(a), linalg.cholesky(a, upper=True)), definite(3, 3)),
    fixed(
        linalg.cholesky,
        lambda a, z: (linalg.cholesky(a), linalg.cholesky(z)),
        definite(34, 34),
        definite(2, 5, 5, kind=complexes),
    ),
    Sample(linalg.cholesky, lambda a: linalg.cholesky(a), -np.eye(3), raises=linalg.LinAlgError),
    Sample(linalg.cholesky, lambda a: linalg.cholesky(a), -np.eye(40), raises=linalg.LinAlgError),
    Sample(
        linalg.matrix_power,
        lambda a: (linalg.matrix_power(a, 3), linalg.matrix_power(a, -2), linalg.matrix_power(a, 0)),
        regular(2, 2),
    ),
    fixed(
        linalg.matrix_power,
        lambda a, k, n: (linalg.matrix_power(a, n), linalg.matrix_power(k, n)),
        floats(3, 3) / 2,
        integers(2, 2),
        5,
    ),
]
EXCUSES = [
    Excuse(
        [linalg.solve, linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky],
        lambda a, *_, **__: not np.isfinite(a).all(),
        "how far NaN spreads in LAPACK depends on how its kernels compare pivots and skip zeros",
    ),
    Excuse(
        [linalg.solve, linalg.inv], has_equal_columns, "a pivot that is nothing but rounding gives a result that is too"
    ),
]
