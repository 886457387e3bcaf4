"""The table of the functions that the compiler carries out itself, rather than by reading their source."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Keyed by identity, as a callable need not be hashable. Each entry keeps its target alive.
NATIVES: dict[int, tuple[Any, Callable[..., Any]]] = {}

_SCIENTIFIC = frozenset({"numpy", "scipy"})
_OTHER_LIBRARIES = frozenset({"IPython", "jax", "jaxlib", "matplotlib", "numba", "pandas", "sklearn", "torch", "tqdm"})


class Declined(Exception):
    """A native function does not handle these arguments, so the call runs in Python if nothing in it is active."""


def native(*targets: Any) -> Callable[[F], F]:
    """Calls of each target run this, with the trace before their arguments."""

    def register(handler: F) -> F:
        NATIVES.update({id(target): (target, handler) for target in targets})
        return handler

    return register


def module_of(thing: Any) -> str:
    """The name of the module that a module, class, function or instance comes from."""
    if isinstance(thing, type(sys)):
        return thing.__name__
    if (space := getattr(thing, "__globals__", None)) is not None and isinstance(space, dict):
        return str(space.get("__name__"))
    if isinstance(thing, type) or type(thing) is type(len):
        owner = getattr(thing, "__self__", None)
        return thing.__module__ or ("builtins" if owner is None else module_of(owner))
    if type(thing).__name__ in ("method_descriptor", "wrapper_descriptor"):
        return module_of(thing.__objclass__)
    if type(thing).__name__ == "cython_function_or_method":
        return str(thing.__module__)
    return type(thing).__module__


def is_standard(module: str) -> bool:
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return False
    # A user's `wave.py` is not the standard library's.
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or (path.startswith(sys.base_prefix) and "site-packages" not in path)


def is_scientific(module: str) -> bool:
    return module.partition(".")[0] in _SCIENTIFIC


def is_foreign(module: str) -> bool:
    """Whether the module's code is run by Python, and never read."""
    return is_scientific(module) or module.partition(".")[0] in _OTHER_LIBRARIES or is_standard(module)
