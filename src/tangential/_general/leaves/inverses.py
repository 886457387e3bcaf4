"""Inverses of constant operators, for the sweeps through a solver. Each answer is checked against its equation."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy

from tangential._general.state.places import Loss, refusal
from tangential._library.scipy import sparse_inverses
from tangential._library.scipy.sparse_inverses import Map, adjoint_of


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


def inverse(operator: Any, shift: Any = 0.0, solver: Any = None, helper: Any = None, rtol: float = 1.0) -> Any:
    return sparse_inverses.inverse(_shifted(operator, shift), _failure().error, solver, helper, rtol)


def pseudoinverse(operator: Any, damp: float) -> tuple[Map, Map, Map, Map]:
    """With damping: the solver, its adjoint, the inverse of the normal equations, and the null space's projector."""
    adjoint, failure = adjoint_of(operator), _failure()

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
            return inverse(scipy.sparse.block_array([[shifted, border], [adjoint_of(border), None]], format="csc"))[0]

        def multiply(x: np.ndarray) -> np.ndarray:
            x = x.ravel()
            return np.append(shifted @ x[:size] + border @ x[size:], adjoint_of(border) @ x[:size])

        whole = scipy.sparse.linalg.LinearOperator((size + count,) * 2, multiply, multiply, dtype=vectors.dtype)
        return inverse(whole, 0.0, None if np.iscomplexobj(vectors) else scipy.sparse.linalg.minres)[0]

    def solve(residuals: np.ndarray) -> np.ndarray:
        columns = (np.append(column, np.zeros(count)) for column in residuals.T)
        rest = [solver(at)(column)[:size] if column.any() else column[:size] for at, column in enumerate(columns)]
        return vectors @ (shares * (adjoint_of(vectors) @ residuals)) - np.column_stack(rest)

    return solve, solve
