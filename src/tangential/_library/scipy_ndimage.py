"""The linear filters of `scipy.ndimage`, differentiable in the image, the weights, `sigma` and `cval`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from scipy import ndimage

from tangential._frontend.intrinsics import Array, at, generate, implements, known, refuse

MODES = ("reflect", "grid-mirror", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant")


def _image(image: Array, output: Any) -> Array:
    image = np.asarray(image)
    if image.dtype.kind != "f" or output is not None:
        refuse("a filter is differentiable on a float image, with no `output`", "convert the image, and use the result")
    return image


def _source(position: int, extent: int, mode: str) -> int:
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
    extent, before = image.shape[axis], size // 2 + origin
    if not 0 <= before < size:
        raise ValueError("Invalid origin; origin must satisfy -(len(weights) // 2) <= origin <= (len(weights)-1) // 2")
    sources = generate((extent + size - 1,), np.int64, lambda i: _source(i - before, extent, mode))

    def element(*index: int) -> float:
        if extent == 0 or (mode.endswith("constant") and not 0 <= index[axis] - before < extent):
            return float(cval)
        return float(at(image, *index[:axis], at(sources, index[axis]), *index[axis + 1 :]))

    return generate((*image.shape[:axis], len(sources), *image.shape[axis + 1 :]), np.float64, element)


def _add_window(total: Array, extended: Array, weights: Array, axes: tuple[int, ...]) -> None:
    if not axes:
        total += weights * extended
        return
    for k in range(len(weights)):
        window = (slice(None),) * axes[0] + (slice(k, k + total.shape[axes[0]]),)
        _add_window(total, extended[window], weights[k], axes[1:])


def _correlated(image: Array, weights: Array, axes: tuple[int, ...], mode: str, cval: Any, origins: Any) -> Array:
    if np.iscomplexobj(weights):
        refuse("a filter is differentiable with real weights only", "filter with each part in turn")
    weights, extended = np.asarray(weights, np.float64), image
    if weights.ndim != len(axes):
        raise RuntimeError("filter weights array has incorrect shape.")
    for axis, size, origin in zip(axes, weights.shape, origins):
        extended = _extended(extended, axis, size, origin, mode, cval)
    total = np.zeros(image.shape)
    _add_window(total, extended, weights, axes)
    return np.asarray(total, image.dtype)


def _for_each(value: Any, count: int) -> tuple[Any, ...]:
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
    image = _image(input, output)
    return _correlated(image, weights, _axes(None, image), mode, cval, _for_each(origin, image.ndim))


@implements(ndimage.convolve)
def convolve(
    input: Array, weights: Array, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Array:
    weights = np.asarray(weights)
    origins = tuple(size % 2 - 1 - shift for size, shift in zip(weights.shape, _for_each(origin, weights.ndim)))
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
    return correlate1d(input, np.ones(max(size, 0)) / size, axis, output, mode, cval, origin)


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
    for axis, width, edge, shift in zip(axes, *[_for_each(value, len(axes)) for value in (size, mode, origin)]):
        image = uniform_filter1d(image, max(int(width), 1), axis, None, edge, cval, shift if width > 1 else 0)
    return image if axes else image.copy()


def _gaussian(sigma: Any, order: int, truncate: Any, radius: Any) -> Array:
    """The weights to correlate with."""
    if order < 0:
        raise ValueError("order must be non-negative")
    reach = math.floor(truncate * float(sigma) + 0.5) if radius is None else radius
    if reach < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    z = np.arange(-reach, reach + 1) / float(sigma)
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
    return correlate1d(input, _gaussian(sigma, order, truncate, radius), axis, output, mode, cval)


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
    radii = (None,) * len(axes) if radius is None else _for_each(radius, len(axes))
    settings = [_for_each(value, len(axes)) for value in (sigma, order, mode)]
    for axis, reach, width, degree, edge in zip(axes, radii, *settings):
        weights = _gaussian(width, degree, truncate, reach) if width > 1e-15 else np.ones(1)
        image = correlate1d(image, weights, axis, None, edge, cval)
    return image if axes else image.copy()


@implements(ndimage.laplace)
def laplace(input: Array, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
    image = _image(input, output)
    edges = _for_each(mode, image.ndim)
    return sum(correlate1d(image, (1.0, -2.0, 1.0), axis, None, edge, cval) for axis, edge in enumerate(edges))


@implements(ndimage.gaussian_laplace)
def gaussian_laplace(
    input: Array, sigma: Any, output: Any = None, mode: str = "reflect", cval: Any = 0.0, *, truncate: Any = 4.0
) -> Array:
    image = _image(input, output)
    if not isinstance(mode, str):
        refuse("`gaussian_laplace` is differentiable with one mode only", "add up `gaussian_filter` of order 2")
    orders = tuple(tuple(2 * (i == axis) for i in range(image.ndim)) for axis in range(image.ndim))
    return sum(gaussian_filter(image, sigma, order, None, mode, cval, truncate) for order in orders)


def _edge_detector(smoothing: tuple[float, float, float]) -> Callable[..., Array]:
    def detect(input: Array, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Array:
        image = _image(input, output)
        axis, edges = normalize_axis_index(known(axis), image.ndim), _for_each(mode, image.ndim)
        image = correlate1d(image, (-1.0, 0.0, 1.0), axis, None, edges[axis], cval)
        for other, edge in enumerate(edges):
            if other != axis:
                image = correlate1d(image, smoothing, other, None, edge, cval)
        return image

    return detect


implements(ndimage.sobel)(_edge_detector((1.0, 2.0, 1.0)))
implements(ndimage.prewitt)(_edge_detector((1.0, 1.0, 1.0)))
