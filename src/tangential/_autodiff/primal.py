"""Copies the primal part out of a draft, adding the stores of its residuals."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._autodiff.draft import Role
from tangential._autodiff.residuals import Residuals, Tape
from tangential._autodiff.stacks import Stacks, new_stacks
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    INT,
    ONE,
    POINTER,
    ZERO,
    Attributes,
    Function,
    Op,
    Operation,
    Region,
    Value,
    constant,
    is_counted,
)
from tangential._ir.rewriter import Rewriter
from tangential._ir.scalars import PRIMITIVES

_FIRST_ROWS = 8  # of a tape that grows; a power of two


def tape_index(rewriter: Rewriter, tape: Tape) -> Value:
    counters = rewriter.values(loop.regions[0].parameters[0] for loop in tape.loops)
    index = rewriter.builder.linear_index(
        counters, [ONE, *rewriter.values(loop.operands[0] for loop in tape.loops[1:])]
    )
    return rewriter.builder.add(rewriter.value(tape.pointer), index) if tape.is_stacked else index


class Primal(Rewriter):
    """If the linear part is transposed, shadows that are passed around are made here, where their order is known."""

    stacks: Stacks  # of the function that is being emitted

    def __init__(self, residuals: Residuals, builder: Builder, with_shadows: bool) -> None:
        super().__init__(builder)
        self.residuals, self.draft = residuals, residuals.draft
        self.roles = {Role.PRIMAL, Role.SHADOW} if with_shadows else {Role.PRIMAL}
        self.functions = {function: Function(function.name) for function in residuals.scope.functions}

    def emit(self) -> list[Value]:
        outputs = self._block(self.draft.region, [True] * len(self.draft.region.outputs))
        for old, new in self.functions.items():
            with self.builder.inside(new.body) as body:
                if held := self.residuals.held[old.body]:
                    self.stacks = Stacks(self.builder, self.residuals.stack_elements, held)
                self.add_parameters([parameter for parameter in old.body.parameters if self._keeps(parameter)], body)
                body.outputs = self._block(old.body, [role in self.roles for role in self.draft.output_roles[old]])
                if held:
                    body.outputs.append(self.stacks.push_frame(self.value))
        return outputs

    def rerun(self, body: Region, builder: Builder, inputs: dict[Value, Value]) -> dict[Value, Value]:
        """Emit the primal part of one iteration of a loop at the builder's position, and return its residuals."""
        again = Primal(self.residuals, builder, with_shadows=True)
        again.functions, again.mapping = self.functions, inputs
        again._block(body, [False] * len(body.outputs))
        return {value: again.value(value) for value in self.residuals.held[body]}

    def _keeps(self, value: Value) -> bool:
        return self.draft.role(value) in self.roles and value not in self.residuals.late

    def _block(self, region: Region, kept: Sequence[bool]) -> list[Value]:
        for operation in region.operations:
            self.builder.location = operation.location
            role = self.draft.role(operation)
            if operation.name in PRIMITIVES:
                if role in self.roles and self._keeps(result := operation.results[0]):
                    self.mapping[result] = self.copy(operation)[0]
            elif operation.regions and operation.regions[0] in self.draft.reruns:
                continue
            elif operation.name in (Op.IF, Op.LOOP, Op.CALL):
                results = getattr(self, "_on_" + operation.name)(operation)
                self.bind([result for result in operation.results if self._keeps(result)], results)
            elif role in self.roles and all(map(self._keeps, operation.results)):
                self.bind(operation.results, self._zeroed(operation) if role is Role.SHADOW else self.copy(operation))
        return self.values(output for output, keep in zip(region.outputs, kept, strict=True) if keep)

    def _zeroed(self, operation: Operation) -> Sequence[Value]:
        if operation.name is not Op.ALLOCATE:
            return self.copy(operation)
        attributes = operation.attributes._replace(zeroed=True)
        return self.builder.emit(Op.ALLOCATE, self.values(operation.operands), [POINTER], attributes).results

    def _on_if(self, operation: Operation) -> list[Value]:
        builder, kept = self.builder, [self._keeps(result) for result in operation.results]
        held = [value for branch in operation.regions for value in self.residuals.held[branch]]
        regions = []
        for branch in operation.regions:
            with builder.inside(builder.open(Op.IF)) as region:
                region.outputs = self._block(branch, kept)
                region.outputs += [self.value(v) if v.region is branch else constant(0, v.type) for v in held]
            regions.append(region)
        builder.location = operation.location
        results = builder.close_if(self.value(operation.operands[0]), *regions)
        self.bind([self.residuals.passed_out[value] for value in held], results[sum(kept) :])
        return results[: sum(kept)]

    def _on_loop(self, operation: Operation) -> list[Value]:
        builder, old, attributes = self.builder, operation.regions[0], operation.attributes
        kept = [self._keeps(result) for result in operation.results]
        limit, *initial = self.values(value for value, keep in zip(operation.operands, kept, strict=True) if keep)
        tapes = self.residuals.tapes_of[operation]
        grows = bool(tapes) and not is_counted(operation)
        for tape in tapes:
            size = self._size(tape, ZERO if grows else builder.scalar("maximum", limit, ZERO))
            self.mapping[tape.pointer] = self._new(tape, size)
        if grows or (self.residuals.call_frames and any(map(self._shares_stacks, old.walk()))):
            attributes = attributes._replace(independent=False)
        with builder.inside(builder.open_loop(limit)) as body:
            self.mapping[old.parameters[0]] = body.parameters[0]
            self.add_parameters([parameter for parameter in old.parameters[1:] if self._keeps(parameter)], body)
            if grows:
                self._grow(tapes, body.parameters[0])
            body.outputs = self._block(old, kept)
            for value in self.residuals.held[old]:
                tape = self.residuals.tapes[value]
                if tape.is_stacked:
                    self.stacks.store(value, tape_index(self, tape), self.value(value))
                else:
                    builder.store(self.value(tape.pointer), tape_index(self, tape), self.value(value))
        builder.location = operation.location
        return builder.close_loop(limit, initial, body, attributes)

    def _new(self, tape: Tape, size: Value) -> Value:
        if tape.is_stacked:
            return self.stacks.push(tape.value, size)
        attributes = Attributes(element=tape.value.type, is_tape=len(tape.loops) > 1)
        return self.builder.emit(Op.ALLOCATE, [size], [POINTER], attributes).result.bounded(size.low)

    def _shares_stacks(self, operation: Operation) -> bool:
        return operation in self.residuals.call_frames and operation not in self.residuals.call_stacks

    def _size(self, tape: Tape, rows: Value) -> Value:
        for loop in tape.loops[1:]:
            rows = self.builder.multiply(rows, self.builder.scalar("maximum", self.value(loop.operands[0]), ZERO))
        return rows

    def _grow(self, tapes: list[Tape], counter: Value) -> None:
        """Double the tapes whenever the counter reaches a power of two, so that one test serves them all."""
        builder = self.builder
        first = _FIRST_ROWS if all(len(tape.loops) == 1 for tape in tapes) else 1

        def reserve() -> list[Value]:
            rows = builder.scalar("maximum", builder.add(counter, counter), constant(first, INT))
            for tape in tapes:
                operands = [self.value(tape.pointer), self._size(tape, rows)]
                builder.emit(Op.RESERVE, operands, (), Attributes(element=tape.value.type))
            return []

        below = builder.scalar("or", builder.subtract(counter, ONE), constant(first - 1, INT))
        builder.branch(builder.scalar("equal", builder.scalar("and", counter, below), ZERO), reserve)

    def _on_call(self, operation: Operation) -> list[Value]:
        function = operation.attributes.function
        pairs = zip(operation.operands, function.body.parameters, strict=True)
        operands = self.values(operand for operand, parameter in pairs if self._keeps(parameter))
        kept = [result for result in operation.results if self._keeps(result)]
        if own := self.residuals.call_stacks.get(operation):
            self.bind(own, new_stacks(self.builder, self.residuals.stack_elements))
        if frame := self.residuals.call_frames.get(operation):
            operands[:0] = self.values(own) if own else self.stacks.pointers.values()
            kept.append(frame)
        types = [result.type for result in kept]
        attributes = operation.attributes._replace(function=self.functions[function])
        results = self.builder.emit(Op.CALL, operands, types, attributes).results
        results = [new.bounded(old.low, old.high) for new, old in zip(results, kept, strict=True)]
        if frame:
            self.mapping[frame] = results.pop()
        return results
