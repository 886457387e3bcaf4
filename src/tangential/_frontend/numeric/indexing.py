"""Basic indexing of arrays, which gives views. The library does the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, failures, flow, mixtures, scalars, vector_assignment
from tangential._frontend.numeric import conversion
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import INTEGER, is_mixed, is_number, settled
from tangential._frontend.values.queries import type_name, type_of
from tangential._frontend.values.stand_ins import Array, Opaque, Scalar, Variant
from tangential._intrinsics.registry import MEMBERS
from tangential._ir import integers
from tangential._ir.nodes import INT, ONE, ZERO, Op, Value, constant
from tangential._library.python import prelude

_NOT_AN_INDEX = "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"


def as_index(trace: Trace, value: Any) -> Value:
    """`operator.index(value)`."""
    if type(value) is int or (type(value) is Scalar and value.dtype is INTEGER):
        return scalars.lift(trace, value).value
    if isinstance(value, Variant):
        return scalars.lift(trace, flow.split(trace, value, lambda one: _index_scalar(trace, one))).value
    return _index_scalar(trace, value).value


def _index_scalar(trace: Trace, value: Any) -> Scalar:
    value = arrays.scalar_if_rank_zero(trace, value)
    if isinstance(value, Opaque):
        foreign.refuse_opaque(trace, value, "as an index")
    if is_mixed(value) and value.dtype.kind in "fc":
        return scalars.lift(trace, mixtures.split(trace, value, lambda one: _index_scalar(trace, one)))
    if not is_number(value) or scalars.lift(trace, value).dtype.kind in "fc":
        failures.fail(trace, TypeError, f"'{type_name(value)}' object cannot be interpreted as an integer")
    if scalars.lift(trace, value).dtype == np.uint64:
        return scalars.to_integer(trace, scalars.lift(trace, value))
    return scalars.cast(trace, value, INTEGER)


def wrap_index(trace: Trace, index: Value, extent: Value, template: str) -> Value:
    """A position in range, from an index that may count from the end. The message is given the index and extent."""
    if trace.here.unchecked and index.constant is None and trace.in_library:
        return index
    builder, bound = trace.builder, extent
    if extent.operation and extent.made_by(Op.MAXIMUM) and extent.operation.operands[1] is ZERO:
        bound = extent.operation.operands[0]
    negative = builder.scalar("less", index, ZERO)
    position = builder.select(negative, builder.scalar("wrapping_add", index, extent), index)
    is_natural = builder.scalar("less_equal", ZERO, position)
    within = builder.scalar("and", is_natural, builder.scalar("less", position, bound))
    failures.check(trace, within, IndexError, template, index, extent)
    return position


def slice_bounds(trace: Trace, part: slice, extent: Value) -> tuple[Value, Value, Value]:
    """The start, step and length, as `slice.indices` gives them."""
    builder = trace.builder
    step = ONE if part.step is None else as_index(trace, part.step)
    failures.check(trace, builder.scalar("not_equal", step, ZERO), ValueError, "slice step cannot be zero")
    backward = builder.scalar("less", step, ZERO)
    lowest = builder.select(backward, constant(-1, INT), ZERO)
    highest = builder.add(extent, lowest)

    def end(given: Any, default: Value) -> Value:
        if isinstance(given, Variant):
            chosen = flow.split(trace, given, lambda one: Scalar(end(one, default), INTEGER, True))
            return scalars.lift(trace, chosen).value
        if given is None:
            return default
        value = as_index(trace, given)
        from_end = builder.scalar("maximum", builder.scalar("wrapping_add", value, extent), lowest)
        return builder.select(builder.scalar("less", value, ZERO), from_end, builder.scalar("minimum", value, highest))

    start = end(part.start, builder.select(backward, highest, lowest))
    stop = end(part.stop, builder.select(backward, lowest, highest))
    return start, step, count_steps(trace, start, stop, step)


def count_steps(trace: Trace, start: Value, stop: Value, step: Value) -> Value:
    """`len(range(start, stop, step))`."""
    builder = trace.builder
    if step.constant in (1, -1):
        count = builder.multiply(builder.subtract(stop, start), step)
    else:
        count = builder.scalar("negate", builder.scalar("floor_divide", builder.subtract(start, stop), step))
    return count if integers.compare("less_equal", ZERO, count) else builder.scalar("maximum", count, ZERO)


def _as_parts(trace: Trace, index: Any) -> tuple[Any, ...]:
    index = trace.interpreter.unpack(index) if type_of(index) is prelude.Row else index
    parts = index if isinstance(index, tuple) else (index,)
    return tuple(_as_part(trace, part) for part in parts)


def _as_part(trace: Trace, part: Any) -> Any:
    if is_mixed(part) and part.dtype.kind in "fc":
        return _index_scalar(trace, part)
    return arrays.scalar_if_rank_zero(trace, part) if isinstance(part, Array) and part.dtype.kind in "iu" else part


def _is_basic(trace: Trace, part: Any) -> bool:
    if is_number(part):
        if (kind := scalars.lift(trace, part).dtype.kind) in "fc":
            failures.fail(trace, IndexError, _NOT_AN_INDEX)
        return kind != "b"
    if type_of(part) in (str, dict):
        failures.fail(trace, IndexError, _NOT_AN_INDEX)
    return part is None or part is Ellipsis or isinstance(part, slice)


def _locate(trace: Trace, array: Array, parts: tuple[Any, ...]) -> tuple[Array, list[Value] | None]:
    """The view that basic indices select, or else the array and the indices of one element."""
    builder = trace.builder
    used = sum(part is not None and part is not Ellipsis for part in parts)
    if used > array.ndim:
        message = f"too many indices for array: array is {array.ndim}-dimensional, but {used} were indexed"
        failures.fail(trace, IndexError, message)

    def position(part: Any, axis: int) -> Value:
        template = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        return wrap_index(trace, as_index(trace, part), array.shape[axis], template)

    if len(parts) == array.ndim and all(map(is_number, parts)):
        return array, [position(part, axis) for axis, part in enumerate(parts)]
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    if len(ellipses) > 1:
        failures.fail(trace, IndexError, "an index can only have a single ellipsis ('...')")
    parts = (*parts[: ellipses[0]], *[slice(None)] * (array.ndim - used), *parts[ellipses[0] + 1 :])
    offset, old_steps, axis = array.offset, arrays.steps_of(trace, array), 0
    shape: list[Value] = []
    steps: list[Value] = []
    for part in parts:
        if part is None:
            shape.append(ONE)
            steps.append(ZERO)
            continue
        if isinstance(part, slice):
            start, step, length = slice_bounds(trace, part, array.shape[axis])
            shape.append(length)
            steps.append(builder.multiply(step, old_steps[axis]))
        else:
            start = position(part, axis)
        offset = builder.add(offset, builder.multiply(start, old_steps[axis]))
        axis += 1
    return arrays.view(trace, array, offset, tuple(shape), tuple(steps)), None


def row(trace: Trace, array: Array, position: Value) -> Any:
    """`array[position]`, for a position that is in range."""
    if array.ndim == 1:
        return settled(arrays.load(trace, array, (position,)))
    offset = trace.builder.add(array.offset, trace.builder.multiply(position, arrays.steps_of(trace, array)[0]))
    row = Array(array.pointer, offset, array.shape[1:], array.steps and array.steps[1:], array.dtype, array.flags)
    return row.as_new_view()


def get_item(trace: Trace, array: Array, index: Any) -> Any:
    def get(*parts: Any) -> Any:
        if not all(_is_basic(trace, part) for part in parts):
            return trace.interpreter.call(MEMBERS[np.ndarray, "__getitem__"], (array, parts))
        selected, indices = _locate(trace, array, parts)
        if indices is not None:
            return settled(arrays.load(trace, selected, indices))
        # An array of rank 0 selects as an int does, but gives a copy.
        has_array = any(isinstance(part, Array) for part in (index if isinstance(index, tuple) else (index,)))
        return arrays.copy_of(trace, selected) if has_array else selected

    return flow.split_all(trace, _as_parts(trace, index), get)


def set_item(trace: Trace, array: Array, index: Any, value: Any) -> None:
    def put(value: Any, *parts: Any) -> None:
        if not all(_is_basic(trace, part) for part in parts):
            trace.interpreter.call(MEMBERS[np.ndarray, "__setitem__"], (array, parts, value))
            return
        source = conversion.as_numeric(trace, value)
        selected, indices = _locate(trace, array, parts)
        if not isinstance(source, Array):
            if type_of(source) is complex and array.dtype.kind != "c":
                failures.fail(trace, TypeError, "float() argument must be a string or a real number, not 'complex'")
            source = scalars.cast_checked(trace, source, array.dtype)
        elif indices is not None:
            source = conversion.only_element(trace, source, ValueError, "setting an array element with a sequence.")
        if indices is None:
            if not _is_same_view(selected, source):
                vector_assignment.assign(trace, selected, source)
        else:
            arrays.prepare_to_write(trace, array)
            arrays.store(trace, array, indices, source)

    flow.split_all(trace, (value, *_as_parts(trace, index)), put)


def _is_same_view(left: Array, right: Any) -> bool:
    """As in the assignment that ends `a[1:] += b`."""
    if not isinstance(right, Array) or left.dtype != right.dtype or left.flags:
        return False
    return all(getattr(left, name) == getattr(right, name) for name in ("pointer", "offset", "shape", "steps"))
