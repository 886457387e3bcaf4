"""Marking values that must not be differentiated, so that it is an error if they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary import worlds
from tangential._frontend.machine import heap
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import DETACHED, Array, Object, Opaque, Reference, Scalar
from tangential._ir.nodes import Attributes, Op, Value


def _varying_parts(value: Any) -> list[Value]:
    operands = []
    for leaf in leaves_of(value):
        if isinstance(leaf, Scalar):
            operands += [part for part in leaf.parts if part.type.is_float and part.constant is None]
        elif isinstance(leaf, Opaque) and leaf.cls is not str and leaf.handle.constant is None:
            operands.append(leaf.handle)
        elif isinstance(leaf, Reference) or (
            isinstance(leaf, Array) and leaf.dtype.kind in "fc" and not leaf.flags & DETACHED
        ):
            operands.append(leaf.pointer)
    return operands


def may_vary(value: Any) -> bool:
    return bool(_varying_parts(value))


def forbid(trace: Trace, value: Any, level: Level | None, error: DifferentiationError) -> None:
    """An error if the value is varied at that level, or at any."""
    forbid_together(trace, [value], level, error)


def forbid_together(trace: Trace, values: Sequence[Any], level: Level | None, error: DifferentiationError) -> None:
    """An error if every one of the values is varied."""
    groups = [
        _varying_parts(value) + [worlds.operand(trace, world, False) for world in worlds.of_objects(value)]
        for value in values
    ]
    if all(groups):
        sizes = tuple(map(len, groups)) if len(groups) > 1 else ()
        attributes = Attributes(level=level and level.number, diagnostic=error, groups=sizes)  # type: ignore[arg-type]
        trace.builder.emit(Op.FORBID, [operand for group in groups for operand in group], (), attributes)


def store_global(trace: Trace, holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, Object) and isinstance(value, Array | Object) and holder.fields.get("value") is value:
        return  # as after `state += step`
    if trace.here.depth:
        fix = "return it instead, or store tg.without_derivative(...)"
        error = trace.error("active-global", f"the global `{name}` is rebound to a differentiated value", fix)
        forbid(trace, value, None, error)
    heap.write(trace, holder, "value", value)
