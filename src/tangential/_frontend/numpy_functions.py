"""The parts of NumPy that the compiler carries out itself, and the intrinsics that the library is written with."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tangential._frontend import (
    arrays,
    callbacks,
    calls,
    containers,
    conversion,
    failures,
    flow,
    foreign,
    indexing,
    intrinsics,
    iteration,
    labelled,
    objects,
    prelude,
    reductions,
    scalars,
    specializing,
    ufuncs,
)
from tangential._frontend.natives import Declined, native
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    BOOLEAN,
    DOUBLE,
    ELEMENT_TYPES,
    READ_ONLY,
    Array,
    Native,
    Opaque,
    Partial,
    Scalar,
    integer,
    is_dict,
    is_known,
    is_list,
    is_number,
    is_numeric,
    settled,
    type_of,
)
from tangential._ir.nodes import INT, ZERO, Value, constant


def as_dtype(trace: Trace, dtype: Any) -> np.dtype:
    if is_list(dtype) or is_dict(dtype):
        trace.refuse("an array with named fields is not supported", "use a dataclass of arrays")
    dtype = specializing.known(trace, dtype, "a dtype")
    return arrays.supported(trace, foreign.evaluate_now(trace, np.dtype, (dtype,)))


def _numeric(trace: Trace, value: Any) -> Any:
    return conversion.as_numeric(trace, value)


def attribute(trace: Trace, value: Any, name: str, missing: Callable[[], Any]) -> Any:
    """Of an array or a number."""
    cls = type_of(value)
    if not hasattr(cls, name):
        return missing()
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](trace, value if isinstance(value, Array) else scalars.lift(trace, value))
    if name in _METHODS:
        return Native(_METHODS[name], value)
    member = objects.library_member(cls, name) or (objects.library_member(np.ndarray, name))
    if member is not None:
        return objects.bound_member(trace, member, value, name)
    if is_known(value):
        return foreign.adopt(trace, getattr(value, name))
    if callable(getattr(cls, name)):
        return Partial((), foreign.MethodCall(name), (value,), ())
    if name in ("flags", "base", "strides", "data", "ctypes") and not (name == "ctypes" and value.steps is None):
        trace.refuse(f"`.{name}` of an array is not supported: compiled code lays out memory itself", "do without it")
    return foreign.call(trace, getattr, (value, name), {})


def set_attribute(trace: Trace, array: Array, name: str, value: Any) -> None:
    if name in ("real", "imag"):
        indexing.set_item(trace, _complex_part(trace, array, int(name == "imag")), Ellipsis, value)
    elif name == "flat":
        containers.set_item(trace, objects.get_attribute(trace, array, name), slice(None), value)
    else:
        fix = "write `a = a.reshape(...)`" if name == "shape" else "make a new array instead"
        trace.refuse(f"the attribute `{name}` of an array cannot be assigned", fix)


def _complex_part(trace: Trace, value: Any, part: int) -> Any:
    if isinstance(value, Array):
        if value.dtype.kind == "c":
            return arrays.complex_part(trace, value, part)
        zeros = arrays.allocate(trace, value.shape, value.dtype, zeroed=True) if part else value
        return arrays.broadcast_to(trace, zeros, value.shape) if part else value
    if value.dtype.kind == "c":
        return settled(Scalar(value.parts[part], np.finfo(value.dtype).dtype, value.weak))
    return settled(scalars.cast(trace, 0, value.dtype, value.weak) if part else value)


_ATTRIBUTES: dict[str, Callable[[Trace, Any], Any]] = {
    "shape": lambda trace, value: tuple(map(integer, arrays.shape_of(value))),
    "ndim": lambda trace, value: len(arrays.shape_of(value)),
    "size": lambda trace, value: integer(arrays.size_of(trace, arrays.shape_of(value))),
    "dtype": lambda trace, value: value.dtype,
    "itemsize": lambda trace, value: value.dtype.itemsize,
    "T": lambda trace, value: arrays.transposed(trace, value) if isinstance(value, Array) else settled(value),
    "real": lambda trace, value: _complex_part(trace, value, 0),
    "imag": lambda trace, value: _complex_part(trace, value, 1),
    "__class__": lambda trace, value: type_of(value),
}


def _order(trace: Trace, order: Any, default: str) -> str:
    order = default if order is None else specializing.known(trace, order)
    if not isinstance(order, str) or order.upper() not in ("C", "F", "A", "K"):
        failures.fail(trace, ValueError, f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order.upper()


def _copy_in_order(trace: Trace, array: Array, dtype: np.dtype | None, order: str) -> Array:
    return arrays.copy_of(trace, array, dtype, order == "F" or (order != "C" and arrays.prefers_fortran([array])))


def _copy(trace: Trace, value: Any, order: str = "C") -> Any:
    return _copy_in_order(trace, value, None, _order(trace, order, "C")) if isinstance(value, Array) else value


def _astype(
    trace: Trace, value: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Any:
    dtype, casting = as_dtype(trace, dtype), specializing.known(trace, casting)
    source = ufuncs.result_type(trace, value)
    if not foreign.evaluate_now(trace, np.can_cast, (source, dtype, casting)):
        message = f"Cannot cast array data from {source!r} to {dtype!r} according to the rule '{casting}'"
        failures.fail(trace, TypeError, message)
    if isinstance(value, Array):
        return _array(trace, value, dtype, copy=specializing.known(trace, copy) or None, order=order)
    return settled(scalars.cast(trace, value, dtype))


def _item(trace: Trace, value: Any, *index: Any) -> Any:
    if isinstance(value, Array) and index:
        flat = calls.call(trace, np.ravel, (value,)) if len(index) == 1 and not isinstance(index[0], tuple) else value
        value = indexing.get_item(trace, flat, index[0] if len(index) == 1 else index)
    elif isinstance(value, Array):
        value = conversion.only_element(
            trace, value, ValueError, "can only convert an array of size 1 to a Python scalar"
        )
    kind = scalars.lift(trace, value).dtype.kind
    return settled(scalars.cast(trace, value, np.dtype({"b": bool, "f": float, "c": complex}.get(kind, int)), True))


def _to_list(trace: Trace, value: Any) -> Any:
    return calls.call(trace, prelude.to_list, (value,)) if arrays.shape_of(value) else _item(trace, value)


_METHODS: dict[str, Callable[..., Any]] = {"copy": _copy, "astype": _astype, "item": _item, "tolist": _to_list}


def _new(trace: Trace, shape: Any, dtype: Any, order: str, zeroed: bool) -> Any:
    extents = conversion.as_shape(trace, shape)
    dtype = DOUBLE if dtype is None else as_dtype(trace, dtype)
    if (order := _order(trace, order, "C")) not in ("C", "F"):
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
    return _new(trace, shape, dtype, order, not trace.frame.definition.is_library)


@native(np.array)
def _array(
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
    copy, order = specializing.known(trace, copy), _order(trace, order, "K")
    converts = not isinstance(object, Array) or (dtype is not None and dtype != object.dtype)
    if copy is not None and not copy:
        if order in ("C", "F") or labelled.is_column(object):
            raise Declined("has `copy=False`, with a layout that is not known")
        if converts:
            failures.fail(trace, ValueError, "Unable to avoid copy while creating an array as requested.")
    if isinstance(object, Array) and (copy or converts):
        result = _copy_in_order(trace, object, dtype, order)
    else:
        result = conversion.as_array(trace, object, dtype, bool(copy))
        if order in ("C", "F") and isinstance(result, Array) and result.ndim:
            result = calls.call(trace, np.ascontiguousarray if order == "C" else np.asfortranarray, (result,))
    added = specializing.known(trace, ndmin) - result.ndim if isinstance(result, Array) else 0
    return indexing.get_item(trace, result, (None,) * added) if added > 0 else result


@native(np.asarray, np.asanyarray)
def _asarray(trace: Trace, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(trace, a, dtype, copy=copy, order=order)


@native(np.broadcast_to)
def _broadcast_to(trace: Trace, array: Any, shape: Any) -> Any:
    return arrays.broadcast_to(trace, conversion.as_array(trace, array), conversion.as_shape(trace, shape))


@native(np.broadcast_shapes)
def _broadcast_shapes(trace: Trace, *shapes: Any) -> Any:
    return tuple(map(integer, arrays.broadcast_shapes(trace, [(), *(conversion.as_shape(trace, s) for s in shapes)])))


@native(np.shape)
def _shape(trace: Trace, a: Any) -> Any:
    return tuple(map(integer, arrays.shape_of(_numeric(trace, a))))


@native(np.ndim)
def _ndim(trace: Trace, a: Any) -> int:
    return len(arrays.shape_of(_numeric(trace, a))) if conversion.is_array_like(a) or isinstance(a, Opaque) else 0


@native(np.isscalar)
def _isscalar(trace: Trace, element: Any) -> bool:
    return is_number(element) or isinstance(element, str | bytes)


@native(np.iscomplexobj)
def _iscomplexobj(trace: Trace, x: Any) -> Any:
    if not conversion.is_array_like(x):
        return False
    return flow.split(trace, _numeric(trace, x), lambda one: ufuncs.result_type(trace, one).kind == "c")


@native(np.result_type)
def _result_type(trace: Trace, *operands: Any) -> Any:
    def example(operand: Any) -> Any:
        kind = ufuncs.promotion_type(trace, operand) if is_numeric(operand) else specializing.known(trace, operand)
        return kind() if is_numeric(operand) and isinstance(kind, type) else kind

    return foreign.evaluate_now(trace, np.result_type, tuple(map(example, operands)))


@native(np.where)
def where(trace: Trace, condition: Any, *choices: Any) -> Any:
    if not choices:
        return calls.call(trace, np.nonzero, (condition,))
    if len(choices) != 2:
        failures.fail(trace, ValueError, "either both or neither of x and y should be given")
    operands = [_numeric(trace, operand) for operand in (condition, *choices)]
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
            return foreign.evaluate_now(trace, dtype.type, (value,))
        if isinstance(value, Opaque) and not labelled.is_column(value):
            value = conversion.as_number(trace, value, {"f": float, "c": complex}.get(dtype.kind, int))
        if is_number(value):
            is_checked = type_of(value) is int and not trace.frame.definition.is_library
            return settled((scalars.cast_checked if is_checked else scalars.cast)(trace, value, dtype))
        return arrays.scalar_if_rank_zero(trace, conversion.as_array(trace, value, dtype))


for _code in "?bhilqBHILQfFdD":
    _scalar_type(np.dtype(_code))


# Intrinsics.


def _indices(trace: Trace, indices: Sequence[Any]) -> list[Value]:
    return [indexing.as_index(trace, index) for index in indices]


@native(intrinsics.generate)
def _generate(trace: Trace, shape: Any, dtype: Any, element: Any) -> Any:
    def compute(indices: Sequence[Value]) -> Any:
        result = calls.call(trace, element, tuple(map(integer, indices)))
        return flow.split(trace, result, lambda one: arrays.scalar_if_rank_zero(trace, one))

    return arrays.generate(trace, conversion.as_shape(trace, shape), as_dtype(trace, dtype), compute)


@native(intrinsics.at)
def _at(trace: Trace, array: Any, *indices: Any) -> Any:
    if isinstance(array, Array) and array.ndim != len(indices):
        # An array of several possible ranks is traced with the indices of each.
        trace.refuse("the rank of this array depends on the data", "give it the same rank on every path")
    return settled(arrays.load(trace, array, _indices(trace, indices))) if isinstance(array, Array) else array


@native(intrinsics.put)
def _put(trace: Trace, array: Array, value: Any, *indices: Any) -> None:
    arrays.prepare_to_write(trace, array)
    arrays.store(trace, array, _indices(trace, indices), arrays.scalar_if_rank_zero(trace, value))


@native(intrinsics.strides)
def _strides(trace: Trace, array: Array) -> Any:
    return tuple(map(integer, arrays.steps_of(trace, array)))


@native(intrinsics.view)
def _view(trace: Trace, array: Array, shape: Any, steps: Any, offset: Any = 0, writeable: Any = True) -> Any:
    builder = trace.builder
    extents = [builder.scalar("maximum", extent, ZERO) for extent in _indices(trace, iteration.unpack(trace, shape))]
    start = builder.add(array.offset, indexing.as_index(trace, offset))
    flags = 0 if specializing.known(trace, writeable) else READ_ONLY
    return arrays.view(
        trace, array, start, tuple(extents), tuple(_indices(trace, iteration.unpack(trace, steps))), flags
    )


@native(intrinsics.is_dense)
def _is_dense(trace: Trace, array: Array) -> bool:
    return array.steps is None


@native(intrinsics.prefers_fortran)
def _prefers_fortran(trace: Trace, array: Array) -> bool:
    return arrays.prefers_fortran([array])


@native(intrinsics.order_of_derivatives)
def _order_of_derivatives(trace: Trace) -> int:
    return len(trace.levels)


@native(intrinsics.reduce_axes)
def _reduce_axes(trace: Trace, kind: str, array: Any, axes: Any, keepdims: Any = False) -> Any:
    axes, keepdims = specializing.known(trace, (axes, keepdims))
    return reductions.reduce_axes(trace, kind, conversion.as_array(trace, array), axes, keepdims)


@native(intrinsics.matrix_product)
def _matrix_product(trace: Trace, left: Array, right: Array) -> Any:
    return reductions.matrix_product(trace, left, right)


@native(intrinsics.primitive)
def _primitive(trace: Trace, name: str, *operands: Any) -> Any:
    operands = tuple(arrays.scalar_if_rank_zero(trace, operand) for operand in operands)
    dtype, weak = ufuncs.result_type(trace, *operands, 0.0), all(scalars.lift(trace, x).weak for x in operands)
    columns = zip(*[scalars.cast(trace, operand, dtype).parts for operand in operands], strict=True)
    parts = [trace.builder.scalar(name, *column) for column in columns]
    return settled(Scalar(parts[0], dtype if parts[0].type is ELEMENT_TYPES[dtype] else BOOLEAN, weak, *parts[1:]))


@native(intrinsics.call_python)
def _call_python(trace: Trace, function: Any, *arguments: Any, like: Any, pure: bool = True) -> Any:
    return callbacks.call_back(
        trace, function, arguments, description=f"`{foreign.name_of(function)}`", pure=pure, repeats=False, like=like
    )


@native(intrinsics.is_known)
def _is_known(trace: Trace, value: Any) -> bool:
    items = containers.static_items(value)
    return is_known(value if items is None else tuple(items))


@native(intrinsics.known)
def _known(trace: Trace, value: Any) -> Any:
    return specializing.known(trace, value)


@native(intrinsics.hidden)
def _hidden(trace: Trace, count: Any) -> Any:
    if not is_known(count):
        return count
    # The optimizer sees through this offset, so native code still has the constant.
    operands = constant(count, INT), constant(count + 1, INT)
    return integer(trace.builder.emit("offset", operands, (INT,)).result.bounded(0, count + 1))


@native(intrinsics.known_length)
def _known_length(trace: Trace, container: Any) -> Any:
    if isinstance(container, Opaque) and container.source is not None and container.handle.constant is not None:
        return specializing.known(trace, trace.inputs.part_of(container, ".__len__()", container.example.__len__))
    return specializing.known(trace, calls.call(trace, len, (container,)))


@native(intrinsics.refuse)
def _refuse(trace: Trace, message: Any, fix: Any) -> None:
    trace.refuse(message if isinstance(message, str) else "these arguments are not supported", fix)
