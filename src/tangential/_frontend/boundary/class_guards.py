"""Guards on the user's classes as wholes. Each member that a trace reads has a guard of its own; these cover the
members that it found missing, and those that `dataclass` wrote.
"""

from __future__ import annotations

from tangential._frontend.running.guards import Additions
from tangential._frontend.state.preamble import Preamble
from tangential._source.origins import is_fixed, is_generated


def guard_classes(preamble: Preamble) -> None:
    """Of all the classes that the guards so far mention."""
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


def _is_fixed(cls: type) -> bool:
    return not isinstance(cls.__module__, str) or cls.__module__.startswith("tangential") or is_fixed(cls)
