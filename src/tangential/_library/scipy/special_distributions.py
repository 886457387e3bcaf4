"""Student's distribution function in `scipy.special`, and the inverses of that and of the incomplete gamma and beta."""

import math
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import Array, order_of_derivatives, primitive
from tangential._library.scipy.special_elements import in_doubles
from tangential._library.scipy.special_gamma import (
    beta_fraction_slopes,
    incomplete_beta_slopes,
    incomplete_gamma_slopes,
)

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
_ZERO = np.float64(0.0)


def student_log_density(z: Array, df: Array) -> Array:
    """The logarithm of Student's density. With much freedom its constant comes from a series, which does not cancel."""
    w = 2 / df
    series = w * (-1 / 8 + w * w * (1 / 192 + w * w * (-1 / 640 + w * w * (17 / 14336 - w * w * (31 / 18432)))))
    constant = np.where(df > 60, series - LOG_ROOT_TWO_PI, -special.betaln(0.5, 0.5 * df) - 0.5 * np.log(df))
    return constant - np.where(df == math.inf, 0.5 * z * z, 0.5 * (df + 1) * np.log1p(z * z / df))


def _nearly_normal_slope(df: Any, t: Any) -> Any:
    """The slope of `stdtr` in the freedom over that in t, as a series in 1 / df."""
    w, s = 1 / df, t * t
    total = (15 + s * (5 + s * (2 + s * s * (s - 1)))) / 60
    total = s * (-5 + s * (1 + 3 * s * (1 - s))) / 120 + w * total
    total = (-3 + s * (-1 + s * (s - 1))) / 24 + w * total
    return t * w * w * ((1 + s) / 4 + w * (s * (1 - s) / 12 + w * total))


def _student_slopes(df: Any, t: Any) -> tuple[Any, Any]:
    """The slopes of `stdtr`, whose two tails together are `betainc(df / 2, 1 / 2, df / (df + t * t))`."""
    if abs(t) == math.inf:
        return _ZERO, _ZERO
    density, ratio = np.exp(student_log_density(t, df)), t * t / df
    if df > 200 and ratio < 0.005:  # the two terms below would cancel
        return density * _nearly_normal_slope(df, t), density
    if density == 0 and df > 200:
        return _ZERO, density
    is_far, log_share, half = ratio > 3 / (df + 2), -np.log1p(ratio), _ZERO + 0.5
    # Near the centre the root of the beta function's argument is kept apart, since it is smooth only with t's sign.
    tails = 0.5 * df, half, 1 / (1 + ratio), log_share, -np.log1p(1 / ratio)
    centre = half, 0.5 * df, ratio / (1 + ratio), _ZERO, log_share
    first, second = beta_fraction_slopes(*(tails if is_far else centre))
    by_shape = -np.sign(t) * first if is_far else t / np.sqrt(df + t * t) * second
    return 0.25 * by_shape - 0.5 * density * t / df, density


@in_doubles("stdtr")
def stdtr(df: Any, t: Any) -> Any:
    by_df, by_t = _student_slopes(df, t)
    return primitive("with_slopes", primitive("stdtr", df, t), df, by_df, t, by_t)


def _inverse(value: Any, slopes: Any, side: float, shapes: tuple[Any, ...], p: Any) -> Any:
    """The x at which a distribution function is p, or 1 - p if `side` is -1. `slopes(*shapes, x)` are that function's.

    The slopes of x depend on x itself, so each pass makes one more order of its derivatives right.
    """
    x = value
    for _ in (None,) * order_of_derivatives():
        *by_shapes, density = slopes(*shapes, x)
        pairs = [(shape, -primitive("scale", slope, 1 / density)) for shape, slope in zip(shapes, by_shapes)]
        x = primitive("with_slopes", value, p, side / density, *[each for pair in pairs for each in pair])
    return x


def _gamma_inverse(name: str, side: float, a: Any, p: Any) -> Any:
    return _inverse(primitive(name, a, p), incomplete_gamma_slopes, side, (a,), p)


def _beta_inverse(name: str, side: float, a: Any, b: Any, p: Any) -> Any:
    """Near 1 the slopes come from 1 - x, which the mirrored distribution gives without rounding it away."""
    value = primitive(name, a, b, p)
    is_high = value > 0.5
    nearer = primitive("betainccinv" if side > 0 else "betaincinv", b, a, p) if is_high else value
    x = _inverse(nearer, incomplete_beta_slopes, -side if is_high else side, (b, a) if is_high else (a, b), p)
    return primitive("surrogate", value, -x if is_high else x)


in_doubles("stdtrit")(lambda df, p: _inverse(primitive("stdtrit", df, p), _student_slopes, 1.0, (df,), p))
in_doubles("gammaincinv")(lambda a, p: _gamma_inverse("gammaincinv", 1.0, a, p))
in_doubles("gammainccinv")(lambda a, p: _gamma_inverse("gammainccinv", -1.0, a, p))
in_doubles("betaincinv")(lambda a, b, p: _beta_inverse("betaincinv", 1.0, a, b, p))
in_doubles("betainccinv")(lambda a, b, p: _beta_inverse("betainccinv", -1.0, a, b, p))
