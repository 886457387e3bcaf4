"""The graph of data flow, through values, calls and memory. Indices, conditions and trip counts are not data."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from tangential._autodiff.memory import Memory, field_of
from tangential._autodiff.scope import captured_by
from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import BOOL, INT, LARGEST_EXTENT, POINTER, Op, Operation, Value
from tangential._ir.primitive import Slope
from tangential._ir.scalars import LINEAR, PRIMITIVES

# A value, an operation that writes or calls Python, a function's output, or the contents of a place at some time.
Node = object
Edges = Mapping[Node, Sequence[Node]]


def reach(seeds: Iterable[Node], edges: Edges, follows: Callable[[Node, Node], bool] | None = None) -> set[Node]:
    found = set(seeds)
    pending = list(found)
    while pending:
        node = pending.pop()
        for other in edges.get(node, ()):
            if other not in found and (follows is None or follows(node, other)):
                found.add(other)
                pending.append(other)
    return found


def inverted(edges: Edges) -> Edges:
    result: dict[Node, list[Node]] = defaultdict(list)
    for node, others in edges.items():
        for other in others:
            result[other].append(node)
    return result


class Place:
    """The floats, or the ints, in one field of an alias class. Each write starts a version that includes the last."""

    def __init__(self, group: AliasClass, is_float: bool) -> None:
        self.group, self.is_float = group, is_float
        self.writes: list[tuple[int, Operation]] = []
        self.times: list[int] = []
        self.versions: list[Node] = [object()]

    def at(self, time: int) -> Node:
        return self.versions[bisect_right(self.times, time)]


class Dependence:
    """`inputs` gives what each node's value is computed from."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.scope = memory, memory.scope
        self.inputs: dict[Node, list[Node]] = defaultdict(list)
        self.places: dict[AliasClass, dict[tuple[object, bool], Place]] = defaultdict(dict)
        self.adjoint_ports: dict[Operation, list[Value]] = {}
        self._temporaries = {memory.of(o.result) for o in self.scope.operations if memory.is_own(o, Op.PORT)}
        for operation in self.scope.operations:
            self._find_places(operation)
        for operation in self.scope.operations:
            for place in self.written_by(operation):
                place.writes.append((self.scope.start[operation], operation))
        for places in self.places.values():
            for place in places.values():
                self._chain(place)
        for operation in self.scope.operations:
            self._connect(operation)
        for function in self.scope.functions:
            self._flow([(function, index) for index in range(len(function.body.outputs))], function.body.outputs)

    def place(self, pointer: Value, field: object = None, is_float: bool = True) -> Place:
        return self._place(self.memory.of(pointer), field, is_float)

    def _place(self, group: AliasClass, field: object, is_float: bool) -> Place:
        places = self.places[group]
        if (field, is_float) not in places:
            places[field, is_float] = Place(group, is_float)
        return places[field, is_float]

    def accessed_by(self, operation: Operation) -> Place | None:
        """For a load, store or accumulation of a number."""
        type = (operation.result if operation.name is Op.LOAD else operation.operands[2]).type
        if type is POINTER or type is BOOL:
            return None
        return self.place(operation.operands[0], field_of(operation), type.is_float)

    def reachable(self, values: Iterable[Value]) -> list[Place]:
        return [place for group in self.memory.reachable(values) for place in self.places[group].values()]

    def seen_by(self, operation: Operation, values: Sequence[Value]) -> list[Node]:
        """The numbers among the values, and the memory that the pointers among them lead to."""
        numbers: list[Node] = [value for value in values if value.type is not POINTER]
        return numbers + [place.at(self.scope.end[operation]) for place in self.reachable(values)]

    def _find_places(self, operation: Operation) -> None:
        name, memory = operation.name, self.memory
        if name in (Op.LOAD, Op.STORE, Op.ACCUMULATE):
            self.accessed_by(operation)
        elif memory.is_own(operation, Op.ADJOINT):
            pointers = [value for value in captured_by(operation.regions[0]) if value.type is POINTER]
            ports = [p for p in pointers if memory.of(p) in self._temporaries or memory.of(p) in memory.ports]
            self.adjoint_ports[operation] = ports
            for port in ports:
                self.place(port)
        elif name in (Op.MATMUL, Op.CALLBACK, Op.WITH_SHADOW, Op.CLEAR):
            for group in memory.reachable([*operation.operands, *operation.results]):
                self._place(group, None, True)
                self._place(group, None, False)

    def written_by(self, operation: Operation) -> list[Place]:
        name = operation.name
        if name in (Op.STORE, Op.ACCUMULATE):
            place = self.accessed_by(operation)
            return [place] if place else []
        if name is Op.MATMUL:
            return [self.place(operation.operands[0])]
        if name is Op.CLEAR:
            return list(self.places[self.memory.of(operation.operands[0])].values())
        if name is Op.CALLBACK:
            return self.reachable([*operation.results, *(operation.operands if operation.attributes.writes else ())])
        if self.memory.is_own(operation, Op.WITH_SHADOW):
            return [self.place(operation.result)]
        return [self.place(port) for port in self.adjoint_ports.get(operation, ())]

    def _chain(self, place: Place) -> None:
        for time, operation in sorted(place.writes, key=lambda write: write[0]):
            if not place.times or place.times[-1] != time:
                place.times.append(time)
                place.versions.append(object())
                self.inputs[place.versions[-1]].append(place.versions[-2])
            self.inputs[place.versions[-1]].append(operation)

    def _flow(self, targets: Sequence[Node], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            if source.type is INT or source.type.is_float:
                self.inputs[target].append(source)

    def _connect(self, operation: Operation) -> None:
        name, operands, results, inputs = operation.name, operation.operands, operation.results, self.inputs
        time = self.scope.end[operation]
        if name in PRIMITIVES:
            self._connect_scalar(operation)
        elif name is Op.LOAD:
            if place := self.accessed_by(operation):
                inputs[results[0]].append(place.at(time))
        elif name in (Op.STORE, Op.ACCUMULATE):
            self._flow([operation], operands[2:])
        elif name is Op.MATMUL:
            inputs[operation] = [self.place(operands[4]).at(time), self.place(operands[8]).at(time)]
        elif name is Op.IF:
            for region in operation.regions:
                self._flow(results, region.outputs)
        elif name is Op.LOOP:
            body = operation.regions[0]
            for targets in (body.parameters, results):
                self._flow(targets[1:], operands[1:])
                self._flow(targets[1:], body.outputs[1:])
        elif name is Op.CALL:
            function = operation.attributes.function
            self._flow(function.body.parameters, operands)
            for index, result in enumerate(results):
                inputs[result].append((function, index))
        elif name is Op.CALLBACK:
            inputs[operation] = self.seen_by(operation, operands)
            gives_array = any(result.type is POINTER for result in results)
            for result in results:
                is_extent = gives_array and result.high <= LARGEST_EXTENT
                if result.type.is_float or (result.type is INT and not is_extent):
                    inputs[result].append(operation)
        elif name is Op.WITH_TANGENT:
            inputs[results[0]].append(operands[0])

    def _connect_scalar(self, operation: Operation) -> None:
        name, operands, result = operation.name, list(operation.operands), operation.result
        if result.type is BOOL or name is Op.DETACH:
            return
        if result.type.is_float and name not in LINEAR:
            operands = [operand for operand, slope in PRIMITIVES[name].partials_by(operands) if slope is not Slope.ZERO]
        self.inputs[result] += [operand for operand in operands if operand.type is not BOOL]
