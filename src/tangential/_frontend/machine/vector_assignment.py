"""Assignment between vectors that may overlap.

NumPy copies the source of an overlapping assignment first, except between vectors whose steps have one sign. Those it
copies in place, element by element, so if the steps differ it can read what it has just written. We do the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tangential._frontend.machine import arrays
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Array
from tangential._ir.nodes import ONE, ZERO, Value


def assign(trace: Trace, target: Array, source: Any) -> None:
    """The user's `target[...] = source`, for arrays of any rank."""
    if not _order_may_matter(trace, target, source):
        arrays.assign(trace, target, source)
        return
    builder = trace.builder
    arrays.prepare_to_write(trace, target)
    arrays.require_broadcast(trace, source.shape, target.shape)
    descends = [builder.scalar("less", _step(trace, each), ZERO) for each in (target, source)]

    def through_a_copy() -> tuple[()]:
        arrays.assign(trace, target, source)
        return ()

    def in_place() -> list[Value]:
        backwards = builder.scalar("xor", descends[0], _starts_inside(trace, target, source))
        return builder.branch(
            backwards, lambda: _copy(trace, target, source, True), lambda: _copy(trace, target, source, False)
        )

    builder.branch(builder.scalar("xor", *descends), through_a_copy, in_place)


def _order_may_matter(trace: Trace, target: Array, source: Any) -> bool:
    if not isinstance(source, Array) or target.ndim != 1 or not source.shape or source.dtype != target.dtype:
        return False
    if source.shape[-1] is ONE or _step(trace, source) is _step(trace, target):
        return False
    pointers = source.pointer, target.pointer
    if source.pointer is target.pointer:
        return True
    return not trace.buffers.are_distinct(*pointers) and not any(_is_unshared(trace, each) for each in pointers)


def _is_unshared(trace: Trace, pointer: Value) -> bool:
    """A buffer made outside the current loop may yet be shared by the rest of the loop's body."""
    buffers = trace.buffers
    return buffers.is_same_iteration(pointer.region) and is_new(pointer) and buffers.is_sole_pointer(pointer)


def _step(trace: Trace, vector: Array) -> Value:
    return arrays.steps_of(trace, vector)[-1]


def _starts_inside(trace: Trace, target: Array, source: Array) -> Value:
    """NumPy's test for copying from the highest address down."""
    builder, (count,) = trace.builder, target.shape

    def lowest(vector: Array) -> Value:
        descent = builder.scalar("minimum", _step(trace, vector), ZERO)
        return builder.add(vector.offset, builder.multiply(builder.subtract(count, ONE), descent))

    step = _step(trace, source)
    span = builder.multiply(count, builder.scalar("maximum", step, builder.subtract(ZERO, step)))
    gap = builder.subtract(lowest(target), lowest(source))
    return builder.scalar("and", builder.scalar("less", ZERO, gap), builder.scalar("less", gap, span))


def _copy(trace: Trace, target: Array, source: Array, backwards: bool) -> tuple[()]:
    builder = trace.builder
    last = builder.subtract(target.shape[0], ONE)

    def write(indices: Sequence[Value]) -> None:
        place = [builder.subtract(last, indices[0])] if backwards else indices
        arrays.store(trace, target, place, arrays.load_broadcast(trace, source, place, target.shape))

    arrays.for_each(trace, target.shape, write, independent=False)
    return ()
