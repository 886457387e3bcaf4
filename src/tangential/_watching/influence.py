"""What each value of a program is computed from, before any derivative is expanded: smoothly, or by a choice.

Unlike `_autodiff/dependence.py` it covers a whole nest of derivatives, and follows conditions and indices. It ignores
the order of writes, so it may find an influence that is not there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tangential._autodiff.dependence import Edges, Node, inverted, reach
from tangential._autodiff.memory import field_of
from tangential._autodiff.scope import captured_by, with_callees
from tangential._ir.aliases import Aliases
from tangential._ir.nodes import POINTER, Op, Operation, Program, Region, Value
from tangential._ir.primitive import Slope
from tangential._ir.scalars import PRIMITIVES

ROUNDINGS = ("floor", "ceil", "trunc", "rint")


class Influence:
    """A node is a value, a region, or a place: a field of an alias class, for floats or for all else."""

    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.smooth: dict[Node, list[Node]] = defaultdict(list)
        self.abrupt: dict[Node, list[Node]] = defaultdict(list)
        self.operations: list[Operation] = []  # those of the values, and not of a rule's pullback or a solver's probes
        self._fields: dict[object, set[tuple[object, bool]]] = defaultdict(set)  # that each class has
        self.holder: dict[Region, Operation] = {}
        for function in program.functions():
            self._visit(function.body)
        for operation in self.operations:
            if operation.name is Op.CALLBACK:
                self._connect_callback(operation)
        self._derivatives = {each: self._ports_of(each) for each in self.operations if each.name is Op.DERIVATIVE}

    def place(self, pointer: Value, field: object = None, is_float: bool = True) -> Node:
        self._fields[group := self.aliases.of(pointer)].add((field, is_float))
        return group, field, is_float

    def _ports_of(self, derivative: Operation) -> list[Node]:
        region, level = derivative.regions[0], derivative.attributes.level
        made = [each.result for each in with_callees(region) if each.name is Op.PORT]
        pointers = (
            member for group in self.aliases.reachable([*captured_by(region), *made]) for member in group.members
        )
        ports = (pointer.operation for pointer in pointers if pointer.operation and pointer.made_by(Op.PORT))
        return [self.place(port.result) for port in ports if port.attributes.level == level]

    def levels(self) -> list[int]:
        return sorted({derivative.attributes.level for derivative in self._derivatives})

    def ports(self, level: int) -> list[Node]:
        return [port for each, ports in self._derivatives.items() if each.attributes.level == level for port in ports]

    def inputs_at(self, level: int) -> Edges:
        """The smooth inputs, as the derivative of this level sees them."""
        inputs = {node: list(sources) for node, sources in self.smooth.items()}
        for operation in self.operations:
            name, operands, own = operation.name, operation.operands, operation.attributes.level == level
            if name is Op.WITH_TANGENT:
                inputs[operation.result] = [operands[own]]
            elif name is Op.WITH_SHADOW and own:
                inputs.setdefault(self.place(operation.result), []).append(self.place(operands[1]))
            elif name is Op.DERIVATIVE and operation.attributes.level > level:
                # An inner derivative depends on all that its function does.
                inputs[operation] = self._derivatives[operation]
                for port in self._derivatives[operation]:
                    inputs.setdefault(port, []).append(operation)
        return inputs

    def moving_and_useful(self, level: int) -> tuple[set[Node], set[Node]]:
        """Outside a derivative its ports are ordinary memory, and what is read from them does not move."""
        inputs, ports = self.inputs_at(level), self.ports(level)
        regions = [each.regions[0] for each in self._derivatives if each.attributes.level == level]
        inside = {each for region in regions for each in with_callees(region)}

        def is_inside(_: Node, node: Node) -> bool:
            return not isinstance(node, Value) or node.operation is None or node.operation in inside

        return reach(ports, inverted(inputs), is_inside), reach(ports, inputs, is_inside)

    def _flow(self, targets: Iterable[Value], sources: Sequence[Value], *conditions: Node) -> None:
        for target, source in zip(targets, sources, strict=True):
            (self.smooth if target.type.is_float else self.abrupt)[target].append(source)
            self.abrupt[target] += conditions

    def _visit(self, region: Region) -> None:
        for operation in region.operations:
            if operation.attributes.steers:
                continue
            self.operations.append(operation)
            if operation.name in PRIMITIVES:
                self._scalar(operation)
                continue
            self._connect(operation, region)
            for inner in operation.regions if operation.name is not Op.ADJOINT else ():
                self.holder[inner] = operation
                self.abrupt[inner].append(region)
                self._visit(inner)

    def _scalar(self, operation: Operation) -> None:
        result = operation.result
        for operand, slope in PRIMITIVES[operation.name].partials_by(operation.operands):
            if operand.constant is not None or (operation.name is Op.DETACH and not _is_rounded(operand)):
                continue
            has_slope = slope is not Slope.ZERO or operation.name is Op.WATCHED
            if result.type.is_float and operand.type.is_float and has_slope:
                self.smooth[result].append(operand)
            elif operation.name not in (Op.SURROGATE, Op.WITH_SLOPES):
                self.abrupt[result].append(operand)

    def _connect(self, operation: Operation, region: Region) -> None:
        name, operands, results = operation.name, operation.operands, operation.results
        if name in (Op.LOAD, Op.STORE, Op.ACCUMULATE):
            value = results[0] if name is Op.LOAD else operands[2]
            place = self.place(operands[0], field_of(operation), value.type.is_float)
            target, source = (value, place) if name is Op.LOAD else (place, value)
            (self.smooth if value.type.is_float else self.abrupt)[target].append(source)
            self.abrupt[target] += [*operands[:2], *[region] * (name is not Op.LOAD)]
        elif name is Op.MATMUL:
            self.smooth[self.place(operands[0])] += [self.place(operands[4]), self.place(operands[8])]
            self.abrupt[self.place(operands[0])] += [region, *operands]
        elif name is Op.IF:
            for arm in operation.regions:
                self._flow(results, arm.outputs, operands[0])
                self.abrupt[arm].append(operands[0])
        elif name is Op.LOOP:
            body = operation.regions[0]
            ends = operands[0], body.outputs[0]
            for sources in (operands[1:], body.outputs[1:]):
                self._flow(body.parameters[1:], sources)
                self._flow(results[1:], sources, *ends)
            self.abrupt[results[0]] += ends
            self.abrupt[body] += ends
        elif name is Op.CALL:
            body = operation.attributes.function.body
            self._flow(body.parameters, operands, region)
            self._flow(results, body.outputs)
            self.abrupt[body].append(region)
        elif name is Op.DERIVATIVE:
            self._flow(results[1:], operation.regions[0].outputs)
        elif name is Op.TANGENT_OF:
            self._flow(results, operands)
        elif name is Op.ADJOINT:
            ports = self.numbers([each for each in captured_by(operation.regions[0]) if each.made_by(Op.PORT)])
            for port in ports:
                self.smooth[port] += ports
        elif name is not Op.CALLBACK:
            for result in results:
                self.abrupt[result] += operands

    def _connect_callback(self, call: Operation) -> None:
        """Once every place is known."""
        given = self.contents(call.operands)
        numbers = [node for node in given if not is_discrete(node)]
        for target in self.made_by(call):
            if is_discrete(target):
                self.abrupt[target] += given
            else:
                self.smooth[target] += numbers

    def numbers(self, values: Sequence[Value]) -> list[Node]:
        """The floats among the values, and the arrays."""
        return [self.place(x) if x.type is POINTER else x for x in values if x.type is POINTER or x.type.is_float]

    def contents(self, values: Sequence[Value]) -> list[Node]:
        """The numbers among the values, and the places that the pointers among them lead to."""
        groups = self.aliases.reachable([each for each in values if each.type is POINTER])
        places = [(group, *key) for group in groups for key in {(None, True)} | self._fields[group]]
        return [*(each for each in values if each.type is not POINTER), *places]

    def made_by(self, call: Operation) -> list[Node]:
        written = [each for each in call.operands if each.type is POINTER] if call.attributes.writes else []
        return self.contents([*call.results, *written])


def _is_rounded(value: Value) -> bool:
    """`math.ceil` detaches what it has rounded, and is still a choice."""
    return value.operation is not None and value.operation.name in ROUNDINGS


def is_discrete(node: Node) -> bool:
    return not node.type.is_float if isinstance(node, Value) else isinstance(node, tuple) and not node[2]


def on_cycles(inputs: Edges) -> set[Node]:
    """The nodes that influence themselves, by Kosaraju's method."""
    finished: list[Node] = []
    seen: set[Node] = set()
    for start in inputs:
        path = [] if start in seen else [(start, iter(inputs[start]))]
        seen.add(start)
        while path:
            if (following := next((node for node in path[-1][1] if node not in seen), None)) is None:
                finished.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(inputs.get(following, ()))))
    users, found, placed = inverted(inputs), set[Node](), set[Node]()
    for start in reversed(finished):
        if start not in placed:
            component = reach([start], users, lambda _, user: user not in placed)
            placed.update(component)
            found |= component if len(component) > 1 else set()
    return found
