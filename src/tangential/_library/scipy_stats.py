"""The densities of `scipy.stats`, and its distribution functions where they have a closed form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from tangential._frontend.intrinsics import Array, implements_member, refuse
from tangential._library.elimination import cholesky_of, solve_triangle

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
METHODS = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")


def _real(x: Array) -> Array:
    return np.asarray(x, np.float64)


def _positive(x: Array) -> Array:
    """SciPy gives NaN for a parameter that is out of range."""
    return np.where(_real(x) > 0, _real(x), math.nan)


def _probability(p: Array) -> Array:
    return np.where((_real(p) >= 0) & (_real(p) <= 1), _real(p), math.nan)


# Each takes a distribution's parameters under SciPy's names, and gives its location, its scale and its shapes.
def _no_shape(loc: Array = 0.0, scale: Array = 1.0) -> tuple[Array, ...]:
    return _real(loc), _positive(scale)


def _shape_a(a: Array, loc: Array = 0.0, scale: Array = 1.0) -> tuple[Array, ...]:
    return _real(loc), _positive(scale), _positive(a)


def _shape_s(s: Array, loc: Array = 0.0, scale: Array = 1.0) -> tuple[Array, ...]:
    return _shape_a(s, loc, scale)


def _shape_df(df: Array, loc: Array = 0.0, scale: Array = 1.0) -> tuple[Array, ...]:
    return _shape_a(df, loc, scale)


def _shapes_a_b(a: Array, b: Array, loc: Array = 0.0, scale: Array = 1.0) -> tuple[Array, ...]:
    return *_shape_a(a, loc, scale), _positive(b)


class Frozen:
    """What calling a distribution gives inside a compiled function."""

    def __init__(self, dist: Any, /, *args: Array, **kwds: Array) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Callable[..., Array]:
        return lambda *first, **more: getattr(self.dist, name)(*first, *self.args, **self.kwds, **more)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        options = {} if size is None else {"size": size}
        return self.dist.rvs(*self.args, **self.kwds, **options, random_state=random_state)


def frozen(self: Any, /, *args: Array, **kwds: Array) -> Frozen:
    return Frozen(self, *args, **kwds)


def _continuous(distribution: Any, parameters: Callable[..., Any], **standard: Callable[..., Array]) -> None:
    """Register a distribution from the functions of its standard form."""
    logpdf = standard["logpdf"]
    standard["pdf"] = lambda z, *shapes: np.exp(logpdf(z, *shapes))
    implements_member(type(distribution), "__call__")(frozen)
    for name, function in standard.items():
        implements_member(type(distribution), name)(_method(name, function, parameters))


def _method(name: str, function: Callable[..., Array], parameters: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Any, x: Array, *arguments: Array, **keywords: Array) -> Array:
        loc, scale, *shapes = parameters(*arguments, **keywords)
        if name in ("ppf", "isf"):
            return function(_probability(x), *shapes) * scale + loc
        result = np.asarray(function((_real(x) - loc) / scale, *shapes))
        return result / scale if name == "pdf" else result - np.log(scale) if name == "logpdf" else result[()]

    return method


def _unless(outside: Array, logarithm: Array) -> Array:
    return np.where(outside, -math.inf, logarithm)


def _from_zero(z: Array) -> Array:
    return np.where(z < 0, 0.0, z)


def _student(z: Array, df: Array) -> Array:
    return -special.betaln(0.5, 0.5 * df) - 0.5 * np.log(df) - 0.5 * (df + 1) * np.log1p(z * z / df)


def _beta(z: Array, a: Array, b: Array) -> Array:
    return _unless((z < 0) | (z > 1), special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b))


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
    logpdf=lambda z, s: _unless(z <= 0, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - LOG_ROOT_TWO_PI),
    cdf=lambda z, s: special.ndtr(np.log(_from_zero(z)) / s),
    sf=lambda z, s: special.ndtr(-np.log(_from_zero(z)) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
)
_continuous(
    stats.expon,
    _no_shape,
    logpdf=lambda z: _unless(z < 0, -z),
    cdf=lambda z: -np.expm1(-_from_zero(z)),
    sf=lambda z: np.exp(-_from_zero(z)),
    ppf=lambda q: -np.log1p(-q),
)
_continuous(
    stats.gamma,
    _shape_a,
    logpdf=lambda z, a: _unless(z < 0, special.xlogy(a - 1, z) - z - special.gammaln(a)),
    cdf=lambda z, a: special.gammainc(a, _from_zero(z)),
    sf=lambda z, a: special.gammaincc(a, _from_zero(z)),
)
_continuous(
    stats.logistic,
    _no_shape,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=lambda z: special.expit(z),
    sf=lambda z: special.expit(-z),
    ppf=lambda q: special.logit(q),
)
_continuous(stats.beta, _shapes_a_b, logpdf=_beta, cdf=lambda z, a, b: special.betainc(a, b, np.clip(z, 0.0, 1.0)))
_continuous(stats.t, _shape_df, logpdf=_student)
_continuous(stats.cauchy, _no_shape, logpdf=lambda z: -np.log1p(z * z) - math.log(math.pi))
_continuous(stats.laplace, _no_shape, logpdf=lambda z: -np.abs(z) - math.log(2.0))
_continuous(stats.uniform, _no_shape, logpdf=lambda z: _unless((z < 0) | (z > 1), 0.0 * z))


@implements_member(type(stats.poisson), "logpmf")
def poisson_logpmf(self: Any, k: Array, mu: Array) -> Array:
    k, mu = _real(k), np.where(_real(mu) >= 0, _real(mu), math.nan)
    return _unless((k < 0) | (k > np.floor(k)), special.xlogy(k, mu) - special.gammaln(k + 1)) - mu


@implements_member(type(stats.poisson), "pmf")
def poisson_pmf(self: Any, k: Array, mu: Array) -> Array:
    return np.exp(poisson_logpmf(self, k, mu))


@implements_member(type(stats.binom), "logpmf")
def binomial_logpmf(self: Any, k: Array, n: Array, p: Array) -> Array:
    k, n, p = _real(k), np.where((_real(n) >= 0) & (_real(n) == np.floor(n)), _real(n), math.nan), _probability(p)
    ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    outside = (k < 0) | (k > n) | (k > np.floor(k))
    return _unless(outside, ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)) + 0.0 * (n + p)


@implements_member(type(stats.binom), "pmf")
def binomial_pmf(self: Any, k: Array, n: Array, p: Array) -> Array:
    return np.exp(binomial_logpmf(self, k, n, p))


@implements_member(type(stats.multivariate_normal), "logpdf")
def multivariate_logpdf(self: Any, x: Array, mean: Array = None, cov: Array = 1.0) -> Array:
    x, cov = _real(x), _real(cov)
    if x.ndim not in (1, 2) or cov.ndim > 2 or np.ndim(mean) > 1 or (cov.ndim == 0 and np.ndim(mean) == 0):
        refuse("`multivariate_normal` is differentiable for one point or a row for each", "pass `mean` as a vector")
    count = len(cov) if cov.ndim else len(mean)
    if x.shape[-1] != count or (cov.ndim == 2 and cov.shape[1] != count):
        raise ValueError("the last axis of `x`, `mean` and `cov` must have one length")
    factor = cholesky_of(cov if cov.ndim == 2 else cov * np.eye(count))
    whitened = solve_triangle(factor, (x if mean is None else x - _real(mean)).T, True)
    return -0.5 * np.sum(whitened * whitened, 0) - np.sum(np.log(np.diag(factor))) - count * LOG_ROOT_TWO_PI


@implements_member(type(stats.multivariate_normal), "pdf")
def multivariate_pdf(self: Any, x: Array, mean: Array = None, cov: Array = 1.0) -> Array:
    return np.exp(multivariate_logpdf(self, x, mean, cov))


@implements_member(type(stats.multivariate_normal), "__call__")
def frozen_multivariate(self: Any, mean: Array, cov: Array) -> Frozen:
    return Frozen(self, mean, cov)


def _of_frozen(name: str) -> Callable[..., Array]:
    def method(self: Any, x: Array) -> Array:
        return getattr(self.dist, name)(x, *self.args, **self.kwds)

    return method


class FrozenNormal(Frozen):
    def mean(self) -> Array:
        return _real(self.args[0]) + 0.0 * _positive(self.args[1])

    def std(self) -> Array:
        return 0.0 * _real(self.args[0]) + _positive(self.args[1])

    def var(self) -> Array:
        return self.std() ** 2

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        return normal_variates(self.dist, self.args[0], self.args[1], size, random_state)


@implements_member(type(stats.norm), "rvs")
def normal_variates(self: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None, random_state: Any = None) -> Any:
    if isinstance(random_state, int):
        return np.random.RandomState(random_state).normal(loc, scale, size)
    return (np.random if random_state is None else random_state).normal(loc, scale, size)


@implements_member(type(stats.norm), "__call__")
def frozen_normal(self: Any, loc: Array = 0.0, scale: Array = 1.0) -> FrozenNormal:
    return FrozenNormal(self, loc, scale)


for _name in METHODS:
    implements_member(type(stats.norm()), _name)(_of_frozen(_name))
