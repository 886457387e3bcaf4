"""Emits the transpose of the linear part. With `~` for a cotangent:

    y = scale x, c             ~x += scale ~y, c
    y = load p, i              accumulate p, i, ~y
    accumulate p, i, x         ~x += load p, i
    store p, i, x              ~x += load p, i;  store p, i, 0
    T += L @ C                 ~L += ~T @ C.T

A cotangent that is absent is zero, and nothing is emitted for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tangential._autodiff.buffers import NULL, is_null, take_over
from tangential._autodiff.draft import Role
from tangential._autodiff.replay import Linear, Replay
from tangential._autodiff.residuals import trips_of
from tangential._autodiff.scope import captured_by
from tangential._autodiff.updates import find_updates
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    NO_ATTRIBUTES,
    ONE,
    TRUE,
    ZERO,
    Attributes,
    Function,
    Op,
    Operation,
    Region,
    Value,
    constant,
)
from tangential._ir.scalars import PRIMITIVES

Cotangents = dict[Value, Value]

# Each of these writes to memory that the iterations of a transposed loop may share.
_SHARED_WRITES = frozenset({Op.MATMUL, Op.CALL, Op.ADJOINT, Op.OPEN_CELL})


class Transposed(Replay):
    suffix = "_pullback"

    def __init__(self, linear: Linear, builder: Builder) -> None:
        super().__init__(linear, builder)
        self.cotangents: Cotangents = {}  # what the region that is being emitted has contributed
        self.updates = find_updates(self.draft, self.residuals.scope.regions())
        self.users: dict[Value, list[Operation | None]] = defaultdict(list)
        for region in self.residuals.scope.regions():
            for output in region.outputs:
                self.users[output].append(None)
            for operation in region.operations:
                for operand in operation.operands:
                    self.users[operand].append(operation)

    def emit(self) -> None:
        self._block(self.draft.region, ())
        for old, new in self.waiting:
            self._function(old, new)

    def _is_tangent(self, value: Value) -> bool:
        return self.draft.role(value) is Role.TANGENT

    def _add(self, value: Value, cotangent: Value | None) -> None:
        if cotangent is not None and cotangent.constant != 0 and self._is_tangent(value):
            known = self.cotangents.get(value)
            self.cotangents[value] = self.trace(cotangent if known is None else self.builder.add(known, cotangent))

    def _block(self, region: Region, seeds: Sequence[tuple[Value, Value | None]]) -> Cotangents:
        """Returns the cotangents of the region's parameters, and of the values that it captures."""
        outer, self.cotangents = self.cotangents, {}
        self.frames[region] = self.builder.region
        for output, cotangent in seeds:
            self._add(output, cotangent)
        for operation in reversed(region.operations):
            if operation not in self.residuals.transposed:
                continue
            self.builder.location = operation.location
            if operation.name not in PRIMITIVES:
                getattr(self, "_on_" + operation.name)(operation)
            elif cotangent := self.cotangents.pop(operation.result, None):
                self._scalar(operation, cotangent)
        inner, self.cotangents = self.cotangents, outer
        return inner

    def _scalar(self, operation: Operation, cotangent: Value) -> None:
        builder, name, operands = self.builder, operation.name, operation.operands
        if name in (Op.SCALE, Op.MULTIPLY):
            tangent, factor = operands if self._is_tangent(operands[0]) else operands[::-1]
            self._add(tangent, self.product(cotangent, self.value(factor)))
        elif name is Op.SELECT:
            condition, zero = self.value(operands[0]), constant(0, cotangent.type)
            for operand, choices in zip(operands[1:], ((cotangent, zero), (zero, cotangent)), strict=True):
                if self._is_tangent(operand):
                    self._add(operand, builder.select(condition, *choices))
        elif name is Op.CONVERT:
            self._add(operands[0], builder.convert(cotangent, operands[0].type))
        else:
            for operand in operands[:-1]:
                self._add(operand, cotangent)
            self._add(operands[-1], cotangent if name in (Op.ADD, Op.SUM) else builder.scalar("negate", cotangent))

    # Memory.

    def _on_load(self, operation: Operation) -> None:
        if cotangent := self.cotangents.pop(operation.result, None):
            self.builder.emit(Op.ACCUMULATE, [*self.values(operation.operands), cotangent], (), operation.attributes)

    def _on_accumulate(self, operation: Operation) -> None:
        *place, value = operation.operands
        if self._is_tangent(value):
            self._add(value, self.builder.emit(Op.LOAD, self.values(place), [value.type], operation.attributes).result)

    def _on_store(self, operation: Operation) -> None:
        *place, value = operation.operands
        if update := self.updates.get(operation):
            cotangent = self.builder.emit(Op.LOAD, self.values(place), [value.type], operation.attributes).result
            self._add(update.term, self.builder.scalar("negate", cotangent) if update.subtracts else cotangent)
            return
        self._on_accumulate(operation)
        if operation not in self.draft.first_writes:
            self.builder.emit(Op.STORE, [*self.values(place), constant(0, value.type)], (), operation.attributes)

    def _on_clear(self, operation: Operation) -> None:
        self.copy(operation)

    def _on_reset(self, operation: Operation) -> None:
        shadow = self.value(operation.operands[0])
        self.builder.branch(is_null(self.builder, shadow), tuple, lambda: self.builder.emit(Op.CLEAR, [shadow]).results)

    def _on_close_cell(self, operation: Operation) -> None:
        self.builder.store(self.value(operation.operands[0]), ZERO, NULL, "shadow")

    def _on_take_over(self, operation: Operation) -> None:
        heir, source = self.values(operation.operands)
        take_over(self.builder, heir, source, operation.attributes.element, operation.attributes.cells)

    def _on_matmul(self, operation: Operation) -> None:
        operands = self.values(operation.operands)
        target, left, right, (rows, columns, depth) = operands[:4], operands[4:8], operands[8:12], operands[12:]
        if self.draft.linear_factor[operation] == 4:
            self.matmul(operation, [*left, *target, *right[:2], right[3], right[2], rows, depth, columns])
        else:
            self.matmul(operation, [*right, *left[:2], left[3], left[2], *target, depth, columns, rows])

    def _on_adjoint(self, operation: Operation) -> None:
        self.copier(operation.regions[0]).inline(operation.regions[0])
        self.trace_ports(operation)

    # Control flow.

    def _on_if(self, operation: Operation) -> None:
        builder, condition = self.builder, self.value(operation.operands[0])
        incoming = [self.cotangents.pop(result, None) for result in operation.results]
        regions, contributions = [], []
        for branch in operation.regions:
            with builder.inside(builder.open(Op.IF)) as region:
                contributions.append(self._block(branch, list(zip(branch.outputs, incoming, strict=True))))
            regions.append(region)
        captured = list(contributions[0] | contributions[1])
        for region, contribution in zip(regions, contributions, strict=True):
            region.outputs = [contribution.get(value) or constant(0, value.type) for value in captured]
        builder.location = operation.location
        for value, cotangent in zip(captured, builder.close_if(condition, *regions), strict=True):
            self._add(value, cotangent)

    def _is_total(self, body: Region, position: int) -> bool:
        """Whether a carried tangent is only ever added to, so that its cotangent is the same in every iteration."""
        value = body.parameters[position]
        while len(self.users[value]) == 1:
            user = self.users[value][0]
            if user is None:
                return value is body.outputs[position]
            if user.name is Op.LOOP and user.result.region is body:
                inner = user.operands.index(value)
                if not self._is_total(user.regions[0], inner):
                    break
                value = user.results[inner]
                continue
            adds = user.name in (Op.ADD, Op.SUM) or (user.name is Op.SUBTRACT and user.operands[0] is value)
            if not adds or user.result.region is not body:
                break
            value = user.result
        return False

    def _on_loop(self, operation: Operation) -> None:
        builder, old = self.builder, operation.regions[0]
        positions = [position for position, result in enumerate(operation.results) if self._is_tangent(result)]
        incoming = {p: self.cotangents.pop(operation.results[p], None) for p in positions}
        carried = [position for position in positions if not self._is_total(old, position)]
        independent = operation.attributes.independent
        trips = self.value(trips_of(operation))
        initial = [incoming[p] or constant(0, operation.results[p].type) for p in carried]
        with builder.inside(builder.open_loop(trips)) as body:
            counter = body.parameters[0]
            if carried or not independent:
                counter = builder.subtract(builder.subtract(trips, ONE), counter)
            self.mapping[old.parameters[0]] = counter
            if old in self.draft.reruns:
                inputs = [old.parameters[0], *self.residuals.inputs_of_rerun(old)]
                self.mapping.update(self.linear.primal.rerun(old, builder, {v: self.value(v) for v in inputs}))
            seeds = incoming | {p: body.add_parameter(operation.results[p].type) for p in carried}
            # Sums go on from one segment to the next, in the order that they would have in one loop.
            running = filter(self._is_tangent, captured_by(old)) if old in self.draft.reruns else ()
            totals = {value: body.add_parameter(value.type) for value in running}
            found = self._block(old, [*totals.items(), *((old.outputs[p], seeds[p]) for p in positions)])
            found = {value: found.pop(value, total) for value, total in totals.items()} | found
            outgoing = {p: found.pop(old.parameters[p], None) for p in positions}
            body.outputs = [TRUE, *(outgoing[p] or constant(0, operation.results[p].type) for p in carried)]
            for value, contribution in found.items():
                initial.append(self.cotangents.pop(value, constant(0, value.type)))
                total = (
                    contribution
                    if value in totals
                    else builder.scalar("sum", body.add_parameter(value.type), contribution)
                )
                body.outputs.append(total)
        builder.location = operation.location
        independent = independent and not any(inner.name in _SHARED_WRITES for inner in old.walk())
        final = builder.close_loop(
            trips, initial, body, Attributes(independent=True) if independent else NO_ATTRIBUTES
        )[1:]
        self.cotangents.update(zip(found, final[len(carried) :], strict=True))
        for position, cotangent in (incoming | dict(zip(carried, final, strict=False))).items():
            self._add(operation.operands[position], cotangent)

    def _on_call(self, operation: Operation) -> None:
        function = operation.attributes.function
        pairs = list(zip(operation.operands, function.body.parameters, strict=True))
        operands = self.stored_by(operation)
        operands += self.values(operand for operand, parameter in pairs if parameter in self.residuals.late)
        for result in filter(self._is_tangent, operation.results):
            operands.append(self.cotangents.pop(result, constant(0, result.type)))
        tangents = [operand for operand, parameter in pairs if self._is_tangent(parameter)]
        attributes = operation.attributes._replace(function=self.callee(function, self.suffix))
        results = self.builder.emit(Op.CALL, operands, [value.type for value in tangents], attributes).results
        for value, cotangent in zip(tangents, results, strict=True):
            self._add(value, cotangent)

    def _function(self, old: Function, new: Function) -> None:
        with self.builder.inside(new.body) as body:
            self.enter_function(old, body)
            self.add_parameters([p for p in old.body.parameters if p in self.residuals.late], body)
            pairs = zip(old.body.outputs, self.draft.output_roles[old], strict=True)
            seeds = [(output, body.add_parameter(output.type)) for output, role in pairs if role is Role.TANGENT]
            found = self._block(old.body, seeds)
            body.outputs = [found.get(p) or constant(0, p.type) for p in old.body.parameters if self._is_tangent(p)]


class Sweep(Transposed):
    """Zeroes what an earlier run left in the mirror of a graph of records, by visiting the places that it added to."""

    suffix = "_sweep"

    def _add(self, value: Value, cotangent: Value | None) -> None:
        pass

    def _on_load(self, operation: Operation) -> None:
        if operation in self.draft.leave_residue:
            operands = [*self.values(operation.operands), constant(0, operation.result.type)]
            self.builder.emit(Op.STORE, operands, (), operation.attributes)

    def _on_matmul(self, operation: Operation) -> None:
        if operation in self.draft.leave_residue:
            self.builder.emit(Op.CLEAR, [self.value(operation.operands[self.draft.linear_factor[operation]])])

    def _on_store(self, operation: Operation) -> None:
        pass

    _on_accumulate = _on_clear = _on_reset = _on_take_over = _on_adjoint = _on_store
