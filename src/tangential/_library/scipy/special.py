"""The error functions, integrals and statistical helpers of `scipy.special`, on real numbers."""

import math
from typing import Any

import numpy as np
from scipy import special

from tangential._intrinsics import Array, implements, known, primitive, refuse
from tangential._library.numpy.matrices import detached, inexact, with_derivative_of
from tangential._library.numpy.ufuncs import like
from tangential._library.scipy.special_elements import direct, element, following, in_doubles

for _name in ("erf", "erfc", "erfi", "erfinv", "erfcinv", "ndtri", "exp1", "expi", "log1p", "expm1", "exp2", "cbrt"):
    direct(_name)


@implements(special.errstate)
def errstate(**modes: Any) -> Any:
    """Compiled code gives NaN or infinity, and reports nothing."""
    return np.errstate(all="ignore")


@element("exp10")
def exp10(x: Any) -> Any:
    return np.power(10, x)


def _falling_off(value: Any, x: Any, factor: float, sign: float) -> Any:
    """A function that tends to `factor / x`. Far out its slope is a small difference, and comes from a series."""
    square, total = 1 / x / x, np.float64(1.0)
    for k in range(22, 0, -1):
        total = 1 + total * (sign * (k + 0.5)) * square
    return primitive("with_slopes", value, x, -factor * total / x / x)


@in_doubles("erfcx")
def erfcx(x: Any) -> Any:
    value = primitive("erfcx", x)
    return _falling_off(value, x, 1 / math.sqrt(math.pi), -1.0) if x > 8 else value


@in_doubles("dawsn")
def dawsn(x: Any) -> Any:
    value = primitive("dawsn", x)
    return _falling_off(value, x, 0.5, 1.0) if abs(x) > 8 else value


@in_doubles("ndtr")
def ndtr(x: Any) -> Any:
    return 0.5 * primitive("erfc", x * -math.sqrt(0.5))


@in_doubles("log_ndtr")
def log_ndtr(x: Any) -> Any:
    slope = np.exp(-0.5 * x * x) / ndtr(x) if x > 0 else 2 / erfcx(x * -math.sqrt(0.5))
    return primitive("with_slopes", primitive("log_ndtr", x), x, slope / math.sqrt(2 * math.pi))


def _elliptic(m: Any) -> tuple[Any, Any]:
    """K, and (1 - E / K) / m, by the arithmetic-geometric mean. Half the gap between the means is `m * gap`."""
    a, b = 0.5 + 0.5 * np.sqrt(1 - m), np.sqrt(np.sqrt(1 - m))
    gap, weight, deficit = 0.25 / a, 1.0, np.float64(0.5)
    for _ in range(13):
        square = m * gap * gap
        a, b = 0.5 * (a + b), np.sqrt(a * b)
        gap, weight, deficit = 0.25 * square / a, 2 * weight, deficit + weight * square
    return math.pi / (2 * a), deficit


@in_doubles("ellipk")
def ellipk(m: Any) -> Any:
    return following(1 / (1 - m) if m == 1 or m == -math.inf else _elliptic(m)[0], "ellipk", m)


@in_doubles("ellipe")
def ellipe(m: Any) -> Any:
    first, deficit = _elliptic(m)
    slope = -1 / (1 - m) if m == 1 or m == -math.inf else -0.5 * first * deficit
    return primitive("with_slopes", primitive("ellipe", m), m, slope)


@element("expit")
def expit(x: Any) -> Any:
    small = np.exp(-x if x > 0 else x)
    larger = 1 / (1 + small)
    slope = small * larger * larger
    slope = primitive("with_slopes", slope, x, -slope * np.tanh(0.5 * x))
    return primitive("with_slopes", (like(x, 1) if x > 0 else small) / (1 + small), x, slope)


@element("logit")
def logit(x: Any) -> Any:
    return 2 * np.arctanh(2 * x - 1) if 0.3 < x < 0.7 else np.log(x / (1 - x))


@element("log_expit")
def log_expit(x: Any) -> Any:
    return -np.logaddexp(0, -x)


if hasattr(special, "softplus"):  # SciPy 1.15

    @implements(special.softplus)
    def softplus(x: Array) -> Array:
        return np.logaddexp(0, x)


@element("xlogy")
def xlogy(x: Any, y: Any) -> Any:
    return _weighted(x, np.log(y)) if y == y else y


@element("xlog1py")
def xlog1py(x: Any, y: Any) -> Any:
    return _weighted(x, np.log1p(y)) if y == y else y


def _weighted(weight: Any, x: Any) -> Any:
    """A product in which a zero weight, but not a zero `x`, hides infinity and NaN."""
    return like(x, primitive("surrogate", like(x, 0) if weight == 0 else weight * x, primitive("scale", weight, x)))


@element("entr")
def entr(x: Any) -> Any:
    return like(x, -math.inf) if x < 0 else like(x, primitive("with_slopes", -xlogy(x, x), x, -np.log(x) - 1))


def _are_close(x: Any, y: Any) -> Any:
    return 0.5 * y < x < 2 * y


def _log_ratio(x: Any, y: Any) -> Any:
    if _are_close(x, y):
        value = np.log1p((x - y) / y)
    else:
        limits = np.finfo(np.result_type(x))
        value = np.log(x / y) if limits.tiny < x / y < limits.max else np.log(x) - np.log(y)
    return primitive("with_slopes", value, x, 1 / x, y, -1 / y)


def _divergence(x: Any, y: Any, log_ratio: Any) -> Any:
    if x != x or y != y:
        return x + y
    return x * log_ratio if x > 0 and y > 0 else like(x, 0 if x == 0 and y >= 0 else math.inf)


@element("rel_entr")
def rel_entr(x: Any, y: Any) -> Any:
    if x < 0 or y < 0:
        return _divergence(x, y, x)
    log_ratio = _log_ratio(x, y)
    slopes = x, log_ratio + 1, y, -primitive("scale", x, 1 / y)
    return like(x, primitive("with_slopes", _divergence(x, y, log_ratio), *slopes))


@in_doubles("kl_div")
def kl_div(x: Any, y: Any) -> Any:
    if x < 0 or y < 0:
        return _divergence(x, y, x)
    log_ratio = _log_ratio(x, y)
    slopes = x, log_ratio, y, (y - x) / y if _are_close(x, y) else 1 - like(x, primitive("scale", x, 1 / y))
    value = _divergence(x, y, np.log(x / y))
    return like(x, primitive("with_slopes", value - x + y if y > 0 else value, *slopes))


@element("huber")
def huber(delta: Any, r: Any) -> Any:
    return like(r, math.inf) if delta < 0 else 0.5 * r * r if abs(r) <= delta else delta * (abs(r) - 0.5 * delta)


@in_doubles("exprel")
def exprel(x: Any) -> Any:
    if not abs(x) < 0.5:
        return x if x == math.inf else np.expm1(x) / x
    # The quotient's derivatives cancel near 0.
    total = 1.0
    for k in (17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2):
        total = 1 + x * (1 / k) * total
    return total


@in_doubles("boxcox")
def boxcox(x: Any, power: Any) -> Any:
    log = np.log(x)
    smooth = (x**power - 1) / power if abs(power * log) > 1 else log * exprel(power * log if x > 0 else power)
    return following(smooth, "boxcox", x, power)


def _top(a: Array, axis: Any) -> Array:
    """A shift that keeps `exp` in range. It cancels, so it needs no derivative."""
    top = np.max(detached(a), axis, keepdims=True, initial=-math.inf)
    return np.where(np.isfinite(top), top, 0)


def _real(a: Array) -> Array:
    if np.iscomplexobj(a):
        refuse("this function is differentiable on real numbers only", "write it out with `np.exp`")
    return inexact(a)


def _logarithm_in_parts(shifted: Array, terms: Array, weights: Array, axis: Any) -> tuple[Array, Array, Array, Array]:
    """The sum of `terms`, which are `weights * exp(shifted)`, as `factor * exp(leader + excess)`.

    Where one term is most of the sum, its slopes and curvatures are small differences from 1 unless it is kept apart.
    It is then the leader, whose `shifted` is 0. Elsewhere the factor is the whole sum. The last result says which.
    """
    leads = shifted == 0
    count = np.sum(leads, axis, shifted.dtype, keepdims=True)
    weight = count if weights is None else np.sum(np.where(leads, weights, 0), axis, keepdims=True)
    leader = np.sum(np.where(leads, shifted, 0), axis, keepdims=True)
    rest = np.sum(np.where(leads, 0, terms), axis, keepdims=True)
    is_led = (count == 1) & (np.abs(rest) < np.abs(weight))
    factor, leader = np.where(is_led, weight, np.sum(terms, axis, keepdims=True)), np.where(is_led, leader, 0)
    return factor, leader, np.log1p(np.where(is_led, rest, 0) * np.exp(-leader) / np.where(is_led, weight, 1)), is_led


@implements(special.logsumexp)
def logsumexp(a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = np.atleast_1d(_real(a))
    if b is None:
        top = _top(a, axis)
        terms = np.exp(a - top)
    else:
        a, b = np.broadcast_arrays(np.asarray(a, np.result_type(a, b if np.isscalar(b) else np.asarray(b))), _real(b))
        top, b = _top(np.where(b == 0, -math.inf, a), axis), np.asarray(b, a.dtype)
        limit = np.log(np.finfo(a.dtype).max) - 1
        terms = b * np.exp(np.where((b == 0) & ~(a - top <= limit), limit, a - top))
    factor, leader, excess, _ = _logarithm_in_parts(a - top, terms, b, axis)
    result, sign = excess + np.log(np.abs(factor) if known(return_sign) else factor) + (top + leader), np.sign(factor)
    if not known(keepdims):
        result, sign = np.squeeze(result, axis)[()], np.squeeze(sign, axis)[()]
    return (result, sign) if return_sign else result


@implements(special.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    shifted = x - np.max(detached(x), axis, keepdims=True)
    terms = np.exp(shifted)
    total, rest = np.sum(terms, axis, keepdims=True), np.sum(np.where(shifted == 0, 0, terms), axis, keepdims=True)
    # The slope of a share near 1 would cancel, so it is what the others leave.
    return np.where((shifted == 0) & (total < 2), 1 - rest / total, terms / total)[()]


@implements(special.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    top = np.max(detached(x), axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, 0)
    terms = np.exp(shifted)
    factor, leader, excess, is_led = _logarithm_in_parts(shifted, terms, None, axis)
    excess = with_derivative_of(excess + np.log(factor), np.log(np.sum(terms, axis, keepdims=True)))
    return np.where(is_led & (shifted == 0), 0, shifted - leader) - excess
