"""Which values and places need tangents: those that depend on an argument (varied) and reach a result (useful).

A rule's linear map is differentiated like any other code, since a linear map is its own derivative: `tangent_of(x)`
is a value that is zero, and whose tangent is that of `x`. What is computed from such values is `tainted`. Where it is
provably zero as well it is `linear`: its value is not computed, and what multiplies it needs no tangent.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from tangential._autodiff.dependence import Dependence, Edges, Node, Place, inverted, reach
from tangential._autodiff.memory import Memory
from tangential._autodiff.scope import with_callees
from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import POINTER, Op, Operation, Value
from tangential._ir.primitive import Slope
from tangential._ir.scalars import LINEAR, PRIMITIVES

PRODUCTS = frozenset({Op.MULTIPLY, Op.SCALE, Op.QUICK_SCALE})


class Activity:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.scope = memory, memory.scope
        self.graph = graph = Dependence(memory)
        self.callbacks = [operation for operation in self.scope.operations if operation.name is Op.CALLBACK]
        self._places = [place for places in graph.places.values() for place in places.values()]
        self._port_places = [place for place in self._places if place.group in memory.ports and place.is_float]
        self._find_linear(inverted(graph.inputs))
        inputs = self._tangent_inputs()
        self.users = inverted(inputs)
        self.varied = reach([place.versions[0] for place in self._port_places], self.users, self._carries_tangent)
        self.useful = reach([place.versions[-1] for place in self._port_places], inputs)
        self.active = self.varied & self.useful
        self.active_places = {p for p in self._places if p.is_float and not self.active.isdisjoint(p.versions)}
        self.shadowed = self._find_shadowed()

    @cached_property
    def influenced(self) -> set[Node]:
        """What is varied, and what Python makes of that. Its results have no tangents, but are not constants."""
        return reach(self.varied, self.users, lambda node, _: not isinstance(node, Value) or node.type.is_float)

    def is_linear_place(self, place: Place) -> bool:
        return place.is_float and place.versions[-1] in self.linear

    def has_shadow(self, value: Value) -> bool:
        return value.type is POINTER and self.memory.of(value) in self.shadowed

    # The linear maps of rules.

    def _find_linear(self, users: Edges) -> None:
        graph, memory = self.graph, self.memory
        sources: list[Node] = [place.versions[0] for place in self._port_places]
        for operation in self.scope.operations:
            if memory.is_own(operation, Op.TANGENT_OF):
                sources.append(operation.result)
            elif memory.is_own(operation, Op.PORT):
                sources.append(graph.place(operation.result).versions[0])
        # A callback that may write to its operands is taken to leave alone those that hold coefficients.
        spared = {
            (callback, place.at(self.scope.start[callback]))
            for callback in self.callbacks
            for place in graph.written_by(callback)
            if not place.is_float or place not in graph.reachable(callback.results)
        }
        integers = {version for place in self._places if not place.is_float for version in place.versions}

        def follows(node: Node, user: Node) -> bool:
            return (node, user) not in spared and user not in integers and _is_tangent_flow(node, user)

        self.tainted = reach(sources, users, follows)
        self.nonzero = self._find_nonzero(users)
        if any(callback in self.tainted for callback in self.callbacks):
            spared = {pair for pair in spared if pair[1] in self.nonzero}
            self.tainted = reach(self.tainted, users, follows)
        self.linear = self.tainted - self.nonzero

    def _find_nonzero(self, users: Edges) -> set[Node]:
        """What may be other than zero when every tangent is."""
        memory = self.memory
        found: set[Node] = {place.versions[0] for place in self._places if place.group in memory.from_outside}
        found.update(v for v in users if isinstance(v, Value) and v.constant != 0 and not self._may_stay_zero(v))
        found.update(operation for operation in memory.shadowings)
        found.update(callback for callback in self.callbacks if callback not in self.tainted)
        arrived: Counter[Node] = Counter()
        pending = list(found)
        while pending:
            node = pending.pop()
            for user in users.get(node, ()):
                operation = user.operation if isinstance(user, Value) else user
                if isinstance(operation, Operation):
                    arrived[user] += 1
                    if (operation.name in PRODUCTS or operation.name is Op.MATMUL) and arrived[user] < 2:
                        continue
                    if operation.name is Op.DIVIDE and node is not operation.operands[0]:
                        continue
                    if operation is user and operation.name is Op.CALLBACK:
                        continue
                if user not in found:
                    found.add(user)
                    pending.append(user)
        return found

    def _may_stay_zero(self, value: Value) -> bool:
        """Whether the value is zero if its inputs are."""
        operation = value.operation
        if operation is not None and self.memory.is_own(operation, Op.TANGENT_OF):
            return True
        if not self.graph.inputs.get(value):
            return False
        if operation is None or operation.name not in PRIMITIVES:
            return True
        linear = operation.name in LINEAR or operation.name in PRODUCTS or operation.name is Op.DIVIDE
        return linear and value.type.is_float and operation.operands[-1].type.is_float

    # Tangents.

    def _tangent_inputs(self) -> Edges:
        graph, memory = self.graph, self.memory
        inputs = dict(graph.inputs)
        for operation in self.scope.operations:
            name, operands = operation.name, operation.operands
            if memory.is_own(operation, Op.WITH_TANGENT):
                inputs[operation.result] = [operands[1]] if operands[1] in self.tainted else []
            elif memory.is_own(operation, Op.TANGENT_OF):
                inputs[operation.result] = [operands[0]]
            elif memory.is_own(operation, Op.WITH_SHADOW):
                inputs[operation] = [graph.place(operands[1]).versions[-1]]
            elif memory.is_own(operation, Op.ADJOINT):
                inputs[operation] = graph.seen_by(operation, graph.adjoint_ports[operation])
            elif name in PRODUCTS or name in (Op.DIVIDE, Op.MATMUL, Op.CALLBACK):
                node = operation.result if name in PRIMITIVES else operation
                if factors := [factor for factor in inputs.get(node, ()) if factor in self.linear]:
                    inputs[node] = factors
            if memory.request.steers and self._lacks_differential(operation):
                inputs[operation.result if name in PRIMITIVES else operation] = []
        self.inputs: Edges = inputs
        return inputs

    def _lacks_differential(self, operation: Operation) -> bool:
        if operation.name in PRIMITIVES:
            partials = PRIMITIVES[operation.name].partials_by(operation.operands)
            return any(slope is Slope.UNKNOWN and operand.constant is None for operand, slope in partials)
        if self.memory.is_own(operation, Op.ADJOINT):
            return any(inner.name is Op.CALLBACK for inner in with_callees(operation.regions[0]))
        return operation.name is Op.CALLBACK and operation not in self.tainted

    def _carries_tangent(self, node: Node, user: Node) -> bool:
        """An int or a callback can be reached, which is an error if it is useful, but has no tangent to pass on."""
        if isinstance(node, Operation) and node.name is Op.CALLBACK:
            return node in self.tainted and user in self.tainted
        return not isinstance(node, Value) or node.type.is_float or (node in self.tainted and user in self.tainted)

    def _find_shadowed(self) -> set[AliasClass]:
        memory = self.memory
        found = {place.group for place in self.active_places}
        for operation, ports in self.graph.adjoint_ports.items():
            if operation in self.active:
                found.update(memory.of(port) for port in ports)
        for callback in self.callbacks:
            if callback in self.active:
                places = self.graph.reachable([*callback.operands, *callback.results])
                found.update(place.group for place in places if place.at(self.scope.end[callback]) in self.linear)
        found.update(memory.of(o.operands[1]) for o in memory.shadowings if memory.of(o.result) in found)
        holders: dict[Node, list[Node]] = {}
        for operation in self.scope.operations:
            if operation.name in (Op.LOAD, Op.STORE):
                moved = operation.result if operation.name is Op.LOAD else operation.operands[2]
                if moved.type is POINTER:
                    holders.setdefault(memory.of(moved), []).append(memory.of(operation.operands[0]))
        return {group for group in reach(found - memory.ports, holders) if isinstance(group, AliasClass)}


def _is_tangent_flow(node: Node, user: Node) -> bool:
    """An int is tainted only as a handle to a Python object, on its way from one callback to another."""
    if isinstance(node, Value) and not node.type.is_float:
        return isinstance(user, Operation) and user.name is Op.CALLBACK
    return not isinstance(user, Value) or user.type.is_float or user.made_by(Op.CALLBACK)
