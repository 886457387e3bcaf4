import numpy as np
from scipy import ndimage

from support.samples import Excuse, Sample, floats


def edges(x, weights, cval):
    modes = "reflect", "mirror", "nearest", "wrap", "constant"
    return tuple(ndimage.correlate1d(x, weights, mode=mode, cval=cval) for mode in modes)


def gaussians(a, sigma):
    return ndimage.gaussian_filter(a, sigma), ndimage.gaussian_filter(a, (0, sigma), order=1, mode="wrap", radius=2)


SAMPLES = [
    Sample(ndimage.correlate1d, edges, floats(3), floats(10), 0.5, variants=False),
    Sample(ndimage.convolve1d, lambda a, w: ndimage.convolve1d(a, w, axis=0, origin=1), floats(6, 3), floats(4)),
    Sample(
        [ndimage.correlate, ndimage.convolve],
        lambda a, w: (ndimage.correlate(a, w), ndimage.convolve(a, w, mode="constant", origin=(0, -1))),
        floats(5, 10),
        floats(2, 3),
    ),
    Sample(ndimage.gaussian_filter, gaussians, floats(5, 10), 0.8),
    Sample(
        [ndimage.gaussian_filter1d, ndimage.gaussian_laplace],
        lambda a: (ndimage.gaussian_filter1d(a, 1.2, 0, 3), ndimage.gaussian_laplace(a, 0.7)),
        floats(5, 10),
    ),
    Sample(
        [ndimage.uniform_filter, ndimage.uniform_filter1d],
        lambda a: (ndimage.uniform_filter(a, (2, 3)), ndimage.uniform_filter1d(a, 4, origin=-1)),
        floats(5, 10),
    ),
    Sample(
        [ndimage.laplace, ndimage.sobel, ndimage.prewitt],
        lambda a: (ndimage.laplace(a), ndimage.sobel(a, 0), ndimage.prewitt(a)),
        floats(5, 10),
    ),
    Sample(
        ndimage.convolve,
        lambda a, w: ndimage.convolve(np.where(np.eye(4) > 0, np.nan, a), w * np.eye(3))[[0, 1, 3], [1, 3, 0]],
        floats(4, 4),
        floats(3, 3),
        variants=False,
    ),
    Sample(ndimage.correlate, lambda a, w: ndimage.correlate(a, w), floats(4, 4), np.zeros((2, 3)), variants=False),
]
EXCUSES = [
    Excuse(
        [ndimage.gaussian_filter, ndimage.gaussian_filter1d, ndimage.gaussian_laplace],
        "int8, uint8, bool, float32 offset, float32 tiny",
        "SciPy squares `sigma` in its own dtype, and so wide a filter takes too long",
    ),
    Excuse(
        ndimage.gaussian_filter,
        lambda a, sigma, **_: np.max(sigma) > 1e7,
        "SciPy takes weights that are all below epsilon for symmetric, and the width may not fit in 64 bits",
    ),
]
