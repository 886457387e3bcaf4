"""A solver calls the user's function at other points than SciPy's does, so what that stores must not be read later."""

from __future__ import annotations

from tangential._diagnostics import LIBRARY, DifferentiationError, Location
from tangential._frontend.state.trace import Trace
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import Op, Operation, Program


def finish(trace: Trace, program: Program) -> None:
    """At the end of an attempt. A buffer that is written again before it is read is only scratch space."""
    solves = {each.place(): each for each in trace.observed.solves}
    if not solves:
        return
    aliases, operations = Aliases(program), program.entry.body.skeleton()
    shared = {aliases.of(each) for each in program.entry.body.parameters}
    kept: dict[object, Location] = {}
    for operation in operations:
        solve, is_in_callback = _solve_around(operation, solves)
        if solve is None and operation.name in (Op.ALLOCATE, Op.BUILD):
            shared.add(aliases.of(operation.result))
        if operation.name not in (Op.LOAD, Op.STORE) or not (*operation.operands, *operation.results)[2].type.is_float:
            continue
        place = (buffers := aliases.of(operation.operands[0])), operation.attributes.field
        if operation.name is Op.STORE and is_in_callback and solve and buffers in shared:
            kept[place] = solve
        elif operation.name is Op.STORE and solve is None:
            kept.pop(place, None)
        elif solve is None and place in kept:
            message = "this solver's function stores a number that is read after the solve"
            fix = "compute what you record from the solution, after the solve"
            raise DifferentiationError("unsupported", message, kept[place], fix)


def _solve_around(operation: Operation, solves: dict[str, Location]) -> tuple[Location | None, bool]:
    """The outermost, and whether the user's code lies between it and the operation."""
    chain = [each for each in operation.location.chain() if each.function != LIBRARY] if operation.location else []
    for depth, location in reversed(list(enumerate(chain))):
        if any(location.line == each.line for each in solves.values()) and location.place() in solves:
            return location, depth > 0
    return None, False
