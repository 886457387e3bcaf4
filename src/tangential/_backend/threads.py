"""Writes a loop that threads may share as a function of a range of its iterations, for `native/teams.py` to call."""

from __future__ import annotations

from tangential._autodiff.scope import captured_by
from tangential._backend.functions import FunctionWriter
from tangential._backend.module import TYPES, Tags, literal
from tangential._backend.native.teams import FEWEST_CHUNKS
from tangential._backend.sharing import Sharing, find_sharing, own_cost
from tangential._backend.symbols import OPTIMIZED
from tangential._ir.nodes import FLOAT64, INT, POINTER, Op, Operation, Region, Value, constant

LEAST_SHARED_WORK = 2**22  # in additions: several times what it takes to start a thread
_LARGEST_SHARED_PRODUCT, _CALL_OF_BLAS = 2**16, 500
_GUESSED_TRIPS = 16  # of an inner loop whose length is not known beforehand


class SharingWriter(FunctionWriter):
    def write_loop(self, operation: Operation) -> None:
        sharing = find_sharing(self.plan, operation, self.repeats)
        if sharing is None:
            super().write_loop(operation)
            return
        (limit, *initial), body = operation.operands, operation.regions[0]
        inputs = [value for value in captured_by(body) if value not in sharing.private]
        # The layout that `share` expects: the sums, the private arrays' addresses, their shapes, and the inputs.
        self.write_slots("%slots", initial)
        words = [f"ptr {self.data_of(pointer)}" for pointer in sharing.private]
        for pointer, element in sharing.private.items():
            words += [f"i64 {self.size_of(pointer)}", f"i64 {element.size}"]
        words += [f"ptr {self.data_of(value)}" if value.type is POINTER else self.typed(value) for value in inputs]
        for index, word in enumerate(words, len(initial)):
            self.do(f"store {word}, ptr {self.slot('%slots', index)}")
        work = self.emit(f"fmul double {self._work(operation, body)}, {_number(FEWEST_CHUNKS / LEAST_SHARED_WORK)}")
        for condition in sharing.failures:
            work = self.emit(f"select {self.typed(condition)}, double 0.0, double {work}")
        counts = [f"i64 {len(initial)}", f"i64 {len(sharing.private)}"]
        chunk = self.emit(f"load volatile ptr, ptr {_Chunk(self, operation, sharing).define_for(inputs)}")
        chunks = f"i64 {self.convert(work, FLOAT64, INT)}"
        self.call_support(f"share{OPTIMIZED}", f"ptr {chunk}", self.typed(limit), chunks, "ptr %slots", *counts)
        self.names[operation.result] = self.emit(f"call i64 @llvm.smax.i64({self.typed(limit)}, i64 0)")
        self.read_slots("%slots", operation.results[1:])

    def _work(self, operation: Operation, outermost: Region) -> str:
        """An estimate, in additions, of an operation with regions."""
        if operation.name is Op.MATMUL:
            return self._work_of_product(operation, outermost)
        total = _number(sum(map(own_cost, operation.regions)))
        for region in operation.regions:
            for inner in region.operations:
                if inner.regions or inner.name is Op.MATMUL:
                    total = self.emit(f"fadd double {total}, {self._work(inner, outermost)}")
        if operation.name is not Op.LOOP:
            return total
        limit = operation.operands[0]
        if outermost.contains(limit) or operation.regions[0].outputs[0].constant is None:
            limit = constant(min(limit.high, _GUESSED_TRIPS), INT)
        trips = self.emit(f"call i64 @llvm.smax.i64({self.typed(limit)}, i64 0)")
        return self.emit(f"fmul double {total}, {self.convert(trips, INT, FLOAT64)}")

    def _work_of_product(self, product: Operation, outermost: Region) -> str:
        """A large one counts against sharing, since BLAS has threads of its own."""
        size = _number(1)
        for extent in product.operands[12:]:
            known = constant(min(extent.high, _GUESSED_TRIPS), INT) if outermost.contains(extent) else extent
            size = self.emit(f"fmul double {size}, {self.convert(self.name(known), INT, FLOAT64)}")
        is_small = self.emit(f"fcmp ole double {size}, {_number(_LARGEST_SHARED_PRODUCT)}")
        work = self.emit(f"fadd double {size}, {_number(_CALL_OF_BLAS)}")
        return self.emit(f"select i1 {is_small}, double {work}, double {_number(-1e12)}")


def _number(number: float) -> str:
    return literal(constant(number, FLOAT64))


class _Chunk(FunctionWriter):
    """Runs from `%first` up to `%stop`. Its sums and the addresses of its private arrays are in `%own`."""

    def __init__(self, caller: FunctionWriter, loop: Operation, sharing: Sharing) -> None:
        super().__init__(caller.module, caller.function)
        self.loop, self.sharing = loop, sharing
        self.tags = Tags(self.module, "part")

    def define_for(self, inputs: list[Value]) -> str:
        module, body = self.module, self.loop.regions[0]
        sums = body.parameters[1:]
        self.read_slots("%own", sums)
        for slots, start, values in (("%own", len(sums), list(self.sharing.private)), ("%inputs", 0, inputs)):
            for index, value in enumerate(values, start):
                table = self._data if value.type is POINTER else self.names
                table[value] = self.emit(f"load {TYPES[value.type]}, ptr {self.slot(slots, index)}")
        partial_sums = self.start_partial_sums(self.reductions(body))
        self.repeats = True
        _, *final = self.iterations(self.loop, ["%first", *map(self.name, sums)], "%stop")
        self.finish_partial_sums(partial_sums)
        self.names.update(zip(sums, final, strict=True))
        self.write_slots("%own", sums)
        self.do("ret void")
        return module.part("ptr %run, i64 %first, i64 %stop, ptr %own, ptr %inputs", self.code(), True)
