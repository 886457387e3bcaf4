"""Matrix equations, matrix functions and factorizations of `scipy.linalg`, by the equations that they solve."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, follows, lost, mapped, verified


def _adjoint(matrix: Any) -> Any:
    return np.conjugate(np.swapaxes(matrix, -1, -2))


def _sylvester(a: Any, b: Any, source: Any) -> Any:
    """The solution of `a @ x + x @ b = source`, in which only the source varies."""
    a, b, solve = constant(a) + 0j, constant(b) + 0j, scipy.linalg.solve_sylvester
    return mapped(lambda t: solve(a, b, t), lambda t: solve(_adjoint(a), _adjoint(b), t), source)


@follows("scipy.linalg: solve_sylvester")
def sylvester(x: Any, /, a: Any, b: Any, q: Any) -> Any:
    return _sylvester(a, b, q - np.matmul(a, x) - np.matmul(x, b))


@follows("scipy.linalg: solve_continuous_lyapunov")
def lyapunov(x: Any, /, a: Any, q: Any) -> Any:
    a = np.atleast_2d(a)
    return sylvester(x, a, _adjoint(a), np.atleast_2d(q))


def _riccati_matrices(a: Any, b: Any, q: Any, r: Any, e: Any, s: Any) -> list[Any]:
    a, b, q, r = (np.atleast_2d(np.asarray(each)) for each in (a, b, q, r))
    e, s = np.eye(len(a)) if e is None else np.atleast_2d(e), np.zeros(b.shape) if s is None else np.atleast_2d(s)
    return [a, b, (q + _adjoint(q)) / 2, (r + _adjoint(r)) / 2, e, s]


def _closed_loop(gain: Any, a: Any, b: Any, q: Any, r: Any, s: Any) -> tuple[Any, Any]:
    """And its running cost. The gain is the best one, so its own change has no effect."""
    cross = s @ gain
    return a - b @ gain, q + _adjoint(gain) @ r @ gain - cross - _adjoint(cross)


@follows("scipy.linalg: solve_continuous_are")
def continuous_riccati(x: Any, /, a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, **_: Any) -> Any:
    a, b, q, r, e, s = _riccati_matrices(a, b, q, r, e, s)
    loop, cost = _closed_loop(np.linalg.solve(constant(r), constant(_adjoint(b) @ x @ e + _adjoint(s))), a, b, q, r, s)
    half, inverse = _adjoint(e) @ x @ loop, np.linalg.inv(constant(e))
    rates = constant(loop) @ inverse
    return _sylvester(_adjoint(rates), rates, -_adjoint(inverse) @ (half + _adjoint(half) + cost) @ inverse)


@follows("scipy.linalg: solve_discrete_are")
def discrete_riccati(x: Any, /, a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, **_: Any) -> Any:
    a, b, q, r, e, s = _riccati_matrices(a, b, q, r, e, s)
    gain = np.linalg.solve(constant(r + _adjoint(b) @ x @ b), constant(_adjoint(b) @ x @ a + _adjoint(s)))
    (loop, cost), inverse = _closed_loop(gain, a, b, q, r, s), np.linalg.inv(constant(e))
    step, solve = constant(loop) @ inverse + 0j, scipy.linalg.solve_discrete_lyapunov
    source = _adjoint(inverse) @ (_adjoint(loop) @ x @ loop - _adjoint(e) @ x @ e + cost) @ inverse
    return mapped(lambda t: solve(_adjoint(step), t), lambda t: solve(step, t), source)


def _matrix_function(function: Any, result: Any, matrix: Any) -> Any:
    """The derivative along `t` is the corner of the function of `[[matrix, t], [0, matrix]]`."""
    at = constant(matrix)
    if not isinstance(result, np.ndarray) or at.ndim != 2:
        return lost("a matrix function in this form", matrix)

    def corner(tangent: Any) -> Any:
        scale = np.linalg.norm(at) / (np.linalg.norm(tangent) or 1.0)
        return function(np.block([[at, scale * tangent], [np.zeros_like(at), at]]))[: len(at), len(at) :] / scale

    return mapped(corner, lambda t: _adjoint(corner(_adjoint(t))), np.asarray(matrix), result)


@follows("scipy.linalg: sqrtm")
def square_root(root: Any, /, A: Any) -> Any:
    return _sylvester(root, root, np.asarray(A) + 0 * root)


@follows("scipy.linalg: logm")
def logarithm(result: Any, /, A: Any) -> Any:
    return _matrix_function(scipy.linalg.logm, result, A)


@follows("scipy.linalg: fractional_matrix_power")
def power(result: Any, /, A: Any, t: Any) -> Any:
    exponent = constant(t)
    by_matrix = _matrix_function(lambda block: scipy.linalg.fractional_matrix_power(block, exponent), result, A)
    return by_matrix + t * (scipy.linalg.logm(constant(A)) @ result)


@follows("scipy.linalg: eig")
def eigenpairs(result: Any, /, a: Any, b: Any = None, *, right: bool = True, check_finite: bool = True) -> Any:
    a, weight = np.asarray(a), np.eye(len(a)) if b is None else np.asarray(b)
    values, vectors = result if right else scipy.linalg.eig(constant(a), None if b is None else constant(b))
    unknown, basis = lost("`eig` for this matrix", a, b), constant(weight) @ vectors
    if not np.all(np.isfinite(values)) or np.linalg.cond(basis) > 1e7:
        return (unknown, unknown) if right else unknown
    changes = np.linalg.inv(basis) @ (a @ vectors - weight @ vectors * values)
    if not right:
        return np.diagonal(changes) if np.allclose(result, values) else unknown
    gaps = values - values[:, None] + np.diag(np.full(len(a), np.inf))
    moved = vectors + vectors @ ((changes - constant(changes)) / gaps)
    # LAPACK scales a vector to length 1 and, unless there is a `b`, makes its largest element real.
    largest = moved[np.argmax(np.abs(vectors), 0), np.arange(len(a))]
    turn = np.angle(largest / constant(largest))
    moved = moved / np.linalg.norm(moved, axis=0) * np.exp(-1j * turn)
    is_known = np.all(np.abs(gaps) > 1e-8 * np.abs(values).max(), 0) & (constant(largest).imag == 0)
    return np.diagonal(changes), np.where(is_known & (b is None or np.isrealobj(vectors)), moved, unknown)


@follows("scipy.linalg: lstsq")
def least_squares(result: Any, /, a: Any, b: Any, cond: Any = None, **_: Any) -> Any:
    x, _squares, rank, _values = result
    inverse, residual = np.linalg.pinv(constant(a)), b - np.matmul(a, x)
    normal = inverse @ _adjoint(inverse) @ (_adjoint(a) @ constant(residual))
    solution = inverse @ residual + normal if rank == len(x) else lost("`lstsq` without full rank", a, b)
    squares = np.sum(np.abs(residual * np.conjugate(residual)), 0) if np.size(_squares) else 0.0
    return solution, squares, 0.0, lost("the singular values from `lstsq`", a)


@follows("numpy.linalg._umath_linalg: solve1")
def solve_for_vectors(_: Any, a: Any, b: Any, /, signature: str = "") -> Any:
    return np.linalg.solve(a, b[..., None])


@follows("numpy.linalg._umath_linalg: solve")
def solve_for_matrices(_: Any, a: Any, b: Any, /, signature: str = "") -> Any:
    return np.linalg.solve(a, b)


@follows("numpy.linalg._umath_linalg: inv")
def inverse(result: Any, a: Any, /, signature: str = "") -> Any:
    return -result @ a @ result


@follows("scipy.linalg: pinvh")
def hermitian_inverse(result: Any, /, a: Any, atol: Any = None, rtol: Any = None, lower: bool = True) -> Any:
    half = np.tril(a, -1) if lower else np.triu(a, 1)
    whole = half + _adjoint(half) + np.real(a) * np.eye(np.shape(a)[-1])
    outside = np.eye(whole.shape[-1]) - result @ constant(whole)
    turn = result @ result @ whole @ outside
    return turn + _adjoint(turn) - result @ whole @ result


@follows("scipy.linalg: solve_toeplitz")
def toeplitz_solution(x: Any, /, c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    column, row = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conjugate(c_or_cr))
    if np.ndim(column) != 1 or np.ndim(row) != 1 or np.ndim(b) > 2:
        return lost("a batch of Toeplitz systems", c_or_cr, b)
    first, top = constant(column), np.concatenate([constant(column)[:1], constant(row)[1:]])
    sides, solve = np.conjugate([top, first]), scipy.linalg.solve_toeplitz
    residual = b - scipy.linalg.matmul_toeplitz((np.asarray(column), np.asarray(row)), x)
    return mapped(lambda t: solve((first, top), t), lambda t: solve(tuple(sides), t), residual, x)


@follows("scipy.optimize: nnls")
def nonnegative_least_squares(result: Any, /, A: Any, b: Any, maxiter: Any = None) -> Any:
    """An element that is at its bound stays there."""
    x, A, b = result[0], np.asarray(A), np.ravel(b)
    moved, is_free = np.zeros(len(x)), x > 0
    if is_free.any():
        moved[is_free] = np.linalg.lstsq(A[:, is_free], b)[0]
    residual = b - A @ x
    # Nothing holds such an element at its bound, so it would move to one side only.
    is_loose = ~is_free & (np.abs(constant(residual @ A)) <= 1e-12 * constant(np.abs(b) @ np.abs(A)))
    unknown = lost("`nnls` with an element that is about to leave its bound", A, b) if is_loose.any() else 0.0
    return verified(x, moved) + unknown, np.linalg.norm(residual) + unknown


@follows("scipy.linalg: lu")
def triangular_factors(result: Any, /, a: Any, *, check_finite: bool = True) -> Any:
    order, lower, upper = result
    if lower.shape != upper.shape or lower.ndim != 2 or not np.all(np.diagonal(upper)):
        return 0.0, *[lost("`lu` of a matrix with no inverse", a)] * 2
    change = np.linalg.inv(lower) @ order.T @ np.asarray(a) @ np.linalg.inv(upper)
    return 0.0, lower @ np.tril(change, -1), np.triu(change) @ upper
