"""Key paths and `flatten` inside compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential import _protocols as protocols
from tangential._frontend.admission import examples
from tangential._frontend.data_model import containers, objects
from tangential._frontend.machine import arrays, failures, heap, scalars, specializing
from tangential._frontend.machine.new_containers import new_list
from tangential._frontend.numeric import conversion
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents import packing, structures, ties
from tangential._frontend.tangents.protocol_functions import zero_of_manifold
from tangential._frontend.tangents.structures import BY_VALUE, FLOAT, class_of, is_frozen, stored_parts
from tangential._frontend.tangents.ties import Once, Ties
from tangential._frontend.values.numbers import DOUBLE, integer
from tangential._frontend.values.queries import is_instance, is_list
from tangential._frontend.values.stand_ins import Array, Object, Reference, Scalar, Variant
from tangential._intrinsics.registry import native
from tangential._ir.nodes import FLOAT64, Value
from tangential._protocols import FieldRole, Fill, KeyPath, StructureError, is_manifold, is_struct, tangent_fields
from tangential._protocols.flattening import Unflatten, from_vector, is_a
from tangential._protocols.paths import Step

_SHAPELESS = "`zero` and `one` have no shape, and so no leaves; use `zero_tangent_vector(x)`"


def _places(trace: Trace, value: Any, role: FieldRole, steps: tuple[Step, ...], enclosing: tuple[Any, ...]) -> Any:
    """Every differentiable part, a whole before its own parts, with the steps that lead to it."""
    cls = class_of(value)
    if not structures.has_tangent(value, role):
        return
    if cls is Fill:
        failures.fail(trace, StructureError, _SHAPELESS)
    if isinstance(value, Reference) and is_list(value):
        specializing.try_to_keep_static(trace, value)
    if isinstance(value, Variant) or (is_list(value) and isinstance(value, Reference)) or len(enclosing) > 100:
        message = f"the key paths below `{KeyPath(steps)}` depend on the data, or never end"
        trace.refuse(message, "use tg.flatten or the algebra of tangents, or list the paths outside the function")
    yield steps, value
    if not structures.is_leaf(value, role):
        parts = stored_parts(trace, value)
        for key, part_role in (tangent_fields(cls, parts) if is_struct(cls) else dict.fromkeys(parts, role)).items():
            yield from _places(trace, parts[key], part_role, (*steps, Step(is_struct(cls), key)), (*enclosing, value))


def _new_paths(trace: Trace, paths: list[tuple[Step, ...]]) -> Any:
    made = [trace.store.new_object(KeyPath, {"steps": steps}, trace.site(steps)) for steps in paths]
    return new_list(trace, made)


@native(protocols.key_paths)
def _key_paths(trace: Trace, value: Any, /, to: Any = None) -> Any:
    def is_wanted(leaf: Any) -> bool:
        example = examples.Inventor(trace, with_data=False).example(leaf)
        return to is None or is_a(float(example) if isinstance(example, int | np.integer) else example, to)

    places = _places(trace, value, BY_VALUE, (), ())
    leaves = ((steps, part) for steps, part in places if structures.is_leaf(part, structures.FLOAT))
    return _new_paths(trace, [steps for steps, leaf in leaves if is_wanted(leaf)])


@native(protocols.manifold_paths)
def _manifold_paths(trace: Trace, value: Any, /) -> Any:
    found: list[tuple[Step, ...]] = []
    for steps, part in _places(trace, value, BY_VALUE, (), ()):
        if is_manifold(class_of(part)) and not (found and steps[: len(found[-1])] == found[-1]):
            found.append(steps)
    return _new_paths(trace, found)


def _steps_of(trace: Trace, path: Any) -> Any:
    """Known steps, since each leads to a part of another type."""
    return specializing.known(trace, heap.read(trace, path, "steps"), "a key path")


def _take(trace: Trace, holder: Any, step: Step) -> Any:
    return (objects.get_attribute if step.is_attribute else containers.get_item)(trace, holder, step.key)


@native(KeyPath.get)
def _get(trace: Trace, path: Any, x: Any) -> Any:
    for step in _steps_of(trace, path):
        x = _take(trace, x, step)
    return x


@native(KeyPath.set)
def _set(trace: Trace, path: Any, x: Any, value: Any) -> None:
    steps, holders = _steps_of(trace, path), [x]
    if not steps and isinstance(x, Array):
        return containers.set_item(trace, x, Ellipsis, value)
    for step in steps:
        holders.append(_take(trace, holders[-1], step))
    for depth, step in reversed(list(enumerate(steps))):
        holder = holders[depth]
        if is_list(holder):
            return containers.set_item(trace, holder, step.key, value)
        if is_instance(holder) and not is_frozen(holder):
            return heap.write(trace, holder, step.key, value)
        parts = stored_parts(trace, holder) | {step.key: value}
        kept = {key: part for key, part in parts.items() if not structures.is_cache(class_of(holder), key)}
        value = structures.rebuilt(trace, class_of(holder), kept, trace.site(depth))
    failures.fail(trace, TypeError, f"cannot set `{KeyPath(steps)}` in place: {class_of(x).__name__} is immutable")


class _Packing(Once):
    """Gives `leaf(start, value)` each leaf, with its position in the vector."""

    def __init__(self, shared: Ties, label: str, leaf: Any, makes_tangent: bool = False) -> None:
        super().__init__(shared, label, self._advance, makes_tangent)
        self._at_leaf, self.dtypes = leaf, list[np.dtype]()
        self._cursor: Object = self.trace.store.new_object(dict, {"at": 0}, self.site)

    @property
    def count(self) -> Value:
        return scalars.lift(self.trace, self._cursor.fields["at"]).value  # type: ignore[no-any-return]

    def visit_parts(self, value: Any, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        if class_of(value) is Fill:
            self.mismatch(trail, _SHAPELESS)
        return super().visit_parts(value, others, role, trail)

    def _advance(self, leaf: Any) -> Any:
        trace, start = self.trace, self.count
        self.dtypes.append(np.finfo(packing.dtype_of(trace, leaf)).dtype)
        result = self._at_leaf(start, leaf)
        heap.write(trace, self._cursor, "at", integer(packing.end_of(trace, start, leaf)))
        return result


def _measured(trace: Trace, value: Any) -> _Packing:
    structures.require_tangent(trace, value)
    shared = Ties(trace, value)
    for views in shared.overlaps:
        _require_apart(trace, [ties.placement(trace, view) for view in views])
    measure = _Packing(shared, "measure", lambda _, leaf: leaf)
    measure.visit(value)
    return measure


def _require_apart(trace: Trace, views: list[Array]) -> None:
    """Slices of one vector are fine, but the elements that two views share would have to be listed only once."""
    builder, ranges = trace.builder, [ties.bounds(trace, [view]) for view in views]
    for position, (low, high) in enumerate(ranges):
        for other_low, other_high in ranges[:position]:
            starts_before = builder.scalar("less", low, other_high)
            meet = builder.scalar("and", starts_before, builder.scalar("less", other_low, high))
            ties.require_untied(trace, meet)


def numbering(trace: Trace, value: Any, role: FieldRole) -> tuple[Any, Value, np.dtype]:
    """A tangent whose numbers are their own positions in the flattened value, with that vector's length and dtype."""
    builder, shared = trace.builder, _measured(trace, value).ties

    def positions(start: Value, leaf: Any) -> Any:
        def element(indices: Any) -> Scalar:
            real, *imaginary = (builder.convert(at, FLOAT64) for at in packing.places(trace, start, leaf, indices))
            return Scalar(real, dtype, False, *imaginary)

        dtype = np.result_type(packing.dtype_of(trace, leaf), DOUBLE)
        return arrays.generate(trace, arrays.shape_of(leaf), dtype, element)

    walk = _Packing(shared, "numbering", positions, makes_tangent=True)
    walk.manifold = lambda manifold, _, trail: walk.visit(zero_of_manifold(trace, manifold), (), FLOAT, trail)
    tangent = walk.visit(value, (), role)
    return tangent, arrays.as_extent(trace, walk.count), np.result_type(*walk.dtypes or [DOUBLE])


@native(protocols.flatten)
def _flatten(trace: Trace, value: Any, /) -> Any:
    measure = _measured(trace, value)
    dtype = np.result_type(*measure.dtypes) if measure.dtypes else DOUBLE
    vector = arrays.allocate(trace, (arrays.as_extent(trace, measure.count),), dtype)

    def pack(start: Value, leaf: Any) -> Any:
        packing.store(trace, vector, start, leaf, leaf)
        return arrays.copy_of(trace, leaf) if isinstance(leaf, Array) else leaf

    like = _Packing(measure.ties, "flatten", pack).visit(value)
    return vector, heap.new(trace, Unflatten, {"like": like}, trace.site(Unflatten))


@native(from_vector)
def _from_vector(trace: Trace, like: Any, vector: Any) -> Any:
    given, measure = conversion.as_array(trace, vector), _measured(trace, like)
    arrays.require_same_shape(trace, (measure.count,), given.shape, "expected a vector of shape {}, but got shape {}")
    if given.dtype.kind not in "fiu":
        failures.fail(trace, TypeError, f"expected a vector of real numbers, but got dtype {given.dtype}")

    return _Packing(measure.ties, "unflatten", lambda start, leaf: packing.load(trace, given, start, leaf)).visit(like)
