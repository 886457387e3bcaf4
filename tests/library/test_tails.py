"""Every elementwise function against mpmath: the first two derivatives keep their relative accuracy everywhere.

The short run takes a share of the functions, each in one dtype. TANGENTIAL_FULL_TABLE=1 takes all, in both modes.
"""

import cmath
import math
import os
import zlib

import numpy as np
import pytest
from scipy import special

import tangential as tg

mp = pytest.importorskip("mpmath")

from support.exact_slopes import Range, exact  # noqa: E402

FULL = bool(os.environ.get("TANGENTIAL_FULL_TABLE"))
TOLERANCES = {"float64": 2e-11, "float32": 3e-5}


def positive(low=0.0, high=np.inf, **options):
    return Range(low, high, (1,), **options)


def below_one(high=1.0, **options):
    return Range(0.0, high, (-1,), 1.0, **options)


ANY, NONZERO, POSITIVE, ABOVE_ONE = Range(also=[0.0]), Range(), positive(), positive(origin=1.0)
EXPONENT, WAVES = Range(high=700.0, also=[0.0]), Range(1e-30, 300.0, also=[0.0])
UNIT = Range(high=0.999, also=[0.0, 1 - 1e-7, -1 + 1e-7])
FRACTION = positive(high=0.999, also=[1 - 1e-7, 0.5 + 1e-7])
WIDE, SIZE, SHAPE = Range(1e-9, 1e9), positive(1e-9, 1e9), positive(1e-3, 300.0)
ORDER = Range(1e-2, 60.0, also=[0.0, 1.0, 2.0, -3.0, 0.5, 25.0])
CHANCE = positive(1e-12, 0.999, also=[0.9999, 0.6])
ARGUMENT = positive(1e-9, 200.0, also=[0.7, 1e-5, 30.0, 2.0, 100.0, 25.0])


def ndtr(x):
    return mp.erfc(-x / mp.sqrt(2)) / 2


def inverse(function, guess):
    """By Newton's method on the logarithm, from SciPy's answer."""
    return lambda y: mp.findroot(
        lambda x: mp.log(function(x) / y), mp.mpf(guess(float(y))), solver="newton", verify=False
    )


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, True) if x * (a + b) < a else 1 - mp.betainc(b, a, 0, 1 - x, True)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, True)


def student(df, t):
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def quantile(function, guess):
    """By the secant method, from SciPy's answer. The probability is the last argument."""

    def root(*arguments):
        *shapes, p = arguments
        start = mp.mpf(guess(*map(float, arguments)))
        starts = mp.mpf(1), 1 - mp.mpf(1e-14)
        return start * mp.findroot(lambda share: function(*shapes, start * share) / p - 1, starts, verify=False)

    return root


# Under a name in NumPy: the exact function, and the range of each argument.
NUMPY = {
    "sqrt": (mp.sqrt, POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), NONZERO),
    "square": (lambda x: x * x, ANY),
    "reciprocal": (lambda x: 1 / x, NONZERO),
    "absolute": (abs, NONZERO),
    "radians": (mp.radians, ANY),
    "degrees": (mp.degrees, ANY),
    "exp": (mp.exp, EXPONENT),
    "exp2": (lambda x: 2**x, EXPONENT),
    "expm1": (mp.expm1, EXPONENT),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1p": (mp.log1p, positive(origin=-1.0, also=[0.0, 1e-20])),
    "sin": (mp.sin, ANY),
    "cos": (mp.cos, ANY),
    "tan": (mp.tan, ANY),
    "arcsin": (mp.asin, UNIT),
    "arccos": (mp.acos, UNIT),
    "arctan": (mp.atan, ANY),
    "sinh": (mp.sinh, EXPONENT),
    "cosh": (mp.cosh, EXPONENT),
    "tanh": (mp.tanh, Range(high=1e4, also=[0.0, 10.0, -20.0, 40.0, 300.0])),
    "arcsinh": (mp.asinh, ANY),
    "arccosh": (mp.acosh, ABOVE_ONE),
    "arctanh": (mp.atanh, UNIT),
    "sinc": (mp.sincpi, Range(high=3.0, also=[0.0, 0.035, 0.33])),
    "i0": (lambda x: mp.besseli(0, x), WAVES),
    "divide": (lambda x, y: x / y, NONZERO, NONZERO),
    "hypot": (mp.hypot, NONZERO, NONZERO),
    "arctan2": (mp.atan2, NONZERO, NONZERO),
    "power": (mp.power, POSITIVE, Range(1e-9, 30.0)),
    "logaddexp": (lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), Range(1e-3, 300.0), Range(1e-3, 300.0)),
    "logaddexp2": (lambda x, y: mp.log(2**x + 2**y, 2), Range(1e-3, 300.0), Range(1e-3, 300.0)),
}
SCIPY = {
    **{name: NUMPY[name] for name in ("cbrt", "exp2", "expm1", "log1p")},
    "exp10": (lambda x: 10**x, WAVES),
    "erf": (mp.erf, Range(high=30.0)),
    "erfc": (mp.erfc, Range(high=30.0)),
    "erfi": (mp.erfi, Range(high=30.0)),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), positive(1.0, 1e100, origin=-20.0, also=[0.0, 7.9, 8.1, 1e8])),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), Range(1e-50, 1e50, also=[7.9, -8.1])),
    "erfinv": (inverse(mp.erf, special.erfinv), Range(1e-30, 0.999, also=[1 - 1e-7])),
    "erfcinv": (inverse(mp.erfc, special.erfcinv), FRACTION),
    "ndtri": (inverse(ndtr, special.ndtri), FRACTION),
    "ndtr": (ndtr, Range(high=40.0)),
    "log_ndtr": (
        lambda x: mp.log1p(-ndtr(-x)) if x > 0 else mp.log(ndtr(x)),
        Range(0.1, 1e100, (-1,), 38.0, [0.0, 9.0]),
    ),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), Range(high=800.0, also=[0.0, -45.0, 30.0, 45.0])),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), EXPONENT),
    "logit": (lambda x: mp.log(x / (1 - x)), FRACTION),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), Range(high=700.0, also=[0.0, 0.021, -0.49, 0.51, -1e10])),
    "exp1": (mp.e1, positive(1e-100, 700.0)),
    "expi": (mp.ei, Range(1e-100, 700.0)),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "xlogy": (lambda x, y: x * mp.log(y), WIDE, SIZE),
    "xlog1py": (lambda x, y: x * mp.log1p(y), WIDE, SIZE),
    "rel_entr": (lambda x, y: x * mp.log(x / y), SIZE, SIZE),
    "kl_div": (
        lambda x, y: x * mp.log(x / y) - x + y,
        positive(1e-9, 1e9, also=[3.0]),
        positive(1e-9, 1e9, also=[3.000001]),
    ),
    "huber": (lambda d, r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), SIZE, WIDE),
    "boxcox": (lambda x, p: mp.expm1(p * mp.log(x)) / p, SIZE, Range(1e-12, 8.0)),
    "ellipk": (mp.ellipk, below_one(1e100, also=[0.0, 1e-12])),
    "ellipe": (mp.ellipe, below_one(1e100, also=[0.0, 1e-12])),
    "gamma": (mp.gamma, Range(1e-30, 170.0)),
    "rgamma": (mp.rgamma, Range(1e-30, 170.0, also=[0.0, -3.0, 150.0])),
    "gammaln": (lambda x: mp.loggamma(x).real, positive(1.0, 1e30, origin=-20.3, also=[1e-30, 1.0])),
    "loggamma": (mp.loggamma, positive(1e-30, 1e30)),
    "digamma": (mp.digamma, positive(1.0, 1e30, origin=-20.3, also=[1e-30])),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), positive(1e-6, 1e15), positive(1e-6, 1e15)),
    "beta": (
        mp.beta,
        positive(1e-6, 1e3, also=[-1.5, -2.25, -0.3, 1e12]),
        positive(1e-6, 1e3, also=[0.5, -0.75, 4.0, 2.0]),
    ),
    "binom": (
        mp.binomial,
        Range(1e-3, 300.0, also=[1.0, 0.0, 2.0, 2.5, 1e12, -2.5]),
        Range(1e-3, 30.0, also=[3.0, 2.0, -1.0, 4.5, 2.0, -2.0]),
    ),
    "gammainc": (lower_gamma, SHAPE, positive(1e-9, 300.0)),
    "gammaincc": (upper_gamma, SHAPE, positive(1e-9, 300.0)),
    "betainc": (lower_beta, SHAPE, SHAPE, positive(1e-9, 0.999, also=[1 - 1e-7, 0.9, 0.6])),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), SHAPE, SHAPE, positive(1e-9, 0.999, also=[1 - 1e-7, 0.9])),
    "stdtr": (
        student,
        positive(0.1, 300.0, also=[3.0, 1e4, 201.0, 1e3, 2.0]),
        Range(1e-9, 1e9, also=[1e-20, -5.0, 1.0, -20.0, -1e30]),
    ),
    "stdtrit": (quantile(student, special.stdtrit), positive(0.5, 100.0), CHANCE),
    "gammaincinv": (quantile(lower_gamma, special.gammaincinv), positive(0.5, 100.0), CHANCE),
    "gammainccinv": (quantile(upper_gamma, special.gammainccinv), positive(0.5, 100.0), CHANCE),
    "betaincinv": (quantile(lower_beta, special.betaincinv), positive(0.5, 30.0), positive(0.5, 30.0), CHANCE),
    "zeta": (mp.zeta, positive(1e-6, 30.0, origin=1.0), positive(1e-3, 1e3, also=[1.0])),
    "j0": (lambda x: mp.besselj(0, x), WAVES),
    "j1": (lambda x: mp.besselj(1, x), WAVES),
    "y0": (lambda x: mp.bessely(0, x), ARGUMENT),
    "y1": (lambda x: mp.bessely(1, x), ARGUMENT),
    "i0": (lambda x: mp.besseli(0, x), WAVES),
    "i1": (lambda x: mp.besseli(1, x), WAVES),
    "k0": (lambda x: mp.besselk(0, x), ARGUMENT),
    "k1": (lambda x: mp.besselk(1, x), ARGUMENT),
    "i0e": (lambda x: mp.besseli(0, x) / mp.exp(abs(x)), Range(1e-20, 1e30, also=[24.0, -26.0])),
    "i1e": (lambda x: mp.besseli(1, x) / mp.exp(abs(x)), Range(1e-20, 1e30, also=[24.0, -26.0])),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), positive(1e-20, 1e30)),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), positive(1e-20, 1e30)),
    "jv": (mp.besselj, ORDER, ARGUMENT),
    "yv": (mp.bessely, ORDER, ARGUMENT),
    "iv": (mp.besseli, ORDER, ARGUMENT),
    "kv": (mp.besselk, ORDER, ARGUMENT),
    "ive": (lambda v, x: mp.besseli(v, x) / mp.exp(x), ORDER, positive(1e-9, 1e8, also=ARGUMENT.also)),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), ORDER, positive(1e-9, 1e8, also=ARGUMENT.also)),
}
LOGITS = [Range(1e-2, 200.0, also=[first, 0.0]) for first in (40.0, 0.0, -3.0)]


def log_sum(*x):
    return mp.log(mp.fsum(map(mp.exp, x)))


def one_by_one(function):
    return lambda *columns: np.array([function(*[float(x[i]) for x in columns]) for i in range(len(columns[0]))])


REAL = {name: (getattr(np, name), *entry) for name, entry in NUMPY.items()}
REAL |= {f"special.{name}": (getattr(special, name), *entry) for name, entry in SCIPY.items()}
REAL |= {
    "x**-2": (lambda x: x**-2, lambda x: x**-2, NONZERO),
    "x**-12": (lambda x: x**-12, lambda x: x**-12, Range(1e-20, 1e20, also=[50.0, 90.0])),
    "x**2.5": (lambda x: x**2.5, lambda x: x**2.5, POSITIVE),
    "x**-1.5": (lambda x: x**-1.5, lambda x: x**-1.5, POSITIVE),
    "riemann zeta": (special.zeta, mp.zeta, Range(1e-6, 200.0, also=[0.0, -2.0, -0.49, -0.51, 1.001])),
    "polygamma": (lambda x: special.polygamma(2, x), lambda x: mp.polygamma(2, x), SIZE),
    "logsumexp": (lambda *x: special.logsumexp(np.stack(x), 0), log_sum, *LOGITS),
    "softmax": (lambda *x: special.softmax(np.stack(x), 0)[0], lambda *x: mp.exp(x[0] - log_sum(*x)), *LOGITS),
    "log_softmax": (lambda *x: special.log_softmax(np.stack(x), 0)[0], lambda *x: x[0] - log_sum(*x), *LOGITS),
    "layers.sigmoid": (tg.layers.sigmoid, SCIPY["expit"][0], Range(1e-2, 800.0)),
}
HALF_ORDERS = {"jn": mp.besselj, "yn": mp.bessely, "in": mp.besseli, "kn": mp.besselk}
REAL |= {
    f"special.spherical_{kind}({n})": (
        lambda x, n=n, function=getattr(special, f"spherical_{kind}"): function(n, x),
        lambda x, n=n, bessel=bessel: mp.sqrt(mp.pi / 2 / x) * bessel(n + 0.5, x),
        ARGUMENT,
    )
    for kind, bessel in HALF_ORDERS.items()
    for n in (0, 1, 7)
}
IN_MATH = {name.replace("arc", "a").replace("power", "pow"): entry for name, entry in NUMPY.items()}
IN_MATH |= {"erf": SCIPY["erf"], "erfc": SCIPY["erfc"], "gamma": SCIPY["gamma"], "lgamma": SCIPY["gammaln"]}
REAL |= {
    f"math.{name}": (one_by_one(getattr(math, name)), *entry) for name, entry in IN_MATH.items() if hasattr(math, name)
}
# mpmath takes long over these. The Bessel functions have short tests of their own.
SLOW = ("special.k", "special.y", "special.gammainc", "special.stdtrit", "special.betaincinv")
ALWAYS = ("tanh", "arcsinh", "arccosh", "hypot", "special.expit", "special.erfcx", "special.binom", "log_softmax")


def cases(names, dtypes):
    for name in names:
        turn = zlib.crc32(name.encode())
        own = dtypes[:1] if name.startswith(("math.", "cmath.", "special.spherical")) else dtypes
        if FULL:
            yield from ((name, dtype) for dtype in own)
        elif name in ALWAYS or (turn % 12 == 0 and not name.startswith(SLOW)):
            yield name, own[turn // 12 % len(own)]


def derivatives(function, x):
    """Ours, of a function of the rows of `x`, each with its mode and the places of the rows that it is in."""
    units = np.eye(len(x), dtype=x.dtype)[:, :, None] * np.ones_like(x)
    gradient = tg.gradient(lambda x: np.sum(function(x)))
    backwards = tg.gradient(lambda x, unit: np.sum(gradient(x) * unit), wrt=0)
    yield from (("reverse", (i,), row) for i, row in enumerate(gradient(x)))
    for i, unit in enumerate(units):
        yield from (("reverse", (i, j), row) for j, row in enumerate(backwards(x, unit)))
    if FULL:
        along = tg.compiled(lambda x, unit: tg.differential(function)(x)(unit))
        twice = tg.compiled(lambda x, u, v: tg.differential(lambda y: tg.differential(function)(y)(u))(x)(v))
        for i, unit in enumerate(units):
            yield "forward", (i,), along(x, unit)
            yield from (("forward", (i, j), twice(x, unit, other)) for j, other in enumerate(units))


def size_of(truth, key):
    """A mixed derivative that is far below both curvatures is a difference of terms of their size."""
    return max(abs(truth[key]), 1e-2 * mp.sqrt(abs(truth[key[0], key[0]] * truth[key[-1], key[-1]])) * (len(key) - 1))


def is_near(found, expected, size, dtype):
    """What is out of range may be anything as large, or as small."""
    limits = np.finfo(dtype)
    if size > float(limits.max) / 1e3:
        return not abs(found) < abs(expected) / 2 or abs(found) > float(limits.max) / 1e4
    return abs(float(found) - expected) <= TOLERANCES[dtype] * size + float(limits.tiny) * 1e3


@pytest.mark.parametrize(("name", "dtype"), list(cases(REAL, ["float64", "float32"])))
def test_real_function(name, dtype):
    function, reference, *ranges = REAL[name]
    generator, limits = np.random.default_rng(zlib.crc32(name.encode())), np.finfo(dtype)
    x = np.array([each.draw(generator, 30 if FULL else 15, dtype) for each in ranges])
    truths = [exact(reference, point.tolist()) for point in x.T]
    in_range = [abs(truth[()]) < float(limits.max) for truth in truths]
    x, truths = np.ascontiguousarray(x[:, in_range]), [truth for truth, kept in zip(truths, in_range) if kept]
    rows = tuple(range(len(x)))
    wrong = [
        f"{mode} {key} at {point.tolist()}: {found} for {mp.nstr(truth[key], 16)}"
        for mode, key, row in derivatives(lambda x: function(*[x[i] for i in rows]), x)
        for point, found, truth in zip(x.T, row, truths, strict=True)
        if not is_near(found, truth[key], size_of(truth, key), dtype)
    ]
    assert not wrong, "\n".join(wrong)


# The real and imaginary parts. A zero puts the point on a cut, if there is one there.
PLANE = Range(also=[-1.5, -0.3, 2.0, -2.0, 1e-20, 1.0, 1e-6]), Range(also=[0.4, -2.0, 0.0, -0.0, 3.0, 1e-6, -1.0])
STRIP = Range(high=80.0, also=[15.0, -30.0]), Range(high=30.0)
COMPLEX = {name: (getattr(np, name), NUMPY[name][0], *PLANE) for name in NUMPY if name.startswith(("arc", "log"))}
COMPLEX = {name: entry for name, entry in COMPLEX.items() if entry[0].nin == 1}
COMPLEX |= {name: (getattr(np, name), NUMPY[name][0], *PLANE) for name in ("sqrt", "square", "reciprocal")}
COMPLEX |= {
    name: (getattr(np, name), NUMPY[name][0], *STRIP) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh")
}
COMPLEX |= {name: (getattr(np, name), NUMPY[name][0], *STRIP[::-1]) for name in ("sin", "cos", "tan")}
COMPLEX |= {f"z**{power}": (lambda z, p=power: z**p, lambda z, p=power: z**p, *PLANE) for power in (-2, 3, 0.5 + 1j)}
COMPLEX |= {
    f"cmath.{short}": (lambda z, f=getattr(cmath, short): np.array([f(complex(each)) for each in z]), *entry[1:])
    for name, entry in COMPLEX.items()
    if hasattr(cmath, short := name.replace("arc", "a"))
}


def off_the_axes(*parts):
    """mpmath has no signed zero, so it is asked just to that side of a cut."""
    least = 1e-30 * max(map(abs, parts))
    return complex(*[math.copysign(max(abs(part), least), part) for part in parts])


@pytest.mark.parametrize(("name", "dtype"), list(cases(COMPLEX, ["float64", "float32"])))
def test_complex_function(name, dtype):
    """The error is relative to the size of the complex derivative."""
    function, reference, *ranges = COMPLEX[name]
    generator, limits = np.random.default_rng(zlib.crc32(name.encode())), np.finfo(dtype)
    x = np.array([each.draw(generator, 30 if FULL else 15, dtype) for each in ranges])
    truths = [exact(reference, [off_the_axes(*point)]) for point in x.T.tolist()]
    in_range = [abs(truth[()]) < float(limits.max) for truth in truths]
    x, truths = np.ascontiguousarray(x[:, in_range]), [truth for truth, kept in zip(truths, in_range) if kept]
    kind = np.result_type(dtype, 1j)

    def projected(x):
        z = np.empty(x.shape[1], kind)
        z.real[:], z.imag[:] = x[0], x[1]
        value = function(z)
        return value.real + 2 * value.imag

    wrong = []
    for mode, key, row in derivatives(projected, x):
        for point, found, truth in zip(x.T, row, truths, strict=True):
            expected = truth[(0,) * len(key)] * 1j ** sum(key) * (1 - 2j)
            if not is_near(found, expected.real, abs(expected), dtype):
                wrong.append(f"{mode} {key} at {point.tolist()}: {found} for {mp.nstr(expected.real, 16)}")
    assert not wrong, "\n".join(wrong)
