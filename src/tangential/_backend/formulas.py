"""Translates `order_derivatives.py` into LLVM IR, which becomes part of each program that needs it.

Its dialect is that of the support code, with floats and complex numbers in place of memory. Signatures are annotated,
arithmetic keeps its order, `math` is the C library, and `for` runs over a table of floats.
"""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Sequence
from functools import cache

from tangential._backend import order_derivatives
from tangential._backend.dialect import _Function, _Library, _Typed
from tangential._backend.symbols import LINKED, SCALAR

_PREFIX = "@formula."
_COMPLEX = "{double, double}"
_TYPES = {"int": "i64", "float": "double", "complex": _COMPLEX}
_OPCODES = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_PURE = "nounwind willreturn nosync nofree memory(none)"


def symbol(name: str) -> str:
    return _PREFIX + name


@cache
def needed_by(name: str) -> tuple[str, ...]:
    """The definition of a function, and of everything that it refers to."""
    formula = _Formula(_Library((), ""), vars(order_derivatives))
    text = formula.define(_functions()[name])
    callees = sorted(set(re.findall(re.escape(_PREFIX) + r"(\w+)\(", text)) - {name})
    inner = [part for callee in callees for part in needed_by(callee)]
    return tuple(dict.fromkeys([text, *formula.library.declarations.values(), *inner]))


@cache
def _functions() -> dict[str, ast.FunctionDef]:
    nodes = ast.parse(inspect.getsource(order_derivatives)).body
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


def _type(annotation: ast.expr | None) -> str:
    assert isinstance(annotation, ast.Name)
    return _TYPES[annotation.id]


class _Formula(_Function):
    def define(self, node: ast.FunctionDef) -> str:
        parameters = [_Typed(f"%{each.arg}.given", _type(each.annotation)) for each in node.args.args]
        for each, parameter in zip(node.args.args, parameters, strict=True):
            self.assign(ast.Name(each.arg), parameter)
        self.statements(node.body[ast.get_docstring(node) is not None :])
        signature = f"{_type(node.returns)} {symbol(node.name)}({', '.join(map(str, parameters))})"
        return "\n".join(
            [f"define internal {signature} noinline {_PURE} {{", *self.prologue, *self.lines, "unreachable", "}"]
        )

    def jump(self, target: str, following: str, metadata: str = "") -> None:
        """The program has metadata of its own."""
        super().jump(target, following)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.For(target, ast.Name(table), body):
                counter = ast.Name(self.fresh())
                rows = ast.Call(ast.Name("range"), [ast.Constant(len(self.namespace[table]))], [])
                read = ast.Assign([target], ast.Subscript(ast.Name(table), counter))
                super().statement(ast.For(counter, rows, [read, *body], []))
            case _:
                super().statement(node)

    def value(self, node: ast.expr) -> _Typed:
        match node:
            case ast.Constant(complex() as number):
                return self.join(self.constant(number.real), self.constant(number.imag))
            case ast.Attribute(ast.Name("math"), name):
                return self.constant(getattr(self.namespace["math"], name))
            case ast.Attribute(number, "real" | "imag" as part):
                return self.parts(self.value(number))[part == "imag"]
            case ast.Subscript(ast.Name(table), position):
                numbers = [str(self.constant(number)) for number in self.namespace[table]]
                name = symbol(table)
                self.library.declarations[name] = (
                    f"{name} = private constant [{len(numbers)} x double] [{', '.join(numbers)}]"
                )
                place = self.emit(f"getelementptr double, ptr {name}, {self.value(position)}", "ptr")
                return self.emit(f"load double, {place}", "double")
            case ast.BinOp(left, operator, right):
                return self.arithmetic(_OPCODES[type(operator)], self.value(left), self.value(right))
        return super().value(node)

    def parts(self, number: _Typed) -> list[_Typed]:
        if number.type != _COMPLEX:
            return [number, self.constant(0.0)]
        return [self.emit(f"extractvalue {number}, {position}", "double") for position in (0, 1)]

    def join(self, real: _Typed, imaginary: _Typed) -> _Typed:
        half = self.emit(f"insertvalue {_COMPLEX} poison, {real}, 0", _COMPLEX)
        return self.emit(f"insertvalue {half}, {imaginary}, 1", _COMPLEX)

    def arithmetic(self, opcode: str, left: _Typed, right: _Typed) -> _Typed:
        if _COMPLEX not in (left.type, right.type):
            return self.emit(f"{opcode[left.type == 'i64' :]} {left}, {right.text}", left.type)
        (a, b), (c, d), apply = self.parts(left), self.parts(right), self.arithmetic
        if opcode in ("fadd", "fsub"):
            return self.join(apply(opcode, a, c), apply(opcode, b, d))
        if right.type != _COMPLEX:
            return self.join(apply(opcode, a, c), apply(opcode, b, c))
        assert opcode == "fmul", "the divisor is complex"
        real = apply("fsub", apply(opcode, a, c), apply(opcode, b, d))
        return self.join(real, apply("fadd", apply(opcode, a, d), apply(opcode, b, c)))

    def call(self, function: ast.expr, arguments: Sequence[_Typed]) -> _Typed:
        match function:
            case ast.Name("complex"):
                return self.join(*arguments)
            case ast.Name("int"):
                return self.emit(f"call i64 @llvm.fptosi.sat.i64.f64({arguments[0]})")
            case ast.Name("float"):
                return self.emit(f"sitofp {arguments[0]} to double", "double")
            case ast.Name("abs"):
                returned, callee = "double", "@llvm.fabs.f64"
            case ast.Name(name):
                returned, callee = _type(_functions()[name].returns), symbol(name)
            case ast.Attribute(ast.Name("math"), name):
                returned, callee = "double", f"@{LINKED}{SCALAR}{name}"
                types = ", ".join(argument.type for argument in arguments)
                self.library.declarations[callee] = f"declare double {callee}({types}) {_PURE}"
        return self.emit(f"call {returned} {callee}({', '.join(map(str, arguments))})", returned)
