"""Lets the arithmetic of a loop vectorize where its indices come from data, as those of bonds or of groups do.

The indices are checked beforehand. The turns then go in strips, first through a loop of all that is independent, and
then through one of what has to keep its order, such as `force[i] += pull`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tangential._ir.nodes import INT, ONE, ZERO, Op, Operation, Region, Value, uses_of
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.rewriting import (
    ACCESSES,
    Pass,
    can_wait,
    each_function,
    is_counted,
    is_innermost,
    strides_in,
    vector_work,
)
from tangential._optimize.staging import STRIP, Stage, write_strip
from tangential._optimize.totals import total_chains
from tangential._optimize.trials import ChecksAlone, find_trial, is_plain, run_trial

_FEWEST_TRIPS = 32
_MOST_PASSED = 12
_LEAST_WORK, _WORK_FOR_A_MOVE = 32, 3  # in additions. A move takes a number to or from one lane.


def _within(operation: Operation) -> list[Operation]:
    return [operation, *(inner for region in operation.regions for inner in region.walk())]


class _Stages:
    """`late` has the operations that keep their order, and `serial` the positions of the carried values that do."""

    def __init__(self, loop: Operation, trial: set[Operation], effects: Effects) -> None:
        self.loop, self.body, self.trial = loop, loop.regions[0], trial
        self.strides = strides_in(self.body)
        self.operations = [each for each in self.body.operations if each.name is not Op.CHECK or each not in trial]
        chains, positions = total_chains(self.body), range(1, len(self.body.parameters))
        sums = {at for at, chain in chains.items() if all(each.name is Op.SUM for each in chain)}
        ordered = self._ordered_accesses(effects)
        self.serial = [at for at in positions if at not in sums]
        self.late = self._depending_on(ordered)
        self.serial += [at for at in sums if not self.late.isdisjoint(chains[at])]
        self.late = self._depending_on(ordered)
        self.early = [each for each in self.operations if each not in self.late]
        self.sums = [at for at in positions if at not in self.serial]
        needed = dict.fromkeys(self.body.outputs[at] for at in self.serial)
        for operation in reversed(self.operations):
            is_index = operation.name in (Op.ADD, Op.MULTIPLY) and operation.result.type is INT
            if operation in self.late or (is_index and operation.result in needed):
                self.late.add(operation)
                needed |= dict.fromkeys(uses_of(operation))
        self.passed = [x for each in self.early if each not in self.late for x in each.results if x in needed]

    def _ordered_accesses(self, effects: Effects) -> set[Operation]:
        """Those to a buffer in which turns may meet."""
        groups = defaultdict(list)
        for access in (each for each in self.body.walk() if each.name in ACCESSES):
            groups[effects.of(access.operands[0])].append(access)
        found: set[Operation] = set()
        for group in groups.values():
            names, places = {each.name for each in group}, {tuple(each.operands[:2]) for each in group}
            is_apart = len(places) == 1 and self.strides.get(group[0].operands[1])
            is_promised = self.loop.attributes.independent and Op.ACCUMULATE not in names
            if not (names == {Op.LOAD} or is_apart or is_promised):
                found.update(group)
        return found

    def _depending_on(self, ordered: set[Operation]) -> set[Operation]:
        values, found = {self.body.parameters[at] for at in self.serial}, set()
        for operation in self.operations:
            if not ordered.isdisjoint(_within(operation)) or not values.isdisjoint(uses_of(operation)):
                found.add(operation)
                values.update(operation.results)
        return found

    def pays(self) -> bool:
        early = [inner for each in self.early for inner in _within(each)]
        moves = len(self.passed) + sum(each.name in ACCESSES and self._is_scattered(each) for each in early)
        return len(self.passed) <= _MOST_PASSED and vector_work(early) >= max(_LEAST_WORK, _WORK_FOR_A_MOVE * moves)

    def _is_scattered(self, access: Operation) -> bool:
        return self.body.contains(access.operands[1]) and self.strides.get(access.operands[1]) not in (1, -1)

    def is_safe(self, effects: Effects) -> bool:
        """Whether the two stages share no buffer that either writes, and the order of failures is kept."""
        stages = [{inner for each in stage for inner in _within(each)} for stage in (self.early, self.late)]
        early, late = ({effects.of(x.operands[0]) for x in stage if x.name in ACCESSES} for stage in stages)
        written = effects.summary(self.loop).writes
        is_visible = effects.summary(self.loop).ordered and effects.writes_outlive_failure(self.loop)
        return not (is_visible or early & late & written or any(map(can_wait, stages[1])))


class _Gathering(Pass):
    def __init__(self, plans: dict[Operation, _Stages]) -> None:
        super().__init__()
        self.plans = plans

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if (stages := self.plans.get(operation)) is None:
            return self.copy(operation)
        builder, (limit, *initial) = self.builder, self.values(operation.operands)
        trips = builder.scalar("maximum", limit, ZERO)
        if not stages.trial:
            return [trips, *self._in_stages(stages, trips, initial)]
        tried, passed = run_trial(self, operation, stages.trial)
        good = builder.select(passed, trips, builder.subtract(tried, ONE)).bounded(0)
        final = self._in_stages(stages, good, initial)

        def fail() -> list[Value]:
            self.bind(stages.body.parameters, [good, *final])
            return ChecksAlone(self).inline(stages.body)[:0]

        builder.branch(passed, list, fail)
        return [trips, *final]

    def _in_stages(self, stages: _Stages, trips: Value, initial: list[Value]) -> list[Value]:
        late = [each for each in stages.operations if each in stages.late]
        steps = [
            Stage(stages.early, stages.sums, stored=stages.passed),
            Stage(late, stages.serial, loaded=stages.passed, independent=False),
        ]
        strip = partial(write_strip, self, stages.body, steps)
        if not stages.passed:
            return strip(ZERO, trips, initial)
        return self.in_strips(trips, STRIP, initial, strip, stages.loop.attributes.independent)


def _follows_data(body: Region) -> bool:
    """Whether an int that is read from memory decides where the loop reads or writes."""
    found: set[Value] = set()
    for operation in body.walk():
        if operation.name in ACCESSES and operation.operands[1] in found:
            return True
        if operation.name is Op.LOAD or not found.isdisjoint(operation.operands):
            found.update(each for each in operation.results if each.type is INT)
    return False


@each_function
def separate_gathers(body: Region, effects: Analysis) -> Pass | None:
    plans = {}
    for loop in filter(is_counted, body.skeleton()):
        inner = loop.regions[0]
        if loop.operands[0].high < _FEWEST_TRIPS or not is_innermost(loop) or not _follows_data(inner):
            continue
        if is_plain(list(inner.walk())) and (trial := find_trial(loop, inner.operations, effects())) is not None:
            stages = _Stages(loop, trial, effects())
            if (trial or stages.late) and stages.pays() and stages.is_safe(effects()):
                plans[loop] = stages
    return _Gathering(plans) if plans else None
