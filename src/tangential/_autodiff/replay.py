"""What both directions of the linear part share: getting back the primal's values, each when it is first needed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tangential._autodiff.buffers import capacity, open_cell
from tangential._autodiff.primal import Primal, tape_index
from tangential._autodiff.residuals import Residuals
from tangential._autodiff.scope import captured_by
from tangential._autodiff.stacks import Stacks
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    INT,
    ONE,
    POINTER,
    ZERO,
    Failure,
    Function,
    Op,
    Operation,
    Region,
    Type,
    Value,
    constant,
)
from tangential._ir.rewriter import Rewriter

_NOT_FINITE = Failure(FloatingPointError, "the derivative becomes {} here")


@dataclass
class Linear:
    """One derivative's linear part, ready to be emitted wherever it is run."""

    residuals: Residuals
    primal: Primal
    level: int
    subject: str
    quick: bool
    trace_nonfinite: bool
    functions: dict[tuple[type, Function], Function] = field(default_factory=dict)


class Replay(Rewriter):
    stacks: Stacks  # of the function that is being emitted

    def __init__(self, linear: Linear, builder: Builder) -> None:
        super().__init__(builder)
        self.linear, self.residuals, self.draft = linear, linear.residuals, linear.residuals.draft
        self.frames: dict[Region, Region] = {self.draft.region: builder.region}  # the counterpart of each region
        self.call_frames: dict[Region, Value] = {}  # by the body of each function
        self.waiting: list[tuple[Function, Function]] = []

    def callee(self, old: Function, suffix: str) -> Function:
        key = (type(self), old)
        if key not in self.linear.functions:
            self.linear.functions[key] = Function(old.name + suffix)
            self.waiting.append((old, self.linear.functions[key]))
        return self.linear.functions[key]

    def enter_function(self, old: Function, body: Region) -> None:
        self.frames[old.body] = body
        if held := self.residuals.held[old.body]:
            self.stacks = Stacks(self.builder, self.residuals.stack_elements, held)
            self.call_frames[old.body] = body.add_parameter(INT)

    def stored_by(self, call: Operation) -> list[Value]:
        """The operands that lead the call's counterpart to its stored values."""
        if (frame := self.residuals.call_frames.get(call)) is None:
            return []
        own = self.residuals.call_stacks.get(call)
        return [*(self.values(own) if own else self.stacks.pointers.values()), self.value(frame)]

    def values(self, old: Iterable[Value]) -> list[Value]:
        return [self.value(value) for value in old]

    def value(self, old: Value) -> Value:
        if old in self.mapping:
            return self.mapping[old]
        pending = [old]
        while pending:
            value = pending[-1]
            if self._is_known(value):
                pending.pop()
            elif missing := [source for source in self._sources(value) if not self._is_known(source)]:
                pending += missing
            else:
                # It goes in the counterpart of its own region, and so before any loop that is still being filled.
                assert value.region is not None
                with self.builder.inside(self.frames[value.region]):
                    self.mapping[value] = self._recover(value)
        return self.mapping.get(old, old)

    def _is_known(self, value: Value) -> bool:
        return value in self.mapping or value.region not in self.frames

    def _sources(self, value: Value) -> Sequence[Value]:
        residuals = self.residuals
        if tape := residuals.tapes.get(value):
            return [tape.pointer, *(loop.operands[0] for loop in tape.loops[1:])]
        if value in residuals.stored:
            return [residuals.passed_out[value]] if value in residuals.passed_out else []
        assert value.operation is not None
        return value.operation.operands

    def _recover(self, value: Value) -> Value:
        residuals, builder, operation = self.residuals, self.builder, value.operation
        if tape := residuals.tapes.get(value):
            if tape.is_stacked:
                return self.stacks.load(value, tape_index(self, tape))
            return builder.load(self.value(tape.pointer), tape_index(self, tape), value.type)
        if value in residuals.passed_out:
            return self.value(residuals.passed_out[value])
        if value in residuals.stored:
            if value.region not in self.call_frames:
                return self.linear.primal.value(value)
            return self.stacks.read_frame(self.call_frames[value.region], value)
        assert operation is not None
        if operation.name is Op.OPEN_CELL:
            return open_cell(builder, self.value(operation.operands[0]), operation.attributes.element)
        if operation.name is Op.ALLOCATE:
            attributes = operation.attributes._replace(zeroed=True)
            return builder.emit(Op.ALLOCATE, self.values(operation.operands), [POINTER], attributes).result
        return self.copy(operation)[0]

    def copier(self, region: Region) -> Rewriter:
        """For the region of an `adjoint`, which is copied as it stands."""
        copier, captured = Rewriter(self.builder), captured_by(region)
        copier.bind(captured, self.values(captured))
        return copier

    def product(self, tangent: Value, factor: Value) -> Value:
        if factor.constant and math.isfinite(factor.constant):
            return self.trace(self.builder.multiply(tangent, factor))
        return self.trace(self.builder.scalar("quick_scale" if self.linear.quick else "scale", tangent, factor))

    def matmul(self, operation: Operation, operands: Sequence[Value]) -> None:
        attributes = operation.attributes._replace(linear=not self.linear.quick)
        self.builder.emit(Op.MATMUL, operands, (), attributes)
        if self.linear.trace_nonfinite:
            self._trace_matrix(operands[:4], operands[12], operands[13], operation.attributes.element)

    def trace(self, tangent: Value) -> Value:
        """If asked, raises at the builder's location unless the tangent is finite."""
        if self.linear.trace_nonfinite:
            builder = self.builder
            finite = builder.scalar("less", builder.scalar("absolute", tangent), constant(math.inf, tangent.type))
            builder.check(finite, _NOT_FINITE, tangent)
        return tangent

    def trace_ports(self, adjoint: Operation) -> None:
        """A rule's pullback is copied as it stands, so it is judged by what it leaves in its ports."""
        for port in self.draft.adjoint_ports[adjoint] if self.linear.trace_nonfinite else ():
            if port.operation is not None and port.operation.name is Op.ALLOCATE:
                pointer, element = self.value(port), port.operation.attributes.element
                self.builder.location = adjoint.location
                self._trace_matrix([pointer, ZERO, ZERO, ONE], ONE, capacity(self.builder, pointer, element), element)

    def _trace_matrix(self, matrix: Sequence[Value], rows: Value, columns: Value, element: Type) -> None:
        builder, (pointer, offset, row_stride, column_stride) = self.builder, matrix

        def trace_row(row: Value, _: list[Value]) -> list[Value]:
            def trace_element(column: Value, _: list[Value]) -> list[Value]:
                index = builder.add(builder.multiply(row, row_stride), builder.multiply(column, column_stride))
                self.trace(builder.load(pointer, builder.add(offset, index), element))
                return []

            return builder.repeat(columns, [], trace_element)

        builder.repeat(rows, [], trace_row)
