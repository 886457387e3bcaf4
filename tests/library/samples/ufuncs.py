import numpy as np

from support.samples import Excuse, Sample, complexes, floats, integers, positives

AWKWARD = np.array([0.0, -0.0, 1.5, -2.0, np.inf, -np.inf, np.nan])
TESTS = [np.sign, np.isnan, np.isinf, np.isfinite, np.signbit, np.isposinf, np.isneginf]
PAIRED = [np.logaddexp, np.logaddexp2, np.fmax, np.fmin, np.heaviside]
SCALINGS = [np.deg2rad, np.radians, np.rad2deg, np.degrees, np.reciprocal, np.conjugate]


def tests(x):
    return np.sign(x), np.isnan(x), np.isinf(x), np.isfinite(x), np.signbit(x), np.isposinf(x), np.isneginf(x)


def paired(x, y):
    return np.logaddexp(x, y), np.logaddexp2(x, y), np.fmax(x, y), np.fmin(x, y), np.heaviside(x, y)


def scalings(x):
    return np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x), np.reciprocal(x), np.conjugate(x)


def parts(z):
    return (
        np.real(z),
        np.imag(z),
        np.angle(z),
        np.angle(z, deg=True),
        z.conj(),
        z.conjugate(),
        np.isreal(z),
        np.iscomplex(z),
    )


PARTS = [np.real, np.imag, np.angle, (np.ndarray, "conj"), (np.ndarray, "conjugate"), np.isreal, np.iscomplex]
SAMPLES = [
    Sample(TESTS, tests, floats(4)),
    Sample(TESTS, tests, AWKWARD, differentiable=False, variants=False),
    Sample(TESTS, tests, integers(5, low=-2, high=3)),
    Sample(PAIRED, paired, floats(3, 1), floats(4)),
    Sample(PAIRED, paired, AWKWARD[:, None], AWKWARD, differentiable=False, variants=False),
    Sample(np.logaddexp, lambda x, y: np.logaddexp(x, y), floats(3), floats(3)),
    Sample(SCALINGS, scalings, positives(3)),
    Sample(SCALINGS, scalings, integers(5, low=1)),
    Sample(
        [np.float_power, np.ldexp],
        lambda x, k: (np.float_power(x, x), np.ldexp(x, k)),
        positives(4),
        integers(4, low=-4),
    ),
    Sample(
        [np.gcd, np.lcm],
        lambda j, k: (np.gcd(j, k), np.lcm(j, k)),
        np.array([0, 12, -18, 7]),
        np.array([[0], [8], [-6]]),
    ),
    Sample([np.divmod, np.modf], lambda x, y: (np.divmod(x, y), np.modf(x)), floats(4), positives(4)),
    Sample([np.sinc, np.i0], lambda x: (np.sinc(x), np.sinc(x[0]), np.i0(x)), np.array([0.0, 0.02, -0.7, 2.5])),
    Sample(PARTS, parts, complexes(3)),
    Sample(PARTS, parts, floats(3)),
    Sample((complex, "conjugate"), lambda z: z.conjugate(), 1.0 + 2.0j),
]

EXCUSES = [Excuse(np.reciprocal, "zero integers", "NumPy converts infinity to an int, which C leaves undefined")]
