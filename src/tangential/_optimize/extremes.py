"""Keeps the NaNs of an outer loop's maximum or minimum apart, so that each turn waits for one comparison alone."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import Op, Operation, Region, Value, uses_of
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function, is_counted, is_innermost


def _extremes_in(body: Region) -> list[int]:
    """The positions of the floats that are carried only to be compared with the next."""
    found = [
        position
        for position, (carried, output) in enumerate(zip(body.parameters, body.outputs, strict=True))
        if output.operation and output.operation.name in (Op.MAXIMUM, Op.MINIMUM) and output.type.is_float
        if carried in output.operation.operands
    ]
    uses = [*uses_of(*body.operations), *body.outputs] if found else []
    return [at for at in found if uses.count(body.parameters[at]) == uses.count(body.outputs[at]) == 1]


class _Parting(Pass):
    def __init__(self, positions: dict[Operation, list[int]]) -> None:
        super().__init__()
        self.positions = positions

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if not (positions := self.positions.get(operation)):
            return self.copy(operation)
        builder, old, operands = self.builder, operation.regions[0], self.values(operation.operands)

        def unless_nan(number: Value, otherwise: Value) -> Value:
            return builder.select(builder.scalar("not_equal", number, number), number, otherwise)

        with builder.inside(self.open_body(operation, operands[0])) as body:
            body.outputs = self.inline(old)
            for at in positions:
                extreme, carried = old.outputs[at].operation, body.parameters[at]
                assert extreme is not None
                (number,) = self.values(each for each in extreme.operands if each is not old.parameters[at])
                pair = (number, carried) if extreme.name is Op.MINIMUM else (carried, number)
                body.outputs[at] = builder.select(builder.scalar("less", *pair), number, carried)
                body.outputs.append(unless_nan(number, body.add_parameter(number.type)))
        initial = [*operands[1:], *(operands[at] for at in positions)]
        results = builder.close_loop(operands[0], initial, body, operation.attributes)
        for at, suspect in zip(positions, results[len(operands) :], strict=True):
            results[at] = unless_nan(suspect, results[at])
        return results[: len(operands)]


@each_function
def part_extremes(body: Region, _: Analysis) -> Pass | None:
    outer = (loop for loop in filter(is_counted, body.skeleton()) if len(loop.operands) > 1 and not is_innermost(loop))
    positions = {loop: found for loop in outer if (found := _extremes_in(loop.regions[0]))}
    return _Parting(positions) if positions else None
