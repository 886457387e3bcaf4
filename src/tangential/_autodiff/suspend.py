"""Splits the entry at its `suspend`, passing in a record what the second half needs from the first."""

from __future__ import annotations

from tangential._autodiff.buffers import Record
from tangential._autodiff.scope import captured_by
from tangential._ir.builder import Builder
from tangential._ir.nodes import POINTER, Function, Op, Program, Region
from tangential._ir.rewriter import Rewriter


def split_at_suspend(program: Program) -> None:
    body = program.entry.body
    index = next((index for index, operation in enumerate(body.operations) if operation.name is Op.SUSPEND), None)
    if index is None:
        return
    suspend, rest = body.operations[index], Region(Op.FUNCTION)
    rest.operations = body.operations[index + 1 :]
    later = set(rest.operations)
    kept = [value for value in captured_by(rest) if value.operation not in later]
    record = Record(kept)

    program.resume = Function("resume")
    second = Rewriter(Builder(program.resume.body))
    second.builder.location = suspend.location
    parameter = program.resume.body.add_parameter(POINTER)
    second.bind(kept, [record.read(second.builder, parameter, value) for value in kept])
    second.inline(rest)

    del body.operations[index:]
    first = Rewriter()
    first.builder.location = suspend.location
    body.outputs = list(suspend.operands)
    first.run(program.entry)
    program.entry.body.outputs.append(record.pack(first.builder, first.value))
