"""Turns small private buffers into SSA values, which loops carry and branches yield."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.nodes import INT, POINTER, Op, Operation, Region, Type, Value, constant
from tangential._optimize.effects import BOUNDARIES, Analysis
from tangential._optimize.rewriting import Layout, Pass, each_function, private_buffers

Slot = tuple[Value, int, Type]

MOST_SLOTS = 256
_MOST_CHOICES = 4  # in a buffer this small, a variable index becomes a chain of selects


def _element_type(access: Operation) -> Type:
    return access.results[0].type if access.name is Op.LOAD else access.operands[2].type


def _slots_of(access: Operation) -> list[Slot] | None:
    """The slots that a load, store or accumulation may touch, if they are few."""
    pointer, index = access.operands[:2]
    type = _element_type(access)
    if index.constant is not None:
        return [(pointer, index.constant, type)]
    assert pointer.operation is not None
    count = pointer.operation.operands[0].constant
    if count is None or not 0 < count <= _MOST_CHOICES or type is POINTER:
        return None
    if type is not pointer.operation.attributes.element or pointer.operation.attributes.references:
        return None
    return [(pointer, position, type) for position in range(count)]


class _Promotion(Pass):
    def __init__(self, body: Region) -> None:
        super().__init__()
        self.slots: dict[Value, list[Slot]] = {}
        self.touched: dict[Operation, list[Slot]] = {}
        self.changed_in: dict[Operation, dict[Slot, None]] = defaultdict(dict)
        self.current: dict[Slot, Value] = {}
        candidates = private_buffers(body)
        if candidates:
            self.layout = Layout(body)
            self.suspensions = [self.layout.position[each] for each in body.operations if each.name is Op.SUSPEND]
            for pointer, uses in candidates.items():
                self._consider(pointer, uses)

    def _consider(self, pointer: Value, uses: list[Operation]) -> None:
        touched = {}
        for use in uses:
            if use.name is not Op.CLEAR:
                if (found := _slots_of(use)) is None:
                    return
                touched[use] = found
        slots = list(dict.fromkeys(slot for found in touched.values() for slot in found))
        holders = {use: self.layout.around(use, pointer.region) for use in uses}
        if len(slots) > MOST_SLOTS or any(each.name in BOUNDARIES for around in holders.values() for each in around):
            return
        writes = [use for use in uses if use.name is not Op.LOAD]
        position = self.layout.position
        assert pointer.operation is not None
        # What one resumption writes, the next one reads.
        if writes and any(position[pointer.operation] < each < position[writes[-1]] for each in self.suspensions):
            return
        self.slots[pointer] = slots
        self.touched.update(touched)
        for use in writes:
            if use.name is Op.CLEAR:
                self.touched[use] = [slot for slot in slots if slot[2] is not POINTER]
            for holder in holders[use]:
                self.changed_in[holder].update(dict.fromkeys(self.touched[use]))

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.touched:
            return self._access(operation, self.touched[operation])
        if operation.name is Op.ALLOCATE and operation.result in self.slots:
            self._zero(self.slots[operation.result])
            return (constant(0, POINTER),)
        if operation in self.changed_in:
            slots = list(self.changed_in[operation])
            return self._loop(operation, slots) if operation.name is Op.LOOP else self._branch(operation, slots)
        return self.copy(operation)

    def _zero(self, slots: list[Slot]) -> None:
        self.current.update((slot, constant(0, slot[2])) for slot in slots)

    def _access(self, operation: Operation, slots: list[Slot]) -> Sequence[Value]:
        builder, current = self.builder, self.current
        if operation.name is Op.CLEAR:
            self._zero(slots)
            return ()
        index = self.value(operation.operands[1])
        if operation.name is Op.LOAD:
            element = current[slots[0]]
            for slot in slots[1:]:
                element = builder.select(self._is_at(index, slot), current[slot], element)
            return (element,)
        for slot in slots:
            element = self.value(operation.operands[2])
            if operation.name is Op.ACCUMULATE:
                element = builder.scalar("sum", current[slot], element)
            if len(slots) > 1:
                element = builder.select(self._is_at(index, slot), element, current[slot])
            current[slot] = element
        return ()

    def _is_at(self, index: Value, slot: Slot) -> Value:
        return self.builder.scalar("equal", index, constant(slot[1], INT))

    def _loop(self, loop: Operation, slots: list[Slot]) -> Sequence[Value]:
        builder, current = self.builder, self.current
        limit, *initial = self.values(loop.operands)
        initial += [current[slot] for slot in slots]
        with builder.inside(self.open_body(loop, limit)) as body:
            current.update((slot, body.add_parameter(slot[2])) for slot in slots)
            body.outputs = self.inline(loop.regions[0]) + [current[slot] for slot in slots]
        builder.location = loop.location
        results = builder.close_loop(limit, initial, body, loop.attributes)
        current.update(zip(slots, results[len(loop.results) :], strict=True))
        return results[: len(loop.results)]

    def _branch(self, branch: Operation, slots: list[Slot]) -> Sequence[Value]:
        builder, current = self.builder, self.current
        condition = self.value(branch.operands[0])
        if condition.constant is not None:
            return self.copy(branch)
        before = {slot: current[slot] for slot in slots}
        arms = []
        for old in branch.regions:
            current.update(before)
            with builder.inside(builder.open(Op.IF)) as arm:
                arm.outputs = self.inline(old) + [current[slot] for slot in slots]
            arms.append(arm)
        results = self.close_if(branch, condition, arms)
        current.update(zip(slots, results[len(branch.results) :], strict=True))
        return results[: len(branch.results)]


@each_function
def promote_buffers(body: Region, _: Analysis) -> Pass | None:
    promotion = _Promotion(body)
    return promotion if promotion.slots else None
