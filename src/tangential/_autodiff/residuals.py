"""What the linear part needs from the primal, which of that is stored rather than recomputed, and where.

A stored value is handed outwards until it reaches the top of its function: out of an `if` as a result, and out of a
loop on a tape, whose pointer is stored in turn. A called function leaves its stored values on the `stacks`,
with the tapes of those loops that call again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tangential._autodiff.cut import SINK, SOURCE, UNBOUNDED, Network
from tangential._autodiff.dependence import Node, reach
from tangential._autodiff.draft import Draft, Role
from tangential._autodiff.request import Request
from tangential._autodiff.scope import Scope, captured_by
from tangential._autodiff.stacks import elements_for
from tangential._diagnostics import Location
from tangential._ir.nodes import INT, POINTER, Function, Op, Operation, Region, Type, Value, is_counted
from tangential._ir.scalars import PRIMITIVES

FORWARD_ROLES = frozenset({Role.TANGENT, Role.SHADOW})
TRANSPOSED_ROLES = frozenset({Role.TANGENT})

# Costs, in additions.
_BYTE = 4
_RELOAD = 2
_ALLOCATION = 96
_USUAL_TRIPS = 16


@dataclass(eq=False)
class Tape:
    """An array of one value, with an axis for each of a nest of loops, the outermost first.

    It is at `pointer`, which is an int if that is a place on a stack.
    """

    value: Value
    pointer: Value
    loops: list[Operation]

    @property
    def is_stacked(self) -> bool:
        return self.pointer.type is INT


class Stored(NamedTuple):
    """One value on a tape. With no `loops` around it, it is stored once for each call of a recursive function."""

    location: Location | None
    type: Type
    loops: list[Operation]


class Residuals:
    def __init__(self, draft: Draft, request: Request) -> None:
        self.draft, self.scope = draft, Scope(draft.region)
        self._regions = set(self.scope.regions())
        self._untaped = {operation for body in draft.untaped for operation in (self.scope.holder[body], *body.walk())}
        self.late = self._find_late()
        self.forward = self._find_live(FORWARD_ROLES) if request.forward else set()
        self.transposed = self._find_live(TRANSPOSED_ROLES) if request.transposed else set()
        self.stored: set[Value] = set()
        self.held: dict[Region, list[Value]] = defaultdict(list)
        self.passed_out: dict[Value, Value] = {}
        self.tapes: dict[Value, Tape] = {}
        self.tapes_of: dict[Operation, list[Tape]] = defaultdict(list)  # by the outermost loop
        self.call_frames: dict[Operation, Value] = {}
        self.call_stacks: dict[Operation, list[Value]] = {}  # of those that make their own
        self.stack_elements: dict[object, Type] = {}
        if request.interleaved:
            return
        needed = [*self._needs(self.forward, FORWARD_ROLES), *self._needs(self.transposed, TRANSPOSED_ROLES)]
        for value in self._choose(needed):
            self._store(value)
        self._store_calls()

    def _find_late(self) -> set[Value]:
        """Shadows that only the reverse pass has: those that it allocates itself, and may pass down to callees."""
        role = self.draft.role
        escaped: list[Node] = [output for region in self._regions for output in region.outputs]
        arguments: dict[Node, list[Node]] = defaultdict(list)
        late = [p for function in self.scope.functions for p in function.body.parameters if role(p) is Role.SHADOW]
        for operation in self.scope.operations:
            if operation.name is Op.CALL:
                parameters = operation.attributes.function.body.parameters
                for parameter, operand in zip(parameters, operation.operands, strict=True):
                    arguments[parameter].append(operand)
            elif role(operation) is not Role.TANGENT:
                escaped += operation.operands
                if role(operation) is Role.SHADOW and operation.name in (Op.ALLOCATE, Op.OPEN_CELL):
                    late.append(operation.result)
        return set(late) - reach(escaped, arguments)

    def is_idle(self, operation: Operation, roles: frozenset[Role]) -> bool:
        return operation.name == Op.RESET and (roles is FORWARD_ROLES or operation.operands[0] in self.late)

    def _find_live(self, roles: frozenset[Role]) -> set[Node]:
        """The operations that the linear part has a counterpart of, in one direction, and the functions."""
        role, scope = self.draft.role, self.scope
        around: dict[Node, Sequence[Node]] = dict(scope.callers.items())
        for region, holder in (*scope.holder.items(), *((function.body, function) for function in scope.functions)):
            around.update(dict.fromkeys(region.operations, (holder,)))
        seeds: list[Node] = [f for f in scope.functions if not roles.isdisjoint(self.draft.output_roles[f])]
        for operation in scope.operations:
            has_part = role(operation) in roles or not roles.isdisjoint(map(role, operation.results))
            is_cell = operation.name is Op.ALLOCATE and role(operation) is Role.PRIMAL
            if has_part and not is_cell and not self.is_idle(operation, roles) and operation not in self._untaped:
                seeds.append(operation)
        return reach(seeds, around, lambda _, outer: outer not in self._untaped)

    def _needs(self, live: set[Node], roles: frozenset[Role]) -> Iterator[Value]:
        role = self.draft.role
        for operation in self.scope.operations:
            if operation not in live:
                continue
            used = list(operation.operands)
            if operation.name in (Op.IF, Op.LOOP):
                used = [trips_of(operation) if operation.name is Op.LOOP else operation.operands[0]]
                for flow in (operation.operands, *(region.outputs for region in operation.regions)):
                    if flow is not operation.operands or operation.name is Op.LOOP:
                        pairs = zip(flow, operation.results, strict=True)
                        used += [value for value, result in pairs if role(result) in roles]
                if operation.regions[0] in self.draft.reruns:
                    used += self.inputs_of_rerun(operation.regions[0])
            elif operation.name is Op.CALL:
                parameters = operation.attributes.function.body.parameters
                used = [v for v, p in zip(used, parameters, strict=True) if role(p) in roles or p in self.late]
            elif operation.name is Op.ADJOINT:
                used = captured_by(operation.regions[0])
            yield from [value for value in used if role(value) not in roles]
        for function in self.scope.functions:
            for output, part in zip(function.body.outputs, self.draft.output_roles[function], strict=True):
                if function in live and part in roles and role(output) not in roles:
                    yield output

    def inputs_of_rerun(self, body: Region) -> list[Value]:
        return [v for v in captured_by(body) if self.draft.role(v) is not Role.TANGENT and v not in self.late]

    # Store or recompute.

    def _is_taped(self, region: Region | None) -> bool:
        """Whether storing a value of the region takes memory."""
        while region is not None and region.kind is Op.IF:
            region = region.parent
        return region is not self.draft.region and region not in self.draft.reruns

    def _is_given(self, value: Value) -> bool:
        region = value.region
        return (
            region is None or region not in self._regions or (region.kind is Op.LOOP and region.parameters[0] is value)
        )

    def _recomputing(self, value: Value) -> int:
        operation = value.operation
        if operation is None:
            return UNBOUNDED
        if operation.name in PRIMITIVES:
            if value in self.draft.coefficients or not operation.operands[-1].type.is_float:
                return 0
            cost = PRIMITIVES[operation.name].cost
            return cost * 2 if cost >= 20 else cost
        return _RELOAD if operation in self.draft.reloadable else UNBOUNDED

    def _storing(self, value: Value) -> int:
        if value.type is not POINTER:
            return _BYTE * max(value.type.size, 4)
        if self.draft.role(value) is Role.SHADOW or value.made_by(Op.LOAD):
            return _BYTE * 16
        # Keeping a temporary keeps all of it.
        source = value.operation
        count = source.operands[0].constant if source and source.name is Op.ALLOCATE else None
        if count is not None and count <= _USUAL_TRIPS:
            return _ALLOCATION + _BYTE * 8 * count
        return _BYTE * 8 * max(self._most_reads.get(value, 0), _USUAL_TRIPS) + _ALLOCATION

    def _frequency(self, region: Region | None) -> int:
        frequency = 1
        for loop in self.scope.loops_around(region):
            frequency *= max(min(loop.operands[0].high, _USUAL_TRIPS), 1)
        return min(frequency, 1 << 200)

    def _choose(self, needed: list[Value]) -> list[Value]:
        """A minimum cut between what cannot be recomputed and what is needed. Each value is a pair of nodes."""
        wanted: dict[Value, None] = {}
        for value in needed:
            sources = [value] if value not in self.late else value.operation.operands if value.operation else []
            wanted.update(dict.fromkeys(v for v in sources if not self._is_given(v) and v not in self.late))
        nodes = {value: 2 + 2 * index for index, value in enumerate(wanted)}
        values = list(wanted)
        inputs: dict[Value, list[Value]] = {}
        self._most_reads: dict[Value, int] = {}
        for value in values:
            if value.operation and self._is_taped(value.region) and self._recomputing(value) != UNBOUNDED:
                inputs[value] = [operand for operand in value.operation.operands if not self._is_given(operand)]
                for operand in inputs[value]:
                    if operand.type is POINTER:
                        reads = self._frequency(value.region) // self._frequency(operand.region)
                        self._most_reads[operand] = max(reads, self._most_reads.get(operand, 0))
                    if operand not in nodes:
                        nodes[operand] = 2 + 2 * len(nodes)
                        values.append(operand)
        network = Network(2 + 2 * len(nodes))
        for value, node in nodes.items():
            if not self._is_taped(value.region):
                continue
            frequency = self._frequency(value.region)
            network.connect(SOURCE, node, self._recomputing(value) * frequency if value in inputs else UNBOUNDED)
            network.connect(node, node + 1, self._storing(value) * frequency)
            for operand in inputs.get(value, ()):
                network.connect(nodes[operand] + 1, node)
            if value in wanted:
                network.connect(node + 1, SINK)
        recomputed = network.sink_side()
        edges: dict[Node, list[Value]] = {value: inputs[value] for value in inputs if nodes[value] in recomputed}
        used = reach(wanted, edges)
        return [value for value in values if value in used and value not in edges]

    # Layout.

    def _store(self, value: Value) -> None:
        while True:
            region = value.region
            assert region is not None
            self.stored.add(value)
            self.held[region].append(value)
            if region not in self.scope.holder or region in self.draft.reruns:
                return
            if region.kind is Op.IF:
                outer = self.passed_out[value] = Value(value.type, region.parent)
            else:
                loops = self._nest(region)
                body = loops[0].regions[0]
                calls = self._has_stacks(body) and any(each.name is Op.CALL for each in body.walk())
                outer = Value(INT if calls and is_counted(loops[0]) else POINTER, body.parent)
                self.tapes[value] = Tape(value, outer, loops)
                self.tapes_of[loops[0]].append(self.tapes[value])
            value = outer

    def _nest(self, body: Region) -> list[Operation]:
        """The loops around the body that form a rectangle. Only the outermost may stop early."""
        loops = [self.scope.holder[body]]
        while is_counted(loops[0]) and body.parent and body.parent.kind is Op.LOOP:
            body = body.parent
            if body in self.draft.reruns or any(body.contains(loop.operands[0]) for loop in loops):
                break
            loops.insert(0, self.scope.holder[body])
        return loops

    def _has_stacks(self, region: Region) -> bool:
        """Whether it is in a called function, and what it stores is needed for as long as that function's frame."""
        while region in self.scope.holder and region.parent:
            if region in self.draft.reruns or region in self.draft.untaped:
                return False
            region = region.parent
        return region is not self.draft.region

    def _store_calls(self) -> None:
        region_of = {o: region for region in self._regions for o in region.operations if o.name is Op.CALL}
        done: set[Function] = set()
        while waiting := [f for f in self.scope.functions if self.held[f.body] and f not in done]:
            done.update(waiting)
            for function in waiting:
                for call in self.scope.callers[function]:
                    self.call_frames[call] = Value(INT, region_of[call])
                    if call not in self._untaped:
                        self._store(self.call_frames[call])
        framed = [value for function in self.scope.functions for value in self.held[function.body]]
        self.stack_elements = elements_for([*framed, *(tape.value for tape in self.tapes.values() if tape.is_stacked)])
        for call in self.call_frames:
            if not self._has_stacks(region_of[call]):
                self.call_stacks[call] = [Value(POINTER, region_of[call]) for _ in self.stack_elements]
                for stack in self.call_stacks[call] if call not in self._untaped else ():
                    self._store(stack)

    def taped_nests(self) -> list[list[Operation]]:
        """The loops around each region that stores values, as they were before the draft, the outermost first."""
        nests = (self.scope.loops_around(each) for each, values in self.held.items() if values and self._is_taped(each))
        origins = self.draft.origins
        return [[origins[loop.regions[0]] for loop in nest[::-1] if loop.regions[0] in origins] for nest in nests]

    def describe(self) -> list[Stored]:
        """What is stored in loops and calls."""
        scope, found = self.scope, []
        for region, values in self.held.items():
            for value in values:
                if self._is_taped(region) and (value.operation or value in region.parameters):
                    source = value.operation or scope.holder.get(region) or next(iter(region.operations), None)
                    found.append(Stored(source.location if source else None, value.type, scope.loops_around(region)))
        return found


def trips_of(loop: Operation) -> Value:
    return loop.operands[0] if is_counted(loop) else loop.results[0]
