"""The builtins, and the functions of `math`, `operator` and `functools`, that the compiler carries out itself."""

from __future__ import annotations

import functools
import math
import operator
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._frontend import (
    callbacks,
    calls,
    containers,
    conversion,
    failures,
    flow,
    foreign,
    indexing,
    objects,
    operators,
    prelude,
    scalars,
    specializing,
    ufuncs,
)
from tangential._frontend.intrinsics import COMPILE_TIME, MEMBERS
from tangential._frontend.natives import Declined, native
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    DOUBLE,
    UNBOUND,
    Compound,
    Opaque,
    Partial,
    Scalar,
    boolean,
    integer,
    is_instance,
    is_known,
    is_number,
    settled,
    type_of,
)
from tangential._ir.builder import Builder
from tangential._ir.nodes import Value, constant
from tangential._protocols import Fill

COMPILE_TIME.add(prelude.constant_order)


# Types and attributes.


@native(type)
def _type(trace: Trace, value: Any) -> Any:
    if type_of(value) is None:
        conversion.refuse_opaque(trace, value, "with `type`")
    return getattr(type_of(value), "stands_for", type_of(value))


@native(isinstance)
def _isinstance(trace: Trace, value: Any, classes: Any) -> Any:
    classes = specializing.known(trace, classes, "the class", "name it")
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, classes, by=isinstance)
    if hasattr(type_of(value), "stands_for"):
        ours = classes if isinstance(classes, type) and hasattr(classes, "stands_for") else ()
        return issubclass(type_of(value).stands_for, classes) or issubclass(type_of(value), ours)
    if is_known(value):
        return foreign.evaluate_now(trace, isinstance, (value, classes))
    if type_of(value) is Fill and is_known(annotation := objects.get_attribute(trace, value, "__annotation__")):
        return isinstance(Fill(0.0, annotation), classes)
    return foreign.evaluate_now(trace, issubclass, (type_of(value), classes))


@native(callable)
def _callable(trace: Trace, value: Any) -> Any:
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, by=callable)
    return objects.owner_of(type_of(value), "__call__") is not None


@native(getattr)
def _getattr(trace: Trace, value: Any, name: Any, default: Any = UNBOUND) -> Any:
    name = specializing.known(trace, name, "the name of an attribute")
    return objects.get_attribute(trace, value, name, None if default is UNBOUND else lambda: default)


@native(hasattr)
def _hasattr(trace: Trace, value: Any, name: Any) -> Any:
    name = specializing.known(trace, name, "the name of an attribute")
    if type_of(value) is None:
        return foreign.convert(trace, bool, value, name, by=hasattr)
    if not is_instance(value) and not is_known(value) and not isinstance(value, Opaque):
        return hasattr(type_of(value), name)
    absent = Compound("absent")
    found = objects.get_attribute(trace, value, name, lambda: absent)
    alternatives = getattr(found, "alternatives", {0: found})
    if not any(getattr(one, "label", None) == "absent" for one in alternatives.values()):
        return True
    return flow.split(trace, found, lambda one: getattr(one, "label", None) != "absent")


@native(setattr)
def _setattr(trace: Trace, target: Any, name: Any, value: Any) -> None:
    objects.set_attribute(trace, target, specializing.known(trace, name, "the name of an attribute"), value)


@native(vars)
def _vars(trace: Trace, value: Any) -> Any:
    return objects.get_attribute(trace, value, "__dict__")


@native(slice)
def _slice(trace: Trace, *bounds: Any) -> slice:
    return slice(*bounds)


@native(typing.cast)
def _cast(trace: Trace, hint: Any, value: Any) -> Any:
    return foreign.annotated(trace, value, hint) if isinstance(value, Opaque) else value


@native(eval, exec, locals, globals, compile, __import__, id)
def _reflect(trace: Trace, *arguments: Any, **keywords: Any) -> None:
    trace.refuse("compiled code cannot look at its own variables or run text", "call an ordinary function")


@native(print)
def _print(trace: Trace, *values: Any, **options: Any) -> None:
    callbacks.call_back(trace, print, values, options, description="`print`", pure=False)


def _text_function(function: Callable[..., str]) -> None:
    @native(function)
    def run(trace: Trace, *values: Any) -> Any:
        if is_known(values):
            return foreign.evaluate_now(trace, function, values)
        return foreign.convert(trace, str, *values, by=function)


for _function in (str, repr, format):
    _text_function(_function)


@native(functools.partial)
def _partial(trace: Trace, function: Any, /, *arguments: Any, **keywords: Any) -> Partial:
    return Partial(tuple(keywords), function, arguments, tuple(keywords.values()))


# Numbers.


@native(float)
def _float(trace: Trace, value: Any = 0.0) -> Any:
    if isinstance(value, str):
        return foreign.evaluate_now(trace, float, (value,))
    return settled(conversion.as_float(trace, value))


@native(int)
def _int(trace: Trace, value: Any = 0, *base: Any) -> Any:
    if is_known(value):
        return foreign.evaluate_now(trace, int, (value, *base))
    number = conversion.as_number(trace, value, int)
    return settled(scalars.to_integer(trace, scalars.lift(trace, number)))


@native(bool, operator.truth)
def _bool(trace: Trace, value: Any = False) -> Any:
    return boolean(operators.truth(trace, value))


@native(complex)
def _complex(trace: Trace, real: Any = 0.0, imag: Any = UNBOUND) -> Any:
    first = conversion.as_complex(trace, real)
    if imag is UNBOUND:
        return settled(first)
    if complex in (type_of(real), type_of(imag)) or np.iscomplexobj(getattr(imag, "dtype", DOUBLE).type(0)):
        return operators.binary(trace, "add", first, operators.binary(trace, "mul", 1j, imag))
    second = conversion.as_float(trace, imag)
    return settled(Scalar(first.value, first.dtype, True, trace.builder.add(first.imaginary, second.value)))


@native(operator.index)
def _index(trace: Trace, value: Any) -> Any:
    return integer(indexing.as_index(trace, value))


@native(pow)
def _pow(trace: Trace, base: Any, exp: Any) -> Any:
    return operators.binary(trace, "pow", base, exp)


@native(round)
def _round(trace: Trace, number: Any, ndigits: Any = None) -> Any:
    if is_known((number, ndigits)):
        return foreign.evaluate_now(trace, round, (number, ndigits))
    if (method := objects.special_method(trace, number, "__round__")) is not None:
        return method() if ndigits is None else method(ndigits)
    if ndigits is not None:
        return calls.call(trace, prelude.rounded, (number, ndigits))
    return _to_whole(trace, number, "rint")


def _to_whole(trace: Trace, number: Any, rounding: str) -> Any:
    return settled(scalars.to_integer(trace, scalars.lift(trace, conversion.as_number(trace, number, float)), rounding))


def _extreme_function(function: Any, name: str) -> None:
    @native(function)
    def run(trace: Trace, *values: Any, key: Any = None, **default: Any) -> Any:
        items = containers.static_items(values[0]) if len(values) == 1 else values
        if items and key is None and all(is_number(item) and type_of(item) is not complex for item in items):
            return function(items) if is_known(tuple(items)) else _extreme(trace, name, list(items))
        iterable = values[0] if len(values) == 1 else values
        return calls.call(trace, prelude.extreme, (getattr(operator, name), iterable, key), default)


def _extreme(trace: Trace, comparison: str, items: list[Any]) -> Any:
    """The first item that no later one beats, as in Python. Floats that tie share the derivative."""
    builder, dtype = trace.builder, ufuncs.result_type(trace, *items)
    weak = all(scalars.lift(trace, item).weak for item in items)
    values = [scalars.cast(trace, item, dtype).value for item in items]
    best = values[0]
    for value in values[1:]:
        if dtype.kind in "iu":
            best = builder.scalar("maximum" if comparison == "gt" else "minimum", best, value)
        elif dtype.kind == "b":
            best = builder.scalar("or" if comparison == "gt" else "and", best, value)
        else:
            best = builder.select(
                builder.scalar("less", *((best, value) if comparison == "gt" else (value, best))), value, best
            )
    if dtype.kind == "f" and trace.depth:
        best = _sharing_ties(builder, best, values)
    return settled(Scalar(best, dtype, weak))


def _sharing_ties(builder: Builder, best: Value, values: list[Value]) -> Value:
    fixed, zero = builder.scalar("detach", best), constant(0, best.type)
    if len(values) == 2:
        halved = builder.multiply(builder.add(*values), constant(0.5, best.type))
        tied = builder.scalar("equal", *[builder.scalar("detach", value) for value in values])
        return builder.select(tied, builder.scalar("surrogate", fixed, halved), best)
    total: Value = zero
    count: Value = zero
    for value in values:
        ties = builder.scalar("equal", builder.scalar("detach", value), fixed)
        total = builder.add(total, builder.select(ties, value, zero))
        count = builder.add(count, builder.convert(ties, best.type))
    return builder.scalar("surrogate", fixed, builder.scalar("divide", total, count))


_extreme_function(max, "gt")
_extreme_function(min, "lt")


def _math_function(name: str, primitive: str, raises: type | None = None) -> None:
    function = getattr(math, name)

    @native(function)
    def run(trace: Trace, *numbers: Any) -> Any:
        if name == "log" and len(numbers) == 2:
            return calls.call(trace, MEMBERS[type(math), "log_with_base"], numbers)
        if len(numbers) != (2 if name in ("atan2", "pow", "fmod", "copysign") else 1):
            raise Declined("takes another number of arguments")
        if is_known(numbers) and all(map(is_number, numbers)):
            try:
                return function(*numbers)
            except (ArithmeticError, ValueError, TypeError) as error:
                if isinstance(error, TypeError) or failures.handler_for(trace, type(error)):
                    failures.rethrow(trace, error)
        operands = [conversion.as_float(trace, number) for number in numbers]
        if raises:
            failures.forbid_catching(trace, raises, f"`math.{name}`", *map(settled, operands))
        values = [operand.value for operand in operands]
        if name == "pow":
            return settled(Scalar(scalars.float_operation(trace.builder, "power", *values), DOUBLE, True))
        return settled(Scalar(trace.builder.scalar(primitive, *values), DOUBLE, True))


for _name in ("atan", "asinh", "tanh", "erf", "erfc", "atan2", "copysign", "cbrt"):
    _math_function(_name, _name)
for _name in ("sqrt", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh", "pow", "gamma"):
    _math_function(_name, _name, ValueError)
for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _math_function(_name, _name, OverflowError)
# These raise only for an infinite operand or a zero modulus.
for _name in ("sin", "cos", "tan", "fmod"):
    _math_function(_name, _name)
_math_function("fabs", "absolute")
_math_function("lgamma", "log_gamma", ValueError)
for _name in ("floor", "ceil", "trunc"):
    native(getattr(math, _name))(functools.partial(lambda name, trace, number: _to_whole(trace, number, name), _name))


# Operators as functions.


def _operator_function(name: str, run: Callable[..., Any], operation: str) -> None:
    native(getattr(operator, name))(lambda trace, *operands: run(trace, operation, *operands))


def _register_operators() -> None:
    binary = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    for name in binary.split():
        _operator_function(f"__i{name}__", lambda *all: operators.in_place(*all), name)
    for name in (*binary.split(), "lt", "le", "gt", "ge", "eq", "ne"):
        _operator_function(f"__{name}__", lambda *all: operators.binary(*all), name)
    for name in ("neg", "pos", "invert", "abs"):
        _operator_function(name, lambda *all: operators.unary(*all), name)
    native(abs)(lambda trace, value: operators.unary(trace, "abs", value))
    native(operator.not_)(lambda trace, value: boolean(trace.builder.invert(operators.truth(trace, value))))
    native(operator.is_)(lambda trace, left, right: boolean(operators.is_identical(trace, left, right)))
    native(operator.contains)(lambda trace, container, item: operators.contains(trace, container, item))
    native(operator.getitem)(lambda trace, owner, index: containers.get_item(trace, owner, index))
    native(operator.setitem)(lambda trace, owner, index, value: containers.set_item(trace, owner, index, value))


_register_operators()
