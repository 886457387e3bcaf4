"""The code that one derivative covers, and the order in which it may run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tangential._ir.nodes import Function, Op, Operation, Program, Region, Value
from tangential._ir.rewriter import Rewriter


def captured_by(region: Region) -> list[Value]:
    """The values from outside that the region uses."""
    used, inside = list[Value](), {region}
    for operation in region.walk():
        used += operation.operands
        for inner in operation.regions:
            inside.add(inner)
            used += inner.outputs
    return list(
        {value: None for value in used + region.outputs if value.region not in inside and value.constant is None}
    )


def with_callees(region: Region) -> Iterator[Operation]:
    """Every operation of the region, and of the functions that it leads to."""
    regions, seen = [region], {region}
    for current in regions:
        for operation in current.walk():
            yield operation
            if operation.name is Op.CALL and (body := operation.attributes.function.body) not in seen:
                seen.add(body)
                regions.append(body)


def lift_functions(program: Program) -> None:
    """Passes each function that is called the values that it takes from outside itself."""
    functions = program.functions()
    sites = {f: [operation for operation in f.body.skeleton() if operation.name is Op.CALL] for f in functions}
    needs = {function: dict.fromkeys(captured_by(function.body)) for function in functions[1:]}
    changed = True
    while changed:
        changed = False
        for function, needed in needs.items():
            for operation in sites[function]:
                for value in list(needs[operation.attributes.function]):
                    if value not in needed and not function.body.contains(value):
                        needed[value], changed = None, True
    for function in functions:
        for operation in sites[function]:
            operation.operands += needs[operation.attributes.function]
    for function, needed in needs.items():
        function.body.parameters += needed
        Rewriter().run(function)


class Scope:
    """A region and the functions that it calls. The inside of an `adjoint` is left out.

    `position` numbers the operations as they are written. One operation may run before another only if its `start`
    is at most the other's `end`: these widen the position to the loops and calls around it.
    """

    def __init__(self, region: Region) -> None:
        self.region = region
        self.operations: list[Operation] = []
        self.holder: dict[Region, Operation] = {}
        self.position: dict[Operation, int] = {}
        self.start: dict[Operation, int] = {}
        self.end: dict[Operation, int] = {}
        self.callers: dict[Function, list[Operation]] = defaultdict(list)
        self.functions: list[Function] = []
        self._number(region, False)
        members = {}
        for function in self.functions:
            first = len(self.operations)
            self._number(function.body, True)
            members[function] = self.operations[first:]
        self._span_calls(members)

    def _number(self, region: Region, spanned: bool) -> None:
        for operation in region.operations:
            first = self.position[operation] = len(self.operations)
            self.operations.append(operation)
            if operation.name is Op.CALL:
                function = operation.attributes.function
                if function not in self.callers:
                    self.functions.append(function)
                self.callers[function].append(operation)
            elif operation.regions and operation.name is not Op.ADJOINT:
                for inner in operation.regions:
                    self.holder[inner] = operation
                    self._number(inner, spanned or operation.name is Op.LOOP)
            if not spanned:
                for member in self.operations[first:] if operation.name is Op.LOOP else (operation,):
                    self.start[member] = first
                    self.end[member] = len(self.operations) - 1

    def _span_calls(self, members: dict[Function, list[Operation]]) -> None:
        calls = [operation for operation in self.start if operation.name is Op.CALL]
        for times, order in ((self.start, calls), (self.end, calls[::-1])):
            seen = set()
            for call in order:
                pending = [call]
                while pending:
                    if (function := pending.pop().attributes.function) not in seen:
                        seen.add(function)
                        times.update(dict.fromkeys(members[function], times[call]))
                        pending += [operation for operation in members[function] if operation.name is Op.CALL]

    def loops_around(self, region: Region | None, within: Region | None = None) -> list[Operation]:
        """From the innermost outwards, as far as `within` or the top of the function."""
        loops = []
        while region is not within and region is not None and region in self.holder:
            if region.kind is Op.LOOP:
                loops.append(self.holder[region])
            region = region.parent
        return loops

    def repeats(self, region: Region | None) -> bool:
        """Whether the region may run more than once for each run of the derivative."""
        while region is not None and region.kind is Op.IF:
            region = region.parent
        return region is not self.region

    def regions(self) -> list[Region]:
        return [self.region, *(function.body for function in self.functions), *self.holder]
