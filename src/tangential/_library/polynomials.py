"""Polynomials, convolution and linear interpolation."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.intrinsics import Array, at, generate, implements, implements_member, known, refuse
from tangential._library.axes import delivered
from tangential._library.cumulative import accumulated
from tangential._library.sorting import insertion_point, require_line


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
    a, v = _signal(a), _signal(v)
    return _slid(a, np.conj(v), mode, len(v) > len(a))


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
    return p if m == 0 else polyder(p[:-1] * np.arange(len(p) - 1, 0, -1), m - 1)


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
    length = max(len(first), len(second))
    return np.pad(first, (length - len(first), 0)), np.pad(second, (length - len(second), 0))


@implements(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_aligned(a1, a2))


def _untrimmed(p: Array) -> Array:
    """NumPy drops a leading coefficient that is zero, and its derivative would be lost with it."""
    p = _signal(p)
    if len(p) > 1 and not p[0]:
        raise ValueError("compiled code does not trim a polynomial's leading zeros: slice them off, or use np.convolve")
    return p


@implements(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    return convolve(_untrimmed(a1), _untrimmed(a2))


@implements(np.roots)
def roots(p: Array) -> Array:
    """Always complex, as `eigvals` is."""
    p = _untrimmed(p) * 1.0
    ratios, degree = -p[1:] / p[0], len(p) - 1
    companion = generate((degree, degree), p.dtype, lambda i, j: at(ratios, j) if i == 0 else p.dtype.type(i == j + 1))
    return np.linalg.eigvals(companion)


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    factors = np.where(np.arange(len(x) if N is None else N) > 0, x[:, None], 1)
    powers = accumulated(np.multiply, factors, 1, np.result_type(x, np.intp))
    return powers if known(increasing) else powers[:, ::-1]


@implements(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: float | None = None, *, w: Array = None) -> Array:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or len(x) == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError("expected a non-empty vector for x, and a 1D or 2D array of the same length for y")
    design = vander(x, deg + 1)
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected a 1-d array of weights, of the same length as y")
        design, y = design * np.asarray(w)[:, None], (y.T * np.asarray(w)).T
    # Columns of one length improve the conditioning.
    lengths = np.sqrt(np.sum(design * design, 0))
    solution = np.linalg.lstsq(design / lengths, y, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)[0]
    return (solution.T / lengths).T


def blended(low: Any, high: Any, share: Any) -> Any:
    """That share of the way from one to the other, and exact at both ends."""
    if np.isfinite(high - low):
        return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
    return low if share <= 0 else high if share >= 1 else low * (1 - share) + high * share


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Array:
    points, knots = np.asarray(x, np.float64), np.asarray(xp, np.float64)
    dtype = np.result_type(np.asarray(fp), np.float64)
    heights = np.asarray(fp, dtype)
    require_line(knots)
    require_line(heights)
    if len(knots) != len(heights):
        raise ValueError("fp and xp are not of the same length.")
    if len(knots) == 0 and points.size > 0:
        raise ValueError("array of sample points is empty")
    if period is not None:
        period = abs(period)
        if period <= 0:
            raise ValueError("period must be a non-zero value")
        order = np.argsort(knots % period)
        knots, heights = knots[order] % period, heights[order]
        knots = np.concatenate((knots[-1:] - period, knots, knots[:1] + period))
        return interp(points % period, knots, np.concatenate((heights[-1:], heights, heights[:1])))
    last = len(knots) - 1

    def element(*place: int) -> Any:
        point = at(points, *place)
        if point < at(knots, 0):
            return at(heights, 0) if left is None else dtype.type(left)
        if point > at(knots, last):
            return at(heights, last) if right is None else dtype.type(right)
        # At a knot the slope is that to its right, and at the last one that to its left.
        j = min(max(insertion_point(knots, point, True), 1), last)
        if last == 0 or at(knots, j) <= at(knots, j - 1):
            return dtype.type(point) if last > 0 and np.isnan(point) else at(heights, j)
        start = at(knots, j - 1)
        return blended(at(heights, j - 1), at(heights, j), (point - start) / (at(knots, j) - start))

    return delivered(generate(points.shape, dtype, element))
