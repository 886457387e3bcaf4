"""Which of the caller's structures go to memory as a whole, because writing them out would take too long.

Each is noted in `inputs.optional`. If the trace is then refused, it is written out after all.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from tangential._frontend.boundary.examples import is_mutable_structure
from tangential._frontend.running.packing import require
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._library.python.hashing import chains_for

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
    found, pending, seen = 0, [instance], {id(instance)}
    for each in itertools.islice(pending, 8 * _LARGE):
        fields = each if isinstance(each, tuple) else fields_of(each)
        for part in itertools.islice(fields.values() if isinstance(fields, dict) else fields, 2 * _LARGE):
            if id(part) not in seen and _has_parts(part):
                seen.add(id(part))
                pending.append(part)
                found += type(part) is type(instance)
        if found > _LARGE:
            break
    return found


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple) or is_mutable_structure(value)


def is_table(trace: Trace, site: str, given: dict[Any, Any]) -> bool:
    """Whether it has many like structures. A middling one stays written out while only constants are its keys."""
    plan = trace.plan
    if type(given) is not dict or len(given) <= _SMALL or plan.has(Decision.SPECIALIZED, site):
        return False
    is_uniform = len(set(map(type, given.values()))) == 1 and _has_parts(next(iter(given.values())))
    if not is_uniform or not _can_hash(given) or plan.has(Decision.IN_MEMORY, site):
        return False
    holds = len(given) > _LARGE or plan.has(Decision.TABLE, site)
    (trace.inputs.optional if holds else trace.inputs.possible_tables).append(site)
    return holds


def _can_hash(given: dict[Any, Any]) -> bool:
    classes = set(map(type, given))
    return classes == {str} or (classes == {int} and max(map(abs, given)) < 2**63)


def table_fields(given: dict[Any, Any], key_class: type, number_of_text: Callable[[str], int]) -> dict[str, Any]:
    """Of a `GivenTable`. This runs with each call."""
    require(len(given) > _SMALL and _can_hash(given) and type(next(iter(given))) is key_class)
    heads, links = chains_for(keys := list(given), number_of_text)
    held, present = list(given.values()), [True] * len(keys)
    return {"entries": keys, "held": held, "present": present, "links": links, "heads": heads, "count": len(keys)}
