"""What a call hands back at its end: its result, and what it has done to the caller's objects and arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.boundary.exporting import Exporter
from tangential._frontend.boundary.journal import Journal
from tangential._frontend.boundary.replacing import replace_field
from tangential._frontend.machine import heap
from tangential._frontend.running import exchange
from tangential._frontend.running.guards import aliased_write
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.code import tuple_of
from tangential._frontend.state.plan import Decision, is_callers
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.layouts import Layout, copied_in
from tangential._frontend.values.stand_ins import UNBOUND, Reference
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import POINTER, Op, Operation, Program, Replacement


def can_span(array: np.ndarray) -> bool:
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.dtype == exchange.storage_dtype(array.dtype) and array.dtype.isnative and array.flags.aligned and whole


def _writes_an_array(operation: Operation) -> bool:
    """Whether this write goes to an array. A record or a list can be in the same alias class as one."""
    return operation.name is not Op.RESERVE and operation.attributes.field is None


def _may_write_an_input(operation: Operation) -> bool:
    is_fresh = operation.name is not Op.CALLBACK and operation.operands and is_new(operation.operands[0])
    return _writes_an_array(operation) and not is_fresh


class Boundary:
    """Built in steps: the exports end the trace, the writes are then known, and activity after differentiation."""

    def __init__(self, trace: Trace, location: Location | None) -> None:
        self.trace, self.inputs, self.location = trace, trace.inputs, location
        self.exporter, self.journal = Exporter(trace, at_end=True), Journal(trace)
        self.effects: list[str] = []
        self.assigned: list[tuple[Admitted, str, str]] = []  # an object, a field, and the effect that sets it
        self.result = "None"
        self.written: list[Admitted] = []
        self.viewed: list[Admitted] = []  # the result may hold a view of these
        self.changed: list[Admitted] = []
        self.writes_linked = False  # to the lists in memory, or to what they hold
        self.written_lists: list[Admitted] = []  # the records of those
        self.writes_items = False  # to what they hold

    def export(self, result: Any) -> None:
        trace, inputs, exporter = self.trace, self.inputs, self.exporter
        for record in () if trace.stage else list(inputs.objects):
            value = record.stand_in
            if isinstance(value, Reference) and record.store is None:
                self.changed.append(record)
                self.effects.insert(0, exporter.identity(value, record.variable))
                self.effects.append(exporter.expression(value))
            elif isinstance(value, Reference) or inputs.has_changed(value):
                self.changed.append(record)
                if record.store is None:
                    statements = exporter.assignments(value, record.variable, record.initial)
                    self.effects += statements.values()
                    self.assigned += [(record, name, text) for name, text in statements.items() if name is not None]
                elif (new := heap.read(trace, value, "value")) is not UNBOUND:
                    self.effects.append(exporter.rebinding(record.store, exporter.expression(new)))
        self.result = exporter.expression(result)

    def finish_journal(self) -> None:
        """An object that changes only on the way to a failure needs the same guards as any other that changes."""
        journal = self.journal
        journal.note_objects_in_memory()
        self.changed = list(({id(record): record for record in self.changed} | journal.records).values())
        self.exporter.needs_exchange |= journal.needs_exchange

    def find_replacements(self) -> list[Replacement]:
        found = {text: replace_field(self.exporter, record, name, text) for record, name, text in self.assigned}
        self.effects = [found[text][1] if text in found else text for text in self.effects]
        return [replacement for replacement, _ in found.values() if replacement is not None]

    def find_writes(self, program: Program) -> None:
        """Marks the trace stale if an argument that is written was taken in a way that only serves for reading."""
        trace, plan = self.trace, self.trace.plan
        aliases, parameters = Aliases(program), program.entry.body.parameters
        operations = [operation for function in program.functions() for operation in function.body.skeleton()]
        written, merged, arrays = (
            {group.root() for operation in filter(test, operations) for group in aliases.written_by(operation)}
            for test in (None, _writes_an_array, _may_write_an_input)
        )
        self.written = [record for record in self.inputs.arrays if aliases.of(record.stand_in.pointer) in arrays]
        for record in self.inputs.arrays:
            # Differentiation goes by classes, and would take the array itself to be written.
            if record.paths > 1 and aliases.of(record.stand_in.pointer) in merged - arrays:
                plan.revise(Decision.KEPT_APART, [record.site])
        linked = {aliases.of(parameters[position]) for position in self.inputs.linked}
        records = any(isinstance(key, Layout) and not key.is_list for key in trace.buffers.written)
        self.writes_linked = not linked.isdisjoint(written)
        self.writes_items = self.writes_linked and (records or not linked.isdisjoint(arrays))
        if self.writes_linked:
            given, in_memory = self.inputs.root_records(), tuple(self.given_in_memory().values())
            self.written_lists = [each for each in given if aliases.of(each.stand_in.pointer) in written]
            # A list that is written back is read from memory, where only a record of its own knows which object it is.
            plan.revise(Decision.IN_MEMORY, filter(is_callers, copied_in(in_memory)))
            for root in in_memory:
                self.exporter.note_stored(root)
            plan.revise(Decision.IN_MEMORY, self.exporter.handed_over_twice())
        viewed = {aliases.of(array.pointer) for array in self.exporter.arrays}
        self.viewed = [record for record in self.inputs.arrays if aliases.of(record.stand_in.pointer) in viewed]
        for record in self.viewed:
            if not record.value.flags.c_contiguous and can_span(record.value):
                self._span([record])
        numbers = [site for site, fact in self.inputs.facts.items() if type(site) is str and type(fact) in (int, bool)]
        relied_on = [each for each in self.changed if any(site.startswith(each.site) for site in numbers)]
        relied_on += [each for each in self.written if not each.value.flags.writeable]
        plan.revise(Decision.WRITTEN, [record.site for record in relied_on])
        for record in (*self.changed, *self.written):
            plan.decide(Decision.WRITTEN, record.site)
        # Python may write to an array that it is given, which the copies of parts of its memory would not show.
        observed = self.trace.observed
        if any(isinstance(self.inputs.foreign.get(variable), np.ndarray) for variable in observed.holders.values()):
            plan.revise(Decision.REFUSED, observed.read_ahead)
        for record in self.written:
            if record.site.startswith(tuple(f"{site}." for site in self.trace.observed.handed_over)):
                message = "this function writes to an array of an object that it also gives to Python"
                raise DifferentiationError("unsupported", message, self.location, "build a new object from a copy")
            candidates = self.inputs.arrays
            group = [each for each in candidates if each is record or np.may_share_memory(record.value, each.value)]
            if len(group) > 1 or (not record.value.flags.c_contiguous and can_span(record.value)):
                self._span(group)

    def given_in_memory(self) -> dict[str, Reference]:
        """By site."""
        records = (each for each in self.inputs.records() if isinstance(each.stand_in, Reference))
        return {each.site: each.stand_in for each in records} | self.inputs.roots

    def _span(self, group: list[Admitted]) -> None:
        if len({record.value.dtype for record in group}) > 1 or not all(can_span(record.value) for record in group):
            raise aliased_write(self.location, "an array of a dtype that has to be converted")
        self.trace.plan.span(record.site for record in group)

    @property
    def has_effects(self) -> bool:
        return bool(self.written or self.changed or self.writes_linked)

    def note_positions(self, program: Program) -> None:
        """Before the program is rewritten."""
        self.recycled = {at for replacement in program.replacements for at, _ in replacement.arrays}
        operations = (operation for function in program.functions() for operation in function.body.skeleton())
        self.has_foreign_effects = any(o.runs_python and o.attributes.handler.place for o in operations)
        self.positions = {
            value: at for at, value in enumerate(self.trace.entry.body.parameters) if value.type is POINTER
        }

    def overwritten(self) -> str:
        """An expression for the caller's arrays that the native code may write to."""
        spare = [each for each in self.inputs.arrays if self.positions.get(each.stand_in.pointer) in self.recycled]
        arrays = [record.variable for record in (*self.written, *spare) if record.value.flags.writeable]
        if self.writes_items:
            arrays.append("*(given for given, _ in exchange.arrays if given.flags.writeable)")
        return tuple_of(arrays)
