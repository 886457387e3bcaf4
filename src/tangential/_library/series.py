"""Sums of series in the bases of `numpy.polynomial`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from tangential._frontend.intrinsics import Array, at, generate, implements, implements_member
from tangential._library.axes import delivered, inexact, operand


def _series(recurrence: Callable[[int, Any], tuple[Any, Any]]) -> Callable[..., Array]:
    """Clenshaw's sum, for a basis in which `P[k + 1] = a * P[k] - b * P[k - 1]`, with `a, b = recurrence(k, x)`."""

    def function(x: Array, c: Array) -> Array:
        c = np.atleast_1d(c)
        dtype = np.result_type(inexact(c.dtype), operand(x))
        points = np.asarray(x, dtype)
        if len(c) == 0:
            raise IndexError("the series has no coefficients")

        def element(*place: int) -> Any:
            point, near, far = at(points, *place[c.ndim - 1 :]), dtype.type(0), dtype.type(0)
            for k in range(len(c) - 1, -1, -1):
                term = at(c, k, *place[: c.ndim - 1]) + recurrence(k, point)[0] * near
                near, far = dtype.type(term - recurrence(k + 1, point)[1] * far), near
            return near

        return delivered(generate(c.shape[1:] + points.shape, dtype, element))

    return function


def _call_in_domain(series: Callable[..., Array]) -> Callable[..., Array]:
    def call(self: Any, arg: Array) -> Array:
        start, stop = self.domain[0], self.domain[1]
        scale = (self.window[1] - self.window[0]) / (stop - start)
        return series(self.window[0] + scale * (operand(arg) - start), self.coef)

    return call


for _cls, _evaluate, _recurrence in (
    (polynomial.Polynomial, polynomial.polyval, lambda k, x: (x, 0)),
    (chebyshev.Chebyshev, chebyshev.chebval, lambda k, x: (x if k == 0 else 2 * x, 1)),
    (legendre.Legendre, legendre.legval, lambda k, x: ((2 * k + 1) / (k + 1) * x, k / (k + 1))),
    (hermite.Hermite, hermite.hermval, lambda k, x: (2 * x, 2 * k)),
    (hermite_e.HermiteE, hermite_e.hermeval, lambda k, x: (x, k)),
    (laguerre.Laguerre, laguerre.lagval, lambda k, x: ((2 * k + 1 - x) / (k + 1), k / (k + 1))),
):
    implements_member(_cls, "__call__")(_call_in_domain(implements(_evaluate)(_series(_recurrence))))
