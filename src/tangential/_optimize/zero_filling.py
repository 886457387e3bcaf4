"""Moves the zeroing of a buffer into the loop that next sweeps all of it, where accumulations then become stores."""

from __future__ import annotations

from tangential._ir.nodes import Op, Operation, Program, constant
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import NOTHING, UNIT, Polynomial
from tangential._optimize.rewriting import ACCESSES, Layout, is_counted, private_buffers


def _covers(nest: Nest, index: Polynomial, count: Polynomial, width: int = 1) -> bool:
    """Whether the nest visits each of that many elements exactly once, if it takes `width` of them from the index."""
    if (found := nest.strides(index)) is None or not all(nest.is_invariant(limit, 0) for limit in nest.limits):
        return False
    strides, start = found
    remaining, covered = list(zip(strides, nest.limits, strict=True)), Polynomial.number(width)
    while remaining:
        matches = [pair for pair in remaining if pair[0] in (covered, -covered) and pair[1].is_never_negative()]
        if not matches:
            return False
        stride, limit = matches[0]
        remaining.remove(matches[0])
        if stride != covered:
            start += stride * (limit - UNIT)
        covered *= limit
    return start == NOTHING and covered == count


def _fold_into(zeroing: Operation, loop: Operation, uses: list[Operation], layout: Layout) -> bool:
    """`uses` are the loop's accesses to the buffer."""
    if any(use.name not in ACCESSES for use in uses):
        return False
    first = uses[0]
    pointer = first.operands[0]
    assert pointer.operation is not None
    allocation = pointer.operation
    element = allocation.attributes.element
    holders = layout.around(first, layout.region[loop])[::-1]
    home = layout.region[first]
    if not all(map(is_counted, holders)) or not element.is_float or allocation.attributes.references:
        return False
    if any(holders[-1] not in layout.around(use, None) for use in uses):
        return False
    nest, count = Nest(holders), Polynomial.of(allocation.operands[0], {})
    start = nest.polynomial(first.operands[1])
    if all(use.operands[1] is first.operands[1] for use in uses):
        if not _covers(nest, start, count):
            return False
        store = Operation(Op.STORE, (*first.operands[:2], constant(0, element)), first.attributes, (), first.location)
        home.operations.insert(home.operations.index(first), store)
    else:
        gaps = {nest.polynomial(use.operands[1]) - start for use in uses}
        lowest = min(gap.shift for gap in gaps)
        is_row = gaps == {Polynomial.number(lowest + at) for at in range(len(gaps))}
        are_certain = all(use.name is Op.STORE and layout.region[use] is home for use in uses)
        if not (is_row and are_certain and _covers(nest, start + Polynomial.number(lowest), count, len(gaps))):
            return False
    if zeroing is allocation:
        allocation.attributes = allocation.attributes._replace(zeroed=False)
    else:
        layout.region[zeroing].operations.remove(zeroing)
    return True


def fold_zeroing(program: Program) -> bool:
    changed = False
    for function in program.functions():
        layout = Layout(function.body)
        suspensions = [layout.position[each] for each in function.body.operations if each.name is Op.SUSPEND]
        for pointer, uses in private_buffers(function.body, or_multiplied=True, or_returned=True).items():
            assert pointer.operation is not None
            events = [pointer.operation, *uses]
            for position, (zeroing, following) in enumerate(zip(events, uses, strict=False)):
                if zeroing.name is not Op.CLEAR and not zeroing.attributes.zeroed:
                    continue
                start = layout.position[zeroing]
                holders = layout.around(following, layout.region[zeroing])
                if not holders or layout.region[holders[-1]] is not layout.region[zeroing]:
                    continue
                loop = holders[-1]
                if not any(start < each < layout.position[loop] for each in suspensions):
                    inside = [use for use in uses[position : position + 65] if layout.position[use] <= layout.end[loop]]
                    changed |= len(inside) <= 64 and _fold_into(zeroing, loop, inside, layout)
    return changed
