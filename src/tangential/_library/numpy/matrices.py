"""What the linear algebra shares: checks, triangles, and loops over stacks of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, at, generate, is_known, primitive
from tangential._library.numpy.products import conjugated


def is_tiny(a: Array) -> bool:
    """Whether a square matrix is small enough to be worked on in registers, with no rule."""
    return is_known(len(a)) and 0 < len(a) <= 4


def inexact(a: Array) -> Array:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def as_matrices(a: Array) -> Array:
    a = inexact(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a


def as_square(a: Array) -> Array:
    a = as_matrices(a)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def in_double(a: Array) -> Array:
    """`np.linalg` works in double precision, and rounds only its results."""
    return np.asarray(a, np.result_type(a, np.float64))


def real_dtype(a: Array) -> Any:
    return np.finfo(a.dtype).dtype


def transposed(a: Array) -> Array:
    return a.T if a.ndim == 2 else np.swapaxes(a, -1, -2)


def adjoint(a: Array) -> Array:
    return conjugated(transposed(a))


def identity(count: int, dtype: Any) -> Array:
    return generate((count, count), dtype, lambda i, j: dtype.type(i == j))


def diagonal(a: Array) -> Array:
    return generate((*a.shape[:-2], min(a.shape[-2:])), a.dtype, lambda *index: at(a, *index, index[-1]))


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    def element(*index: int) -> Any:
        distance = index[-2] - index[-1] if lower else index[-1] - index[-2]
        return at(a, *index) if distance >= int(strict) else a.dtype.type(0)

    return generate(a.shape, a.dtype, element)


def hermitian(a: Array, lower: bool = True) -> Array:
    """The matrix that LAPACK sees when it reads one triangle. The other one has no effect, so no derivative."""
    half = triangle(a, lower, True)
    return half + adjoint(half) + a.real * identity(a.shape[-1], real_dtype(a))


def detached(a: Array) -> Array:
    """A copy with no derivative, as `call_python` needs outside a rule."""

    def element(*index: int) -> Any:
        x = at(a, *index)
        real = primitive("detach", x.real)
        return complex(real, primitive("detach", x.imag)) if a.dtype.kind == "c" else real

    return generate(a.shape, a.dtype, element)


def with_derivative_of(formula: Array, value: Array) -> Array:
    """`value`, with the derivatives of `formula`, which equals it but for rounding."""

    def element(*index: int) -> Any:
        exact, smooth = at(value, *index), at(formula, *index)
        real = primitive("surrogate", exact.real, smooth.real)
        return complex(real, primitive("surrogate", exact.imag, smooth.imag)) if value.dtype.kind == "c" else real

    return generate(value.shape, value.dtype, element)


def over_stack(function: Callable[..., Array], core: tuple[int, ...], dtype: Any, a: Array, *others: Array) -> Array:
    """`function` of each matrix in `a` and its like in the others. Each result has the shape `core`."""
    if a.ndim == 2:
        return function(a, *others)
    result = np.empty(a.shape[:-2] + core, dtype)
    for i in range(len(a)):
        result[i] = over_stack(function, core, dtype, a[i], *[other[i] for other in others])
    return result
