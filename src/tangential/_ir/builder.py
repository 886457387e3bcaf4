"""Appends operations to a region, folding, sharing and hoisting scalar arithmetic as it goes.

An operation with regions is appended only after they are filled. Until then the regions around it are still open,
so arithmetic that does not depend on a loop can be put before it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tangential._diagnostics import Location
from tangential._ir import integers
from tangential._ir.folding import FOLD_ON_VARIABLES, fold
from tangential._ir.nodes import (
    BOOL,
    INT,
    NO_ATTRIBUTES,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Attributes,
    Failure,
    Op,
    Operation,
    Region,
    Type,
    Value,
    constant,
)
from tangential._ir.operations import KINDS, Kind
from tangential._ir.scalars import PRIMITIVES

_COMMUTATIVE = frozenset(name for name, primitive in PRIMITIVES.items() if primitive.commutative)


class Builder:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.location: Location | None = None
        self.count = 0
        self._opened = [region]

    def emit(
        self,
        name: Kind,
        operands: Sequence[Value],
        types: Sequence[Type] = (),
        attributes: Attributes = NO_ATTRIBUTES,
        regions: Sequence[Region] = (),
        into: Region | None = None,
    ) -> Operation:
        """Append an operation exactly as given."""
        region = into or self.region
        operation = Operation(name, operands, attributes, regions, self.location)
        for type in types:
            operation.results.append(Value(type, region, operation))
        region.operations.append(operation)
        self.count += 1
        return operation

    # Scalars.

    def scalar(self, name: str, *operands: Value, type: Type | None = None) -> Value:
        kind = KINDS[name]
        return self.compute(kind, operands, type or (BOOL if PRIMITIVES[kind].predicate else operands[-1].type))

    def compute(self, name: Kind, operands: tuple[Value, ...], type: Type) -> Value:
        """A scalar operation. A fifth of the compiler's time is spent here."""
        first, last = operands[0], operands[-1]
        key: object = operands
        if name in _COMMUTATIVE:
            if first.constant is not None:
                key = operands = first, last = last, first
            if id(first) > id(last):
                key = last, first
        may_fold = last.constant is not None or not first.type.is_float or name in FOLD_ON_VARIABLES
        if may_fold and (folded := fold(self, name, operands, type)) is not None:
            return folded
        if type is not INT:
            return self._place((name, type, key), name, operands, type)
        if (form := integers.form_of_operation(name, operands)) is None:
            key = name, type, key
        else:
            shift, terms = form
            if not terms and abs(shift) < 2**63:
                return constant(shift, INT)
            if not shift and len(terms) == 1 and 1 in terms.values():
                return next(iter(terms))
            key = shift, frozenset(terms.items())
        if (result := self._find(key)) is None:
            result = self._place(key, name, operands, type)
            result.form = form
            if name is not Op.CONVERT:
                result.bounded(*integers.range_of(name, operands))
            elif first.type is BOOL:
                result.bounded(0, 1)
            if form:
                result.bounded(*integers.bounds(form))
        return result

    def _find(self, key: object) -> Value | None:
        region: Region | None = self.region
        while region is not None:
            if key in region.known:
                return region.known[key]
            region = region.parent
        return None

    def _place(self, key: object, name: Kind, operands: Sequence[Value], type: Type) -> Value:
        """An equal operation, or a new one just outside the outermost loop that the operands do not depend on."""
        region: Any = self.region
        home, is_rising = region, True
        while key not in region.known:
            for operand in operands:
                if operand.region is not None and operand.region.depth >= region.depth:
                    break
            else:
                if region.parent is not None:
                    if is_rising and region.kind is not Op.IF:
                        is_rising = region.kind is not Op.DERIVATIVE and region.kind is not Op.FRAGMENT
                        home = region.parent if is_rising else home
                    region = region.parent
                    continue
            operation = Operation(name, operands, NO_ATTRIBUTES, (), self.location)
            result = home.known[key] = Value(type, home, operation)
            operation.results.append(result)
            home.operations.append(operation)
            self.count += 1
            return result
        known: Value = region.known[key]
        return known

    def add(self, left: Value, right: Value) -> Value:
        if _are_small_ints(left, right):
            return constant(left.constant + right.constant, INT)
        if left is ZERO or right is ZERO:
            return right if left is ZERO else left
        return self.compute(Op.ADD, (left, right), right.type)

    def subtract(self, left: Value, right: Value) -> Value:
        return self.compute(Op.SUBTRACT, (left, right), right.type)

    def multiply(self, left: Value, right: Value) -> Value:
        if _are_small_ints(left, right):
            return constant(left.constant * right.constant, INT)
        if left is ONE or right is ONE:
            return right if left is ONE else left
        return self.compute(Op.MULTIPLY, (left, right), right.type)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        """Of numbers only: pointers are chosen by `if`."""
        return self.compute(Op.SELECT, (condition, chosen, otherwise), otherwise.type)

    def invert(self, condition: Value) -> Value:
        return self.compute(Op.XOR, (condition, TRUE), BOOL)

    def convert(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.compute(Op.CONVERT, (value,), type)

    def linear_index(self, indices: Sequence[Value], extents: Sequence[Value]) -> Value:
        """What `offset` computes, as arithmetic."""
        total = indices[0] if indices else ZERO
        for axis in range(1, len(extents)):
            total = self.add(self.multiply(total, extents[axis]), indices[axis])
        return total

    # Memory.

    def allocate(self, count: Value, element: Type, zeroed: bool = False, references: int = 0) -> Value:
        attributes = Attributes(element=element, zeroed=zeroed, references=references)
        return self.emit(Op.ALLOCATE, (count,), (POINTER,), attributes).result.bounded(count.low)

    def load(self, pointer: Value, index: Value, type: Type, field: object = None) -> Value:
        return self.emit(Op.LOAD, (pointer, index), (type,), _field(field)).result

    def store(self, pointer: Value, index: Value, value: Value, field: object = None) -> None:
        self.emit(Op.STORE, (pointer, index, value), (), _field(field))

    def accumulate(self, pointer: Value, index: Value, value: Value, field: object = None) -> None:
        self.emit(Op.ACCUMULATE, (pointer, index, value), (), _field(field))

    # Control flow.

    def check(self, condition: Value, failure: Failure, *details: Value) -> None:
        if condition is not TRUE and self._find((Op.CHECK, condition)) is None:
            self.region.known[Op.CHECK, condition] = condition
            self.emit(Op.CHECK, (condition, *details), (), Attributes(failure=failure))

    def open(self, kind: Kind) -> Region:
        self._opened.append(Region(kind, self.region))
        return self._opened[-1]

    def dismantle(self) -> None:
        """All that it has built, with the regions that no operation holds."""
        while self._opened:
            self._opened.pop().dismantle()

    def inside(self, region: Region) -> _Inside:
        """For a `with`, which gives the region."""
        return _Inside(self, region)

    @contextmanager
    def beside(self, operation: Operation, region: Region, after: bool = False) -> Iterator[None]:
        """What is emitted goes before or after that operation of the region, or nowhere if that has been dropped."""
        count = len(region.operations)
        with self.inside(region):
            yield
        added, region.operations[count:] = region.operations[count:], []
        if operation in region.operations:
            position = region.operations.index(operation) + after
            region.operations[position:position] = added

    def open_loop(self, limit: Value) -> Region:
        body = self.open(Op.LOOP)
        add_counter(body, limit)
        return body

    def close_loop(
        self, limit: Value, initial: Sequence[Value], body: Region, attributes: Attributes = NO_ATTRIBUTES
    ) -> list[Value]:
        """Returns the number of trips, then the final values."""
        types = [INT] + [value.type for value in initial]
        trips, *final = self.emit(Op.LOOP, (limit, *initial), types, attributes, (body,)).results
        for result, parameter in zip(final, body.parameters[1:], strict=True):
            result.bounded(parameter.low, parameter.high)
        if body.outputs[0] is TRUE:
            return [self.scalar("maximum", limit, ZERO), *final]
        return [trips.bounded(0, max(limit.high, 0)), *final]

    def close_if(self, condition: Value, then: Region, otherwise: Region) -> list[Value]:
        types = [value.type for value in then.outputs]
        results = self.emit(Op.IF, (condition,), types, regions=(then, otherwise)).results
        for result, left, right in zip(results, then.outputs, otherwise.outputs, strict=True):
            result.bounded(min(left.low, right.low), max(left.high, right.high))
        return results

    def branch(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]] = tuple
    ) -> list[Value]:
        if condition.constant is not None:
            return list(then() if condition.constant else otherwise())
        regions = self.open(Op.IF), self.open(Op.IF)
        for region, fill in zip(regions, (then, otherwise), strict=True):
            with self.inside(region):
                region.outputs = list(fill())
        return self.close_if(condition, *regions)

    def repeat(
        self,
        limit: Value,
        initial: Sequence[Value],
        step: Callable[[Value, list[Value]], Sequence[Value]],
        independent: bool = False,
    ) -> list[Value]:
        """A counted loop. `step(counter, carried)` gives the next values; the final ones are returned."""
        with self.inside(self.open_loop(limit)) as body:
            carried = [body.add_parameter(value.type) for value in initial]
            body.outputs = [TRUE, *step(body.parameters[0], carried)]
        return self.close_loop(limit, initial, body, Attributes(independent=True) if independent else NO_ATTRIBUTES)[1:]


class _Inside:
    __slots__ = ("builder", "other")

    def __init__(self, builder: Builder, region: Region) -> None:
        self.builder, self.other = builder, region

    def __enter__(self) -> Region:
        self.builder.region, self.other = self.other, self.builder.region
        return self.builder.region

    def __exit__(self, *error: object) -> None:
        self.builder.region = self.other


def add_counter(region: Region, limit: Value) -> Value:
    counter = region.add_parameter(INT).bounded(0, max(limit.high - 1, 0))
    counter.limit = limit
    # The counter exists only when the limit is positive, so a clamp at zero can be seen through.
    if limit.operation and limit.made_by(Op.MAXIMUM) and limit.operation.operands[1] is ZERO:
        counter.limit = limit.operation.operands[0]
    return counter


def _are_small_ints(left: Value, right: Value) -> bool:
    """The indices of small arrays are most of the arithmetic in a trace, and skip the general folding."""
    constants = left.constant is not None and right.constant is not None
    return constants and left.type is INT and abs(left.constant) + abs(right.constant) < 2**31


def _field(field: object) -> Attributes:
    return NO_ATTRIBUTES if field is None else Attributes(field=field)
