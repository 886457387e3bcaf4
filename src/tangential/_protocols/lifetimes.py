"""What we remember about a user's class or function, kept so that it is freed with that.

A weak table would not do, since what we remember refers back to its key. So the class or function holds it, in a hidden
attribute, and we refer to it weakly.
"""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_NEVER_FREED = frozenset({"jax", "matplotlib", "numpy", "pandas", "scipy", "tangential", "torch"})


class _Holder(dict[int, Any]):
    """It does not travel with an owner that is pickled, nor is it overwritten when that is loaded again."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __repr__(self) -> str:
        return "<kept by Tangential>"

    def __reduce__(self) -> tuple[Any, ...]:
        return (tuple, ()) if isinstance(self.owner, dict) else (getattr, (self.owner, self.name, ()))


def is_importable(definition: type | types.FunctionType) -> bool:
    """Whether its module holds it under its name. A wrapper has the name of what it wraps."""
    found = sys.modules.get(str(getattr(definition, "__module__", None)))
    for step in definition.__qualname__.split("."):
        found = _members(found).get(step)
    return found is definition  # type: ignore[comparison-overlap]


def _is_ours_to_mark(owner: Any) -> bool:
    if not isinstance(owner, type | types.FunctionType):
        return type(owner) is dict or isinstance(owner, functools.partial)
    package = str(getattr(owner, "__module__", None)).partition(".")[0]
    is_library = (package in _NEVER_FREED or package in sys.stdlib_module_names) and is_importable(owner)
    # Every attribute of a protocol is asked of its instances.
    return not is_library and not vars(owner).get("_is_protocol")


def _members(thing: Any) -> Any:
    return getattr(thing, "__dict__", {})


def _holder_of(owner: Any) -> _Holder | None:
    # The name is unique, because `functools.wraps` and `dataclass` copy attributes from one owner to another.
    name, members = f"__tangential_{id(owner):x}__", owner if type(owner) is dict else _members(owner)
    if not isinstance(members.get(name), _Holder):
        if not _is_ours_to_mark(owner):
            return None
        if not isinstance(owner, type):
            members[name] = _Holder(owner, name)
            return members[name]  # type: ignore[no-any-return]
        try:
            type.__setattr__(owner, name, _Holder(owner, name))
        except TypeError:  # it is written in C
            return None
    return members[name]  # type: ignore[no-any-return]


class Lease(weakref.ref[T]):
    """A reference that keeps its value alive only for as long as its owner lives. Some owners live for ever."""

    __slots__ = ("_holder", "_kept")

    def __new__(cls, value: T, owner: object, ended: Callable[[Any], object] | None = None) -> Lease[T]:
        return super().__new__(cls, value, ended)

    def __init__(self, value: T, owner: object, ended: Callable[[Any], object] | None = None) -> None:
        self._holder: weakref.ref[_Holder] | None = None
        if (holder := _holder_of(owner)) is None:
            self._kept = value, owner
        else:
            holder[id(self)], self._holder = value, weakref.ref(holder)

    def __del__(self) -> None:
        if self._holder is not None and (holder := self._holder()) is not None:
            holder.pop(id(self), None)


class _Box(Generic[T]):
    __slots__ = ("__weakref__", "value")

    def __init__(self, value: T) -> None:
        self.value = value


class Leases(MutableMapping[Hashable, T]):
    """A table from which each entry goes with `owner_of` its value. So a key may be the owner's `id`."""

    def __init__(self, owner_of: Callable[[T], object]) -> None:
        self._owner_of = owner_of
        self._leases: dict[Hashable, Lease[_Box[T]]] = {}

    def __getitem__(self, key: Hashable) -> T:
        if (box := self._leases[key]()) is None:
            raise KeyError(key)
        return box.value

    def __contains__(self, key: object) -> bool:
        return key in self._leases

    def __setitem__(self, key: Hashable, value: T) -> None:
        self._leases[key] = Lease(_Box(value), self._owner_of(value), functools.partial(self._end, key))

    def _end(self, key: Hashable, lease: Lease[_Box[T]]) -> None:
        if self._leases.get(key) is lease:
            del self._leases[key]

    def __delitem__(self, key: Hashable) -> None:
        del self._leases[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self._leases)

    def copy(self) -> dict[Hashable, T]:
        """To loop over, since a collection may remove an entry at any time."""
        return {key: box.value for key, lease in self._leases.copy().items() if (box := lease()) is not None}


def per_class(function: Callable[[Any], T]) -> Callable[[type], T]:
    """Remembers the result for each class."""
    results: Leases[tuple[type, T]] = Leases(lambda pair: pair[0])
    leases: dict[Hashable, Any] = results._leases

    @functools.wraps(function)
    def remembered(cls: type) -> T:
        try:
            return leases[id(cls)]().value[1]  # type: ignore[no-any-return]
        except KeyError:
            pass
        result = function(cls)
        return results.setdefault(id(cls), (cls, result))[1]

    return remembered
