"""Drops `detach`, `watched` and `surrogate`, which mean nothing once the last derivative has been taken."""

from __future__ import annotations

from collections.abc import Iterable

from tangential._ir.nodes import Op, Operation, Program
from tangential._optimize.rewriting import Pass

_MARKERS = (Op.DETACH, Op.WATCHED, Op.SURROGATE)


class _Unmarking(Pass):
    def inline_operations(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            if operation.name in _MARKERS:
                self.mapping[operation.result] = self.value(operation.operands[0])
            else:
                super().inline_operations((operation,))


def drop_markers(program: Program) -> bool:
    changed = False
    for function in program.functions():
        if any(operation.name in _MARKERS for operation in function.body.walk()):
            _Unmarking().run(function)
            changed = True
    return changed
