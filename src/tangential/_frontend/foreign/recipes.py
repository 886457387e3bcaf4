"""Sparse matrices whose entries are differentiated.

SciPy makes each matrix, which has no derivative. Beside it the library makes a *recipe*: a function that multiplies by
it, written on what it was made from. Products and solves take their derivatives from that, and any other use is an
error. Recipes cost time, so they are made only for a function that has failed without them.
"""

from __future__ import annotations

import inspect
from typing import Any

from tangential import _intrinsics
from tangential._frontend.boundary.forbidding import may_vary
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of, type_of
from tangential._frontend.values.stand_ins import Keywords, Opaque
from tangential._intrinsics.registry import RECIPES, native
from tangential._source.origins import module_of


def is_followed(trace: Trace, function: Any, arguments: tuple[Any, ...], result: Any) -> bool:
    """Whether this attempt makes recipes, and the call makes or reads a sparse matrix that is not for editing.

    Nothing may then change a matrix, so a rehearsal can make the call again.
    """
    receiver = type_of(arguments[0]) if isinstance(function, MethodCall) else None
    classes = [cls for cls in (type(result), receiver) if is_sparse(cls)]
    if not trace.here.depth or not classes or result is None or "rand" in name_of(function):
        return False
    if getattr(classes[0], "_format", "lil") in ("lil", "dok"):
        return False
    trace.observed.could_use_recipes = True
    if trace.plan.uses_recipes:
        trace.kept.keep(None)
    return trace.plan.uses_recipes


def make(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords, result: Any) -> None:
    """For a result that may depend on a differentiated value. Ints and bools do not add as a recipe does."""
    if not is_sparse(type_of(result)) or result.example.ndim != 2 or result.example.dtype.kind not in "fc":
        return
    is_named = isinstance(function, MethodCall) or module_of(function) == "_operator"
    maker = RECIPES.get(name_of(function).strip("._") if is_named else function)
    leaves = leaves_of((arguments, tuple(keywords.values())))
    if maker is None or not any(_recipe_of(trace, x) if isinstance(x, Opaque) else may_vary(x) for x in leaves):
        return
    try:
        inspect.signature(maker).bind(result, *arguments, **keywords)
    except TypeError:
        return
    trace.kept.recipes[result.handle] = trace.interpreter.call(maker, (constant(trace, result), *arguments), keywords)


@native(_intrinsics.recipe_of)
def _recipe_of(trace: Trace, matrix: Any) -> Any:
    return trace.kept.recipes.get(matrix.handle) if isinstance(matrix, Opaque) else None


@native(_intrinsics.constant_matrix)
def constant(trace: Trace, matrix: Any) -> Any:
    if not isinstance(matrix, Opaque) or matrix.is_given:
        return matrix
    return Opaque(trace.builder.scalar("detach", matrix.handle), matrix.cls, matrix.example)
