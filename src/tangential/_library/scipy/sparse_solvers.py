"""Sparse linear systems. SciPy solves them, and a solution has the derivative of its equations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import linalg

from tangential._declarations import transpose
from tangential._diagnostics import DifferentiationError
from tangential._intrinsics import (
    Array,
    are_written_later,
    as_users,
    call_python,
    constant_object,
    implements,
    is_known,
    order_of_derivatives,
    recipe_of,
    refuse,
)
from tangential._library.numpy.matrices import detached, inexact, with_derivative_of
from tangential._library.scipy.sparse import dense_operand, dtype_of, is_matrix, keeps_order, product
from tangential._library.scipy.sparse_inverses import Inverse, as_operator, factorized, inverse, sort_in_place

_UNSOLVED = "the equations for this solver's derivative are singular, or have not been solved"


def _unsolved() -> Exception:
    return DifferentiationError("solver-derivative", _UNSOLVED, None, "fix any free constant, or precondition them")


def _right_side(matrix: Any, b: Array) -> Array:
    b = inexact(dense_operand(b))
    if b.ndim == 2 or not is_matrix(matrix):
        refuse("this solver compiles for a sparse matrix and one vector", "loop over the columns")
    return np.asarray(b, np.result_type(dtype_of(constant_object(matrix)), b))


def _through(maps: Inverse, b: Array, is_adjoint: bool) -> Array:
    return maps[is_adjoint](b)


def _apply(maps: Inverse, b: Array, is_adjoint: bool) -> Array:
    return call_python(_through, maps, b, is_adjoint, like=b)


@transpose(of=_apply, wrt="b")
def _apply_transposed(maps: Inverse, is_adjoint: bool, t: Array) -> Array:
    return _apply(maps, t, not is_adjoint)


def _with_derivatives(solution: Array, matrix: Any, b: Array, maps: Inverse) -> Array:
    """Each step of refinement leaves its value alone, and makes one more derivative exact."""
    x = solution
    for _ in (None,) * order_of_derivatives():
        x = with_derivative_of(x + _apply(maps, b - product(matrix, x, False), False), solution)
    return x


@implements(linalg.spsolve)
def sparse_solve(A: Any, b: Array) -> Array:
    b = _right_side(A, b)
    if is_known(A.format):  # it is given, so its factors cannot pile up
        return _apply(call_python(factorized, A, b.dtype, like=...), b, False)
    if recipe_of(A) is None:
        return _solve(A, b, False)
    maps = call_python(factorized, constant_object(A), b.dtype, like=..., pure=False, repeats=True)
    return _with_derivatives(detached(_apply(maps, detached(b), False)), A, b, maps)


def _solved(matrix: Any, b: Array, flipped: bool) -> Array:
    sort_in_place(matrix)
    return linalg.spsolve(matrix.T if flipped else matrix, b)


def _solve(matrix: Any, b: Array, flipped: bool) -> Array:
    """It keeps no factors, which would pile up in a loop that has no derivative."""
    return call_python(_solved, matrix, b, flipped, like=b, pure=False, repeats=True)


@transpose(of=_solve, wrt="b")
def _solve_transposed(matrix: Any, flipped: bool, t: Array) -> Array:
    return np.conj(_solve(matrix, np.conj(t), not flipped))


@keeps_order
def _iterated(solver: Any, matrix: Any, b: Array, x0: Array, rtol: float, atol: float, helper: Any) -> Any:
    return solver(as_operator(matrix), b, x0, rtol=rtol, atol=atol, M=as_operator(helper))


@keeps_order
def _iterative_inverse(solver: Any, matrix: Any, helper: Any, rtol: float, status: int, dtype: np.dtype) -> Inverse:
    def fail(_: Array) -> Array:
        raise _unsolved()

    double = matrix.astype(np.result_type(dtype, float), copy=False)
    return (fail, fail) if status else inverse(double, _unsolved, solver, helper, rtol)


def _krylov(solver: Any) -> Callable[..., Any]:
    def solve(A: Any, b: Array, x0: Array = None, *, rtol: float = 1e-5, atol: float = 0.0, M: Any = None) -> Any:
        """Iterations that are cut short, or start from a differentiated value, are left to the general tier."""
        b, matrix, helper = _right_side(A, b), constant_object(A), constant_object(M)
        if not (M is None or is_matrix(M)):
            refuse("this solver compiles only with a sparse preconditioner", "pass a sparse matrix")
        given = solver, matrix, detached(b), x0, rtol, atol, helper
        x, status = call_python(_iterated, *given, like=(b, 0), pure=False, repeats=True)
        if order_of_derivatives():
            maps = call_python(_iterative_inverse, solver, matrix, helper, rtol, status, b.dtype, like=...)
            x = _with_derivatives(x, A, b, maps)
        # SciPy returns a zero right side itself. That is a guard, whose derivative is found nearby.
        if are_written_later(x, b) and not as_users(bool, np.sum(np.abs(b))):
            x = np.ravel(b)
        return x, status

    return solve


for _solver in (linalg.bicg, linalg.bicgstab, linalg.cg, linalg.cgs, linalg.gmres):
    implements(_solver)(_krylov(_solver))
