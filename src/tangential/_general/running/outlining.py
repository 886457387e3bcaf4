"""Makes a function of a loop, so that the compiler can take over its remaining turns."""

from __future__ import annotations

import ast
import copy
import types
from collections.abc import Iterable, Iterator
from typing import Any

from tangential._source.scopes import READ_THE_FRAME
from tangential._source.syntax_trees import define

Loop = ast.For | ast.While
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp
_DECLARATIONS = ast.Global, ast.Nonlocal
_EXITS = ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Delete, ast.Import, ast.ImportFrom
_WORK = {ast.BinOp: 1, ast.AugAssign: 1, ast.Subscript: 1, ast.Call: 3}
_INNER_TURNS = 10


def _walk(nodes: Iterable[ast.AST], skipped: ast.AST | None = None) -> Iterator[ast.AST]:
    pending = list(nodes)
    for node in pending:
        if node is not skipped:
            yield node
            pending += ast.iter_child_nodes(node)


def _names(nodes: Iterable[ast.AST], context: Any = ast.expr_context) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _work(node: ast.AST) -> int:
    """A guess at the steps that it puts on the tape."""
    inside = _WORK.get(type(node), 0) + sum(map(_work, ast.iter_child_nodes(node)))
    return inside * (_INNER_TURNS if isinstance(node, Loop | ast.ListComp) else 1)


def can_be_outlined(loop: Loop, function: ast.AST) -> bool:
    inside, outside = list(ast.walk(loop)), list(_walk([function], loop))
    in_closures = _names(_walk(node for node in outside[1:] if isinstance(node, _SCOPES)))
    declared = {name for node in outside if isinstance(node, _DECLARATIONS) for name in node.names}
    attributes = (node.attr for node in inside if isinstance(node, ast.Attribute))
    return not (
        loop.orelse
        or any(isinstance(node, (*_EXITS, *_DECLARATIONS, *_SCOPES[:-1], ast.Match, ast.Try)) for node in inside)
        or _names(inside) & READ_THE_FRAME
        or _names(inside, ast.Store) & (in_closures | declared)
        or any(name.startswith("__") and not name.endswith("__") for name in attributes)
    )


class Part:
    """A `for` goes over `sequences`, by way of `wrapper` if that is `zip` or `enumerate`."""

    def __init__(self, loop: Loop, function: Any, code: types.CodeType) -> None:
        self.loop, self.filename, self.name = loop, code.co_filename, code.co_name
        self.header = loop.iter if isinstance(loop, ast.For) else loop.test
        self.wrapper, self.sequences = _sources(loop)
        self.runs_once = loop in function.body  # in each call of its function
        self.work = sum(map(_work, loop.body))
        self.refusals: set[Any] = set()
        self.written: set[str] = set()  # the variables whose values the loop is known to change
        variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        inside = list(_walk([loop], getattr(loop, "iter", None)))
        self.helpers = _helpers(function, loop, _names(inside))
        read = _names(_walk(self.helpers)) | _names(inside)
        self.inputs = sorted(read & variables - {_name_of(each) for each in self.helpers})
        self.outputs = sorted(_names(inside, ast.Store) & variables & _read_after(function, loop))
        self._functions: dict[Any, types.CodeType] = {}

    def code(self, names: tuple[str, ...], written: int, count: int) -> types.CodeType:
        """It takes these variables and `count` sequences. It returns the outputs, and then the first few variables."""
        if (key := (names, written, count)) not in self._functions:
            rests = [f"sequence_{at}_" for at in range(count)]
            given, results = ("".join(f"{name}, " for name in each) for each in (names[:written], self.outputs))
            source = {"zip": "zip({})", "enumerate": "enumerate({})"}.get(self.wrapper, "{}").format(", ".join(rests))
            heading = f"def {self.name.strip('<>')}({', '.join((*names, *rests))}):"
            text = f"{heading}\n given_ = ({given})\n {source or 0}\n return ({results}*given_,)"
            module: Any = ast.parse(text)
            for node in ast.walk(module):
                ast.copy_location(node, self.loop)
            definition, loop = module.body[0], copy.copy(self.loop)
            loop.iter = definition.body[1].value  # type: ignore[union-attr]
            definition.body[1:2] = *self.helpers, loop
            whole = compile(module, self.filename, "exec", dont_inherit=True)
            code = next(each for each in whole.co_consts if isinstance(each, types.CodeType))
            self._functions[key] = code = code.replace(co_qualname=f"{self.name}.<loop of {written} {names}>")
            define(code, definition)
        return self._functions[key]


def _sources(loop: Loop) -> tuple[str, list[ast.expr]]:
    match source := getattr(loop, "iter", None):
        case ast.Call(ast.Name("zip" | "enumerate" as name), [_, *_] as given, []):
            if not any(isinstance(each, ast.Starred) for each in given):
                return name, list(given)
    return "", [source] if source else []


def _name_of(statement: Any) -> str | None:
    """Of a local function that would be the same wherever it was defined."""
    is_lambda = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Lambda)
    if not (isinstance(statement, ast.FunctionDef) or (is_lambda and len(statement.targets) == 1)):
        return None
    function = statement.value if is_lambda else statement
    if any(isinstance(node, _DECLARATIONS) for node in ast.walk(function)):
        return None
    if function.args.defaults or function.args.kwonlyargs or getattr(function, "decorator_list", None):
        return None
    return getattr(statement.targets[0], "id", None) if is_lambda else statement.name


def _helpers(function: Any, loop: Loop, used: set[str]) -> list[ast.stmt]:
    """The local functions that the loop calls. They go with it, so what they capture becomes an argument."""
    nodes, found = list(ast.walk(function)), list[ast.stmt]()
    for statement in reversed([each for each in function.body if each.end_lineno < loop.lineno]):
        if (name := _name_of(statement)) in used:
            stores = (
                x.id if isinstance(getattr(x, "ctx", None), ast.Store) and hasattr(x, "id") else None for x in nodes
            )
            if [*stores, *(x.name for x in nodes if isinstance(x, ast.FunctionDef))].count(name) == 1:
                found.insert(0, statement)
                used = used | _names(ast.walk(statement))
    return found


def _read_after(function: ast.AST, loop: Loop) -> set[str]:
    outside = list(_walk([function], loop))
    if _names(outside) & READ_THE_FRAME - {"super"}:
        return _names(ast.walk(loop))
    around = [node for node in outside if isinstance(node, Loop) and loop in ast.walk(node)]
    later = [node for node in outside if getattr(node, "lineno", 0) >= loop.lineno]
    # The loop's own targets are assigned again before it reads them.
    repeated = _names(_walk(around)) - (_names(ast.walk(loop.target)) if isinstance(loop, ast.For) else set())
    return _names(later) | repeated | _names(_walk(around, loop))
