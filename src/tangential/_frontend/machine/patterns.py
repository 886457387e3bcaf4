"""Patterns: values with holes where they differ from path to path.

One mechanism serves wherever values meet: after a branch, round a loop, through a real call, and in memory. `merge`
finds a pattern that covers both sides, `extract` gives a side's values for the holes, and `instantiate` fills them.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tangential._frontend.machine import arrays, scalars
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Elements, Hole, Record, held_parts, holes_of
from tangential._frontend.values.layouts import Layout
from tangential._frontend.values.numbers import (
    ELEMENT_TYPES,
    INTEGER,
    NUMBER_KINDS,
    PYTHON_TYPES,
    as_scalar,
    is_number,
    mixture_of,
    settled,
)
from tangential._frontend.values.queries import (
    is_same_constant,
    is_small,
    keys_of,
    known_size,
    parts_of,
    type_of,
    with_parts,
)
from tangential._frontend.values.stand_ins import (
    DETACHED,
    LOST,
    NOTHING,
    POISON,
    UNBOUND,
    Array,
    Mixture,
    Object,
    Opaque,
    Reference,
    Scalar,
    Variables,
    Variant,
)
from tangential._ir.nodes import FLOAT64, INT, LARGEST_EXTENT, POINTER, ZERO, Region, Value, constant

Changes = Mapping[Object, Any]
_DEEPEST_RECORD = 6


def kind_of(value: Any) -> object:
    """Values of one kind merge. Others become the alternatives of a variant."""
    if is_number(value) and not isinstance(value, enum.Enum):
        return Scalar
    if isinstance(value, Variant):
        return Variant
    if isinstance(value, Array):
        return Array, value.dtype, value.ndim, value.flags & DETACHED
    if isinstance(value, Object | Record | Reference):
        keyed = issubclass(value.cls, dict) and not isinstance(value, Reference)
        return Object, value.cls, tuple(value.fields) if keyed else None  # type: ignore[union-attr]
    if isinstance(value, Opaque):
        return Opaque, value.cls
    if isinstance(value, Compound) and value.keeps_kinds:
        return type(value), value.label, tuple(map(kind_of, value.parts))
    if (parts := parts_of(value)) is not None:
        return type(value), value.label if isinstance(value, Compound) else None, len(parts)
    return (type(value), value) if isinstance(value, str | bytes | range | frozenset | np.dtype) else id(value)


def alternatives_of(value: Any) -> list[Any]:
    return list(value.alternatives.values()) if isinstance(value, Variant) else [value]


def may_be_unbound(value: Any) -> bool:
    return any(alternative is UNBOUND for alternative in alternatives_of(value))


def absent(cls: Any) -> Any:
    return NOTHING if cls is Variables else UNBOUND


def _unchanged(old: Any, new: Any) -> bool:
    return len(old) == len(new) and all(a is b for a, b in zip(old, new, strict=True))


def _rebuilt(value: Any, function: Callable[[Any], Any]) -> Any:
    """A tuple, slice or compound with `function` applied to its parts. Anything else is left as it is."""
    parts = parts_of(value)
    if not parts:
        return value
    new = [function(part) for part in parts]
    return value if _unchanged(parts, new) else with_parts(value, new)


def _mapped(fields: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(fields, list):
        return [function(item) for item in fields]
    return {key: function(item) for key, item in fields.items()}


def _same_fields(old: Any, new: Any) -> bool:
    return len(old) == len(new) and all(old[key] is new[key] for key in keys_of(old))


def scalar_pattern(dtype: np.dtype, weak: bool, codes: tuple[int, ...] = ()) -> Scalar:
    """`codes` are those of its classes, if it has several."""
    type_ = ELEMENT_TYPES[dtype]
    mixture = Mixture(codes, Hole(INT, 0, len(NUMBER_KINDS))) if len(codes) > 1 else None
    return Scalar(Hole(type_), dtype, weak, Hole(type_) if dtype.kind == "c" else None, mixture=mixture)


def _pattern_like(scalar: Scalar) -> Scalar:
    return scalar_pattern(scalar.dtype, scalar.weak, scalar.mixture.codes if scalar.mixture else ())


def extent_hole(*extents: Any) -> Hole:
    # Two is all that matters: such an extent cannot broadcast.
    return Hole(INT, max(min(2, *(extent.low for extent in extents)), 0), LARGEST_EXTENT)


def step_hole() -> Hole:
    return Hole(INT, -LARGEST_EXTENT, LARGEST_EXTENT)


class Merger:
    """`left` and `right` are the fields that each side has given to older objects.

    `scope` is the region whose values a pattern may use, or None for none. If `moved` is a list, objects that were
    made in an inner region keep their identity, and are added to it.
    """

    def __init__(self, trace: Trace, site: object, scope: Region | None, by_value: bool = True) -> None:
        self.trace, self.site, self.scope, self.by_value = trace, site, scope, by_value
        self.depth = len(trace.store.epochs) - 1 if scope else -1
        self.left: Changes = {}
        self.right: Changes = {}
        self.moved: list[Object] | None = None
        self.enclosing: list[Any] = []

    def cover(self, left: Any, right: Any) -> Any:
        """A pattern for both, which is `left` itself if that already is one."""
        return self.confine(self.merge(left, right))

    def merge(self, left: Any, right: Any) -> Any:
        if left is right or right is NOTHING or left is POISON:
            return left
        if left is NOTHING or right is POISON:
            return right
        if isinstance(left, Variant) or isinstance(right, Variant) or kind_of(left) != kind_of(right):
            return self._merge_variants(left, right)
        if is_number(left):
            return left if is_same_constant(left, right) else self._merge_scalars(left, right)
        if isinstance(left, Array):
            return self._merge_arrays(left, right)
        if isinstance(left, Opaque):
            return left if isinstance(left.handle, Hole) else Opaque(Hole(FLOAT64), left.cls, left.example)
        if isinstance(left, Reference) or isinstance(right, Reference):
            return self._merge_references(left, right)
        if isinstance(left, Object | Record):
            return self._merge_objects(left, right)
        others = iter(parts_of(right) or ())
        return _rebuilt(left, lambda part: self.merge(part, next(others)))

    def _merge_variants(self, left: Any, right: Any) -> Any:
        old = alternatives_of(left)
        merged = {kind_of(alternative): alternative for alternative in old}
        for alternative in alternatives_of(right):
            kind = kind_of(alternative)
            merged[kind] = self.merge(merged.get(kind, NOTHING), alternative)
        if isinstance(left, Variant) and isinstance(left.tag, Hole) and _unchanged(old, merged.values()):
            return left
        return Variant(Hole(INT, 0, len(merged) - 1), dict(enumerate(merged.values())))

    def _merge_scalars(self, left: Any, right: Any) -> Scalar:
        left, right = scalars.lift(self.trace, left), scalars.lift(self.trace, right)
        if left.dtype == right.dtype:
            if left.weak == right.weak and left.parts == right.parts and left.mixture == right.mixture:
                return left
            dtype = left.dtype
        else:
            dtype = np.result_type(*(PYTHON_TYPES[s.dtype.kind]() if s.weak else s.dtype for s in (left, right)))
        weak = left.weak and right.weak
        old, new = (mixture_of(side).codes for side in (left, right))
        codes = tuple(sorted({*old, *new}))
        if self.scope and self.trace.in_numpy and not (left.mixture or right.mixture):
            old = codes = ()
        if isinstance(left.value, Hole) and (left.dtype, left.weak, old) == (dtype, weak, codes):
            return left
        return scalar_pattern(dtype, weak, codes)

    def _travels(self, array: Array) -> bool:
        by_pointer = not self.by_value or self.trace.plan.has(Decision.BY_POINTER, self.site)
        if by_pointer or array.flags or not is_small(array.shape):
            return False
        pointer = array.pointer
        is_sole = isinstance(pointer, Value) and self.trace.buffers.is_sole_pointer(pointer)
        return is_sole or isinstance(pointer, Elements)

    def _as_elements(self, array: Array) -> Array:
        if isinstance(array.pointer, Elements):
            return array
        elements = Elements(self.site, array.dtype, known_size(array.shape) or 0)
        return Array(elements, ZERO, array.shape, None, array.dtype)

    def _merge_arrays(self, left: Array, right: Array) -> Array:
        shape = tuple(
            a if a is b or (isinstance(a, Hole) and a.low <= max(b.low, 0)) else extent_hole(a, b)
            for a, b in zip(left.shape, right.shape, strict=True)
        )
        pointer = left.pointer
        if pointer is not right.pointer:
            if shape == left.shape and self._travels(left) and self._travels(right):
                return self._as_elements(left)
            pointer = pointer if isinstance(pointer, Hole) else Hole(POINTER)
        offset = left.offset if left.offset is right.offset or isinstance(left.offset, Hole) else step_hole()
        steps = None
        if left.steps is not None or right.steps is not None:
            pairs = zip(_steps_of(left), _steps_of(right), strict=True)
            steps = tuple(a if a is b or isinstance(a, Hole) else step_hole() for a, b in pairs)
        flags = left.flags | right.flags
        old = (left.pointer, left.offset, left.shape, left.steps, left.flags)
        is_other = left.identity not in (right.identity, LOST) and next(holes_of(left), None) is None
        if old == (pointer, offset, shape, steps, flags) and not is_other:
            return left
        merged = Array(pointer, offset, shape, steps, left.dtype, flags)
        merged.identity = LOST if left.identity or right.identity else 0
        return merged

    def _merge_references(self, left: Any, right: Any) -> Reference:
        for side in (left, right):
            if not isinstance(side, Reference):
                self.trace.store.move_to_heap(_sites(side))
        _unify(self.trace, left.layout.root(), right.layout.root())
        if left.pointer is right.pointer or isinstance(left.pointer, Hole):
            return left
        return Reference(Hole(POINTER), left.layout)

    def _merge_objects(self, left: Any, right: Any) -> Record:
        sites = left.sites if isinstance(left, Record) else _sites(left)
        sites |= _sites(right)
        these, those = self.left.get(left, left.fields), self.right.get(right, right.fields)
        if isinstance(these, list) and len(these) != len(those):
            self.trace.store.move_to_heap(sites)
        self._enter(left.cls, sites)
        fields: Any
        if isinstance(these, list):
            fields = [self.merge(a, b) for a, b in zip(these, those, strict=True)]
        else:
            missing = absent(left.cls)
            fields = {key: self.merge(these.get(key, missing), those.get(key, missing)) for key in these | those}
        self.enclosing.pop()
        return self._record(left, fields, sites)

    def _record(self, old: Any, fields: Any, sites: set[object]) -> Record:
        is_identified = not sites.isdisjoint(self.trace.plan.sites(Decision.IDENTIFIED))
        is_same = isinstance(old, Record) and bool(old.identity) == is_identified and _same_fields(old.fields, fields)
        return old if is_same else Record(old.cls, fields, sites, is_identified)

    def _enter(self, cls: Any, sites: set[object]) -> None:
        """A type that holds itself has no bound on its size."""
        if self.enclosing.count(cls) >= (_DEEPEST_RECORD if cls.__module__ in _CONTAINER_MODULES else 1):
            self.trace.store.move_to_heap(sites)
        self.enclosing.append(cls)

    def _is_visible(self, value: Any) -> bool:
        if not isinstance(value, Value) or value.region is None:
            return True
        region = self.scope
        while region is not None and region.depth > value.region.depth:
            region = region.parent
        return region is value.region

    def confine(self, pattern: Any) -> Any:
        """The pattern with holes for whatever is out of scope."""
        visible = self._is_visible
        if isinstance(pattern, Scalar):
            return pattern if all(map(visible, held_parts(pattern))) else _pattern_like(pattern)
        if isinstance(pattern, Array):
            return self._confine_array(pattern)
        if isinstance(pattern, Reference):
            return pattern if visible(pattern.pointer) else Reference(Hole(POINTER), pattern.layout)
        if isinstance(pattern, Opaque):
            return pattern if visible(pattern.handle) else Opaque(Hole(FLOAT64), pattern.cls, pattern.example)
        if isinstance(pattern, Variant):
            old = list(pattern.alternatives.values())
            new = [self.confine(alternative) for alternative in old]
            if visible(pattern.tag) and _unchanged(old, new):
                return pattern
            return Variant(Hole(INT, 0, len(new) - 1), dict(enumerate(new)))
        if isinstance(pattern, Object):
            if pattern.born.depth <= self.depth:
                return pattern
            if self.moved is not None:
                self.moved.append(pattern)
                return pattern
            pattern = Record(pattern.cls, self.right.get(pattern, pattern.fields).copy(), _sites(pattern))
        if isinstance(pattern, Record):
            self._enter(pattern.cls, pattern.sites)
            fields = _mapped(pattern.fields, self.confine)
            self.enclosing.pop()
            return self._record(pattern, fields, pattern.sites)
        return _rebuilt(pattern, self.confine)

    def _confine_array(self, array: Array) -> Array:
        visible = self._is_visible
        if all(map(visible, (array.pointer, array.offset, *array.shape, *(array.steps or ())))):
            return array
        if not visible(array.pointer) and self._travels(array):
            return self._as_elements(array)
        return Array(
            array.pointer if visible(array.pointer) else Hole(POINTER),
            array.offset if visible(array.offset) else step_hole(),
            tuple(extent if visible(extent) else extent_hole(extent) for extent in array.shape),
            array.steps and tuple(step if visible(step) else step_hole() for step in array.steps),
            array.dtype,
            array.flags,
        )

    def loosen(self, value: Any, pointers: bool = False) -> Any:
        """A guess at the pattern of a value that is about to change."""
        if kind_of(value) is Scalar and not (isinstance(value, int) and abs(value) >= 2**63):
            scalar = as_scalar(value)
            return scalar if isinstance(scalar.value, Hole) else _pattern_like(scalar)
        if pointers and isinstance(value, Array) and self._travels(value):
            return self._as_elements(value)
        return value


_CONTAINER_MODULES = ("builtins", Variables.__module__, "tangential._protocols.tangents")


def _sites(value: Object | Record) -> set[object]:
    return set(value.sites) if isinstance(value, Record) else {value.site} | (value.frozen or set())


def _steps_of(array: Array) -> tuple[Any, ...]:
    """Those of a dense array are only known as far as its extents are."""
    if array.steps is not None:
        return array.steps
    sizes = (known_size(array.shape[axis + 1 :]) for axis in range(array.ndim))
    return tuple(step_hole() if size is None else constant(size, INT) for size in sizes)


class Extractor:
    """Collects one side's `values` for the holes of patterns, in the order of `holes_of`."""

    def __init__(self, trace: Trace, changes: Changes | None = None) -> None:
        self.trace, self.changes = trace, changes or {}
        self.values: list[Value] = []
        self.copied: list[Elements] = []
        self.copied_again: set[object] = set()  # the sites of the objects that may have another copy

    def extract(self, pattern: Any, value: Any) -> Extractor:
        if pattern is value:
            pass
        elif value is NOTHING:
            self.values += [hole.placeholder() for hole in holes_of(pattern)]
        elif isinstance(pattern, Scalar):
            if isinstance(pattern.value, Hole):
                self._extract_scalar(pattern, value)
        elif isinstance(pattern, Array):
            self._extract_array(pattern, value)
        elif isinstance(pattern, Reference):
            self._take(pattern.pointer, value.pointer)
        elif isinstance(pattern, Opaque):
            self._take(pattern.handle, value.handle)
        elif isinstance(pattern, Variant):
            self._extract_variant(pattern, value)
        elif isinstance(pattern, Record):
            if value.frozen is not None or (self.trace.here.rolled and value.born is not self.trace.store.epochs[-1]):
                self.copied_again |= pattern.sites
            value.frozen = pattern.sites if value.frozen is None else value.frozen | pattern.sites
            fields = self.changes.get(value, value.fields)
            for key in keys_of(pattern.fields):
                present = isinstance(fields, list) or key in fields
                self.extract(pattern.fields[key], fields[key] if present else absent(value.cls))
            if pattern.identity:
                self.values.append(self._identity(value))
        elif parts := parts_of(pattern):
            for part, other in zip(parts, parts_of(value) or (), strict=True):
                self.extract(part, other)
        return self

    def _identity(self, value: Object) -> Value:
        inputs, original = self.trace.inputs, self.trace.store.origin(value)
        if inputs.is_stand_in(original):
            return constant(inputs.handle_of(original), INT)
        return getattr(original, "identity", None) or constant(-1, INT)

    def _take(self, hole: Any, value: Value) -> None:
        if isinstance(hole, Hole):
            self.values.append(value)

    def _extract_scalar(self, pattern: Scalar, number: Any) -> None:
        # Python's int keeps all its bits beside a small one of NumPy's.
        is_whole = pattern.mixture and pattern.dtype.kind in "iu" and type_of(number) is int
        self.values += scalars.cast(self.trace, number, INTEGER if is_whole else pattern.dtype).parts
        if pattern.mixture:
            self.values.append(mixture_of(number).tag)

    def _extract_array(self, pattern: Array, array: Array) -> None:
        trace, pointer = self.trace, pattern.pointer
        if isinstance(pointer, Elements):
            self.values += [part for element in arrays.elements_of(trace, array) for part in element.parts]
            pointer.sources.append(array.pointer)
            pointer.is_second_hand |= array.pointer in trace.buffers.frozen
            pointer.sites |= trace.buffers.freeze(array.pointer, pointer.sites)
            self.copied.append(pointer)
            return
        if isinstance(pointer, Hole):
            trace.buffers.note_escape(array.pointer)
        if array.identity and pattern.identity != LOST:
            pattern.identity = LOST
            if pattern in trace.observed.filled_arrays:
                trace.observed.late_views.add(_views_like(array))
                _revise_views(trace)
        holes = (pointer, pattern.offset, *pattern.shape, *(pattern.steps or ()))
        steps = arrays.steps_of(trace, array) if pattern.steps else ()
        for hole, value in zip(holes, (array.pointer, array.offset, *array.shape, *steps), strict=True):
            self._take(hole, value)

    def _extract_variant(self, pattern: Variant, value: Any) -> None:
        builder = self.trace.builder
        tags = {kind_of(alternative): tag for tag, alternative in pattern.alternatives.items()}
        offered = value.alternatives if isinstance(value, Variant) else {0: value}
        matched = {tags[kind_of(alternative)]: (old, alternative) for old, alternative in offered.items()}
        if isinstance(value, Variant) and all(new == old for new, (old, _) in matched.items()):
            tag = value.tag
        else:
            tag = None
            for new, (old, _) in matched.items():
                chosen: Value = constant(new, INT)
                if tag is not None:
                    chosen = builder.select(builder.scalar("equal", value.tag, constant(old, INT)), chosen, tag)
                tag = chosen
        self._take(pattern.tag, tag)
        for new, alternative in pattern.alternatives.items():
            self.extract(alternative, matched[new][1] if new in matched else NOTHING)


def instantiate(trace: Trace, pattern: Any, fill: Callable[[Hole], Value]) -> Any:
    def value(item: Any) -> Any:
        return fill(item) if isinstance(item, Hole) else item

    def visit(part: Any) -> Any:
        return instantiate(trace, part, fill)

    if isinstance(pattern, Scalar):
        if not isinstance(pattern.value, Hole):
            return pattern
        scalar = Scalar(value(pattern.value), pattern.dtype, pattern.weak, value(pattern.imaginary))
        if pattern.mixture:
            return scalars.tagged(trace, scalar, pattern.mixture.codes, value(pattern.mixture.tag))
        return settled(scalar)
    if isinstance(pattern, Record):
        copy = trace.store.new_object(pattern.cls, _mapped(pattern.fields, visit), next(iter(pattern.sites)))
        copy.frozen, copy.identity = pattern.sites, value(pattern.identity)
        return copy
    if isinstance(pattern, Variant):
        if not isinstance(pattern.tag, Hole):
            return pattern
        tag, alternatives = value(pattern.tag), _mapped(pattern.alternatives, visit)
        if len(alternatives) == 1 or tag.constant is not None:
            return alternatives[tag.constant or 0]
        return Variant(tag, alternatives)
    if isinstance(pattern, Array) and isinstance(elements := pattern.pointer, Elements):
        array = arrays.from_values(trace, pattern.shape, pattern.dtype, [fill(hole) for hole in elements.holes])
        if not elements.exclusive:
            trace.buffers.freeze(array.pointer, elements.sites)
        return array
    if not isinstance(pattern, Array | Reference | Opaque):
        return _rebuilt(pattern, visit)
    if next(holes_of(pattern), None) is None:
        return pattern
    if isinstance(pattern, Reference):
        return Reference(value(pattern.pointer), pattern.layout)
    if isinstance(pattern, Opaque):
        return Opaque(value(pattern.handle), pattern.cls, pattern.example)
    pointer, offset, shape = value(pattern.pointer), value(pattern.offset), tuple(map(value, pattern.shape))
    steps = pattern.steps and tuple(map(value, pattern.steps))
    array = Array(pointer, offset, shape, steps, pattern.dtype, pattern.flags)
    array.identity = LOST if pattern.identity or is_lost_view(trace, pattern) else 0
    trace.observed.filled_arrays.add(pattern)
    return array


def _views_like(array: Array) -> object:
    return "views", array.dtype, array.ndim


def is_lost_view(trace: Trace, array: Array) -> bool:
    """Whether an array, or any that fills a pattern, may be a view that is not known from others of its elements."""
    return array.identity == LOST or (not array.identity and trace.plan.has(Decision.REFUSED, _views_like(array)))


def rely_on_identity(trace: Trace, array: Array) -> None:
    """A loop or a list may be given a view only further on. Then all that are like it have to count as lost views."""
    trace.observed.trusted_views.add(_views_like(array))
    _revise_views(trace)


def _revise_views(trace: Trace) -> None:
    trace.plan.revise(Decision.REFUSED, trace.observed.late_views & trace.observed.trusted_views)


def filled_from(values: Any) -> Callable[[Hole], Value]:
    """Fills holes with these values in turn. They take on the holes' bounds."""
    remaining = iter(values)

    def fill(hole: Hole) -> Value:
        value: Value = next(remaining)
        return value.bounded(hole.low, hole.high) if value.constant is None else value

    return fill


def widen(trace: Trace, layout: Layout, key: Any, value: Any) -> Any:
    """The pattern of a field in memory, once it covers the value."""
    is_relied_on, old = layout.root().is_relied_on, layout.pattern(key)
    new = Merger(trace, (layout.site, key), None, by_value=False).cover(old, value)
    # Covering may have unified layouts, and so changed this very field.
    if (current := layout.pattern(key)) is not old:
        return widen(trace, layout, key, new) if current is not new else new
    if new is not old:
        layout.assign(key, new)
        trace.plan.is_stale |= is_relied_on
    return new


def _unify(trace: Trace, kept: Layout, gone: Layout) -> None:
    if kept is not gone:
        trace.plan.is_stale = True
        for key, pattern in kept.absorb(gone).items():
            widen(trace, kept, key, pattern)
