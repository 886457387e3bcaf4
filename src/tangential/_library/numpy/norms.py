"""Norms of vectors and matrices. At 0 a root's infinite slope meets a zero factor, so their derivative is 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tangential._intrinsics import Array, implements, known, reduce_axes
from tangential._library.numpy.axes import delivered
from tangential._library.numpy.matrices import as_matrices, detached, in_double, real_dtype

_CONDITION_OF_NAN_RAISES = np.lib.NumpyVersion(np.__version__) < "2.5.0"


def squared_magnitude(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    if ord is None and axis is None:
        return np.sqrt(reduce_axes("sum", squared_magnitude(x), tuple(range(x.ndim)), known(keepdims)))
    return _norm(x, ord, axis, known(keepdims))


def _norm(x: Array, order: Any, axis: Any, keepdims: bool) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(known(axis), x.ndim)
    if len(axes) == 1:
        return _vector_norm(x, order, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), known(order))
    return np.expand_dims(result, axes) if keepdims else result


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...], keepdims: bool) -> Array:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    # A float order takes the general path even at 1 and 2, since it may be what is differentiated.
    if order is None or (isinstance(order, int) and order == 2):
        return np.sqrt(reduce_axes("sum", squared_magnitude(x), axes, keepdims))
    sizes = np.abs(x)
    if order == np.inf:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return reduce_axes("min", sizes, axes, keepdims)
    if order == 0:
        return reduce_axes("sum", (sizes != 0).astype(sizes.dtype), axes, keepdims)
    if isinstance(order, int) and order == 1:
        return reduce_axes("sum", sizes, axes, keepdims)
    if np.iscomplexobj(order):
        raise TypeError("the order of a norm cannot be complex")
    power = sizes.dtype.type(order)
    return reduce_axes("sum", sizes**power, axes, keepdims) ** (1 / power)


def _matrix_norm(x: Array, order: Any) -> Array:
    if order is None or order in ("fro", "f"):
        return _vector_norm(x, None, (x.ndim - 2, x.ndim - 1), False)
    if order == "nuc":
        return np.sum(np.linalg.svdvals(x), -1)
    if order not in (1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = np.linalg.svdvals(x) if abs(order) == 2 else np.sum(np.abs(x), -2 if abs(order) == 1 else -1)
    return np.max(sizes, -1, initial=0) if order > 0 else np.min(sizes, -1)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = np.asarray(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(known(axis), x.ndim)
    return _vector_norm(x if x.dtype.kind in "fc" else x.astype(np.float64), ord, axes, known(keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    x, p = as_matrices(x), known(p)
    if x.shape[-2] == 0 or x.shape[-1] == 0:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    has_nan = np.any(np.isnan(x), (-2, -1))
    if p is None or p in (2, -2):
        is_finite = np.all(np.isfinite(x), (-2, -1))
        values = np.linalg.svdvals(x if _CONDITION_OF_NAN_RAISES else _unless(~is_finite, x))
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        ratio = np.where(is_finite, ratio, np.inf)
    else:
        is_singular = np.linalg.slogdet(detached(in_double(x)))[0] == 0
        regular = _unless(is_singular, x)
        sizes = _matrix_norm(regular, p) * _matrix_norm(np.linalg.inv(in_double(regular)), p)
        ratio = np.where(is_singular, np.inf, sizes).astype(real_dtype(x))
    return delivered(np.where(has_nan, np.nan, np.where(np.isnan(ratio), np.inf, ratio)))


def _unless(is_faulty: Array, x: Array) -> Array:
    """With the identity for some matrices of a stack."""
    return np.where(np.asarray(is_faulty)[..., None, None], np.eye(*x.shape[-2:], dtype=x.dtype), x)
