"""Sparse and banded systems, least squares and eigenproblems, by the equations that they solve."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy

from tangential._general.leaves import inverses
from tangential._general.leaves.following import constant, doubt_repeated, follows, lost, mapped, plainly, with_hooks
from tangential._general.leaves.operators import frozen, is_matrix, iterates, times

_SOLVERS = "scipy.sparse.linalg"
_inverse, _pseudoinverse = plainly(inverses.inverse), plainly(inverses.pseudoinverse)
_complements, _is_matrix = plainly(inverses.complements), plainly(is_matrix)


@with_hooks
def product_with(operator: Any, x: Any, is_adjoint: bool) -> Any:
    if _is_matrix(operator):
        return np.asarray((operator.conj().T if is_adjoint else operator) @ x).reshape(-1, *x.shape[1:])
    multiply = operator.rmatvec if is_adjoint else operator.matvec
    return np.ravel(multiply(x)) if x.ndim == 1 else np.column_stack([multiply(each.copy()) for each in x.T])


@with_hooks
def solved_by_factors(x: Any, factors: Any, matrix: Any, right: Any, mode: str) -> Any:
    """`matrix` is None if it was factorized before the run."""

    def solve(mode: str, t: Any) -> Any:
        return factors.solve(np.asarray(t, x.dtype), mode)

    def adjoint(t: Any) -> Any:
        return np.conjugate(solve("N", np.conjugate(t))) if mode == "T" else solve("H" if mode == "N" else "N", t)

    product = 0 * x if matrix is None else (matrix if mode == "N" else matrix.T if mode == "T" else matrix.conj().T) @ x
    return mapped(functools.partial(solve, mode), adjoint, right - product)


def _solved(x: Any, matrix: Any, right: Any) -> Any:
    solve, adjoint = _inverse(frozen(matrix, x))
    return mapped(solve, adjoint, np.reshape(right, x.shape) - matrix @ x)


@follows(f"{_SOLVERS}: spsolve_triangular")
def solve_triangular(x: Any, /, A: Any, b: Any, lower: bool = True, *, unit_diagonal: bool = False, **_: Any) -> Any:
    part = scipy.sparse.tril(A, -unit_diagonal) if lower else scipy.sparse.triu(A, int(unit_diagonal))
    if part.nnz + unit_diagonal * len(x) < scipy.sparse.coo_array(A).nnz:
        return lost("`spsolve_triangular` with entries outside the triangle", A, b)
    return _solved(x, part + scipy.sparse.eye_array(len(x)) if unit_diagonal else part, b)


@follows("scipy.linalg._flapack: dgbsv zgbsv")
def solve_banded(result: Any, below: int, above: int, bands: Any, b: Any, /, **_: Any) -> Any:
    matrix = scipy.sparse.dia_array((bands[below:], np.arange(above, -below - 1, -1)), (len(b), len(b)))
    return lost("a banded factorization", bands), 0.0, _solved(result[2], matrix, b), 0.0


def _triangle(bands: Any, is_lower: bool) -> Any:
    offsets = -np.arange(len(bands)) if is_lower else np.arange(len(bands))[::-1]
    return scipy.sparse.dia_array((bands, offsets), (bands.shape[1],) * 2).tocsr()


@follows("scipy.linalg: solveh_banded")
def solve_hermitian_bands(x: Any, /, ab: Any, b: Any, *, lower: bool = False, **_: Any) -> Any:
    if np.ndim(ab) != 2 or np.ndim(b) > 2:
        return lost("a batch of banded systems", ab, b)
    bands = np.array(ab, x.dtype)
    bands[0 if lower else -1] = bands[0 if lower else -1] / 2
    half = _triangle(bands, lower)
    return _solved(x, half + half.conj().T, b)


@follows("scipy.linalg: cho_solve_banded")
def solve_factored_bands(x: Any, /, cb_and_lower: Any, b: Any, **_: Any) -> Any:
    bands, is_lower = cb_and_lower
    if np.ndim(bands) != 2 or np.ndim(b) > 2:
        return lost("a batch of banded systems", bands, b)
    factor = _triangle(np.asarray(bands), is_lower)
    return _solved(x, factor @ factor.conj().T if is_lower else factor.conj().T @ factor, b)


@iterates(f"{_SOLVERS}: bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr")
def krylov(solver: Any, result: Any, /, A: Any, b: Any, M: Any = None, shift: Any = 0.0, **settings: Any) -> Any:
    x, status = result
    if status:
        return None
    solve, adjoint = _inverse(frozen(A, x), constant(shift), solver, M, settings.get("rtol", 1.0))
    residual, start = np.ravel(b) - times(A, x) + shift * x, settings.get("x0")
    if not isinstance(start, np.ndarray | list | tuple):
        return mapped(solve, adjoint, residual), 0.0
    # The start matters only if the system is singular. A solve in either mode finds that out, and refuses.
    start = np.ravel(start) + 0 * x
    return mapped(solve, adjoint, residual + 0 * start) + mapped(
        functools.partial(_tried, solve), np.zeros_like, start
    ), 0.0


def _tried(solve: Any, right: Any) -> Any:
    return 0 * solve(right)


@iterates(f"{_SOLVERS}: lsmr lsqr")
def least_squares(_: Any, result: Any, /, A: Any, b: Any, damp: Any = 0.0, x0: Any = None, **__: Any) -> Any:
    """Of all the best solutions, it is the one nearest to the start."""
    x, status, *others = result
    if status in (3, 6, 7):
        return None
    start = np.zeros_like(x) if x0 is None else np.ravel(x0)
    fixed, residual, step = frozen(A, x), np.ravel(b) - times(A, x), x - constant(start)
    solve, adjoint, squared, outside = _pseudoinverse(fixed, constant(damp))
    slope = mapped(solve, adjoint, residual, x)
    slope = slope + mapped(squared, squared, times(A, constant(residual), True) - damp**2 * (x - start))
    if not constant(damp):
        slope = slope + mapped(outside, outside, times(A, _applied(adjoint, step), True) + start)
    return slope, 0.0, 0.0, *[lost("a solver's estimates of norms", A, b, damp)] * (len(others) - 1)


@plainly
def _applied(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


@plainly
def _vectors_for(values: Any, solver: Any, A: Any, M: Any, settings: dict[str, Any]) -> Any:
    found, vectors = solver(A, M=M, **settings | {"return_eigenvectors": True})
    return vectors[:, np.argsort(found)][:, np.argsort(np.argsort(values))]


@iterates(f"{_SOLVERS}: eigsh")
def eigenpairs(solver: Any, result: Any, /, A: Any, M: Any = None, **settings: Any) -> Any:
    has_vectors = isinstance(result, tuple)
    like = np.zeros(A.shape[0], A.dtype)
    stiffness, mass = frozen(A, like), None if M is None else frozen(M, like)
    values, vectors = result if has_vectors else (result, _vectors_for(result, solver, stiffness, mass, settings))
    weighted = vectors if M is None else times(M, vectors)
    lengths = np.sum(np.conjugate(vectors) * weighted, 0).real
    residuals = times(A, vectors) - weighted * values
    slopes = np.sum(np.conjugate(vectors) * residuals, 0).real / constant(lengths)
    doubt_repeated(values)
    if not has_vectors:
        return slopes
    if not np.allclose(constant(lengths), 1.0, 1e-3):
        return slopes, lost("eigenvectors with this normalization", A, M)
    return slopes, mapped(*_complements(stiffness, mass, values, vectors), residuals) - vectors * lengths / 2
