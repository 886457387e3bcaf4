"""Zero tangents, and the walks that tangent algebra ends in, inside compiled code."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tangential import _protocols as protocols
from tangential._frontend.data_model import objects, operators
from tangential._frontend.foreign.folding import evaluate_now, fold
from tangential._frontend.machine import arrays, failures, heap, scalars, specializing
from tangential._frontend.numeric import conversion
from tangential._frontend.state.trace import Trace
from tangential._frontend.syntax import calls
from tangential._frontend.tangents import structures
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT, Walk, class_of, map_flat
from tangential._frontend.values.compounds import Partial
from tangential._frontend.values.numbers import DOUBLE, is_number, is_numeric, settled
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import Array, Scalar, Variant
from tangential._intrinsics.registry import COMPILE_TIME, native
from tangential._protocols import FieldRole, Fill, is_struct
from tangential._protocols.hints import item_hints
from tangential._protocols.structs import declared_fields, is_closed, own_member
from tangential._protocols.zeros import manifold_zero

COMPILE_TIME.update({protocols.tangent_type, protocols.conforms, protocols.field_order, protocols.uniform})


def as_float(trace: Trace, value: Any) -> Any:
    """A leaf, where an int counts as a float."""
    value = float(value) if type(value) is int else value
    if isinstance(value, Array) or scalars.lift(trace, value).dtype.kind in "fc":
        return value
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
    return map_flat(trace, lambda flat: like_leaf(trace, flat, lambda _: 0), leaf)


@native(protocols.zero_tangent_vector)
def _zero_tangent_vector(trace: Trace, value: Any, /) -> Any:
    if value is not None:
        structures.require_tangent(trace, value)
    return zero_tangent(trace, value)


@native(protocols.zero_tangent_vector_initializer)
def _zero_initializer(trace: Trace, value: Any, /) -> Any:
    return Partial((), protocols.zero_tangent_vector, (_zero_tangent_vector(trace, value),), ())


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
    return fieldwise.visit(fold(trace, manifold_zero, (object.__new__(cls),), {}), (), FLOAT)


@native(protocols.as_tangent)
def _as_tangent(trace: Trace, value: Any) -> Any:
    class Containers(Walk):
        def is_branch(self, value: Any, role: FieldRole) -> bool:
            return issubclass(class_of(value), list | tuple | dict) and not is_struct(class_of(value))

        def is_leaf(self, value: Any, role: FieldRole) -> bool:
            return not self.is_branch(value, role)

    return Containers(trace, "as tangent", lambda leaf: as_float(trace, leaf) if is_number(leaf) else leaf).visit(value)


# Algebra.


@native(Fill.__getitem__)
def _item_of_fill(trace: Trace, fill: Any, index: Any) -> Any:
    value, annotation = heap.read(trace, fill, "value"), heap.read(trace, fill, "__annotation__")
    if isinstance(index, slice) or not is_known(annotation):
        return fill
    is_uniform = len(item_hints(annotation) or ()) < 2
    part = Fill(0.0, annotation)[0 if is_uniform else specializing.known(trace, index, "the index of a tuple's fill")]
    return objects.new_fill(trace, value, part.__annotation__) if isinstance(part, Fill) else value


class _Memberwise(Walk):
    """In a user's own struct every number takes part, and containers keep their types."""

    is_strict = True
    misfit = "{} does not match {}"
    in_users_struct = False

    def accepts(self, cls: type, found: type) -> bool:
        return found is cls

    def left_over(self, other: Any, trail: str) -> None:
        self.mismatch(trail, self.misfit, None, other)

    def wrong_struct(self, value: Any, other: Any, trail: str) -> None:
        self.mismatch(trail, self.misfit, value, other)

    def aligned(self, value: Any, other: Any, trail: str) -> Any:
        found = super().aligned(value, other, trail)
        # `zero` and `one` leave a count a count.
        is_whole = not structures.is_leaf(value, BY_VALUE) and class_of(other) is Fill
        if is_whole and type(found) is float and found in (0.0, 1.0):
            return int(found)
        if class_of(other) is Fill and class_of(value) in (float, complex):
            # A Python number stays one, whatever scalar it meets.
            dtype = np.result_type(scalars.lift(self.trace, found).dtype, DOUBLE)
            return settled(scalars.cast(self.trace, found, dtype, weak=True))
        return found

    def is_leaf(self, value: Any, role: FieldRole) -> bool:
        return is_numeric(value) if self.in_users_struct else super().is_leaf(value, FLOAT)

    def is_branch(self, value: Any, role: FieldRole) -> bool:
        return structures.has_tangent(value, FLOAT)

    def roles(self, value: Any, parts: dict[Any, Any], role: FieldRole) -> dict[Any, FieldRole]:
        cls = class_of(value)
        if is_struct(cls) and issubclass(cls, protocols.Algebra):
            if not issubclass(cls, protocols.StructTangent):
                evaluate_now(self.trace, protocols.check_algebra, (cls,))
            return {name: FLOAT for name in parts if not is_closed(cls) or name in declared_fields(cls)}
        found = super().roles(value, parts, role)
        kept = (name for name in found if not is_struct(cls) or structures.has_tangent(parts[name], found[name]))
        return {name: found[name] for name in kept}

    def result_class(self, cls: Any) -> Any:
        return cls if is_struct(cls) or cls is Fill or self.in_users_struct else structures.container_tangent_type(cls)

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        if any(isinstance(each, Variant) for each in (value, *others)):
            return super().visit(value, others, role, trail)
        if any(other is None for other in others) and structures.holds_nothing(self.trace, value):
            value = None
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

    walk = _Memberwise(trace, label, leaf, makes_tangent=False)
    return walk.visit(spread[place], (*spread[:place], *spread[place + 1 :]))


def add_at(trace: Trace, tangent: Any, other: Any, trail: str) -> Any:
    """The sum of two parts of larger tangents, where a scalar is a leaf and is not spread."""

    def add(leaf: Any, step: Any) -> Any:
        return like_leaf(
            trace, leaf, lambda at: operators.binary(trace, "add", *(element_of(trace, x, at) for x in (leaf, step)))
        )

    return _Memberwise(trace, "add", add, makes_tangent=False).visit(tangent, (other,), FLOAT, trail)


def _fill_values(trace: Trace, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(heap.read(trace, x, "value") if class_of(x) is Fill else x for x in operands)


@native(protocols.memberwise)
def _memberwise(trace: Trace, function: Any, *operands: Any) -> Any:
    def leaf(template: Any, leaves: tuple[Any, ...]) -> Any:
        result = map_flat(trace, lambda *flat: calls.call(trace, function, flat), *leaves)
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
def sum_over_leaves(trace: Trace, function: Any, *operands: Any) -> Any:
    total = trace.store.new_object(dict, {"total": 0.0}, trace.site("total"))

    def leaf(template: Any, leaves: tuple[Any, ...]) -> None:
        term = map_flat(trace, lambda *flat: calls.call(trace, function, flat), *leaves)
        heap.write(trace, total, "total", operators.binary(trace, "add", total.fields["total"], term))

    if all(map(is_numeric, operands)):
        walk = _Memberwise(trace, "sum", lambda *leaves: leaf(None, leaves), makes_tangent=False)
        walk.in_users_struct = True
        walk.visit(operands[0], operands[1:])
    elif _apply_to_leaves(trace, "sum", leaf, operands) is NotImplemented:
        is_zero = operators.binary(trace, "eq", calls.call(trace, function, _fill_values(trace, operands)), 0)
        message = "a fill has no shape to sum over"
        failures.check(trace, operators.truth(trace, is_zero), protocols.StructureError, message)
    result = scalars.lift(trace, total.fields["total"])
    return settled(Scalar(result.value, result.dtype, result.dtype == DOUBLE, result.imaginary))
