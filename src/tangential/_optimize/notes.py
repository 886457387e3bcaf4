"""Drops the notes that no failure can read, and turns the others into stores."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import FLOAT64, INT, POINTER, Op, Operation, Program, Region, Value, constant
from tangential._optimize.rewriting import Pass

_MAY_FAIL = (Op.CHECK, Op.CALLBACK, Op.CALL, Op.RUN_LINEAR)


def _has_notes(region: Region) -> bool:
    return any(operation.name is Op.NOTE for operation in region.skeleton())


def _sweep(region: Region, needed: set[int], entries: frozenset[int]) -> set[int]:
    """Given the entries that a failure may read after the region, returns those that one may read from its start."""
    kept = []
    for operation in reversed(region.operations):
        if operation.name is Op.NOTE:
            if (entry := operation.attributes.slots[0]) not in needed:
                continue
            needed = needed - {entry}
        elif operation.name in _MAY_FAIL:
            needed = set(entries)
        elif operation.name is Op.LOOP:
            body = operation.regions[0]
            if any(inner.name in _MAY_FAIL for inner in body.walk()):
                needed = set(entries)
            _sweep(body, needed, entries)
        elif operation.regions:
            needed = set().union(*(_sweep(inner, needed, entries) for inner in operation.regions))
        kept.append(operation)
    region.operations = kept[::-1]
    return needed


def drop_unread_notes(program: Program) -> bool:
    body = program.entry.body
    notes = [operation for operation in body.skeleton() if operation.name is Op.NOTE]
    if notes:
        _sweep(body, set(), frozenset(note.attributes.slots[0] for note in notes))
    return bool(notes)


class _Storing(Pass):
    """`parameters` are those of the entry. A resumed call has none, as its changes have been handed over."""

    def __init__(self, parameters: Sequence[Value]) -> None:
        super().__init__()
        self.parameters = parameters

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name is not Op.NOTE:
            return self.copy(operation)
        values = self.values(operation.operands) if self.parameters else ()
        for value, slot in zip(values, operation.attributes.slots):
            buffer = self.value(self.parameters[operation.attributes.journal[value.type is POINTER]])
            wide = POINTER if value.type is POINTER else FLOAT64 if value.type.is_float else INT
            stored = self.builder.convert(value, wide)
            self.builder.store(buffer, constant(slot, INT), stored, slot)
        return ()


def store_notes(program: Program) -> bool:
    functions = [function for function in program.functions() if _has_notes(function.body)]
    for function in functions:
        _Storing(function.body.parameters if function is program.entry else ()).run(function)
    return bool(functions)
