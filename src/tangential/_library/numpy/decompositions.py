"""Orthogonal decompositions and what follows from them. LAPACK gives the values, and rules reuse its factors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import Array, at, call_python, generate, implements, known, refuse
from tangential._library.numpy.elimination import solve_triangle
from tangential._library.numpy.lapack import LOOPS, factored, least_squares
from tangential._library.numpy.matrices import (
    adjoint,
    as_matrices,
    as_square,
    detached,
    diagonal,
    hermitian,
    identity,
    inexact,
    over_stack,
    real_dtype,
    triangle,
    with_derivative_of,
)
from tangential._library.numpy.norms import squared_magnitude
from tangential._library.numpy.products import conjugated, product
from tangential._library.numpy.spectra import degenerate, errors_of, inverse_gaps, marked, parted

EighResult = type(np.linalg.eigh(np.eye(1)))
QRResult = type(np.linalg.qr(np.eye(1)))
SVDResult = type(np.linalg.svd(np.eye(1)))


def _pairwise(values: Array, element: Callable[[Any, Any, bool], Any]) -> Array:
    """The matrices of `element(values[i], values[j], i == j)`."""

    def entry(*index: int) -> Any:
        return element(at(values, *index[:-1]), at(values, *index[:-2], index[-1]), index[-2] == index[-1])

    return generate((*values.shape, values.shape[-1]), values.dtype, entry)


def _inverses(values: Array) -> Array:
    return degenerate(1 / values[..., None, :])


def _phase_change(entries: Array, changes: Array) -> Array:
    """The turn of each complex vector that keeps one of its entries real, as LAPACK does."""
    return -1j * changes.imag * np.where(np.abs(entries) > np.finfo(entries.dtype).eps ** 0.5, 1 / entries.real, 0)


def _with_complement(basis: Array, count: int, change: Array) -> Array:
    """The change of a whole orthonormal basis from that of its first columns, which determine at most one more."""
    rest = basis[..., count:]
    determined = real_dtype(basis).type(1.0 if rest.shape[-1] == 1 and basis.dtype.kind == "f" else np.nan)
    return np.concatenate((change, product(basis[..., :count], product(adjoint(change), rest)) * -determined), -1)


def _is_lower(triangle_name: str) -> bool:
    if known(triangle_name).upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle_name.upper() == "L"


def _eigh_by_numpy(a: Array, lower: bool) -> tuple[Array, ...]:
    return tuple(np.linalg.eigh(a, "L" if lower else "U"))


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return EighResult(*eigenpairs(as_square(a), _is_lower(UPLO), _eigh_by_numpy))


def eigenpairs(a: Array, lower: bool, driver: Callable[..., Any]) -> tuple[Array, Array]:
    """The driver is the caller's, because drivers differ in the signs of their vectors."""
    like = np.empty(a.shape[:-1], real_dtype(a)), a
    if driver is _eigh_by_numpy:
        return factored(LOOPS.eigh_lo if lower else LOOPS.eigh_up, a, like, driver, lower)
    return call_python(driver, a, lower, like=like)


@derivative(of=eigenpairs, wrt="a")
def _eigenpairs_rule(a: Array, lower: bool, driver: Callable[..., Any]) -> ValueWithDifferential:
    values, vectors = eigenpairs(moved := parted(a), lower, driver)

    def gaps() -> Array:
        return inverse_gaps(values, errors_of(hermitian(detached(moved), lower), detached(values), detached(vectors)))

    def differential(da: Array) -> tuple[Array, Array]:
        turned = product(adjoint(vectors), product(hermitian(da, lower), vectors))
        change = product(vectors, gaps() * turned)
        if a.dtype.kind == "c":
            row = slice(0, 1) if lower else slice(-1, None)
            change = change + vectors * _phase_change(vectors[..., row, :], change[..., row, :])
        return diagonal(turned.real), change

    return ValueWithDifferential((values, marked(vectors, gaps)), differential)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _hermitian_values(as_square(a), _is_lower(UPLO))


def _hermitian_values(a: Array, lower: bool) -> Array:
    loop, like = LOOPS.eigvalsh_lo if lower else LOOPS.eigvalsh_up, np.empty(a.shape[:-1], real_dtype(a))
    return factored(loop, a, (like,), np.linalg.eigvalsh, "L" if lower else "U")[0]


@derivative(of=_hermitian_values, wrt="a")
def _hermitian_values_rule(a: Array, lower: bool) -> ValueWithDifferential:
    values, vectors = eigenpairs(a, lower, _eigh_by_numpy)
    return ValueWithDifferential(
        values, lambda da: np.sum((conjugated(vectors) * product(hermitian(da, lower), vectors)).real, -2)
    )


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return SVDResult(*_svd(as_matrices(a), bool(known(full_matrices)))) if known(compute_uv) else svdvals(a)


def svd_by_numpy(a: Array, full: bool) -> tuple[Array, ...]:
    """LAPACK may never return the vectors of a matrix with an infinity, though it does return its values: NaN."""
    is_endless = np.isinf(a).any((-2, -1))
    parts = np.linalg.svd(np.where(np.isinf(a), 0, a) if is_endless.any() else a, full)
    for part in parts:
        part[is_endless] = np.nan
    return tuple(parts)


def _svd(a: Array, full: bool) -> tuple[Array, Array, Array]:
    stack, (m, n), k = a.shape[:-2], a.shape[-2:], min(a.shape[-2:])
    u, vh = np.empty((*stack, m, m if full else k), a.dtype), np.empty((*stack, n if full else k, n), a.dtype)
    like = u, np.empty((*stack, k), real_dtype(a)), vh
    return factored(LOOPS.svd_f if full else LOOPS.svd_s, a, like, svd_by_numpy, full)


@derivative(of=_svd, wrt="a")
def _svd_rule(a: Array, full: bool) -> ValueWithDifferential:
    left, values, right = _svd(parted(a), full)
    (m, n), k, is_complex = a.shape[-2:], values.shape[-1], a.dtype.kind == "c"
    u, v = left[..., :k], adjoint(right[..., :k, :])

    def differential(da: Array) -> tuple[Array, Array, Array]:
        along_v, along_u = product(da, v), product(adjoint(da), u)
        turned = product(adjoint(u), along_v)
        sums = _pairwise(values, lambda x, y, same: 0 * x if same and not is_complex else 0.5 / (x + y))
        even, odd = 0.5 * inverse_gaps(values) * (turned + adjoint(turned)), sums * (turned - adjoint(turned))
        inverse = _inverses(values)
        du = product(u, even + odd) + (along_v - product(u, turned)) * np.where(m > k, inverse, 0)
        dv = product(v, even - odd) + (along_u - product(v, adjoint(turned))) * np.where(n > k, inverse, 0)
        if is_complex:
            turn = (
                _phase_change(v[..., :1, :], dv[..., :1, :]) if m >= n else _phase_change(u[..., :1, :], du[..., :1, :])
            )
            du, dv = du + u * turn, dv + v * turn
        if full:
            du, dv = _with_complement(left, k, du), _with_complement(adjoint(right), k, dv)
        return du, diagonal(turned.real), adjoint(dv)

    def coefficients() -> Array:
        return inverse_gaps(values) + _inverses(values)

    factors = marked(left, coefficients), values, adjoint(marked(adjoint(right), coefficients))
    return ValueWithDifferential(factors, differential)


@implements(np.linalg.svdvals)
def svdvals(x: Array, /) -> Array:
    return _singular_values(as_matrices(x))


def _singular_values(a: Array) -> Array:
    return factored(LOOPS.svd, a, (np.empty((*a.shape[:-2], min(a.shape[-2:])), real_dtype(a)),), np.linalg.svdvals)[0]


@derivative(of=_singular_values)
def _singular_values_rule(a: Array) -> ValueWithDifferential:
    u, values, vh = _svd(a, False)
    # A singular value that is zero is at a kink, like `abs`, so its derivative is 0.
    left = conjugated(u) * (values > 0)[..., None, :]
    return ValueWithDifferential(values, lambda da: np.sum((left * product(da, adjoint(vh))).real, -2))


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if known(mode) not in ("reduced", "complete", "r"):
        refuse(f"`qr` has no derivative in mode {mode!r}", 'use "reduced", "complete" or "r"')
    q, r = _qr(as_matrices(a), mode == "complete")
    return r if mode == "r" else QRResult(q, r)


def _qr_by_numpy(a: Array, complete: bool) -> tuple[Array, ...]:
    return tuple(np.linalg.qr(a, "complete" if complete else "reduced"))


def _qr(a: Array, complete: bool) -> tuple[Array, Array]:
    k = a.shape[-2] if complete else min(a.shape[-2:])
    like = np.empty((*a.shape[:-1], k), a.dtype), np.empty((*a.shape[:-2], k, a.shape[-1]), a.dtype)
    return call_python(_qr_by_numpy, a, complete, like=like)


@derivative(of=_qr, wrt="a")
def _qr_rule(a: Array, complete: bool) -> ValueWithDifferential:
    basis, upper = _qr(a, complete)
    k = min(a.shape[-2:])
    q, r, one = basis[..., :k], upper[..., :k, :], identity(k, a.dtype)

    def differential(da: Array) -> tuple[Array, Array]:
        scaled = product(da[..., :k], over_stack(lambda t: solve_triangle(t, one, False), (k, k), a.dtype, r[..., :k]))
        turned = product(adjoint(q), scaled)
        turn = triangle(turned, True, True) - adjoint(triangle(turned, True, True))
        if a.dtype.kind == "c":
            turn = turn + 1j * one * turned.imag
        dq, dr = product(q, turn - turned) + scaled, triangle(product(adjoint(q), da) - product(turn, r), False)
        if complete:
            return _with_complement(basis, k, dq), np.concatenate((dr, np.zeros_like(upper[..., k:, :])), -2)
        return dq, dr

    return ValueWithDifferential((basis, upper), differential)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, *, rtol: Any = ...) -> Array:
    a = as_matrices(a)
    if max(np.ndim(rcond), 0 if rtol is ... else np.ndim(rtol)) > a.ndim - 2:
        raise ValueError("the tolerance has more dimensions than the stack of matrices")
    if rtol is ...:
        return pseudoinverse(a, 1e-15 if rcond is None else rcond)
    if rcond is not None:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    return pseudoinverse(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol)


def pseudoinverse(a: Array, relative: Array, absolute: Array = 0.0) -> Array:
    """Singular values count as zero up to `absolute` plus `relative` times the largest."""
    return _pseudoinverse(a, detached(np.asarray(relative, np.float64)), detached(np.asarray(absolute, np.float64)))


def _kept_inverses(values: Array, relative: Array, absolute: Array) -> Array:
    return np.where(values > absolute[..., None] + relative[..., None] * values[..., :1], 1 / values, 0)


def _pseudoinverse(a: Array, relative: Array, absolute: Array) -> Array:
    u, values, vh = _svd(a, False)
    return product(adjoint(vh), _kept_inverses(values, relative, absolute)[..., None] * adjoint(u))


@derivative(of=_pseudoinverse, wrt="a")
def _pseudoinverse_rule(a: Array, relative: Array, absolute: Array) -> ValueWithDifferential:
    """By divided differences, which allow for repeated singular values, and for dropped ones that are not zero."""
    u, values, vh = _svd(a, False)
    v, inverses = adjoint(vh), _kept_inverses(values, relative, absolute)

    def differential(da: Array) -> Array:
        row, column = inverses[..., None], inverses[..., None, :]
        alike = (row == 0) == (column == 0)
        even = np.where(alike, -row * column, (row - column) / (values[..., None] - values[..., None, :]))
        odd = np.where(alike, row * column, (row + column) / (values[..., None] + values[..., None, :]))
        along_v, along_u = product(da, v), product(adjoint(da), u)
        turned = product(adjoint(u), along_v)
        inner = 0.5 * (even * (adjoint(turned) + turned) + odd * (adjoint(turned) - turned))
        # Where these remainders are zero but for rounding, a large weight would magnify that.
        below = (along_v - product(u, turned)) * (column * column * (a.shape[-2] > a.shape[-1]))
        beside = (along_u - product(v, adjoint(turned))) * (column * column * (a.shape[-1] > a.shape[-2]))
        return product(product(v, inner) + beside, adjoint(u)) + product(v, adjoint(below))

    return ValueWithDifferential(product(v * inverses[..., None, :], adjoint(u)), differential)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Any, Array]:
    a, b = inexact(a), inexact(b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    if len(a) != len(b):
        raise np.linalg.LinAlgError("Incompatible dimensions")
    dtype, (m, n) = np.result_type(a, b), a.shape
    a, b, spacing = np.asarray(a, dtype), np.asarray(b, dtype), float(np.finfo(np.float64).eps)
    cutoff = spacing * max(m, n) if rcond is None else float(rcond) if 0 < rcond < 1 else spacing / 2
    columns = b if b.ndim == 2 else b[:, None]
    value, squares, values = least_squares(detached(a), detached(columns), cutoff)
    x = with_derivative_of(product(pseudoinverse(a, cutoff), columns), np.asarray(value, dtype))
    formula = np.sum(squared_magnitude(columns - product(a, x)), 0)
    residuals = with_derivative_of(formula, np.asarray(squares, real_dtype(a)))
    rank = np.intc(np.count_nonzero(values > cutoff * values[:1]))
    count = len(residuals) if rank == n and m > n else 0
    values = with_derivative_of(_singular_values(a), np.asarray(values, real_dtype(a)))
    return x if b.ndim == 2 else x[:, 0], residuals[:count], rank, values


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Any = None) -> Array:
    if np.ndim(A) < 2:
        return int(np.any(np.asarray(A) != 0))
    values = svdvals(as_matrices(A))
    if tol is None:
        return np.sum(values > values[..., :1] * (max(np.shape(A)[-2:]) * np.finfo(values.dtype).eps), -1)
    return np.sum(values > np.asarray(tol)[..., None], -1)
