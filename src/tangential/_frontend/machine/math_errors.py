"""Where Python's floats and `math` raise, while NumPy's give inf or NaN.

The operands are tested rather than the result wherever they tell, so that the function itself is free to move.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tangential._frontend.machine import failures
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Scalar
from tangential._ir.nodes import FLOAT64, TRUE, Failure, Value
from tangential._ir.scalars import Term

# A test of the result and the operands, and operands with which CPython raises the error that is wanted.
Case = tuple[Callable[..., Term], tuple[Any, ...]]
_LARGEST_LOGARITHM = math.log(sys.float_info.max)
_LARGEST_HYPERBOLIC = 710.4758600739439


def _all(first: Term, *others: Term) -> Term:
    return functools.reduce(lambda found, other: found.apply("and", other), others, first)


def _above(x: Term, bound: float) -> Term:
    return x.like(bound).apply("less", x)


def _is_finite(x: Term) -> Term:
    return x.apply("absolute").apply("less", math.inf)


def _is_infinite(x: Term) -> Term:
    return x.apply("absolute").apply("equal", math.inf)


def _is_pole(x: Term) -> Term:
    return _all(x.apply("less_equal", 0.0), x.apply("floor").apply("equal", x))


def _overflows(result: Term, *operands: Term) -> Term:
    return _all(_is_infinite(result), *map(_is_finite, operands))


def _exceeds(bound: float) -> Case:
    return lambda _, x: _all(_above(x, bound), x.apply("less", math.inf)), (1e4,)


def _divides_by_zero(result: Term, x: Term, y: Term) -> Term:
    return y.apply("equal", 0.0)


def _inverts_zero(result: Term, x: Term, y: Term) -> Term:
    return _all(x.apply("equal", 0.0), y.apply("less", 0.0), _is_finite(y))


def _takes_a_negative_root(result: Term, x: Term, y: Term) -> Term:
    return _all(x.apply("less", 0.0), _is_finite(x), y.apply("floor").apply("less", y))


def _power_overflows(result: Term, x: Term, y: Term) -> Term:
    may_grow = y.apply("less", 0.0).apply("or", _above(y, 1.0))
    return _all(may_grow, _overflows(result, x, y))


def _has_no_remainder(result: Term, x: Term, y: Term) -> Term:
    return _all(_is_infinite(x).apply("or", y.apply("equal", 0.0)), x.apply("equal", x), y.apply("equal", y))


_HYPERBOLIC: Case = (lambda _, x: _all(_above(x.apply("absolute"), _LARGEST_HYPERBOLIC), _is_finite(x)), (1e4,))
_CASES: dict[Callable[..., Any], list[Case]] = {
    **{each: [(_divides_by_zero, (1.0, 0.0))] for each in (operator.truediv, operator.floordiv, operator.mod)},
    operator.pow: [(_inverts_zero, (0.0, -1.0)), (_power_overflows, (1e300, 2.0))],
    math.pow: [(_inverts_zero, (0.0, -1.0)), (_takes_a_negative_root, (-1.0, 0.5)), (_power_overflows, (1e300, 2.0))],
    math.fmod: [(_has_no_remainder, (1.0, 0.0))],
    math.sqrt: [(lambda _, x: x.apply("less", 0.0), (-1.0,))],
    **{each: [(lambda _, x: x.apply("less_equal", 0.0), (-1.0,))] for each in (math.log, math.log2, math.log10)},
    math.log1p: [(lambda _, x: x.apply("less_equal", -1.0), (-2.0,))],
    **{each: [(lambda _, x: _above(x.apply("absolute"), 1.0), (2.0,))] for each in (math.asin, math.acos)},
    math.acosh: [(lambda _, x: x.apply("less", 1.0), (0.0,))],
    math.atanh: [(lambda _, x: x.like(1.0).apply("less_equal", x.apply("absolute")), (2.0,))],
    **{each: [(lambda _, x: _is_infinite(x), (math.inf,))] for each in (math.sin, math.cos, math.tan)},
    **{each: [_exceeds(_LARGEST_LOGARITHM)] for each in (math.exp, math.expm1)},
    math.exp2: [_exceeds(math.nextafter(1024.0, 0.0))],
    **{each: [_HYPERBOLIC] for each in (math.sinh, math.cosh)},
    math.gamma: [(lambda _, x: _is_pole(x), (0.0,)), (_overflows, (1e4,))],
    math.lgamma: [(lambda _, x: _all(_is_pole(x), _is_finite(x)), (0.0,)), (_overflows, (1e308,))],
}
OPERATORS: dict[str, Any] = {"divide": operator.truediv, "floor_divide": operator.floordiv}
OPERATORS |= {"remainder": operator.mod, "power": operator.pow}


@functools.lru_cache(maxsize=None, typed=True)
def _failure(function: Callable[..., Any], *example: Any) -> Failure:
    """In the words of this version of Python, less the operand that some versions quote."""
    try:
        function(*example)
    except (ArithmeticError, ValueError) as error:
        return Failure(type(error), str(error).partition(", got")[0], can_wait=True)
    raise AssertionError(f"{function} takes {example}")


def division_by_zero(name: str) -> Failure:
    """Of two ints, by the name of the ufunc."""
    return _failure(OPERATORS[name], 1, 0)


def _raises(trace: Trace) -> bool:
    return not (trace.in_numpy or trace.here.in_numba or trace.here.unchecked)


def _terms(trace: Trace, values: Sequence[Value]) -> list[Term]:
    """An error that is caught is a guard like any other."""
    builder, marker = trace.builder, "watched" if trace.here.handlers else "detach"
    return [Term(builder, builder.convert(builder.scalar(marker, value), FLOAT64)) for value in values]


def _unless(trace: Trace, fails: Term, when: Value) -> Value:
    return trace.builder.invert(trace.builder.scalar("and", when, fails.value))


def check(trace: Trace, function: Callable[..., Any], result: Value, *operands: Value, when: Value = TRUE) -> None:
    """Raise what the function does for these real operands."""
    if function not in _CASES or not _raises(trace):
        return
    terms = _terms(trace, (result, *operands))
    for fails, example in _CASES[function]:
        failures.require(trace, _unless(trace, fails(*terms), when), _failure(function, *example))
    if function is operator.pow:
        message = "a negative number to a fractional power is complex, which compiled code cannot tell"
        fix = "make the base complex, or test its sign first"
        refusal = trace.error("complex-power", message, fix)
        failures.refuse_unless(trace, _unless(trace, _takes_a_negative_root(*terms), when), refusal)


def check_complex(trace: Trace, name: str, result: Scalar, *operands: Scalar, when: Value = TRUE) -> None:
    """For an operator with a complex operand, by the name of its ufunc."""
    if name not in ("divide", "power", "absolute") or not _raises(trace):
        return
    first, last = (_terms(trace, operand.parts) for operand in (operands[0], operands[-1]))

    def is_zero(parts: list[Term]) -> Term:
        return _all(*(part.apply("equal", 0.0) for part in parts))

    def require(fails: Term, function: Callable[..., Any], *example: Any) -> None:
        failures.require(trace, _unless(trace, fails, when), _failure(function, *example))

    if name == "divide":
        return require(is_zero(last), operator.truediv, 1j, 0j)
    if name == "power":
        negative = last[0].apply("less", 0.0).apply("or", last[-1].apply("not_equal", 0.0) if last[1:] else False)
        require(_all(is_zero(first), negative), operator.pow, 0j, -1.0)
    for part in _terms(trace, result.parts):
        example = (operator.pow, 1e300j, 2.5) if name == "power" else (abs, 1.5e308 + 1.5e308j)
        require(_overflows(part, *first, *last), *example)
