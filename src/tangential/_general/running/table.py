"""The table of leaves: functions that the general tier does not look into, and what it does in their place."""

from __future__ import annotations

import fnmatch
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tangential._general.state.caches import remembered
from tangential._source import patches

# A handler takes the run, the function, and then the call's arguments. Those of a method begin with its receiver.
Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)

_functions: dict[int, tuple[Any, Handler]] = {}
_methods: dict[tuple[type, str], Handler] = {}
_waiting: dict[str, list[tuple[str, Handler]]] = {}


def leaf(*targets: Any) -> Callable[[H], H]:
    """A target may be named, as in `"scipy.linalg: solve inv"`, so that its module need not be imported.

    Names may have dots and end in wildcards. One that the installed version lacks is skipped.
    """

    def register(handler: H) -> H:
        for target in targets:
            if isinstance(target, str):
                module, _, names = target.partition(":")
                _waiting.setdefault(module, []).extend((name, handler) for name in names.split())
            else:
                for each in (target, getattr(target, "_implementation", target)):  # NumPy calls those too
                    _functions[id(each)] = each, handler
        return handler

    return register


def method(classes: type | tuple[type, ...], names: str = "*") -> Callable[[H], H]:
    """For the C methods of these classes and their subclasses. `class.NAME` is a method of the class itself."""

    def register(handler: H) -> H:
        owners = classes if isinstance(classes, tuple) else (classes,)
        _methods.update({(cls, name): handler for cls in owners for name in names.split()})
        return handler

    return register


def passes(run: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The handler of what makes no numbers and changes nothing. It is called directly, from its caller's frame."""
    return function(*arguments, **keywords)


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, name, None)


def _resolve() -> None:
    for module in [name for name in _waiting if name in sys.modules]:
        if not getattr(sys.modules[module].__spec__, "_initializing", False):
            with patches.lifted():
                for path, handler in _waiting.pop(module):
                    *owners, pattern = path.split(".")
                    owner = functools.reduce(_member, owners, sys.modules[module])
                    # A wildcard leaves out what a class inherits.
                    names = fnmatch.filter(getattr(owner, "__dict__", ()) if "*" in pattern else dir(owner), pattern)
                    leaf(*filter(callable, (getattr(owner, name, None) for name in names)))(handler)


_modules_seen = 0


def handler_of(function: Any) -> Handler | None:
    global _modules_seen
    if _modules_seen != len(sys.modules):
        _modules_seen = len(sys.modules)
        _resolve()
    return found[1] if (found := _functions.get(id(function))) else None


@remembered
def handler_of_method(owner: type, name: str) -> Handler | None:
    """For the class that defines it. A method by its own name comes before the rest of a class's."""
    families = owner.__mro__[:-1] or (object,)
    keys = [(family, each) for each in (name, "*")[: 1 + (name in vars(owner))] for family in families]
    return next(filter(None, map(_methods.get, keys)), None)
