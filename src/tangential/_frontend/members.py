"""Which instances the library's methods stand for: only those that behave as the class that each was written for."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._frontend.intrinsics import CONDITIONS, MEMBERS
from tangential._frontend.natives import is_foreign
from tangential._frontend.tracing import Trace
from tangential._frontend.values import Opaque

# What a subclass may define without changing what a method computes.
_HARMLESS = frozenset(
    {"__init__", "__new__", "__repr__", "__str__", "__format__", "__eq__", "__hash__", "__copy__", "__deepcopy__"}
    | {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__class_getitem__"}
)


def library_member(cls: type | None, name: str) -> Any:
    if cls is not None and cls is not np.ndarray and issubclass(cls, np.ndarray):
        return None  # a masked array or a matrix means something else by it
    order: tuple[type, ...] = getattr(cls, "__mro__", ())
    for position, owner in enumerate(order):
        if (owner, name) in MEMBERS:
            return (
                None if any(_overrides(each, owner, order, name) for each in order[:position]) else MEMBERS[owner, name]
            )
    return None


def _overrides(subclass: type, owner: type, order: tuple[type, ...], name: str) -> bool:
    """Whether the subclass replaces the method, or anything but another public method, on which it may rely."""
    # A library's own classes fill in what an abstract owner, such as that of all sparse arrays, leaves out.
    is_librarys = is_foreign(subclass.__module__)
    bases = owner.__mro__[:-1] if is_librarys else [each for each in order if is_foreign(each.__module__)]
    for key, member in vars(subclass).items():
        is_special = key.startswith("__") and key.endswith("__")
        if is_special:
            matters = callable(member) and key not in _HARMLESS
        else:
            is_method = isinstance(member, types.FunctionType | classmethod | staticmethod)
            matters = key != "_abc_impl" and (key.startswith("_") or not is_method)
        if (key == name or matters) and any(key in vars(base) for base in bases):
            return True
    return False


@functools.lru_cache(maxsize=64)
def _test(cls: type, name: str) -> Callable[[Any], bool]:
    condition = next((CONDITIONS[owner] for owner in cls.__mro__ if owner in CONDITIONS), None)
    found = (item for base in cls.__mro__ for item in vars(base).items())
    methods = {key for key, member in found if isinstance(member, types.FunctionType | types.MethodDescriptorType)}
    return lambda x: methods.isdisjoint(vars(x)) and (condition is None or bool(condition(x, name)))


def is_usual(trace: Trace, receiver: Any, name: str) -> bool:
    """Whether the instance has no methods of its own, and has the settings that the library's method assumes."""
    if not isinstance(receiver, Opaque) or receiver.cls is None:
        return True
    if not hasattr(receiver.example, "__dict__"):
        return CONDITIONS.keys().isdisjoint(receiver.cls.__mro__)
    test = _test(receiver.cls, name)
    verdict, inputs = test(receiver.example), trace.inputs
    if receiver.source is not None and receiver.handle.constant is not None:
        variable = inputs.handles[int(receiver.handle.constant)]
        guard = f"{inputs.name_of(test)}({variable}) is not {verdict}"
        if not any(guard in line for line in inputs.lines):
            inputs.unless(guard)
    return verdict
