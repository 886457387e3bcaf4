"""Writes one function as LLVM IR: its regions and branches, and its calls to other functions and to Python."""

from __future__ import annotations

from collections.abc import Sequence

from tangential._backend.iterations import STEP_FUEL, LoopWriter
from tangential._backend.module import TYPES, Module
from tangential._backend.native.layout import MEMO_OPERANDS, MEMO_RESULTS, NESTS, RETURNS_POINTERS, RUNS_LONG
from tangential._backend.plan import BRIEF
from tangential._ir.nodes import POINTER, ZERO, Function, Operation, Region, Value
from tangential._ir.scalars import PRIMITIVES

_LARGEST_INLINED = 200  # lines


class FunctionWriter(LoopWriter):
    attributes = "#0"

    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(module)
        self.function = function
        self.depth = "0"

    def export(self, symbol: str) -> None:
        """Define the function for `native/calls.py`, which passes its parameters and outputs in slots."""
        body, module = self.function.body, self.module
        self.read_slots("%values", body.parameters)
        self.region(body)
        self.write_slots("%values", body.outputs)
        self.leave()
        self.do("ret void")
        heading = f"void @{symbol}.body(ptr %run, ptr %values) {self.attributes}"
        module.definitions.append(f"define internal {heading} {self.code()}")
        effects = self.plan.effects[body]
        traits = RUNS_LONG * (effects.iterations > BRIEF) | NESTS * (effects.calls or effects.calls_back)
        traits |= RETURNS_POINTERS * any(output.type is POINTER for output in body.outputs)
        inputs, outputs = len(body.parameters), len(body.outputs)
        module.definitions.append(
            f"@{symbol} = constant {{ptr, ptr, i64, ptr, i64, i64, i64}} {{ptr @{symbol}.body, "
            f"ptr {module.signature(body.parameters)}, i64 {inputs}, ptr {module.signature(body.outputs)}, "
            f"i64 {outputs}, i64 {max(inputs, outputs)}, i64 {traits}}}"
        )

    def define(self) -> None:
        """Define the function for `call`. It borrows its parameters, and its caller owns its outputs."""
        body, self.repeats = self.function.body, True
        self.names.update({parameter: self.fresh("%parameter") for parameter in body.parameters})
        parameters = ", ".join(["ptr %run", "i64 %depth", *map(self.typed, body.parameters)])
        if self.plan.effects[body].calls:
            self._guard_recursion()
        self.region(body)
        type, result = _structure(body.outputs), "poison"
        for index, output in enumerate(body.outputs):
            result = self.emit(f"insertvalue {type} {result}, {self.typed(output)}, {index}")
        self.leave()
        self.do(f"ret {type} {result}")
        inlining = " noinline" if len(self.lines) > _LARGEST_INLINED else ""
        heading = f"fastcc {type} {self.module.names[self.function]}({parameters}){inlining} {self.attributes}"
        self.module.definitions.append(f"define internal {heading} {self.code()}")

    def leave(self) -> None:
        """Write what comes last, once the outputs have been read."""

    def code(self) -> str:
        slots = f"  %slots = alloca [{self.slot_count} x i64]"
        return "\n".join(["{", "start:", slots, *self.prologue, *self.lines, "}"])

    def _guard_recursion(self) -> None:
        self.depth = self.emit("add i64 %depth, 1")
        deep = self.emit(f"icmp sge i64 %depth, {self.load_run('deepest')}")
        low = self.emit(f"icmp ult ptr {self.emit('call ptr @llvm.stacksave.p0()')}, {self.load_run('floor', 'ptr')}")
        after = self.only_if(self.emit(f"or i1 {deep}, {low}"))
        self.call_support("too_deep")
        self.do("unreachable")
        self.begin(after)
        self.poll(STEP_FUEL)

    def region(self, region: Region) -> None:
        """Leaves each pointer among the outputs with a count of its own."""
        self.note_definitions(region.parameters)
        self.operations(region)
        self.hand_over_outputs(region.outputs, self.plan.dying.get(region, ()))

    def operations(self, region: Region) -> None:
        for operation in region.operations:
            self.operation(operation)

    def operation(self, operation: Operation) -> None:
        if operation.name in PRIMITIVES:
            self.names[operation.result] = self.scalar(operation)
            return
        write = getattr(self, f"write_{operation.name}", None)
        if write is None:
            raise NotImplementedError(f"`{operation.name}` has to be lowered before the backend")
        write(operation)
        self.note_definitions(operation.results)
        self.release(self.plan.dying.get(operation, ()))

    def site_number(self, operation: Operation) -> str:
        return str(self.module.sites[operation])

    def write_if(self, operation: Operation) -> None:
        then, otherwise, join = self.fresh("then"), self.fresh("otherwise"), self.fresh("join")
        self.do(f"br {self.typed(operation.operands[0])}, label %{then}, label %{otherwise}")
        incoming = []
        for block, region in zip((then, otherwise), operation.regions, strict=True):
            self.begin(block)
            self.region(region)
            incoming.append(([self.name(output) for output in region.outputs], self.block))
            self.jump(join)
        self.begin(join)
        self.names.update(zip(operation.results, self.merge(operation.results, incoming), strict=True))

    def write_call(self, operation: Operation) -> None:
        type, callee = _structure(operation.results), self.module.names[operation.attributes.function]
        arguments = ", ".join(["ptr %run", f"i64 {self.depth}", *map(self.typed, operation.operands)])
        returned = self.emit(f"call fastcc {type} {callee}({arguments})")
        for index, result in enumerate(operation.results):
            self.names[result] = self.emit(f"extractvalue {type} {returned}, {index}")

    def _site(self, operation: Operation, operands: Sequence[Value]) -> tuple[str, str, str]:
        self.write_slots("%slots", operands)
        return f"i64 {self.site_number(operation)}", "ptr %slots", f"ptr {self.module.signature(operands)}"

    def write_check(self, operation: Operation) -> None:
        passed, failed = self.fresh("passed"), self.fresh("failed")
        self.do(f"br {self.typed(operation.operands[0])}, label %{passed}, label %{failed}")
        self.begin(failed)
        self.call_support("fail", *self._site(operation, operation.operands[1:]))
        self.do("unreachable")
        self.begin(passed)

    def write_callback(self, operation: Operation) -> None:
        if operation.attributes.kernel:
            self.write_kernel(operation)
            return
        site, signature = self._site(operation, operation.operands), self.module.signature
        if end := operation.attributes.draws:
            results, arguments = signature([*operation.results, ZERO]), signature(operation.operands[2:end])
            self.call_support("draw_draws", *site, f"ptr {results}", f"ptr {arguments}")
        elif self.repeats and _can_be_recalled(operation):
            counts = (f"i64 {len(values)}" for values in (operation.operands, operation.results))
            self.call_support("recall_memo", *site, f"ptr {signature(operation.results)}", *counts)
        else:
            self.call_support("call_back", *site, f"ptr {signature(operation.results)}")
        self.read_slots("%slots", operation.results)
        for result in operation.results:
            if result.type is POINTER:
                self.retain(result)


def _can_be_recalled(callback: Operation) -> bool:
    fits = len(callback.operands) <= MEMO_OPERANDS and len(callback.results) <= MEMO_RESULTS
    are_words = all(value.type is not POINTER for value in (*callback.operands, *callback.results))
    return callback.attributes.recurs and fits and are_words


def _structure(values: Sequence[Value]) -> str:
    return "{" + ", ".join(TYPES[value.type] for value in values) + "}"
