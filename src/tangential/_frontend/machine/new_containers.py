"""Making lists and dicts, and turning a dict whose keys depend on the data into a table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tangential._frontend.machine import heap
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import FACTORY
from tangential._library.python import tables


def new_list(trace: Trace, items: Iterable[Any], cls: type = list) -> Any:
    return heap.new(trace, cls, list(items), trace.site("list"))


TABLES = {table.stands_for: table for table in (tables.Table, tables.DefaultTable, tables.OrderedTable)}


def new_dict(trace: Trace, fields: dict[Any, Any], cls: type = dict) -> Any:
    site = trace.site("dict")
    if not trace.plan.has(Decision.TABLE, site) or cls not in TABLES:
        return heap.new(trace, cls, fields, site)
    pairs = tuple(pair for pair in fields.items() if pair[0] is not FACTORY)
    return trace.interpreter.call(TABLES[cls], (pairs, fields[FACTORY]) if FACTORY in fields else (pairs,))


def try_as_table(trace: Trace, site: object) -> None:
    """Trace again, if the dicts of this site are ones that compiled code makes, or a large one that it is given."""
    if (isinstance(site, tuple) and site[-1] == "dict") or site in trace.inputs.possible_tables:
        trace.plan.retrace(Decision.TABLE, site)


def require_order(trace: Trace, owner: Any) -> None:
    if trace.plan.has(Decision.UNORDERED, heap.site_of(owner)):
        try_as_table(trace, heap.site_of(owner))
        trace.refuse("the order of this dict's keys depends on the data", "give it all its keys from the start")
