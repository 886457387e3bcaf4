"""The scalar primitives. One record holds each one's type, constant folding, derivative and LLVM code.

All are pure and total: none traps, whatever its operands. Operands have one type, except `select`'s condition.
Float arithmetic is never contracted or reordered, apart from `sum` and `scale`, so a value that is computed again
in the reverse pass has the same bits, and takes the same branch. A large loop that threads share adds up its totals
chunk by chunk.

A slope keeps its relative accuracy in the tails, and so does its own derivative. Where differentiating it would
cancel or underflow, `with_slopes` gives that derivative another formula.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._ir.operations import Kind
from tangential._ir.primitive import Partial, Primitive, Slope, Term
from tangential._ir.special_functions import SPECIAL_FUNCTIONS, TWO_OVER_ROOT_PI

__all__ = ["LINEAR", "PRIMITIVES", "Primitive", "Term"]


def _intrinsic(name: str, arity: int = 1) -> str:
    arguments = ", ".join(f"{{type}} {{{position}}}" for position in range(arity))
    return f"call {{type}} @llvm.{name}.{{suffix}}({arguments})"


def _binary(instruction: str) -> str:
    return instruction + " {type} {0}, {1}"


def _function(name: str, fold: Callable[..., Any], *partials: Partial) -> Primitive:
    return Primitive(fold, partials, external=name, cost=20)


def _on_integers(fold: Callable[..., Any] | None, code: str, **options: Any) -> Primitive:
    return Primitive(fold, Slope.ZERO, integers=code, **options)


def _wrapping(function: Callable[[int, int], int], instruction: str) -> Primitive:
    return _on_integers(lambda a, b: (function(a, b) + 2**63) % 2**64 - 2**63, _binary(instruction))


def _overflows(function: Callable[[int, int], int], intrinsic: str) -> Primitive:
    code = (
        f"%pair{{t}} = call {{{{i64, i1}}}} @llvm.{intrinsic}.with.overflow.i64(i64 {{0}}, i64 {{1}})\n"
        "extractvalue {{i64, i1}} %pair{t}, 1"
    )
    return _on_integers(lambda a, b: not -(2**63) <= function(a, b) < 2**63, code, predicate=True)


def _comparison(fold: Callable[..., Any], floats: str, integers: str, commutative: bool = False) -> Primitive:
    codes = _binary(f"fcmp {floats}"), _binary(f"icmp {integers}")
    return Primitive(fold, Slope.ZERO, *codes, predicate=True, commutative=commutative)


def _extreme(fold: Callable[..., Any], name: str, intrinsic: str) -> Primitive:
    def share(result: Term, a: Term, b: Term) -> Term:
        return a.like(0.5).where(a.apply("equal", b), a.like(1.0).where(a.apply("equal", result), 0.0))

    partials = share, lambda *terms: 1.0 - share(*terms)
    floats = f"call nsz {{type}} @llvm.{name}.{{suffix}}({{type}} {{0}}, {{type}} {{1}})"
    return Primitive(fold, partials, floats, f"call i64 @llvm.{intrinsic}.i64(i64 {{0}}, i64 {{1}})", cost=2)


def _given_partials(count: int) -> list[Partial]:
    def following(position: int) -> Partial:
        return lambda _, *operands: operands[position + 1]

    return [following(position) if position % 2 else Slope.ZERO for position in range(count)]


def _direction(length: Term, x: Term, y: Term) -> Term:
    """The slope of `hypot` in `x`."""
    along, across = (x.like(0.0).where(length.apply("less_equal", 0.0), side / length) for side in (x, y))
    turning = across.apply("scale", 1.0 / length)
    return along.with_slopes(x, across * turning, y, -along * turning)


def _over_squares(numerator: Term, x: Term, y: Term) -> Term:
    length = x.apply("hypot", y)
    return numerator / length / length


def _tanh_slope(result: Term, x: Term) -> Term:
    # With `absolute`, higher derivatives would be wrong at 0.
    small = (x.where(x.apply("less", 0.0), -x) * 2.0).apply("exp")
    slope = small * 4.0 / ((small + 1.0) * (small + 1.0))
    return slope.with_slopes(x, result * slope * -2.0)


def _inverse_slope(slope: Term, x: Term, factor: float, power: int) -> Term:
    """The slope of an inverse trigonometric or hyperbolic function, whose own is `factor * x * slope**power`."""
    curvature = x.apply("scale", slope) * slope * factor
    return slope.with_slopes(x, curvature * slope if power == 3 else curvature)


def _circular_slope(x: Term, sign: float) -> Term:
    return _inverse_slope(sign / ((1.0 - x) * (x + 1.0)).apply("sqrt"), x, 1.0, 3)


def _acosh_slope(_: Term, x: Term) -> Term:
    return _inverse_slope(1.0 / ((x - 1.0).apply("sqrt") * (x + 1.0).apply("sqrt")), x, -1.0, 3)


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
_PRODUCT = (lambda _, a, b: b), (lambda _, a, b: a)

PRIMITIVES: dict[str, Primitive] = {
    # On ints these four must not overflow: the frontend checks first, or uses the wrapping forms.
    "add": Primitive(operator.add, Slope.LINEAR, _binary("fadd"), _binary("add nsw"), commutative=True),
    "subtract": Primitive(operator.sub, Slope.LINEAR, _binary("fsub"), _binary("sub nsw")),
    "negate": Primitive(operator.neg, Slope.LINEAR, "fneg {type} {0}", "sub nsw i64 0, {0}"),
    "multiply": Primitive(operator.mul, _PRODUCT, _binary("fmul"), _binary("mul nsw"), commutative=True),
    "divide": Primitive(
        np.divide, (lambda q, a, b: 1.0 / b, lambda q, a, b: -(q * (1.0 / b))), _binary("fdiv"), cost=4
    ),
    # An addition that may be reordered, as in a reduction.
    "sum": Primitive(operator.add, Slope.LINEAR, _binary("fadd reassoc nsz contract"), commutative=True),
    # The product in a derivative: zero if either factor is zero, even if the other is infinite or NaN.
    "scale": Primitive(lambda a, b: a * b if a and b else 0.0, _PRODUCT, _SCALE, commutative=True),
    # `scale` without that guard, for a caller that runs again with `scale` if the derivative holds a NaN.
    "quick_scale": Primitive(operator.mul, _PRODUCT, _binary("fmul nsz contract"), commutative=True),
    "select": Primitive(None, Slope.LINEAR, _SELECT, _SELECT),
    # To the result's type. A float becomes an int by truncation, saturating, and anything a bool by `!= 0`.
    "convert": Primitive(None, Slope.LINEAR),
    # The operand, with a zero derivative at every level.
    "detach": Primitive(lambda a: a, Slope.ZERO),
    # Likewise, but a choice that is made by it is still watched, as one by the operand would be.
    "watched": Primitive(lambda a: a, Slope.ZERO),
    # The value of the first operand, with the derivative of the second at every level.
    "surrogate": Primitive(None, (Slope.ZERO, lambda *_: 1.0)),
    # (value, x, slope, y, slope, ...): the value, with those slopes at every level. It is gone after differentiation.
    "with_slopes": Primitive(None, _given_partials),
    # The operand: a coefficient that is not finite where a derivative can only be had as a limit.
    "degenerate": Primitive(lambda a: a, (lambda *_: 1.0,)),
    # Whether the operand has a tangent at any level. It is a constant after differentiation.
    "varies": Primitive(lambda _: False, Slope.ZERO, predicate=True),
    "less": _comparison(operator.lt, "olt", "slt"),
    "less_equal": _comparison(operator.le, "ole", "sle"),
    "equal": _comparison(operator.eq, "oeq", "eq", commutative=True),
    "not_equal": _comparison(operator.ne, "une", "ne", commutative=True),
    "and": _on_integers(operator.and_, _binary("and"), commutative=True),
    "or": _on_integers(operator.or_, _binary("or"), commutative=True),
    "xor": _on_integers(operator.xor, _binary("xor"), commutative=True),
    "wrapping_add": _wrapping(operator.add, "add"),
    "wrapping_subtract": _wrapping(operator.sub, "sub"),
    "wrapping_multiply": _wrapping(operator.mul, "mul"),
    "add_overflows": _overflows(operator.add, "sadd"),
    "subtract_overflows": _overflows(operator.sub, "ssub"),
    "multiply_overflows": _overflows(operator.mul, "smul"),
    "floor_divide": _on_integers(lambda a, b: a // b if b else 0, _DIVISION + _FLOOR_DIVIDE, cost=8),
    "modulo": _on_integers(lambda a, b: a % b if b else 0, _DIVISION + _MODULO, cost=8),
    "shift_left": _on_integers(_wrapping(lambda a, b: a << b if 0 <= b < 64 else 0, "").fold, _SHIFT_LEFT),
    "shift_right": _on_integers(lambda a, b: a >> (b if 0 <= b < 64 else 63), _SHIFT_RIGHT),
    "maximum": _extreme(np.maximum, "maximum", "smax"),
    "minimum": _extreme(np.minimum, "minimum", "smin"),
    "absolute": Primitive(abs, (lambda _, x: x.sign(),), _intrinsic("fabs")),
    "copysign": Primitive(np.copysign, (lambda r, x, _: x.sign() * r.sign(), Slope.ZERO), _intrinsic("copysign", 2)),
    "floor": Primitive(np.floor, Slope.ZERO, _intrinsic("floor")),
    "ceil": Primitive(np.ceil, Slope.ZERO, _intrinsic("ceil")),
    "trunc": Primitive(np.trunc, Slope.ZERO, _intrinsic("trunc")),
    "rint": Primitive(np.rint, Slope.ZERO, _intrinsic("rint")),
    "sqrt": Primitive(np.sqrt, (lambda r, _: (1.0 / r) * 0.5,), _intrinsic("sqrt"), cost=6),
    "fmod": _function("fmod", np.fmod, lambda *_: 1.0, lambda r, x, y: ((r - x) / y).apply("rint")),
    # `scale` makes x**0 at 0, and 0**y, come out as the finite true values.
    "power": _function(
        "pow",
        np.power,
        lambda _, x, y: y.apply("scale", x.apply("power", y - 1.0)),
        lambda r, x, _: r.apply("scale", x.apply("log")),
    ),
    "hypot": _function("hypot", np.hypot, _direction, lambda r, x, y: _direction(r, y, x)),
    "atan2": _function(
        "atan2", np.arctan2, lambda _, y, x: _over_squares(x, x, y), lambda _, y, x: -_over_squares(y, x, y)
    ),
    "cbrt": _function("cbrt", np.cbrt, lambda r, _: 1.0 / (r * r * 3.0)),
    "exp": _function("exp", np.exp, lambda r, _: r),
    "exp2": _function("exp2", np.exp2, lambda r, _: r * math.log(2.0)),
    "expm1": _function("expm1", np.expm1, lambda _, x: x.apply("exp")),
    "log": _function("log", np.log, lambda _, x: 1.0 / x),
    "log2": _function("log2", np.log2, lambda _, x: 1.0 / math.log(2.0) / x),
    "log10": _function("log10", np.log10, lambda _, x: 1.0 / math.log(10.0) / x),
    "log1p": _function("log1p", np.log1p, lambda _, x: 1.0 / (x + 1.0)),
    "sin": _function("sin", np.sin, lambda _, x: x.apply("cos")),
    "cos": _function("cos", np.cos, lambda _, x: -x.apply("sin")),
    "tan": _function("tan", np.tan, lambda r, _: r * r + 1.0),
    "asin": _function("asin", np.arcsin, lambda _, x: _circular_slope(x, 1.0)),
    "acos": _function("acos", np.arccos, lambda _, x: _circular_slope(x, -1.0)),
    "atan": _function("atan", np.arctan, lambda _, x: _inverse_slope(1.0 / (x * x + 1.0), x, -2.0, 2)),
    "sinh": _function("sinh", np.sinh, lambda _, x: x.apply("cosh")),
    "cosh": _function("cosh", np.cosh, lambda _, x: x.apply("sinh")),
    "tanh": _function("tanh", np.tanh, _tanh_slope),
    "asinh": _function("asinh", np.arcsinh, lambda _, x: _inverse_slope(1.0 / x.apply("hypot", 1.0), x, -1.0, 3)),
    "acosh": _function("acosh", np.arccosh, _acosh_slope),
    "atanh": _function("atanh", np.arctanh, lambda _, x: _inverse_slope(1.0 / ((1.0 - x) * (x + 1.0)), x, 2.0, 2)),
    "erf": _function("erf", math.erf, lambda _, x: (-(x * x)).apply("exp") * TWO_OVER_ROOT_PI),
    "erfc": _function("erfc", math.erfc, lambda _, x: (-(x * x)).apply("exp") * -TWO_OVER_ROOT_PI),
    **SPECIAL_FUNCTIONS,
}

PRIMITIVES = {Kind(name): primitive for name, primitive in PRIMITIVES.items()}
LINEAR = frozenset(name for name, primitive in PRIMITIVES.items() if primitive.partials is Slope.LINEAR)
