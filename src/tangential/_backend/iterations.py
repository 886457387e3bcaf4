"""The part of the function writer that deals with loops.

A run burns fuel in proportion to its work, and looks for signals when that runs out. The loops that LLVM should
vectorize stay free of this: they are paid for afterwards, or run in strips if nothing bounds their length.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from tangential._backend import loops
from tangential._backend.memory import MemoryWriter
from tangential._backend.module import TYPES, Module
from tangential._backend.plan import BRIEF
from tangential._ir.nodes import LARGEST_INT, POINTER, Operation, Region, Value, is_counted
from tangential._optimize.rewriting import has_recurrence, is_innermost, strides_in

STEP_FUEL = "16"  # for an iteration or a call, which may hold brief loops
_STRIP = 2**16
_FEWEST_VECTORS = 8
_CACHED_TAPE, _LONGEST_ROW = 2**20, 512  # elements

State = list[str]  # a loop's counter and its carried values
Stretch = Callable[[str, State], State]  # one or more iterations, up to an end


class LoopWriter(MemoryWriter, ABC):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._prepaid: set[Operation] = set()  # loops whose fuel the loop around them burns

    @abstractmethod
    def region(self, region: Region) -> None: ...

    def load_run(self, name: str, type: str = "i64") -> str:
        return self.emit(f"load {type}, ptr {self.field('%run', name)}{self.tags[name]}")

    def _burn(self, amount: str) -> str:
        fuel = self.emit(f"sub i64 {self.load_run('fuel')}, {amount}")
        self.do(f"store i64 {fuel}, ptr {self.field('%run', 'fuel')}{self.tags['fuel']}")
        return fuel

    def poll(self, amount: str) -> None:
        after = self.only_if(self.emit(f"icmp slt i64 {self._burn(amount)}, 0"), unlikely=True)
        self.call_support("poll")
        self.fall_into(after)

    def reductions(self, body: Region) -> list[Operation]:
        return [found for found in loops.find_reductions(self.plan, body) if found not in self.partial_sums]

    def merge(self, values: Sequence[Value], incoming: Sequence[tuple[Sequence[str], str]]) -> list[str]:
        return [self.emit(_phi(value, index, incoming)) for index, value in enumerate(values)]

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
        self.names.update(zip(operation.results, self.merge(operation.results, incoming), strict=True))
        self.finish_partial_sums(sums)

    def iterations(self, loop: Operation, state: State, end: str) -> State:
        """One or more, with their fuel."""
        body = loop.regions[0]
        inner_work = self.plan.effects[body].iterations
        is_brief = loop.operands[0].high * (1 + inner_work) <= BRIEF
        if is_brief:
            return self._stretch_of(loop)(end, state)
        if rows := loops.rows_of(self.plan, loop) if inner_work > BRIEF else []:
            self._prepaid.update(rows)
            return self._in_strips(body, self._stretch_of(loop), end, state, *self._measure(rows))
        if inner_work > BRIEF or not is_counted(loop):
            return self._turns(loop, [self.module.no_unrolling], end, state, polls=True)
        stretch, work = self._stretch_of(loop), 1 + inner_work
        if not loops.sweeps_memory(body, strides_in(body)):
            return self._in_strips(body, stretch, end, state, str(work), str(_STRIP // work))
        final = stretch(end, state)
        if loop not in self._prepaid:
            self._burn(self.emit(f"mul i64 {self.emit(f'sub i64 {end}, {state[0]}')}, {work}"))
        return final

    def _stretch_of(self, loop: Operation) -> Stretch:
        """Of a loop that does not poll, with what LLVM is told about it."""
        module, body = self.module, loop.regions[0]
        if not is_innermost(loop):
            is_long = self.plan.effects[body].iterations > BRIEF
            return partial(self._turns, loop, [module.no_unrolling if is_long else module.no_runtime_unrolling])
        hints, steps, group, lanes = [module.no_runtime_unrolling], strides_in(body), "", 0
        if module.target.has_masks:
            hints.append(module.no_interleaving)
            if loops.is_contiguous(body, steps):
                hints.append(module.masked_tail)
                lanes = loops.unmasked_lanes(self.plan, loop, steps)
        if loops.is_parallel(self.plan, loop, steps, self.partial_sums):
            node = module.metadata("", identity=self.fresh("group"))
            hints.append(module.metadata(f'!"llvm.loop.parallel_accesses", {node}'))
            group = f", !llvm.access.group {node}"
        may_vectorize = not has_recurrence(body)
        is_regular = bool(group) or (loop.attributes.independent and loops.is_contiguous(body, steps))

        def stretch(end: str, state: State) -> State:
            if may_vectorize and (taped := loops.tape_accesses(self.plan, loop, steps)):
                self._prefetch(body, taped, state[0], end)
            self.access_group, self.may_vectorize = group, may_vectorize
            self.is_parallel = may_vectorize and is_regular and loops.is_arithmetic(body)
            turns = partial(self._turns, loop, hints)
            final = self._in_two(body, turns, end, state, lanes) if lanes else turns(end, state)
            self.access_group, self.may_vectorize, self.is_parallel = "", False, False
            return final

        return stretch

    def _turns(self, loop: Operation, hints: list[str], end: str, state: State, polls: bool = False) -> State:
        body = loop.regions[0]

        def turn(current: State) -> tuple[str, State]:
            self.names.update(zip(body.parameters, current, strict=True))
            self.region(body)
            again, *carried = map(self.name, body.outputs)
            if polls:
                self.poll(STEP_FUEL)
            counter = self.emit(f"add nuw nsw i64 {current[0]}, 1")
            if end != str(LARGEST_INT):
                more = self.emit(f"icmp slt i64 {counter}, {end}")
                again = more if is_counted(loop) else self.emit(f"and i1 {again}, {more}")
            return again, [counter, *carried]

        return self._repeat(body.parameters, state, turn, hints)

    def _in_strips(self, body: Region, stretch: Stretch, end: str, state: State, work: str, longest: str) -> State:
        """`work` is the fuel for one turn."""

        def strip(current: State) -> tuple[str, State]:
            left = self.emit(f"sub nuw nsw i64 {end}, {current[0]}")
            length = self.emit(f"call i64 @llvm.umin.i64(i64 {left}, i64 {longest})")
            stop = self.emit(f"add nuw nsw i64 {current[0]}, {length}")
            _, *carried = stretch(stop, current)
            self.poll(self.emit(f"mul i64 {length}, {work}"))
            return self.emit(f"icmp slt i64 {stop}, {end}"), [stop, *carried]

        return self._repeat(body.parameters, state, strip, [self.module.no_unrolling])

    def _measure(self, rows: Sequence[Operation]) -> tuple[str, str]:
        """The fuel for a turn that runs these loops, and how many such turns make a strip."""
        work = STEP_FUEL
        for loop in rows:
            trips = self.emit(f"call i64 @llvm.smax.i64({self.typed(loop.operands[0])}, i64 0)")
            work = self.emit(f"add i64 {work}, {self.emit(f'call i64 @llvm.umin.i64(i64 {trips}, i64 {2**40})')}")
        digits = self.emit(f"sub i64 64, {self.emit(f'call i64 @llvm.ctlz.i64(i64 {work}, i1 true)')}")
        return work, self.emit(f"add i64 {self.emit(f'lshr i64 {_STRIP}, {digits}')}, 1")

    def _in_two(self, body: Region, stretch: Stretch, end: str, state: State, lanes: int) -> State:
        """A multiple of `lanes` iterations, from which LLVM leaves out the masks, and then the rest."""
        length = self.emit(f"sub nuw nsw i64 {end}, {state[0]}")
        whole = self.emit(f"and i64 {length}, {-lanes}")
        if len(state) > 1:
            # Each part ends by combining its lanes, which costs a short loop more than its masks.
            is_short = self.emit(f"icmp slt i64 {length}, {_FEWEST_VECTORS * lanes}")
            is_one_part = self.emit(f"and i1 {is_short}, {self.emit(f'icmp ne i64 {whole}, {length}')}")
            whole = self.emit(f"select i1 {is_one_part}, i64 0, i64 {whole}")
        for stop in (self.emit(f"add nuw nsw i64 {state[0]}, {whole}"), end):
            skipped, after = (state, self.block), self.only_if(self.emit(f"icmp slt i64 {state[0]}, {stop}"))
            incoming = [skipped, (stretch(stop, state), self.block)]
            self.fall_into(after)
            state = [stop, *self.merge(body.parameters, incoming)[1:]]
        return state

    def _prefetch(self, body: Region, accesses: Sequence[Operation], first: str, end: str) -> None:
        """Asks for later rows of the tapes. Between short rows, the processor loses track of them."""
        self.names[body.parameters[0]], steps = first, strides_in(body)
        for operation in body.operations:
            if operation.results and operation.result in steps:
                self.names[operation.result] = self.scalar(operation)
        length = self.emit(f"sub i64 {end}, {first}")
        is_far = self.emit(f"icmp sgt {self.typed(accesses[0].operands[1])}, {_CACHED_TAPE}")
        after = self.only_if(self.emit(f"and i1 {is_far}, {self.emit(f'icmp sle i64 {length}, {_LONGEST_ROW}')}"))

        def line(current: State) -> tuple[str, State]:
            for access in accesses:
                (pointer, index, *_), type = access.operands, TYPES[[*access.operands, *access.results][-1].type]
                ahead = self.emit(f"add {self.typed(index)}, {self.emit(f'add i64 {current[0]}, {_LONGEST_ROW}')}")
                place = self.emit(f"getelementptr {type}, ptr {self.data_of(pointer)}, i64 {ahead}")
                self.do(f"call void @llvm.prefetch.p0(ptr {place}, i32 0, i32 3, i32 1)")
            following = self.emit(f"add nuw nsw i64 {current[0]}, 8")
            return self.emit(f"icmp slt i64 {following}, {length}"), [following]

        self._repeat(body.parameters[:1], ["0"], line, [self.module.no_unrolling])
        self.fall_into(after)

    def _repeat(
        self,
        parameters: Sequence[Value],
        initial: State,
        step: Callable[[State], tuple[str, State]],
        hints: Sequence[str],
    ) -> State:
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


def _phi(value: Value, index: int, incoming: Sequence[tuple[Sequence[str], str]]) -> str:
    return f"phi {TYPES[value.type]} " + ", ".join(f"[{names[index]}, %{block}]" for names, block in incoming)
