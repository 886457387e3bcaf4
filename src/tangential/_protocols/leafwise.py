"""The two walks that all the algebra ends in: `memberwise` and `sum_over_leaves`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tangential._protocols as protocols

from .conformance import check_algebra
from .fields import tangent_fields
from .graph import has_tangent, items_of
from .hints import class_of, describe
from .paths import StructureError, Trail, summarize
from .structs import declared_fields, is_closed, is_struct, new_struct, replaced, stored_fields

_PYTHON_NUMBERS = (float, int, complex, bool)
_EXACT_ON_INTEGERS = (operator.add, operator.sub, operator.neg, operator.pos)


def memberwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply `function` to matching leaves, and build a result of the same structure.

    Scalar operands and fills go with every leaf, and None stays None. Where all are fills, so is the result.
    """
    if all(map(is_number, operands)):
        return _apply(function, operands, operands)
    return _map(function, _spread_scalars(operands), None, set(), in_users_struct=False)


def memberwise_at(trail: Trail, function: Callable[..., Any], *operands: Any) -> Any:
    """`memberwise` for the parts found at `trail` in larger values, where a scalar is a leaf and is not spread."""
    return _map(function, list(operands), trail, set(), in_users_struct=False)


def sum_over_leaves(function: Callable[..., Any], *operands: Any) -> Any:
    """Add up `function(*leaves)`. Beside an array, a fill is passed as a float for `function` to broadcast."""
    total = _sum(function, operands, None, set())
    return float(total) if isinstance(total, np.float64) else total


def is_number(x: Any) -> bool:
    """Whether `x` is a scalar or an array of them."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fciub"
    return isinstance(x, float | int | complex | np.number | np.bool_)


def holds_nothing(tangent: Any) -> bool:
    """Whether `tangent` can stand for a value that has no tangent."""
    if tangent is None or isinstance(tangent, protocols.Fill):
        return True
    if isinstance(tangent, list | tuple | dict):
        return all(map(holds_nothing, items_of(tangent).values()))
    return isinstance(tangent, protocols.StructTangent) and all(map(holds_nothing, vars(tangent).values()))


def is_unrelated(annotation: Any, cls: type) -> bool:
    """A fill has no shape, but one made for one struct is no tangent of an unrelated one."""
    own = class_of(annotation)
    if own is None or not is_struct(own) or not is_struct(cls):
        return False
    ours, theirs = getattr(own, "__primal__", own), getattr(cls, "__primal__", cls)
    return theirs not in ours.__mro__ and ours not in theirs.__mro__


def check_fill(fill: "protocols.Fill", cls: type, trail: Trail) -> None:
    if is_unrelated(fill.__annotation__, cls):
        raise StructureError.at(trail, f"a fill of {describe(fill.__annotation__)} does not match {describe(cls)}")


def _spread_scalars(operands: Sequence[Any]) -> list[Any]:
    return [protocols.Fill(x) if is_number(x) and np.ndim(x) == 0 else x for x in operands]


def _map(function: Callable[..., Any], operands: list[Any], trail: Trail, seen: set[int], in_users_struct: bool) -> Any:
    shaped = [x for x in operands if not isinstance(x, protocols.Fill)]
    if not shaped:
        hint = next((x.__annotation__ for x in operands if x.__annotation__ is not Any), Any)
        value = function(*(_in_double(x.value) for x in operands))
        return protocols.Fill(complex(value) if np.iscomplexobj(value) else float(value), hint)
    if is_number(shaped[0]):
        return _apply(function, _leaves(operands, shaped, trail), shaped)
    parts = _matching_parts(operands, shaped, trail, seen)
    if parts is None:
        return None

    template = shaped[0]
    cls: type = type(template)
    is_attribute = is_struct(cls)
    if is_attribute:
        in_users_struct = not isinstance(template, protocols.StructTangent)
    results = {}
    for key, row in parts.items():
        results[key] = _map(function, row, (trail, is_attribute, key), seen, in_users_struct)
    seen.remove(id(template))

    if is_attribute:
        return replaced(template, results) if in_users_struct else new_struct(cls, results)
    if in_users_struct and not any(isinstance(x, protocols.Tangent) for x in shaped):
        return replaced(template, results)
    return container_tangent(template, results)


def container_tangent(like: Any, items: dict[Any, Any]) -> Any:
    if isinstance(like, dict):
        return protocols.DictTangent(items)
    return (protocols.ListTangent if isinstance(like, list) else protocols.TupleTangent)(items.values())


def _sum(function: Callable[..., Any], operands: Sequence[Any], trail: Trail, seen: set[int]) -> Any:
    shaped = [x for x in operands if not isinstance(x, protocols.Fill)]
    if not shaped:
        if function(*(x.value for x in operands)) != 0:
            raise StructureError.at(trail, "a fill has no shape to sum over; add it to a `zero_tangent_vector` first")
        return 0.0
    if is_number(shaped[0]):
        return function(*_leaves(operands, shaped, trail))
    parts = _matching_parts(operands, shaped, trail, seen)
    if parts is None:
        return 0.0
    total, is_attribute = 0.0, is_struct(type(shaped[0]))
    for key, row in parts.items():
        total = total + _sum(function, row, (trail, is_attribute, key), seen)
    seen.remove(id(shaped[0]))
    return total


def _leaves(operands: Sequence[Any], shaped: list[Any], trail: Trail) -> list[Any]:
    shape = getattr(shaped[0], "shape", ())
    for other in shaped[1:]:
        if not is_number(other) or getattr(other, "shape", ()) != shape:
            raise _mismatch(trail, shaped[0], other)
    if len(shaped) == len(operands):
        return shaped
    whole = isinstance(shaped[0], int) or np.asarray(shaped[0]).dtype.kind in "iu"
    return [_fill_value(x.value, whole) if isinstance(x, protocols.Fill) else x for x in operands]


def _fill_value(value: Any, whole: bool) -> Any:
    return int(value) if whole and type(value) is float and value in (0.0, 1.0) else value


def _apply(function: Callable[..., Any], leaves: Sequence[Any], shaped: Sequence[Any]) -> Any:
    if not all(type(x) in _PYTHON_NUMBERS for x in shaped):
        result = function(*leaves)
        # NumPy turns an array of rank 0 into a scalar.
        return np.asanyarray(result) if any(isinstance(x, np.ndarray) for x in shaped) else result
    if function in _EXACT_ON_INTEGERS and all(type(x) is int for x in leaves):
        return function(*leaves)
    # NumPy's arithmetic gives inf and nan where Python's raises or turns complex. The result stays a weak scalar.
    return np.asarray(function(*map(_in_double, leaves))).item()


def _in_double(x: Any) -> Any:
    return np.complex128(x) if type(x) is not float and np.iscomplexobj(x) else np.float64(x)


def _matching_parts(
    operands: Sequence[Any], shaped: list[Any], trail: Trail, seen: set[int]
) -> dict[Any, list[Any]] | None:
    """For each field or item, that part of every operand; None where the operands are None."""
    template = shaped[0]
    if any(x is None for x in shaped):
        for other in shaped:
            if not holds_nothing(other):
                raise _mismatch(trail, None, other)
        return None
    if id(template) in seen:
        raise StructureError.at(trail, "the structure is cyclic")
    seen.add(id(template))

    parts = _parts(template, trail)
    keys = dict.fromkeys(parts)
    columns: list[Any] = []
    for x in operands:
        if isinstance(x, protocols.Fill):
            check_fill(x, type(template), trail)
            columns.append(protocols.Fill(x.value))
        elif x is template:
            columns.append(parts)
        elif not _same_kind(template, x):
            raise _mismatch(trail, template, x)
        else:
            columns.append(_parts(x, trail))
            if is_struct(type(x)):
                keys.update(dict.fromkeys(columns[-1]))
            elif columns[-1].keys() != keys.keys():
                raise _mismatch(trail, template, x)
    return {key: [column.get(key) if isinstance(column, dict) else column for column in columns] for key in keys}


def _same_kind(x: Any, y: Any) -> bool:
    if is_struct(type(x)) or is_struct(type(y)):
        return type(x) is type(y)
    return isinstance(y, dict if isinstance(x, dict) else list | tuple)


def _parts(x: Any, trail: Trail) -> dict[Any, Any]:
    cls: type = type(x)
    if isinstance(x, protocols.StructTangent):
        return vars(x)
    if not is_struct(cls):
        if isinstance(x, list | tuple | dict):
            return items_of(x)
        raise StructureError.at(trail, f"{summarize(x)} does not support arithmetic")
    stored = stored_fields(x)
    if isinstance(x, protocols.Algebra):
        check_algebra(cls)
        return {name: stored[name] for name in declared_fields(cls) if name in stored} if is_closed(cls) else stored
    # A struct with no algebra of its own, such as a model given to `norm`, takes part through what is differentiable.
    roles = tangent_fields(cls, stored)
    return {name: stored[name] for name, role in roles.items() if has_tangent(stored[name], role, (trail, True, name))}


def _mismatch(trail: Trail, x: Any, y: Any) -> StructureError:
    return StructureError.at(trail, f"{summarize(x)} does not match {summarize(y)}")
