"""Tied weights in compiled code: which parts of a value are one and the same.

Most ties are seen while tracing, and guarded on entry. Those that only show at run time are refused there.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NoReturn

from tangential._diagnostics import DifferentiationError
from tangential._frontend.data_model import containers
from tangential._frontend.machine import arrays, flow, heap, specializing
from tangential._frontend.running import exchange
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents import structures
from tangential._frontend.tangents.structures import BY_VALUE, Walk, class_of, is_frozen
from tangential._frontend.values.layouts import layouts_in
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.queries import is_instance
from tangential._frontend.values.stand_ins import READ_ONLY, Array, Object, Reference, Variant
from tangential._ir.nodes import BOOL, ONE, TRUE, ZERO, Failure, Op, Raising, Value
from tangential._protocols import FieldRole, Tangent, is_manifold, is_struct, tangent_fields
from tangential._protocols.graph import Graph, Kind, Node
from tangential._protocols.memory import overlapping_spans, sharing

_PROBLEM = "this value has tied weights that compiled code cannot follow"
_FIX = "move it in place with tg.move, keep what is tied out of growing lists, or do this outside the function"


def note_copy(trace: Trace, copy: Any, original: Any) -> None:
    trace.store.origins[copy] = original


def placement(trace: Trace, array: Array) -> Array:
    """Where the array would lie, had no derivative copied it."""
    array = trace.store.origin(array)
    if (pointer := trace.store.origin(array.pointer)) is array.pointer:
        return array
    return Array(pointer, array.offset, array.shape, array.steps, array.dtype)


def bounds(trace: Trace, views: list[Array]) -> tuple[Value, Value]:
    """The range of positions in their buffer that the views lie in."""
    builder, lows, highs = trace.builder, list[Value](), list[Value]()
    for view in views:
        low = high = view.offset
        for extent, step in zip(view.shape, arrays.steps_of(trace, view), strict=True):
            reach = builder.multiply(builder.scalar("maximum", builder.subtract(extent, ONE), ZERO), step)
            low = builder.add(low, builder.scalar("minimum", reach, ZERO))
            high = builder.add(high, builder.scalar("maximum", reach, ZERO))
        lows.append(builder.scalar("minimum", lows[-1], low) if lows else low)
        highs.append(builder.scalar("maximum", highs[-1], high) if highs else high)
    return lows[-1], builder.add(highs[-1], ONE)


def refuse(trace: Trace) -> NoReturn:
    trace.refuse(_PROBLEM, _FIX)


def require_untied(trace: Trace, is_tied: Value) -> None:
    location = trace.location
    failure = Failure(Raising(DifferentiationError, ("unsupported", _PROBLEM, location, _FIX)), "")
    trace.builder.check(trace.builder.invert(is_tied), failure)


def _has_ties(in_place: bool, *values: Any) -> bool:
    """Of real values. In place, a writable array can take one path's step after another, so it does not count."""
    graph, seen = Graph(values), set[Node]()
    pending = [graph.root]
    for node in pending:
        if node is None or node.in_tangent:
            continue
        if node not in seen:
            if in_place and node.kind is Kind.ARRAY and not node.value.flags.writeable:
                return True
            seen.add(node)
            pending += (node.children or {}).values()
        elif not in_place or node.kind is not Kind.ARRAY:
            return True
    return bool(overlapping_spans(graph.leaves))


class Ties:
    """`paths` counts the ways to each array and object. Each of `overlaps` is several arrays in one buffer."""

    def __init__(self, trace: Trace, value: Any, in_place: bool = False) -> None:
        self.trace, self.in_place = trace, in_place
        self.paths: Counter[Any] = Counter()
        self._found: dict[Any, Any] = {}  # the first stand-in for each identity
        self._is_uncertain = False
        self._collect(value, BY_VALUE, ())
        self._guard_inputs()
        by_buffer = defaultdict(list)
        for each in self._found.values():
            if isinstance(each, Array) and not in_place and not each.flags & READ_ONLY:
                by_buffer[placement(trace, each).pointer, each.dtype].append(each)
        self.overlaps = [views for views in by_buffer.values() if len(views) > 1]
        if self._is_uncertain or self._has_unknown_identities():
            _Check(self).visit(value)

    def identity(self, value: Any) -> Any:
        """None for what cannot be tied."""
        if not isinstance(value, Array | Object | Reference):
            return None
        return value if self.in_place else self.trace.store.origin(value)

    def is_tied(self, value: Any) -> bool:
        return self.paths[self.identity(value)] > 1

    def matters(self, value: Any) -> bool:
        """Whether it would be wrong to move this along one path after another."""
        if isinstance(value, Array):
            return not self.in_place or bool(value.flags & READ_ONLY)
        return not self.in_place or is_frozen(value) or is_manifold(value.cls)

    def _collect(self, value: Any, role: FieldRole, enclosing: tuple[Any, ...]) -> None:
        cls = class_of(value)
        if isinstance(value, Variant):
            self._is_uncertain |= not all(one is None or is_number(one) for one in value.alternatives.values())
        if isinstance(value, Variant) or issubclass(cls, Tangent) or not structures.has_tangent(value, role):
            return
        if (identity := self.identity(value)) is not None:
            self.paths[identity] += 1
            self._found.setdefault(identity, value)
        if isinstance(value, tuple | Object) and not any(value is each for each in enclosing):
            parts = structures.stored_parts(self.trace, value)
            roles = tangent_fields(cls, parts) if is_struct(cls) else dict.fromkeys(parts, role)
            for key, part_role in roles.items():
                self._collect(parts[key], part_role, (*enclosing, value))

    def _guard_inputs(self) -> None:
        trace, inputs = self.trace, self.trace.inputs
        records = {id(record.stand_in): record for record in inputs.records()}
        found = [records[id(source)] for each in self._found if id(source := trace.store.origin(each)) in records]
        found = list({id(record): record for record in found}.values())
        self._guard_memory(found)
        found = [record for record in found if self.matters(record.stand_in)]
        if len(found) > 1:
            groups = sharing(*(record.value for record in found))
            variables = ", ".join(record.variable for record in found)
            inputs.unless(f"{inputs.name_of(sharing)}({variables}) != {groups!r}")
            for group in groups or ():
                self._span([found[position] for position in group])

    def _guard_memory(self, records: list[Any]) -> None:
        """Nothing in memory has an identity while tracing, so a list with ties has to be unrolled."""
        lists = [record.stand_in for record in records if isinstance(record.stand_in, Reference)]
        if not any(map(holds_objects, lists)):
            return
        # Only the outermost, since a part that is listed beside its whole would count as tied.
        sites = {record.site for record in records}
        records = [r for r in records if not any(r.site[:at] in sites for at, c in enumerate(r.site) if c in ".[")]
        if _has_ties(self.in_place, *(record.value for record in records)):
            for items in lists:
                specializing.try_to_keep_static(self.trace, items)
            refuse(self.trace)
        inputs = self.trace.inputs
        inputs.unless(f"{inputs.name_of(_has_ties)}({self.in_place}, {', '.join(r.variable for r in records)})")

    def _span(self, records: list[Any]) -> None:
        """Have these arguments passed as views of one buffer."""
        dtypes = {record.value.dtype for record in records}
        if len(dtypes) > 1 or not all(dtype.isnative and exchange.storage_dtype(dtype) == dtype for dtype in dtypes):
            refuse(self.trace)
        if self.trace.plan.span(record.site for record in records):
            self.trace.plan.restart()

    def _has_unknown_identities(self) -> bool:
        """Whatever has come through a branch, a loop or memory may be one of its peers. It has to keep its address."""
        trace, is_unknown = self.trace, False
        found = [each for each in self._found.values() if self.matters(each) or isinstance(each, Reference)]
        peers = Counter(map(_kind, found))
        in_memory = any(isinstance(each, Reference) for each in found)
        for each in found:
            source = trace.store.origin(each)
            if isinstance(each, Reference):
                is_given = isinstance(source, Reference) and source.pointer.region is trace.entry.body
                is_intact = is_given and source.pointer.operation is None
                is_intact = is_intact and not any(layout in trace.buffers.written for layout in layouts_in(each))
                is_unknown |= not is_intact and (holds_objects(each) or peers[_kind(each)] > 1)
            elif peers[_kind(each)] == 1 and not in_memory:
                continue
            elif isinstance(each, Array):
                pointer = placement(trace, each).pointer
                if pointer in trace.buffers.frozen:
                    trace.buffers.note_escape(pointer)
                is_given = pointer.operation is None and pointer.region is trace.entry.body
                is_unknown |= not is_new(pointer) and not is_given
            elif isinstance(source, Object) and source.frozen is not None and self._has_only_numbers(each):
                trace.store.move_to_heap(source.frozen)
        return is_unknown

    def _has_only_numbers(self, value: Object) -> bool:
        """Otherwise the arrays in it give a tie away."""
        parts = structures.stored_parts(self.trace, value).values()
        reveals = not self.in_place and any(isinstance(p, Array) and structures.is_leaf(p, BY_VALUE) for p in parts)
        return not reveals and (is_manifold(value.cls) or any(structures.is_leaf(part, BY_VALUE) for part in parts))


def _kind(value: Any) -> Any:
    return value.dtype if isinstance(value, Array) else value.cls


def holds_objects(value: Reference) -> bool:
    return not all(is_number(value.layout.pattern(name)) for name in value.layout.names())


class _Check(Walk):
    """Lists the addresses in a value at run time, and fails at one that comes twice without `ties` knowing."""

    def __init__(self, ties: Ties) -> None:
        super().__init__(ties.trace, "ties", lambda leaf: None)
        self.ties, self.region = ties, ties.trace.builder.region
        self.tables: dict[Any, Any] = {}
        self.listed: set[Any] = set()
        self.groups = {id(view): views for views in ties.overlaps for view in views}

    def _table(self, kind: Any) -> Any:
        trace, site = self.trace, (self.site, kind)
        if kind not in self.tables:
            trace.plan.decide(Decision.IN_MEMORY, site)
            with trace.builder.inside(self.region):
                self.tables[kind] = heap.new(trace, list, [], site)
        return self.tables[kind]

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        trace, ties = self.trace, self.ties
        if issubclass(class_of(value), Tangent):
            return None
        if (isinstance(value, Array) or is_instance(value)) and structures.has_tangent(value, role):
            identity = ties.identity(value)
            if trace.builder.region is not self.region:
                if isinstance(value, Object) and ties.paths[identity] and ties.matters(value):
                    refuse(trace)
            elif identity in self.listed:
                return None
            if ties.matters(value) and not isinstance(value, Object):
                self._enter(value)
            if trace.builder.region is self.region:
                self.listed.update(map(ties.identity, self.groups.get(id(value), [value])))
        super().visit(value, others, role, trail)
        return None

    def _enter(self, value: Any) -> None:
        trace, builder, table = self.trace, self.trace.builder, self._table(_kind(value))
        if isinstance(value, Array):
            views = self.groups.get(id(value), [value]) if builder.region is self.region else [value]
            views = [placement(trace, view) for view in views]
            low, high = bounds(trace, views)
            entry: Any = Array(views[0].pointer, low, (builder.subtract(high, low),), None, value.dtype)
        else:
            entry = value

        def compare(position: Value) -> Value:
            earlier = containers.item_at(trace, table, position)
            is_tied = builder.emit(Op.SAME, (earlier.pointer, entry.pointer), (BOOL,)).result
            for first, second in ((earlier, entry), (entry, earlier)) if isinstance(entry, Array) else ():
                end = builder.add(second.offset, second.shape[0])
                is_tied = builder.scalar("and", is_tied, builder.scalar("less", first.offset, end))
            require_untied(trace, is_tied)
            return TRUE

        count = heap.length(trace, table)
        containers.append(trace, table, entry)
        flow.loop(trace, count, compare)


class Once(Walk):
    """Visits what is tied only once, with the `totals` of its paths' tangents, and gives every path that result."""

    def __init__(self, ties: Ties, label: str, leaf: Any, makes_tangent: bool = False) -> None:
        super().__init__(ties.trace, label, leaf, makes_tangent)
        self.ties, self.region = ties, ties.trace.builder.region
        self.totals: dict[Any, Any] = {}
        self._results: dict[Any, Any] = {}

    def visit(self, value: Any, others: tuple[Any, ...] = (), role: FieldRole = BY_VALUE, trail: str = "") -> Any:
        if self.in_tangent or not self.ties.is_tied(value):
            return super().visit(value, others, role, trail)
        identity = self.ties.identity(value)
        if self.trace.builder.region is not self.region:
            refuse(self.trace)
        if identity not in self._results:
            self._results[identity] = super().visit(value, others and (self.totals[identity],), role, trail)
        return self._results[identity]
