"""`scipy.spatial.distance`. As for a norm, the derivative of a distance at 0 is 0."""

import math
from typing import Any

import numpy as np
import scipy.spatial
from scipy.spatial import distance

from tangential._intrinsics import Array, at, generate, implements, known, refuse
from tangential._library.scipy import linalg
from tangential._library.scipy.real_operands import real

METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation")
_TAKES_STACKS = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"


def _between(u: Array, v: Array, metric: Any, p: Any) -> Array:
    """Along the last axis."""
    if known(metric) not in METRICS:
        refuse(f"the metric {metric!r} has no derivative here", f"use one of {', '.join(METRICS)}, or write it out")
    if p is not None and metric != "minkowski":
        raise TypeError("only the Minkowski metric takes `p`")
    if metric == "correlation":
        return _between(u - np.mean(u, -1, keepdims=True), v - np.mean(v, -1, keepdims=True), "cosine", None)
    if metric == "cosine":
        cosine = np.sum(u * v, -1) / (np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1))
        return 1.0 - np.where(np.abs(cosine) > 1, np.sign(cosine), cosine)
    if metric == "sqeuclidean":
        return np.sum(np.square(u - v), -1)
    if metric == "chebyshev" or (p is not None and p == math.inf):
        sizes = np.abs(u - v)
        return np.max(np.where(np.isnan(sizes), 0.0, sizes), -1, initial=0.0)
    if p is not None and p == 0:
        return np.full(np.broadcast_shapes(u.shape, v.shape)[:-1], float(u.shape[-1]) ** math.inf)
    return np.linalg.norm(u - v, 1 if metric == "cityblock" else p, -1)


def _points(x: Array) -> Array:
    x = real(x)
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    return x


@implements(distance.cdist)
def cdist(XA: Array, XB: Array, metric: Any = "euclidean", *, p: Any = None) -> Array:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns (i.e. feature dimension.)")
    return _between(a[:, None], b[None], metric, p)


@implements(distance.pdist)
def pdist(X: Array, metric: Any = "euclidean", *, p: Any = None) -> Array:
    x = _points(X)
    first, second = np.triu_indices(len(x), 1)
    return _between(x[first], x[second], metric, p)


@implements(distance.squareform)
def squareform(X: Array, *, checks: bool = True) -> Array:
    x = np.atleast_1d(X)
    if x.ndim == 2:
        if len(x) != x.shape[1]:
            raise ValueError("The matrix argument must be square.")
        if checks and (np.any(x != x.T) or np.any(np.diag(x) != 0)):
            raise ValueError("Distance matrix 'X' must be symmetric, with a zero diagonal.")
        return x[np.triu_indices(len(x), 1)]
    if x.ndim != 1:
        raise ValueError("The first argument must be one or two dimensional array.")
    n = math.floor(math.sqrt(2 * len(x))) + 1
    if n * (n - 1) != 2 * len(x):
        raise ValueError("Incompatible vector size. It must be a binomial coefficient n choose 2.")

    def element(i: int, j: int) -> Any:
        low, high = min(i, j), max(i, j)
        return x.dtype.type(0) if i == j else at(x, low * n - low * (low + 3) // 2 + high - 1)

    return generate((n, n), x.dtype, element)


@implements(distance.euclidean)
def euclidean(u: Array, v: Array) -> Any:
    if np.ndim(u) != 1 or np.ndim(v) != 1:
        refuse("`euclidean` is differentiable for two vectors", "use `np.linalg.norm` with an axis")
    return linalg.norm(np.asarray(u) - np.asarray(v), 2, -1 if _TAKES_STACKS else None)


@implements(scipy.spatial.distance_matrix)
def distance_matrix(x: Array, y: Array, p: Any = 2) -> Array:
    a, b = _points(x), _points(y)
    if a.shape[1] != b.shape[1]:
        raise ValueError("x and y must contain vectors of one length")
    return np.linalg.norm(a[:, None] - b[None], p, -1)
