"""A constant sparse matrix, times a dense array or solved for one."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from tangential._declarations import transpose
from tangential._intrinsics import Array, at, call_python, implements, implements_member, is_known, put, refuse
from tangential._library.numpy.matrices import inexact

_MALFORMED = "an index of this sparse matrix is out of range"


def _dense(other: Array) -> Array:
    if isinstance(other, (sparse.spmatrix, sparse.sparray)) or np.ndim(other) not in (1, 2):
        refuse("a sparse matrix multiplies only a dense vector or matrix here", "write `scale * (matrix @ x)`")
    return np.asarray(other)


def _dtype(matrix: Any) -> Any:
    """That of a matrix made during the call is not a constant, but that of an array which it returns is."""
    return matrix.dtype if is_known(matrix.dtype) else matrix.diagonal().dtype


def _times(matrix: Any, other: Array, flipped: bool) -> Array:
    x = _dense(other)
    if len(matrix.shape) != 2:
        refuse("a sparse array must have rank 2 here", "convert it with `.toarray()`")
    rows, columns = matrix.shape[::-1] if flipped else matrix.shape
    if len(x) != columns:
        raise ValueError("matmul: dimension mismatch")
    x = np.asarray(x, np.result_type(_dtype(matrix), x))
    if not is_known(matrix.format) or matrix.format not in ("csr", "csc"):
        return _by_scipy(matrix, x, flipped)
    result = np.zeros((rows, *x.shape[1:]), x.dtype)
    by_rows = (matrix.format == "csr") != flipped
    starts, indices, data = matrix.indptr, matrix.indices, matrix.data
    # SciPy does not check the indices, but here a bad one raises.
    if len(starts) != 1 + (rows if by_rows else columns):
        raise IndexError(_MALFORMED)
    for line in range(len(starts) - 1):
        first, stop, total = int(at(starts, line)), int(at(starts, line + 1)), x.dtype.type(0)
        if first < 0 or stop > min(len(indices), len(data)):
            raise IndexError(_MALFORMED)
        for entry in range(first, stop):
            other_line, number = int(at(indices, entry)), at(data, entry)
            if not 0 <= other_line < (columns if by_rows else rows):
                raise IndexError(_MALFORMED)
            i, j = (line, other_line) if by_rows else (other_line, line)
            if x.ndim == 2:
                result[i] += number * x[j]
            elif by_rows:
                total += number * at(x, j)
            else:
                put(result, at(result, i) + number * at(x, j), i)
        if x.ndim == 1 and by_rows:
            put(result, total, line)
    return result


def _multiplied(matrix: Any, x: Array, flipped: bool) -> Array:
    product = (matrix.T if flipped else matrix) @ x
    return np.atleast_1d(product)  # a `coo_array` of one row gives a number


def _by_scipy(matrix: Any, x: Array, flipped: bool) -> Array:
    like = np.empty((matrix.shape[1 if flipped else 0], *x.shape[1:]), x.dtype)
    return call_python(_multiplied, matrix, x, flipped, like=like, pure=False)


@transpose(of=_by_scipy, wrt="x")
def _by_scipy_transposed(matrix: Any, flipped: bool, t: Array) -> Array:
    return np.conj(_by_scipy(matrix, np.conj(t), not flipped))


def times(matrix: Any, other: Array) -> Array:
    return _times(matrix, other, False)


def reflected_times(matrix: Any, other: Array) -> Array:
    return _times(matrix, _dense(other).T, True).T


for _base in (sparse.spmatrix, sparse.sparray):
    implements_member(_base, "__matmul__", "dot")(times)
    implements_member(_base, "__rmatmul__")(reflected_times)
implements_member(sparse.spmatrix, "__mul__")(times)


@implements(spsolve)
def sparse_solve(A: Any, b: Array) -> Array:
    b = inexact(_dense(b))
    if b.ndim == 2:
        refuse("`spsolve` is differentiable for one vector at a time", "loop over the columns")
    return _solve(A, np.asarray(b, np.result_type(_dtype(A), b)), False)


def _solved(matrix: Any, b: Array, flipped: bool) -> Array:
    return spsolve(matrix.T if flipped else matrix, b)


def _solve(matrix: Any, b: Array, flipped: bool) -> Array:
    return call_python(_solved, matrix, b, flipped, like=b, pure=False)


@transpose(of=_solve, wrt="b")
def _solve_transposed(matrix: Any, flipped: bool, t: Array) -> Array:
    return np.conj(_solve(matrix, np.conj(t), not flipped))
