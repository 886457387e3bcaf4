"""Products of vectors, matrices and tensors."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tangential._intrinsics import Array, implements, is_known, known, matrix_product, reduce_axes, refuse

_CROSSES_IN_THE_PLANE = np.lib.NumpyVersion(np.__version__) < "2.5.0"


def is_short(extent: int) -> bool:
    """Whether a loop over this extent unrolls."""
    return is_known(extent) and extent <= 8


def total_over(terms: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """The sum in the terms' own dtype, which for bools is `any`."""
    return reduce_axes("any" if terms.dtype.kind == "b" else "sum", terms, axes, keepdims)


def delivered(result: Array, out: Array) -> Array:
    if out.ndim != np.ndim(result):
        refuse("`out` must have the rank of the result", "assign the result to it")
    if out.shape != np.shape(result):
        raise ValueError("output array has the wrong shape")
    if not np.can_cast(np.result_type(result), out.dtype, "same_kind"):
        raise TypeError("cannot cast the result to the dtype of `out` with casting rule 'same_kind'")
    out[...] = result
    return out


@implements(np.linalg.matmul)
def matmul_of_two(a: Array, b: Array, /) -> Array:
    return matmul(a, b)


@implements(np.matmul)
def matmul(a: Array, b: Array, /, out: Array = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    if a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"matmul: Input operand 1 has a mismatch in its core dimension: {a.shape} @ {b.shape}")
    return product(a, b) if out is None else delivered(product(a, b), out)


def product(a: Array, b: Array) -> Array:
    """`a @ b`, for arrays whose inner extents agree."""
    if b.ndim == 1:
        return total_over(a * b, (0,)) if a.ndim == 1 else product(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return product(a[None], b)[..., 0, :]
    if a.ndim == 2 and b.ndim == 2 and a.dtype == b.dtype and a.dtype.kind == "f":
        return matrix_product(a, b)
    return _general_product(a, b)


def _general_product(a: Array, b: Array) -> Array:
    dtype = np.result_type(a, b)
    stacked = a.ndim > 2 or b.ndim > 2
    if dtype.kind not in "fc" or (is_short(a.shape[-1]) and (stacked or dtype.kind == "c")):
        terms = a[..., None] * b[..., None, :, :]
        return total_over(terms, (terms.ndim - 2,))
    if b.ndim == 2 and stacked:
        rows = np.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return np.reshape(product(rows, b), (*a.shape[:-1], b.shape[1]))
    if stacked:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        left, right = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
        result = np.empty((*stack, a.shape[-2], b.shape[-1]), dtype)
        for i in range(stack[0]):
            result[i] = product(left[i], right[i])
        return result
    if dtype.kind == "f":
        return matrix_product(np.asarray(a, dtype), np.asarray(b, dtype))
    return _complex_product(a, b, dtype)


def _complex_product(a: Array, b: Array, dtype: Any) -> Array:
    # The parts are copied because BLAS needs a unit stride.
    real = np.finfo(dtype).dtype
    left, right = a.real.astype(real), b.real.astype(real)
    if a.dtype.kind != "c":
        return matrix_product(left, right) + 1j * matrix_product(left, b.imag.astype(real))
    if b.dtype.kind != "c":
        return matrix_product(left, right) + 1j * matrix_product(a.imag.astype(real), right)
    left_imaginary, right_imaginary = a.imag.astype(real), b.imag.astype(real)
    imaginary = matrix_product(left, right_imaginary) + matrix_product(left_imaginary, right)
    return matrix_product(left, right) - matrix_product(left_imaginary, right_imaginary) + 1j * imaginary


@implements(np.dot, method="dot")
def dot(a: Array, b: Array, out: Array = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        result = a * b
    elif a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    else:
        result = product(a, b) if b.ndim <= 2 else _contract(a, b, (a.ndim - 1,), (b.ndim - 2,))
    if out is not None and out.dtype != result.dtype:
        raise ValueError("output array is not acceptable (must have the right datatype)")
    return result if out is None else delivered(result, out)


def conjugated(a: Array) -> Array:
    """Unlike `np.conj`, this does not copy a real array."""
    return np.conj(a) if np.iscomplexobj(a) else a


@implements(np.vdot)
def vdot(a: Array, b: Array, /) -> Array:
    return dot(conjugated(np.ravel(a)), np.ravel(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, /, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(np.asarray(a), known(axis), -1), np.moveaxis(np.asarray(b), known(axis), -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("vecdot: Input operand 1 has a mismatch in its core dimension 0")
    terms = conjugated(a) * b
    return total_over(terms, (terms.ndim - 1,))


if hasattr(np, "matvec"):  # NumPy 2.2

    @implements(np.matvec)
    def matvec(a: Array, b: Array, /) -> Array:
        return matmul(a, np.asarray(b)[..., None])[..., 0]

    @implements(np.vecmat)
    def vecmat(a: Array, b: Array, /) -> Array:
        return matmul(conjugated(np.asarray(a))[..., None, :], b)[..., 0, :]


@implements(np.inner)
def inner(a: Array, b: Array, /) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0:
        return a * b
    return dot(a, b.T) if b.ndim <= 2 else _contract(a, b, (a.ndim - 1,), (b.ndim - 1,))


@implements(np.outer)
def outer(a: Array, b: Array, out: Array = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    result = (a if a.ndim == 1 else np.ravel(a))[:, None] * (b if b.ndim == 1 else np.ravel(b))
    return result if out is None else delivered(result, out)


@implements(np.linalg.outer)
def outer_of_vectors(a: Array, b: Array, /) -> Array:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(a, b)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b, axes = np.asarray(a), np.asarray(b), known(axes)
    left, right = (tuple(range(-axes, 0)), tuple(range(axes))) if isinstance(axes, int) else axes
    return np.asarray(_contract(a, b, normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)))


def _contract(a: Array, b: Array, left: tuple[int, ...], right: tuple[int, ...]) -> Array:
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    for i, j in zip(left, right):
        if a.shape[i] != b.shape[j]:
            raise ValueError("shape-mismatch for sum")
    a = np.transpose(a, tuple(i for i in range(a.ndim) if i not in left) + left)
    b = np.transpose(b, right + tuple(j for j in range(b.ndim) if j not in right))
    rows, columns, depth = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(b.shape[: len(right)])
    flat = product(np.reshape(a, (math.prod(rows), depth)), np.reshape(b, (depth, math.prod(columns))))
    return np.reshape(flat, rows + columns)


@implements(np.cross)
def cross(a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("At least one array has zero dimension")
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = _components(a, known(axisa)), _components(b, known(axisb))
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == 2 and len(v) == 2:
        return np.asarray(z)
    if len(u) == 2:
        x, y = u[1] * v[2], -(u[0] * v[2])
    elif len(v) == 2:
        x, y = -(u[2] * v[1]), u[2] * v[0]
    else:
        x, y = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2]
    return np.array((x, y, z)) if np.ndim(z) == 0 else np.stack((x, y, z), known(axisc))


def _components(vectors: Array, axis: int) -> tuple[Array, ...]:
    before = (slice(None),) * normalize_axis_index(axis, vectors.ndim)
    count = vectors.shape[axis]
    if _CROSSES_IN_THE_PLANE and is_known(count) and count == 2:
        return vectors[(*before, 0)], vectors[(*before, 1)]
    if count != 3:
        raise ValueError("incompatible dimensions for cross product (dimension must be 3, or 2 and fixed)")
    return vectors[(*before, 0)], vectors[(*before, 1)], vectors[(*before, 2)]


@implements(np.linalg.cross)
def cross_in_space(a: Array, b: Array, /, *, axis: int = -1) -> Array:
    if np.shape(a)[known(axis)] != 3 or np.shape(b)[known(axis)] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return cross(a, b, axis=axis)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    rank = max(a.ndim, b.ndim)
    if rank == 0:
        return a * b
    a, b = a[(None,) * (rank - a.ndim) + (...,)], b[(None,) * (rank - b.ndim) + (...,)]
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return np.reshape(blocks, tuple(m * n for m, n in zip(a.shape, b.shape)))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    if not is_known(len(arrays)):
        refuse("`multi_dot` needs a fixed number of arrays", "multiply them in a loop, with `@`")
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1])
    for array in tuple(arrays[1:-1]):
        if np.ndim(array) != 2:
            raise np.linalg.LinAlgError("Array must be two-dimensional")
    # Starting from a vector at either end keeps every step a product with a vector.
    if np.ndim(arrays[-1]) == 1:
        return dot(arrays[0], multi_dot(tuple(arrays[1:])))
    return dot(multi_dot(tuple(arrays[:-1])), arrays[-1])
