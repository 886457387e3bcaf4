"""What operations read, write and raise, in terms of alias classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tangential._ir.aliases import AliasClass, Aliases
from tangential._ir.nodes import Op, Operation, Program, Region, Value
from tangential._ir.scalars import PRIMITIVES

EVERY_FIELD = object()
BOUNDARIES = (Op.DERIVATIVE, Op.ADJOINT)


class Summary:
    """The effects of an operation and of all that is nested in it."""

    __slots__ = ("fields", "opaque", "ordered", "reads", "writes")

    def __init__(self) -> None:
        self.reads: set[AliasClass] = set()
        self.writes: set[AliasClass] = set()
        self.fields: set[tuple[AliasClass, object]] = set()  # `writes` in more detail
        self.ordered = False  # it may raise, or for another reason keeps its place among others that are ordered
        self.opaque = False  # it may read and write anything

    def include(self, other: Summary) -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.fields |= other.fields
        self.ordered |= other.ordered
        self.opaque |= other.opaque

    def overwrites(self, buffers: AliasClass, field: object) -> bool:
        return self.opaque or (buffers, field) in self.fields or (buffers, EVERY_FIELD) in self.fields

    def conflicts_with(self, other: Summary) -> bool:
        pairs = (self.writes, other.writes), (self.writes, other.reads), (self.reads, other.writes)
        return self.opaque or other.opaque or not all(these.isdisjoint(those) for these, those in pairs)


class Effects:
    def __init__(self, program: Program) -> None:
        self.aliases = aliases = Aliases(program)
        self.of = aliases.of
        self.functions = program.functions()
        self.ports: set[AliasClass] = set()
        self._shadowed: set[AliasClass] = set()
        self._summaries: dict[Operation, Summary] = {}
        callees = set()
        escaping = list(program.entry.body.parameters)
        resumed = [*program.resume.body.parameters, *program.resume.body.outputs] if program.resume else []
        for function in self.functions:
            for operation in function.body.skeleton():
                name = operation.name
                if name is Op.PORT:
                    self.ports.add(aliases.of(operation.result))
                elif name is Op.CALL:
                    callees.add(operation.attributes.function)
                elif name is Op.WITH_SHADOW:
                    self._shadowed.add(aliases.of(operation.result))
                elif name in (Op.SUSPEND, Op.NOTE) or (name is Op.CALLBACK and not operation.attributes.pure):
                    escaping += operation.operands + operation.results
        # Writes to these matter even if no load follows. A call that fails has no outputs.
        self._entry, self._seen_at_first = program.entry.body, set(aliases.reachable(escaping))
        self._seen_later = self._seen_at_first.union(aliases.reachable(resumed))
        self.outlives_failure = self._seen_later | self.ports | self._shadowed
        self.observable = self.outlives_failure.union(aliases.reachable(program.entry.body.outputs))
        # One summary serves for every callee: only recursive functions are left as calls.
        self._calls = Summary()
        self._calls.ordered = True
        for callee in callees:
            for operation in callee.body.skeleton():
                if operation.name is not Op.CALL:
                    self._add(operation, self._calls)

    def writes_outlive_failure(self, loop: Operation) -> bool:
        """Once there are no derivatives left. What is kept for `resume` is lost if the entry fails."""
        seen = self._seen_at_first if loop.regions[0].lies_in(self._entry) else self._seen_later
        return not self.summary(loop).writes.isdisjoint(seen)

    def reads(self, operation: Operation) -> Iterable[AliasClass]:
        """What the operation itself reads, apart from its regions and its callee."""
        name, operands = operation.name, operation.operands
        if name in (Op.LOAD, Op.CAPACITY):
            return (self.of(operands[0]),)
        if name is Op.MATMUL:
            return (self.of(operands[4]), self.of(operands[8]))
        if name in (Op.CALLBACK, Op.MIRROR, Op.FORBID, Op.SUSPEND):
            return self.aliases.reachable(operands)
        return ()

    def summary(self, operation: Operation) -> Summary:
        found = self._summaries.get(operation)
        if found is None:
            found = self._summaries[operation] = Summary()
            self._add(operation, found)
            for region in operation.regions:
                self._add_region(region, found)
        return found

    def _add_region(self, region: Region, summary: Summary) -> None:
        for operation in region.operations:
            if operation.regions:
                summary.include(self.summary(operation))
            elif operation.name not in PRIMITIVES:
                self._add(operation, summary)

    def _add(self, operation: Operation, summary: Summary) -> None:
        name = operation.name
        if name is Op.CALL:
            summary.include(self._calls)
            return
        read, written = self.reads(operation), self.aliases.written_by(operation)
        summary.reads.update(read)
        field = operation.attributes.field if name in (Op.STORE, Op.ACCUMULATE) else EVERY_FIELD
        for buffers in written:
            summary.writes.add(buffers)
            summary.fields.add((buffers, field))
        if self.ports and not self.ports.isdisjoint(written):
            # A port may hold the tangents of another buffer.
            summary.writes |= self._shadowed
            summary.fields.update((buffers, EVERY_FIELD) for buffers in self._shadowed)
            summary.ordered = True
        if name in (Op.SUSPEND, Op.RUN_LINEAR) or (name is Op.CALLBACK and not operation.attributes.pure):
            summary.opaque = summary.ordered = True
        elif name in (Op.CHECK, Op.CALLBACK, Op.NOTE, Op.FORBID, Op.PORT, *BOUNDARIES) or not self.ports.isdisjoint(
            read
        ):
            summary.ordered = True


Analysis = Callable[[], Effects]  # which is made when it is first asked for


def can_speculate(pointer: Value, index: Value, result: Value) -> bool:
    """Whether a load is harmless even where the program would not have run it."""
    if not (result.type.is_float and index.low >= 0 and index.high < pointer.low):
        return False
    while pointer.operation is not None and pointer.operation.name is Op.WITH_SHADOW:
        pointer = pointer.operation.operands[0]
    return pointer.operation is None and pointer.region is not None and pointer.region.kind is Op.FUNCTION
