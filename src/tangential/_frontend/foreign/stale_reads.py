"""Refusing a call into Python whose code shares state with compiled code, other than through its arguments.

The caller's objects and globals take their new values when the whole call ends. Python gets copies of those that it is
handed, but a function of the user's can also find the old ones by itself, through its globals and its closure.
"""

from __future__ import annotations

from typing import Any

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary.effects import Boundary
from tangential._frontend.boundary.forbidding import forbid
from tangential._frontend.foreign.reach import CallReach
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.stand_ins import Reference

_SEARCHED, _LEAST_SEARCHED = 20_000, 100  # objects, for a whole trace and for each of its calls


class StaleReads:
    """Made at the end of a trace, before its functions are lifted."""

    def __init__(self, trace: Trace) -> None:
        kept: dict[int, list[Any]] = {}
        inputs, calls = trace.inputs, [] if trace.plan.is_stale else trace.observed.python_calls
        has_memory = inputs.roots or any(isinstance(each.stand_in, Reference) for each in inputs.objects)
        # A search through a large package takes a while, and most calls can have changed nothing.
        calls = [call for call in calls if call.changed or has_memory or trace.buffers.outside_writes]
        self.trace = trace
        self.reaches = [CallReach(call, kept, max(_LEAST_SEARCHED, _SEARCHED // len(calls))) for call in calls]

    def guard_functions(self) -> None:
        """Another function under one of these names may find more."""
        for reach in (each for each in self.reaches if each.call.changed):
            for space, name in reach.functions:
                self.trace.inputs.entry(space, name)

    def forbid_derivatives(self) -> None:
        """A write to an array is seen at once, but its derivative is not. A rule answers for what it reads."""
        trace, inputs = self.trace, self.trace.inputs
        arrays = [each for each in inputs.arrays if each.stand_in.pointer not in inputs.seeded]
        for reach in (each for each in self.reaches if each.found and not each.call.is_ruled):
            if reached := tuple(each.stand_in for each in arrays if reach.includes(each)):
                with trace.builder.inside(region := reach.call.region):
                    count = len(region.operations)
                    forbid(trace, reached, None, _refusal(reach.call, "read a differentiated value from an array"))
                added, region.operations[count:] = region.operations[count:], []
                position = next((at for at, each in enumerate(region.operations) if each is reach.call.operation), None)
                if position is not None:
                    region.operations[position:position] = added

    def require_none(self, boundary: Boundary) -> None:
        in_memory = [each for each in boundary.changed if isinstance(each.stand_in, Reference)]
        inputs = self.trace.inputs
        lists = inputs.root_records()
        for reach in self.reaches:
            changed = *reach.call.changed, *in_memory, *boundary.written_lists
            finds_items = not inputs.described.keys().isdisjoint(reach.found.keys())
            if any(map(reach.includes, changed)) or (finds_items and boundary.writes_items):
                raise _refusal(reach.call, "read the old value of what this function has changed")
            # A change to anything smaller is found when it happens.
            if (finds_items or any(map(reach.includes, (*lists, *in_memory)))) and reach.may_write():
                raise _refusal(reach.call, "change a list or an object of which this function has a copy")


def _refusal(call: PythonCall, what: str) -> DifferentiationError:
    message = f"{call.operation.attributes.description} runs in Python, where it may {what}"
    return DifferentiationError("unsupported", message, call.location, "pass that value as an argument")
