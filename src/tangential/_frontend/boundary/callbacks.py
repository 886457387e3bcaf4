"""Calls from compiled code back into Python."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary import exporting, worlds
from tangential._frontend.machine import failures, flow, heap, patterns
from tangential._frontend.running.draws import Draw, is_source
from tangential._frontend.running.handlers import Callback, MethodCall
from tangential._frontend.running.real_objects import CAUGHT
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.compounds import Raised
from tangential._frontend.values.holes import Hole, Record, holes_of
from tangential._frontend.values.layouts import layouts_in
from tangential._frontend.values.numbers import ELEMENT_TYPES, as_scalar, integer, is_number
from tangential._frontend.values.queries import keys_of, leaves_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import NOTHING, READ_ONLY, Array, Object, Opaque, Reference
from tangential._ir.nodes import FLOAT64, INT, POINTER, ZERO, Attributes, Op, Operation, Value, constant


def call_back(
    trace: Trace,
    function: Any,
    arguments: tuple[Any, ...],
    keywords: Mapping[str, Any] = MappingProxyType({}),
    *,
    description: str,
    pure: bool = False,
    like: Any = NOTHING,
    writes: bool = False,
    diagnostic: DifferentiationError | None = None,
    world: str | None = None,
    keeps: bool = False,
    repeats: bool | None = None,
    raises: bool = False,
    recurs: bool = False,
    reports: bool = False,
    only_reads: bool = False,
    is_guess: bool = False,
) -> Any:
    """The result has the types and known shapes of `like`, and is None without it.

    The call reads the state of its `world`, and of the foreign objects that it is given. If it `keeps` anything, it
    writes that state too. A rehearsal runs it again only if it is `pure` or `repeats`, and otherwise has its record.
    What a rule answers for repeats unless this says otherwise, since its values have to be those of the new point.
    So may a call that `only_reads` tables and matrices: see `foreign/rereading.py`.
    """
    trace.journal.commit()
    builder, exporter = trace.builder, exporting.Exporter(trace, at_end=False, writable=writes)
    extents: list[Value] = []
    pattern = _loosened(like, extents)
    for reference in (leaf for leaf in leaves_of(like) if isinstance(leaf, Reference)):
        for layout in layouts_in(reference):
            for name in layout.names():
                if is_number(kept := layout.pattern(name)) or isinstance(kept, tuple | Record):
                    patterns.widen(trace, layout, name, _loosened(kept, []))
    text = exporter.expression((function, arguments, tuple(keywords.values()), tuple(map(integer, extents))))
    for array in exporter.arrays if writes else ():
        if not array.flags & READ_ONLY:
            trace.buffers.note_write(array.pointer, by_callback=True)
    classes = [cls for handler in reversed(trace.here.handlers) for cls in handler.classes or (BaseException,)]
    classes = [] if trace.here.unchecked else list(dict.fromkeys(classes))
    direct = [] if classes or writes or keywords else _for_draw(function, arguments, pattern)
    kind: Any = functools.partial(Draw, count=len(direct) - 2) if direct else Callback
    handler = kind(trace.inputs.namespace, text, tuple(keywords), pattern, classes, description, trace.location)
    handler.writes, handler.rechecks, handler.reports = writes, world is not None, reports
    handler.only_reads, handler.is_guess = only_reads, is_guess
    if not pure and not (trace.here.is_ruled if repeats is None else repeats):
        handler.place = f"{description} {trace.location and trace.location.place()}"
    trace.observed.needs_exchange = True
    trace.observed.rechecks |= world is not None
    if writes and arguments and isinstance(receiver := arguments[0], Opaque):
        trace.observed.writes_parts |= receiver.source is None or receiver.cls is memoryview
    operands = [*direct, *exporter.operands]
    for leaf in leaves_of((function, arguments, tuple(keywords.values()))):
        held = trace.buffers.held.get(leaf.handle, ()) if isinstance(leaf, Opaque) else ()
        operands += [pointer for pointer in held if builder.region.lies_in(pointer.region)]
        if worlds.is_table(leaf):
            trace.observed.handed_over.add(leaf.source)
        # A log that is only added to would take longer to search on each call.
        only_takes = isinstance(function, MethodCall) and like is None and leaf is arguments[0]
        if worlds.is_table(leaf) or (worlds.is_given_container(leaf) and not only_takes):
            trace.observed.holders[leaf.source] = trace.inputs.handles[int(leaf.handle.constant)]
    touched = worlds.of_objects((function, arguments, tuple(keywords.values()))) + ([] if world is None else [world])
    operands += [worlds.operand(trace, each, keeps) for each in dict.fromkeys(touched)]
    types = [INT, FLOAT64] * bool(classes) + [hole.type for hole in holes_of(pattern)]
    elements = {array.pointer: ELEMENT_TYPES[array.dtype] for array in exporter.arrays}
    attributes = Attributes(handler=handler, description=description, diagnostic=diagnostic, pure=pure, raises=raises)
    attributes = attributes._replace(writes=writes, draws=len(direct), elements=tuple(map(elements.get, operands)))
    attributes = attributes._replace(
        recurs=recurs and not classes, recorded=bool(handler.place), by_chance=repeats is False
    )
    operation = builder.emit(Op.CALLBACK, operands, types, attributes)
    _note(trace, operation, (function, arguments, tuple(keywords.values())), like)
    results = operation.results
    for code, cls in enumerate(classes, 1):
        raised = Raised((cls, CAUGHT), Opaque(results[1], cls))
        is_it = builder.scalar("equal", results[0], constant(code, INT))
        flow.branch(trace, is_it, lambda raised=raised: failures.throw(trace, raised), lambda: None)  # type: ignore[misc]
    if pattern is NOTHING:
        return None
    return _thawed(trace, patterns.instantiate(trace, pattern, patterns.filled_from(results[2 * bool(classes) :])))


def _note(trace: Trace, operation: Operation, given: tuple[Any, ...], like: Any) -> None:
    gives_text = like is NOTHING or like is None or getattr(like, "cls", None) is str
    changed = tuple(trace.journal.records.values())
    call = PythonCall(operation, trace.builder.region, trace.location, given, changed, gives_text, trace.here.is_ruled)
    trace.observed.python_calls.append(call)


def _for_draw(function: Any, arguments: tuple[Any, ...], result: Any) -> list[Value]:
    """If the call asks a generator for one number, the operands with which native code can do that itself."""
    if isinstance(function, MethodCall) and isinstance(arguments[0], Opaque):
        cls, handle, arguments = arguments[0].cls, arguments[0].handle, arguments[1:]
    else:
        cls, handle = type(getattr(function, "__self__", None)), constant(0, FLOAT64)
    if not all(map(is_number, (result, *arguments))) or "random" not in str(getattr(cls, "__module__", "")):
        return []
    numbers = [as_scalar(each) for each in (result, *arguments)]
    if not is_source(cls) or any(each.mixture or each.dtype not in (np.float64, np.int64) for each in numbers):
        return []
    return [ZERO, handle, *(each.value for each in numbers[1:])]


def _loosened(like: Any, extents: list[Value]) -> Any:
    """The pattern of values like this one. The extents that are known only at run time are listed."""
    if is_number(like):
        scalar = as_scalar(like)
        return patterns.scalar_pattern(scalar.dtype, scalar.weak)
    if isinstance(like, Array):
        extents += [extent for extent in like.shape if isinstance(extent, Value) and extent.constant is None]
        return Array(
            Hole(POINTER), ZERO, like.shape, None, like.dtype, like.flags if isinstance(like.pointer, Hole) else 0
        )
    if isinstance(like, Reference):
        return Reference(Hole(POINTER), like.layout)
    if isinstance(like, Object | Record):
        fields = {key: _loosened(like.fields[key], extents) for key in keys_of(like.fields)}
        sites = {like.site} if isinstance(like, Object) else like.sites
        return Record(like.cls, list(fields.values()) if isinstance(like.fields, list) else fields, sites)
    parts = parts_of(like) or ()
    return with_parts(like, [_loosened(part, extents) for part in parts]) if isinstance(like, tuple) else like


def _thawed(trace: Trace, value: Any) -> Any:
    """A result is new, so its objects may be changed."""
    if isinstance(value, Object):
        fields = {key: _thawed(trace, value.fields[key]) for key in keys_of(value.fields)}
        return heap.new(
            trace, value.cls, list(fields.values()) if isinstance(value.fields, list) else fields, value.site
        )
    parts = parts_of(value) or ()
    return with_parts(value, [_thawed(trace, part) for part in parts]) if isinstance(value, tuple) else value
