"""Which pointers may refer to one buffer, over a whole program, by unification (Steensgaard's analysis)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tangential._ir.nodes import POINTER, Op, Operation, Program, Value
from tangential._ir.operations import WRITES_FIRST_OPERAND


class AliasClass:
    """Buffers that cannot be told apart. Pointers of different classes never refer to the same buffer."""

    __slots__ = ("collapsed", "members", "merged_into", "pointees")

    def __init__(self) -> None:
        self.merged_into: AliasClass | None = None
        self.members: list[Value] = []
        self.pointees: dict[object, AliasClass] = {}  # by field: what the pointers stored in it refer to
        self.collapsed = False  # the pointers stored in it refer to the class itself

    def root(self) -> AliasClass:
        root = self
        while root.merged_into is not None:
            root = root.merged_into
        if root is not self:
            self.merged_into = root
        return root


class Aliases:
    def __init__(self, program: Program) -> None:
        self._classes: dict[Value, AliasClass] = {}
        mirrors = []
        parameters = program.entry.body.parameters
        for position in program.linked:
            self._collapse(self.of(parameters[position]))
            self._unify(self.of(parameters[position]), self.of(parameters[min(program.linked)]))
        if program.resume:
            # The entry's last output is the record that `resume` takes.
            self._join(program.entry.body.outputs[-1:], program.resume.body.parameters)
        for function in program.functions():
            for operation in function.body.skeleton():
                self._visit(operation)
                if operation.name is Op.MIRROR:
                    mirrors.append(operation)
        while sum(map(self._visit_mirror, mirrors)):
            pass

    def of(self, pointer: Value) -> AliasClass:
        found = self._classes.get(pointer)
        if found is None:
            found = AliasClass()
            # Null refers to nothing, so it must not tie together the classes that it flows into.
            if pointer.constant is None:
                self._classes[pointer] = found
                found.members.append(pointer)
        return found if found.merged_into is None else found.root()

    def pointee(self, holder: AliasClass, field: object) -> AliasClass:
        holder = holder.root()
        if holder.collapsed:
            return holder
        if field not in holder.pointees:
            holder.pointees[field] = AliasClass()
        return holder.pointees[field].root()

    def reachable(self, pointers: Iterable[Value]) -> list[AliasClass]:
        """The classes of the pointers among these values, and of all that can be loaded from them."""
        found = list(dict.fromkeys(self.of(value) for value in pointers if value.type is POINTER))
        seen = set(found)
        for holder in found:
            for pointee in holder.pointees.values():
                if (root := pointee.root()) not in seen:
                    seen.add(root)
                    found.append(root)
        return found

    def written_by(self, operation: Operation) -> list[AliasClass]:
        """What the operation itself overwrites: its regions, its callee and `run_linear`'s ports are not counted."""
        if operation.name in WRITES_FIRST_OPERAND:
            return [self.of(operation.operands[0])]
        if operation.name is Op.CALLBACK and operation.attributes.writes:
            return self.reachable(operation.operands)
        return []

    def _visit(self, operation: Operation) -> None:
        name, operands, results = operation.name, operation.operands, operation.results
        if name is Op.LOAD or name is Op.STORE:
            if (element := results[0] if results else operands[2]).type is POINTER:
                self._unify(self.of(element), self.pointee(self.of(operands[0]), operation.attributes.field))
        elif name is Op.IF:
            for region in operation.regions:
                self._join(results, region.outputs)
        elif name is Op.LOOP:
            body = operation.regions[0]
            for values in (operands, body.parameters, body.outputs):
                self._join(results[1:], values[1:])
        elif name is Op.CALL:
            body = operation.attributes.function.body
            self._join(operands, body.parameters)
            self._join(results, body.outputs)
        elif name is Op.DERIVATIVE:
            self._join(results[1:], operation.regions[0].outputs)
        elif name is Op.WITH_SHADOW:
            self._join(results, operands[:1])

    def _visit_mirror(self, operation: Operation) -> bool:
        """Mirrors share where their originals may. Returns whether anything changed."""
        changed = False
        first: dict[AliasClass | None, AliasClass] = {}
        for original, result in zip(operation.operands, operation.results, strict=True):
            if self.of(original).pointees or self.of(original).collapsed:
                changed |= not self.of(result).collapsed
                self._collapse(self.of(result))
                first[None] = self.of(result)
        for original, result in zip(operation.operands, operation.results, strict=True):
            # A graph of records may lead to any of the other buffers.
            other = first.get(None) or first.setdefault(self.of(original), self.of(result))
            changed |= other.root() is not self.of(result)
            self._unify(other, self.of(result))
        return changed

    def _join(self, these: Sequence[Value], those: Sequence[Value]) -> None:
        for this, that in zip(these, those, strict=True):
            if this.type is POINTER:
                self._unify(self.of(this), self.of(that))

    def _collapse(self, target: AliasClass) -> None:
        marker = AliasClass()
        marker.collapsed = True
        self._unify(target, marker)

    def _unify(self, first: AliasClass, second: AliasClass) -> None:
        pending = [(first, second)]
        while pending:
            kept, gone = (member.root() for member in pending.pop())
            if kept is gone:
                continue
            if len(kept.members) < len(gone.members):
                kept, gone = gone, kept
            gone.merged_into = kept
            kept.members += gone.members
            kept.collapsed |= gone.collapsed
            for field, pointee in gone.pointees.items():
                pending.append((kept.pointees.setdefault(field, pointee), pointee))
            if kept.collapsed:
                pending += [(kept, pointee) for pointee in kept.pointees.values()]
                kept.pointees = {}
