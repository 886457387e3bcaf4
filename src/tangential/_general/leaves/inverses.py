"""Inverses of constant operators, for the sweeps through a solver. Each answer is checked against its equation."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy

from tangential._general.state.places import Loss, refusal

Map = Callable[[np.ndarray], np.ndarray]
_TOLERANCE, _LOOSEST = 1e-10, 1e-6  # what is asked of a residual, and what is accepted
_LARGEST_DENSE = 3000


def _failure() -> Loss:
    message = "the equations for this solver's derivative are singular, or too hard to solve"
    return refusal("solver-derivative", message, "fix the solution's free constant, or give a better preconditioner")


def _shifted(operator: Any, shift: Any, mass: Any = None) -> Any:
    if not shift:
        return operator
    mass = scipy.sparse.eye_array(operator.shape[0]) if mass is None else mass
    if scipy.sparse.issparse(operator) and scipy.sparse.issparse(mass):
        return operator - shift * mass
    return scipy.sparse.linalg.aslinearoperator(operator) - shift * scipy.sparse.linalg.aslinearoperator(mass)


def _adjoint(operator: Any) -> Any:
    return operator.H if hasattr(operator, "matvec") else operator.conj().T


def inverse(operator: Any, shift: Any = 0.0, solver: Any = None, helper: Any = None, rtol: float = 1.0) -> Any:
    """The map and its adjoint. The user's solver and preconditioner are tried first, and then surer ways."""
    operator, failure, solvers = _shifted(operator, shift), _failure(), scipy.sparse.linalg
    is_matrix, rtol = scipy.sparse.issparse(operator), max(min(rtol, _TOLERANCE), 1e-13)

    @functools.cache
    def factors() -> Any:
        matrix = operator if is_matrix else operator @ np.eye(operator.shape[0], dtype=operator.dtype)
        return solvers.splu(scipy.sparse.csc_array(matrix))

    def ways(own: Any, mode: str) -> Iterator[Map]:
        if solver is not None:
            for flips in (mode == "H", False) if helper is not None and solver is not solvers.qmr else ():
                yield lambda t: solver(own, t, rtol=rtol, M=_adjoint(helper) if flips else helper)[0]  # noqa: B023
            yield lambda t: solver(own, t, rtol=rtol)[0]
        if not is_matrix:
            yield lambda t: solvers.lgmres(own, t, rtol=rtol, maxiter=200)[0]
        if is_matrix or operator.shape[0] <= _LARGEST_DENSE:
            yield lambda t: factors().solve(t, mode)

    def in_mode(mode: str) -> Map:
        own = operator if mode == "N" else _adjoint(operator)
        left = list(ways(own, mode))

        def solve(right: np.ndarray) -> np.ndarray:
            if right.ndim > 1:
                return np.column_stack([solve(column) for column in right.T])
            if not (size := np.abs(right).max()) or not np.isfinite(size):
                return right * size  # type: ignore[no-any-return]
            right = np.asarray(right / size, operator.dtype)
            for way in list(left):
                with contextlib.suppress(RuntimeError, ValueError, TypeError), warnings.catch_warnings(action="ignore"):
                    x = way(right)
                    if np.linalg.norm(own @ x - right) <= _LOOSEST * np.linalg.norm(right):
                        return x * size  # type: ignore[no-any-return]
                left.append(left.pop(0))
            raise failure.error()

        return solve

    return in_mode("N"), in_mode("H")


def pseudoinverse(operator: Any, damp: float) -> tuple[Map, Map, Map, Map]:
    """With damping: the solver, its adjoint, the inverse of the normal equations, and the null space's projector."""
    adjoint, failure = _adjoint(operator), _failure()

    def by(own: Any, damp: float) -> Map:
        def solve(right: np.ndarray) -> np.ndarray:
            limits = {"atol": 1e-13, "btol": 1e-13, "conlim": 1e13, "maxiter": 50 * min(own.shape) + 100}
            x, status, *_ = scipy.sparse.linalg.lsmr(own, right, damp, **limits)
            if status in (3, 6, 7):
                raise failure.error()
            return x  # type: ignore[no-any-return]

        return solve

    solve, back = by(operator, damp), by(adjoint, damp)

    def outside(t: np.ndarray) -> np.ndarray:
        return t - solve(operator @ t)

    # With the damping as more rows, a small one divides nothing.
    rows, columns = operator.shape
    stacked = scipy.sparse.linalg.LinearOperator(
        (rows + columns, columns),
        lambda x: np.append(operator @ x, damp * x),
        lambda y: adjoint @ y[:rows] + damp * y[rows:],
        dtype=operator.dtype,
    )
    return solve, back, lambda t: by(stacked, 0.0)(by(stacked.H, 0.0)(t)), outside


def complements(stiffness: Any, mass: Any, values: np.ndarray, vectors: np.ndarray) -> tuple[Map, Map]:
    """From the change of each eigenpair's residual to that of its vector, but for the part along that vector.

    The vectors that are known are dealt with directly, and bordering takes them out of the rest. It is self-adjoint.
    """
    weighted, (size, count) = vectors if mass is None else mass @ vectors, vectors.shape
    gaps = values - values[:, None]
    shares = np.divide(1, gaps, np.zeros_like(gaps), where=np.abs(gaps) > 1e-9 * np.abs(values).max())
    probe = np.cos(np.arange(size) ** 2.0).astype(vectors.dtype)
    scale = np.linalg.norm(stiffness @ probe) / np.linalg.norm(probe)
    border = weighted * (scale or 1.0) / np.linalg.norm(weighted, axis=0)

    @functools.cache
    def solver(at: int) -> Map:
        shifted = _shifted(stiffness, values[at], mass)
        if scipy.sparse.issparse(shifted):
            return inverse(scipy.sparse.block_array([[shifted, border], [_adjoint(border), None]], format="csc"))[0]

        def multiply(x: np.ndarray) -> np.ndarray:
            x = x.ravel()
            return np.append(shifted @ x[:size] + border @ x[size:], _adjoint(border) @ x[:size])

        whole = scipy.sparse.linalg.LinearOperator((size + count,) * 2, multiply, multiply, dtype=vectors.dtype)
        return inverse(whole, 0.0, None if np.iscomplexobj(vectors) else scipy.sparse.linalg.minres)[0]

    def solve(residuals: np.ndarray) -> np.ndarray:
        columns = (np.append(column, np.zeros(count)) for column in residuals.T)
        rest = [solver(at)(column)[:size] if column.any() else column[:size] for at, column in enumerate(columns)]
        return vectors @ (shares * (_adjoint(vectors) @ residuals)) - np.column_stack(rest)

    return solve, solve
