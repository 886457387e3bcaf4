"""Refusing a call into Python whose code shares state with compiled code, other than through its arguments.

The caller's objects and globals take their new values when the whole call ends. Python gets copies of those that it is
handed, but a function of the user's can also find the old ones by itself, through its globals and its closure.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import MethodType
from typing import Any

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary.effects import Boundary
from tangential._frontend.boundary.forbidding import forbid
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state.code import tuple_of
from tangential._frontend.state.preamble import Admitted, Preamble
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.compounds import Closure
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import parts_in
from tangential._frontend.values.stand_ins import Abstract, Object, Opaque, Reference
from tangential._source.reach import Reach, Sources, is_hook

_SEARCHED, _LEAST_SEARCHED = 20_000, 100  # objects, for all the messages of a trace and for each


class StaleReads:
    """Made at the end of a trace, before its functions are lifted."""

    def __init__(self, trace: Trace) -> None:
        kept: dict[int, list[Any]] = {}
        inputs, calls = trace.inputs, [] if trace.plan.is_stale else trace.observed.python_calls
        has_memory = inputs.roots or any(isinstance(each.stand_in, Reference) for each in inputs.objects)
        # A search through a large package takes a while, and most calls can have changed nothing.
        calls = [x for x in calls if x.changed or has_memory or trace.buffers.outside_writes or _is_suspect(x)]
        share = max(_LEAST_SEARCHED, _SEARCHED // max(len(calls), 1))
        self.trace = trace
        self.reaches: list[tuple[PythonCall, Reach]] = []
        for call in calls:
            given = [each.example for each in _given_objects(call)] + _stored_method(call)
            self.reaches.append((call, Reach(_sources(call), given, kept, share if call.gives_text else _SEARCHED)))

    def forbid_derivatives(self) -> None:
        """A write to an array is seen at once, but its derivative is not. A rule answers for what it reads."""
        trace, inputs = self.trace, self.trace.inputs
        arrays = [each for each in inputs.arrays if each.stand_in.pointer not in inputs.seeded]
        for call, reach in self.reaches:
            if not call.is_ruled and (reached := tuple(each.stand_in for each in arrays if reach.includes(each.value))):
                with trace.builder.beside(call.operation, call.region):
                    forbid(trace, reached, None, _refusal(call, "read a differentiated value from an array"))

    def require_none(self, boundary: Boundary) -> None:
        in_memory = [each for each in boundary.changed if isinstance(each.stand_in, Reference)]
        inputs = self.trace.inputs
        lists = inputs.root_records()
        for call, reach in self.reaches:
            changed = *call.changed, *in_memory, *boundary.written_lists
            finds_items = not inputs.described.keys().isdisjoint(reach.found.keys())
            if _finds(reach, changed) or (finds_items and boundary.writes_items):
                raise _refusal(call, "read the old value of what this function has changed")
            # A change to anything smaller is found when it happens.
            if (finds_items or _finds(reach, (*lists, *in_memory))) and reach.may_write():
                raise _refusal(call, "change a list or an object of which this function has a copy")
            if _is_suspect(call) and _may_change(reach, inputs):
                raise _refusal(call, "change a variable or an object that this function uses")
            if changed and reach.codes and not call.gives_text:
                self._search_before_each_call(call, reach.sources, changed)

    def _search_before_each_call(self, call: PythonCall, sources: Sources, changed: Sequence[Admitted]) -> None:
        """By then, a name may stand for another function, or a list may have gained one."""
        inputs = self.trace.inputs
        given = [inputs.handles[int(each.handle.constant)] for each in _given_objects(call)]
        search = functools.partial(_finds_now, sources, [each.entry for each in changed if each.entry])
        objects = tuple_of(each.variable for each in changed if not each.entry)
        inputs.unless(f"{inputs.name_of(search)}({tuple_of(given)}, {objects})")
        self.trace.observed.is_repeatable = False


def _is_suspect(call: PythonCall) -> bool:
    """A report is too frequent to be checked as it runs, and a stored method is likely to fail that check."""
    return bool(call.operation.attributes.handler.reports or _stored_method(call))


def _stored_method(call: PythonCall) -> list[Any]:
    """An example of what is called, if that is a method or a partial in a container."""
    callee = call.given[0]
    return [callee.example] if isinstance(callee, Opaque) and callee.cls in (MethodType, functools.partial) else []


def _may_change(reach: Reach, inputs: Preamble) -> bool:
    assigned = reach.assigned_names()
    if _finds(reach, [each for each in inputs.objects if each.entry and each.entry[1] in assigned]):
        return True
    objects = [each.value for each in inputs.objects if not each.entry]
    objects += filter(is_hook, inputs.foreign.values())
    return reach.may_write() and any(map(reach.includes, objects))


def _given_objects(call: PythonCall) -> list[Opaque]:
    return [each for each in parts_in(call.given) if isinstance(each, Opaque) and each.is_given]


def _sources(call: PythonCall) -> Sources:
    parts = list(parts_in(call.given))
    return Sources(
        [each for each in parts if not isinstance(each, Abstract | tuple | MethodCall)],
        [(each.label.code, each.label.globals) for each in parts if isinstance(each, Closure)],
        [each.cls for each in parts if isinstance(each, Object | Record | Reference)],
        [each.name for each in parts if isinstance(each, MethodCall)],
        call.gives_text,
    )


def _finds(reach: Reach, records: Sequence[Admitted]) -> bool:
    return any(reach.includes_entry(*each.entry) if each.entry else reach.includes(each.value) for each in records)


def _finds_now(sources: Sources, entries: list[tuple[int, str]], given: tuple[Any, ...], objects: Any) -> bool:
    reach = Reach(sources, given, {}, _SEARCHED)
    return any(map(reach.includes, objects)) or any(reach.includes_entry(*each) for each in entries)


def _refusal(call: PythonCall, what: str) -> DifferentiationError:
    message = f"{call.operation.attributes.description} runs in Python, where it may {what}"
    return DifferentiationError("unsupported", message, call.location, "pass that value as an argument")
