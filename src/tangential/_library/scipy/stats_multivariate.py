"""The multivariate normal distribution."""

import sys
from typing import Any

import numpy as np
from scipy import stats

from tangential._intrinsics import Array, implements_member, refuse
from tangential._library.numpy.elimination import cholesky_of, solve_triangle
from tangential._library.numpy.matrices import detached, identity
from tangential._library.scipy.real_operands import real
from tangential._library.scipy.special_distributions import LOG_ROOT_TWO_PI

# SciPy takes a covariance for singular if its eigenvalues are in a smaller ratio than this.
_LEAST_RATIO = 1e6 * sys.float_info.epsilon


def _parameters(mean: Array, cov: Array) -> tuple[Array, Array]:
    """A vector and a matrix."""
    cov = real(1.0 if cov is None else cov)
    mean = np.zeros(len(cov) if cov.ndim >= 2 else 1) if mean is None else real(mean)
    count = mean.size
    if count == 1 and cov.size != 1:
        raise ValueError(f"cannot reshape array of size {cov.size} into shape (1,1)")
    if count != 1 and (mean.ndim != 1 or cov.ndim > 2 or count == 0):
        raise ValueError("Array 'mean' must be a vector, and 'cov' must be at most two-dimensional.")
    if cov.ndim != 2:
        cov = np.diag(np.ravel(cov)) if cov.ndim else cov * np.eye(count)
    if cov.shape != (count, count):
        raise ValueError("Dimension mismatch: array 'cov' must be square, with the length of 'mean'.")
    return np.ravel(mean), cov


def _factor(cov: Array) -> Array:
    if not np.all(np.isfinite(cov)):
        raise ValueError("array must not contain infs or NaNs")
    try:
        factor = cholesky_of(cov)
    except np.linalg.LinAlgError:
        _require_definite(cov)
        raise
    # The two traces bound the condition number, so the eigenvalues are seldom needed.
    inverse = solve_triangle(detached(factor), identity(len(cov), cov.dtype), True)
    if not np.trace(cov) * np.sum(inverse * inverse) * _LEAST_RATIO < 1:
        _require_definite(cov)
    return factor


def _require_definite(cov: Array) -> None:
    values = np.linalg.eigvalsh(detached(cov))
    least = _LEAST_RATIO * np.max(np.abs(values))
    if values[0] < -least:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    if values[0] <= least:
        raise np.linalg.LinAlgError(
            "When `allow_singular is False`, the input matrix must be symmetric positive definite."
        )


def _squeezed(a: Array, axis: int = 0) -> Array:
    if axis == a.ndim:
        return a[()]
    return _squeezed(np.squeeze(a, axis), axis) if a.shape[axis] == 1 else _squeezed(a, axis + 1)


def _log_density(x: Array, mean: Array, factor: Array) -> Array:
    x, count = np.atleast_1d(real(x)), len(mean)
    if x.ndim == 1:
        if count == 1:
            return _log_density(x[:, None], mean, factor)
        whitened = solve_triangle(factor, x - mean, True)
        squares = np.asarray(np.sum(whitened * whitened))
    else:
        whitened = solve_triangle(factor, np.reshape(x - mean, (-1, count)).T, True)
        squares = np.reshape(np.sum(whitened * whitened, 0), x.shape[:-1])
    return _squeezed(np.asarray(-0.5 * squares - np.sum(np.log(np.diag(factor))) - count * LOG_ROOT_TWO_PI))


@implements_member(type(stats.multivariate_normal), "logpdf")
def logpdf(self: Any, x: Array, mean: Array = None, cov: Array = 1.0) -> Array:
    mean, cov = _parameters(mean, cov)
    return _log_density(x, mean, _factor(cov))


@implements_member(type(stats.multivariate_normal), "pdf")
def pdf(self: Any, x: Array, mean: Array = None, cov: Array = 1.0) -> Array:
    return np.exp(logpdf(self, x, mean, cov))


class Frozen:
    """What calling the distribution gives inside a compiled function."""

    def __init__(self, distribution: Any, mean: Array, cov: Array) -> None:
        self.mean, self.cov = _parameters(mean, cov)
        self.dim, self.allow_singular = len(self.mean), False
        self._distribution, self._factor = distribution, _factor(self.cov)

    def logpdf(self, x: Array) -> Array:
        return _log_density(x, self.mean, self._factor)

    def pdf(self, x: Array) -> Array:
        return np.exp(self.logpdf(x))

    def entropy(self) -> Any:
        return np.sum(np.log(np.diag(self._factor))) + self.dim * (LOG_ROOT_TWO_PI + 0.5)

    def rvs(self, size: Any = 1, random_state: Any = None) -> Array:
        return self._distribution.rvs(self.mean, self.cov, size, random_state)

    def __getattr__(self, name: str) -> Any:
        if name not in ("cdf", "logcdf"):
            refuse("a multivariate normal that is frozen here lacks this member", "freeze it outside the function")
        return lambda x, **options: getattr(self._distribution, name)(x, self.mean, self.cov, **options)


@implements_member(type(stats.multivariate_normal), "__call__")
def frozen(self: Any, mean: Array = None, cov: Array = 1.0) -> Frozen:
    return Frozen(self, mean, cov)
