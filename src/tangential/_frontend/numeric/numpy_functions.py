"""The parts of NumPy that the compiler carries out itself."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from tangential._frontend.foreign import columns
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import arrays, failures, flow, scalars, specializing
from tangential._frontend.numeric import conversion, indexing, ufuncs
from tangential._frontend.state import realness
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import BOOLEAN, DOUBLE, integer, is_number, is_numeric, settled
from tangential._frontend.values.queries import is_dict, is_known, is_list, type_of
from tangential._frontend.values.stand_ins import Array, Opaque, Scalar
from tangential._intrinsics.registry import Declined, native


def as_dtype(trace: Trace, dtype: Any) -> np.dtype:
    if is_list(dtype) or is_dict(dtype):
        trace.refuse("an array with named fields is not supported", "use a dataclass of arrays")
    dtype = specializing.known(trace, dtype, "a dtype")
    return arrays.supported(trace, evaluate_now(trace, np.dtype, (dtype,)))


def as_order(trace: Trace, order: Any, default: str) -> str:
    order = default if order is None else specializing.known(trace, order)
    if not isinstance(order, str) or order.upper() not in ("C", "F", "A", "K"):
        failures.fail(trace, ValueError, f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order.upper()


def copy_in_order(trace: Trace, array: Array, dtype: np.dtype | None, order: str) -> Array:
    return arrays.copy_of(trace, array, dtype, order == "F" or (order != "C" and arrays.prefers_fortran([array])))


def _new(trace: Trace, shape: Any, dtype: Any, order: str, zeroed: bool) -> Any:
    extents = conversion.as_shape(trace, shape)
    dtype = DOUBLE if dtype is None else as_dtype(trace, dtype)
    if (order := as_order(trace, order, "C")) not in ("C", "F"):
        failures.fail(trace, ValueError, "only 'C' or 'F' order is permitted")
    if order == "F":
        return arrays.transposed(trace, arrays.allocate(trace, extents[::-1], dtype, zeroed))
    return arrays.allocate(trace, extents, dtype, zeroed)


@native(np.zeros)
def _zeros(trace: Trace, shape: Any, dtype: Any = None, order: str = "C") -> Any:
    return _new(trace, shape, dtype, order, True)


@native(np.empty)
def _empty(trace: Trace, shape: Any, dtype: Any = None, order: str = "C") -> Any:
    # The user's is zeroed, so that no result depends on what memory held before.
    return _new(trace, shape, dtype, order, not trace.in_library)


@native(np.array)
def new_array(
    trace: Trace,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = None,
    subok: Any = False,  # no subclass gets this far
    ndmin: Any = 0,
) -> Any:
    dtype = None if dtype is None else as_dtype(trace, dtype)
    copy, order = specializing.known(trace, copy), as_order(trace, order, "K")
    converts = not isinstance(object, Array) or (dtype is not None and dtype != object.dtype)
    if copy is not None and not copy:
        if order in ("C", "F") or columns.is_column(object):
            raise Declined("has `copy=False`, with a layout that is not known")
        if converts:
            failures.fail(trace, ValueError, "Unable to avoid copy while creating an array as requested.")
    if isinstance(object, Array) and (copy or converts):
        result = copy_in_order(trace, object, dtype, order)
    else:
        result = conversion.as_array(trace, object, dtype, bool(copy))
        if order in ("C", "F") and isinstance(result, Array) and result.ndim:
            result = trace.interpreter.call(np.ascontiguousarray if order == "C" else np.asfortranarray, (result,))
    added = specializing.known(trace, ndmin) - result.ndim if isinstance(result, Array) else 0
    return indexing.get_item(trace, result, (None,) * added) if added > 0 else result


@native(np.asarray, np.asanyarray)
def _asarray(trace: Trace, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return new_array(trace, a, dtype, copy=copy, order=order)


@native(np.broadcast_to)
def _broadcast_to(trace: Trace, array: Any, shape: Any) -> Any:
    return arrays.broadcast_to(trace, conversion.as_array(trace, array), conversion.as_shape(trace, shape))


@native(np.broadcast_shapes)
def _broadcast_shapes(trace: Trace, *shapes: Any) -> Any:
    return tuple(map(integer, arrays.broadcast_shapes(trace, [(), *(conversion.as_shape(trace, s) for s in shapes)])))


@native(np.shape)
def _shape(trace: Trace, a: Any) -> Any:
    return tuple(map(integer, arrays.shape_of(conversion.as_numeric(trace, a))))


@native(np.ndim)
def _ndim(trace: Trace, a: Any) -> int:
    is_array = conversion.is_array_like(a) or isinstance(a, Opaque)
    return len(arrays.shape_of(conversion.as_numeric(trace, a))) if is_array else 0


@native(np.isscalar)
def _isscalar(trace: Trace, element: Any) -> bool:
    return is_number(element) or isinstance(element, str | bytes)


@native(np.iscomplexobj)
def _iscomplexobj(trace: Trace, x: Any) -> Any:
    if not conversion.is_array_like(x):
        return False
    realness.note_test(trace, x := conversion.as_numeric(trace, x), "fc")
    return flow.split(trace, x, lambda one: ufuncs.result_type(trace, one).kind == "c")


@native(np.isrealobj)
def _isrealobj(trace: Trace, x: Any) -> Any:
    return trace.interpreter.call(operator.not_, (_iscomplexobj(trace, x),))


@native(np.result_type)
def _result_type(trace: Trace, *operands: Any) -> Any:
    def example(operand: Any) -> Any:
        kind = ufuncs.promotion_type(trace, operand) if is_numeric(operand) else specializing.known(trace, operand)
        return kind() if is_numeric(operand) and isinstance(kind, type) else kind

    realness.note_test(trace, operands)
    return evaluate_now(trace, np.result_type, tuple(map(example, operands)))


@native(np.where)
def where(trace: Trace, condition: Any, *choices: Any) -> Any:
    if not choices:
        return trace.interpreter.call(np.nonzero, (condition,))
    if len(choices) != 2:
        failures.fail(trace, ValueError, "either both or neither of x and y should be given")
    operands = [conversion.as_numeric(trace, operand) for operand in (condition, *choices)]
    dtype = ufuncs.result_type(trace, *operands[1:])

    def choose(holds: Any, chosen: Any, otherwise: Any) -> Scalar:
        sides = (scalars.cast(trace, side, dtype) for side in (chosen, otherwise))
        return scalars.select(trace.builder, scalars.cast(trace, holds, BOOLEAN).value, *sides)

    result = arrays.map_elements(trace, operands, dtype, choose, arrays.prefers_fortran(operands))
    return conversion.as_array(trace, result)


@native(np.errstate)
def _errstate(trace: Trace, **modes: Any) -> Any:
    if any(mode not in ("ignore", "warn", "print") for mode in specializing.known(trace, tuple(modes.values()))):
        message = "compiled code gives inf or nan for a float error, and cannot raise or report it"
        trace.refuse(message, "test the result with np.isfinite instead", "float-exception")
    return contextlib.nullcontext()


def _scalar_type(dtype: np.dtype) -> None:
    @native(dtype.type)
    def convert(trace: Trace, value: Any = 0) -> Any:
        if is_known(value) and not isinstance(value, tuple):
            return evaluate_now(trace, dtype.type, (value,))
        if isinstance(value, Opaque) and not columns.is_column(value):
            value = conversion.as_number(trace, value, {"f": float, "c": complex}.get(dtype.kind, int))
        if is_number(value):
            is_checked = type_of(value) is int and not trace.in_library
            return settled((scalars.cast_checked if is_checked else scalars.cast)(trace, value, dtype))
        return arrays.scalar_if_rank_zero(trace, conversion.as_array(trace, value, dtype))


for _code in "?bhilqBHILQfFdD":
    _scalar_type(np.dtype(_code))
