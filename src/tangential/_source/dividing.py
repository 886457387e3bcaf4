"""Divides a function into a *head*, which mentions nothing that is differentiated, and the *tail* that follows it."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from tangential._source.recompiling import codes_in, identity, recompiled
from tangential._source.scopes import READ_THE_FRAME, Liveness, Scope, assigned_in
from tangential._source.syntax_trees import define

# A test of the names that an assignment reads, other than variables that are differentiated, and of what it calls.
IsFixed = Callable[[ast.expr], bool]
_NESTS_NOTHING = ast.BinOp, ast.UnaryOp, ast.Tuple, ast.List, ast.Starred, ast.Subscript, ast.Slice, ast.Constant
_NESTS_NOTHING += ast.keyword, ast.operator, ast.unaryop, ast.expr_context  # type: ignore[assignment]


class Indivisible(Exception):
    pass


def _mentions(statements: Iterable[ast.AST]) -> set[str]:
    """Words in strings count too, since `eval` and some libraries look those up in the caller's frame."""
    found = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif isinstance(node, ast.Call):
            found.update(_words(node))
    return found


def _words(call: ast.Call) -> list[str]:
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    return re.findall(r"\w+", " ".join(str(each.value) for each in given if isinstance(each, ast.Constant)))


def _reads_frame(statements: Iterable[ast.AST]) -> bool:
    """Other than for the words of a constant string."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "eval"]
    shown = {call.func for call in calls if call.args and isinstance(call.args[0], ast.Constant)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in shown}
    return not READ_THE_FRAME.isdisjoint(names.union(*map(_words, calls)))


def _returns(node: ast.AST) -> bool:
    inside = () if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ast.iter_child_nodes(node)
    return isinstance(node, ast.Return) or any(map(_returns, inside))


def _can_wait(node: ast.AST, active: set[str], is_fixed: IsFixed) -> bool:
    """Whether it has no effect but to bind names, and reads nothing that the head could change."""
    match node:
        case ast.FunctionDef(decorator_list=[], args=ast.arguments(defaults=[], kwonlyargs=[])):
            return True
        case ast.Assign(targets, value):
            stores = (each for target in targets for each in ast.walk(target))
            writes = any(isinstance(each, ast.Attribute | ast.Subscript) for each in stores)
            return not writes and _can_wait(value, active, is_fixed)
        case ast.Lambda(ast.arguments(defaults=[], kwonlyargs=[])):
            return True
        case ast.Name() | ast.Attribute() if is_fixed(node):
            return True
        case ast.Name(name):
            return name in active
        case ast.Attribute(value):
            return _can_wait(value, active, is_fixed)
        case ast.Call(function, arguments, keywords):
            return is_fixed(function) and all(_can_wait(each, active, is_fixed) for each in (*arguments, *keywords))
    inside = ast.iter_child_nodes(node)
    return isinstance(node, _NESTS_NOTHING) and all(_can_wait(each, active, is_fixed) for each in inside)


def _sort(statements: list[ast.stmt], points: list[str], is_fixed: IsFixed) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The longest head among them, and the statements that it passes over."""
    head, waiting, active = list[ast.stmt](), list[ast.stmt](), set(points)
    for statement in statements:
        if active.isdisjoint(_mentions([statement]) | assigned_in(statement).keys()) and not _returns(statement):
            head.append(statement)
        elif _can_wait(statement, active, is_fixed):
            waiting.append(statement)
            active.update([statement.name] if isinstance(statement, ast.FunctionDef) else assigned_in(statement))
        else:
            break
    return head, [each for each in waiting if head and statements.index(each) < statements.index(head[-1])]


class Division:
    """The head returns its variables. It ends with the statement at `line`, or else as late as it can.

    Plain assignments from the differentiated parameters, as in `a, b = theta`, are `deferred` to the tail.
    Raises Indivisible.
    """

    def __init__(self, code: CodeType, definition: Any, line: int | None, points: list[str], is_fixed: IsFixed) -> None:
        scope, statements = Scope(definition), definition.body if isinstance(definition, ast.FunctionDef) else []
        start = [statement for statement in statements[:-1] if line is None or _first_line(statement) <= line]
        head, self.deferred = _sort(start, points, is_fixed)
        declares = any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(definition))
        is_mangled = any(name.startswith("__") for name in scope.local)
        if not head or (line or 0) > (head[-1].end_lineno or 0) or scope.is_generator or declares or is_mangled:
            raise Indivisible
        self.points, self.last_line, self._definition = points, head[-1].end_lineno, definition
        count = len(head) + len(self.deferred)
        self._tail = [*self.deferred, *statements[count:]]
        first, second = (Scope(_with_body(definition, definition.args, body)) for body in (head, self._tail))
        rebound = {name for statement in self._tail for name in assigned_in(statement)} & second.local
        if first.free & scope.local or first.cells & rebound or _reads_frame(statements):
            raise Indivisible
        # Not all that the classes in the head bind is a variable.
        self.variables = sorted(first.local.intersection(code.co_varnames + code.co_cellvars) - set(points))
        self.live = sorted(Liveness(self._tail, frozenset()).on_entry.intersection(self.variables))
        self.made = [name for name in self.live if name not in scope.parameters]
        # A copy, since the original must be free to die with its function.
        self._code, self._tails = code.replace(), dict[Any, CodeType]()
        self.head = self._compile(definition.args, [*head, *_parsed("return {**locals()}", head[-1])])

    def tail(self, names: tuple[str, ...], unbound: tuple[str, ...]) -> CodeType:
        """It takes these variables, and forgets those that the head has left unbound."""
        if (key := (names, unbound)) not in self._tails:
            text = f"def f({', '.join(names)}): {'del ' + ', '.join(unbound) if unbound else 0}"
            (heading,) = _parsed(text, self._tail[0])
            self._tails[key] = self._compile(heading.args, [*heading.body * bool(unbound), *self._tail])
        return self._tails[key]

    def _compile(self, parameters: ast.arguments, body: list[ast.stmt]) -> CodeType:
        code, originals = self._code, {identity(each): each for each in codes_in(self._code)}
        new = recompiled(code, parameters, body, self._definition)
        constants = (originals.get(identity(x), x) if isinstance(x, CodeType) else x for x in new.co_consts)
        new = new.replace(co_consts=tuple(constants), co_name=code.co_name, co_qualname=code.co_qualname)
        define(new, _with_body(self._definition, parameters, body))
        return new


def _first_line(statement: ast.stmt) -> int:
    return (*getattr(statement, "decorator_list", ()), statement)[0].lineno


def _with_body(definition: ast.FunctionDef, parameters: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    new = copy.copy(definition)
    new.args, new.body = parameters, body
    return new


def _parsed(text: str, place: ast.AST) -> Any:
    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    return module.body
