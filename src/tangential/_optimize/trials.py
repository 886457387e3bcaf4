"""Runs a loop's checks apart from the loop, which can then do without them, and take its turns in any order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tangential._ir.nodes import BOOL, FALSE, POINTER, TRUE, Op, Operation, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Effects
from tangential._optimize.rewriting import ACCESSES, Pass, can_wait

_PLAIN = frozenset({*PRIMITIVES, *ACCESSES, Op.IF, Op.CHECK})


class ChecksAlone(Pass):
    """Copies code without its writes, where another pass is at work."""

    def __init__(self, outer: Pass) -> None:
        super().__init__(outer.builder)
        self.mapping = outer.mapping

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        return () if operation.name in (Op.STORE, Op.ACCUMULATE) else self.copy(operation)


def is_plain(operations: Sequence[Operation]) -> bool:
    """Whether they only compute, check, and move numbers to and from buffers that exist already."""
    values = (value for each in operations for value in (*each.operands[1:], *each.results))
    return all(each.name in _PLAIN for each in operations) and all(each.type is not POINTER for each in values)


def is_steady(operation: Operation, loop: Operation, effects: Effects) -> bool:
    """Whether it gives the same result before the loop as within it."""
    reads = operation.name is Op.LOAD and effects.of(operation.operands[0]) not in effects.summary(loop).writes
    return reads or operation.name in PRIMITIVES


def find_trial(loop: Operation, straight: Sequence[Operation], effects: Effects) -> set[Operation] | None:
    """The checks that cannot wait, and all that they need. None unless those are steady, and among the `straight`."""
    body = loop.regions[0]
    found = {each for each in body.walk() if each.name is Op.CHECK and not can_wait(each)}
    needed = {each.operands[0] for each in found}
    for operation in reversed(straight):
        if not needed.isdisjoint(operation.results):
            if not is_steady(operation, loop, effects):
                return None
            found.add(operation)
            needed.update(operation.operands)
    return found if found.issubset(straight) and needed.isdisjoint(body.parameters[1:]) else None


def run_trial(writer: Pass, loop: Operation, trial: set[Operation]) -> list[Value]:
    """The number of turns that were tried, and whether the last of them passed. The others did."""
    builder, limit = writer.builder, writer.value(loop.operands[0])

    def passes(operations: list[Operation]) -> list[Value]:
        for position, operation in enumerate(operations, 1):
            if operation.name is Op.LOOP:
                return run_trial(writer, operation, trial)[1:]
            if operation.name is Op.CHECK:
                rest = partial(passes, operations[position:])
                return builder.branch(writer.value(operation.operands[0]), rest, lambda: [FALSE])
            writer.inline_operations((operation,))
        return [TRUE]

    with builder.inside(builder.open_loop(limit)) as body:
        writer.mapping[loop.regions[0].parameters[0]] = body.parameters[0]
        body.add_parameter(BOOL)
        wanted = [each for each in loop.regions[0].operations if each in trial or each.name is Op.LOOP]
        body.outputs = passes(wanted) * 2
    return builder.close_loop(limit, [TRUE], body)
