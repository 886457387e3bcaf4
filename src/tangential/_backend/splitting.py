"""Writes a large function as many small ones, because LLVM's time grows much faster than a function's length.

What is left of the function calls its parts in turn, and values pass between them through a frame in the heap. A
part finds its places in the frame, and the numbers of its sites, in a table. So parts that do the same work on other
values, as a model's layers do, have the same code, and that is compiled once.
"""

from __future__ import annotations

from collections.abc import Sequence

from tangential._backend.functions import FunctionWriter
from tangential._backend.memory import stack_size
from tangential._backend.module import TYPES, Module, Tags
from tangential._backend.plan import BRIEF
from tangential._backend.threads import SharingWriter
from tangential._ir.nodes import POINTER, ZERO, Function, Op, Operation, Region, Value

# By weight. A loop's body is where the time goes, so it is left whole for longer.
LARGEST_WHOLE, LARGEST_WHOLE_LOOP, LARGEST_PART = 1000, 2500, 300
LARGEST_OPTIMIZED = 20_000  # of code that runs once
_FEW_TURNS = 64


def writer_for(module: Module, function: Function) -> FunctionWriter:
    is_large = module.plan.effects[function.body].weight > LARGEST_WHOLE
    module.is_hot |= not is_large
    return (_Caller if is_large else SharingWriter)(module, function)


class _Caller(FunctionWriter):
    """Keeps only the control flow that is too large for one part, and no value in a register.

    LLVM takes quadratic time over values that are alive together, and over long runs of loads and stores. So each value
    goes to its place before the next is read, and this function is not optimized.
    """

    attributes = "noinline optnone #0"

    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(module, function)
        self._places: dict[Value, int] = {}
        self._frame_size = 0

    def place(self, value: Value) -> int:
        """A buffer that would be on the stack is in the frame itself."""
        if value not in self._places:
            self._places[value] = self._frame_size
            self._frame_size += (stack_size(value) + 7) // 8 if value in self.plan.on_stack else 1
        return self._places[value]

    def _address(self, value: Value) -> str:
        return self.emit(f"getelementptr inbounds i64, ptr %frame, i64 {self.place(value)}")

    def name(self, value: Value) -> str:
        if value.constant is not None or value in self.names:
            return super().name(value)
        return self.emit(f"load {TYPES[value.type]}, ptr {self._address(value)}")

    def note_definitions(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.names:
                self._put(value, self.names.pop(value))

    def _put(self, value: Value, name: str) -> None:
        self.do(f"store {TYPES[value.type]} {name}, ptr {self._address(value)}")

    def _move(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self._put(target, self.name(source))

    def read_slot(self, slots: str, index: int, value: Value) -> None:
        super().read_slot(slots, index, value)
        self.note_definitions([value])

    def keeps_local(self, pointer: Value) -> bool:
        return False

    def code(self) -> str:
        arguments = f"ptr %run, i64 {self._frame_size}, i64 3, i64 0, i64 0"
        self.prologue.append(f"  %frame.header = call ptr {self.module.support('allocate')}({arguments})")
        self.prologue.append("  %frame = load ptr, ptr %frame.header")
        return super().code()

    def write_if(self, operation: Operation) -> None:
        then, otherwise, join = self.fresh("then"), self.fresh("otherwise"), self.fresh("join")
        self.do(f"br {self.typed(operation.operands[0])}, label %{then}, label %{otherwise}")
        for block, region in zip((then, otherwise), operation.regions, strict=True):
            self.begin(block)
            self.region(region)
            self._move(region.outputs, operation.results)
            self.jump(join)
        self.begin(join)

    def write_loop(self, operation: Operation) -> None:
        """Between iterations, the state is in the places of the results."""
        (limit, *initial), body, results = operation.operands, operation.regions[0], operation.results
        for value in initial:
            if value.type is POINTER:
                self.hand_over(value, operation)
        self._move([ZERO, *initial], results)
        end, top = self.only_if(self.emit(f"icmp sgt {self.typed(limit)}, 0")), self.fresh("loop")
        self.fall_into(top)
        self._move(results, body.parameters)
        was_repeating, self.repeats = self.repeats, True
        self.region(body)
        self.repeats = was_repeating
        self._move(body.outputs[1:], results[1:])
        effects = self.plan.effects[body]
        if limit.high * (1 + effects.iterations) > BRIEF:
            self.poll(str(effects.weight + min(effects.iterations, BRIEF)))
        counter = self.emit(f"add i64 {self.name(body.parameters[0])}, 1")
        self._put(results[0], counter)
        more = self.emit(f"icmp slt i64 {counter}, {self.name(limit)}")
        self.do(f"br i1 {self.emit(f'and {self.typed(body.outputs[0])}, {more}')}, label %{top}, label %{end}")
        self.begin(end)

    def leave(self) -> None:
        self.call_support("release", "ptr %frame.header")

    def operations(self, region: Region) -> None:
        groups = self._divide(region.operations)
        needed_later = {*region.outputs, *self.plan.dying.get(region, ())}
        shared = []
        for group in reversed(groups):
            shared.append({result for operation in group for result in operation.results if result in needed_later})
            needed_later.update(self._uses(group))
        for group, results in zip(groups, reversed(shared), strict=True):
            if self._is_too_large(group[0]):
                self.operation(group[0])
            else:
                self._call_part(group, results)

    def _is_too_large(self, operation: Operation) -> bool:
        largest = LARGEST_WHOLE_LOOP if operation.name is Op.LOOP or self.repeats else LARGEST_WHOLE
        is_wide = operation.name in (Op.CALLBACK, Op.MIRROR) and self.plan.weight(operation) > LARGEST_PART
        return is_wide or (bool(operation.regions) and self.plan.weight(operation) > largest)

    def _divide(self, operations: Sequence[Operation]) -> list[list[Operation]]:
        """A loop of any length is a part by itself, which makes it likely to be the same as another."""
        groups: list[list[Operation]] = []
        room = 0
        for operation in operations:
            weight = self.plan.weight(operation)
            alone = self._is_too_large(operation) or (operation.name is Op.LOOP and operation.operands[0].high > BRIEF)
            if alone or room <= 0 or weight > room:
                groups.append([])
                room = LARGEST_PART
            groups[-1].append(operation)
            room = 0 if alone else room - weight
        return groups

    def _uses(self, group: Sequence[Operation]) -> list[Value]:
        uses, pending = [], list(group)
        for operation in pending:
            uses += [*operation.operands, *self.plan.dying.get(operation, ())]
            for region in operation.regions:
                uses += region.outputs
                pending += region.operations
        return uses

    def _is_hot(self, operations: Sequence[Operation]) -> bool:
        """What runs once is over in microseconds. That matters only in a function that has no long loop."""
        whole, loops = self.plan.effects[self.function.body], (each for each in operations if each.name is Op.LOOP)
        if self.repeats or (whole.iterations <= BRIEF and whole.weight <= LARGEST_OPTIMIZED):
            return True
        inner = sum(self.plan.effects[region].iterations for each in operations for region in each.regions)
        return inner > 0 or any(loop.operands[0].high > _FEW_TURNS for loop in loops)

    def _call_part(self, operations: Sequence[Operation], shared: set[Value]) -> None:
        module, part = self.module, _Part(self, shared)
        code, parameters = part.write(operations), "ptr %run, i64 %depth, ptr %frame, ptr noalias %table"
        holder = module.part(parameters, code, self._is_hot(operations), part.table)
        table, entries = f"@table.{len(module.definitions)}", ", ".join(f"i32 {entry}" for entry in part.table)
        module.definitions.append(f"{table} = private constant [{len(part.table)} x i32] [{entries}]")
        callee = self.emit(f"load volatile ptr, ptr {holder}")
        self.do(f"call void {callee}(ptr %run, i64 {self.depth}, ptr %frame, ptr {table})")


class _Part(SharingWriter):
    """Its accesses to the frame are volatile, or LLVM would pack unrelated values because they are neighbours there."""

    def __init__(self, caller: _Caller, shared: set[Value]) -> None:
        super().__init__(caller.module, caller.function)
        self.caller, self.shared = caller, shared
        self.repeats, self.depth = caller.repeats, "%depth"
        self.tags = Tags(self.module, "part")
        self.table: list[int] = []
        self._written: list[str] = []  # the lines before those of the current outermost operation

    def write(self, operations: Sequence[Operation]) -> str:
        for operation in operations:
            self.operation(operation)
            for result in operation.results:
                if result in self.shared and result not in self.plan.on_stack:
                    self.do(f"store volatile {self.typed(result)}, ptr {self._address(result)}{self.tags['frame']}")
            self._written += self.lines
            self.lines = []
        self.lines = [*self._written, "  ret void"]
        return self.code()

    def _look_up(self, entry: int) -> str:
        self.table.append(entry)
        return self.emit(f"entry {len(self.table) - 1}")

    def _address(self, value: Value) -> str:
        return self.emit(f"getelementptr inbounds i64, ptr %frame, i64 {self._look_up(self.caller.place(value))}")

    def _fetch(self, value: Value) -> None:
        """Read a value of the caller's just before the outermost operation that is the first to use it."""
        if value.constant is not None or value in self.names or value in self._data:
            return
        current, self.lines = self.lines, self._written
        if value in self.plan.on_stack:
            self._data[value] = self._address(value)
        else:
            place = f"ptr {self._address(value)}{self.tags['frame']}"
            self.names[value] = self.emit(f"load volatile {TYPES[value.type]}, {place}")
            self.note_definitions([value])
        self.lines = current

    def name(self, value: Value) -> str:
        self._fetch(value)
        return super().name(value)

    def known_data(self, pointer: Value) -> str | None:
        self._fetch(pointer)
        return super().known_data(pointer)

    def keeps_local(self, pointer: Value) -> bool:
        return pointer not in self.shared

    def stack_buffer(self, pointer: Value) -> str:
        return self._address(pointer) if pointer in self.shared else super().stack_buffer(pointer)

    def site_number(self, operation: Operation) -> str:
        return self._look_up(self.module.sites[operation])
