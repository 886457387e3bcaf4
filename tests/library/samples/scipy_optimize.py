import math

import numpy as np
from scipy import optimize

from support.samples import Excuse, Sample, floats


def kepler(anomaly, eccentricity, mean):
    return anomaly - eccentricity * math.sin(anomaly) - mean


def kepler_slope(anomaly, eccentricity, mean):
    return 1 - eccentricity * math.cos(anomaly)


def by_newton(eccentricity, mean):
    return (
        optimize.newton(kepler, mean, args=(eccentricity, mean)),
        optimize.newton(kepler, mean, kepler_slope, (eccentricity, mean)),
        optimize.newton(kepler, 1.0, kepler_slope, (eccentricity, mean), fprime2=lambda x, e, _: e * math.sin(x)),
    )


def among_many(level):
    return [solve(lambda x: math.sin(x) - level, -1.0, 39.5) for solve in (optimize.brentq, optimize.bisect)]


def crossing(point, radius, slope):
    x, y = point
    return [x * x + y * y - radius**2, y - slope * np.exp(x)]


def finds_no_root(*arguments, **keywords):
    _, report, status, _ = optimize.fsolve(*arguments, **keywords, full_output=True)
    return status != 1 or not np.all(np.abs(report["fvec"]) < 1e-3)


SAMPLES = [
    Sample(optimize.fsolve, lambda r, k: optimize.fsolve(crossing, [1, 1], args=(r, k)), 2.0, 0.7, tolerance=1e-8),
    Sample(optimize.fsolve, lambda c: optimize.fsolve(lambda x: x**3 + x - c, 0.5)[0], 1.3, tolerance=1e-8),
    Sample(optimize.brentq, lambda e, mean: optimize.brentq(kepler, 0.0, 2 * mean, args=(e, mean)), 0.6, 1.1),
    Sample(optimize.brentq, lambda x: optimize.brentq(lambda r: np.sum(x * x * np.exp(r)) - 1, -9, 9), floats(3)),
    Sample([optimize.brentq, optimize.bisect], among_many, 0.3),
    Sample(optimize.brentq, lambda c: optimize.brentq(lambda x: x * x + c, -1, 1), 1.0, raises=ValueError),
    Sample(optimize.brentq, lambda c: optimize.brentq(lambda x: x**3 - c, 0, 9, maxiter=2), 2.0, raises=RuntimeError),
    Sample(optimize.newton, by_newton, 0.6, 1.1),
    Sample(optimize.newton, lambda c: optimize.newton(lambda x: x * x + c, 0.3), 1.0, raises=RuntimeError),
]
EXCUSES = [
    Excuse(optimize.fsolve, finds_no_root, "SciPy only warns, and gives a point that is no root"),
    Excuse(
        optimize.fsolve,
        lambda *arguments, **keywords: np.min(np.abs(optimize.fsolve(*arguments, **keywords))) < 1e-12,
        "a coordinate that should be zero holds only the error of the last step",
    ),
]
