"""Removes whatever no output, failure or visible write depends on: operations, carried values, parameters, buffers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._ir.aliases import AliasClass
from tangential._ir.nodes import Function, Op, Operation, Program, Region, Value
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.effects import Effects

_ALWAYS_KEPT = frozenset({Op.CHECK, Op.NOTE, Op.SUSPEND, Op.DERIVATIVE, Op.RUN_LINEAR, Op.ADJOINT, Op.FORBID, Op.PORT})


class _Liveness:
    def __init__(self, program: Program) -> None:
        self.effects = Effects(program)
        self.live: set[Value | Operation | Region | AliasClass] = set()
        self.pending: list[Value | Operation | Region | AliasClass] = []
        self.region: dict[Operation, Region] = {}
        self.holders: dict[Region, list[Operation]] = defaultdict(list)  # of a function's body, its calls
        self.writers: dict[AliasClass, list[Operation]] = defaultdict(list)
        self.position: dict[Value, int] = {}
        self.dead = Region(Op.FUNCTION)
        for function in self.effects.functions:
            self._survey(function.body)
        for root in filter(None, (program.entry, program.resume)):
            self.pending += root.body.parameters + root.body.outputs
            for call in self.holders[root.body]:
                self.pending += call.results
        self.pending += self.effects.observable
        self._propagate()

    def _survey(self, region: Region) -> None:
        effects = self.effects
        self.position.update((value, position) for position, value in enumerate(region.parameters))
        for operation in region.operations:
            name = operation.name
            if name in PRIMITIVES:
                continue
            self.region[operation] = region
            for buffers in effects.aliases.written_by(operation):
                self.writers[buffers].append(operation)
            reads_port = effects.ports and not effects.ports.isdisjoint(effects.reads(operation))
            if name in _ALWAYS_KEPT or (name is Op.CALLBACK and not operation.attributes.pure) or reads_port:
                self.pending.append(operation)
            if name in (Op.IF, Op.LOOP, Op.CALL):
                self.position.update((value, position) for position, value in enumerate(operation.results))
                for inner in _regions(operation):
                    self.holders[inner].append(operation)
            elif operation.regions:
                self.holders[operation.regions[0]].append(operation)
            for inner in operation.regions:
                self._survey(inner)

    def _propagate(self) -> None:
        live, pending = self.live, self.pending
        while pending:
            item = pending.pop()
            if item in live:
                continue
            live.add(item)
            if isinstance(item, Value):
                operation = item.operation
                if operation is None:
                    self._need_parameter(item)
                elif operation.name in PRIMITIVES:
                    live.add(operation)
                    pending += operation.operands
                else:
                    self._need_result(item, operation)
            elif isinstance(item, Operation):
                self._need_operation(item)
            elif isinstance(item, Region):
                pending += self.holders[item]
            else:
                pending += self.writers[item]

    def _need_parameter(self, value: Value) -> None:
        region = value.region
        if region is None:
            return
        position = self.position[value]
        for holder in self.holders[region]:
            if holder.name is Op.CALL:
                self.pending.append(holder.operands[position])
            elif holder.name is Op.LOOP and position:
                self.pending += (holder.operands[position], region.outputs[position], holder.results[position])

    def _need_result(self, value: Value, operation: Operation) -> None:
        self.pending.append(operation)
        if operation.name is Op.LOOP:
            self.pending.append(operation.regions[0].parameters[self.position[value]])
        elif operation.name is Op.IF:
            self.pending += [region.outputs[self.position[value]] for region in operation.regions]
        elif operation.name is Op.CALL:
            body, position = operation.attributes.function.body, self.position[value]
            self.pending.append(body.outputs[position])
            self.pending += [call.results[position] for call in self.holders[body]]

    def _need_operation(self, operation: Operation) -> None:
        pending = self.pending
        pending.append(self.region[operation])
        if operation.name is Op.LOOP:
            body = operation.regions[0]
            pending += (operation.operands[0], operation.results[0], body.outputs[0])
        elif operation.name is Op.IF:
            pending.append(operation.operands[0])
        elif operation.name is not Op.CALL:
            pending += operation.operands
            pending += self.effects.reads(operation)
            for region in operation.regions:
                pending += region.outputs

    def sweep_function(self, function: Function) -> None:
        body = function.body
        if calls := self.holders[body]:
            for call in calls:
                call.operands = self._kept(call.operands, body.parameters)
            body.outputs = self._kept(body.outputs, calls[0].results)
            body.parameters = self._kept(body.parameters, body.parameters)
            for call in calls:
                call.results = self._kept(call.results, call.results)
        self._sweep(body)

    def _sweep(self, region: Region) -> None:
        live = self.live
        region.known = {}
        self.dead.operations += [operation for operation in region.operations if operation not in live]
        region.operations = [operation for operation in region.operations if operation in live]
        for operation in region.operations:
            if not operation.regions:
                continue
            if operation.name in (Op.IF, Op.LOOP):
                results = operation.results
                for inner in operation.regions:
                    inner.outputs = self._kept(inner.outputs, results)
                if operation.name is Op.LOOP:
                    operation.operands = self._kept(operation.operands, results)
                    operation.regions[0].parameters = self._kept(operation.regions[0].parameters, results)
                operation.results = self._kept(results, results)
            for inner in operation.regions:
                self._sweep(inner)

    def _kept(self, values: Sequence[Value], deciders: Sequence[Value]) -> list[Value]:
        return [value for value, decider in zip(values, deciders, strict=True) if decider in self.live]


def _regions(operation: Operation) -> Sequence[Region]:
    return (operation.attributes.function.body,) if operation.name is Op.CALL else operation.regions


def remove_dead_code(program: Program) -> bool:
    liveness = _Liveness(program)
    for function in liveness.effects.functions:
        liveness.sweep_function(function)
    program.discard(liveness.dead)
    return True
