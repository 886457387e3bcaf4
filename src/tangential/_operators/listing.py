"""A program as text that reads like Python, with the user's lines as comments."""

from __future__ import annotations

import linecache
import os
from collections import Counter
from collections.abc import Sequence

from tangential._diagnostics import users_location
from tangential._ir.nodes import POINTER, TRUE, Function, Op, Operation, Program, Region, Value
from tangential._ir.scalars import PRIMITIVES

_SYMBOLS = {Op.ADD: "+", Op.SUM: "+", Op.SUBTRACT: "-", Op.DIVIDE: "/", Op.FLOOR_DIVIDE: "//", Op.MODULO: "%"}
_SYMBOLS |= {Op.MULTIPLY: "*", Op.SCALE: "*", Op.QUICK_SCALE: "*", Op.AND: "&", Op.OR: "|", Op.XOR: "^"}
_SYMBOLS |= {Op.LESS: "<", Op.LESS_EQUAL: "<=", Op.EQUAL: "==", Op.NOT_EQUAL: "!="}
_LONGEST_INLINED = 48


class _Listing:
    def __init__(self, program: Program) -> None:
        self.functions = {function: f"{function.name}_{n}" for n, function in enumerate(program.functions())}
        self.functions[program.entry] = "derivative"
        if program.resume:
            self.functions[program.resume] = "linear_map"
        self.uses: Counter[Value] = Counter()
        for function in self.functions:
            self.uses.update(function.body.outputs)
            for operation in function.body.walk():
                self.uses.update([*operation.operands, *(x for region in operation.regions for x in region.outputs)])
        self.names: dict[Value, str] = {}
        self.inlined: dict[Value, str] = {}
        self.lines: list[str] = []
        self.place: object = None

    def text(self, value: Value, bare: bool = False) -> str:
        if value.constant is not None:
            return "None" if value.type is POINTER else repr(value.constant)
        if value in self.inlined:
            return self.inlined[value] if bare or " " not in self.inlined[value] else f"({self.inlined[value]})"
        prefix = "array" if value.type is POINTER else "x" if value.type.is_float else "n"
        return self.names.setdefault(value, f"{prefix}{len(self.names)}")

    def listed(self, values: Sequence[Value]) -> str:
        return ", ".join(self.text(value, bare=True) for value in values)

    def write(self, depth: int, line: str) -> None:
        self.lines.append("    " * depth + line)

    def assign(self, depth: int, targets: Sequence[Value], values: Sequence[Value]) -> None:
        if targets:
            self.write(depth, f"{self.listed(targets)} = {self.listed(values)}")

    def function(self, function: Function) -> None:
        self.write(0, f"def {self.functions[function]}({self.listed(function.body.parameters)}):")
        self.block(function.body, 1)
        self.write(1, f"return {self.listed(function.body.outputs)}".rstrip())

    def block(self, region: Region, depth: int) -> None:
        for operation in region.operations:
            self.quote(operation, depth)
            if operation.name is Op.IF:
                self.branch(operation, depth)
            elif operation.name is Op.LOOP:
                self.loop(operation, depth)
            elif (text := self.expression(operation)) and not operation.results:
                self.write(depth, text)
            elif operation.name in PRIMITIVES and self.uses[operation.result] == 1 and len(text) < _LONGEST_INLINED:
                self.inlined[operation.result] = text
            else:
                self.write(depth, f"{self.listed(operation.results)} = {text}")

    def quote(self, operation: Operation, depth: int) -> None:
        location = users_location(operation.location)
        if location is not None and (place := (location.filename, location.line)) != self.place:
            self.place = place
            self.write(depth, f"# {os.path.basename(place[0])}:{place[1]}: {linecache.getline(*place).strip()}")

    def branch(self, operation: Operation, depth: int) -> None:
        headings = f"if {self.listed(operation.operands)}:", "else:"
        for heading, region in zip(headings, operation.regions, strict=True):
            if region.operations or region.outputs:
                self.write(depth, heading)
                self.block(region, depth + 1)
                self.assign(depth + 1, operation.results, region.outputs)
            elif heading != "else:":
                self.write(depth, f"{heading} pass")

    def loop(self, operation: Operation, depth: int) -> None:
        (body,), (limit, *initial) = operation.regions, operation.operands
        (counter, *carried), (again, *following) = body.parameters, body.outputs
        self.names.update(zip(operation.results[1:], map(self.text, carried), strict=True))
        self.assign(depth, carried, initial)
        steps = "count()" if (limit.constant or 0) > 2**60 else f"range({self.listed([limit])})"
        self.write(depth, f"for {self.text(counter)} in {steps}:")
        self.block(body, depth + 1)
        if again is not TRUE:
            self.write(depth + 1, f"again = {self.listed([again])}")
        self.assign(depth + 1, carried, following)
        if again is not TRUE:
            self.write(depth + 1, "if not again: break")
        if self.uses[operation.results[0]]:
            self.write(depth, f"{self.text(operation.results[0])} = {self.text(counter)} + 1")

    def expression(self, operation: Operation) -> str:
        name, operands, attributes = operation.name, operation.operands, operation.attributes
        if name in _SYMBOLS:
            return f" {_SYMBOLS[name]} ".join(map(self.text, operands))
        if name is Op.NEGATE:
            return f"-{self.text(operands[0])}"
        if name is Op.SELECT:
            return "{1} if {0} else {2}".format(*map(self.text, operands))
        if name in (Op.LOAD, Op.STORE, Op.ACCUMULATE):
            element = f"{self.text(operands[0])}[{self.listed(operands[1:2])}]"
            sign = "=" if name is Op.STORE else "+="
            return element if name is Op.LOAD else f"{element} {sign} {self.listed(operands[2:])}"
        if name is Op.CHECK:
            exception = getattr(attributes.failure.exception, "__name__", "...")
            return f"if not {self.text(operands[0])}: raise {exception}"
        if name is Op.CALLBACK:
            given = ", ".join([repr(attributes.description), *map(self.text, operands)])
            return f"call_{'python' if operation.runs_python else 'loop'}({given})"
        if name is Op.CALL:
            return f"{self.functions[attributes.function]}({self.listed(operands)})"
        return f"{operation.result.type if name is Op.CONVERT else name}({self.listed(operands)})"


def listing(program: Program) -> list[str]:
    writer = _Listing(program)
    for function in writer.functions:
        writer.function(function)
    return writer.lines
