"""Derivatives for what SciPy makes in Python: sparse matrices, and minima.

SciPy makes each matrix, which has no derivative. Beside it the library makes a *recipe*: a function that multiplies by
it, written on what it was made from. Products and solves take their derivatives from that, and any other use is an
error. Recipes cost time, so they are made only for a function that has failed without them.

So are *followers*, which run a solver and give its result a derivative.
"""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import Any

from tangential import _intrinsics
from tangential._frontend.boundary import callbacks
from tangential._frontend.boundary.forbidding import may_vary
from tangential._frontend.foreign import columns
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Closure, Method, Native
from tangential._frontend.values.holes import Hole
from tangential._frontend.values.queries import leaves_of, type_of
from tangential._frontend.values.stand_ins import Keywords, Opaque
from tangential._intrinsics.registry import FOLLOWERS, RECIPES, native
from tangential._ir.nodes import FLOAT64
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


@native(_intrinsics.constant_object)
def constant(trace: Trace, matrix: Any) -> Any:
    if not isinstance(matrix, Opaque) or matrix.is_given:
        return matrix
    return Opaque(trace.builder.scalar("detach", matrix.handle), matrix.cls, matrix.example)


def follow(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords, options: dict[str, Any]) -> Any:
    """NotImplemented if it is an ordinary foreign call. `options` are those of the callback."""
    if not (trace.here.depth and isinstance(function, FunctionType) and (follower := FOLLOWERS.get(function))):
        return NotImplemented
    try:
        inspect.signature(follower).bind(None, *arguments, **keywords)
    except TypeError:
        return NotImplemented
    trace.observed.could_use_recipes = True
    if not trace.plan.uses_recipes:
        return NotImplemented

    def search(trace: Trace, like: Any) -> Any:
        given = tuple(columns.handed_over(trace, each) for each in arguments)
        settings: Any = options | {"like": Opaque(Hole(FLOAT64)) if like is ... else like, "repeats": True}
        return callbacks.call_back(trace, function, given, keywords, **settings)

    return trace.interpreter.call(follower, (Native(search), *arguments), keywords)


@native(_intrinsics.parameter_count)
def _parameter_count(trace: Trace, function: Any) -> int:
    if isinstance(function, Method):
        return _parameter_count(trace, function.parts[0]) - 1
    if not isinstance(function, Closure | FunctionType) or hasattr(function, "__wrapped__"):
        trace.refuse("the number of this function's parameters is not known", "give their starting values")
    return int((function.label.code if isinstance(function, Closure) else function.__code__).co_argcount)
