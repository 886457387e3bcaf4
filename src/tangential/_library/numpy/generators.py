"""Random draws that are differentiable in their location and scale.

NumPy makes the standard draw, and it is shifted and scaled here as NumPy would, so the stream is NumPy's own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._intrinsics import Array, call_python, draw, hidden, implements, implements_member, is_in_loop, put
from tangential._library.numpy.axes import safely

_STANDARD = {"normal": "standard_normal", "exponential": "standard_exponential"}
# How many single draws cost less than one callback: with a C function, and with a method.
_MOST_QUICK, _MOST_SLOW = 1024, 32


def _from_source(source: Any, name: str, shape: tuple[int, ...] | None) -> Array:
    return getattr(np.random if source is None else source, name)(size=shape)


def _standard(source: Any, name: str, size: Any, *parameters: Array) -> Array:
    """Draws with the method's default parameters, from the global state if there is no source."""
    natural = np.broadcast_shapes(*[np.shape(parameter) for parameter in parameters])
    name = _STANDARD.get(name, name)
    if size is None and not natural:
        return draw(source, name)
    shape = natural if size is None else (size,) if np.isscalar(size) else tuple(size)
    if np.broadcast_shapes(shape, natural) != shape:
        raise ValueError("shape mismatch: the parameters cannot be broadcast to `size`")
    result = np.empty(shape)
    is_quick = name == "random" or (name in _STANDARD.values() and isinstance(source, np.random.Generator))
    if not is_in_loop() or result.size > (_MOST_QUICK if is_quick else _MOST_SLOW):
        return call_python(_from_source, source, name, shape, like=result, pure=False)
    flat = result.reshape(-1)
    for position in range(hidden(len(flat))):
        put(flat, draw(source, name), position)
    return result


def _plain(name: str) -> Callable[..., Array]:
    def method(source: Any, /, size: Any = None) -> Array:
        return _standard(source, name, size)

    return method


def _by_extents(name: str) -> Callable[..., Array]:
    def method(source: Any, /, *extents: int) -> Array:
        return _standard(source, name, extents or None)

    return method


def _real(parameter: Array) -> Array:
    return float(parameter) if np.ndim(parameter) == 0 else safely(parameter, np.float64)


def _spread(parameter: Array, name: str) -> Array:
    spread = _real(parameter)
    if np.any(np.signbit(spread) & ~np.isnan(spread)):
        raise ValueError(f"{name} < 0")
    return spread


def _located(name: str) -> Callable[..., Array]:
    def method(source: Any, /, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return _real(loc) + _spread(scale, "scale") * _standard(source, name, size, loc, scale)

    return method


def _scaled(name: str) -> Callable[..., Array]:
    def method(source: Any, /, scale: Array = 1.0, size: Any = None) -> Array:
        return _spread(scale, "scale") * _standard(source, name, size, scale)

    return method


def lognormal(source: Any, /, mean: Array = 0.0, sigma: Array = 1.0, size: Any = None) -> Array:
    return _real(np.exp(_real(mean) + _spread(sigma, "sigma") * _standard(source, "normal", size, mean, sigma)))


def _width(low: Array, high: Array) -> Array:
    width = _real(high) - _real(low)
    if not np.all(np.isfinite(width)):
        raise OverflowError("Range exceeds valid bounds")
    return width


def uniform(source: Any, /, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
    width = _width(low, high)
    return _real(low) + width * _standard(source, "random", size, width)


def ordered_uniform(source: Any, /, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
    _spread(_width(low, high), "high - low")
    return uniform(source, low, high, size)


def _centred(source: Any, cov: Array, size: Any, options: dict[str, Any]) -> Array:
    return source.multivariate_normal(np.zeros(len(cov)), cov, size, **options)


@implements_member(np.random.Generator, "multivariate_normal")
def multivariate_normal(
    source: Any,
    /,
    mean: Array,
    cov: Array,
    size: Any = None,
    check_valid: str = "warn",
    tol: float = 1e-8,
    *,
    method: str = "svd",
) -> Array:
    """Only Cholesky's factor is differentiated here. The general tier has the others."""
    mean, cov = safely(mean, np.float64), safely(cov, np.float64)
    if mean.ndim != 1 or cov.shape != (len(mean), len(mean)):
        raise ValueError("mean must be 1 dimensional, and cov must be square and of the same length")
    shape = (*(() if size is None else (size,) if np.isscalar(size) else size), len(mean))
    if method == "cholesky":
        factor = np.linalg.cholesky(cov)
        return mean + _standard(source, "standard_normal", shape) @ factor.T
    options = {"check_valid": check_valid, "tol": tol, "method": method}
    return mean + call_python(_centred, source, cov, size, options, like=np.empty(shape), pure=False)


def _positions(source: Any, name: str, count: int, *options: Any) -> Array:
    return getattr(np.random if source is None else source, name)(count, *options)


def _integers(source: Any) -> type:
    """The older interface gives C's `long`, which has 32 bits on Windows."""
    return np.int64 if isinstance(source, np.random.Generator) else np.long


def permutation(source: Any, x: Array, /) -> Array:
    if np.ndim(x) == 0 and not isinstance(x, (int, np.integer)):
        raise IndexError("x must be an integer or at least 1-dimensional")
    items = np.arange(x, dtype=_integers(source)) if np.ndim(x) == 0 else np.asarray(x)
    like: Array = np.empty(len(items), _integers(source))
    return items[call_python(_positions, source, "permutation", len(items), like=like, pure=False)]


def choice(source: Any, /, a: Array, size: Any = None, replace: bool = True, p: Array = None) -> Array:
    """What is drawn depends on `p`, as a branch does on its condition: with no derivative."""
    if np.ndim(a) > 1 and not isinstance(source, np.random.Generator):
        raise ValueError("a must be 1-dimensional")
    like = 0 if size is None else np.empty(size, _integers(source))
    count = a if np.ndim(a) == 0 else len(a)
    chosen = call_python(_positions, source, "choice", count, size, replace, p, like=like, pure=False)
    return chosen if np.ndim(a) == 0 else np.asarray(a)[chosen]


def _from_global_state(method: Callable[..., Array]) -> Callable[..., Array]:
    def function(*arguments: Any, **keywords: Any) -> Array:
        return method(None, *arguments, **keywords)

    return function


_METHODS = {
    **{name: _located(name) for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: _scaled(name) for name in ("exponential", "rayleigh")},
    **{name: _plain(name) for name in ("random", *_STANDARD.values())},
    "lognormal": lognormal,
    "uniform": uniform,
    "permutation": permutation,
    "choice": choice,
}
for _name, _method in _METHODS.items():
    implements_member(np.random.Generator, _name)(ordered_uniform if _name == "uniform" else _method)
    implements_member(np.random.RandomState, _name)(_method)
    implements(getattr(np.random, _name))(_from_global_state(_method))
for _name, _method in {"rand": _by_extents("random"), "randn": _by_extents("normal")}.items():
    implements_member(np.random.RandomState, _name)(_method)
    implements(getattr(np.random, _name))(_from_global_state(_method))
