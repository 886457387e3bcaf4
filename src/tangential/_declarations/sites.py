"""The place where a decorator is used: its location, its scope and the syntax around it."""

import ast
import functools
import inspect
import itertools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

from tangential._diagnostics import Location


class Site:
    """The call that `frame` is making. The frame itself is not kept."""

    def __init__(self, frame: FrameType) -> None:
        code = frame.f_code
        self._span = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        line, end_line, column, end_column = self._span
        columns = column or 0, end_column if end_line == line else None
        self.location = Location(code.co_filename, line or frame.f_lineno, code.co_name, *columns)
        self.in_class_body = _is_class_body(frame)
        self._globals = frame.f_globals
        self._first_line = code.co_firstlineno
        self.local_names: dict[str, Any] = {}
        while frame.f_locals is not frame.f_globals:
            self.local_names = dict(frame.f_locals) | self.local_names
            if not _is_class_body(frame) or frame.f_back is None:
                break
            frame = frame.f_back

    def _nodes(self) -> Iterator[ast.AST]:
        return iter(_nodes_by_line(self.location.filename, self._globals).get(self.location.line, ()))

    def written_owner(self, value: object) -> tuple[type, str] | None:
        """`(Ball, "speed")` if the call says `of=Ball.speed`. The value alone has lost the class that it came from."""
        calls = (node for node in self._nodes() if isinstance(node, ast.Call) and node.col_offset == self._span[2])
        for call in calls:
            for written in [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "of")]:
                if isinstance(written, ast.Attribute):
                    owner = look_up(written.value, self._globals | self.local_names)
                    if isinstance(owner, type) and hasattr(owner, written.attr):
                        found = getattr(owner, written.attr)
                        if found is value or (inspect.ismethod(found) and found == value):
                            return owner, written.attr
        return None

    def names_in_class(self) -> set[str] | None:
        """The names in the bases and field annotations of the class being defined, or None if it has no source."""
        for node in _nodes_by_line(self.location.filename, self._globals).get(self._first_line, ()):
            if isinstance(node, ast.ClassDef):
                parts = [*node.bases, *(field.annotation for field in node.body if isinstance(field, ast.AnnAssign))]
                names = {name.id for part in parts for name in ast.walk(part) if isinstance(name, ast.Name)}
                return names | {parameter.name for parameter in getattr(node, "type_params", ())}
        return None


def _is_class_body(frame: FrameType) -> bool:
    return not frame.f_code.co_flags & inspect.CO_OPTIMIZED and "__qualname__" in frame.f_locals


def look_up(node: ast.expr, names: dict[str, Any]) -> Any:
    """What a dotted name refers to, or None. None of the user's code runs."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = look_up(node.value, names)
        # Our own names are loaded on their first use.
        return (getattr if owner is sys.modules["tangential"] else inspect.getattr_static)(owner, node.attr, None)
    return None


def definition_of(function: Any) -> ast.FunctionDef | ast.Lambda | None:
    """The syntax of a function that has just been defined, or None if there is any doubt about it."""
    if not inspect.isfunction(function):
        return None
    code = function.__code__
    nodes = _nodes_by_line(code.co_filename, function.__globals__).get(code.co_firstlineno, ())
    found = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and tuple(each.arg for each in node.args.posonlyargs + node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    return found[0] if len(found) == 1 else None


def _nodes_by_line(filename: str, module_globals: dict[str, Any]) -> dict[int, list[ast.AST]]:
    # The library's rules are annotated, and reading their files would slow every process's first call.
    if str(module_globals.get("__name__")).startswith("tangential._library."):
        return {}
    linecache.checkcache(filename)
    return _index("".join(linecache.getlines(filename, module_globals)))


@functools.lru_cache(maxsize=4)
def _index(text: str) -> dict[int, list[ast.AST]]:
    """Calls and definitions by their first line, which for a decorated one is its decorator's."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has already shown the file's warnings
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    index: dict[int, list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.Lambda | ast.FunctionDef | ast.ClassDef):
            index.setdefault((getattr(node, "decorator_list", None) or [node])[0].lineno, []).append(node)
    return index
