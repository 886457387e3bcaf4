"""The kernels under `scipy.stats`: densities, distribution functions and their inverses."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.formulas.special import along, special
from tangential._general.leaves.following import constant, follows, lost, verified

_MOST_TERMS = 10**6


def gamma_density(shape: Any, x: Any) -> Any:
    return np.exp(scipy.special.xlogy(shape - 1, x) - x - scipy.special.gammaln(shape))


def beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(scipy.special.xlogy(a - 1, x) + scipy.special.xlog1py(b - 1, -x) - scipy.special.betaln(a, b))


def _student_density(freedom: Any, t: Any) -> Any:
    logarithm = -(freedom + 1) / 2 * np.log1p(t * t / freedom) - scipy.special.betaln(freedom / 2, 0.5)
    return np.exp(logarithm) / np.sqrt(freedom)


@special("chdtr")
def chi_square(_: Any, freedom: Any, x: Any, /) -> Any:
    return scipy.special.gammainc(np.divide(freedom, 2), np.divide(x, 2))


@special("chdtrc")
def chi_square_tail(_: Any, freedom: Any, x: Any, /) -> Any:
    return scipy.special.gammaincc(np.divide(freedom, 2), np.divide(x, 2))


@special("pdtr")
def poisson(_: Any, count: Any, mean: Any, /) -> Any:
    return along(mean, -gamma_density(np.floor(constant(count)) + 1, constant(mean)))


@special("pdtrc")
def poisson_tail(result: Any, count: Any, mean: Any, /) -> Any:
    return -poisson(result, count, mean)


@special("fdtr")
def fisher(_: Any, upper: Any, lower: Any, x: Any, /) -> Any:
    scaled = np.multiply(upper, x)
    return scipy.special.betainc(np.divide(upper, 2), np.divide(lower, 2), scaled / (scaled + lower))


@special("fdtrc")
def fisher_tail(_: Any, upper: Any, lower: Any, x: Any, /) -> Any:
    return scipy.special.betainc(np.divide(lower, 2), np.divide(upper, 2), lower / (np.multiply(upper, x) + lower))


def gamma_quantile(x: Any, shape: Any, p: Any, /) -> Any:
    return (p - scipy.special.gammainc(shape, x)) / gamma_density(constant(shape), x)


@special("chdtri")
def chi_square_quantile(_: Any, freedom: Any, p: Any, /) -> Any:
    return 2 * scipy.special.gammainccinv(np.divide(freedom, 2), p)


def beta_quantile(x: Any, a: Any, b: Any, p: Any, /) -> Any:
    return (p - scipy.special.betainc(a, b, x)) / beta_density(constant(a), constant(b), x)


@special("_beta_ppf")
def beta_percent_point(x: Any, p: Any, a: Any, b: Any, /) -> Any:
    return beta_quantile(x, a, b, p)


def student_quantile(t: Any, freedom: Any, p: Any, /) -> Any:
    return (p - scipy.special.stdtr(freedom, t)) / _student_density(constant(freedom), t)


@special("ndtri_exp")
def normal_quantile_of_logarithm(x: Any, logarithm: Any, /) -> Any:
    return along(logarithm, np.sqrt(np.pi / 2) * scipy.special.erfcx(-x / np.sqrt(2)))


@special("tklmbda")
def tukey_lambda(p: Any, x: Any, power: Any, /) -> Any:
    quantile = scipy.special.boxcox(p, power) - scipy.special.boxcox(1 - p, power)
    slope = 1 / (p ** (constant(power) - 1) + (1 - p) ** (constant(power) - 1))
    return np.where((p > 0) & (p < 1), (x - quantile) * slope, 0.0)


@special("_beta_pdf")
def beta_pdf(_: Any, x: Any, a: Any, b: Any, /) -> Any:
    return beta_density(a, b, x)


@special("_binom_pmf")
def binomial_mass(_: Any, count: Any, trials: Any, p: Any, /) -> Any:
    return beta_density(count + 1, trials - count + 1, p) / (trials + 1)


@special("_binom_sf")
def binomial_tail(_: Any, count: Any, trials: Any, p: Any, /) -> Any:
    return np.where(count < trials, scipy.special.betainc(count + 1, np.maximum(trials - count, 1), p), 0.0)


@special("_binom_cdf")
def binomial(result: Any, count: Any, trials: Any, p: Any, /) -> Any:
    return -binomial_tail(result, count, trials, p)


@special("_nbinom_pmf")
def negative_binomial_mass(_: Any, count: Any, successes: Any, p: Any, /) -> Any:
    return beta_density(successes + 1, count + 1, p) * successes / (successes + count) / (successes + count + 1)


@special("_nbinom_cdf")
def negative_binomial(_: Any, count: Any, successes: Any, p: Any, /) -> Any:
    return scipy.special.betainc(successes, count + 1, p)


@special("_nbinom_sf")
def negative_binomial_tail(_: Any, count: Any, successes: Any, p: Any, /) -> Any:
    return -scipy.special.betainc(successes, count + 1, p)


def _poisson_mixture(result: Any, noncentrality: Any, term: Any) -> Any:
    """Of `term(count)`, where the counts lie along a new first axis."""
    mean = np.divide(noncentrality, 2)
    most = 4 * np.max(constant(mean), initial=0.0) + 200
    if not most * np.size(result) <= _MOST_TERMS * 10:
        return lost("a noncentral distribution so far from the centre", mean, term(0.0))
    counts = np.arange(int(most), dtype=float).reshape(-1, *[1] * np.ndim(result))
    weights = gamma_density(counts + 1, constant(mean))
    terms = term(counts)
    total = np.sum(weights * terms, 0) + along(mean, np.sum(weights[:-1] * np.diff(constant(terms), axis=0), 0))
    is_exact = np.abs(np.sum(weights * constant(terms), 0) - result) <= 1e-8 * result
    return np.where(is_exact, total, lost("a noncentral distribution so far in its tail", total))


@special("_ncx2_pdf")
def noncentral_chi_square_density(result: Any, x: Any, freedom: Any, noncentrality: Any, /) -> Any:
    return _poisson_mixture(result, noncentrality, lambda count: gamma_density(freedom / 2 + count, x / 2) / 2)


@special("chndtr _ncx2_cdf")
def noncentral_chi_square(result: Any, x: Any, freedom: Any, noncentrality: Any, /) -> Any:
    return _poisson_mixture(result, noncentrality, lambda count: chi_square(None, freedom + 2 * count, x))


@special("_ncx2_sf")
def noncentral_chi_square_tail(result: Any, x: Any, freedom: Any, noncentrality: Any, /) -> Any:
    return _poisson_mixture(result, noncentrality, lambda count: chi_square_tail(None, freedom + 2 * count, x))


@special("_ncf_pdf")
def noncentral_fisher_density(result: Any, x: Any, upper: Any, lower: Any, noncentrality: Any, /) -> Any:
    total = upper * x + lower
    share, stretch = upper * x / total, upper * lower / total**2
    return _poisson_mixture(
        result, noncentrality, lambda count: beta_density(upper / 2 + count, lower / 2, share) * stretch
    )


@special("_normalized_gen_harmonic")
def harmonic_share(_: Any, first: Any, last: Any, count: Any, power: Any, /) -> Any:
    if np.max(count) * np.broadcast(first, last, count, power).size > _MOST_TERMS * 10:
        return lost("so long a harmonic sum", power)
    ranks = np.arange(1.0, np.max(count) + 1).reshape(-1, *[1] * np.broadcast(first, last, count, power).ndim)
    terms = ranks**-power
    return np.sum(terms * ((ranks >= first) & (ranks <= last)), 0) / np.sum(terms * (ranks <= count), 0)


def _log_bessel_k(order: Any, x: Any) -> Any:
    return np.log(scipy.special.kve(order, x)) - x


@follows("scipy.stats._stats: geninvgauss_logpdf")
def inverse_gaussian_log_density(_: Any, x: Any, p: Any, b: Any, /) -> Any:
    return (p - 1) * np.log(x) - b * (x + 1 / x) / 2 - _log_bessel_k(p, b)


@follows("scipy.stats._stats: genhyperbolic_logpdf")
def hyperbolic_log_density(_: Any, x: Any, p: Any, a: Any, b: Any, /) -> Any:
    root, radius = np.sqrt(a * a - b * b), np.hypot(1.0, x)
    scale = p * np.log(root) - _log_bessel_k(p, root)
    return scale + (p - 0.5) * np.log(radius / a) + _log_bessel_k(p - 0.5, a * radius) + b * x


@follows("scipy.stats._stats: genhyperbolic_pdf")
def hyperbolic_density(density: Any, x: Any, p: Any, a: Any, b: Any, /) -> Any:
    return density * hyperbolic_log_density(None, x, p, a, b)


@follows("scipy.stats: gaussian_kde.logpdf")
def estimated_log_density(result: Any, estimate: Any, /, x: Any) -> Any:
    whitening = np.linalg.inv(estimate.cho_cov)
    places, samples = whitening @ np.reshape(x, (estimate.d, -1)), whitening @ estimate.dataset
    squares = np.sum((places[:, :, None] - samples[:, None]) ** 2, 0)
    scale = np.sum(np.log(np.diagonal(whitening))) - estimate.d * np.log(2 * np.pi) / 2
    nearest = np.min(constant(squares), 1, keepdims=True)
    return verified(result, np.log(np.exp((nearest - squares) / 2) @ estimate.weights) - nearest[:, 0] / 2 + scale)


@follows("scipy.stats: gaussian_kde.evaluate")
def estimated_density(result: Any, estimate: Any, /, points: Any) -> Any:
    return result * estimated_log_density(np.where(result > 1e-300, np.log(result), np.nan), estimate, points)
