"""Raising from compiled code with the user's lines in the traceback."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from tangential._diagnostics import LIBRARY, Location


def _frame_at(location: Location) -> Any:
    """Code that evaluates `go()`, or raises `error`, and seems to stand at the location."""
    tree = ast.parse("if go is None: raise error\nelse: go()")
    end = location.end_column or location.column + len(location.split_line()[1].encode())
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            node.lineno = node.end_lineno = location.line  # type: ignore[attr-defined]
            node.col_offset, node.end_col_offset = location.column, max(end, location.column)  # type: ignore[attr-defined]
    return compile(tree, location.filename, "exec").replace(co_name=location.function, co_qualname=location.function)


def raise_at(location: Location | None, error: BaseException) -> NoReturn:
    go: Callable[[], None] | None = None
    for each in location.chain() if location else ():
        if each.function != LIBRARY:
            go = functools.partial(exec, _frame_at(each), {"go": go, "error": error})
    if go is not None:
        go()
    raise error


@dataclass(slots=True)
class Site:
    """What native code calls for a failed check, whose `action` is a `Failure`, or for a callback, with its handler."""

    action: Any
    location: Location | None

    def __call__(self, memory: Any, *operands: Any) -> Any:
        action = self.action
        if not callable(action):
            raise_at(self.location, action.exception(action.template.format(*operands)))
        try:
            return action(memory, *operands)
        except Exception as error:
            raised = error
        traceback = raised.__traceback__
        while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("tangential._"):
            traceback = traceback.tb_next
        raise_at(self.location, raised.with_traceback(traceback))
