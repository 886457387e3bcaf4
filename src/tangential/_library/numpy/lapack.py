"""LAPACK's factorizations, through the loops that `np.linalg` has for stacks of matrices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg  # type: ignore[attr-defined]

from tangential._intrinsics import Array, call_loop, call_python
from tangential._library.numpy.matrices import in_double

LOOPS: Any = _umath_linalg


def factored(loop: np.ufunc, a: Array, like: tuple[Array, ...], in_python: Callable[..., Any], *options: Any) -> Any:
    """The factors of each matrix. If there is no plain answer, `in_python(a, *options)` has NumPy's, or raises."""
    count = math.prod(a.shape[:-2])
    if a.size and np.isfinite(a).all():
        stacks = tuple(np.empty((count, *each.shape[a.ndim - 2 :]), np.result_type(each, np.float64)) for each in like)
        parts = call_loop(loop, in_double(a).reshape(count, *a.shape[-2:]), like=stacks)
        # A loop reports a failure by filling that matrix's results with NaN.
        if not np.isnan(parts[0].reshape(count, -1)[:, 0]).any():
            return tuple(np.asarray(part, each.dtype).reshape(each.shape) for part, each in zip(parts, like))
    return call_python(_as_tuple, in_python, a, *options, like=like)


def least_squares(a: Array, b: Array, cutoff: float) -> tuple[Array, Array, Array]:
    """In double precision: the solutions, the sums of squares, which may mean nothing, and the singular values."""
    a, b = in_double(a), in_double(b)
    like = np.empty((1, a.shape[1], b.shape[1]), a.dtype), np.empty((1, b.shape[1])), np.empty((1, min(a.shape)))
    if a.size and b.size and np.isfinite(a).all():
        outputs = like[0], like[1], np.empty(1, np.intc), like[2]
        x, squares, _, values = call_loop(LOOPS.lstsq, a[None], b[None], np.array([cutoff]), like=outputs)
        if not np.isnan(values[0, 0]):
            return x[0], squares[0], values[0]
    return call_python(_least_squares_by_numpy, a, b, cutoff, like=(like[0][0], like[1][0], like[2][0]))


def _least_squares_by_numpy(a: Array, b: Array, cutoff: float) -> tuple[Array, Array, Array]:
    x, squares, _, values = np.linalg.lstsq(a, b, cutoff)
    return x, np.resize(squares, b.shape[1]), values


def _as_tuple(function: Callable[..., Any], *arguments: Any) -> tuple[Array, ...]:
    result = function(*arguments)
    return result if isinstance(result, tuple) else (result,)
