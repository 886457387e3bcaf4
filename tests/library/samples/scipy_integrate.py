import numpy as np
from scipy import integrate

from support.awkward import EXTREME, NOT_FINITE, is_extreme
from support.samples import Excuse, Sample, fixed, floats, named, positives

TIGHT = {"rtol": 1e-11, "atol": 1e-12}


def knots(n):
    return np.cumsum(positives(n))


def simpsons(a, x):
    # SciPy's releases differ in the dtype that float32 positions give.
    by_position = integrate.simpson(a, x=x), integrate.simpson(a, x=np.cumsum(a * a, 0), axis=0)
    return integrate.simpson(a, dx=0.3), [each.astype(a.dtype) for each in by_position]


def predation(t, state, birth, death):
    hare, lynx = state
    return [hare * (birth - lynx), lynx * (hare - death) + 0.1 * np.sin(t)]


def sampled_orbit(start, birth, stop):
    times = np.linspace(0, stop, 7)[1:-1]
    solution = integrate.solve_ivp(predation, (0, stop), start, t_eval=times, args=(birth, 0.8), **TIGHT)
    return solution.t, solution.y, solution.success


def backward_decay(start, rate):
    return integrate.odeint(lambda y, t: -np.tanh(rate * np.roll(y, 1)), start, [1.0, 0.9, 0.8], rtol=1e-11, atol=1e-22)


def bell(x, width):
    return np.exp(-((x / width) ** 2))


SAMPLES = [
    fixed(integrate.solve_ivp, sampled_orbit, np.array([2.0, 0.5]), 1.1, 3.0, tolerance=1e-8),
    fixed(integrate.odeint, backward_decay, positives(12), 0.9, tolerance=1e-8),
    fixed(integrate.quad, lambda b, width: integrate.quad(bell, 0.0, b, width)[0], 1.2, 0.7, tolerance=1e-7),
    fixed(
        integrate.quad_vec,
        lambda b, widths: integrate.quad_vec(bell, 0.0, b, args=(widths,))[0],
        1.2,
        positives(3),
        tolerance=1e-8,
    ),
    fixed(integrate.dblquad, lambda b: integrate.dblquad(bell, 1.0, b, 0.0, np.sqrt)[0], 1.7, tolerance=1e-8),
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
EXCUSES = [
    Excuse(
        [integrate.solve_ivp, integrate.odeint],
        f"{NOT_FINITE}, {EXTREME}",
        "the solve fails, and SciPy gives empty lists, or rows that it never wrote",
    ),
    Excuse(
        integrate.solve_ivp,
        lambda fun, t_span, *_, **__: t_span[0] == t_span[1],
        "SciPy gives empty lists for the samples of an empty span",
    ),
    Excuse(
        [integrate.quad, integrate.quad_vec, integrate.dblquad],
        f"{NOT_FINITE}, {EXTREME}, negative, offset",
        "SciPy takes a limit of NaN for an empty interval, and an integral that is not found has no value to compare",
    ),
    Excuse(
        integrate.quad_vec,
        lambda f, a, b, **_: a == b,
        "SciPy multiplies the integrand by a width of zero, even where that is NaN",
    ),
    Excuse(
        integrate.simpson,
        lambda y, x=None, dx=1.0, axis=-1: is_extreme(x, dx),
        "SciPy multiplies two widths together, and loses the term if that overflows or underflows",
    ),
    Excuse(
        integrate.simpson,
        lambda y, x=None, **_: np.asarray(x).dtype == np.float32,
        "the dtype that float32 positions give depends on the release of SciPy, and on their number",
    ),
    Excuse(
        integrate.simpson,
        lambda y, x=None, **_: 1 in (np.asarray(y).itemsize, np.asarray(x).itemsize),
        "SciPy adds two samples in their own dtype, which wraps round",
    ),
    Excuse(
        integrate.simpson,
        lambda y, x=None, dx=1.0, axis=-1: np.isinf(dx).any(),
        "the ratio of two infinite widths is NaN",
    ),
    Excuse(
        integrate.simpson, lambda y, *_, **__: np.size(y) == 0, "SciPy 1.18 takes an empty stack for a single sample"
    ),
]
