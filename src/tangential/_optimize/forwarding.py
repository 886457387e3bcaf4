"""Reuses values that are known to be in memory, drops overwritten stores, and takes loads and checks out of loops.

Nothing is erased when memory changes. Each fact bears the time at which it was learned, and is compared with the
times of the writes that could have spoiled it, so the cost of an access does not grow with what is known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tangential._ir import integers
from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import POINTER, ZERO, Op, Operation, Program, Region, Value, constant
from tangential._optimize.effects import BOUNDARIES, EVERY_FIELD, Effects, Summary, can_speculate
from tangential._optimize.simplification import Simplification


@dataclass(slots=True)
class _History:
    """The writes to one field of one class. Places with one base differ by a constant, so they do not overlap."""

    base: object = None
    latest: int = 0
    latest_elsewhere: int = 0  # with a base other than `base`
    exact: dict[object, int] = field(default_factory=dict)

    def record(self, base: object, shift: int, time: int) -> None:
        if base != self.base:
            self.base, self.latest_elsewhere, self.exact = base, self.latest, {}
        self.latest = self.exact[shift] = time

    def last_write(self, base: object, shift: int) -> int:
        return max(self.latest_elsewhere, self.exact.get(shift, 0)) if base == self.base else self.latest


class _Loop(NamedTuple):
    summary: Summary
    limit: Value
    entered: int


@dataclass(slots=True)
class _Fact:
    value: Value
    time: int
    region: Region
    operation: Operation | None = None


class _Forwarding(Simplification):
    def __init__(self, body: Region, effects: Effects) -> None:
        super().__init__(body)
        self.effects = effects
        self.time = 1
        self.floor = 0  # facts from before this time are not to be used
        self.last_ordered = self.last_visible = self.last_opaque = 0
        self.histories: dict[tuple[AliasClass, object], _History] = defaultdict(_History)
        self.last_read: dict[AliasClass, int] = defaultdict(int)
        self.last_store: dict[AliasClass, int] = defaultdict(int)
        self.contents: dict[object, list[_Fact]] = defaultdict(list)  # by place, or by pointer if it is all zeros
        self.last_writer: dict[object, _Fact] = {}
        self.loops: dict[Region, _Loop] = {}
        self.dropped: dict[Region, set[Operation]] = defaultdict(set)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        self.time += 1
        name = operation.name
        if name in (Op.LOAD, Op.STORE, Op.ACCUMULATE):
            buffers = self.effects.of(operation.operands[0])
            if buffers not in self.effects.ports:
                return self._load(operation, buffers) if name is Op.LOAD else self._write(operation, buffers)
        if name is Op.CHECK:
            return self._check(operation)
        if name in (Op.IF, Op.LOOP):
            return super().rewrite(operation)
        if name in BOUNDARIES:
            floor, self.floor = self.floor, self.time
            results = self.copy(operation)
            self.floor = floor
        else:
            results = super().rewrite(operation)
        self._apply(self.effects.summary(operation))
        if name is Op.CLEAR or (name is Op.ALLOCATE and operation.attributes.zeroed):
            self._learn(results[0] if results else self.value(operation.operands[0]), ZERO, self.builder.region)
        return results

    def inline_body(self, loop: Operation) -> list[Value]:
        summary, body = self.effects.summary(loop), self.builder.region
        self._overwrite(summary)
        self.loops[body] = _Loop(summary, self.value(loop.operands[0]), self.time)
        return super().inline_body(loop)

    def _overwrite(self, summary: Summary) -> None:
        self.time += 1
        if summary.opaque:
            self.last_opaque = self.time
        for place in summary.fields:
            self.histories[place].record(object(), 0, self.time)

    def _apply(self, summary: Summary) -> None:
        self._overwrite(summary)
        for buffers in summary.reads | summary.writes:
            self.last_read[buffers] = self.time
        if summary.ordered:
            self.last_ordered = self.time
        if not summary.writes.isdisjoint(self.effects.outlives_failure):
            self.last_visible = self.time

    def _learn(self, key: object, value: Value, region: Region) -> None:
        self.contents[key].append(_Fact(value, self.time, region))

    def _recall(self, key: object, since: int) -> Value | None:
        facts = self.contents.get(key)
        while facts:
            fact, region = facts[-1], self.builder.region
            while region.depth > fact.region.depth and region.parent:
                region = region.parent
            if region is fact.region:
                return fact.value if fact.time >= since else None
            facts.pop()
        return None

    def _held(self, access: Operation, buffers: AliasClass, pointer: Value, index: Value) -> Value | None:
        type = access.results[0].type if access.results else access.operands[2].type
        since = self.histories[buffers, access.attributes.field].last_write(*_split(pointer, index))
        since = max(since, self.histories[buffers, EVERY_FIELD].latest, self.last_opaque, self.floor)
        held = self._recall((pointer, index, type), since)
        if held is None and type is not POINTER and self._recall(pointer, since) is not None:
            return constant(0, type)
        return held

    def _load(self, load: Operation, buffers: AliasClass) -> Sequence[Value]:
        pointer, index = self.values(load.operands)
        if (held := self._held(load, buffers, pointer, index)) is not None:
            return (held,)
        old = load.result
        home = self._home_of_load(load, buffers, pointer, index)
        result = self.builder.emit(Op.LOAD, (pointer, index), (old.type,), load.attributes, into=home).result
        self.last_read[buffers] = self.time
        self._learn((pointer, index, old.type), result.bounded(old.low, old.high), home)
        return (result,)

    def _home_of_load(self, load: Operation, buffers: AliasClass, pointer: Value, index: Value) -> Region:
        home = region = self.builder.region
        deepest = _deepest((pointer, index))
        harmless = can_speculate(pointer, index, load.result)
        while region.depth > deepest and region.parent:
            if (loop := self.loops.get(region)) is not None:
                certain = loop.limit.low > 0 and self.last_ordered <= loop.entered
                if loop.summary.overwrites(buffers, load.attributes.field) or not (harmless or certain):
                    break
                home = region.parent
            elif region.kind is not Op.IF or not harmless:
                break
            region = region.parent
        return home

    def _write(self, write: Operation, buffers: AliasClass) -> Sequence[Value]:
        builder, name = self.builder, write.name
        pointer, index, value = self.values(write.operands)
        held = self._held(write, buffers, pointer, index)
        if held is value if name is Op.STORE else value.constant == 0:
            return ()
        key, observable = (pointer, index, value.type), buffers in self.effects.outlives_failure
        earlier = self.last_writer.get(key)
        seen = max(self.last_read[buffers], self.last_opaque, self.last_ordered if observable else 0)
        if earlier and (earlier.region is not builder.region or earlier.time < seen):
            earlier = None
        if name is Op.ACCUMULATE and held is not None:
            name, value = Op.STORE, builder.scalar("sum", held, value)
        elif name is Op.ACCUMULATE and earlier and earlier.time > self.last_store[buffers]:
            value = builder.scalar("sum", earlier.value, value)
        elif name is Op.ACCUMULATE:
            earlier = None
        if earlier and earlier.operation:
            self.dropped[earlier.region].add(earlier.operation)
        emitted = builder.emit(name, (pointer, index, value), (), write.attributes)
        self.last_writer[key] = _Fact(value, self.time, builder.region, emitted)
        self.histories[buffers, write.attributes.field].record(*_split(pointer, index), self.time)
        if name is Op.STORE:
            self.last_store[buffers] = self.time
            self._learn(key, value, builder.region)
        if observable:
            self.last_visible = self.time
        return ()

    def _check(self, check: Operation) -> Sequence[Value]:
        """A check that is the first visible thing in a loop, and the same each time, is made once before it."""
        builder = self.builder
        condition, *details = self.values(check.operands)
        home, deepest = builder.region, _deepest((condition, *details))
        while home.depth > deepest and home.parent and (loop := self.loops.get(home)):
            if max(self.last_ordered, self.last_visible) > loop.entered:
                break
            if loop.limit.low <= 0:
                with builder.inside(home.parent):
                    condition = builder.scalar("or", condition, builder.scalar("less_equal", loop.limit, ZERO))
                deepest = _deepest((condition, *details))
            home = home.parent
        if home is builder.region:
            count = builder.count
            super().rewrite(check)
            if builder.count != count:
                self.last_ordered = self.time
            return ()
        left = builder.region
        with builder.inside(home):
            builder.check(condition, check.attributes.failure, *details)
        while left.parent is not home and left.parent:
            left = left.parent
        # The check now comes at the moment when the outermost loop that it left is entered.
        self.last_ordered = max(self.last_ordered, self.loops[left].entered)
        return ()


def _split(pointer: Value, index: Value) -> tuple[object, int]:
    shift, terms = integers.form_of(index)
    return (pointer, terms), shift


def _deepest(values: Sequence[Value]) -> int:
    return max([value.region.depth for value in values if value.region], default=0)


def simplify_and_forward(program: Program) -> bool:
    effects = Effects(program)
    for function in effects.functions:
        forwarding = _Forwarding(function.body, effects)
        forwarding.run(function)
        for region, dropped in forwarding.dropped.items():
            region.operations = [operation for operation in region.operations if operation not in dropped]
    return True
