import numpy as np

from support.samples import Sample, complexes, floats, named

# On the axes, but off every cut.
AXES = np.array([0.5, 0.5j, -0.5j, 0.25 + 0j])
CUTS = np.array([complex(x, zero) for x in (-3.0, -0.5, 3.0) for zero in (0.0, -0.0)] + [2j, complex(-0.0, -2.0)])
AWKWARD = np.array([0j, 1 + 1j, 1 - 1j, complex(np.nan, 0), complex(1, np.inf)])


def arithmetic(z, w):
    return np.add(z, w), np.subtract(z, w), np.multiply(z, w), np.divide(z, w), np.power(z, w), np.float_power(z, w)


def simple(z):
    return np.negative(z), np.positive(z), np.conj(z), np.abs(z), np.sign(z), np.square(z), np.reciprocal(z)


def exponentials(z):
    return np.sqrt(z), np.exp(z), np.exp2(z), np.expm1(z), np.log(z), np.log2(z), np.log10(z), np.log1p(z)


def circular(z):
    return np.sin(z), np.cos(z), np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z)


def inverses(z):
    return np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arctanh(z)


def tests(z, w):
    return (
        (np.isnan(z), np.isinf(z), np.isfinite(z), np.rint(z), np.equal(z, w), np.not_equal(z, w)),
        (np.less(z, w), np.less_equal(z, w), np.greater(z, w), np.greater_equal(z, w)),
        (np.maximum(z, w), np.minimum(z, w), np.fmax(z, w), np.fmin(z, w)),
        (np.logical_and(z, w), np.logical_or(z, w), np.logical_xor(z, w), np.logical_not(z)),
    )


ARITHMETIC = named("add subtract multiply divide power float_power")
EXPONENTIALS = named("sqrt exp exp2 expm1 log log2 log10 log1p")
INVERSES = named("arcsin arccos arctan arcsinh arctanh")
TESTS = named(
    "isnan isinf isfinite rint equal not_equal less less_equal greater greater_equal maximum minimum fmax fmin "
    "logical_and logical_or logical_xor logical_not"
)
SAMPLES = [
    Sample(ARITHMETIC, arithmetic, complexes(5), complexes(5, seed=1)),
    Sample(ARITHMETIC, arithmetic, AXES, np.array([2.0, -3.0, 0.5, 1.0]), variants=False),
    Sample(
        np.power,
        lambda z: (np.power(z, 2), np.power(z, 3), z**1, z**0),
        np.array([0j, -1 + 0j, 1 + 2j]),
        variants=False,
    ),
    Sample(np.multiply, lambda z, x: (np.multiply(z, x), z * x + 1j, 2 / z - x), 1.5 - 0.5j, floats(3)),
    Sample(named("negative positive conj abs sign square reciprocal"), simple, complexes(4)),
    Sample(EXPONENTIALS, exponentials, np.concatenate([complexes(6), AXES])),
    Sample(named("sin cos tan sinh cosh tanh"), circular, np.concatenate([complexes(4), AXES])),
    Sample(np.tanh, lambda z: np.tanh(z), np.array([800 + 1j, -25 - 2j]), variants=False),
    Sample([*INVERSES, np.arccosh], lambda z: (inverses(z), np.arccosh(z + 1)), np.concatenate([complexes(8), AXES])),
    Sample(
        INVERSES,
        lambda z: (inverses(z), np.arccosh(z), np.sqrt(z), np.log(z)),
        CUTS,
        differentiable=False,
        variants=False,
    ),
    Sample(TESTS, tests, complexes(4), complexes(4, seed=1)),
    Sample(TESTS, tests, AWKWARD[:, None], AWKWARD, differentiable=False, variants=False),
]
