"""The scalar primitives. One record holds each one's type, constant folding, derivative and LLVM code.

All are pure and total: none traps, whatever its operands. Operands have one type, except `select`'s condition.
Float arithmetic is never contracted or reordered, apart from `sum` and `scale`, so a value that is computed again
in the reverse pass has the same bits, and takes the same branch. A large loop that threads share adds up its totals
chunk by chunk.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tangential._ir.nodes import Value, constant

if TYPE_CHECKING:
    from tangential._ir.builder import Builder


# fmt: off
_VECTOR_FUNCTIONS = frozenset({
    "exp", "log", "tanh", "pow", "expm1", "log1p", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh",
})
# fmt: on


class Term:
    """A float value with operators, so that a partial derivative reads as a formula."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def _lift(self, other: Term | float) -> Value:
        return other.value if isinstance(other, Term) else constant(other, self.value.type)

    def apply(self, name: str, *others: Term | float) -> Term:
        return Term(self.builder, self.builder.scalar(name, self.value, *map(self._lift, others)))

    def like(self, number: float) -> Term:
        return Term(self.builder, self._lift(number))

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return Term(self.builder, self.builder.select(condition.value, self.value, self._lift(otherwise)))

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.apply("negate")


@dataclass(frozen=True)
class Primitive:
    """`partials(result, *operands)` gives a coefficient for each operand, or None where there is no dependence.

    A primitive without `partials` has a zero derivative, unless it is in `LINEAR`. `floats` and `integers` are LLVM
    code for operands {0}, {1}, ... of type {type}, with {suffix} as f64 or f32, one instruction a line; the last line
    is the result, and {t} makes a temporary's name unique. Bools use `integers`. `external` names a function of the
    operands' type instead: inlined vector math if there is one, else the C library's, else `scipy.special`'s.
    """

    fold: Callable[..., Any] | None
    partials: Callable[..., Sequence[Term | float | None]] | None = None
    floats: str = ""
    integers: str = ""
    external: str = ""
    predicate: bool = False
    commutative: bool = False
    cost: int = 1  # roughly, in additions

    @property
    def vectorizes(self) -> bool:
        """Whether it is a costly function that the backend can compute for many operands at once."""
        return self.external in _VECTOR_FUNCTIONS


def _intrinsic(name: str, arity: int = 1) -> str:
    arguments = ", ".join(f"{{type}} {{{position}}}" for position in range(arity))
    return f"call {{type}} @llvm.{name}.{{suffix}}({arguments})"


def _binary(instruction: str) -> str:
    return instruction + " {type} {0}, {1}"


def _function(name: str, fold: Callable[..., Any] | None, partials: Callable[..., Any] | None) -> Primitive:
    return Primitive(fold, partials, external=name, cost=20)


def _wrapping(function: Callable[[int, int], int], instruction: str) -> Primitive:
    return Primitive(lambda a, b: (function(a, b) + 2**63) % 2**64 - 2**63, integers=_binary(instruction))


def _overflows(function: Callable[[int, int], int], intrinsic: str) -> Primitive:
    code = (
        f"%pair{{t}} = call {{{{i64, i1}}}} @llvm.{intrinsic}.with.overflow.i64(i64 {{0}}, i64 {{1}})\n"
        "extractvalue {{i64, i1}} %pair{t}, 1"
    )
    return Primitive(lambda a, b: not -(2**63) <= function(a, b) < 2**63, integers=code, predicate=True)


def _comparison(fold: Callable[..., Any], floats: str, integers: str, commutative: bool = False) -> Primitive:
    return Primitive(
        fold, None, _binary(f"fcmp {floats}"), _binary(f"icmp {integers}"), predicate=True, commutative=commutative
    )


def _extreme(fold: Callable[..., Any], name: str, intrinsic: str) -> Primitive:
    def partials(result: Term, a: Term, b: Term) -> tuple[Term, Term]:
        share = a.like(0.5).where(a.apply("equal", b), a.like(1.0).where(a.apply("equal", result), 0.0))
        return share, 1.0 - share

    floats = f"call nsz {{type}} @llvm.{name}.{{suffix}}({{type}} {{0}}, {{type}} {{1}})"
    return Primitive(fold, partials, floats, f"call i64 @llvm.{intrinsic}.i64(i64 {{0}}, i64 {{1}})", cost=2)


def _sign(x: Term) -> Term:
    return x.like(1.0).where(x.like(0.0).apply("less", x), x.like(-1.0).where(x.apply("less", 0.0), x * 0.0))


def _power_partials(result: Term, x: Term, y: Term) -> tuple[Term, Term]:
    # `scale` makes x**0 at 0, and 0**y, come out as the finite true values.
    return y.apply("scale", x.apply("power", y - 1.0)), result.apply("scale", x.apply("log"))


def _hypot_partials(result: Term, x: Term, y: Term) -> tuple[Term, Term]:
    return x.apply("scale", 1.0 / result), y.apply("scale", 1.0 / result)


def _atan2_partials(_: Term, y: Term, x: Term) -> tuple[Term, Term]:
    length = x.apply("hypot", y)
    return x / length / length, -y / length / length


# The divisor is replaced where the instruction would trap. The frontend checks for zero first.
_DIVISION = """%zero{t} = icmp eq i64 {1}, 0
%minus{t} = icmp eq i64 {1}, -1
%traps{t} = or i1 %zero{t}, %minus{t}
%divisor{t} = select i1 %traps{t}, i64 1, i64 {1}
%remainder{t} = srem i64 {0}, %divisor{t}
%signs{t} = xor i64 %remainder{t}, %divisor{t}
%opposed{t} = icmp slt i64 %signs{t}, 0
%inexact{t} = icmp ne i64 %remainder{t}, 0
%adjust{t} = and i1 %opposed{t}, %inexact{t}
"""
_FLOOR_DIVIDE = """%quotient{t} = sdiv i64 {0}, %divisor{t}
%step{t} = zext i1 %adjust{t} to i64
%floor{t} = sub i64 %quotient{t}, %step{t}
%special{t} = mul i64 {0}, {1}
select i1 %traps{t}, i64 %special{t}, i64 %floor{t}"""
_MODULO = """%step{t} = select i1 %adjust{t}, i64 %divisor{t}, i64 0
add i64 %remainder{t}, %step{t}"""
_SHIFT_LEFT = """%within{t} = icmp ult i64 {1}, 64
%shifted{t} = shl i64 {0}, {1}
select i1 %within{t}, i64 %shifted{t}, i64 0"""
_SHIFT_RIGHT = """%count{t} = call i64 @llvm.umin.i64(i64 {1}, i64 63)
ashr i64 {0}, %count{t}"""
_SCALE = """%product{t} = fmul {type} {0}, {1}
%left{t} = fcmp oeq {type} {0}, 0.0
%right{t} = fcmp oeq {type} {1}, 0.0
%either{t} = or i1 %left{t}, %right{t}
select i1 %either{t}, {type} 0.0, {type} %product{t}"""
_SELECT = "select i1 {0}, {type} {1}, {type} {2}"
_TWO_OVER_ROOT_PI = 2.0 / math.sqrt(math.pi)

PRIMITIVES: dict[str, Primitive] = {
    # On ints these four must not overflow: the frontend checks first, or uses the wrapping forms.
    "add": Primitive(operator.add, None, _binary("fadd"), _binary("add nsw"), commutative=True),
    "subtract": Primitive(operator.sub, None, _binary("fsub"), _binary("sub nsw")),
    "negate": Primitive(operator.neg, None, "fneg {type} {0}", "sub nsw i64 0, {0}"),
    "multiply": Primitive(operator.mul, lambda _, a, b: (b, a), _binary("fmul"), _binary("mul nsw"), commutative=True),
    "divide": Primitive(np.divide, lambda q, _, b: (1.0 / b, -(q * (1.0 / b))), _binary("fdiv"), cost=4),
    # An addition that may be reordered, as in a reduction.
    "sum": Primitive(operator.add, None, _binary("fadd reassoc nsz contract"), commutative=True),
    # The product in a derivative: zero if either factor is zero, even if the other is infinite or NaN.
    "scale": Primitive(lambda a, b: a * b if a and b else 0.0, lambda _, a, b: (b, a), _SCALE, commutative=True),
    # `scale` without that guard, for a caller that runs again with `scale` if the derivative holds a NaN.
    "quick_scale": Primitive(operator.mul, lambda _, a, b: (b, a), _binary("fmul nsz contract"), commutative=True),
    "select": Primitive(None, None, _SELECT, _SELECT),
    # To the result's type. A float becomes an int by truncation, saturating, and anything a bool by `!= 0`.
    "convert": Primitive(None),
    # The operand, with a zero derivative at every level.
    "detach": Primitive(lambda a: a),
    # The value of the first operand, with the derivative of the second at every level.
    "surrogate": Primitive(None),
    "less": _comparison(operator.lt, "olt", "slt"),
    "less_equal": _comparison(operator.le, "ole", "sle"),
    "equal": _comparison(operator.eq, "oeq", "eq", commutative=True),
    "not_equal": _comparison(operator.ne, "une", "ne", commutative=True),
    "and": Primitive(operator.and_, integers=_binary("and"), commutative=True),
    "or": Primitive(operator.or_, integers=_binary("or"), commutative=True),
    "xor": Primitive(operator.xor, integers=_binary("xor"), commutative=True),
    "wrapping_add": _wrapping(operator.add, "add"),
    "wrapping_subtract": _wrapping(operator.sub, "sub"),
    "wrapping_multiply": _wrapping(operator.mul, "mul"),
    "add_overflows": _overflows(operator.add, "sadd"),
    "subtract_overflows": _overflows(operator.sub, "ssub"),
    "multiply_overflows": _overflows(operator.mul, "smul"),
    "floor_divide": Primitive(lambda a, b: a // b if b else 0, integers=_DIVISION + _FLOOR_DIVIDE, cost=8),
    "modulo": Primitive(lambda a, b: a % b if b else 0, integers=_DIVISION + _MODULO, cost=8),
    "shift_left": Primitive(_wrapping(lambda a, b: a << b if 0 <= b < 64 else 0, "").fold, integers=_SHIFT_LEFT),
    "shift_right": Primitive(lambda a, b: a >> (b if 0 <= b < 64 else 63), integers=_SHIFT_RIGHT),
    "maximum": _extreme(np.maximum, "maximum", "smax"),
    "minimum": _extreme(np.minimum, "minimum", "smin"),
    "absolute": Primitive(abs, lambda _, x: (_sign(x),), _intrinsic("fabs")),
    "copysign": Primitive(np.copysign, lambda r, x, _: (_sign(x) * _sign(r), None), _intrinsic("copysign", 2)),
    "floor": Primitive(np.floor, None, _intrinsic("floor")),
    "ceil": Primitive(np.ceil, None, _intrinsic("ceil")),
    "trunc": Primitive(np.trunc, None, _intrinsic("trunc")),
    "rint": Primitive(np.rint, None, _intrinsic("roundeven")),
    "sqrt": Primitive(np.sqrt, lambda r, _: (0.5 / r,), _intrinsic("sqrt"), cost=6),
    "fmod": _function("fmod", np.fmod, lambda r, x, y: (1.0, ((r - x) / y).apply("rint"))),
    "power": _function("pow", np.power, _power_partials),
    "hypot": _function("hypot", np.hypot, _hypot_partials),
    "atan2": _function("atan2", np.arctan2, _atan2_partials),
    "cbrt": _function("cbrt", np.cbrt, lambda r, _: (1.0 / (r * r * 3.0),)),
    "exp": _function("exp", np.exp, lambda r, _: (r,)),
    "exp2": _function("exp2", np.exp2, lambda r, _: (r * math.log(2.0),)),
    "expm1": _function("expm1", np.expm1, lambda _, x: (x.apply("exp"),)),
    "log": _function("log", np.log, lambda _, x: (1.0 / x,)),
    "log2": _function("log2", np.log2, lambda _, x: (1.0 / math.log(2.0) / x,)),
    "log10": _function("log10", np.log10, lambda _, x: (1.0 / math.log(10.0) / x,)),
    "log1p": _function("log1p", np.log1p, lambda _, x: (1.0 / (x + 1.0),)),
    "sin": _function("sin", np.sin, lambda _, x: (x.apply("cos"),)),
    "cos": _function("cos", np.cos, lambda _, x: (-x.apply("sin"),)),
    "tan": _function("tan", np.tan, lambda r, _: (r * r + 1.0,)),
    "asin": _function("asin", np.arcsin, lambda _, x: (1.0 / ((1.0 - x) * (x + 1.0)).apply("sqrt"),)),
    "acos": _function("acos", np.arccos, lambda _, x: (-1.0 / ((1.0 - x) * (x + 1.0)).apply("sqrt"),)),
    "atan": _function("atan", np.arctan, lambda _, x: (1.0 / (x * x + 1.0),)),
    "sinh": _function("sinh", np.sinh, lambda _, x: (x.apply("cosh"),)),
    "cosh": _function("cosh", np.cosh, lambda _, x: (x.apply("sinh"),)),
    "tanh": _function("tanh", np.tanh, lambda r, _: ((1.0 - r) * (r + 1.0),)),
    "asinh": _function("asinh", np.arcsinh, lambda _, x: (1.0 / x.apply("hypot", 1.0),)),
    "acosh": _function("acosh", np.arccosh, lambda _, x: (1.0 / ((x - 1.0) * (x + 1.0)).apply("sqrt"),)),
    "atanh": _function("atanh", np.arctanh, lambda _, x: (1.0 / ((1.0 - x) * (x + 1.0)),)),
    "erf": _function("erf", math.erf, lambda _, x: ((-(x * x)).apply("exp") * _TWO_OVER_ROOT_PI,)),
    "erfc": _function("erfc", math.erfc, lambda _, x: ((-(x * x)).apply("exp") * -_TWO_OVER_ROOT_PI,)),
    "gamma": _function("gamma", None, lambda r, x: (r * x.apply("digamma"),)),
    "log_gamma": _function("gammaln", None, lambda _, x: (x.apply("digamma"),)),
    "digamma": _function("psi", None, lambda _, x: (x.like(2.0).apply("zeta", x),)),
    # Hurwitz's zeta(s, x), for the polygamma functions. Its order s is always a constant.
    "zeta": _function("zeta", None, lambda _, s, x: (None, -s * (s + 1.0).apply("zeta", x))),
}


def _special(name: str, partials: Callable[..., Any] | None) -> None:
    PRIMITIVES[name] = Primitive(None, partials, external=name, cost=60)


def _bessel(name: str, below: float, above: float, itself: Callable[[Term], Term] | None = None) -> None:
    """The slope comes from the orders either side. The library refuses an order that varies."""

    def partials(result: Term, order: Term, x: Term) -> tuple[None, Term]:
        slope = (order - 1.0).apply(name, x) * below + (order + 1.0).apply(name, x) * above
        return None, slope + result * itself(x) if itself else slope

    _special(name, partials)


def _beta_slope(a: Term, b: Term) -> Term:
    return a.apply("digamma") - (a + b).apply("digamma")


def _binomial_partials(result: Term, n: Term, k: Term) -> tuple[Term, Term]:
    rest = (n - k + 1.0).apply("digamma")
    return result * ((n + 1.0).apply("digamma") - rest), result * (rest - (k + 1.0).apply("digamma"))


_bessel("jv", 0.5, -0.5)
_bessel("yv", 0.5, -0.5)
_bessel("iv", 0.5, 0.5)
_bessel("kv", -0.5, -0.5)
_bessel("ive", 0.5, 0.5, lambda x: -_sign(x))
_bessel("kve", -0.5, -0.5, lambda x: x.like(1.0))
_special("j0", lambda _, x: (-x.apply("j1"),))
_special("j1", lambda _, x: ((x.apply("j0") - x.like(2.0).apply("jv", x)) * 0.5,))
_special("y0", lambda _, x: (-x.apply("y1"),))
_special("y1", lambda r, x: (x.apply("y0") - r / x,))
_special("i0", lambda _, x: (x.apply("i1"),))
_special("i1", lambda _, x: ((x.apply("i0") + x.like(2.0).apply("iv", x)) * 0.5,))
_special("i0e", lambda r, x: (x.apply("i1e") - _sign(x) * r,))
_special("i1e", lambda r, x: ((x.apply("i0e") + x.like(2.0).apply("ive", x)) * 0.5 - _sign(x) * r,))
_special("k0", lambda _, x: (-x.apply("k1"),))
_special("k1", lambda r, x: (-x.apply("k0") - r / x,))
_special("k0e", lambda r, x: (r - x.apply("k1e"),))
_special("k1e", lambda r, x: (r - x.apply("k0e") - r / x,))
_special("erfcx", lambda r, x: (x * r * 2.0 - _TWO_OVER_ROOT_PI,))
_special("erfi", lambda _, x: ((x * x).apply("exp") * _TWO_OVER_ROOT_PI,))
_special("erfinv", lambda r, _: ((r * r).apply("exp") / _TWO_OVER_ROOT_PI,))
_special("erfcinv", lambda r, _: ((r * r).apply("exp") / -_TWO_OVER_ROOT_PI,))
_special("dawsn", lambda r, x: (1.0 - x * r * 2.0,))
_special("ndtri", lambda r, _: ((r * r * 0.5).apply("exp") * math.sqrt(2.0 * math.pi),))
_special("log_ndtr", lambda _, x: (math.sqrt(2.0 / math.pi) / (x * -math.sqrt(0.5)).apply("erfcx"),))
_special("exp1", lambda _, x: (-(-x).apply("exp") / x,))
_special("expi", lambda _, x: (x.apply("exp") / x,))
_special("gammasgn", None)
_special("beta", lambda r, a, b: (r * _beta_slope(a, b), r * _beta_slope(b, a)))
_special("betaln", lambda _, a, b: (_beta_slope(a, b), _beta_slope(b, a)))
_special("binom", _binomial_partials)
# These give values only. The library takes their derivatives from series, which cover the shape parameters too.
_special("gammainc", None)
_special("gammaincc", None)
_special("betainc", None)

# The tangent of one of these is the same operation on the operands' tangents.
LINEAR = frozenset({"add", "subtract", "negate", "sum", "select", "convert"})
