"""Skips a loop that would only accumulate zeros, as the adjoint of a selection does for all that was not chosen.

If a loop holds little else, its turns are first searched for the earliest and the latest that have anything to add.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.nodes import ONE, ZERO, Op, Operation, Region, Value, constant, uses_of
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.rewriting import ACCESSES, Pass, each_function, is_counted, private_buffers
from tangential._optimize.trials import is_steady

_PRODUCTS = (Op.SCALE, Op.QUICK_SCALE)
_SUMS = (Op.ADD, Op.SUBTRACT, Op.SUM, Op.NEGATE)
_HARMLESS = frozenset({*PRIMITIVES, Op.LOAD, Op.ACCUMULATE, Op.LOOP, Op.IF})
_FEWEST_TRIPS = 8


def _often_zero(body: Region) -> set[Value]:
    """The floats that are chosen between something and zero, their multiples, and the loads of those."""
    found: set[Value] = set()
    own, stored = private_buffers(body), defaultdict(list)
    for operation in body.walk():
        name, operands = operation.name, operation.operands
        if name in (Op.STORE, Op.ACCUMULATE):
            stored[operands[0]].append(operands[2] in found)
        elif (
            (name is Op.SELECT and operands[1].type.is_float and 0 in (operands[1].constant, operands[2].constant))
            or (name in (*_PRODUCTS, Op.NEGATE) and not found.isdisjoint(operands))
            or (name in _SUMS and found.issuperset(operands))
            or (name is Op.LOAD and operands[0] in own and all(stored[operands[0]] or [False]))
        ):
            found.add(operation.result)
    return found


def _vanishes_with(factor: Value, operations: list[Operation]) -> bool:
    zeros = {factor}
    for operation in operations:
        name, operands = operation.name, operation.operands
        if name is Op.ACCUMULATE and operands[2] not in zeros:
            return False
        if (name in _PRODUCTS and not zeros.isdisjoint(operands)) or (name in _SUMS and zeros.issuperset(operands)):
            zeros.add(operation.result)
    return True


class _Skipping(Pass):
    def __init__(self, factors: dict[Operation, Value], searched: dict[Operation, Operation]) -> None:
        super().__init__()
        self.factors, self.searched = factors, searched

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.searched:
            return [self._search(operation, self.searched[operation])]
        if operation not in self.factors:
            return self.copy(operation)
        builder, factor = self.builder, self.value(self.factors[operation])
        builder.branch(builder.scalar("not_equal", factor, constant(0, factor.type)), lambda: self.copy(operation)[1:])
        return [builder.scalar("maximum", self.value(operation.operands[0]), ZERO)]

    def _search(self, outer: Operation, inner: Operation) -> Value:
        builder, old, factor = self.builder, outer.regions[0], self.factors[inner]
        limit = builder.scalar("maximum", self.value(outer.operands[0]), ZERO)

        def look(turn: Value, found: list[Value]) -> list[Value]:
            self.mapping[old.parameters[0]] = turn
            self.inline_operations(each for each in old.operations if each is not inner)
            adds = builder.scalar("not_equal", self.value(factor), constant(0, factor.type))
            spans = (builder.select(adds, x, ZERO) for x in (builder.subtract(limit, turn), builder.add(turn, ONE)))
            return [builder.scalar("maximum", *pair) for pair in zip(found, spans, strict=True)]

        from_first, stop = (x.bounded(0, limit.high) for x in builder.repeat(limit, [ZERO, ZERO], look, True))
        start = builder.subtract(limit, from_first)

        def add(turn: Value, _: list[Value]) -> list[Value]:
            self.mapping[old.parameters[0]] = builder.add(start, turn)
            self.inline_operations(each for each in old.operations if each.name not in (Op.STORE, Op.ACCUMULATE))
            return []

        builder.repeat(builder.subtract(stop, start), (), add)
        return limit


def _can_be_searched(outer: Operation, inner: Operation, effects: Effects) -> bool:
    """Whether the inner loop can run later than the rest, which is straight code that reads nothing written here."""
    rest = [each for each in outer.regions[0].operations if each is not inner]
    writes = [each for each in rest if each.name in ACCESSES and each.name is not Op.LOAD]
    if not all(each in writes or is_steady(each, outer, effects) for each in rest) or inner.result in uses_of(*rest):
        return False
    touched = effects.summary(inner).reads | effects.summary(inner).writes
    return outer.attributes.independent and touched.isdisjoint(effects.of(each.operands[0]) for each in writes)


@each_function
def skip_zeros(body: Region, effects: Analysis) -> Pass | None:
    factors: dict[Operation, Value] = {}
    candidates = [each for each in body.skeleton() if is_counted(each) and len(each.results) == 1]
    sparse = _often_zero(body) if candidates else set()
    for loop in candidates if sparse else ():
        inner = loop.regions[0]
        operations = list(inner.walk())
        if loop.operands[0].high < _FEWEST_TRIPS or any(each.name not in _HARMLESS for each in operations):
            continue
        given = (value for each in operations if each.name in _PRODUCTS for value in each.operands)
        for factor in dict.fromkeys(value for value in given if value in sparse and not inner.contains(value)):
            if _vanishes_with(factor, operations):
                factors[loop] = factor
                break
    searched = {
        outer: inner
        for outer in (candidates if factors else ())
        for inner in outer.regions[0].operations
        if inner in factors and outer not in factors and outer.operands[0].high > _FEWEST_TRIPS
        if _can_be_searched(outer, inner, effects())
    }
    return _Skipping(factors, searched) if factors else None
