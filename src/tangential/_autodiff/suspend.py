"""Splits the entry at its `suspend`, passing in a record what the second half needs from the first."""

from __future__ import annotations

from tangential._autodiff.buffers import Record
from tangential._autodiff.scope import captured_by
from tangential._ir.builder import Builder
from tangential._ir.nodes import INT, POINTER, Function, Op, Operation, Program, Region, Value
from tangential._ir.rewriter import Rewriter

_INDEXING = (Op.ADD, Op.SUBTRACT, Op.NEGATE, Op.MULTIPLY, Op.MAXIMUM, Op.MINIMUM)


def _index_arithmetic(operations: list[Operation], wanted: list[Value]) -> list[Operation]:
    """The second half repeats this, since the optimizer has to see how offsets and strides are related."""
    needed, found = set(wanted), []
    for operation in reversed(operations):
        if operation.name in _INDEXING and operation.result in needed and operation.result.type is INT:
            found.append(operation)
            needed.update(operation.operands)
    return found[::-1]


def split_at_suspend(program: Program) -> None:
    body = program.entry.body
    index = next((index for index, operation in enumerate(body.operations) if operation.name is Op.SUSPEND), None)
    if index is None:
        return
    suspend, rest = body.operations[index], Region(Op.FUNCTION)
    rest.operations = body.operations[index + 1 :]
    rest.operations[:0] = _index_arithmetic(body.operations[:index], captured_by(rest))
    later = set(rest.operations)
    kept = [value for value in captured_by(rest) if value.operation not in later]
    record = Record(kept)

    program.resume = Function("resume")
    second = Rewriter(Builder(program.resume.body))
    second.builder.location = suspend.location
    parameter = program.resume.body.add_parameter(POINTER)
    second.bind(kept, [record.read(second.builder, parameter, x).bounded(x.low, x.high) for x in kept])
    second.inline(rest)

    del body.operations[index:]
    first = Rewriter()
    first.builder.location = suspend.location
    body.outputs = list(suspend.operands)
    first.run(program.entry)
    program.entry.body.outputs.append(record.pack(first.builder, first.value))
