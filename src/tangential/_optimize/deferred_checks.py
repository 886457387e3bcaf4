"""Moves the checks of `math` and of float arithmetic to the end of a loop that would vectorize without them.

The loop counts its failures, and runs on with infinities and NaNs: nothing that it writes outlives a failure. If there
were any, it runs again with only its checks, to raise the earliest. So does a loop that only reads and checks,
as one over an array of indices does.
"""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import FLOAT64, ONE, ZERO, Op, Operation, Region, Value, constant
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis
from tangential._optimize.rewriting import Pass, can_wait, each_function, is_counted, is_innermost
from tangential._optimize.totals import total_chains
from tangential._optimize.trials import ChecksAlone, is_plain

_FEWEST_TRIPS = 16


def _is_one_failure(checks: list[Operation]) -> bool:
    return len(checks) == 1 and len(checks[0].operands) == 1


class _Deferral(Pass):
    def __init__(self, plans: dict[Operation, list[Operation]]) -> None:
        super().__init__()
        self.plans = plans
        self.counts: dict[Operation, Value] = {}  # for each check, the buffer that counts its loop's failures

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder, none = self.builder, constant(0, FLOAT64)
        if (count := self.counts.get(operation)) is not None:
            term = builder.select(self.value(operation.operands[0]), none, constant(1, FLOAT64))
            builder.store(count, ZERO, builder.scalar("sum", builder.load(count, ZERO, FLOAT64), term))
            return ()
        if (checks := self.plans.get(operation)) is None:
            return self.copy(operation)
        count = builder.allocate(ONE, FLOAT64, zeroed=True)
        self.counts.update(dict.fromkeys(checks, count))
        results = self.copy(operation)
        passed = builder.scalar("equal", builder.load(count, ZERO, FLOAT64), none)
        if _is_one_failure(checks):
            builder.location = checks[0].location
            builder.check(passed, checks[0].attributes.failure)
        else:
            builder.branch(passed, tuple, lambda: ChecksAlone(self).copy(operation)[:0])
        return results


def _waiting_checks(loop: Operation) -> list[Operation]:
    """None, unless they are all that stands in the way. A check that is the same in every iteration stays."""
    body = loop.regions[0]
    varying = [each for each in body.walk() if each.name is Op.CHECK and any(map(body.contains, each.operands))]
    effects = [each for each in body.walk() if each.name not in PRIMITIVES]
    only_looks = {each.name for each in effects[: len(effects) - len(varying)]} == {Op.LOAD}
    if not varying or not (all(map(can_wait, varying)) or (only_looks and effects[-len(varying) :] == varying)):
        return []
    return varying if is_plain(list(body.walk())) and len(total_chains(body)) == len(body.parameters) - 1 else []


@each_function
def defer_checks(body: Region, effects: Analysis) -> Pass | None:
    plans = {}
    for loop in filter(is_counted, body.skeleton()):
        if loop.operands[0].high >= _FEWEST_TRIPS and is_innermost(loop) and (checks := _waiting_checks(loop)):
            summary = effects().summary(loop)
            can_repeat = _is_one_failure(checks) or summary.writes.isdisjoint(summary.reads)
            if can_repeat and not effects().writes_outlive_failure(loop):
                plans[loop] = checks
    return _Deferral(plans) if plans else None
