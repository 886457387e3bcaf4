"""Runs the turns of an outer loop side by side, where its inner loops are recurrences that cannot vectorize.

Several short sums or maxima gain too, since each would otherwise end by combining its lanes.

The turns are taken in strips. Each straight stretch of the nest becomes a loop over the lanes of a strip, and what
passes from one stretch to another has a buffer with a place for each lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial, reduce

from tangential._ir.nodes import BOOL, INT, ONE, POINTER, ZERO, Op, Operation, Region, Value, constant, uses_of
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.footprints import Nest
from tangential._optimize.jamming import is_jammed
from tangential._optimize.polynomials import NOTHING, UNIT
from tangential._optimize.rewriting import (
    ACCESSES,
    Pass,
    can_wait,
    each_function,
    has_recurrence,
    is_counted,
    is_innermost,
    private_buffers,
    vector_work,
)
from tangential._optimize.totals import follow_sum

_FEWEST_TURNS = 8
_WIDE, _NARROW = 128, 32  # lanes: with few buffers, and with many
_FEW_BUFFERS = 12
_SHORT, _FEWEST_REDUCTIONS = 64, 3
_LARGEST_BUFFER = 2**20  # elements, for all the lanes of a buffer that each turn makes
_MOST_OPERATIONS, _MOST_LOOPS = 1200, 8
_WITHIN_LANES = frozenset({*PRIMITIVES, *ACCESSES, Op.IF, Op.CHECK})


class _Survey:
    """Which values of a nest differ from lane to lane, and which of those are kept between stretches."""

    def __init__(self, loop: Operation, effects: Effects) -> None:
        self.loop, self.effects, self.body = loop, effects, loop.regions[0]
        self.written = effects.summary(loop).writes
        self.own = private_buffers(self.body)
        self.varying, self.recomputed = {self.body.parameters[0]}, {self.body.parameters[0]}
        self.kept: dict[Value, None] = {}
        self.inner: list[Operation] = []
        self.is_possible = self._visit(self.body)

    def varies(self, operation: Operation) -> bool:
        if operation.name is Op.LOAD:
            if operation.operands[0] in self.own or self.effects.of(operation.operands[0]) in self.written:
                return True
        elif operation.name not in PRIMITIVES and operation.name not in (Op.CHECK, Op.ALLOCATE):
            return True
        return not self.varying.isdisjoint(operation.operands)

    def _visit(self, region: Region) -> bool:
        stretch: set[Value] = set()

        def use(values: Sequence[Value]) -> None:
            passed = (each for each in values if each in self.varying and each not in stretch)
            self.kept.update((each, None) for each in passed if each not in self.recomputed)

        for operation in region.operations:
            name = operation.name
            if name is Op.LOOP:
                body = operation.regions[0]
                use(operation.operands)
                stretch.clear()
                carried = [*body.parameters[1:], *operation.results[1:]]
                self.varying.update(carried)
                self.kept.update(dict.fromkeys(body.parameters[1:]))
                self.inner.append(operation)
                is_plain = is_counted(operation) and all(each.type is not POINTER for each in carried)
                if not is_plain or operation.operands[0] in self.varying or not self._visit(body):
                    return False
            elif name is Op.ALLOCATE:
                holds_pointers = operation.attributes.references or operation.attributes.element is POINTER
                if self.varies(operation) or operation.result not in self.own or holds_pointers:
                    return False
            elif not all(map(_fits_in_lane, (operation, *(x for arm in operation.regions for x in arm.walk())))):
                return False
            elif self.varies(operation):
                use(uses_of(operation))
                self.varying.update(operation.results)
                stretch.update(operation.results)
                is_index = name in PRIMITIVES and operation.result.type is INT
                if is_index and all(x in self.recomputed or x not in self.varying for x in operation.operands):
                    self.recomputed.add(operation.result)
        use(region.outputs)
        return True

    def pays(self) -> bool:
        return all(map(self._is_no_worse, filter(is_innermost, self.inner))) and (self._waits() or bool(self.short))

    @cached_property
    def short(self) -> list[Value]:
        """The limits that have to be small for it to pay, if the gain is only in reductions."""
        limits = list(dict.fromkeys(loop.operands[0] for loop in self.inner))
        may_be_short = all(each.low <= _SHORT and not self.body.contains(each) for each in limits)
        reductions = sum(len(loop.operands) > 1 for loop in self.inner)
        return limits if may_be_short and reductions >= _FEWEST_REDUCTIONS and not self._waits() else []

    def _waits(self) -> bool:
        """Whether some long inner loop waits on itself."""
        return any(is_innermost(x) and _is_serial(x) and x.operands[0].high > _FEWEST_TURNS for x in self.inner)

    def _is_no_worse(self, loop: Operation) -> bool:
        """For reading across its rows."""
        operations = list(loop.regions[0].walk())
        if any(each.name is Op.CHECK and self._check_varies(each) for each in operations):
            return False
        scattered = sum(self._is_scattered(each) for each in operations if each.name in ACCESSES)
        return vector_work(operations) >= 3 * scattered if _is_serial(loop) else not scattered

    def _check_varies(self, check: Operation) -> bool:
        condition = check.operands[0]
        is_uniform = (
            condition not in self.varying and condition.region is not None and condition.region.kind is not Op.IF
        )
        return not (can_wait(check) or is_uniform)

    def _is_scattered(self, access: Operation) -> bool:
        """Whether neighbouring lanes are far apart in the buffer."""
        pointer, index = access.operands[:2]
        polynomial = Nest([self.loop]).polynomial(index)
        stride, rest = polynomial.split(self.body.parameters[0])
        is_regular = self.varying.isdisjoint(rest.atoms())
        return not is_regular or stride not in ((NOTHING,) if pointer in self.own else (NOTHING, UNIT, -UNIT))


def _is_serial(loop: Operation) -> bool:
    return (has_recurrence(loop.regions[0]) and not is_jammed(loop)) or not loop.attributes.independent


def _fits_in_lane(operation: Operation) -> bool:
    values = (*operation.operands[1:], *operation.results)
    return operation.name in _WITHIN_LANES and all(each.type is not POINTER for each in values)


class _Lanes(Pass):
    def __init__(self, surveys: dict[Operation, _Survey]) -> None:
        super().__init__()
        self.surveys = surveys

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if (survey := self.surveys.get(operation)) is None:
            return self.copy(operation)
        builder, strips = self.builder, _Strips(self, survey)
        if not survey.short:
            return strips.write()
        longest = reduce(partial(builder.scalar, "maximum"), self.values(survey.short))
        are_many = builder.scalar("less_equal", constant(_NARROW, INT), self.value(operation.operands[0]))
        are_short = builder.scalar("less_equal", longest, constant(_SHORT, INT))
        return builder.branch(builder.scalar("and", are_many, are_short), strips.write, partial(self.copy, operation))


class _Strips(Pass):
    """Writes one nest. The present strip begins at turn `start`, and fills `length` of its `width` lanes."""

    def __init__(self, outer: Pass, survey: _Survey) -> None:
        super().__init__(outer.builder)
        self.mapping, self.survey = outer.mapping, survey
        self.buffers: dict[Value, Value] = {}
        self.start: Value = ZERO
        self.length: Value = ZERO
        self.width: Value = ZERO
        self.lane: Value = ZERO

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation.name not in ACCESSES or operation.operands[0] not in self.survey.own:
            return self.copy(operation)
        pointer, index, *rest = self.values(operation.operands)
        index = builder.add(builder.multiply(index, self.width), self.lane)
        types = [each.type for each in operation.results]
        return builder.emit(operation.name, (pointer, index, *rest), types, operation.attributes).results

    def write(self) -> list[Value]:
        builder, survey, old = self.builder, self.survey, self.survey.body
        limit, *initial = self.values(survey.loop.operands)
        most = constant(_NARROW if survey.own or len(survey.kept) > _FEW_BUFFERS else _WIDE, INT)
        self.width = most
        for size in (each.operands[0] for each in old.walk() if each.name is Op.ALLOCATE):
            if not old.contains(size) and size.high > _LARGEST_BUFFER // _NARROW:
                size = builder.scalar("maximum", self.value(size), ONE)
                fitting = builder.scalar("floor_divide", constant(_LARGEST_BUFFER, INT), size)
                self.width = builder.scalar("minimum", self.width, builder.scalar("maximum", fitting, ONE))

        def strip(start: Value, length: Value, totals: list[Value]) -> list[Value]:
            self.start, self.length = start, length
            self.buffers = {
                each: builder.allocate(most, each.type) for each in survey.kept if not each.made_by(Op.LOOP)
            }
            self.bind(old.parameters[1:], [constant(0, each.type) for each in totals])
            return self._region(old, [], totals)

        return [limit, *self.in_strips(limit, self.width, initial, strip, independent=True)]

    def _region(self, region: Region, targets: Sequence[Value], totals: list[Value]) -> list[Value]:
        """Its outputs go to the buffers of the `targets`, or are added to the `totals`."""
        builder, stretch = self.builder, list[Operation]()
        for operation in region.operations:
            builder.location = operation.location
            if operation.name is Op.LOOP:
                carried = operation.regions[0].parameters[1:]
                self._stretch(stretch, operation.operands[1:], carried, [])
                limit, stretch = self.value(operation.operands[0]), []
                builder.repeat(limit, (), partial(self._turn, operation.regions[0]))
                self.mapping[operation.results[0]] = builder.scalar("maximum", limit, ZERO)
                self.buffers.update(zip(operation.results[1:], [self.buffers[x] for x in carried], strict=True))
            elif operation.name is Op.ALLOCATE:
                count, attributes = (
                    builder.multiply(self.value(operation.operands[0]), self.width),
                    operation.attributes,
                )
                self.mapping[operation.result] = builder.allocate(count, attributes.element, attributes.zeroed)
            elif self.survey.varies(operation):
                stretch.append(operation)
            else:
                self.inline_operations((operation,))
        return self._stretch(stretch, region.outputs[1:], targets, totals)

    def _turn(self, body: Region, counter: Value, _: list[Value]) -> list[Value]:
        self.mapping[body.parameters[0]] = counter
        return self._region(body, body.parameters[1:], [])

    def _stretch(
        self, operations: list[Operation], outputs: Sequence[Value], targets: Sequence[Value], totals: list[Value]
    ) -> list[Value]:
        builder, survey = self.builder, self.survey

        def in_lane(lane: Value, totals: list[Value]) -> list[Value]:
            self.lane, present = lane, {survey.body.parameters[0]}
            self.mapping[survey.body.parameters[0]] = builder.add(self.start, lane)

            def fetch(values: Sequence[Value]) -> None:
                for value in values:
                    if value in survey.varying and value not in present:
                        present.add(value)
                        if value.operation and value in survey.recomputed:
                            fetch(value.operation.operands)
                            self.inline_operations((value.operation,))
                        else:
                            loaded = builder.load(self.buffers[value], lane, value.type)
                            self.mapping[value] = loaded.bounded(value.low, value.high)

            for operation in operations:
                fetch(uses_of(operation))
                self.inline_operations((operation,))
                present.update(operation.results)
                for result in operation.results:
                    if result in survey.kept:
                        builder.store(self.buffers[result], lane, self.value(result))
            fetch(outputs)
            for target, value in zip(targets, self.values(outputs)):
                builder.store(self.buffers[target], lane, value)
            return [
                builder.scalar("or" if x.type is BOOL else "sum", x, y) for x, y in zip(totals, self.values(outputs))
            ]

        return builder.repeat(self.length, totals, in_lane, independent=True) if operations or outputs else []


def _is_candidate(loop: Operation) -> bool:
    if not (is_counted(loop) and loop.attributes.independent and loop.operands[0].low >= _FEWEST_TURNS):
        return False
    body, names = loop.regions[0], [each.name for each in loop.regions[0].walk()]
    if not 0 < names.count(Op.LOOP) <= _MOST_LOOPS or len(names) > _MOST_OPERATIONS:
        return False
    # The first lane to fail may not be the first turn that would have, so it must not matter which it is.
    if len({each.attributes.failure.exception for each in body.walk() if each.name is Op.CHECK}) > 1:
        return False
    return all(_only_gathers(body, position) for position in range(1, len(body.parameters)))


def _only_gathers(body: Region, position: int) -> bool:
    """Whether the carried value is a sum, or says whether anything was true."""
    carried, output = body.parameters[position], body.outputs[position]
    if carried.type is not BOOL:
        return carried.type.is_float and follow_sum(body, carried) == position
    uses = [*uses_of(*body.operations), *body.outputs]
    return (
        output.operation is not None
        and output.operation.name is Op.OR
        and carried in output.operation.operands
        and uses.count(carried) == uses.count(output) == 1
    )


@each_function
def run_in_lanes(body: Region, effects: Analysis) -> Pass | None:
    surveys: dict[Operation, _Survey] = {}
    taken: set[Operation] = set()
    for loop in reversed(list(filter(_is_candidate, body.skeleton()))):
        summary = effects().summary(loop)
        # A later turn may have begun when an earlier one fails.
        is_visible = summary.ordered and effects().writes_outlive_failure(loop)
        if is_visible or summary.opaque or not taken.isdisjoint(loop.regions[0].walk()):
            continue
        if (survey := _Survey(loop, effects())).is_possible and survey.pays():
            surveys[loop] = survey
            taken.add(loop)
    return _Lanes(surveys) if surveys else None
