"""Watching the places where a function may jump or kink as its arguments move: comparisons, `floor`, `abs` and so on.

Each time that one runs is a decision. It has an outcome, which is an int, and a guard: a smooth number that is at a
boundary when the outcome changes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tangential._autodiff.dependence import Node, reach
from tangential._autodiff.scope import with_callees
from tangential._ir.aliases import Aliases
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    BOOL,
    FLOAT64,
    INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Op,
    Operation,
    Program,
    Value,
    constant,
    is_counted,
)
from tangential._ir.primitive import Slope, Term
from tangential._ir.rewriter import Rewriter
from tangential._ir.scalars import PRIMITIVES
from tangential._watching.watchpoints import LOOSEST_TOLERANCE

_COMPARISONS = (Op.LESS, Op.LESS_EQUAL)
_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "convert")
_OTHERS = ("absolute", "maximum", "minimum", "copysign", "atan2", "fmod")
_MIXER = constant(0x2545F4914F6CDD1D, INT)
_TWO, _HALF = constant(2, INT), constant(32, INT)


def find_decisions(program: Program) -> dict[Operation, int]:
    """Those that the entry's parameters reach smoothly, and that do more than check. Each has a number."""
    operations = _without_steering(program)
    moving, heeded = _moving(program, operations), _heeded(program, operations)
    found = [
        operation
        for operation in operations
        if _can_flip(operation)
        and operation.result in heeded
        and not moving.isdisjoint(operation.operands[1:] if operation.name == "copysign" else operation.operands)
    ]
    return {operation: number for number, operation in enumerate(found)}


def _without_steering(program: Program) -> list[Operation]:
    operations = list(with_callees(program.entry.body))
    skipped = {inner for o in operations if o.attributes.steers for inner in with_callees(o.regions[0])}
    return [operation for operation in operations if operation not in skipped]


def _can_flip(operation: Operation) -> bool:
    name, operands = operation.name, operation.operands
    if name not in (*_COMPARISONS, *_ROUNDINGS, *_OTHERS) or not operands[0].type.is_float:
        return False
    return operation.result.type is INT if name is Op.CONVERT else not _tests_finiteness(operation)


def _tests_finiteness(operation: Operation) -> bool:
    return operation.name in _COMPARISONS and any(x.constant in (math.inf, -math.inf) for x in operation.operands)


def _moving(program: Program, operations: list[Operation]) -> set[Node]:
    """The floats, and the classes of buffers, that change smoothly with the parameters."""
    aliases, users = Aliases(program), defaultdict[Node, list[Node]](list)

    def nodes(values: Sequence[Value]) -> list[Node]:
        return [*(x for x in values if x.type.is_float and x.constant is None), *aliases.reachable(values)]

    def flow(targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for source in nodes(sources):
            users[source] += nodes(targets)

    def pair(targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            if target.type.is_float:
                flow([target], [source])

    # What another derivative brings is taken to move, as its linear part is not there to be followed.
    seeds = nodes(program.entry.body.parameters)
    for operation in operations:
        name, operands, results = operation.name, operation.operands, operation.results
        if name in PRIMITIVES:
            flow(results, [x for x, slope in PRIMITIVES[name].partials_by(operands) if slope is not Slope.ZERO])
        elif name is Op.WITH_TANGENT and operands[1].constant is None:
            seeds += nodes(results)
        elif name is Op.RUN_LINEAR and not (operands[0].operation or operation).attributes.steers:
            seeds += nodes([each.result for each in operations if each.name is Op.PORT])
        elif name in (Op.STORE, Op.ACCUMULATE, Op.MATMUL):
            flow(operands[:1], [x for x in operands[2:] if name is Op.MATMUL or x.type is not POINTER])
        elif name is Op.CALLBACK or (name is Op.LOAD and results[0].type is not POINTER):
            flow(results, operands)
        elif name is Op.BUILD:
            flow(results, operation.regions[0].outputs)
        elif name is Op.LOOP:
            for targets in (operation.regions[0].parameters, results):
                pair(targets, operands)
                pair(targets[1:], operation.regions[0].outputs[1:])
        elif name is Op.CALL:
            pair(operation.attributes.function.body.parameters, operands)
            pair(results, operation.attributes.function.body.outputs)
        elif name in (Op.IF, Op.DERIVATIVE):
            for region in operation.regions:
                pair(results[name is Op.DERIVATIVE :], region.outputs)
    return reach(seeds, users)


def _heeded(program: Program, operations: list[Operation]) -> set[Node]:
    """The values that lead to more than a check."""
    seeds: list[Node] = [output for function in program.functions() for output in function.body.outputs]
    inputs: dict[Node, list[Value]] = {}
    for operation in operations:
        if operation.name in PRIMITIVES:
            if not _tests_finiteness(operation):
                inputs[operation.result] = operation.operands
        elif operation.name is not Op.CHECK:
            seeds += [*operation.operands, *(output for region in operation.regions for output in region.outputs)]
    return reach(seeds, inputs)


class Watch(NamedTuple):
    """A log has a decision's number and its outcome, for each decision in turn."""

    log: tuple[Value, Value]  # a pointer and an offset
    room: Value  # how many decisions to write to `log`
    plan: tuple[Value, Value]
    forced: Value  # how many decisions take their outcomes from the log `plan`
    chosen: Value  # the position of the decision whose guard is wanted, or -1 to count ties, with their guards' slopes
    strict: Value  # whether errors of arithmetic raise, rather than give NaN


class Watcher(Rewriter):
    """Copies a function so that it counts, logs and hashes its decisions."""

    def __init__(self, builder: Builder, decisions: dict[Operation, int], watch: Watch) -> None:
        super().__init__(builder)
        self.decisions, self.watch = decisions, watch
        self._iterations = 0  # how many loops that may converge are round the operation at hand
        self.counters, self.guard = builder.allocate(_TWO, INT, True), builder.allocate(ONE, FLOAT64, True)

    def findings(self) -> tuple[Value, Value, Value]:
        """The chosen guard, a hash of all the outcomes, and their count."""
        load = self.builder.load
        return load(self.guard, ZERO, FLOAT64), load(self.counters, ONE, INT), load(self.counters, ZERO, INT).bounded(0)

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        builder = self.builder
        if operation in self.decisions:
            return [self._decision(operation)]
        if operation.name is Op.CHECK and operation.attributes.failure.can_wait:
            condition, *details = self.values(operation.operands)
            holds = builder.scalar("or", condition, builder.invert(self.watch.strict))
            builder.check(holds, operation.attributes.failure, *details)
            return ()
        if operation.name in (Op.BUILD, Op.LOOP) and any(o in self.decisions for o in operation.regions[0].walk()):
            if operation.name is Op.BUILD:
                return [self._build_in_order(operation)]
            operation.attributes = operation.attributes._replace(independent=False)
        iterates = operation.name is Op.LOOP and (not is_counted(operation) or _carries_floats(operation))
        self._iterations += iterates
        results = self.copy(operation)
        self._iterations -= iterates
        return results

    def _build_in_order(self, operation: Operation) -> Value:
        builder, region, extents = self.builder, operation.regions[0], self.values(operation.operands)
        count: Value = ONE
        for extent in extents:
            count = builder.multiply(count, extent)
        pointer = builder.allocate(count, operation.attributes.element)

        def nest(indices: tuple[Value, ...]) -> list[Value]:
            if len(indices) < len(extents):
                return builder.repeat(extents[len(indices)], (), lambda index, _: nest((*indices, index)))
            self.bind(region.parameters, indices)
            builder.store(pointer, builder.linear_index(indices, extents), self.inline(region)[0])
            return []

        nest(())
        return pointer

    def _decision(self, operation: Operation) -> Value:
        builder, name, type_ = self.builder, operation.name, operation.result.type
        operands = [Term(builder, value) for value in self.values(operation.operands)]
        x, y = operands[0], operands[-1]
        if name in (*_COMPARISONS, *_ROUNDINGS):
            # Detached, so that a solver round this one does not watch the decision again.
            marker = "watched" if self._iterations or _may_be_guard(operation) else "detach"
            whole = builder.scalar(name, *(each.apply(marker).value for each in operands), type=type_)
            guard = x - y if name in _COMPARISONS else x
            return self._decided(operation, whole, whole, guard, lambda outcome: builder.convert(outcome, type_))
        result = Term(builder, self.copy(operation)[0])
        if name == "fmod":
            turns = ((x - result) / y).apply("detach").apply("rint")

            def remainder(outcome: Value) -> Value:
                return (result + (turns - Term(builder, builder.convert(outcome, type_))) * y).value

            return self._decided(operation, result.value, turns.value, x / y, remainder)
        guard, below, above = _sides(name, result, x, y)
        is_below = guard.apply("detach").apply("less", 0.0).value

        def side(outcome: Value) -> Value:
            return builder.select(builder.convert(outcome, BOOL), below.value, above.value)

        return self._decided(operation, result.value, is_below, guard, side)

    def _decided(
        self, operation: Operation, result: Value, natural: Value, guard: Term, given: Callable[[Value], Value]
    ) -> Value:
        """The result, or if another outcome than the `natural` one is forced, what that has `given`."""
        builder, watch, natural = self.builder, self.watch, self.builder.convert(natural, INT)
        position = builder.load(self.counters, ZERO, INT).bounded(0, 2**48)

        def place(log: tuple[Value, Value], column: Value) -> tuple[Value, Value]:
            return log[0], builder.add(builder.add(log[1], builder.multiply(position, _TWO)), column)

        is_forced = builder.scalar("less", position, watch.forced)
        (outcome,) = builder.branch(is_forced, lambda: [builder.load(*place(watch.plan, ONE), INT)], lambda: [natural])

        def log() -> list[Value]:
            builder.store(*place(watch.log, ZERO), constant(self.decisions[operation], INT))
            builder.store(*place(watch.log, ONE), outcome)
            return []

        builder.branch(builder.scalar("less", position, watch.room), log)
        mixed = builder.scalar("wrapping_add", builder.load(self.counters, ONE, INT), outcome)
        mixed = builder.scalar("wrapping_multiply", builder.scalar("wrapping_add", mixed, ONE), _MIXER)
        builder.store(self.counters, ONE, builder.scalar("xor", mixed, builder.scalar("shift_right", mixed, _HALF)))
        builder.store(self.counters, ZERO, builder.add(position, ONE))

        def keep_guard() -> list[Value]:
            builder.store(self.guard, ZERO, builder.convert(guard.value, FLOAT64))
            return []

        def add_tie() -> list[Value]:
            weight = Term(builder, builder.convert(position, FLOAT64)) + math.pi  # or `v > 0` would cancel `v < 0`
            term = weight * Term(builder, builder.convert(guard.value, FLOAT64)) + 1.0
            builder.accumulate(self.guard, ZERO, term.value)
            return []

        builder.branch(builder.scalar("equal", position, watch.chosen), keep_guard)
        if operation.name in _COMPARISONS:
            is_tied = guard.apply("detach").apply("equal", 0.0).value
            builder.branch(builder.scalar("and", is_tied, builder.scalar("less", watch.chosen, ZERO)), add_tie)
        is_natural = TRUE if outcome is natural else builder.scalar("equal", outcome, natural)
        return builder.select(is_natural, result, given(outcome))


def _carries_floats(loop: Operation) -> bool:
    return any(result.type.is_float for result in loop.results)


def _may_be_guard(comparison: Operation) -> bool:
    """As opposed to a switch, which is the solver's to locate."""
    is_small = any(0 < abs(x.constant or 0) <= LOOSEST_TOLERANCE for x in comparison.operands)
    return is_small or any(x.made_by(name) for x in comparison.operands for name in (Op.ABSOLUTE, Op.SQRT, Op.HYPOT))


def _sides(name: str, result: Term, x: Term, y: Term) -> tuple[Term, Term, Term]:
    """A guard, and the operation's smooth continuations from where that is negative and from where it is not."""
    if name == Op.ABSOLUTE:
        return x, -x, x
    if name == "copysign":
        size = x.apply("absolute")
        return y, -size, size
    if name == "atan2":
        turn = x.like(math.tau).where(y.apply("detach").apply("less", 0.0), 0.0)
        return x, result - turn, result + turn
    return (x - y, y, x) if name == Op.MAXIMUM else (x - y, x, y)
