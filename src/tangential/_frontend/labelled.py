"""Where a pandas `Series` meets arithmetic or NumPy, which the library's stand-in for it carries out.

A column is a numeric `Series`: a real one, which is opaque, or one that compiled code has computed.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError
from tangential._frontend import callbacks, calls, conversion, exchange, flow, foreign, heap, objects, worlds
from tangential._frontend.natives import NATIVES, is_scientific, module_of, native
from tangential._frontend.tracing import Trace
from tangential._frontend.values import Array, Native, Opaque, Variant, is_instance, is_known

# NumPy leaves these to the method of a `Series`.
_METHODS = {name: name for name in ("all", "any", "argmax", "argmin", "clip", "cumprod", "cumsum", "max", "mean")}
_METHODS |= {name: name for name in ("min", "prod", "round", "std", "sum", "var")}
_METHODS |= {"amax": "max", "amin": "min", "around": "round"}
_IN_PANDAS = frozenset({"argsort", "flip", "repeat", "rollaxis", "squeeze", "transpose"})
# These are made of ufuncs, and keep the labels as those do.
_ELEMENTWISE = frozenset(
    {"fix", "isneginf", "isposinf", "softplus", "zeta", "chebval", "hermeval", "hermval", "lagval", "legval"}
)


class Column:
    """The base of the stand-in, which cannot be imported before pandas is."""


def _stand_in() -> Any:
    return importlib.import_module("tangential._library.pandas_series").Series


def is_pandas(value: Any) -> bool:
    """Whether the value is a real `Series` or `DataFrame`."""
    cls = value.cls if isinstance(value, Opaque) else None
    return cls is not None and cls.__module__.startswith("pandas") and hasattr(cls, "iloc")


def is_computed(value: Any) -> bool:
    return is_instance(value) and issubclass(value.cls, Column)


def is_column(value: Any) -> bool:
    """A numeric `Index` counts too, as an array."""
    if not isinstance(value, Opaque) or value.cls is None or not value.cls.__module__.startswith("pandas"):
        return is_computed(value)
    dtype = getattr(value.example, "ndim", None) == 1 and value.example.dtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc"  # pandas' own dtypes have other rules for gaps


def is_series(value: Any) -> bool:
    if isinstance(value, Variant):
        return any(map(is_series, value.alternatives.values()))
    return is_computed(value) or (is_pandas(value) and is_column(value))


def has_labels(value: Any) -> bool:
    return is_pandas(value) or is_series(value)


def numbers_of(trace: Trace, column: Any) -> Any:
    if is_computed(column):
        return heap.read(trace, column, "numbers")
    if not worlds.is_table(column):
        return foreign.call(trace, foreign.MethodCall("to_numpy"), (column,), {})
    values = trace.inputs.part_of(column, ".to_numpy()", column.example.to_numpy)
    if not isinstance(values, Array):
        conversion.refuse_opaque(trace, values, "as numbers")
    return values


def unlabelled(trace: Trace, value: Any) -> Any:
    return numbers_of(trace, value) if is_series(value) and not isinstance(value, Variant) else value


# Operators and functions.


def operate(trace: Trace, name: str, *operands: Any) -> Any:
    """NotImplemented unless this is arithmetic on a `Series` and numbers."""
    if not any(map(is_series, operands)) or not all(map(conversion.is_array_like, operands)):
        return NotImplemented
    if len(operands) == 2 and all(isinstance(operand, Opaque) for operand in operands):
        return foreign.call(trace, getattr(operator, f"__{name}__"), operands, {})  # which can align any labels
    return calls.call(trace, _stand_in().operate, (getattr(operator, f"__{name}__"), *operands))


def update(trace: Trace, name: str, left: Any, right: Any, is_shared: bool = False) -> Any:
    """An operator such as `-=`. A real `Series` gives way to a computed one, which can be differentiated."""
    in_place = getattr(operator, f"__i{name}__")
    if is_computed(left):
        return calls.call(trace, _stand_in().update_by, (left, getattr(operator, f"__{name}__"), right))
    is_constant = is_known(right) or isinstance(right, Opaque)
    if is_shared or is_constant or worlds.is_table(left) or not is_series(left):
        foreign.mutate(trace, in_place, left, right)
        return left
    result = update(trace, name, calls.call(trace, _stand_in().of, (left,)), right)
    message = "a `Series` that is updated in place here is used again under another name"
    error = trace.error("unsupported", message, "write `a = a + b` for `a += b`, and store the result where it belongs")
    given = (exchange.CURRENT, in_place, left, right, error)
    callbacks.call_back(trace, _supersede, given, description="this assignment", pure=False)
    return result


def update_array(trace: Trace, name: str, left: Array, right: Any) -> Any:
    """The array is written, and the result is a `Series` of it."""
    return calls.call(trace, _stand_in().each, (getattr(operator, f"i{name}"), left, right))


def _supersede(current: exchange.Exchange, in_place: Any, series: Any, other: Any, error: Exception) -> None:
    in_place(series, other)  # for any foreign code that holds it
    current.superseded[id(series)] = error


def call(trace: Trace, function: Any, arguments: tuple[Any, ...], keywords: calls.Keywords) -> Any:
    """A call that is given a `Series` or a frame. NotImplemented unless it is one of the library's NumPy or SciPy."""
    module, name, is_ufunc = module_of(function), getattr(function, "__name__", ""), isinstance(function, np.ufunc)
    if not is_scientific(module) or not (is_ufunc or id(function) in NATIVES or calls.implementation_of(function)):
        return NotImplemented
    if any(isinstance(value, Variant) for value in arguments):
        return flow.split_all(trace, arguments, lambda *plain: calls.call(trace, function, plain, keywords))
    for value in (*arguments, *keywords.values()):
        if is_pandas(value) and not is_column(value):
            message = f"cannot differentiate `{name}` of this `{value.cls.__name__}`, which runs in Python"
            error = trace.error("unsupported", message, "take its numbers with `.to_numpy(float)` first")
            return foreign.call(trace, function, arguments, keywords, error)
    is_delegated = module == "numpy" and (name in _METHODS or name in _IN_PANDAS)
    if is_delegated and (not arguments or is_series(arguments[0])):
        options = {"ddof": 0, **keywords} if name in ("std", "var") else keywords
        if name in _METHODS and arguments and _accepts(_METHODS[name], arguments, options):
            given = (calls.call(trace, _stand_in().of, arguments[:1]), *arguments[1:])
            return calls.call(trace, getattr(_stand_in(), _METHODS[name]), given, options)
        return foreign.call(trace, function, arguments, keywords)
    if function is np.matmul and not keywords:
        return calls.call(trace, _stand_in().operate, (operator.matmul, *arguments))
    if is_ufunc or name in _ELEMENTWISE or (name == "polyval" and module != "numpy"):
        if getattr(function, "signature", None) or not all(map(conversion.is_array_like, arguments)):
            return foreign.call(trace, function, arguments, keywords)
        if is_ufunc and any(map(is_series, (keywords.get("out"), *arguments[function.nin :]))):
            trace.refuse("a `Series` cannot be the `out` of a ufunc", "assign the result")
        if any(map(is_series, arguments)):
            return calls.call(trace, _stand_in().each, (function, *arguments), keywords)

    def with_numbers(*values: Any) -> Any:
        numbers = tuple(unlabelled(trace, value) for value in values)
        count = len(arguments)
        return calls.call(trace, function, numbers[:count], dict(zip(keywords, numbers[count:], strict=True)))

    return flow.split_all(trace, (*arguments, *keywords.values()), with_numbers)


# Methods.


def _accepts(name: str, arguments: tuple[Any, ...], keywords: calls.Keywords) -> bool:
    try:
        inspect.signature(getattr(_stand_in(), name)).bind(*arguments, **keywords)
    except (AttributeError, TypeError):
        return False
    return True


def changes_in_place(name: str, keywords: calls.Keywords) -> bool:
    return name in ("insert", "pop", "update") or keywords.get("inplace", False) is not False


def attribute(trace: Trace, column: Any, name: str) -> Any:
    """One that pandas has, in the user's code. What the stand-in lacks runs in Python."""
    if isinstance(member := getattr(column.cls, name, None), property):
        return calls.call(trace, member.fget, (column,))
    if inspect.isfunction(getattr(column.cls.stands_for, name)):
        return Native(_call_method, column, name)
    if name in ("at", "iat"):
        return attribute(trace, column, name.replace("at", "loc"))
    return objects.get_attribute(trace, _in_pandas(trace, column), name)


def _call_method(trace: Trace, column: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if changes_in_place(name, keywords):
        trace.refuse(f"`{name}` cannot change a computed `Series` in place", "assign a new one")
    if _accepts(name, (column, *arguments), keywords):
        return calls.call(trace, getattr(column.cls, name), (column, *arguments), keywords)
    return foreign.call(trace, foreign.MethodCall(name), (column, *arguments), keywords)


# Intrinsics for the stand-in.


def in_pandas(series: Any) -> Any:
    """A real copy."""
    return series


@native(in_pandas)
def _in_pandas(trace: Trace, column: Any) -> Any:
    def copy(labels: Opaque, numbers: Array) -> Any:
        model = labels.example if labels.example is not None else column.cls.stands_for([1.0, 2.0])
        like = foreign.opaque_like(model.notna().cumsum().astype(numbers.dtype))
        message = "cannot differentiate this use of a `Series`, which runs in Python"
        error = trace.error("opaque-call", message, "take its numbers with `.to_numpy()`, and use NumPy")
        return callbacks.call_back(
            trace, in_pandas, (column,), description="the `Series`", pure=False, like=like, diagnostic=error
        )

    return flow.split_all(trace, (heap.read(trace, column, "labels"), numbers_of(trace, column)), copy)


def handed_over(trace: Trace, value: Any) -> Any:
    return _in_pandas(trace, value) if is_computed(value) else value


def labels_of(series: Any) -> Any:
    """A `Series` whose index and name stay as this one's are now."""
    return series.copy(deep=False)


@native(labels_of)
def _labels_of(trace: Trace, series: Opaque) -> Any:
    if worlds.is_table(series):
        return series
    like = foreign.opaque_like(series.example)
    return callbacks.call_back(trace, labels_of, (series,), description="the `Series`", pure=False, like=like)


def require_same_labels(left: Any, right: Any, error: DifferentiationError | None = None) -> bool:
    """Whether they have the same name too."""
    if not left.index.equals(right.index):
        raise error or ValueError("the labels differ")
    return bool(left.name == right.name)


@native(require_same_labels)
def _require_same_labels(trace: Trace, left: Any, right: Any) -> Any:
    if left is right:
        return True
    message = "these two `Series` have different labels, and compiled code does not align them"
    error = trace.error("unsupported", message, "align the data first, or take the numbers with `.to_numpy()`")
    compare = functools.partial(require_same_labels, error=error)
    return callbacks.call_back(trace, compare, (left, right), description="the labels", pure=False, like=True)
