"""The distributions of counts in `scipy.stats`."""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from tangential._intrinsics import Array, implements_member
from tangential._library.scipy.real_operands import real
from tangential._library.scipy.special_distributions import LOG_ROOT_TWO_PI
from tangential._library.scipy.stats import OUTSIDE, assume_settings, probability

# Past this many trials, the logarithms of the factorials cancel too much.
MANY = 1000


def _beyond_stirling(x: Array) -> Array:
    """log(x!), less Stirling's approximation to it."""
    w = 1 / (x * x)
    series = (1 / 12 + w * (-1 / 360 + w * (1 / 1260 + w * (-1 / 1680 + w / 1188)))) / x
    return np.where(x > 15, series, special.gammaln(x + 1) - (x + 0.5) * np.log(x) + x - LOG_ROOT_TWO_PI)


def _deviance(count: Array, expected: Array) -> Array:
    excess = (expected - count) / count
    return count * (excess - np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(expected / count)))


def binomial_of_many(successes: Array, failures: Array, p: Array) -> Array:
    """Loader's form of the probability, for counts that are positive and need not be whole."""
    n = successes + failures
    correction = _beyond_stirling(n) - _beyond_stirling(successes) - _beyond_stirling(failures)
    exponent = correction - _deviance(successes, n * p) - _deviance(failures, n * (1 - p))
    return np.exp(exponent - LOG_ROOT_TWO_PI) * np.sqrt(n / successes / failures)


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


def _is_binomial(n: Array, p: Array) -> Array:
    return (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)


@implements_member(type(stats.binom), "logpmf")
def binomial_logpmf(self: Any, k: Array, n: Array, p: Array, loc: Array = 0) -> Array:
    k, n, p = _count(k, loc), real(n), real(p)
    ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
    return _of_count(k, n, _is_binomial(n, p), ways + special.xlogy(k, p) + special.xlog1py(n - k, -p))


@implements_member(type(stats.binom), "pmf")
def binomial_pmf(self: Any, k: Array, n: Array, p: Array, loc: Array = 0) -> Array:
    logarithm = np.asarray(binomial_logpmf(self, k, n, p, loc))
    k, n, result = _count(k, loc), real(n), np.asarray(np.exp(logarithm))
    if np.any(n > MANY):
        is_inside = (n > MANY) & (k > 0) & (k < n) & np.isfinite(logarithm)
        result = np.where(is_inside, binomial_of_many(k, n - k, real(p)), result)
    return result[()]


@implements_member(type(stats.bernoulli), "logpmf")
def bernoulli_logpmf(self: Any, k: Array, p: Array, loc: Array = 0) -> Array:
    return binomial_logpmf(self, k, 1, p, loc)


@implements_member(type(stats.bernoulli), "pmf")
def bernoulli_pmf(self: Any, k: Array, p: Array, loc: Array = 0) -> Array:
    k, p = _count(k, loc), probability(p)
    return np.where(k == 1, p, np.where(k == 0, 1 - p, np.where(np.isnan(k), k, 0.0 * p)))[()]


def _cumulative(name: str, k: Array, most: Array, is_valid: Array, inside: Array) -> Array:
    """The method of that name, from the probability of its side within the support."""
    below, above = OUTSIDE[name]
    inside = np.log(inside) if name in ("logcdf", "logsf") else inside
    result = np.where(is_valid & (k == k), np.where(k < 0, below, np.where(k >= most, above, inside)), math.nan)
    # In this method alone, SciPy puts the end of the support before the check of the parameters.
    return (np.where(k >= most, above, result) if name == "logcdf" else result)[()]


def _register_side(name: str, is_upper: bool) -> None:
    @implements_member(type(stats.poisson), name)
    def poisson(self: Any, k: Array, mu: Array, loc: Array = 0) -> Array:
        k, mu = _count(k, loc), real(mu)
        incomplete_gamma = special.gammainc if is_upper else special.gammaincc
        return _cumulative(name, k, math.inf, mu >= 0, incomplete_gamma(np.floor(k) + 1, mu))

    @implements_member(type(stats.binom), name)
    def binomial(self: Any, k: Array, n: Array, p: Array, loc: Array = 0) -> Array:
        k, n, p = _count(k, loc), real(n), real(p)
        incomplete_beta = special.betainc if is_upper else special.betaincc
        return _cumulative(name, k, n, _is_binomial(n, p), incomplete_beta(np.floor(k) + 1, n - np.floor(k), p))

    @implements_member(type(stats.bernoulli), name)
    def bernoulli(self: Any, k: Array, p: Array, loc: Array = 0) -> Array:
        p = real(p)
        return _cumulative(name, _count(k, loc), 1, (p >= 0) & (p <= 1), p if is_upper else 1 - p)


for _name in ("cdf", "logcdf", "sf", "logsf"):
    _register_side(_name, is_upper=_name in ("sf", "logsf"))
for _distribution in (stats.poisson, stats.binom, stats.bernoulli):
    assume_settings(_distribution)
