import cmath
import math

from support.samples import Sample, floats, named


def tests(x):
    return math.isnan(x), math.isinf(x), math.isfinite(x), math.isclose(x, 1.5), math.isclose(x, 1.0, abs_tol=0.6)


def complex_tests(z):
    return cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z), cmath.isclose(z, 1j, rel_tol=0.9)


def counts(n, k):
    return math.factorial(k), math.comb(n, k), math.comb(k, n), math.perm(n, k), math.perm(k, n), math.isqrt(n)


def elementary(z):
    return (
        (cmath.exp(z), cmath.log(z), cmath.log(z, 3), cmath.log10(z), cmath.sqrt(z), cmath.sqrt(-2)),
        (cmath.sin(z), cmath.cos(z), cmath.tan(z), cmath.sinh(z), cmath.cosh(z), cmath.tanh(z)),
        (cmath.asin(z), cmath.acos(z), cmath.atan(z), cmath.asinh(z), cmath.acosh(z), cmath.atanh(z)),
    )


TESTS = "isnan isinf isfinite isclose"
SAMPLES = [
    Sample((float, "is_integer"), lambda x: (x.is_integer(), (2 * x).is_integer()), 1.5, differentiable=False),
    Sample(
        named(TESTS, math),
        lambda x, y, z: (tests(x), tests(y), tests(z)),
        1.5,
        math.inf,
        math.nan,
        differentiable=False,
    ),
    Sample(
        named(TESTS, cmath),
        lambda z, w: (complex_tests(z), complex_tests(w)),
        2j,
        complex(0, math.inf),
        differentiable=False,
    ),
    Sample(math.prod, lambda x: (math.prod(x), math.prod((x[0], 2), start=3)), floats(10), variants=False),
    Sample(
        [math.hypot, math.dist],
        lambda x, y: (math.hypot(x, y), math.hypot(x, y, 2), math.dist((x, y), (1, x))),
        0.3,
        -1.2,
    ),
    Sample(
        named("radians degrees modf ldexp remainder", math),
        lambda x: (math.radians(x), math.degrees(x), math.modf(x), math.ldexp(x, 3), math.remainder(x, 1.5)),
        -2.7,
    ),
    Sample(named("factorial comb perm isqrt", math), counts, 24, 7),
    Sample(
        [math.gcd, math.lcm, math.comb], lambda n, k: (math.gcd(n, k), math.lcm(n, k, 7), math.comb(n, -k)), 66, -33
    ),
    Sample(math.factorial, lambda n: math.factorial(n), -1, raises=ValueError),
    Sample(
        named("exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh", cmath),
        elementary,
        -0.6 + 1.3j,
    ),
    Sample(
        named("phase polar rect", cmath),
        lambda z, x: (cmath.phase(z), cmath.polar(z), cmath.rect(x, 2 * x)),
        1 - 2j,
        0.7,
    ),
]
if hasattr(math, "sumprod"):
    SAMPLES.append(Sample(math.sumprod, lambda x, y: math.sumprod((x, y), (y, 2.0)), 0.3, -1.2))
    SAMPLES.append(Sample(math.sumprod, lambda x: math.sumprod((x + 1, x), (x - 1, -x)), 1e9, differentiable=False))
