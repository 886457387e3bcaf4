"""Fills a table along its diagonals, where each cell waits for its neighbours above and to the left.

    for i in range(n):                  for each strip of rows:
        for j in range(m):                  for step in range(m + skew * (rows - 1)):
            cell(i, j)                          for row in those under way: cell(start + row, step - skew * row)

The cells of a diagonal are independent, so they vectorize, or at least overlap. Checks of indices are tried for the
whole table first, and the nest runs as it was written if one would fail. Those of `math` wait for the end of a strip.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from tangential._ir.nodes import FALSE, INT, ONE, ZERO, Op, Operation, Region, Value, constant
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import NOTHING, Polynomial
from tangential._optimize.rewriting import ACCESSES, Pass, can_wait, each_function, is_counted, vector_work
from tangential._optimize.trials import find_trial, is_plain, is_steady, run_trial

_ROWS, _FEWEST_TURNS = 32, 9
_FARTHEST = 3  # rows or columns between a cell and a neighbour
_MOST_ACCESSES = 64


class _Table:
    """`cell` has the operations of both loops. `rows` has each distance between rows, and what it has to exceed."""

    def __init__(self, outer: Operation, inner: Operation, trial: set[Operation], effects: Effects) -> None:
        self.outer, self.inner, self.effects = outer, inner, effects
        self.heading = outer.regions[0].operations[:-1]
        self.cell = [*self.heading, *inner.regions[0].operations]
        self.everything = [each for each in outer.regions[0].walk() if each is not inner]
        self.waiting = [each for each in inner.regions[0].walk() if can_wait(each)]
        self.skew, self.recurs = 1, False
        self.rows: dict[tuple[Polynomial, int], int] = {}  # by the strides of the rows and of the columns
        self.trial = trial

    def pays(self) -> bool:
        """A cell of ints alone hardly waits."""
        return len(self._accesses()) <= _MOST_ACCESSES and vector_work(self.everything) > 0

    def is_possible(self) -> bool:
        if not is_plain(self.everything) or not all(self._is_steady(x) or x in self.trial for x in self.heading):
            return False
        is_visible = self.waiting and self.effects.writes_outlive_failure(self.outer)
        return not is_visible and self._find_order() and self.recurs

    def _accesses(self) -> list[Operation]:
        return [each for each in self.everything if each.name in ACCESSES]

    def _is_steady(self, operation: Operation) -> bool:
        return is_steady(operation, self.outer, self.effects)

    def _find_order(self) -> bool:
        nest, groups = Nest([self.outer, self.inner]), defaultdict(list)
        for access in itertools.filterfalse(self._is_steady, self._accesses()):
            if (found := nest.strides(nest.polynomial(access.operands[1]))) is None:
                return False
            groups[self.effects.of(access.operands[0])].append((access, *found))
        for group in groups.values():
            for (one, strides, first), (other, same, second) in itertools.combinations_with_replacement(group, 2):
                if one.name is Op.LOAD and other.name is Op.LOAD:
                    continue
                are_alike = one.operands[0] is other.operands[0] and strides == same
                if not (are_alike and self._order(strides, first - second)):
                    return False
        return True

    def _order(self, strides: list[Polynomial], gap: Polynomial) -> bool:
        """Keeps the order of two accesses that are so far apart."""
        down, across = strides[0], strides[1].shift
        if gap == NOTHING and strides.count(NOTHING) == 1 and not any(each.atoms() for each in strides):
            return True  # the cells of one row, or of one column, keep their order
        gaps = ((rows, gap - down * Polynomial.number(rows)) for rows in range(-_FARTHEST, _FARTHEST + 1))
        near = [(abs(rest.shift), rows, rest.shift) for rows, rest in gaps if not rest.atoms()]
        if down == NOTHING or strides[1].atoms() or not across or not near:
            return False
        reach, rows, elements = min(near)
        self.rows[down, abs(across)] = max(reach, self.rows.get((down, abs(across)), 0))
        if elements % across == 0:
            rows, columns = max((rows, elements // across), (-rows, -elements // across))
            self.skew = max(self.skew, -columns // rows + 1) if rows else self.skew
            self.recurs |= not rows and columns > 0
        return self.skew <= _FARTHEST + 1


class _Waves(Pass):
    """Writes one nest. For each row of a strip, `failures` has the number of the first check that failed, or 0."""

    def __init__(self, outer: Pass, table: _Table) -> None:
        super().__init__(outer.builder)
        self.mapping, self.table = dict(outer.mapping), table
        self.rows, self.columns = self.value(table.outer.operands[0]), self.value(table.inner.operands[0])
        self.counters = [loop.regions[0].parameters[0] for loop in (table.outer, table.inner)]
        self.row: Value = ZERO
        self.failures: Value = ZERO

    def is_safe(self) -> Value:
        builder, last = self.builder, self.builder.subtract(self.columns, ONE)
        tests = [builder.scalar("less", ZERO, self.columns)]
        for (down, across), reach in self.table.rows.items():
            stride = (down.magnitude() or down).emit(builder, self.mapping)
            span = builder.add(builder.multiply(last, constant(across, INT)), constant(reach, INT))
            tests.append(builder.scalar("less", span, stride))
        is_apart = reduce(lambda left, right: builder.scalar("and", left, right), tests)
        if not (trial := self.table.trial):
            return is_apart
        return builder.branch(is_apart, lambda: run_trial(self, self.table.outer, trial)[1:], lambda: [FALSE])[0]

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder, waiting = self.builder, self.table.waiting
        if operation in waiting:
            earlier, number = builder.load(self.failures, self.row, INT), constant(waiting.index(operation) + 1, INT)
            stays = builder.scalar("or", self.value(operation.operands[0]), builder.scalar("less", ZERO, earlier))
            builder.store(self.failures, self.row, builder.select(stays, earlier, number))
        return () if operation.name is Op.CHECK else self.copy(operation)

    def write(self) -> list[Value]:
        return self.in_strips(self.rows, constant(_ROWS, INT), (), self._strip)

    def _strip(self, start: Value, height: Value, _: list[Value]) -> list[Value]:
        builder, skew, most = self.builder, constant(self.table.skew, INT), constant(_ROWS, INT)
        last, self.failures = builder.subtract(height, ONE), builder.allocate(most, INT, zeroed=True)

        def diagonal(step: Value, _: list[Value]) -> list[Value]:
            finished = builder.scalar("floor_divide", builder.subtract(step, self.columns), skew)
            top = builder.scalar("maximum", builder.add(finished, ONE), ZERO)
            bottom = builder.scalar("minimum", builder.scalar("floor_divide", step, skew), last)

            def cell(lane: Value, _: list[Value]) -> list[Value]:
                self.row = builder.add(top, lane)
                column = builder.subtract(step, builder.multiply(self.row, skew))
                self.bind(self.counters, [builder.add(start, self.row), column])
                self.inline_operations(self.table.cell)
                return []

            return builder.repeat(builder.add(builder.subtract(bottom, top), ONE), (), cell, independent=True)

        builder.repeat(builder.add(self.columns, builder.multiply(last, skew)), (), diagonal)
        return builder.repeat(most, (), self._raise)

    def _raise(self, row: Value, _: list[Value]) -> list[Value]:
        builder, failure = self.builder, self.builder.load(self.failures, row, INT)
        for number, check in enumerate(self.table.waiting, 1):
            builder.location = check.location
            builder.check(builder.scalar("not_equal", failure, constant(number, INT)), check.attributes.failure)
        return []


class _Skewing(Pass):
    def __init__(self, tables: dict[Operation, _Table]) -> None:
        super().__init__()
        self.tables = tables

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.tables:
            return self.copy(operation)
        waves = _Waves(self, self.tables[operation])
        self.builder.branch(waves.is_safe(), waves.write, lambda: self.copy(operation)[1:])
        return [self.builder.scalar("maximum", waves.rows, ZERO)]


def _carries_nothing(loop: Operation) -> bool:
    return is_counted(loop) and len(loop.operands) == 1 and loop.operands[0].high >= _FEWEST_TURNS


@each_function
def run_in_waves(body: Region, effects: Analysis) -> Pass | None:
    tables = {}
    for outer in filter(_carries_nothing, body.skeleton()):
        rows = outer.regions[0]
        if not rows.operations or not _carries_nothing(inner := rows.operations[-1]):
            continue
        if inner.attributes.independent or rows.contains(inner.operands[0]):
            continue
        trial = find_trial(outer, [*rows.operations[:-1], *inner.regions[0].operations], effects())
        if trial is not None and (table := _Table(outer, inner, trial, effects())).pays() and table.is_possible():
            tables[outer] = table
    return _Skewing(tables) if tables else None
