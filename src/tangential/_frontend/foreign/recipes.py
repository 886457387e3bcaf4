"""Foreign results that the library can give a derivative: sparse matrices, and minima.

SciPy makes each matrix, which has no derivative. Beside it the library makes a *recipe*: a function that multiplies by
it, written on what it was made from. Products and solves take their derivatives from that, and any other use is an
error. Recipes cost time, so they are made only for a function that has failed without them.

A minimizer runs in Python too, and in that attempt its *follower* takes the result.
"""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import Any

from tangential import _intrinsics
from tangential._frontend.admission.examples import Inventor
from tangential._frontend.boundary.forbidding import may_vary
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of, type_of
from tangential._frontend.values.stand_ins import Keywords, Opaque
from tangential._intrinsics.registry import FOLLOWERS, RECIPES, native
from tangential._source.origins import module_of


def is_followed(trace: Trace, function: Any, arguments: tuple[Any, ...], result: Any) -> bool:
    """Whether this attempt makes recipes, and the call has a follower, or makes or reads a sparse matrix that is not
    for editing.

    Nothing may then change a matrix, so a rehearsal can make the call again.
    """
    if _follower(trace, function):
        trace.observed.could_use_recipes = True
        return trace.plan.uses_recipes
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


def followed(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords, result: Any) -> Any:
    """What stands for the result from now on."""
    follower = _follower(trace, function) if trace.plan.uses_recipes else None
    if follower is None or not _takes(follower.function, (result, *arguments), keywords):
        return result
    return trace.interpreter.call(follower.function, (result, *arguments), keywords)


def for_trial(trace: Trace, function: Any, keywords: Keywords) -> Keywords:
    return {**keywords, **follower.in_trials} if (follower := _follower(trace, function)) else keywords


def _follower(trace: Trace, function: Any) -> Any:
    return FOLLOWERS.get(function) if trace.here.depth and isinstance(function, FunctionType) else None


def _takes(function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def make(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords, result: Any) -> None:
    """For a result that may depend on a differentiated value. Ints and bools do not add as a recipe does."""
    if not is_sparse(type_of(result)) or result.example.ndim != 2 or result.example.dtype.kind not in "fc":
        return
    is_named = isinstance(function, MethodCall) or module_of(function) == "_operator"
    maker = RECIPES.get(name_of(function).strip("._") if is_named else function)
    leaves = leaves_of((arguments, tuple(keywords.values())))
    if maker is None or not any(_recipe_of(trace, x) if isinstance(x, Opaque) else may_vary(x) for x in leaves):
        return
    if _takes(maker, given := (constant(trace, result), *arguments), keywords):
        trace.kept.recipes[result.handle] = trace.interpreter.call(maker, given, keywords)


@native(_intrinsics.length_in_trial)
def _length_in_trial(trace: Trace, result: Any) -> int:
    return Inventor(trace).integer(result.shape[0], 0)


@native(_intrinsics.recipe_of)
def _recipe_of(trace: Trace, matrix: Any) -> Any:
    return trace.kept.recipes.get(matrix.handle) if isinstance(matrix, Opaque) else None


@native(_intrinsics.constant_object)
def constant(trace: Trace, matrix: Any) -> Any:
    if not isinstance(matrix, Opaque) or matrix.is_given:
        return matrix
    return Opaque(trace.builder.scalar("detach", matrix.handle), matrix.cls, matrix.example)
