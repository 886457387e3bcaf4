"""Sparse matrices whose entries are differentiated.

SciPy makes each matrix, which has no derivative. Beside it the library makes a *recipe*: a function that multiplies by
it, written on what it was made from. Products and solves take their derivatives from that, and any other use is an
error. Recipes cost time, so they are made only for a function that has failed without them.
"""

from __future__ import annotations

import inspect
from typing import Any

from tangential import _intrinsics
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Keywords, Opaque
from tangential._intrinsics.registry import RECIPES, native
from tangential._source.origins import module_of


def maker_for(trace: Trace, function: Any, result: Any) -> Any:
    """The library's function that makes a recipe for the result of this call, if one is wanted."""
    if not trace.here.depth or not is_sparse(type(result)) or getattr(result, "ndim", None) != 2:
        return None
    is_named = isinstance(function, MethodCall) or module_of(function) == "_operator"
    maker = RECIPES.get(name_of(function).strip("._") if is_named else function)
    trace.observed.could_use_recipes |= maker is not None
    return maker if trace.plan.uses_recipes else None


def make(trace: Trace, maker: Any, matrix: Opaque, arguments: tuple[Any, ...], keywords: Keywords) -> None:
    trace.kept.keep(None)
    try:
        inspect.signature(maker).bind(matrix, *arguments, **keywords)
    except TypeError:
        return
    trace.kept.recipes[matrix.handle] = trace.interpreter.call(maker, (_constant(trace, matrix), *arguments), keywords)


@native(_intrinsics.recipe_of)
def _recipe_of(trace: Trace, matrix: Any) -> Any:
    return trace.kept.recipes.get(matrix.handle) if isinstance(matrix, Opaque) else None


@native(_intrinsics.constant_matrix)
def _constant(trace: Trace, matrix: Any) -> Any:
    if not isinstance(matrix, Opaque) or matrix.is_given:
        return matrix
    return Opaque(trace.builder.scalar("detach", matrix.handle), matrix.cls, matrix.example)
