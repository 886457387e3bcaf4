"""Takes the sums of several rows in one loop, where each row is contiguous and so cannot be a lane.

The sums keep their order, but no longer wait for one another, and they share their loads and their loop. They go to a
buffer, for a second loop over the rows that does the rest.
"""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import INT, ONE, Op, Operation, Region, Value, constant, uses_of
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import NOTHING, UNIT
from tangential._optimize.rewriting import Pass, each_function, is_counted, vector_work
from tangential._optimize.totals import total_chains

_ROWS, _STRIP = 4, 64
_FEWEST_TURNS = 8
_MOST_WORK, _MOST_OPERATIONS = 6, 24  # a heavier row keeps the processor busy by itself
_HEAVY = 10
_WITHIN_ROWS = frozenset({*PRIMITIVES, Op.LOAD, Op.CHECK})


def is_jammed(loop: Operation) -> bool:
    """Whether it is light, and has sums enough that none of them waits."""
    body = loop.regions[0]
    has_sums = _ROWS <= len(total_chains(body)) == len(body.parameters) - 1
    return has_sums and vector_work(body.operations) <= _ROWS * _MOST_WORK


def _row_of(loop: Operation, effects: Analysis) -> Operation | None:
    """Its first inner loop, if that only sums, and could run before the earlier turns have ended."""
    body = loop.regions[0]
    row = next((each for each in body.operations if each.name not in _WITHIN_ROWS), None)
    if row is None or not is_counted(row) or body.contains(row.operands[0]) or row.operands[0].high <= _FEWEST_TURNS:
        return None
    inner = row.regions[0]
    if len(inner.operations) > _MOST_OPERATIONS or not all(each.name in _WITHIN_ROWS for each in inner.operations):
        return None
    chains = total_chains(inner)
    if not 0 < len(chains) == len(inner.parameters) - 1 <= 2 or not 0 <= vector_work(inner.operations) <= _MOST_WORK:
        return None
    early = [*_before(row, body), row]
    if not set(body.parameters[1:]).isdisjoint(uses_of(*early)) or not _reads_rows(loop, inner):
        return None
    # A sum in any order is in vectors already. It gains only if heavy work follows, which then is too.
    is_ordered = any(each.name is not Op.SUM for chain in chains.values() for each in chain)
    rest = body.operations[len(early) :]
    is_heavy = vector_work(rest) > _HEAVY and not any(each.name is Op.LOOP for each in rest)
    if not (
        loop.operands[0].high >= _FEWEST_TURNS if is_ordered else loop.operands[0].low >= _FEWEST_TURNS and is_heavy
    ):
        return None
    return row if _can_run_ahead(loop, [*early, *inner.operations], effects()) else None


def _reads_rows(loop: Operation, inner: Region) -> bool:
    """Whether neighbouring turns read far apart. Otherwise they do better as lanes."""
    indices = (Nest([loop]).polynomial(each.operands[1]) for each in inner.operations if each.name is Op.LOAD)
    return any(index.split(loop.regions[0].parameters[0])[0] not in (NOTHING, UNIT, -UNIT) for index in indices)


def _before(row: Operation, body: Region) -> list[Operation]:
    return body.operations[: body.operations.index(row)]


def _can_run_ahead(loop: Operation, operations: list[Operation], effects: Effects) -> bool:
    summary = effects.summary(loop)
    if summary.opaque or any(effects.of(x.operands[0]) in summary.writes for x in operations if x.name is Op.LOAD):
        return False
    varying = {loop.regions[0].parameters[0]}
    for each in operations:
        if each.regions or not varying.isdisjoint(each.operands):
            varying.update(each.regions[0].parameters[1:] if each.regions else each.results)
    if all(varying.isdisjoint(each.operands) for each in operations if each.name is Op.CHECK):
        return True
    # A later turn may fail first, so it must not matter which does.
    ordered = [each for each in loop.regions[0].walk() if each.name in (Op.CHECK, Op.CALLBACK, Op.CALL, Op.NOTE)]
    errors = {each.attributes.failure and each.attributes.failure.exception for each in ordered}
    return len(errors) == 1 and not effects.writes_outlive_failure(loop)


class _Jamming(Pass):
    def __init__(self, rows: dict[Operation, Operation]) -> None:
        super().__init__()
        self.rows = rows

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if (row := self.rows.get(operation)) is None:
            return self.copy(operation)
        builder, body, independent = self.builder, operation.regions[0], operation.attributes.independent
        limit, *initial = self.values(operation.operands)
        before = _before(row, body)

        def strip(start: Value, length: Value, carried: list[Value]) -> list[Value]:
            buffers = [builder.allocate(constant(_STRIP, INT), each.type) for each in row.results[1:]]
            last = builder.subtract(length, ONE)

            def group(first: Value, *_: object) -> list[Value]:
                places = [builder.add(first, constant(each, INT)) for each in range(_ROWS)]
                turns = [builder.add(start, builder.scalar("minimum", place, last)) for place in places]
                for place, sums in zip(places, self._sums(body, row, turns), strict=True):
                    for buffer, total in zip(buffers, sums, strict=True):
                        builder.store(buffer, place, total)
                return []

            def rest(place: Value, carried: list[Value]) -> list[Value]:
                self.bind(body.parameters, [builder.add(start, place), *carried])
                self.inline_operations(each for each in before if each.name is not Op.CHECK)
                turns = builder.scalar("maximum", self.value(row.operands[0]), constant(0, INT))
                sums = [builder.load(buffer, place, each.type) for buffer, each in zip(buffers, row.results[1:])]
                self.bind(row.results, [turns, *sums])
                self.inline_operations(body.operations[len(before) + 1 :])
                return self.values(body.outputs[1:])

            self.in_strips(length, constant(_ROWS, INT), (), group)
            return builder.repeat(length, carried, rest, independent)

        results = self.in_strips(limit, constant(_STRIP, INT), initial, strip, independent)
        return [builder.scalar("maximum", limit, constant(0, INT)), *results]

    def _sums(self, body: Region, row: Operation, turns: list[Value]) -> list[list[Value]]:
        """The row's results in each of these turns."""
        inner, before, count = row.regions[0], _before(row, body), len(row.operands) - 1
        named = [body.parameters[0], *(result for each in before for result in each.results)]
        settings, initial = [], []
        for turn in turns:
            self.mapping[body.parameters[0]] = turn
            self.inline_operations(before)
            settings.append(self.values(named))
            initial += self.values(row.operands[1:])

        def step(counter: Value, totals: list[Value]) -> list[Value]:
            following = []
            for at, setting in enumerate(settings):
                self.bind([*named, *inner.parameters], [*setting, counter, *totals[at * count : (at + 1) * count]])
                following += self.inline(inner)[1:]
            return following

        sums = self.builder.repeat(self.value(row.operands[0]), initial, step, row.attributes.independent)
        return [sums[at : at + count] for at in range(0, len(sums), count)]


@each_function
def jam_rows(body: Region, effects: Analysis) -> Pass | None:
    rows = {loop: row for loop in filter(is_counted, body.skeleton()) if (row := _row_of(loop, effects))}
    return _Jamming(rows) if rows else None
