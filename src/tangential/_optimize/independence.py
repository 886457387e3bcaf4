"""Marks the loops whose iterations do not meet in memory. Their adjoints then run forwards, and can fuse with them."""

from __future__ import annotations

from tangential._ir.nodes import Program
from tangential._optimize.effects import Effects
from tangential._optimize.footprints import accesses_of, iterations_stay_apart
from tangential._optimize.rewriting import is_counted


def mark_independent(program: Program) -> bool:
    effects = None
    for function in program.functions():
        for loop in function.body.skeleton():
            if not is_counted(loop) or loop.attributes.independent:
                continue
            effects = effects or Effects(program)
            summary = effects.summary(loop)
            if not effects.ports.isdisjoint(summary.reads | summary.writes):
                continue
            found = accesses_of(loop, effects.aliases, {}, with_checks=True)
            if found is None or not iterations_stay_apart(found, found):
                continue
            loop.attributes = loop.attributes._replace(independent=True)
    return False
