"""Convolution from `scipy.signal`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from tangential._intrinsics import Array, at, generate, implements, refuse
from tangential._library.numpy.axes import Shape


def _window(first: Shape, second: Shape, mode: str, broadcasts: bool = False) -> tuple[Shape, Shape]:
    """Where the result starts in the full convolution, and its shape."""
    pairs = tuple(zip(first, second))
    if mode == "full":
        return (0,) * len(first), tuple([n + m - 1 for n, m in pairs])
    if mode == "same":
        return tuple([(m - 1) // 2 for m in second]), first
    if mode != "valid":
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    # An axis of length 1 may be broadcast, and then takes no part in this.
    least = 2 if broadcasts else 1
    if any(least <= n < m for n, m in pairs) and any(n > m >= least for n, m in pairs):
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
    return tuple([min(n, m) - 1 for n, m in pairs]), tuple([abs(n - m) + 1 for n, m in pairs])


def _operands(in1: Array, in2: Array) -> tuple[Array, Array]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if a.size == 0 or b.size == 0:
        raise ValueError("an argument of a convolution cannot be empty")
    if np.result_type(a, b).kind not in "fc":
        refuse("a convolution of integers has no derivative", "convert one of them to floats")
    return a, b


def _directly(a: Array, b: Array, starts: Shape, shape: Shape) -> Array:
    dtype = np.result_type(a, b)

    def total(place: Shape, taps: Shape) -> Any:
        axis = len(taps)
        if axis == a.ndim:
            return dtype.type(at(a, *[i - j for i, j in zip(place, taps)]) * at(b, *taps))
        result = dtype.type(0)
        for j in range(max(place[axis] - a.shape[axis] + 1, 0), min(place[axis] + 1, b.shape[axis])):
            result += total(place, (*taps, j))
        return result

    return generate(shape, dtype, lambda *place: total(tuple([i + start for i, start in zip(place, starts)]), ()))


@implements(signal.fftconvolve)
def fftconvolve(in1: Array, in2: Array, mode: str = "full") -> Array:
    a, b = _operands(in1, in2)
    if a.ndim == 0:
        return a * b
    starts, shape = _window(a.shape, b.shape, mode, True)
    full, axes = _window(a.shape, b.shape, "full")[1], tuple(range(a.ndim))
    is_real = np.result_type(a, b).kind != "c"
    forward, back = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    result = back(forward(a, full, axes) * forward(b, full, axes), full, axes)
    return result[tuple([slice(start, start + extent) for start, extent in zip(starts, shape)])].copy()


@implements(signal.convolve)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = _operands(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if a.ndim == 0:
        return a * b
    starts, shape = _window(a.shape, b.shape, mode)
    if method == "fft":
        return np.asarray(fftconvolve(a, b, mode), np.result_type(a, b))
    return _directly(a, b, starts, shape)


@implements(signal.correlate)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.conj(np.flip(in2)), mode, method)


@implements(signal.convolve2d)
def convolve2d(in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Array:
    a, b = _operands(in1, in2)
    if a.ndim != 2:
        raise ValueError("convolve2d inputs must both be 2-D arrays")
    if boundary not in ("fill", "wrap", "symm"):
        refuse(f"boundary={boundary!r} is not supported", 'pass "fill", "wrap" or "symm"')
    if np.size(fillvalue) != 1:
        raise ValueError("`fillvalue` must be scalar or an array with one element.")
    starts, shape = _window(a.shape, b.shape, mode)
    if mode == "valid":
        return _directly(a, b, starts, shape)
    rows, columns = len(b) - 1, b.shape[1] - 1
    a, widths = np.asarray(a, np.result_type(a, b)), ((rows, rows), (columns, columns))
    if boundary == "fill":
        padded = np.pad(a, widths, constant_values=fillvalue)
    else:
        padded = np.pad(a, widths, "wrap" if boundary == "wrap" else "symmetric")
    return _directly(padded, b, (starts[0] + rows, starts[1] + columns), shape)
