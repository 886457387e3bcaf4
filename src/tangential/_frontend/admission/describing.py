"""From real values to types: the pattern that covers one."""

from __future__ import annotations

import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tangential._frontend.admission.kinds import (
    LONGEST_STATIC_EXTENT,
    is_constant,
    is_mutable_structure,
    is_plain_number,
)
from tangential._frontend.machine import heap, patterns
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.holes import Hole, Record
from tangential._frontend.values.layouts import ITEM, Layout
from tangential._frontend.values.numbers import ELEMENT_TYPES, as_scalar
from tangential._frontend.values.queries import keys_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, UNBOUND, Array, Opaque, Reference
from tangential._ir.nodes import FLOAT64, INT, POINTER, ZERO, constant

_MOST_STRINGS, _DEEPEST = 16, 64


def opaque_like(example: Any = NOTHING) -> Opaque:
    return Opaque(Hole(FLOAT64)) if example is NOTHING else Opaque(Hole(FLOAT64), type(example), example)


class Describer:
    """Finds the pattern of real values. For a callback's result, nothing but the types can be relied on."""

    def __init__(self, trace: Trace, is_result: bool, fixed_shapes: bool = False, any_keys: bool = False) -> None:
        self.trace, self.is_result, self.fixed_shapes, self.any_keys = trace, is_result, fixed_shapes, any_keys
        self._enclosing: dict[int, Any] = {}
        self._sites: list[tuple[object, type]] = []  # of those
        self._described = {} if is_result else trace.inputs.described
        self._postponed: list[Any] = []  # objects deep in a chain, which would overflow the stack
        self._root: object = NOTHING  # a site that is in memory though the plan does not say so
        self._strings: dict[object, set[str]] = {}

    def pattern(self, value: Any, site: object) -> Any:
        if is_plain_number(value):
            scalar = as_scalar(type(value)(0))
            return patterns.scalar_pattern(scalar.dtype, scalar.weak)
        if type(value) is np.ndarray and value.dtype in ELEMENT_TYPES:
            return Array(Hole(POINTER), ZERO, tuple(map(self._extent, value.shape)), None, value.dtype)
        if isinstance(value, tuple) and (type(value) is tuple or not getattr(value, "__dict__", None)):
            return with_parts(value, [self.pattern(item, (site, at)) for at, item in enumerate(tuple.__iter__(value))])
        if is_mutable_structure(value) and not (self.any_keys and isinstance(value, dict)):
            pattern = self._structure(value, site)
            while self._postponed and not self._sites:
                self._sites, *waiting = self._postponed.pop()
                self._describe(*waiting)
                self._sites = []
            return pattern
        if isinstance(value, str):
            if self.is_result or self.trace.plan.has(Decision.WORDY, site):
                return opaque_like(value)
            self._strings.setdefault(site, set()).add(value)
            if len(self._strings[site]) > _MOST_STRINGS:
                self.trace.plan.retrace(Decision.WORDY, site)
            return value
        if value is None or (not self.is_result and (is_constant(value) or isinstance(value, types.FunctionType))):
            return value
        return opaque_like(value)

    def in_memory(self, value: Any, site: object) -> Layout:
        self._root = site
        layout: Layout = self.pattern(value, site).layout
        return layout

    def _extent(self, extent: int) -> Any:
        if self.fixed_shapes or (not self.is_result and extent <= LONGEST_STATIC_EXTENT):
            return constant(extent, INT)
        return patterns.extent_hole(constant(0 if self.is_result else extent, INT))

    def _structure(self, value: Any, site: object) -> Any:
        trace, cls = self.trace, type(value)
        if id(value) in self._described:  # a graph has far more paths than objects, and each object has one layout
            return self._described[id(value)][0]
        if id(value) in self._enclosing:
            trace.store.move_to_heap({self._enclosing[id(value)]})
        # A type that holds itself shares one layout at every depth.
        outer = next((site for site, each in self._sites if each is cls and cls not in (list, dict)), None)
        site, is_deep = site if outer is None else outer, len(self._sites) >= _DEEPEST
        is_in_memory = trace.plan.has(Decision.IN_MEMORY, site) or (isinstance(value, list) and not self.fixed_shapes)
        if not is_in_memory and site is not self._root:
            if is_deep and outer is not None:
                trace.store.move_to_heap({site})
            with self._inside(value, site):
                fields = fields_of(value)
                parts = {key: self.pattern(fields[key], (site, key)) for key in keys_of(fields)}
            return Record(cls, list(parts.values()) if isinstance(value, list) else parts, {site})
        reference = Reference(Hole(POINTER), heap.layout_at(trace, cls, site))
        self._described[id(value)] = reference, value
        if is_deep:
            self._postponed.append((list(dict.fromkeys(self._sites)), value, site, reference))
        else:
            self._describe(value, site, reference)
        return reference

    @contextmanager
    def _inside(self, value: Any, site: object) -> Iterator[None]:
        self._sites.append((site, type(value)))
        self._enclosing[id(value)] = site
        try:
            yield
        finally:
            self._sites.pop()
            del self._enclosing[id(value)]

    def _describe(self, value: Any, site: object, reference: Reference) -> None:
        """Widens the layout of an object in memory."""
        trace, layout, fields = self.trace, reference.layout, fields_of(value)
        with self._inside(value, site):
            if isinstance(value, list):
                if self.is_result and not value and layout.pattern(ITEM) is NOTHING:
                    patterns.widen(trace, layout, ITEM, opaque_like())
                numbers = all(map(is_plain_number, value))
                items = {type(item): item for item in value}.values() if numbers else value
                for pattern in [self.pattern(item, (site, ITEM)) for item in items]:
                    patterns.widen(trace, layout, ITEM, pattern)
                return
            for key in dict.fromkeys([*layout.names(), *fields]):
                patterns.widen(trace, layout, key, self.pattern(fields[key], (site, key)) if key in fields else UNBOUND)
            if isinstance(value, dict):
                trace.plan.note_order(layout.root().site, fields, layout.names())
                layout.root().takes_any_order = trace.plan.has(Decision.UNORDERED, layout.root().site)
