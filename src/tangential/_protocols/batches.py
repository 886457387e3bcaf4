"""`vmap` as a loop in Python: taking the members out of a batch, and stacking their results.

*Axes* are an int, None for what is not mapped, or a tuple of `(key, axes)` pairs with one for each part.
"""

import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .structs import cached_properties, is_struct, replaced, stored_fields

NOTHING_TO_MAP = "vmap has no array to map over"
NO_AXIS = "vmap cannot map over axis {axis} of a value of rank {rank}: give None in `in_axes` for what is not mapped"
UNEQUAL_BATCHES = "vmap was given batches of {} and {} members"
UNEQUAL_RESULTS = "vmap cannot stack results of shapes {} and {}"


def parts_of(value: Any) -> dict[Any, Any] | None:
    """None for a leaf."""
    if is_struct(type(value)):
        return {name: part for name, part in stored_fields(value).items() if name not in cached_properties(type(value))}
    if isinstance(value, dict):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def as_axes(given: Any) -> Any:
    if (parts := parts_of(given)) is not None:
        return tuple((key, as_axes(part)) for key, part in parts.items())
    return None if given is None or isinstance(given, str) else operator.index(given)


def axes_of_parts(axes: Any, keys: Iterable[Any] | None) -> dict[Any, Any]:
    """Raises ValueError if they do not fit."""
    if not isinstance(axes, tuple):
        return dict.fromkeys(keys or (), axes)
    if keys is None or set(keys := list(keys)) != dict(axes).keys():
        found = "no parts" if keys is None else f"the parts {keys}"
        raise ValueError(f"vmap was given axes for the parts {list(dict(axes))}, and a value with {found}")
    return dict(axes)


def _member(value: Any, axes: Any, index: int | None, sizes: list[int], is_argument: bool = False) -> Any:
    """With no index, this only adds to the sizes."""
    if axes is None:
        return value
    parts = parts_of(value)
    inner = axes_of_parts(axes, parts)
    if parts is not None:
        members = {key: _member(part, inner[key], index, sizes) for key, part in parts.items()}
        return value if all(members[key] is parts[key] for key in parts) else replaced(value, members)
    rank = np.ndim(value) if hasattr(type(value), "__array__") or isinstance(value, numbers.Number) else None
    if rank is None or not (rank or is_argument):
        return value
    if not -rank <= axes < rank:
        raise ValueError(NO_AXIS.format(axis=axes, rank=rank))
    sizes.append(np.shape(value)[axes])
    array = value if isinstance(value, np.ndarray) else np.asarray(value)
    return array[:0] if index is None else array[(slice(None),) * (axes % rank) + (index,)]


def _stacked(results: list[Any], axes: Any) -> Any:
    first, columns = results[0], [parts_of(result) for result in results]
    if any(
        (column is None) != (columns[0] is None) or set(column or ()) != set(columns[0] or ()) for column in columns
    ):
        raise ValueError("vmap cannot stack results that have different parts")
    inner = axes_of_parts(axes, columns[0])
    if columns[0] is not None:
        parts = {key: _stacked([column[key] for column in columns if column], inner[key]) for key in inner}
        return replaced(first, parts)
    is_numeric = [hasattr(type(each), "__array__") or isinstance(each, numbers.Number) for each in results]
    if axes is None and all(is_numeric):
        if not all(each is first or np.array_equal(each, first, equal_nan=True) for each in results):
            raise ValueError("vmap was given None in `out_axes` for a result that differs from member to member")
        return first
    if not all(is_numeric):
        if any(is_numeric) or any(each is not first and (each != first) is not False for each in results):
            raise ValueError(f"vmap cannot stack a {type(results[is_numeric.index(False)]).__name__}")
        return first
    for shape in map(np.shape, results):
        if shape != np.shape(first):
            raise ValueError(UNEQUAL_RESULTS.format(np.shape(first), shape))
    return np.moveaxis(np.array(results), 0, axes)


def _copied(result: Any) -> Any:
    """A later member may write to the arrays of an earlier one's result."""
    if (parts := parts_of(result)) is not None:
        return replaced(result, {key: _copied(part) for key, part in parts.items()})
    return result.copy() if isinstance(result, np.ndarray) else result


def map_in_python(axes: Any, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
    """`axes` is a pair, for the arguments and for the result. Keywords are mapped over their first axis."""
    inner, sizes = axes_of_parts(axes[0], range(len(arguments))), list[int]()

    def call_at(index: int | None) -> tuple[list[Any], dict[str, Any]]:
        given = [_member(value, inner[at], index, sizes, True) for at, value in enumerate(arguments)]
        return given, {name: _member(value, 0, index, sizes, True) for name, value in keywords.items()}

    call_at(None)
    if not sizes:
        raise ValueError(NOTHING_TO_MAP)
    for size in sizes:
        if size != sizes[0]:
            raise ValueError(UNEQUAL_BATCHES.format(sizes[0], size))
    if not sizes[0]:
        raise ValueError("vmap can map over an empty batch only if the function compiles")
    results = []
    for index in range(sizes[0]):
        given, named = call_at(index)
        results.append(_copied(function(*given, **named)))
    return _stacked(results, axes[1])
