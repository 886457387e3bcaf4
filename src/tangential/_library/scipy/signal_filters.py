"""The recursive and smoothing filters of `scipy.signal`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from tangential._intrinsics import Array, at, at_compile_time, generate, implements, known, put, refuse
from tangential._library.numpy.axes import for_each, one_axis
from tangential._library.scipy.ndimage import convolve1d


def _coefficients(b: Array, a: Array) -> tuple[Array, Array]:
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if b.ndim != 1 or a.ndim != 1 or len(b) == 0 or len(a) == 0:
        raise ValueError("the coefficients must be vectors that are not empty")
    if not a[0]:
        raise ValueError("the first coefficient of the denominator must not be zero")
    return b, a


def _normalized(b: Array, a: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Of one length, and with 1 first in the denominator."""
    if dtype.kind not in "fc":
        refuse("a filter of integers has no derivative", "convert the signal to floats")
    forward, backward = np.zeros(max(len(a), len(b)), dtype), np.zeros(max(len(a), len(b)), dtype)
    forward[: len(b)], backward[: len(a)] = b, a
    return forward / dtype.type(a[0]), backward / dtype.type(a[0])


def _convolve(b: Array, inputs: Array, outputs: Array, states: Array) -> None:
    """A filter with no feedback forgets a NaN, as it would not in `_recur`."""
    length = inputs.shape[-1]

    def at_time(lane: tuple[int, ...], now: int) -> Any:
        total = at(states, *lane, now) if now < len(b) - 1 else b.dtype.type(0)
        for k in range(max(now + 1 - length, 0), min(len(b), now + 1)):
            total += b.dtype.type(at(b, k) * at(inputs, *lane, now - k))
        return total

    for_each(inputs.shape, lambda *place: put(outputs, at_time(place[:-1], place[-1]), *place))
    states[...] = generate(states.shape, b.dtype, lambda *place: at_time(place[:-1], length + place[-1]))


def _recur(b: Array, a: Array, inputs: Array, outputs: Array, states: Array) -> None:
    """Along the last axis, in SciPy's own form. The delays of a short filter stay in registers."""
    order = len(a) - 1

    def visit(*lane: int) -> None:
        delays = np.zeros(order + 1, a.dtype)
        for k in range(order):
            put(delays, at(states, *lane, k), k)
        for now in range(inputs.shape[-1]):
            given = a.dtype.type(at(inputs, *lane, now))
            found = at(delays, 0) + at(b, 0) * given
            for k in range(order):
                put(delays, at(delays, k + 1) + at(b, k + 1) * given - at(a, k + 1) * found, k)
            put(outputs, found, *lane, now)
        for k in range(order):
            put(states, at(delays, k), *lane, k)

    for_each(inputs.shape[:-1], visit)


@implements(signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    (b, a), x, is_recursive = _coefficients(b, a), np.asarray(x), np.size(a) > 1
    dtype, axis = np.result_type(b, a, x, x if zi is None else np.asarray(zi)), one_axis(axis, x.ndim)
    (b, a), result = _normalized(b, a, dtype), np.empty(x.shape, dtype)
    inputs, outputs = np.moveaxis(x, axis, -1), np.moveaxis(result, axis, -1)
    states = np.zeros((*inputs.shape[:-1], len(a) - 1), dtype)
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != len(a) - 1:
            raise ValueError("Unexpected shape for zi")
        states[...] = np.moveaxis(zi, axis, -1)
    if is_recursive:
        _recur(b, a, inputs, outputs, states)
    else:
        _convolve(b, inputs, outputs, states)
    return result if zi is None else (result, np.moveaxis(states, -1, axis).copy())


def _steady(b: Array, a: Array) -> Array:
    """The delays after an input of 1 for ever."""
    b, a = _normalized(b, a, np.result_type(b, a, 1.0))
    if np.sum(a) == 0:
        raise ValueError("the filter has a pole at 1, so it has no steady state")
    return np.cumsum((b - a * (np.sum(b) / np.sum(a)))[:0:-1])[::-1]


def _sections(sos: Array) -> Array:
    sos = np.atleast_2d(sos)
    if sos.ndim != 2 or sos.shape[1] != 6 or not np.all(sos[:, 3] == 1):
        raise ValueError("sos must have the shape (n_sections, 6), with ones in sos[:, 3]")
    return sos


def _cascade(sos: Array, x: Array, is_steady: bool) -> Array:
    """Along the last axis. If `is_steady`, the input has always had its first value."""
    result = np.array(x, np.result_type(sos, x))
    for row in sos:
        states = np.zeros((*x.shape[:-1], 2), result.dtype)
        if is_steady:
            states[...] = _steady(row[:3], row[3:]) * result[..., :1]
        following = np.empty(x.shape, result.dtype)
        _recur(*_normalized(row[:3], row[3:], result.dtype), result, following, states)
        result = following
    return result


@implements(signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1) -> Array:
    axis = one_axis(axis, np.ndim(x))
    return np.moveaxis(_cascade(_sections(sos), np.moveaxis(x, axis, -1), False), -1, axis)


def _both_ways(run: Any, x: Array, axis: int, padtype: Any, padlen: Any, taps: int) -> Array:
    axis, padtype = one_axis(axis, np.ndim(x)), known(padtype)
    if padtype not in ("even", "odd", "constant", None):
        raise ValueError("padtype must be 'even', 'odd', 'constant', or None")
    x, edge = np.moveaxis(x, axis, -1), 0 if padtype is None else 3 * taps if padlen is None else max(padlen, 0)
    length = x.shape[-1]
    if length <= edge:
        raise ValueError(f"The length of the input vector x must be greater than padlen, which is {edge}.")

    def margin(end: Array, mirrored: Array) -> Array:
        return 2 * end - mirrored if padtype == "odd" else mirrored if padtype == "even" else end + 0 * mirrored

    before, after = margin(x[..., :1], x[..., 1 : edge + 1]), margin(x[..., -1:], x[..., length - 1 - edge : -1])
    extended = np.concatenate([before[..., ::-1], x, after[..., ::-1]], axis=-1)
    return np.moveaxis(run(run(extended)[..., ::-1])[..., ::-1][..., edge : edge + length], -1, axis)


@implements(signal.filtfilt)
def filtfilt(b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Array:
    b, a = _coefficients(b, a)
    if max(len(a), len(b)) < 2:
        raise ValueError("The length of `a` along the last axis must be at least 2.")

    def run(x: Array) -> Array:
        return lfilter(b, a, x, zi=_steady(b, a) * x[..., :1])[0]

    return _both_ways(run, x, axis, padtype, padlen, max(len(a), len(b)))


@implements(signal.sosfiltfilt)
def sosfiltfilt(sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Array:
    sos = _sections(sos)
    taps = 2 * len(sos) + 1 - min(int(np.sum(sos[:, 2] == 0)), int(np.sum(sos[:, 5] == 0)))
    return _both_ways(lambda x: _cascade(sos, x, True), x, axis, padtype, padlen, taps)


@at_compile_time
def _smoothing(window: int, order: int, derivative: int, mode: str) -> tuple[Array, Array]:
    """SciPy's weights, and its matrix for a signal of one window, which has the weights for the ends."""
    ends = signal.savgol_filter(np.eye(window), window, order, derivative, mode=mode)
    return signal.savgol_coeffs(window, order, derivative), ends


@implements(signal.savgol_filter)
def savgol_filter(
    x: Array, window_length: int, polyorder: int, deriv: int = 0, delta: Any = 1.0, axis: int = -1, mode: str = "interp"
) -> Array:
    x, window, mode = np.asarray(x), known(window_length), known(mode)
    if x.dtype.kind == "c":
        refuse("SciPy drops the imaginary part here", "filter the real and imaginary parts apart")
    axis, (weights, ends) = one_axis(axis, x.ndim), _smoothing(window, known(polyorder), known(deriv), mode)
    x, half = np.moveaxis(x if x.dtype == np.float32 else np.asarray(x, np.float64), axis, -1), window // 2
    result = convolve1d(x, weights, mode="constant" if mode == "interp" else mode)
    if mode == "interp":
        if window > x.shape[-1]:
            raise ValueError("If mode is 'interp', window_length must be less than or equal to the size of x.")
        result[..., :half] = x[..., :window] @ ends[:, :half]
        result[..., x.shape[-1] - half :] = x[..., -window:] @ ends[:, window - half :]
    result *= 1 / float(delta) ** deriv
    return np.moveaxis(result, -1, axis)
