"""The IR as text."""

from __future__ import annotations

from typing import Any

from tangential._ir.nodes import NO_ATTRIBUTES, POINTER, Operation, Program, Region, Value


class _Printer:
    def __init__(self, program: Program, marked: Operation | None, bounds: bool) -> None:
        self.functions = {function: f"{function.name}.{n}" for n, function in enumerate(program.functions())}
        self.names: dict[Value, str] = {}
        self.lines: list[str] = []
        self.marked, self.bounds = marked, bounds

    def use(self, values: list[Value]) -> str:
        return ", ".join(map(self.name, values))

    def name(self, value: Value) -> str:
        if value.constant is not None:
            return "null" if value.type is POINTER else repr(value.constant) + "f" * (value.type.size == 4)
        return self.names.get(value) or self.names.setdefault(value, f"%{len(self.names)}")

    def define(self, values: list[Value]) -> str:
        return ", ".join(map(self.typed, values))

    def typed(self, value: Value) -> str:
        bounds = f" {value.low}..{value.high}" if self.bounds and not value.type.is_float else ""
        return f"{self.name(value)}: {value.type.name}{bounds}"

    def region(self, region: Region, heading: str, indent: str) -> None:
        self.lines.append(f"{indent}{heading}({self.define(region.parameters)}):")
        for operation in region.operations:
            self.operation(operation, indent + "  ")
        if region.outputs:
            self.lines.append(f"{indent}  yield {self.use(region.outputs)}")

    def operation(self, operation: Operation, indent: str) -> None:
        text = f"{operation.name} {self.use(operation.operands)}".rstrip()
        if operation.results:
            text = f"{self.define(operation.results)} = {text}"
        told: Any = (
            () if operation.attributes is NO_ATTRIBUTES else zip(operation.attributes._fields, operation.attributes)
        )
        for key, value in told:
            if not value and (value is None or key != "field"):
                continue
            if key == "function":
                text += f" {self.functions[value]}"
            elif key == "failure":
                text += f" else {getattr(value.exception, '__name__', 'raise')}"
            elif key == "diagnostic":
                text += f" else {value.code}"
            elif key != "handler":
                text += f" {key}" if value is True else f" {key}={value}"
        self.lines.append(indent + text + "    <-- here" * (operation is self.marked))
        for region, heading in zip(operation.regions, ("do", "else"), strict=False):
            self.region(region, heading, indent + "  ")


def to_text(program: Program, marked: Operation | None = None, bounds: bool = False) -> str:
    printer = _Printer(program, marked, bounds)
    for function, name in printer.functions.items():
        printer.region(function.body, f"function {name}", "")
    return "\n".join(printer.lines)
