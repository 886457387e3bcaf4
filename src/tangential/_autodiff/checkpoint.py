"""Linearizes a checkpointed loop of n steps so that its reverse takes O(sqrt(n)) memory. It becomes two loops:

    for step in range(n):               no tape; saves the state at the start of each segment of sqrt(n) steps
    for segment in range(sqrt(n)):      only in the reverse pass; restores a state, and runs the segment with a tape

An array that a segment makes and hands on exists twice, once from each run. The later code has left its cotangent in
the first one's shadow, so the second one's takes it over.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tangential._autodiff.buffers import capacity, copy_buffer, copy_elements, unless_null
from tangential._autodiff.draft import Role
from tangential._autodiff.linearize import Linearizer
from tangential._autodiff.snapshots import Shelf, State, is_logged
from tangential._diagnostics import DifferentiationError
from tangential._ir.nodes import (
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
    Value,
    constant,
)

_DIVERGED = Failure(RuntimeError, "a checkpointed loop took another path when it ran again; use a plain loop")


@dataclass(frozen=True)
class _Pass:
    """How the body of a checkpointed loop is being emitted."""

    state: State
    logs: dict[Operation, tuple[Shelf, list[Value]]]  # for a callback: its results, then the buffers that it writes
    cursors: Value  # for each log, how many of its entries have been written or replayed
    replays: bool = False
    taped: bool = False


class Checkpointer(Linearizer):
    _pass: _Pass | None = None

    def _on_loop(self, operation: Operation) -> Sequence[Value]:
        wanted = operation.attributes.checkpointed and self.request.transposed and not self.request.forward
        if not wanted or (self._pass and not self._pass.taped) or not self._is_active(operation):
            return super()._on_loop(operation)
        state = State(self.activity, operation)
        if state.obstacle:
            message = f"this loop cannot be checkpointed: {state.obstacle}"
            fix = "keep the loop's state in arrays and numbers of their own, or use a plain loop"
            if not operation.attributes.optional:
                self.draft.errors.append(DifferentiationError("unsupported", message, operation.location, fix))
            return super()._on_loop(operation)
        outer = self._pass
        results = self._checkpoint(operation, state, replace(outer, taped=False) if outer else self._first_pass(state))
        self._pass = outer
        return results

    def _is_active(self, loop: Operation) -> bool:
        active = self.activity.active
        operations = [loop, *loop.regions[0].walk()]
        return any(inner.name is Op.CALL or not active.isdisjoint([inner, *inner.results]) for inner in operations)

    def _first_pass(self, state: State) -> _Pass:
        outcomes = {callback: self._outcomes(callback, state) for callback in filter(is_logged, state.operations)}
        logs = {callback: (Shelf(self.builder), values) for callback, values in outcomes.items() if values}
        return _Pass(state, logs, self.builder.allocate(constant(len(logs), INT), INT, zeroed=True))

    def _checkpoint(self, loop: Operation, state: State, first: _Pass) -> Sequence[Value]:
        builder, memory, carried, final = self.builder, self.memory, loop.regions[0].parameters[1:], loop.results[1:]
        limit, chosen = self.value(loop.operands[0]), self._carried_partners(loop)
        pointers = [index for index in chosen if carried[index].type is POINTER]
        numbers = [index for index in chosen if carried[index].type is not POINTER]
        changing = [pointer for pointer in state.captured if memory.of(pointer) in state.changing]
        fixed = [pointer for pointer in changing if memory.of(pointer) not in state.varying]
        saved = [*carried, *(pointer for pointer in changing if pointer not in fixed)]
        originals = self.values(changing)
        fixed_copies = state.copies(builder, fixed, self.values(fixed))
        root = builder.scalar("sqrt", builder.convert(builder.scalar("maximum", limit, ONE), FLOAT64))
        length = builder.convert(root, INT).bounded(1, 2**32)
        states, handles = Shelf(builder), Shelf(builder)
        partners = {index: self._partner(loop.operands[index + 1]) for index in chosen}

        def save() -> list[Value]:
            segment = builder.scalar("floor_divide", self.value(loop.regions[0].parameters[0]), length)
            cursors = copy_buffer(builder, first.cursors, INT)
            states.put(segment, [cursors, *state.copies(builder, saved, self.values(saved))])
            handles.put(segment, [self._partner(carried[index]) for index in pointers])
            return []

        def start_step(counter: Value) -> None:
            self.mapping[loop.regions[0].parameters[0]] = counter
            builder.branch(builder.scalar("equal", builder.scalar("modulo", counter, length), ZERO), save)

        self._pass = first
        initial = [*self.values(loop.operands[1:]), *partners.values()]
        body = self._loop_body(loop, limit, start_step)
        self.draft.untaped.append(body)
        trips, *ends = builder.close_loop(limit, initial, body)
        for end in ends[len(final) :]:
            self._mark(end)
        last_handles = [ends[len(final) + chosen.index(index)] for index in pointers]
        segments = builder.add(builder.scalar("floor_divide", builder.subtract(trips, ONE), length), ONE)
        handles.put(segments, last_handles)

        with builder.inside(builder.open_loop(segments)) as rerun:
            self.draft.reruns.add(rerun)
            segment, restored = rerun.parameters[0], dict(partners)
            restored.update({index: self._mark(rerun.add_parameter(carried[index].type)) for index in numbers})
            restored.update(zip(pointers, handles.get(segment, last_handles), strict=True))
            cursors, *values = states.get(segment, [first.cursors, *saved])
            values = state.copies(builder, saved, values)
            self.bind([*saved[len(carried) :], *fixed], [*values[len(carried) :], *fixed_copies])
            self._pass = _Pass(state, first.logs, copy_buffer(builder, cursors, INT), replays=True, taped=True)
            start = builder.multiply(segment, length)
            steps = builder.scalar("minimum", length, builder.subtract(trips, start))

            def resume_step(counter: Value) -> None:
                self.mapping[loop.regions[0].parameters[0]] = builder.add(start, counter)

            body = self._loop_body(loop, steps, resume_step)
            body.outputs[0] = TRUE
            results = builder.close_loop(steps, [*values[: len(carried)], *restored.values()], body)
            reached = dict(zip(chosen, map(self._mark, results[len(loop.results) :]), strict=True))
            for index, successor in zip(pointers, handles.get(builder.add(segment, ONE), last_handles), strict=True):
                group = memory.of(carried[index])
                attributes = Attributes(state.element(group), cells=group in self.cellular)  # type: ignore[arg-type]
                self._emit(Role.TANGENT, Op.TAKE_OVER, [reached[index], successor], (), attributes)
            rerun.outputs = [TRUE, *(reached[index] for index in numbers)]
        self.bind(changing, originals)
        self._receive(final, numbers, builder.close_loop(segments, [partners[index] for index in numbers], rerun)[1:])
        self._receive(final, pointers, last_handles)
        return [trips, *ends[: len(final)]]

    # What a second run leaves out.

    def _is_unread(self, pointer: Value) -> bool:
        return bool(self._pass and self._pass.replays and self.memory.of(pointer) not in self._pass.state.read)

    def _write_primal(self, operation: Operation) -> Sequence[Value]:
        return () if self._is_unread(operation.operands[0]) else super()._write_primal(operation)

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
        slot = constant(list(current.logs).index(operation), INT)
        cursor = builder.load(current.cursors, slot, INT)
        builder.store(current.cursors, slot, builder.add(cursor, ONE))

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
