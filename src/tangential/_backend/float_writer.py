"""Straight-line arithmetic on the bits and values of floats, as LLVM IR."""

import math
import struct
from collections.abc import Sequence
from decimal import Context, Decimal

Operand = str | float  # a register's name, or a constant


class FloatWriter:
    """Writes an instruction for each call, on scalars or on vectors of `lanes`. A repeated one is written once."""

    def __init__(self, bits: int, fused: bool, lanes: int = 0) -> None:
        self.bits, self.fused, self.lanes = bits, fused, lanes
        self.element, self.mantissa_bits, self.bias = {64: ("double", 52, 1023), 32: ("float", 23, 127)}[bits]
        self.type, self.integers, self.truths = map(self.vector, (self.element, f"i{bits}", "i1"))
        self.registers: dict[str, str] = {}

    def vector(self, element: str) -> str:
        return f"<{self.lanes} x {element}>" if self.lanes else element

    def body(self) -> str:
        return "".join(f"  {register} = {instruction}\n" for instruction, register in self.registers.items())

    def emit(self, instruction: str) -> str:
        return self.registers.setdefault(instruction, f"%v{len(self.registers)}")

    def encoding(self, value: float) -> int:
        return int.from_bytes(struct.pack(">d" if self.bits == 64 else ">f", value))

    def text(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        # LLVM spells a constant of either width as the bits of the double that equals it.
        rounded = value if self.bits == 64 else struct.unpack("f", struct.pack("f", value))[0]
        digits = "0x" + struct.pack(">d", rounded).hex()
        return f"splat ({self.element} {digits})" if self.lanes else digits

    def real(self, opcode: str, left: Operand, right: Operand) -> str:
        return self.emit(f"{opcode} {self.type} {self.text(left)}, {self.text(right)}")

    def integer(self, opcode: str, left: str, right: str | int) -> str:
        operand = f"splat (i{self.bits} {right})" if self.lanes and isinstance(right, int) else right
        return self.emit(f"{opcode} {self.integers} {left}, {operand}")

    def logic(self, opcode: str, left: str, right: str) -> str:
        return self.emit(f"{opcode} {self.truths} {left}, {right}")

    def to_bits(self, value: str) -> str:
        return self.emit(f"bitcast {self.type} {value} to {self.integers}")

    def from_bits(self, value: str) -> str:
        return self.emit(f"bitcast {self.integers} {value} to {self.type}")

    def select(self, condition: str, chosen: Operand, otherwise: Operand) -> str:
        choices = f"{self.type} {self.text(chosen)}, {self.type} {self.text(otherwise)}"
        return self.emit(f"select {self.truths} {condition}, {choices}")

    def intrinsic(self, name: str, *operands: Operand) -> str:
        arguments = ", ".join(f"{self.type} {self.text(operand)}" for operand in operands)
        lanes = f"v{self.lanes}" if self.lanes else ""
        return self.emit(f"call {self.type} @llvm.{name}.{lanes}f{self.bits}({arguments})")

    def multiply_add(self, left: Operand, right: Operand, addend: Operand) -> str:
        if self.fused:
            return self.intrinsic("fma", left, right, addend)
        return self.real("fadd", self.real("fmul", left, right), addend)

    def polynomial(self, x: str, coefficients: Sequence[Operand]) -> Operand:
        """Estrin's scheme: join neighbouring terms with `x`, and go on in `x²`."""
        terms = list(coefficients)
        while len(terms) > 1:
            unpaired = terms[-1:] if len(terms) % 2 else []
            terms = [*(self.multiply_add(x, high, low) for low, high in zip(terms[::2], terms[1::2])), *unpaired]
            if len(terms) > 1:
                x = self.real("fmul", x, x)
        return terms[0]

    def power_of_two(self, biased_exponent: str) -> str:
        return self.from_bits(self.integer("shl", biased_exponent, self.mantissa_bits))

    def split_log_two(self) -> tuple[float, float]:
        """log(2) as a sum, whose first part is short enough that its product with any exponent is exact."""
        scale = 2 ** (self.mantissa_bits - self.bias.bit_length() - 1)
        high = round(math.log(2) * scale) / scale
        context = Context(prec=50)
        return high, float(context.subtract(context.ln(2), Decimal(high)))
