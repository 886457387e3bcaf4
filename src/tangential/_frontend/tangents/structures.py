"""Walking the differentiable part of a value, beside tangents of it. This mirrors `_protocols` for stand-ins."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from tangential._frontend.data_model import containers, dicts, iteration, objects
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.foreign.folding import evaluate_now
from tangential._frontend.machine import arrays, failures, flow, heap, specializing
from tangential._frontend.numeric import conversion
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.values.compounds import Port
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.numbers import as_scalar, is_number, is_numeric
from tangential._frontend.values.queries import is_instance, is_known, keys_of, leaves_of, static_items, type_of
from tangential._frontend.values.stand_ins import (
    FACTORY,
    NOTHING,
    UNBOUND,
    Array,
    Object,
    Opaque,
    Reference,
    Scalar,
    Variant,
)
from tangential._ir.nodes import FALSE, INT, LARGEST_EXTENT, ONE, TRUE, ZERO, Region, Value, constant
from tangential._library.python import sets, tables
from tangential._protocols import (
    DictTangent,
    FieldRole,
    Fill,
    ListTangent,
    StructTangent,
    StructureError,
    Tangent,
    TupleTangent,
    fieldwise_tangent_type,
    is_manifold,
    is_struct,
    omits_empty_field,
    tangent_fields,
)
from tangential._protocols.hints import describe
from tangential._protocols.leafwise import is_unrelated
from tangential._protocols.structs import cached_properties

BY_VALUE, FLOAT = FieldRole.BY_VALUE, FieldRole.FLOAT
_ANY_ITEM = "[...]"
_MOST_UNROLLED = 9


def class_of(value: Any) -> Any:
    return type_of(value) or object


def is_leaf(value: Any, role: FieldRole) -> bool:
    if isinstance(value, Array):
        return value.dtype.kind in "fc"
    if is_number(value):
        kind = "i" if type(value) is int else as_scalar(value).dtype.kind
        return kind in "fc" or (role is FLOAT and kind != "b")
    return isinstance(value, Port)


def has_tangent(value: Any, role: FieldRole = BY_VALUE, seen: tuple[Any, ...] = ()) -> bool:
    """Of a stand-in or a pattern."""
    cls = class_of(value)
    if isinstance(value, Variant):
        return any(has_tangent(one, role, seen) for one in value.alternatives.values())
    if issubclass(cls, sets.Set) or (cls.__module__ == tables.__name__ and not issubclass(cls, tables.Table)):
        return False
    if is_leaf(value, role) or cls is Fill or (is_struct(cls) and _has_parts(value)):
        return True
    if not _has_parts(value) or not issubclass(cls, list | tuple | dict) or any(value is one for one in seen):
        return False
    if isinstance(value, Reference):
        if value.layout.root() in seen:
            return False
        parts, seen = [value.layout.pattern(name) for name in value.layout.names()], (*seen, value.layout.root())
    else:
        fields = value if isinstance(value, tuple) else value.fields
        parts, seen = list(fields.values() if isinstance(fields, dict) else tuple(fields)), (*seen, value)
        parts = parts[issubclass(cls, collections.defaultdict) :]
    return not parts or any(part is None or has_tangent(part, role, seen) for part in parts)


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple | Object | Reference | Record)


def stored_parts(trace: Trace, value: Any) -> dict[Any, Any]:
    """By field, key or position. Not for a list in memory."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, tuple.__iter__(value), strict=True))
    if (items := static_items(value)) is not None:
        return dict(enumerate(items))
    if issubclass(value.cls, dict):
        return dicts.entries(trace, value)
    return {name: part for name in heap.names(value) if (part := heap.read(trace, value, name)) is not UNBOUND}


def rebuilt(trace: Trace, cls: Any, parts: dict[Any, Any], site: object) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts.values())
    return heap.new(trace, cls, list(parts.values()) if issubclass(cls, list) else parts, site)


def container_tangent_type(cls: type) -> type:
    return DictTangent if issubclass(cls, dict) else ListTangent if issubclass(cls, list) else TupleTangent


def is_frozen(value: Any) -> bool:
    return bool(getattr(getattr(class_of(value), "__dataclass_params__", None), "frozen", False))


def is_cache(cls: type, name: Any) -> bool:
    return is_struct(cls) and name in cached_properties(cls)


def holds_nothing(trace: Trace, tangent: Any) -> bool:
    """Whether a tangent can stand for a value that has none."""
    if isinstance(tangent, Variant):
        return all(holds_nothing(trace, one) for one in tangent.alternatives.values())
    if tangent is None or tangent is UNBOUND or class_of(tangent) is Fill:
        return True
    if not issubclass(class_of(tangent), list | tuple | dict | StructTangent) or not _has_parts(tangent):
        return False
    if isinstance(tangent, Reference):
        return all(holds_nothing(trace, tangent.layout.pattern(name)) for name in tangent.layout.names())
    fields = tuple(tuple.__iter__(tangent)) if isinstance(tangent, tuple) else tangent.fields
    return all(holds_nothing(trace, fields[key]) for key in keys_of(fields if type(fields) is dict else list(fields)))


class Text(NamedTuple):
    """Part of a message, with `{}` for each of the ints that are known only at run time."""

    template: str
    details: tuple[Value, ...] = ()


def _literal(text: str) -> Text:
    return Text(text.replace("{", "{{").replace("}", "}}"))


def summarize(trace: Trace, value: Any) -> Text:
    cls = class_of(value)
    if isinstance(value, Port):
        return summarize(trace, value.parts[0]) if value.label is None else Text("a number")
    if isinstance(value, Array):
        shape = ", ".join(["{}"] * value.ndim) + "," * (value.ndim == 1)
        return Text(f"an array of {value.dtype} with shape ({shape})", value.shape)
    if _has_parts(value) and issubclass(cls, dict):
        return _literal(f"a dict with keys {list(dicts.entries(trace, value))}")
    if _has_parts(value) and issubclass(cls, list | tuple) and not is_struct(cls):
        kind = "list" if issubclass(cls, list) else "tuple"
        return Text(f"a {kind} of length {{}}", (containers.stored_length(trace, value),))
    return _literal("None" if value is None else f"a value of type {describe(cls)}")


def fail_about(trace: Trace, problem: str, value: Any) -> None:
    template, details = summarize(trace, value)
    failures.check(trace, FALSE, TypeError, problem.format(template), *details)


def require_tangent(trace: Trace, value: Any) -> None:
    if not has_tangent(value):
        fail_about(trace, "{} is not differentiable: it has no tangent", value)


class Walk:
    """Builds a tangent, or else a copy, with `leaf(value, *others)` at each leaf. `others` are shaped like tangents.

    Unless it `is_strict`, a sequence serves for an array, a struct for its tangent, and what is left over is ignored.
    """

    is_strict = False
    misfit = "the value is {}, but the tangent is {}"

    def __init__(self, trace: Trace, label: str, leaf: Callable[..., Any], makes_tangent: bool = True) -> None:
        self.trace, self.site, self.leaf, self.makes_tangent = trace, trace.site(label), leaf, makes_tangent
        self.manifold: Callable[[Any, tuple[Any, ...], str], Any] | None = None
        self.enclosing: list[Any] = []
        self._positions: list[Value] = []  # in the enclosing lists that are in memory

    def require(self, condition: Value, trail: str, problem: str, *values: Any) -> None:
        """`problem` has `{}` for each of the values."""
        if condition is TRUE:
            return
        place = _literal(f"`{trail.lstrip('.')}`" if trail else "the top level").template
        positions = self._positions[len(self._positions) - place.count(_ANY_ITEM) :]
        texts = [summarize(self.trace, value) for value in values]
        template = f"at {place.replace(_ANY_ITEM, '[{}]')}: " + problem.format(*(text.template for text in texts))
        details = [*positions, *(detail for text in texts for detail in text.details)]
        failures.check(self.trace, condition, StructureError, template, *details)

    def mismatch(self, trail: str, problem: str, *values: Any) -> NoReturn:
        self.require(FALSE, trail, problem, *values)
        raise Stopped

    @property
    def in_tangent(self) -> bool:
        """A tangent is a pure value: one array in two of its fields is no tie, and is never written to."""
        return any(issubclass(class_of(each), Tangent) for each in self.enclosing)

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        trace = self.trace
        if any(isinstance(each, Variant) for each in (value, *others)):
            return flow.split_all(trace, (value, *others), lambda one, *rest: self.visit(one, rest, role, trail))
        others = tuple(None if other is UNBOUND else other for other in others)
        if columns.is_computed(value):  # its tangent is an array
            parts = stored_parts(trace, value)
            numbers = self.visit(parts["numbers"], others, role, trail)
            if self.makes_tangent:
                return numbers
            return rebuilt(trace, value.cls, parts | {"numbers": numbers}, (self.site, trail))
        if self.is_leaf(value, role):
            return self.leaf(value, *[self.aligned(value, other, trail) for other in others])
        if value is UNBOUND or not self.is_branch(value, role):
            for other in others:
                self._require_nothing(other, trail)
            return None if self.makes_tangent and value is not UNBOUND else value
        cls = class_of(value)
        if self.manifold is not None and is_struct(cls) and evaluate_now(trace, is_manifold, (cls,)):
            return self.manifold(value, others, trail)
        return self.visit_parts(value, others, role, trail)

    def _require_nothing(self, other: Any, trail: str) -> None:
        if self.is_strict and isinstance(other, Variant):
            flow.split(self.trace, other, lambda one: self._require_nothing(one, trail))
        elif self.is_strict and not holds_nothing(self.trace, other):
            self.left_over(other, trail)

    def left_over(self, other: Any, trail: str) -> None:
        self.mismatch(trail, "there is nothing to move, but the tangent is {}", other)

    def is_leaf(self, value: Any, role: FieldRole) -> bool:
        return is_leaf(value, role)

    def is_branch(self, value: Any, role: FieldRole) -> bool:
        return has_tangent(value, role)

    def roles(self, value: Any, parts: dict[Any, Any], role: FieldRole) -> dict[Any, FieldRole]:
        cls = class_of(value)
        if cls is Fill:
            return {"value": FLOAT}
        return dict(tangent_fields(cls, parts)) if is_struct(cls) else dict.fromkeys(parts, role)

    def result_class(self, cls: Any) -> Any:
        if not self.makes_tangent or cls is Fill:
            return cls
        return fieldwise_tangent_type(cls) if is_struct(cls) else container_tangent_type(cls)

    def visit_parts(self, value: Any, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        if issubclass(class_of(value), tables.Table) and (self.makes_tangent or self.is_strict):
            message = "the keys of this dict depend on the data, so its tangent has no fixed shape"
            self.trace.refuse(message, "use a list of its values, or give it fixed keys")
        if is_instance(value) and any(_identity(value) is _identity(each) for each in self.enclosing):
            self._refuse_cycle(trail)
        self.enclosing.append(value)
        try:
            if isinstance(value, Reference) and value.layout.is_list:
                return self._visit_items(value, others, role, trail)
            return self._visit_fields(value, others, role, trail)
        finally:
            self.enclosing.pop()

    def _refuse_cycle(self, trail: str) -> NoReturn:
        # A tree holds itself only as far as its layout can tell, and has no layout once its lists are unrolled.
        for each in self.enclosing:
            if isinstance(each, Reference) and each.layout.is_list:
                specializing.try_to_keep_static(self.trace, each)
        message = f"the structure is cyclic at `{trail.lstrip('.')}`, so its tangent has no fixed shape"
        self.trace.refuse(message, "mark the field that closes the cycle NoDerivative", "cyclic-structure")

    def _visit_fields(self, value: Any, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        cls, parts = class_of(value), stored_parts(self.trace, value)
        roles, made = self.roles(value, parts, role), self.result_class(cls)
        columns = [self._columns(value, parts, other, trail) for other in others]
        results = {}
        for key, part in parts.items():
            if key in roles:
                row = tuple(column.get(key) for column in columns)
                result = self.visit(part, row, roles[key], trail + _step(cls, key))
                if result is not None or not (self.makes_tangent and is_struct(cls) and omits_empty_field(cls, key)):
                    results[key] = result
            elif made is cls and not is_cache(cls, key):
                results[key] = part
        for column, other in zip(columns, others, strict=True):
            for key in column.keys() - roles.keys() if issubclass(class_of(other), Tangent) else ():
                self._require_nothing(column[key], trail + _step(cls, key))
        if issubclass(made, collections.defaultdict):
            results = {FACTORY: heap.read(self.trace, value, FACTORY), **results}
        return self.built(value, rebuilt(self.trace, made, results, (self.site, trail)))

    def built(self, value: Any, result: Any) -> Any:
        return result

    def accepts(self, cls: type, found: type) -> bool:
        """Whether an instance of `found` goes beside a struct."""
        return found is fieldwise_tangent_type(cls) or (found is cls and not self.is_strict)

    def _columns(self, value: Any, parts: dict[Any, Any], other: Any, trail: str) -> dict[Any, Any]:
        """The parts of `other`, by the keys of the value's."""
        trace, cls, found = self.trace, class_of(value), class_of(other)
        if found is Fill and is_known(annotation := heap.read(trace, other, "__annotation__")):
            if is_unrelated(annotation, cls):
                self.mismatch(trail, f"a fill of {describe(annotation)} does not match {describe(cls)}")
            other = objects.new_fill(trace, heap.read(trace, other, "value"), Any) if annotation is not Any else other
        if found is Fill or (cls is Fill and is_number(other)) or (other is None and not self._needs(value)):
            return dict.fromkeys(parts, other)
        if is_struct(cls) and is_struct(found) and self.accepts(cls, found):
            stored = stored_parts(trace, other)
            return stored if issubclass(found, Tangent) else {key: stored.get(key) for key in parts}
        if issubclass(cls, dict) and issubclass(found, dict):
            if (entries := stored_parts(trace, other)).keys() == parts.keys():
                return entries
        elif issubclass(cls, list | tuple) and self._is_sequence(other):
            if isinstance(other, Reference) and any(isinstance(x, Variant) for x in _patterns_in(other)):
                # Each item would otherwise be traced as every kind that the list holds.
                specializing.try_to_keep_static(trace, other)
            self._require_length(value, other, trail)
            item = iteration.as_sequence(trace, other)[1]
            return {key: item(constant(position, INT)) for position, key in enumerate(parts)}
        elif is_struct(cls):
            self.wrong_struct(value, other, trail)
        self.mismatch(trail, self.misfit, value, other)

    def wrong_struct(self, value: Any, other: Any, trail: str) -> None:
        expected = describe(fieldwise_tangent_type(class_of(value)))
        self.mismatch(trail, f"expected a {expected}, but the tangent is {{}}", other)

    def _needs(self, value: Any) -> bool:
        """Whether None is an error here already, rather than at the first leaf."""
        return self.is_strict and any(is_leaf(leaf, BY_VALUE) for leaf in leaves_of(value))

    def _is_sequence(self, other: Any) -> bool:
        if isinstance(other, Array):
            return other.ndim > 0 and not self.is_strict
        return _has_parts(other) and issubclass(class_of(other), list | tuple)

    def _require_length(self, value: Any, other: Any, trail: str) -> None:
        lengths = containers.stored_length(self.trace, value), containers.length(self.trace, other)
        self.require(self.trace.builder.scalar("equal", *lengths), trail, self.misfit, value, other)

    def _visit_items(self, value: Reference, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        trace, site = self.trace, (self.site, trail, _ANY_ITEM)
        shaped = [other is not None and class_of(other) is not Fill for other in others]
        if self.is_strict and any(other is None for other in others) and not holds_nothing(trace, value):
            is_empty = trace.builder.scalar("equal", heap.length(trace, value), ZERO)
            self.require(is_empty, trail, self.misfit, value, None)
        for other in itertools.compress(others, shaped):
            if not self._is_sequence(other):
                self.mismatch(trail, self.misfit, value, other)
            if isinstance(other, Object) and len(other.fields) > 1:
                # Rather than undo whatever made the other one unrolled.
                specializing.try_to_keep_static(trace, value)
            self._require_length(value, other, trail)
        trace.plan.decide(Decision.IN_MEMORY, site)
        result = heap.new(trace, self.result_class(value.cls), [], site)

        def step(position: Value) -> Value:
            row = [
                iteration.as_sequence(trace, other)[1](position) if has_shape else other
                for other, has_shape in zip(others, shaped, strict=True)
            ]
            self._positions.append(position)
            try:
                item = self.visit(containers.item_at(trace, value, position), tuple(row), role, trail + _ANY_ITEM)
            finally:
                self._positions.pop()
            containers.append(trace, result, item)
            return TRUE

        if value.layout.pattern(ITEM) is not NOTHING:
            flow.loop(trace, _length(trace, value), step)
        return self.built(value, result)

    def aligned(self, value: Any, other: Any, trail: str) -> Any:
        """The other's leaf. That of a fill is a scalar, whatever the shape."""
        trace, builder = self.trace, self.trace.builder
        if class_of(other) is Fill:
            return heap.read(trace, other, "value")
        if isinstance(other, Port):
            if isinstance(value, Array | Scalar) and len(arrays.shape_of(value)) != other.parts[0].ndim:
                # The items of a mixed list in memory are traced beside every kind of port, and meet only their own.
                self.mismatch(trail, self.misfit, value, other)
            return other
        if isinstance(other, Opaque) and other.cls is not str:
            foreign.refuse_opaque(trace, other, "as a tangent")
        like = value.parts[0] if isinstance(value, Port) else value
        if not is_numeric(other):
            if self.is_strict or not conversion.is_sequence(other) or not arrays.shape_of(like):
                self.mismatch(trail, self.misfit, value, other)
            other = conversion.as_array(trace, other)
        shape, found = arrays.shape_of(like), arrays.shape_of(other)
        same: Value = TRUE if len(shape) == len(found) else FALSE
        for pair in zip(shape, found, strict=False):
            same = builder.scalar("and", same, builder.scalar("equal", *pair))
        self.require(same, trail, self.misfit, value, other)
        if shape:
            _note_same_size(trace, like, other)
        return other


def _patterns_in(value: Any) -> Iterator[Any]:
    """Those of a list's items, and of their parts."""
    if isinstance(value, Reference):
        value = value.layout.pattern(ITEM) if value.layout.is_list else None
    yield value
    if isinstance(value, Record | tuple):
        fields = list(tuple.__iter__(value)) if isinstance(value, tuple) else value.fields
        for key in keys_of(fields):
            if not isinstance(fields[key], Reference):
                yield from _patterns_in(fields[key])


def _known_size(trace: Trace, size: Value) -> Value | None:
    region: Region | None = trace.builder.region
    while region is not None and ("size", size) not in region.known:
        region = region.parent
    return None if region is None else region.known["size", size]


def _note_same_size(trace: Trace, *both: Array) -> None:
    sizes = [arrays.size_of(trace, array.shape) for array in both]
    chosen = next(filter(None, (_known_size(trace, size) for size in sizes)), sizes[0])
    trace.builder.region.known.update({("size", size): chosen for size in sizes if size.constant is None})


def map_flat(trace: Trace, function: Callable[..., Any], *leaves: Any) -> Any:
    """An elementwise function of leaves that have one shape, or none.

    Dense ones become vectors with one value for their length, so that all the loops over a leaf can be fused.
    """
    shaped = [leaf for leaf in leaves if arrays.shape_of(leaf)]
    if not shaped or any(leaf.steps is not None for leaf in shaped):
        return function(*leaves)
    size = arrays.size_of(trace, shaped[0].shape)
    if size.constant is not None and size.constant <= _MOST_UNROLLED:
        return function(*leaves)
    if size.constant is not None and _known_size(trace, size) is None:
        # Hidden until it is optimized, since a model may have many such leaves, and unrolling them all takes long.
        cell = trace.builder.allocate(ONE, INT)
        trace.builder.store(cell, ZERO, size)
        trace.builder.region.known["size", size] = trace.builder.load(cell, ZERO, INT).bounded(2, LARGEST_EXTENT)
    length = (_known_size(trace, size) or size,)

    def reshaped(array: Array, shape: arrays.Shape) -> Array:
        return Array(array.pointer, array.offset, shape, None, array.dtype, array.flags)

    result = function(*[reshaped(leaf, length) if arrays.shape_of(leaf) else leaf for leaf in leaves])
    if not arrays.shape_of(result):
        return result
    return reshaped(result if result.steps is None else arrays.copy_of(trace, result), shaped[0].shape)


def _length(trace: Trace, items: Reference) -> Value:
    """Traced back to its argument, so that a list made from this one can be unrolled by unrolling that."""
    length, known = heap.length(trace, items), trace.inputs.integers
    sources = [(each.site, len(each.value)) for each in trace.inputs.records() if each.stand_in is items]
    sources += [known[limit] for limit in trace.store.filled_by.get(items.layout.site, {}).values() if limit in known]
    if sources:
        known[length] = sources[0]
    return length


def _identity(value: Any) -> Any:
    return value.layout.root() if isinstance(value, Reference) else value


def _step(cls: type, key: Any) -> str:
    return f".{key}" if is_struct(cls) else f"[{key!r}]"
