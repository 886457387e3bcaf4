"""Python's operators, on any value."""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

import numpy as np

from tangential._declarations import has_rules
from tangential._frontend.data_model import containers, dicts, identities, iteration, labelled, objects, opaque
from tangential._frontend.foreign import columns, foreign
from tangential._frontend.foreign.folding import fold
from tangential._frontend.machine import failures, flow, math_errors, mixtures, scalars
from tangential._frontend.numeric import conversion, ufuncs
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Range, View
from tangential._frontend.values.numbers import COMPLEX, DOUBLE, boolean, is_mixed, is_number, is_numeric, settled
from tangential._frontend.values.queries import is_dict, is_known, is_list, type_name, type_of
from tangential._frontend.values.stand_ins import Abstract, Array, Opaque, Scalar, Variant
from tangential._ir.nodes import FALSE, TRUE, ZERO, Value
from tangential._library.python import prelude
from tangential._source.origins import is_scientific

# By the name of the special method.
BINARY: dict[str, tuple[Any, str]] = {
    "add": (np.add, "+"),
    "sub": (np.subtract, "-"),
    "mul": (np.multiply, "*"),
    "truediv": (np.divide, "/"),
    "floordiv": (np.floor_divide, "//"),
    "mod": (np.remainder, "%"),
    "pow": (np.power, "**"),
    "matmul": (np.matmul, "@"),
    "and": (np.bitwise_and, "&"),
    "or": (np.bitwise_or, "|"),
    "xor": (np.bitwise_xor, "^"),
    "lshift": (np.left_shift, "<<"),
    "rshift": (np.right_shift, ">>"),
    "lt": (np.less, "<"),
    "le": (np.less_equal, "<="),
    "gt": (np.greater, ">"),
    "ge": (np.greater_equal, ">="),
    "eq": (np.equal, "=="),
    "ne": (np.not_equal, "!="),
}
UNARY: dict[str, Any] = {"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute}
_OPERATORS = {name: getattr(operator, f"__{name}__") for name in (*BINARY, *UNARY)}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_weak(value: Any) -> bool:
    return value.weak if isinstance(value, Scalar) else not isinstance(value, Array | np.generic)


def _numeric(trace: Trace, name: str, ufunc: Any, *operands: Any) -> Any:
    if any(map(is_mixed, operands)):
        return mixtures.operate(trace, name, operands, functools.partial(_unmixed, trace, name, ufunc))
    return _unmixed(trace, name, ufunc, FALSE, *operands)


def _unmixed(trace: Trace, name: str, ufunc: Any, is_python: Value, *operands: Any) -> Any:
    """`is_python` says whether operands that are held as NumPy's numbers are really Python's."""
    if not all(map(_is_weak, operands)):
        plain = not has_rules(ufunc) and name != "matmul"
        result = ufuncs.apply(trace, ufunc, operands) if plain else trace.interpreter.call(ufunc, operands)
        if is_python is not FALSE:
            _check_as_python(trace, ufunc.__name__, result, operands, is_python)
        return result
    if is_known(operands) and (folded := _fold(name, operands)) is not None:
        return folded
    if name == "matmul":
        failures.fail(trace, TypeError, "unsupported operand type(s) for @")
    if complex in map(type_of, operands):
        if name in ("lt", "le", "gt", "ge", "floordiv", "mod"):
            failures.fail(trace, TypeError, f"'{BINARY[name][1]}' is not supported for a complex number")
        result = scalars.lift(trace, ufuncs.apply(trace, ufunc, operands))
        _check_as_python(trace, ufunc.__name__, result, operands, TRUE)
        return settled(Scalar(result.value, result.dtype, True, result.imaginary))
    return settled(scalars.python_operation(trace, ufunc.__name__, *operands))


def _check_as_python(trace: Trace, name: str, result: Any, operands: tuple[Any, ...], when: Value) -> None:
    if name not in (*math_errors.OPERATORS, "absolute"):
        return
    numbers = [
        scalars.cast(trace, x, COMPLEX if np.iscomplexobj(type_of(x)(0)) else DOUBLE) for x in (result, *operands)
    ]
    if any(number.imaginary is not None for number in numbers):
        math_errors.check_complex(trace, name, *numbers, when=when)
    elif name in math_errors.OPERATORS:
        math_errors.check(trace, math_errors.OPERATORS[name], *(number.value for number in numbers), when=when)


def _fold(name: str, numbers: tuple[Any, ...]) -> Any:
    if name in ("pow", "lshift") and type(numbers[1]) is int and numbers[1] > 4096:
        return None
    try:
        return _OPERATORS[name](*numbers)
    except (ArithmeticError, TypeError, ValueError):
        return None


def unary(trace: Trace, name: str, value: Any) -> Any:
    if isinstance(value, Variant):
        return flow.split(trace, value, lambda one: unary(trace, name, one))
    if columns.is_series(value):
        return labelled.operate(trace, name, value)
    if is_numeric(value) or columns.is_column(value):
        return _numeric(trace, name, UNARY[name], conversion.as_numeric(trace, value))
    if (method := objects.special_method(trace, value, f"__{name}__")) is not None:
        return method()
    if isinstance(value, Opaque) or dicts.is_foreign_method(value, f"__{name}__"):
        return opaque.operate(trace, name, value)
    failures.fail(trace, TypeError, f"bad operand type for unary operator: '{type_name(value)}'")


def binary(trace: Trace, name: str, left: Any, right: Any) -> Any:
    ufunc, symbol = BINARY[name]
    if type(left) is int is type(right) and (folded := _fold(name, (left, right))) is not None:
        return folded
    if type(left) is tuple is type(right) and name == "add":
        return left + right
    if name == "pow" and type(right) is int and right == 2 and isinstance(left, Array) and left.dtype == bool:
        return ufuncs.apply(trace, np.square, (left,))  # NumPy's shortcut has another dtype
    if is_numeric(left) and is_numeric(right):
        return _numeric(trace, name, ufunc, left, right)
    if isinstance(left, Variant) or isinstance(right, Variant):
        return flow.split_all(trace, (left, right), lambda *both: binary(trace, name, *both))
    if (result := labelled.operate(trace, name, left, right)) is not NotImplemented:
        return result
    if foreign.is_array_subclass(left) and objects.library_member(type_of(right), f"__r{name}__"):
        return foreign.call(trace, getattr(operator, f"__{name}__"), (left, right), {})
    attempts = [(left, f"__{name}__", right), (right, f"__{_REFLECTED.get(name, 'r' + name)}__", left)]
    if type_of(left) is not type_of(right) and issubclass(type_of(right) or object, type_of(left) or type):
        attempts.reverse()
    for receiver, special, other in attempts:
        method = objects.special_method(trace, receiver, special)
        if method is not None and (result := method(other)) is not NotImplemented:
            return result
    if name == "ne" and any(objects.special_method(trace, side, "__eq__") for side in (left, right)):
        return boolean(trace.builder.invert(truth(trace, binary(trace, "eq", left, right))))
    if conversion.is_array_like(left) and conversion.is_array_like(right):
        repeats = name == "mul" and any(map(is_number, (left, right)))
        numpys = (is_number(x) and not _is_weak(x) and not repeats for x in (left, right))
        if any(isinstance(x, Array) or columns.is_column(x) for x in (left, right)) or any(numpys):
            if columns.is_column(left) and columns.is_column(right):
                return foreign.call(trace, getattr(operator, f"__{name}__"), (left, right), {})
            return _numeric(trace, name, ufunc, *(conversion.as_numeric(trace, x) for x in (left, right)))
    if (result := containers.operate(trace, name, left, right)) is not NotImplemented:
        return result
    left, right = columns.handed_over(trace, left), columns.handed_over(trace, right)
    if isinstance(left, Opaque) or isinstance(right, Opaque) or (name == "mod" and isinstance(left, str)):
        return opaque.operate(trace, name, left, right)
    if is_known(left) and is_known(right):
        return fold(trace, getattr(operator, f"__{name}__"), (left, right), {})
    if name in ("eq", "ne"):
        same = identities.is_identical(trace, left, right, is_equality=True)
        if isinstance(left, Array) or isinstance(right, Array):
            trace.refuse("an array is compared with something that is not a number", "use `is` to test for None")
        return boolean(same if name == "eq" else trace.builder.invert(same))
    if name == "mul" and str in (type_of(left), type_of(right)):
        return opaque.operate(trace, name, left, right)
    message = f"unsupported operand type(s) for {symbol}: '{type_name(left)}' and '{type_name(right)}'"
    failures.fail(trace, TypeError, message)


def _changes_in_python(value: Any, method: str) -> bool:
    """Whether this is a foreign container, which the method changes in place."""
    if isinstance(value, Opaque) and is_sparse(value.cls):
        return hasattr(value.cls, method)
    if isinstance(value, Opaque) and issubclass(value.cls or object, MutableSequence | MutableSet | MutableMapping):
        return hasattr(value.cls, method) and not is_scientific(value.cls.__module__)
    return dicts.is_foreign_method(value, method)


def in_place(trace: Trace, name: str, left: Any, right: Any) -> Any:
    if isinstance(left, Variant) or isinstance(right, Variant):
        return flow.split_all(trace, (left, right), lambda *both: in_place(trace, name, *both))
    if (columns.is_pandas(left) or columns.is_computed(left)) and name != "matmul":
        return labelled.update(trace, name, left, right)
    if isinstance(left, Array):
        if columns.is_series(right):
            return labelled.update_array(trace, name, left, right)
        if not conversion.is_array_like(right) and not isinstance(right, Opaque) and right is not None:
            return ufuncs.call(trace, BINARY[name][0], (left, right), {"out": (left,)})
        return ufuncs.write_out(trace, BINARY[name][0], binary(trace, name, left, right), left)
    method = objects.special_method(trace, left, f"__i{name}__")
    if method is not None and (result := method(right)) is not NotImplemented:
        return result
    if _changes_in_python(left, f"__i{name}__"):
        return foreign.call(trace, getattr(operator, f"__i{name}__"), (left, right), {})
    if is_list(left) and name == "add":
        containers.extend(trace, left, right)
    elif is_list(left) and name == "mul":
        trace.interpreter.call(prelude.replace_items, (left, binary(trace, name, left, right)))
    elif is_dict(left) and name == "or":
        trace.interpreter.call((OrderedDict if issubclass(left.cls, OrderedDict) else dict).update, (left, right))
    else:
        return binary(trace, name, left, right)
    return left


def truth(trace: Trace, value: Any) -> Value:
    builder = trace.builder
    if is_number(value):
        return scalars.is_nonzero(builder, value) if isinstance(value, Scalar) else TRUE if value else FALSE
    if isinstance(value, Variant):
        return scalars.lift(trace, flow.split(trace, value, lambda one: boolean(truth(trace, one)))).value
    if isinstance(value, Array):
        message = "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
        return truth(trace, conversion.only_element(trace, value, ValueError, message))
    if isinstance(value, Opaque):
        return truth(trace, foreign.convert(trace, bool, value))
    for special in ("__bool__", "__len__"):
        if (method := objects.special_method(trace, value, special)) is not None:
            return truth(trace, method())
    if is_list(value) or is_dict(value) or isinstance(value, Range | View):
        return builder.scalar("less", ZERO, containers.length(trace, value))
    return TRUE if isinstance(value, Abstract) or value else FALSE


def contains(trace: Trace, container: Any, item: Any) -> Any:
    if isinstance(container, Variant) or isinstance(item, Variant):
        return flow.split_all(trace, (container, item), lambda *both: contains(trace, *both))
    if (method := objects.special_method(trace, container, "__contains__")) is not None:
        return boolean(truth(trace, method(item)))
    if is_dict(mapping := container.parts[0] if isinstance(container, View) else container):
        identities.refuse_cache_key(trace, mapping, item)
    if is_dict(container) and is_known(item):
        return dicts.has_key(trace, container, item)
    if is_known(container) and is_known(item):
        return fold(trace, operator.contains, (container, item), {})
    if isinstance(container, Opaque | str):
        return foreign.convert(trace, bool, container, item, by=operator.contains)
    if isinstance(container, Array):
        return boolean(truth(trace, trace.interpreter.call(np.any, (binary(trace, "eq", container, item),))))
    return trace.interpreter.call(prelude.contains, (iteration.as_iterable(trace, container), item))
