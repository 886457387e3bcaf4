"""The cosine and sine transforms of `scipy.fft`, as Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from tangential._intrinsics import Array, generate, implements, known, refuse
from tangential._library.numpy.axes import as_tuple, one_axis, some_axes
from tangential._library.numpy.fourier import OPPOSITE_NORM, fitted
from tangential._library.numpy.matrices import inexact

_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


def _turns(x: Array, sign: int, offset: float = 0.0) -> Array:
    n = x.shape[-1]
    return np.exp(sign * 0.5j * math.pi / n * (np.arange(n) + offset)).astype(np.result_type(x, 1j))


def _ends_scaled(x: Array, factor: float, both: bool) -> Array:
    last = x.shape[-1] - 1 if both else 0
    return x * generate(x.shape[-1:], x.dtype, lambda k: factor if k == 0 or k == last else 1.0)


def _alternating(x: Array) -> Array:
    return x * generate(x.shape[-1:], x.dtype, lambda k: 1.0 - 2.0 * (k % 2))


def _cosines(x: Array, kind: int, orthogonalize: bool) -> Array:
    """Along the last axis, and not normalized."""
    n = x.shape[-1]
    if orthogonalize and kind in (1, 3):
        x = _ends_scaled(x, math.sqrt(2), kind == 1)
    if kind == 1:
        if n < 2:
            raise RuntimeError("a cosine transform of type 1 needs two points")
        result = np.fft.rfft(np.concatenate([x, x[..., -2:0:-1]], axis=-1)).real
    elif kind == 2:
        # Types 2 and 3 are transforms of the same length, of the even points and then the odd ones backwards.
        half = np.fft.rfft(np.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], axis=-1))
        half = 2 * half * _turns(x, -1)[: n // 2 + 1]
        result = np.concatenate([half.real, -half.imag[..., 1 : (n + 1) // 2][..., ::-1]], axis=-1)
    elif kind == 3:
        mirrored = np.concatenate([np.zeros_like(x[..., :1]), x[..., ::-1][..., : n // 2]], axis=-1)
        mixed = np.fft.irfft((x[..., : n // 2 + 1] - 1j * mirrored) * _turns(x, 1)[: n // 2 + 1], n, norm="forward")
        result = np.empty_like(mixed)
        result[..., ::2], result[..., 1::2] = mixed[..., : (n + 1) // 2], mixed[..., ::-1][..., : n // 2]
    else:
        result = 2 * (np.fft.fft(x * _turns(x, -1), 2 * n)[..., :n] * _turns(x, -1, 0.5)).real
    return _ends_scaled(result, math.sqrt(0.5), kind == 1) if orthogonalize and kind < 3 else result


def _sines(x: Array, kind: int, orthogonalize: bool) -> Array:
    if kind == 1:
        delayed = np.concatenate([np.zeros((*x.shape[:-1], 1), x.dtype), x], axis=-1)
        return -2 * np.fft.rfft(delayed, 2 * delayed.shape[-1]).imag[..., 1:-1]
    if kind == 2:
        return _cosines(_alternating(x), 2, orthogonalize)[..., ::-1]
    return _alternating(_cosines(x[..., ::-1], kind, orthogonalize))


def _along(name: str, x: Array, kind: int, n: Any, axis: int, norm: Any, orthogonalize: Any) -> Array:
    x, kind, norm = inexact(x), known(kind), "backward" if norm is None else known(norm)
    if x.dtype.kind == "c" and orthogonalize is not None:
        refuse("SciPy ignores `orthogonalize` for complex numbers", "transform the real and imaginary parts apart")
    axis, orthogonalize = one_axis(axis, x.ndim), norm == "ortho" if orthogonalize is None else known(orthogonalize)
    if norm not in OPPOSITE_NORM or kind not in _INVERSE_TYPE:
        raise ValueError('the type must be from 1 to 4, and the norm "backward", "ortho" or "forward"')
    length = x.shape[axis] if n is None else int(n)
    if length < 1:
        raise ValueError(f"invalid number of data points ({length}) specified")
    if name.startswith("i"):
        kind, norm = _INVERSE_TYPE[kind], OPPOSITE_NORM[norm]
    lines = np.swapaxes(x if n is None else fitted(x, axis, length), axis, -1)
    transform, beyond = (_cosines, -1) if name.endswith("dct") else (_sines, 1)
    result = transform(lines.real, kind, orthogonalize)
    if x.dtype.kind == "c":
        result = result + 1j * transform(lines.imag, kind, orthogonalize)
    period = 2.0 * (length + beyond * (kind == 1))
    factor = 1.0 if norm == "backward" else 1 / period if norm == "forward" else 1 / math.sqrt(period)
    return np.ascontiguousarray(np.swapaxes(result * factor, axis, -1))


def _transforms(name: str) -> dict[str, Callable[..., Array]]:
    def one(
        x: Array, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None, *, orthogonalize: Any = None
    ) -> Array:
        return _along(name, x, type, n, axis, norm, orthogonalize)

    def many(x: Array, type: int = 2, *, axes: Any = None, norm: Any = None, orthogonalize: Any = None) -> Array:
        x = np.asarray(x)
        for axis in some_axes(axes if axes is None else as_tuple(axes), x.ndim):
            x = _along(name, x, type, None, axis, norm, orthogonalize)
        return x

    return {name: one, f"{name}n": many}


for _stem in ("dct", "idct", "dst", "idst"):
    for _name, _function in _transforms(_stem).items():
        implements(getattr(scipy.fft, _name))(_function)
