"""Making a value known while compiling: by specializing on the arguments behind it, or by unrolling its loop."""

from __future__ import annotations

from typing import Any, NoReturn

from tangential._frontend.machine import arrays, flow
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.numbers import settled
from tangential._frontend.values.queries import is_known, is_list, is_small, parts_of, with_parts
from tangential._frontend.values.stand_ins import Array, Object, Opaque, Reference, Scalar, Variant
from tangential._ir.nodes import Op, Value
from tangential._ir.scalars import PRIMITIVES

LONGEST_UNROLLED = 512  # of a loop whose types keep changing
LONGEST_WRITTEN_OUT = 4096  # of a loop or a container whose items have to be separate values


def refuse_too_large(trace: Trace, message: str) -> NoReturn:
    trace.refuse(message, "keep many values of one kind in an array, or in a list", "too-large")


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
    if isinstance(source := getattr(value, "source", None), str):
        trace.plan.retrace(Decision.SPECIALIZED, source)
    if trace.here.frame is not None and not trace.in_library:
        _try_to_know_item(trace, value)
    trace.refuse(f"{what} has to be known when the function is compiled, but depends on the data", fix, "not-constant")


def _try_to_know_item(trace: Trace, value: Any) -> None:
    """Trace again, if the value comes from a list that is an input, and is in memory only for its length."""
    if isinstance(value, Scalar) and value.dtype.kind in "iub":
        origin = value.value
    elif isinstance(value, Variant) or (isinstance(value, Opaque) and value.cls is str):
        origin = value.tag if isinstance(value, Variant) else value.handle
    else:
        return
    while origin.operation is not None and origin.operation.name in (Op.LOAD, Op.CONVERT):
        origin = origin.operation.operands[0]
    for record in trace.inputs.records():
        if isinstance(record.stand_in, Reference) and record.stand_in.pointer is origin and is_list(record.stand_in):
            try_to_keep_static(trace, record.stand_in)


def try_to_know(
    trace: Trace, value: Value, unroll: object = None, longest: int | None = None, released: object = None
) -> None:
    """Trace again, if a decision may make the value a constant. `unroll` is a loop that it is the length of."""
    plan, longest = trace.plan, longest or (None if unroll is None else LONGEST_UNROLLED)
    loops = {body: (site, limit) for site, limit, body in trace.here.rolled}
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
                return
            sources.add(source)
        elif operation is None and current.region in loops:
            site, limit = loops[current.region]
            if limit.constant is not None and (longest or LONGEST_WRITTEN_OUT) < limit.constant < 2**62:
                return
            sites.add(site)
            inputs = [limit]
        elif current in trace.inputs.looked_up:
            inputs = trace.inputs.looked_up[current]
        elif operation is not None and operation.name in PRIMITIVES:
            inputs = operation.operands
        elif operation is not None and operation.name is Op.IF:
            inputs = [*operation.operands, *(r.outputs[operation.results.index(current)] for r in operation.regions)]
        else:
            return
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)
    if longest and (value.constant or 0) > longest:
        return
    if plan.revise(Decision.SPECIALIZED, sources) | plan.revise(Decision.UNROLLED, sites):
        plan.restart(released)


def try_to_keep_static(trace: Trace, items: Reference, longest: int | None = None) -> None:
    """A list's length is needed. That of an argument can be specialized on."""
    site = items.layout.site
    is_short = isinstance(site, str) and trace.inputs.lengths.get(site, 0) <= (longest or LONGEST_WRITTEN_OUT)
    if is_short and not trace.plan.has(Decision.IN_MEMORY, site) and trace.plan.revise(Decision.SPECIALIZED, [site]):
        trace.plan.restart(released=site)
    for loop, limit in trace.store.filled_by.get(site, {}).items():
        try_to_know(trace, limit, loop, longest, released=site)
