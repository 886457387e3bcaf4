import numpy as np
from scipy import linalg

from support.awkward import is_extreme
from support.samples import Excuse, Sample, complexes, fixed, floats


def definite(n, kind=floats):
    """Not symmetric, to show which triangle is read."""
    return kind(n, n) + 3 * n * np.eye(n)


def solves(a, x):
    return (
        linalg.solve(a, x, transposed=True),
        linalg.solve(a, x, assume_a="pos"),
        linalg.solve(a, x, True, assume_a="sym"),
    )


def triangular(a, b):
    return linalg.solve_triangular(a, b, lower=True), linalg.solve_triangular(a / 30, b, "C", unit_diagonal=True)


def by_cholesky(a, x):
    return linalg.cho_solve(linalg.cho_factor(a), x), linalg.cho_solve((linalg.cholesky(a, lower=True), True), x)


def by_lu(a, b):
    factors = linalg.lu_factor(a)
    return factors, linalg.lu_solve(factors, b), linalg.lu_solve(factors, b, trans=1)


def lowest_modes(a, b):
    values = linalg.eigvalsh(a, subset_by_index=[0, 1])
    return values, linalg.eigh(a, subset_by_index=(1, 2)), linalg.eigh(a, b, subset_by_index=(0, 0))


def eigenproblems(a, b):
    # LAPACK may flip a vector's sign under the smallest change, so each is multiplied by its first element.
    pairs = [(values, vectors * vectors[0]) for values, vectors in (linalg.eigh(a), linalg.eigh(a, b))]
    return pairs, linalg.eigvalsh(a, b, lower=False), np.abs(linalg.eigvals(a)).max()


SAMPLES = [
    Sample(linalg.solve, solves, definite(3), floats(3)),
    Sample(linalg.solve, lambda a, x: linalg.solve(a, x), np.full((2, 2), np.nan), floats(2), raises=ValueError),
    Sample(linalg.solve_triangular, triangular, definite(3), floats(3)),
    fixed(linalg.solve_triangular, triangular, definite(20), floats(20, 2)),
    fixed(linalg.solve_triangular, triangular, definite(9, complexes), floats(9)),
    Sample(linalg.solve_triangular, triangular, np.zeros((2, 2)), floats(2), raises=linalg.LinAlgError),
    fixed([linalg.cholesky, linalg.cho_factor, linalg.cho_solve], by_cholesky, definite(10), floats(10)),
    fixed([linalg.lu_factor, linalg.lu_solve], by_lu, floats(9, 9), floats(9, 2)),
    fixed(linalg.solve_banded, lambda ab, x: linalg.solve_banded((1, 1), ab, x), floats(3, 9), floats(9)),
    fixed(linalg.solve_banded, lambda ab, b: linalg.solve_banded((2, 1), ab, b), complexes(4, 6), floats(6, 2)),
    Sample(
        linalg.solve_banded,
        lambda ab, x: linalg.solve_banded((1, 1), ab, x),
        np.zeros((3, 4)),
        floats(4),
        raises=linalg.LinAlgError,
    ),
    # SciPy's own error reaches a thousand units in the last place.
    Sample(linalg.expm, lambda a: linalg.expm(a), floats(3, 3), tolerance=1e-11),
    fixed(linalg.expm, lambda a, z: (linalg.expm(a - a.T), linalg.expm(z)), 3 * floats(9, 9), complexes(2, 2, 2)),
    fixed(
        [linalg.inv, linalg.det, linalg.norm, linalg.pinv],
        lambda a: (linalg.inv(a), linalg.det(a), linalg.norm(a, 1), linalg.pinv(a)),
        floats(3, 3),
    ),
    fixed(
        [linalg.svd, linalg.svdvals, linalg.qr],
        lambda a: (linalg.svd(a, False), linalg.svdvals(a), linalg.qr(a, mode="economic")),
        floats(4, 3),
    ),
    fixed([linalg.eigh, linalg.eigvalsh, linalg.eigvals], eigenproblems, floats(4, 4), definite(4)),
    fixed([linalg.eigh, linalg.eigvalsh], lowest_modes, floats(4, 4), definite(4)),
    fixed(linalg.eigh_tridiagonal, lambda d, e: linalg.eigh_tridiagonal(d, e), floats(10), floats(9)),
    fixed(
        [linalg.block_diag, linalg.toeplitz],
        lambda a, x: (linalg.block_diag(a, x, 2.0), linalg.toeplitz(x), linalg.toeplitz(x, a[0])),
        floats(2, 2),
        floats(3),
    ),
    fixed(
        [linalg.cho_factor, linalg.cholesky, linalg.solve],
        lambda a, s: (linalg.cho_factor(a), linalg.cho_factor(a, True)[0], linalg.cholesky(s), linalg.solve(s, a)),
        definite(3),
        1.5,
    ),
    Sample(linalg.norm, lambda x: (linalg.norm(x), linalg.norm(x, 2), linalg.norm(x, 3)), floats(4), variants=False),
    fixed(
        linalg.expm, lambda a: (linalg.expm(np.triu(a)), linalg.expm(a * np.eye(3))), 9 * floats(3, 3), tolerance=1e-11
    ),
]
EXCUSES = [
    Excuse(
        [target for sample in SAMPLES for target in sample.targets],
        "overwrite_a, overwrite_b, overwrite_ab",
        "these are refused for an array that the caller can read again",
    ),
    Excuse(
        linalg.lu_solve,
        "zero integers, negative integers, larger integers, int8, uint8, bool, count beyond, count below",
        "LAPACK does not check the pivots, and corrupts memory",
    ),
    Excuse(
        linalg.eigh,
        lambda a, *_, subset_by_index=None, **__: subset_by_index and np.linalg.matrix_rank(a) < len(a) - 1,
        "the vectors of a repeated value are arbitrary, and LAPACK picks others for a subset",
    ),
    Excuse(linalg.lu_factor, "empty, empty rows, one long, one wide, shorter", "only a square matrix is factored"),
    Excuse(
        linalg.expm,
        lambda a: not np.isfinite(linalg.expm(a)).all(),
        "how far an overflow or a NaN spreads depends on the order of the products",
    ),
    Excuse(
        linalg.expm,
        "mixed scales",
        "SciPy loses more digits of a stiff matrix than the library, which is tested against mpmath",
    ),
    Excuse([linalg.lu_solve], "inf or nan", "whether a sum that overflows is infinite or NaN depends on its order"),
    Excuse(
        [linalg.lu_solve, linalg.eigh, linalg.eigvalsh],
        lambda a, *_, **__: np.size(a[0] if type(a) is tuple else a) == 0,
        "SciPy returns from an empty matrix before it checks that the shapes agree",
    ),
    Excuse(
        linalg.eigvals,
        lambda a: is_extreme(a),
        "SciPy 1.17 scales such a matrix, and does not scale its eigenvalues back",
    ),
    Excuse(
        linalg.solve,
        lambda a, *_, assume_a=None, **__: assume_a == "sym" and is_extreme(a),
        "a multiplier of LAPACK's symmetric factorization underflows",
    ),
    Excuse(
        linalg.solve_triangular,
        "constant",
        "each unknown is a small remainder of those before it, and equal entries round alike",
    ),
    Excuse(linalg.inv, lambda a: is_extreme(a), "multipliers underflow, in SciPy at other places than in NumPy"),
    Excuse(
        linalg.cho_factor,
        lambda a, *_, **__: np.asarray(a).dtype.kind in "iu",
        "SciPy 1.18 leaves the unused triangle of a matrix that it has converted, and clears any other",
    ),
    Excuse(
        linalg.det,
        "float32 huge, float32 tiny",
        "SciPy 1.18 multiplies the pivots in float32, though it returns float64",
    ),
    Excuse(
        [linalg.svd, linalg.pinv],
        "mixed scales",
        "a tiny entry of a singular vector has the rounding of the largest, which depends on the layout",
    ),
]
