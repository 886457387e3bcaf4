"""`vmap` in compiled code: one loop over the members, which fills an array for each leaf of their results."""

from __future__ import annotations

import functools
from typing import Any

from tangential._frontend.foreign import columns, foreign
from tangential._frontend.machine import arrays, failures, flow, scalars, specializing
from tangential._frontend.numeric import conversion
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents.structures import class_of, is_cache, rebuilt, stored_parts
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import is_instance, is_known, is_list, type_name
from tangential._frontend.values.stand_ins import Array, Keywords, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import INT, TRUE, ZERO, Attributes, Op, Region, Value, constant
from tangential._protocols import is_struct
from tangential._protocols.batches import NO_AXIS, NOTHING_TO_MAP, UNEQUAL_BATCHES, UNEQUAL_RESULTS, axes_of_parts

_FIX = "give and return arrays, in tuples, dicts and structs whose parts do not depend on the data"


def _parts_of(trace: Trace, value: Any) -> dict[Any, Any] | None:
    """None for a leaf."""
    cls = class_of(value)
    if isinstance(value, Reference) and is_list(value):
        specializing.try_to_keep_static(trace, value)
    if isinstance(value, Variant | Reference) or (isinstance(value, Opaque) and value.cls is not str):
        trace.refuse(f"vmap cannot see into this {type_name(value)} while compiling", _FIX)
    if not isinstance(value, tuple | Object) or not (is_struct(cls) or issubclass(cls, list | tuple | dict)):
        return None
    return {key: part for key, part in stored_parts(trace, value).items() if not is_cache(cls, key)}


def known_axes(trace: Trace, given: Any) -> Any:
    """As plain containers, since a dict or a struct is not a constant."""
    if is_instance(given) or isinstance(given, tuple):
        return {key: known_axes(trace, part) for key, part in (_parts_of(trace, given) or {}).items()}
    return specializing.known(trace, given, "an axis")


def _axes_of(trace: Trace, axes: Any, keys: Any) -> dict[Any, Any]:
    try:
        return axes_of_parts(axes, keys)
    except ValueError as error:
        failures.fail(trace, ValueError, str(error))


def _map(trace: Trace, value: Any, axes: Any, leaf: Any, trail: tuple[Any, ...]) -> Any:
    """A copy with `leaf(value, axis, trail)` at each number and array that has an axis."""
    if axes is None:
        return value
    value = conversion.as_array(trace, value) if columns.is_column(value) else value
    parts = _parts_of(trace, value)
    inner = _axes_of(trace, axes, parts)
    if parts is None:
        return leaf(value, axes, trail)
    new = {key: _map(trace, part, inner[key], leaf, (*trail, key)) for key, part in parts.items()}
    if all(new[key] is parts[key] for key in parts):
        return value
    return rebuilt(trace, class_of(value), new, trace.site(("vmap", *trail)))


def _require_axis(trace: Trace, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        failures.fail(trace, ValueError, NO_AXIS.format(axis=axis, rank=rank))
    return axis % rank


def _member(trace: Trace, index: Value | None, sizes: list[Value], value: Any, axis: int, trail: Any) -> Any:
    """With no index, this only adds to the sizes."""
    shape = arrays.shape_of(value)
    if not shape and not (len(trail) == 1 and (is_number(value) or isinstance(value, Array))):
        return value
    axis, steps = _require_axis(trace, axis, len(shape)), list(arrays.steps_of(trace, value))
    sizes.append(shape[axis])
    if index is None:
        return value
    offset = trace.builder.add(value.offset, trace.builder.multiply(index, steps.pop(axis)))
    view = arrays.view(trace, value, offset, shape[:axis] + shape[axis + 1 :], tuple(steps))
    return arrays.scalar_if_rank_zero(trace, view)


class _Stack:
    """The array for one leaf of the results. It is made in `outer`, the region before the loop."""

    def __init__(self, trace: Trace, outer: Region, count: Value, index: Value, value: Array | Scalar) -> None:
        builder, body, shape = trace.builder, trace.builder.region, arrays.shape_of(value)
        while body.parent is not outer:
            body = body.parent  # type: ignore[assignment]
        self.trace, self.extents = trace, None
        is_fixed = not any(map(body.contains, shape))
        with builder.inside(outer):
            self.array = arrays.allocate(trace, (count, *shape) if is_fixed else (ZERO,), value.dtype)
            if not is_fixed:
                self.extents = builder.allocate(constant(len(shape), INT), INT, zeroed=True)
        if not is_fixed:
            self._grow(count, index, shape)
        size = arrays.size_of(trace, shape)
        place = Array(self.array.pointer, builder.multiply(index, size), shape, None, value.dtype)
        arrays.assign(trace, place, value, is_fresh=True)

    def _known_shape(self, rank: int) -> arrays.Shape:
        loads = (self.trace.builder.load(self.extents, constant(at, INT), INT) for at in range(rank))  # type: ignore[arg-type]
        return tuple(arrays.as_extent(self.trace, extent) for extent in loads)

    def _grow(self, count: Value, index: Value, shape: arrays.Shape) -> None:
        """The first member decides the shape."""
        trace, builder = self.trace, self.trace.builder
        self.array.shape = (count, *shape)

        def start() -> tuple[()]:
            for at, extent in enumerate(shape):
                builder.store(self.extents, constant(at, INT), extent)  # type: ignore[arg-type]
            size = arrays.size_of(trace, self.array.shape + (arrays.TWO,) * (self.array.dtype.kind == "c"))
            element = self.array.pointer.operation.attributes.element  # type: ignore[union-attr]
            builder.emit(Op.RESERVE, (self.array.pointer, size), (), Attributes(element=element))
            return ()

        builder.branch(builder.scalar("equal", index, ZERO), start)
        arrays.require_same_shape(trace, self._known_shape(len(shape)), shape, UNEQUAL_RESULTS)

    def finished(self, axis: int) -> Array:
        array = self.array
        if self.extents is not None:
            shape = (array.shape[0], *self._known_shape(array.ndim - 1))
            array = arrays.copy_of(self.trace, Array(array.pointer, ZERO, shape, None, array.dtype))
        order, steps = list(range(1, array.ndim)), arrays.steps_of(self.trace, array)
        order.insert(_require_axis(self.trace, axis, array.ndim), 0)
        moved = (tuple(each[at] for at in order) for each in (array.shape, steps))
        return array if order[0] == 0 else arrays.view(self.trace, array, ZERO, *moved)  # type: ignore[arg-type]


def _plan(trace: Trace, result: Any, axes: Any, stack: Any, site: tuple[Any, ...]) -> Any:
    """Stores one member's result, and gives the function that makes the whole after the loop."""
    if isinstance(result, Opaque) and result.cls is not str:
        result = foreign.assumed_float(trace, result, "as a result")
    result = conversion.as_array(trace, result) if columns.is_column(result) else result
    if axes is not None and (isinstance(result, Array) or is_number(result)):
        _axes_of(trace, axes, None)
        leaf = result if isinstance(result, Array) else scalars.lift(trace, result)
        return functools.partial(stack(leaf).finished, axes)
    if (parts := _parts_of(trace, result)) is None:
        if not is_known(result):
            trace.refuse(f"vmap cannot stack this {type_name(result)}, or leave it unmapped", _FIX)
        return lambda: result
    inner, cls = _axes_of(trace, axes, parts), class_of(result)
    makers = {key: _plan(trace, part, inner[key], stack, (*site, key)) for key, part in parts.items()}
    return lambda: rebuilt(trace, cls, {key: make() for key, make in makers.items()}, site)


def call(trace: Trace, axes: Any, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    builder, sizes, makers = trace.builder, list[Value](), []
    given = dict(enumerate(arguments)) | {**keywords}
    inner = _axes_of(trace, axes[0], range(len(arguments))) | dict.fromkeys(keywords, 0)

    def members(index: Value | None) -> dict[Any, Any]:
        leaf = functools.partial(_member, trace, index, sizes)
        return {key: _map(trace, value, inner[key], leaf, (key,)) for key, value in given.items()}

    members(None)
    if not sizes:
        failures.fail(trace, ValueError, NOTHING_TO_MAP)
    count = sizes[0]
    for size in sizes:
        failures.check(trace, builder.scalar("equal", count, size), ValueError, UNEQUAL_BATCHES, count, size)
    outer = builder.region

    def step(index: Value) -> Value:
        named = members(index)
        with trace.at("member"):
            result = calls.call(trace, function, tuple(named.pop(at) for at in range(len(arguments))), named)
        stack = functools.partial(_Stack, trace, outer, count, index)
        makers.append(_plan(trace, result, axes[1], stack, (trace.site("stacked"),)))
        return TRUE

    flow.loop(trace, count, step)
    if not makers:
        failures.fail(trace, ValueError, "vmap was given an empty batch, and a function that cannot return")
    return makers[-1]()
