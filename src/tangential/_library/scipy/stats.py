"""The densities of `scipy.stats`, and its distribution functions where they have a closed form."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from tangential._intrinsics import Array, implements_member, is_known, refuse
from tangential._intrinsics.registry import CONDITIONS
from tangential._library.scipy.real_operands import real

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
METHODS = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
_OTHER_METHODS = ("mean", "median", "var", "std", "entropy", "moment", "interval", "support", "stats")
# Past this many trials, the logarithms of the factorials cancel too much.
_MANY = 1000


def _positive(x: Array) -> Array:
    """SciPy gives NaN for a parameter that is out of range."""
    return np.where(real(x) > 0, real(x), math.nan)


def _probability(p: Array) -> Array:
    return np.where((real(p) >= 0) & (real(p) <= 1), real(p), math.nan)


def _has_settings(usual: tuple[Any, ...], x: Any, name: str) -> bool:
    draws_as_usual = name not in ("rvs", "__call__") or x.random_state is np.random.mtrand._rand
    return (x.a, x.b, x.shapes) == usual and x.badvalue != x.badvalue and draws_as_usual


def _assume_settings(distribution: Any) -> None:
    """Another instance of its class may have another support, another value for NaN or its own generator."""
    usual = distribution.a, distribution.b, distribution.shapes
    CONDITIONS[type(distribution)] = functools.partial(_has_settings, usual)


# Each takes a distribution's parameters under SciPy's names, and gives its location, its scale and its shapes.
def _no_shape(loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return loc, scale


def _shape_a(a: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return loc, scale, _positive(a)


def _shape_s(s: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(s, loc, scale)


def _shape_df(df: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(df, loc, scale)


def _shape_c(c: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(c, loc, scale)


def _shapes_a_b(a: Array, b: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return *_shape_a(a, loc, scale), _positive(b)


class Frozen:
    """What calling a distribution gives inside a compiled function."""

    def __init__(self, dist: Any, /, *args: Array, **kwds: Array) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Any:
        if name in ("a", "b", "random_state"):
            return getattr(self.dist, name)
        if name in METHODS + _OTHER_METHODS:
            return lambda *first, **more: getattr(self.dist, name)(*first, *self.args, **self.kwds, **more)
        if name == "expect":
            refuse("`expect` of a distribution that is frozen here is not supported", "freeze it outside the function")
        raise AttributeError(f"'rv_continuous_frozen' object has no attribute '{name}'")

    def stats(self, moments: str = "mv") -> Any:
        return self.dist.stats(*self.args, **self.kwds, moments=moments)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        options = {} if size is None else {"size": size}
        return self.dist.rvs(*self.args, **self.kwds, **options, random_state=random_state)


def frozen(self: Any, /, *args: Array, **kwds: Array) -> Frozen:
    return Frozen(self, *args, **kwds)


def _continuous(distribution: Any, parameters: Callable[..., Any], **standard: Callable[..., Array]) -> None:
    """Register a distribution from the functions of its standard form, which hold within its support."""
    logpdf = standard["logpdf"]
    standard.setdefault("pdf", lambda z, *shapes: np.exp(logpdf(z, *shapes)))
    _assume_settings(distribution)
    implements_member(type(distribution), "__call__")(frozen)
    for name, function in standard.items():
        method = _method(name, function, parameters, float(distribution.a), float(distribution.b))
        implements_member(type(distribution), name)(method)


def _method(
    name: str, function: Callable[..., Array], parameters: Callable[..., Any], low: float, high: float
) -> Callable[..., Array]:
    below, above = {"logpdf": (-math.inf, -math.inf), "cdf": (0.0, 1.0), "sf": (1.0, 0.0)}.get(name, (0.0, 0.0))

    def method(self: Any, x: Array, *arguments: Array, **keywords: Array) -> Array:
        loc, scale, *shapes = parameters(*arguments, **keywords)
        if name in ("ppf", "isf"):
            return function(_probability(x), *shapes) * _positive(scale) + real(loc)
        # As in SciPy, this much is in the operands' own dtypes.
        z = np.where(real(scale) > 0, real((real(x, None) - real(loc, None)) / real(scale, None)), math.nan)
        result = np.asarray(function(z, *shapes))
        result = result / real(scale) if name == "pdf" else result - np.log(real(scale)) if name == "logpdf" else result
        is_valid = not shapes or ~np.isnan(sum(shapes))
        if low > -math.inf:
            result = np.where((z < low) & is_valid, below, result)
        if high < math.inf:
            result = np.where((z > high) & is_valid, above, result)
        return np.asarray(result)[()]

    return method


def _log_normal(z: Array, s: Array) -> Array:
    return np.where((z == 0) & (s > 0), -math.inf, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - LOG_ROOT_TWO_PI)


def _student(z: Array, df: Array) -> Array:
    """With much freedom, the ratio of the gamma functions comes from its series, which has no cancellation."""
    w = 2 / df
    series = w * (-1 / 8 + w * w * (1 / 192 + w * w * (-1 / 640 + w * w * (17 / 14336 - w * w * (31 / 18432)))))
    constant = np.where(df > 60, series - LOG_ROOT_TWO_PI, -special.betaln(0.5, 0.5 * df) - 0.5 * np.log(df))
    return constant - np.where(df == math.inf, 0.5 * z * z, 0.5 * (df + 1) * np.log1p(z * z / df))


def _cauchy(z: Array) -> Array:
    is_far = np.abs(z) > 1
    near = np.where(is_far, 1 / z, z)
    return -np.log1p(near * near) - np.where(is_far, 2 * np.log(np.abs(z)), 0.0) - math.log(math.pi)


def _beyond_stirling(x: Array) -> Array:
    """log(x!), less Stirling's approximation to it."""
    w = 1 / (x * x)
    series = (1 / 12 + w * (-1 / 360 + w * (1 / 1260 + w * (-1 / 1680 + w / 1188)))) / x
    return np.where(x > 15, series, special.gammaln(x + 1) - (x + 0.5) * np.log(x) + x - LOG_ROOT_TWO_PI)


def _deviance(count: Array, expected: Array) -> Array:
    excess = (expected - count) / count
    return count * (excess - np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(expected / count)))


def _binomial_of_many(successes: Array, failures: Array, p: Array) -> Array:
    """Loader's form of the probability, for counts that are positive and need not be whole."""
    n = successes + failures
    correction = _beyond_stirling(n) - _beyond_stirling(successes) - _beyond_stirling(failures)
    exponent = correction - _deviance(successes, n * p) - _deviance(failures, n * (1 - p))
    return np.exp(exponent - LOG_ROOT_TWO_PI) * np.sqrt(n / successes / failures)


def _log_beta(z: Array, a: Array, b: Array) -> Array:
    return special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)


def _beta(z: Array, a: Array, b: Array) -> Array:
    result = np.asarray(np.exp(_log_beta(z, a, b)))
    if np.any(a + b > _MANY):
        exact = _binomial_of_many(a, b, z) * (a / (a + b) * b) / (z * (1 - z))
        result = np.where((a + b > _MANY) & (z > 0) & (z < 1), exact, result)
    return result


_continuous(
    stats.norm,
    _no_shape,
    logpdf=lambda z: -0.5 * z * z - LOG_ROOT_TWO_PI,
    cdf=lambda z: special.ndtr(z),
    logcdf=lambda z: special.log_ndtr(z),
    sf=lambda z: special.ndtr(-z),
    logsf=lambda z: special.log_ndtr(-z),
    ppf=lambda q: special.ndtri(q),
    isf=lambda q: -special.ndtri(q),
)
_continuous(
    stats.lognorm,
    _shape_s,
    logpdf=_log_normal,
    cdf=lambda z, s: special.ndtr(np.log(z) / s),
    sf=lambda z, s: special.ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
)
_continuous(
    stats.expon,
    _no_shape,
    logpdf=lambda z: -z,
    cdf=lambda z: -np.expm1(-z),
    sf=lambda z: np.exp(-z),
    ppf=lambda q: -np.log1p(-q),
)
for _distribution in (stats.gamma, stats.erlang):
    _continuous(
        _distribution,
        _shape_a,
        logpdf=lambda z, a: special.xlogy(a - 1, z) - z - special.gammaln(a),
        cdf=lambda z, a: special.gammainc(a, z),
        sf=lambda z, a: special.gammaincc(a, z),
    )
_continuous(
    stats.logistic,
    _no_shape,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=lambda z: special.expit(z),
    sf=lambda z: special.expit(-z),
    ppf=lambda q: special.logit(q),
)
_continuous(stats.beta, _shapes_a_b, logpdf=_log_beta, pdf=_beta, cdf=lambda z, a, b: special.betainc(a, b, z))
_continuous(stats.t, _shape_df, logpdf=_student)
_continuous(stats.cauchy, _no_shape, logpdf=_cauchy, pdf=lambda z: 1 / math.pi / (1 + z * z))
_continuous(stats.laplace, _no_shape, logpdf=lambda z: -np.abs(z) - math.log(2.0))
_continuous(stats.uniform, _no_shape, logpdf=lambda z: 0.0 * z)
_continuous(stats.halfnorm, _no_shape, logpdf=lambda z: math.log(2.0) - LOG_ROOT_TWO_PI - 0.5 * z * z)
_continuous(stats.halfcauchy, _no_shape, logpdf=lambda z: math.log(2 / math.pi) - np.log1p(z * z))
_continuous(stats.gumbel_r, _no_shape, logpdf=lambda z: -z - np.exp(-z), cdf=lambda z: np.exp(-np.exp(-z)))
_continuous(
    stats.chi2,
    _shape_df,
    logpdf=lambda z, df: special.xlogy(df / 2 - 1, z) - z / 2 - special.gammaln(df / 2) - math.log(2.0) * df / 2,
)
_continuous(
    stats.invgamma,
    _shape_a,
    logpdf=lambda z, a: np.where((z == 0) & (a > 0), -math.inf, -(a + 1) * np.log(z) - special.gammaln(a) - 1 / z),
)
_continuous(
    stats.weibull_min,
    _shape_c,
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    pdf=lambda z, c: c * z ** (c - 1) * np.exp(-(z**c)),
    cdf=lambda z, c: -np.expm1(-(z**c)),
    sf=lambda z, c: np.exp(-(z**c)),
    logsf=lambda z, c: -(z**c),
)

for _distribution in (stats.poisson, stats.binom, stats.bernoulli):
    _assume_settings(_distribution)


def _of_count(k: Array, most: Array, is_valid: Array, logarithm: Array) -> Array:
    is_outside = (k < 0) | (k > most) | (k > np.floor(k))
    return np.where(is_valid, np.where(is_outside, -math.inf, logarithm), math.nan)[()]


def _count(k: Array, loc: Array) -> Array:
    return real(real(k, None) - real(loc, None))


@implements_member(type(stats.poisson), "logpmf")
def poisson_logpmf(self: Any, k: Array, mu: Array, loc: Array = 0) -> Array:
    k, mu = _count(k, loc), real(mu)
    return _of_count(k, math.inf, mu >= 0, special.xlogy(k, mu) - special.gammaln(k + 1) - mu)


@implements_member(type(stats.poisson), "pmf")
def poisson_pmf(self: Any, k: Array, mu: Array, loc: Array = 0) -> Array:
    return np.exp(poisson_logpmf(self, k, mu, loc))


@implements_member(type(stats.binom), "logpmf")
def binomial_logpmf(self: Any, k: Array, n: Array, p: Array, loc: Array = 0) -> Array:
    k, n, p = _count(k, loc), real(n), real(p)
    ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    is_valid = (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)
    return _of_count(k, n, is_valid, ways + special.xlogy(k, p) + special.xlog1py(n - k, -p))


@implements_member(type(stats.binom), "pmf")
def binomial_pmf(self: Any, k: Array, n: Array, p: Array, loc: Array = 0) -> Array:
    logarithm = np.asarray(binomial_logpmf(self, k, n, p, loc))
    k, n, result = _count(k, loc), real(n), np.asarray(np.exp(logarithm))
    if np.any(n > _MANY):
        is_inside = (n > _MANY) & (k > 0) & (k < n) & np.isfinite(logarithm)
        result = np.where(is_inside, _binomial_of_many(k, n - k, real(p)), result)
    return result[()]


@implements_member(type(stats.bernoulli), "logpmf")
def bernoulli_logpmf(self: Any, k: Array, p: Array, loc: Array = 0) -> Array:
    return binomial_logpmf(self, k, 1, p, loc)


@implements_member(type(stats.bernoulli), "pmf")
def bernoulli_pmf(self: Any, k: Array, p: Array, loc: Array = 0) -> Array:
    k, p = _count(k, loc), _probability(p)
    return np.where(k == 1, p, np.where(k == 0, 1 - p, np.where(np.isnan(k), k, 0.0 * p)))[()]


def _of_frozen(name: str) -> Callable[..., Array]:
    def method(self: Any, x: Array) -> Array:
        return getattr(self.dist, name)(x, *self.args, **self.kwds)

    return method


for _name in METHODS:
    implements_member(type(stats.norm()), _name)(_of_frozen(_name))


class FrozenNormal(Frozen):
    def mean(self) -> Array:
        loc, scale = _no_shape(*self.args, **self.kwds)
        return real(loc) + 0.0 * _positive(scale)

    def std(self) -> Array:
        loc, scale = _no_shape(*self.args, **self.kwds)
        return np.where(np.isnan(real(loc)), math.nan, _positive(scale))[()]

    def var(self) -> Array:
        return self.std() ** 2


@implements_member(type(stats.norm), "__call__")
def frozen_normal(self: Any, /, *args: Array, **kwds: Array) -> FrozenNormal:
    return FrozenNormal(self, *args, **kwds)


def _without_leading_ones(x: Array) -> Array:
    return _without_leading_ones(np.asarray(x[0])) if x.ndim and is_known(len(x)) and len(x) == 1 else x


@implements_member(type(stats.norm), "rvs")
def normal_variates(self: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None, random_state: Any = None) -> Any:
    loc, scale = [_without_leading_ones(np.asarray(x)) for x in np.broadcast_arrays(real(loc), real(scale))]
    shape = loc.shape if size is None else np.broadcast_to(loc, size).shape
    if not np.all(scale >= 0):
        raise ValueError("Domain error in arguments. The `scale` parameter must be positive for all distributions.")
    draws = np.zeros(shape)
    if np.any(scale != 0):
        is_seed = isinstance(random_state, (int, np.integer))
        source = np.random.RandomState(random_state) if is_seed else np.random if random_state is None else random_state
        draws = np.asarray(source.standard_normal(shape if shape else None))
    return draws * scale + loc
