"""Calls from compiled code back into Python."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend import exchange, exporting, failures, flow, heap, patterns, worlds
from tangential._frontend.recordings import Unrecorded
from tangential._frontend.tracing import Trace
from tangential._frontend.values import (
    ELEMENT_TYPES,
    NOTHING,
    READ_ONLY,
    Array,
    Object,
    Opaque,
    Raised,
    Reference,
    Scalar,
    as_scalar,
    integer,
    is_number,
    keys_of,
    leaves_of,
    parts_of,
    type_name,
    with_parts,
)
from tangential._ir.nodes import FLOAT64, INT, POINTER, ZERO, Value, constant


def call_back(
    trace: Trace,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any] = MappingProxyType({}),
    *,
    description: str,
    pure: bool,
    like: Any = NOTHING,
    writes: bool = False,
    diagnostic: DifferentiationError | None = None,
    world: str | None = None,
    keeps: bool = False,
    repeats: bool | None = None,
) -> Any:
    """The result has the types and known shapes of `like`, and is None without it.

    The call reads the state of its `world`, and of the foreign objects that it is given. If it `keeps` anything, it
    writes that state too. A rehearsal runs it again only if it is `pure` or `repeats`, and otherwise has its record.
    What a rule answers for repeats unless this says otherwise, since its values have to be those of the new point.
    """
    trace.journal.commit()
    builder, exporter = trace.builder, exporting.Exporter(trace, at_end=False, writable=writes)
    extents: list[Value] = []
    pattern = _loosened(like, extents)
    for reference in (leaf for leaf in leaves_of(like) if isinstance(leaf, Reference)):
        for layout in heap.layouts_in(reference):
            for name in layout.names():
                if is_number(kept := layout.pattern(name)) or isinstance(kept, tuple | patterns.Record):
                    layout.widen(trace, name, _loosened(kept, []))
    text = exporter.expression((function, arguments, tuple(keywords.values()), tuple(map(integer, extents))))
    for array in exporter.arrays if writes else ():
        if not array.flags & READ_ONLY:
            trace.note_write(array.pointer)
            trace.callback_writes.add(trace.clock)
    classes = [cls for handler in reversed(trace.handlers) for cls in handler.classes or (BaseException,)]
    classes = [] if trace.unchecked else list(dict.fromkeys(classes))
    handler = Handler(trace, text, tuple(keywords), pattern, classes, description, writes, world is not None)
    if not pure and not (trace.is_ruled if repeats is None else repeats):
        handler.place = f"{description} {trace.location and trace.location.place()}"
    trace.needs_exchange = True
    trace.rechecks |= world is not None
    operands = list(exporter.operands)
    touched = worlds.of_objects((function, arguments, tuple(keywords.values()))) + ([] if world is None else [world])
    operands += [worlds.operand(trace, each, keeps) for each in dict.fromkeys(touched)]
    types = [INT, FLOAT64] * bool(classes) + [hole.type for hole in patterns.holes_of(pattern)]
    attributes = {"handler": handler, "description": description, "writes": writes, "pure": pure}
    elements = {array.pointer: ELEMENT_TYPES[array.dtype] for array in exporter.arrays}
    attributes["elements"] = tuple(elements.get(operand) for operand in operands)
    results = builder.emit(
        "callback", operands, types, attributes | ({"diagnostic": diagnostic} if diagnostic else {})
    ).results
    for code, cls in enumerate(classes, 1):
        raised = Raised((cls, failures.CAUGHT), Opaque(results[1], cls))
        is_it = builder.scalar("equal", results[0], constant(code, INT))
        flow.branch(trace, is_it, lambda raised=raised: failures.throw(trace, raised), lambda: None)  # type: ignore[misc]
    if pattern is NOTHING:
        return None
    return _thawed(trace, patterns.instantiate(trace, pattern, patterns.filled_from(results[2 * bool(classes) :])))


def _loosened(like: Any, extents: list[Value]) -> Any:
    """The pattern of values like this one. The extents that are known only at run time are listed."""
    if is_number(like):
        scalar = as_scalar(like)
        return patterns.scalar_pattern(scalar.dtype, scalar.weak)
    if isinstance(like, Array):
        extents += [extent for extent in like.shape if isinstance(extent, Value) and extent.constant is None]
        return Array(
            patterns.Hole(POINTER),
            ZERO,
            like.shape,
            None,
            like.dtype,
            like.flags if isinstance(like.pointer, patterns.Hole) else 0,
        )
    if isinstance(like, Reference):
        return Reference(patterns.Hole(POINTER), like.layout)
    if isinstance(like, Object | patterns.Record):
        fields = {key: _loosened(like.fields[key], extents) for key in keys_of(like.fields)}
        sites = {like.site} if isinstance(like, Object) else like.sites
        return patterns.Record(like.cls, list(fields.values()) if isinstance(like.fields, list) else fields, sites)
    return (
        with_parts(like, [_loosened(part, extents) for part in parts_of(like) or ()])
        if isinstance(like, tuple)
        else like
    )


def _thawed(trace: Trace, value: Any) -> Any:
    """A result is new, so its objects may be changed."""
    if isinstance(value, Object):
        fields = {key: _thawed(trace, value.fields[key]) for key in keys_of(value.fields)}
        return heap.new(
            trace, value.cls, list(fields.values()) if isinstance(value.fields, list) else fields, value.site
        )
    return (
        with_parts(value, [_thawed(trace, part) for part in parts_of(value) or ()])
        if isinstance(value, tuple)
        else value
    )


class Handler:
    """Runs one callback. If it raises one of `classes`, its first two results say which, and give the exception."""

    def __init__(
        self,
        trace: Trace,
        text: str,
        names: tuple[str, ...],
        pattern: Any,
        classes: list[type[BaseException]],
        description: str,
        writes: bool,
        rechecks: bool,
    ) -> None:
        self.namespace, self.text, self.names, self.pattern, self.classes = (
            trace.inputs.namespace,
            text,
            names,
            pattern,
            classes,
        )
        self.description, self.writes, self.rechecks = description, writes, rechecks
        self.location: Location | None = trace.location
        self.place = ""  # in a recording, if it is not to be run again
        self._build: Any = None

    def __call__(self, memory: Any, *operands: Any) -> list[Any]:
        if self._build is None:
            self._build = eval(f"lambda exchange, memory, r: {self.text}", self.namespace)
        if (current := exchange.RUNNING.get(id(memory))) is None:
            current = exchange.RUNNING[id(memory)] = exchange.Exchange(memory, [])
        current.forget()
        function, arguments, values, extents = self._build(current, memory, operands)
        call = functools.partial(function, *arguments, **dict(zip(self.names, values)))
        recording = current.recording if self.place else None
        try:
            with np.errstate(all="ignore"):
                result = recording.run(self.place, call, self.writes and (arguments, values)) if recording else call()
        except tuple(self.classes) as error:
            code = next(code for code, cls in enumerate(self.classes, 1) if isinstance(error, cls))
            return [code, current.handle(error), *exchange.placeholders(self.pattern)]
        if self.writes or self.rechecks or current.watched:
            self._check_effects(current)
        slots: list[Any] = [0, 0.0] * bool(self.classes)
        try:
            if self.pattern is not NOTHING:
                current.pack(self.pattern, result, slots, iter(extents))
        except exchange.Misfit:
            if recording and recording.lacks(self.place):
                raise Unrecorded(self.location) from None
            found = (
                f"an array of {result.dtype} with shape {result.shape}"
                if type(result) is np.ndarray
                else f"a `{type(result).__name__}`"
            )
            message = f"{self.description} returned {found}, where {_describe(self.pattern)} was expected"
            if isinstance(self.pattern, Array) and np.ndim(result) == 2 and self.pattern.ndim == 1:
                message += "; annotate it tg.Matrix"
            raise (ValueError if isinstance(result, np.ndarray) and isinstance(self.pattern, Array) else TypeError)(
                message
            ) from None
        return slots

    def _check_effects(self, current: exchange.Exchange) -> None:
        for array, narrow in current.narrowed if self.writes else ():
            array[...] = narrow
        changed = self.rechecks and current.unchanged is not None and not _holds(current.unchanged)
        for watched, before in current.watched:
            after = exchange.fields_of(watched)
            changed |= list(keys_of(after)) != list(keys_of(before)) or any(
                after[key] is not before[key] for key in keys_of(before)
            )
        if changed:
            message = (
                f"{self.description} runs in Python, and changed a variable or an object that compiled code is using"
            )
            raise DifferentiationError("foreign-write", message, self.location, "have it return the new value instead")


def _holds(condition: Any) -> bool:
    try:
        return bool(condition())
    except (LookupError, AttributeError, ValueError):
        return False


def _describe(pattern: Any) -> str:
    if isinstance(pattern, Array):
        return f"an array of {pattern.dtype} with rank {pattern.ndim}" + " and the shape of its value" * any(
            isinstance(e, Value) for e in pattern.shape
        )
    return f"a `{type_name(pattern)}`" + (
        " of the same structure" if not isinstance(pattern, Scalar | Opaque | None) else ""
    )
