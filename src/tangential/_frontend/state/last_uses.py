"""A call may destroy an array only if nothing can read it afterwards. This finds out, at the end of an attempt."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tangential._diagnostics import DifferentiationError
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of
from tangential._frontend.values.stand_ins import Array
from tangential._ir.nodes import POINTER, Op, Operation, Region, Value

_MAKE_NEW = Op.ALLOCATE, Op.BUILD, Op.CALLBACK
_APART = Op.FUNCTION, Op.FRAGMENT
_HANDS_ON_FROM = {Op.LOOP: 0, Op.CALL: 0, Op.WITH_SHADOW: 0, Op.MIRROR: 0, Op.STORE: 2}  # this operand


class _Destroyed(NamedTuple):
    pointer: Value
    region: Region
    operations: Sequence[Operation]  # of the call
    error: DifferentiationError


@contextlib.contextmanager
def destroying(trace: Trace, given: Sequence[tuple[str, Any]]) -> Iterator[None]:
    """Round a call whose original may destroy these values, each by leave of a keyword."""
    region, start = trace.builder.region, len(trace.builder.region.operations)
    yield
    for keyword, value in given:
        message = f"`{keyword}` lets SciPy destroy an array that may be read afterwards"
        error = trace.error("write-through", message, f"leave out `{keyword}`, or pass a copy")
        for array in (leaf for leaf in leaves_of(value) if isinstance(leaf, Array)):
            trace.buffers.note_write(array.pointer)  # so that a later read is a load
            trace.observed.destroyed.append(_Destroyed(array.pointer, region, region.operations[start:], error))


def finish(trace: Trace) -> None:
    if trace.observed.destroyed:
        uses = _Uses(trace.entry.body)
        for each in trace.observed.destroyed:
            if not uses.ends_in(each.pointer, each.region, each.operations):
                raise each.error


class _Uses:
    """Those of every pointer, by their place in the program. A use may hand it on, so that it gets another name."""

    def __init__(self, body: Region) -> None:
        self._uses: dict[Value, list[tuple[int, bool]]] = defaultdict(list)
        self._spans: dict[Operation, tuple[int, int]] = {}
        self._ends: dict[Region, int] = {}
        self._holders: dict[Region, Operation] = {}
        self._count = 0
        self._visit(body)

    def _visit(self, region: Region) -> None:
        for operation in region.operations:
            start = self._note(operation.operands, _HANDS_ON_FROM.get(operation.name))
            for inner in operation.regions:
                self._holders[inner] = operation
                self._visit(inner)
            self._spans[operation] = start, self._count
        self._ends[region] = self._note(region.outputs, 0)

    def _note(self, values: Sequence[Value], handed_on_from: int | None) -> int:
        self._count += 1
        for at, value in enumerate(values):
            if value.type is POINTER:
                self._uses[value].append((self._count, handed_on_from is not None and at >= handed_on_from))
        return self._count

    def ends_in(self, pointer: Value, region: Region, operations: Sequence[Operation]) -> bool:
        """Whether no later code can reach the buffer, under any name."""
        outer: Any = region
        while outer not in self._ends and outer.kind not in _APART:
            outer = outer.parent
        if outer not in self._ends:
            self._visit(outer)
        if region not in self._ends:  # it was a draft of a loop or a branch
            return True
        spans = [self._spans[each] for each in operations if each in self._spans]
        return bool(spans) and self._is_last(pointer, region, min(spans)[0], max(spans)[1], set())

    def _is_last(self, pointer: Value, region: Region, first: int, last: int, assumed: set[Value]) -> bool:
        if any(at > last or (hands_on and at < first) for at, hands_on in self._uses[pointer]):
            return False
        while region is not pointer.region:
            if region.kind in (Op.LOOP, *_APART) or region.parent is None:
                return False
            region = region.parent
        return pointer in assumed or self._is_unshared(pointer, assumed | {pointer})

    def _is_unshared(self, pointer: Value, assumed: set[Value]) -> bool:
        """Whether it is the only name of its buffer where it is defined."""
        home = pointer.region
        operation = pointer.operation or self._holders.get(home)  # type: ignore[arg-type]
        if home is None or operation is None or operation.name not in (Op.IF, Op.LOOP):
            return pointer.operation is not None and pointer.operation.name in _MAKE_NEW
        at = (operation.results if pointer.operation else home.parameters).index(pointer)
        sources = [(each.outputs, each, self._ends[each]) for each in operation.regions]
        if operation.name is Op.LOOP:
            sources.append((operation.operands, operation.results[0].region or home, self._spans[operation][0]))
        return all(
            values.count(values[at]) == 1 and self._is_last(values[at], region, place, place, assumed)
            for values, region, place in sources
        )
