"""Where a pandas `Series` meets arithmetic or NumPy, which the library's stand-in for it carries out."""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any

import numpy as np

from tangential._declarations.requests import Tier
from tangential._frontend.admission.describing import opaque_like
from tangential._frontend.boundary import callbacks, worlds
from tangential._frontend.data_model import objects, opaque
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.machine import flow
from tangential._frontend.numeric import conversion
from tangential._frontend.running import exchange
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Native
from tangential._frontend.values.queries import is_known
from tangential._frontend.values.stand_ins import Array, Keywords, Opaque, Variant
from tangential._intrinsics.registry import NATIVES, implementation_of, native
from tangential._intrinsics.series import labels_of, require_same_labels
from tangential._source.origins import is_scientific, module_of

# NumPy leaves these to the method of a `Series`.
_METHODS = {name: name for name in ("all", "any", "argmax", "argmin", "clip", "cumprod", "cumsum", "max", "mean")}
_METHODS |= {name: name for name in ("min", "prod", "round", "std", "sum", "var")}
_METHODS |= {"amax": "max", "amin": "min", "around": "round"}
_IN_PANDAS = frozenset({"argsort", "flip", "repeat", "rollaxis", "squeeze", "transpose"})
# These are made of ufuncs, and keep the labels as those do.
_ELEMENTWISE = frozenset(
    {"fix", "isneginf", "isposinf", "softplus", "zeta", "chebval", "hermeval", "hermval", "lagval", "legval"}
)


def _stand_in() -> Any:
    from tangential._library.pandas.series import Series  # which cannot be imported before pandas is

    return Series


# Operators and functions.


def operate(trace: Trace, name: str, *operands: Any) -> Any:
    """NotImplemented unless this is arithmetic on a `Series` and numbers."""
    if not any(map(columns.is_series, operands)) or not all(map(conversion.is_array_like, operands)):
        return NotImplemented
    if len(operands) == 2 and all(isinstance(operand, Opaque) for operand in operands):
        return foreign.call(trace, getattr(operator, f"__{name}__"), operands, {})  # which can align any labels
    return trace.interpreter.call(_stand_in().operate, (getattr(operator, f"__{name}__"), *operands))


def update(trace: Trace, name: str, left: Any, right: Any, is_shared: bool = False) -> Any:
    """An operator such as `-=`. A real `Series` gives way to a computed one, which can be differentiated."""
    in_place = getattr(operator, f"__i{name}__")
    if columns.is_computed(left):
        return trace.interpreter.call(_stand_in().update_by, (left, getattr(operator, f"__{name}__"), right))
    is_constant = is_known(right) or isinstance(right, Opaque)
    if is_shared or is_constant or worlds.is_table(left) or not columns.is_series(left):
        opaque.mutate(trace, in_place, left, right)
        return left
    result = update(trace, name, trace.interpreter.call(_stand_in().of, (left,)), right)
    message = "a `Series` that is updated in place here is used again under another name"
    error = trace.error("unsupported", message, "write `a = a + b` for `a += b`, and store the result where it belongs")
    given = (exchange.CURRENT, in_place, left, right, error)
    callbacks.call_back(trace, _supersede, given, description="this assignment")
    return result


def update_array(trace: Trace, name: str, left: Array, right: Any) -> Any:
    """The array is written, and the result is a `Series` of it."""
    return trace.interpreter.call(_stand_in().each, (getattr(operator, f"i{name}"), left, right))


def _supersede(current: exchange.Exchange, in_place: Any, series: Any, other: Any, error: Exception) -> None:
    in_place(series, other)  # for any foreign code that holds it
    current.superseded[id(series)] = error


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """A call that is given a `Series` or a frame. NotImplemented unless it is one of the library's NumPy or SciPy."""
    module, name, is_ufunc = module_of(function), getattr(function, "__name__", ""), isinstance(function, np.ufunc)
    if not is_scientific(module) or not (is_ufunc or id(function) in NATIVES or implementation_of(function)):
        return NotImplemented
    if any(isinstance(value, Variant) for value in arguments):
        return flow.split_all(trace, arguments, lambda *plain: trace.interpreter.call(function, plain, keywords))
    for value in (*arguments, *keywords.values()):
        if columns.is_pandas(value) and not columns.is_column(value):
            message = f"cannot differentiate `{name}` of this `{value.cls.__name__}`, which runs in Python"
            error = trace.error("unsupported", message, "take its numbers with `.to_numpy(float)` first")
            return foreign.call(trace, function, arguments, keywords, error)
    is_delegated = module == "numpy" and (name in _METHODS or name in _IN_PANDAS)
    if is_delegated and (not arguments or columns.is_series(arguments[0])):
        options = {"ddof": 0, **keywords} if name in ("std", "var") else keywords
        if name in _METHODS and arguments and _accepts(_METHODS[name], arguments, options):
            given = (trace.interpreter.call(_stand_in().of, arguments[:1]), *arguments[1:])
            return trace.interpreter.call(getattr(_stand_in(), _METHODS[name]), given, options)
        return foreign.call(trace, function, arguments, keywords)
    if function is np.matmul and not keywords:
        return trace.interpreter.call(_stand_in().operate, (operator.matmul, *arguments))
    if is_ufunc or name in _ELEMENTWISE or (name == "polyval" and module != "numpy"):
        if getattr(function, "signature", None) or not all(map(conversion.is_array_like, arguments)):
            return foreign.call(trace, function, arguments, keywords)
        if is_ufunc and any(map(columns.is_series, (keywords.get("out"), *arguments[function.nin :]))):
            trace.refuse("a `Series` cannot be the `out` of a ufunc", "assign the result")
        if any(map(columns.is_series, arguments)):
            return trace.interpreter.call(_stand_in().each, (function, *arguments), keywords)

    def with_numbers(*values: Any) -> Any:
        numbers = tuple(columns.unlabelled(trace, value) for value in values)
        count = len(arguments)
        return trace.interpreter.call(function, numbers[:count], dict(zip(keywords, numbers[count:], strict=True)))

    return flow.split_all(trace, (*arguments, *keywords.values()), with_numbers)


# Methods.


def _accepts(name: str, arguments: tuple[Any, ...], keywords: Keywords) -> bool:
    try:
        inspect.signature(getattr(_stand_in(), name)).bind(*arguments, **keywords)
    except (AttributeError, TypeError):
        return False
    return True


def attribute(trace: Trace, column: Any, name: str) -> Any:
    """One that pandas has, in the user's code. What the stand-in lacks runs in Python."""
    if isinstance(member := getattr(column.cls, name, None), property):
        return trace.interpreter.call(member.fget, (column,))
    if inspect.isfunction(getattr(column.cls.stands_for, name)):
        return Native(_call_method, column, name)
    if name in ("at", "iat"):
        return attribute(trace, column, name.replace("at", "loc"))
    return objects.get_attribute(trace, columns.in_python(trace, column), name)


def _call_method(trace: Trace, column: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if columns.changes_in_place(name, keywords):
        trace.refuse(f"`{name}` cannot change a computed `Series` in place", "assign a new one")
    if _accepts(name, (column, *arguments), keywords):
        return trace.interpreter.call(getattr(column.cls, name), (column, *arguments), keywords)
    return foreign.call(trace, MethodCall(name), (column, *arguments), keywords)


@native(labels_of)
def _labels_of(trace: Trace, series: Opaque) -> Any:
    if worlds.is_table(series):
        return series
    like = opaque_like(series.example)
    return callbacks.call_back(trace, labels_of, (series,), description="the `Series`", like=like, only_reads=True)


@native(require_same_labels)
def _require_same_labels(trace: Trace, left: Any, right: Any) -> Any:
    if left is right:
        return True
    message = "these two `Series` have different labels, and compiled code does not align them"
    error = trace.error("unsupported", message, "align the data first, or take the numbers with `.to_numpy()`")
    indexes: list[Any] = [getattr(getattr(each, "example", None), "index", None) for each in (left, right)]
    is_unaligned = all(hasattr(each, "equals") for each in indexes) and not indexes[0].equals(indexes[1])
    if is_unaligned and trace.request.tier == Tier.EITHER:  # the general tier aligns them
        raise error
    compare = functools.partial(require_same_labels, error=error)
    return callbacks.call_back(trace, compare, (left, right), description="the labels", like=True, only_reads=True)
