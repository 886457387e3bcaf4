"""Finds the floats that a loop only adds to."""

from __future__ import annotations

from collections import defaultdict

from tangential._ir.nodes import Op, Operation, Region, Value, uses_of


def total_chains(body: Region) -> dict[int, list[Operation]]:
    """For the position of each such carried value, the additions that lead from the parameter to the output."""
    if not any(parameter.type.is_float for parameter in body.parameters):
        return {}
    users: dict[Value, list[Operation | None]] = defaultdict(list)
    for operation in body.operations:
        for value in uses_of(operation):
            users[value].append(operation)
    for value in body.outputs:
        users[value].append(None)
    chains = {}
    for position, value in enumerate(body.parameters):
        chain: list[Operation] = []
        while value.type.is_float and len(users[value]) == 1:
            user = users[value][0]
            if user is None:
                if value is body.outputs[position]:
                    chains[position] = chain
                break
            if user.name not in (Op.ADD, Op.SUM) and (user.name, user.operands[0]) != ("subtract", value):
                break
            chain.append(user)
            value = user.result
    # Two totals that are added together are neither.
    shared = [operation for chain in chains.values() for operation in chain]
    return {position: chain for position, chain in chains.items() if all(shared.count(each) == 1 for each in chain)}


def follow_sum(region: Region, total: Value) -> int | None:
    """The output that the value becomes, if terms are added to it and nothing else ever looks at it."""
    totals = {total}
    for operation in region.operations:
        used = uses_of(operation) if operation.regions else operation.operands
        if not totals.isdisjoint(used):
            uses = [value for value in used if value in totals]
            following = after_adding(operation, total, len(uses)) if set(uses) == {total} else None
            if following is None:
                return None
            totals.add(total := following)
    outputs = [output for output in region.outputs if output in totals]
    return region.outputs.index(total) if outputs == [total] else None


def after_adding(operation: Operation, total: Value, uses: int) -> Value | None:
    name, operands = operation.name, operation.operands
    if name is Op.IF:
        first, second = (follow_sum(arm, total) for arm in operation.regions)
        return operation.results[first] if first is not None and first == second else None
    if uses > 1 or total not in operands:
        return None
    position = operands.index(total)
    if name is Op.LOOP:
        body = operation.regions[0]
        return operation.results[position] if follow_sum(body, body.parameters[position]) == position else None
    return operation.result if name in (Op.ADD, Op.SUM) or (name, position) == ("subtract", 0) else None
