"""The linear filters of `scipy.ndimage`, differentiable in the image, the weights, `sigma` and `cval`."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from scipy import ndimage

from tangential._intrinsics import Array, at, generate, implements, known, refuse
from tangential._library.numpy.matrices import with_derivative_of
from tangential._library.scipy.real_operands import real

MODES = ("reflect", "grid-mirror", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant")
_EPSILON = sys.float_info.epsilon


def _image(image: Array, output: Any) -> Array:
    image = np.asarray(image)
    if image.dtype.kind != "f" or output is not None:
        refuse("a filter is differentiable on a float image, with no `output`", "convert the image, and use the result")
    return image


def source_of(position: int, extent: int, mode: str) -> int:
    """Where a position beyond the edge takes its value from."""
    if mode in ("wrap", "grid-wrap"):
        return position % max(extent, 1)
    if mode == "mirror":
        folded = position % max(2 * extent - 2, 1)
        return min(folded, 2 * extent - 2 - folded)
    if mode in ("reflect", "grid-mirror"):
        folded = position % max(2 * extent, 1)
        return min(folded, 2 * extent - 1 - folded)
    return min(max(position, 0), extent - 1)


def _extended(image: Array, axis: int, size: int, origin: int, mode: str, cval: Any) -> Array:
    """The image in float64, with the margins that a filter of this size needs along one axis."""
    if known(mode) not in MODES:
        raise RuntimeError("boundary mode not supported")
    if size < 1:
        raise RuntimeError("no filter weights given")
    if np.ndim(cval) > 0:
        raise TypeError("`cval` must be a number")
    extent, before, cval = image.shape[axis], size // 2 + origin, float(real(cval))
    if not 0 <= before < size:
        raise ValueError("Invalid origin; origin must satisfy -(len(weights) // 2) <= origin <= (len(weights)-1) // 2")
    sources = generate((extent + size - 1,), np.int64, lambda i: source_of(i - before, extent, mode))

    def element(*index: int) -> float:
        if extent == 0 or (mode.endswith("constant") and not 0 <= index[axis] - before < extent):
            return cval
        return float(at(image, *index[:axis], at(sources, index[axis]), *index[axis + 1 :]))

    return generate((*image.shape[:axis], len(sources), *image.shape[axis + 1 :]), np.float64, element)


def _window(extended: Array, axis: int, start: int, length: int) -> Array:
    return extended[(slice(None),) * axis + (slice(start, start + length),)]


def _add_window(total: Array, extended: Array, weights: Array, axes: tuple[int, ...], skips_zeros: bool) -> None:
    if axes:
        for k in range(len(weights)):
            _add_window(total, _window(extended, axes[0], k, total.shape[axes[0]]), weights[k], axes[1:], skips_zeros)
    elif skips_zeros and weights == 0:
        # It adds nothing, even at a NaN, but it still has a derivative.
        total += weights * np.where(np.isfinite(extended), extended, 0.0)
    else:
        total += weights * extended


def _correlated(
    image: Array, weights: Array, axes: tuple[int, ...], mode: str, cval: Any, origins: Any, skips_zeros: bool = False
) -> Array:
    weights, extended = real(weights), image
    if weights.ndim != len(axes):
        raise RuntimeError("filter weights array has incorrect shape.")
    for axis, size, origin in zip(axes, weights.shape, origins):
        extended = _extended(extended, axis, size, origin, mode, cval)
    total = np.zeros(image.shape)
    _add_window(total, extended, weights, axes, skips_zeros)
    return np.asarray(total, image.dtype)


def for_each(value: Any, count: int) -> tuple[Any, ...]:
    if isinstance(value, str) or (not isinstance(value, (tuple, list)) and np.ndim(value) == 0):
        return (value,) * count
    if len(value) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return tuple(value[i] for i in range(count))


def _axes(axes: Any, image: Array) -> tuple[int, ...]:
    return tuple(range(image.ndim)) if axes is None else normalize_axis_tuple(known(axes), image.ndim)


@implements(ndimage.correlate)
def correlate(
    input: Array, weights: Array, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Array:
    image, weights = _image(input, output), real(weights)
    # SciPy leaves out the weights that are not larger than this.
    weights = with_derivative_of(weights, np.where(np.abs(weights) > _EPSILON, weights, 0.0))
    return _correlated(image, weights, _axes(None, image), mode, cval, for_each(origin, image.ndim), True)


@implements(ndimage.convolve)
def convolve(
    input: Array, weights: Array, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Array:
    weights = np.asarray(weights)
    origins = tuple(size % 2 - 1 - shift for size, shift in zip(weights.shape, for_each(origin, weights.ndim)))
    return correlate(input, np.flip(weights), output, mode, cval, origins)


@implements(ndimage.correlate1d)
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    image = _image(input, output)
    return _correlated(image, weights, (normalize_axis_index(known(axis), image.ndim),), mode, cval, (origin,))


@implements(ndimage.convolve1d)
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    return correlate1d(input, np.asarray(weights)[::-1], axis, output, mode, cval, len(weights) % 2 - 1 - origin)


@implements(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Array, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Array:
    """A running sum, as SciPy's is, so that a NaN reaches the rest of its line."""
    image = _image(input, output)
    axis = normalize_axis_index(known(axis), image.ndim)
    extended, extent = _extended(image, axis, size, origin, mode, cval), image.shape[axis]
    steps = max(extent - 1, 0)
    first = np.sum(_window(extended, axis, 0, size), axis, keepdims=True)
    changes = np.concatenate((first, _window(extended, axis, size, steps) - _window(extended, axis, 0, steps)), axis)
    return np.asarray(_window(np.cumsum(changes, axis), axis, 0, extent) / size, image.dtype)


@implements(ndimage.uniform_filter)
def uniform_filter(
    input: Array,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    image = _image(input, output)
    axes = _axes(axes, image)
    for axis, width, edge, shift in zip(axes, *[for_each(value, len(axes)) for value in (size, mode, origin)]):
        image = uniform_filter1d(image, int(width), axis, None, edge, cval, shift) if width > 1 else image.copy()
    return image if axes else image.copy()


def _gaussian(sigma: Any, order: int, truncate: Any, radius: Any) -> Array:
    """The weights to correlate with."""
    if order < 0:
        raise ValueError("order must be non-negative")
    if type(sigma) in (int, float) and sigma * sigma == 0:
        raise ZeroDivisionError("float division by zero")
    sigma = real(sigma)[()]
    reach = math.trunc(truncate * float(sigma) + 0.5)
    reach = reach if radius is None else radius
    if reach < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    z = np.arange(-reach, reach + 1) / sigma
    bell = np.exp(-0.5 * z * z)
    # Each derivative multiplies the bell by the next Hermite polynomial.
    weights, previous = bell / np.sum(bell), np.zeros(len(z))
    for degree in range(order):
        weights, previous = (z * weights - degree * previous / sigma) / sigma, weights
    return weights


@implements(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Array,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Array:
    weights, image = _gaussian(sigma, order, truncate, radius), _image(input, output)
    if order % 2 == 0:
        return correlate1d(image, weights, axis, None, mode, cval)
    # Differences come first, so that a flat image gives just zero.
    axis, middle = normalize_axis_index(known(axis), image.ndim), len(weights) // 2
    extended, extent = _extended(image, axis, len(weights), 0, mode, cval), image.shape[axis]
    total = weights[middle] * _window(extended, axis, middle, extent)
    for k in range(middle):
        total += weights[k] * (_window(extended, axis, k, extent) - _window(extended, axis, 2 * middle - k, extent))
    return np.asarray(total, image.dtype)


@implements(ndimage.gaussian_filter)
def gaussian_filter(
    input: Array,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    image = _image(input, output)
    axes = _axes(axes, image)
    radii = (None,) * len(axes) if radius is None else for_each(radius, len(axes))
    settings = [for_each(value, len(axes)) for value in (sigma, order, mode)]
    for axis, reach, width, degree, edge in zip(axes, radii, *settings):
        if real(width) > 1e-15:
            image = gaussian_filter1d(image, width, axis, degree, None, edge, cval, truncate, radius=reach)
        else:
            image = image.copy()
    return image if axes else image.copy()


@implements(ndimage.laplace)
def laplace(input: Array, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
    image = _image(input, output)
    edges = for_each(mode, image.ndim)
    if not edges:
        return image.copy()
    return sum(correlate1d(image, (1.0, -2.0, 1.0), axis, None, edge, cval) for axis, edge in enumerate(edges))


@implements(ndimage.gaussian_laplace)
def gaussian_laplace(
    input: Array, sigma: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0, *, truncate: Any = 4.0
) -> Array:
    image = _image(input, output)
    if not isinstance(mode, str):
        refuse("`gaussian_laplace` is differentiable with one mode only", "add up `gaussian_filter` of order 2")
    if image.ndim == 0:
        return image.copy()
    orders = tuple(tuple(2 * (i == axis) for i in range(image.ndim)) for axis in range(image.ndim))
    return sum(gaussian_filter(image, sigma, order, None, mode, cval, truncate) for order in orders)


def _edge_detector(smoothing: tuple[float, float, float]) -> Callable[..., Array]:
    def detect(input: Array, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
        image = _image(input, output)
        axis, edges = normalize_axis_index(known(axis), image.ndim), for_each(mode, image.ndim)
        image = correlate1d(image, (-1.0, 0.0, 1.0), axis, None, edges[axis], cval)
        for other, edge in enumerate(edges):
            if other != axis:
                image = correlate1d(image, smoothing, other, None, edge, cval)
        return image

    return detect


implements(ndimage.sobel)(_edge_detector((1.0, 2.0, 1.0)))
implements(ndimage.prewitt)(_edge_detector((1.0, 1.0, 1.0)))
