"""The polynomials that `scipy.special.legendre` and its kin return, from their roots, as their coefficients cancel."""

import math
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import Array, implements_member
from tangential._intrinsics.registry import CONDITIONS

_ORTHOGONAL = type(special.chebyt(1))  # whose roots need no `scipy.linalg`


@implements_member(_ORTHOGONAL, "__call__")
def call_orthogonal(self: Any, v: Array) -> Array:
    x = np.asarray(v)
    result = np.full(x.shape, self.coeffs[0], np.result_type(x, np.float64))
    for root in np.ravel(self.weights)[::3]:  # each row is a root and two weights
        result *= x - root
    return np.asarray(result, np.result_type(x, 1.0))[()]


def _has_its_scale(polynomial: Any, name: str) -> bool:
    """At a high degree, SciPy finds the leading coefficient of some families by a sum that cancels."""
    point = -math.pi
    return polynomial.order < 12 or math.isclose(call_orthogonal(polynomial, point), polynomial(point), rel_tol=1e-11)


CONDITIONS[_ORTHOGONAL] = _has_its_scale
