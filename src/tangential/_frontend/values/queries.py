"""What kind of thing a stand-in is, and what it holds."""

from __future__ import annotations

import enum
import types
from collections.abc import Iterator, Sequence
from types import GeneratorType
from typing import Any

import numpy as np

from tangential._frontend.values.compounds import Compound, InstanceDict, View
from tangential._frontend.values.numbers import NUMBERS, PYTHON_TYPES
from tangential._frontend.values.stand_ins import Abstract, Array, Cursor, Object, Opaque, Reference, Scalar, Variant

# Arrays of a known size up to this are unrolled, so that they end up in registers.
SMALL_SIZE = 64
_INSTANCES, _DICTS = (Object, Reference), (Object, Reference, InstanceDict)


def is_instance(value: Any) -> bool:
    return isinstance(value, _INSTANCES)


def is_known(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_known, value))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    return not isinstance(value, Abstract)


def is_list(value: Any) -> bool:
    return isinstance(value, _INSTANCES) and issubclass(value.cls, list)


def is_dict(value: Any) -> bool:
    return isinstance(value, _DICTS) and issubclass(value.cls, dict)


def known_size(shape: tuple[Any, ...]) -> int | None:
    size = 1
    for extent in shape:
        if extent.constant is None:
            return None
        size *= extent.constant
    return size


def is_small(shape: tuple[Any, ...]) -> bool:
    size = known_size(shape)
    return size is not None and size <= SMALL_SIZE


def type_of(value: Any) -> Any:
    """The Python class, or None if it is not known."""
    if not isinstance(value, Abstract):
        return type(value)
    if isinstance(value, Scalar):
        return PYTHON_TYPES[value.dtype.kind] if value.weak else value.dtype.type
    return np.ndarray if isinstance(value, Array) else getattr(value, "cls", None)


def type_name(value: Any) -> str:
    return getattr(type_of(value), "__name__", "object")


def parts_of(value: Any) -> tuple[Any, ...] | None:
    """The parts of a tuple, slice or compound."""
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return value.parts if isinstance(value, Compound) else None


def with_parts(value: Any, parts: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts)
    return slice(*parts) if isinstance(value, slice) else type(value)(value.label, *parts)


def keys_of(fields: Any) -> Any:
    return range(len(fields)) if isinstance(fields, list) else fields.keys()


def leaves_of(value: Any, seen: set[Object] | None = None) -> Iterator[Any]:
    """Every scalar, array, reference and opaque object that a value holds."""
    seen = set() if seen is None else seen
    if isinstance(value, Scalar | Array | Reference | Opaque):
        yield value
        return
    children: Any = parts_of(value) or ()
    if isinstance(value, Variant):
        children = value.alternatives.values()
    elif isinstance(value, Object) and value not in seen:
        seen.add(value)
        children = value.fields if isinstance(value.fields, list) else value.fields.values()
    for child in children:
        yield from leaves_of(child, seen)


def is_same_constant(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if type(left) is not type(right) or isinstance(left, Abstract | enum.Enum):
        return False
    if isinstance(left, NUMBERS):
        return repr(left) == repr(right)
    return isinstance(left, str | bytes | range | frozenset | np.dtype | types.BuiltinFunctionType) and left == right


def static_items(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Object) and isinstance(value.fields, list):
        return value.fields
    return tuple(tuple.__iter__(value)) if isinstance(value, tuple) else None


def is_cursor(value: Any) -> bool:
    return is_instance(value) and value.cls is Cursor


def is_iterator(value: Any) -> bool:
    return (is_instance(value) and value.cls in (Cursor, GeneratorType)) or isinstance(value, View)
