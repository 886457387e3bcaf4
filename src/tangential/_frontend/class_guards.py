"""Guards on the user's classes as wholes. Each member that a trace reads has a guard of its own; these cover the
members that it found missing, and those that `dataclass` wrote.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tangential._frontend import objects
from tangential._frontend.preamble import Preamble

# Python adds these to a class when they are first asked for.
_HARMLESS = ("__slotnames__", "__annotations__", "__annotations_cache__", "__annotate_func__", "__tangential_")


class _Additions:
    """A new member goes last in its class, so there is none while `last` is still that."""

    __slots__ = ("last", "members", "names")

    def __init__(self, members: Mapping[str, Any]) -> None:
        self.members, self.names = members, frozenset(members)
        self.last = list(members)[-1]

    def matter(self) -> bool:
        names = list(self.members)
        if any(name not in self.names and not name.startswith(_HARMLESS) for name in names):
            return True
        self.last = names[-1]
        return False


def guard_classes(preamble: Preamble) -> None:
    """Of all the classes that the guards so far mention."""
    name_of = preamble.name_of
    named = [each for each in preamble.namespace.values() if isinstance(each, type) and not _is_fixed(each)]
    for cls in named:
        preamble.unless(f"{name_of(cls)}.__mro__ is not {name_of(cls.__mro__)}")
    for cls in {id(base): base for each in named for base in each.__mro__ if not _is_fixed(base)}.values():
        members = vars(cls)
        table, additions = name_of(members), name_of(_Additions(members))
        preamble.unless(f"next(reversed({table})) is not {additions}.last and {additions}.matter()")
        for name, member in members.copy().items():
            if name.startswith("__") and name not in ("__repr__", "__hash__") and objects.is_generated(member):
                preamble.unless(f"{table}[{name!r}] is not {name_of(member)}")


def _is_fixed(cls: type) -> bool:
    return not isinstance(cls.__module__, str) or cls.__module__.startswith("tangential") or objects.is_fixed(cls)
