"""Linearizes a checkpointed loop of n steps so that its reverse takes O(sqrt(n)) memory. It becomes two loops:

    for step in range(n):               no tape; saves the state at the start of each segment of sqrt(n) steps
    for segment in range(sqrt(n)):      only in the reverse pass; restores a state, and runs the segment with a tape

At a greater depth a segment is cut up in the same way, which gives a higher root for one more run of each step.

An array that a segment makes and hands on exists twice, once from each run. The later code has left its cotangent in
the first one's shadow, so the second one's takes it over. What goes into a list or an object gets the very same shadow.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from tangential._autodiff.activity import Activity
from tangential._autodiff.buffers import capacity, copy_buffer, copy_elements, unless_null
from tangential._autodiff.draft import Role
from tangential._autodiff.linearize import Linearizer
from tangential._autodiff.segments import Segments
from tangential._autodiff.snapshots import Shelf, State, is_logged
from tangential._autodiff.tapes import MOST_THRIFT
from tangential._diagnostics import DifferentiationError
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    BOOL,
    INT,
    LARGEST_INT,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Attributes,
    Failure,
    Function,
    Op,
    Operation,
    Value,
    constant,
    is_counted,
)

_DIVERGED = Failure(
    RuntimeError, "a checkpointed loop took another path when it ran again, since a sum rounded otherwise"
)
_RECORD_BYTES = 1024  # what a saved state takes beside its arrays


class Thrift(NamedTuple):
    """What the memory budget asks for. Each level adds one to the depth, and reaches one loop further into a nest."""

    level: int = 0
    loops: Collection[Operation] = ()
    budget: Value = constant(LARGEST_INT, INT)


class _ShadowLog(NamedTuple):
    """The shadows that one operation has made or loaded, with the sizes of their arrays."""

    shadows: Value
    sizes: Value
    replays: bool = False


@dataclass(frozen=True)
class _Pass:
    """How the body of a checkpointed loop is being emitted."""

    state: State
    logs: dict[Operation, tuple[Shelf, list[Value]]]  # for a callback: its results, then the buffers that it writes
    slots: dict[Operation | Value, int]  # of each log's cursor
    cursors: Value  # for each log, how many of its entries have been written or replayed
    shadow_logs: dict[Value, _ShadowLog] = field(default_factory=dict)
    linked: frozenset[object] = frozenset()  # the classes whose shadows an earlier run has linked
    replays: bool = False
    taped: bool = False
    nesting: int = 0


class _Stretch(NamedTuple):
    """Some steps of a loop, and what it carries into them: the values, and some partners by their positions."""

    start: Value
    limit: Value
    values: Sequence[Value]
    partners: dict[int, Value]


class Checkpointer(Linearizer):
    _pass: _Pass | None = None

    def __init__(self, activity: Activity, builder: Builder, outer: Mapping[Value, Value], thrift: Thrift) -> None:
        self.thrift, self.has_shrunk, self.obstacle = thrift, False, ""
        super().__init__(activity, builder, outer)

    def _on_loop(self, operation: Operation) -> Sequence[Value]:
        outer, attributes = self._pass, operation.attributes
        depth = self.thrift.level + 1 - (outer.nesting if outer else 0) if operation in self.thrift.loops else 1
        is_wanted = (attributes.checkpointed or depth > 1) and self.request.transposed and not self.request.forward
        if not is_wanted or (outer and not outer.taped) or not self._is_active(operation):
            return super()._on_loop(operation)
        state = State(self.activity, operation)
        if not attributes.checkpointed and self._copies_too_much(operation, state):
            return super()._on_loop(operation)
        if state.obstacle:
            message, self.obstacle = f"this loop cannot be checkpointed: {state.obstacle}", state.obstacle
            fix = "keep the loop's state in arrays and numbers of their own, or use a plain loop"
            if attributes.checkpointed and not attributes.optional:
                self.draft.errors.append(DifferentiationError("unsupported", message, operation.location, fix))
            return super()._on_loop(operation)
        self.has_shrunk |= depth > 1
        chosen, (limit, *initial) = self._carried_partners(operation), self.values(operation.operands)
        whole = _Stretch(
            ZERO, limit, initial, {index: self._partner(operation.operands[index + 1]) for index in chosen}
        )
        results, partners = self._checkpoint(operation, state, self._first_pass(state), whole, max(depth, 2))
        self._pass = outer
        self._receive(operation.results[1:], chosen, [partners[index] for index in chosen])
        return results

    def _copies_too_much(self, loop: Operation, state: State) -> bool:
        """Whether it works its way along arrays that change, which are then likely to be larger than its tape."""
        if all(self.memory.of(pointer) not in state.changing for pointer in state.captured):
            return False
        is_scalar = not any(each.name in (Op.LOOP, Op.ALLOCATE, Op.CALL) for each in loop.regions[0].walk())
        is_inner = bool(self.activity.scope.loops_around(loop.result.region))
        return loop.attributes.independent or (is_scalar and is_inner and self.thrift.level < MOST_THRIFT)

    def _function(self, old: Function, new: Function) -> None:
        self.thrift = Thrift(self.thrift.level, self.thrift.loops)  # the budget is not in its scope
        super()._function(old, new)

    def _is_active(self, loop: Operation) -> bool:
        active = self.activity.active
        operations = [loop, *loop.regions[0].walk()]
        return any(inner.name is Op.CALL or not active.isdisjoint([inner, *inner.results]) for inner in operations)

    def _first_pass(self, state: State) -> _Pass:
        """That of a nested loop goes on with the logs of the outer ones, and starts those that they lack."""
        builder, first = self.builder, self._pass
        makers = (each for each in state.operations if not each.regions and each.name is not Op.WITH_SHADOW)
        makers = (each for each in makers if each.name is not Op.LOAD or not state.is_stable(each))
        pointers = [result for each in makers for result in each.results if self.activity.has_shadow(result)]
        if first is None:
            outcomes = {callback: self._outcomes(callback, state) for callback in filter(is_logged, state.operations)}
            logs = {callback: (Shelf(builder), values) for callback, values in outcomes.items() if values}
            slots = {key: slot for slot, key in enumerate([*logs, *pointers])}
            first = _Pass(state, logs, slots, builder.allocate(constant(len(slots), INT), INT, zeroed=True))  # type: ignore[arg-type]
        shadow_logs = dict(first.shadow_logs)
        for pointer in pointers:
            if pointer not in shadow_logs and self.memory.of(pointer) in state.lasting:
                shadow_logs[pointer] = _ShadowLog(builder.allocate(ZERO, POINTER), builder.allocate(ZERO, INT))
                builder.store(first.cursors, constant(first.slots[pointer], INT), ZERO)
        return replace(first, shadow_logs=shadow_logs, taped=False, nesting=first.nesting + 1)

    def _run(
        self, loop: Operation, stretch: _Stretch, segments: Segments | None, snapshot: object = None
    ) -> list[Value]:
        """Only the first run of a loop can stop early."""
        assert self._pass is not None

        def begin(step: Value) -> None:
            self.mapping[loop.regions[0].parameters[0]] = self.builder.add(stretch.start, step)
            if segments:
                segments.before_step(step, snapshot)  # type: ignore[arg-type]

        body = self._loop_body(loop, stretch.limit, begin)
        if segments is None or segments.is_counted:
            body.outputs[0] = TRUE
        if segments:
            self.draft.untaped.append(body)
        results = self.builder.close_loop(stretch.limit, [*stretch.values, *stretch.partners.values()], body)
        return [*results[: len(loop.results)], *map(self._mark, results[len(loop.results) :])]

    def _room_for_states(self, saved: Sequence[Value], depth: int) -> Value:
        """How many fit in their share of the budget."""
        builder = self.builder
        sizes = (capacity(builder, value, BOOL) for value in saved if value.type is POINTER)
        size = functools.reduce(builder.add, [*sizes, constant(_RECORD_BYTES, INT)]).bounded(1, 2**56)
        return builder.scalar("floor_divide", self.thrift.budget, builder.multiply(size, constant(2 * depth - 2, INT)))

    def _checkpoint(
        self, loop: Operation, state: State, first: _Pass, stretch: _Stretch, depth: int, is_segment: bool = False
    ) -> tuple[list[Value], dict[int, Value]]:
        """Gives the loop's results, and the partners of those that have any."""
        builder, memory, carried, count = self.builder, self.memory, loop.regions[0].parameters[1:], len(loop.results)
        chosen = list(stretch.partners)
        pointers = [index for index in chosen if carried[index].type is POINTER]
        numbers = [index for index in chosen if carried[index].type is not POINTER]
        changing = [pointer for pointer in state.captured if memory.of(pointer) in state.changing]
        fixed = [pointer for pointer in changing if memory.of(pointer) not in state.varying]
        saved = [*carried, *(pointer for pointer in changing if pointer not in fixed)]
        originals = self.values(changing)
        fixed_copies = self.values(fixed) if is_segment else state.copies(builder, fixed, self.values(fixed))
        most = self._room_for_states(
            [*stretch.values, *self.values(saved[len(carried) :])], max(depth, self.thrift.level + 1)
        )
        segments = Segments(builder, stretch.limit, is_segment or is_counted(loop), depth, most)

        def snapshot() -> tuple[list[Value], list[Value]]:
            values = [copy_buffer(builder, first.cursors, INT), *state.copies(builder, saved, self.values(saved))]
            return values, [self._partner(carried[index]) for index in pointers]

        self._pass = first
        trips, *ends = self._run(loop, stretch, segments, snapshot)
        last_handles = [ends[count - 1 + chosen.index(index)] for index in pointers]
        length, number = segments.length(), segments.count()
        segments.handles.put(number, last_handles)

        with builder.inside(builder.open_loop(number)) as rerun:
            self.draft.reruns.add(rerun)
            segment, restored = rerun.parameters[0], dict(stretch.partners)
            restored.update({index: self._mark(rerun.add_parameter(carried[index].type)) for index in numbers})
            restored.update(zip(pointers, segments.handles.get(segment, last_handles), strict=True))
            cursors, *values = segments.states.get(segment, [first.cursors, *saved])
            values = state.copies(builder, saved, values)
            self.bind([*saved[len(carried) :], *fixed], [*values[len(carried) :], *fixed_copies])
            shadow_logs = {pointer: log._replace(replays=True) for pointer, log in first.shadow_logs.items()}
            again = replace(first, cursors=copy_buffer(builder, cursors, INT), shadow_logs=shadow_logs, replays=True)
            again = replace(again, state=state, linked=first.linked | state.lasting)
            done = builder.multiply(segment, length)
            steps = builder.scalar("minimum", length, builder.subtract(trips, done))
            part = _Stretch(builder.add(stretch.start, done), steps, values[: len(carried)], restored)
            if depth > 2:
                reached = self._checkpoint(loop, state, again, part, depth - 1, is_segment=True)[1]
            else:
                self._pass = replace(again, taped=True)
                reached = dict(zip(chosen, self._run(loop, part, None)[count:], strict=True))
            successors = segments.handles.get(builder.add(segment, ONE), last_handles)
            for index, successor in zip(pointers, successors, strict=True):
                group = memory.of(carried[index])
                attributes = Attributes(state.element(group), cells=group in self.cellular)  # type: ignore[arg-type]
                if group not in first.linked | state.lasting:
                    self._emit(Role.TANGENT, Op.TAKE_OVER, [reached[index], successor], (), attributes)
            rerun.outputs = [TRUE, *(reached[index] for index in numbers)]
        self.bind(changing, originals)
        totals = builder.close_loop(number, [stretch.partners[index] for index in numbers], rerun)[1:]
        partners = dict(zip([*numbers, *pointers], [*map(self._mark, totals), *last_handles], strict=True))
        return [trips, *ends[: count - 1]], partners

    def _advance(self, log: Operation | Value) -> Value:
        """The position of the log's next entry."""
        assert self._pass is not None
        builder, cursors, slot = self.builder, self._pass.cursors, constant(self._pass.slots[log], INT)
        cursor = builder.load(cursors, slot, INT)
        builder.store(cursors, slot, builder.add(cursor, ONE))
        return cursor

    def _reused(self, old: Value, shadow: Value) -> Value:
        if self._pass is None or (log := self._pass.shadow_logs.get(old)) is None:
            return shadow
        builder, cursor = self.builder, self._advance(old)
        size = ZERO if self.memory.of(old) in self.memory.grown else capacity(builder, self.value(old), BOOL)
        if log.replays:
            builder.check(builder.scalar("less", cursor, capacity(builder, log.sizes, INT)), _DIVERGED)
            builder.check(builder.scalar("equal", builder.load(log.sizes, cursor, INT), size), _DIVERGED)
            return builder.load(log.shadows, cursor, POINTER)
        for buffer, value in ((log.shadows, shadow), (log.sizes, size)):
            builder.emit(Op.RESERVE, [buffer, builder.add(cursor, ONE)], (), Attributes(element=value.type))
            builder.store(buffer, cursor, value)
        return shadow

    # What a second run leaves out.

    def _is_unread(self, pointer: Value) -> bool:
        return bool(self._pass and self._pass.replays and self.memory.of(pointer) not in self._pass.state.read)

    def _write_primal(self, operation: Operation) -> Sequence[Value]:
        return () if self._is_unread(operation.operands[0]) else super()._write_primal(operation)

    def _link_shadow(self, store: Operation, operands: Sequence[Value]) -> None:
        if not (self._pass and self.memory.of(store.operands[0]) in self._pass.linked):
            super()._link_shadow(store, operands)

    def _on_reserve(self, operation: Operation) -> Sequence[Value]:
        is_inherited = operation.operands[0].operation not in (self._pass.state.direct if self._pass else ())
        return () if is_inherited and self._is_unread(operation.operands[0]) else super()._on_reserve(operation)

    def _on_check(self, operation: Operation) -> Sequence[Value]:
        return () if self._pass and self._pass.replays else self.copy(operation)

    _on_note = _on_check

    def _outcomes(self, callback: Operation, state: State) -> list[Value]:
        written = callback.operands if callback.attributes.writes else []
        return [*callback.results, *(p for p in written if p.type is POINTER and self.memory.of(p) in state.read)]

    def _call_python(self, operation: Operation) -> Sequence[Value]:
        builder, current = self.builder, self._pass
        if current is None or not is_logged(operation) or operation in self.activity.tainted:
            return super()._call_python(operation)
        if operation not in current.logs:
            return () if current.replays else super()._call_python(operation)
        state, (log, outcomes) = current.state, current.logs[operation]
        cursor = self._advance(operation)

        def copy(old: Value, new: Value) -> Value:
            may_change = old.type is POINTER and (
                old in operation.operands or self.memory.of(old) in self.memory.written
            )
            return state.copy(builder, self.memory.of(old), new) if may_change else new

        if not current.replays:
            self.bind(operation.results, super()._call_python(operation))
            log.put(cursor, [copy(old, self.value(old)) for old in outcomes])
            return self.values(operation.results)
        # A sum may round differently in the second run, and so tip a branch that leads here.
        builder.check(builder.scalar("less", cursor, capacity(builder, log.pointer, POINTER)), _DIVERGED)
        logged, count = log.get(cursor, outcomes), len(operation.results)
        for old, contents in zip(outcomes[count:], logged[count:], strict=True):
            if not self._is_unread(old) and (element := state.element(self.memory.of(old))):
                unless_null(builder, contents, partial(copy_elements, builder, self.value(old), contents, element))
        return [copy(old, new) for old, new in zip(operation.results, logged, strict=False)]
