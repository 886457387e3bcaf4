"""Writing a version to the cache for a warm start. See `warm_starts.py`."""

from __future__ import annotations

import contextlib
import enum
import functools
import io
import marshal
import pickle
import sys
import types
import weakref
from typing import Any

import numpy as np

from tangential._frontend.running.handlers import Reported, reported
from tangential._frontend.state.trace import Trace
from tangential._frontend.values import holes, layouts, stand_ins
from tangential._ir import nodes
from tangential._protocols import fieldwise_tangent_type
from tangential._runtime import cache
from tangential._runtime.descriptions import Description, name_of, users_rules
from tangential._runtime.linking import Version
from tangential._source.origins import is_foreign, is_library

_CONTAINERS = tuple, list, dict, set, frozenset, slice, range, functools.partial, weakref.ref, types.CellType
_ATOMS = str, bytes, int, float, complex, types.EllipsisType, types.NotImplementedType, enum.Enum
_COPIED = *_CONTAINERS, *_ATOMS, types.UnionType, np.ndarray, np.generic, np.dtype


def _is_copied(value: Any) -> bool:
    if isinstance(value, type):
        return "__primal__" in vars(value) or Reported in value.__bases__
    if isinstance(value, types.BuiltinMethodType | types.MethodType):
        return not isinstance(value.__self__, types.ModuleType | None)
    if not is_library(module := type(value).__module__):
        return isinstance(value, tuple | enum.Enum)  # which are made again without running the user's code
    return isinstance(value, _COPIED) or module.partition(".")[0] in ("tangential", "_collections")


def _name_of_instance(value: Any) -> tuple[str, str] | None:
    """Of one that a library keeps beside its class, as NumPy does its global generator."""
    module = type(value).__module__
    members = vars(sys.modules[module]) if is_foreign(module) and module in sys.modules else {}
    return next(((module, name) for name, member in members.copy().items() if member is value), None)


class _Pickler(pickle.Pickler):
    """What has been described is saved as its number, and other classes and functions by name. The rest is copied."""

    def __init__(self, described: list[Any], borrowed: list[Any]) -> None:
        self.file, self.named = io.BytesIO(), list[Any]()
        super().__init__(self.file)
        self.numbers, self.borrowed = {id(each): at for at, each in enumerate(described)}, set(map(id, borrowed))

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self.file.getvalue()

    def persistent_id(self, value: Any) -> Any:
        cls = type(value)
        if cls is str or cls is int or value is None:
            return None
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        name: tuple[str, str] | None
        if cls is dict and ("__builtins__" in value or "__loader__" in value):
            is_modules = getattr(sys.modules.get(value.get("__name__")), "__dict__", None) is value
            name = (value["__name__"], "__dict__") if is_modules else None
        elif isinstance(value, types.ModuleType):
            name = (value.__name__, "") if sys.modules.get(value.__name__) is value else None
        elif id(value) not in self.borrowed and _is_copied(value):
            return None
        else:
            name = name_of(value) or _name_of_instance(value)
        if name is None:
            raise pickle.PicklingError(f"another process could not find this {cls.__name__}")
        self.named.append(value)
        return " ".join(name)

    def reducer_override(self, value: Any) -> Any:
        """The compiler's own objects go without what only tracing needs."""
        match value:
            case weakref.ref():
                return weakref.ref, (value(),)
            case tuple() if type(value) is not tuple and not isinstance(value, enum.Enum):
                return tuple.__new__, (type(value), tuple(tuple.__iter__(value)))
            case np.dtype(isbuiltin=1):
                return np.dtype, (value.char,)  # which is compared by identity
            case type():
                if Reported in value.__bases__:
                    return reported, (value.__module__,)
                return fieldwise_tangent_type, (vars(value)["__primal__"],)
            case nodes.Value() if value.constant is not None:
                return nodes.constant, (value.constant, value.type)
            case nodes.Value():
                return nodes.Value, (value.type, None)
            case stand_ins.Opaque():
                return stand_ins.Opaque, (value.handle, value.cls)
            case holes.Record():
                return holes.Record, (value.cls, value.fields, set(), value.identity is not None)
            case layouts.Layout():
                return layouts.Layout, (value.cls, None), vars(value) | {"site": None}
        return NotImplemented


def save(key: str, version: Version, trace: Trace) -> None:
    """Before the version is linked."""
    inputs, evaluations = trace.inputs, trace.observed.evaluations
    if not trace.observed.is_repeatable:
        return
    # Describing or pickling what the user has made may fail in any way. The next process then traces.
    with contextlib.suppress(Exception):
        description, recipes = Description(users_rules()), dict[str, Any]()
        roots: list[Any] = []
        for expression, value in [*inputs.located.items(), *inputs.foreign.items()]:
            root, is_outlined = compile(expression, "<guard>", "eval"), len(roots) >= len(inputs.located)
            roots.append((root, is_outlined))
            for name in (pending := list(root.co_names)):
                if name in inputs.expressions and name not in recipes:
                    recipes[name] = compile(inputs.expressions[name], "<guard>", "eval")
                    pending += recipes[name].co_names
                elif name in inputs.namespace and name not in recipes:
                    recipes[name] = _Pickler(description.objects, inputs.borrowed).dumps(inputs.namespace[name])
            (description.add_outline if is_outlined else description.add)(value)
        pickler = _Pickler(description.objects, inputs.borrowed)
        data = pickler.dumps((version.namespace, version.sites, version.facts, [each[:3] for each in evaluations]))
        description.add(*pickler.named)
        digests = description.digest, Description([each[3] for each in evaluations], with_arrays=True).digest
        cache.write(key, marshal.dumps((roots, recipes, digests, data, version.code, version.object_code)))
