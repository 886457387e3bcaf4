"""Turning sequences into arrays, and arrays into numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.foreign import columns, foreign
from tangential._frontend.machine import arrays, failures, flow, mixtures, scalars
from tangential._frontend.numeric import indexing
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Range
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.numbers import COMPLEX, DOUBLE, integer, is_mixed, is_number, is_numeric
from tangential._frontend.values.queries import is_list, is_small, type_name, type_of
from tangential._frontend.values.stand_ins import NOTHING, Array, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import INT, ONE, TRUE, ZERO, Value, constant

Shape = tuple[Value, ...]
_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape: {} and {}"


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | range | Range) or is_list(value)


def is_array_like(value: Any) -> bool:
    return is_numeric(value) or is_sequence(value) or columns.is_column(value)


def as_numeric(trace: Trace, value: Any) -> Any:
    """A number as it is, and anything else as an array."""
    return value if is_numeric(value) else as_array(trace, value)


def as_array(trace: Trace, value: Any, dtype: np.dtype | None = None, copy: bool = False) -> Any:
    if isinstance(value, Variant):
        return flow.split(trace, value, lambda one: as_array(trace, one, dtype, copy))
    if value is None:
        failures.fail(trace, TypeError, "unsupported operand type: 'NoneType'")
    value = _unwrapped(trace, value)
    if isinstance(value, Array):
        return arrays.copy_of(trace, value, dtype) if copy or (dtype is not None and dtype != value.dtype) else value
    items = _static_items(value) or ()
    if any(isinstance(item, Variant) for item in items):
        return flow.split_all(trace, items, lambda *plain: as_array(trace, plain, dtype, copy))
    dtypes: list[np.dtype] = []
    shape = _measure(trace, value, dtypes)
    dtype = dtype or (np.result_type(*dict.fromkeys(dtypes)) if dtypes else DOUBLE)
    if is_small(shape) and (numbers := _flatten(trace, value)) is not None:
        parts = [part for number in numbers for part in _element(trace, number, dtype).parts]
        return arrays.from_values(trace, shape, dtype, parts)
    result = arrays.allocate(trace, shape, dtype)
    _fill(trace, result, value)
    return result


def _element(trace: Trace, number: Any, dtype: np.dtype) -> Scalar:
    return (scalars.cast_checked if type_of(number) in (int, float) else scalars.cast)(trace, number, dtype)


def _unwrapped(trace: Trace, value: Any) -> Any:
    if is_numeric(value) or is_sequence(value):
        return value
    if columns.is_column(value):
        return columns.numbers_of(trace, value)
    if isinstance(value, Opaque):
        return foreign.assumed_float(trace, value, "as an array")
    if (method := trace.interpreter.special_method(value, "__array__")) is not None:
        return method()
    trace.refuse(f"an array cannot be made of '{type_name(value)}' objects", "keep them in a list")


def _static_items(value: Any) -> Any:
    if isinstance(value, Object) and is_list(value):
        return tuple(value.fields)
    return value if isinstance(value, tuple) else None


def _measure(trace: Trace, value: Any, dtypes: list[np.dtype]) -> Shape:
    if isinstance(value, Variant):
        extents = flow.split(trace, value, lambda one: tuple(map(integer, _measure(trace, one, dtypes))))
        return _extents(trace, extents)
    value = _unwrapped(trace, value)
    if is_numeric(value):
        dtypes.append(value.dtype if isinstance(value, Array) else scalars.lift(trace, value).dtype)
        return arrays.shape_of(value)
    if (items := _static_items(value)) is not None:
        shapes = [_measure(trace, item, dtypes) for item in items] or [()]
        for shape in shapes[1:]:
            if shape != shapes[0]:
                arrays.require_same_shape(trace, shapes[0], shape, _RAGGED)
        return (constant(len(items), INT), *shapes[0])
    length, item_at = trace.interpreter.as_sequence(value)
    if isinstance(value, Reference) and value.layout.pattern(ITEM) is NOTHING:
        return (length,)
    rest: list[Shape] = []

    def first() -> Any:
        rest.append(_measure(trace, item_at(ZERO), dtypes))
        return tuple(map(integer, rest[0]))

    def none() -> Any:
        return tuple(extent.constant or 0 for extent in rest[0]) if rest else ()

    return (length, *_extents(trace, flow.branch(trace, trace.builder.scalar("less", ZERO, length), first, none)))


def _extents(trace: Trace, extents: Any) -> Shape:
    if isinstance(extents, Variant):
        trace.refuse("the items of this sequence differ in rank", "give them all one shape")
    return tuple(trace.builder.scalar("maximum", scalars.lift(trace, extent).value, ZERO) for extent in extents)


def _flatten(trace: Trace, value: Any) -> list[Any] | None:
    if is_number(value):
        return [value]
    if isinstance(value, Array):
        return arrays.elements_of(trace, value) if is_small(value.shape) else None
    items = value if isinstance(value, range) else _static_items(value)
    if items is None:
        return None
    nested = [_flatten(trace, item) for item in items]
    return None if any(part is None for part in nested) else [number for part in nested for number in part or ()]


def _fill(trace: Trace, target: Array, value: Any) -> None:
    if isinstance(value, Variant):
        flow.split(trace, value, lambda one: _fill(trace, target, one))
        return
    value = _unwrapped(trace, value)
    if is_numeric(value):
        arrays.require_same_shape(trace, target.shape, arrays.shape_of(value), _RAGGED)
        shape, value = target.shape, _element(trace, value, target.dtype) if is_number(value) else value
        arrays.for_each(
            trace, shape, lambda at: arrays.store(trace, target, at, arrays.load_broadcast(trace, value, at, shape))
        )
        return
    length, item_at = trace.interpreter.as_sequence(value)
    arrays.require_same_shape(trace, target.shape[:1], (length,), _RAGGED)

    def fill_row(position: Value) -> Value:
        offset = trace.builder.multiply(position, arrays.size_of(trace, target.shape[1:]))
        row = Array(target.pointer, trace.builder.add(target.offset, offset), target.shape[1:], None, target.dtype)
        _fill(trace, row, item_at(position))
        return TRUE

    if _static_items(value) is None:
        flow.loop(trace, length, fill_row)
    else:
        for position in range(length.constant):
            fill_row(constant(position, INT))


def only_element(trace: Trace, array: Array, cls: type, message: str) -> Scalar:
    failures.check(trace, trace.builder.scalar("equal", arrays.size_of(trace, array.shape), ONE), cls, message)
    return arrays.load(trace, array, (ZERO,) * array.ndim)


def as_number(trace: Trace, value: Any, cls: type) -> Any:
    """The number that `cls(value)` converts, where `cls` is float, int or complex."""
    if isinstance(value, Array):
        if value.ndim:
            failures.fail(trace, TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        value = arrays.load(trace, value, ())
    if is_mixed(value) and value.dtype.kind == "c" and cls is not complex:
        return mixtures.split(trace, value, lambda one: as_number(trace, one, cls))
    if is_number(value):
        if cls is not complex and type_of(value) is complex:
            failures.fail(trace, TypeError, f"{cls.__name__}() argument must be a real number, not 'complex'")
        return value
    if isinstance(value, Opaque | str):
        return foreign.convert(trace, cls, value)
    if (method := trace.interpreter.special_method(value, f"__{cls.__name__}__")) is not None:
        return method()
    failures.fail(trace, TypeError, f"{cls.__name__}() argument must be a real number, not '{type_name(value)}'")


def as_float(trace: Trace, value: Any) -> Scalar:
    return scalars.cast(trace, as_number(trace, value, float), DOUBLE, weak=True)


def as_complex(trace: Trace, value: Any) -> Scalar:
    return scalars.cast(trace, as_number(trace, value, complex), COMPLEX, weak=True)


def as_shape(trace: Trace, shape: Any) -> Shape:
    shape = arrays.scalar_if_rank_zero(trace, shape)
    extents = (shape,) if is_number(shape) else trace.interpreter.unpack(shape)
    return tuple(arrays.as_extent(trace, indexing.as_index(trace, extent)) for extent in extents)
