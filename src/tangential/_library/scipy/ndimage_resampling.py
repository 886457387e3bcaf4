"""Resampling with the splines of `scipy.ndimage`, differentiable in the image, the coordinates and `cval`."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import ndimage

from tangential._declarations import transpose
from tangential._intrinsics import Array, at, call_python, generate, implements, known, primitive, refuse
from tangential._library.scipy.ndimage import MODES, for_each, source_of
from tangential._library.scipy.real_operands import real

_PADDING = 12  # that SciPy gives an image before its prefilter, in two of the modes
_SHORTEST_SYMMETRIC = 48
_FURTHEST = 2.0**50
Taps = tuple[tuple[int, float], ...]


def _run_prefilter(image: Array, order: int, axis: int, mode: str, is_transposed: bool) -> Array:
    """The filter is its own transpose, once mirrored ends count half. SciPy's start makes a short one less so."""
    if not is_transposed:
        return ndimage.spline_filter1d(image, order, axis, mode=mode)
    extent, lines = image.shape[axis], np.moveaxis(image, axis, -1)
    if extent < _SHORTEST_SYMMETRIC:
        return np.moveaxis(lines @ ndimage.spline_filter1d(np.eye(extent), order, 0, mode=mode), -1, axis)
    shares = np.ones(extent)
    shares[[0, -1]] = 0.5 if mode in ("mirror", "wrap", "constant", "grid-constant") else 1.0
    return np.moveaxis(shares * ndimage.spline_filter1d(lines / shares, order, mode=mode), -1, axis)


def _prefiltered(image: Array, order: int, axis: int, mode: str, is_transposed: bool) -> Array:
    return call_python(_run_prefilter, image, order, axis, mode, is_transposed, like=image)


@transpose(of=_prefiltered, wrt="image")
def _prefiltered_transposed(order: int, axis: int, mode: str, is_transposed: bool, t: Array) -> Array:
    return _prefiltered(t, order, axis, mode, not is_transposed)


def _checked(order: int, mode: str) -> tuple[int, str]:
    if not 0 <= known(order) <= 5:
        raise RuntimeError("spline order not supported")
    if known(mode) not in MODES:
        raise RuntimeError("boundary mode not supported")
    return known(order), known(mode)


def _result_dtype(image: Array, output: Any) -> Any:
    if isinstance(output, np.ndarray) or np.dtype(image.dtype if output is None else output).kind != "f":
        refuse("resampling is differentiable only if it returns a new float array", "pass `output=float`")
    return np.dtype(image.dtype if output is None else output)


@implements(ndimage.spline_filter1d)
def spline_filter1d(
    input: Array, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    image, dtype = real(input), _result_dtype(np.asarray(input), output)
    if 0 <= known(order) <= 1:
        return image.astype(dtype)
    order, mode = _checked(order, mode)
    return _prefiltered(image, order, normalize_axis_index(known(axis), image.ndim), mode, False).astype(dtype)


@implements(ndimage.spline_filter)
def spline_filter(input: Array, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> Array:
    if known(order) < 2:
        raise RuntimeError("spline order not supported")
    image = real(input, None).astype(_result_dtype(np.asarray(input), output))
    for axis in range(image.ndim):
        image = spline_filter1d(image, order, axis, image.dtype, mode)
    return image


def _folded(x: float, extent: int, mode: str) -> tuple[float, float]:
    """Where a coordinate beyond the edge looks, and how fast that moves with it. It is NaN for `cval`."""
    if mode in ("nearest", "grid-constant") or 0 <= x <= extent - 1:
        return x, 1.0
    if mode == "constant" or not math.isfinite(x):
        return math.nan, 0.0
    if extent <= 1:
        return 0.0, 0.0
    if mode == "wrap":  # the ends overlap, and a point on them looks at the further one
        return x % (extent - 1) or (extent - 1.0) * (x < 0), 1.0
    if mode == "grid-wrap":
        return x % extent, 1.0
    edge = 0.0 if mode == "mirror" else 0.5
    span = extent - 1 + 2 * edge
    turned = x % (2 * span)
    is_direct = turned < extent if x > 0 else turned <= span - edge
    return (turned, 1.0) if is_direct else (2 * (span - edge) - turned, -1.0)


def _weights(fraction: float, order: int) -> tuple[float, ...]:
    """Those of the B-splines that reach a point this far through its piece, by the recurrence of Cox and de Boor."""
    if order == 0:
        return (1.0,)
    lower = (0.0, *_weights(fraction, order - 1), 0.0)
    return tuple(
        ((order - k + fraction) * lower[k] + (k + 1 - fraction) * lower[k + 1]) / order for k in range(order + 1)
    )


def _taps(x: float, extent: int, order: int, mode: str) -> Taps:
    """The positions that one coordinate reads along its axis, with their weights. -1 is outside."""
    fixed = primitive("detach", x)
    place, slope = _folded(fixed, extent, mode)
    place = min(max(place, -_FURTHEST), _FURTHEST) + (0.0 if order % 2 else 0.5) if place == place else 0.0
    piece = math.floor(place)
    if order == 1 and place == extent - 1 and extent > 1 and mode in ("constant", "wrap"):
        piece -= 1  # every other knot takes the slope on its right, but beyond this one the image jumps
    weights = _weights(primitive("surrogate", place - piece, slope * x), order)
    first, edges = piece - order // 2, "mirror" if mode in ("constant", "wrap") else mode
    if mode == "grid-constant":
        return tuple((first + k if 0 <= first + k < extent else -1, weights[k]) for k in range(order + 1))
    return tuple((source_of(first + k, extent, edges), weights[k]) for k in range(order + 1))


def _blended(image: Array, taps: tuple[Taps, ...], index: tuple[int, ...], outside: Any) -> float:
    if len(index) < len(taps):
        return sum(weight * _blended(image, taps, (*index, place), outside) for place, weight in taps[len(index)])
    return float(at(image, *index)) if outside is None or min(index) >= 0 else outside


def _resampled(
    input: Array, shape: Any, coordinate: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool
) -> Array:
    """`coordinate(axis, index)` says where an element of the result lies in the image."""
    (order, mode), image, cval, padding = _checked(order, mode), real(input, None), float(real(cval)), 0
    dtype = _result_dtype(image, output)
    if image.ndim < 1 or len(shape) < 1:
        raise RuntimeError("input and output rank must be > 0")
    if not image.size and math.prod(shape):
        raise ValueError("an empty image cannot be resampled")
    if known(prefilter) and order > 1:
        if mode in ("nearest", "grid-constant"):
            padding = _PADDING
            image = (
                np.pad(image, padding, "edge") if mode == "nearest" else np.pad(image, padding, constant_values=cval)
            )
        image = spline_filter(image, order, np.float64, mode)
    axes = tuple(range(image.ndim))

    def element(*index: int) -> float:
        places = tuple(float(coordinate(axis, index)) + padding for axis in axes)
        folded = sum(_folded(primitive("detach", places[axis]), image.shape[axis], mode)[0] for axis in axes)
        if not math.isfinite(folded):
            return cval if mode == "constant" else math.nan
        taps = tuple(_taps(places[axis], image.shape[axis], order, mode) for axis in axes)
        return _blended(image, taps, (), cval if mode == "grid-constant" else None)

    return generate(shape, dtype, element)


@implements(ndimage.map_coordinates)
def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    places, (order, mode) = real(coordinates, None), _checked(order, mode)
    if places.ndim > 1 and len(places) != np.ndim(input):
        raise RuntimeError("invalid shape for coordinate array")

    def coordinate(axis: int, index: tuple[int, ...]) -> Any:
        return at(places, axis, *index)

    return _resampled(input, places.shape[1:], coordinate, output, order, mode, cval, prefilter)


@implements(ndimage.shift)
def shift(
    input: Array,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    steps = tuple(float(real(-step)) for step in for_each(shift, np.ndim(input)))

    def coordinate(axis: int, index: tuple[int, ...]) -> Any:
        return index[axis] + steps[axis]

    return _resampled(input, np.shape(input), coordinate, output, order, mode, cval, prefilter)
