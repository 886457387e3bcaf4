"""Compiles a function again, with a call of a hook in the place of each operation that could lose a derivative.

A call stays in its own frame, so `super()`, `locals()` and tracebacks are as they were. An inner function keeps its
own code, and gets its hooks when it is called.
"""

import ast
import copy
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any, TypeVar

from tangential._general.running.outlining import Loop, Part, can_be_outlined
from tangential._general.state.doubts import EXITS, NO_EXITS, Exits
from tangential._source.recompiling import INNER, codes_in, compiled, enclosing_class, identity, recompiled
from tangential._source.syntax_trees import Definition, define

F = TypeVar("F", bound=Callable[..., Any])

# Rewritten code has this as its last constant.
HOOKS = types.ModuleType("hooks")
BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
BINARY |= {ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or"}
BINARY |= {ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"}
UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_PLACEHOLDER = "\0hooks"
PARTS: list[Part] = []
_STRETCHES = """
if True:
    {name} = {name}turn = None
    while True:
        for {name}turn in {name}.turns():
            if True: pass
            else: break
        else:
            if {name}.goes_on():
                continue
            if {name}.outputs is not None:
                ({outputs}) = {name}.outputs
        break
    del {name}, {name}turn
"""
_sites = itertools.count(1)


def hook(function: F) -> F:
    """Rewritten code calls it by its name."""
    setattr(HOOKS, function.__name__, function)
    return function


def has_hooks(code: types.CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is HOOKS


def _call(name: str, place: Any, *arguments: Any) -> ast.Call:
    given = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in arguments]
    call = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), name, ast.Load()), given, [])  # type: ignore[arg-type]
    return ast.copy_location(call, place)


def _as_key(key: ast.expr) -> ast.expr:
    if isinstance(key, ast.Starred):
        return ast.copy_location(ast.Starred(_call("as_keys", key, key.value), ast.Load()), key)
    return key if isinstance(key, ast.Constant) else _call("as_key", key, key)


def _exits_of(node: ast.If) -> Exits:
    """A flag may be for going on, or for stopping."""
    arms = {True: node.body, False: node.orelse}
    is_flag = lambda each: isinstance(each, ast.Assign) and type(getattr(each.value, "value", 0)) is bool  # noqa: E731
    leaving = (outcome for outcome, arm in arms.items() if any(isinstance(x, ast.Break | ast.Return) for x in arm))
    return frozenset(leaving) or frozenset(arms if any(map(is_flag, (*node.body, *node.orelse))) else ())


class _Rewriter:
    """Makes a new tree. A method `_Name` handles that kind of node, once its children have been."""

    def __init__(self, class_name: str | None, outlined: tuple[Definition, types.CodeType] | None = None) -> None:
        self.class_name, self.in_loop, self.exits, self.outlined = class_name, False, NO_EXITS, outlined

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.visit(each) for each in node]
        if not isinstance(node, ast.AST) or isinstance(node, ast.pattern | ast.arg | ast.Constant | ast.Name):
            return node
        outer = self.class_name, self.in_loop, self.exits
        new = copy.copy(node)
        for field, child in ast.iter_fields(node):
            if self._enter(node, field, *outer):
                setattr(new, field, self.visit(child))
        self.class_name, self.in_loop, self.exits = outer
        if isinstance(node, Loop) and self.outlined and self._is_own(node) and can_be_outlined(node, self.outlined[0]):
            return self._in_stretches(new, Part(node, *self.outlined))
        handler = getattr(self, f"_{type(node).__name__}", None)
        return (handler and handler(new)) or new

    def _enter(self, node: ast.AST, field: str, class_name: str | None, in_loop: bool, exits: Exits) -> bool:
        """Whether the field is rewritten."""
        self.class_name = node.name if isinstance(node, ast.ClassDef) and field == "body" else class_name
        self.in_loop = in_loop or isinstance(node, ast.While | ast.For)
        if isinstance(node, ast.While):
            exits = frozenset([False])
        elif isinstance(node, ast.stmt):
            exits = _exits_of(node) if in_loop and isinstance(node, ast.If) else NO_EXITS
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
            exits = frozenset(not outcome for outcome in exits)
        self.exits = exits
        is_function = isinstance(node, Definition | ast.AsyncFunctionDef)
        return field not in ("annotation", "returns", "type_params") and not (is_function and field == "body")

    def _is_own(self, loop: Loop) -> bool:
        """Rather than a class's."""
        classes = (each for each in ast.walk(self.outlined[0]) if isinstance(each, ast.ClassDef))  # type: ignore[index]
        return not any(loop in ast.walk(each) for each in classes)

    def _in_stretches(self, loop: Any, part: Part) -> ast.stmt:
        PARTS.append(part)
        name, outputs = f"_stretches_{len(PARTS)}_", "".join(f"{each}, " for each in part.outputs)
        whole: Any = ast.parse(_STRETCHES.format(name=name, outputs=outputs)).body[0]
        for node in ast.walk(whole):
            ast.copy_location(node, part.header)
        start, inner, turns = whole.body[0], whole.body[1].body[0], whole.body[1].body[0].iter
        wrapper = ast.Name(part.wrapper, ast.Load()) if part.wrapper else None
        start.value = _call("Stretches", part.header, len(PARTS) - 1, wrapper, *self.visit(part.sequences))
        if isinstance(loop, ast.For):
            inner.target, inner.iter, inner.body = loop.target, self._unpacked(loop.target, turns, True), loop.body
        else:
            inner.body[0].test, inner.body[1:] = self._truth(loop.test), loop.body
        return whole  # type: ignore[no-any-return]

    def _site(self) -> int:
        """It tells `exits_at` which outcomes may end a loop."""
        return len(EXITS) * next(_sites) + EXITS.index(self.exits)

    def _mangled(self, name: str) -> str:
        owner = (self.class_name or "").lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    def _truth(self, test: ast.expr) -> ast.expr:
        is_settled = isinstance(test, ast.Constant | ast.Compare | ast.BoolOp | ast.UnaryOp)
        return test if is_settled else _call("truth", test, test)

    def _BinOp(self, node: ast.BinOp) -> Any:
        return _call(BINARY[type(node.op)], node, node.left, node.right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            node.operand = self._truth(node.operand)
        elif not isinstance(node.operand, ast.Constant):
            return _call(UNARY[type(node.op)], node, node.operand)

    def _BoolOp(self, node: ast.BoolOp) -> None:
        node.values = [self._truth(value) for value in node.values]

    def _If(self, node: Any) -> None:
        node.test = self._truth(node.test)

    _While = _IfExp = _Assert = _If

    def _Compare(self, node: ast.Compare) -> Any:
        kinds, operands = [type(each) for each in node.ops], [node.left, *node.comparators]
        if ast.Is in kinds or ast.IsNot in kinds:
            if len(kinds) > 1 or any(isinstance(each, ast.Constant) for each in operands):
                return node
            test = _call("is_same", node, *operands, self._site())
            return test if kinds[0] is ast.Is else ast.UnaryOp(ast.Not(), test)
        if len(kinds) > 1:
            links: list[ast.expr] = [_call("Link", each, each, self._site()) for each in operands]
            node.left, *node.comparators = links
            return node
        if kinds[0] in COMPARISONS:
            return _call(COMPARISONS[kinds[0]], node, *operands, self._site())
        test = _call("is_in", node, *operands)
        return test if kinds[0] is ast.In else ast.UnaryOp(ast.Not(), test)

    def _Attribute(self, node: ast.Attribute) -> Any:
        if isinstance(node.ctx, ast.Load):
            return _call("attribute", node, node.value, self._mangled(node.attr))
        node.value = _call("attributes", node, node.value)

    def _Subscript(self, node: ast.Subscript) -> Any:
        if isinstance(node.ctx, ast.Load):
            return _call("item", node, node.value, node.slice)
        node.value = _call("items", node, node.value)

    def _AugAssign(self, node: Any) -> Any:
        target, name = node.target, f"i{BINARY[type(node.op)]}"
        if isinstance(target, ast.Name):
            return ast.Assign([target], _call(name, node, ast.Name(target.id, ast.Load()), node.value))
        # Python reads from the proxy, applies the operator to what it gives, and stores through the proxy.
        target.value.func.attr = f"updated_{target.value.func.attr}"

    def _Call(self, node: ast.Call) -> None:
        node.func = _call("callee", node.func, node.func)

    def _keyword(self, node: ast.keyword) -> None:
        node.value = node.value if node.arg else _call("seen", node.value, node.value)

    def _Dict(self, node: ast.Dict) -> None:
        node.values = [value if key else _call("seen", value, value) for key, value in zip(node.keys, node.values)]
        node.keys = [key and _as_key(key) for key in node.keys]

    def _DictComp(self, node: ast.DictComp) -> None:
        node.key = _as_key(node.key)

    def _Set(self, node: ast.Set) -> None:
        node.elts = list(map(_as_key, node.elts))

    def _SetComp(self, node: ast.SetComp) -> None:
        node.elt = _as_key(node.elt)

    def _For(self, node: Any) -> None:
        node.iter = self._unpacked(node.target, _call("iterate", node.iter, node.iter), each=True)

    def _comprehension(self, node: ast.comprehension) -> None:
        self._For(node)
        node.ifs = [self._truth(test) for test in node.ifs]

    def _Starred(self, node: Any) -> None:
        if isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            node.value = _call("iterate", node, node.value)

    _YieldFrom = _Starred

    def _Assign(self, node: ast.Assign) -> Any:
        if len(node.targets) == 1:
            node.value = self._unpacked(node.targets[0], node.value)
        elif any(map(_pattern_of, node.targets)):
            # Each target gets its own view of the one value.
            node.value = _call("unpack_for_each", node.value, node.value, tuple(map(_pattern_of, node.targets)))
            node.targets = [ast.Tuple(node.targets, ast.Store())]

    def _unpacked(self, target: ast.expr, value: ast.expr, each: bool = False) -> ast.expr:
        pattern = _pattern_of(target)
        return _call("unpack_each" if each else "unpack", value, value, pattern) if pattern else value

    def _withitem(self, node: ast.withitem) -> None:
        pattern = _pattern_of(node.optional_vars) if node.optional_vars else None
        node.context_expr = _call("manager", node.context_expr, node.context_expr, pattern)

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return _call("joined", node, *node.values)

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        return _call("formatted", node, node.value, node.conversion, node.format_spec or "")

    def _Match(self, node: ast.Match) -> None:
        node.subject = _call("subject", node.subject, node.subject)

    def _Import(self, node: ast.stmt) -> Any:
        return ast.With([ast.withitem(_call("suspended", node))], [node])

    _ImportFrom = _Import

    def _FunctionDef(self, node: Any) -> None:
        node.decorator_list = [_call("callee", each, each) for each in node.decorator_list]

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> None:
        self._FunctionDef(node)
        node.bases = [base if isinstance(base, ast.Starred) else _call("seen", base, base) for base in node.bases]


def _pattern_of(target: ast.expr) -> Any:
    """None for one name. For a sequence, a tuple of its items' patterns, with `...` for a starred one."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_pattern_of, target.elts)) or (...,)
    return ... if isinstance(target, ast.Starred) else None


def _linked(code: types.CodeType, originals: dict[Any, types.CodeType], name: str) -> types.CodeType:
    """With the hooks in the place of their placeholder, and the inner functions and names of the original."""

    def link(constant: Any) -> Any:
        if isinstance(constant, types.CodeType):
            original = None if _is_rewritten(constant) else originals.get(identity(constant))
            return original or _linked(constant, originals, name)
        if type(constant) is str:
            return HOOKS if constant == _PLACEHOLDER else constant.replace(INNER, name)
        return constant

    constants = tuple(map(link, code.co_consts)) + (HOOKS,) * _is_rewritten(code)
    return code.replace(co_consts=constants, co_qualname=code.co_qualname.replace(INNER, name))


def _is_rewritten(code: types.CodeType) -> bool:
    return code.co_name in (INNER, "<genexpr>") or _PLACEHOLDER in code.co_consts


def rewritten(code: types.CodeType, definition: Definition, hands_over: bool) -> types.CodeType:
    """Code with the same parameters and cells, which can take the place of the original."""
    body: Any = definition.body
    body = [ast.copy_location(ast.Return(body), body)] if isinstance(definition, ast.Lambda) else body
    body = _Rewriter(enclosing_class(code.co_qualname), (definition, code) if hands_over else None).visit(body)
    try:
        new = recompiled(code, definition.args, body, definition)
    except SyntaxError:
        if not hands_over:
            raise
        return rewritten(code, definition, False)  # Python limits how deeply loops nest
    originals = {identity(each): each for each in codes_in(code)}
    return _linked(new, originals, code.co_qualname).replace(co_name=code.co_name)


def rewritten_text(text: str | bytes, filename: str, mode: str) -> types.CodeType:
    """For `eval` or `exec`."""
    tree = ast.parse(text.strip() if mode == "eval" else text, filename, mode)
    code = _linked(compiled(_Rewriter(None).visit(tree), filename, mode), {}, "")
    define(code, tree)  # type: ignore[arg-type]  # so that its functions have source
    return code


@functools.cache
def _forwarder(count: int) -> types.CodeType:
    cells = ", ".join(f"cell{at}" for at in range(count))
    text = f"def outer({cells}):\n def inner(*a, **k):\n  return {_PLACEHOLDER!r}.__call__(*a, **k)\n  ({cells})"
    return list(codes_in(compiled(ast.parse(text), "", "exec")))[1]


def forwarding(code: types.CodeType, target: Callable[..., Any]) -> types.CodeType:
    """Code that can take the place of the original, and only passes its arguments to `target`."""
    new = _forwarder(len(code.co_freevars)).replace(co_filename=code.co_filename)
    constants = tuple(target if each == _PLACEHOLDER else each for each in new.co_consts)
    return new.replace(co_consts=constants, co_name=code.co_name, co_qualname=code.co_qualname)
