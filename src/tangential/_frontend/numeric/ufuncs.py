"""Calls of NumPy's ufuncs: types, broadcasting and `out`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tangential._declarations import has_rules
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, failures, scalars
from tangential._frontend.numeric import conversion, numpy_functions, reductions
from tangential._frontend.state import realness
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import BOOLEAN, ELEMENT_TYPES, INTEGER, PYTHON_TYPES, is_number, settled
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import Array, Object, Reference, Scalar
from tangential._intrinsics.registry import ELEMENTS
from tangential._ir.nodes import ZERO


def promotion_type(trace: Trace, value: Any) -> Any:
    """A dtype, or the class of a weak scalar."""
    if type(value) is Array or (type(value) is Scalar and not value.weak):
        return value.dtype
    if type(value) is int or type(value) is float:
        return type(value)
    scalar = scalars.lift(trace, value)
    return PYTHON_TYPES[scalar.dtype.kind] if scalar.weak and scalar.dtype.kind != "b" else scalar.dtype


def result_type(trace: Trace, *values: Any) -> np.dtype:
    types = (promotion_type(trace, value) for value in values)
    return np.result_type(*(one() if isinstance(one, type) else one for one in types))


@functools.cache
def _resolve(ufunc: Any, key: Any, types: tuple[Any, ...], dtype: Any) -> tuple[np.dtype, ...]:
    """`key` tells `float` from the dtype that equals it."""
    if all(isinstance(one, type) for one in types):
        types = tuple(map(np.dtype, types))
    options = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    resolved = ufunc.resolve_dtypes((*types, *[None] * ufunc.nout), **options)
    return tuple(np.dtype(np.float32) if one == np.float16 else one for one in resolved)


def is_built_in(ufunc: Any) -> bool:
    return ufunc.__name__ in scalars.BUILT_IN and getattr(np, ufunc.__name__) is ufunc


def element(trace: Trace, ufunc: Any, operands: list[Scalar], dtype: np.dtype) -> Scalar:
    kind = operands[0].dtype.kind
    if (function := ELEMENTS.get((ufunc, kind))) is not None:
        return scalars.cast(trace, trace.interpreter.call(function, tuple(map(settled, operands))), dtype)
    if kind == "c" and not ufunc.__name__.startswith("logical_"):
        trace.refuse(f"`{ufunc.__name__}` of a complex number is not supported", "apply it to .real and .imag")
    return scalars.numpy_element(trace, ufunc.__name__, operands, dtype)


def call(trace: Trace, ufunc: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    for value in (value for value in arguments if isinstance(value, Object | Reference | tuple)):
        if (method := trace.interpreter.special_method(value, "__array_ufunc__")) is not None:
            result = method(ufunc, "__call__", *arguments, **keywords)
            if result is NotImplemented:
                failures.fail(trace, TypeError, f"operand type(s) all returned NotImplemented for {ufunc.__name__}")
            return result
    options = dict(keywords)
    operands, outputs = arguments[: ufunc.nin], arguments[ufunc.nin :]
    out, where, dtype = options.pop("out", outputs or None), options.pop("where", True), options.pop("dtype", None)
    out = out[0] if isinstance(out, tuple) else out
    if len(operands) < ufunc.nin:
        failures.fail(trace, TypeError, f"{ufunc.__name__}() takes {ufunc.nin} positional arguments")
    if options:
        message = f"cannot differentiate this form of `{ufunc.__name__}`: it got the keyword '{next(iter(options))}'"
        return foreign.call(trace, ufunc, arguments, keywords, trace.error("unsupported", message, "leave that out"))
    if ufunc.nout != 1 or ufunc.signature or not all(map(conversion.is_array_like, operands)):
        return foreign.call(trace, ufunc, arguments, keywords)
    operands = tuple(conversion.as_numeric(trace, operand) for operand in operands)
    dtype = None if dtype is None else numpy_functions.as_dtype(trace, dtype)
    result = apply(trace, ufunc, operands, dtype)
    if out is None:
        return result
    if not isinstance(out, Array):
        failures.fail(trace, TypeError, "return arrays must be of ArrayType")
    if where is not True:
        _require_castable(trace, ufunc, result, out)
        result = numpy_functions.where(trace, where, result, out)
    return write_out(trace, ufunc, result, out)


def _require_castable(trace: Trace, ufunc: Any, result: Any, out: Array) -> None:
    if not np.can_cast(dtype := result_type(trace, result), out.dtype, "same_kind"):
        message = f"Cannot cast ufunc '{ufunc.__name__}' output from {dtype!r} to {out.dtype!r}"
        failures.fail(trace, TypeError, message + " with casting rule 'same_kind'")


def write_out(trace: Trace, ufunc: Any, result: Any, out: Array) -> Array:
    _require_castable(trace, ufunc, result, out)
    if len(arrays.shape_of(result)) > out.ndim:
        failures.fail(trace, ValueError, "non-broadcastable output operand doesn't match the broadcast shape")
    arrays.assign(trace, out, result, is_fresh=True)
    return out


def apply(trace: Trace, ufunc: Any, operands: tuple[Any, ...], dtype: np.dtype | None = None) -> Any:
    """The ufunc of numbers and arrays."""
    types = tuple([promotion_type(trace, operand) for operand in operands])
    try:
        *inputs, output = _resolve(ufunc, tuple(map(type, types)), types, dtype)
        if is_known(operands) and dtype is None and output.kind != "O" and not has_rules(ufunc):
            with np.errstate(all="ignore"):
                return output.type(ufunc(*operands))
    except (TypeError, OverflowError, ValueError) as error:
        cls = next(each for each in (TypeError, OverflowError, ValueError) if isinstance(error, each))
        failures.fail(trace, cls, str(error))
    if output.kind == "c" and ufunc in realness.CUT_UFUNCS and types[-1] is not int:
        realness.note_test(trace, operands[0])
    supported = all(one in ELEMENT_TYPES for one in (*inputs, output))
    kind = "c" if inputs[-1].kind == "c" else inputs[0].kind  # the order of a Bessel function is real
    if not supported or not (is_built_in(ufunc) or (ufunc, kind) in ELEMENTS):
        return foreign.call(trace, ufunc, operands, {} if dtype is None else {"dtype": dtype})
    if output == BOOLEAN:
        pairs = zip(inputs, types, strict=True)
        inputs = [INTEGER if one.kind in "iu" and (one != np.uint64 or given is int) else one for one, given in pairs]
    if ufunc is np.power and output.kind == "i":
        _require_natural(trace, operands[1])
    # A number is cast once, outside the loop.
    operands = tuple(
        (scalars.cast_checked if given is int else scalars.cast)(trace, x, one) if is_number(x) else x
        for x, one, given in zip(operands, inputs, types, strict=True)
    )

    def kernel(*elements: Scalar) -> Scalar:
        cast = [scalars.cast(trace, x, one) for x, one in zip(elements, inputs, strict=True)]
        return element(trace, ufunc, cast, output)

    if Array not in map(type, operands):
        return settled(scalars.cast(trace, element(trace, ufunc, list(operands), output), output))
    return arrays.map_elements(trace, operands, output, kernel, arrays.prefers_fortran(operands))


def _require_natural(trace: Trace, exponent: Any) -> None:
    if isinstance(exponent, Array):
        exponent = reductions.reduce_axes(trace, "any", apply(trace, np.less, (exponent, 0)), None)
        natural = trace.builder.invert(scalars.lift(trace, exponent).value)
    else:
        natural = trace.builder.scalar("less_equal", ZERO, scalars.cast(trace, exponent, INTEGER).value)
    failures.check(trace, natural, ValueError, "Integers to negative integer powers are not allowed.")
