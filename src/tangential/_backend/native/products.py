"""`matmul`. This is translated once for each float type, which `real`, `SHIFT` and the BLAS routines stand for.

A matrix is the address of three words: its first element's address, and its row and column strides in elements.
"""

import math
from typing import Any

from tangential._backend.native.buffers import allocate, release
from tangential._backend.native.words import Word, c, inline, invoke, stack, vector_range, word

real: Any = None
SHIFT: Any = None
GEMM: Any = None
GEMV: Any = None

SMALL = 32  # multiplications, below which calling BLAS costs more than it saves
LARGEST_OUTER = 2**16  # beyond which BLAS may use threads
LARGEST_BLAS_INT = 2**31 - 1
INFINITY = math.inf


def matmul(run: Word, matrices: Word, rows: Word, columns: Word, depth: Word, linear: Word, overwrites: Word) -> None:
    if rows <= 0 or columns <= 0:
        return
    target, left, right = matrices, matrices + 24, matrices + 48
    work = min(rows * columns, LARGEST_BLAS_INT) * min(max(depth, 0), LARGEST_BLAS_INT)
    run.fuel -= min(work >> 3, LARGEST_BLAS_INT)
    if depth == 1 and work <= LARGEST_OUTER and _outer(target, left, right, rows, columns, linear, overwrites):
        return
    suits_blas = work > SMALL and max(rows, max(columns, depth)) <= LARGEST_BLAS_INT
    if suits_blas and _by_blas(run, matrices, rows, columns, depth, linear, overwrites):
        return
    if overwrites:
        c.memset(word[target, 0], 0, rows * columns << SHIFT)
    if depth > 0:
        _loop(target, left, right, rows, columns, depth, linear)


def _outer(target: Word, left: Word, right: Word, rows: Word, columns: Word, linear: Word, overwrites: Word) -> Word:
    """A column times a row, for which BLAS would first pack both and clear the target. Gives up as `_by_blas` does."""
    if word[target, 2] != 1 or word[right, 2] != 1:
        return 0
    if linear and not (_is_finite(left, rows, 1) and _is_finite(right, 1, columns)):
        return 0
    terms = word[right, 0]
    for row in range(rows):
        sums, factor = _row(target, row), real[_row(left, row), 0]
        if overwrites:
            for column in vector_range(columns):
                real[sums, column] = factor * real[terms, column]
        else:
            for column in vector_range(columns):
                real[sums, column] += factor * real[terms, column]
    return 1


def _by_blas(run: Word, matrices: Word, rows: Word, columns: Word, depth: Word, linear: Word, overwrites: Word) -> Word:
    """Gives up if the product is linear and may hold zero times infinity."""
    target, left, right = matrices, _copy_of(matrices + 24, stack(3)), _copy_of(matrices + 48, stack(3))
    # A product that is added to its target cannot be taken back, so it is made apart or its factors are looked at.
    look_after = linear and (overwrites or rows * columns < (rows + columns) * depth)
    if linear and not look_after and not (_is_finite(left, rows, depth) and _is_finite(right, depth, columns)):
        return 0
    left_copy = _make_dense(run, left, rows, depth)
    right_copy = _make_dense(run, right, depth, columns)
    product, scratch = target, 0
    is_dense = _leading(target, rows, columns, 0) or _leading(target, rows, columns, 1)
    if not is_dense or (look_after and not overwrites):
        product = stack(3)
        scratch = _new_matrix(run, product, rows, columns, 0)
    _blas(product, left, right, rows, columns, depth, not scratch and not overwrites)
    # What is not finite in a factor spoils a whole row or column of the product.
    is_right = not look_after or (_is_finite(product, 1, columns) and _is_finite(product, rows, 1))
    if scratch and is_right:
        _add(target, product, rows, columns)
    release(run, scratch)
    release(run, left_copy)
    release(run, right_copy)
    return is_right


@inline
def _copy_of(matrix: Word, copy: Word) -> Word:
    word[copy, 0], word[copy, 1], word[copy, 2] = word[matrix, 0], word[matrix, 1], word[matrix, 2]
    return copy


@inline
def _row(matrix: Word, row: Word) -> Word:
    return word[matrix, 0] + (row * word[matrix, 1] << SHIFT)


def _loop(target: Word, left: Word, right: Word, rows: Word, columns: Word, depth: Word, guarded: Word) -> None:
    target_step, left_step, down, across = word[target, 2], word[left, 2], word[right, 1], word[right, 2]
    start = word[right, 0]
    for row in range(rows):
        sums, factors = _row(target, row), _row(left, row)
        for column in range(columns):
            total = 0.0
            for inner in range(depth):
                total += real[factors, inner * left_step] * real[start, inner * down + column * across]
            if guarded and total != total:
                total = 0.0
                for inner in range(depth):
                    a, b = real[factors, inner * left_step], real[start, inner * down + column * across]
                    if a != 0.0 and b != 0.0:
                        total += a * b
            real[sums, column * target_step] += total


def _is_finite(matrix: Word, rows: Word, columns: Word) -> Word:
    """It may also deny this of a matrix whose sum overflows."""
    down, across = word[matrix, 1], word[matrix, 2]
    if columns == 1 or (down == 1 and rows > 1):
        rows, columns, down, across = columns, rows, across, down
    if down == columns * across:
        rows, columns = 1, rows * columns
    total = 0.0
    for row in range(rows):
        start = word[matrix, 0] + (row * down << SHIFT)
        for column in vector_range(columns):
            total += real[start, column * across]
    return total < INFINITY and total > -INFINITY


def _add(target: Word, source: Word, rows: Word, columns: Word) -> None:
    target_step, source_step = word[target, 2], word[source, 2]
    for row in range(rows):
        sums, terms = _row(target, row), _row(source, row)
        for column in vector_range(columns):
            real[sums, column * target_step] += real[terms, column * source_step]


def _new_matrix(run: Word, matrix: Word, rows: Word, columns: Word, zeroed: Word) -> Word:
    buffer = allocate(run, rows * columns, SHIFT, zeroed, 0)
    word[matrix, 0], word[matrix, 1], word[matrix, 2] = buffer.data, columns, 1
    return buffer


def _make_dense(run: Word, matrix: Word, rows: Word, columns: Word) -> Word:
    """If BLAS cannot take the matrix, point it at a copy. Returns the copy's buffer, or null."""
    if _leading(matrix, rows, columns, 0) or _leading(matrix, rows, columns, 1):
        return 0
    original = _copy_of(matrix, stack(3))
    buffer = _new_matrix(run, matrix, rows, columns, 1)
    _add(matrix, original, rows, columns)
    return buffer


@inline
def _leading(matrix: Word, rows: Word, columns: Word, transposed: Word) -> Word:
    """The leading dimension of the matrix, or of its transpose, in Fortran order. Zero if it is not in that order."""
    down, across = word[matrix, 1], word[matrix, 2]
    if transposed:
        rows, columns, down, across = columns, rows, across, down
    if rows > 1 and down != 1:
        return 0
    if columns == 1:
        return rows
    return across if across >= rows and across <= LARGEST_BLAS_INT else 0


@inline
def _transpose(matrix: Word, result: Word) -> Word:
    word[result, 0], word[result, 1], word[result, 2] = word[matrix, 0], word[matrix, 2], word[matrix, 1]
    return result


def _blas(target: Word, left: Word, right: Word, rows: Word, columns: Word, depth: Word, adds: Word) -> None:
    if columns > 1 and (rows == 1 or not _leading(target, rows, columns, 0)):
        target, left, right = _transpose(target, stack(3)), _transpose(right, stack(3)), _transpose(left, stack(3))
        rows, columns = columns, rows
    # Fortran takes everything by address. On a little-endian machine, these serve for either width of integer.
    m, n, k, lda, ldb, ldc, one = stack(1), stack(1), stack(1), stack(1), stack(1), stack(1), stack(1)
    word[m, 0], word[n, 0], word[k, 0], real[one, 0] = rows, columns, depth, 1.0
    kept = stack(1)
    real[kept, 0] = 1.0 if adds else 0.0
    a, b, result = word[left, 0], word[right, 0], word[target, 0]
    flip_left = not _leading(left, rows, depth, 0)
    word[lda, 0] = _leading(left, rows, depth, flip_left)
    left_letter = "T" if flip_left else "N"
    if columns == 1:
        word[ldb, 0] = word[right, 1] if depth > 1 else 1
        word[ldc, 0] = word[target, 1] if rows > 1 else 1
        if flip_left:
            m, k = k, m
        invoke(GEMV, left_letter, m, k, one, a, lda, b, ldb, kept, result, ldc, 1)
    else:
        flip_right = not _leading(right, depth, columns, 0)
        word[ldb, 0] = _leading(right, depth, columns, flip_right)
        word[ldc, 0] = _leading(target, rows, columns, 0)
        invoke(GEMM, left_letter, "T" if flip_right else "N", m, n, k, one, a, lda, b, ldb, kept, result, ldc, 1, 1)
