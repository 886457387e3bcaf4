"""The parts of a program's LLVM module that its functions share: declarations, metadata and scalar arithmetic."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Sequence

from tangential._backend import vector_math
from tangential._backend.native.layout import OFFSETS
from tangential._backend.plan import Plan
from tangential._backend.symbols import C_FUNCTIONS, KERNEL, LINKED, OPTIMIZED, SPECIAL, SUPPORT, holder_of
from tangential._backend.target import Target
from tangential._backend.vector_library import variant_of
from tangential._ir.nodes import BOOL, FLOAT32, FLOAT64, INT, POINTER, Program, Type, Value
from tangential._ir.special_functions import ORDER_DERIVATIVES

LARGEST_UNIT = 700  # lines, less its last function
TYPES = {FLOAT64: "double", FLOAT32: "float", INT: "i64", BOOL: "i1", POINTER: "ptr"}
_LETTERS = {FLOAT64: "f", FLOAT32: "f", INT: "i", BOOL: "b", POINTER: "p"}
_STOPS = "cold noreturn nounwind"
_SUPPORT_FUNCTIONS = {
    "allocate": ("nonnull ptr", "ptr, i64, i64, i64, i64", "nounwind"),
    "release": ("void", "ptr, ptr", "nounwind"),
    "grow": ("void", "ptr, ptr, i64, i64", "cold nounwind"),
    "clear": ("void", "ptr, ptr", "nounwind"),
    "mirror": ("void", "ptr, ptr, i64", "nounwind"),
    "matmul_float64": ("void", "ptr, ptr, i64, i64, i64, i64, i64", "nounwind"),
    "matmul_float32": ("void", "ptr, ptr, i64, i64, i64, i64, i64", "nounwind"),
    "call_back": ("void", "ptr, i64, ptr, ptr, ptr", "nounwind"),
    "recall_memo": ("void", "ptr, i64, ptr, ptr, ptr, i64, i64", "nounwind"),
    "draw_draws": ("void", "ptr, i64, ptr, ptr, ptr, ptr", "nounwind"),
    "share": ("void", "ptr, ptr, i64, i64, ptr, i64, i64", "nounwind"),
    "poll": ("void", "ptr", "cold nounwind"),
    "fail": ("void", "ptr, i64, ptr, ptr", _STOPS),
    "too_deep": ("void", "ptr", _STOPS),
}
_PURE = "nounwind willreturn nosync nofree memory(none)"
_TOTAL = f"{_PURE} speculatable"


def literal(value: Value) -> str:
    if value.type is POINTER:
        return "null"
    if value.type is BOOL:
        return "true" if value.constant else "false"
    return "0x" + struct.pack(">d", value.constant).hex() if value.type.is_float else str(value.constant)


class Tags(dict[object, str]):
    """Accesses that are tagged with different keys of one family never touch the same place."""

    def __init__(self, module: Module, family: str) -> None:
        self.module, self.root = module, module.metadata(f'!"{family}"')

    def __missing__(self, key: object) -> str:
        kind = self.module.metadata(f'!"place {len(self)}", {self.root}, i64 0')
        self[key] = ", !tbaa " + self.module.metadata(f"{kind}, {kind}, i64 0")
        return self[key]


class _Part:
    def __init__(self, name: str, parameters: str) -> None:
        self.name, self.parameters, self.is_hot = name, parameters, False
        self.tables: set[tuple[int, ...]] = set()  # of its calls

    def definition(self, code: str) -> str:
        """Where all its calls agree, the numbers are written in, which saves LLVM a tenth of its time."""
        table = next(iter(self.tables))

        def look_up(found: re.Match[str]) -> str:
            name, position = found[1], int(found[2])
            if len(self.tables) == 1:
                return f"{name} = add i64 0, {table[position]}"
            return (
                f"{name}.place = getelementptr inbounds i32, ptr %table, i64 {position}\n"
                f"  {name}.entry = load i32, ptr {name}.place\n  {name} = zext i32 {name}.entry to i64"
            )

        code = re.sub(r"(%v\d+) = entry (\d+)", look_up, code)
        # It is exported so that LLVM does not build one caller's table into it, and so optimize it over again.
        return f"define void {self.name}({self.parameters}) noinline #0 {code}"


class Module:
    def __init__(self, program: Program, target: Target) -> None:
        self.plan = Plan(program)
        self.target = target
        self.sites = {operation: number for number, operation in enumerate(self.plan.sites)}
        self.names = {function: f"@function.{number}" for number, function in enumerate(self.plan.called)}
        self.definitions: list[str] = []
        self.is_hot = False  # whether the speed of those matters
        self._parts: dict[str, _Part] = {}  # by their code
        self._globals: dict[str, str] = {}
        self._variants: dict[str, str] = {}
        self._metadata: list[str] = []
        self._nodes: dict[tuple[str, str | None], str] = {}
        self.tags = Tags(self, "program")
        self.no_runtime_unrolling = self.metadata('!"llvm.loop.unroll.runtime.disable"')
        self.no_unrolling = self.metadata('!"llvm.loop.unroll.disable"')
        # A masked copy of a loop takes less time to compile than three, and short loops spend no time in a tail.
        self.masked_tail = self.metadata('!"llvm.loop.vectorize.predicate.enable", i1 true')
        self.no_interleaving = self.metadata('!"llvm.loop.interleave.count", i32 1')
        self.unlikely = self.metadata('!"branch_weights", i32 1, i32 2000')

    def part(self, parameters: str, code: str, is_hot: bool, table: Sequence[int] = ()) -> str:
        """A word that holds the address of a function which can be compiled apart. Equal code is compiled once.

        In the code, `entry` and a position stand for that number in the table, which is also its parameter `%table`.
        """
        part = self._parts.setdefault(code, _Part(f"@part.{len(self._parts)}", parameters))
        part.is_hot |= is_hot
        part.tables.add(tuple(table))
        return f"{part.name}.address"

    def text(self) -> str:
        return self._text([*self.definitions, *(part.definition(code) for code, part in self._parts.items())])

    def declared(self) -> list[str]:
        """The names of the functions that it may call, and does not define."""
        return [*self._globals, *self._variants]

    def units(self) -> list[tuple[str, bool]]:
        """The module as several that are compiled apart, the slowest first. Each says whether its speed matters."""
        own = [part.definition(code) for code, part in self._parts.items() if "@function." in code]
        groups = [([*self.definitions, *own], self.is_hot or bool(own))]
        separable = [
            (part.definition(code), part.is_hot) for code, part in self._parts.items() if "@function." not in code
        ]
        for is_hot, largest in ((True, LARGEST_UNIT), (False, 10 * LARGEST_UNIT)):
            room = 0
            for definition in sorted((text for text, is_it in separable if is_it == is_hot), key=len, reverse=True):
                if room <= 0:
                    groups.append(([], is_hot))
                    room = largest
                groups[-1][0].append(definition)
                room -= definition.count("\n")
        units = [(self._text(group), is_hot) for group, is_hot in groups]
        return sorted(units, key=lambda unit: (unit[1], len(unit[0])), reverse=True)

    def _text(self, definitions: list[str]) -> str:
        attributes = 'attributes #0 = {nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"}'
        declarations = [*self._globals.values(), *self._variants.values()]
        if self._variants:
            # Nothing calls them until the vectorizer has run.
            kept = f"[{len(self._variants)} x ptr] [{', '.join(f'ptr {symbol}' for symbol in self._variants)}]"
            declarations.append(f'@llvm.compiler.used = appending global {kept}, section "llvm.metadata"')
        code = "\n".join(definitions)
        # A part may be loaded too far away for a direct call.
        parts = dict.fromkeys(re.findall(r"(@part\.\d+)\.address", code))
        declarations += [f"{name}.address = private constant ptr {name}" for name in parts]
        defined = set(re.findall(r"define void (@part\.\d+)", code))
        declarations += [f"declare void {name}()" for name in parts if name not in defined]
        pieces = ["\n".join([code, *declarations, attributes])]
        included: set[str] = set()
        for piece in pieces:
            numbers = sorted(set(re.findall(r"!(\d+)", piece)) - included)
            included.update(numbers)
            pieces += [self._metadata[int(number)] for number in numbers]
        return "\n".join([*pieces, ""])

    def metadata(self, contents: str, identity: str | None = None) -> str:
        """Nodes with different identities are distinct. In `contents`, SELF stands for the node."""
        if (contents, identity) not in self._nodes:
            name = self._nodes[contents, identity] = f"!{len(self._metadata)}"
            self._metadata.append(f"{name} = {'distinct ' if identity else ''}!{{{contents.replace('SELF', name)}}}")
        return self._nodes[contents, identity]

    def support(self, name: str) -> str:
        returned, parameters, attributes = _SUPPORT_FUNCTIONS[name.removesuffix(OPTIMIZED)]
        self._globals[name] = f"declare {returned} @{SUPPORT}{name}({parameters}) {attributes}"
        return f"@{SUPPORT}{name}"

    def loop_of(self, kernel: str) -> str:
        """A word that points to two more: the address of a ufunc's loop, and its data."""
        return self._holder(f"@{LINKED}{KERNEL}{kernel}")

    def _holder(self, symbol: str) -> str:
        name, definition = holder_of(symbol)
        self._globals[name] = f"{symbol} = external constant [2 x ptr]\n{definition}"
        return name

    def signature(self, values: Iterable[Value]) -> str:
        letters = "".join(_LETTERS[value.type] for value in values)
        name = f"@signature.{letters}"
        self._globals[name] = f'{name} = private constant [{len(letters) + 1} x i8] c"{letters}\\00"'
        return name

    def empty_header(self) -> str:
        """Read in place of a null pointer's header, so that a data pointer can be loaded before it is needed."""
        self._globals["@empty"] = f"@empty = private constant [{OFFSETS['capacity'] + 1} x i64] zeroinitializer"
        return "@empty"

    def math_function(self, name: str, type: Type, arity: int) -> str:
        """A special function takes doubles whatever the type."""
        if name in vector_math.NAMES:
            symbol = f"@tg.{name}.f{8 * type.size}"
            self._globals[symbol] = vector_math.definition(name, 8 * type.size, self.target.has_fma)
        elif name in ORDER_DERIVATIVES:
            from tangential._backend import formulas  # which takes a while, and few programs need

            symbol = formulas.symbol(name)
            self._globals.update({part: part for part in formulas.needed_by(name)})
        elif is_special(name):
            symbol = f"@special.{name}"
            self._globals[symbol] = _special_function(symbol, self._holder(f"@{LINKED}{SPECIAL}{name}"), arity)
        else:
            symbol = f"@{name}{'f' * (type is FLOAT32)}"
            self._globals[symbol] = f"declare {TYPES[type]} {symbol}({', '.join([TYPES[type]] * arity)}) {_TOTAL}"
        return symbol

    def vectorizing(self, function: str, type: Type, arity: int) -> tuple[str, str]:
        """The callee and the attributes that let a call of the C library's function be vectorized."""
        variant = variant_of(name := function.removeprefix("@"), TYPES[type], arity, self.target)
        if variant is None:
            return function, ""
        # Under its own name it would become an intrinsic, and lose the attributes.
        self._globals[f"@{LINKED}{name}"] = self._globals[function].replace(function, f"@{LINKED}{name}")
        self._variants[variant.symbol] = variant.declaration
        return f"@{LINKED}{name}", variant.attributes


def is_special(name: str) -> bool:
    return name not in vector_math.NAMES and name not in C_FUNCTIONS


def _special_function(symbol: str, ufunc: str, arity: int) -> str:
    """Runs a ufunc's loop on one element. `optnone` keeps LLVM from finding out that this uses memory."""
    parameters = ", ".join(f"double %x{index}" for index in range(arity))
    lines = [f"define internal double {symbol}({parameters}) noinline optnone {_PURE} {{"]
    lines += [f"%places = alloca [{arity + 1} x ptr]", f"%ones = alloca [{arity + 1} x i64]"]
    for index in range(arity + 1):
        lines += [
            f"%number{index} = alloca double",
            f"%place{index} = getelementptr ptr, ptr %places, i64 {index}",
            f"store ptr %number{index}, ptr %place{index}",
            f"%one{index} = getelementptr i64, ptr %ones, i64 {index}",
            f"store i64 1, ptr %one{index}",
        ]
    lines += [f"store double %x{index}, ptr %number{index}" for index in range(arity)]
    lines += [
        f"%pair = load ptr, ptr {ufunc}",
        "%loop = load ptr, ptr %pair",
        "%second = getelementptr ptr, ptr %pair, i64 1",
        "%data = load ptr, ptr %second",
        "call void %loop(ptr %places, ptr %ones, ptr %ones, ptr %data)",
        f"%result = load double, ptr %number{arity}",
        "ret double %result",
    ]
    return "\n  ".join(lines) + "\n}"
