"""The walks that tangent algebra ends in, and moving along a tangent, inside compiled code."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tangential import _protocols as protocols
from tangential._frontend import (
    arrays,
    calls,
    containers,
    conversion,
    failures,
    flow,
    foreign,
    heap,
    instances,
    objects,
    operators,
    scalars,
    structures,
    ufuncs,
)
from tangential._frontend.intrinsics import COMPILE_TIME
from tangential._frontend.natives import native
from tangential._frontend.structures import BY_VALUE, FLOAT, Walk, class_of
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    DOUBLE,
    READ_ONLY,
    Array,
    Object,
    Reference,
    Scalar,
    Variant,
    is_instance,
    is_list,
    is_number,
    is_numeric,
    settled,
    type_name,
)
from tangential._protocols import FieldRole, Fill, is_struct
from tangential._protocols.structs import declared_fields, is_closed, own_member
from tangential._protocols.zeros import manifold_zero

COMPILE_TIME.update({protocols.tangent_type, protocols.conforms, protocols.field_order, protocols.uniform})


def as_float(trace: Trace, value: Any) -> Any:
    """A leaf, where an int counts as a float."""
    if (
        isinstance(value, Array)
        or scalars.lift(trace, float(value) if type(value) is int else value).dtype.kind in "fc"
    ):
        return float(value) if type(value) is int else value
    return settled(scalars.cast(trace, value, DOUBLE, weak=True))


def like_leaf(trace: Trace, leaf: Any, element: Any) -> Any:
    """A leaf of the same type, from `element(indices)`."""
    if isinstance(leaf, Array):
        return arrays.generate(trace, leaf.shape, leaf.dtype, element)
    scalar = scalars.lift(trace, as_float(trace, leaf))
    return settled(scalars.cast(trace, element(()), scalar.dtype, scalar.weak))


def element_of(trace: Trace, leaf: Any, indices: Any) -> Scalar:
    if isinstance(leaf, Array):
        return arrays.load(trace, leaf, indices if leaf.ndim else ())
    return scalars.lift(trace, as_float(trace, leaf))


def _zero_leaf(trace: Trace, leaf: Any) -> Any:
    if isinstance(leaf, Array):
        return arrays.allocate(trace, leaf.shape, leaf.dtype, zeroed=True)
    return like_leaf(trace, leaf, lambda _: 0)


@native(protocols.zero_tangent_vector)
def zero_tangent(trace: Trace, value: Any, role: FieldRole = BY_VALUE) -> Any:
    walk = Walk(trace, "zero", functools.partial(_zero_leaf, trace))
    walk.manifold = lambda manifold, _, trail: zero_of_manifold(trace, manifold)
    return walk.visit(value, (), role)


def zero_of_manifold(trace: Trace, value: Any) -> Any:
    cls, fieldwise = class_of(value), Walk(trace, "manifold zero", functools.partial(_zero_leaf, trace))
    if own_member(cls, "zero_tangent_vector") is not None:
        return fieldwise.visit(objects.get_attribute(trace, value, "zero_tangent_vector"), (), FLOAT)
    if protocols.tangent_type(cls) is protocols.fieldwise_tangent_type(cls):
        fieldwise.manifold = lambda manifold, _, trail: zero_of_manifold(trace, manifold)
        return fieldwise.visit_parts(value, (), BY_VALUE, "")
    return fieldwise.visit(foreign.fold(trace, manifold_zero, (object.__new__(cls),), {}), (), FLOAT)


@native(protocols.as_tangent)
def _as_tangent(trace: Trace, value: Any) -> Any:
    class Containers(Walk):
        def is_branch(self, value: Any, role: FieldRole) -> bool:
            return issubclass(class_of(value), list | tuple | dict) and not is_struct(class_of(value))

        def is_leaf(self, value: Any, role: FieldRole) -> bool:
            return not self.is_branch(value, role)

    return Containers(trace, "as tangent", lambda leaf: as_float(trace, leaf) if is_number(leaf) else leaf).visit(value)


# Algebra.


class _Memberwise(Walk):
    """In a user's own struct every number takes part, and containers keep their types."""

    in_users_struct = False

    def is_leaf(self, value: Any, role: FieldRole) -> bool:
        return is_numeric(value) if self.in_users_struct else super().is_leaf(value, FLOAT)

    def is_branch(self, value: Any, role: FieldRole) -> bool:
        return structures.has_tangent(value, FLOAT)

    def roles(self, value: Any, parts: dict[Any, Any], role: FieldRole) -> dict[Any, FieldRole]:
        cls = class_of(value)
        if is_struct(cls) and issubclass(cls, protocols.Algebra):
            if not issubclass(cls, protocols.StructTangent):
                foreign.evaluate_now(self.trace, protocols.check_algebra, (cls,))
            return {name: FLOAT for name in parts if not is_closed(cls) or name in declared_fields(cls)}
        found = super().roles(value, parts, role)
        return {
            name: one for name, one in found.items() if not is_struct(cls) or structures.has_tangent(parts[name], one)
        }

    def result_class(self, cls: Any) -> Any:
        return cls if is_struct(cls) or cls is Fill or self.in_users_struct else structures.container_tangent_type(cls)

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        if class_of(value) is Fill and any(class_of(other) is not Fill for other in others):
            # A fill inside a struct takes the shape of what it meets.
            shaped = next(other for other in others if class_of(other) is not Fill)
            spread = _Memberwise(
                self.trace, "spread", lambda leaf, fill: like_leaf(self.trace, leaf, lambda _: fill), False
            )
            value = spread.visit(shaped, (value,), role, trail)
        outer, cls = self.in_users_struct, class_of(value)
        if is_struct(cls):
            self.in_users_struct = not issubclass(cls, protocols.StructTangent)
        try:
            return super().visit(value, others, role, trail)
        finally:
            self.in_users_struct = outer


def _apply_to_leaves(trace: Trace, label: str, function: Any, operands: tuple[Any, ...]) -> Any:
    """Returns NotImplemented if no operand has a shape."""
    spread = [
        objects.new_fill(trace, arrays.scalar_if_rank_zero(trace, x), Any)
        if is_numeric(x) and not arrays.shape_of(x)
        else x
        for x in operands
    ]
    place = next((place for place, x in enumerate(spread) if class_of(x) is not Fill), None)
    if place is None:
        return NotImplemented

    def leaf(first: Any, *rest: Any) -> Any:
        return function(first, (*rest[:place], first, *rest[place:]))

    return _Memberwise(trace, label, leaf, makes_tangent=False).visit(
        spread[place], (*spread[:place], *spread[place + 1 :])
    )


def _fill_values(trace: Trace, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(heap.read(trace, x, "value") if class_of(x) is Fill else x for x in operands)


@native(protocols.memberwise)
def _memberwise(trace: Trace, function: Any, *operands: Any) -> Any:
    def leaf(template: Any, leaves: tuple[Any, ...]) -> Any:
        result = calls.call(trace, function, leaves)
        if isinstance(template, Array):
            return conversion.as_array(trace, result)
        if all(scalars.lift(trace, x).weak for x in leaves if is_number(x)) and is_number(result):
            scalar = scalars.lift(trace, result)
            return settled(Scalar(scalar.value, scalar.dtype, True, scalar.imaginary))
        return result

    if all(map(is_numeric, operands)):
        return calls.call(trace, function, operands)
    if (result := _apply_to_leaves(trace, "memberwise", leaf, operands)) is not NotImplemented:
        return result
    hints = [heap.read(trace, x, "__annotation__") for x in operands if class_of(x) is Fill]
    value = leaf(0.0, tuple(as_float(trace, x) for x in _fill_values(trace, operands)))
    return objects.new_fill(trace, value, next((hint for hint in hints if hint is not Any), Any))


@native(protocols.sum_over_leaves)
def _sum_over_leaves(trace: Trace, function: Any, *operands: Any) -> Any:
    total = trace.new_object(dict, {"total": 0.0}, trace.site("total"))

    def leaf(template: Any, leaves: tuple[Any, ...]) -> None:
        term = calls.call(trace, function, leaves)
        heap.write(trace, total, "total", operators.binary(trace, "add", total.fields["total"], term))

    if all(map(is_numeric, operands)):
        leaf(None, operands)
    elif _apply_to_leaves(trace, "sum", leaf, operands) is NotImplemented:
        is_zero = operators.binary(trace, "eq", calls.call(trace, function, _fill_values(trace, operands)), 0)
        failures.check(
            trace, operators.truth(trace, is_zero), protocols.StructureError, "a fill has no shape to sum over"
        )
    result = scalars.lift(trace, total.fields["total"])
    return settled(Scalar(result.value, result.dtype, result.dtype == DOUBLE, result.imaginary))


# Moving.


class _Mover(Walk):
    """Moves in place what it can, and returns what has to be rebuilt. A leaf with two paths moves along both."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace, "move", self._move_leaf, makes_tangent=False)
        self.manifold = self._move_manifold

    def _move_leaf(self, leaf: Any, step: Any) -> Any:
        trace = self.trace
        moved = operators.binary(trace, "add", as_float(trace, leaf), step)
        if ufuncs.result_type(trace, moved).kind == "c" and ufuncs.result_type(trace, leaf).kind != "c":
            self.mismatch("", "a real value cannot move along a complex tangent")
        if isinstance(leaf, Array) and not leaf.flags & READ_ONLY and not self._in_tangent():
            arrays.assign(trace, leaf, moved, is_fresh=True)
            return leaf
        return like_leaf(trace, leaf, lambda indices: element_of(trace, moved, indices))

    def _in_tangent(self) -> bool:
        """A tangent is a pure value, whose arrays may be shared."""
        return any(issubclass(class_of(each), protocols.Tangent) for each in self._enclosing)

    def _move_manifold(self, value: Any, others: tuple[Any, ...], trail: str) -> Any:
        trace = self.trace
        step = _memberwise(trace, np.add, zero_of_manifold(trace, value), others[0])
        calls.call(trace, objects.class_member(trace, class_of(value), "move"), (value, step))
        return value

    def built(self, value: Any, result: Any) -> Any:
        trace = self.trace
        frozen = getattr(getattr(class_of(value), "__dataclass_params__", None), "frozen", False)
        if not is_instance(value) or frozen or (self._in_tangent() and len(self._enclosing) > 1):
            return result
        if is_list(value):
            if isinstance(value, Reference) or any(
                a is not b for a, b in zip(value.fields, containers.static_items(result) or ())
            ):
                containers.set_item(trace, value, slice(None), result)
        else:
            for key, part in structures.stored_parts(trace, result).items():
                if not isinstance(value, Object) or value.fields[key] is not part:
                    heap.write(trace, value, key, part)
        return value


def _require_mutable(trace: Trace, value: Any) -> None:
    frozen = getattr(getattr(class_of(value), "__dataclass_params__", None), "frozen", False)
    if not isinstance(value, Array) and (not is_instance(value) or frozen):
        failures.fail(
            trace, TypeError, f"cannot move a {type_name(value)} in place, since it is immutable: use `moved`"
        )


@native(protocols.move)
def _move(trace: Trace, value: Any, /, along: Any) -> None:
    _require_mutable(trace, value)
    _Mover(trace).visit(value, (along,))


@native(protocols.move_fields)
def _move_fields(trace: Trace, value: Any, /, along: Any) -> None:
    _require_mutable(trace, value)
    flow.split(trace, along, lambda one: _Mover(trace).visit_parts(value, (one,), BY_VALUE, ""))


class _Copy(Walk):
    """Copies the differentiable part, and keeps what is shared in it shared."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(
            trace, "moved", lambda leaf: arrays.copy_of(trace, leaf) if isinstance(leaf, Array) else leaf, False
        )
        self.manifold = lambda value, _, trail: instances.deep_copy(trace, value)
        self.region = trace.builder.region
        self.copies: dict[int, tuple[Any, Any]] = {}

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        in_tangent = any(issubclass(class_of(each), protocols.Tangent) for each in self._enclosing)
        if not isinstance(value, Array | Object) or self.trace.builder.region is not self.region or in_tangent:
            return super().visit(value, others, role, trail)
        if id(value) not in self.copies:
            self.trace.inputs.distinguish(value)
            self.copies[id(value)] = value, super().visit(value, others, role, trail)
        return self.copies[id(value)][1]


@native(protocols.moved)
def _moved(trace: Trace, value: Any, /, along: Any) -> Any:
    if isinstance(value, Variant) or isinstance(along, Variant):
        return flow.split_all(trace, (value, along), lambda *both: _moved(trace, *both))
    return _Mover(trace).visit(_Copy(trace).visit(value), (along,))
