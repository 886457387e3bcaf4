"""`np.fft`. NumPy's C loop does each transform along one axis, and the transpose of one is another."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]
from numpy.lib.array_utils import normalize_axis_index

from tangential._declarations import transpose
from tangential._intrinsics import Array, at, at_compile_time, call_loop, generate, implements, known, refuse
from tangential._library.numpy.axes import require_divisor
from tangential._library.numpy.matrices import inexact, real_dtype

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
ADJOINT_KIND = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}


def _with_extent(shape: tuple[int, ...], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _transform(x: Array, kind: str, n: int, axis: int, norm: str) -> Array:
    """Of a signal of length `n`. The input already has the length and dtype that this kind takes."""
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    extent, dtype = n // 2 + 1 if kind == "rfft" else n, real_dtype(x) if kind == "irfft" else np.result_type(x, 1j)
    if axis == x.ndim - 1:
        result = _of_rows(x.reshape(before, x.shape[axis]), kind, n, norm, np.empty((before, extent), dtype))
    elif axis == 0:
        result = _of_rows(x.reshape(len(x), after).T, kind, n, norm, np.empty((extent, after), dtype).T).T
    else:
        return np.swapaxes(_transform(np.swapaxes(x, axis, -1), kind, n, x.ndim - 1, norm), axis, -1).copy()
    return result.reshape(_with_extent(x.shape, axis, extent))


def _of_rows(rows: Array, kind: str, n: int, norm: str, like: Array) -> Array:
    size = real_dtype(rows).type(n)
    divisor = np.sqrt(size) if norm == "ortho" else size ** int((norm == "backward") == kind.startswith("i"))
    factors = np.broadcast_to(np.full(1, 1 / divisor), len(rows))
    if kind != "rfft":
        return call_loop(getattr(_pocketfft_umath, kind), rows, factors, like=(like,))[0]
    if n % 2:
        return call_loop(_pocketfft_umath.rfft_n_odd, rows, factors, like=(like,))[0]
    return call_loop(_pocketfft_umath.rfft_n_even, rows, factors, like=(like,))[0]


@transpose(of=_transform, wrt="x")
def _transform_transposed(kind: str, n: int, axis: int, norm: str, t: Array) -> Array:
    if kind in ("fft", "ifft"):
        return _transform(t, ADJOINT_KIND[kind], n, axis, OPPOSITE_NORM[norm])
    # How many frequencies of the whole spectrum each one of the half stands for.
    counts = generate((n // 2 + 1,), real_dtype(t), lambda k: 1.0 if k == 0 or 2 * k == n else 2.0)
    counts = counts[(slice(None),) + (None,) * (t.ndim - 1 - axis)]
    if kind == "rfft":
        return _transform(t * (1 / counts), "irfft", n, axis, OPPOSITE_NORM[norm])
    return _transform(t, "rfft", n, axis, OPPOSITE_NORM[norm]) * counts


def _along(kind: str, x: Array, n: int | None, axis: int, norm: str | None) -> Array:
    x, norm = inexact(x), "backward" if norm is None else known(norm)
    axis = normalize_axis_index(known(axis), x.ndim)
    if norm not in OPPOSITE_NORM:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if kind == "rfft" and x.dtype.kind == "c":
        raise TypeError("rfft takes real input")
    length = int(n) if n is not None else 2 * (x.shape[axis] - 1) if kind == "irfft" else x.shape[axis]
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    if n is not None:
        x = fitted(x, axis, length // 2 + 1 if kind == "irfft" else length)
    return _transform(x if kind == "rfft" else np.asarray(x, np.result_type(x, 1j)), kind, length, axis, norm)


def fitted(x: Array, axis: int, extent: int) -> Array:
    def element(*index: int) -> Any:
        return at(x, *index) if index[axis] < x.shape[axis] else x.dtype.type(0)

    return generate(_with_extent(x.shape, axis, extent), x.dtype, element)


@at_compile_time
def _repeats(axes: tuple[int, ...], rank: int) -> bool:
    return len({normalize_axis_index(axis, rank) for axis in axes}) < len(axes)


def _along_each(kind: str, x: Array, sizes: Any, axes: Any, norm: str | None) -> Array:
    x = np.asarray(x)
    axes = tuple(range(-(x.ndim if sizes is None else len(sizes)), 0) if axes is None else known(axes))
    if sizes is None:
        lengths: tuple[Any, ...] = (None,) * len(axes)
    elif len(sizes) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    else:
        lengths = tuple(x.shape[axes[i]] if sizes[i] == -1 else sizes[i] for i in range(len(axes)))
    if kind in ("rfft", "irfft"):
        if not axes:
            raise IndexError("a real transform needs an axis")
        if _repeats(axes, x.ndim):
            refuse("a real transform cannot repeat an axis", "transform along one axis at a time")
    if kind == "irfft":
        for axis, length in zip(axes[:-1], lengths):
            x = _along("ifft", x, length, axis, norm)
        return _along(kind, x, lengths[-1], axes[-1], norm)
    for position, (axis, length) in enumerate(zip(axes[::-1], lengths[::-1])):
        x = _along("fft" if kind == "rfft" and position else kind, x, length, axis, norm)
    return x


def transforms(kind: str) -> dict[str, Callable[..., Array]]:
    def one(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        return _along(kind, a, n, axis, norm)

    def two(a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
        return _along_each(kind, a, s, axes, norm)

    def many(a: Array, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
        return _along_each(kind, a, s, axes, norm)

    return {kind: one, f"{kind}2": two, f"{kind}n": many}


TRANSFORMS = {name: function for kind in ADJOINT_KIND for name, function in transforms(kind).items()}
for _name, _function in TRANSFORMS.items():
    implements(getattr(np.fft, _name))(_function)


@implements(np.fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _along("irfft", np.conj(a), n, axis, OPPOSITE_NORM[known(norm) or "backward"])


@implements(np.fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return np.conj(_along("rfft", a, n, axis, OPPOSITE_NORM[known(norm) or "backward"]))


@implements(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Array:
    require_divisor(n * d)
    return generate((n,), np.int64, lambda k: k if 2 * k < n else k - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Array:
    require_divisor(n * d)
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    x = np.asarray(x)
    axes = tuple(range(x.ndim)) if axes is None else (known(axes),) if np.isscalar(axes) else tuple(known(axes))
    return np.roll(x, tuple(direction * (x.shape[axis] // 2) for axis in axes), axes)


@implements(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, -1)
