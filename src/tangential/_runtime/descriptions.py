"""Describing the user's functions, classes and constants, so that another process can tell whether it has the same.

Within a process a guard compares these by identity, and the trace is free to read anything that they hold. So the
description covers all of that. The exception is data, such as arrays and instances: a trace reads those under guards
of their own.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import hashlib
import io
import itertools
import marshal
import pickle
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from tangential._declarations import parameter_annotations, registry, result_annotation
from tangential._protocols import Tangent, is_struct
from tangential._protocols.derive import derived_tangent_type
from tangential._protocols.hints import class_annotations
from tangential._source.origins import is_foreign, is_library, module_of

_MOST_OBJECTS = 200_000
_PLAIN = frozenset({str, bytes, int, float, complex, bool, type(None), range, type(Ellipsis)})
# Python and this package add these to a class or a function when they are first asked for.
_CACHES = ("__tangential_", "__slotnames__", "__annotat", "_abc_impl", "_value2member_map_", "__forward_")
# The modules whose objects wrap or annotate the user's, and where those that are written in C keep what they hold.
_WRAPPERS = ("builtins", "ctypes", "dataclasses", "enum", "functools", "inspect", "tangential", "types", "typing")
_HELD = ["__func__", "__self__", "__objclass__", "fget", "fset", "func", "args", "keywords", "start", "stop", "step"]
_HELD += ["__name__", "__origin__", "__args__", "__bound__", "__constraints__", "__value__", "restype", "argtypes"]
_FIELDS = types.MemberDescriptorType, types.GetSetDescriptorType


class TooLarge(Exception):
    pass


class Description:
    """`objects` are those that it has met, in an order that is the same wherever the `digest` is."""

    def __init__(self, roots: Iterable[Any], with_arrays: bool = False) -> None:
        self.objects: list[Any] = []
        self._with_arrays = with_arrays
        self._words: list[str] = []
        self._seen: dict[int, int] = {}
        self.add(*roots)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(repr(self._words).encode()).digest()

    def add(self, *roots: Any) -> None:
        pending = list(roots)
        self.objects += roots  # even a number, which a guard may compare by identity
        for value in pending:
            if type(value) in _PLAIN:
                self._words.append(hex(value) if type(value) is int else repr(value))
            elif id(value) in self._seen and type(value) is not tuple:
                self._words.append(f"@{self._seen[id(value)]}")
            else:
                self._seen[id(value)] = len(self.objects)
                self.objects.append(value)
                label, parts = self._look_at(value)
                self._words.append(f"<{label} {len(parts)}>")
                pending += parts
                if len(pending) > _MOST_OBJECTS:
                    raise TooLarge

    def add_outline(self, value: Any) -> None:
        """Of a foreign object, which trials have been run on."""
        self.objects.append(value)
        outliner = _Outliner(text := io.BytesIO())
        outliner.dump(value if is_foreign(type(value).__module__) else object.__getstate__(value))
        self._words.append(hashlib.sha256(text.getvalue()).hexdigest())

    def _look_at(self, value: Any) -> tuple[object, list[Any]]:
        cls = type(value)
        if cls is tuple or cls is list or cls is frozenset:
            return cls.__name__, list(value)
        if cls is dict:
            is_globals = "__builtins__" in value or "__loader__" in value
            return ("globals", [value.get("__name__")]) if is_globals else ("dict", _members(value))
        if cls is types.CodeType:
            bare = marshal.dumps(value.replace(co_consts=()), 2)
            constants = [sorted(each, key=repr) if type(each) is frozenset else each for each in value.co_consts]
            return hashlib.sha256(bare).hexdigest(), constants
        if isinstance(value, np.generic | np.dtype | np.finfo | np.iinfo):
            return repr(value), [cls]
        if isinstance(value, np.ndarray) and self._with_arrays:
            return (value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()), []
        if isinstance(value, types.ModuleType):
            return value.__name__, [_version_of(value.__name__)]
        if (name := name_of(value)) and is_library(name[0]) and is_library(module_of(value)):
            return name, [_version_of(name[0])]
        if isinstance(value, type):
            has_tangent = is_struct(value) and not issubclass(value, Tangent)  # which the user may have given members
            parts = [cls, value.__bases__, *_members(vars(value)), has_tangent and derived_tangent_type(value)]
            return value.__qualname__, [*parts, dict(class_annotations(value))]
        if cls is types.FunctionType:
            return value.__qualname__, _parts_of_function(value)
        return "instance", [cls, *_parts_of_instance(value)]


class _Outliner(pickle.Pickler):
    """Leaves out the numbers that are only data, and whatever could run the user's code."""

    count = 0

    def persistent_id(self, value: Any) -> Any:
        cls, self.count = type(value), self.count + 1
        if self.count > _MOST_OBJECTS:
            raise TooLarge
        if cls is np.ndarray and not value.dtype.hasobject:
            return f"{value.dtype} {value.shape}"
        is_left_out = cls is float or "random" in cls.__module__ or not is_foreign(cls.__module__)
        return cls.__qualname__ if is_left_out else [*value.items()] if cls is types.MappingProxyType else None


def _members(table: Any) -> list[Any]:
    pairs = (pair for pair in list(table.items()) if not (type(pair[0]) is str and pair[0].startswith(_CACHES)))
    return [part for pair in pairs for part in pair]


def _parts_of_function(function: types.FunctionType) -> list[Any]:
    parts = [function.__code__, function.__name__, function.__globals__, function.__defaults__, function.__kwdefaults__]
    if is_library(module_of(function)):  # as a decorator's wrapper. The user's own cells are read under guards.
        parts += [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    return [*parts, *_members(vars(function)), dict(parameter_annotations(function)), result_annotation(function)]


def _parts_of_instance(value: Any) -> list[Any]:
    cls = type(value)
    bases: tuple[Any, ...] = (int, float, complex, str, bytes)
    parts = [base.__getnewargs__(value) for base in bases if isinstance(value, base)]
    if isinstance(value, tuple | frozenset):
        parts += value
    if isinstance(value, np.ufunc) or hasattr(cls, "py_func") or module_of(cls).startswith("numba"):
        return [getattr(value, name, None) for name in ("__name__", "py_func")]
    if parts or isinstance(value, enum.Enum) or module_of(cls).lstrip("_").partition(".")[0] in _WRAPPERS:
        slots = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if name != "__weakref__")
        held = (name for name in (*slots, *_HELD) if type(getattr(cls, name, None)) in _FIELDS and name != "__dict__")
        parts += _members({name: getattr(value, name, None) for name in held} | dict(getattr(value, "__dict__", {})))
    return parts


def _version_of(module: str) -> str | None:
    package = module.partition(".")[0]
    return str(getattr(sys.modules.get(package), "__version__", None)) if is_foreign(package) else None


def name_of(value: Any) -> tuple[str, str] | None:
    """The module and the path in it that lead to a function or a class, if any do."""
    is_named = callable(value) and (isinstance(value, type) or is_library(type(value).__module__))
    path = is_named and (getattr(value, "__qualname__", None) or getattr(value, "__name__", None))
    if not isinstance(path, str):
        return None
    modules: Any = getattr(value, "__module__", None), module_of(value), "scipy.special._ufuncs"
    for module, whole in itertools.product(modules, (path, f"{path}.fget", f"{path}.__func__")):
        with contextlib.suppress(LookupError, AttributeError):
            if functools.reduce(getattr, whole.split("."), sys.modules[module]) is value:
                return module, whole
    return None


def users_rules() -> list[Any]:
    """With their declarations. A trace relies on there being no others."""
    rules = [rule for group in registry.rules.copy().values() for rule in group if not rule.builtin]
    declared = [each for group in registry.declarations.copy().values() for each in group]
    return rules + [each for each in declared if not is_library(module_of(each.function))]
