"""Memory as one derivative sees it: alias classes, ports, and what is never overwritten."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tangential._autodiff.request import Request
from tangential._autodiff.scope import Scope, captured_by
from tangential._ir.aliases import AliasClass, Aliases
from tangential._ir.nodes import POINTER, Function, Op, Operation, Program, Region, Value

EVERY_FIELD = object()
_KEEP_NO_POINTER = frozenset(
    {Op.LOAD, Op.ACCUMULATE, Op.CLEAR, Op.RESERVE, Op.CAPACITY, Op.SAME, Op.ADDRESS, Op.MATMUL, Op.CALLBACK, Op.FORBID}
)


def is_new(pointer: Value) -> bool:
    return pointer.made_by(Op.ALLOCATE) or pointer.made_by(Op.PORT)


def field_of(operation: Operation) -> object:
    return operation.attributes.field


class Memory(Aliases):
    """The classes are finer than the whole program's, which may join a port to the array that it belongs to.

    An array that is given a shadow stays apart from its other names unless it is written, so that what is read
    through those names is constant.
    """

    def __init__(self, request: Request, scope: Scope) -> None:
        super().__init__(Program(Function("nothing")))
        self.request, self.scope = request, scope
        self.outside = [value for value in captured_by(scope.region) if value.type is POINTER]
        self.shadowings = [operation for operation in scope.operations if self.is_own(operation, Op.WITH_SHADOW)]
        for operation in scope.operations:
            if not self.is_own(operation, Op.WITH_SHADOW):
                self._visit(operation)
        mirrors = [operation for operation in scope.operations if operation.name is Op.MIRROR]
        self._ports = self._find_ports()
        self._find_escapes()
        while True:
            while any(map(self._visit_mirror, mirrors)) or self._join_outside():
                pass
            self._find_writes()
            if not self._join_written_shadowings():
                break
        self.ports = {port.root() for port in self._ports}
        self.from_outside = set(self.reachable(self.outside)) - self.ports
        self.grown = {self.of(operation.operands[0]) for operation in scope.operations if operation.name is Op.RESERVE}
        # The shadows of these classes are found inside the mirror of a graph of records.
        makers = (operation for operation in scope.operations if operation.name in (Op.MIRROR, Op.CALLBACK))
        mirrored = [*self.outside, *(result for operation in makers for result in operation.results)]
        holders = [pointer for pointer in mirrored if pointer.type is POINTER and self.holds_pointers(self.of(pointer))]
        self.linked = set(self.reachable(holders))

    def is_own(self, operation: Operation, name: str) -> bool:
        return operation.name == name and operation.attributes.level == self.request.level

    @staticmethod
    def holds_pointers(group: AliasClass) -> bool:
        return group.collapsed or bool(group.pointees)

    def _find_ports(self) -> list[AliasClass]:
        """The ports that code outside the region can reach. The others are only temporaries of the linear part."""
        request = self.request
        visible = set(self.reachable([*self.outside, *self.scope.region.outputs]))
        ports = [self.of(pointer) for pointer in self.outside if pointer in request.ports]
        inner = [self.of(operation.result) for operation in self.scope.operations if self.is_own(operation, Op.PORT)]
        ports += [group for group in inner if group in visible]
        # A port that is found in a list is known by its use.
        listed = {request.aliases.of(port) for port in request.ports}
        for pointer in self._used_as_ports():
            if self.of(pointer) in visible and request.aliases.of(pointer) in listed:
                ports.append(self.of(pointer))
        return ports

    def _used_as_ports(self) -> Iterator[Value]:
        for operation in self.scope.operations:
            if self.is_own(operation, Op.WITH_SHADOW):
                yield operation.operands[1]
            elif self.is_own(operation, Op.WITH_TANGENT):
                source = _before_conversion(operation.operands[1])
                if source and source.name is Op.LOAD:
                    yield source.operands[0]
            elif operation.name in (Op.STORE, Op.ACCUMULATE):
                source = _before_conversion(operation.operands[2])
                if source and self.is_own(source, Op.TANGENT_OF):
                    yield operation.operands[0]

    def _join_outside(self) -> bool:
        ports = {port.root() for port in self._ports}
        first: dict[AliasClass, AliasClass] = {}
        changed = False
        for group in self.reachable(self.outside):
            if group.members and group not in ports:
                other = first.setdefault(self.request.aliases.of(group.members[0]), group)
                changed |= other.root() is not group.root()
                self._unify(other, group)
        return changed

    def _join_written_shadowings(self) -> bool:
        pairs = [
            (self.of(operation.result), self.of(operation.operands[0]))
            for operation in self.shadowings
            if self.of(operation.result) in self.written or not self.is_final(operation, operation.operands[0])
        ]
        changed = any(this is not that for this, that in pairs)
        for pair in pairs:
            self._unify(*pair)
        return changed

    # Writes. Those that fill a new buffer before its pointer goes anywhere cannot touch another buffer of its class.

    def _find_escapes(self) -> None:
        self._region_of = {inner: region for region in self.scope.regions() for inner in region.operations}
        self._escape: dict[Value, int] = {}
        for operation in self.scope.operations:
            if operation.name in _KEEP_NO_POINTER:
                continue
            leaving = operation.operands[2:] if operation.name is Op.STORE else list(operation.operands)
            for region in operation.regions:
                leaving += [output for output in region.outputs if output.region is not region]
            for pointer in leaving:
                if pointer.type is POINTER and self._is_local(pointer):
                    self._escape.setdefault(pointer, self._earliest(operation, pointer.region))

    def _is_local(self, pointer: Value) -> bool:
        return is_new(pointer) and pointer.operation in self.scope.position

    def _earliest(self, operation: Operation, within: Region | None) -> int:
        loops = self.scope.loops_around(self._region_of[operation], within)
        return self.scope.position[loops[-1] if loops else operation]

    def _find_writes(self) -> None:
        scope = self.scope
        self.written: set[AliasClass] = set()
        self._direct: dict[tuple[Value, object], int] = {}
        self._indirect: dict[tuple[AliasClass, object], int] = defaultdict(lambda: -1)
        self._after_escape: dict[tuple[AliasClass, object], int] = defaultdict(lambda: -1)
        self._first_write: dict[Value, Operation] = {}
        for operation in scope.operations:
            if operation.name is Op.RESERVE or not (groups := self.written_by(operation)):
                continue
            self.written.update(groups)
            field = EVERY_FIELD if operation.name in (Op.CLEAR, Op.CALLBACK) else field_of(operation)
            pointer, table = operation.operands[0], self._indirect
            if operation.name is not Op.CALLBACK and self._is_local(pointer):
                self._direct[pointer, field] = scope.position[operation]
                if scope.position[operation] < self._escape.get(pointer, len(scope.operations)):
                    self._first_write.setdefault(pointer, operation)
                    continue
                table = self._after_escape
            for group in groups:
                table[group, field] = max(table[group, field], scope.end[operation])

    def is_final(self, reader: Operation, pointer: Value) -> bool:
        """Whether nothing in the region overwrites what the operation reads through this pointer."""
        group, start = self.of(pointer), self.scope.start[reader]
        reads_pointer = reader.name is Op.LOAD and reader.result.type is POINTER
        for field in (field_of(reader),) if reads_pointer else (field_of(reader), EVERY_FIELD):
            if self._indirect[group, field] >= start:
                return False
            if self._is_local(pointer):
                if self._direct.get((pointer, field), -1) >= self._earliest(reader, pointer.region):
                    return False
            elif self._after_escape[group, field] >= start:
                return False
        return True

    def is_stable(self, reader: Operation, pointer: Value) -> bool:
        """Whether the linear part would read the same again."""
        return self.request.aliases.of(pointer) not in self.request.overwritten and self.is_final(reader, pointer)

    def initializes(self, store: Operation) -> bool:
        """Whether the store is always the first write to its element."""
        pointer = store.operands[0]
        if self._first_write.get(pointer) is not store:
            return False
        loops = self.scope.loops_around(self._region_of[store], pointer.region)
        return all(loop.attributes.independent for loop in loops)


def _before_conversion(value: Value) -> Operation | None:
    source = value.operation
    return source.operands[0].operation if source and source.name is Op.CONVERT else source
