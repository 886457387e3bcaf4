"""Raising from compiled code with the user's lines in the traceback."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any, NoReturn

from tangential._diagnostics import LIBRARY, Location
from tangential._ir.nodes import Operation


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


def site_for(name: str, attribute: Any, location: Location | None) -> Callable[..., Any]:
    """What native code calls for a failed check, with its `Failure`, or for a callback, with its handler."""

    def fail(memory: Any, *details: int) -> NoReturn:
        raise_at(location, attribute.exception(attribute.template.format(*details)))

    def call_back(memory: Any, *operands: Any) -> Any:
        try:
            return attribute(memory, *operands)
        except Exception as error:
            raised = error
        traceback = raised.__traceback__
        while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith("tangential._"):
            traceback = traceback.tb_next
        raise_at(location, raised.with_traceback(traceback))

    return fail if name == "check" else call_back


def attribute_of(site: Operation) -> Any:
    return site.attributes["failure" if site.name == "check" else "handler"]
