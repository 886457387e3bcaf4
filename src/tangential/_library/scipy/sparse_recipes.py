"""For each way to make a sparse matrix, the product of that matrix or its transpose with a vector.

A maker takes the matrix, as a constant, and then the arguments that made it. It gives None for a form that it does not
know. It copies the arrays that it keeps, since they may be written before the product is taken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tangential._intrinsics import Array, at, is_known, makes_recipe, put
from tangential._library.scipy.sparse import is_matrix, product

Recipe = Callable[[Array, bool], Array]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex, np.number))


def _of_entries(matrix: Any, rows: Array, columns: Array, numbers: Array) -> Recipe:
    """SciPy has checked the indices."""
    shape, rows, columns = matrix.shape, np.array(rows, np.int64), np.array(columns, np.int64)

    def multiply(x: Array, flipped: bool) -> Array:
        targets, sources = (columns, rows) if flipped else (rows, columns)
        result = np.zeros(shape[1 if flipped else 0], np.result_type(numbers, x))
        for entry in range(len(targets)):
            target = int(at(targets, entry))
            put(result, at(result, target) + at(numbers, entry) * at(x, int(at(sources, entry))), target)
        return result

    return multiply


@makes_recipe(
    sparse.coo_array, sparse.csr_array, sparse.csc_array, sparse.coo_matrix, sparse.csr_matrix, sparse.csc_matrix
)
def constructed(matrix: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Recipe | None:
    if is_matrix(arg1):
        return converted(matrix, arg1) if dtype is None else None
    if isinstance(arg1, np.ndarray) and arg1.ndim == 2:
        dense = np.array(arg1, dtype)
        return lambda x, flipped: x @ dense if flipped else dense @ x
    if isinstance(arg1, tuple) and len(arg1) == 2 and not _is_number(arg1[0]):
        return _of_entries(matrix, arg1[1][0], arg1[1][1], np.array(arg1[0], dtype))
    # A matrix on compressed arrays shares them, and a solver may sort them in place.
    return None


@makes_recipe(sparse.diags, sparse.diags_array)
def banded(
    matrix: Any, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Recipe | None:
    pairs = [(diagonals, offsets)] if _is_number(offsets) else zip(diagonals, offsets)
    bands, extents = [(np.array(band, dtype, ndmin=1), int(offset)) for band, offset in pairs], matrix.shape

    def multiply(x: Array, flipped: bool) -> Array:
        result = np.zeros(extents[1 if flipped else 0], np.result_type(bands[0][0], x))
        for band, offset in bands:
            row, column = max(0, -offset), max(0, offset)
            target, source = (column, row) if flipped else (row, column)
            length = min(extents[0] - row, extents[1] - column)
            result[target : target + length] += band[:length] * x[source : source + length]
        return result

    return multiply


@makes_recipe("tocsr", "tocsc", "tocoo", "todia", "asformat", "copy")
def converted(_: Any, source: Any, *__: Any, **___: Any) -> Recipe:
    return lambda x, flipped: product(source, x, flipped)


@makes_recipe("transpose")
def transposed(_: Any, source: Any) -> Recipe:
    return lambda x, flipped: product(source, x, not flipped)


@makes_recipe("add")
def added(_: Any, left: Any, right: Any) -> Recipe | None:
    if not (is_matrix(left) and is_matrix(right)):
        return None
    return lambda x, flipped: product(left, x, flipped) + product(right, x, flipped)


@makes_recipe("sub")
def subtracted(_: Any, left: Any, right: Any) -> Recipe | None:
    if not (is_matrix(left) and is_matrix(right)):
        return None
    return lambda x, flipped: product(left, x, flipped) - product(right, x, flipped)


@makes_recipe("neg")
def negated(_: Any, source: Any) -> Recipe:
    return lambda x, flipped: -product(source, x, flipped)


@makes_recipe("truediv")
def divided(_: Any, source: Any, divisor: Any) -> Recipe | None:
    return (lambda x, flipped: product(source, x, flipped) / divisor) if _is_number(divisor) else None


@makes_recipe("mul")
def scaled(matrix: Any, left: Any, right: Any) -> Recipe | None:
    if _is_number(left) or _is_number(right):
        factor, source = (left, right) if _is_number(left) else (right, left)
        return lambda x, flipped: factor * product(source, x, flipped)
    are_matrices = isinstance(left, sparse.spmatrix) and isinstance(right, sparse.spmatrix)
    return composed(matrix, left, right) if are_matrices else None


@makes_recipe("matmul", "dot")
def composed(_: Any, left: Any, right: Any) -> Recipe | None:
    def multiply(x: Array, flipped: bool) -> Array:
        first, second = (left, right) if flipped else (right, left)
        return product(second, product(first, x, flipped), flipped)

    return multiply if is_matrix(left) and is_matrix(right) else None


@makes_recipe("getitem")
def selected(_: Any, source: Any, index: Any) -> Recipe | None:
    """Whole rows and columns: by slices, by one vector of indices, or by `np.ix_`."""
    parts = index if isinstance(index, tuple) else (index, slice(None))
    if len(parts) != 2:
        return None
    ranks = tuple([-1 if isinstance(part, slice) else np.ndim(part) for part in parts])
    if ranks not in ((-1, -1), (-1, 1), (1, -1), (2, 2)):
        return None
    shape = source.shape
    rows, columns = (np.arange(extent)[part,] for extent, part in zip(shape, parts))
    if ranks == (2, 2) and not (
        is_known(rows.shape[1]) and is_known(len(columns)) and rows.shape[1] == len(columns) == 1
    ):
        return None

    def multiply(x: Array, flipped: bool) -> Array:
        targets, sources = (columns.ravel(), rows.ravel()) if flipped else (rows.ravel(), columns.ravel())
        whole = np.zeros(shape[0 if flipped else 1], x.dtype)
        np.add.at(whole, sources, x)
        return product(source, whole, flipped)[targets]

    return multiply
