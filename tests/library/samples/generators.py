import numpy as np

from support.awkward import INFINITE
from support.samples import Excuse, Sample, floats, positives

NAMES = ["normal", "uniform", "lognormal", "laplace", "logistic", "gumbel", "exponential", "rayleigh"]
NAMES += ["random", "standard_normal", "standard_exponential"]


def draws(source, loc, scale):
    return (
        (source.normal(loc, scale), source.normal(loc[0], scale[0]), source.normal(scale=scale, size=(2, len(scale)))),
        (source.uniform(loc, loc + scale), source.uniform(size=2), source.lognormal(loc, scale)),
        (source.laplace(loc, scale), source.logistic(loc, scale), source.gumbel(loc, scale)),
        (source.exponential(scale), source.rayleigh(scale), source.normal()),
        (loc * source.random(), loc * source.standard_normal(len(loc)), loc * source.standard_exponential((2, 1))),
    )


def by_extents(x):
    np.random.seed(3)
    return [(x * each.rand(), x * each.randn(2, len(x))) for each in (np.random, np.random.RandomState(2))]


def from_global_state(loc, scale):
    np.random.seed(3)
    return draws(np.random, loc, scale)


def members(cls):
    return [(cls, name) for name in NAMES]


def picks(source, x):
    return source.permutation(x), source.choice(x, (2, 3)), source.choice(x, p=x / x.sum()), source.choice(7, 3, False)


def picks_from_each(x):
    np.random.seed(3)
    return picks(np.random.default_rng(1), x), picks(np.random.RandomState(2), x), picks(np.random, x)


def correlated(mean, root):
    source = np.random.default_rng(1)
    fixed = source.multivariate_normal(mean, [[2.0, 0.5], [0.5, 1.0]])
    return fixed, source.multivariate_normal(mean, root @ root.T + np.eye(2), 3, method="cholesky")


SAMPLES = [
    Sample((np.random.Generator, "multivariate_normal"), correlated, floats(2), floats(2, 2), variants=False),
    Sample(
        [(cls, name) for cls in (np.random.Generator, np.random.RandomState) for name in ("choice", "permutation")]
        + [np.random.choice, np.random.permutation],
        picks_from_each,
        positives(5),
        variants=False,
    ),
    Sample(
        members(np.random.Generator),
        lambda a, b: draws(np.random.default_rng(1), a, b),
        floats(3),
        positives(3),
        variants=False,
    ),
    Sample(
        members(np.random.RandomState),
        lambda a, b: draws(np.random.RandomState(2), a, b),
        floats(3),
        positives(3),
        variants=False,
    ),
    Sample(
        [np.random.rand, np.random.randn, (np.random.RandomState, "rand"), (np.random.RandomState, "randn")],
        by_extents,
        floats(3),
        variants=False,
    ),
    Sample([getattr(np.random, name) for name in NAMES], from_global_state, floats(3), positives(3), variants=False),
    Sample((np.random.Generator, "normal"), lambda x: np.random.default_rng(1).normal(0.0, x), -1.0, raises=ValueError),
    Sample(
        (np.random.Generator, "normal"),
        lambda x: np.random.default_rng(1).normal(x, 1.0, 2),
        floats(3),
        raises=ValueError,
    ),
]
EXCUSES = [Excuse((np.random.Generator, "multivariate_normal"), INFINITE, "a covariance with no finite factor")]
