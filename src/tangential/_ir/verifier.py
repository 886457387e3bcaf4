"""Checks that a program is well formed, and marks the operation that is not."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import BOOL, INT, POINTER, Op, Operation, Program, Region, Type, Value
from tangential._ir.operations import Kind
from tangential._ir.printer import to_text
from tangential._ir.scalars import PRIMITIVES


def verify(program: Program) -> None:
    for function in program.functions():
        _verify_region(program, function.body, set(), None)


def _verify_region(program: Program, region: Region, visible: set[Value], holder: Operation | None) -> None:
    def require(holds: bool, problem: str, operation: Operation | None) -> None:
        if not holds:
            raise AssertionError(f"malformed IR: {problem}\n{to_text(program, operation)}")

    def in_scope(values: Sequence[Value]) -> bool:
        return all(value.constant is not None or value in visible for value in values)

    defined = list(region.parameters)
    visible.update(defined)
    for operation in region.operations:
        require(isinstance(operation.name, Kind), "unknown operation", operation)
        for name in operation.name.needs:
            require(getattr(operation.attributes, name) is not None, f"no `{name}`", operation)
        require(in_scope(operation.operands), "an operand is not in scope", operation)
        for inner in operation.regions:
            require(inner.parent is region and inner.depth == region.depth + 1, "a region's parent", operation)
            _verify_region(program, inner, visible, operation)
        require(_is_well_typed(operation), "types disagree", operation)
        require(all(r.region is region and r.operation is operation for r in operation.results), "owner", operation)
        visible.update(operation.results)
        defined += operation.results
    require(in_scope(region.outputs), "an output is not in scope", holder)
    visible.difference_update(defined)


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _is_well_typed(operation: Operation) -> bool:
    name, operands, results = operation.name, _types(operation.operands), _types(operation.results)
    if name is Op.SELECT:
        return operands == [BOOL, results[0], results[0]] and results != [POINTER]
    if name in PRIMITIVES:
        expected = [BOOL] if PRIMITIVES[name].predicate else operands[:1]
        return len(set(operands)) == 1 and POINTER not in operands and (name is Op.CONVERT or results == expected)
    if name is Op.IF:
        return operands == [BOOL] and all(_types(region.outputs) == results for region in operation.regions)
    if name is Op.LOOP:
        body = operation.regions[0]
        carried = operands[1:]
        counted = operands == results == _types(body.parameters) == [INT, *carried]
        return counted and _types(body.outputs) == [BOOL, *carried]
    if name is Op.CALL:
        body = operation.attributes.function.body
        return operands == _types(body.parameters) and results == _types(body.outputs)
    if name is Op.BUILD:
        body = operation.regions[0]
        return operands == _types(body.parameters) and _types(body.outputs) == [operation.attributes.element]
    if name is Op.DERIVATIVE:
        return results[1:] == _types(operation.regions[0].outputs)
    if name in (Op.LOAD, Op.STORE, Op.ACCUMULATE, Op.RESERVE):
        return operands[:2] == [POINTER, INT]
    if name is Op.MATMUL:
        return operands == [POINTER, INT, INT, INT] * 3 + [INT] * 3
    if name is Op.CHECK:
        return operands[0] is BOOL
    return True
