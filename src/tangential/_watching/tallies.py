"""Makes a program count how often it comes to its watchpoints, and return those findings after its own outputs.

A call that finds something is examined by running the function again nearby, with no effects. Such a *rehearsal* is
compiled apart. It counts for each line, its loops cannot run for ever, and it may be told to overrule its choices.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from tangential._autodiff.buffers import capacity
from tangential._autodiff.scope import lift_functions
from tangential._diagnostics import Location
from tangential._findings import Column, Rehearsal
from tangential._ir.nodes import (
    BOOL,
    FLOAT64,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Attributes,
    Failure,
    Op,
    Operation,
    Program,
    Region,
    Type,
    Value,
    constant,
    is_counted,
)
from tangential._ir.primitive import Term
from tangential._ir.rewriter import Rewriter
from tangential._watching.boundaries import (
    is_clamped,
    is_degenerate,
    is_floored,
    is_on_boundary,
    is_singular,
    rounds_to_a_landmark,
    size,
    standing_to_tolerance,
)
from tangential._watching.finding import find_watchpoints
from tangential._watching.watchpoints import COMPARISONS, LOOSEST_TOLERANCE, POLES, ROOTS, Kind, Watchpoint, place_of

_CROWDING = 20.0  # how much nearer than by chance a search comes to its boundary, from both sides
_SENTINEL = 1e15  # as a running best starts from, and no real margin
_SLOW = Failure(TimeoutError, "this loop is slow to converge at a point nearby")
_ENDLESS = Failure(RuntimeError, "this loop does not end at a point nearby")


_TOTALLED = [column for column in Column if column < Column.HOLDS]


class Controls(NamedTuple):
    """The parameters that a rehearsal has after all others."""

    most_turns: Value
    least_turns: Value  # before which a loop's tolerance counts as not met
    is_aside: Value  # away from the call's point, where what is still singular is so everywhere
    plan: Value  # the length in use, and then an int for each choice
    room: Value  # for choices to be noted
    pinned: Value  # how many choices are taken from the plan


def watch(
    program: Program, rehearsal: Rehearsal | None, trusted: Container[Location | None], is_quick: bool
) -> list[Location | None] | None:
    """Returns the place of each row of the table, or None if there is nothing to watch and the program is as it was.

    The first derivative of the code at the `trusted` locations is known to be right. If the program `is_quick`, a
    hidden pole gives NaN, and so need not be counted.
    """
    found = find_watchpoints(program).items()
    watchpoints = {o: point for o, point in found if point.order > 1 or o.location not in trusted}
    watchpoints = {o: point for o, point in watchpoints.items() if not (is_quick and point.kind is Kind.INFINITE)}
    if not watchpoints and rehearsal is None:
        return None
    tallier = _Tallier(watchpoints, rehearsal)
    functions, body = program.functions(), program.entry.body
    controls = [body.add_parameter(type_) for type_ in (INT, INT, BOOL, POINTER, INT, INT) if rehearsal]
    with tallier.builder.inside(Region(Op.FUNCTION)) as new:
        tallier.add_parameters(body.parameters, new)
        tallier.begin(Controls(*tallier.values(controls)) if controls else None)
        new.outputs = tallier.inline(body)
        if not any(operation.name is Op.SUSPEND for operation in body.operations):
            new.outputs += tallier.findings()
    program.entry.body = new
    for function in functions[1:]:
        tallier.run(function)
    lift_functions(program)
    return tallier.locations


def _may_search(operation: Operation, point: Watchpoint) -> bool:
    """A magnitude passes a tolerance only once, as it dies away."""
    literal = point.threshold and point.threshold.constant
    tests_tolerance = point.is_magnitude and (point.kind is Kind.EXIT or 0 < (literal or 0) <= LOOSEST_TOLERANCE)
    return point.paces or (point.feeds_back and operation.name in (Op.LESS, Op.LESS_EQUAL) and not tests_tolerance)


class _Tallier(Rewriter):
    def __init__(self, watchpoints: dict[Operation, Watchpoint], rehearsal: Rehearsal | None) -> None:
        super().__init__()
        self.watchpoints, self.rehearsal = watchpoints, rehearsal
        self.searches = {o: point for o, point in watchpoints.items() if _may_search(o, point)}
        self.swept: dict[Operation | None, list[Operation]] = defaultdict(list)
        for operation, point in self.searches.items():
            self.swept[point.sweep].append(operation)
        self.converging = {point.loop for point in watchpoints.values() if point.is_magnitude}
        self.sums: dict[Operation, Value] = {}  # of the margins below and above, in one sweep
        places = {operation: place_of(operation) for operation in watchpoints}
        rows = {place: row for row, place in enumerate(dict.fromkeys(places.values()))}
        self.rows = {operation: rows[place] for operation, place in places.items()}
        self.locations = list({place: operation.location for operation, place in places.items()}.values()) or [None]

    def begin(self, controls: Controls | None) -> None:
        self.controls = controls
        self.table = self.builder.allocate(constant(len(self.locations) * len(Column), INT), FLOAT64, zeroed=True)

    # The table.

    def _cell(self, row: int, column: Column) -> Value:
        return constant(row * len(Column) + column, INT)

    def _add(self, operation: Operation, column: Column, amount: Term) -> None:
        row, number = self.rows[operation], Term(self.builder, self.builder.convert(amount.value, FLOAT64))
        if not self.rehearsal and column < Column.SEARCHES:
            row, column, number = 0, _total_of(column), number * _weight(row, column)
        self.builder.accumulate(self.table, self._cell(row, column), number.value)

    def _read(self, row: int, column: Column) -> Term:
        return Term(self.builder, self.builder.load(self.table, self._cell(row, column), FLOAT64))

    def findings(self) -> list[Value]:
        builder, zero = self.builder, Term(self.builder, constant(0, FLOAT64))
        searches = zero
        for row, paces in {self.rows[o]: point.paces for o, point in self.searches.items()}.items():
            count = self._read(row, Column.COUNT)
            above, below = self._read(row, Column.NEAR_ABOVE), self._read(row, Column.NEAR_BELOW)
            # Margins that are spread evenly give half the logarithm of their count. One side may be near by luck.
            nearness = (above * below).apply("sqrt").apply("minimum", above.apply("minimum", below) * 4.0)
            crowding = nearness * self._read(row, Column.MARGINS) / (count * count * count.apply("log1p") * 0.5)
            found = crowding.where(zero.like(0.0 if paces else _CROWDING).apply("less", crowding), 0.0)
            searches += found
            if self.rehearsal:
                builder.store(self.table, self._cell(row, Column.SEARCHES), found.value)
        totals = dict.fromkeys(map(_total_of, _TOTALLED), zero)
        for row, column in itertools.product(range(len(self.locations) if self.rehearsal else 1), _TOTALLED):
            totals[_total_of(column)] += self._read(row, column) * _weight(row, column)
        hits, exits, effort, repeated, poles, turns = totals.values()
        doubt, longest = hits + exits + searches + repeated, turns.apply("sqrt").apply("sqrt")
        totals_found = doubt, hits, exits, effort, searches, repeated, poles, longest
        return [term.value for term in totals_found] + [self.table] * bool(self.rehearsal)

    # Operations.

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation.name is Op.SUSPEND:
            return builder.emit(Op.SUSPEND, self.values(operation.operands) + self.findings()).results
        if operation.name is Op.LOOP:
            return self._loop(operation)
        if (point := self.watchpoints.get(operation)) is None:
            return self.copy(operation)
        if point.kind in (Kind.VERDICT, Kind.UNREPEATABLE):
            return self._foreign(operation, point)
        operands = list(map(self._known, operation.operands))
        if point.kind is Kind.REPEATED:
            self._add(operation, Column.REPEATED, is_degenerate(operands[0]))
            return self.values(operation.operands)
        if point.kind is Kind.SINGULAR:
            return [self._singular(operation, point, is_singular(operation.name, point.order, *operands))]
        result = Term(builder, self.copy(operation)[0])
        if point.kind is Kind.INFINITE:
            self._tally_guard(operation, point, operands[operation.name is Op.DIVIDE].apply("equal", 0.0))
            return [result.value]
        if point.threshold and point.kind is Kind.MAGNIFIER:
            product, factor = self._detached(result.value), self._known(point.threshold)
            self._tally_guard(operation, point, rounds_to_a_landmark(product, factor, operation.name is Op.DIVIDE))
            return [result.value]
        if point.kind is Kind.CEILING:
            whole = operands[0].apply("floor") if point.has_floor else 0.0
            self._tally_guard(operation, point, operands[0].apply("equal", whole))
            return [result.value]
        value, other = operands[::-1] if operation.operands[0] is point.threshold else operands
        if point.origin:
            value, other = (x - self._known(point.origin) for x in (value, other))
        if point.unit:
            value, other = (x * self._known(point.unit) for x in (value, other))
        if point.base:
            value, other = (x.like(point.base).apply("power", x) for x in (value, other))
        if point.kind is Kind.EXIT:
            result = self._exit(operation, point, result, value, other)
        else:
            hit = is_floored(value, other) if point.kind is Kind.FLOOR else is_on_boundary(point, value, other)
            compares = point.kind is Kind.CHOICE and operation.name in COMPARISONS
            # LLVM turns a choice into a branch, which runs ahead of its test, only if nothing else uses that test.
            again = (operands[0] - operands[1]).apply(operation.name, 0.0) if compares else None
            self._tally_hit(operation, point, hit, again)
            if self.rehearsal and (compares or point.kind is Kind.FLOOR):
                self._add(operation, Column.HOLDS, result if compares else hit)
        if operation in self.searches:
            self._measure_margin(operation, point, value, other)
        if self.rehearsal is Rehearsal.PINNED and (operation in self.searches or point.kind is Kind.EXIT):
            return [self._by_plan(operation, result.value)]
        return [result.value]

    def _known(self, old: Value) -> Term:
        return self._detached(self.value(old))

    def _detached(self, value: Value) -> Term:
        return Term(self.builder, self.builder.scalar("detach", value))

    def _tally_guard(self, operation: Operation, point: Watchpoint, hit: Term) -> None:
        self._tally_hit(operation, point, hit)
        if self.rehearsal:
            self._add(operation, Column.HOLDS, hit)

    def _foreign(self, operation: Operation, point: Watchpoint) -> Sequence[Value]:
        """A verdict is always in doubt, since only a point nearby can show that it changes."""
        builder = self.builder

        def count(number: Term) -> tuple[()]:
            for column in (Column.HITS, Column.UNREPEATABLE)[: 1 + bool(self.rehearsal)]:
                self._add(operation, column, number.apply("equal", 0.0))
            return ()

        def count_in(pointer: Value, element: Type) -> None:
            length = capacity(builder, pointer, element)
            builder.repeat(length, (), lambda at, _: count(self._detached(builder.load(pointer, at, element))))

        elements = dict(zip(operation.operands, operation.attributes.elements))
        for operand in point.tested:
            if operand.type.is_float:
                count(self._known(operand))
            elif (element := elements.get(operand)) and element.is_float:
                count_in(self.value(operand), element)
        results = self.copy(operation)
        for outcome in (Term(builder, each) for each in results if each.type is BOOL and point.kind is Kind.VERDICT):
            self._tally_hit(operation, point, Term(builder, TRUE), outcome)
            if self.rehearsal:
                self._add(operation, Column.HOLDS, outcome)
        return results

    def _tally_hit(self, operation: Operation, point: Watchpoint, hit: Term, outcome: Term | None = None) -> None:
        def tally(counts: Term) -> tuple[()]:
            self._add(operation, Column.HITS, counts)
            if operation.name in POLES:
                self._add(operation, Column.POLES, counts)
            if outcome is not None:
                self._add(operation, Column.HITS_THAT_HOLD, counts.apply("and", outcome))
            return ()

        if point.sweep:  # a branch would cost it its vector lanes
            tally(hit)
        else:
            self.builder.branch(hit.value, lambda: tally(hit.like(True)))

    def _singular(self, operation: Operation, point: Watchpoint, hit: Term) -> Value:
        """An operand that never leaves a pole has no tangent, but in reverse its terms would cancel as inf - inf."""
        builder, operands = self.builder, self.values(operation.operands)
        clamped = operation.name in ROOTS and point.order == 1 and is_clamped(operation.operands[0], self._known)
        self._tally_hit(operation, point, hit.apply("and", clamped.apply("xor", True)) if clamped else hit)
        if operation.name in POLES and self.controls and self.rehearsal is Rehearsal.DERIVATIVES:
            is_stuck = builder.scalar("and", hit.value, self.controls.is_aside)
            operands = [builder.select(is_stuck, builder.scalar("detach", x), x) for x in operands]
        return builder.scalar(operation.name, *operands)

    def _loop(self, loop: Operation) -> Sequence[Value]:
        builder, body = self.builder, loop.regions[0]
        if self.rehearsal is Rehearsal.PINNED:
            loop.attributes = loop.attributes._replace(independent=False)
        if self.controls and not is_counted(loop):
            with builder.inside(body):
                within = builder.emit(Op.LESS, [body.parameters[0], self.controls.most_turns], [BOOL])
                builder.emit(
                    Op.CHECK, within.results, (), Attributes(failure=_SLOW if loop in self.converging else _ENDLESS)
                )
        self.sums |= {each: builder.allocate(constant(2, INT), FLOAT64, zeroed=True) for each in self.swept[loop]}
        results = self.copy(loop)
        for search in self.swept[loop]:
            below, above = (Term(builder, builder.load(self.sums[search], side, FLOAT64)) for side in (ZERO, ONE))
            self._tally_margin(search, below + above, *(x.like(0.0).apply("less", x) for x in (below, above)))
        if not is_counted(loop):
            turns = Term(builder, builder.convert(results[0], FLOAT64))
            builder.accumulate(self.table, self._cell(0, Column.TURNS), ((turns * turns) * (turns * turns)).value)
        return results

    def _exit(self, operation: Operation, point: Watchpoint, outcome: Term, value: Term, other: Term) -> Term:
        standing = standing_to_tolerance(point, value, other)
        self._add(operation, Column.EXITS, standing.is_near)
        self._add(operation, Column.EFFORT, standing.effort)
        if self.rehearsal is not Rehearsal.DERIVATIVES:
            return outcome
        assert self.controls and point.loop
        is_early = self.builder.scalar(
            "less", self.value(point.loop.regions[0].parameters[0]), self.controls.least_turns
        )
        return outcome.apply("xor", standing.is_within.apply("and", Term(self.builder, is_early)))

    def _measure_margin(self, operation: Operation, point: Watchpoint, value: Term, other: Term) -> None:
        """A search over an array closes in on all its elements, so their margins are added up first."""
        margin, is_below = size(value - other), (value - other).apply("less", 0.0)
        margin = margin.where(margin.apply("less", _SENTINEL), 0.0)
        if point.kind is Kind.EXIT and point.threshold and not point.paces:  # to be within a tolerance is no side
            is_within = size(value).apply("less_equal", size(other).apply("minimum", LOOSEST_TOLERANCE))
            margin = margin.like(0.0).where(is_within, margin)
        elif point.is_magnitude and not point.paces:
            margin = margin.like(0.0).where(is_floored(margin.like(0.0), other), margin)
        if point.sweep is None:
            self._tally_margin(operation, margin, is_below, is_below.apply("xor", True))
            return
        for side, amount in enumerate((margin.where(is_below, 0.0), margin.like(0.0).where(is_below, margin))):
            self.builder.accumulate(
                self.sums[operation], constant(side, INT), self.builder.convert(amount.value, FLOAT64)
            )

    def _tally_margin(self, operation: Operation, margin: Term, is_below: Term, is_above: Term) -> None:
        nearness = (1.0 / margin).where(margin.like(0.0).apply("less", margin), 0.0)
        self._add(operation, Column.COUNT, margin.like(1.0))
        self._add(operation, Column.MARGINS, margin)
        self._add(operation, Column.NEAR_BELOW, nearness.where(is_below, 0.0))
        self._add(operation, Column.NEAR_ABOVE, nearness.where(is_above, 0.0))

    def _by_plan(self, operation: Operation, natural: Value) -> Value:
        """An entry is twice the row, plus the outcome. Where a run has left the plan, its choices are its own."""
        assert self.controls
        builder, plan, first = self.builder, self.controls.plan, constant(2 * self.rows[operation], INT)
        position = builder.load(plan, ZERO, INT).bounded(0, 2**48)
        place = builder.add(position, ONE)
        builder.store(plan, ZERO, place)
        entry = builder.add(first, builder.convert(natural, INT))

        def note() -> tuple[()]:
            builder.store(plan, place, entry)
            return ()

        builder.branch(builder.scalar("less", position, self.controls.room), note)
        is_pinned = builder.scalar("less", position, self.controls.pinned)
        (planned,) = builder.branch(is_pinned, lambda: [builder.load(plan, place, INT)], lambda: [entry])
        is_reversed = builder.scalar("equal", builder.scalar("xor", planned, entry), ONE)
        return builder.scalar("xor", natural, is_reversed)


def _weight(row: int, column: Column) -> float:
    """In a total. The hits have to change when a call leaves one guard for another, or crosses a boundary."""
    if _total_of(column) is not Column.HITS:
        return 1.0
    return (1 + row * 0.6180339887498949 % 1) * (1.0 if column is Column.HITS else 0.5**0.5)


def _total_of(column: Column) -> Column:
    return Column.HITS if column is Column.HITS_THAT_HOLD else column
