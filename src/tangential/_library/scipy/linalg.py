"""`scipy.linalg`. No argument is overwritten here: the frontend refuses a call where that could be seen."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import Array, at, call_python, generate, implements, is_known, known, put, refuse
from tangential._library.numpy.decompositions import eigenpairs, pseudoinverse
from tangential._library.numpy.eigenvectors import complex_eigenvalues
from tangential._library.numpy.elimination import cholesky_of, has_zero_pivot, lu, magnitude, permuted, solve_triangle
from tangential._library.numpy.matrices import adjoint, detached, hermitian, triangle

_CLEARS_OTHER_TRIANGLE = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"
_FACTORS_THE_TRANSPOSE = np.lib.NumpyVersion(scipy.__version__) < "1.18.0"


def _finite(a: Array, check_finite: bool) -> Array:
    a = np.asarray(a)
    if check_finite and a.dtype.kind in "fc" and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def _working_dtype(*operands: Array) -> Any:
    """Small integers become float32 in some of SciPy's functions and releases, and float64 in others."""
    dtype = np.result_type(*operands)
    if dtype.kind not in "fc" and dtype.itemsize < 4:
        refuse("a matrix of small integers has no derivative", "convert it to floats")
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def _checked(a: Array, check_finite: bool) -> Array:
    a = _finite(a, check_finite)
    return np.asarray(a, _working_dtype(a))


def _require_square(a: Array, stacks: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and not stacks):
        refuse("this function is differentiable for one matrix at a time", "loop over the stack")
    if a.shape[-2] != a.shape[-1]:
        raise ValueError("expected a square matrix")


def _square(a: Array, check_finite: bool, stacks: bool = False) -> Array:
    a = _checked(a, check_finite)
    _require_square(a, stacks)
    return a


def _system(a: Array, b: Array, check_finite: bool) -> tuple[Array, Array]:
    a, b = _finite(a, check_finite), _finite(b, check_finite)
    _require_square(a)
    if b.ndim not in (1, 2):
        refuse("this function is differentiable for one system at a time", "loop over the stack")
    if len(a) != len(b):
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    return np.asarray(a, _working_dtype(a, b)), np.asarray(b, _working_dtype(a, b))


@implements(scipy.linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = np.atleast_2d(a), np.atleast_1d(b)
    if is_known(a.shape) and a.shape == (1, 1) and b.ndim <= 2:
        a, b = _finite(a, check_finite), _finite(b, check_finite)
        if a[0, 0] == 0 and b.size > 0:
            raise np.linalg.LinAlgError("A singular matrix detected.")
        return np.asarray(b, _working_dtype(a, b)) / a[0, 0]
    (a, b), lower = _system(a, b, check_finite), known(lower)
    if b.size == 0:
        return b.copy()
    if known(transposed) and a.dtype.kind == "c":
        raise NotImplementedError("scipy.linalg.solve can currently not solve a^T x = b for complex matrices.")
    if known(assume_a) in ("pos", "positive definite"):
        return cho_solve((cholesky_of(a if lower else adjoint(a)), True), b, check_finite=False)
    if assume_a in ("lower triangular", "upper triangular"):
        return solve_triangular(a, b, int(transposed), assume_a == "lower triangular", check_finite=False)
    if assume_a in ("sym", "symmetric"):
        a = triangle(a, lower) + triangle(a, lower, True).T
    elif assume_a in ("her", "hermitian"):
        a = hermitian(a, lower)
    elif assume_a not in (None, "gen", "general"):
        refuse(f"`solve` has no derivative with assume_a={assume_a!r}", "leave it out, or use `solve_banded`")
    if not transposed:
        return np.linalg.solve(a, b)
    factors = lu(a)
    if has_zero_pivot(factors[0]):
        raise np.linalg.LinAlgError("A singular matrix detected.")
    return lu_solve(factors, b, 1, check_finite=False)


def _operator(a: Array, trans: Any) -> Array:
    if known(trans) not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("`trans` must be 0, 1, 2, 'N', 'T' or 'C'")
    return a if trans in (0, "N") else a.T if trans in (1, "T") else adjoint(a)


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a, b = _system(a, b, check_finite)
    if not known(unit_diagonal) and b.size > 0 and has_zero_pivot(a):
        raise np.linalg.LinAlgError("singular matrix")
    return solve_triangle(_operator(a, trans), b, bool(lower) == (trans in (0, "N")), bool(unit_diagonal))


@implements(scipy.linalg.cholesky)
def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.cholesky(_square(np.atleast_2d(a), check_finite, True), upper=not known(lower))


@implements(scipy.linalg.cho_factor)
def cho_factor(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = _square(np.atleast_2d(a), check_finite)
    factor = cholesky(a, lower, check_finite=False)
    return (factor, np.array(lower)) if _CLEARS_OTHER_TRIANGLE else (factor + triangle(a, not lower, True), lower)


@implements(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    factor, b = _system(c_and_lower[0], b, check_finite)
    factor = factor if c_and_lower[1] else adjoint(factor)
    return solve_triangle(adjoint(factor), solve_triangle(factor, b, True), False)


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    a = _checked(a, check_finite)
    if a.ndim == 2 and len(a) != a.shape[1]:
        raise NotImplementedError("compiled code factors only a square matrix")
    return lu(_square(a, False))


@implements(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    (factors, b), pivots = _system(lu_and_piv[0], _finite(b, check_finite), False), np.asarray(lu_and_piv[1])
    if pivots.shape != (len(factors),):
        raise ValueError("the pivots do not match the factors")
    if known(trans) == 0:
        return solve_triangle(factors, solve_triangle(factors, permuted(b, pivots), True, True), False)
    factors, result = _operator(factors, trans), np.empty(b.shape, b.dtype)
    result[permuted(np.arange(len(b)), pivots)] = solve_triangle(factors, solve_triangle(factors, b, True), False, True)
    return result


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any, ab: Array, b: Array, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    (below, above), ab, b = l_and_u, _finite(ab, check_finite), _finite(b, check_finite)
    if ab.ndim != 2 or b.ndim not in (1, 2):
        refuse("`solve_banded` is differentiable for one system at a time", "loop over the stack")
    if ab.shape[1] != len(b):
        raise ValueError("shapes of ab and b are not compatible.")
    if below + above + 1 != len(ab) or below < 0 or above < 0:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    dtype = _working_dtype(ab, b)
    x = _solve_band(np.asarray(ab, dtype), np.asarray(b if b.ndim == 2 else b[:, None], dtype), int(below))
    return x if b.ndim == 2 else x[:, 0]


def _factor_band(band: Array, below: int) -> tuple[Array, Array]:
    """As in LAPACK, entry (i, j) is at [width + i - j, j], with rows on top for what pivoting fills in."""
    n, width = band.shape[1], len(band) - 1
    factors, pivots = np.zeros((len(band) + below, n), band.dtype), np.empty(n, np.int64)
    factors[below:] = band
    for k in range(n):
        reach, best = min(below, n - 1 - k), 0
        for i in range(1, reach + 1):
            if magnitude(at(factors, width + i, k)) > magnitude(at(factors, width + best, k)):
                best = i
        put(pivots, k + best, k)
        pivot = at(factors, width + best, k)
        if pivot == 0:
            raise np.linalg.LinAlgError("singular matrix")
        put(factors, at(factors, width, k), width + best, k)
        put(factors, pivot, width, k)
        for i in range(1, reach + 1):
            put(factors, at(factors, width + i, k) / pivot, width + i, k)
        for j in range(1, min(width, n - 1 - k) + 1):
            top = at(factors, width + best - j, k + j)
            put(factors, at(factors, width - j, k + j), width + best - j, k + j)
            put(factors, top, width - j, k + j)
            for i in range(1, reach + 1):
                row = width + i - j
                put(factors, at(factors, row, k + j) - at(factors, width + i, k) * top, row, k + j)
    return factors, pivots


def _substitute_band(factors: Array, pivots: Array, b: Array, below: int) -> Array:
    n, width, x = len(b), len(factors) - 1 - below, b.copy()
    for column in range(b.shape[1]):
        for k in range(n):
            top = at(x, at(pivots, k), column)
            put(x, at(x, k, column), at(pivots, k), column)
            put(x, top, k, column)
            for i in range(1, min(below, n - 1 - k) + 1):
                put(x, at(x, k + i, column) - at(factors, width + i, k) * top, k + i, column)
        for k in range(n - 1, -1, -1):
            rest = at(x, k, column)
            for j in range(1, min(width, n - 1 - k) + 1):
                rest -= at(factors, width - j, k + j) * at(x, k + j, column)
            put(x, rest / at(factors, width, k), k, column)
    return x


def _solve_band(band: Array, b: Array, below: int) -> Array:
    return _substitute_band(*_factor_band(band, below), b, below)


@derivative(of=_solve_band, wrt=("band", "b"))
def _solve_band_rule(band: Array, b: Array, below: int) -> ValueWithDifferential:
    factors, pivots = _factor_band(band, below)
    x, above = _substitute_band(factors, pivots, b, below), len(band) - 1 - below

    def differential(dband: Array, db: Array) -> Array:
        def remainder(i: int, column: int) -> Any:
            rest = at(db, i, column)
            for j in range(max(i - below, 0), min(i + above + 1, len(b))):
                rest -= at(dband, above + i - j, j) * at(x, j, column)
            return rest

        return _substitute_band(factors, pivots, generate(b.shape, b.dtype, remainder), below)

    return ValueWithDifferential(x, differential)


@implements(scipy.linalg.inv)
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.inv(_square(a, check_finite, True))


@implements(scipy.linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    a = _square(a, check_finite, True)
    a = a.mT if _FACTORS_THE_TRANSPOSE else a  # which decides the pivots
    return np.linalg.det(np.asarray(a, np.result_type(a, np.float64)))


@implements(scipy.linalg.norm)
def norm(a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Array:
    a = _finite(a, check_finite)
    # SciPy takes these from BLAS and LAPACK, which return Python's floats.
    is_direct = axis is None and not keepdims and a.dtype.kind in "fc" and not (is_known(a.size) and a.size == 0)
    if is_direct and a.ndim == 1 and ord in (None, 2):
        return float(a.real.dtype.type(length(np.asarray(a, np.result_type(a, np.float64)), ord)))
    result = np.linalg.norm(a, ord, axis, keepdims)
    return float(result) if is_direct and a.ndim == 2 and ord in (1, np.inf) else result


def length(x: Array, order: Any = None) -> Any:
    """The Euclidean norm of a vector, even where the squares would overflow or underflow."""
    result = np.linalg.norm(x, order)
    if not 1e-140 < result < 1e140:
        largest = np.max(np.abs(detached(x)), initial=0.0)
        if 0 < largest < math.inf:
            result = largest * np.linalg.norm(x / largest, order)
    return result


@implements(scipy.linalg.pinv)
def pinv(a: Array, *, atol: Any = None, rtol: Any = None, check_finite: bool = True) -> Array:
    a = _checked(a, check_finite)
    if (atol is not None and atol < 0) or (rtol is not None and rtol < 0):
        raise ValueError("atol and rtol values must be positive.")
    relative = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    return pseudoinverse(a, relative, 0.0 if atol is None else atol)


@implements(scipy.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    a = _checked(a, check_finite)
    return tuple(np.linalg.svd(a, full_matrices)) if known(compute_uv) else np.linalg.svdvals(a)


@implements(scipy.linalg.svdvals)
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svdvals(_checked(a, check_finite))


@implements(scipy.linalg.qr)
def qr(a: Array, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True) -> Any:
    if known(mode) not in ("full", "economic", "r"):
        refuse(f"`qr` has no derivative in mode {mode!r}", 'use "full", "economic" or "r"')
    q, r = np.linalg.qr(_checked(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def _eigh_by_scipy(a: Array, lower: bool) -> tuple[Array, Array]:
    return scipy.linalg.eigh(a, lower=lower, check_finite=False)


@implements(scipy.linalg.eigh)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
) -> Any:
    a = _square(a, check_finite)
    if subset_by_index is not None:
        return _some_eigenpairs(a, b, lower, eigvals_only, check_finite, subset_by_index)
    name: Any = "L" if known(lower) else "U"
    if b is None:
        return np.linalg.eigvalsh(a, name) if known(eigvals_only) else eigenpairs(a, bool(lower), _eigh_by_scipy)
    a, b = _system(a, _square(b, check_finite), False)
    factor = cholesky_of(b if lower else adjoint(b))
    reduced = solve_triangle(factor, adjoint(solve_triangle(factor, hermitian(a, lower), True)), True)
    if known(eigvals_only):
        return np.linalg.eigvalsh(reduced, name)
    values, vectors = np.linalg.eigh(reduced, name)
    return values, solve_triangle(adjoint(factor), vectors, False)


def _vectors_by_scipy(a: Array, b: Array, lower: bool, first: int, last: int) -> Array:
    return scipy.linalg.eigh(a, b, lower=lower, check_finite=False, subset_by_index=(first, last))[1]


def _some_eigenpairs(a: Array, b: Array, lower: bool, eigvals_only: bool, check_finite: bool, ends: Any) -> Any:
    first, last = int(ends[0]), int(ends[1])
    if not 0 <= first <= last < a.shape[-1]:
        raise ValueError("Requested eigenvalue indices are not valid.")
    found = eigh(a, b, lower=lower, eigvals_only=eigvals_only, check_finite=check_finite)
    if known(eigvals_only):
        return found[..., first : last + 1].copy()
    values, vectors = found[0][..., first : last + 1], found[1][..., first : last + 1]
    if vectors.dtype.kind == "c":
        refuse("the phases of some complex eigenvectors have no known derivative", "compute them all, and slice")
    # LAPACK chooses other signs for a subset.
    given = detached(a), None if b is None else detached(np.asarray(b)), lower, first, last
    theirs = call_python(_vectors_by_scipy, *given, like=vectors)
    return values.copy(), vectors * np.where(np.sum(theirs * vectors, -2, keepdims=True) < 0, -1, 1).astype(
        vectors.dtype
    )


@implements(scipy.linalg.eigvalsh)
def eigvalsh(
    a: Array, b: Array = None, *, lower: bool = True, check_finite: bool = True, subset_by_index: Any = None
) -> Array:
    return eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index)


def _eigh_of_bands(a: Array, lower: bool) -> tuple[Array, Array]:
    return scipy.linalg.eigh_tridiagonal(np.diag(a), np.diag(a, -1), check_finite=False)


@implements(scipy.linalg.eigh_tridiagonal)
def eigh_tridiagonal(d: Array, e: Array, eigvals_only: bool = False, *, check_finite: bool = True) -> Any:
    d, e = _checked(d, check_finite), _checked(e, check_finite)
    if d.dtype.kind == "c" or e.dtype.kind == "c":
        raise TypeError("Only real arrays currently supported")
    if d.ndim > 1 or e.ndim > 1:
        refuse("`eigh_tridiagonal` is differentiable for one matrix at a time", "loop over the stack")
    if d.ndim != 1 or e.ndim != 1 or len(d) != len(e) + 1:
        raise ValueError("d and e must be vectors, and d must have one more element than e")
    values, vectors = eigenpairs(np.diag(d) + np.diag(e, -1), True, _eigh_of_bands)
    return values if known(eigvals_only) else (values, vectors)


@implements(scipy.linalg.eigvals)
def eigvals(a: Array, *, check_finite: bool = True) -> Array:
    return complex_eigenvalues(_square(a, check_finite))


@implements(scipy.linalg.block_diag)
def block_diag(first: Array, *others: Array) -> Array:
    blocks = tuple(np.atleast_2d(block) for block in (first, *others))
    if any(block.ndim > 2 for block in blocks):
        refuse("`block_diag` is differentiable for blocks of rank 2 or less", "loop over the stack")
    shape = sum(len(block) for block in blocks), sum(block.shape[1] for block in blocks)
    result, row, column = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in blocks:
        result[row : row + len(block), column : column + block.shape[1]] = block
        row, column = row + len(block), column + block.shape[1]
    return result


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Array:
    column = np.asarray(c)
    row = np.asarray(r) if r is not None else np.conj(column) if column.dtype.kind == "c" else column
    if column.ndim != 1 or row.ndim != 1:
        refuse("`toeplitz` is differentiable for vectors only", "flatten its arguments")
    dtype = np.result_type(column, row)
    column, row = np.asarray(column, dtype), np.asarray(row, dtype)
    return generate((len(column), len(row)), dtype, lambda i, j: at(column, i - j) if i >= j else at(row, j - i))
