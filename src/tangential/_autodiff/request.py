"""What the rest of the program asks of one derivative: its ports, and where and how its linear part runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tangential._autodiff.scope import with_callees
from tangential._ir.aliases import AliasClass, Aliases
from tangential._ir.nodes import Function, Op, Operation, Program, Region, Value


class Request:
    """A `derivative` with operands stands for the transpose of an `adjoint`, and those operands are its ports."""

    def __init__(self, program: Program, function: Function, operation: Operation) -> None:
        self.operation = operation
        self.region = operation.regions[0]
        self.level: int = operation.attributes.level
        self.transposes_rule = bool(operation.operands)
        self.steers = operation.attributes.steers
        self.aliases = Aliases(program)
        self.ports = set(operation.operands or _ports_before(function.body, operation))

        assert self.region.parent is not None
        siblings = self.region.parent.operations
        following = siblings[siblings.index(operation) + 1 :]
        self.runs: list[Operation] = []
        self.repeated = False
        last = 0
        for index, sibling in enumerate(following):
            for run, in_loop in self._runs_in(sibling, False):
                self.runs.append(run)
                self.repeated |= in_loop
                last = index
        # What happens between the region and the last run of its linear part.
        between = [inner for sibling in following[: last + 1] for inner in _effects(sibling)] if self.runs else []
        self.suspended = any(inner.name is Op.SUSPEND for inner in between)
        self.repeated |= self.suspended or len(self.runs) > 1
        self.transposed = any(run.attributes.transposed for run in self.runs)
        self.forward = any(not run.attributes.transposed for run in self.runs)
        self.interleaved = self.forward and self.runs == [following[last]] and not self._touch_ports(between)
        self.overwritten = set() if self.interleaved else self._overwritten_by(program, between)

    def _runs_in(self, operation: Operation, in_loop: bool) -> Iterator[tuple[Operation, bool]]:
        if operation.name is Op.RUN_LINEAR and operation.operands[0] is self.operation.result:
            yield operation, in_loop
        for region in operation.regions:
            for inner in region.operations:
                if inner.regions or inner.name is Op.RUN_LINEAR:
                    yield from self._runs_in(inner, in_loop or operation.name is not Op.IF)

    def _touch_ports(self, operations: list[Operation]) -> bool:
        inner = [port.result for port in with_callees(self.region) if port.name is Op.PORT]
        ports = {self.aliases.of(port) for port in (*self.ports, *inner)}
        return any(
            operation.name in (Op.SUSPEND, Op.RUN_LINEAR)
            or ports.intersection(self.aliases.reachable(operation.operands))
            for operation in operations
            if operation not in self.runs
        )

    def _overwritten_by(self, program: Program, operations: list[Operation]) -> set[AliasClass]:
        aliases, found = self.aliases, set()
        unseen = self.ports | {operation.result for operation in operations if operation.name is Op.ALLOCATE}
        for operation in operations:
            if operation.name is Op.SUSPEND:
                found.update(aliases.reachable([*operation.operands, *program.entry.body.parameters]))
            elif operation.name is Op.RUN_LINEAR and operation not in self.runs:
                ports = [port for port in with_callees(program.entry.body) if port.name is Op.PORT]
                found.update(aliases.of(port.result) for port in ports)
            elif operation.name is Op.CALLBACK or not unseen.intersection(operation.operands[:1]):
                found.update(aliases.written_by(operation))
        return found


def _effects(operation: Operation) -> Iterator[Operation]:
    holder = Region(Op.FUNCTION)
    holder.operations = [operation]
    return with_callees(holder)


def _ports_before(body: Region, derivative: Operation) -> list[Value]:
    """A port belongs to the next derivative of its level to finish."""
    waiting: dict[int, list[Value]] = defaultdict(list)
    finished: set[Operation] = set()
    for operation in body.skeleton():
        if operation is derivative:
            break
        if operation.name is Op.PORT and operation not in finished:
            waiting[operation.attributes.level].append(operation.result)
        elif operation.name is Op.DERIVATIVE and not operation.operands:
            waiting[operation.attributes.level] = []
            level = operation.attributes.level
            finished.update(
                p for p in operation.regions[0].skeleton() if p.name is Op.PORT and p.attributes.level == level
            )
    return waiting[derivative.attributes.level]
