"""In Python: the inverse of a constant operator, for a solver's derivative. Each answer is checked."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy

from tangential._diagnostics import DifferentiationError

Map = Callable[[np.ndarray], np.ndarray]
Inverse = tuple[Map, Map]  # with its adjoint
_TOLERANCE, _LOOSEST = 1e-10, 1e-6  # what is asked of a residual, and what is accepted
_LARGEST_DENSE = 3000


def adjoint_of(operator: Any) -> Any:
    return operator.H if hasattr(operator, "matvec") else operator.conj().T


def as_operator(operator: Any) -> Any:
    """SciPy's own wrapper of a sparse matrix takes longer to pass a short vector on than the product takes."""
    if not scipy.sparse.issparse(operator) or operator.shape[0] == 1:
        return operator
    wrapper = scipy.sparse.linalg.aslinearoperator(operator)
    wrapper.matvec = operator.__matmul__
    return wrapper


def inverse(operator: Any, failure: Callable[[], Exception], solver: Any, helper: Any, rtol: float) -> Inverse:
    """The user's solver and preconditioner are tried first, and then surer ways."""
    solvers = scipy.sparse.linalg
    is_matrix, rtol = scipy.sparse.issparse(operator), max(min(rtol, _TOLERANCE), 1e-13)

    @functools.cache
    def factors() -> Any:
        matrix = operator if is_matrix else operator @ np.eye(operator.shape[0], dtype=operator.dtype)
        return solvers.splu(scipy.sparse.csc_array(matrix, copy=True))  # which it sorts

    def iterated(own: Any, flips: bool, t: np.ndarray) -> Any:
        return solver(as_operator(own), t, rtol=rtol, M=as_operator(adjoint_of(helper) if flips else helper))[0]

    def ways(own: Any, mode: str) -> Iterator[Map]:
        if solver is not None:
            for flips in (mode == "H", False) if helper is not None and solver is not solvers.qmr else ():
                yield functools.partial(iterated, own, flips)
            yield lambda t: solver(as_operator(own), t, rtol=rtol)[0]
        if not is_matrix:
            yield lambda t: solvers.lgmres(own, t, rtol=rtol, maxiter=200)[0]
        if is_matrix or operator.shape[0] <= _LARGEST_DENSE:
            yield lambda t: factors().solve(t, mode)

    def in_mode(mode: str) -> Map:
        own = operator if mode == "N" else adjoint_of(operator)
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
            raise failure()

        return solve

    return in_mode("N"), in_mode("H")


class _Factors:
    """Of a copy, since a pullback may outlive a change to the matrix."""

    def __init__(self, matrix: Any, dtype: np.dtype) -> None:
        self.matrix, self.factors = matrix.astype(dtype), None
        with contextlib.suppress(RuntimeError, ValueError):  # for which `spsolve` has its own warning or error
            self.factors = scipy.sparse.linalg.splu(self.matrix.tocsc())

    def are_of(self, matrix: Any, dtype: np.dtype) -> bool:
        own, parts = self.matrix, ("data", "indices", "indptr")
        is_alike = (own.format, own.shape, own.dtype) == (matrix.format, matrix.shape, dtype)
        return is_alike and all(np.array_equal(getattr(own, name), getattr(matrix, name)) for name in parts)

    def solve(self, mode: str, right: np.ndarray) -> Any:
        return self.factors.solve(right, mode) if self.factors else scipy.sparse.linalg.spsolve(self.matrix, right)


_in_use: weakref.WeakValueDictionary[int, _Factors] = weakref.WeakValueDictionary()  # by the matrix's identity


def sort_in_place(matrix: Any) -> None:
    """As `spsolve` does. One that the call has built on its own arrays has only read-only views of them."""
    if matrix.format in ("csr", "csc") and not matrix.has_canonical_format:
        if not matrix.data.flags.writeable:
            message = "`spsolve` would sort the arrays that this matrix was built on, which compiled code is using"
            raise DifferentiationError("foreign-write", message, None, "build it with `copy=True`")
        matrix.sum_duplicates()


def factorized(matrix: Any, dtype: np.dtype) -> Inverse:
    """The turns of a loop share the factors of one matrix."""
    key, matrix = id(matrix), matrix if matrix.format in ("csr", "csc") else matrix.tocsc()
    sort_in_place(matrix)
    if (found := _in_use.get(key)) is None or not found.are_of(matrix, dtype):
        found = _in_use[key] = _Factors(matrix, dtype)
    return functools.partial(found.solve, "N"), functools.partial(found.solve, "H")
