"""Sums of series in the bases of `numpy.polynomial`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from tangential._intrinsics import Array, at, generate, implements, implements_member
from tangential._library.numpy.axes import delivered, inexact, operand


def _series(recurrence: Callable[[int, Any, Any], tuple[Any, Any]] | None, first: Callable[[Any], Any]) -> Any:
    """Clenshaw's sum as NumPy orders it, for a basis that starts with 1 and `first(x)`, or else Horner's.

    With `P[k + 1] = a * P[k] - b * P[k - 1]`, `recurrence(k, x, y)` is `a * y, b * y`.
    """

    def function(x: Array, c: Array) -> Array:
        c = np.atleast_1d(c)
        c, x = np.asarray(c, inexact(c.dtype)), operand(x)
        dtype = np.result_type(c, x)
        points = np.asarray(x, dtype if type(x) in (int, float, complex) else None)
        if len(c) == 0:
            raise IndexError("the series has no coefficients")

        def element(*place: int) -> Any:
            point, column = at(points, *place[c.ndim - 1 :]), place[: c.ndim - 1]
            low, high = dtype.type(at(c, len(c) - 1, *column)), dtype.type(0)
            if recurrence is None:
                low += point * 0
                for k in range(len(c) - 2, -1, -1):
                    low = at(c, k, *column) + low * point
                return low
            if len(c) > 1:
                low, high = dtype.type(at(c, len(c) - 2, *column)), low
            for k in range(len(c) - 2, 0, -1):
                raised, lowered = recurrence(k, point, high)
                low, high = at(c, k - 1, *column) - lowered, low + raised
            return low + high * first(point)

        return delivered(generate(c.shape[1:] + points.shape, dtype, element))

    return function


def _call_in_domain(series: Callable[..., Array]) -> Callable[..., Array]:
    def call(self: Any, arg: Array) -> Array:
        start, stop = self.domain[0], self.domain[1]
        scale = (self.window[1] - self.window[0]) / (stop - start)
        return series(self.window[0] + scale * (operand(arg) - start), self.coef)

    return call


for _cls, _evaluate, _recurrence, _first in (
    (polynomial.Polynomial, polynomial.polyval, None, lambda x: x),
    (chebyshev.Chebyshev, chebyshev.chebval, lambda k, x, y: (y * (2 * x), y), lambda x: x),
    (
        legendre.Legendre,
        legendre.legval,
        lambda k, x, y: (y * x * ((2 * k + 1) / (k + 1)), y * (k / (k + 1))),
        lambda x: x,
    ),
    (hermite.Hermite, hermite.hermval, lambda k, x, y: (y * (2 * x), y * (2 * k)), lambda x: 2 * x),
    (hermite_e.HermiteE, hermite_e.hermeval, lambda k, x, y: (y * x, y * k), lambda x: x),
    (
        laguerre.Laguerre,
        laguerre.lagval,
        lambda k, x, y: (y * (2 * k + 1 - x) / (k + 1), y * k / (k + 1)),
        lambda x: 1 - x,
    ),
):
    implements_member(_cls, "__call__")(_call_in_domain(implements(_evaluate)(_series(_recurrence, _first))))
