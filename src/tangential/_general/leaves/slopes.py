"""The slopes of the elementary ufuncs: the compiler's own formulas, evaluated by NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.state.tape import scaled
from tangential._intrinsics import primitive
from tangential._ir.primitive import Slope, Term
from tangential._ir.scalars import PRIMITIVES

# It takes the result and then the operands. With a real result, the real part of its product with a tangent counts.
Partial = Callable[..., Any]


class _Number(Term):
    def __init__(self, number: Any) -> None:
        self.number = number

    def apply(self, name: str, *others: Any) -> Term:
        operands = [getattr(each, "number", each) for each in others]
        return _Number(scaled(self.number, *operands) if name == "scale" else primitive(name, self.number, *operands))

    def like(self, number: float) -> Term:
        return _Number(np.float64(number))

    def where(self, condition: Any, otherwise: Any) -> Term:
        return _Number(np.where(condition.number, self.number, getattr(otherwise, "number", otherwise)))


def _evaluated(formula: Any) -> Partial | None:
    def partial(*numbers: Any) -> Any:
        slope = formula(*map(_Number, numbers))
        return getattr(slope, "number", slope)

    return None if formula is Slope.ZERO else partial


def _of_primitives(module: Any, names: str) -> dict[Any, Any]:
    """Each name is that of a ufunc, and then that of its primitive if the two differ."""
    pairs = (name.partition("=") for name in names.split())
    found = {getattr(module, name): PRIMITIVES[other or name].partials for name, _, other in pairs}
    return {ufunc: tuple(map(_evaluated, partials)) for ufunc, partials in found.items()}  # type: ignore[arg-type]


def _constant(*slopes: float | None) -> tuple[Partial | None, ...]:
    return tuple(None if slope is None else lambda *_, slope=slope: slope for slope in slopes)


def _share(result: Any, x: Any, y: Any) -> Any:
    return np.where(x == y, 0.5, x == result)


def _direction(length: Any, z: Any) -> Any:
    return np.where(length == 0, 0.0, np.conjugate(z) / length) if z.dtype.kind == "c" else np.sign(z)


# These hold for complex numbers too.
ANALYTIC: dict[Any, tuple[Partial | None, ...]] = {
    **_of_primitives(np, "multiply divide power float_power=power sqrt exp exp2 expm1 log log2 log10 log1p"),
    **_of_primitives(np, "sin cos tan sinh cosh arcsin=asin arccos=acos arctan=atan arctanh=atanh arccosh=acosh"),
    np.add: _constant(1.0, 1.0),
    np.subtract: _constant(1.0, -1.0),
    np.negative: _constant(-1.0),
    np.positive: _constant(1.0),
    np.square: (lambda _, x: 2.0 * x,),
    np.reciprocal: (lambda result, _: -result * result,),
    np.absolute: (_direction,),
    np.rint: (None,),
}
REAL: dict[Any, tuple[Partial | None, ...]] = {
    **ANALYTIC,
    **_of_primitives(np, "tanh arcsinh=asinh arctan2=atan2 hypot cbrt copysign fmod fabs=absolute"),
    **dict.fromkeys((np.floor, np.ceil, np.trunc, np.sign, np.spacing), (None,)),
    **dict.fromkeys((np.maximum, np.minimum, np.fmax, np.fmin), (_share, lambda result, x, y: _share(result, y, x))),
    **dict.fromkeys((np.deg2rad, np.radians), _constant(math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), _constant(180 / math.pi)),
    np.conjugate: _constant(1.0),
    np.floor_divide: (None, None),
    np.nextafter: _constant(1.0, None),
    np.heaviside: (None, lambda _, x, __: 1.0 * (x == 0)),
    np.remainder: (lambda *_: 1.0, lambda result, x, y: np.rint((result - x) / y)),
    np.ldexp: (lambda _, x, exponent: np.ldexp(1.0, exponent), None),
    np.logaddexp: (lambda result, x, _: np.exp(x - result), lambda result, _, y: np.exp(y - result)),
    np.logaddexp2: (lambda result, x, _: np.exp2(x - result), lambda result, _, y: np.exp2(y - result)),
}
# The commonest once more, for floats, from the result and the operand. One that raises is left to the formula above.
OF_FLOATS: dict[Any, Callable[[float, float], float]] = {
    np.exp: lambda result, _: result,
    np.log: lambda _, x: 1 / x,
    np.log10: lambda _, x: 1 / (x * math.log(10)),
    np.sqrt: lambda result, _: 0.5 / result,
    np.sin: lambda _, x: math.cos(x),
    np.cos: lambda _, x: -math.sin(x),
    np.tan: lambda result, _: 1 + result * result,
    np.arctan: lambda _, x: 1 / (1 + x * x),
    np.tanh: lambda _, x: math.cosh(x) ** -2,
    np.radians: lambda *_: math.pi / 180,
}
# They stand for `math`'s, which have no ufunc in NumPy.
REAL |= {name: tuple(map(_evaluated, PRIMITIVES[name].partials)) for name in ("erf", "erfc", "gamma", "log_gamma")}  # type: ignore[arg-type]
REAL["remainder"] = REAL[np.remainder]
