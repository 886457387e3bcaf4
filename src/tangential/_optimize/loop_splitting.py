"""Splits an innermost loop where a branch on its counter changes sides, as the one in a concatenation does."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import FALSE, INT, TRUE, ZERO, Op, Operation, Region, Value
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, each_function, is_counted, is_innermost, strides_in

_FEWEST_TRIPS = 16
_MOST_REPEATED = 60  # operations
_SMALL = 2**60


def _threshold_test(loop: Operation) -> Operation | None:
    """A comparison `counter + a < b` that a branch depends on, where neither `a` nor `b` varies."""
    body = loop.regions[0]
    if len(body.operations) > _MOST_REPEATED:
        return None
    for branch in body.operations:
        test = branch.operands[0].operation if branch.name is Op.IF else None
        if test and test.name is Op.LESS and test.operands[0].type is INT:
            left, right = test.operands
            small = all(each.low > -_SMALL and each.high < _SMALL for each in test.operands)
            if small and strides_in(body).get(left) == 1 and not body.contains(right):
                return test
    return None


class _Splitting(Pass):
    def __init__(self, tests: dict[Operation, Operation]) -> None:
        super().__init__()
        self.tests = tests

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.tests:
            return self.copy(operation)
        builder, old, test = self.builder, operation.regions[0], self.tests[operation]
        limit, *carried = self.values(operation.operands)
        trips = builder.scalar("maximum", limit, ZERO)
        self.mapping[old.parameters[0]], moving = ZERO, strides_in(old)
        self.inline_operations(each for each in old.operations if each.results and each.result in moving)
        gap = builder.subtract(*self.values(test.operands[::-1]))
        middle = builder.scalar("minimum", builder.scalar("maximum", gap, ZERO), trips)
        for start, length, outcome in ((ZERO, middle, TRUE), (middle, builder.subtract(trips, middle), FALSE)):
            with builder.inside(self.open_body(operation, length)) as body:
                self.bind([old.parameters[0], test.result], [builder.add(start, body.parameters[0]), outcome])
                self.inline_operations(each for each in old.operations if each is not test)
                body.outputs = self.values(old.outputs)
            builder.location = operation.location
            carried = builder.close_loop(length, carried, body, operation.attributes)[1:]
        return [trips, *carried]


@each_function
def split_loops(body: Region, _: Analysis) -> Pass | None:
    loops = [each for each in body.skeleton() if is_counted(each) and each.operands[0].high >= _FEWEST_TRIPS]
    tests = {loop: test for loop in loops if (test := _threshold_test(loop)) and is_innermost(loop)}
    return _Splitting(tests) if tests else None
