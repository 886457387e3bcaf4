"""Handing over what a call had changed when it raised, from the notes in its journal."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tangential._ir.nodes import BOOL, POINTER, Type

# Statements run in this order. The lists in memory are written back after the fields.
IDENTITIES, FIELDS, COPIES = range(3)


class Statement(NamedTuple):
    text: str
    phase: int
    operands: list[tuple[int, Type]]  # the slot of each


class Recovery(NamedTuple):
    statements: dict[int, Statement]
    heads: list[int]  # the slots that hold the numbers of statements
    writes_linked: bool

    def __call__(self, namespace: dict[str, Any], variables: dict[str, Any]) -> None:
        """Takes the globals and the locals of the call."""
        scope: dict[str, Any] = namespace | variables | {"made": {}}
        found = [self.statements[number] for head in self.heads if (number := int(scope["noted_numbers"][head]))]
        if scope["exchange"]:
            scope["exchange"].forget()
        for phase in (IDENTITIES, FIELDS, COPIES):
            for statement in (each for each in found if each.phase == phase):
                scope["r"] = [_read(scope, *operand) for operand in statement.operands]
                exec(statement.text, scope)
            if self.writes_linked and phase == FIELDS:
                scope["exchange"].write_back()


def _read(scope: dict[str, Any], slot: int, type_: Type) -> Any:
    if type_ is POINTER:
        return int(scope["memory"].view(scope["noted_pointers"], np.int64)[slot])
    number = scope["noted_numbers"].view(np.float64 if type_.is_float else np.int64)[slot].item()
    return bool(number) if type_ is BOOL else number
