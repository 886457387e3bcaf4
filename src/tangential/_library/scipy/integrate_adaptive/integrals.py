"""`quad` and its kin: their arguments and their results."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from tangential._intrinsics import Array, call_python, implements, known, order_of_derivatives, refuse
from tangential._library.numpy.matrices import detached, inexact
from tangential._library.scipy.integrate_adaptive.quadrature import Quadrature, inner_point
from tangential._library.scipy.integrate_adaptive.tables import as_given, fixed, parts
from tangential._library.scipy.real_operands import real

_TOLERANCE, _LEAST_RELATIVE = 1.49e-8, 50 * sys.float_info.epsilon


def _warn_of_failure() -> None:
    message = "The requested tolerance was not achieved: the integral is probably divergent, or slowly convergent."
    warnings.warn(message, integrate.IntegrationWarning, stacklevel=2)


def _ends(a: float, b: float, points: Any) -> tuple[Array, float]:
    """The limits in increasing order, with the points that are between them, and the sign that this gives."""
    a, b = float(real(a)), float(real(b))
    low, high, sign = (b, a, -1.0) if fixed(b) < fixed(a) else (a, b, 1.0)
    inner = np.zeros(1) if points is None else np.append(np.ravel(real(points)), 0.0)
    ends, count = np.zeros(len(inner) + 2), 1
    ends[0] = low
    for k in (0,) if points is None else np.argsort(detached(inner)):
        # The whole line is cut at zero.
        is_wanted = k < len(inner) - 1 or (fixed(low) == -np.inf and fixed(high) == np.inf)
        if is_wanted and fixed(ends[count - 1]) < fixed(inner[k]) < fixed(high):
            ends[count], count = inner[k], count + 1
    ends[count] = high
    return ends[: count + 1], sign


def _integral(
    function: Callable[[float], Array], ends: Array, outputs: int, epsabs: float, epsrel: float, limit: int
) -> tuple[Array, float, bool]:
    """The integral, its error, and whether that meets the tolerance."""
    quadrature = Quadrature(function, ends, outputs, epsabs, epsrel)
    value, error, excess = quadrature.steer(2 * limit)
    value = quadrature.with_derivatives(value) if order_of_derivatives() else value
    return value, fixed(error), excess <= 1


@implements(integrate.quad)
def quad(
    func: Callable[..., Any],
    a: float,
    b: float,
    args: Any = (),
    *,
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
    limit: int = 50,
    points: Any = None,
    complex_func: bool = False,
) -> tuple[Any, Any]:
    extra, is_complex = args if isinstance(args, tuple) else (args,), known(complex_func)
    if not callable(func):
        refuse("`quad` has no derivative of a `LowLevelCallable`", "write the integrand in Python")
    if epsabs <= 0 and epsrel < _LEAST_RELATIVE:
        raise ValueError("If 'epsabs'<=0, 'epsrel' must be greater than both 5e-29 and 50*(machine epsilon).")
    if points is not None and (np.isinf(a) or np.isinf(b)):
        raise ValueError("Infinity inputs cannot be used with break points.")

    def function(x: float) -> Array:
        value = np.asarray(func(x, *extra))
        if value.dtype.kind == "c" and not is_complex:
            refuse("`quad` of a complex function would drop its imaginary part", "pass complex_func=True")
        return parts(np.array([value.item()], complex if is_complex else float))

    ends, sign = _ends(a, b, points)
    value, error, is_met = _integral(function, ends, 1 + is_complex, epsabs, epsrel, limit)
    if not is_met:
        call_python(_warn_of_failure, like=None, pure=False)
    if is_complex:
        return complex(sign * value[0], sign * value[1]), complex(error, error)
    return float(sign * value[0]), float(error)


def _at(limit: Any, *outer: float) -> Any:
    return limit(*outer) if callable(limit) else limit


@implements(integrate.dblquad)
def dblquad(
    func: Callable[..., Any],
    a: float,
    b: float,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
) -> tuple[float, float]:
    def inner(x: float) -> float:
        return float(quad(func, _at(gfun, x), _at(hfun, x), (x, *args), epsabs=epsabs, epsrel=epsrel)[0])

    return quad(inner, a, b, epsabs=epsabs, epsrel=epsrel)


@implements(integrate.quad_vec)
def quad_vec(
    f: Callable[..., Array],
    a: float,
    b: float,
    epsabs: float = 1e-200,
    epsrel: float = 1e-8,
    norm: str = "2",
    cache_size: float = 100e6,
    limit: int = 10000,
    workers: Any = 1,
    points: Any = None,
    quadrature: str | None = None,
    *,
    args: Any = (),
) -> tuple[Array, float]:
    """The choice of a rule, a cache or workers is not needed."""
    if known(norm) not in ("2", "max"):
        refuse("`quad_vec` has no derivative with a norm of your own", 'use "2" or "max"')
    if np.isnan(a) or np.isnan(b):
        raise ValueError("invalid integration bounds")
    extra, (ends, sign) = args if isinstance(args, tuple) else (args,), _ends(a, b, points)
    example = np.asarray(f(inner_point(ends), *extra))
    dtype = complex if example.dtype.kind == "c" else float

    def function(x: float) -> Array:
        return parts(np.ravel(np.broadcast_to(np.asarray(f(x, *extra), dtype), example.shape)))

    outputs = example.size * (1 + (dtype is complex))
    # The largest element may be this much smaller than the whole.
    relative = epsrel / np.sqrt(max(outputs, 1)) if norm == "max" else epsrel
    value, error, _ = _integral(function, ends, outputs, epsabs, relative, limit)
    result = np.reshape(sign * as_given(value, dtype is complex), example.shape)
    return result.astype(inexact(example).dtype)[()], error
