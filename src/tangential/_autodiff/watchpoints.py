"""Finds where the derivative along the path taken may not be that of what the program computes.

That can only be at a choice that the least change of the arguments would reverse, or at a point where an operation has
no slope. `tallies.py` counts how often a call comes to one.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from itertools import takewhile

from tangential._autodiff.dependence import Node, inverted, reach
from tangential._autodiff.influence import ROUNDINGS, Influence, is_discrete, on_cycles
from tangential._diagnostics import LIBRARY
from tangential._ir.nodes import BOOL, INT, Op, Operation, Program, Region, Value, constant, is_counted
from tangential._ir.scalars import PRIMITIVES

NARROW = 1.01e-6  # a threshold up to this is a guard, and not a region of its own
LOOSEST_TOLERANCE = 1.01e-4
COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL)
ROOTS = ("sqrt", "cbrt", "power")
POLES = (*ROOTS, "asin", "acos", "acosh", "atan2")
_LOGARITHMS = {"log": math.e, "log2": 2.0, "log10": 10.0}
_EXTREMES = (Op.MAXIMUM, Op.MINIMUM)
_KINKS = ("absolute", "copysign", "hypot")
_BOUNDED = ("exp", "exp2", "expm1", "atan", "atan2", "tanh", "erf", "erfc")  # at one infinity or both
_KEEP_SIGN = (Op.ADD, Op.SUM, Op.MULTIPLY, Op.DIVIDE, Op.SELECT, Op.CONVERT, Op.SURROGATE, Op.WATCHED, *_EXTREMES)


class Kind(Enum):
    CHOICE = auto()  # a comparison
    EXIT = auto()  # one that ends a loop
    FLOOR = auto()  # a small number that keeps a value away from zero
    SINGULAR = auto()  # an operation that has no slope somewhere, at the order that is asked for
    INFINITE = auto()  # a quotient or a power whose pole a later operation may hide, as in `1 / (1 / k + 1)`
    REPEATED = auto()  # what the library marks with `degenerate`
    VERDICT = auto()  # a test that foreign code decides from moving numbers, so that its boundary is not known
    UNREPEATABLE = auto()  # such code, if a rehearsal cannot ask it again
    MAGNIFIER = auto()  # a product or quotient that is then rounded, and may be a guard if its factor is large
    CEILING = auto()  # which is zero only at zero, for a magnitude, and equals the floor only at a whole number


@dataclass
class Watchpoint:
    """`threshold` is the operand, if any, that the other is measured against."""

    kind: Kind
    threshold: Value | None = None
    repeats: bool = False
    feeds_back: bool = False  # its outcome influences what it compares the next time
    is_magnitude: bool = False  # what is measured cannot be negative
    has_pole: bool = False  # it may be infinite, so a large threshold is a guard
    has_floor: bool = False  # a ceiling may be the other end of an interval that starts at a floor
    origin: Value | None = None  # which both operands are measured from, as `b` is in `a < b + 1e-9`
    unit: Value | None = None  # which they are measured in, as in `abs(a) / 1e-9 < b`
    base: float | None = None  # of the logarithm that is measured, if its operand is what has a tolerance or a guard
    loop: Operation | None = None  # that it ends
    paces: bool = False  # it decides whether a loop's clock advances, as a step's acceptance does
    accepts: bool = False  # a value within its threshold lets the loop's work go on, as a step's error does
    order: int = 1
    tested: Sequence[Value] = ()  # the operands of a callback that move
    sweep: Operation | None = None  # the outermost of the loops over elements that it is directly in


def find_watchpoints(program: Program) -> dict[Operation, Watchpoint]:
    operations = (operation for function in program.functions() for operation in function.body.walk())
    names = {each.name for each in operations if each.name is Op.DERIVATIVE or _takes_floats(each) or _may_judge(each)}
    candidates = {*COMPARISONS, *POLES, *_EXTREMES, *_KINKS, *ROUNDINGS, Op.DIVIDE, Op.DEGENERATE, Op.CALLBACK}
    return _Survey(program).watchpoints() if Op.DERIVATIVE in names and names & candidates else {}


def place_of(operation: Operation) -> str:
    return operation.location.place() if operation.location else ""


def _is_librarys(operation: Operation) -> bool:
    return operation.location is not None and operation.location.function == LIBRARY


def _may_be_large(value: Value) -> bool:
    return value.constant is None or abs(value.constant) * NARROW >= 1


def _may_magnify(operation: Operation, factor: Value) -> bool:
    if operation.name is Op.DIVIDE:
        return factor is operation.operands[1] and abs(factor.constant or 0) <= NARROW
    return operation.name is Op.MULTIPLY and _may_be_large(factor)


def _unit_of(value: Value) -> Value | None:
    """The tolerance that it has been divided by, or whose inverse it has been multiplied by."""
    if (operation := value.operation) is None or operation.name not in (Op.MULTIPLY, Op.DIVIDE):
        return None
    factor = next((each for each in operation.operands if each.constant), None)
    if factor is None or not _may_magnify(operation, factor):
        return None
    return constant(abs(factor.constant) ** (1 if operation.name is Op.DIVIDE else -1), value.type)


def _inverted_by(operation: Operation) -> Value | None:
    if operation.name is Op.POWER and (operation.operands[1].constant or 0) < 0:
        return operation.operands[0]
    return operation.operands[1] if operation.name is Op.DIVIDE else None


def _tests_finiteness(operation: Operation) -> bool:
    left, right = operation.operands
    return left is right or float("inf") in (abs(left.constant or 0), abs(right.constant or 0))


def _takes_floats(operation: Operation) -> bool:
    return operation.name in PRIMITIVES and operation.operands[0].type.is_float


def _may_judge(operation: Operation) -> bool:
    return operation.runs_python and not (operation.attributes.by_chance or operation.attributes.raises)


def _rounds(operation: Operation) -> bool:
    return operation.name in ROUNDINGS or (operation.name is Op.CONVERT and operation.result.type is INT)


class _Survey:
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

    def watchpoints(self) -> dict[Operation, Watchpoint]:
        found = {}
        for operation in filter(_takes_floats, self.graph.operations):
            if operation.name is Op.DEGENERATE:
                found[operation] = Watchpoint(Kind.REPEATED)
            elif operation.result in self.heeded and self._moves(operation):
                order = max(self.order[operand] for operand in operation.operands)
                if watchpoint := self._classify(operation, order):
                    watchpoint.order, found[operation] = order, watchpoint
        choices = {o: point for o, point in found.items() if point.kind in (Kind.CHOICE, Kind.EXIT)}
        found = dict(self._roundings()) | dict(self._foreign_tests(choices)) | found
        # These come last, so that the other rows keep their weights in a version that does without them.
        found |= {each: Watchpoint(Kind.INFINITE) for each in self._hidden_poles() if each not in found}
        for operation, watchpoint in (each for each in found.items() if each[0].results):
            sweeps = takewhile(partial(self._sweeps, operation), self._loops_around(operation))
            watchpoint.repeats, watchpoint.sweep = self._repeats(operation), [None, *sweeps][-1]
        self._find_feedback(choices)
        return found

    def _moves(self, operation: Operation) -> bool:
        """Rounded numbers have no derivative, but a loop may stop when they agree, and a guard may ask for a zero."""
        if not self.moving.isdisjoint(operation.operands):
            return True
        rounded = [each for each in operation.operands if each.constant != 0]
        is_equality = operation.name in (Op.EQUAL, Op.NOT_EQUAL) and (len(rounded) == 1 or self._ended_by(operation))
        return bool(is_equality) and self._rounded.issuperset(rounded)

    def _classify(self, operation: Operation, order: int) -> Watchpoint | None:
        name, operands = operation.name, operation.operands
        if name in _EXTREMES:
            return Watchpoint(Kind.CHOICE, self._threshold(operands)) if order > 1 else self._floor(operands)
        if name in COMPARISONS:
            return self._comparison(operation)
        if name is Op.ADD and self._is_divisor(operation.result):
            return None if _is_librarys(operation) else self._floor(operands)
        if name is Op.DIVIDE:
            is_guarded = operands[1] in self.moving and operation.result in self._tested
            return Watchpoint(Kind.SINGULAR) if is_guarded else None
        if name == "copysign" and operands[1] in self.moving:
            return Watchpoint(Kind.SINGULAR)
        if name in ROOTS:
            exponent = operands[1].constant if name is Op.POWER else 0.5 if name is Op.SQRT else 1 / 3
            # The length of a vector has no worse than a kink, and its convention is the mean of the two sides.
            smoothness = (exponent or 0) * (1 if order > 1 or operands[0] in self._not_squares else 2)
            if smoothness >= order or (exponent is not None and exponent.is_integer()):
                return None
        return Watchpoint(Kind.SINGULAR) if name in POLES or (name in _KINKS and order > 1) else None

    def _hidden_poles(self) -> list[Operation]:
        """The user's own. An infinite slope times the zero that follows it would count as zero."""
        steps = [o for o in filter(_takes_floats, self.graph.operations) if o.result in self.heeded]
        inverted_by = {o: x for o in steps if (x := _inverted_by(o)) in self.moving}
        poles = [o for o, x in inverted_by.items() if x and not _is_librarys(o) and not self._is_positive(x)]
        bounded = (x for o in steps if poles and o.name in _BOUNDED for x in o.operands)
        hidden = reach([*inverted_by.values(), *bounded], self.graph.smooth) if poles else ()
        return [each for each in poles if each.result in hidden]

    def _is_positive(self, value: Value) -> bool:
        if (operation := value.operation) is None or operation.name not in (Op.ADD, Op.SUM):
            return False
        offset, term = sorted(operation.operands, key=lambda each: each.constant is None)
        is_exponential = term.operation is not None and term.operation.name == "exp"
        return (offset.constant or 0) > 0 and (is_exponential or term not in self._signed)

    def _is_divisor(self, value: Value, depth: int = 3) -> bool:
        """Or a factor of one."""
        users = (user.operation for user in self.users.get(value, ()) if isinstance(user, Value) and user.operation)
        return depth > 0 and any(
            user.operands[1] is value if user.name is Op.DIVIDE else self._is_divisor(user.result, depth - 1)
            for user in users
            if user.name in (Op.DIVIDE, Op.MULTIPLY)
        )

    def _floor(self, operands: list[Value]) -> Watchpoint | None:
        threshold = self._threshold(operands)
        is_floor = threshold is not None and (threshold.constant is None or 0 < abs(threshold.constant) <= NARROW)
        return Watchpoint(Kind.FLOOR, threshold) if is_floor else None

    def _comparison(self, operation: Operation) -> Watchpoint | None:
        if _tests_finiteness(operation):
            return None
        left, right = operation.operands
        if not self._is_users(operation):
            return None
        threshold, loop = self._threshold(operation.operands), self._ended_by(operation)
        point = Watchpoint(Kind.EXIT if loop else Kind.CHOICE, threshold, loop=loop)
        for operand, other in (left, right), (right, left):
            if threshold is None and (origin := self._origin_of(operand)):
                point.threshold, point.origin = operand, origin
            elif operand in self.moving and operand not in self._signed and (unit := _unit_of(operand)):
                point.threshold, point.unit, point.is_magnitude = other, unit, True
        if threshold is not None and point.unit is None:
            measured = right if threshold is left else left
            point.is_magnitude = measured not in self._signed
            base = _LOGARITHMS.get(measured.operation.name) if measured.operation else None
            is_far = base is not None and abs(threshold.constant or 0) >= -math.log(NARROW, base)
            point.base = base if loop or is_far else None
            is_large = is_far or _may_be_large(threshold)
            point.has_pole = is_large and any(map(self._is_pole, self._last_steps(measured)))
        return point

    def _origin_of(self, bound: Value) -> Value | None:
        """What it lies just beside. An offset that is not known counts if it is taken in both directions."""
        if (operation := bound.operation) is None or operation.name not in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY):
            return None
        origin, offset = sorted(operation.operands, key=lambda each: each not in self.moving)
        if origin not in self.moving or (operation.name is Op.SUBTRACT and origin is not operation.operands[0]):
            return None
        if offset.constant is not None:
            return origin if 0 < abs(offset.constant - (operation.name is Op.MULTIPLY)) <= NARROW else None
        users = (user.operation for user in self.users.get(offset, ()) if isinstance(user, Value) and user.operation)
        names = {each.name for each in users if origin in each.operands}
        is_band = offset not in self.moving and operation.name is not Op.MULTIPLY and {Op.ADD, Op.SUBTRACT} <= names
        return origin if is_band else None

    def _is_users(self, test: Operation) -> bool:
        """The library answers for its own choices."""
        return not _is_librarys(test) or test.result in self._handed_out

    def _is_pole(self, operation: Operation) -> bool:
        if operation.name is Op.SELECT:
            return any(each.constant == math.inf for each in operation.operands)
        return operation.name is Op.DIVIDE and operation.operands[1] in self.moving

    def _last_steps(self, value: Value, depth: int = 4) -> list[Operation]:
        """The scalar operations by which a moving float has just been made."""
        nodes: list[Node] = [value]
        for _ in range(depth - 1):
            nodes += [source for node in nodes for source in self.graph.smooth.get(node, ()) if source in self.moving]
            nodes = list(dict.fromkeys(nodes))
        return [x.operation for x in nodes if isinstance(x, Value) and x.operation and x.operation.name in PRIMITIVES]

    # Guards that are no comparison of floats.

    def _roundings(self) -> Iterator[tuple[Operation, Watchpoint]]:
        """A position in an array is no guard."""
        roundings = list(filter(_takes_floats, filter(_rounds, self.graph.operations)))
        has_floor = any(each.name != "ceil" and each.operands[0] in self.moving for each in roundings)
        for rounding in roundings:
            value = rounding.operands[0]
            if value not in self.moving or rounding.result not in self.heeded or not self._is_users(rounding):
                continue
            if rounding.name == "ceil":
                yield rounding, Watchpoint(Kind.CEILING, has_floor=has_floor)
            for step in () if rounding.result in self._indices else self._last_steps(value):
                factor = next((each for each in step.operands if each not in self.moving), None)
                if factor and _may_magnify(step, factor):
                    yield step, Watchpoint(Kind.MAGNIFIER, factor)

    def _foreign_tests(self, choices: dict[Operation, Watchpoint]) -> Iterator[tuple[Operation, Watchpoint]]:
        graph = self.graph
        calls = {call: self._moving_among(call.operands) for call in filter(_may_judge, graph.operations)}
        made = {call: graph.made_by(call) for call, moving in calls.items() if moving}
        answers = {node for nodes in made.values() for node in nodes}
        if not answers:
            return
        verdicts = reach(filter(is_discrete, answers), self.users, lambda _, user: is_discrete(user))
        tests = [o for o in graph.operations if self._is_verdict(o, answers, verdicts)]
        yield from ((test, Watchpoint(Kind.VERDICT)) for test in tests)
        foreign = verdicts | reach(answers, inverted(graph.smooth))
        asked = reach((x for test in (*tests, *choices) for x in test.results), self.inputs, lambda _, x: x in foreign)
        for call, nodes in made.items():
            if call.attributes.recorded and not asked.isdisjoint(nodes):
                yield call, Watchpoint(Kind.UNREPEATABLE, tested=calls[call])

    def _moving_among(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in values if not self.moving.isdisjoint(self.graph.contents([value]))]

    def _is_verdict(self, operation: Operation, answers: set[Node], verdicts: set[Node]) -> bool:
        """Whether it makes a bool that is heeded, from what foreign code has answered."""
        if not any(each.type is BOOL and each in verdicts and each in self.heeded for each in operation.results):
            return False
        if operation.name is Op.LOAD:
            return self.graph.place(operation.operands[0], None, False) in answers and self._is_users(operation)
        if operation.name in (*COMPARISONS, Op.CONVERT) and operation.operands[0].type is INT:
            is_position = operation.result in self._indices and operation.name is not Op.EQUAL  # as keys are matched
            return not is_position and self._is_users(operation)
        return operation.runs_python and self._is_users(operation)

    @cached_property
    def _indices(self) -> set[Node]:
        accesses = (each for each in self.graph.operations if each.name in (Op.LOAD, Op.STORE, Op.ACCUMULATE))
        indices = (each.operands[1] for each in accesses)
        return reach(indices, self.inputs, lambda _, source: source not in self.moving and type(source) is not Region)

    # Thresholds.

    def _threshold(self, operands: list[Value]) -> Value | None:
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

    # Signs.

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
    def _not_squares(self) -> set[Node]:
        return self._other_than(())

    @cached_property
    def _signed(self) -> set[Node]:
        return self._other_than(("absolute", "sqrt", "hypot"))

    # Where outcomes go.

    @cached_property
    def _handed_out(self) -> set[Node]:
        """What the user's own code chooses by, as it may by the result of `np.allclose` or `np.argmin`."""
        own = (operation for operation in self.graph.operations if not _is_librarys(operation))
        used = (
            x
            for operation in own
            for x in (*operation.operands, *(r.outputs[0] for r in operation.regions if r.kind == Op.LOOP))
        )
        return reach(
            (x for x in used if x not in self.moving), self.inputs, lambda _, source: source not in self.moving
        )

    @cached_property
    def _tested(self) -> set[Node]:
        """What leads to a choice by whether a number is finite, which may be a guard that comes after 0 / 0."""
        tests = (o for o in self.graph.operations if o.name in COMPARISONS and o.result in self.heeded)
        return reach((x for test in tests if _tests_finiteness(test) for x in test.operands), self.graph.smooth)

    @cached_property
    def _rounded(self) -> set[Node]:
        steps = (o for o in self.graph.operations if o.name in ROUNDINGS and o.operands[0] in self.moving)
        return reach((operation.result for operation in steps), inverted(self.graph.smooth))

    def _loops_around(self, operation: Operation) -> Iterator[Operation]:
        region = operation.result.region
        while region in self.graph.holder:
            if region.kind is Op.LOOP:
                yield self.graph.holder[region]
            region = region.parent

    def _sweeps(self, operation: Operation, loop: Operation) -> bool:
        """Whether no turn of the loop has a say in the operation of another."""
        body = loop.regions[0]
        if not loop.attributes.independent:
            return False
        if loop not in self._carried:
            self._carried[loop] = reach(
                body.parameters[1:], self.users, lambda _, x: isinstance(x, Value) and body.contains(x)
            )
        return operation.result not in self._carried[loop]

    def _repeats(self, operation: Operation) -> bool:
        return any(self._loops_around(operation)) or not self.program.entry.body.contains(operation.result)

    @cached_property
    def _enders(self) -> dict[Operation, set[Node]]:
        """For each loop that may stop early, the bools and ints that say when."""
        loops = (each for each in self.graph.operations if each.name is Op.LOOP and not is_counted(each))
        return {
            loop: reach(loop.regions[0].outputs[:1], self.inputs, lambda _, source: is_discrete(source))
            for loop in loops
        }

    def _ended_by(self, operation: Operation) -> Operation | None:
        around = (loop for loop in self._loops_around(operation) if _is_librarys(operation) or not _is_librarys(loop))
        return next((loop for loop in around if operation.result in self._enders.get(loop, ())), None)

    def _find_feedback(self, choices: dict[Operation, Watchpoint]) -> None:
        if not choices:
            return
        # The copies of an unrolled loop are one choice.
        inputs: dict[Node, list[Node]] = defaultdict(list, self.inputs)
        for operation in choices:
            choice = place_of(operation)
            inputs[choice] = inputs[choice] + inputs[operation.result]
            inputs[operation.result] = [choice]
        cyclic, pacing = on_cycles(inputs), self._pacing(choices)
        for operation, point in choices.items():
            point.feeds_back = place_of(operation) in cyclic and operation.name not in _EXTREMES
            point.accepts = point.feeds_back and self._works_within(operation, point)
            point.paces = point.feeds_back and operation.result in pacing and operation.name is not Op.EQUAL

    def _works_within(self, comparison: Operation, point: Watchpoint) -> bool:
        """Whether it chooses a newly computed float when the value is below the threshold."""
        if point.threshold is None or comparison.name not in (Op.LESS, Op.LESS_EQUAL):
            return False
        arm = int(comparison.operands[0] is point.threshold)
        for user in self.users.get(comparison.result, ()):
            choice = user.operation if isinstance(user, Value) and user.type.is_float else None
            if choice and choice.name is Op.IF and any(o.name is not Op.CHECK for o in choice.regions[arm].operations):
                return True
            if choice and choice.name is Op.SELECT:
                chosen, other = choice.operands[1 + arm], choice.operands[2 - arm]
                if chosen.operation is not None and other in chosen.operation.operands:
                    return True
        return False

    def _pacing(self, choices: dict[Operation, Watchpoint]) -> set[Node]:
        """The bools that say whether a clock advances: a moving float that a loop carries, and stops by."""
        clocks = [
            operand
            for operation, point in choices.items()
            if point.loop and not point.is_magnitude
            for operand in operation.operands
            if operand in self.moving and operand in point.loop.regions[0].parameters
        ]
        copies = reach(clocks, self.graph.smooth, lambda node, _: self._only_chooses(node))
        gates = [x for node in copies if self._only_chooses(node) for x in self.graph.abrupt.get(node, ())]
        found = reach(gates, self.inputs, lambda _, source: is_discrete(source))
        return found - {o.result for o, point in choices.items() if any(clock in o.operands for clock in clocks)}

    @staticmethod
    def _only_chooses(node: Node) -> bool:
        return isinstance(node, Value) and (node.operation is None or node.operation.name in (Op.IF, Op.SELECT))
