"""Which real values are constants, plain numbers, plain arrays or structures."""

from __future__ import annotations

import ctypes
import enum
import functools
import types
import typing
from typing import Any

import numpy as np

from tangential._frontend.running.real_objects import Finished
from tangential._frontend.values.numbers import ELEMENT_TYPES, is_number
from tangential._protocols import ClassProperty, Fill, InstanceProperty, is_struct

LONGEST_STATIC_EXTENT = 8
_HARMLESS_METHODS = ("__new__", "__init__", "__repr__", "__str__", "__format__", "__reduce__", "__getnewargs__")
_CONSTANTS = (
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.ModuleType),
    *(str, bytes, range, frozenset, enum.Enum, type),
    *(np.dtype, np.ufunc, np.finfo, np.iinfo, ctypes._CFuncPtr, ctypes.CDLL),  # type: ignore[attr-defined]
    *(property, staticmethod, classmethod, functools.cached_property, ClassProperty, InstanceProperty),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType),
    *(types.GenericAlias, types.UnionType, typing.TypeVar),
    type(getattr(functools, "Placeholder", None)),  # Python 3.14
)


def is_constant(value: Any) -> bool:
    """Whether the value stands for itself while compiling, and has no numbers that could change."""
    if isinstance(value, _CONSTANTS) or type(value) is object or type(value).__module__ in ("typing", "dataclasses"):
        return True
    if isinstance(value, tuple) and hasattr(value, "n_sequence_fields"):  # such as `sys.float_info`
        return True
    if isinstance(value, types.BuiltinFunctionType):
        return value.__self__ is None or is_constant(value.__self__)
    return type(value).__name__ in ("_ArrayFunctionDispatcher", "_lru_cache_wrapper", "CPUDispatcher", "fortran") or (
        type(value).__name__ == "cython_function_or_method"
    )


def is_plain_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) and value.dtype.newbyteorder("=") in ELEMENT_TYPES


def is_plain_number(value: Any) -> bool:
    if isinstance(value, np.generic):
        return value.dtype in ELEMENT_TYPES
    return is_number(value) and not isinstance(value, enum.Enum) and not _redefines_operators(type(value))


def _redefines_operators(cls: type) -> bool:
    own = (item for base in cls.__mro__ if base.__module__ != "builtins" for item in vars(base).items())
    return any(name.startswith("__") and callable(member) and name not in _HARMLESS_METHODS for name, member in own)


def is_mutable_structure(value: Any) -> bool:
    cls = type(value)
    if isinstance(value, Finished):
        return False
    if isinstance(value, list | dict):
        return not getattr(value, "__dict__", None) and not cls.__module__.startswith(("scipy", "numpy"))
    return cls is Fill or (is_struct(cls) and not isinstance(value, tuple | BaseException))
