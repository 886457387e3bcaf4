"""What moves with the arguments of a program, what sign it has, and where the outcomes of its tests go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from tangential._autodiff.dependence import Node, inverted, reach
from tangential._diagnostics import LIBRARY
from tangential._ir.nodes import Op, Operation, Program, Region, Value, is_counted
from tangential._ir.scalars import PRIMITIVES
from tangential._watching.influence import ROUNDINGS, Influence, is_discrete
from tangential._watching.watchpoints import COMPARISONS, EXTREMES, LOOSEST_TOLERANCE, NARROW

_KEEP_SIGN = (Op.ADD, Op.SUM, Op.MULTIPLY, Op.DIVIDE, Op.SELECT, Op.CONVERT, Op.SURROGATE, Op.WATCHED, *EXTREMES)


def is_librarys(operation: Operation) -> bool:
    return operation.location is not None and operation.location.function == LIBRARY


def takes_floats(operation: Operation) -> bool:
    return operation.name in PRIMITIVES and operation.operands[0].type.is_float


def tests_finiteness(operation: Operation) -> bool:
    left, right = operation.operands
    return left is right or float("inf") in (abs(left.constant or 0), abs(right.constant or 0))


def may_be_large(value: Value) -> bool:
    return value.constant is None or abs(value.constant) * NARROW >= 1


def may_magnify(operation: Operation, factor: Value) -> bool:
    if operation.name is Op.DIVIDE:
        return factor is operation.operands[1] and abs(factor.constant or 0) <= NARROW
    return operation.name is Op.MULTIPLY and may_be_large(factor)


class Survey:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.graph = graph = Influence(program)
        self.order: Counter[Node] = Counter()  # how many derivatives move each node
        self.moving: set[Node] = set()
        self.heeded: set[Node] = set()  # what influences the derivative: moving floats, and what chooses among floats
        self.inputs = {node: graph.smooth.get(node, []) + graph.abrupt.get(node, []) for node in graph.smooth}
        self.inputs = graph.abrupt | self.inputs
        for level in graph.levels():
            moving, useful = graph.moving_and_useful(level)
            self.order.update(moving)
            self.moving |= moving
            self.heeded |= useful | self._choosers(useful, moving)
        self._carried: dict[Operation, set[Node]] = {}
        self.users = inverted(self.inputs)

    def _choosers(self, chosen: set[Node], moving: set[Node]) -> set[Node]:
        first = (source for node in chosen for source in self.graph.abrupt.get(node, ()) if source not in moving)
        return reach(first, self.inputs, lambda _, source: source not in moving)

    def is_users(self, test: Operation) -> bool:
        """The library answers for its own choices."""
        return not is_librarys(test) or test.result in self._handed_out

    def operations_using(self, value: Value) -> Iterator[Operation]:
        return (user.operation for user in self.users.get(value, ()) if isinstance(user, Value) and user.operation)

    def last_steps(self, value: Value, depth: int = 4) -> list[Operation]:
        """The scalar operations by which a moving float has just been made."""
        nodes: list[Node] = [value]
        for _ in range(depth - 1):
            nodes += [source for node in nodes for source in self.graph.smooth.get(node, ()) if source in self.moving]
            nodes = list(dict.fromkeys(nodes))
        return [x.operation for x in nodes if isinstance(x, Value) and x.operation and x.operation.name in PRIMITIVES]

    def threshold(self, operands: list[Value]) -> Value | None:
        found = [x for x in operands if x not in self.moving] or [x for x in operands if self._may_be_small(x)]
        return found[0] if len(found) == 1 else None

    def _may_be_small(self, value: Value, depth: int = 6) -> bool:
        """Whether it is made like a tolerance, as `atol + rtol * abs(x)` is."""
        if value not in self.moving:
            return value.constant is None or 0 < abs(value.constant) <= LOOSEST_TOLERANCE
        if value.operation is None or value.operation.name not in (*_KEEP_SIGN, Op.SQRT) or not depth:
            return False
        name = value.operation.name
        floats = (operand for operand in value.operation.operands if operand.type.is_float)
        small = [(x.constant == 0 and name is Op.MULTIPLY) or self._may_be_small(x, depth - 1) for x in floats]
        return any(small) if name in (Op.MULTIPLY, Op.SELECT) else small[0] if name is Op.DIVIDE else all(small)

    def _other_than(self, roots: tuple[str, ...]) -> set[Node]:
        """The moving floats that are not just sums and multiples of squares, and of what those operations give."""
        sources: list[Node] = [port for level in self.graph.levels() for port in self.graph.ports(level)]
        barriers: set[Node] = set()
        for operation in self.graph.operations:
            name, operands = operation.name, operation.operands
            if name in (Op.WITH_SHADOW, Op.MATMUL):
                sources.append(self.graph.place(operands[0]))
            elif name is Op.CALLBACK:
                sources += self.graph.made_by(operation)
            elif name is Op.WITH_TANGENT or (name in PRIMITIVES and operation.result in self.moving):
                if name in roots or (name is Op.MULTIPLY and operands[0] is operands[1]):
                    barriers.add(operation.result)
                elif name not in _KEEP_SIGN or (name in (Op.ADD, Op.SUM) and any(map(self._may_offset, operands))):
                    sources.append(operation.result)
        return reach(sources, inverted(self.graph.smooth), lambda _, user: user not in barriers)

    def _may_offset(self, value: Value) -> bool:
        return value not in self.moving and (value.constant is None or value.constant < 0)

    @cached_property
    def not_squares(self) -> set[Node]:
        return self._other_than(())

    @cached_property
    def signed(self) -> set[Node]:
        return self._other_than(("absolute", "sqrt", "hypot"))

    @cached_property
    def indices(self) -> set[Node]:
        accesses = (each for each in self.graph.operations if each.name in (Op.LOAD, Op.STORE, Op.ACCUMULATE))
        indices = (each.operands[1] for each in accesses)
        return reach(indices, self.inputs, lambda _, source: source not in self.moving and type(source) is not Region)

    @cached_property
    def _handed_out(self) -> set[Node]:
        """What the user's own code chooses by, as it may by the result of `np.allclose` or `np.argmin`."""
        own = (operation for operation in self.graph.operations if not is_librarys(operation))
        used = (
            x
            for operation in own
            for x in (*operation.operands, *(r.outputs[0] for r in operation.regions if r.kind == Op.LOOP))
        )
        return reach(
            (x for x in used if x not in self.moving), self.inputs, lambda _, source: source not in self.moving
        )

    @cached_property
    def tested(self) -> set[Node]:
        """What leads to a choice by whether a number is finite, which may be a guard that comes after 0 / 0."""
        tests = (o for o in self.graph.operations if o.name in COMPARISONS and o.result in self.heeded)
        return reach((x for test in tests if tests_finiteness(test) for x in test.operands), self.graph.smooth)

    @cached_property
    def rounded(self) -> set[Node]:
        steps = (o for o in self.graph.operations if o.name in ROUNDINGS and o.operands[0] in self.moving)
        return reach((operation.result for operation in steps), inverted(self.graph.smooth))

    def loops_around(self, operation: Operation) -> Iterator[Operation]:
        region = operation.result.region
        while region in self.graph.holder:
            if region.kind is Op.LOOP:
                yield self.graph.holder[region]
            region = region.parent

    def sweeps(self, operation: Operation, loop: Operation) -> bool:
        """Whether no turn of the loop has a say in the operation of another."""
        body = loop.regions[0]
        if not loop.attributes.independent:
            return False
        if loop not in self._carried:
            self._carried[loop] = reach(
                body.parameters[1:], self.users, lambda _, x: isinstance(x, Value) and body.contains(x)
            )
        return operation.result not in self._carried[loop]

    def repeats(self, operation: Operation) -> bool:
        return any(self.loops_around(operation)) or not self.program.entry.body.contains(operation.result)

    @cached_property
    def _enders(self) -> dict[Operation, set[Node]]:
        """For each loop that may stop early, the bools and ints that say when."""
        loops = (each for each in self.graph.operations if each.name is Op.LOOP and not is_counted(each))
        return {
            loop: reach(loop.regions[0].outputs[:1], self.inputs, lambda _, source: is_discrete(source))
            for loop in loops
        }

    def ended_by(self, operation: Operation) -> Operation | None:
        around = (loop for loop in self.loops_around(operation) if is_librarys(operation) or not is_librarys(loop))
        return next((loop for loop in around if operation.result in self._enders.get(loop, ())), None)
