"""Guards on classes as wholes: the user's, and those of the instances that the library's methods stand for."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from tangential._frontend.running.guards import Additions, IsUsual
from tangential._frontend.state.preamble import Preamble
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.stand_ins import Opaque
from tangential._intrinsics.registry import CONDITIONS
from tangential._source.origins import is_fixed, is_generated


def guard_classes(preamble: Preamble) -> None:
    """Of all that the guards so far mention. A member that a trace reads has a guard of its own. These cover the
    members that it found missing, and those that `dataclass` wrote.
    """
    name_of = preamble.name_of
    named = [each for each in preamble.namespace.values() if isinstance(each, type) and not _is_fixed(each)]
    for cls in named:
        preamble.unless(f"{name_of(cls)}.__mro__ is not {preamble.define(f'{name_of(cls)}.__mro__')}")
    for cls in {id(base): base for each in named for base in each.__mro__ if not _is_fixed(base)}.values():
        members = vars(cls)
        table = preamble.define(f"vars({name_of(cls)})")
        additions = preamble.define(f"{name_of(Additions)}({table})")
        preamble.unless(f"next(reversed({table})) is not {additions}.last and {additions}.matter()")
        for name, member in members.copy().items():
            if name.startswith("__") and name not in ("__repr__", "__hash__") and is_generated(member):
                preamble.require(f"{table}[{name!r}]", member)


def guard_kind(preamble: Preamble, owner: type, name: str) -> None:
    """The trace reads a field past this member. Those of a dataclass are its defaults, which are many and stay."""
    if not _is_fixed(owner) and not hasattr(owner, "__dataclass_fields__"):
        kind = preamble.name_of(type(vars(owner)[name]))
        preamble.guard_once(f"type({preamble.name_of(owner)}.__dict__[{name!r}]) is not {kind}")


def _is_fixed(cls: type) -> bool:
    return not isinstance(cls.__module__, str) or cls.__module__.startswith("tangential") or is_fixed(cls)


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
        inputs.guard_once(f"{inputs.name_of(test)}({variable}) is not {verdict}")
    return verdict
