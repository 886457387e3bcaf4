"""Gathers what a loop accumulates at one place in a buffer of one element, which promotion makes a carried sum."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import ONE, TRUE, ZERO, Op, Operation, Region, Value
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.rewriting import Layout, Pass, each_function

_MOST_SUMS = 64  # for one loop


class _Reductions(Pass):
    def __init__(self, body: Region, effects: Effects) -> None:
        super().__init__()
        self.effects = effects
        self.layout = layout = Layout(body)
        self.totals: dict[Operation, Value] = {}
        # For each loop, the accumulations that leave it, grouped by their place and by the limits that guard them.
        self.leaving: dict[Operation, dict[tuple[Value, ...], list[Operation]]] = defaultdict(dict)
        self.stored: dict[Operation, set[AliasClass]] = defaultdict(set)
        for operation in layout.position:
            if operation.name in (Op.ACCUMULATE, Op.LOAD) or operation.regions:
                continue
            if written := effects.summary(operation).writes:
                for holder in layout.around(operation, None):
                    self.stored[holder] |= written
        for operation in layout.position:
            if operation.name is Op.ACCUMULATE:
                self._consider(operation)

    def _consider(self, accumulation: Operation) -> None:
        pointer, index = accumulation.operands[:2]
        buffers = self.effects.of(pointer)
        in_bounds = index.low >= 0 and index.high < pointer.low
        limits: list[Value] = []
        target = None
        for holder in self.layout.around(accumulation, None):
            if any(region.contains(value) for region in holder.regions for value in (pointer, index, *limits)):
                break
            if holder.name is Op.IF and in_bounds:
                continue
            summary = self.effects.summary(holder)
            if (
                holder.name is not Op.LOOP
                or summary.opaque
                or buffers in summary.reads
                or buffers in self.stored[holder]
            ):
                break
            if summary.ordered and buffers in self.effects.outlives_failure:
                break
            if not in_bounds:
                limits.append(holder.operands[0])
            target = holder, (pointer, index, *limits)
        if target and len(self.leaving[target[0]]) < _MOST_SUMS:
            self.leaving[target[0]].setdefault(target[1], []).append(accumulation)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation in self.totals:
            builder.accumulate(self.totals[operation], ZERO, self.value(operation.operands[2]))
            return ()
        places = self.leaving.get(operation, {})
        for accumulations in places.values():
            total = builder.allocate(ONE, accumulations[0].operands[2].type, zeroed=True)
            self.totals.update(dict.fromkeys(accumulations, total))
        results = self.copy(operation)
        for place, (first, *_) in places.items():
            self._deliver(first, *self.values(place))
        return results

    def _deliver(self, accumulation: Operation, pointer: Value, index: Value, *limits: Value) -> None:
        builder = self.builder
        ran: Value = TRUE
        for limit in limits:
            ran = builder.scalar("and", ran, builder.scalar("less", ZERO, limit))

        def add() -> Sequence[Value]:
            total = builder.load(self.totals[accumulation], ZERO, accumulation.operands[2].type)
            builder.accumulate(pointer, index, total, accumulation.attributes.field)
            return ()

        builder.branch(ran, add)


@each_function
def carry_accumulations(body: Region, effects: Analysis) -> Pass | None:
    accumulates = any(operation.name is Op.ACCUMULATE for operation in body.skeleton())
    return reductions if accumulates and (reductions := _Reductions(body, effects())).leaving else None
