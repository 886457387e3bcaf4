"""Making a value known while compiling: by specializing on the arguments behind it, or by unrolling its loop."""

from __future__ import annotations

from typing import Any

from tangential._frontend import arrays, flow
from tangential._frontend.tracing import Restart, Trace
from tangential._frontend.values import (
    Array,
    Object,
    Reference,
    Scalar,
    Variant,
    is_known,
    is_list,
    is_small,
    parts_of,
    settled,
    with_parts,
)
from tangential._ir.nodes import Value
from tangential._ir.scalars import PRIMITIVES

LONGEST_UNROLLED = 512


def known(trace: Trace, value: Any, what: str = "this argument", fix: str = "pass a constant") -> Any:
    """The value as a constant. A list or a vector becomes a tuple."""
    value = flow.narrowed(trace, value) if isinstance(value, Variant) else value
    if is_known(value):
        return value
    if isinstance(value, Object) and is_list(value):
        return known(trace, tuple(value.fields), what, fix)
    if isinstance(value, Array) and value.ndim <= 1 and is_small(value.shape):
        items = known(trace, tuple(map(settled, arrays.elements_of(trace, value))), what, fix)
        return items if value.ndim else items[0]
    if isinstance(value, tuple | slice):
        return with_parts(value, [known(trace, part, what, fix) for part in parts_of(value) or ()])
    if isinstance(value, Scalar | Variant):
        try_to_know(trace, value.value if isinstance(value, Scalar) else value.tag)
    if isinstance(source := getattr(value, "source", None), str) and source not in trace.hints.specialized:
        trace.hints.specialized.add(source)
        raise Restart
    trace.refuse(f"{what} has to be known when the function is compiled, but depends on the data", fix, "not-constant")


def try_to_know(trace: Trace, value: Value, unroll: object = None, longest: int | None = None) -> bool:
    """Trace again, if a hint may make the value a constant. `unroll` is a loop that it is the length of."""
    hints, longest = trace.hints, longest or (None if unroll is None else LONGEST_UNROLLED)
    before = len(hints.specialized), len(hints.unrolled)
    loops = {body: (site, limit) for site, limit, body in trace.rolled}
    sources, sites = set(), {unroll} - {None}
    pending = [value]
    seen = {value}
    for current in pending:
        operation, inputs = current.operation, []
        if current.constant is not None:
            continue
        if current in trace.inputs.integers:
            source, number = trace.inputs.integers[current]
            if longest and abs(number) > longest:
                return False
            sources.add(source)
        elif operation is None and current.region in loops:
            site, limit = loops[current.region]
            if limit.constant is not None and (longest or LONGEST_UNROLLED) < limit.constant < 2**62:
                return False
            sites.add(site)
            inputs = [limit]
        elif operation is not None and operation.name in PRIMITIVES:
            inputs = operation.operands
        elif operation is not None and operation.name == "if":
            inputs = [*operation.operands, *(r.outputs[operation.results.index(current)] for r in operation.regions)]
        else:
            return False
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)
    if longest and (value.constant or 0) > longest:
        return False
    hints.specialized |= sources
    hints.unrolled |= sites
    if (len(hints.specialized), len(hints.unrolled)) != before:
        raise Restart
    return False


def try_to_keep_static(trace: Trace, items: Reference, longest: int | None = None) -> None:
    """A list's length is needed. That of an argument can be specialized on."""
    site = items.layout.site
    is_short = isinstance(site, str) and trace.inputs.lengths.get(site, 0) <= (longest or 8 * LONGEST_UNROLLED)
    if is_short and site not in trace.hints.specialized and site not in trace.hints.on_heap:
        trace.hints.specialized.add(site)
        trace.hints.layouts.clear()
        raise Restart
    for loop, limit in trace.filled_by.get(site, {}).items():
        try:
            try_to_know(trace, limit, loop, longest)
        except Restart:
            trace.hints.on_heap.discard(site)
            trace.hints.layouts.clear()
            raise
