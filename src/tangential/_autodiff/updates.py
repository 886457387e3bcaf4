"""Finds the stores of tangents that only add to what is there, as `x[i] += y` and `x[i] -= y` do.

Their transpose can leave the element's cotangent alone. Zeroing it and adding it back comes to the same, but cannot be
optimized away once another element of the array is updated in between, and stalls on masked vector stores.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tangential._autodiff.draft import Draft, Role
from tangential._ir.nodes import Op, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES


class Update(NamedTuple):
    term: Value
    subtracts: bool


def find_updates(draft: Draft, regions: Iterable[Region]) -> dict[Operation, Update]:
    updates = {}
    for region in regions:
        current: dict[Value, Operation] = {}  # loaded tangents that are certainly still in their places
        for operation in region.operations:
            if operation.name in PRIMITIVES:
                continue
            name, is_tangent = operation.name, draft.role(operation) is Role.TANGENT
            if name is Op.LOAD and is_tangent:
                current[operation.result] = operation
            elif name is Op.STORE and is_tangent and (update := _as_update(operation, current)):
                updates[operation] = update
            if _may_write_tangents(operation, draft):
                current.clear()
    return updates


def _may_write_tangents(operation: Operation, draft: Draft) -> bool:
    if operation.name in (Op.STORE, Op.ACCUMULATE):
        return draft.role(operation) is not Role.PRIMAL
    return operation.name not in (Op.LOAD, Op.CHECK)


def _as_update(store: Operation, current: dict[Value, Operation]) -> Update | None:
    source = store.operands[2].operation
    if source is None or source.name not in (Op.ADD, Op.SUM, Op.SUBTRACT):
        return None
    subtracts = source.name is Op.SUBTRACT
    for old, term in [source.operands] if subtracts else [source.operands, source.operands[::-1]]:
        if old in current and current[old].operands == store.operands[:2]:
            return Update(term, subtracts)
    return None
