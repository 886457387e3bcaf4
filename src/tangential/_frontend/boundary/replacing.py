"""Finds the fields of the caller's objects that a call gives new arrays like their old ones, as an optimizer does.

If nothing else refers to the old value, which is tested on each call, nobody can tell that it has not been freed. Its
arrays may then hold the new ones (`_optimize/recycling.py`), and often it can stand for the whole new value.
"""

from __future__ import annotations

from typing import Any

from tangential._frontend.boundary.exporting import Exporter
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.values.queries import keys_of
from tangential._frontend.values.stand_ins import Array, Object
from tangential._ir.nodes import ZERO, Replacement, Value


class _Match:
    """An old value beside the new one. It `stands_for` that if they differ only in the elements of `arrays`."""

    def __init__(self, exporter: Exporter) -> None:
        self.exporter, self.inputs = exporter, exporter.trace.inputs
        self.arrays: list[tuple[Value, Value]] = []
        self.held: list[str] = []  # all that leads to those arrays
        self.stands_for = True

    def visit(self, old: Any, new: Any) -> None:
        if old is new and not isinstance(old, Array | Object):
            return
        if not self._are_alike(old, new):
            self.stands_for = False
            return
        self.stands_for &= self.exporter.mentions[id(new)] == 1
        variable, example = self.inputs.variable_of(old), self.inputs.example_of(old)
        self.held.append(variable)
        if isinstance(old, Array):
            self.arrays.append((old.pointer, new.pointer))
            self.stands_for &= old.shape == new.shape and new.steps is None and new.offset is ZERO and not new.flags
            return
        if hasattr(example, "__dict__"):
            self.held.append(f"{variable}_dict")
        for key in keys_of(old.fields):
            self.visit(old.fields[key], new.fields[key])

    def _are_alike(self, old: Any, new: Any) -> bool:
        inputs = self.inputs
        if type(old) is not type(new) or not isinstance(old, Array | Object) or inputs.is_stand_in(new):
            return False
        if not inputs.is_stand_in(old) or inputs.paths_to(old) > 1 or self.exporter.mentions[id(old)]:
            return False
        example = inputs.example_of(old)
        if isinstance(old, Array):
            is_own = old.steps is None and new.pointer in self.exporter.operands
            return bool(is_own and old.dtype.kind == "f" and old.dtype == new.dtype == example.dtype)
        has_hidden_fields = isinstance(example, list | dict) and hasattr(example, "__dict__")
        is_plain = old.cls is new.cls is type(example) and not hasattr(old.cls, "__del__") and not has_hidden_fields
        return is_plain and not inputs.has_changed(old) and list(keys_of(old.fields)) == list(keys_of(new.fields))


def replace_field(exporter: Exporter, owner: Admitted, name: str, assignment: str) -> tuple[Replacement | None, str]:
    """After every export. Also returns the statement to use for `assignment`."""
    trace, match = exporter.trace, _Match(exporter)
    match.visit(owner.initial[name], owner.stand_in.fields[name])
    if not match.arrays:
        return None, assignment
    inputs, parameters = trace.inputs, trace.entry.body.parameters
    is_spare, is_recycled = inputs.flag(f"unshared(({', '.join(match.held)},))"), exporter.placeholder()
    arrays = tuple((parameters.index(old), exporter.operands[new]) for old, new in match.arrays)
    statement = f"if not r[{is_recycled}]: {assignment}" if match.stands_for else assignment
    return Replacement(arrays, parameters.index(is_spare), is_recycled), statement
