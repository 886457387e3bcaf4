"""Whether the code of a rule's linear map is linear, by following each value's degree in the tangent.

An iterative solver is linear though its steps are not. It keeps degree one and its sign, which `t * t` and `abs(t)`
do not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from tangential._diagnostics import Location
from tangential._ir.nodes import POINTER, Op, Operation, Region, Value
from tangential._ir.scalars import LINEAR, PRIMITIVES

_NEGLIGIBLE = 1e-8  # a guard against division by zero is not an offset
_PRODUCTS = (Op.MULTIPLY, Op.SCALE, Op.QUICK_SCALE)
_PASSES_ON = (Op.WITH_TANGENT, Op.WITH_SHADOW, Op.SURROGATE, Op.DETACH, Op.WATCHED, Op.NEGATE, Op.CONVERT)
_MOST_ROUNDS = 8


class Degree(NamedTuple):
    power: Fraction
    is_odd: bool


class Flaw(NamedTuple):
    problem: str
    location: Location | None


ZERO, CONSTANT, UNKNOWN, TANGENT = "zero", "constant", "unknown", Degree(Fraction(1), True)


def _join(left: Any, right: Any) -> Any:
    return right if left == ZERO else left if right in (ZERO, left) else UNKNOWN


class Linearity:
    """`doubt` is the first step that cannot be transposed, and `foreign` the callbacks that are given a tangent."""

    def __init__(self, operations: Sequence[Operation], is_source: Callable[[Operation], bool]) -> None:
        self.is_source = is_source
        self.states: dict[Value, Any] = {}
        self.parents: dict[Value, Value] = {}
        self.doubt: Flaw | None = None
        self.foreign: set[Operation] = set()
        self._changes = 0
        self._block(operations)

    def flaw_in(self, results: Iterable[Value], location: Location | None) -> Flaw | None:
        """What proves that one of the results is not linear."""
        for result in results:
            state = self.state(result)
            if isinstance(state, Flaw):
                return state
            if isinstance(state, Degree) and state != TANGENT:
                return self.doubt
            if state == CONSTANT and result.constant is not None:
                return Flaw("its result does not depend on the tangent", location)
        return None

    def _root(self, value: Value) -> Value:
        while value in self.parents:
            value = self.parents[value]
        return value

    def state(self, value: Value) -> Any:
        if value.constant is not None:
            return ZERO if abs(value.constant) < _NEGLIGIBLE else CONSTANT
        return self.states.get(self._root(value), CONSTANT)

    def varies(self, value: Value) -> bool:
        return self.state(value) not in (ZERO, CONSTANT)

    def _widen(self, target: Value, state: Any) -> None:
        root = self._root(target)
        if (joined := _join(self.states.get(root, CONSTANT), state)) != self.states.get(root, CONSTANT):
            self.states[root] = joined
            self._changes += 1

    def _flow(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self.states.setdefault(target, ZERO)
            self._widen(target, self.state(source))
            if source.type is POINTER and source.constant is None and self._root(source) is not self._root(target):
                self.parents[self._root(source)] = self._root(target)

    def _block(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            name, operands, results = operation.name, operation.operands, operation.results
            if self.is_source(operation):
                self.states[operation.result] = TANGENT
            elif name is Op.LOOP:
                self._loop(operation, operation.regions[0])
            elif name in (Op.IF, Op.BUILD):
                for region in operation.regions:
                    self._block(region.operations)
                    self._flow(results, region.outputs)
            elif name is Op.ALLOCATE:
                self.states.setdefault(operation.result, ZERO)
            elif name in (Op.STORE, Op.ACCUMULATE) and operands[2].type is POINTER:
                self._flow(operands[:1], operands[2:])
            elif name in (Op.STORE, Op.ACCUMULATE):
                self._widen(operands[0], self.state(operands[2]) if operands[2].type.is_float else ZERO)
            elif name is Op.LOAD and operation.result.type is POINTER:
                self._flow(results, operands[:1])
            elif name is Op.MATMUL:
                self._widen(operands[0], self._product(operation, operands[4], operands[8], 1))
            elif name in (Op.CALLBACK, Op.CALL, Op.PORT, Op.TANGENT_OF, Op.DERIVATIVE):
                self._opaque(operation)
            elif len(results) == 1 and (name in PRIMITIVES or name in (Op.LOAD, *_PASSES_ON)):
                self.states[operation.result] = self._scalar(operation)

    def _loop(self, loop: Operation, body: Region) -> None:
        self._flow(body.parameters[1:], loop.operands[1:])
        for _ in range(_MOST_ROUNDS):
            before = self._changes
            self._block(body.operations)
            self._flow(body.parameters[1:], body.outputs[1:])
            if self._changes == before:
                break
        self._flow(loop.results[1:], body.parameters[1:])

    def _opaque(self, operation: Operation) -> None:
        varies = any(map(self.varies, operation.operands))
        if operation.name is Op.CALLBACK and varies:
            self.foreign.add(operation)
        state = UNKNOWN if varies or operation.name not in (Op.CALLBACK, Op.CALL) else CONSTANT
        self.states.update({result: state for result in operation.results if _has_numbers(result)})
        for operand in (
            operation.operands if varies and (operation.name is not Op.CALLBACK or operation.attributes.writes) else ()
        ):
            if operand.type is POINTER and operand.constant is None:
                self._widen(operand, UNKNOWN)

    def _suspect(self, operation: Operation, problem: str) -> Flaw:
        self.doubt = self.doubt or Flaw(problem, operation.location)
        return Flaw(problem, operation.location)

    def _scalar(self, operation: Operation) -> Any:
        name, operands = operation.name, operation.operands
        numbers = operands[1:] if name is Op.SELECT else operands[:1] if name in (Op.LOAD, *_PASSES_ON) else operands
        states = [self.state(number) for number in numbers]
        has_degree = any(isinstance(state, Degree) for state in states)
        if not _has_numbers(operation.result):
            if has_degree and name is not Op.LOAD:
                self._suspect(operation, "it compares a tangent")
            return CONSTANT
        if name in (Op.LOAD, *_PASSES_ON):
            return states[0]
        if name in (*_PRODUCTS, Op.DIVIDE):
            return self._product(operation, operands[0], operands[1], -1 if name is Op.DIVIDE else 1)
        if name in LINEAR or name in (Op.MAXIMUM, Op.MINIMUM):
            if has_degree and any(x.constant is not None and self.state(x) == CONSTANT for x in numbers):
                return self._suspect(operation, "it mixes a constant with a tangent")
            flaws = [state for state in states if isinstance(state, Flaw)]
            return flaws[0] if flaws else _join(*states)
        if not has_degree:
            return CONSTANT if set(states) <= {ZERO, CONSTANT} else UNKNOWN
        flaw = self._suspect(operation, f"it applies `{name}` to a tangent")
        if name in (Op.ABSOLUTE, Op.SQRT):
            return Degree(states[0].power / (2 if name is Op.SQRT else 1), False)
        return flaw if states == [TANGENT] else UNKNOWN

    def _product(self, operation: Operation, left: Value, right: Value, sign: int) -> Any:
        first, second = self.state(left), self.state(right)
        if first == ZERO or (second == ZERO and sign > 0):
            # A small factor is not zero, so neither is its product.
            return ZERO if not (left.constant or right.constant) else _join(first, second)
        if second in (CONSTANT, ZERO) or (first == CONSTANT and sign > 0):
            return second if first == CONSTANT and sign > 0 else first
        first = Degree(Fraction(0), False) if first == CONSTANT else first
        if not (isinstance(first, Degree) and isinstance(second, Degree)):
            return UNKNOWN
        self._suspect(operation, "it multiplies two tangents" if sign > 0 else "it divides by a tangent")
        return Degree(first.power + sign * second.power, first.is_odd != second.is_odd)


def _has_numbers(value: Value) -> bool:
    return value.type.is_float or value.type is POINTER
