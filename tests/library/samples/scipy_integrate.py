import numpy as np
from scipy import integrate

from support.awkward import is_extreme
from support.samples import Excuse, Sample, fixed, floats, named, positives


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
    solution = integrate.solve_ivp(predation, (0, stop), start, t_eval=times, args=(birth, 0.8), rtol=1e-5)
    return solution.t, solution.y, solution.success, solution.nfev


def backward_decay(start, rate):
    solution = integrate.solve_ivp(lambda t, y: -rate * y * np.roll(y, 1), [1.0, 0.8], start, "RK23", max_step=0.07)
    return solution.t, solution["y"], solution.status


SAMPLES = [
    fixed(integrate.solve_ivp, sampled_orbit, np.array([2.0, 0.5]), 1.1, 9.0, tolerance=1e-8),
    fixed(integrate.solve_ivp, backward_decay, positives(12), 0.9, tolerance=1e-8),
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
