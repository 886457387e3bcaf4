import numpy as np

from support.samples import Excuse, Sample, fixed, floats, named, positives


def knots(n):
    return np.cumsum(positives(n))


SAMPLES = [
    Sample(
        named("cumsum .cumsum cumprod .cumprod"),
        lambda a: (np.cumsum(a), a.cumsum(0), np.cumsum(a > 0, 1), np.cumprod(a, -1), a.cumprod(0, np.float64)),
        floats(3, 4),
    ),
    fixed(np.cumprod, lambda x: np.cumprod(x), np.array([2.0, 0.0, 3.0, 0.0])),
    Sample(
        named("diff ediff1d"),
        lambda a: (
            np.diff(a),
            np.diff(a, 2, 0),
            np.diff(a, prepend=0.5, append=a),
            np.diff(a > 0),
            np.ediff1d(a, 1.0, a),
        ),
        floats(3, 4),
    ),
    Sample(np.diff, lambda x: np.diff(x, -1), floats(3), raises=ValueError),
    Sample(
        np.gradient,
        lambda a, h: (np.gradient(a), np.gradient(a, h, 2 * h), np.gradient(a, h, axis=1, edge_order=2)),
        floats(3, 5),
        0.3,
    ),
    Sample(np.gradient, lambda y, x: (np.gradient(y, x), np.gradient(y, x, edge_order=2)), floats(5), knots(5)),
    Sample(np.gradient, lambda x: np.gradient(x), floats(1), raises=ValueError),
    Sample(
        np.trapezoid,
        lambda a, x: (np.trapezoid(a), np.trapezoid(a, x, axis=0), np.trapezoid(a, a), np.trapezoid(x, dx=0.2)),
        floats(4, 3),
        knots(4),
    ),
    Sample(np.unwrap, lambda a: (np.unwrap(a), np.unwrap(a, 5.0, 0), np.unwrap(a, period=3.0)), 5 * floats(3, 6)),
    fixed(np.gradient, lambda y, x: (np.gradient(y, x), np.gradient(y, x, edge_order=2)), floats(5), np.arange(5.0)),
    Sample(np.unwrap, lambda k: (np.unwrap(k, period=4), np.unwrap(k, period=5)), np.array([0, 2, 0, 7, -3, 11])),
]
if hasattr(np, "cumulative_sum"):
    SAMPLES.append(
        Sample(
            named("cumulative_sum cumulative_prod"),
            lambda a: (np.cumulative_sum(a, axis=1, include_initial=True), np.cumulative_prod(a, axis=0)),
            floats(2, 3),
        )
    )
if "trapz" in vars(np):
    SAMPLES.append(Sample(np.trapz, lambda y, x: np.trapz(y, x), floats(4), knots(4)))
EXCUSES = [
    Excuse(
        np.trapezoid, "mixed scales", "large terms cancel, and leave the rounding of whichever order they were added in"
    )
]
