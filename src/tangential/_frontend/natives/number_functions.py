"""The builtins on numbers, and the functions of `math`, that the compiler carries out itself."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from tangential._frontend.data_model import objects, operators
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import math_errors, mixtures, scalars
from tangential._frontend.numeric import conversion, indexing, ufuncs
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import DOUBLE, INTEGER, boolean, integer, is_number, mixture_of, settled
from tangential._frontend.values.queries import is_known, static_items, type_of
from tangential._frontend.values.stand_ins import UNBOUND, Scalar
from tangential._intrinsics.registry import Declined, native
from tangential._ir.builder import Builder
from tangential._ir.nodes import INT, Value, constant
from tangential._ir.scalars import Term
from tangential._library.python import exact_arithmetic, prelude


@native(float)
def _float(trace: Trace, value: Any = 0.0) -> Any:
    if isinstance(value, str):
        return evaluate_now(trace, float, (value,))
    return settled(conversion.as_float(trace, value))


@native(int)
def _int(trace: Trace, value: Any = 0, *base: Any) -> Any:
    if is_known(value):
        return evaluate_now(trace, int, (value, *base))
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
    is_real = first.imaginary.constant == 0  # adding zero would lose the sign of a zero, and so the side of a cut
    imaginary = second.value if is_real else trace.builder.add(first.imaginary, second.value)
    return settled(Scalar(first.value, first.dtype, True, imaginary))


@native(operator.index)
def _index(trace: Trace, value: Any) -> Any:
    return integer(indexing.as_index(trace, value))


@native(pow)
def _pow(trace: Trace, base: Any, exp: Any) -> Any:
    return operators.binary(trace, "pow", base, exp)


@native(round)
def _round(trace: Trace, number: Any, ndigits: Any = None) -> Any:
    if is_known((number, ndigits)):
        return evaluate_now(trace, round, (number, ndigits))
    if (method := objects.special_method(trace, number, "__round__")) is not None:
        return method() if ndigits is None else method(ndigits)
    if ndigits is not None:
        return mixtures.split(
            trace, number, lambda one: trace.interpreter.call(exact_arithmetic.rounded, (one, ndigits))
        )
    return _to_whole(trace, number, "rint")


def _to_whole(trace: Trace, number: Any, rounding: str) -> Any:
    return settled(scalars.to_integer(trace, scalars.lift(trace, conversion.as_number(trace, number, float)), rounding))


def _is_ordered_plainly(item: Any) -> bool:
    return is_number(item) and type_of(item) not in (complex, np.complex64, np.complex128, np.uint64)


def _extreme_function(function: Any, name: str) -> None:
    @native(function)
    def run(trace: Trace, *values: Any, key: Any = None, **default: Any) -> Any:
        items = static_items(values[0]) if len(values) == 1 else values
        if items and key is None and all(map(_is_ordered_plainly, items)):
            return function(items) if is_known(tuple(items)) else _extreme(trace, name, list(items))
        iterable = values[0] if len(values) == 1 else values
        return trace.interpreter.call(prelude.extreme, (getattr(operator, name), iterable, key), default)


def _extreme(trace: Trace, comparison: str, items: list[Any]) -> Any:
    """The first item that no later one beats, as in Python. Floats that tie share the derivative."""
    builder, dtype = trace.builder, ufuncs.result_type(trace, *items)
    weak = all(scalars.lift(trace, item).weak for item in items)
    # Python's int keeps all its bits beside a small one of NumPy's.
    values = [scalars.cast(trace, item, INTEGER if dtype.kind in "iu" else dtype).value for item in items]
    classes = [mixture_of(item) for item in items]
    best, tag = values[0], classes[0].tag
    for value, mixture in zip(values[1:], classes[1:]):
        pair = [builder.convert(x, INT) if dtype.kind == "b" else x for x in (best, value)]
        if dtype.kind == "f" and trace.here.depth:  # a choice with a convention of its own needs no watching
            pair = [builder.scalar("detach", x) for x in pair]
        beats = builder.scalar("less", *(pair if comparison == "gt" else pair[::-1]))
        tag = builder.select(beats, mixture.tag, tag)
        if dtype.kind in "iu":
            best = builder.scalar("maximum" if comparison == "gt" else "minimum", best, value)
        elif dtype.kind == "b":
            best = builder.scalar("or" if comparison == "gt" else "and", best, value)
        else:
            best = builder.select(beats, value, best)
    if dtype.kind == "f" and trace.here.depth:
        best = _sharing_ties(builder, "maximum" if comparison == "gt" else "minimum", best, values)
    result = Scalar(best, dtype, weak)
    if trace.in_numpy:
        return settled(result)
    return scalars.tagged(trace, result, [code for mixture in classes for code in mixture.codes], tag)


def _sharing_ties(builder: Builder, name: str, best: Value, values: list[Value]) -> Value:
    fixed, zero = builder.scalar("detach", best), constant(0, best.type)
    if len(values) == 2:
        tied = builder.scalar("equal", *[builder.scalar("detach", value) for value in values])
        return builder.select(tied, builder.scalar("surrogate", fixed, builder.scalar(name, *values)), best)
    total: Value = zero
    count: Value = zero
    for value in values:
        ties = builder.scalar("equal", builder.scalar("detach", value), fixed)
        total = builder.add(total, builder.select(ties, value, zero))
        count = builder.add(count, builder.convert(ties, best.type))
    return builder.scalar("surrogate", fixed, builder.scalar("divide", total, count))


_extreme_function(max, "gt")
_extreme_function(min, "lt")


def _computed(builder: Builder, primitive: str, *values: Value) -> Value:
    if primitive == "pow":
        return scalars.float_operation(builder, "power", *values)
    if primitive != "log_gamma":
        return builder.scalar(primitive, *values)
    # SciPy's overflows for a subnormal number, where the function is just -log|x|, and has the other sign at -inf.
    x = Term(builder, values[0])
    is_tiny = x.apply("absolute").apply("less", 1e-300)
    x = x.like(math.inf).where(x.apply("equal", -math.inf), x)
    return ((x * 2.0**64).where(is_tiny, x).apply(primitive) + x.like(64 * math.log(2)).where(is_tiny, 0.0)).value


def _math_function(name: str, primitive: str) -> None:
    function = getattr(math, name)

    @native(function)
    def run(trace: Trace, *numbers: Any) -> Any:
        if is_known(numbers) and all(map(is_number, numbers)) and not (trace.in_numpy or trace.here.in_numba):
            return evaluate_now(trace, function, numbers)
        if name == "log" and len(numbers) == 2:
            return operators.binary(trace, "truediv", *(run(trace, number) for number in numbers))
        if len(numbers) != (2 if name in ("atan2", "pow", "fmod", "copysign") else 1):
            raise Declined("takes another number of arguments")
        values = [conversion.as_float(trace, number).value for number in numbers]
        result = _computed(trace.builder, primitive, *values)
        math_errors.check(trace, function, result, *values)
        return settled(Scalar(result, DOUBLE, True))


_ELEMENTARY = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10 log1p"
for _name in (*_ELEMENTARY.split(), "sqrt", "cbrt", "pow", "fmod", "copysign", "erf", "erfc", "gamma"):
    _math_function(_name, _name)
_math_function("fabs", "absolute")
_math_function("lgamma", "log_gamma")
for _name in ("floor", "ceil", "trunc"):
    native(getattr(math, _name))(functools.partial(lambda name, trace, number: _to_whole(trace, number, name), _name))
