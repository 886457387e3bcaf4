"""The kernels under `scipy.sparse`, and its direct solver. The rest of that package is Python."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy

from tangential._general.formulas.elementary import ranges, summed
from tangential._general.leaves.following import constant, doubt_zeros, follows, lost, mapped, with_hooks, writes

_KERNELS = "scipy.sparse._sparsetools"


def _entries(pointers: Any, indices: Any, data: Any) -> tuple[Any, Any, Any]:
    """The rows, columns and values of a matrix that is compressed by rows."""
    rows = np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))
    return rows, indices[: len(rows)].astype(np.intp), data[: len(rows)]


def _keyed(width: int, pointers: Any, indices: Any, data: Any) -> tuple[Any, Any]:
    """One integer for each entry's place, and its value."""
    rows, columns, values = _entries(pointers, indices, data)
    return rows * int(width) + columns, values


def _looked_up(wanted: Any, keys: Any, terms: Any) -> Any:
    """The sum of the terms with each of the wanted keys."""
    known, places = np.unique(np.concatenate([wanted, keys]), return_inverse=True)
    return summed(places[len(wanted) :], terms, len(known))[places[: len(wanted)]]


def _stored(width: int, matrix: Any, keys: Any, terms: Any) -> tuple[Any, Any]:
    """For a result that holds the sums of the terms, but for those that are zero."""
    wanted, target = _keyed(width, *matrix)
    doubt_zeros(terms[~np.isin(keys, wanted)])
    return target, _looked_up(wanted, keys, terms)


@writes(f"{_KERNELS}: csr_sum_duplicates csr_eliminate_zeros")
def tidy(after: Any, height: int, width: int, *matrix: Any) -> Any:
    return _stored(width, after[-3:], *_keyed(width, *matrix))


def _elementwise(name: str, operation: Any) -> None:
    @writes(f"{_KERNELS}: csr_{name}_csr csc_{name}_csc")
    def combine(after: Any, height: int, width: int, *matrices: Any) -> Any:
        span = max(height, width)  # either may count the indices
        left, right = _keyed(span, *matrices[:3]), _keyed(span, *matrices[3:6])
        keys = np.intersect1d(left[0], right[0]) if name == "elmul" else np.union1d(left[0], right[0])
        return _stored(span, after[-3:], keys, operation(_looked_up(keys, *left), _looked_up(keys, *right)))


for _pair in {"plus": np.add, "minus": np.subtract, "elmul": np.multiply, "eldiv": np.divide}.items():
    _elementwise(*_pair)


@writes(f"{_KERNELS}: csr_matmat csc_matmat")
def product(after: Any, height: int, width: int, *matrices: Any) -> Any:
    span, (rows, middles, left) = max(height, width), _entries(*matrices[:3])
    pointers, columns, right = matrices[3:6]
    firsts, seconds = ranges(pointers[middles], np.diff(pointers)[middles])
    return _stored(span, after[-3:], rows[firsts] * int(span) + columns[seconds], left[firsts] * right[seconds])


def _multiplied(after: Any, count: int, rows: Any, columns: Any, values: Any, x: Any, y: Any) -> Any:
    terms = values[:, None] * x.reshape(-1, count)[columns]
    return after[-1], y + summed(rows, terms, y.size // count).reshape(y.shape)


@writes(f"{_KERNELS}: csr_matvec csr_matvecs")
def rows_by_vectors(after: Any, height: int, width: int, *rest: Any) -> Any:
    return _multiplied(after, rest[0] if len(rest) > 5 else 1, *_entries(*rest[-5:-2]), *rest[-2:])


@writes(f"{_KERNELS}: csc_matvec csc_matvecs")
def columns_by_vectors(after: Any, height: int, width: int, *rest: Any) -> Any:
    columns, rows, values = _entries(*rest[-5:-2])
    return _multiplied(after, rest[0] if len(rest) > 5 else 1, rows, columns, values, *rest[-2:])


@writes(f"{_KERNELS}: coo_matvec coo_matmat_dense")
def entries_by_vectors(after: Any, size: int, *rest: Any) -> Any:
    return _multiplied(after, rest[0] if len(rest) > 5 else 1, *rest[-5:])


def _on_diagonals(height: int, width: int, count: int, length: int, offsets: Any, diagonals: Any) -> Any:
    columns = np.broadcast_to(np.arange(length), (count, length))
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < height) & (columns < width)
    return rows[inside], columns[inside], diagonals.reshape(count, length)[inside]


@writes(f"{_KERNELS}: dia_matvec dia_matvecs")
def diagonals_by_vectors(after: Any, *given: Any) -> Any:
    return _multiplied(after, given[6] if len(given) > 8 else 1, *_on_diagonals(*given[:6]), *given[-2:])


@writes(f"{_KERNELS}: dia_tocsr")
def diagonals_to_rows(after: Any, *given: Any) -> Any:
    rows, columns, values = _on_diagonals(*given[:6])
    return _stored(given[1], after[:-4:-1], rows * int(given[1]) + columns, values)


@writes(f"{_KERNELS}: csr_todense")
def rows_to_dense(after: Any, height: int, width: int, pointers: Any, indices: Any, data: Any, out: Any) -> Any:
    return after[-1], out + summed(*_keyed(width, pointers, indices, data), out.size).reshape(out.shape)


@writes(f"{_KERNELS}: coo_todense")
def entries_to_dense(after: Any, height: int, width: int, size: int, *rest: Any) -> Any:
    rows, columns, values, out, is_fortran = rest
    places = np.ravel_multi_index((rows, columns), (height, width), order="F" if is_fortran else "C")
    return after[-2], out + summed(places, values, out.size)


@writes(f"{_KERNELS}: csr_diagonal")
def diagonal(after: Any, offset: int, height: int, width: int, *rest: Any) -> Any:
    rows = np.arange(len(rest[-1])) + max(-offset, 0)
    return after[-1], _looked_up(rows * (int(width) + 1) + offset, *_keyed(width, *rest[:3]))


@writes(f"{_KERNELS}: csr_sample_values")
def sample(after: Any, height: int, width: int, *rest: Any) -> Any:
    rows, columns = (np.ravel(each).astype(np.intp) for each in rest[4:6])
    return after[-1], _looked_up(rows % height * width + columns % width, *_keyed(width, *rest[:3]))


@follows("scipy.sparse.linalg: spsolve")
def solve(x: Any, /, A: Any, b: Any, *_: Any, **__: Any) -> Any:
    matrix = scipy.sparse.csc_array(A)
    right = b.toarray() if scipy.sparse.issparse(b) else np.asarray(b)
    values, indices, pointers = constant(matrix.data).astype(np.result_type(x, float)), matrix.indices, matrix.indptr
    fixed = scipy.sparse.csc_array((values, indices.copy(), pointers.copy()), matrix.shape)
    factors = functools.cache(lambda: scipy.sparse.linalg.splu(fixed))
    if not isinstance(x, np.ndarray):
        return lost("`spsolve` with a sparse result", A, b)
    residual = right.reshape(x.shape) - matrix @ x
    return mapped(lambda t: factors().solve(t), lambda t: factors().solve(t, "H"), residual)


@with_hooks
def solved_by_factors(x: Any, factors: Any, matrix: Any, right: Any, mode: str) -> Any:
    """`matrix` is None if it was factorized before the run."""
    if mode == "T" and np.iscomplexobj(x):
        return lost("a transposed complex solve", matrix, right)
    residual = right if matrix is None else right - (matrix if mode == "N" else matrix.conj().T) @ x
    adjoint = "H" if mode == "N" else "N"
    return mapped(lambda t: factors.solve(t, mode), lambda t: factors.solve(t, adjoint), residual + 0 * x)


@writes("scipy.sparse._csparsetools: lil_flatten_to_array")
def flattened_rows(after: Any, rows: Any, out: Any) -> Any:
    return after[-1], np.array([item for row in rows for item in row])


@follows("scipy.linalg._flapack: dgbsv zgbsv")
def solve_banded(result: Any, below: int, above: int, bands: Any, b: Any, /, **_: Any) -> Any:
    matrix = scipy.sparse.dia_array((bands[below:], np.arange(above, -below - 1, -1)), (len(b), len(b)))
    return lost("a banded factorization", bands), 0.0, solve(result[2], matrix, b), 0.0
