"""Skips a loop that would only accumulate zeros, as the adjoint of a selection does for all that was not chosen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.nodes import ZERO, Op, Operation, Region, Value, constant
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function, is_counted, private_buffers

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
    def __init__(self, factors: dict[Operation, Value]) -> None:
        super().__init__()
        self.factors = factors

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.factors:
            return self.copy(operation)
        builder, factor = self.builder, self.value(self.factors[operation])
        builder.branch(builder.scalar("not_equal", factor, constant(0, factor.type)), lambda: self.copy(operation)[1:])
        return [builder.scalar("maximum", self.value(operation.operands[0]), ZERO)]


@each_function
def skip_zeros(body: Region, _: Analysis) -> Pass | None:
    factors: dict[Operation, Value] = {}
    candidates = [each for each in body.walk() if is_counted(each) and len(each.results) == 1]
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
    return _Skipping(factors) if factors else None
