"""Which of the caller's structures go to memory as a whole, because writing them out would take too long.

Each is noted in `inputs.optional`. If the trace is then refused, it is written out after all.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from tangential._frontend.admission.kinds import is_mutable_structure, is_plain_number
from tangential._frontend.running.given_tables import can_hash
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace

_SMALL, _LARGE = 32, 256


def is_graph(trace: Trace, site: str, instance: Any) -> bool:
    """As a tree or a chain of its class is."""
    if trace.plan.has(Decision.SPECIALIZED, site):
        return False
    count = _count_alike(instance)
    # Otherwise its nodes would go to memory one at a time, each in an attempt of its own.
    moved = (other for other in trace.plan.sites(Decision.IN_MEMORY) if isinstance(other, str))
    holds = count > _LARGE or (count > 0 and any(other.startswith(site) for other in moved))
    trace.inputs.optional += [site] * holds
    return holds


def _count_alike(instance: Any) -> int:
    """How many others of its class it leads to, as far as a short search can tell."""
    pending, seen = [instance], {id(instance)}
    for part in itertools.islice(itertools.chain.from_iterable(map(_parts, pending)), 32 * _LARGE):
        if id(part) not in seen and _has_parts(part):
            seen.add(id(part))
            pending.append(part)
    return sum(type(each) is type(instance) for each in pending) - 1


def _parts(value: Any) -> Iterable[Any]:
    if type(value) is list and value and is_plain_number(value[0]):
        return ()
    fields = value if type(value) in (list, dict) or isinstance(value, tuple) else fields_of(value)
    return fields.values() if isinstance(fields, dict) else fields


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple) or is_mutable_structure(value)


def is_table(trace: Trace, site: str, given: dict[Any, Any]) -> bool:
    """Whether it has many like structures. A middling one stays written out while only constants are its keys."""
    plan = trace.plan
    if type(given) is not dict or len(given) <= _SMALL or plan.has(Decision.SPECIALIZED, site):
        return False
    is_uniform = len(set(map(type, given.values()))) == 1 and _has_parts(next(iter(given.values())))
    if not is_uniform or not can_hash(given) or plan.has(Decision.IN_MEMORY, site):
        return False
    holds = len(given) > _LARGE or plan.has(Decision.TABLE, site)
    (trace.inputs.optional if holds else trace.inputs.possible_tables).append(site)
    return holds
