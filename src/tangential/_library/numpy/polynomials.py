"""Polynomials and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._declarations import ValueWithDifferential, derivative
from tangential._intrinsics import (
    Array,
    at,
    call_python,
    generate,
    implements,
    implements_member,
    known,
    order_of_derivatives,
    refuse,
)
from tangential._library.numpy.axes import as_shape, delivered, require_cast
from tangential._library.numpy.cumulative import accumulated
from tangential._library.numpy.matrices import detached, inexact
from tangential._library.numpy.products import conjugated
from tangential._library.numpy.sorting import require_line
from tangential._library.numpy.spectra import degenerate, is_given_as_real, marked


def _correlated(a: Array, v: Array, start: int, count: int) -> Array:
    """Element `k` lays `v` against `a` from `start + k` on."""
    dtype = np.result_type(a, v)

    def element(k: int) -> Any:
        total, shift = dtype.type(0), start + k
        for j in range(max(-shift, 0), min(len(v), len(a) - shift)):
            total += at(a, shift + j) * at(v, j)
        return total

    return generate((count,), dtype, element)


def _signal(value: Array) -> Array:
    line = np.atleast_1d(value)
    require_line(line)
    if len(line) == 0:
        raise ValueError("an argument of a convolution cannot be empty")
    return line


def _slid(a: Array, v: Array, mode: str, rounds_up: bool) -> Array:
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got '{mode}')")
    skipped = 0 if mode == "full" else short - 1 if mode == "valid" else (short - 1 + int(rounds_up)) // 2
    return _correlated(a, v, skipped + 1 - len(v), long if mode == "same" else long + short - 1 - 2 * skipped)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    return _slid(_signal(a), _signal(v)[::-1], mode, False)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    require_line(a)
    require_line(v)
    return _slid(_signal(a), conjugated(_signal(v)), mode, len(v) > len(a))


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    p, x = np.asarray(p), np.asarray(x)
    dtype = np.result_type(p, x)
    if p.ndim != 1:
        refuse("`np.polyval` takes one vector of coefficients here", "loop over the polynomials")

    def element(*place: int) -> Any:
        total = dtype.type(0)
        for k in range(len(p)):
            total = total * at(x, *place) + at(p, k)
        return total

    return delivered(generate(x.shape, dtype, element))


@implements_member(np.poly1d, "__call__")
def call_poly1d(self: Any, val: Array) -> Array:
    return polyval(self.coeffs, val)


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    p, m = np.asarray(p), known(m)
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    slopes = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p if m == 0 else polyder(slopes, m - 1)


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    p, m = np.asarray(p), known(m)
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    if m == 0:
        return p
    constants = np.atleast_1d(0.0 if k is None else k)
    constants = np.broadcast_to(constants, (m,)) if len(constants) == 1 else constants
    if len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    return polyint(np.concatenate((p / np.arange(len(p), 0, -1), constants[:1])), m - 1, constants[1:])


def _aligned(first: Array, second: Array) -> tuple[Array, Array]:
    first, second = np.atleast_1d(first), np.atleast_1d(second)
    if first.ndim > 1 or second.ndim > 1:
        refuse("a polynomial is one vector of coefficients here", "loop over the polynomials")
    length = max(len(first), len(second))
    return np.pad(first, (length - len(first), 0)), np.pad(second, (length - len(second), 0))


@implements(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_aligned(a1, a2))


def _trimmed(p: Array) -> Array:
    """NumPy drops a leading coefficient that is zero, and its derivative would be lost with it."""
    p = np.atleast_1d(p)
    require_line(p)
    zeros = _leading_zeros(p)
    if order_of_derivatives() == 0:
        return p[zeros:] if zeros < len(p) else np.zeros(1, p.dtype)
    if len(p) > 1 and zeros > 0:
        raise ValueError("trimming leading zeros would lose their derivatives: slice them off, or use np.convolve")
    return p


def _leading_zeros(p: Array) -> int:
    count = 0
    while count < len(p) and not at(p, count):
        count += 1
    return count


@implements(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    return convolve(_trimmed(a1), _trimmed(a2))


_ROOTS_MAY_BE_REAL = np.isrealobj(np.roots([1.0, 1.0]))


@implements(np.roots)
def roots(p: Array) -> Array:
    p = inexact(p)
    if p.ndim != 1:
        raise (ValueError if p.ndim else TypeError)("Input must be a rank-1 array.")
    found = _roots(p)
    return found.real if _ROOTS_MAY_BE_REAL and is_given_as_real(found, p) else found


def _roots(p: Array) -> Array:
    like = np.empty(max(len(p) - _leading_zeros(p) - 1, 0), np.result_type(p, 1j))
    return call_python(_roots_by_numpy, p, like=like)


def _roots_by_numpy(p: Array) -> Array:
    return np.roots(p).astype(np.result_type(p, 1j))


@derivative(of=_roots)
def _roots_rule(p: Array) -> ValueWithDifferential:
    """By the implicit function theorem, which holds for the coefficients that NumPy trims too."""
    found = _roots(p)
    count = len(found)
    # Each root's powers and distances are in units of its size, so that they do not overflow.
    units = np.maximum(np.abs(detached(found)), 1)[:, None]
    gaps = np.where(np.eye(count, dtype=bool), 1, (found[:, None] - found) / units)
    slopes = np.prod(gaps, 1, keepdims=True) * p[len(p) - count - 1 :][:1]
    exponents = (len(p) - count - np.arange(len(p))).astype(units.dtype)
    powers = vander(found / units[:, 0], len(p)) * units**exponents
    # A repeated root at zero stays there when the higher coefficients move.
    rates = degenerate(-powers / np.where((slopes == 0) & (powers == 0), 1, slopes))
    shown = marked(found[None, :], lambda: rates.T)[0]
    return ValueWithDifferential(shown, lambda dp: np.sum(rates.astype(found.dtype) * dp, 1))


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    factors = np.where(np.arange(len(x) if N is None else as_shape(N)[0]) > 0, x[:, None], 1)
    powers = accumulated(np.multiply, factors, 1, np.result_type(x, np.intp))
    return powers if known(increasing) else powers[:, ::-1]


@implements(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: float | None = None, *, w: Array = None) -> Array:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or len(x) == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError("expected a non-empty vector for x, and a 1D or 2D array of the same length for y")
    design = vander(x, int(deg) + 1)
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected a 1-d array of weights, of the same length as y")
        w = np.asarray(w)
        require_cast(w.dtype, design.dtype, "same_kind")
        design, y = (design * w[:, None]).astype(design.dtype), (y.T * w).T.astype(y.dtype)
    # Columns of one length improve the conditioning.
    lengths = np.sqrt(np.sum(design * design, 0))
    solution = np.linalg.lstsq(design / lengths, y, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)[0]
    return (solution.T / lengths).T
