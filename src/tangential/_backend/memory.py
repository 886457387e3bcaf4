"""The part of the function writer that deals with buffers and their counts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tangential._backend.instructions import InstructionWriter
from tangential._backend.module import TYPES, Module
from tangential._backend.native.layout import EVERY_SLOT, OFFSETS
from tangential._ir.nodes import BOOL, FLOAT64, INT, POINTER, Op, Operation, Type, Value

_STORED_TYPES = {**TYPES, BOOL: "i8"}
_REORDERED_ADD = "fadd reassoc nsz contract"


def _shift(element: Type) -> int:
    return element.size.bit_length() - 1


class MemoryWriter(InstructionWriter):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.slot_count = 0  # of the array that passes values to support code
        self.access_group = ""  # metadata for the accesses of a parallel loop
        self.partial_sums: dict[Operation, str] = {}
        self._data: dict[Value, str] = {}
        self._given_away: set[Value] = set()
        self._maybe_null: set[Value] = set()

    def field(self, structure: str, name: str) -> str:
        return self.emit(f"getelementptr inbounds i64, ptr {structure}, i64 {OFFSETS[name]}")

    # Slots.

    def slot(self, slots: str, index: int) -> str:
        if slots == "%slots":
            self.slot_count = max(self.slot_count, index + 1)
        return self.emit(f"getelementptr inbounds i64, ptr {slots}, i64 {index}")

    def write_slots(self, slots: str, values: Sequence[Value]) -> None:
        for index, value in enumerate(values):
            wide = _slot_type(value.type)
            name = self.convert(self.name(value), value.type, wide)
            self.do(f"store {TYPES[wide]} {name}, ptr {self.slot(slots, index)}")

    def read_slots(self, slots: str, values: Sequence[Value]) -> None:
        for index, value in enumerate(values):
            self.read_slot(slots, index, value)

    def read_slot(self, slots: str, index: int, value: Value) -> None:
        wide = _slot_type(value.type)
        loaded = self.emit(f"load {TYPES[wide]}, ptr {self.slot(slots, index)}")
        self.names[value] = self.convert(loaded, wide, value.type)

    # Counts.

    def retain(self, pointer: Value) -> None:
        if pointer.constant is not None:
            return
        after = (
            None if pointer.made_by(Op.ALLOCATE) else self.only_if(self.emit(f"icmp ne {self.typed(pointer)}, null"))
        )
        address, tag = self.field(self.name(pointer), "count"), self.tags["count"]
        count = self.emit(f"add i64 {self.emit(f'load i64, ptr {address}{tag}')}, 1")
        self.do(f"store i64 {count}, ptr {address}{tag}")
        if after:
            self.fall_into(after)

    def hand_over(self, pointer: Value, user: Operation) -> None:
        """Give the operation a count of its own: this value's, if it needs that no longer."""
        if self.plan.is_last_use(pointer, user):
            self._given_away.add(pointer)
        else:
            self.retain(pointer)

    def hand_over_outputs(self, outputs: Sequence[Value], dying: Sequence[Value]) -> None:
        spare = dict.fromkeys(dying)
        for output in outputs:
            if output in spare:
                del spare[output]
            elif output.type is POINTER:
                self.retain(output)
        self.release(list(spare))

    def release(self, pointers: Sequence[Value]) -> None:
        for pointer in pointers:
            if pointer in self._maybe_null:
                after = self.only_if(self.emit(f"icmp ne {self.typed(pointer)}, null"))
                self.call_support("release", self.typed(pointer))
                self.fall_into(after)
            elif pointer not in self._given_away:
                self.call_support("release", self.typed(pointer))

    # Addresses.

    def note_definitions(self, values: Sequence[Value]) -> None:
        """Load each new pointer's data address once, unless `reserve` may change it."""
        plan = self.plan
        for value in values:
            if value in self._maybe_null:
                continue
            if value in plan.dereferenced and value not in plan.on_stack and plan.aliases.of(value) not in plan.growing:
                self._data[value] = self._load_header(self._readable_header(value), value, "data")

    def known_data(self, pointer: Value) -> str | None:
        return self._data.get(pointer)

    def data_of(self, pointer: Value) -> str:
        """The pointer may be null."""
        return self.known_data(pointer) or self._load_header(self._readable_header(pointer), pointer, "data")

    def size_of(self, pointer: Value) -> str:
        """In bytes."""
        if pointer in self.plan.on_stack:
            return str(stack_size(pointer))
        if pointer in self._maybe_null:
            assert pointer.operation is not None
            count, element = pointer.operation.operands[0], pointer.operation.attributes.element
            return self.emit(f"shl {self.typed(count)}, {_shift(element)}")
        return self._load_header(self._readable_header(pointer), pointer, "capacity")

    def _readable_header(self, pointer: Value) -> str:
        if pointer.made_by(Op.ALLOCATE):
            return self.name(pointer)
        null = self.emit(f"icmp eq {self.typed(pointer)}, null")
        return self.emit(f"select i1 {null}, ptr {self.module.empty_header()}, {self.typed(pointer)}")

    def _header_tag(self, pointer: Value, name: str) -> str:
        return self.tags[name, self.plan.aliases.of(pointer)]

    def _load_header(self, header: str, pointer: Value, name: str) -> str:
        type = "ptr" if name == "data" else "i64"
        return self.emit(f"load {type}, ptr {self.field(header, name)}{self._header_tag(pointer, name)}")

    def _element(self, access: Operation, type: Type) -> str:
        """The end of a load or a store: its address and metadata."""
        pointer, index = access.operands[:2]
        data = self.known_data(pointer) or self._load_header(self.name(pointer), pointer, "data")
        address = self.emit(f"getelementptr inbounds {_STORED_TYPES[type]}, ptr {data}, {self.typed(index)}")
        return f"ptr {address}{self.tags[self.plan.place(access)]}{self.access_group}"

    # Operations.

    def write_allocate(self, operation: Operation) -> None:
        attributes, count, result = operation.attributes, operation.operands[0], operation.result
        element, zeroed = attributes.element, attributes.zeroed
        if result in self.plan.on_stack:
            self._data[result] = self.stack_buffer(result)
            if zeroed:
                self._clear_on_stack(result)
            return
        references = EVERY_SLOT if element is POINTER else attributes.references
        arguments = f"ptr %run, {self.typed(count)}, i64 {_shift(element)}, i64 {int(zeroed)}, i64 {references}"
        call = f"call ptr {self.support('allocate')}({arguments})"
        if result in self.plan.scratch and self.keeps_local(result):
            self._allocate_scratch(operation, call)
        else:
            self.names[result] = self.emit(call)

    def keeps_local(self, pointer: Value) -> bool:
        """Whether every use of the pointer is written by this writer."""
        return True

    def _allocate_scratch(self, operation: Operation, call: str) -> None:
        """If the buffer fits on the stack, its header is null."""
        count, result, shift = operation.operands[0], operation.result, _shift(operation.attributes.element)
        room = self.plan.scratch[result]
        local = self.local(f"[{room} x i8], align 64")
        small, large, after = self.fresh("small"), self.fresh("large"), self.fresh("after")
        fits = self.emit(f"icmp ule {self.typed(count)}, {room >> shift}")
        self.do(f"br i1 {fits}, label %{small}, label %{large}")
        self.begin(small)
        if operation.attributes.zeroed:
            size = self.emit(f"shl {self.typed(count)}, {shift}")
            self.do(f"call void @llvm.memset.p0.i64(ptr {local}, i8 0, i64 {size}, i1 false)")
        self.jump(after)
        self.begin(large)
        header = self.emit(call)
        data = self._load_header(header, result, "data")
        self.fall_into(after)
        self.names[result] = self.emit(f"phi ptr [null, %{small}], [{header}, %{large}]")
        self._data[result] = self.emit(f"phi ptr [{local}, %{small}], [{data}, %{large}]")
        self._maybe_null.add(result)

    def stack_buffer(self, pointer: Value) -> str:
        size = stack_size(pointer)
        return self.local(f"[{size} x i8], align {64 if size > 64 else 16}")  # or each vector would span two lines

    def _clear_on_stack(self, pointer: Value) -> None:
        data = self.known_data(pointer)
        self.do(f"call void @llvm.memset.p0.i64(ptr {data}, i8 0, i64 {stack_size(pointer)}, i1 false)")

    def write_reserve(self, operation: Operation) -> None:
        pointer, count = operation.operands
        header, shift = self.name(pointer), _shift(operation.attributes.element)

        def exceeds(name: str) -> str:
            held = self.emit(f"lshr i64 {self._load_header(header, pointer, name)}, {shift}")
            return self.emit(f"icmp sgt {self.typed(count)}, {held}")

        done = self.only_if(exceeds("capacity"))
        ready = self.only_if(exceeds("ready"), unlikely=True)
        self.call_support("grow", f"ptr {header}", self.typed(count), f"i64 {shift}")
        self.fall_into(ready)
        size = self.emit(f"shl {self.typed(count)}, {shift}")
        self.do(f"store i64 {size}, ptr {self.field(header, 'capacity')}{self._header_tag(pointer, 'capacity')}")
        self.fall_into(done)

    def write_capacity(self, operation: Operation) -> None:
        size = self.size_of(operation.operands[0])
        self.names[operation.result] = self.emit(f"lshr i64 {size}, {_shift(operation.attributes.element)}")

    def write_clear(self, operation: Operation) -> None:
        if operation.operands[0] in self.plan.on_stack:
            self._clear_on_stack(operation.operands[0])
        else:
            self.call_support("clear", self.typed(operation.operands[0]))

    def write_mirror(self, operation: Operation) -> None:
        count = len(operation.operands)
        self.slot_count = max(self.slot_count, count + 2)
        self.write_slots("%slots", operation.operands)
        self.call_support("mirror", "ptr %slots", f"i64 {count}", f"i64 {operation.attributes.copies:d}")
        self.read_slots("%slots", operation.results)

    def write_load(self, operation: Operation) -> None:
        result = operation.result
        loaded = self.emit(f"load {_STORED_TYPES[result.type]}, {self._element(operation, result.type)}")
        self.names[result] = self.emit(f"icmp ne i8 {loaded}, 0") if result.type is BOOL else loaded
        if result in self.plan.owned:
            self.retain(result)

    def write_store(self, operation: Operation) -> None:
        value = operation.operands[2]
        if value.type is POINTER:
            self.hand_over(value, operation)
        element = self._element(operation, value.type)
        if value.type is BOOL:
            self.do(f"store i8 {self.emit(f'zext {self.typed(value)} to i8')}, {element}")
        elif value.type is POINTER:
            old = self.emit(f"load ptr, {element}")
            self.do(f"store {self.typed(value)}, {element}")
            self.call_support("release", f"ptr {old}")
        else:
            self.do(f"store {self.typed(value)}, {element}")

    def write_accumulate(self, operation: Operation) -> None:
        value, partial = operation.operands[2], self.partial_sums.get(operation)
        self._add_to(
            f"ptr {partial}" if partial else self._element(operation, value.type), value.type, self.name(value)
        )

    def _add_to(self, place: str, type: Type, term: str) -> None:
        old = self.emit(f"load {TYPES[type]}, {place}")
        self.do(f"store {TYPES[type]} {self.emit(f'{_REORDERED_ADD} {TYPES[type]} {old}, {term}')}, {place}")

    def start_partial_sums(self, accumulations: Sequence[Operation]) -> list[Operation]:
        """Returns one of the accumulations for each element that they add to."""
        first: dict[tuple[Value, ...], Operation] = {}
        for operation in accumulations:
            leader = first.setdefault(tuple(operation.operands[:2]), operation)
            if leader is operation:
                type = TYPES[operation.operands[2].type]
                self.partial_sums[leader] = self.local(type)
                self.do(f"store {type} 0.0, ptr {self.partial_sums[leader]}")
            self.partial_sums[operation] = self.partial_sums[leader]
        return list(first.values())

    def finish_partial_sums(self, leaders: Sequence[Operation]) -> None:
        for operation in leaders:
            pointer, index, value = operation.operands
            total = self.emit(f"load {TYPES[value.type]}, ptr {self.partial_sums[operation]}")
            # If nothing was added, the index may never have been checked.
            exists = pointer in self.plan.on_stack and 0 <= index.low <= index.high < pointer.low
            after = None if exists else self.only_if(self.convert(total, value.type, BOOL))
            self._add_to(self._element(operation, value.type), value.type, total)
            if after:
                self.fall_into(after)

    def write_same(self, operation: Operation) -> None:
        first, second = operation.operands
        self.names[operation.result] = self.emit(f"icmp eq {self.typed(first)}, {self.name(second)}")

    def write_address(self, operation: Operation) -> None:
        self.names[operation.result] = self.emit(f"ptrtoint {self.typed(operation.operands[0])} to i64")

    def write_matmul(self, operation: Operation) -> None:
        operands, element = operation.operands, operation.attributes.element
        for matrix in range(3):
            pointer, offset, *strides = operands[4 * matrix : 4 * matrix + 4]
            start = self.emit(f"getelementptr {TYPES[element]}, ptr {self.data_of(pointer)}, {self.typed(offset)}")
            for position, word in enumerate([f"ptr {start}", *map(self.typed, strides)]):
                self.do(f"store {word}, ptr {self.slot('%slots', 3 * matrix + position)}")
        flags = [f"i64 {flag:d}" for flag in (operation.attributes.linear, operation.attributes.overwrites)]
        self.call_support(f"matmul_{element.name}", "ptr %slots", *map(self.typed, operands[12:]), *flags)

    def write_kernel(self, operation: Operation) -> None:
        kernel, operands = operation.attributes.kernel, iter(operation.operands)
        pointers = list(itertools.islice(operands, kernel.inputs))
        places = [self.emit(f"getelementptr i8, ptr {self.data_of(x)}, {self.typed(next(operands))}") for x in pointers]
        for result, element in zip(operation.results, kernel.outputs, strict=True):
            arguments = f"ptr %run, {self.typed(next(operands))}, i64 {_shift(element)}, i64 0, i64 0"
            self.names[result] = self.emit(f"call ptr {self.support('allocate')}({arguments})")
            places.append(self._load_header(self.name(result), result, "data"))
        for position, word in enumerate([*(f"ptr {place}" for place in places), *map(self.typed, operands)]):
            self.do(f"store {word}, ptr {self.slot('%slots', position)}")
        dimensions, steps = (self.slot("%slots", len(places) + skipped) for skipped in (0, kernel.dimensions))
        found = self.emit(f"load ptr, ptr {self.module.loop_of(kernel.symbol)}")
        loop, data = (self.emit(f"load ptr, ptr {self.slot(found, at)}") for at in (0, 1))
        self.do(f"call void {loop}(ptr %slots, ptr {dimensions}, ptr {steps}, ptr {data}) nounwind")


def _slot_type(type: Type) -> Type:
    return FLOAT64 if type.is_float else INT if type is BOOL else type


def stack_size(pointer: Value) -> int:
    assert pointer.operation is not None
    return int(pointer.operation.operands[0].constant * pointer.operation.attributes.element.size)
