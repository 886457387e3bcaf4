import numpy as np
from scipy import stats

from support.awkward import INFINITE, is_extreme
from support.samples import Excuse, Sample, floats, positives

FRACTIONS = floats(4, low=0.05, high=0.95)
LOCATED = "expon", "logistic", "cauchy", "laplace", "uniform", "halfnorm", "halfcauchy", "gumbel_r"
ALL = "pdf logpdf cdf logcdf sf logsf ppf isf"
SIDES = "cdf sf logcdf logsf"
COUNTS = np.array([-1, 0, 2, 5, 7])


def each(distribution, names, x, *shapes):
    names = tuple(names.split())

    def function(x, loc, scale, *shapes):
        return tuple(getattr(distribution, name)(x, *shapes, loc=loc, scale=scale) for name in names)

    return Sample([(type(distribution), name) for name in names], function, x, -0.3, 1.7, *shapes, variants=False)


def members(distribution, names):
    return [(type(distribution), name) for name in names.split()]


def all_of(frozen, x):
    return (
        (frozen.pdf(x), frozen.logpdf(x), frozen.cdf(x), frozen.logcdf(x)),
        (frozen.sf(x), frozen.logsf(x), frozen.ppf(x), frozen.isf(x)),
    )


def made_inside(x, loc, scale):
    frozen = stats.norm(loc, scale=scale)
    return all_of(frozen, x), frozen.mean(), frozen.var(), stats.norm.rvs(loc, scale, 3, random_state=1)


def counts(rate):
    return (
        (np.exp(stats.poisson.logpmf(COUNTS, rate)), stats.poisson.pmf(COUNTS, mu=rate)),
        (np.exp(stats.binom.logpmf(COUNTS, 5, rate)), stats.binom.pmf(COUNTS, 5, rate)),
        (np.exp(stats.bernoulli.logpmf(COUNTS, rate, 1)), stats.bernoulli.pmf(COUNTS, rate, loc=-1)),
    )


def counts_so_far(rate):
    return [
        (
            each.cdf(k, *shapes),
            each.sf(k, *shapes, loc=1),
            np.exp(each.logcdf(k, *shapes)),
            np.exp(each.logsf(k, *shapes)),
        )
        for each, k, shapes in (
            (stats.poisson, COUNTS + 0.5, (rate,)),
            (stats.binom, COUNTS, (5, rate)),
            (stats.bernoulli, COUNTS + 0.5, (rate,)),
        )
    ]


def multivariate(x, mean, root):
    cov = root @ root.T + np.eye(3)
    return stats.multivariate_normal.logpdf(x, mean, cov), stats.multivariate_normal.pdf(x[0], mean=mean, cov=2.0)


def frozen_multivariate(x, mean, variances):
    joint = stats.multivariate_normal(mean, variances)
    return joint.cov @ joint.mean, joint.dim, joint.entropy(), joint.pdf(x), joint.logpdf(x[:1]), joint.logpdf(x[None])


def draws(loc, scale):
    rng = np.random.default_rng(0)
    still = stats.norm.rvs(loc, 0.0, random_state=rng)
    return still, stats.norm(loc[:1], scale).rvs(random_state=rng), stats.norm.rvs(loc, scale, (2, 3), random_state=rng)


def frozen(x, a):
    shaped = [stats.lognorm(a), stats.gamma(a, scale=a), stats.beta(a, 2.0), stats.t(a), stats.erlang(2, -a)]
    shaped += [stats.chi2(a), stats.invgamma(a), stats.weibull_min(a)]
    located = [getattr(stats, name)(-a, 3 * a) for name in LOCATED]
    joint = stats.multivariate_normal(x[:2], a * np.eye(2)).logpdf(x[1:3])
    return [each.logpdf(x) for each in shaped + located], joint, a * stats.gamma(2.0, scale=3.0).mean()


PRIOR = stats.norm(0.5, 2.0)
DISCRETE = [
    target for name in ("poisson", "binom", "bernoulli") for target in members(getattr(stats, name), "logpmf pmf")
]
SAMPLES = [
    each(stats.norm, ALL, FRACTIONS),
    Sample(
        members(stats.norm, "pdf cdf ppf"),
        lambda x: (stats.norm.pdf(x), stats.norm.cdf(x), stats.norm.ppf(x, 1, 2)),
        0.3,
    ),
    Sample(
        members(stats.norm, "pdf ppf"),
        lambda x: (stats.norm.pdf(x, 0, -1), stats.norm.ppf(x)),
        1.5,
        differentiable=False,
    ),
    Sample(members(stats.norm, "__call__ rvs"), made_inside, FRACTIONS, 0.2, 1.3, variants=False),
    Sample(members(PRIOR, ALL), lambda x: all_of(PRIOR, x), FRACTIONS),
    Sample(
        [
            (type(getattr(stats, name)), "__call__")
            for name in (*LOCATED, *"lognorm gamma erlang beta t chi2 invgamma weibull_min multivariate_normal".split())
        ],
        frozen,
        FRACTIONS,
        1.3,
        variants=False,
    ),
    each(stats.lognorm, ALL, FRACTIONS, 0.8),
    each(stats.lognorm, "pdf cdf", floats(6), 0.8),
    each(stats.expon, ALL, FRACTIONS),
    each(stats.gamma, "pdf logpdf cdf logcdf sf logsf", positives(4), 2.5),
    each(stats.gamma, "pdf cdf", floats(6), 2.5),
    each(stats.logistic, ALL, FRACTIONS),
    each(stats.beta, ALL, FRACTIONS, 2.5, 0.7),
    each(stats.t, "pdf logpdf cdf logcdf sf logsf", floats(4), 4.5),
    each(stats.cauchy, "pdf logpdf cdf logcdf sf logsf", floats(4)),
    each(stats.laplace, "pdf logpdf cdf logcdf sf logsf", floats(4)),
    each(stats.uniform, ALL, FRACTIONS),
    each(stats.halfnorm, "pdf logpdf cdf logcdf sf logsf", positives(4)),
    each(stats.halfcauchy, "pdf logpdf cdf logcdf sf logsf", positives(4)),
    each(stats.gumbel_r, "pdf logpdf cdf logcdf sf logsf", floats(4)),
    each(stats.chi2, "pdf logpdf cdf logcdf sf logsf", positives(4), 2.5),
    each(stats.invgamma, "pdf logpdf cdf logcdf sf logsf", positives(4), 2.5),
    each(stats.weibull_min, "pdf logpdf cdf logcdf sf logsf", positives(4), 1.4),
    Sample(DISCRETE, counts, 0.4),
    Sample(
        members(stats.multivariate_normal, "logpdf pdf"),
        multivariate,
        floats(4, 3),
        floats(3),
        floats(3, 3),
        variants=False,
    ),
    each(stats.erlang, "pdf logpdf cdf logcdf sf logsf", positives(4), 3),
    each(stats.t, "pdf logpdf cdf logcdf sf logsf", floats(4), 80.0),
    Sample(members(stats.t, "logpdf"), lambda x: stats.t.logpdf(x, np.inf), floats(3)),
    Sample(
        members(stats.binom, "pmf") + members(stats.beta, "pdf"),
        lambda p: (stats.binom.pmf([0, 3, 2000], 5000, p / np.array([1e3, 1e3, 1])), stats.beta.pdf(p, 2000.0, 3000.5)),
        0.4,
    ),
    Sample(members(stats.norm, "rvs"), draws, floats(3), 0.7, variants=False),
    Sample(
        members(stats.multivariate_normal, "logpdf"),
        lambda x, v: (stats.multivariate_normal.logpdf(x, 0.5, v), stats.multivariate_normal.logpdf(x[0])),
        floats(4),
        0.7,
    ),
    Sample(
        members(stats.multivariate_normal, "__call__"),
        frozen_multivariate,
        floats(4, 3),
        floats(3),
        positives(3),
        variants=False,
    ),
    Sample(
        members(stats.multivariate_normal, "logpdf"),
        lambda cov: stats.multivariate_normal.logpdf([0.0, 0.0], cov=cov),
        np.array([[1.0, 1.0], [1.0, 1 + 1e-12]]),
        raises=np.linalg.LinAlgError,
    ),
    *[
        each(getattr(stats, name), "ppf isf", FRACTIONS)
        for name in "cauchy laplace halfnorm halfcauchy gumbel_r".split()
    ],
    *[
        each(getattr(stats, name), "ppf isf", FRACTIONS, 3.0)
        for name in "gamma erlang t chi2 invgamma weibull_min".split()
    ],
    Sample(
        [target for name in ("poisson", "binom", "bernoulli") for target in members(getattr(stats, name), SIDES)],
        counts_so_far,
        0.4,
    ),
]
EXCUSES = [
    Excuse(
        [target for sample in SAMPLES for target in sample.targets],
        "int8, uint8, bool, float32, float32 offset, float32 huge, float32 tiny",
        "SciPy computes with a parameter in its own precision, which is float16 for 8-bit ints",
    ),
    Excuse(
        members(stats.laplace, "logpdf logcdf logsf __call__"),
        "small, huge, tiny, offset, mixed scales",
        "SciPy's density underflows before its log",
    ),
    Excuse(
        members(stats.beta, "pdf logcdf logsf"),
        lambda _, x, a, b, **__: is_extreme(a) and is_extreme(b),
        "SciPy gives 0 where the product of the two shapes underflows",
    ),
    Excuse(
        members(stats.multivariate_normal, "pdf __call__"),
        INFINITE,
        "SciPy whitens with a full matrix, whose zeros turn an infinity into NaN",
    ),
]
