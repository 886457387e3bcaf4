"""Drops `detach`, `watched` and `surrogate`, which mean nothing once the last derivative has been taken."""

from __future__ import annotations

from tangential._ir.nodes import Op, Program, Region, Value

_MARKERS = frozenset({Op.DETACH, Op.WATCHED, Op.SURROGATE})


def _bypass(region: Region, plain: dict[Value, Value]) -> None:
    for operation in region.operations:
        if not plain.keys().isdisjoint(operation.operands):
            operation.operands = [plain.get(value, value) for value in operation.operands]
        if operation.name in _MARKERS:
            plain[operation.result] = operation.operands[0]
        for inner in operation.regions:
            _bypass(inner, plain)
    region.outputs = [plain.get(value, value) for value in region.outputs]


def drop_markers(program: Program) -> bool:
    """They are left as dead code."""
    plain: dict[Value, Value] = {}
    for function in program.functions():
        _bypass(function.body, plain)
    return bool(plain)
