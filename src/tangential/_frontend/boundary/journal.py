"""What a call has written to the caller's objects so far, kept so that it can be handed over if the call raises.

The fields of those objects are separate values in the IR, which a failure would lose. So before anything that may
fail, each field that has changed is put in the journal by a `note`, with the number of the Python statement that
assigns it. The optimizer drops the notes that no failure can follow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary.exporting import Exporter
from tangential._frontend.machine import arrays
from tangential._frontend.running.real_objects import restore
from tangential._frontend.running.recovery import COPIES, FIELDS, IDENTITIES, Recovery, Statement
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.code import Code
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.layouts import stored_type
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import is_small, keys_of, parts_of
from tangential._frontend.values.stand_ins import UNBOUND, Array, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import INT, POINTER, ZERO, Attributes, Op, Region, Type, constant


class _Change(NamedTuple):
    """`statement(exporter)` is the Python that makes the change. It depends on nothing but the `value`."""

    value: Any
    statement: Callable[[Exporter], str]
    phase: int = FIELDS


class _Noted(NamedTuple):
    """The last note of an entry, in the order of tracing. It holds in its region, and in those within."""

    fingerprint: Any
    region: Region | None
    value: Any = None  # keeps the identities in the fingerprint from being used again


class _Recorder(Exporter):
    """A small array is noted as its elements, so that it can stay in registers."""

    def expression(self, value: Any) -> str:
        value = _original(self.trace, value)
        if isinstance(value, Array) and _goes_by_value(self.trace, value):
            items = ", ".join(map(self.expression, arrays.elements_of(self.trace, value)))
            shape = tuple(extent.constant for extent in value.shape)
            text = f"{self._constant(np.array)}([{items}], {self._constant(value.dtype)}).reshape({shape})"
            return f"made.setdefault(({id(value)},), {text})"
        text = super().expression(value)
        return f"made.setdefault({value.serial}, {text})" if isinstance(value, Object) else text

    def copy(self, value: Any) -> str:
        """One that a derivative has made, rather than its original."""
        return super().expression(value)


def _original(trace: Trace, value: Any) -> Any:
    return trace.store.origin(value) if isinstance(value, Array | Object | Reference) else value


def _goes_by_value(trace: Trace, array: Array) -> bool:
    return is_small(array.shape) and is_new(array.pointer) and trace.buffers.is_sole_pointer(array.pointer)


def _fingerprint(trace: Trace, value: Any, enclosing: tuple[Object, ...] = ()) -> Any:
    """It changes whenever a new note is needed."""
    value = _original(trace, value)
    if isinstance(value, Scalar):
        return value.parts, value.dtype, value.weak, value.mixture
    if isinstance(value, Array):
        return value, _goes_by_value(trace, value) and (trace.buffers.written.get(value.pointer),)
    if isinstance(value, Reference | Opaque):
        return value
    if isinstance(value, Object):
        if trace.inputs.is_stand_in(value) or value in enclosing:
            return value
        fields = ((key, value.fields[key]) for key in keys_of(value.fields))
        return value, [(key, _fingerprint(trace, item, (*enclosing, value))) for key, item in fields]
    if isinstance(value, Variant):
        return value.tag, [_fingerprint(trace, one, enclosing) for one in value.alternatives.values()]
    if (parts := parts_of(value)) is not None:
        return type(value), id(getattr(value, "label", None)), [_fingerprint(trace, part, enclosing) for part in parts]
    return (type(value), repr(value)) if is_number(value) else id(value)


class Journal:
    """An entry is a field, a whole object, or a derivative's copy of one. Its first slot numbers its statement."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.records: dict[int, Admitted] = {}
        self.statements: dict[int, Statement] = {}
        self.needs_exchange = False
        self._noted: dict[Any, _Noted] = {}
        self._slots: tuple[dict[Any, int], dict[Any, int]] = ({}, {})  # of numbers, and of pointers
        self._parameters: dict[bool, int] = {}  # their positions, by whether they hold the pointers
        self._moment: Any = None

    def commit(self, except_for: Iterable[Any] = ()) -> None:
        """Bring the journal up to date."""
        trace = self.trace
        if not (trace.store.touched or trace.here.seeds or self._noted) or trace.here.unchecked:
            return
        region = trace.builder.region
        moment = trace.store.changes, trace.buffers.clock, trace.store.epochs[-1], region
        if moment == self._moment or not _can_note(trace):
            return
        self._moment, changes = moment, self._changes()
        for entry in [each for each in {**self._noted, **changes} if each not in except_for]:
            change, noted = changes.get(entry), self._noted.get(entry)
            fingerprint = change and _fingerprint(trace, change.value)
            if noted is None or noted.fingerprint != fingerprint or not region.lies_in(noted.region):
                self._noted[entry] = _Noted(fingerprint, region, change)
                self._note(entry, change)

    def before_loop(self) -> dict[Any, _Noted]:
        self.commit()
        return dict(self._noted)

    def begin_iteration(self, before: dict[Any, _Noted]) -> set[Any]:
        """The entries that the loop carries. They are noted where they are needed, and the others as it goes round."""
        self._noted, self._moment = dict(before), None
        changes = self._changes() if self.trace.store.touched or self.trace.here.seeds else {}
        now = {entry: _fingerprint(self.trace, change.value) for entry, change in changes.items()}
        carried = {
            entry for entry in {**before, **now} if entry not in before or before[entry].fingerprint != now.get(entry)
        }
        self._noted.update(
            dict.fromkeys([entry for entry in {**before, **now} if entry in carried], _Noted(None, None))
        )
        return carried

    def _changes(self) -> dict[Any, _Change]:
        trace, found = self.trace, {}
        for value in dict.fromkeys(trace.store.origin(each) for each in trace.store.touched):
            if isinstance(value, Object) and (record := trace.inputs._by_stand_in.get(id(value))) is not None:
                found.update(self._changes_to(record))
        for seeds in trace.here.seeds:
            for original, copy in seeds.written_copies():
                found[copy] = _Change(_contents(copy), _restoring(original, copy), COPIES)
        return found

    def _changes_to(self, record: Admitted) -> dict[Any, _Change]:
        value = holder = record.stand_in
        fields, initial = value.fields, record.initial
        for seeds in self.trace.here.seeds:
            holder, fields = seeds.as_changed(holder, fields)
        same_keys = list(keys_of(fields)) == list(keys_of(initial))
        keys = [
            key for key in keys_of(fields) if not same_keys or _original(self.trace, fields[key]) is not initial[key]
        ]
        if same_keys and not keys:
            return {}
        self.records[id(record)] = record
        if (store := record.store) is not None:
            new = fields.get("value", UNBOUND)
            return {value: _Change(new, lambda out: out.rebinding(store, out.expression(new)))}
        if same_keys and not any(isinstance(fields[key], Variant) for key in keys):
            return {(value, key): _Change(fields[key], _assigning(record, key, fields[key])) for key in keys}
        whole = Object(value.cls, fields, value.site, value.born)
        return {value: _Change(_contents(whole), lambda out: out.overwriting(whole, record.variable))}

    def _note(self, entry: Any, change: _Change | None) -> None:
        builder, recorder, number = self.trace.builder, _Recorder(self.trace, at_end=True), len(self.statements) + 1
        try:
            text = change and change.statement(recorder)
        except DifferentiationError:  # such as an iterator, which has no counterpart in Python
            text = None
        values = list(recorder.operands) if text else []
        slots = [self._slot(entry, position, value.type) for position, value in enumerate(values)]
        if change and text:
            self.statements[number] = Statement(text, change.phase, [(s, v.type) for s, v in zip(slots, values)])
            self.needs_exchange |= recorder.needs_exchange
        operands = [builder.scalar("detach", value) if value.type.is_float else value for value in values]
        attributes = Attributes(slots=(self._slot(entry, None, INT), *slots), journal=self._positions())
        builder.emit(Op.NOTE, [constant(number, INT) if text else ZERO, *operands], (), attributes)

    def _slot(self, entry: Any, position: int | None, type_: Type) -> int:
        is_pointer = type_ is POINTER
        if is_pointer not in self._parameters:
            self._parameters[is_pointer] = len(self.trace.inputs.parameters)
            self.trace.inputs.parameter("noted_pointers" if is_pointer else "noted_numbers", POINTER)
        slots = self._slots[is_pointer]
        return slots.setdefault((entry, position, stored_type(type_)), len(slots))

    def _positions(self) -> tuple[int | None, int | None]:
        return self._parameters.get(False), self._parameters.get(True)

    def note_objects_in_memory(self) -> None:
        """At the end of the trace. Their fields outlast a failure, so each needs only its address noted."""
        trace = self.trace
        for record in [each for each in trace.inputs.objects if isinstance(each.stand_in, Reference)]:
            self.records[id(record)] = record
            with trace.builder.beside(record.stand_in.pointer.operation, trace.entry.body, after=True):
                for phase, statement in _reading(record).items():
                    self._note((record.stand_in, phase), _Change(None, statement, phase))

    # Python that runs with the call.

    @property
    def has_pointers(self) -> bool:
        return True in self._parameters

    def open(self, code: Code) -> None:
        """Writes the statements that make an empty journal, given the call's `memory`."""
        numbers, pointers = map(len, self._slots)
        if numbers:
            code.add(f"noted_numbers = {self.trace.inputs.name_of(np.zeros)}({numbers}, 'int64')")
        if pointers:
            code.add(f"noted_pointers = memory.allocate({8 * pointers}, references=-1)")

    def recovery(self, writes_linked: bool) -> Recovery:
        return Recovery(
            self.statements, [slot for key, slot in self._slots[0].items() if key[1] is None], writes_linked
        )


def _can_note(trace: Trace) -> bool:
    """A real call or a fragment changes only what is in memory, and the transposed step of a rule changes nothing."""
    region = trace.builder.region
    while region.parent is not None and region.kind not in (Op.FUNCTION, Op.FRAGMENT, Op.ADJOINT):
        region = region.parent
    return region is trace.entry.body


def _contents(value: Any) -> Any:
    """For its fingerprint, which would otherwise be that of its original."""
    if isinstance(value, Object):
        return tuple((key, value.fields[key]) for key in keys_of(value.fields))
    return ()


def _assigning(record: Admitted, key: Any, item: Any) -> Callable[[Exporter], str]:
    return lambda out: out.assignment(record.stand_in.cls, record.variable, key, item)


def _restoring(original: Any, copy: Any) -> Callable[[Any], str]:
    return lambda out: f"{out.trace.inputs.name_of(restore)}({out.expression(original)}, {out.copy(copy)})"


def _reading(record: Admitted) -> dict[int, Callable[[Exporter], str]]:
    value = record.stand_in
    if (store := record.store) is not None:
        return {FIELDS: lambda out: out.rebinding(store, f"{out.expression(value)}.cell_contents")}
    return {IDENTITIES: lambda out: out.identity(value, record.variable), FIELDS: lambda out: out.expression(value)}
