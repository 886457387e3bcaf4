"""Translates the support code in `native/`, a small systems dialect of Python, into LLVM IR.

`native/words.py` describes the dialect. A function whose name starts with an underscore is private to its library.
"""

from __future__ import annotations

import ast
import functools
import inspect
import struct
from collections.abc import Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from tangential._backend.native.layout import OFFSETS
from tangential._backend.symbols import LINKED, SUPPORT, holder_of

_ELEMENTS = {"word": "i64", "int32": "i32", "byte": "i8", "float64": "double", "float32": "float"}
_INTEGER = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv"}
_INTEGER |= {ast.LShift: "shl", ast.RShift: "ashr", ast.BitAnd: "and", ast.BitOr: "or"}
_COMPARISONS = {ast.Eq: ("eq", "oeq"), ast.Lt: ("slt", "olt"), ast.LtE: ("sle", "ole")}
_COMPARISONS |= {ast.NotEq: ("ne", "une"), ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge")}
# Any other C function is taken to return a word.
_RETURN_INT = "_setjmp pthread_create pthread_getattr_np Py_GetRecursionLimit PyArray_DescrConverter PyObject_IsTrue"
_RETURN_INT += " PyArray_SetBaseObject PyErr_CheckSignals PyObject_GenericSetAttr PyObject_RichCompareBool"
_RETURN_INT += " PyErr_ExceptionMatches PyType_IsSubtype PyUnicode_CompareWithASCIIString GetCurrentThreadId"
_RETURN_INT += " sched_getcpu sched_getaffinity"
_RETURN_TYPES = {"PyFloat_AsDouble": "double"} | dict.fromkeys(_RETURN_INT.split(), "i32")
_WIDE = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
_LOOP_METADATA = """!0 = !{!"llvm.loop.unroll.disable"}
!1 = !{!"llvm.loop.vectorize.width", i32 1}
!2 = !{!"llvm.loop.vectorize.width", i32 8}
!3 = !{!"llvm.loop.interleave.count", i32 4}
!4 = !{!"llvm.loop.interleave.count", i32 1}
!5 = distinct !{}
!6 = !{!"llvm.loop.parallel_accesses", !5}"""
_LOOP_HINTS = {"range": "!1", "vector_range": "!2, !3", "short_range": "!2, !4, !6"}


class Symbol(NamedTuple):
    """A constant that stands for the address of a linked symbol."""

    name: str


class Local(NamedTuple):
    """A constant that stands for the address of a function which is written beside the translation."""

    name: str


class _Typed(NamedTuple):
    text: str
    type: str = "i64"  # or "double"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def translate(modules: Sequence[ModuleType], constants: Mapping[str, Any], suffix: str = "") -> str:
    """`constants` override the modules' own, and `suffix` is added to the names of the functions defined."""
    library = _Library(modules, suffix)
    for module in modules:
        namespace = {**vars(module), **constants}
        for node in _functions_in(module):
            library.parts.append(_Function(library, namespace).define(node))
    return "\n".join([*library.parts, *library.declarations.values(), _LOOP_METADATA])


@functools.cache
def _functions_in(module: ModuleType) -> list[ast.FunctionDef]:
    return [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)]


class _Library:
    def __init__(self, modules: Sequence[ModuleType], suffix: str) -> None:
        self.modules = {module.__name__ for module in modules}
        self.suffix = suffix
        self.parts: list[str] = []
        self.declarations: dict[str, str] = {}

    def function(self, function: FunctionType) -> str:
        if function.__module__ in self.modules:
            return f"@{SUPPORT}{function.__name__}{self.suffix}"
        return self.declare(f"@{SUPPORT}{function.__name__}")

    def declare(self, name: str) -> str:
        # Calls give their own types, and an address does not need any.
        self.declarations[name] = f"declare void {name}() nounwind"
        return name

    def string(self, text: str) -> str:
        name = f"@text.{len(self.parts)}"
        self.parts.append(f'{name} = private constant [{len(text) + 1} x i8] c"{text}\\00"')
        return name

    def loop_metadata(self, kind: str) -> str:
        name = f"!{len(self.parts) + len(_LOOP_METADATA.splitlines())}"
        self.parts.append(f"{name} = distinct !{{{name}, !0, {_LOOP_HINTS[kind]}}}")
        return name


class _Function:
    def __init__(self, library: _Library, namespace: Mapping[str, Any]) -> None:
        self.library, self.namespace = library, namespace
        self.variables: dict[str, str] = {}
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.count = 0
        self.access_group = ""

    def define(self, node: ast.FunctionDef) -> str:
        parameters = [argument.arg for argument in node.args.args]
        for name in parameters:
            self.assign(ast.Name(name), _Typed(f"%{name}.given"))
        self.statements(node.body[ast.get_docstring(node) is not None :])
        linkage = "internal " if node.name.startswith("_") else ""
        inlining = "alwaysinline" if node.decorator_list else "noinline"
        symbol = self.library.function(self.namespace[node.name])
        signature = ", ".join(f"i64 %{name}.given" for name in parameters)
        heading = f"define {linkage}i64 {symbol}({signature}) nounwind {inlining} {_WIDE} {{"
        return "\n".join([heading, *self.prologue, *self.lines, "ret i64 0", "}"])

    def fresh(self) -> str:
        self.count += 1
        return f"t.{self.count}"

    def emit(self, instruction: str, type: str = "i64") -> _Typed:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return _Typed(name, type)

    def jump(self, target: str, following: str, metadata: str = "") -> None:
        self.lines += [f"br label %{target}{metadata}", f"{following}:"]

    # Statements.

    def statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, result in zip(targets, [self.value(value) for value in values], strict=True):
                    self.assign(target, result)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.Return(returned):
                self.lines += [f"ret {self.value(returned) if returned else 'i64 0'}", f"{self.fresh()}:"]
            case ast.If(ast.Name(name), body, otherwise) if name not in self.variables:
                self.statements(body if self.namespace[name] else otherwise)
            case ast.If(test, body, otherwise):
                other, end = self.fresh(), self.fresh()
                self.proceed_if(test, other)
                self.statements(body)
                self.jump(end, other)
                self.statements(otherwise)
                self.jump(end, end)
            case ast.While(test, body, []):
                self.loop(test, body)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name(kind), [count]), body) if kind in _LOOP_HINTS:
                limit = ast.Name(self.fresh())
                self.assign(limit, self.value(count))
                self.assign(counter, _Typed("0"))
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.loop(ast.Compare(counter, [ast.Lt()], [limit]), [*body, step], kind)
            case _:
                raise SyntaxError(f"not in the dialect: {ast.unparse(node)}")

    def loop(self, test: ast.expr, body: Sequence[ast.stmt], kind: str = "range") -> None:
        start, end = self.fresh(), self.fresh()
        self.jump(start, start)
        self.proceed_if(test, end)
        self.access_group = ", !llvm.access.group !5" * (kind == "short_range")
        self.statements(body)
        self.access_group = ""
        self.jump(start, end, f", !llvm.loop {self.library.loop_metadata(kind)}")

    def proceed_if(self, test: ast.expr, otherwise: str) -> None:
        following = self.fresh()
        self.lines += [f"br {self.truth(test)}, label %{following}, label %{otherwise}", f"{following}:"]

    def assign(self, target: ast.expr, value: _Typed) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = value.type
            self.prologue.append(f"%{target.id} = alloca {value.type}")
        address, element = self.place(target)
        if element == "float":
            value = self.emit(f"fptrunc {value} to float", element)
        if value.type != element:
            raise TypeError(f"{ast.unparse(target)} does not hold a {value.type}")
        self.lines.append(f"store {value}, ptr {address}{self.access_group}")

    # Expressions.

    def place(self, node: ast.expr) -> tuple[str, str]:
        match node:
            case ast.Name(name):
                return f"%{name}", self.variables[name]
            case ast.Attribute(base, field):
                element, index = "i64", _Typed(str(OFFSETS[field]))
            case ast.Subscript(ast.Name(name), ast.Tuple([base, position])):
                element, index = _ELEMENTS[self.namespace.get(name) or name], self.value(position)
            case _:
                raise SyntaxError(f"not a place: {ast.unparse(node)}")
        pointer = self.emit(f"inttoptr {self.value(base)} to ptr", "ptr")
        return self.emit(f"getelementptr inbounds {element}, {pointer}, {index}").text, element

    def widen(self, value: _Typed) -> _Typed:
        if value.type == "float":
            return self.emit(f"fpext {value} to double", "double")
        return self.emit(f"sext {value} to i64") if value.type in ("i8", "i32") else value

    def truth(self, node: ast.expr) -> _Typed:
        return self.emit(f"icmp ne {self.value(node)}, 0", "i1")

    def constant(self, value: object) -> _Typed:
        match value:
            case int():
                return _Typed(str(int(value)))
            case float():
                return _Typed("0x" + struct.pack(">d", value).hex(), "double")
            case str():
                name = self.library.string(value)
            case Symbol():
                name, definition = holder_of(self.library.declare(f"@{LINKED}{value.name}"))
                self.library.declarations[name] = definition
                return self.emit(f"load i64, ptr {name}")
            case FunctionType():
                name = self.library.function(value)
            case Local():
                name = value.name
            case _:
                raise TypeError(f"not a constant of the dialect: {value!r}")
        return _Typed(f"ptrtoint (ptr {name} to i64)")

    def value(self, node: ast.expr) -> _Typed:
        match node:
            case ast.Constant(literal):
                return self.constant(literal)
            case ast.Name(name) if name not in self.variables:
                return self.constant(self.namespace[name])
            case ast.Attribute(ast.Name("c"), name):
                return self.constant(Symbol(name))
            case ast.UnaryOp(ast.USub(), operand):
                value = self.value(operand)
                return self.emit(f"fneg {value}" if value.type == "double" else f"sub i64 0, {value.text}", value.type)
            case ast.UnaryOp(ast.Not(), operand):
                return self.value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.BinOp(left, operator, right):
                first, second, opcode = self.value(left), self.value(right), _INTEGER[type(operator)]
                opcode = f"f{opcode} reassoc contract" if first.type == "double" else opcode
                return self.emit(f"{opcode} {first}, {second.text}", first.type)
            case ast.Compare(left, [comparison], [right]):
                first, second, (integers, floats) = self.value(left), self.value(right), _COMPARISONS[type(comparison)]
                opcode = f"fcmp {floats}" if first.type == "double" else f"icmp {integers}"
                return self.emit(f"zext {self.emit(f'{opcode} {first}, {second.text}', 'i1')} to i64")
            case ast.BoolOp(junction, [head, *rest]):
                result = ast.Name(self.fresh())
                self.assign(result, self.value(head))
                test = result if isinstance(junction, ast.And) else ast.UnaryOp(ast.Not(), result)
                tail = ast.BoolOp(junction, rest) if len(rest) > 1 else rest[0]
                self.statement(ast.If(test, [ast.Assign([result], tail)], []))
                return self.value(result)
            case ast.IfExp(test, chosen, otherwise):
                result = ast.Name(self.fresh())
                self.statement(ast.If(test, [ast.Assign([result], chosen)], [ast.Assign([result], otherwise)]))
                return self.value(result)
            case ast.Call(function, arguments, []):
                return self.call(function, [self.value(argument) for argument in arguments])
        address, element = self.place(node)
        return self.widen(self.emit(f"load {element}, ptr {address}{self.access_group}", element))

    def call(self, function: ast.expr, arguments: list[_Typed]) -> _Typed:
        returned, attributes = "i64", ""
        match function:
            case ast.Name("stack"):
                name = "%" + self.fresh()
                # LLVM gives a fixed place in the frame only to what is allocated at the top of the function.
                section = self.prologue if arguments[0].text.isdigit() else self.lines
                section.append(f"{name} = alloca i64, {arguments[0]}, align 16")
                return self.emit(f"ptrtoint ptr {name} to i64")
            case ast.Name("min" | "max" as name):
                callee = f"@llvm.s{name}.i64"
            case ast.Name("leading_zeros"):
                callee, arguments = "@llvm.ctlz.i64", [*arguments, _Typed("true", "i1")]
            case ast.Name("fetch_add"):
                pointer = self.emit(f"inttoptr {arguments[0]} to ptr", "ptr")
                return self.emit(f"atomicrmw add {pointer}, {arguments[1]} seq_cst")
            case ast.Name("invoke" | "invoke_for_float" as name):
                returned = "i64" if name == "invoke" else "double"
                callee = self.emit(f"inttoptr {arguments.pop(0)} to ptr").text
            case ast.Name(name):
                callee = self.library.function(self.namespace[name])
            case ast.Attribute(ast.Name("c"), name):
                callee, returned = self.library.declare(f"@{LINKED}{name}"), _RETURN_TYPES.get(name, "i64")
                attributes = " returns_twice" if name == "_setjmp" else ""
            case _:
                raise SyntaxError(f"not a function: {ast.unparse(function)}")
        return self.widen(
            self.emit(f"call {returned} {callee}({', '.join(map(str, arguments))}){attributes}", returned)
        )
