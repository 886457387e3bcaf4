"""What a checkpointed loop must save to run again: copies of the buffers that change, and a log of its callbacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tangential._autodiff.activity import Activity
from tangential._autodiff.buffers import NULL, Record, capacity, copy_buffer, unless_null
from tangential._autodiff.memory import field_of, is_new
from tangential._autodiff.scope import captured_by, with_callees
from tangential._ir.aliases import AliasClass
from tangential._ir.builder import Builder
from tangential._ir.nodes import BOOL, INT, ONE, POINTER, ZERO, Attributes, Op, Operation, Type, Value, constant

Slot = tuple[object, Type, int | None]  # a field, its type, and its index if that is a constant


def is_logged(operation: Operation) -> bool:
    return operation.name is Op.CALLBACK and (operation.attributes.writes or not operation.attributes.pure)


class State:
    """The memory that a loop's iterations inherit. `obstacle` says why it cannot be saved, if so."""

    def __init__(self, activity: Activity, loop: Operation) -> None:
        self.activity, self.memory = activity, activity.memory
        memory, body = self.memory, loop.regions[0]
        self.slots = self._find_slots()
        self.operations = [operation for operation in with_callees(body) if operation in activity.scope.position]
        self.direct, self.repeated = set(body.walk()), set(self.operations)
        self.read: set[AliasClass] = set()  # writes to any other class need not be repeated
        self.changing: set[AliasClass] = set()
        for operation in self.operations:
            self._note_reads(operation)
        # A write that is repeated must go to a copy, even if what is read is another field.
        stores = [
            o for o in self.operations if o.name in (Op.STORE, Op.ACCUMULATE) and not self._is_fresh(o.operands[0])
        ]
        self.changing.update(self.read.intersection(memory.of(store.operands[0]) for store in stores))
        self.captured = [value for value in captured_by(body) if value.type is POINTER]
        carried = [value for value in body.parameters if value.type is POINTER]
        self.varying = {memory.of(pointer) for pointer in carried}
        self.varying.update(group for operation in self.operations for group in memory.written_by(operation))
        self.lasting = self._find_lasting(carried)
        appended = set(filter(self._is_appended_to, self.read))
        self.is_deep = self._has_changing_parts(self.changing - appended, [*self.captured, *carried])
        if self.is_deep:
            self._include_whole_graphs([*self.captured, *carried])
        else:  # a second run finds what the first has appended
            self.read, self.changing = self.read - appended, self.changing - appended
        self.obstacle = self._find_obstacle()

    def _find_lasting(self, carried: Sequence[Value]) -> set[AliasClass]:
        """The lists and objects that outlive an iteration and do not keep the same shadowed parts, with their parts."""
        memory, has_shadow = self.memory, self.activity.has_shadow
        inherited = set(memory.reachable([*self.captured, *carried]))
        links = (o for o in self.operations if o.name is Op.STORE and has_shadow(o.operands[2]))
        loads = (o for o in self.operations if o.name is Op.LOAD and has_shadow(o.result) and not self.is_stable(o))
        holders = [o.operands[0] for o in (*links, *loads) if memory.of(o.operands[0]) in inherited]
        holders += [pointer for pointer in carried if has_shadow(pointer) and not self._is_array(memory.of(pointer))]
        return set(memory.reachable(holders))

    def is_stable(self, load: Operation) -> bool:
        return self.memory.is_stable(load, load.operands[0])

    def _has_changing_parts(self, changing: set[AliasClass], roots: Sequence[Value]) -> bool:
        """Whether it is not enough to copy the buffers at the roots, one at a time."""
        memory = self.memory
        loaded = [o.result for o in self.operations if o.name is Op.LOAD and o.result.type is POINTER]
        held = set(map(memory.of, loaded)).union(*map(self._held_for, self.operations))
        held.update(group for group in map(memory.of, roots) if not self._can_copy(group))
        return not held.isdisjoint(changing.intersection(memory.reachable(roots)))

    def _include_whole_graphs(self, roots: Sequence[Value]) -> None:
        """Whatever may share a buffer with what changes is copied with it, so that it is still shared."""
        graphs = [set(self.memory.reachable([root])) for root in roots]
        while more := [graph for graph in graphs if graph & self.changing and not graph <= self.changing]:
            self.changing.update(*more)
        self.varying |= self.changing

    def _is_fresh(self, pointer: Value) -> bool:
        return is_new(pointer) and pointer.operation in self.direct

    def _is_appended_to(self, group: AliasClass) -> bool:
        """Whether these are the items of lists that are made before the loop, and only ever appended to."""
        memory = self.memory
        sources = [each.operation for each in group.members if is_new(each)]
        if group in memory.from_outside or group in memory.linked or not sources:
            return False
        writers = (each for each in self.activity.scope.operations if group in memory.written_by(each))
        is_plain = all(o.name is not Op.CALLBACK and (o in self.direct or o not in self.repeated) for o in writers)
        return is_plain and all(each and each.attributes.only_grows and each not in self.repeated for each in sources)

    def _find_slots(self) -> dict[AliasClass, dict[Slot, None]]:
        slots: dict[AliasClass, dict[Slot, None]] = defaultdict(dict)
        for operation in self.activity.scope.operations:
            operands = operation.operands
            if operation.name in (Op.LOAD, Op.STORE, Op.ACCUMULATE):
                field, type = field_of(operation), (operation.results or operands)[-1].type
                slots[self.memory.of(operands[0])][field, type, None if field is None else operands[1].constant] = None
            elif operation.name is Op.MATMUL:
                for pointer in operands[:12:4]:
                    slots[self.memory.of(pointer)][None, operation.attributes.element, None] = None
        for group, found in slots.items():
            if len({slot[:2] for slot in found}) == 1 and any(index is None for _, _, index in found):
                slots[group] = {(*next(iter(found))[:2], None): None}
        return slots

    def _note_reads(self, operation: Operation) -> None:
        memory, name = self.memory, operation.name
        if operation not in self.direct:
            # A callee is the same in both runs, so its writes are repeated and need somewhere to go.
            self.read.update(memory.written_by(operation))
            self.changing.update(memory.written_by(operation))
        if name is Op.MATMUL:
            pointers = operation.operands[4:12:4]
        elif name in (Op.LOAD, Op.CAPACITY, Op.ADJOINT) or (name is Op.CALLBACK and not is_logged(operation)):
            pointers = captured_by(operation.regions[0]) if operation.regions else operation.operands
        else:
            return
        for pointer in (value for value in pointers if value.type is POINTER):
            groups = memory.reachable([pointer]) if name in (Op.CALLBACK, Op.ADJOINT) else [memory.of(pointer)]
            self.read.update(groups)
            if not memory.is_stable(operation, pointer) and not self._is_fresh(pointer):
                self.changing.update(groups)

    def _find_obstacle(self) -> str | None:
        memory = self.memory
        if self.is_deep and (memory.request.level > 1 or memory.request.transposes_rule):
            return "it reads arrays in a list or an object that are overwritten later, and is differentiated twice"
        for operation in self.operations:
            operands = operation.operands
            pointers = (value for value in (*operands, *operation.results) if value.type is POINTER)
            if operation not in self.direct and not self.lasting.isdisjoint(map(memory.of, pointers)):
                return "a function that is recursive or very large uses the arrays that it puts in a list or an object"
            if is_logged(operation) and operation not in self.activity.tainted:
                changed = [*operation.results, *(operands if operation.attributes.writes else ())]
                if operation not in self.direct:
                    return "it calls Python from inside a function that is recursive or very large"
                if any(group in self.read and not self._is_array(group) for group in memory.reachable(changed)):
                    return "it calls Python code that makes or changes a list or an object"
        return None

    def _held_for(self, operation: Operation) -> set[AliasClass]:
        """What the operation may find inside the buffers that it is given."""
        if operation.name not in (Op.CALLBACK, Op.ADJOINT):
            return set()
        groups = self.memory.reachable(captured_by(operation.regions[0]) if operation.regions else operation.operands)
        return {each.root() for group in groups for each in ([group] if group.collapsed else group.pointees.values())}

    def _is_array(self, group: AliasClass) -> bool:
        return len(self.slots[group]) <= 1 and not self.memory.holds_pointers(group) and self._can_copy(group)

    def _can_copy(self, group: AliasClass) -> bool:
        return len(self.slots[group]) == 1 or all(index is not None for _, _, index in self.slots[group])

    def element(self, group: AliasClass) -> Type | None:
        return next((type for _, type, _ in self.slots[group]), None)

    def copies(self, builder: Builder, old: Sequence[Value], current: Sequence[Value]) -> list[Value]:
        """Of the pointers that change; the other values stand. What is shared stays shared."""
        results = list(current)
        groups = [self.memory.of(value) if value.type is POINTER else None for value in old]

        if self.is_deep:
            chosen = [index for index, group in enumerate(groups) if group in self.changing]
            types, attributes = [POINTER] * len(chosen), Attributes(copies=True)
            mirrors = builder.emit(Op.MIRROR, [current[index] for index in chosen], types, attributes).results
            return [dict(zip(chosen, mirrors, strict=True)).get(index, value) for index, value in enumerate(current)]

        def copy_unless_among(index: int, earlier: list[int]) -> list[Value]:
            if not earlier:
                return [self.copy(builder, self.memory.of(old[index]), current[index])]
            same = builder.emit(Op.SAME, [current[index], current[earlier[0]]], [BOOL]).result
            return builder.branch(same, lambda: [results[earlier[0]]], lambda: copy_unless_among(index, earlier[1:]))

        for index, group in enumerate(groups):
            if group in self.changing:
                (results[index],) = copy_unless_among(index, [i for i in range(index) if groups[i] is group])
        return results

    def copy(self, builder: Builder, group: AliasClass, pointer: Value) -> Value:
        slots = list(self.slots[group])
        if not slots:
            return pointer
        if slots[0][2] is None:
            return copy_buffer(builder, pointer, slots[0][1], slots[0][0])

        def copy_record() -> Value:
            count = capacity(builder, pointer, INT)
            references = max(
                [index + 1 for _, type, index in slots if type is POINTER and index is not None], default=0
            )
            copy = builder.allocate(builder.scalar("maximum", count, constant(references, INT)), INT, True, references)

            def copy_slot(field: object, type: Type, index: Value) -> list[Value]:
                builder.store(copy, index, builder.load(pointer, index, type, field), field)
                return []

            for field, type, index in slots:
                place = constant(index, INT)
                builder.branch(builder.scalar("less", place, count), partial(copy_slot, field, type, place))
            return copy

        return unless_null(builder, pointer, copy_record)


class Shelf:
    """A growing array of records, each of which holds values of the same types."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.pointer = builder, builder.allocate(ZERO, POINTER)

    def put(self, index: Value, values: Sequence[Value]) -> None:
        builder, keys = self.builder, [Value(value.type, None) for value in values]
        record = Record(keys).pack(builder, dict(zip(keys, values, strict=True)).__getitem__)
        builder.emit(Op.RESERVE, [self.pointer, builder.add(index, ONE)], (), Attributes(element=POINTER))
        builder.store(self.pointer, index, record)

    def thin(self, count: Value) -> None:
        """Keeps every other one of so many records."""
        builder = self.builder

        def keep(index: Value, _: object) -> list[Value]:
            old = builder.add(index, index)
            builder.store(self.pointer, index, builder.load(self.pointer, old, POINTER))
            return []

        def drop(index: Value, _: object) -> list[Value]:
            builder.store(self.pointer, builder.add(half, index), NULL)
            return []

        half = builder.scalar("shift_right", count, ONE)
        builder.repeat(half, [], keep)
        builder.repeat(half, [], drop)

    def get(self, index: Value, like: Sequence[Value]) -> list[Value]:
        builder, keys = self.builder, [Value(value.type, None) for value in like]
        layout, record = Record(keys), builder.load(self.pointer, index, POINTER)
        return [layout.read(builder, record, key) for key in keys]
