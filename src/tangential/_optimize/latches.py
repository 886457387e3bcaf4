"""Simplifies a carried int that a loop can only set to one constant, such as the tag of a total that starts as `0`.

If every iteration sets it, the counter tells its value. Otherwise the loop counts the times that it is set, since a
total neither keeps the loop from vectorizing nor from being shared among threads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tangential._ir.nodes import FLOAT64, INT, ZERO, Op, Operation, Region, Value, constant, uses_of
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function


class _Latch(NamedTuple):
    """It is set if any of the `conditions` has its value, or always if there are none."""

    setting: Value
    conditions: list[tuple[Value, bool]]


def _latch_at(body: Region, position: int) -> _Latch | None:
    parameter, value = body.parameters[position], body.outputs[position]
    if parameter.type is not INT:
        return None
    if value.constant is not None:
        return _Latch(value, [])
    settings, conditions, chain = set(), [], [parameter]
    while value.operation is not None and value.made_by(Op.SELECT):
        condition, chosen, otherwise = value.operation.operands
        holds = chosen.constant is not None
        settings.add(chosen if holds else otherwise)
        conditions.append((condition, holds))
        chain.append(value)
        value = otherwise if holds else chosen
    if value is not parameter or len(settings) != 1 or (setting := settings.pop()).constant is None:
        return None
    uses = Counter([*body.outputs, *(used for operation in body.operations for used in uses_of(operation))])
    return _Latch(setting, conditions) if all(uses[each] == 1 for each in chain) else None


class _Counting(Pass):
    def __init__(self, latches: dict[Operation, dict[int, _Latch]]) -> None:
        super().__init__()
        self.latches = latches

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if (latches := self.latches.get(operation)) is None:
            return self.copy(operation)
        builder, old, none = self.builder, operation.regions[0], constant(0, FLOAT64)
        operands = self.values(operation.operands)

        def after(position: int, count: Value) -> Value:
            is_set = builder.scalar("less", ZERO if count.type is INT else none, count)
            return builder.select(is_set, latches[position].setting, operands[position])

        with builder.inside(self.open_body(operation, operands[0])) as body:
            counts = {position: body.add_parameter(FLOAT64) for position in latches if latches[position].conditions}
            for position in latches.keys() - counts.keys():
                self.mapping[old.parameters[position]] = after(position, body.parameters[0])
            body.outputs = self.inline(old)
            for position in latches:
                body.outputs[position] = body.parameters[position]
            for position, count in counts.items():
                for condition, holds in latches[position].conditions:
                    terms = (constant(holds, FLOAT64), constant(not holds, FLOAT64))
                    count = builder.scalar("sum", count, builder.select(self.value(condition), *terms))
                body.outputs.append(count)
        builder.location = operation.location
        results = builder.close_loop(operands[0], [*operands[1:], *[none] * len(counts)], body, operation.attributes)
        totals = dict(zip(counts, results[len(operands) :], strict=True))
        return [after(at, totals.get(at, results[0])) if at in latches else results[at] for at in range(len(operands))]


@each_function
def count_latches(body: Region, _: Analysis) -> Pass | None:
    found = {}
    for loop in (operation for operation in body.skeleton() if operation.name is Op.LOOP):
        latches = {position: _latch_at(loop.regions[0], position) for position in range(1, len(loop.operands))}
        if any(latches.values()):
            found[loop] = {position: latch for position, latch in latches.items() if latch}
    return _Counting(found) if found else None
