"""Find the syntax tree of a running function, and prove that it is the one that Python runs.

The text on disk may have changed since the import. So the text is compiled again, the way that its host compiled it,
and a definition is accepted only if it gives the same bytecode, constants and names. Positions are left out of that
comparison, so an edit elsewhere in the file does no harm.
"""

import __future__

import ast
import contextlib
import copy
import dis
import linecache
import marshal
import os
import re
import sys
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.Lambda


class SourceError(Exception):
    """A function has no source, or, if `stale`, its file no longer holds the text that was imported."""

    def __init__(self, reason: str, stale: bool) -> None:
        super().__init__(reason, stale)
        self.reason = reason
        self.stale = stale

    def __str__(self) -> str:
        return self.reason


def find_definition(code: CodeType, module_globals: dict[str, Any]) -> Definition:
    """The `def` or `lambda` that `code` came from: the same node each time, which callers must not change.

    Positions are those of `source_line`'s text. As everywhere in `ast`, columns count UTF-8 bytes.
    """
    # Keyed by identity, because code objects from different files can be equal.
    if id(code) not in _definitions:
        _definitions.setdefault(id(code), _search(code, module_globals))
        weakref.finalize(code, _definitions.pop, id(code), None)
    return _definitions[id(code)]


def define(code: CodeType, definition: Definition) -> None:
    """For code that has been compiled from this tree, and the functions inside it."""
    found, parents, tree = [(code, definition)], [code], ast.Module(list(ast.iter_child_nodes(definition)), [])  # type: ignore[arg-type]
    for parent in parents:
        for inner in (each for each in parent.co_consts if isinstance(each, CodeType)):
            parents.append(inner)
            with contextlib.suppress(SourceError):  # a class or a comprehension
                found.append((inner, _node_of(tree, _Compiled(inner, parent))))
    for each, node in found:
        _definitions[id(each)] = node
        weakref.finalize(each, _definitions.pop, id(each), None)


def source_line(filename: str, lineno: int) -> str:
    """One line of a file, cell or doctest, indented as written and without its ending. Empty if there is none."""
    lines = linecache.getlines(filename)
    if not lines and filename in _files:
        lines = _files[filename].lines
    return lines[lineno - 1].rstrip("\r\n") if 1 <= lineno <= len(lines) else ""


class _Compiled(NamedTuple):
    """A code object made from the present text, and the code that creates it."""

    code: CodeType
    parent: CodeType


class _File:
    """One version of a file's text, parsed once, and compiled at most once in each way."""

    def __init__(self, filename: str, lines: list[str]) -> None:
        self.filename = filename
        self.lines = lines
        self.text = "".join(lines)
        self._compilations: dict[tuple[str, int], dict[str, list[_Compiled]]] = {}

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text, self.filename)

    def candidates(self, code: CodeType, module_globals: dict[str, Any]) -> Iterator[list[_Compiled]]:
        """For each way that `code` may have been compiled, the code objects of the same name."""
        # A notebook's `from __future__` statement may be in an earlier cell.
        flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for host in ("pytest", "import", "notebook") if "@pytest_ar" in module_globals else ("import", "notebook"):
            if (host, flags) not in self._compilations:
                self._compilations[host, flags] = self._compile(host, flags, module_globals)
            yield self._compilations[host, flags][code.co_name]

    def _compile(self, host: str, flags: int, module_globals: dict[str, Any]) -> dict[str, list[_Compiled]]:
        units: list[str | ast.Module] = [self.text]
        if host == "notebook":
            # One statement at a time: `np.sin(x)` compiles differently when `import numpy as np` is in the same unit.
            units = [ast.Module([statement], []) for statement in self.tree.body]
        elif host == "pytest":
            units = [self._as_pytest_rewrites(module_globals)]

        by_name = defaultdict(list)
        parents = [compile(unit, self.filename, "exec", flags, dont_inherit=True) for unit in units]
        for parent in parents:
            for child in parent.co_consts:
                if isinstance(child, CodeType):
                    parents.append(child)
                    by_name[child.co_name].append(_Compiled(child, parent))
        return by_name

    def _as_pytest_rewrites(self, module_globals: dict[str, Any]) -> ast.Module:
        tree = ast.parse(self.text, self.filename)
        lambdas = [(node, copy.copy(node)) for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
        config = getattr(module_globals.get("__loader__"), "config", None)
        module_globals["@pytest_ar"].rewrite_asserts(tree, self.text.encode(), self.filename, config)
        # Older releases move every node of an assert to its start, where one lambda would pass for another.
        for node, original in lambdas:
            ast.copy_location(node, original)
        return tree


_definitions: dict[int, Definition] = {}
_files: dict[str, _File] = {}


def _search(code: CodeType, module_globals: dict[str, Any]) -> Definition:
    filename, lines = code.co_filename, _current_lines(code, module_globals)
    if str(module_globals.get("__name__")).startswith("tangential._") and (node := _own_definition(code, lines)):
        return node
    if lines:
        if filename not in _files or _files[filename].lines != lines:
            _files[filename] = _File(filename, lines)
        # IPython reloads a method by compiling it in a class of its own, which also indents its docstring anew.
        is_reloaded = code.co_qualname.startswith("__autoreload_class__.")
        wanted = _fingerprint(code, is_reloaded)
        try:
            with warnings.catch_warnings(action="ignore"):  # the import has already shown the file's warnings
                for candidates in _files[filename].candidates(code, module_globals):
                    for candidate in sorted(candidates, key=lambda candidate: _distance(candidate.code, code)):
                        if _fingerprint(candidate.code, is_reloaded) == wanted:
                            return _node_of(_files[filename].tree, candidate)
        except (SyntaxError, ValueError):  # ValueError is for a null byte
            pass
        except RecursionError:
            raise SourceError(f"{filename} is nested too deeply to parse", stale=False) from None
    # A name such as <string> is shared by unrelated texts, so a mismatch there is not an edit.
    if os.path.isfile(filename):
        raise SourceError(f"`{code.co_qualname}` in {filename} has changed since it was imported", stale=True)
    raise SourceError(f"`{code.co_qualname}` was defined in {filename}, whose text Python did not keep", stale=False)


def _own_definition(code: CodeType, lines: list[str]) -> Definition | None:
    """The library's files are long and do not change, so only the `def` is parsed, and it is not compared."""
    first = code.co_firstlineno - 1
    if "<" in code.co_name + code.co_filename[0] or not lines or not lines[first].startswith(("def ", "@")):
        return None
    header = next(at for at in range(first, len(lines)) if lines[at].startswith(("def ", "class ")))
    if not lines[header].startswith(f"def {code.co_name}("):
        return None
    last = next((at for at in range(header + 1, len(lines)) if lines[at][0] not in " \n)"), len(lines))
    return _nodes_for(ast.parse("\n" * first + "".join(lines[first:last])), code)[0]


def _current_lines(code: CodeType, module_globals: dict[str, Any]) -> list[str]:
    linecache.checkcache(code.co_filename)
    if lines := linecache.getlines(code.co_filename, module_globals):
        return lines
    if code.co_filename.startswith("<frozen "):
        return linecache.getlines(module_globals.get("__file__", ""))
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"] and len(sys.argv) < len(sys.orig_argv):
        return [line + "\n" for line in sys.orig_argv[-len(sys.argv)].split("\n")]
    # Later releases of Python 3.13 file what was typed at the prompt under its code object.
    return getattr(linecache, "_getlines_from_code", lambda code: [])(code)


def _fingerprint(constant: object, is_loose: bool) -> Any:
    """All of a constant, such as code, but its positions. Unlike `==`, this equates a NaN with itself.

    If it `is_loose`, the qualified name and the indentation of a docstring are left out too.
    """
    if isinstance(constant, slice):
        return "slice", _fingerprint((constant.start, constant.stop, constant.step), is_loose)
    if isinstance(constant, tuple):
        return "tuple", *(_fingerprint(part, is_loose) for part in constant)
    if isinstance(constant, CodeType):
        bare = constant.replace(co_consts=(), co_filename="", co_firstlineno=1, co_linetable=b"")
        parts = constant.co_consts
        if is_loose:
            bare = bare.replace(co_qualname="")
            parts = (*(re.sub("\n *", "\n", x) if type(x) is str else x for x in parts[:1]), *parts[1:])
        return marshal.dumps(bare, 2), _fingerprint(parts, is_loose)
    # Version 2 of the format does not record which objects are shared or interned. It has no slices.
    return marshal.dumps(constant, 2)  # type: ignore[arg-type]


def _distance(candidate: CodeType, code: CodeType) -> tuple[int, bool]:
    """Among definitions that compile alike, the one in the same place is the one to show in messages."""
    return abs(candidate.co_firstlineno - code.co_firstlineno), candidate.co_linetable != code.co_linetable


def _nodes_for(tree: ast.AST, code: CodeType) -> list[Definition]:
    """The definitions with the name and first line of the code."""
    found, pending, line = [], [tree], code.co_firstlineno
    for node in pending:
        first = getattr((*getattr(node, "decorator_list", ()), node)[0], "lineno", 0)
        if first <= line <= getattr(node, "end_lineno", line):
            if isinstance(node, Definition) and first == line and getattr(node, "name", "<lambda>") == code.co_name:
                found.append(node)
            pending += ast.iter_child_nodes(node)
    return found


def _node_of(tree: ast.Module, compiled: _Compiled) -> Definition:
    nodes = _nodes_for(tree, compiled.code)
    if len(nodes) > 1:
        # Several lambdas start on this line. The instruction that loads one's code has the position of its node.
        loads = (load for load in dis.get_instructions(compiled.parent) if load.argval is compiled.code)
        starts = {(load.positions.lineno, load.positions.col_offset) for load in loads if load.positions}
        nodes = [node for node in nodes if (node.lineno, node.col_offset) in starts]
    if nodes:
        return nodes[0]
    name = compiled.code.co_qualname
    if compiled.code.co_name == "<lambda>":
        raise SourceError(f"`{name}` has no recorded position to tell it by; write it with `def`", stale=False)
    raise SourceError(f"`{name}` is not a plain `def` or `lambda`", stale=False)
