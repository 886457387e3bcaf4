"""Puts the computation of each active value's tangent beside that value.

y = sin x                  y = sin x;  dy = scale dx, (cos x)
p = allocate n             p = allocate n;  dp = allocate n
store p, i, y              store p, i, y;  store dp, i, dy
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest

from tangential._autodiff.activity import Activity
from tangential._autodiff.buffers import NULL, new_cell
from tangential._autodiff.dependence import Node
from tangential._autodiff.draft import Draft, Role
from tangential._autodiff.lasting import Lasting
from tangential._autodiff.memory import is_new
from tangential._ir.aliases import AliasClass
from tangential._ir.builder import Builder
from tangential._ir.nodes import (
    BOOL,
    INT,
    NO_ATTRIBUTES,
    POINTER,
    TRUE,
    ZERO,
    Attributes,
    Failure,
    Function,
    Op,
    Operation,
    Region,
    Type,
    Value,
    constant,
)
from tangential._ir.operations import Kind
from tangential._ir.primitive import Slope
from tangential._ir.rewriter import Rewriter
from tangential._ir.scalars import LINEAR, PRIMITIVES, Term

_CELL_ELEMENTS = 8
_SHARED = Failure(ValueError, "an array that is differentiated and written to is also reachable by another path")


def _is_tiny(pointer: Value) -> bool:
    """Whether a new array takes no more memory than a cell would."""
    return pointer.operation is not None and pointer.operation.operands[0].high <= _CELL_ELEMENTS


_NEEDS_NO_SHADOW = Op.CAPACITY, Op.SAME, Op.ADDRESS, Op.FORBID


class Linearizer(Rewriter):
    """Fills `draft`. `outer` translates the values that the region captures, at the builder's position."""

    def __init__(self, activity: Activity, builder: Builder, outer: Mapping[Value, Value]) -> None:
        super().__init__(Builder(builder.open(Op.DERIVATIVE)))
        self.mapping.update(outer)
        self.activity, self.graph, self.memory = activity, activity.graph, activity.memory
        self.request = self.memory.request
        self.draft = draft = Draft(self.builder.region)
        self.tangents: dict[Value, Value] = {}
        self.handles: dict[Value, Value] = {}  # what is passed beside a pointer: its shadow, or a cell
        self.shadows: dict[Value, Value] = {}
        self.lasting = Lasting(self.memory, self)
        self.functions = {function: Function(function.name) for function in activity.scope.functions}
        self.cellular = self._find_cellular()
        self.foreign = {g for o in activity.callbacks for g in self.memory.reachable([*o.operands, *o.results])}
        self.builder.location = self.request.operation.location
        self._mirror_outside()
        draft.region.outputs = self.inline(self.request.region)
        for old, new in self.functions.items():
            self._function(old, new)
        if any(run.attributes.structural for run in self.request.runs):
            draft.varied = {new for old, new in self.mapping.items() if old in activity.varied and new.constant is None}
        del self.lasting  # a cycle, which would keep all the analyses until the collector is on again

    def _find_cellular(self) -> set[AliasClass]:
        """Arrays that are made again and again and passed on, whose shadows would otherwise all exist at once."""
        memory, scope = self.memory, self.activity.scope
        if self.request.forward or not self.request.transposed:
            return set()
        bodies = {function.body for function in scope.functions}
        return {
            group
            for group in self.activity.shadowed
            if not (memory.holds_pointers(group) or group in memory.grown or group in memory.linked)
            and any(is_new(p) and scope.repeats(p.region) and not _is_tiny(p) for p in group.members)
            and not all(is_new(p) or (p.operation is None and p.region in bodies) for p in group.members)
            and not any(memory.of(operation.operands[1]) is group for operation in memory.shadowings)
        }

    # Emitting by role.

    def _emit(
        self,
        role: Role,
        name: Kind,
        operands: Sequence[Value],
        types: Sequence[Type] = (),
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Operation:
        operation = self.builder.emit(name, operands, types, attributes)
        self.draft.roles[operation] = role
        for result in operation.results:
            self._mark(result)
        return operation

    def _mark(self, value: Value) -> Value:
        self.draft.roles[value] = Role.SHADOW if value.type is POINTER else Role.TANGENT
        return value

    def _linear(self, name: str, *operands: Value, type: Type | None = None) -> Value:
        result = self.builder.scalar(name, *operands, type=type)
        if result.constant is None and result not in self.draft.roles:
            assert result.operation is not None
            self.draft.roles[result] = self.draft.roles[result.operation] = Role.TANGENT
        return result

    def _tangent(self, old: Value) -> Value:
        return self.tangents.get(old) or constant(0, old.type)

    def _shadow(self, old: Value) -> Value:
        return self.value(old) if self.memory.of(old) in self.memory.ports else self.shadows.get(old, NULL)

    def _partner(self, old: Value) -> Value:
        return self.handles.get(old, NULL) if old.type is POINTER else self._tangent(old)

    def _has_partner(self, old: Value, node: Node | None = None) -> bool:
        return self.activity.has_shadow(old) or (old.type.is_float and (node or old) in self.activity.active)

    def _set_partner(self, old: Value, partner: Value) -> None:
        if old.type is not POINTER:
            self.tangents[old] = partner
            return
        self.handles[old] = self.shadows[old] = partner
        if self.memory.of(old) in self.cellular:
            self.shadows[old] = self._emit(Role.SHADOW, Op.OPEN_CELL, [partner], [POINTER], self._element(old)).result

    def _element(self, old: Value) -> Attributes:
        source = next(pointer for pointer in self.memory.of(old).members if is_new(pointer)).operation
        assert source is not None
        return Attributes(element=source.attributes.element)

    def _adopt(self, old: Value, shadow: Value) -> None:
        """Give the pointer a shadow that exists already."""
        self.handles[old] = self.shadows[old] = shadow
        if self.memory.of(old) in self.cellular:
            self.handles[old] = self._mark(new_cell(self.builder, ZERO))
            self._emit(Role.SHADOW, Op.STORE, [self.handles[old], ZERO, shadow], (), Attributes(field="shadow"))

    def _mirror(self, pointers: Sequence[Value]) -> None:
        if not pointers:
            return
        originals, types = self.values(pointers), [POINTER] * len(pointers)
        if self.request.forward and not self.request.interleaved:
            # The buffers may have grown, or been linked differently, by the time that the linear part runs.
            originals = self.builder.emit(Op.MIRROR, originals, types).results
        for old, shadow in zip(pointers, self._emit(Role.SHADOW, Op.MIRROR, originals, types).results, strict=True):
            self._adopt(old, shadow := self._reused(old, shadow))
            self._reset(shadow)

    def _reused(self, old: Value, shadow: Value) -> Value:
        """The shadow or cell that has just been made or loaded, unless a second run has to use that of the first."""
        return shadow

    def _reset(self, shadow: Value) -> None:
        if self.request.transposed and self.request.repeated:
            self._emit(Role.TANGENT, Op.RESET, [shadow])

    def _mirror_outside(self) -> None:
        memory = self.memory
        used = {pointer for region in self.activity.scope.regions() for pointer in region.outputs}
        used.difference_update(self.request.region.outputs)
        for operation in self.activity.scope.operations:
            if operation.name not in _NEEDS_NO_SHADOW and not memory.is_own(operation, Op.WITH_SHADOW):
                is_idle = operation.name is Op.LOAD and not self._has_partner(operation.result)
                used.update(() if is_idle else operation.operands)
                used.update(output for region in operation.regions for output in region.outputs)
        groups: dict[AliasClass | None, list[Value]] = {}
        for pointer in memory.outside:
            if self.activity.has_shadow(pointer) and pointer in used:
                group = memory.of(pointer)
                groups.setdefault(None if group in memory.linked else group, []).append(pointer)
        self.mirrored = [pointer for pointers in groups.values() for pointer in pointers]
        for pointers in groups.values():
            self._mirror(pointers)

    # Operations.

    def rewrite(self, operation: Operation) -> Sequence[Value]:
        if operation.name in PRIMITIVES:
            return self._scalar(operation)
        results = getattr(self, "_on_" + operation.name, self.copy)(operation)
        pairs, linear = zip(operation.results, results, strict=True), self.activity.linear
        return [constant(0, old.type) if old.type.is_float and old in linear else new for old, new in pairs]

    def _scalar(self, operation: Operation) -> Sequence[Value]:
        name, old = operation.name, operation.results[0]
        if name is Op.VARIES and operation.operands[0] in self.activity.influenced:
            return [TRUE]
        result = constant(0, old.type) if old in self.activity.linear else self._plain(self.copy(operation)[0])
        if old in self.activity.active and old.type.is_float:
            if name is Op.SURROGATE:
                self.tangents[old] = self._tangent(operation.operands[1])
            elif name in LINEAR:
                self.tangents[old] = self._same_on_tangents(operation)
            else:
                self.tangents[old] = self._chain_rule(operation, result)
        return [result]

    def _plain(self, value: Value) -> Value:
        """Without the slopes that only an outer derivative would use, if there is none: they would be stored."""
        is_last = self.request.level == 1 and not self.request.transposes_rule
        while is_last and value.operation and value.made_by(Op.WITH_SLOPES):
            value = value.operation.operands[0]
        return value

    def _same_on_tangents(self, operation: Operation) -> Value:
        name = operation.name
        operands = [self._tangent(old) if old.type.is_float else self.value(old) for old in operation.operands]
        if name is Op.SUBTRACT and operands[0].constant is not None:
            name, operands = Op.NEGATE, operands[1:]
        return self._linear(name, *operands, type=operation.result.type)

    def _chain_rule(self, operation: Operation, result: Value) -> Value:
        builder = self.builder
        counted = len(builder.region.operations)
        if operation.name is Op.DIVIDE and operation.operands[0] is not operation.operands[1]:
            return self._quotient_rule(operation, result)
        terms = [Term(builder, value) for value in (result, *self.values(operation.operands))]
        # A value that is an operand twice gets one product.
        factors: dict[Value, Value] = {}
        for old, partial in PRIMITIVES[operation.name].partials_by(operation.operands):
            tangent = self._tangent(old)
            if partial is not Slope.ZERO and tangent.constant is None and old in self.activity.inputs[operation.result]:
                assert not isinstance(partial, Slope), "an unknown slope has been refused by now"
                slope = partial(*terms)
                factor = self._plain(slope.value) if isinstance(slope, Term) else constant(slope, result.type)
                factors[tangent] = builder.add(factors[tangent], factor) if tangent in factors else factor
        fresh = builder.region.operations[counted:]
        self.draft.coefficients.update(coefficient.result for coefficient in fresh)
        total: Value = constant(0, result.type)
        for tangent, factor in factors.items():
            total = self._linear("add", total, self._linear("scale", tangent, factor))
        return total

    def _quotient_rule(self, operation: Operation, quotient: Value) -> Value:
        """(da - q db) / b, which needs one coefficient fewer than the sum of two products."""
        builder, inputs, zero = self.builder, self.activity.inputs[operation.result], constant(0, quotient.type)
        above, below = (self._tangent(old) if old in inputs else zero for old in operation.operands)
        if below.constant is None:
            above = self._linear("add", above, self._linear("negate", self._linear("scale", below, quotient)))
        if above.constant is not None:
            return zero
        counted = len(builder.region.operations)
        reciprocal = builder.scalar("divide", constant(1, quotient.type), self.value(operation.operands[1]))
        self.draft.coefficients.update(coefficient.result for coefficient in builder.region.operations[counted:])
        return self._linear("scale", above, reciprocal)

    def _on_with_tangent(self, operation: Operation) -> Sequence[Value]:
        if operation.result in self.activity.active:
            (source,) = self.activity.inputs[operation.result]
            assert isinstance(source, Value)
            self.tangents[operation.result] = self._tangent(source)
        own = self.memory.is_own(operation, Op.WITH_TANGENT)
        return self.values(operation.operands[:1]) if own else self.copy(operation)

    def _on_tangent_of(self, operation: Operation) -> Sequence[Value]:
        if not self.memory.is_own(operation, Op.TANGENT_OF):
            return self.copy(operation)
        self.tangents[operation.result] = self._tangent(operation.operands[0])
        return [constant(0, operation.result.type)]

    def _on_with_shadow(self, operation: Operation) -> Sequence[Value]:
        (pointer, port), result = operation.operands, operation.result
        if not self.memory.is_own(operation, Op.WITH_SHADOW):
            if self.activity.has_shadow(result):
                self.handles[result], self.shadows[result] = self._partner(pointer), self._shadow(pointer)
            return self.copy(operation)
        if self.activity.has_shadow(result):
            self._adopt(result, self._shadow(port))
            self._refuse_second_path(pointer)
        return [self.value(pointer)]

    def _refuse_second_path(self, pointer: Value) -> None:
        """Each path to an array has its own shadow, and a write would reach only one of them."""
        group = self.memory.of(pointer)
        if group in self.memory.written and pointer in self.memory.outside:
            for other in self.mirrored:
                if self.memory.of(other) is group:
                    same = self.builder.emit(Op.SAME, self.values([pointer, other]), [BOOL])
                    self.builder.check(self.builder.invert(same.result), _SHARED)
            self.mirrored.append(pointer)

    def _on_forbid(self, operation: Operation) -> Sequence[Value]:
        return () if self.memory.is_own(operation, Op.FORBID) else self.copy(operation)

    def _on_adjoint(self, operation: Operation) -> Sequence[Value]:
        is_own = self.memory.is_own(operation, Op.ADJOINT)
        if is_own and operation not in self.activity.active:
            return ()
        ports = self.graph.adjoint_ports[operation] if is_own else []
        shadows = [self._shadow(port) for port in ports]
        replaced = dict(zip(ports, shadows, strict=True)) | (self.lasting.captures(operation, ports) if is_own else {})
        originals = self.values(replaced)
        self.bind(list(replaced), list(replaced.values()))
        copier = Rewriter(self.builder)
        copier.mapping = self.mapping
        copier.copy(operation)
        self.bind(list(replaced), originals)
        if is_own:
            self.draft.roles[self.builder.region.operations[-1]] = Role.TANGENT
            self.draft.adjoint_ports[self.builder.region.operations[-1]] = shadows
        return ()

    # Memory.

    def _on_allocate(self, operation: Operation) -> Sequence[Value]:
        old, count = operation.result, self.value(operation.operands[0])
        group = self.memory.of(old)
        attributes = operation.attributes
        if operation.name is Op.PORT:
            attributes = Attributes(attributes.element, zeroed=True)
        unwritten = any(map(self.activity.is_linear_place, self.graph.places[group].values()))
        primal = self.builder.emit(
            Op.ALLOCATE, [count], [POINTER], attributes._replace(zeroed=True) if unwritten else attributes
        )
        self.mapping[old] = primal.result
        if group in self.cellular:
            cell = self._reused(old, self._mark(new_cell(self.builder, count)))
            self._emit(Role.TANGENT, Op.CLOSE_CELL, [cell])
            self._set_partner(old, cell)
        elif group in self.activity.shadowed:
            is_zeroed = attributes.zeroed or group in self.foreign or unwritten
            attributes = attributes._replace(zeroed=is_zeroed, only_grows=False)
            shadow = self._emit(Role.SHADOW, Op.ALLOCATE, [count], [POINTER], attributes).result
            self._set_partner(old, self._reused(old, shadow))
            self._reset(self.shadows[old])
        return [primal.result.bounded(old.low)]

    def _on_port(self, operation: Operation) -> Sequence[Value]:
        if self.memory.is_own(operation, Op.PORT):
            return self._on_allocate(operation)
        results = self.copy(operation)
        if self.activity.has_shadow(operation.result):
            self.bind(operation.results, results)
            self._mirror(operation.results)
        return results

    def _on_mirror(self, operation: Operation) -> Sequence[Value]:
        self.bind(operation.results, self.copy(operation))
        self._mirror([result for result in operation.results if self.activity.has_shadow(result)])
        return self.values(operation.results)

    def _on_reserve(self, operation: Operation) -> Sequence[Value]:
        pointer, count = operation.operands
        if self.activity.has_shadow(pointer):
            self._emit(Role.SHADOW, Op.RESERVE, [self._shadow(pointer), self.value(count)], (), operation.attributes)
        return self.copy(operation)

    def _on_load(self, operation: Operation) -> Sequence[Value]:
        (pointer, index), old = operation.operands, operation.result
        loads = []
        if not (old.type.is_float and old in self.activity.linear):
            loads.append(self.copy(operation)[0].operation)
        result = loads[0].result if loads and loads[0] else old
        if self._has_partner(old):
            role = Role.SHADOW if old.type is POINTER else Role.TANGENT
            load = self._emit(
                role, Op.LOAD, [self._shadow(pointer), self.value(index)], [old.type], operation.attributes
            )
            self.mapping[old] = result
            self._set_partner(old, self._reused(old, load.result) if role is Role.SHADOW else load.result)
            if role is Role.SHADOW:
                loads.append(load)
            else:
                self._note_residue(load, pointer)
        if self.memory.is_stable(operation, pointer):
            self.draft.reloadable.update(load for load in loads if load)
        return [result]

    def _note_residue(self, reader: Operation, pointer: Value) -> None:
        group = self.memory.of(pointer)
        if group in self.memory.linked and group in self.memory.written and group not in self.memory.ports:
            self.draft.leave_residue.add(reader)

    def _writes_tangent(self, operation: Operation) -> bool:
        places = self.graph.written_by(operation)
        return operation in self.activity.useful and not self.activity.active_places.isdisjoint(places)

    def _write_primal(self, operation: Operation) -> Sequence[Value]:
        places = self.graph.written_by(operation)
        is_port = self.memory.of(operation.operands[0]) in self.memory.ports
        if not is_port and not (places and all(map(self.activity.is_linear_place, places))):
            self.copy(operation)
        return ()

    def _on_store(self, operation: Operation) -> Sequence[Value]:
        pointer, index, value = operation.operands
        operands = [self._shadow(pointer), self.value(index), self._partner(value)]
        if value.type is POINTER:
            held = self.memory.pointee(self.memory.of(pointer), operation.attributes.field)
            if held in self.activity.shadowed and self.activity.has_shadow(pointer):
                self._link_shadow(operation, operands)
        elif self._writes_tangent(operation) and (operation.name is Op.STORE or operands[2].constant is None):
            write = self._emit(Role.TANGENT, operation.name, operands, (), operation.attributes)
            place = self.graph.written_by(operation)[0]
            if (
                self.memory.initializes(operation)
                or place.at(self.activity.scope.end[operation]) not in self.activity.varied
            ):
                self.draft.first_writes.add(write)
        return self._write_primal(operation)

    _on_accumulate = _on_store

    def _link_shadow(self, store: Operation, operands: Sequence[Value]) -> None:
        self._emit(Role.SHADOW, Op.STORE, operands, (), store.attributes)

    def _on_clear(self, operation: Operation) -> Sequence[Value]:
        if self._writes_tangent(operation):
            self._emit(Role.TANGENT, Op.CLEAR, [self._shadow(operation.operands[0])])
        return self._write_primal(operation)

    def _on_matmul(self, operation: Operation) -> Sequence[Value]:
        old = operation.operands
        for position, version in zip((4, 8), self.graph.inputs[operation], strict=True):
            is_wanted = operation in self.activity.useful and version in self.activity.varied
            if is_wanted and version in self.activity.inputs[operation]:
                operands, other = self.values(old), 12 - position
                operands[other : other + 4] = self.lasting.matrix(operation, other)
                operands[0], operands[position] = self._shadow(old[0]), self._shadow(old[position])
                product = self._emit(Role.TANGENT, Op.MATMUL, operands, (), operation.attributes)
                self.draft.linear_factor[product] = position
                self._note_residue(product, old[position])
        return self._write_primal(operation)

    def _call_python(self, operation: Operation) -> Sequence[Value]:
        old, attributes = operation.results, operation.attributes
        if operation in self.activity.tainted:
            # The call on zeros is only for the shapes of its results, if those are used.
            attributes = attributes._replace(pure=True, writes=False)
        call = self.builder.emit(
            Op.CALLBACK, self.values(operation.operands), [value.type for value in old], attributes
        )
        return [new.bounded(result.low, result.high) for new, result in zip(call.results, old, strict=True)]

    def _on_callback(self, operation: Operation) -> Sequence[Value]:
        activity, old, results = self.activity, operation.results, self._call_python(operation)
        types = [result.type for result in old]
        self.bind(old, results)
        if operation not in activity.active:
            self._mirror([result for result in old if activity.has_shadow(result)])
            return results
        operands = []
        for operand, element in zip_longest(operation.operands, operation.attributes.elements):
            if activity.linear.isdisjoint(self.graph.seen_by(operation, [operand])):
                operands.append(self.lasting.buffer(operation, operand, element) if element else self.value(operand))
            else:
                operands.append(self._shadow(operand) if operand.type is POINTER else self._handle_or_tangent(operand))
        for result, partner in zip(
            old, self._emit(Role.TANGENT, Op.CALLBACK, operands, types, operation.attributes).results, strict=True
        ):
            self._set_partner(result, partner)
        return results

    def _handle_or_tangent(self, old: Value) -> Value:
        return self.tangents.get(old, self.value(old)) if old.type is INT else self._tangent(old)

    # Control flow. Partners follow the primal values, in their order.

    def _receive(self, old: Sequence[Value], chosen: Sequence[int], partners: Sequence[Value]) -> None:
        for index, partner in zip(chosen, partners, strict=True):
            self._set_partner(old[index], self._mark(partner))

    def _add_parameters(self, old: Sequence[Value], chosen: Sequence[int], region: Region) -> None:
        self.add_parameters(old, region)
        self.mapping.update({p: constant(0, p.type) for p in old if p.type.is_float and p in self.activity.linear})
        self._receive(old, chosen, [region.add_parameter(old[index].type) for index in chosen])

    def _on_if(self, operation: Operation) -> Sequence[Value]:
        old, builder = operation.results, self.builder
        chosen = [index for index, result in enumerate(old) if self._has_partner(result)]
        regions = []
        for branch in operation.regions:
            with builder.inside(builder.open(Op.IF)) as region:
                region.outputs = self.inline(branch) + [self._partner(branch.outputs[index]) for index in chosen]
            regions.append(region)
        builder.location = operation.location
        results = builder.close_if(self.value(operation.operands[0]), *regions)
        self._receive(old, chosen, results[len(old) :])
        return results[: len(old)]

    def _carried_partners(self, loop: Operation) -> list[int]:
        pairs = zip(loop.regions[0].parameters[1:], loop.results[1:], strict=True)
        return [index for index, pair in enumerate(pairs) if any(map(self._has_partner, pair))]

    def _loop_body(self, loop: Operation, limit: Value, begin: Callable[[Value], None] | None = None) -> Region:
        old, builder, chosen = loop.regions[0], self.builder, self._carried_partners(loop)
        with builder.inside(builder.open_loop(limit)) as body:
            self.mapping[old.parameters[0]], self.draft.origins[body] = body.parameters[0], loop
            self._add_parameters(old.parameters[1:], chosen, body)
            if begin:
                begin(body.parameters[0])
            body.outputs = self.inline(old) + [self._partner(old.outputs[index + 1]) for index in chosen]
        builder.location = loop.location
        return body

    def _on_loop(self, operation: Operation) -> Sequence[Value]:
        limit, *initial = self.values(operation.operands)
        chosen = self._carried_partners(operation)
        initial += [self._partner(operation.operands[index + 1]) for index in chosen]
        results = self.builder.close_loop(limit, initial, self._loop_body(operation, limit), operation.attributes)
        self._receive(operation.results[1:], chosen, results[len(operation.results) :])
        return results[: len(operation.results)]

    def _signature(self, function: Function) -> tuple[list[int], list[int]]:
        body = function.body
        parameters = [index for index, parameter in enumerate(body.parameters) if self._has_partner(parameter)]
        results = self.activity.scope.callers[function][0].results
        return parameters, [index for index, old in enumerate(results) if self._has_partner(old, (function, index))]

    def _on_call(self, operation: Operation) -> Sequence[Value]:
        function, old = operation.attributes.function, operation.results
        parameters, outputs = self._signature(function)
        operands = self.values(operation.operands) + [self._partner(operation.operands[index]) for index in parameters]
        types = [result.type for result in old] + [old[index].type for index in outputs]
        attributes = operation.attributes._replace(function=self.functions[function])
        results = self.builder.emit(Op.CALL, operands, types, attributes).results
        self._receive(old, outputs, results[len(old) :])
        return [new.bounded(result.low, result.high) for new, result in zip(results, old, strict=False)]

    def _function(self, old: Function, new: Function) -> None:
        parameters, outputs = self._signature(old)
        with self.builder.inside(new.body) as body:
            self._add_parameters(old.body.parameters, parameters, body)
            body.outputs = self.inline(old.body) + [self._partner(old.body.outputs[index]) for index in outputs]
        partners = [Role.SHADOW if old.body.outputs[index].type is POINTER else Role.TANGENT for index in outputs]
        self.draft.output_roles[new] = [Role.PRIMAL] * len(old.body.outputs) + partners
