"""Computes the elements of a `build` where they are loaded, so that the array is never made. Lowers the others."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import INT, ONE, POINTER, ZERO, Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import BOUNDARIES, Analysis, Effects
from tangential._optimize.lowering import Lowering
from tangential._optimize.rewriting import Layout, Pass, each_function, private_buffers

_LONGEST_CHAIN = 48
_MOST_REPEATED_COST = 6  # that several consumers may spend on computing an element again
_LOOP_COST = 100
_BRANCH_COST = 7  # a branch that is repeated leaves accumulations in the adjoint that do not vectorize

Site = tuple[object, tuple[object, ...]]  # a place in the fused program, and the indices that are wanted there


@dataclass
class _Decision:
    sites: set[Site]
    horizon: int  # the last position at which an element is computed
    repeated: bool  # one site may compute an element many times
    depth: int


def _indices(build: Operation, index: Value) -> list[Value] | None:
    """Which element of the build lies at a flat index."""
    extents = [extent for extent in build.operands if extent is not ONE]
    found = None
    if index.operation is not None and index.operation.name is Op.OFFSET:
        operands = index.operation.operands
        pairs = [pair for pair in zip(operands, operands[len(operands) // 2 :], strict=False) if pair[1] is not ONE]
        if [extent for _, extent in pairs] == extents:
            found = [each for each, _ in pairs]
    if found is None and len(extents) <= 1:
        found = [index]
    if found is None:
        region = build.regions[0]
        used = {value for operation in region.walk() for value in operation.operands}
        used.update(value for each in region.walk() for inner in each.regions for value in inner.outputs)
        return [ZERO] * len(build.operands) if used.union(region.outputs).isdisjoint(region.parameters) else None
    remaining = iter(found)
    return [ZERO if extent is ONE else next(remaining) for extent in build.operands]


def _counters_behind(index: Value, outer: Region) -> set[Value]:
    """The counters of loops within `outer` that the index is computed from."""
    counters, pending, seen = set(), [index], {index}
    while pending and len(seen) < 64:
        value = pending.pop()
        if value.region is None or value.region.depth <= outer.depth:
            continue
        if value.operation is None:
            counters.add(value)
        else:
            pending += [operand for operand in value.operation.operands if operand not in seen]
            seen.update(value.operation.operands)
    return counters


def _folds_indices(build: Operation) -> bool:
    """Whether it clamps or wraps them, as padding does. That would cut each loop that reads it into pieces."""
    folds = (each for each in build.regions[0].walk() if each.name in (Op.MINIMUM, Op.MAXIMUM, Op.MODULO))
    return any(each.result.type is INT for each in folds)


class _Fusion(Lowering):
    def __init__(self, body: Region, effects: Effects) -> None:
        super().__init__()
        self.effects = effects
        self.layout = Layout(body)
        self.fused: dict[Operation, _Decision] = {}
        self.indices: dict[Operation, list[Value]] = {}
        self.writes: dict[AliasClass | None, list[int]] = defaultdict(list)
        for operation, position in self.layout.position.items():
            if operation.name is not Op.LOAD and not operation.regions:
                summary = effects.summary(operation)
                for buffers in [None] if summary.opaque else summary.writes:
                    self.writes[buffers].append(position)
        self.loads = {
            pointer.operation: uses
            for pointer, uses in private_buffers(body, (Op.BUILD,)).items()
            if pointer.operation and all(use.name is Op.LOAD for use in uses)
        }
        self.costs: dict[Operation, int] = {}
        for build in self.loads:
            self.costs[build] = self._cost(build)
        # Consumers come first, because where a producer would end up depends on whether they are fused.
        for build in reversed(self.loads):
            if (decision := self._decide(build)) is not None:
                self.fused[build] = decision

    def _cost(self, build: Operation) -> int:
        """Of one element, with the producers that only this build uses."""
        cost, sources = 0, set()
        for operation in build.regions[0].walk():
            if operation.name is Op.LOAD:
                sources.add(operation.operands[0])
            elif operation.name is Op.LOOP:
                cost += _LOOP_COST
            elif operation.name is Op.IF:
                cost += _BRANCH_COST
            elif operation.name in PRIMITIVES and operation.result.type.is_float:
                cost += PRIMITIVES[operation.name].cost
        position, end = self.layout.position, self.layout.end[build]
        for source in sources:
            producer = source.operation
            private = producer in self.costs and position[self.loads[producer][-1]] <= end
            cost += max(self.costs[producer], 1) if producer and private else 1
        return cost

    def _decide(self, build: Operation) -> _Decision | None:
        summary = self.effects.summary(build)
        if summary.ordered:
            return None
        start = self.layout.end[build]
        decision = _Decision(set(), start, False, 1)
        for load in self.loads[build]:
            if not self._add_load(build, load, decision):
                return None
        cost = self.costs[build]
        if decision.depth > _LONGEST_CHAIN or (decision.repeated and (cost > 1 or _folds_indices(build))):
            return None
        if cost > 1 and cost * (len(decision.sites) - 1) > _MOST_REPEATED_COST:
            return None
        for buffers in (None, *summary.reads):
            positions = self.writes[buffers]
            if bisect_right(positions, start) != bisect_right(positions, decision.horizon):
                return None
        return decision

    def _add_load(self, build: Operation, load: Operation, decision: _Decision) -> bool:
        indices = _indices(build, load.operands[1])
        if indices is None:
            return False
        self.indices[load] = indices
        layout = self.layout
        home = layout.region[build]
        behind = [_counters_behind(index, home) for index in indices]
        varying = set().union(*behind)
        decision.repeated |= any(len(counters) > 1 for counters in behind)
        decision.horizon = max(decision.horizon, layout.position[load])
        consumer = None
        for holder in layout.around(load, home):
            if holder.name in BOUNDARIES:
                return False
            if holder.name is Op.IF:
                continue
            rank = len(holder.operands) if holder.name is Op.BUILD else 1
            counters = holder.regions[0].parameters[:rank]
            decision.repeated |= any(counter.high > 0 and counter not in varying for counter in counters)
            decision.horizon = max(decision.horizon, layout.end[holder])
            if (outer := self.fused.get(holder)) is not None:
                consumer = consumer or holder
                decision.horizon = max(decision.horizon, outer.horizon)
                decision.repeated |= outer.repeated
                decision.depth = max(decision.depth, outer.depth + 1)
        decision.sites |= self._sites(load, indices, consumer)
        return len(decision.sites) <= 64

    def _sites(self, load: Operation, indices: list[Value], consumer: Operation | None) -> set[Site]:
        region = self.layout.region[load]
        if consumer is None:
            return {(region, tuple(indices))}
        body = consumer.regions[0]
        sites: set[Site] = set()
        for place, wanted in self.fused[consumer].sites:
            given = dict(zip(body.parameters, wanted, strict=True))
            named = tuple(given.get(each) or ((each, wanted) if body.contains(each) else each) for each in indices)
            sites.add((place if region is body else (place, region), named))
        return sites

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.fused:
            # A build inside another is met once for each copy of that one, and the copies must not share elements.
            return (Value(POINTER, None),)
        build = operation.operands[0].operation if operation.name is Op.LOAD else None
        if build is None or build not in self.fused:
            return super().rewrite(operation)
        indices = self.values(self.indices[operation])
        known, key = self.builder.region.known, (self.value(build.result), *indices)
        if key not in known:
            self.bind(build.regions[0].parameters, indices)
            known[key] = self.inline(build.regions[0])[0]
        return (known[key],)


@each_function
def fuse_builds(body: Region, effects: Analysis) -> Pass | None:
    has_builds = any(operation.name in (Op.BUILD, Op.OFFSET) for operation in body.skeleton())
    return _Fusion(body, effects()) if has_builds else None
