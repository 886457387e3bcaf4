"""A sparse matrix times a dense array."""

from typing import Any

import numpy as np
from scipy import sparse

from tangential._declarations import transpose
from tangential._intrinsics import (
    Array,
    at,
    call_python,
    constant_object,
    implements_member,
    is_known,
    order_of_derivatives,
    put,
    recipe_of,
    refuse,
)
from tangential._library.numpy.matrices import detached, with_derivative_of

_MALFORMED = "an index of this sparse matrix is out of range"


def is_matrix(value: Any) -> bool:
    return isinstance(value, (sparse.spmatrix, sparse.sparray))


def dense_operand(other: Array) -> Array:
    if is_matrix(other) or np.ndim(other) not in (1, 2):
        refuse("a sparse matrix multiplies only a dense vector or matrix here", "write `scale * (matrix @ x)`")
    return np.asarray(other)


def dtype_of(matrix: Any) -> Any:
    """That of a matrix made during the call is not a constant, but that of an array which it returns is."""
    return matrix.dtype if is_known(matrix.dtype) else matrix.diagonal().dtype


def _times(matrix: Any, other: Array, flipped: bool) -> Array:
    x = dense_operand(other)
    if len(matrix.shape) != 2:
        refuse("a sparse array must have rank 2 here", "convert it with `.toarray()`")
    rows, columns = matrix.shape[::-1] if flipped else matrix.shape
    if len(x) != columns:
        raise ValueError("matmul: dimension mismatch")
    x = np.asarray(x, np.result_type(dtype_of(matrix), x))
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


def keeps_order(function: Any) -> Any:
    """Marks what runs in Python, and leaves the entries of its matrices as they are."""
    function.keeps_order = True
    return function


@keeps_order
def _multiplied(matrix: Any, x: Array, flipped: bool) -> Array:
    return np.atleast_1d((matrix.T if flipped else matrix) @ x)  # a `coo_array` of one row gives a number


def _by_scipy(matrix: Any, x: Array, flipped: bool) -> Array:
    like = np.empty((matrix.shape[1 if flipped else 0], *x.shape[1:]), x.dtype)
    return call_python(_multiplied, matrix, x, flipped, like=like, pure=False, repeats=True)


@transpose(of=_by_scipy, wrt="x")
def _by_scipy_transposed(matrix: Any, flipped: bool, t: Array) -> Array:
    return np.conj(_by_scipy(matrix, np.conj(t), not flipped))


def product(matrix: Any, x: Array, flipped: bool) -> Array:
    """With a vector, and with the derivative of the entries. Its value may have lost digits that SciPy's has."""
    recipe = recipe_of(matrix)
    return _times(matrix, x, flipped) if recipe is None else recipe(x, flipped)


def _exactly(matrix: Any, other: Array, flipped: bool) -> Array:
    if recipe_of(matrix) is None:
        return _times(matrix, other, flipped)
    x = dense_operand(other)
    value = _times(constant_object(matrix), x, flipped)
    # A first derivative in the vector needs only SciPy's matrix, in which large terms have already cancelled.
    is_first = order_of_derivatives() == 1
    x, formula = np.asarray(detached(x) if is_first else x, value.dtype), np.empty_like(value)
    if x.ndim == 1:
        formula[:] = product(matrix, x, flipped)
    else:
        for column in range(x.shape[1]):
            formula[:, column] = product(matrix, x[:, column], flipped)
    return with_derivative_of(formula + value if is_first else formula, value)


def times(matrix: Any, other: Array) -> Array:
    return _exactly(matrix, other, False)


def reflected_times(matrix: Any, other: Array) -> Array:
    return _exactly(matrix, dense_operand(other).T, True).T


for _base in (sparse.spmatrix, sparse.sparray):
    implements_member(_base, "__matmul__", "dot")(times)
    implements_member(_base, "__rmatmul__")(reflected_times)
implements_member(sparse.spmatrix, "__mul__")(times)
