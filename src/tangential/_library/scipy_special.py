"""`scipy.special`, on real numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from tangential._frontend.intrinsics import Array, implements, implements_ufunc, known, primitive, refuse
from tangential._library.matrices import detached, inexact
from tangential._library.ufuncs import like


def _direct(name: str) -> Callable[..., Any]:
    def element(*operands: Any) -> Any:
        return like(operands[0], primitive(name, *[float(operand) for operand in operands]))

    return element


def _with_order(name: str) -> Callable[..., Any]:
    def element(order: Any, x: Any) -> Any:
        return like(x, primitive(name, fixed_order(float(order)), float(x)))

    return element


def fixed_order(order: float) -> float:
    return primitive("surrogate", order, order)


for _name in (
    *("erf", "erfc", "erfcx", "erfi", "erfinv", "erfcinv", "dawsn", "ndtri", "log_ndtr", "exp1", "expi"),
    *("gamma", "digamma", "gammasgn", "beta", "betaln", "binom"),
    *("j0", "j1", "y0", "y1", "i0", "i1", "i0e", "i1e", "k0", "k1", "k0e", "k1e"),
):
    implements_ufunc(getattr(special, _name))(_direct(_name))
for _name in ("jv", "yv", "iv", "kv", "ive", "kve"):
    implements_ufunc(getattr(special, _name))(_with_order(_name))
for _name in ("log1p", "expm1", "exp2", "cbrt"):
    implements_ufunc(getattr(special, _name))(_direct(_name))
implements_ufunc(special.gammaln)(_direct("log_gamma"))


@implements_ufunc(special.yn, kinds="if")
def yn(order: Any, x: Any) -> Any:
    return like(x, primitive("yv", float(np.trunc(float(order))), float(x)))


@implements_ufunc(special.kn, kinds="if")
def kn(order: Any, x: Any) -> Any:
    return like(x, primitive("kv", float(np.trunc(float(order))), float(x)))


@implements_ufunc(special.exp10)
def exp10(x: Any) -> Any:
    return np.power(10, x)


@implements_ufunc(special.ndtr)
def ndtr(x: Any) -> Any:
    return like(x, 0.5 * math.erfc(float(x) * -math.sqrt(0.5)))


@implements_ufunc(special.loggamma)
def loggamma(x: Any) -> Any:
    return special.gammaln(x) if x >= 0 else like(x, math.nan)


@implements_ufunc(special.rgamma)
def rgamma(x: Any) -> Any:
    if x > 0.5:
        return 1 / special.gamma(x)
    # By reflection, which is smooth at the poles of gamma.
    whole = np.rint(x)
    return special.gamma(1 - x) * np.sin(math.pi * (x - whole)) * (1 - 2 * (whole % 2)) / math.pi


@implements(special.polygamma)
def polygamma(n: Array, x: Array) -> Array:
    order = np.asarray(n, np.float64)
    return np.where(order == 0, special.psi(x), (-1.0) ** (order + 1) * special.gamma(order + 1) * zeta(order + 1, x))


@implements(special.zeta)
def zeta(x: Array, q: Array = None) -> Array:
    if q is None:
        refuse("Riemann's zeta function has no derivative here", "register a rule with @tg.derivative")
    return _hurwitz(x, q)


_hurwitz = special._ufuncs._zeta
implements_ufunc(_hurwitz)(_with_order("zeta"))


@implements(special.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    a = np.asarray(a)
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    return d * (d - 1) * 0.25 * math.log(math.pi) + np.sum(special.gammaln(a[..., None] - 0.5 * np.arange(d)), -1)


@implements(special.factorial)
def factorial(n: Array) -> Array:
    n = np.asarray(n, np.float64)
    return np.where(n < 0, 0.0, special.gamma(n + 1))[()]


@implements(special.comb)
def comb(N: Array, k: Array) -> Array:
    N, k = np.asarray(N), np.asarray(k)
    return np.where((k <= N) & (k >= 0), special.binom(N, k), 0.0)[()]


def _lower_gamma_series(a: float, x: float) -> float:
    total, term = 1.0, 1.0
    for n in range(1, 32 + math.floor(10 * math.sqrt(a))):
        term *= x / (a + n)
        total += term
    # Below 1, a power keeps the derivative at 0.
    return total * (x**a if x < 1 else 1.0) * math.exp((0.0 if x < 1 else a * math.log(x)) - x - math.lgamma(a + 1))


def _upper_gamma_fraction(a: float, x: float) -> float:
    tail = 0.0
    for n in range(16 + math.floor(112 / x + 4 * math.sqrt(a)), 0, -1):
        tail = n * (a - n) / (x + 2 * n + 1 - a + tail)
    return math.exp(a * math.log(x) - x - math.lgamma(a)) / (x + 1 - a + tail)


def _gamma_slopes(a: float, x: float) -> float:
    """The lower incomplete gamma function, up to a constant.

    The number of terms is set beforehand: at a whole `a` the fraction ends early, but its derivative does not.
    """
    if not (0 < a < 1e10 and x >= 0):
        return math.nan * (a + x)
    if x == math.inf:
        return 0.0
    return _lower_gamma_series(a, x) if x < a + 1 else -_upper_gamma_fraction(a, x)


def _valued(name: str, slopes: float, *operands: Any) -> Any:
    value = primitive(name, *[float(operand) for operand in operands])
    return like(operands[0], primitive("surrogate", value, slopes))


@implements_ufunc(special.gammainc)
def gammainc(a: Any, x: Any) -> Any:
    return _valued("gammainc", _gamma_slopes(float(a), float(x)), a, x)


@implements_ufunc(special.gammaincc)
def gammaincc(a: Any, x: Any) -> Any:
    return _valued("gammaincc", -_gamma_slopes(float(a), float(x)), a, x)


def _beta_slopes(a: float, b: float, x: float) -> float:
    """The incomplete beta function, up to a constant, by its continued fraction on the side where that converges."""
    if not (0 < a < 1e10 and 0 < b < 1e10 and 0 <= x <= 1):
        return math.nan * (a + b + x)
    side, a, b, x = (1.0, a, b, x) if x < (a + 1) / (a + b + 2) else (-1.0, b, a, 1 - x)
    tail = 1.0
    for n in range(24 + math.floor(4 * math.sqrt(max(a, b))), 0, -1):
        tail = 1 - (a + n) * (a + b + n) * x / ((a + 2 * n) * (a + 2 * n + 1) * tail)
        tail = 1 + n * (b - n) * x / ((a + 2 * n - 1) * (a + 2 * n) * tail)
    tail = 1 - (a + b) * x / ((a + 1) * tail)
    exponent = b * math.log1p(-x) - primitive("betaln", a, b)
    return side * (x**a * math.exp(exponent) if a < 2 else math.exp(a * math.log(x) + exponent)) / (a * tail)


@implements_ufunc(special.betainc)
def betainc(a: Any, b: Any, x: Any) -> Any:
    return _valued("betainc", _beta_slopes(float(a), float(b), float(x)), a, b, x)


def _elliptic_integrals(m: float) -> tuple[float, float]:
    """Of the first and second kind, by the arithmetic-geometric mean."""
    a, b, weight, deficit = 1.0, math.sqrt(1 - m), 1.0, 0.5 * m
    for _ in range(12):
        deficit += weight * 0.25 * (a - b) * (a - b)
        a, b, weight = 0.5 * (a + b), math.sqrt(a * b), 2 * weight
    return math.pi / (2 * a), math.pi / (2 * a) * (1 - deficit)


@implements_ufunc(special.ellipk)
def ellipk(m: Any) -> Any:
    return like(m, 1 / (1 - float(m)) if m == 1 else _elliptic_integrals(float(m))[0])


@implements_ufunc(special.ellipe)
def ellipe(m: Any) -> Any:
    # At 1 the slope is infinite, like that of a root.
    return like(m, 1 + math.sqrt(1 - float(m)) if m == 1 else _elliptic_integrals(float(m))[1])


@implements_ufunc(special.expit)
def expit(x: Any) -> Any:
    small = np.exp(-x if x > 0 else x)
    return (like(x, 1) if x > 0 else small) / (1 + small)


@implements_ufunc(special.logit)
def logit(x: Any) -> Any:
    return 2 * np.arctanh(2 * x - 1) if 0.3 < x < 0.7 else np.log(x / (1 - x))


@implements_ufunc(special.log_expit)
def log_expit(x: Any) -> Any:
    return -np.logaddexp(0, -x)


if hasattr(special, "softplus"):  # SciPy 1.15

    @implements(special.softplus)
    def softplus(x: Array) -> Array:
        return np.logaddexp(0, x)


@implements_ufunc(special.xlogy)
def xlogy(x: Any, y: Any) -> Any:
    return like(x, primitive("scale", x, np.log(y))) if y == y else y


@implements_ufunc(special.xlog1py)
def xlog1py(x: Any, y: Any) -> Any:
    return like(x, primitive("scale", x, np.log1p(y))) if y == y else y


@implements_ufunc(special.entr)
def entr(x: Any) -> Any:
    return like(x, -math.inf) if x < 0 else -xlogy(x, x)


@implements_ufunc(special.rel_entr)
def rel_entr(x: Any, y: Any) -> Any:
    return like(x, math.inf) if x < 0 or y < 0 else like(x, primitive("scale", x, np.log(x) - np.log(y)))


@implements_ufunc(special.kl_div)
def kl_div(x: Any, y: Any) -> Any:
    return rel_entr(x, y) - x + y


@implements_ufunc(special.huber)
def huber(delta: Any, r: Any) -> Any:
    return like(r, math.inf) if delta < 0 else 0.5 * r * r if abs(r) <= delta else delta * (abs(r) - 0.5 * delta)


@implements_ufunc(special.exprel)
def exprel(x: Any) -> Any:
    if abs(x) > 0.02:
        return x if x == math.inf else np.expm1(x) / x
    return 1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6 * (1 + x / 7 * (1 + x / 8))))))


@implements_ufunc(special.boxcox)
def boxcox(x: Any, power: Any) -> Any:
    exponent = power * np.log(x)
    return (
        (x**power - 1) / power if abs(exponent) > 1 else np.log(x) * exprel(exponent if power != 0 or x > 0 else power)
    )


def _top(a: Array, axis: Any) -> Array:
    """A shift that keeps `exp` in range. It cancels, so it needs no derivative."""
    top = np.max(detached(a), axis, keepdims=True, initial=-math.inf)
    return np.where(np.isfinite(top), top, 0)


def _real(a: Array) -> Array:
    if np.iscomplexobj(a):
        refuse("this function is differentiable on real numbers only", "write it out with `np.exp`")
    return inexact(a)


@implements(special.logsumexp)
def logsumexp(a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = np.atleast_1d(_real(a))
    if b is None:
        top = _top(a, axis)
        terms = np.exp(a - top)
    else:
        a, b = np.broadcast_arrays(np.asarray(a, np.result_type(a, b if np.isscalar(b) else np.asarray(b))), _real(b))
        top = _top(np.where(b == 0, -math.inf, a), axis)
        limit = np.log(np.finfo(a.dtype).max) - 1
        terms = np.asarray(b, a.dtype) * np.exp(np.where((b == 0) & (a - top > limit), limit, a - top))
    total = np.sum(terms, axis, keepdims=keepdims)
    shift = top if known(keepdims) else np.squeeze(top, axis)
    return (np.log(np.abs(total)) + shift, np.sign(total)) if known(return_sign) else np.log(total) + shift


@implements(special.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    terms = np.exp(x - np.max(detached(x), axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Array:
    x = _real(x)
    shifted = x - _top(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
