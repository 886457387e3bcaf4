"""What the backend works out before it writes code: each region's effects, and where and how long buffers live."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from tangential._ir.aliases import AliasClass, Aliases
from tangential._ir.nodes import POINTER, Function, Op, Operation, Program, Region, Value
from tangential._ir.scalars import PRIMITIVES

Place = tuple[AliasClass, object]  # the buffers, and the field, that an access may touch

UNBOUNDED = 2**62
BRIEF = 4096  # iterations that are over too soon to matter to signals or to other threads
LARGEST_STACK_BUFFER = 1024
_MOST_MORE_SCRATCH = 4096  # of the stack that is left over
_ENTRY_STACK, _CALLEE_STACK = 24576, 2048
_MOST_IN_REGISTERS = 100  # values that are alive together; each one more costs LLVM dearly
_NEEDS_ONLY_DATA = frozenset({Op.LOAD, Op.STORE, Op.ACCUMULATE, Op.MATMUL})


@dataclass
class Effects:
    """Of a region, with those nested in it."""

    accessed: set[Place] = field(default_factory=set)  # by a load or a store
    replaced: set[Place] = field(default_factory=set)  # by a store of a pointer
    swept: set[AliasClass] = field(default_factory=set)  # by an operation on whole buffers
    calls: bool = False
    calls_back: bool = False
    checks: bool = False
    iterations: int = 0  # a bound on the work of its loops
    weight: int = 0  # roughly, LLVM's time over it, in additions

    def include(self, inner: Effects, times: int) -> None:
        self.accessed |= inner.accessed
        self.replaced |= inner.replaced
        self.swept |= inner.swept
        self.calls |= inner.calls
        self.calls_back |= inner.calls_back
        self.checks |= inner.checks
        self.weight += inner.weight
        self.iterations = min(self.iterations + times * inner.iterations, UNBOUNDED)


@dataclass
class Lifetime:
    """Where an owned pointer is last used: an operation of its own region, or None for that region's outputs."""

    last: Operation | None
    uses_there: int = 0


class Plan:
    """A pointer is either owned, holding one count that is given up after its last use, or borrowed.

    Borrowed are a function's parameters, buffers on the stack, and pointers loaded from a slot that cannot be
    overwritten meanwhile. Using one of the last counts as using the buffer that holds the slot.
    """

    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.functions = program.functions()
        given = [*program.entry.body.parameters, *(program.resume.body.parameters if program.resume else ())]
        self.outlives_failure = set(self.aliases.reachable(given))
        self.seen_by_python = set(self.outlives_failure)
        self.effects: dict[Region, Effects] = {}
        self.called: dict[Function, None] = {}
        self.sites: list[Operation] = []
        self.growing: set[AliasClass] = set()
        self.tapes: set[AliasClass] = set()
        self.dereferenced: set[Value] = set()
        self.on_stack: set[Value] = set()
        self.scratch: dict[Value, int] = {}  # made again and again, and put on the stack up to so many bytes
        self.owned: dict[Value, Lifetime] = {}
        self.dying: dict[Operation | Region, list[Value]] = defaultdict(list)
        self._escaping: set[Value] = set()
        self._measured: set[Value] = set()
        self._lenders: dict[Value, Value] = {}
        self._current: dict[Region | None, Operation | None] = {}

        self._replaced_anywhere: set[Place] = set()
        for function in self.functions:
            effects = self._survey(function.body)
            effects.weight += max(len(function.body.parameters) + len(function.body.outputs) - _MOST_IN_REGISTERS, 0)
            self._replaced_anywhere |= effects.replaced
        for function in self.functions:
            self._stack_left = _CALLEE_STACK if function in self.called else _ENTRY_STACK
            earlier = len(self.scratch)
            self._follow_pointers(function.body)
            for pointer in (own := list(self.scratch)[earlier:]):
                self.scratch[pointer] += min(self._stack_left // len(own), _MOST_MORE_SCRATCH) // 64 * 64
        for pointer, lifetime in self.owned.items():
            assert pointer.region is not None
            self.dying[lifetime.last or pointer.region].append(pointer)

    def place(self, access: Operation) -> Place:
        return self.aliases.of(access.operands[0]), access.attributes.field

    def weight(self, operation: Operation) -> int:
        return _own_weight(operation) + sum(self.effects[region].weight for region in operation.regions)

    def is_last_use(self, pointer: Value, user: Operation) -> bool:
        lifetime = self.owned.get(pointer)
        return lifetime is not None and lifetime.last is user and lifetime.uses_there == 1

    def _survey(self, region: Region) -> Effects:
        effects = self.effects[region] = Effects()
        for operation in region.operations:
            name, operands = operation.name, operation.operands
            effects.weight += _own_weight(operation)
            if name in _NEEDS_ONLY_DATA:
                self.dereferenced.update(operands[0:12:4])
            elif name in (Op.CLEAR, Op.CAPACITY):
                self._measured.add(operands[0])
            else:
                self._escaping.update(operand for operand in operands if operand.type is POINTER)
            if name in (Op.LOAD, Op.STORE):
                effects.accessed.add(self.place(operation))
                if name is Op.STORE and operands[2].type is POINTER:
                    effects.replaced.add(self.place(operation))
                    self._escaping.add(operands[2])
            elif name is Op.CHECK or operation.runs_python:
                self.sites.append(operation)
                effects.calls_back |= name is Op.CALLBACK
                effects.checks |= name is Op.CHECK
                self.seen_by_python.update(self.aliases.reachable([*operands, *operation.results]))
            elif name is Op.ALLOCATE and operation.attributes.is_tape:
                self.tapes.add(self.aliases.of(operation.result))
            elif name is Op.RESERVE:
                self.growing.add(self.aliases.of(operands[0]))
            elif name in (Op.CLEAR, Op.MATMUL, Op.MIRROR, Op.CALLBACK):
                effects.swept.update(self.aliases.of(operand) for operand in operands if operand.type is POINTER)
                effects.iterations = UNBOUNDED
            elif name is Op.CALL:
                self.called[operation.attributes.function] = None
                effects.calls, effects.iterations = True, UNBOUNDED
            elif name is Op.LOOP:
                trips = max(operands[0].high, 0)
                effects.iterations += trips
                effects.include(self._survey(operation.regions[0]), trips)
            elif name is Op.IF:
                for branch in operation.regions:
                    effects.include(self._survey(branch), 1)
        self._escaping.update(region.outputs)
        return effects

    def _follow_pointers(self, region: Region) -> None:
        for operation in region.operations:
            self._current[region] = operation
            self._use(operation.operands)
            for inner in operation.regions:
                # A parameter that is never used is released with the region's end.
                self.owned.update({value: Lifetime(None) for value in inner.parameters if value.type is POINTER})
                self._follow_pointers(inner)
            for result in operation.results:
                if result.type is POINTER and not self._can_borrow(operation, region):
                    self.owned[result] = Lifetime(operation)
        self._current[region] = None
        self._use(region.outputs)

    def _use(self, values: list[Value]) -> None:
        for value in values:
            if value.type is POINTER:
                value = self._lenders.get(value, value)
                if (lifetime := self.owned.get(value)) is not None:
                    user = self._current[value.region]
                    lifetime.uses_there = lifetime.uses_there + 1 if lifetime.last is user else 1
                    lifetime.last = user

    def _can_borrow(self, operation: Operation, region: Region) -> bool:
        result = operation.result
        if operation.name is Op.LOAD:
            effects, holder = self.effects[region], operation.operands[0]
            if self.place(operation) in (self._replaced_anywhere if effects.calls else effects.replaced):
                return False
            self._lenders[result] = self._lenders.get(holder, holder)
            return True
        if operation.name is not Op.ALLOCATE or result in self._escaping:
            return False
        count, element = operation.operands[0].constant, operation.attributes.element
        if element is POINTER or operation.attributes.references:
            return False
        if count is None:
            if region.kind is Op.LOOP and result not in self._measured and self._stack_left >= LARGEST_STACK_BUFFER:
                self._stack_left -= LARGEST_STACK_BUFFER
                self.scratch[result] = LARGEST_STACK_BUFFER
            return False
        if not 0 <= count * element.size <= min(LARGEST_STACK_BUFFER, self._stack_left):
            return False
        self._stack_left -= count * element.size
        self.on_stack.add(result)
        return True


def _own_weight(operation: Operation) -> int:
    if operation.name in PRIMITIVES:
        return 4 if PRIMITIVES[operation.name].external else 1
    spilled = 4 * max(len(operation.results) - _MOST_IN_REGISTERS, 0)
    return spilled + (80 if operation.name is Op.LOOP else len(operation.operands))
