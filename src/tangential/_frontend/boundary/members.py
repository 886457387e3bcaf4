"""Which instances the library's methods stand for: only those that behave as the class that each was written for."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from tangential._frontend.running.guards import IsUsual
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Opaque
from tangential._intrinsics.registry import CONDITIONS


@functools.lru_cache(maxsize=64)
def _test(cls: type, name: str) -> Callable[[Any], bool]:
    condition = next((CONDITIONS[owner] for owner in cls.__mro__ if owner in CONDITIONS), None)
    found = (item for base in cls.__mro__ for item in vars(base).items())
    methods = (key for key, member in found if isinstance(member, types.FunctionType | types.MethodDescriptorType))
    return IsUsual(frozenset(methods), condition, name)


def is_usual(trace: Trace, receiver: Any, name: str) -> bool:
    """Whether the instance has no methods of its own, and has the settings that the library's method assumes."""
    if not isinstance(receiver, Opaque) or receiver.cls is None:
        return True
    if not hasattr(receiver.example, "__dict__"):
        return CONDITIONS.keys().isdisjoint(receiver.cls.__mro__)
    test = _test(receiver.cls, name)
    verdict, inputs = test(receiver.example), trace.inputs
    if receiver.is_given:
        variable = inputs.handles[int(receiver.handle.constant)]
        guard = f"{inputs.name_of(test)}({variable}) is not {verdict}"
        if not any(guard in line for line in inputs.guards):
            inputs.unless(guard)
    return verdict
