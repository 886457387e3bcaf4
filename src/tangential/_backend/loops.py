"""What is known about one loop's accesses, as far as that helps LLVM to vectorize it."""

from __future__ import annotations

from collections.abc import Container

from tangential._backend.plan import Place, Plan
from tangential._ir.nodes import Op, Operation, Region, Value

_ACCESSES = (Op.LOAD, Op.STORE, Op.ACCUMULATE)


def sweeps_memory(body: Region, steps: dict[Value, int | None]) -> bool:
    """Whether each iteration moves on through a buffer, so that the size of memory bounds the loop's time."""
    return any(access.name in _ACCESSES and steps.get(access.operands[1], 0) != 0 for access in body.operations)


def is_contiguous(body: Region, steps: dict[Value, int | None]) -> bool:
    """Whether every access stays in place or moves to the next element."""
    indices = [access.operands[1] for access in body.walk() if access.name in _ACCESSES]
    return all(steps.get(index) in (-1, 0, 1) or not body.contains(index) for index in indices)


def find_reductions(plan: Plan, body: Region) -> list[Operation]:
    """The accumulations to a place that the loop neither changes nor looks at. They can be summed in a register."""
    effects = plan.effects[body]
    if effects.calls or effects.calls_back:
        return []
    return [
        operation
        for operation in body.walk()
        if operation.name is Op.ACCUMULATE
        and not any(body.contains(operand) for operand in operation.operands[:2])
        and (place := plan.place(operation)) not in effects.accessed
        and place[0] not in effects.swept
        and not (effects.checks and place[0] in plan.outlives_failure)
    ]


def is_parallel(plan: Plan, loop: Operation, steps: dict[Value, int | None], reductions: Container[Operation]) -> bool:
    """Whether LLVM may be told that no access of this innermost loop depends on another iteration's."""
    body = loop.regions[0]
    if not loop.attributes.independent:
        return False
    accumulated: dict[Place, list[Value]] = {}
    for operation in body.operations:
        # All iterations share a buffer on the stack.
        if operation.regions or operation.name in (Op.ALLOCATE, Op.CALL):
            return False
        if operation.name is Op.ACCUMULATE and operation not in reductions:
            element, place = operation.operands[:2], plan.place(operation)
            if body.contains(element[0]) or not steps.get(element[1]):
                return False
            if accumulated.setdefault(place, element) != element:
                return False
    return True
