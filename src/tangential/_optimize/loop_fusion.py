"""Merges sibling loops of one length that touch the same buffers, when only equal iterations depend on each other.

A loop is held back while later operations pass it, until one needs it or a loop comes that it can join.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.nodes import TRUE, Op, Operation, Region, Value, uses_of
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects, Summary
from tangential._optimize.footprints import Accesses, Nest, accesses_of, iterations_stay_apart
from tangential._optimize.rewriting import INDEPENDENT, Pass, each_function, is_counted

_MOST_WAITING = 32
_MOST_MEMBERS = 16
_MOST_OPERATIONS = 2000


class _Group:
    """Loops that become one."""

    def __init__(self, loop: Operation, effects: Effects, renamed: dict[Value, Value]) -> None:
        self.loops = [loop]
        self.effects, self.renamed = effects, renamed
        self.limit = Nest([loop], renamed).limits[0]
        self.summary = Summary()
        self.summary.include(effects.summary(loop))
        self.results = set(loop.results)
        names = [operation.name for operation in loop.regions[0].walk()]
        self.size, self.is_innermost = len(names), Op.LOOP not in names
        self._accesses: Accesses | None = None
        self._examined = False
        self.steps: list[Operation | _Group] = []
        self.trailing: list[Operation] = []  # arithmetic on its results, which waits with it

    def accesses(self) -> Accesses | None:
        """None if the iterations are not known to be independent. Found only when needed, as it is slow."""
        if not self._examined:
            self._examined = True
            (loop,) = self.loops
            found = accesses_of(loop, self.effects.aliases, self.renamed)
            if found is not None and (loop.attributes.independent or iterations_stay_apart(found, found)):
                self._accesses = found
        return self._accesses

    def vectorizes(self) -> bool:
        """Whether it carries only sums, and accumulates only at regular places."""
        for loop in self.loops:
            body = loop.regions[0]
            for parameter, output in zip(body.parameters[1:], body.outputs[1:], strict=True):
                if not (
                    output.operation and output.operation.name is Op.SUM and parameter in output.operation.operands
                ):
                    return False
        writes = [each for found in (self.accesses() or {}).values() for each in found if each.name is not Op.LOAD]
        return all(access.footprint is not None for access in writes)

    def can_precede(self, later: _Group) -> bool:
        if self.limit != later.limit or self.size + later.size > _MOST_OPERATIONS:
            return False
        if len(self.loops) + len(later.loops) > _MOST_MEMBERS:
            return False
        shares_reads = self.is_innermost == later.is_innermost and self.summary.reads & later.summary.reads
        if not (shares_reads or self.summary.conflicts_with(later.summary)):
            return False
        these, those = self.accesses(), later.accesses()
        if these is None or those is None:
            return False
        if self.is_innermost and later.is_innermost and self.vectorizes() != later.vectorizes():
            return False
        return iterations_stay_apart(these, those)

    def absorb(self, earlier: _Group) -> None:
        merged: Accesses = defaultdict(set)
        for group in (earlier, self):
            for buffers, found in (group.accesses() or {}).items():
                merged[buffers] |= found
        self._accesses = merged
        self.loops = earlier.loops + self.loops
        self.summary.include(earlier.summary)
        self.results |= earlier.results
        self.trailing += earlier.trailing
        self.size += earlier.size
        self.is_innermost &= earlier.is_innermost


class _Fusion(Pass):
    def __init__(self, body: Region, effects: Effects) -> None:
        super().__init__()
        self.effects = effects
        self.renamed: dict[Value, Value] = {}
        self.plans: dict[Region, Sequence[Operation | _Group]] = {}
        self.changed = False
        self._plan_region(body)

    def _plan_region(self, region: Region) -> None:
        self.plans[region] = self._plan(region.operations)

    def _plan(self, operations: Sequence[Operation]) -> list[Operation | _Group]:
        steps: list[Operation | _Group] = list(operations)
        if sum(map(is_counted, operations)) > 1:
            steps = self._schedule(operations)
        for step in steps:
            if isinstance(step, Operation):
                for region in step.regions:
                    self._plan_region(region)
                continue
            self.changed = True
            first, *others = [loop.regions[0].parameters[0] for loop in step.loops]
            self.renamed.update(dict.fromkeys(others, first))
            step.steps = self._plan([each for loop in step.loops for each in loop.regions[0].operations])
        return steps

    def _schedule(self, operations: Sequence[Operation]) -> list[Operation | _Group]:
        steps: list[Operation | _Group] = []
        waiting: list[_Group] = []  # none of these depends on another

        def release(group: _Group) -> None:
            waiting.remove(group)
            steps.append(group if len(group.loops) > 1 else group.loops[0])
            steps.extend(group.trailing)

        for operation in operations:
            used = set(uses_of(operation)) if waiting else set()
            needed = [group for group in waiting if not used.isdisjoint(group.results)]
            if operation.name in PRIMITIVES and len(needed) == 1:
                needed[0].trailing.append(operation)
                needed[0].results.add(operation.result)
                continue
            for group in needed:
                release(group)
            if operation.name in PRIMITIVES:
                steps.append(operation)
                continue
            summary = self.effects.summary(operation)
            joined = None
            if is_counted(operation) and not summary.ordered:
                joined = _Group(operation, self.effects, self.renamed)
            for group in list(waiting):
                visible = summary.ordered and not group.summary.writes.isdisjoint(self.effects.outlives_failure)
                if joined and group.can_precede(joined):
                    waiting.remove(group)
                    joined.absorb(group)
                elif visible or group.summary.conflicts_with(summary):
                    release(group)
            if joined is None:
                steps.append(operation)
                continue
            waiting.append(joined)
            if len(waiting) > _MOST_WAITING:
                release(waiting[0])
        while waiting:
            release(waiting[0])
        return steps

    def inline(self, region: Region) -> list[Value]:
        self._emit(self.plans[region])
        return self.values(region.outputs)

    def _emit(self, steps: Sequence[Operation | _Group]) -> None:
        builder = self.builder
        for step in steps:
            if isinstance(step, Operation):
                self.inline_operations((step,))
                continue
            limit = self.value(step.loops[0].operands[0])
            bodies = [loop.regions[0] for loop in step.loops]
            with builder.inside(builder.open_loop(limit)) as body:
                for old in bodies:
                    self.mapping[old.parameters[0]] = body.parameters[0]
                    self.add_parameters(old.parameters[1:], body)
                self._emit(step.steps)
                body.outputs = [TRUE, *self.values(value for old in bodies for value in old.outputs[1:])]
            initial = self.values(value for loop in step.loops for value in loop.operands[1:])
            builder.location = step.loops[0].location
            trips, *final = builder.close_loop(limit, initial, body, INDEPENDENT)
            self.bind([value for loop in step.loops for value in loop.results[1:]], final)
            self.mapping.update((loop.results[0], trips) for loop in step.loops)


@each_function
def fuse_loops(body: Region, effects: Analysis) -> Pass | None:
    fusion = _Fusion(body, effects()) if sum(map(is_counted, body.skeleton())) > 1 else None
    return fusion if fusion and fusion.changed else None
