"""Walking the differentiable part of a value, beside tangents of it. This mirrors `_protocols` for stand-ins."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tangential._frontend import arrays, containers, conversion, failures, flow, foreign, heap, iteration, patterns
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    NOTHING,
    UNBOUND,
    Array,
    Object,
    Opaque,
    Port,
    Reference,
    Variant,
    as_scalar,
    is_instance,
    is_number,
    is_numeric,
    type_name,
    type_of,
)
from tangential._ir.nodes import TRUE, Value
from tangential._protocols import (
    DictTangent,
    FieldRole,
    Fill,
    ListTangent,
    StructureError,
    TupleTangent,
    fieldwise_tangent_type,
    is_manifold,
    is_struct,
    omits_empty_field,
    tangent_fields,
)

BY_VALUE, FLOAT = FieldRole.BY_VALUE, FieldRole.FLOAT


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
    return not parts or any(part is None or has_tangent(part, role, seen) for part in parts)


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple | Object | Reference | patterns.Record)


def stored_parts(trace: Trace, value: Any) -> dict[Any, Any]:
    """By field, key or position. Not for a list in memory."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, tuple.__iter__(value), strict=True))
    if (items := containers.static_items(value)) is not None:
        return dict(enumerate(items))
    if issubclass(value.cls, dict):
        return containers.entries(trace, value)
    return {name: part for name in heap.names(value) if (part := heap.read(trace, value, name)) is not UNBOUND}


def rebuilt(trace: Trace, cls: Any, parts: dict[Any, Any], site: object) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts.values())
    return heap.new(trace, cls, list(parts.values()) if issubclass(cls, list) else parts, site)


def container_tangent_type(cls: type) -> type:
    return DictTangent if issubclass(cls, dict) else ListTangent if issubclass(cls, list) else TupleTangent


class Walk:
    """Builds a tangent, or else a copy, with `leaf(value, *others)` at each leaf. `others` are shaped like tangents."""

    def __init__(self, trace: Trace, label: str, leaf: Callable[..., Any], makes_tangent: bool = True) -> None:
        self.trace, self.site, self.leaf, self.makes_tangent = trace, trace.site(label), leaf, makes_tangent
        self.manifold: Callable[[Any, tuple[Any, ...], str], Any] | None = None
        self._enclosing: list[Any] = []

    def mismatch(self, trail: str, message: str) -> Any:
        failures.fail(self.trace, StructureError, f"at {trail.lstrip('.')}: {message}" if trail else message)

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        trace = self.trace
        if any(isinstance(each, Variant) for each in (value, *others)):
            return flow.split_all(trace, (value, *others), lambda one, *rest: self.visit(one, rest, role, trail))
        if self.is_leaf(value, role):
            return self.leaf(value, *[self._aligned(value, other, trail) for other in others])
        if value is UNBOUND or not self.is_branch(value, role):
            return None if self.makes_tangent and value is not UNBOUND else value
        cls = class_of(value)
        if self.manifold is not None and is_struct(cls) and foreign.evaluate_now(trace, is_manifold, (cls,)):
            return self.manifold(value, others, trail)
        return self.visit_parts(value, others, role, trail)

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
        identity = value.layout.root() if isinstance(value, Reference) else value
        if is_instance(value) and any(identity is each for each in self._enclosing):
            message = f"this structure holds itself at {trail.lstrip('.')}, so its tangent has no fixed shape"
            self.trace.refuse(message, "mark the field that closes the cycle NoDerivative", "cyclic-structure")
        self._enclosing.append(identity)
        try:
            if isinstance(value, Reference) and value.layout.is_list:
                return self._visit_items(value, others, role, trail)
            return self._visit_fields(value, others, role, trail)
        finally:
            self._enclosing.pop()

    def _visit_fields(self, value: Any, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        cls, parts = class_of(value), stored_parts(self.trace, value)
        roles = self.roles(value, parts, role)
        columns = [self._columns(value, parts, other, trail) for other in others]
        results = {}
        for key, part in parts.items():
            if key in roles:
                step = f".{key}" if is_struct(cls) else f"[{key!r}]"
                result = self.visit(part, tuple(column(key) for column in columns), roles[key], trail + step)
                if result is not None or not (self.makes_tangent and is_struct(cls) and omits_empty_field(cls, key)):
                    results[key] = result
            elif self.result_class(cls) is cls and not isinstance(getattr(cls, key, None), functools.cached_property):
                results[key] = part
        return self.built(value, rebuilt(self.trace, self.result_class(cls), results, (self.site, trail)))

    def built(self, value: Any, result: Any) -> Any:
        return result

    def _columns(self, value: Any, parts: dict[Any, Any], other: Any, trail: str) -> Callable[[Any], Any]:
        trace, cls, found = self.trace, class_of(value), class_of(other)
        if found is Fill or other is None or (cls is Fill and is_number(other)):
            return lambda key: other
        if is_struct(cls) and found in (cls, fieldwise_tangent_type(cls)):
            return stored_parts(trace, other).get
        if issubclass(cls, dict) and issubclass(found, dict):
            if (entries := stored_parts(trace, other)).keys() == parts.keys():
                return entries.get
        elif issubclass(cls, list | tuple) and (issubclass(found, list | tuple) or isinstance(other, Array)):
            self._require_length(other, containers.stored_length(trace, value), trail)
            return lambda key: containers.get_item(trace, other, list(parts).index(key))
        return self.mismatch(trail, f"the tangent is a {type_name(other)} that does not match this {type_name(value)}")  # type: ignore[no-any-return]

    def _require_length(self, other: Any, length: Value, trail: str) -> None:
        found = containers.length(self.trace, other)
        template = f"at {trail.lstrip('.') or 'the top'}: the value has {{}} items, but the tangent has {{}}"
        failures.check(
            self.trace, self.trace.builder.scalar("equal", length, found), StructureError, template, length, found
        )

    def _visit_items(self, value: Reference, others: tuple[Any, ...], role: FieldRole, trail: str) -> Any:
        trace, site = self.trace, (self.site, trail)
        length = heap.length(trace, value)
        shaped = [other is not None and class_of(other) is not Fill for other in others]
        for other, has_shape in zip(others, shaped, strict=True):
            if has_shape:
                self._require_length(other, length, trail)
        trace.hints.on_heap.add(site)
        result = heap.new(trace, self.result_class(value.cls), [], site)

        def step(position: Value) -> Value:
            row = [
                iteration.as_sequence(trace, o)[1](position) if s else o for o, s in zip(others, shaped, strict=True)
            ]
            item = self.visit(containers.item_at(trace, value, position), tuple(row), role, trail + "[...]")
            containers.append(trace, result, item)
            return TRUE

        if value.layout.pattern(heap.ITEM) is not NOTHING:
            flow.loop(trace, length, step)
        return self.built(value, result)

    def _aligned(self, value: Any, other: Any, trail: str) -> Any:
        """The other's leaf. That of a fill is a scalar, whatever the shape."""
        if class_of(other) is Fill:
            return heap.read(self.trace, other, "value")
        if isinstance(other, Port):
            return other
        if isinstance(other, Opaque):
            conversion.refuse_opaque(self.trace, other, "as a tangent")
        if not is_numeric(other):
            if not conversion.is_sequence(other) or not isinstance(value, Array):
                self.mismatch(trail, f"the value is a {type_name(value)}, but the tangent is a {type_name(other)}")
            other = conversion.as_array(self.trace, other)
        shape = arrays.shape_of(value.parts[0] if isinstance(value, Port) else value)
        where = f"at {trail.lstrip('.')}: ".replace("{", "{{").replace("}", "}}") if trail else ""
        arrays.require_same_shape(
            self.trace, shape, arrays.shape_of(other), where + "the value has shape {}, but the tangent has shape {}"
        )
        return other
