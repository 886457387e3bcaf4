"""Which of the user's objects a compiled version belongs to.

A version holds the classes, functions and globals that it was compiled for, and through them the user's data. It is of
no use once any of them is gone, so it is left to the one that is likely to go first.
"""

from __future__ import annotations

import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from tangential._protocols.lifetimes import is_importable
from tangential._source.origins import is_foreign, is_library, module_of

_IMMUTABLE_TYPE = 1 << 8
_sightings: dict[int, int] = {}  # by identity


def owner_among(constants: Iterable[Any]) -> object:
    """None if all of them last as long as the process."""
    candidates = {id(each): each for each in _candidates(constants)}
    for identity, each in candidates.items():
        if identity not in _sightings and not isinstance(each, dict):
            _sightings[identity] = 0
            weakref.finalize(each, _sightings.pop, identity, None).atexit = False
        if identity in _sightings:
            _sightings[identity] += 1
    return min(candidates.values(), key=_staying_power, default=None)


def _candidates(constants: Iterable[Any]) -> Iterator[Any]:
    for each in constants:
        each = vars(each) if isinstance(each, types.ModuleType) else each
        if isinstance(each, type | types.FunctionType):
            if not _is_permanent(each):
                yield vars(each).get("__primal__", each)
        elif type(each) is dict and "__builtins__" in each and not is_library(str(each.get("__name__"))):
            # Its functions live as long as it does, and no loop over it is upset by a change to one of those.
            functions = (f for f in [*each.values()] if type(f) is types.FunctionType and f.__globals__ is each)
            if (found := next(functions, None if each.get("__spec__") else each)) is not None:
                yield found


def _is_permanent(definition: type | types.FunctionType) -> bool:
    if isinstance(definition, type) and definition.__flags__ & _IMMUTABLE_TYPE:
        return True
    module = module_of(definition)
    return module.partition(".")[0] == "tangential" or (is_foreign(module) and is_importable(definition))


def _staying_power(candidate: Any) -> tuple[bool, bool, int, bool]:
    """What has a name outlasts what has none, and a module outlasts a script."""
    if isinstance(candidate, dict):
        return False, False, 0, False
    is_imported = getattr(sys.modules.get(module_of(candidate)), "__spec__", None) is not None
    return is_foreign(module_of(candidate)), is_importable(candidate), _sightings[id(candidate)], is_imported
