"""Unrolls short loops: to give small buffers constant indices, and because a loop of two or three trips is slow."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._ir.nodes import INT, Op, Operation, Program, Region, Value, constant
from tangential._optimize.rewriting import Layout, Pass, is_counted, private_buffers

_MOST_ELEMENTS = 64
_MOST_TRIPS = 16
_MOST_OPERATIONS = 1500  # that one nest may grow to
_SHORT_TRIPS = 4
_SHORT_OPERATIONS = 240
_BUDGET = 8000  # for a whole function


def _trips(loop: Operation) -> int:
    return max(loop.operands[0].high, 0)


def _unrolled_size(loop: Operation, chosen: set[Operation]) -> int:
    return _trips(loop) * _size(loop.regions[0], chosen)


def _size(region: Region, chosen: set[Operation]) -> int:
    nested = (
        _size(inner, chosen) * (_trips(operation) if operation in chosen else 1)
        for operation in region.operations
        for inner in operation.regions
    )
    return len(region.operations) + sum(nested)


def _loops_behind(index: Value, layout: Layout, known: dict[Value, set[Operation] | None]) -> set[Operation] | None:
    """The short loops whose unrolling makes the index a constant, or None if there are no such loops."""
    if index not in known:
        loops: set[Operation] = set()
        pending, seen = [index], {index}
        known[index] = None
        while pending:
            value = pending.pop()
            if value.region is None:
                continue
            if value.operation is None:
                loop = layout.holder.get(value.region)
                if not loop or not is_counted(loop) or _trips(loop) > _MOST_TRIPS:
                    return None
                if value is not value.region.parameters[0]:
                    return None
                loops.add(loop)
                sources = loop.operands[:1]
            elif value.operation in layout.position or len(seen) > 64:
                return None
            else:
                sources = value.operation.operands
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        known[index] = loops
    return known[index]


def _loops_that_block_promotion(body: Region) -> set[Operation]:
    chosen: set[Operation] = set()
    private = private_buffers(body).items()
    small = [uses for each, uses in private if each.operation and each.operation.operands[0].high <= _MOST_ELEMENTS]
    if not small:
        return chosen
    layout = Layout(body)
    known: dict[Value, set[Operation] | None] = {}
    for uses in small:
        needed: set[Operation] = set()
        for use in uses:
            if use.name is not Op.CLEAR:
                if (loops := _loops_behind(use.operands[1], layout, known)) is None:
                    break
                needed |= loops
        else:
            if all(_unrolled_size(loop, needed) <= _MOST_OPERATIONS for loop in needed):
                chosen |= needed
    return chosen


class _Unrolling(Pass):
    def __init__(self, chosen: set[Operation]) -> None:
        super().__init__()
        self.chosen = chosen
        self.budget = _BUDGET

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation not in self.chosen:
            return self.copy(operation)
        limit, *carried = self.values(operation.operands)
        body = operation.regions[0]
        if limit.constant is None or _unrolled_size(operation, self.chosen) > self.budget:
            return self.copy(operation)
        trips = max(limit.constant, 0)
        self.budget -= _unrolled_size(operation, set())
        for counter in range(trips):
            self.bind(body.parameters, [constant(counter, INT), *carried])
            carried = self.inline(body)[1:]
        return [constant(trips, INT), *carried]


def _unroll(program: Program, short_ones: bool) -> bool:
    changed = False
    for function in program.functions():
        loops = [each for each in function.body.skeleton() if is_counted(each) and _trips(each) <= _MOST_TRIPS]
        if not loops:
            continue
        chosen = _loops_that_block_promotion(function.body)
        for loop in reversed(loops) if short_ones else ():
            if loop.operands[0].constant is not None and _trips(loop) <= _SHORT_TRIPS:
                innermost = all(each in chosen for each in loop.regions[0].walk() if each.name is Op.LOOP)
                if innermost and _unrolled_size(loop, chosen) <= _SHORT_OPERATIONS:
                    chosen.add(loop)
        if chosen:
            _Unrolling(chosen).run(function)
            changed = True
    return changed


def unroll_for_promotion(program: Program) -> bool:
    return _unroll(program, short_ones=False)


def unroll_short_loops(program: Program) -> bool:
    return _unroll(program, short_ones=True)
