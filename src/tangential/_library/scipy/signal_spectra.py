"""Power spectra and the analytic signal, from `scipy.signal`."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from scipy import signal

from tangential._intrinsics import Array, at, generate, implements, known, refuse
from tangential._library.numpy.axes import one_axis
from tangential._library.scipy.real_operands import real

_USUAL_SEGMENT = 256


@implements(signal.hilbert)
def hilbert(x: Array, N: Any = None, axis: int = -1) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        raise ValueError("x must be real.")
    axis = one_axis(axis, x.ndim)
    length = x.shape[axis] if N is None else N
    if length <= 0:
        raise ValueError("N must be positive.")
    half = np.fft.rfft(np.moveaxis(x if x.dtype.kind == "f" else np.asarray(x, np.float64), axis, -1), length)
    return np.moveaxis(np.fft.ifft(_folded(half, length), length), -1, axis)


def _folded(half: Array, length: int) -> Array:
    """Half of a real signal's spectrum, with each frequency doubled that stands for its negative too."""
    places = np.arange(half.shape[-1])
    return np.where((places > 0) & (2 * places < length), 2 * half, half)


def _weights(window: Any, length: int) -> Array:
    """The window that has this name, and perhaps parameters. The usual two need no call of Python."""
    if window == "boxcar":
        return np.ones(length)
    if window in ("hann", "hann_periodic"):
        return np.where(length > 1, 0.5 - 0.5 * np.cos(2 * math.pi / length * np.arange(length)), 1.0)
    return real(signal.get_window(window, length))


def _window(window: Any, nperseg: Any, available: int) -> Array:
    if isinstance(window, (str, tuple)):
        length = _USUAL_SEGMENT if nperseg is None else int(nperseg)
        if length < 1:
            raise ValueError("nperseg must be a positive integer")
        if length > available:
            warnings.warn("nperseg is greater than the length of the signal, which is used in its place", stacklevel=1)
        return _weights(window, min(length, available))
    weights = real(window)
    if weights.ndim != 1 or not 0 < len(weights) <= available or not np.all(np.isfinite(weights)):
        raise ValueError("the window must be a finite vector that is no longer than the signal")
    if nperseg is not None and nperseg != len(weights):
        raise ValueError("nperseg must be the length of the window")
    return weights


def _detrended(segments: Array, kind: Any) -> Array:
    if kind is False:
        return segments
    if kind not in ("constant", "linear"):
        refuse("this `detrend` is not supported", 'pass "constant", "linear" or False')
    centred, length = segments - np.mean(segments, -1, keepdims=True), segments.shape[-1]
    if kind == "constant":
        return centred
    if not np.all(np.isfinite(segments)):
        raise ValueError("array must not contain infs or NaNs")
    ramp = np.arange(length) - (length - 1) / 2
    return centred - ramp * (np.sum(centred * ramp, -1, keepdims=True) / max(np.sum(ramp * ramp), 0.5))


def _averaged(powers: Array, average: str) -> Array:
    """Over the segments, which are the last axis but one."""
    if average == "mean":
        return np.mean(powers, -2)
    if average != "median":
        refuse(f"average={average!r} is not supported", 'pass "mean" or "median"')
    # The median of exponential variables falls short of their mean by an alternating harmonic sum.
    ranks = np.arange(1, (powers.shape[-2] - 1) // 2 * 2 + 2)
    return np.median(powers, -2) / np.sum(np.where(ranks % 2 == 1, 1.0, -1.0) / ranks)


@implements(signal.welch)
def welch(
    x: Array,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    x, fs = np.asarray(x), real(fs)[()]
    axis, dtype = one_axis(axis, x.ndim), np.float32 if np.result_type(x, np.complex64) == np.complex64 else np.float64
    x = np.moveaxis(np.asarray(x, np.result_type(x, np.float64)), axis, -1)
    if x.size == 0:
        raise ValueError("the signal must not be empty")
    weights = _window(window, nperseg, x.shape[-1])
    length = len(weights)
    padded, overlap = length if nfft is None else int(nfft), length // 2 if noverlap is None else int(noverlap)
    if padded < length or overlap >= length:
        raise ValueError("nfft must be at least nperseg, and noverlap must be less than it")
    if scaling not in ("density", "spectrum") or not 0 < fs < math.inf:
        raise ValueError("scaling must be 'density' or 'spectrum', and fs must be positive and finite")
    step = length - overlap
    shape = (*x.shape[:-1], (x.shape[-1] - overlap) // step, length)
    segments = generate(shape, x.dtype, lambda *place: at(x, *place[:-2], place[-2] * step + place[-1]))
    size = np.sqrt(fs * np.sum(weights * weights)) if scaling == "density" else np.sum(weights)
    segments = _detrended(segments, known(detrend)) * (weights / size)
    is_half = known(return_onesided) and x.dtype.kind != "c"
    spectra = (np.fft.rfft if is_half else np.fft.fft)(segments, padded)
    power = _averaged(spectra.real**2 + spectra.imag**2, known(average))
    frequencies = (np.fft.rfftfreq if is_half else np.fft.fftfreq)(padded, 1 / fs)
    return frequencies, np.moveaxis(np.asarray(_folded(power, padded) if is_half else power, dtype), -1, axis)


@implements(signal.periodogram)
def periodogram(
    x: Array,
    fs: Any = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    x = np.asarray(x)
    axis = one_axis(axis, x.ndim)
    x = np.moveaxis(np.moveaxis(x, axis, -1)[..., :nfft], -1, axis)
    window = "boxcar" if window is None else window
    return welch(x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)
