"""The primitives that take their values from `scipy.special`, and those for their derivatives in an order.

These slopes are for moderate arguments. In a tail where one would cancel, the library puts a series in its place.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tangential._ir.primitive import Partial, Primitive, Slope, Term

TWO_OVER_ROOT_PI = 2.0 / math.sqrt(math.pi)
SPECIAL_FUNCTIONS: dict[str, Primitive] = {}


def _special(name: str, *partials: Partial, external: str = "", cost: int = 60) -> None:
    SPECIAL_FUNCTIONS[name] = Primitive(None, partials, external=external or name, cost=cost)


def _bessel(
    name: str, below: float, above: float, itself: Callable[[Term], Term] | None = None, is_k: bool = False
) -> None:
    """A function of (order, x), and `NAME_by_order` of (count, order, x), its derivative of that count in the order.

    The slope of each in `x` comes from the orders either side.
    """
    by_order = f"{name}_by_order"

    def slope(result: Term, function: Callable[[Term], Term], order: Term, x: Term) -> Term:
        total = function(order - 1.0) * below + function(order + 1.0) * above
        return total + result * itself(x) if itself else total

    def own_slope(result: Term, order: Term, x: Term) -> Term:
        if not is_k:
            return slope(result, lambda other: other.apply(name, x), order, x)
        # K is even in its order, and its terms have one sign, so one neighbour will do.
        size = (-order).where(order.apply("less", 0.0), order)
        total = -(size - 1.0).apply(name, x) - size.apply("scale", result / x)
        return total + result * itself(x) if itself else total

    _special(name, lambda _, order, x: x.like(1.0).apply(by_order, order, x), own_slope)
    _special(
        by_order,
        Slope.UNKNOWN,
        lambda _, count, order, x: (count + 1.0).apply(by_order, order, x),
        lambda r, count, order, x: slope(r, lambda other: count.apply(by_order, other, x), order, x),
        cost=2000,
    )


def _first_order_slope(result: Term, x: Term, below: str, general: str, weight: float) -> Term:
    """The slope of a function of order 1, with no call of the `general` one, which takes twenty times as long."""
    ratio = x.like(0.5).where(x.apply("absolute").apply("less", 1e-17), result / x)
    lower = x.apply(below)
    slope = lower - x.like(0.0).where(lower.apply("equal", math.inf), ratio)
    curvature = (x.like(3.0).apply(general, x) + result * weight) * 0.25
    return slope.with_slopes(x, curvature - x.sign() * slope if general == "ive" else curvature)


_bessel("jv", 0.5, -0.5)
_bessel("yv", 0.5, -0.5)
_bessel("iv", 0.5, 0.5)
_bessel("kv", -0.5, -0.5, is_k=True)
_bessel("ive", 0.5, 0.5, lambda x: -x.sign())
_bessel("kve", -0.5, -0.5, lambda x: x.like(1.0), is_k=True)
_special("j0", lambda _, x: -x.apply("j1"))
_special("j1", lambda r, x: _first_order_slope(r, x, "j0", "jv", -3.0))
_special("y0", lambda _, x: -x.apply("y1"))
_special("y1", lambda r, x: x.apply("y0") - r / x)
_special("i0", lambda _, x: x.apply("i1"))
_special("i1", lambda r, x: _first_order_slope(r, x, "i0", "iv", 3.0))
_special("i0e", lambda r, x: x.apply("i1e") - x.sign() * r)
_special("i1e", lambda r, x: _first_order_slope(r, x, "i0e", "ive", 3.0) - x.sign() * r)
_special("k0", lambda _, x: -x.apply("k1"))
_special("k1", lambda r, x: -x.apply("k0") - r / x)
_special("k0e", lambda r, x: r - x.apply("k1e"))
_special("k1e", lambda r, x: r - x.apply("k0e") - r / x)

_special("gamma", lambda r, x: r * x.apply("digamma"), cost=20)
_special("log_gamma", lambda _, x: x.apply("digamma"), external="gammaln", cost=20)
_special("digamma", lambda _, x: x.like(2.0).apply("zeta", x), external="psi", cost=20)
_special("gammasgn", Slope.ZERO)

# Hurwitz's zeta(s, q), and its first two derivatives in s.
_special(
    "zeta",
    lambda _, s, q: s.apply("zeta_slope", q),
    lambda _, s, q: -s * (s + 1.0).apply("zeta", q),
    external="_zeta",
    cost=20,
)
_special(
    "zeta_slope",
    lambda _, s, q: s.apply("zeta_curvature", q),
    lambda _, s, q: -s * (s + 1.0).apply("zeta_slope", q) - (s + 1.0).apply("zeta", q),
    cost=500,
)
_special(
    "zeta_curvature",
    Slope.UNKNOWN,
    lambda _, s, q: -s * (s + 1.0).apply("zeta_curvature", q) - (s + 1.0).apply("zeta_slope", q) * 2.0,
    cost=500,
)
_special("riemann_zeta", lambda _, s: s.apply("zeta_slope", 1.0), external="_riemann_zeta")

_special("erfcx", lambda r, x: x * r * 2.0 - TWO_OVER_ROOT_PI)
_special("erfi", lambda _, x: (x * x).apply("exp") * TWO_OVER_ROOT_PI)
_special("erfinv", lambda r, _: (r * r).apply("exp") / TWO_OVER_ROOT_PI)
_special("erfcinv", lambda r, _: (r * r).apply("exp") / -TWO_OVER_ROOT_PI)
_special("dawsn", lambda r, x: 1.0 - x * r * 2.0)
_special("ndtri", lambda r, _: (r * r * 0.5).apply("exp") * math.sqrt(2.0 * math.pi))
_special("exp1", lambda _, x: -(-x).apply("exp") / x)
_special("expi", lambda _, x: x.apply("exp") / x)

# These give values only. The library, which can branch and loop, supplies their derivatives.
for _name in (
    *("log_ndtr", "rgamma", "ellipk", "ellipe", "boxcox"),
    *("beta", "betaln", "binom", "gammainc", "gammaincc", "betainc", "betaincc"),
    *("stdtr", "stdtrit", "gammaincinv", "gammainccinv", "betaincinv", "betainccinv"),
):
    SPECIAL_FUNCTIONS[_name] = Primitive(None, Slope.UNKNOWN, external=_name, cost=60)

# These are not in SciPy. The backend defines them.
ORDER_DERIVATIVES = {name for name in SPECIAL_FUNCTIONS if name.endswith(("_by_order", "_slope", "_curvature"))}
