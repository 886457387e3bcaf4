"""`move`, `moved` and `sum_tied` inside compiled code. The whole tangent is checked before anything moves."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential import _protocols as protocols
from tangential._frontend.data_model import containers, objects, operators
from tangential._frontend.machine import arrays, flow, heap
from tangential._frontend.natives import copying
from tangential._frontend.numeric import ufuncs
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents import structures, ties
from tangential._frontend.tangents.protocol_functions import (
    add_at,
    element_of,
    like_leaf,
    sum_over_leaves,
    zero_of_manifold,
)
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT, Walk, class_of, is_frozen, map_flat, stored_parts
from tangential._frontend.tangents.ties import Once, Ties
from tangential._frontend.values.queries import is_instance, is_list
from tangential._frontend.values.stand_ins import READ_ONLY, UNBOUND, Array, Reference, Variant
from tangential._intrinsics.registry import native
from tangential._protocols import FieldRole, is_manifold


class _Steps(Walk):
    """Checks a tangent, and finds the `totals` of what is tied."""

    is_strict = True

    def __init__(self, shared: Ties) -> None:
        super().__init__(shared.trace, "steps", lambda *_: None)
        self.ties, self.region = shared, shared.trace.builder.region
        self.manifold = lambda value, others, trail: _full_step(self.trace, value, others[0], trail)
        self.totals: dict[Any, Any] = {}
        self.read: set[Any] = set()
        self.written: set[Any] = set()
        self._overlapping = {shared.identity(view) for views in shared.overlaps for view in views}

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        super().visit(value, others, role, trail)
        identity = self.ties.identity(value)
        if not self.in_tangent and (self.ties.is_tied(value) or identity in self._overlapping):
            if self.trace.builder.region is not self.region:
                ties.refuse(self.trace)
            step = _as_tangent_of(self.trace, value, others[0], role)
            if identity in self.totals:
                step = add_at(self.trace, self.totals[identity], step, trail)
            self.totals[identity] = step

    def aligned(self, value: Any, other: Any, trail: str) -> Any:
        step = super().aligned(value, other, trail)
        if ufuncs.result_type(self.trace, step).kind == "c" and ufuncs.result_type(self.trace, value).kind != "c":
            self.mismatch(trail, "a real value cannot move along a complex tangent")
        if isinstance(value, Array):
            self.written.add(value.pointer)
        if isinstance(step, Array):
            self.read.add(step.pointer)
        return step

    @property
    def may_overlap(self) -> bool:
        """Whether moving in place could change the tangent."""
        unknown = [not all(map(self.trace.buffers.is_sole_pointer, side)) for side in (self.read, self.written)]
        return bool(self.read & self.written) or all(unknown)

    def overlaid(self, starts_at_zero: bool) -> dict[Any, Array]:
        """New arrays that overlap as the value's do, each moved along every path that reaches its elements."""
        trace, builder, results = self.trace, self.trace.builder, {}
        for views in self.ties.overlaps:
            places = [ties.placement(trace, view) for view in views]
            low, high = ties.bounds(trace, places)
            size = arrays.as_extent(trace, builder.subtract(high, low))
            pointer = arrays.allocate(trace, (size,), views[0].dtype, zeroed=True).pointer
            for view, place in zip(views, places, strict=True):
                new = Array(pointer, builder.subtract(place.offset, low), view.shape, place.steps, view.dtype)
                results[self.ties.identity(view)] = new
                if not starts_at_zero:
                    arrays.assign(trace, new, view, is_fresh=True)
        for identity, new in results.items():
            _add_in_place(trace, new, self.totals[identity])
        return results


def _as_tangent_of(trace: Trace, value: Any, step: Any, role: FieldRole) -> Any:
    """A step with the value's own shapes and dtypes, and no fills or plain containers."""
    walk = Walk(trace, "total", lambda leaf, part: like_leaf(trace, leaf, lambda at: element_of(trace, part, at)))
    walk.manifold = lambda manifold, others, trail: _full_step(trace, manifold, others[0], trail)
    return walk.visit(value, (step,), role)


def _full_step(trace: Trace, manifold: Any, tangent: Any, trail: str) -> Any:
    """Its own `move` gets a tangent of full shape, which it is free to overwrite."""
    return add_at(trace, zero_of_manifold(trace, manifold), tangent, trail)


def _sum(trace: Trace, leaf: Any, step: Any, indices: Any) -> Any:
    return operators.binary(trace, "add", element_of(trace, leaf, indices), element_of(trace, step, indices))


def _add_in_place(trace: Trace, array: Array, step: Any) -> None:
    arrays.prepare_to_write(trace, array)

    def add(flat: Array, part: Any) -> None:
        arrays.for_each(trace, flat.shape, lambda at: arrays.store(trace, flat, at, _sum(trace, flat, part, at)))

    map_flat(trace, add, array, step)


def call_move(trace: Trace, manifold: Any, step: Any) -> None:
    cls = class_of(manifold)

    def move() -> None:
        calls.call(trace, objects.class_member(trace, cls, "move"), (manifold, step))

    if trace.here.depth:
        move()
    else:
        # Renormalizing, as many exponential maps do, would round a value that should not change.
        flow.branch(trace, operators.truth(trace, sum_over_leaves(trace, np.count_nonzero, step)), move, lambda: None)


class _Mover(Once):
    """Returns the moved value. In place, that is the value itself wherever it can be changed."""

    def __init__(self, steps: _Steps) -> None:
        super().__init__(steps.ties, "move", self._move_leaf)
        self.in_place, self.totals = steps.ties.in_place, steps.totals
        self.manifold = self._move_manifold
        self.overlaid = steps.overlaid(starts_at_zero=False)

    def _move_leaf(self, leaf: Any, step: Any) -> Any:
        trace = self.trace
        if isinstance(leaf, Array) and not self.in_tangent:
            if self.in_place and not leaf.flags & READ_ONLY:
                _add_in_place(trace, leaf, step)
                return leaf
            if (new := self.overlaid.get(self.ties.identity(leaf))) is not None:
                return new
        return map_flat(trace, lambda x, dx: like_leaf(trace, x, lambda at: _sum(trace, x, dx, at)), leaf, step)

    def _move_manifold(self, value: Any, others: tuple[Any, ...], trail: str) -> Any:
        step = _full_step(self.trace, value, others[0], trail)
        with self.trace.at(self.trace.node, trail):
            result = value if self.in_place else copying.copy_by_paths(self.trace, value)
            call_move(self.trace, result, step)
        return result

    def built(self, value: Any, result: Any) -> Any:
        trace = self.trace
        if not self.in_place:
            return result
        if isinstance(value, Reference) and is_list(value):
            if self.in_tangent and len(self.enclosing) > 1:
                return result
            containers.set_item(trace, value, slice(None), result)
            return value
        old, new = stored_parts(trace, value), stored_parts(trace, result)
        changes = {key: new.get(key, UNBOUND) for key in old if new.get(key, UNBOUND) is not old[key]}
        is_fixed = not is_instance(value) or is_frozen(value) or (self.in_tangent and len(self.enclosing) > 1)
        if is_fixed and any(part is not UNBOUND for part in changes.values()):
            return result
        for key, part in changes.items():
            if is_list(value):
                containers.set_item(trace, value, key, part)
            else:
                heap.write(trace, value, key, part)
        return value


def _checked(trace: Trace, value: Any, along: Any, in_place: bool, as_fields: bool = False) -> _Steps:
    if value is not None or in_place:
        structures.require_tangent(trace, value)
    steps = _Steps(Ties(trace, value, in_place))
    (steps.visit_parts if as_fields else steps.visit)(value, (along,), BY_VALUE, "")
    return steps


def _move_in_place(trace: Trace, value: Any, along: Any, as_fields: bool) -> None:
    if isinstance(value, Variant) or isinstance(along, Variant):
        return flow.split_all(trace, (value, along), lambda *both: _move_in_place(trace, *both, as_fields))  # type: ignore[call-arg, no-any-return]
    structures.require_tangent(trace, value)
    if isinstance(value, Array):
        is_mutable = not value.flags & READ_ONLY
    else:
        is_mutable = is_instance(value) and (not is_frozen(value) or (is_manifold(value.cls) and not as_fields))
    if not is_mutable:
        structures.fail_about(trace, "cannot move {} in place, since it is immutable: use `moved(x, along=...)`", value)
    steps = _checked(trace, value, along, True, as_fields)
    if steps.may_overlap:
        copy = Walk(trace, "along", lambda x: arrays.copy_of(trace, x) if isinstance(x, Array) else x, False)
        along = copy.visit(along, (), FLOAT)
    mover = _Mover(steps)
    (mover.visit_parts if as_fields else mover.visit)(value, (along,), BY_VALUE, "")


@native(protocols.move)
def _move(trace: Trace, value: Any, /, along: Any) -> None:
    _move_in_place(trace, value, along, as_fields=False)


@native(protocols.move_fields)
def _move_fields(trace: Trace, value: Any, /, along: Any) -> None:
    _move_in_place(trace, value, along, as_fields=True)


@native(protocols.moved)
def _moved(trace: Trace, value: Any, /, along: Any) -> Any:
    if isinstance(value, Variant) or isinstance(along, Variant):
        return flow.split_all(trace, (value, along), lambda *both: _moved(trace, *both))
    return _Mover(_checked(trace, value, along, in_place=False)).visit(value, (along,))


@native(protocols.sum_tied)
def _sum_tied(trace: Trace, value: Any, tangent: Any, /) -> Any:
    steps = _checked(trace, value, tangent, in_place=False)
    overlaid = steps.overlaid(starts_at_zero=True)

    def leaf(like: Any, step: Any) -> Any:
        total = step if walk.in_tangent else overlaid.get(steps.ties.identity(like), step)
        return like_leaf(trace, like, lambda indices: element_of(trace, total, indices))

    walk = Once(steps.ties, "sum tied", leaf, makes_tangent=True)
    walk.totals = steps.totals
    walk.manifold = lambda manifold, others, trail: _full_step(trace, manifold, others[0], trail)
    return walk.visit(value, (tangent,))
