"""Turns a nest of loops that runs straight through its buffers into one loop."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import INT, NO_ATTRIBUTES, ONE, ZERO, Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import NOTHING
from tangential._optimize.rewriting import ACCESSES, INDEPENDENT, Pass, each_function, is_counted


def _only_loop_in(loop: Operation) -> Operation | None:
    """The loop that is all of this one's body, apart from arithmetic, and to which it hands what it carries."""
    body = loop.regions[0]
    others = [operation for operation in body.operations if operation.name not in PRIMITIVES]
    if len(others) != 1 or not is_counted(inner := others[0]) or body.contains(inner.operands[0]):
        return None
    if inner.operands[1:] != body.parameters[1:] or inner.results[1:] != body.outputs[1:]:
        return None
    carried = set(body.parameters[1:] + inner.results)
    for operation in body.walk():
        outputs = [value for region in operation.regions for value in region.outputs]
        if not carried.isdisjoint(outputs if operation is inner else outputs + operation.operands):
            return None
    return inner


def _runs_straight(loops: list[Operation]) -> bool:
    """Whether the counters matter only through their position in C order."""
    nest = Nest(loops)
    moving = set(nest.counters)
    moves = False
    for operation in loops[0].regions[0].walk():
        operands = operation.operands
        if operation.name in ACCESSES and operands[1] in moving:
            if (found := nest.strides(nest.polynomial(operands[1]))) is None:
                return False
            strides = found[0]
            if any(outer != inner * limit for outer, inner, limit in zip(strides, strides[1:], nest.limits[1:])):
                return False
            moves |= strides[-1] != NOTHING
            operands = operands[2:]
        if not moving.isdisjoint(operands):
            if operation.name not in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE) or operation.result.type is not INT:
                return False
            moving.add(operation.result)
    regions = [region for operation in loops[0].regions[0].walk() for region in operation.regions]
    return moves and all(moving.isdisjoint(region.outputs) for region in regions)


def _nest_from(loop: Operation) -> list[Operation] | None:
    loops = [loop]
    while inner := _only_loop_in(loops[-1]):
        if loop.regions[0].contains(inner.operands[0]):
            break
        loops.append(inner)
    return loops if len(loops) > 1 and _runs_straight(loops) else None


class _Collapsing(Pass):
    def __init__(self, nests: dict[Operation, list[Operation]]) -> None:
        super().__init__()
        self.nests = nests
        self.flattened: set[Operation] = set()

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation in self.flattened:
            body = operation.regions[0]
            self.bind(body.parameters[1:], self.values(operation.operands[1:]))
            return [ZERO, *self.inline(body)[1:]]
        if operation not in self.nests:
            return self.copy(operation)
        loops = self.nests[operation]
        self.flattened.update(loops[1:])
        counts = [builder.scalar("maximum", self.value(loop.operands[0]), ZERO) for loop in loops]
        limit: Value = ONE
        for count in counts:
            limit = builder.multiply(limit, count)
        with builder.inside(self.open_body(operation, limit)) as body:
            self.bind([loop.regions[0].parameters[0] for loop in loops], [ZERO] * len(counts[1:]) + body.parameters[:1])
            body.outputs = self.inline(operation.regions[0])
        attributes = INDEPENDENT if all(loop.attributes.independent for loop in loops) else NO_ATTRIBUTES
        builder.location = operation.location
        return [counts[0], *builder.close_loop(limit, self.values(operation.operands[1:]), body, attributes)[1:]]


@each_function
def collapse_nests(body: Region, _: Analysis) -> Pass | None:
    nests = {each: found for each in body.skeleton() if is_counted(each) and (found := _nest_from(each))}
    return _Collapsing(nests) if nests else None
