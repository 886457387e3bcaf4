"""Compiling new statements as if they were the body of an existing function."""

import __future__

import ast
import copy
import itertools
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

INNER = "<rewritten>"  # the name of the new code


def enclosing_class(qualified_name: str) -> str | None:
    pairs = itertools.pairwise(qualified_name.split("."))
    classes = [name for name, following in pairs if "<" not in name and following != "<locals>"]
    return classes[-1] if classes else None


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for child in code.co_consts:
        if isinstance(child, CodeType):
            yield child
            yield from codes_in(child)


def identity(code: CodeType) -> Any:
    """What an inner function has in common with the original that it was compiled again from."""
    return code.co_name, code.co_freevars, frozenset(code.co_positions())


def compiled(tree: Any, filename: str, mode: str, flags: int = 0) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.fix_missing_locations(tree), filename, mode, flags, dont_inherit=True)


def recompiled(code: CodeType, parameters: ast.arguments, body: list[ast.stmt], place: ast.AST) -> CodeType:
    """It sees the cells of `code`, and mangles private names as that does."""
    class_name, parameters = enclosing_class(code.co_qualname), copy.deepcopy(parameters)
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for each in ast.walk(parameters):
        if isinstance(each, ast.arg):
            each.annotation = None
    module: Any = ast.parse("class owner:\n def outer():\n  global inner\n  def inner(): pass")
    owner = module.body[0]
    outer = owner.body[0]
    declaration, inner = outer.body
    owner.name, outer.name, inner.name, declaration.names = class_name or "_", "<cells>", INNER, [INNER]
    outer.args.args = [ast.arg(name) for name in code.co_freevars]
    inner.args, inner.body = parameters, body
    ast.copy_location(inner, place)
    module.body = [owner if class_name else outer]
    whole = compiled(module, code.co_filename, "exec", code.co_flags & __future__.annotations.compiler_flag)
    return next(each for each in codes_in(whole) if each.co_name == INNER)
