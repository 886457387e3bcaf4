"""The tables of what the compiler does in the place of a callable: by itself, or by reading the library."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tangential._source.origins import is_foreign

F = TypeVar("F", bound=Callable[..., Any])

# Keyed by identity, as a callable need not be hashable. Each entry keeps its target alive.
NATIVES: dict[int, tuple[Any, Callable[..., Any]]] = {}


class Declined(Exception):
    """A native function does not handle these arguments, so the call runs in Python if nothing in it is active."""


def native(*targets: Any) -> Callable[[F], F]:
    """Calls of each target run this, with the trace before their arguments."""

    def register(handler: F) -> F:
        NATIVES.update({id(target): (target, handler) for target in targets})
        return handler

    return register


class _Functions(dict[Any, Callable[..., Any]]):
    """`waiting` holds what registers the functions of a module, where that is too slow to do for every program."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[], None]]] = {}

    def get(self, function: Any, default: Any = None) -> Any:
        if (
            function not in self
            and callable(function)
            and isinstance(module := getattr(function, "__module__", None), str)
        ):
            while function not in self and self.waiting.get(module):
                self.waiting[module][0]()
                del self.waiting[module][0]
        return super().get(function, default)


FUNCTIONS = _Functions()
MEMBERS: dict[tuple[type, str], Any] = {}
# For a class whose settings matter, a test of an instance and a method's name: whether the library's version applies.
CONDITIONS: dict[type, Callable[[Any, str], Any]] = {}
ELEMENTS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {}
RECIPES: dict[Any, Callable[..., Any]] = {}
FOLLOWERS: dict[Any, Callable[..., Any]] = {}
COMPILE_TIME: set[Callable[..., Any]] = set()

# By the identity of what each stands in for.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}


def implementation_of(function: Any) -> Any:
    try:
        return FUNCTIONS.get(function)
    except TypeError:  # not hashable
        return None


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
            is_overridden = any(_overrides(each, owner, order, name) for each in order[:position])
            return None if is_overridden else MEMBERS[owner, name]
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
