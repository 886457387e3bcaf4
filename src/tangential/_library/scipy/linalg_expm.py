"""The matrix exponential, by a Taylor series and repeated squaring.

Scaling a stiff matrix down leaves its slow rates far below the rounding of 1. So the diagonal is carried both as itself
and less 1, and each step takes it from whichever is the more accurate. With no linear solve, zeros stay exact.
"""

import math

import numpy as np
import scipy.linalg

from tangential._intrinsics import Array, at, generate, implements, refuse
from tangential._library.numpy.matrices import detached, diagonal, identity, inexact, over_stack
from tangential._library.numpy.products import product

# The series of this degree is exact to rounding up to this 1-norm.
_DEGREE, _REACH = 20, 1.0
_TERMS = tuple(1 / math.factorial(k) for k in range(_DEGREE + 1))


@implements(scipy.linalg.expm)
def expm(A: Array) -> Array:
    a = np.asarray(A)
    if a.ndim < 2 or (a.dtype.kind not in "fc" and a.dtype.itemsize < 4):
        refuse("`expm` is differentiable for a matrix of floats", "convert it, or use `np.exp` for one number")
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    wide = np.asarray(a, np.result_type(a, np.float64))
    return np.asarray(over_stack(_exponential, a.shape[-2:], wide.dtype, wide), inexact(a).dtype)


def _series_less_one(a: Array) -> Array:
    """By Horner's rule in the fourth power."""
    second = product(a, a)
    third, fourth = product(second, a), product(second, second)
    one = identity(len(a), a.dtype)
    total = _TERMS[_DEGREE] * fourth
    for k in range(_DEGREE - 4, 0, -4):
        total = product(
            fourth, total + _TERMS[k + 3] * third + _TERMS[k + 2] * second + _TERMS[k + 1] * a + _TERMS[k] * one
        )
    return total + _TERMS[3] * third + _TERMS[2] * second + a


def _with_diagonal(a: Array, values: Array) -> Array:
    return generate(a.shape, a.dtype, lambda i, j: at(values, i) if i == j else at(a, i, j))


def _exponential(a: Array) -> Array:
    size = float(np.max(np.sum(np.abs(detached(a)), 0), initial=0))
    squarings = math.ceil(math.log2(size / _REACH)) if _REACH < size < math.inf else 0
    change, zeros = _series_less_one(a * 0.5**squarings), np.zeros(len(a), a.dtype)
    rest, less_one = _with_diagonal(change, zeros), diagonal(change)
    whole = 1 + less_one
    for _ in range(squarings):
        square = product(rest, rest)
        rest = _with_diagonal(square + rest * (whole[:, None] + whole), zeros)
        less_one, whole = less_one * (less_one + 2) + diagonal(square), whole * whole + diagonal(square)
        is_near_one = np.abs(less_one) < 0.5
        less_one, whole = np.where(is_near_one, less_one, whole - 1), np.where(is_near_one, 1 + less_one, whole)
    if not np.all(np.isfinite(whole)) and not np.any(_with_diagonal(a, zeros)):
        return _with_diagonal(np.zeros_like(a), np.exp(diagonal(a)))
    return _with_diagonal(rest, whole)
