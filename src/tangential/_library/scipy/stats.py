"""What the distributions of `scipy.stats` share: parameters, supports and freezing. Also draws from the normal one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from tangential._intrinsics import Array, implements_member, is_known, refuse
from tangential._intrinsics.registry import CONDITIONS
from tangential._library.scipy.real_operands import real

METHODS = ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
# What each method gives below the support, and above it.
OUTSIDE = {"pdf": (0.0, 0.0), "cdf": (0.0, 1.0), "sf": (1.0, 0.0)}
OUTSIDE |= {"logpdf": (-math.inf, -math.inf), "logcdf": (-math.inf, 0.0), "logsf": (0.0, -math.inf)}
_OTHER_METHODS = ("mean", "median", "var", "std", "entropy", "moment", "interval", "support", "stats")


def positive(x: Array) -> Array:
    """SciPy gives NaN for a parameter that is out of range."""
    return np.where(real(x) > 0, real(x), math.nan)


def probability(p: Array) -> Array:
    """NaN if it is out of range. The sum clears the sign of a zero, which would choose the wrong infinity."""
    return np.where((real(p) >= 0) & (real(p) <= 1), real(p) + 0.0, math.nan)


def _has_settings(usual: tuple[Any, ...], x: Any, name: str) -> bool:
    draws_as_usual = name not in ("rvs", "__call__") or x.random_state is np.random.mtrand._rand
    return (x.a, x.b, x.shapes) == usual and x.badvalue != x.badvalue and draws_as_usual


def assume_settings(distribution: Any) -> None:
    """Another instance of its class may have another support, another value for NaN or its own generator."""
    usual = distribution.a, distribution.b, distribution.shapes
    CONDITIONS[type(distribution)] = functools.partial(_has_settings, usual)


# Each takes a distribution's parameters under SciPy's names, and gives its location, its scale and its shapes.
def no_shape(loc: Array = 0, scale: Array = 1) -> tuple[Array, ...]:
    return loc, scale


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


def _logarithm_of(share: Callable[..., Array], rest: Callable[..., Array]) -> Callable[..., Array]:
    """The logarithm of one side's probability, which near 1 comes from the other side's."""

    def logarithm(z: Array, *shapes: Array) -> Array:
        value = share(z, *shapes)
        return np.where(value < 0.9, np.log(value), np.log1p(-rest(z, *shapes)))

    return logarithm


def continuous(distribution: Any, parameters: Callable[..., Any], **standard: Callable[..., Array]) -> None:
    """Register a distribution from the functions of its standard form, which hold within its support."""
    logpdf = standard["logpdf"]
    standard.setdefault("pdf", lambda z, *shapes: np.exp(logpdf(z, *shapes)))
    standard.setdefault("logcdf", _logarithm_of(standard["cdf"], standard["sf"]))
    standard.setdefault("logsf", _logarithm_of(standard["sf"], standard["cdf"]))
    assume_settings(distribution)
    implements_member(type(distribution), "__call__")(frozen_normal if distribution is stats.norm else frozen)
    for name in METHODS:
        if name in OUTSIDE:
            method = _of_point(name, standard[name], parameters, float(distribution.a), float(distribution.b))
        else:
            method = _of_probability(standard[name], parameters)
        implements_member(type(distribution), name)(method)


def _of_probability(function: Callable[..., Array], parameters: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Any, q: Array, *arguments: Array, **keywords: Array) -> Array:
        loc, scale, *shapes = parameters(*arguments, **keywords)
        q = probability(q)
        return np.where(np.isnan(sum(shapes, q)), math.nan, function(q, *shapes)) * positive(scale) + real(loc)

    return method


def _of_point(
    name: str, function: Callable[..., Array], parameters: Callable[..., Any], low: float, high: float
) -> Callable[..., Array]:
    below, above = OUTSIDE[name]

    def method(self: Any, x: Array, *arguments: Array, **keywords: Array) -> Array:
        loc, scale, *shapes = parameters(*arguments, **keywords)
        # As in SciPy, this much is in the operands' own dtypes.
        z = np.where(real(scale) > 0, real((real(x, None) - real(loc, None)) / real(scale, None)), math.nan)
        result = np.asarray(function(z, *shapes))
        result = result / real(scale) if name == "pdf" else result - np.log(real(scale)) if name == "logpdf" else result
        if low > -math.inf:
            result = np.where(z < low, below, result)
        if high < math.inf:
            result = np.where(z > high, above, result)
        if shapes:
            result = np.where(np.isnan(sum(shapes)), math.nan, result)
        return np.asarray(result)[()]

    return method


def _of_frozen(name: str) -> Callable[..., Array]:
    def method(self: Any, x: Array) -> Array:
        return getattr(self.dist, name)(x, *self.args, **self.kwds)

    return method


for _name in METHODS:
    implements_member(type(stats.norm()), _name)(_of_frozen(_name))


class FrozenNormal(Frozen):
    def mean(self) -> Array:
        loc, scale = no_shape(*self.args, **self.kwds)
        return real(loc) + 0.0 * positive(scale)

    def std(self) -> Array:
        loc, scale = no_shape(*self.args, **self.kwds)
        return np.where(np.isnan(real(loc)), math.nan, positive(scale))[()]

    def var(self) -> Array:
        return self.std() ** 2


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
