"""Makes the adjoint of a stencil write each element once, so that its loop vectorizes.

    d[j] += a; d[j + 1] += b; d[j + 2] += c     becomes     d[j] += a + (b of the last trip) + (c of the one before)

and what is still owed is added after the loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import INT, ZERO, Op, Operation, Region, Value, constant
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Analysis, Effects
from tangential._optimize.footprints import Nest
from tangential._optimize.polynomials import UNIT, Polynomial
from tangential._optimize.rewriting import Pass, each_function, is_counted, is_innermost

_WIDEST = 8


@dataclass
class _Stencil:
    direction: int
    start: Polynomial  # the index of the element that is finished in the first iteration
    delays: dict[Operation, int]  # in how many iterations each accumulation's element will be finished


def movable_accumulations(loop: Operation, effects: Effects) -> list[Operation]:
    """Those at the top of the body that may be made in a later iteration, or after the loop."""
    body, summary = loop.regions[0], effects.summary(loop)
    if summary.ordered:
        return []
    accessed: dict[AliasClass, int] = {}  # the last position at which anything but an accumulation touches it
    for position, outer in enumerate(body.operations):
        for operation in (outer, *(inner for region in outer.regions for inner in region.walk())):
            if operation.name is not Op.ACCUMULATE and operation.name not in PRIMITIVES:
                touched = [*effects.reads(operation), *effects.aliases.written_by(operation)]
                accessed.update(dict.fromkeys(touched, position))
    independent = loop.attributes.independent
    return [
        operation
        for position, operation in enumerate(body.operations)
        if operation.name is Op.ACCUMULATE
        and operation.attributes.field is None
        and not body.contains(operation.operands[0])
        if accessed.get(effects.of(operation.operands[0]), -1) < (position if independent else 0)
    ]


def _stencils_in(loop: Operation, effects: Effects) -> list[_Stencil]:
    if not is_innermost(loop):
        return []
    nest = Nest([loop])
    rows: dict[tuple[Value, int, Polynomial], dict[Operation, int]] = defaultdict(dict)
    for operation in movable_accumulations(loop, effects):
        pointer, index = operation.operands[:2]
        if (found := nest.strides(nest.polynomial(index))) and found[0][0] in (UNIT, -UNIT):
            direction, start = found[0][0].shift, found[1]
            rows[pointer, direction, start - Polynomial.number(start.shift)][operation] = start.shift * direction
    stencils = []
    for (_, direction, base), shifts in rows.items():
        first = min(shifts.values())
        if 0 < max(shifts.values()) - first <= _WIDEST:
            delays = {operation: shift - first for operation, shift in shifts.items()}
            stencils.append(_Stencil(direction, base + Polynomial.number(first * direction), delays))
    return stencils


class _Gathering(Pass):
    def __init__(self, stencils: dict[Operation, list[_Stencil]]) -> None:
        super().__init__()
        self.stencils = stencils
        self.removed = {each for found in stencils.values() for stencil in found for each in stencil.delays}

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation in self.removed:
            return ()
        if operation not in self.stencils:
            return self.copy(operation)
        builder, stencils = self.builder, self.stencils[operation]
        limit, *initial = self.values(operation.operands)
        owed: list[tuple[_Stencil, int]] = []  # for each new carried value, how many more trips it has to wait
        with builder.inside(self.open_body(operation, limit)) as body:
            body.outputs = self.inline(operation.regions[0])
            for stencil in stencils:
                due = []
                for accumulation, delay in stencil.delays.items():
                    value = self.value(accumulation.operands[2])
                    # Each is a plain copy of an earlier value, which is the only recurrence that LLVM vectorizes.
                    for remaining in reversed(range(delay)):
                        initial.append(constant(0, value.type))
                        owed.append((stencil, remaining))
                        body.outputs.append(value)
                        value = body.add_parameter(value.type)
                    due.append(value)
                self._accumulate(stencil, body.parameters[0], reduce(partial(builder.scalar, "add"), due))
        results = builder.close_loop(limit, initial, body, operation.attributes)

        def settle() -> Sequence[Value]:
            for (stencil, remaining), value in zip(owed, results[len(operation.results) :], strict=True):
                self._accumulate(stencil, builder.add(limit, constant(remaining, INT)), value)
            return ()

        builder.branch(builder.scalar("less", ZERO, limit), settle)
        return results[: len(operation.results)]

    def _accumulate(self, stencil: _Stencil, trip: Value, value: Value) -> None:
        builder = self.builder
        start = stencil.start.emit(builder, self.mapping)
        index = builder.add(start, trip) if stencil.direction > 0 else builder.subtract(start, trip)
        builder.accumulate(self.value(next(iter(stencil.delays)).operands[0]), index, value)


@each_function
def gather_stencils(body: Region, effects: Analysis) -> Pass | None:
    stencils = {}
    for loop in filter(is_counted, body.skeleton()):
        accumulations = sum(operation.name is Op.ACCUMULATE for operation in loop.regions[0].operations)
        if accumulations > 1 and (found := _stencils_in(loop, effects())):
            stencils[loop] = found
    return _Gathering(stencils) if stencils else None
