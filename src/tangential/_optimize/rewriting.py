"""What the passes share: a rewriter with helpers for loops, and a survey of how pointers are used."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from tangential._ir.nodes import INT, ONE, POINTER, TRUE, Attributes, Op, Operation, Program, Region, Value, uses_of
from tangential._ir.operations import KINDS
from tangential._ir.rewriter import Rewriter
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects

ACCESSES = (Op.LOAD, Op.STORE, Op.ACCUMULATE)
INDEPENDENT = Attributes(independent=True)


class Pass(Rewriter):
    """`rewrite` is not asked about scalar arithmetic, which is most of a program."""

    copies_scalars = True

    def open_body(self, loop: Operation, limit: Value) -> Region:
        """An empty body for a copy of the loop, with its parameters bound."""
        counter, *carried = loop.regions[0].parameters
        body = self.builder.open_loop(limit)
        self.mapping[counter] = body.parameters[0]
        self.add_parameters(carried, body)
        return body

    def in_strips(
        self,
        trips: Value,
        width: Value,
        initial: Sequence[Value],
        strip: Callable[[Value, Value, list[Value]], Sequence[Value]],
        independent: bool = False,
    ) -> list[Value]:
        """`strip(start, length, carried)` gives the next values. The final ones are returned."""
        builder = self.builder

        def step(number: Value, carried: list[Value]) -> Sequence[Value]:
            start = builder.multiply(number, width)
            return strip(start, builder.scalar("minimum", builder.subtract(trips, start), width), carried)

        strips = builder.add(builder.scalar("floor_divide", builder.subtract(trips, ONE), width), ONE)
        return builder.repeat(strips, initial, step, independent)

    def close_if(self, old: Operation, condition: Value, arms: Sequence[Region]) -> list[Value]:
        self.builder.location = old.location
        results = list(self.builder.close_if(condition, *arms))
        for result, original in zip(results, old.results, strict=False):
            result.bounded(original.low, original.high)
        return results


def is_counted(operation: Operation) -> bool:
    """Whether it is a loop that always reaches its limit, and that may be restructured."""
    is_free = operation.name is Op.LOOP and not operation.attributes.checkpointed
    return is_free and operation.regions[0].outputs[0] is TRUE


def can_wait(operation: Operation) -> bool:
    """Whether it is a check that guards nothing after it."""
    return operation.name is Op.CHECK and bool(operation.attributes.failure.can_wait)


def is_innermost(loop: Operation) -> bool:
    return not any(operation.name is Op.LOOP for operation in loop.regions[0].walk())


def vector_work(operations: Iterable[Operation]) -> float:
    """The cost of their float arithmetic, or minus infinity if some of it has no vector form."""
    records = [PRIMITIVES[each.name] for each in operations if each.name in PRIMITIVES and each.result.type.is_float]
    return sum(-math.inf if each.external and not each.vectorizes else each.cost for each in records)


def has_recurrence(body: Region) -> bool:
    """Whether an iteration waits for the last one, other than to add to a reduction."""
    carried = set(body.parameters[1:])
    for operation in body.operations:
        if operation.name not in (Op.SUM, Op.MAXIMUM, Op.MINIMUM) and not carried.isdisjoint(uses_of(operation)):
            carried.update(operation.results)
    return any(output in carried and output.operation is not None for output in body.outputs)


def strides_in(body: Region) -> dict[Value, int | None]:
    """The ints that change by the same amount in every iteration: that amount, or None if it is not a constant."""
    found: dict[Value, int | None] = {body.parameters[0]: 1}
    for operation in body.operations:
        name, operands = KINDS[operation.name.removeprefix("wrapping_")], operation.operands
        if name not in (Op.ADD, Op.SUBTRACT, Op.NEGATE, Op.MULTIPLY) or operands[0].type is not INT:
            continue
        moving = [operand for operand in operands if operand in found]
        if not moving or any(operand not in found and body.contains(operand) for operand in operands):
            continue
        first, last = found.get(operands[0], 0), found.get(operands[-1], 0)
        if name is Op.MULTIPLY:
            if len(moving) == 1:
                stride, factor = found[moving[0]], operands[operands[0] is moving[0]].constant
                found[operation.result] = None if stride is None or factor is None else stride * factor
        elif first is None or last is None:
            found[operation.result] = None
        else:
            found[operation.result] = {Op.ADD: first + last, Op.SUBTRACT: first - last, Op.NEGATE: -first}[name]
    return found


def private_buffers(
    body: Region, makers: Sequence[str] = (Op.ALLOCATE,), or_multiplied: bool = False, or_returned: bool = False
) -> dict[Value, list[Operation]]:
    """The new buffers that are only ever loaded, stored, accumulated and cleared, with those operations in order."""
    uses: dict[Value, list[Operation]] = {}
    escaped = set(() if or_returned else body.outputs)
    for operation in body.skeleton():
        name, operands = operation.name, operation.operands
        if name in ACCESSES or name is Op.CLEAR:
            if operands[0] in uses:
                uses[operands[0]].append(operation)
            if name is Op.STORE and operands[2].type is POINTER:
                escaped.add(operands[2])
            continue
        if name is Op.MATMUL and or_multiplied:
            for pointer in uses.keys() & operands[0:12:4]:
                uses[pointer].append(operation)
            continue
        if name in makers:
            uses[operation.results[0]] = []
        escaped.update(operands)
        for region in operation.regions:
            escaped.update(region.outputs)
    return {pointer: operations for pointer, operations in uses.items() if pointer not in escaped}


class Layout:
    """Where each operation of a function is. `end` is the position of the last operation nested in one."""

    def __init__(self, body: Region) -> None:
        self.position: dict[Operation, int] = {}
        self.end: dict[Operation, int] = {}
        self.region: dict[Operation, Region] = {}
        self.holder: dict[Region, Operation] = {}
        self._visit(body)

    def _visit(self, region: Region) -> None:
        for operation in region.operations:
            if operation.name not in PRIMITIVES:
                self.position[operation] = len(self.position)
                self.region[operation] = region
                for inner in operation.regions:
                    self.holder[inner] = operation
                    self._visit(inner)
                self.end[operation] = len(self.position) - 1

    def around(self, operation: Operation, outer: Region | None) -> list[Operation]:
        """The operations that hold this one and lie within `outer`, innermost first."""
        holders = []
        region = self.region[operation]
        while region is not outer and region.parent is not None:
            holders.append(self.holder[region])
            region = region.parent
        return holders


def each_function(choose: Callable[[Region, Analysis], Pass | None]) -> Callable[[Program], bool]:
    """Makes a pass of `choose(body, effects)`, which gives a `Pass` for one function, or None to leave it alone."""

    @functools.wraps(choose)
    def run(program: Program) -> bool:
        effects, changed = functools.cache(lambda: Effects(program)), False
        for function in program.functions():
            if rewriter := choose(function.body, effects):
                rewriter.run(function)
                changed = True
        return changed

    return run
