"""Runs an innermost loop in segments, within each of which its wrapped indices and bounds checks do not change.

    for i in range(n):                      for each segment:
        y[i] = x[(i + 1) % n]                   first = (start + 1) % n;  length = min(n - start, n - first)
                                                for j in range(length): y[start + j] = x[first + j]

A clamped index, and one that may be broadcast, are taken to move. While they do not, a segment is one iteration long.
The inner loop then has plain strides, and checks that can leave it, so it vectorizes. The body is not repeated.
"""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, INT, ONE, ZERO, Op, Operation, Region, Value, constant
from tangential._ir.operations import KINDS, Kind
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import ACCESSES, Pass, can_wait, each_function, is_counted, is_innermost
from tangential._optimize.totals import total_chains

_FEWEST_TRIPS = 16
_MOST_BREAKS = 24
# Values this small cannot overflow within a segment this long, at strides up to the largest.
_SMALL, _LONGEST, _LARGEST_STRIDE = 2**60, 2**32, 2**16
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL)
_OVERFLOW_TESTS = ("add_overflows", "subtract_overflows")


def _is_flag(value: Value) -> bool:
    return value.constant is None and value.low >= 0 and value.high <= 1


def _breaks(operation: Operation) -> bool:
    """Whether it may end a segment."""
    if operation.name is Op.MULTIPLY:
        return operation.operands[1].constant is None
    return operation.name in (*_COMPARISONS, *_OVERFLOW_TESTS, Op.MODULO, Op.MAXIMUM, Op.MINIMUM)


def _stride(operation: Operation, strides: Sequence[int]) -> int | None:
    """How much the result grows in each iteration of a segment, given that of the operands. A bool stays the same."""
    name, operands = KINDS[operation.name.removeprefix("wrapping_")], operation.operands
    if name is Op.SELECT:
        return strides[1] if strides[1] == strides[2] and not operands[1].type.is_float else None
    if operands[0].type is BOOL:
        return 0 if name in (Op.AND, Op.OR, Op.XOR) else None
    if operands[0].type is not INT:
        return None
    if name in _COMPARISONS or name in _OVERFLOW_TESTS:
        return 0
    if name is Op.MULTIPLY and operands[1].constant is not None:
        return int(strides[0] * operands[1].constant)
    if name is Op.MULTIPLY and strides.count(0) == 1 and _is_flag(operands[strides[1] == 0]):
        return sum(strides)
    if name in (Op.MAXIMUM, Op.MINIMUM) and strides.count(0) == 1:
        return sum(strides)
    if name is Op.MODULO and abs(strides[0]) == 1 and not strides[1]:
        return strides[0]
    return {Op.ADD: strides[0] + strides[-1], Op.SUBTRACT: strides[0] - strides[-1], Op.NEGATE: -strides[0]}.get(name)


class _Plan:
    """`steady` is the arithmetic that is done once for each segment, in order."""

    def __init__(self, body: Region) -> None:
        self.strides = strides = {body.parameters[0]: 1}
        for operation in body.operations:
            if len(operation.results) == 1 and operation.operands and not operation.regions:
                given = [strides.get(each) if body.contains(each) else 0 for each in operation.operands]
                known = [stride for stride in given if stride is not None]
                stride = _stride(operation, known) if known == given else None
                if stride is not None and abs(stride) <= _LARGEST_STRIDE:
                    strides[operation.result] = stride
        checks = [each for each in body.walk() if each.name is Op.CHECK and not can_wait(each)]
        checked = [value for each in checks for value in each.operands if body.contains(value)]
        can_vectorize = strides.keys() >= set(checked) and len(total_chains(body)) == len(body.parameters) - 1
        wanted = [value for value in strides if value.made_by(Op.MODULO)]
        if can_vectorize:
            wanted += checked + [each.operands[1] for each in body.walk() if each.name in ACCESSES]
        needed = {value for value in wanted if value in strides}
        for operation in reversed(body.operations):
            if not needed.isdisjoint(operation.results):
                needed.update(operation.operands)
        self.steady = [operation for operation in body.operations if not needed.isdisjoint(operation.results)]
        self.breaks = [each for each in self.steady if _breaks(each)]


def _while_sign_holds(builder: Builder, gap: Value, stride: int) -> Value:
    """For how many iterations a gap that grows by the stride stays positive, or stays otherwise."""
    if not stride:
        return constant(_LONGEST, INT)
    if stride > 0:
        gap = builder.subtract(ONE, gap)
    trips = builder.add(builder.scalar("floor_divide", builder.subtract(gap, ONE), constant(abs(stride), INT)), ONE)
    return builder.select(builder.scalar("less", ZERO, gap), trips, constant(_LONGEST, INT))


def _lengths(builder: Builder, name: Kind, operands: list[Value], result: Value, strides: list[int]) -> list[Value]:
    """Bounds on a segment's length, from the operands and the result at its start."""
    lengths, small, stride = [], [], strides[1] - strides[0]
    if name == Op.MULTIPLY:
        moves = builder.scalar("equal", operands[strides[1] == 0], ONE)
        return [builder.select(moves, constant(_LONGEST, INT), ONE)]
    for operand in operands:
        raised = builder.scalar("maximum", operand, constant(-_SMALL, INT))
        small.append(builder.scalar("minimum", raised, constant(_SMALL, INT)))
        lengths.append(builder.select(builder.scalar("equal", small[-1], operand), constant(_LONGEST, INT), ONE))
    if name == Op.MODULO:
        room = builder.scalar("wrapping_subtract", operands[1], result)
        trips = room if stride < 0 else builder.scalar("wrapping_add", result, ONE)
        return [*lengths, builder.select(builder.scalar("less", ZERO, operands[1]), trips, ONE)]
    gap = builder.subtract(small[1], small[0])
    if name in (Op.MAXIMUM, Op.MINIMUM):
        # How far the operand that moves is ahead of the clamp.
        sign = 1 if (name == Op.MAXIMUM) == (strides[0] == 0) else -1
        lead = builder.add(builder.multiply(gap, constant(sign, INT)), ONE)
        trips = _while_sign_holds(builder, lead, sign * stride)
        return [*lengths, builder.select(builder.scalar("less", ZERO, lead), trips, ONE)]
    shifts = {Op.LESS: (ZERO,), Op.LESS_EQUAL: (ONE,), Op.EQUAL: (ZERO, ONE), Op.NOT_EQUAL: (ZERO, ONE)}.get(name, ())
    return lengths + [_while_sign_holds(builder, builder.add(gap, shift), stride) for shift in shifts]


class _Segmenting(Pass):
    def __init__(self, plans: dict[Operation, _Plan]) -> None:
        super().__init__()
        self.plans = plans

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.plans:
            return self.copy(operation)
        builder, old, plan = self.builder, operation.regions[0], self.plans[operation]
        limit, *initial = self.values(operation.operands)
        with builder.inside(builder.open_loop(limit)) as segment:
            start = self.mapping[old.parameters[0]] = segment.add_parameter(INT).bounded(0, max(limit.high, 0))
            carried = [segment.add_parameter(value.type) for value in initial]
            self.inline_operations(plan.steady)
            length = self._length(plan, builder.subtract(limit, start))
            firsts = {each.result: self.value(each.result) for each in plan.steady} | {old.parameters[0]: start}
            with builder.inside(self.open_body(operation, length)) as body:
                self._fill(old, plan, firsts, body.parameters[0])
                body.outputs = self.values(old.outputs)
            builder.location = operation.location
            final = builder.close_loop(length, carried, body, operation.attributes._replace(segment=True))[1:]
            stop = builder.add(start, length)
            segment.outputs = [builder.scalar("less", stop, limit), stop, *final]
        final = builder.close_loop(limit, [ZERO, *initial], segment)[2:]
        return [builder.scalar("maximum", limit, ZERO), *final]

    def _length(self, plan: _Plan, left: Value) -> Value:
        builder = self.builder
        length = builder.scalar("minimum", left, constant(_LONGEST, INT))
        for operation in plan.breaks:
            strides = [plan.strides.get(operand, 0) for operand in operation.operands]
            operands, result = self.values(operation.operands), self.value(operation.result)
            for bound in _lengths(builder, operation.name, operands, result, strides):
                length = builder.scalar("minimum", length, bound)
        return builder.scalar("maximum", length, ONE)

    def _fill(self, old: Region, plan: _Plan, firsts: dict[Value, Value], counter: Value) -> None:
        builder = self.builder
        self.mapping[old.parameters[0]] = builder.add(firsts[old.parameters[0]], counter)
        for operation in old.operations:
            result = operation.result if operation.results else None
            if operation.name is Op.CHECK and firsts.keys() >= set(filter(old.contains, operation.operands)):
                # It can fail only in the first iteration.
                condition, *details = (firsts.get(each) or self.value(each) for each in operation.operands)
                builder.location = operation.location
                builder.check(condition, operation.attributes.failure, *details)
            elif (
                result
                and result in firsts
                and (operation.name is Op.SELECT or result.type is BOOL or _breaks(operation))
            ):
                first, stride = firsts[result], plan.strides[result]
                moved = builder.multiply(counter, constant(stride, INT))
                self.mapping[result] = builder.scalar("wrapping_add", first, moved) if stride else first
            else:
                self.inline_operations((operation,))


@each_function
def segment_loops(body: Region, _: Analysis) -> Pass | None:
    plans = {}
    for loop in filter(is_counted, body.skeleton()):
        if loop.operands[0].high >= _FEWEST_TRIPS and is_innermost(loop):
            plan = _Plan(loop.regions[0])
            if 0 < len(plan.breaks) <= _MOST_BREAKS:
                plans[loop] = plan
    return _Segmenting(plans) if plans else None
