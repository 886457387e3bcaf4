"""Code that is traced once, apart from its callers, and then copied to each of them, with changes or without."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tangential._autodiff.driver import Eraser
from tangential._autodiff.scope import lift_functions
from tangential._frontend.machine import patterns, scalars
from tangential._frontend.state.trace import Stopped, Trace
from tangential._frontend.syntax import calls, recursion
from tangential._frontend.values.numbers import is_number
from tangential._frontend.values.stand_ins import NOTHING, Array, Scalar
from tangential._ir.builder import Builder
from tangential._ir.nodes import FALSE, INT, LARGEST_EXTENT, POINTER, Function, Op, Operation, Program, Region, Value
from tangential._ir.rewriter import Rewriter


class Fragment:
    """A function of numbers and dense arrays. Every call has the dtypes and the shapes of the examples."""

    def __init__(self, trace: Trace, function: Any, examples: Sequence[Any]) -> None:
        trace.journal.commit()
        builder, start = trace.builder, trace.buffers.clock
        self.region = builder.open(Op.FRAGMENT)
        self.parameters = tuple(self._parameter(trace, example) for example in examples)

        def body() -> Any:
            with trace.at(trace.node, "fragment"):
                return calls.call(trace, function, self.parameters)

        arm = recursion.run_apart(
            trace, self.region, lambda: recursion.returning_errors(trace, trace.here.handlers, body)
        )
        merger = patterns.Merger(trace, trace.site("fragment"), builder.region, by_value=False)
        self.result = merger.cover(NOTHING, arm.ending.result)
        with builder.inside(self.region):
            self.region.outputs = patterns.Extractor(trace).extract(self.result, arm.ending.result).values
        self.writes = [key for key, time in trace.buffers.written.items() if time > start and not self._is_inner(key)]
        # A function that is really called must not capture values that each copy replaces.
        self.program = Program(Function("fragment", self.region))
        lift_functions(self.program)

    def _parameter(self, trace: Trace, example: Any) -> Any:
        add = self.region.add_parameter
        if is_number(example):
            like = scalars.lift(trace, example)
            return Scalar(add(like.value.type), like.dtype, like.weak)
        return Array(add(POINTER), add(INT).bounded(0, LARGEST_EXTENT), example.shape, None, example.dtype)

    def _is_inner(self, key: object) -> bool:
        return isinstance(key, Value) and self.region.contains(key)

    def call(self, trace: Trace, arguments: Sequence[Any], copier: Rewriter | None = None) -> Any:
        trace.journal.commit()
        builder, operands = trace.builder, []
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            if isinstance(parameter, Array):
                assert argument.steps is None, "a fragment takes dense arrays"
                operands += [argument.pointer, argument.offset]
                trace.buffers.note_escape(argument.pointer)
                if parameter.pointer in trace.buffers.written:
                    trace.buffers.note_write(argument.pointer)
            else:
                operands.append(scalars.cast(trace, argument, parameter.dtype).value)
        for key in self.writes:
            trace.buffers.note_write(key)
        copier, location = copier or Rewriter(builder), builder.location
        copier.bind(self.region.parameters, operands)
        results = copier.inline(self.region)
        builder.location = location
        if self.result is NOTHING:
            raise Stopped
        return recursion.returned(trace, self.result, results)


class ValuesOnly(Rewriter):
    """Copies a fragment without the linear parts of the derivatives that wrap it, which would be slow to compile."""

    def __init__(self, builder: Builder, region: Region) -> None:
        super().__init__(builder)
        self.levels: set[int] = set()
        while wrapper := next((each for each in region.operations if each.attributes.steers), None):
            self.levels.add(wrapper.attributes.level)
            region = wrapper.regions[0]
        self.eraser = Eraser(builder)
        self.eraser.mapping = self.mapping

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name is Op.RUN_LINEAR and self.value(operation.operands[0]) is FALSE:
            return ()
        if operation.attributes.level not in self.levels:
            return self.copy(operation)
        if operation.name is Op.DERIVATIVE:
            return [FALSE, *self.inline(operation.regions[0])]
        return self.eraser.rewrite(operation)
