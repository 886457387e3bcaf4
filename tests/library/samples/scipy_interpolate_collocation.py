import numpy as np
import scipy
from scipy.interpolate import BSpline, make_interp_spline

from support.samples import Excuse, Sample, complexes, fixed, floats

SITES = np.array([-1.5, -0.9, -0.4, 0.3, 0.7, 1.2, 1.9])
KNOTS = np.array([-2.0, -1.8, -1.7, -1.6, -0.5, 0.2, 0.9, 2.0, 2.1, 2.2, 2.3])
CURVES, CURVE = make_interp_spline(SITES, floats(2, 7), axis=1), make_interp_spline(SITES, floats(7), 2)
CYCLE = make_interp_spline(SITES, [1, 2, 0, 3, 2, 0, 1], bc_type="periodic")
DEGREES = (0, 1, 2, 3, 4, 5) if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else (0, 1, 2, 3, 5)


def of_degree(k):
    def values(sites, heights, x):
        spline = make_interp_spline(sites, heights, k)
        return spline(x), spline(0.6, 1), spline.t, spline.c

    return values


def periodic(k):
    def values(sites, heights, x):
        spline = make_interp_spline(sites, np.concatenate((heights, heights[:1])), k, bc_type="periodic")
        return spline(3 * x), spline.t, spline.c

    return values


def with_conditions(sites, heights, slope, x):
    return (
        make_interp_spline(sites, heights, bc_type="natural")(x),
        make_interp_spline(sites, heights, bc_type=("clamped", [(2, slope)]))(x),
        make_interp_spline(sites, heights, 2, bc_type=(None, [(1, slope)]))(x),
    )


def calculus(spline, a, b):
    slope, area = spline.derivative(), spline.antiderivative(2)
    return slope(a), slope.c, area(b), area.c, spline.integrate(a, b), np.asarray(spline.integrate(b, a, False))


SAMPLES = [
    *[fixed(make_interp_spline, of_degree(k), SITES, floats(7), floats(9), tolerance=1e-12) for k in DEGREES],
    Sample(
        make_interp_spline,
        lambda y, x: make_interp_spline(np.arange(y.shape[1]), y, axis=-1)(x),
        floats(2, 4),
        floats(3),
    ),
    fixed(
        make_interp_spline,
        lambda y, x: make_interp_spline(SITES, y)(x, extrapolate=False),
        complexes(7),
        floats(3, low=-1),
    ),
    fixed(make_interp_spline, lambda sites, y, t: make_interp_spline(sites, y, 3, t)(0.1), SITES, floats(7), KNOTS),
    fixed(make_interp_spline, with_conditions, SITES, floats(7), 0.4, floats(3)),
    fixed(
        make_interp_spline,
        lambda y, ends: make_interp_spline(SITES[:2], y, 5, bc_type=([(1, ends), (2, -ends)], [(1, ends), (3, ends)]))(
            -1.1
        ),
        floats(2, 3),
        floats(3),
        tolerance=1e-12,
    ),
    fixed(make_interp_spline, periodic(2), SITES, floats(6), floats(3)),
    fixed(make_interp_spline, periodic(3), SITES[:6], floats(5, 2), floats(3)),
    fixed(make_interp_spline, periodic(5), SITES[:4], floats(3), floats(3)),
    fixed(
        make_interp_spline,
        lambda sites, y, a, b: calculus(make_interp_spline(sites, y), a, b),
        SITES,
        floats(7),
        -1.7,
        1.3,
    ),
    Sample(
        [(BSpline, name) for name in ("derivative", "antiderivative", "integrate")],
        lambda a, b: (calculus(CURVES, a, b), CURVE.derivative(-1)(a), CYCLE.integrate(5 * b, 3 * a)),
        -1.7,
        1.3,
    ),
    Sample((BSpline, "__call__"), lambda x: (CURVES(x, 2), CURVE(x, 3), CYCLE(3 * x, 1)), floats(3)),
    Sample(make_interp_spline, lambda x: make_interp_spline(x, x)(0.0), SITES[::-1], raises=ValueError),
    Sample(make_interp_spline, lambda x: make_interp_spline(x, x, 1)(0.0), SITES[[0, 1, 1, 2]], raises=ValueError),
    Sample(make_interp_spline, lambda x: make_interp_spline(x, x)(0.0), SITES[:3], raises=ValueError),
    Sample(
        make_interp_spline, lambda y: make_interp_spline(SITES, y, bc_type="periodic")(0.0), SITES, raises=ValueError
    ),
    Sample(make_interp_spline, lambda y: make_interp_spline(SITES, y, 1).derivative(2)(0.0), SITES, raises=ValueError),
    Sample(
        make_interp_spline,
        lambda x: make_interp_spline(x / 2, x, 3, KNOTS + 0.5)(0.0),
        SITES,
        raises=np.linalg.LinAlgError,
    ),
]


def has_values_of_another_shape(x, y, k=3, t=None, bc_type=None, **_):
    sides = [side for side in bc_type if isinstance(side, list)] if isinstance(bc_type, tuple) else []
    return any(np.shape(value) != np.shape(y)[1:] for side in sides for _, value in side)


EXCUSES = [
    Excuse(make_interp_spline, "masked, subclass", "SciPy is then called in Python, and `c` comes back as a copy"),
    Excuse(make_interp_spline, "repeated, one long, scalar, rank 0", "SciPy can go outside its own arrays, and crash"),
    Excuse(make_interp_spline, has_values_of_another_shape, "SciPy pools the values of an end before it shapes them"),
    Excuse(make_interp_spline, "huge, tiny", "the systems differ, and so does the point at which they overflow"),
    Excuse((BSpline, "integrate"), "small", "an integral that nearly cancels is mostly rounding"),
    Excuse((BSpline, "integrate"), "int8, bool, float32 tiny", "SciPy counts periods in the dtype of the limits"),
    Excuse((BSpline, "integrate"), "complex", "SciPy cannot integrate complex coefficients"),
]
