"""Arithmetic on one number, with NumPy's types and with Python's."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from tangential._findings import TOO_WIDE
from tangential._frontend.machine import failures, math_errors
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import (
    BOOLEAN,
    DOUBLE,
    ELEMENT_TYPES,
    INTEGER,
    NUMBER_KINDS,
    as_scalar,
    settled,
)
from tangential._frontend.values.stand_ins import Mixture, Scalar
from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, FALSE, INT, LARGEST_INT, ONE, TRUE, ZERO, Value, constant
from tangential._ir.scalars import Term

_RENAMED = {"negative": "negate", "fabs": "absolute", "arctan2": "atan2"}
_RENAMED |= {f"arc{name}{h}": f"a{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")}
_SAME = "add subtract multiply divide sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot"
_SAME += " absolute copysign floor ceil trunc rint fmod maximum minimum"
FLOAT_PRIMITIVES = {name: name for name in _SAME.split()} | _RENAMED
COMPARISONS = {name: (name, False) for name in ("less", "less_equal", "equal", "not_equal")}
COMPARISONS |= {"greater": ("less", True), "greater_equal": ("less_equal", True)}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor"}
_ON_BOOLS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"} | _BITWISE
_ON_INTEGERS = {"floor_divide": "floor_divide", "remainder": "modulo", "maximum": "maximum", "minimum": "minimum"}
_ON_INTEGERS |= {"left_shift": "shift_left", "right_shift": "shift_right"} | _BITWISE
_OTHERS = {"positive", "power", "square", "floor_divide", "remainder", "invert", "logical_not"}
BUILT_IN = frozenset({*FLOAT_PRIMITIVES, *COMPARISONS, *_LOGICAL, *_ON_INTEGERS, *_OTHERS})
_LONGEST_PRODUCT = 16
_LOWEST_EXPONENT = -1100  # a bound below this says only that little is known
_NOT_AN_INT = "cannot convert float to integer"


def lift(trace: Trace, number: Any) -> Scalar:
    try:
        return as_scalar(number)
    except OverflowError:
        with failures.at_our_limit(trace, OverflowError):
            failures.fail(trace, OverflowError, TOO_WIDE)


def cast(trace: Trace, number: Any, dtype: np.dtype, weak: bool = False) -> Scalar:
    if type(number) is int and dtype.kind in "fc":
        number = float(number)
    scalar = number if type(number) is Scalar else lift(trace, number)
    if scalar.dtype == dtype:
        is_same = scalar.weak == weak and not scalar.mixture
        return scalar if is_same else Scalar(scalar.value, dtype, weak, scalar.imaginary)
    builder, type_ = trace.builder, ELEMENT_TYPES[dtype]
    if dtype.kind == "b":
        return Scalar(is_nonzero(builder, scalar), dtype, weak)
    value = builder.convert(scalar.value, type_)
    if scalar.dtype == np.uint64 and type_.is_float:
        value = (Term(builder, value) + 2.0**64).where(_is_huge(builder, scalar), Term(builder, value)).value
    if dtype.kind == "c":
        return Scalar(value, dtype, weak, builder.convert(scalar.imaginary or constant(0, type_), type_))
    return Scalar(_wrap(builder, value, dtype), dtype, weak)


def tagged(trace: Trace, scalar: Scalar, codes: Any, tag: Value) -> Any:
    """The scalar, with one of the classes that have these codes."""
    codes = tuple(sorted(set(codes))) if tag.constant is None else (tag.constant,)
    if len(codes) == 1:
        return as_class(trace, scalar, codes[0])
    return Scalar(scalar.value, scalar.dtype, scalar.weak, scalar.imaginary, mixture=Mixture(codes, tag))


def as_class(trace: Trace, scalar: Scalar, code: int) -> Any:
    """A mixed number on the paths where it has the class with this code."""
    dtype, weak = NUMBER_KINDS[code]
    if dtype.kind != "c" and scalar.imaginary is not None:
        scalar = Scalar(scalar.value, np.finfo(scalar.dtype).dtype, scalar.weak)
    if dtype.kind in "biu" and scalar.value.type.is_float:
        scalar = Scalar(trace.builder.scalar("detach", scalar.value), scalar.dtype, scalar.weak)
    if dtype.kind in "iu" and scalar.value.type is INT:
        return settled(Scalar(scalar.value, dtype, weak))
    return settled(cast(trace, scalar, dtype, weak))


def cast_checked(trace: Trace, number: Any, dtype: np.dtype) -> Scalar:
    """As NumPy takes a number into an array of ints: one that does not fit is an error."""
    if dtype == np.uint64 and type(number) is int and 0 <= number < 2**64:
        number = np.uint64(number)
    if dtype.kind in "iu" and lift(trace, number).dtype not in (dtype, BOOLEAN):
        number, limits = to_integer(trace, lift(trace, number)), np.iinfo(dtype)
        low, high = (constant(min(limit, LARGEST_INT), INT) for limit in (limits.min, limits.max))
        for pair in ((low, number.value), (number.value, high)):
            message = f"Python integer {{}} out of bounds for {dtype}"
            failures.check(trace, trace.builder.scalar("less_equal", *pair), OverflowError, message, number.value)
    return cast(trace, number, dtype)


def _is_huge(builder: Builder, scalar: Scalar) -> Term:
    """Whether it is a uint64 from 2**63 up, whose bits are those of a negative int."""
    return Term(builder, builder.scalar("less", scalar.value, ZERO) if scalar.dtype == np.uint64 else FALSE)


def _compare(builder: Builder, name: str, operands: list[Scalar]) -> Value:
    primitive, swapped = COMPARISONS[name]
    operands = operands[::-1] if swapped else operands
    values = (builder.convert(x.value, INT) if x.dtype == BOOLEAN else x.value for x in operands)
    result = builder.scalar(primitive, *values)
    if all(operand.dtype != np.uint64 for operand in operands):
        return result
    huge = [_is_huge(builder, operand).value for operand in operands]
    by_size = builder.scalar(primitive, *(builder.convert(each, INT) for each in huge))
    return builder.select(builder.scalar("xor", *huge), by_size, result)


def _unsigned_operation(trace: Trace, name: str, operands: list[Scalar]) -> Value:
    builder, first, last = trace.builder, operands[0].value, operands[-1].value
    if name in ("maximum", "minimum"):
        return builder.select(_compare(builder, "less" if name == "minimum" else "greater", operands), first, last)
    if name == "right_shift":
        halved = builder.scalar("and", builder.scalar("shift_right", first, ONE), constant(LARGEST_INT, INT))
        shifted = builder.scalar("shift_right", halved, builder.scalar("wrapping_subtract", last, ONE))
        return builder.select(builder.scalar("equal", last, ZERO), first, shifted)
    if name in ("floor_divide", "remainder", "fmod", "power"):
        trace.refuse(f"`{name}` on uint64 is not supported", "use np.int64")
    return first if name == "absolute" else _wrapping_operation(builder, name, *(x.value for x in operands))


def is_nonzero(builder: Builder, scalar: Scalar) -> Value:
    tests = [x if x.type is BOOL else builder.scalar("not_equal", x, constant(0, x.type)) for x in scalar.parts]
    return builder.scalar("or", *tests) if len(tests) == 2 else tests[0]


def _wrap(builder: Builder, value: Value, dtype: np.dtype) -> Value:
    """Every int has 64 bits, whatever its dtype, and holds a number that the dtype can."""
    if value.type is not INT or dtype.itemsize == 8:
        return value
    if dtype.kind == "u":
        return builder.scalar("and", value, constant(np.iinfo(dtype).max, INT))
    spare = constant(64 - 8 * dtype.itemsize, INT)
    return builder.scalar("shift_right", builder.scalar("shift_left", value, spare), spare)


def numpy_element(trace: Trace, name: str, operands: list[Scalar], dtype: np.dtype) -> Scalar:
    """One element of a built-in ufunc. The operands are real, and have been cast."""
    builder, values = trace.builder, [operand.value for operand in operands]
    if name in _LOGICAL or name == "logical_not":
        truths = [is_nonzero(builder, operand) for operand in operands]
        value = builder.scalar(_LOGICAL[name], *truths) if name in _LOGICAL else builder.invert(truths[0])
    elif name in COMPARISONS:
        value = _compare(builder, name, operands)
    elif name == "positive" or (name in ("floor", "ceil", "trunc") and dtype.kind != "f"):
        value = values[0]
    elif dtype.kind == "f":
        value = float_operation(builder, name, *values)
    elif dtype.kind == "b":
        value = builder.scalar(_ON_BOOLS[name], *values) if name in _ON_BOOLS else values[0]
        value = builder.invert(value) if name == "invert" else value
    elif dtype == np.uint64:
        value = _unsigned_operation(trace, name, operands)
    else:
        value = _wrap(builder, _wrapping_operation(builder, name, *values), dtype)
    return Scalar(value, dtype, False)


def float_operation(builder: Builder, name: str, *values: Value) -> Value:
    if name in FLOAT_PRIMITIVES:
        return builder.scalar(FLOAT_PRIMITIVES[name], *values)
    x, y = Term(builder, values[0]), Term(builder, values[-1])
    if name == "square":
        return (x * x).value
    if name == "power":
        return _float_power(x, y).value
    left = x.apply("fmod", y)
    signs = left.apply("less", 0.0).apply("xor", y.apply("less", 0.0))
    adjust = signs.apply("and", left.apply("not_equal", 0.0))
    if name == "remainder":
        return (left + y).where(adjust, left).value
    # Not floor(x / y): 1 // 0.1 is 9.
    quotient = ((x - left) / y).apply("rint")
    return (x / y).apply("floor").where(y.apply("equal", 0.0), (quotient - 1.0).where(adjust, quotient)).value


def _float_power(base: Term, exponent: Term) -> Term:
    number = exponent.value.constant
    if number == 0.5:
        return base.apply("sqrt")
    if number is None or not abs(number) <= _LONGEST_PRODUCT or number != int(number):
        return base.apply("power", exponent)

    def product(factor: Term) -> Term:
        result = base.like(1.0)
        for bit in f"{abs(int(number)):b}":
            result = result * result * factor if bit == "1" else result * result
        return result

    if number >= -1:
        return product(base) if number >= 0 else 1.0 / base
    # The slope of the quotient would go through the square of the product, which overflows far too soon.
    return (1.0 / product(base)).apply("surrogate", product(1.0 / base))


def _wrapping_operation(builder: Builder, name: str, *values: Value) -> Value:
    first, last = values[0], values[-1]
    if name in _ON_INTEGERS:
        return builder.scalar(_ON_INTEGERS[name], *values)
    if name in ("add", "subtract", "multiply", "square"):
        return builder.scalar("wrapping_" + name.replace("square", "multiply"), first, last)
    if name == "invert":
        return builder.scalar("xor", first, constant(-1, INT))
    if name == "power":
        return _wrapping_power(builder, first, last)
    negated = builder.scalar("wrapping_subtract", ZERO, first)
    if name == "fmod":
        magnitude = builder.scalar("modulo", *(_wrapping_operation(builder, "absolute", value) for value in values))
        return builder.select(builder.scalar("less", first, ZERO), builder.scalar("negate", magnitude), magnitude)
    return negated if name == "negative" else builder.scalar("maximum", first, negated)


def _wrapping_power(builder: Builder, base: Value, exponent: Value) -> Value:
    one = constant(1, INT)

    def step(bit: Value, carried: list[Value]) -> list[Value]:
        result, square = carried
        is_set = builder.scalar("equal", builder.scalar("and", builder.scalar("shift_right", exponent, bit), one), one)
        product = builder.scalar("wrapping_multiply", result, square)
        return [builder.select(is_set, product, result), builder.scalar("wrapping_multiply", square, square)]

    if base.constant == -1:  # an alternating sign
        return builder.subtract(one, builder.multiply(builder.scalar("and", exponent, one), constant(2, INT)))
    bits = max(exponent.high, 0).bit_length()
    if bits > 6:
        return builder.repeat(constant(bits, INT), [one, base], step)[0]
    carried = [one, base]
    for bit in range(bits):
        carried = step(constant(bit, INT), carried)
    return carried[0]


def python_operation(trace: Trace, name: str, *numbers: Any) -> Scalar:
    """An operator on Python's own bools, ints and floats."""
    builder = trace.builder
    kinds = {"i" if type(number) is int else lift(trace, number).dtype.kind for number in numbers}
    is_bitwise = name in _BITWISE or name in ("invert", "left_shift", "right_shift")
    if "f" in kinds and is_bitwise:
        failures.fail(trace, TypeError, "unsupported operand type for a bitwise operator: 'float'")
    if kinds == {"b"} and name in _BITWISE:
        return Scalar(builder.scalar(_BITWISE[name], *(lift(trace, x).value for x in numbers)), BOOLEAN, True)
    negative_power = name == "power" and "f" not in kinds and _is_negated(trace, cast(trace, numbers[1], INTEGER).value)
    dtype = DOUBLE if "f" in kinds or name == "divide" or negative_power else INTEGER
    operands = [cast(trace, number, dtype) for number in numbers]
    values = [operand.value for operand in operands]
    if name in COMPARISONS:
        return Scalar(numpy_element(trace, name, operands, BOOLEAN).value, BOOLEAN, True)
    if name in ("divide", "floor_divide", "remainder") and "f" not in kinds:
        divisor = is_nonzero(builder, lift(trace, numbers[1]))
        failures.require(trace, divisor, math_errors.division_by_zero(name))
    if dtype is INTEGER:
        return Scalar(_checked_operation(trace, name, *values), INTEGER, True)
    result = values[0] if name == "positive" else float_operation(builder, name, *values)
    if name in math_errors.OPERATORS and ("f" in kinds or name == "power"):
        math_errors.check(trace, math_errors.OPERATORS[name], result, *values)
    return Scalar(result, DOUBLE, True)


def _is_negated(trace: Trace, value: Value) -> bool:
    """Whether an exponent is meant to be negative, as in `2**-k` or for `k` in `range(-2, n)`."""
    if value.low >= 0 or value.high < 0 or value.low > _LOWEST_EXPONENT:
        return value.low < 0
    if value in trace.inputs.integers:
        if trace.inputs.integers[value][1] < 0:
            return True
        trace.inputs.require_natural(value)
    return value.form is not None and value.form[0] <= 0 and all(factor < 0 for factor in value.form[1].values())


def _require_within_limit(trace: Trace, condition: Value, cls: type = OverflowError, message: str = TOO_WIDE) -> None:
    if condition is not TRUE:
        with failures.at_our_limit(trace, cls):
            failures.check(trace, condition, cls, message)


def _checked_operation(trace: Trace, name: str, *values: Value) -> Value:
    builder, first, last = trace.builder, values[0], values[-1]
    require = functools.partial(_require_within_limit, trace)
    if name == "negative":
        return _checked_operation(trace, "subtract", ZERO, first)
    if name == "absolute":
        return builder.scalar("maximum", first, _checked_operation(trace, "negative", first))
    if name in ("add", "subtract", "multiply"):
        require(builder.invert(builder.scalar(f"{name}_overflows", first, last)))
        return builder.scalar(name, first, last)
    if name == "power":
        if last.constant == 2:
            return _checked_operation(trace, "multiply", first, first)
        message = "an int to a negative power is a float, which compiled code cannot tell: make the base a float"
        require(builder.scalar("less_equal", ZERO, last), ValueError, message)
        if first.constant not in (1, -1):
            base, exponent = (Term(builder, builder.convert(value, ELEMENT_TYPES[DOUBLE])) for value in values)
            require(_float_power(base, exponent).apply("absolute").apply("less", 2.0**63).value)
    if name in ("left_shift", "right_shift"):
        failures.check(trace, builder.scalar("less_equal", ZERO, last), ValueError, "negative shift count")
    if name == "floor_divide" and last.low <= -1 <= last.high:
        by_minus_one = builder.scalar("equal", last, constant(-1, INT))
        require(builder.invert(builder.scalar("and", by_minus_one, builder.scalar("subtract_overflows", ZERO, first))))
    result = first if name == "positive" else _wrapping_operation(builder, name, *values)
    if name == "left_shift":
        require(builder.scalar("equal", builder.scalar("shift_right", result, last), first))
    return result


def to_integer(trace: Trace, number: Scalar, rounding: str | None = None) -> Scalar:
    """`int(number)`. A `rounding` says that losing the derivative is meant."""
    builder, value = trace.builder, number.value
    if number.imaginary is not None:
        failures.fail(trace, TypeError, "can't convert complex to int")
    if value.type.is_float:
        if rounding:
            value = builder.scalar("detach", builder.scalar(rounding, value))
        size = Term(builder, value).apply("absolute")
        is_number = size.apply("less_equal", math.inf).value
        failures.check(trace, is_number, ValueError, "cannot convert float NaN to integer")
        if failures.handler_for(trace, OverflowError):
            failures.check(trace, size.apply("less", math.inf).value, OverflowError, _NOT_AN_INT)
        _require_within_limit(trace, size.apply("less", 2.0**63).value, OverflowError, _NOT_AN_INT)
    _require_within_limit(trace, builder.invert(_is_huge(builder, number).value))
    return Scalar(builder.convert(value, INT), INTEGER, True)


def select(builder: Builder, condition: Value, chosen: Scalar, otherwise: Scalar) -> Scalar:
    """Of two scalars of one dtype."""
    parts = [builder.select(condition, a, b) for a, b in zip(chosen.parts, otherwise.parts, strict=True)]
    return Scalar(parts[0], chosen.dtype, chosen.weak and otherwise.weak, *parts[1:])


def map_parts(scalar: Scalar, function: Any) -> Scalar:
    imaginary = scalar.imaginary and function(scalar.imaginary)
    return Scalar(function(scalar.value), scalar.dtype, scalar.weak, imaginary, mixture=scalar.mixture)
