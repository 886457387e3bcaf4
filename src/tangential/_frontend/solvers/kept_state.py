"""A solver calls the user's function at other points than SciPy's does, so what that stores must not be read later."""

from __future__ import annotations

from tangential._diagnostics import LIBRARY, DifferentiationError, Location
from tangential._frontend.state.trace import Trace
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import Op, Operation, Program, Region

# For each buffer or field that a solve has written: that solve, and the constant indices that have been written since.
Kept = dict[object, tuple[Location, frozenset[object]]]


def finish(trace: Trace, program: Program) -> None:
    """At the end of an attempt. A buffer that is written again before it is read is only scratch space."""
    if trace.observed.solves:
        _Search(program, trace.observed.solves).visit(program.entry.body, {}, False)


class _Search:
    def __init__(self, program: Program, solves: list[Location]) -> None:
        self.aliases, self.solves = Aliases(program), {each.place() for each in solves}
        self.lines = {each.line for each in solves}
        self.shared = {self.aliases.of(each) for each in program.entry.body.parameters}

    def visit(self, region: Region, kept: Kept, is_repeated: bool) -> None:
        for operation in region.operations:
            if operation.name is Op.IF:
                arms = [kept.copy() for _ in operation.regions]
                for inner, arm in zip(operation.regions, arms, strict=True):
                    self.visit(inner, arm, is_repeated)
                kept.clear()
                for place, (solve, renewed) in (item for arm in arms for item in arm.items()):
                    kept[place] = solve, renewed & kept.get(place, (solve, renewed))[1]
            elif operation.regions:
                before = kept.copy()
                self.visit(operation.regions[0], kept, operation.name is Op.LOOP)
                if operation.name is Op.LOOP and kept.keys() - before.keys() and not self._solve_around(operation)[0]:
                    self.visit(operation.regions[0], kept, True)
            if operation.name in (Op.ALLOCATE, Op.BUILD) and not self._solve_around(operation)[0]:
                self.shared.add(self.aliases.of(operation.result))
            elif operation.name in (Op.LOAD, Op.STORE) and (*operation.operands, *operation.results)[2].type.is_float:
                self._access(operation, kept, is_repeated)

    def _access(self, operation: Operation, kept: Kept, is_repeated: bool) -> None:
        solve, is_in_callback = self._solve_around(operation)
        buffers, field = self.aliases.of(operation.operands[0]), operation.attributes.field
        place, index = (buffers, field), operation.operands[1].constant
        if solve is not None:
            if operation.name is Op.STORE and is_in_callback and buffers in self.shared:
                kept[place] = solve, frozenset()
        elif place in kept and operation.name is Op.STORE:
            solve, renewed = kept.pop(place)
            if field is None and (index is not None or not is_repeated):
                kept[place] = solve, renewed | ({index} - {None})
        elif place in kept and not self._is_renewed(operation, kept[place][1]):
            message = "this solver's function stores a number that is read after the solve"
            fix = "compute what you record from the solution, after the solve"
            raise DifferentiationError("unsupported", message, kept[place][0], fix)

    @staticmethod
    def _is_renewed(load: Operation, indices: frozenset[object]) -> bool:
        index = load.operands[1]
        return index.high - index.low < len(indices) and indices.issuperset(range(index.low, index.high + 1))

    def _solve_around(self, operation: Operation) -> tuple[Location | None, bool]:
        """The outermost, and whether the user's code lies between it and the operation."""
        chain = [each for each in operation.location.chain() if each.function != LIBRARY] if operation.location else []
        for depth, location in reversed(list(enumerate(chain))):
            if location.line in self.lines and location.place() in self.solves:
                return location, depth > 0
        return None, False
