"""Writes one function as LLVM IR: its control flow, and its calls to other functions and to Python.

A run burns fuel in proportion to its work, and looks for signals when that runs out. The loops that LLVM should
vectorize stay free of this: they are paid for afterwards, or run in strips if nothing bounds their length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tangential._backend import loops
from tangential._backend.memory import MemoryWriter
from tangential._backend.module import TYPES, Module
from tangential._backend.native.layout import MEMO_OPERANDS, MEMO_RESULTS, NESTS, RETURNS_POINTERS, RUNS_LONG
from tangential._backend.plan import BRIEF
from tangential._ir.nodes import LARGEST_INT, POINTER, ZERO, Function, Operation, Region, Value, is_counted
from tangential._ir.scalars import PRIMITIVES
from tangential._optimize.rewriting import has_recurrence, is_innermost, strides_in

_STRIP = 2**16
_STEP_FUEL = "16"  # for an iteration or a call, which may hold brief loops
_LARGEST_INLINED = 200  # lines


class FunctionWriter(MemoryWriter):
    attributes = "#0"

    def __init__(self, module: Module, function: Function) -> None:
        super().__init__(module)
        self.function = function
        self.depth = "0"
        self._prepaid: set[Operation] = set()  # loops whose fuel the loop around them burns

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

    def _load_run(self, name: str, type: str = "i64") -> str:
        return self.emit(f"load {type}, ptr {self.field('%run', name)}{self.tags[name]}")

    def _guard_recursion(self) -> None:
        self.depth = self.emit("add i64 %depth, 1")
        deep = self.emit(f"icmp sge i64 %depth, {self._load_run('deepest')}")
        low = self.emit(f"icmp ult ptr {self.emit('call ptr @llvm.stacksave.p0()')}, {self._load_run('floor', 'ptr')}")
        after = self.only_if(self.emit(f"or i1 {deep}, {low}"))
        self.call_support("too_deep")
        self.do("unreachable")
        self.begin(after)
        self.poll(_STEP_FUEL)

    def _burn(self, amount: str) -> str:
        fuel = self.emit(f"sub i64 {self._load_run('fuel')}, {amount}")
        self.do(f"store i64 {fuel}, ptr {self.field('%run', 'fuel')}{self.tags['fuel']}")
        return fuel

    def poll(self, amount: str) -> None:
        after = self.only_if(self.emit(f"icmp slt i64 {self._burn(amount)}, 0"), unlikely=True)
        self.call_support("poll")
        self.fall_into(after)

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

    def reductions(self, body: Region) -> list[Operation]:
        return [found for found in loops.find_reductions(self.plan, body) if found not in self.partial_sums]

    def site_number(self, operation: Operation) -> str:
        return str(self.module.sites[operation])

    def _merge(self, values: Sequence[Value], incoming: Sequence[tuple[Sequence[str], str]]) -> list[str]:
        return [self.emit(_phi(value, index, incoming)) for index, value in enumerate(values)]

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
        self.names.update(zip(operation.results, self._merge(operation.results, incoming), strict=True))

    def write_loop(self, operation: Operation) -> None:
        limit, body = operation.operands[0], operation.regions[0]
        for value in operation.operands[1:]:
            if value.type is POINTER:
                self.hand_over(value, operation)
        sums = self.start_partial_sums(self.reductions(body))
        state = ["0", *map(self.name, operation.operands[1:])]
        skipped, end = (state, self.block), self.only_if(self.emit(f"icmp sgt {self.typed(limit)}, 0"))
        was_repeating, self.repeats = self.repeats, True
        final = self.iterations(operation, state, self.name(limit))
        self.repeats = was_repeating
        incoming = [skipped, (final, self.block)]
        self.fall_into(end)
        self.names.update(zip(operation.results, self._merge(operation.results, incoming), strict=True))
        self.finish_partial_sums(sums)

    def iterations(self, operation: Operation, state: list[str], end: str) -> list[str]:
        """One or more iterations, up to `end`. A state is the counter and the carried values."""
        limit, body = operation.operands[0], operation.regions[0]
        inner_work, steps = self.plan.effects[body].iterations, strides_in(body)
        is_brief = limit.high * (1 + inner_work) <= BRIEF
        rows = loops.rows_of(self.plan, operation) if inner_work > BRIEF else []
        self._prepaid.update(rows)
        polls = not is_brief and not rows and (inner_work > BRIEF or not is_counted(operation))
        hints = [self.module.no_unrolling if polls or rows else self.module.no_runtime_unrolling]
        innermost = not polls and is_innermost(operation)
        lanes = 0
        if innermost and self.module.target.has_masks:
            hints.append(self.module.no_interleaving)
            if loops.is_contiguous(body, steps):
                hints.append(self.module.masked_tail)
                lanes = loops.unmasked_lanes(self.plan, operation, steps)
        may_vectorize = innermost and not has_recurrence(body)
        group = ""
        if not polls and loops.is_parallel(self.plan, operation, steps, self.partial_sums):
            node = self.module.metadata("", identity=self.fresh("group"))
            hints.append(self.module.metadata(f'!"llvm.loop.parallel_accesses", {node}'))
            group = f", !llvm.access.group {node}"

        def run(stop: str, start: list[str]) -> list[str]:
            def iteration(current: list[str]) -> tuple[str, list[str]]:
                self.names.update(zip(body.parameters, current, strict=True))
                self.access_group, self.may_vectorize = group, may_vectorize
                self.is_parallel = may_vectorize and operation.attributes.independent
                self.region(body)
                again, *carried = map(self.name, body.outputs)
                self.access_group, self.may_vectorize, self.is_parallel = "", False, False
                if polls:
                    self.poll(_STEP_FUEL)
                counter = self.emit(f"add nuw nsw i64 {current[0]}, 1")
                if stop != str(LARGEST_INT):
                    more = self.emit(f"icmp slt i64 {counter}, {stop}")
                    again = more if is_counted(operation) else self.emit(f"and i1 {again}, {more}")
                return again, [counter, *carried]

            return self._repeat(body.parameters, start, iteration, hints)

        def run_to(stop: str, start: list[str]) -> list[str]:
            return self._in_two(body.parameters, run, stop, start, lanes) if lanes else run(stop, start)

        def strip(current: list[str]) -> tuple[str, list[str]]:
            left = self.emit(f"sub nuw nsw i64 {end}, {current[0]}")
            length = self.emit(f"call i64 @llvm.umin.i64(i64 {left}, i64 {longest})")
            stop = self.emit(f"add nuw nsw i64 {current[0]}, {length}")
            _, *carried = run_to(stop, current)
            self.poll(self.emit(f"mul i64 {length}, {work}"))
            return self.emit(f"icmp slt i64 {stop}, {end}"), [stop, *carried]

        if is_brief or polls:
            return run_to(end, state)
        work, longest = self._measure(rows) if rows else (str(1 + inner_work), str(_STRIP // (1 + inner_work)))
        if rows or not loops.sweeps_memory(body, steps):
            return self._repeat(body.parameters, state, strip, [self.module.no_unrolling])
        final = run_to(end, state)
        if operation not in self._prepaid:
            self._burn(self.emit(f"mul i64 {self.emit(f'sub i64 {end}, {state[0]}')}, {work}"))
        return final

    def _measure(self, rows: Sequence[Operation]) -> tuple[str, str]:
        """The fuel for a turn that runs these loops, and how many such turns make a strip."""
        work = _STEP_FUEL
        for loop in rows:
            trips = self.emit(f"call i64 @llvm.smax.i64({self.typed(loop.operands[0])}, i64 0)")
            work = self.emit(f"add i64 {work}, {self.emit(f'call i64 @llvm.umin.i64(i64 {trips}, i64 {2**40})')}")
        digits = self.emit(f"sub i64 64, {self.emit(f'call i64 @llvm.ctlz.i64(i64 {work}, i1 true)')}")
        return work, self.emit(f"add i64 {self.emit(f'lshr i64 {_STRIP}, {digits}')}, 1")

    def _in_two(
        self,
        parameters: Sequence[Value],
        run: Callable[[str, list[str]], list[str]],
        stop: str,
        state: list[str],
        lanes: int,
    ) -> list[str]:
        """A multiple of `lanes` iterations, from which LLVM leaves out the masks, and then the rest."""
        whole = self.emit(f"and i64 {self.emit(f'sub nuw nsw i64 {stop}, {state[0]}')}, {-lanes}")
        for end in (self.emit(f"add nuw nsw i64 {state[0]}, {whole}"), stop):
            skipped, after = (state, self.block), self.only_if(self.emit(f"icmp slt i64 {state[0]}, {end}"))
            incoming = [skipped, (run(end, state), self.block)]
            self.fall_into(after)
            state = [end, *self._merge(parameters, incoming)[1:]]
        return state

    def _repeat(
        self,
        parameters: Sequence[Value],
        initial: list[str],
        step: Callable[[list[str]], tuple[str, list[str]]],
        hints: Sequence[str],
    ) -> list[str]:
        before, top, end = self.block, self.fresh("loop"), self.fresh("end")
        self.fall_into(top)
        position, current = len(self.lines), [self.emit("") for _ in parameters]
        again, following = step(current)
        incoming = [(initial, before), (following, self.block)]
        for index, parameter in enumerate(parameters):
            self.lines[position + index] += _phi(parameter, index, incoming)
        metadata = self.module.metadata(", ".join(["SELF", *hints]), identity=top)
        self.do(f"br i1 {again}, label %{top}, label %{end}, !llvm.loop {metadata}")
        self.begin(end)
        return following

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


def _phi(value: Value, index: int, incoming: Sequence[tuple[Sequence[str], str]]) -> str:
    return f"phi {TYPES[value.type]} " + ", ".join(f"[{names[index]}, %{block}]" for names, block in incoming)
