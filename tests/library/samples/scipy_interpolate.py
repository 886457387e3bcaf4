import numpy as np
from scipy.interpolate import (
    BivariateSpline,
    BSpline,
    CubicSpline,
    PchipInterpolator,
    PPoly,
    RectBivariateSpline,
    UnivariateSpline,
    interp1d,
    make_interp_spline,
    splev,
    splrep,
)

from support.samples import Excuse, Sample, fixed, floats

KNOTS = np.array([-1.5, -0.4, 0.3, 1.2, 1.4])
CURVE, MONOTONE = CubicSpline(KNOTS, floats(2, 5), 1), PchipInterpolator(KNOTS, floats(5), extrapolate=False)
CYCLE = CubicSpline(KNOTS, [1, 2, 0, 3, 1], bc_type="periodic")
LINES = interp1d(KNOTS, floats(2, 5), bounds_error=False, fill_value=(0.0, 1.0))
ENDLESS = interp1d(KNOTS, floats(5), fill_value="extrapolate")
CUBIC = interp1d(KNOTS, floats(2, 5), "cubic", bounds_error=False, fill_value=0.3)
BASIS, SMOOTH = make_interp_spline(KNOTS, floats(2, 5), 2, axis=1), UnivariateSpline(KNOTS, floats(5), s=0, ext="const")
FITTED, SURFACE = splrep(KNOTS, floats(5)), RectBivariateSpline(KNOTS, KNOTS[1:], floats(5, 4), ky=2)
GAPPED = np.array([0.5, np.nan, 1.0, 2.0, 0.0])
# Each way in which `interp1d` evaluates, at a repeated knot and beside a gap.
AWKWARD = (
    interp1d([-2, 0, 0, 2], [0.0, 0.5, 1.0, 3.0]),
    interp1d([-2, 0, 0, 2], [0.0, 0.5, 1.0, 3.0], fill_value="extrapolate"),
    interp1d(KNOTS, GAPPED, bounds_error=False),
    interp1d(KNOTS, GAPPED.astype(np.float32), bounds_error=False),
    interp1d(KNOTS, GAPPED, "quadratic", bounds_error=False, fill_value=2.0),
    interp1d(KNOTS, floats(5), "zero", bounds_error=False),
    BSpline.basis_element([0.0, 0.3, 1.2, 1.2, 1.2]),
    BSpline([-1, -1, 0, 0, 1.2, 1.2], floats(4), 1, extrapolate=False),
    PPoly(floats(2, 3), [-1.0, 0.0, 0.0, 1.2]),
)


def splines(knots, heights, x):
    curve = CubicSpline(knots, heights)
    return curve(x), curve(x[0], 1), curve.derivative(2)(x), CubicSpline(knots, heights, bc_type="natural")(x)


def awkward(x):
    return [curve(x) for curve in AWKWARD]


def through_gaps(y):
    cubic = interp1d(KNOTS, y, "cubic", bounds_error=False, fill_value=1.0)
    return interp1d(KNOTS, y)(KNOTS), cubic([0.0, 9.0]), cubic.y, interp1d([0, 1, 1, 2, 3], y)(1.0)


def lines(knots, a, x):
    return (
        interp1d(knots, a, fill_value="extrapolate")(x),
        interp1d(knots[::-1], a.T, axis=0, bounds_error=False, fill_value=0.5)(x),
        interp1d(knots, a[0])(0.1),
    )


SAMPLES = [
    fixed(CubicSpline, splines, KNOTS, floats(5), floats(6)),
    fixed(CubicSpline, splines, KNOTS[:3], floats(3, 2), floats(2, 2)),
    fixed(CubicSpline, splines, KNOTS[:2], floats(2), floats(3)),
    Sample(CubicSpline, lambda s, x: CubicSpline(KNOTS, KNOTS * s, bc_type=((2, s), (1, -s)))(x), 0.7, floats(4)),
    Sample(CubicSpline, lambda x: CubicSpline(x, x)(0.0), KNOTS[::-1], raises=ValueError),
    Sample((PPoly, "__call__"), lambda x: (CURVE(x), CURVE(x, 2), CYCLE(x), np.nan_to_num(MONOTONE(x))), floats(6)),
    fixed(interp1d, lines, KNOTS, floats(2, 5), floats(6)),
    Sample(interp1d, lambda x: interp1d(KNOTS, KNOTS)(x), 2.0, raises=ValueError),
    Sample((interp1d, "__call__"), lambda x: (LINES(x), ENDLESS(x), CUBIC(x)), floats(6)),
    fixed(interp1d, lambda y, x: interp1d(KNOTS, y, "cubic", fill_value="extrapolate")(x), floats(2, 5), floats(6)),
    Sample(
        [(BSpline, "__call__"), (UnivariateSpline, "__call__"), splev],
        lambda x: (BASIS(x), SMOOTH(x), splev(x, FITTED), splev(x, FITTED, ext=1)),
        floats(6),
    ),
    Sample(
        [(UnivariateSpline, "__call__"), splev],
        lambda x: (SMOOTH(x, 1), SMOOTH(x, nu=2, ext="zeros"), splev(x, FITTED, 1)),
        floats(6),
    ),
    Sample((BivariateSpline, "ev"), lambda x, y: (SURFACE.ev(x, y), SURFACE.ev(x, y, 2, 1)), floats(6), floats(2, 1)),
    Sample((BivariateSpline, "__call__"), lambda x, y: SURFACE(np.sort(x), y, dy=1), floats(6), 0.3, variants=False),
    Sample(CubicSpline, lambda x: x * CubicSpline(KNOTS, KNOTS**3).integrate(0, 1), 0.7),
    fixed([(interp1d, "__call__"), (BSpline, "__call__")], awkward, np.r_[KNOTS, 0.0], differentiable=False),
    fixed(interp1d, through_gaps, GAPPED, differentiable=False),
]
EXCUSES = [
    Excuse(
        CubicSpline,
        lambda x, *_, **__: np.size(x) <= 3 and not 1e-6 < np.ptp(x) < 1e100,
        "through so few knots the cubic term is only rounding, which a point far outside them magnifies",
    ),
    Excuse(interp1d, "inf or nan", "the cubic is in powers here and in B-splines there, which overflow differently"),
    Excuse([(UnivariateSpline, "__call__"), splev], "huge, inf last", "far outside the knots, the terms overflow"),
    Excuse(splev, lambda x, tck, *_, **__: np.size(tck[0]) <= tck[2], "FITPACK reads past the end of too few knots"),
]
