"""The gamma, beta and zeta functions of `scipy.special`, and those made of them, on real numbers."""

import math
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import Array, implements, primitive, refuse
from tangential._library.scipy.special_elements import direct, following, in_doubles, ufunc_named

# B(2k) / 2k, from k = 1.
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12, -3617 / 8160)
_LARGEST_SHAPE = 1e10  # the work for a slope in a shape parameter grows as its root
_ZERO, _NAN = np.float64(0.0), np.float64(math.nan)

for _name in ("gamma", "digamma", "gammasgn"):
    direct(_name)
direct("gammaln", "log_gamma")
direct("_zeta", "zeta")
_hurwitz, _riemann = ufunc_named("_zeta"), ufunc_named("_riemann_zeta")


def _sin_pi(x: Any) -> Any:
    whole = np.rint(x)
    return np.sin(math.pi * (x - whole)) * (1 - 2 * (whole % 2))


def _growing_at(value: Any, *rates: Any) -> Any:
    """The value, whose logarithm has these slopes, each after its variable."""
    return primitive("detach", value) * np.exp(primitive("with_slopes", _ZERO, *rates))


def _digamma_rise(start: Any, step: Any) -> Any:
    """digamma(start + step) - digamma(start), which keeps its accuracy when the step is small."""
    if not abs(step) < 0.25 * start < math.inf:
        return primitive("digamma", start + step) - primitive("digamma", start)
    total = _ZERO
    for _ in range(10):
        total, start = total + step / start / (start + step), start + 1
    log_ratio = np.log1p(step / start)
    total += log_ratio + 0.5 * step / start / (start + step)
    # Term k of the asymptotic series shrinks by 1 - (1 - shrinkage)**k.
    shrinkage, lost, power = -np.expm1(-2 * log_ratio), _ZERO, 1.0
    for coefficient in _DIGAMMA_SERIES:
        lost, power = lost + shrinkage * (1 - lost), power / start / start
        total += coefficient * power * lost
    return total


@in_doubles("loggamma")
def loggamma(x: Any) -> Any:
    return primitive("log_gamma", x) if x >= 0 else x * _NAN


@in_doubles("rgamma")
def rgamma(x: Any) -> Any:
    if x > 0.5:
        return _growing_at(primitive("rgamma", x), x, -primitive("digamma", x))
    # By reflection, which is smooth at the poles of gamma.
    return following(primitive("gamma", 1 - x) * _sin_pi(x) / math.pi, "rgamma", x)


@in_doubles("betaln")
def betaln(a: Any, b: Any) -> Any:
    return primitive("with_slopes", primitive("betaln", a, b), a, -_digamma_rise(a, b), b, -_digamma_rise(b, a))


@in_doubles("beta")
def beta(a: Any, b: Any) -> Any:
    # It has zeros at the poles of gamma(a + b). Reflection leaves them to a sine.
    low, high = (a, b) if a < b else (b, a)
    factor, other = (_sin_pi(a + b) / _sin_pi(low), 1 - (a + b)) if low < 0 and a + b < 0.5 else (_ZERO + 1, low)
    rates = high, -_digamma_rise(high, other), other, -_digamma_rise(other, high)
    return following(factor * _growing_at(primitive("beta", high, other), *rates), "beta", a, b)


@in_doubles("binom")
def binom(n: Any, k: Any) -> Any:
    low = k if k < n - k else n - k
    if low < -0.5:  # as in `beta`
        return following(-_sin_pi(low) / math.pi * beta(n + 1, -low), "binom", n, k)
    rates = n, _digamma_rise(n - k + 1, k), k, _digamma_rise(k + 1, n - 2 * k)
    return following(_growing_at(primitive("binom", n, k), *rates), "binom", n, k)


@implements(special.comb)
def comb(N: Array, k: Array) -> Array:
    N, k = np.asarray(N), np.asarray(k)
    return np.where((k <= N) & (N >= 0) & (k >= 0), special.binom(N, k), 0.0)[()]


@implements(special.factorial)
def factorial(n: Array) -> Array:
    n = np.asarray(n)
    if n.dtype.kind in "bc":
        refuse("`factorial` is differentiable on real numbers only", "use scipy.special.gamma")
    return np.where(n < 0, 0.0, np.asarray(special.gamma(n + 1.0), np.float64))[()]


@implements(special.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    a = np.asarray(a)
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    return d * (d - 1) * 0.25 * math.log(math.pi) + np.sum(special.gammaln(a[..., None] - 0.5 * np.arange(d)), -1)


@implements(special.polygamma)
def polygamma(n: Array, x: Array) -> Array:
    n, x = np.asarray(n), np.asarray(x)
    return np.where(n == 0, special.psi(x), (-1.0) ** (n + 1) * special.gamma(n + 1.0) * _hurwitz(n + 1, x))


@implements(special.zeta)
def zeta(x: Array, q: Array = None) -> Array:
    return _riemann(x) if q is None else _hurwitz(x, q)


@in_doubles("_riemann_zeta")
def riemann_zeta(s: Any) -> Any:
    if not s < -0.5:
        return primitive("riemann_zeta", s)
    size = np.exp(primitive("log_gamma", 1 - s) + s * math.log(2 * math.pi)) / math.pi
    return following(size * _sin_pi(0.5 * s) * primitive("riemann_zeta", 1 - s), "riemann_zeta", s)


def _power_times_exp(x: Any, power: Any, exponent: Any) -> Any:
    """A low power is taken as such, which keeps the derivatives at 0."""
    return x**power * np.exp(exponent) if power < 3 and x < 1 else np.exp(power * np.log(x) + exponent)


def _gamma_slope_in_shape(a: Any, x: Any) -> Any:
    """Of the lower function: from its series, or else from the continued fraction of the upper one.

    The number of terms is set beforehand: at a whole `a` the fraction ends early, but its derivative does not.
    """
    if not (0 < a < _LARGEST_SHAPE and 0 < x < math.inf):
        return _ZERO if a > 0 and (x == 0 or x == math.inf) else _NAN * (a + x)
    front = np.exp(a * np.log(x) - x - primitive("log_gamma", a + 1))
    rate = np.log(x) - primitive("digamma", a + 1)
    if x < a + 1:
        total, term = rate, _ZERO + 1
        for n in range(1, 32 + math.floor(10 * np.sqrt(a))):
            term, rate = term * (x / (a + n)), rate - 1 / (a + n)
            total += term * rate
        return front * total
    tail, slope = _ZERO, _ZERO
    for n in range(16 + math.floor(112 / x + 4 * np.sqrt(a)), 0, -1):
        divisor = x + 2 * n + 1 - a + tail
        tail = n * (a - n) / divisor
        slope = (n + tail * (1 - slope)) / divisor
    divisor = x + 1 - a + tail
    return -front / divisor * (1 + a * (rate + (1 - slope) / divisor))


def incomplete_gamma_slopes(a: Any, x: Any) -> tuple[Any, Any]:
    """The slopes of `gammainc` in each of its arguments."""
    density = _power_times_exp(x, a - 1, -x - primitive("log_gamma", a)) if a > 0 and x >= 0 else _NAN * (a + x)
    return _gamma_slope_in_shape(a, x), _ZERO if x == math.inf else density


def _incomplete_gamma(name: str, side: float, a: Any, x: Any) -> Any:
    by_a, by_x = incomplete_gamma_slopes(a, x)
    return primitive("with_slopes", primitive(name, a, x), a, side * by_a, x, side * by_x)


in_doubles("gammainc")(lambda a, x: _incomplete_gamma("gammainc", 1.0, a, x))
in_doubles("gammaincc")(lambda a, x: _incomplete_gamma("gammaincc", -1.0, a, x))


def beta_fraction_slopes(a: Any, b: Any, x: Any, log_x: Any, log_rest: Any) -> tuple[Any, Any]:
    """The slopes of `betainc` in a and b, from its continued fraction, for x on the side where that converges."""
    tail, by_a, by_b = _ZERO + 1, _ZERO, _ZERO
    for n in range(24 + math.floor(4 * np.sqrt(max(a, b))), -1, -1):
        # Each step is 1 + part / tail. The factor that cancels at n = 0 would spoil the slope in a tiny a.
        ratio, rate = ((a + n) / (a + 2 * n), n / (a + n) / (a + 2 * n)) if n else (_ZERO + 1, _ZERO)
        unit = -ratio * x / (a + 2 * n + 1) / tail
        part = unit * (a + b + n)
        by_a = unit + part * (rate - 1 / (a + 2 * n + 1) - by_a / tail)
        tail, by_b = 1 + part, unit - part * by_b / tail
        if n:
            unit = n * x / (a + 2 * n - 1) / (a + 2 * n) / tail
            part = unit * (b - n)
            by_a = -part * (1 / (a + 2 * n - 1) + 1 / (a + 2 * n) + by_a / tail)
            tail, by_b = 1 + part, unit - part * by_b / tail
    value = np.exp(a * log_x + b * log_rest - betaln(a, b)) / (a * tail)
    rates = log_x + _digamma_rise(a + 1, b - 1) - by_a / tail, log_rest + _digamma_rise(b, a) - by_b / tail
    return value * rates[0], value * rates[1]


def _beta_slopes_in_shapes(a: Any, b: Any, x: Any) -> tuple[Any, Any]:
    if not (0 < a < _LARGEST_SHAPE and 0 < b < _LARGEST_SHAPE and 0 < x < 1):
        slope = _ZERO if a > 0 and b > 0 and (x == 0 or x == 1) else _NAN * (a + b + x)
        return slope, slope
    is_left, logs = x < (a + 1) / (a + b + 2), (np.log(x), np.log1p(-x))
    oriented = (a, b, x, logs[0], logs[1]) if is_left else (b, a, 1 - x, logs[1], logs[0])
    first, second = beta_fraction_slopes(*oriented)
    return (first, second) if is_left else (-second, -first)


def incomplete_beta_slopes(a: Any, b: Any, x: Any) -> tuple[Any, Any, Any]:
    """The slopes of `betainc` in each of its arguments."""
    near, power, other = (x, a - 1, b - 1) if x < 0.5 else (1 - x, b - 1, a - 1)
    density = _power_times_exp(near, power, other * np.log1p(-near) - betaln(a, b))
    by_a, by_b = _beta_slopes_in_shapes(a, b, x)
    return by_a, by_b, density if a > 0 and b > 0 and near >= 0 else _NAN * (a + b + x)


def _incomplete_beta(name: str, side: float, a: Any, b: Any, x: Any) -> Any:
    by_a, by_b, by_x = incomplete_beta_slopes(a, b, x)
    return primitive("with_slopes", primitive(name, a, b, x), a, side * by_a, b, side * by_b, x, side * by_x)


in_doubles("betainc")(lambda a, b, x: _incomplete_beta("betainc", 1.0, a, b, x))
in_doubles("betaincc")(lambda a, b, x: _incomplete_beta("betaincc", -1.0, a, b, x))
