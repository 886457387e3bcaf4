"""The operator `is`."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from tangential._frontend.data_model import callables, operators
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, flow, heap, mixtures, patterns
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.numbers import boolean, is_mixed, is_number
from tangential._frontend.values.queries import is_same_constant, type_of
from tangential._frontend.values.stand_ins import Abstract, Array, Object, Opaque, Reference, Variant
from tangential._ir.nodes import BOOL, FALSE, TRUE, Op, Value


def is_identical(trace: Trace, left: Any, right: Any, is_equality: bool = False) -> Value:
    builder = trace.builder
    may_be_copy = isinstance(left, Object | Array) and isinstance(right, Object | Array) and left is not right
    if (
        may_be_copy
        and not trace.in_library
        and (trace.store.origin(left) is right or trace.store.origin(right) is left)
    ):
        _refuse_original(trace)
    if isinstance(left, Object) and isinstance(right, Object):
        left, right = trace.store.origin(left), trace.store.origin(right)
    if left is right:
        return TRUE
    if isinstance(left, Variant) or isinstance(right, Variant):
        variant, other = (left, right) if isinstance(left, Variant) else (right, left)
        result: Value = FALSE
        for tag, alternative in variant.alternatives.items():
            if not isinstance(alternative, Abstract) and not isinstance(other, Abstract):
                matches: Value = TRUE if is_same_constant(alternative, other) else FALSE
            else:
                matches = is_identical(trace, alternative, other)
            result = builder.scalar("or", result, builder.scalar("and", flow.has_tag(trace, variant, tag), matches))
        return result
    if callables.are_comparable(left, right):
        return callables.compare(trace, left, right, is_equality, functools.partial(is_identical, trace))
    orders = (left, right), (right, left)
    if any(isinstance(side, Opaque) and side.cls in (None, type_of(other)) for side, other in orders):
        return operators.truth(trace, foreign.convert(trace, bool, left, right, by=operator.is_))
    if is_number(left) and is_number(right) and (is_mixed(left) or is_mixed(right)):
        same = mixtures.split_all(trace, (left, right), lambda *both: boolean(is_identical(trace, *both)))
        return operators.truth(trace, same)
    if type_of(left) is not type_of(right):
        return FALSE
    if any(type(side) is float and math.isnan(side) for side in (left, right)):  # as in `value is np.nan`
        return builder.scalar(
            "and", *(operators.truth(trace, operators.binary(trace, "ne", side, side)) for side in (left, right))
        )
    if is_number(left):
        return operators.truth(trace, operators.binary(trace, "eq", left, right))
    if isinstance(left, Object | Reference) and trace.store.lent:
        _require_own(trace, left, right)
    if isinstance(left, Reference) or isinstance(right, Reference):
        trace.observed.identified.add(type_of(left))
    if isinstance(left, Reference) and isinstance(right, Reference):
        return builder.emit(Op.SAME, (left.pointer, right.pointer), (BOOL,)).result
    if isinstance(left, Object | Reference):
        for side in (left, right):
            if isinstance(side, Object):
                trace.inputs.distinguish(side)
                if side.frozen is not None and not trace.plan.has(Decision.IN_MEMORY, side.site):
                    trace.store.move_to_heap(side.frozen)
        return FALSE
    if isinstance(left, Array):
        return _is_same_array(trace, left, right)
    return TRUE if not isinstance(left, Compound) and is_same_constant(left, right) else FALSE


def refuse_cache_key(trace: Trace, mapping: Any, key: Any) -> None:
    """For a lookup that may miss, and would then store a result."""
    if isinstance(mapping, Object) and not trace.inputs.is_stand_in(trace.store.origin(mapping)):
        return
    for part in tuple.__iter__(key) if isinstance(key, tuple) else ():
        refuse_cache_key(trace, mapping, part)
    if isinstance(key, Object) and key in trace.store.origins and trace.inputs.as_key(key) is not key:
        _refuse_original(trace)


def _refuse_original(trace: Trace) -> None:
    """The results that are stored for it have no derivative. The general tier also tries the branch for a miss."""
    message = "this recognizes a differentiated value by another path, which may lead to results that were cached"
    trace.refuse(message, "pass a copy, or use an index or a name")


def _require_own(trace: Trace, *sides: Any) -> None:
    """A copy of what Python holds cannot tell which object it is. For a container, a class's own `==` decides."""
    if sides[0].cls.__eq__ is not object.__eq__ and trace.here.frame.definition.is_library:
        return
    for side in (each for each in sides if isinstance(each, Object | Reference)):
        for site in trace.store.lent.keys() & {heap.site_of(side), *(getattr(side, "frozen", None) or ())}:
            message = f"this asks which object `{trace.store.lent[site]}` gave, and compiled code has only a copy of it"
            trace.refuse(message, "keep the objects in a list or a dict")


def _is_same_array(trace: Trace, left: Array, right: Array) -> Value:
    builder = trace.builder
    if (left.ndim, left.dtype) != (right.ndim, right.dtype):
        return FALSE
    trace.buffers.note_escape(left.pointer)
    trace.buffers.note_escape(right.pointer)
    trace.inputs.distinguish(left, right)
    same = builder.emit(Op.SAME, (left.pointer, right.pointer), (BOOL,)).result
    for a, b in zip(*((x.offset, *x.shape, *arrays.steps_of(trace, x)) for x in (left, right)), strict=True):
        same = builder.scalar("and", same, builder.scalar("equal", a, b))
    # Elements do not tell an array from a view of them. To a container that looks for one, either will do.
    if same is not FALSE and not trace.in_library and not _are_in_own_buffers(trace, left, right):
        patterns.rely_on_identity(trace, left)
        if left.identity or right.identity:
            message = "these may be two views of the same elements, which `is` tells apart"
            trace.refuse(message, "keep a flag or an index")
    return same


def _are_in_own_buffers(trace: Trace, left: Array, right: Array) -> bool:
    def starts_one(pointer: Value) -> bool:
        if pointer.operation is None:
            return pointer.region is trace.entry.body
        return is_new(pointer) or pointer.operation.name in (Op.WITH_SHADOW, Op.CALLBACK)

    return left.pointer is not right.pointer and starts_one(left.pointer) and starts_one(right.pointer)
