"""Statistics: the marginal likelihood of a Gaussian process with a composite kernel."""

import logging

import numpy as np
import scipy.linalg as la
from scipy.spatial.distance import cdist

logger = logging.getLogger(__name__)


class Kernel:
    def __add__(self, other):
        return Combination(np.add, self, other)

    def __mul__(self, other):
        return Combination(np.multiply, self, other)


class Combination(Kernel):
    def __init__(self, operation, *parts):
        self.operation, self.parts = operation, parts

    def __call__(self, a, b):
        return self.operation(*(part(a, b) for part in self.parts))


class Matern(Kernel):
    def __init__(self, variance, lengths):
        self.variance, self.lengths = variance, np.atleast_1d(lengths)

    def __call__(self, a, b):
        r = np.sqrt(5) * cdist(a / self.lengths, b / self.lengths)
        return self.variance * (1 + r + r**2 / 3) * np.exp(-r)


class Periodic(Kernel):
    def __init__(self, period):
        self.period = period

    def __call__(self, a, b):
        return np.exp(-2 * np.sin(np.pi * np.subtract.outer(a[:, 0], b[:, 0]) / self.period) ** 2)


def objective(theta, x, y):
    variance, period, noise, *lengths = np.exp(theta)
    kernel = Matern(variance, lengths) * Periodic(period) + Matern(0.1, 3.0)
    gram = kernel(x, x)
    gram[np.diag_indices_from(gram)] += noise
    try:
        factor = la.cho_factor(gram, lower=True)
    except la.LinAlgError:
        logger.warning("not positive definite at %s", theta)
        return np.inf
    alpha = la.cho_solve(factor, y - y.mean())
    value = 0.5 * (y - y.mean()).dot(alpha) + np.log(np.diag(factor[0])).sum() + len(y) / 2 * np.log(2 * np.pi)
    logger.debug("negative log-likelihood %.3f", value)
    return value


def arguments():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 5, (80, 2))
    return np.log([1.2, 2.0, 0.05, 1.5, 2.5]), x, np.sin(3 * x[:, 0]) + 0.2 * rng.normal(size=80)
