import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from support.samples import Excuse, Sample, complexes, fixed, floats, integers, named, positives

SERIES = (polynomial.polyval, chebyshev.chebval, legendre.legval, hermite.hermval, hermite_e.hermeval, laguerre.lagval)
CLASSES = named("Polynomial Chebyshev Legendre Hermite HermiteE Laguerre", np.polynomial)
FITTED = (np.poly1d(floats(3)), *[cls(floats(4), domain=(-3, 5)) for cls in CLASSES])
KNOTS = np.array([-1.5, -0.4, 0.3, 1.2])


def slid(x, y):
    return [(np.convolve(x, y, mode), np.correlate(x, y, mode)) for mode in ("full", "same", "valid")]


def interpolated(x, knots, heights):
    return (
        (np.interp(x, knots, heights), np.interp(x, knots, heights, -9.0, heights[0])),
        (np.interp(0.1, knots, heights), np.interp(x, knots, heights, period=1.0)),
    )


def has_unsorted_knots(x, xp, fp, left=None, right=None, period=None):
    knots = np.ravel(xp if period is None else np.sort(np.real(xp) % period) + 0 * period)
    # Reduced to one period they are sorted, and NumPy leaves the order of ties open.
    return not np.all(knots[:-1] <= knots[1:] if period is None else knots[:-1] < knots[1:])


SAMPLES = [
    Sample(named("convolve correlate"), slid, floats(6), floats(3)),
    fixed(named("convolve correlate"), slid, floats(4), complexes(7)),
    fixed(named("convolve correlate"), slid, integers(5), integers(2)),
    Sample(np.convolve, lambda x, y: np.convolve(x, y), floats(3), floats(0), raises=ValueError),
    Sample(np.polyval, lambda p, a: (np.polyval(p, a), np.polyval([1, 0, 2], np.sum(a))), floats(4), floats(2, 3)),
    Sample(list(SERIES), lambda c, x: tuple(series(x, c) for series in SERIES), floats(5), floats(3)),
    fixed(
        legendre.legval, lambda c, x: (legendre.legval(x, c), legendre.legval(0.3, [1, 2, 3])), floats(3, 2), floats(4)
    ),
    Sample(
        named("polyder polyint polyadd polysub"),
        lambda p, q: (
            np.polyder(p),
            np.polyder(p, 2),
            np.polyint(p),
            np.polyint(p, 2, q),
            np.polyadd(p, q),
            np.polysub(q, p),
        ),
        floats(4),
        floats(2),
    ),
    fixed(np.polymul, lambda p, q: (np.polymul(p, q), np.polymul([1, -2], p)), floats(4), floats(2)),
    fixed(np.roots, lambda p: np.roots(p), np.array([2.0, 0.5, 1.0, -0.7])),
    Sample([(type(curve), "__call__") for curve in FITTED], lambda x: [curve(x) for curve in FITTED], floats(3)),
    Sample(np.vander, lambda x: (np.vander(x), np.vander(x, 2, True)), np.array([0.5, 0.0, -2.0])),
    Sample(
        np.polyfit,
        lambda x, a, w: (np.polyfit(x, a, 2), np.polyfit(x, x * w, 1, w=w)),
        floats(6),
        floats(6, 2),
        positives(6),
    ),
    fixed(np.interp, interpolated, floats(9), KNOTS, floats(4)),
    Sample(np.interp, lambda a, z: np.interp(a, KNOTS, np.resize(z, 4)), floats(2, 3), complexes(4)),
    fixed(
        np.interp,
        lambda x: (
            np.interp(x, KNOTS, [0, np.inf, 1, 2]),
            np.interp(x, [0.3, 0.3, 1.2, 1.2], KNOTS),
            np.interp(x, [0], [1]),
        ),
        np.array([*KNOTS, 0.0, np.nan]),
        differentiable=False,
    ),
    Sample(np.interp, lambda x: np.interp(x, KNOTS, x), floats(3), raises=ValueError),
    fixed(np.roots, lambda p: np.roots(np.concatenate(([0], p, [0]))).astype(complex), floats(4)),
]
EXCUSES = [
    Excuse(np.interp, has_unsorted_knots, "the knots must not decrease"),
    Excuse(
        np.interp,
        lambda x, xp, *_, **__: type(xp) is list and np.iscomplexobj(xp),
        "NumPy drops the imaginary parts of a list, though it rejects those of an array",
    ),
]
