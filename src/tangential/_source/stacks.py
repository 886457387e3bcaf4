"""Making a call, or raising an error, under frames that seem to stand at the user's lines."""

from __future__ import annotations

import ast
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from tangential._diagnostics import LIBRARY, Location


def _frame_at(location: Location) -> types.CodeType:
    """Code that keeps the result of `go()`, or raises `error`."""
    tree = ast.parse("if go is None: raise error\nelse: results.append(go())")
    end = location.end_column or location.column + len(location.split_line()[1].encode())
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            node.lineno = node.end_lineno = location.line  # type: ignore[attr-defined]
            node.col_offset, node.end_col_offset = location.column, max(end, location.column)  # type: ignore[attr-defined]
    return compile(tree, location.filename, "exec").replace(co_name=location.function, co_qualname=location.function)


def _users_places(location: Location | None) -> list[Location]:
    return [each for each in location.chain() if each.function != LIBRARY] if location else []


def _globals_of(filename: str) -> dict[str, Any]:
    """A notebook's cells have no module of their own."""
    spaces = (object.__getattribute__(each, "__dict__") for each in list(sys.modules.values()) if _is_module(each))
    return next((each for each in spaces if each.get("__file__") == filename), vars(sys.modules["__main__"]))


def _is_module(value: Any) -> bool:
    return issubclass(type(value), types.ModuleType)


def raise_at(location: Location | None, error: BaseException) -> NoReturn:
    go: Callable[[], None] | None = None
    for each in _users_places(location):
        go = functools.partial(exec, _frame_at(each), {"go": go, "error": error, "results": []})
    if go is not None:
        go()
    raise error


class Stack:
    """For functions that report their caller's module and line, as those of `warnings` and `logging` do."""

    def __init__(self, location: Location | None) -> None:
        self.frames = [(_frame_at(each), _globals_of(each.filename)) for each in _users_places(location)]

    def call(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        go, results = functools.partial(function, *arguments), list[Any]()
        for code, space in self.frames:
            go = functools.partial(exec, code, space, {"go": go, "results": results})
        try:
            results.append(go())
        except Exception as error:
            traceback = error.__traceback__
            for _ in range(len(self.frames) + 1):  # `raise_at` adds them to any error that leaves compiled code
                traceback = traceback and traceback.tb_next
            error.__traceback__ = traceback
            raise
        return results[0]
