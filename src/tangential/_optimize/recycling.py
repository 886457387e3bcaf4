"""Puts a result in the buffer of the argument that it replaces, which halves the memory that an update runs through.

It is the last pass, since the others take a new buffer to be distinct from every older one.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from tangential._ir.builder import Builder
from tangential._ir.nodes import FALSE, INT, POINTER, TRUE, Attributes, Op, Operation, Program, Region, Value
from tangential._optimize.rewriting import ACCESSES, Layout, is_counted


def _calls_back(region: Region) -> bool:
    """Other than to build the message of an error."""
    if any(operation.name is Op.CHECK and operation.operands[0] is FALSE for operation in region.operations):
        return False
    return any(each.name in (Op.CALLBACK, Op.CALL) or any(map(_calls_back, each.regions)) for each in region.operations)


class _Survey:
    def __init__(self, body: Region) -> None:
        self.body, self.layout = body, Layout(body)
        self.uses: dict[Value, list[Operation]] = defaultdict(list)
        self.escaped: set[Value] = set()
        self.outputs = Counter(body.outputs)
        self.last_failure = -1
        for operation, position in self.layout.position.items():
            pointers = [value for value in operation.operands if value.type is POINTER]
            for pointer in pointers:
                self.uses[pointer].append(operation)
            if operation.name is not Op.MATMUL:
                self.escaped.update(pointers[operation.name in ACCESSES :])
            self.escaped.update(value for region in operation.regions for value in region.outputs)
            # A loop that has no count is there to be interrupted.
            if operation.name in (Op.CHECK, Op.CALLBACK) or (operation.name is Op.LOOP and not is_counted(operation)):
                self.last_failure = max(self.last_failure, self._extent(operation)[1], position)

    def _extent(self, operation: Operation) -> tuple[int, int]:
        """The positions that the outermost operation around this one spans."""
        outermost = [operation, *self.layout.around(operation, self.body)][-1]
        return self.layout.position[outermost], self.layout.end[outermost]

    def can_share(self, old: Value, new: Value) -> bool:
        if not new.made_by(Op.ALLOCATE) or new.region is not self.body or not self.uses[new]:
            return False
        assert new.operation is not None
        if new.operation.attributes.zeroed or self.outputs[new] > 1 or self.outputs[old]:
            return False
        # A call that raises leaves the caller's object as it was.
        start = self._extent(self.uses[new][0])[0]
        if old in self.escaped or new in self.escaped or start <= self.last_failure:
            return False
        if any(use.name is not Op.LOAD and use.operands[0] is old for use in self.uses[old]):
            return False
        late = [use for use in self.uses[old] if self.layout.position[use] >= start]
        writes = [use for use in self.uses[new] if use.name is not Op.LOAD and use.operands[0] is new]
        return all(self._spares(write, read) for read in late for write in writes)

    def _spares(self, write: Operation, read: Operation) -> bool:
        """Whether the element that is read has certainly not been written by then."""
        layout = self.layout
        if self._extent(read)[1] < self._extent(write)[0]:
            return True
        if read.name is not Op.LOAD or write.name is not Op.STORE:
            return False
        if read.operands[1] is not write.operands[1] or layout.region[read] is not layout.region[write]:
            return False
        # Every iteration stores where it loads, so no two independent ones meet.
        apart = all(holder.attributes.independent for holder in layout.around(read, self.body))
        return apart and layout.position[read] < layout.position[write]


def _fill_last(body: Region, outputs: set[Value]) -> None:
    """A small array is stored as soon as it is known, which is too soon. Its stores can wait if nothing reads it."""
    survey, waiting = _Survey(body), set()
    for pointer in outputs - survey.escaped:
        uses = survey.uses[pointer]
        is_only_filled = all(use.name is Op.STORE and survey.layout.region[use] is body for use in uses)
        if pointer.made_by(Op.ALLOCATE) and is_only_filled:
            waiting.update(uses)
    body.operations.sort(key=waiting.__contains__)


def _choose_buffer(builder: Builder, allocation: Operation, old: Value, is_spare: Value) -> Value:
    """Replaces the allocation, whose result keeps its identity. Returns whether the old buffer is taken."""
    (count,), new, attributes = allocation.operands, allocation.result, allocation.attributes
    builder.location = allocation.location
    capacity = builder.emit(Op.CAPACITY, (old,), (INT,), Attributes(element=attributes.element)).result
    takes = builder.scalar("and", is_spare, builder.scalar("equal", capacity, count))
    (chosen,) = builder.branch(takes, lambda: [old], lambda: [builder.allocate(count, attributes.element)])
    assert chosen.operation is not None
    new.operation = chosen.operation
    new.operation.results = [new]
    return takes


def recycle_arguments(program: Program) -> bool:
    body = program.entry.body
    if not program.replacements or program.resume or not body.outputs or _calls_back(body):
        return False
    _fill_last(body, {body.outputs[output] for each in program.replacements for _, output in each.arrays})
    survey, chosen = _Survey(body), {}
    for replacement in program.replacements:
        for parameter, output in replacement.arrays:
            if survey.can_share(body.parameters[parameter], body.outputs[output]):
                chosen[body.outputs[output].operation] = body.parameters[parameter], replacement
    if not chosen:
        return False
    builder, operations, taken = Builder(body), body.operations, defaultdict(list)
    body.operations = []
    for operation in operations:
        if operation in chosen:
            old, replacement = chosen[operation]
            taken[replacement].append(_choose_buffer(builder, operation, old, body.parameters[replacement.is_spare]))
        else:
            body.operations.append(operation)
    for replacement, conditions in taken.items():
        whole: Value = TRUE if len(conditions) == len(replacement.arrays) else FALSE
        for condition in conditions:
            whole = builder.scalar("and", whole, condition)
        body.outputs[replacement.is_recycled] = whole
    return True
