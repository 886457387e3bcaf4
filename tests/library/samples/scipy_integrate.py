import numpy as np
from scipy import integrate

from support.samples import Sample, fixed, floats, named, positives


def knots(n):
    return np.cumsum(positives(n))


def simpsons(a, x):
    return integrate.simpson(a, x=x), integrate.simpson(a, dx=0.3), integrate.simpson(a, x=np.cumsum(a * a, 0), axis=0)


SAMPLES = [
    Sample(
        named("trapezoid cumulative_trapezoid", integrate),
        lambda a, x: (
            (integrate.trapezoid(a, x), integrate.cumulative_trapezoid(a, x, initial=0)),
            integrate.cumulative_trapezoid(a, dx=0.3, axis=0),
        ),
        floats(3, 4),
        knots(4),
    ),
    Sample(
        integrate.cumulative_trapezoid,
        lambda y, x: integrate.cumulative_trapezoid(y, x),
        floats(3),
        knots(4),
        raises=ValueError,
    ),
    Sample(integrate.simpson, simpsons, positives(4, 5), knots(5)),
    fixed(integrate.simpson, simpsons, positives(2, 6), knots(6)),
    Sample(
        integrate.fixed_quad,
        lambda b, k: integrate.fixed_quad(lambda x, k: np.exp(k * x), 0.0, b, (k,), 7)[0],
        1.2,
        -0.4,
    ),
]
