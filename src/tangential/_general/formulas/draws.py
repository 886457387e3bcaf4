"""Random draws in their parameters.

A draw that transforms a standard one follows it. One that is found by rejection keeps its quantile, which gives the
right derivative of an expectation.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._general.formulas.distributions import beta_quantile, gamma_quantile, student_quantile
from tangential._general.leaves.following import constant, draws, verified


def _located(name: str) -> None:
    @draws(name)
    def draw(result: Any, generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return np.add(loc, np.multiply(scale, getattr(generator, name)(size=np.shape(result))))


def _scaled(name: str) -> None:
    @draws(name)
    def draw(result: Any, generator: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
        return np.multiply(scale, getattr(generator, name)(size=np.shape(result)))


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _located(_name)
for _name in ("exponential", "rayleigh"):
    _scaled(_name)


@draws("uniform")
def uniform(result: Any, generator: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + np.subtract(high, low) * generator.uniform(size=np.shape(result))


@draws("lognormal")
def lognormal(result: Any, generator: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return result * np.add(mean, np.multiply(sigma, generator.normal(size=np.shape(result))))


@draws("weibull")
def weibull(result: Any, _: Any, /, a: Any, size: Any = None) -> Any:
    return -result * np.log(result) * np.log(a)


@draws("pareto")
def pareto(result: Any, _: Any, /, a: Any, size: Any = None) -> Any:
    return -(1 + result) * np.log1p(result) * np.log(a)


@draws("standard_gamma")
def standard_gamma(result: Any, _: Any, /, shape: Any, size: Any = None) -> Any:
    is_positive = result > 0
    return np.where(is_positive, gamma_quantile(np.where(is_positive, result, 1.0), np.asarray(shape), 0.0), 0.0)


@draws("gamma")
def gamma(result: Any, generator: Any, /, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return np.multiply(scale, generator.standard_gamma(shape, np.shape(result)))


@draws("chisquare")
def chi_square(result: Any, generator: Any, /, df: Any, size: Any = None) -> Any:
    return 2 * standard_gamma(result / 2, generator, np.divide(df, 2))


@draws("beta")
def beta(result: Any, _: Any, /, a: Any, b: Any, size: Any = None) -> Any:
    is_inside = (result > 0) & (result < 1)
    return np.where(is_inside, beta_quantile(np.where(is_inside, result, 0.5), np.asarray(a), np.asarray(b), 0.0), 0.0)


@draws("standard_t")
def student(result: Any, _: Any, /, df: Any, size: Any = None) -> Any:
    return student_quantile(result, np.asarray(df), 0.0)


@draws("permutation")
def permutation(result: Any, generator: Any, /, x: Any, axis: int = 0) -> Any:
    return verified(result, np.take(x, generator.permutation(np.shape(x)[axis]), axis))


@draws("choice")
def choice(result: Any, generator: Any, /, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if not np.ndim(a) or np.asarray(a).dtype.kind not in "fc":
        return 0.0
    return np.asarray(a)[generator.choice(len(a), size, replace, p if p is None else constant(p))]


@draws("multivariate_normal")
def multivariate_normal(result: Any, _: Any, /, mean: Any, cov: Any, *others: Any, **options: Any) -> Any:
    deviations, cov = result - constant(mean), (np.asarray(cov) + np.transpose(cov)) / 2
    if options.get("method") == "cholesky":
        factor = np.linalg.cholesky(cov)
        return mean + deviations @ (factor @ np.linalg.inv(constant(factor))).T
    variances, axes = np.linalg.eigh(constant(cov))
    gaps, sums = variances - variances[:, None], variances + variances[:, None]
    # Axes of equal variance may be any, so between them the symmetric root is followed.
    weights = 1 / np.where(np.abs(gaps) > 1e-8 * sums, gaps, sums)
    return mean + deviations @ axes @ (weights * (axes.T @ cov @ axes)).T @ axes.T
