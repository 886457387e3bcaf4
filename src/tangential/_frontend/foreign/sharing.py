"""What a foreign call shares with its caller in Python, where compiled code has a copy or cannot see the link."""

from __future__ import annotations

from typing import Any

import numpy as np

from tangential._frontend.admission.examples import Inventor
from tangential._frontend.admission.kinds import is_mutable_structure
from tangential._frontend.machine import heap
from tangential._frontend.running.guards import held_by
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.layouts import parts_in
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import SEALED, Array, Object, Opaque, Reference


class Sharing:
    """As a trial shows it. `before` is what the call could reach."""

    def __init__(self, inventor: Inventor, before: dict[int, Any], result: Any) -> None:
        made, kept = held_by([result]), held_by(inventor.opaques)
        self.is_lent = any(id(each) in before for each in made.values() if _can_change(each))
        self.is_lent_whole = id(result) in before
        self.structures = [each for each, example in inventor.structures if id(example) in made or id(example) in kept]
        arrays = [each for each in made.values() if isinstance(each, np.ndarray)]
        given = zip(inventor.pointers, inventor.arrays)
        self.pointers = [pointer for pointer, array in given if any(np.may_share_memory(array, x) for x in arrays)]

    def note(self, trace: Trace, result: Any, name: str) -> None:
        """A later write to a copy, or to what was copied, is refused."""
        parts = list(parts_in(result))[not self.is_lent_whole :] if self.is_lent else []
        for part in parts:
            if isinstance(part, Array):
                part.flags |= SEALED
            elif isinstance(part, Object | Reference):
                trace.store.lent[heap.site_of(part)] = name
        structures = (each for each in (*self.structures, *parts) if isinstance(each, Object | Reference))
        trace.buffers.watch([each if isinstance(each, Object) else each.layout.root() for each in structures], name)
        for leaf in leaves_of(result) if self.pointers else ():
            if isinstance(leaf, Opaque):
                trace.buffers.held[leaf.handle] = self.pointers


def _can_change(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_mutable_structure(value)
