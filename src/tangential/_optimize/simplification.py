"""Simplifies control flow: carried values that never change or only count, short loops, and cheap branches."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir import integers
from tangential._ir.nodes import FALSE, INT, ONE, POINTER, TRUE, ZERO, Op, Operation, Region, Value, constant
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import can_speculate
from tangential._optimize.rewriting import Pass

_MOST_SPECULATED_COST = 10


def _find_copies(region: Region, copies: dict[Value, Value]) -> None:
    """Maps the results of branches and loops to the values that they merely hand on."""
    for operation in region.operations:
        if not operation.regions:
            continue
        for inner in operation.regions:
            _find_copies(inner, copies)
        outputs = [[copies.get(value, value) for value in inner.outputs] for inner in operation.regions]
        if operation.name is Op.IF:
            for result, left, right in zip(operation.results, *outputs, strict=True):
                if left is right:
                    copies[result] = left
        elif operation.name is Op.LOOP:
            for position, parameter in enumerate(operation.regions[0].parameters[1:], 1):
                initial = copies.get(operation.operands[position], operation.operands[position])
                if outputs[0][position] in (parameter, initial):
                    copies[operation.results[position]] = initial


def _is_cheap(arms: Sequence[Region]) -> bool:
    """Quotients, roots and the like stay behind their conditions, which often keep their derivatives finite."""
    cost = 0
    for arm in arms:
        for operation in arm.operations:
            primitive, operands = PRIMITIVES.get(operation.name), operation.operands
            if primitive is None:
                if operation.name is not Op.LOAD or not can_speculate(operands[0], operands[1], operation.result):
                    return False
            elif primitive.cost > 2:
                return False
            cost += 1
    return cost <= _MOST_SPECULATED_COST


def _inverted(condition: Value) -> Value | None:
    operation = condition.operation
    return operation.operands[0] if operation and operation.name is Op.XOR and operation.operands[1] is TRUE else None


class Simplification(Pass):
    def __init__(self, body: Region) -> None:
        super().__init__()
        self.copies: dict[Value, Value] = {}
        self.facts: dict[Value, Value] = {}  # the conditions of the branches around the builder
        _find_copies(body, self.copies)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        name = operation.name
        if name is Op.IF:
            return self._branch(operation)
        if name is Op.LOOP:
            return self._loop(operation)
        if name is Op.CHECK and self.facts.get(self.value(operation.operands[0])) is TRUE:
            return ()
        if name is Op.SAME:
            first, second = self.values(operation.operands)
            if first is second:
                return (TRUE,)
            if all(each.constant is not None or each.made_by(Op.ALLOCATE) for each in (first, second)):
                return (FALSE,)
        return self.copy(operation)

    def inline_body(self, loop: Operation) -> list[Value]:
        """The builder is in the new body of the loop."""
        return self.inline(loop.regions[0])

    def _branch(self, branch: Operation) -> Sequence[Value]:
        builder = self.builder
        condition, regions = self.value(branch.operands[0]), branch.regions
        if (opposite := _inverted(condition)) is not None:
            condition, regions = opposite, regions[::-1]
        condition = self.facts.get(condition, condition)
        if condition.constant is not None:
            return self.inline(regions[0 if condition.constant else 1])
        arms = []
        for old, fact in zip(regions, (TRUE, FALSE), strict=True):
            self.facts[condition] = fact
            with builder.inside(builder.open(Op.IF)) as arm:
                arm.outputs = self.inline(old)
            arms.append(arm)
        del self.facts[condition]
        pairs = list(zip(arms[0].outputs, arms[1].outputs, strict=True))
        if _is_cheap(arms) and all(left is right or left.type is not POINTER for left, right in pairs):
            mover = Pass(builder)
            pairs = list(zip(mover.inline(arms[0]), mover.inline(arms[1]), strict=True))
            builder.location = branch.location
            return [left if left is right else builder.select(condition, left, right) for left, right in pairs]
        results = self.close_if(branch, condition, arms)
        for position, (left, right) in enumerate(pairs):
            if left is right:
                results[position] = left
            elif not (left.type is POINTER or left.type.is_float or left.region is arms[0] or right.region is arms[1]):
                # This is how a later test of a tag comes to test the condition that set it.
                results[position] = builder.select(condition, left, right)
        return results

    def _loop(self, loop: Operation) -> Sequence[Value]:
        builder, old = self.builder, loop.regions[0]
        limit, *initial = self.values(loop.operands)
        if limit.high <= 0:
            return [ZERO, *initial]
        if limit.low >= 1 and (limit.high == 1 or old.outputs[0] is FALSE):
            self.bind(old.parameters, [ZERO, *initial])
            return [ONE, *self.inline(old)[1:]]
        steps = {position: self._step(loop, position) for position in range(1, len(loop.operands))}
        kept = [position for position, step in steps.items() if step is None]

        def after(trips: Value, position: int) -> Value:
            start, step = initial[position - 1], steps[position]
            return builder.add(start, builder.multiply(trips, constant(step, INT))) if step else start

        with builder.inside(builder.open_loop(limit)) as body:
            self.mapping[old.parameters[0]] = counter = body.parameters[0]
            self.add_parameters([old.parameters[position] for position in kept], body)
            for position, step in steps.items():
                if step is not None:
                    self.mapping[old.parameters[position]] = after(counter, position)
            outputs = self.inline_body(loop)
            body.outputs = [outputs[position] for position in (0, *kept)]
        builder.location = loop.location
        trips, *final = builder.close_loop(limit, [initial[position - 1] for position in kept], body, loop.attributes)
        carried = dict(zip(kept, final, strict=True))
        return [trips, *[carried.get(position) or after(trips, position) for position in steps]]

    def _step(self, loop: Operation, position: int) -> int | None:
        """How much a carried value grows in each iteration, if that is a constant."""
        if loop.results[position] in self.copies:
            return 0
        body = loop.regions[0]
        if body.parameters[position].type is not INT:
            return None
        step, terms = integers.difference(body.outputs[position], body.parameters[position])
        return None if terms or abs(step) > 2**16 else step
