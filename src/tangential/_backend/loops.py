"""What is known about one loop's accesses, as far as that helps LLVM to vectorize it."""

from __future__ import annotations

from collections.abc import Container

from tangential._backend.plan import Place, Plan
from tangential._ir.nodes import INT, Operation, Region, Value

_ACCESSES = ("load", "store", "accumulate")


def strides(body: Region) -> dict[Value, int | None]:
    """The ints that change by the same amount in every iteration: that amount, or None if it is not a constant."""
    found: dict[Value, int | None] = {body.parameters[0]: 1}
    for operation in body.operations:
        name, operands = operation.name, operation.operands
        if name not in ("add", "subtract", "negate", "multiply") or operands[0].type is not INT:
            continue
        moving = [operand for operand in operands if operand in found]
        if not moving or any(operand not in found and body.contains(operand) for operand in operands):
            continue
        first, last = found.get(operands[0], 0), found.get(operands[-1], 0)
        if name == "multiply":
            if len(moving) == 1:
                stride, factor = found[moving[0]], operands[operands[0] is moving[0]].constant
                found[operation.result] = None if stride is None or factor is None else stride * factor
        elif first is None or last is None:
            found[operation.result] = None
        else:
            found[operation.result] = {"add": first + last, "subtract": first - last, "negate": -first}[name]
    return found


def sweeps_memory(body: Region, steps: dict[Value, int | None]) -> bool:
    """Whether each iteration moves on through a buffer, so that the size of memory bounds the loop's time."""
    return any(access.name in _ACCESSES and steps.get(access.operands[1], 0) != 0 for access in body.operations)


def find_reductions(plan: Plan, body: Region) -> list[Operation]:
    """The accumulations to a place that the loop neither changes nor looks at. They can be summed in a register."""
    effects = plan.effects[body]
    if effects.calls or effects.calls_back:
        return []
    return [
        operation
        for operation in body.walk()
        if operation.name == "accumulate"
        and not any(body.contains(operand) for operand in operation.operands[:2])
        and (place := plan.place(operation)) not in effects.accessed
        and place[0] not in effects.swept
        and not (effects.checks and place[0] in plan.outlives_failure)
    ]


def is_parallel(plan: Plan, loop: Operation, steps: dict[Value, int | None], reductions: Container[Operation]) -> bool:
    """Whether LLVM may be told that no access of this innermost loop depends on another iteration's."""
    body = loop.regions[0]
    if not loop.attributes.get("independent"):
        return False
    accumulated: dict[Place, list[Value]] = {}
    for operation in body.operations:
        # All iterations share a buffer on the stack.
        if operation.regions or operation.name in ("allocate", "call"):
            return False
        if operation.name == "accumulate" and operation not in reductions:
            element, place = operation.operands[:2], plan.place(operation)
            if body.contains(element[0]) or not steps.get(element[1]) or place in plan.effects[body].accessed:
                return False
            if accumulated.setdefault(place, element) != element:
                return False
    return True
