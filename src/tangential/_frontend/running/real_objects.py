"""Making and changing the Python objects that stand-ins stand for."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tangential._frontend.values.compounds import (
    Closure,
    Compound,
    Derived,
    InstanceDict,
    Method,
    Partial,
    Port,
    Raised,
    Range,
)
from tangential._frontend.values.queries import keys_of
from tangential._frontend.values.stand_ins import FACTORY, UNBOUND, Cells
from tangential._protocols import Fill, is_struct, new_struct, stored_fields

# In place of a template: the one part is the exception itself, as a callback raised it.
CAUGHT = "<caught>"


def exception_from(label: tuple[Any, Any], *parts: Any) -> Any:
    cls, template = label
    return parts[0] if template == CAUGHT else cls(*parts) if template is None else cls(template.format(*parts))


class PortView(NamedTuple):
    """`weak` is None unless the tangent is a scalar."""

    weak: bool | None
    array: np.ndarray


def construct(cls: Any, fields: Any) -> Any:
    """The object that an `Object` stands for."""
    if isinstance(fields, list):
        if cls is list or hasattr(cls, "in_python"):
            return fields if cls is list else cls.in_python(fields)
        return _uninitialized(list, cls, fields)
    fields = {key: value for key, value in fields.items() if value is not UNBOUND}
    if hasattr(cls, "in_python"):
        return cls.in_python(fields)
    if cls is Cells:
        return types.CellType(*fields.values())
    if cls is dict:
        return fields
    return _uninitialized(dict, cls, fields) if issubclass(cls, dict) else new_struct(cls, fields)


def _uninitialized(base: Any, cls: type, fields: Any) -> Any:
    """A subclass's `__init__` has run already, and may take other arguments."""
    result = base.__new__(cls)
    overwrite(result, fields)
    return result


def overwrite(target: Any, fields: Any) -> None:
    """Give an existing object these fields or items, and no others."""
    if isinstance(fields, list):
        list.__setitem__(target, slice(None), fields)
        return
    fields = {key: value for key, value in fields.items() if value is not UNBOUND}
    if isinstance(target, dict):
        factory = fields.pop(FACTORY, None)
        if isinstance(target, collections.defaultdict) and target.default_factory is None:
            target.default_factory = factory
        # What a subclass overrides has had its effect already, as has the addition in `Counter.update`.
        base: Any = collections.OrderedDict if isinstance(target, collections.OrderedDict) else dict
        if list(base.keys(target)) != list(fields)[: base.__len__(target)]:
            base.clear(target)
        for key, value in fields.items():
            base.__setitem__(target, key, value)
        return
    for name in fields_of(target).keys() - fields.keys():
        object.__delattr__(target, name)
    for name, value in fields.items():
        object.__setattr__(target, name, value)


def restore(original: Any, copy: Any) -> Any:
    """Give the original, and its parts, what a derivative wrote to their copies. Returns what now stands for both."""
    if type(original) is not type(copy) or original is copy:
        return copy
    if isinstance(copy, np.ndarray):
        original[...] = copy
    elif isinstance(copy, list | dict) or (is_struct(type(copy)) and not isinstance(copy, tuple)):
        old, new = fields_of(original), fields_of(copy)
        for key in [key for key in keys_of(new) if key in keys_of(old) and not isinstance(new[key], np.ndarray)]:
            new[key] = restore(old[key], new[key])
        overwrite(original, new)
    else:
        return copy
    return original


def fields_of(value: Any) -> Any:
    if isinstance(value, list | set | collections.deque):
        return list(value)
    if isinstance(value, collections.defaultdict):
        return {FACTORY: value.default_factory, **value}
    if isinstance(value, Fill):
        return {"value": value.value, "__annotation__": value.__annotation__}
    if isinstance(value, types.CellType):
        return {"value": value.cell_contents} if value != types.CellType() else {}
    return dict(value) if isinstance(value, dict) else stored_fields(value)


def assemble(kind: type, label: Any, *parts: Any) -> Any:
    """The object that a `Compound` stands for."""
    if kind is Closure:
        code, cells = label.code, dict(zip(label.enclosed, parts[2], strict=True))
        closure = tuple(cells.get(name, types.CellType()) for name in code.co_freevars)
        function = types.FunctionType(code, label.globals, None, parts[0], closure)
        given = label.scope.node.args
        names = [each.arg for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default]
        function.__kwdefaults__ = dict(zip(names, parts[1], strict=True))
        return function
    if kind is Partial:
        return functools.partial(parts[0], *parts[1], **dict(zip(label, parts[2], strict=True)))
    return _ASSEMBLERS[kind](label, *parts)


_ASSEMBLERS: dict[type, Callable[..., Any]] = {
    Method: lambda _, function, instance: types.MethodType(function, instance),
    Range: lambda _, *bounds: range(*bounds),
    Raised: lambda label, *parts: exception_from(label, *parts),
    Derived: lambda request, function: request.make(request, function),
    InstanceDict: lambda _, instance: vars(instance),
    Port: PortView,
}


def can_assemble(value: Compound) -> bool:
    return type(value) in (Closure, Partial, *_ASSEMBLERS)


class Finished:
    """The base of callables that this package has compiled already, and that compiled code calls back."""

    def latest_result(self) -> Any:
        raise NotImplementedError
