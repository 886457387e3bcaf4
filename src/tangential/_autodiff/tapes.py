"""Which loops have tapes, and which of them to checkpoint when a call has run out of memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tangential._diagnostics import Location
from tangential._ir.nodes import Op, Operation, is_counted
from tangential._optimize.totals import follow_sum

MOST_THRIFT = 3
_FEW_TURNS = 256  # in a whole nest, whose tape is then too small to matter
Nest = Sequence[Operation]


@dataclass
class Tapes:
    """Those of a whole program that may grow large."""

    places: list[Location | None] = field(default_factory=list)  # of their outermost loops
    recur: bool = False  # whether any is more than a sweep over arrays
    can_shrink: bool = False  # whether a loop has been checkpointed to save memory
    obstacle: str = ""  # why one could not be

    def add(self, nests: Sequence[Nest], function: Location | None) -> None:
        for nest in filter(_may_be_long, nests):
            recurs = not nest or not _is_sweep(nest[0])
            if recurs and not self.recur:
                self.recur, self.places = True, []
            place = nest[0].location if nest else function
            if recurs == self.recur and place not in self.places:
                self.places.append(place)


def _may_be_long(nest: Nest) -> bool:
    """An empty nest is a recursion."""
    turns = 1
    for loop in nest:
        turns *= max(loop.operands[0].high, 0)
    return not nest or turns > _FEW_TURNS or any(each.name is Op.ALLOCATE for each in nest[-1].regions[0].walk())


def _is_sweep(loop: Operation) -> bool:
    """Whether no turn depends on another, as in an array expression. Its tape is then seldom larger than its arrays."""
    for each in (loop, *loop.regions[0].walk()):
        if each.name is Op.LOOP:
            body = each.regions[0]
            only_adds = (not x.type.is_float or follow_sum(body, x) == at for at, x in enumerate(body.parameters))
            if not (each.attributes.independent and is_counted(each) and all(only_adds)):
                return False
        elif each.name in (Op.CALL, Op.MATMUL):
            return False
    return True


def loops_to_checkpoint(nests: Sequence[Nest], thrift: int) -> set[Operation]:
    """Sweeps are among them only at the top of a nest, and only if the other loops have not been enough."""
    nests = list(filter(_may_be_long, nests))
    loops = {loop for nest in nests for loop in nest if loop.operands[0].high > 2}
    chosen = {
        loop
        for loop in loops
        if not _is_sweep(loop) and any(_may_be_long(x[x.index(loop) :]) for x in nests if loop in x)
    }
    return chosen | {nest[0] for nest in nests if nest and nest[0] in loops and (thrift > 1 or not chosen)}
