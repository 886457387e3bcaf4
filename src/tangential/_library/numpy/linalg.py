"""Linear systems, inverses and determinants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import Array, at, call_python, generate, implements, is_known, known, reduce_axes
from tangential._library.numpy.axes import delivered
from tangential._library.numpy.decompositions import svd_by_numpy
from tangential._library.numpy.elimination import (
    cholesky_of,
    eliminated,
    has_zero_pivot,
    lu,
    magnitude,
    rows_of,
    solve_factored,
    solved_column,
)
from tangential._library.numpy.matrices import (
    adjoint,
    as_square,
    detached,
    diagonal,
    identity,
    in_double,
    inexact,
    is_tiny,
    over_stack,
    real_dtype,
    with_derivative_of,
)
from tangential._library.numpy.products import conjugated, is_short, product

SlogdetResult = type(np.linalg.slogdet(np.eye(1)))
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)


def _in_double_over_stack(function: Callable[[Array], Array], core: tuple[int, ...], a: Array) -> Array:
    wide = in_double(a)
    return np.asarray(over_stack(function, core, wide.dtype, wide), a.dtype)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = as_square(a), inexact(b)
    if b.ndim == 0 or b.shape[-2 if b.ndim > 1 else 0] != a.shape[-1]:
        raise ValueError(f"solve: Input operand 1 has a mismatch in its core dimension: {a.shape} and {b.shape}")
    dtype = np.result_type(a, b)
    a, b = in_double(np.asarray(a, dtype)), in_double(np.asarray(b, dtype))
    if a.ndim == 2 and b.ndim <= 2:
        return np.asarray(_solve_one(a, b), dtype)
    stack, core = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    a, b = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + core)
    return np.asarray(over_stack(_solve_one, core, a.dtype, a, b), dtype)


def _solve_one(a: Array, b: Array) -> Array:
    if not (is_tiny(a) and is_short(b.shape[-1] if b.ndim == 2 else 1)) or b.shape[1:] == (0,):
        return _solve(a, b)
    steps = eliminated(rows_of(a))
    for _, top, _ in steps:
        if top[0] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
    if b.ndim == 1:
        return np.array(solved_column(steps, tuple(at(b, i) for i in range(len(a)))))
    columns = [solved_column(steps, tuple(at(b, i, j) for i in range(len(a)))) for j in range(b.shape[1])]
    return np.array(tuple(zip(*columns)))


def _regular_lu(a: Array) -> tuple[Array, Array]:
    factors, pivots = lu(a)
    if has_zero_pivot(factors):
        raise np.linalg.LinAlgError("Singular matrix")
    return factors, pivots


def _solve(a: Array, b: Array) -> Array:
    return solve_factored(*_regular_lu(a), b)


@derivative(of=_solve)
def _solve_rule(a: Array, b: Array) -> ValueWithDifferential:
    factors, pivots = _regular_lu(a)
    x = solve_factored(factors, pivots, b)
    return ValueWithDifferential(x, lambda da, db: solve_factored(factors, pivots, db - product(da, x)))


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    a = as_square(a)
    return _in_double_over_stack(_invert_one, a.shape[-2:], a)


def _invert_one(a: Array) -> Array:
    return _solve_one(a, identity(len(a), a.dtype)) if is_tiny(a) else _inverse(a)


def _inverse(a: Array) -> Array:
    return solve_factored(*_regular_lu(a), identity(len(a), a.dtype))


@derivative(of=_inverse)
def _inverse_rule(a: Array) -> ValueWithDifferential:
    inverse = _inverse(a)
    return ValueWithDifferential(inverse, lambda da: -product(product(inverse, da), inverse))


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    a = as_square(a)
    if a.ndim == 2:
        sign, logarithm = _slogdet_one(in_double(a))
        return SlogdetResult(a.dtype.type(sign), real_dtype(a).type(logarithm))
    pairs = _in_double_over_stack(lambda one: np.array(_slogdet_one(one)), (2,), a)
    return SlogdetResult(pairs[..., 0].copy(), pairs[..., 1].real.copy())


def _slogdet_one(a: Array) -> tuple[Any, Any]:
    return _sign_and_logarithm(_signed_pivots_of_tiny(a)) if is_tiny(a) else _slogdet(a)


def _signed_pivots(factors: Array, pivots: Array) -> Array:
    """Their product is the determinant."""
    return generate(pivots.shape, factors.dtype, lambda i: at(factors, i, i) * (1 if at(pivots, i) == i else -1))


def _signed_pivots_of_tiny(a: Array) -> Array:
    terms = []
    for swaps, top, _ in eliminated(rows_of(a)):
        is_odd = False
        for swap in swaps:
            is_odd = is_odd != swap
        terms.append(-top[0] if is_odd else top[0])
    return np.array(terms)


def _sign_and_logarithm(terms: Array) -> tuple[Any, Any]:
    return reduce_axes("prod", np.sign(terms), (0,)), reduce_axes("sum", np.log(np.abs(terms)), (0,))


def _slogdet(a: Array) -> tuple[Any, Any]:
    return _sign_and_logarithm(_signed_pivots(*lu(a)))


@derivative(of=_slogdet)
def _slogdet_rule(a: Array) -> ValueWithDifferential:
    factors, pivots = lu(a)
    sign, logarithm = _sign_and_logarithm(_signed_pivots(factors, pivots))

    def differential(da: Array) -> tuple[Any, Any]:
        trace = reduce_axes("sum", solve_factored(factors, pivots, identity(len(a), a.dtype)).T * da, (0, 1))
        return (1j * sign * trace.imag if a.dtype.kind == "c" else 0 * trace), trace.real

    return ValueWithDifferential((sign, logarithm), differential)


@implements(np.linalg.det)
def det(a: Array) -> Array:
    a = as_square(a)
    return delivered(_in_double_over_stack(_determinant_of_one, (), a))


def _determinant_of_one(a: Array) -> Any:
    if not is_known(len(a)) or not 0 < len(a) <= 3:
        return _determinant(a)
    # The expansion cancels badly, but its derivatives are minors, which are right at singular matrices too.
    value = _product_of(_signed_pivots_of_tiny(detached(a)))
    return with_derivative_of(np.asarray(_expansion(a)), np.asarray(value))[()]


def _expansion(a: Array) -> Any:
    if len(a) == 1:
        return at(a, 0, 0)
    if len(a) == 2:
        return at(a, 0, 0) * at(a, 1, 1) - at(a, 0, 1) * at(a, 1, 0)
    (x, y, z), u, v = rows_of(a)
    return x * (u[1] * v[2] - u[2] * v[1]) + y * (u[2] * v[0] - u[0] * v[2]) + z * (u[0] * v[1] - u[1] * v[0])


def _product_of(terms: Array) -> Any:
    """Through logarithms if a partial product overflows or underflows."""
    result, is_normal = terms.dtype.type(1), True
    for i in range(len(terms)):
        result = result * at(terms, i)
        is_normal = is_normal and bool(_SMALLEST_NORMAL <= magnitude(result) < math.inf)
    if is_normal:
        return result
    sign, logarithm = _sign_and_logarithm(terms)
    return sign * np.exp(logarithm)


def _determinant(a: Array) -> Any:
    return _product_of(_signed_pivots_of_tiny(a) if is_tiny(a) else _signed_pivots(*lu(a)))


@derivative(of=_determinant)
def _determinant_rule(a: Array) -> ValueWithDifferential:
    return ValueWithDifferential(_determinant(a), lambda da: reduce_axes("sum", _cofactors(a) * da, (0, 1)))


def _cofactors(a: Array) -> Array:
    factors, pivots = lu(a)
    determinant = _product_of(_signed_pivots(factors, pivots))
    if determinant == 0:
        return call_python(_cofactors_of_singular, a, like=a)
    return determinant * solve_factored(factors, pivots, identity(len(a), a.dtype)).T


def _cofactors_of_singular(a: Array) -> Array:
    u, values, vh = svd_by_numpy(a, True)
    others = np.prod(np.where(np.eye(len(a), dtype=bool), 1, values), axis=1)
    return np.linalg.det(u @ vh) * np.conj((u * others) @ vh)


@derivative(of=_cofactors)
def _cofactors_rule(a: Array) -> ValueWithDifferential:
    """In the singular vectors' basis nothing is divided, so second derivatives are right at singular matrices too."""
    u, values, vh = np.linalg.svd(a)

    def without(i: int, j: int) -> Any:
        result = values.dtype.type(i != j)
        for k in range(len(values)):
            if k != i and k != j:
                result *= at(values, k)
        return result

    minors, phase = generate(a.shape, values.dtype, without), _determinant(product(u, vh))

    def differential(da: Array) -> Array:
        turned = product(product(adjoint(u), da), adjoint(vh))
        inner = identity(len(a), a.dtype) * product(minors, diagonal(turned)) - minors * turned.T
        return phase * product(product(conjugated(u), inner), conjugated(vh))

    return ValueWithDifferential(_cofactors(a), differential)


@implements(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    a = as_square(a)
    if known(upper):
        return adjoint(cholesky(adjoint(a))).copy()
    return _in_double_over_stack(cholesky_of, a.shape[-2:], a)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    a = np.asarray(a)
    as_square(a)
    if not isinstance(n, (int, np.integer)):
        raise TypeError("exponent must be an integer")
    if a.dtype.kind in "fc":
        base = inv(a) if n < 0 else a
    elif is_known(n) and n < 0:
        base = inv(a)
    elif n < 0:
        raise ValueError("a negative power of an integer matrix needs a constant exponent: convert the matrix to float")
    else:
        base = a
    if is_known(n) and n != 0:
        return _fixed_power(base, abs(n))
    result, remaining = np.broadcast_to(identity(a.shape[-1], base.dtype), a.shape).copy(), abs(int(n))
    while remaining:
        if remaining % 2:
            result = product(result, base)
        remaining //= 2
        if remaining:
            base = product(base, base)
    return result


def _fixed_power(a: Array, n: int) -> Array:
    if n == 1:
        return a
    even = _fixed_power(product(a, a), n // 2)
    return product(even, a) if n % 2 else even
