import numpy as np
from scipy import ndimage

from support.samples import Excuse, Sample, floats

MODES = ("reflect", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant")


def in_mode(mode):
    def resample(image, places, cval):
        return tuple(ndimage.map_coordinates(image, 5 * places, None, order, mode, cval) for order in (1, 3))

    return resample


def orders(line, places):
    return tuple(ndimage.map_coordinates(line, 30 * places, order=order, mode="mirror") for order in (0, 2, 4, 5))


SAMPLES = [
    *(
        Sample(ndimage.map_coordinates, in_mode(mode), floats(4, 6), floats(2, 12), 0.7, variants=False)
        for mode in MODES
    ),
    Sample(ndimage.map_coordinates, orders, floats(50), floats(1, 3, 4), variants=False),
    Sample(
        ndimage.map_coordinates,
        lambda a, x: ndimage.map_coordinates(a, x),
        floats(3, 3),
        floats(3, 2),
        raises=RuntimeError,
    ),
    Sample(ndimage.shift, lambda a, step: ndimage.shift(a, step, order=1, mode="nearest"), floats(5, 10), 0.3),
    Sample(
        ndimage.shift,
        lambda a, steps: ndimage.shift(a, steps, mode="grid-wrap"),
        floats(2, 3, 4),
        floats(3),
        variants=False,
    ),
    Sample(
        ndimage.shift,
        lambda a, x: ndimage.shift(np.arange(10), x[0], float, prefilter=False) * a,
        floats(10),
        floats(1),
        variants=False,
    ),
    Sample(
        [ndimage.spline_filter, ndimage.spline_filter1d],
        lambda a: (
            ndimage.spline_filter(a),
            ndimage.spline_filter1d(a, 5, mode="reflect"),
            ndimage.spline_filter1d(a, 1),
        ),
        floats(2, 50),
    ),
]
EXCUSES = [
    Excuse(
        [ndimage.map_coordinates, ndimage.shift],
        lambda image, places, *_, **__: not (np.size(image) and np.all(np.abs(np.asarray(places, complex)) < 1e15)),
        "SciPy reads outside an empty image, and turns any coordinate into an integer, which C leaves undefined",
    ),
    Excuse(ndimage.shift, "nan, nan first, inf, inf last, -inf first, some nan, some inf, all nan", "SciPy crashes"),
    Excuse(ndimage.shift, "huge, float32 huge, empty, empty rows, masked", "SciPy crashes"),
    Excuse([ndimage.map_coordinates, ndimage.shift], "mixed scales", "SciPy's last weight is 1 less the others"),
]
