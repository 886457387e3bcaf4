"""Emits the linear part in its own direction: alone, or interleaved with the primal, which then needs no tape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tangential._autodiff.draft import Role
from tangential._autodiff.replay import Linear, Replay
from tangential._autodiff.residuals import FORWARD_ROLES, trips_of
from tangential._ir.builder import Builder
from tangential._ir.nodes import TOKEN, TRUE, Attributes, Op, Operation, Region, Value


class Forward(Replay):
    suffix = "_differential"

    def __init__(self, linear: Linear, builder: Builder, interleaved: bool = False) -> None:
        super().__init__(linear, builder)
        self.interleaved = interleaved
        self.roles = frozenset(Role) if interleaved else FORWARD_ROLES

    def emit(self) -> list[Value]:
        self._block(self.draft.region)
        outputs = self.values(self.draft.region.outputs) if self.interleaved else []
        for old, new in self.waiting:
            with self.builder.inside(new.body) as body:
                self.enter_function(old, body)
                self.add_parameters(self._kept(old.body.parameters, old.body.parameters), body)
                self._block(old.body)
                pairs = zip(old.body.outputs, self.draft.output_roles[old], strict=True)
                body.outputs = self.values(output for output, role in pairs if role in self.roles)
        return outputs

    def _kept(self, values: Iterable[Value], partners: Iterable[Value]) -> list[Value]:
        return [v for v, partner in zip(values, partners, strict=True) if self.draft.role(partner) in self.roles]

    def _block(self, region: Region) -> None:
        self.frames[region] = self.builder.region
        for operation in region.operations:
            if operation.name != Op.RESET and (self.interleaved or operation in self.residuals.forward):
                self.builder.location = operation.location
                results = getattr(self, "_on_" + operation.name, self.copy)(operation)
                self.bind(self._kept(operation.results, operation.results), results)
                if self.linear.trace_nonfinite and self.draft.role(operation) is Role.TANGENT:
                    for result in results:
                        if result.type.is_float:
                            self.trace(result)

    def _on_scale(self, operation: Operation) -> Sequence[Value]:
        if self.draft.role(operation) is Role.PRIMAL:
            return self.copy(operation)
        return [self.product(*self.values(operation.operands))]

    def _on_matmul(self, operation: Operation) -> Sequence[Value]:
        if self.draft.role(operation) is Role.PRIMAL:
            return self.copy(operation)
        self.matmul(operation, self.values(operation.operands))
        return ()

    def _on_adjoint(self, operation: Operation) -> Sequence[Value]:
        """The step is given by its transpose, so it becomes a derivative whose linear part is transposed."""
        builder, copier = self.builder, self.copier(operation.regions[0])
        if self.draft.role(operation) is Role.PRIMAL:
            return copier.copy(operation)
        with builder.inside(builder.open(Op.DERIVATIVE)) as region:
            copier.inline(operation.regions[0])
        builder.location = operation.location
        ports = self.values(self.draft.adjoint_ports[operation])
        attributes = Attributes(level=self.linear.level, subject=self.linear.subject)
        token = builder.emit(Op.DERIVATIVE, ports, [TOKEN], attributes, [region]).result
        builder.emit(Op.RUN_LINEAR, [token], (), Attributes(transposed=True))
        return ()

    def _on_if(self, operation: Operation) -> Sequence[Value]:
        builder, condition = self.builder, self.value(operation.operands[0])
        regions = []
        for branch in operation.regions:
            with builder.inside(builder.open(Op.IF)) as region:
                self._block(branch)
                region.outputs = self.values(self._kept(branch.outputs, operation.results))
            regions.append(region)
        builder.location = operation.location
        return builder.close_if(condition, *regions)

    def _on_loop(self, operation: Operation) -> Sequence[Value]:
        builder, old, final = self.builder, operation.regions[0], operation.results[1:]
        limit = self.value(operation.operands[0] if self.interleaved else trips_of(operation))
        initial = self.values(self._kept(operation.operands[1:], final))
        with builder.inside(builder.open_loop(limit)) as body:
            self.mapping[old.parameters[0]] = body.parameters[0]
            self.add_parameters(self._kept(old.parameters[1:], final), body)
            self._block(old)
            again = self.value(old.outputs[0]) if self.interleaved else TRUE
            body.outputs = [again, *self.values(self._kept(old.outputs[1:], final))]
        builder.location = operation.location
        results = builder.close_loop(limit, initial, body, self.loop_attributes(operation))
        return results if self.interleaved else results[1:]

    def loop_attributes(self, loop: Operation) -> Attributes:
        return loop.attributes

    def _on_call(self, operation: Operation) -> Sequence[Value]:
        function = operation.attributes.function
        operands = self.stored_by(operation) + self.values(self._kept(operation.operands, function.body.parameters))
        kept = self._kept(operation.results, operation.results)
        attributes = operation.attributes._replace(function=self.callee(function, self.suffix))
        results = self.builder.emit(Op.CALL, operands, [result.type for result in kept], attributes).results
        return [new.bounded(old.low, old.high) for new, old in zip(results, kept, strict=True)]
