"""Gaussian elimination, Cholesky's method and substitution, each for one matrix.

Only a large factorization calls LAPACK. Substitution is always native, in blocks that go to BLAS, so that a rule's
differential can reuse the factors and be transposed like any other code.
"""

from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import Array, at, call_python, generate, hidden, put, reduce_axes
from tangential._library.numpy.lapack import LOOPS, factored
from tangential._library.numpy.matrices import adjoint, detached, hermitian, identity, is_tiny, real_dtype, triangle
from tangential._library.numpy.products import conjugated, product

# Up to this size, a call into Python costs more than LAPACK saves.
NATIVE_LIMIT = 32
BLOCK = 16
PANEL = 32  # the columns of a factor that are differentiated together

# For each column: which of the rows below took over as the pivot, the pivot's row, and the multipliers.
Steps = tuple[Any, ...]


def magnitude(x: Any) -> Any:
    """The measure by which LAPACK picks a pivot."""
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)


def eliminated(rows: tuple[Any, ...]) -> Steps:
    """Elimination with partial pivoting on tuples of scalars, with no run-time index."""
    if not rows:
        return ()
    top = rows[0]
    rest: tuple[Any, ...] = ()
    swaps: tuple[Any, ...] = ()
    for row in rows[1:]:
        swap = magnitude(row[0]) > magnitude(top[0])
        top, other = (row, top) if swap else (top, row)
        rest, swaps = (*rest, other), (*swaps, swap)
    multipliers = tuple(row[0] / (top[0] + (top[0] == 0)) for row in rest)
    reduced = tuple(tuple(x - m * y for x, y in zip(row[1:], top[1:])) for m, row in zip(multipliers, rest))
    return ((swaps, top, multipliers), *eliminated(reduced))


def solved_column(steps: Steps, column: tuple[Any, ...]) -> tuple[Any, ...]:
    if not steps:
        return ()
    swaps, top, multipliers = steps[0]
    first = column[0]
    rest: tuple[Any, ...] = ()
    for swap, entry in zip(swaps, column[1:]):
        first, other = (entry, first) if swap else (first, entry)
        rest = (*rest, other)
    tail = solved_column(steps[1:], tuple(entry - m * first for m, entry in zip(multipliers, rest)))
    for coefficient, x in zip(top[1:], tail):
        first = first - coefficient * x
    return (first / top[0], *tail)


def rows_of(a: Array) -> tuple[Any, ...]:
    return tuple(tuple(at(a, i, j) for j in range(a.shape[1])) for i in range(len(a)))


def _size(a: Array) -> int:
    """Unrolled, these nests of loops take seconds to compile for a matrix of eight rows."""
    return len(a) if is_tiny(a) else hidden(len(a))


def substitute(t: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    """Solve with one triangle of `t`, for a vector or a matrix of the same dtype."""
    n, x = _size(t), b.copy()
    if b.ndim == 1:
        for step in range(n):
            i = step if lower else n - 1 - step
            done = slice(0, i) if lower else slice(i + 1, n)
            rest = at(x, i) - reduce_axes("sum", t[i, done] * x[done], (0,))
            put(x, rest if unit else rest / at(t, i, i), i)
        return x
    for block in range(0, n, BLOCK):
        start, stop = (block, min(block + BLOCK, n)) if lower else (max(n - block - BLOCK, 0), n - block)
        if block:
            done = slice(0, start) if lower else slice(stop, n)
            x[start:stop] -= product(t[start:stop, done], x[done])
        for step in range(stop - start):
            i = start + step if lower else stop - 1 - step
            for j in range(start, i) if lower else range(i + 1, stop):
                coefficient = at(t, i, j)
                for k in range(b.shape[1]):
                    put(x, at(x, i, k) - coefficient * at(x, j, k), i, k)
            if not unit:
                pivot = at(t, i, i)
                for k in range(b.shape[1]):
                    put(x, at(x, i, k) / pivot, i, k)
    return x


def solve_triangle(t: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    return substitute(t, b, lower, unit) if is_tiny(t) else _solve_triangle(t, b, lower, unit)


def _solve_triangle(t: Array, b: Array, lower: bool, unit: bool) -> Array:
    return substitute(t, b, lower, unit)


@derivative(of=_solve_triangle, wrt=("t", "b"))
def _solve_triangle_rule(t: Array, b: Array, lower: bool, unit: bool) -> ValueWithDifferential:
    x = _solve_triangle(t, b, lower, unit)
    return ValueWithDifferential(
        x, lambda dt, db: substitute(t, db - product(triangle(dt, lower, unit), x), lower, unit)
    )


def has_zero_pivot(factors: Array) -> bool:
    return bool(reduce_axes("any", generate((len(factors),), bool, lambda i: at(factors, i, i) == 0), (0,)))


def lu(a: Array) -> tuple[Array, Array]:
    """The packed factors of a square matrix, and the row that each row was swapped with."""
    fixed = detached(a)
    if len(a) <= NATIVE_LIMIT:
        factors, pivots = _lu_natively(fixed)
    else:
        factors, pivots = call_python(_lu_by_lapack, fixed, like=(fixed, np.empty(len(a), np.int32)))
    return _factors_of(a, factors, pivots), pivots


def _lu_natively(a: Array) -> tuple[Array, Array]:
    n, factors, pivots = _size(a), a.copy(), np.empty(len(a), np.int32)
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if magnitude(at(factors, i, k)) > magnitude(at(factors, best, k)):
                best = i
        put(pivots, np.int32(best), k)
        for j in range(n):
            displaced = at(factors, k, j)
            put(factors, at(factors, best, j), k, j)
            put(factors, displaced, best, j)
        pivot = at(factors, k, k)
        for i in range(k + 1, n):
            multiplier = at(factors, i, k) / (pivot + (pivot == 0))
            put(factors, multiplier, i, k)
            for j in range(k + 1, n):
                put(factors, at(factors, i, j) - multiplier * at(factors, k, j), i, j)
    return factors, pivots


def _lu_by_lapack(a: Array) -> tuple[Array, Array]:
    from scipy.linalg import get_lapack_funcs

    getrf: Any = get_lapack_funcs("getrf", (a,))
    factors, pivots, _ = getrf(a)
    return factors, pivots.astype(np.int32)


def _factors_of(a: Array, factors: Array, pivots: Array) -> Array:
    """Ties the factors to the matrix. A first derivative of `solve` or `det` never uses this rule."""
    return factors.copy()


@derivative(of=_factors_of, wrt="a")
def _factors_rule(a: Array, factors: Array, pivots: Array) -> ValueWithDifferential:
    packed = _factors_of(a, factors, pivots)

    def differential(da: Array) -> Array:
        half = substitute(packed, permuted(da, pivots), True, True)
        inner = substitute(packed.T, half.T, True).T
        below = triangle(inner, True, True)
        return below + product(triangle(packed, True, True), below) + product(inner - below, triangle(packed, False))

    return ValueWithDifferential(packed, differential)


def row_order(pivots: Array) -> Array:
    order = generate(pivots.shape, np.int64, lambda i: i)
    for i in range(len(pivots)):
        order[i], order[pivots[i]] = order[pivots[i]], order[i]
    return order


def permuted(b: Array, pivots: Array) -> Array:
    order = row_order(pivots)
    return generate(b.shape, b.dtype, lambda i, *rest: at(b, at(order, i), *rest))


def solve_factored(factors: Array, pivots: Array, b: Array) -> Array:
    return substitute(factors, substitute(factors, permuted(b, pivots), True, True), False)


def cholesky_of(a: Array) -> Array:
    """The lower factor, from the lower triangle."""
    return _cholesky_natively(a) if is_tiny(a) else _cholesky(a)


def _cholesky(a: Array) -> Array:
    if len(a) <= BLOCK:
        return _cholesky_natively(a)
    return factored(LOOPS.cholesky_lo, a, (a,), np.linalg.cholesky)[0]


def _cholesky_natively(a: Array) -> Array:
    factor = np.zeros(a.shape, a.dtype)
    for i in range(_size(a)):
        for j in range(i + 1):
            rest = at(a, i, j)
            for k in range(j):
                rest -= at(factor, i, k) * conjugated(at(factor, j, k))
            if j < i:
                put(factor, rest / at(factor, j, j).real, i, j)
            elif rest.real <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            else:
                put(factor, a.dtype.type(np.sqrt(rest.real)), i, i)
    return factor


@derivative(of=_cholesky)
def _cholesky_rule(a: Array) -> ValueWithDifferential:
    factor = _cholesky(a)

    def differential(da: Array) -> Array:
        """Panel by panel, which takes a sixth of the arithmetic of the closed form."""
        n, change = _size(a), np.zeros(a.shape, a.dtype)
        for start in range(0, n, PANEL):
            stop = min(start + PANEL, n)
            width, corner = stop - start, factor[start:stop, start:stop]
            rest = da[start:, start:stop].copy()
            if start:
                rest -= product(change[start:, :start], adjoint(factor[start:stop, :start]))
                rest -= product(factor[start:, :start], adjoint(change[start:stop, :start]))
            inverse = substitute(corner, identity(width, a.dtype), True)
            inner = product(inverse, product(hermitian(rest[:width]), adjoint(inverse)))
            change[start:stop, start:stop] = top = product(corner, _halved_triangle(inner))
            if stop < n:
                below = rest[width:] - product(factor[stop:, start:stop], adjoint(top))
                change[stop:, start:stop] = product(below, adjoint(inverse))
        return change

    return ValueWithDifferential(factor, differential)


def _halved_triangle(a: Array) -> Array:
    weight = real_dtype(a).type
    return a * generate(a.shape, weight, lambda i, j: weight(0.5 * (i >= j) + 0.5 * (i > j)))
