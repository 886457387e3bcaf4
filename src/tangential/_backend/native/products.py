"""`matmul`. This is translated once for each float type, which `real`, `SHIFT` and the BLAS routines stand for.

A matrix is the address of three words: its first element's address, and its row and column strides in elements.
"""

import math
from typing import Any

from tangential._backend.native.buffers import allocate, release
from tangential._backend.native.words import Word, c, inline, invoke, short_range, stack, vector_range, word

real: Any = None
SHIFT: Any = None
GEMM: Any = None
GEMV: Any = None
LANES: Any = None  # of a vector in the tiles of `tiles.py`, or 0 if this processor has none
TILE_1: Any = None
TILE_2: Any = None
TILE_3: Any = None

SMALL = 32  # multiplications, below which calling BLAS costs more than it saves
MOST_ROWS, LARGEST_BY_VECTOR = 256, 2**11  # of a matrix whose product with a vector is sooner made here
LARGEST_OUTER = 2**16  # beyond which BLAS may use threads
NARROW, LARGEST_IN_TILES = 64, 2**22  # for two of the three extents, and for their product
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
    if work <= LARGEST_BY_VECTOR and depth > 0 and min(rows, columns) == 1:
        column, matrix, vector = target, left, right
        if columns > 1:
            column, matrix = _transpose(target, stack(3)), _transpose(right, stack(3))
            vector = _transpose(left, stack(3))
        if _by_vector(column, matrix, vector, rows * columns, depth, linear, overwrites):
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
    factors, step, terms = word[left, 0], word[left, 1], word[right, 0]
    if linear and not (_is_finite_vector(factors, step, rows) and _is_finite_vector(terms, 1, columns)):
        return 0
    for row in range(rows):
        sums, factor = _row(target, row), real[factors, row * step]
        if overwrites:
            for column in short_range(columns):
                real[sums, column] = factor * real[terms, column]
        else:
            for column in short_range(columns):
                real[sums, column] += factor * real[terms, column]
    return 1


@inline
def _by_vector(
    target: Word, matrix: Word, vector: Word, rows: Word, depth: Word, linear: Word, overwrites: Word
) -> Word:
    """A small matrix times a column. Gives up as `_by_blas` does."""
    if rows > MOST_ROWS or word[target, 1] != 1 or word[vector, 1] != 1:
        return 0
    result, sums = word[target, 0], word[target, 0] if overwrites else stack(MOST_ROWS)
    if word[matrix, 2] == 1:
        _along_rows(sums, word[matrix, 0], word[matrix, 1] << SHIFT, word[vector, 0], rows, depth)
    elif word[matrix, 1] == 1:
        _along_columns(sums, word[matrix, 0], word[matrix, 2] << SHIFT, word[vector, 0], rows, depth)
    else:
        return 0
    if linear and not _is_finite_vector(sums, 1, rows):
        return 0
    if not overwrites:
        for row in short_range(rows):
            real[result, row] += real[sums, row]
    return 1


def _along_rows(sums: Word, start: Word, gap: Word, factors: Word, rows: Word, depth: Word) -> None:
    """Four rows at a time, so that four sums are under way. The last row stands in for any that are missing."""
    last = rows - 1
    for block in range((rows + 3) >> 2):
        at = 4 * block
        second_at, third_at, fourth_at = min(at + 1, last), min(at + 2, last), min(at + 3, last)
        first, second = start + at * gap, start + second_at * gap
        third, fourth = start + third_at * gap, start + fourth_at * gap
        a, b, d, e = 0.0, 0.0, 0.0, 0.0
        for inner in short_range(depth):
            factor = real[factors, inner]
            a, b = a + real[first, inner] * factor, b + real[second, inner] * factor
            d, e = d + real[third, inner] * factor, e + real[fourth, inner] * factor
        real[sums, at], real[sums, second_at], real[sums, third_at], real[sums, fourth_at] = a, b, d, e


def _along_columns(sums: Word, start: Word, gap: Word, factors: Word, rows: Word, depth: Word) -> None:
    for row in short_range(rows):
        real[sums, row] = 0.0
    for block in range(depth >> 2):
        at = 4 * block
        first, second = start + at * gap, start + (at + 1) * gap
        third, fourth = second + gap, second + 2 * gap
        a, b, d, e = real[factors, at], real[factors, at + 1], real[factors, at + 2], real[factors, at + 3]
        for row in short_range(rows):
            half = a * real[first, row] + b * real[second, row]
            real[sums, row] += half + (d * real[third, row] + e * real[fourth, row])
    for rest in range(depth & 3):
        first, a = start + (depth - 1 - rest) * gap, real[factors, depth - 1 - rest]
        for row in short_range(rows):
            real[sums, row] += a * real[first, row]


@inline
def _is_finite_vector(start: Word, step: Word, count: Word) -> Word:
    total = 0.0
    if step == 1:
        for at in short_range(count):
            total += real[start, at]
    else:
        for at in range(count):
            total += real[start, at * step]
    return total < INFINITY and total > -INFINITY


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
    if _suits_tiles(rows, columns, depth):
        _in_tiles(run, product, left, right, rows, columns, depth, not scratch and not overwrites)
    else:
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
def _suits_tiles(rows: Word, columns: Word, depth: Word) -> Word:
    is_narrow = (rows <= NARROW) + (columns <= NARROW) + (depth <= NARROW) >= 2
    return LANES and is_narrow and min(rows, columns) > 1 and rows * columns * depth <= LARGEST_IN_TILES


def _in_tiles(
    run: Word, target: Word, left: Word, right: Word, rows: Word, columns: Word, depth: Word, adds: Word
) -> None:
    if word[target, 2] != 1:
        target, left, right = _transpose(target, stack(3)), _transpose(right, stack(3)), _transpose(left, stack(3))
        rows, columns = columns, rows
    copy = 0
    if word[right, 2] != 1:
        original, right = right, stack(3)
        copy = _new_matrix(run, right, depth, columns, 1)
        _add(right, original, depth, columns)
    gap, down, across, step = word[target, 1], word[left, 1], word[left, 2], word[right, 1]
    column = 0
    while column < columns:
        count = columns - column
        count = 2 * LANES if count > 3 * LANES and count <= 4 * LANES else min(count, 3 * LANES)
        tile = TILE_3 if count > 2 * LANES else TILE_2 if count > LANES else TILE_1
        row, terms = 0, word[right, 0] + (column << SHIFT)
        while row < rows:
            sums = _row(target, row) + (column << SHIFT)
            row += invoke(tile, sums, gap, _row(left, row), down, across, terms, step, rows - row, count, depth, adds)
        column += count
    release(run, copy)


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
