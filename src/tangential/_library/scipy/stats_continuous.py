"""The continuous distributions of `scipy.stats`, each in its standard form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from tangential._intrinsics import Array
from tangential._library.scipy.special_distributions import LOG_ROOT_TWO_PI, student_log_density
from tangential._library.scipy.stats import continuous, no_shape, positive
from tangential._library.scipy.stats_discrete import MANY, binomial_of_many


def _shape_a(a: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return loc, scale, positive(a)


def _shape_s(s: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(s, loc, scale)


def _shape_df(df: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(df, loc, scale)


def _shape_c(c: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return _shape_a(c, loc, scale)


def _shapes_a_b(a: Array, b: Array, loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return *_shape_a(a, loc, scale), positive(b)


def _log_normal(z: Array, s: Array) -> Array:
    return np.where((z == 0) & (s > 0), -math.inf, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - LOG_ROOT_TWO_PI)


def _cauchy(z: Array) -> Array:
    is_far = np.abs(z) > 1
    near = np.where(is_far, 1 / z, z)
    return -np.log1p(near * near) - np.where(is_far, 2 * np.log(np.abs(z)), 0.0) - math.log(math.pi)


def _log_beta(z: Array, a: Array, b: Array) -> Array:
    return special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)


def _beta(z: Array, a: Array, b: Array) -> Array:
    result = np.asarray(np.exp(_log_beta(z, a, b)))
    if np.any(a + b > MANY):
        exact = binomial_of_many(a, b, z) * (a / (a + b) * b) / (z * (1 - z))
        result = np.where((a + b > MANY) & (z > 0) & (z < 1), exact, result)
    return result


def _cotangent_of_pi(q: Array) -> Array:
    """1 / tan(pi * q) from 0 to 1. Each angle is measured from the nearest zero or pole, which keeps it exact."""
    near_an_end = 1 / np.tan(math.pi * np.where(q < 0.5, q, 1 - q))
    return np.where(q < 0.25, near_an_end, np.where(q > 0.75, -near_an_end, np.tan(math.pi * (0.5 - q))))


def _symmetric(distribution: Any, parameters: Callable[..., Any], **standard: Callable[..., Array]) -> None:
    """Register a distribution whose upper tail mirrors its lower one."""
    cdf, logcdf, ppf = standard["cdf"], standard.get("logcdf"), standard["ppf"]
    standard |= {"sf": lambda z, *shapes: cdf(-z, *shapes), "isf": lambda q, *shapes: -ppf(q, *shapes)}
    if logcdf:
        standard["logsf"] = lambda z, *shapes: logcdf(-z, *shapes)
    continuous(distribution, parameters, **standard)


_symmetric(
    stats.norm,
    no_shape,
    logpdf=lambda z: -0.5 * z * z - LOG_ROOT_TWO_PI,
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
    ppf=special.ndtri,
)
_symmetric(
    stats.logistic,
    no_shape,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
)
_symmetric(
    stats.t,
    _shape_df,
    logpdf=student_log_density,
    cdf=lambda z, df: special.stdtr(df, z),
    ppf=lambda q, df: np.where(q == 0, -math.inf, np.where(q == 1, math.inf, special.stdtrit(df, q))),
)
_symmetric(
    stats.cauchy,
    no_shape,
    logpdf=_cauchy,
    pdf=lambda z: 1 / math.pi / (1 + z * z),
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    ppf=lambda q: -_cotangent_of_pi(q),
)
_symmetric(
    stats.laplace,
    no_shape,
    logpdf=lambda z: -np.abs(z) - math.log(2.0),
    cdf=lambda z: np.where(z > 0, 1 - 0.5 * np.exp(-z), 0.5 * np.exp(z)),
    logcdf=lambda z: np.where(z > 0, np.log1p(-0.5 * np.exp(-z)), z - math.log(2.0)),
    ppf=lambda q: np.where(q > 0.5, -np.log(2 - 2 * q), np.log(2 * q)),
)
continuous(
    stats.lognorm,
    _shape_s,
    logpdf=_log_normal,
    cdf=lambda z, s: special.ndtr(np.log(z) / s),
    logcdf=lambda z, s: special.log_ndtr(np.log(z) / s),
    sf=lambda z, s: special.ndtr(-np.log(z) / s),
    logsf=lambda z, s: special.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
)
continuous(
    stats.expon,
    no_shape,
    logpdf=lambda z: -z,
    cdf=lambda z: -np.expm1(-z),
    sf=lambda z: np.exp(-z),
    logsf=lambda z: -z,
    ppf=lambda q: -np.log1p(-q),
    isf=lambda q: -np.log(q),
)
for _distribution in (stats.gamma, stats.erlang):
    continuous(
        _distribution,
        _shape_a,
        logpdf=lambda z, a: special.xlogy(a - 1, z) - z - special.gammaln(a),
        cdf=lambda z, a: special.gammainc(a, z),
        sf=lambda z, a: special.gammaincc(a, z),
        ppf=lambda q, a: special.gammaincinv(a, q),
        isf=lambda q, a: special.gammainccinv(a, q),
    )
continuous(
    stats.chi2,
    _shape_df,
    logpdf=lambda z, df: special.xlogy(df / 2 - 1, z) - z / 2 - special.gammaln(df / 2) - math.log(2.0) * df / 2,
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
    isf=lambda q, df: 2 * special.gammainccinv(df / 2, q),
)
continuous(
    stats.invgamma,
    _shape_a,
    logpdf=lambda z, a: np.where((z == 0) & (a > 0), -math.inf, -(a + 1) * np.log(z) - special.gammaln(a) - 1 / z),
    cdf=lambda z, a: np.where(z == 0, 0.0, special.gammaincc(a, 1 / z)),
    sf=lambda z, a: np.where(z == 0, 1.0, special.gammainc(a, 1 / z)),
    ppf=lambda q, a: 1 / special.gammainccinv(a, q),
    isf=lambda q, a: 1 / special.gammaincinv(a, q),
)
continuous(
    stats.beta,
    _shapes_a_b,
    logpdf=_log_beta,
    pdf=_beta,
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
)
continuous(
    stats.uniform,
    no_shape,
    logpdf=lambda z: 0.0 * z,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
)
continuous(
    stats.halfnorm,
    no_shape,
    logpdf=lambda z: math.log(2.0) - LOG_ROOT_TWO_PI - 0.5 * z * z,
    cdf=lambda z: special.erf(z / math.sqrt(2.0)),
    sf=lambda z: special.erfc(z / math.sqrt(2.0)),
    ppf=lambda q: math.sqrt(2.0) * special.erfinv(q),
    isf=lambda q: -special.ndtri(q / 2),
)
continuous(
    stats.halfcauchy,
    no_shape,
    logpdf=lambda z: math.log(2 / math.pi) - np.log1p(z * z),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
    ppf=lambda q: np.where(q < 0.5, np.tan(math.pi / 2 * q), 1 / np.tan(math.pi / 2 * (1 - q))),
    isf=lambda q: _cotangent_of_pi(q / 2),
)
continuous(
    stats.gumbel_r,
    no_shape,
    logpdf=lambda z: -z - np.exp(-z),
    cdf=lambda z: np.exp(-np.exp(-z)),
    logcdf=lambda z: -np.exp(-z),
    sf=lambda z: -np.expm1(-np.exp(-z)),
    ppf=lambda q: -np.log(-np.log(q)),
    isf=lambda q: -np.log(-np.log1p(-q)),
)
continuous(
    stats.weibull_min,
    _shape_c,
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    pdf=lambda z, c: c * z ** (c - 1) * np.exp(-(z**c)),
    cdf=lambda z, c: -np.expm1(-(z**c)),
    sf=lambda z, c: np.exp(-(z**c)),
    logsf=lambda z, c: -(z**c),
    ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
    isf=lambda q, c: (-np.log(q)) ** (1 / c),
)
