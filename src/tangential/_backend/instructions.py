"""The base of the function writer: names, blocks, and the scalar primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tangential._backend import vector_math
from tangential._backend.module import TYPES, Module, is_special, literal
from tangential._backend.symbols import OPTIMIZED
from tangential._ir.nodes import BOOL, FLOAT64, INT, Op, Operation, Type, Value
from tangential._ir.scalars import PRIMITIVES, Primitive

# LLVM reads a true `i1` as -1 where there is a sign, so other operations on bools are done on ints.
_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.EQUAL, Op.NOT_EQUAL, Op.SELECT})


@functools.cache
def _for_type(template: str, type: Type) -> str:
    return template.replace("{type}", TYPES[type]).replace("{suffix}", f"f{8 * type.size}").replace("{t}", ".{t}")


class InstructionWriter:
    def __init__(self, module: Module) -> None:
        self.module, self.plan, self.tags = module, module.plan, module.tags
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.block = "start"
        self.repeats = False  # whether the code being written may run many times in one call
        self.may_vectorize = False  # whether it is in an innermost loop with no recurrence
        self.is_parallel = False  # and with nothing else that would keep it scalar
        self._count = 0

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def name(self, value: Value) -> str:
        return self.names[value] if value.constant is None else literal(value)

    def typed(self, value: Value) -> str:
        return f"{TYPES[value.type]} {self.name(value)}"

    def emit(self, instruction: str) -> str:
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def local(self, type: str) -> str:
        name = self.fresh("%local")
        self.prologue.append(f"  {name} = alloca {type}")
        return name

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def jump(self, block: str) -> None:
        self.do(f"br label %{block}")

    def fall_into(self, block: str) -> None:
        self.jump(block)
        self.begin(block)

    def only_if(self, condition: str, unlikely: bool = False) -> str:
        """Start a block that runs if the condition holds. Returns the block that follows it."""
        then, after = self.fresh("then"), self.fresh("after")
        weights = f", !prof {self.module.unlikely}" if unlikely else ""
        self.do(f"br i1 {condition}, label %{then}, label %{after}{weights}")
        self.begin(then)
        return after

    def support(self, name: str) -> str:
        return self.module.support(name + OPTIMIZED * (self.repeats and name in ("allocate", "release", "grow")))

    def call_support(self, name: str, *arguments: str) -> None:
        self.do(f"call void {self.support(name)}({', '.join(['ptr %run', *arguments])})")

    def scalar(self, operation: Operation) -> str:
        name, primitive = operation.name, PRIMITIVES[operation.name]
        operands, type = [*map(self.name, operation.operands)], operation.operands[-1].type
        if name in (Op.DETACH, Op.SURROGATE):
            return operands[0]
        if name is Op.CONVERT:
            return self.convert(operands[0], type, operation.result.type)
        if primitive.external and type.is_float:
            return self._call_math(primitive, operands, type)
        if name is Op.SCALE and self.repeats and not self.is_parallel:
            return self._scale(operands, type)
        template = primitive.floats if type.is_float else primitive.integers
        if not template:
            raise NotImplementedError(f"the IR has no `{name}` of {type}")
        if type is not BOOL or name in _BITWISE:
            return self._expand(template, operands, type)
        result = self._expand(template, [self.convert(operand, BOOL, INT) for operand in operands], INT)
        return result if primitive.predicate else self.convert(result, INT, BOOL)

    def _scale(self, operands: Sequence[str], type: Type) -> str:
        """The guard matters only to a NaN, so a recurrence need not wait for it."""
        product, before = self.emit(f"fmul {TYPES[type]} {', '.join(operands)}"), self.block
        after = self.only_if(self.emit(f"fcmp uno {TYPES[type]} {product}, 0.0"), unlikely=True)
        guarded, rare = self._expand(PRIMITIVES[Op.SCALE].floats, operands, type), self.block
        self.fall_into(after)
        return self.emit(f"phi {TYPES[type]} [{product}, %{before}], [{guarded}, %{rare}]")

    def convert(self, name: str, source: Type, target: Type) -> str:
        if source is target:
            return name
        operand = f"{TYPES[source]} {name}"
        if target is BOOL:
            return self.emit(f"fcmp une {operand}, 0.0" if source.is_float else f"icmp ne {operand}, 0")
        if source is BOOL:
            opcode = "uitofp" if target.is_float else "zext"
        elif source is INT:
            opcode = "sitofp"
        elif target is INT:
            return self.emit(f"call i64 @llvm.fptosi.sat.i64.f{8 * source.size}({operand})")
        else:
            opcode = "fpext" if target is FLOAT64 else "fptrunc"
        return self.emit(f"{opcode} {operand} to {TYPES[target]}")

    def _expand(self, template: str, operands: Sequence[str], type: Type) -> str:
        steps, _, last = _for_type(template, type).format(*operands, t=self._count).rpartition("\n")
        if steps:
            self.do(steps)
        return self.emit(last)

    def _call_math(self, primitive: Primitive, operands: Sequence[str], type: Type) -> str:
        name = primitive.external
        function = self.module.math_function(name, type, len(operands))
        if is_special(name):
            arguments = ", ".join(f"double {self.convert(operand, type, FLOAT64)}" for operand in operands)
            return self.convert(self.emit(f"call double {function}({arguments})"), FLOAT64, type)
        arguments = ", ".join(f"{TYPES[type]} {operand}" for operand in operands)
        attributes = ""
        if name in vector_math.NAMES:
            # Inlining pays only in a loop, and elsewhere it multiplies the code that LLVM has to compile.
            attributes = "" if self.repeats else " noinline"
        elif primitive.vectorizes and self.may_vectorize:
            function, attributes = self.module.vectorizing(function, type, len(operands))
        return self.emit(f"call {TYPES[type]} {function}({arguments}){attributes}")
