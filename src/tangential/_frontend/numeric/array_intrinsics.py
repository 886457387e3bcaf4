"""The intrinsics that the library is written with, as the compiler carries them out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tangential import _intrinsics
from tangential._diagnostics import users_location
from tangential._frontend.admission.describing import opaque_like
from tangential._frontend.boundary import callbacks
from tangential._frontend.machine import arrays, failures, flow, scalars, specializing
from tangential._frontend.numeric import conversion, indexing, reductions, ufuncs
from tangential._frontend.numeric.numpy_functions import as_dtype
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.state import later_writes, realness
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import BOOLEAN, ELEMENT_TYPES, integer, settled
from tangential._frontend.values.queries import is_known, static_items
from tangential._frontend.values.stand_ins import READ_ONLY, Array, Opaque, Scalar
from tangential._intrinsics.registry import native
from tangential._ir.nodes import INT, ZERO, Op, Value, constant


def _indices(trace: Trace, indices: Sequence[Any]) -> list[Value]:
    return [indexing.as_index(trace, index) for index in indices]


@native(_intrinsics.generate)
def _generate(trace: Trace, shape: Any, dtype: Any, element: Any) -> Any:
    def compute(indices: Sequence[Value]) -> Any:
        result = trace.interpreter.call(element, tuple(map(integer, indices)))
        return flow.split(trace, result, lambda one: arrays.scalar_if_rank_zero(trace, one))

    return arrays.generate(trace, conversion.as_shape(trace, shape), as_dtype(trace, dtype), compute)


@native(_intrinsics.at)
def _at(trace: Trace, array: Any, *indices: Any) -> Any:
    if isinstance(array, Array) and array.ndim != len(indices):
        # An array of several possible ranks is traced with the indices of each.
        trace.refuse("the rank of this array depends on the data", "give it the same rank on every path")
    return settled(arrays.load(trace, array, _indices(trace, indices))) if isinstance(array, Array) else array


@native(_intrinsics.put)
def _put(trace: Trace, array: Array, value: Any, *indices: Any) -> None:
    arrays.prepare_to_write(trace, array)
    arrays.store(trace, array, _indices(trace, indices), arrays.scalar_if_rank_zero(trace, value))


@native(_intrinsics.strides)
def _strides(trace: Trace, array: Array) -> Any:
    return tuple(map(integer, arrays.steps_of(trace, array)))


@native(_intrinsics.view)
def _view(trace: Trace, array: Array, shape: Any, steps: Any, offset: Any = 0, writeable: Any = True) -> Any:
    builder = trace.builder
    extents = [builder.scalar("maximum", extent, ZERO) for extent in _indices(trace, trace.interpreter.unpack(shape))]
    start = builder.add(array.offset, indexing.as_index(trace, offset))
    flags = 0 if specializing.known(trace, writeable) else READ_ONLY
    strides = tuple(_indices(trace, trace.interpreter.unpack(steps)))
    return arrays.view(trace, array, start, tuple(extents), strides, flags)


@native(_intrinsics.is_dense)
def _is_dense(trace: Trace, array: Array) -> bool:
    return array.steps is None


@native(_intrinsics.prefers_fortran)
def _prefers_fortran(trace: Trace, array: Array) -> bool:
    return arrays.prefers_fortran([array])


@native(_intrinsics.order_of_derivatives)
def _order_of_derivatives(trace: Trace) -> int:
    return len(trace.here.levels)


@native(_intrinsics.reduce_axes)
def _reduce_axes(trace: Trace, kind: str, array: Any, axes: Any, keepdims: Any = False) -> Any:
    axes, keepdims = specializing.known(trace, (axes, keepdims))
    return reductions.reduce_axes(trace, kind, conversion.as_array(trace, array), axes, keepdims)


@native(_intrinsics.matrix_product)
def _matrix_product(trace: Trace, left: Array, right: Array) -> Any:
    return reductions.matrix_product(trace, left, right)


@native(_intrinsics.primitive)
def _primitive(trace: Trace, name: str, *operands: Any) -> Any:
    operands = tuple(arrays.scalar_if_rank_zero(trace, operand) for operand in operands)
    dtype, weak = ufuncs.result_type(trace, *operands, 0.0), all(scalars.lift(trace, x).weak for x in operands)
    columns = zip(*[scalars.cast(trace, operand, dtype).parts for operand in operands], strict=True)
    parts = [trace.builder.scalar(name, *column) for column in columns]
    return settled(Scalar(parts[0], dtype if parts[0].type is ELEMENT_TYPES[dtype] else BOOLEAN, weak, *parts[1:]))


@native(_intrinsics.call_python)
def _call_python(
    trace: Trace, function: Any, *arguments: Any, like: Any, pure: bool = True, repeats: bool = False
) -> Any:
    if trace.here.depth and any(isinstance(each, Opaque) and is_sparse(each.cls) for each in arguments):
        trace.kept.keep(None)
    like = opaque_like() if like is ... else like
    return callbacks.call_back(
        trace, function, arguments, description=f"`{name_of(function)}`", pure=pure, repeats=repeats, like=like
    )


@native(_intrinsics.draw)
def _draw(trace: Trace, source: Any, name: str) -> Any:
    function, given = (getattr(np.random, name), ()) if source is None else (MethodCall(name), (source,))
    return callbacks.call_back(trace, function, given, description=f"`{name}`", repeats=False, like=0.0)


@native(_intrinsics.as_users)
def _as_users(trace: Trace, test: Any, *arguments: Any) -> Any:
    location, trace.builder.location = trace.builder.location, users_location(trace.builder.location)
    result = trace.interpreter.call(test, arguments)
    trace.builder.location = location
    return result


native(_intrinsics.tells_real_from_complex)(realness.is_told_apart)
native(_intrinsics.is_in_loop)(later_writes.is_in_loop)


@native(_intrinsics.check)
def _check(trace: Trace, condition: Any, exception: type, template: str, *details: Any) -> None:
    failures.check(trace, scalars.lift(trace, condition).value, exception, template, *_indices(trace, details))


@native(_intrinsics.once)
def _once(trace: Trace, function: Any, array: Array) -> Any:
    key = function, array.offset, array.shape, array.steps
    return trace.buffers.remembered(array.pointer, key, lambda: trace.interpreter.call(function, (array,)))


@native(_intrinsics.is_known)
def _is_known(trace: Trace, value: Any) -> bool:
    items = static_items(value)
    return is_known(value if items is None else tuple(items))


@native(_intrinsics.known)
def _known(trace: Trace, value: Any) -> Any:
    return specializing.known(trace, value)


@native(_intrinsics.hidden)
def _hidden(trace: Trace, count: Any) -> Any:
    if not is_known(count):
        return count
    # The optimizer sees through this offset, so native code still has the constant.
    operands = constant(count, INT), constant(count + 1, INT)
    return integer(trace.builder.emit(Op.OFFSET, operands, (INT,)).result.bounded(0, count + 1))


@native(_intrinsics.known_length)
def _known_length(trace: Trace, container: Any) -> Any:
    if isinstance(container, Opaque) and container.is_given:
        return specializing.known(trace, trace.inputs.part_of(container, ".__len__()", container.example.__len__))
    return specializing.known(trace, trace.interpreter.call(len, (container,)))


@native(_intrinsics.refuse)
def _refuse(trace: Trace, message: Any, fix: Any) -> None:
    trace.refuse(message if isinstance(message, str) else "these arguments are not supported", fix)
