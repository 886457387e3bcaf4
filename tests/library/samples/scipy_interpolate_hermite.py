import numpy as np
from scipy.interpolate import (
    Akima1DInterpolator,
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
    PPoly,
    pchip_interpolate,
)

from support.samples import Excuse, Sample, complexes, fixed, floats

KNOTS = np.array([-1.5, -0.4, 0.3, 1.2, 1.4, 1.9])
# Between them, these columns reach each rule for a slope: rising, falling, turning, and both limits at an end.
SHAPES = np.array([[0.1, 0.3, 2.0, 2.5, 4.0, 4.1], [1.0, 0.9, 3.0, 2.0, -1.0, -0.9]]).T
STEPS = np.array([0.0, 0.0, 0.0, 1.0, 1.0, 1.0])
MONOTONE, AKIMA = PchipInterpolator(KNOTS, SHAPES.T, 1), Akima1DInterpolator(KNOTS, floats(6))
CYCLE = CubicSpline(KNOTS, [1, 2, 0, 3, 2, 1], bc_type="periodic")


def monotone(knots, heights, x):
    curve = PchipInterpolator(knots, heights)
    return curve(x), curve(0.5, 1)


def akima(knots, heights, x):
    return Akima1DInterpolator(knots, heights)(x), Akima1DInterpolator(knots, heights, method="makima")(x, 0, True)


def flat(scale, x):
    heights = scale * STEPS
    return [
        PchipInterpolator(KNOTS, heights)(x),
        Akima1DInterpolator(KNOTS, heights)(x),
        Akima1DInterpolator(KNOTS, scale * np.ones(6), method="makima")(x),
    ]


def integrals(curve, a, b):
    return curve.antiderivative()(a), curve.derivative(-2)(b), curve.integrate(a, b), curve.integrate(b, 0.0, False)


SAMPLES = [
    fixed(PchipInterpolator, monotone, KNOTS, SHAPES, floats(9)),
    fixed(PchipInterpolator, monotone, KNOTS[:2], floats(2), floats(3)),
    Sample(PchipInterpolator, lambda y, x: PchipInterpolator(np.arange(y.shape[1]), y, -1)(x), floats(2, 3), floats(3)),
    Sample(PchipInterpolator, lambda x: PchipInterpolator(x, x)(0.0), KNOTS[[0, 1, 1, 2]], raises=ValueError),
    fixed(
        pchip_interpolate,
        lambda y, x: (pchip_interpolate(KNOTS, y, x), pchip_interpolate(KNOTS, y, x, [1, 2])),
        floats(6),
        floats(3),
    ),
    fixed(Akima1DInterpolator, akima, KNOTS, floats(6, 2), floats(9, low=-1.4, high=1.8)),
    fixed(Akima1DInterpolator, akima, KNOTS[:3], floats(3), floats(3, low=-1.4, high=0.2)),
    Sample(Akima1DInterpolator, lambda y: Akima1DInterpolator(np.arange(len(y)), y)([0.4, 2.5]), floats(5)),
    Sample(
        Akima1DInterpolator, lambda y: Akima1DInterpolator(KNOTS, y, method="other"), STEPS, raises=NotImplementedError
    ),
    fixed([PchipInterpolator, Akima1DInterpolator], flat, 0.7, floats(9, low=-1.4, high=1.8)),
    fixed(
        CubicHermiteSpline,
        lambda knots, y, slopes, x: CubicHermiteSpline(knots, y, slopes, 1)(x),
        KNOTS,
        floats(2, 6),
        complexes(2, 6),
        floats(3),
    ),
    fixed(
        PchipInterpolator, lambda knots, y, a, b: integrals(PchipInterpolator(knots, y), a, b), KNOTS, SHAPES, -1.7, 1.3
    ),
    Sample(
        [(PPoly, name) for name in ("derivative", "antiderivative", "integrate")],
        lambda a, b: (integrals(MONOTONE, a, b), AKIMA.derivative()(b), CYCLE.integrate(5 * b, 3 * a)),
        -1.7,
        1.3,
    ),
]

EXCUSES = [
    Excuse([PchipInterpolator, pchip_interpolate], "tiny", "SciPy's harmonic mean overflows, and this one does not"),
    Excuse((PPoly, "integrate"), "small, count -1", "an integral that nearly cancels is mostly rounding"),
    Excuse((PPoly, "integrate"), "int8, bool, float32 tiny", "SciPy counts periods in the dtype of the limits"),
]
