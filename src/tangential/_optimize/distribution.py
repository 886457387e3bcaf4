"""Takes `exp`, `log` and their like out of a scalar recurrence, into loops of their own that vectorize.

What does not depend on the recurrence goes before it, and what only adds to totals goes after it. The three loops
take turns over strips of the iterations, and pass values through buffers of a strip's length.

The totals of a loop that holds such a function may be added in any order, since they are not exact in any case. So
may those of the library, which stands for NumPy's compiled loops.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from tangential._ir.nodes import POINTER, ZERO, Op, Operation, Region, Value, uses_of
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.footprints import accesses_of, iterations_stay_apart
from tangential._optimize.rewriting import ACCESSES, Pass, can_wait, each_function, is_counted, is_innermost
from tangential._optimize.staging import STRIP, Stage, write_strip
from tangential._optimize.totals import total_chains

_FEWEST_TRIPS = 32
_MOST_PASSED = 8
_DISTRIBUTABLE = frozenset({*PRIMITIVES, *ACCESSES, Op.IF, Op.RESERVE})


def _is_costly(operation: Operation) -> bool:
    return operation.name in PRIMITIVES and PRIMITIVES[operation.name].vectorizes


def _sources(body: Region, values: Iterable[Value], given: set[Value]) -> set[Operation]:
    """The operations of the body that these values are computed by, as far back as those that are given."""
    needed, found = set(values) - given, set()
    for operation in reversed(body.operations):
        if not needed.isdisjoint(operation.results):
            found.add(operation)
            needed.update(value for value in uses_of(operation) if value not in given)
    return found


class _Stages:
    """`early` are the results that the first loop passes on, and `late` the values that the last one is passed."""

    def __init__(self, loop: Operation, effects: Effects, chains: dict[int, list[Operation]]) -> None:
        body, written = loop.regions[0], effects.summary(loop).writes
        self.totals = list(chains)
        self.others = [position for position in range(1, len(body.parameters)) if position not in chains]
        free, movable = {body.parameters[0]}, set()
        for operation in body.operations:
            stable = operation.name is Op.LOAD and effects.of(operation.operands[0]) not in written
            if operation.name in PRIMITIVES or (stable and operation.result.type is not POINTER):
                movable.add(operation)
                if all(each in free or not body.contains(each) for each in operation.operands):
                    free.add(operation.result)
        fixed = [operation for operation in body.operations if operation not in movable]
        roots = [body.outputs[position] for position in self.others] + [v for each in fixed for v in uses_of(each)]
        serial = _sources(body, roots, set()).union(fixed)
        self.early = [each.result for each in body.operations if each in serial and _is_costly(each)]
        self.early = [value for value in self.early if value in free]
        self.first = _sources(body, self.early, set())
        bound = {value for each in serial for value in each.results if value not in free}
        bound.update(self.early, (body.parameters[position] for position in self.others))
        self.last = _sources(body, [body.outputs[position] for position in self.totals], bound)
        if not any(map(_is_costly, self.last)):
            self.last, self.totals, self.others = set(), [], list(range(1, len(body.parameters)))
            roots += body.outputs
        used = [value for each in body.operations if each in self.last for value in each.operands if value in bound]
        self.late = [value for value in dict.fromkeys(used) if value not in self.early]
        self.middle = _sources(body, roots + self.late, set(self.early)).union(fixed)

    def pay(self) -> bool:
        passed = self.early + self.late
        return bool(self.first or self.last) and len(passed) <= _MOST_PASSED and POINTER not in [v.type for v in passed]


class _Distribution(Pass):
    def __init__(self, stages: dict[Operation, _Stages]) -> None:
        super().__init__()
        self.stages = stages

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.stages:
            return self.copy(operation)
        builder, old, stages = self.builder, operation.regions[0], self.stages[operation]
        limit, *initial = self.values(operation.operands)
        trips = builder.scalar("maximum", limit, ZERO)
        members = stages.first, stages.middle, stages.last
        first, middle, last = ([each for each in old.operations if each in chosen] for chosen in members)
        steps = [
            Stage(first, stored=stages.early),
            Stage(middle, stages.others, stages.early, stages.late, independent=False),
            Stage(last, stages.totals, stages.early + stages.late),
        ]
        return [trips, *self.in_strips(trips, STRIP, initial, partial(write_strip, self, old, steps))]


def _is_library(operation: Operation) -> bool:
    return operation.location is not None and operation.location.function == "<library>"


def _free_order(additions: list[Operation], body: Region) -> None:
    for operation in additions:
        if operation.name is Op.SUBTRACT:
            negation = Operation(Op.NEGATE, operation.operands[1:], location=operation.location)
            negation.results = [Value(operation.result.type, body, negation)]
            body.operations.insert(body.operations.index(operation), negation)
            operation.operands[1] = negation.result
        operation.name = Op.SUM


def _is_recurrence(loop: Operation, effects: Effects, totals: int) -> bool:
    if totals < len(loop.operands) - 1:
        return True
    found = None if loop.attributes.independent else accesses_of(loop, effects.aliases, {}, with_checks=True)
    return found is not None and not iterations_stay_apart(found, found)


@each_function
def distribute_loops(body: Region, effects: Analysis) -> Pass | None:
    planned = {}
    for loop in list(filter(is_counted, body.skeleton())):
        inner = loop.regions[0]
        if loop.operands[0].high < _FEWEST_TRIPS or not is_innermost(loop):
            continue
        chains, costly = total_chains(inner), any(map(_is_costly, inner.walk()))
        _free_order([each for chain in chains.values() for each in chain if costly or _is_library(each)], inner)
        if not costly:
            continue
        if not all(each.name in _DISTRIBUTABLE or can_wait(each) for each in inner.walk()):
            continue
        if _is_recurrence(loop, effects(), len(chains)) and (stages := _Stages(loop, effects(), chains)).pay():
            planned[loop] = stages
    return _Distribution(planned) if planned else None
