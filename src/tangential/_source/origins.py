"""Whose code a function or a class is, which decides whether the compiler reads it and whether it may change."""

from __future__ import annotations

import sys
import types
from typing import Any

from tangential._platform.files import is_standard

_SCIENTIFIC = frozenset({"numpy", "scipy"})
_OTHER_LIBRARIES = frozenset({"IPython", "jax", "jaxlib", "matplotlib", "numba", "pandas", "sklearn", "torch", "tqdm"})
_LIBRARIES = _SCIENTIFIC | _OTHER_LIBRARIES
_MIXINS = "collections.abc"  # whose methods become part of the user's classes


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


def is_scientific(module: str) -> bool:
    return module.partition(".")[0] in _SCIENTIFIC


def is_foreign(module: str) -> bool:
    """Whether the module's code is run by Python, and never read."""
    return module.partition(".")[0] in _LIBRARIES or (module != _MIXINS and is_standard(module))


def is_library(module: str) -> bool:
    """Whether it is foreign or ours, and so not the user's."""
    return is_foreign(module) or module.partition(".")[0] == "tangential"


def is_fixed(cls: type) -> bool:
    """Whether the class can be trusted not to change."""
    return is_foreign(cls.__module__) or cls.__module__.startswith("tangential._") or "__primal__" in vars(cls)


def is_generated(function: Any) -> bool:
    """Whether `dataclass` wrote the method."""
    function = getattr(function, "__wrapped__", function)
    code = function.__code__ if isinstance(function, types.FunctionType) else None
    return code is not None and code.co_filename == "<string>" and "create_fn" in code.co_qualname


def owner_of(cls: type, name: str, after: type | None = None) -> type | None:
    order = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    return next((owner for owner in order if name in vars(owner)), None)


def inner_function(function: Any) -> Any:
    """The Python function inside one that only speeds it up, or None."""
    if type(function).__module__.startswith("numba."):
        return getattr(function, "py_func", None)
    return function.__wrapped__ if type(function).__name__ == "_lru_cache_wrapper" else None


def is_sparse(value: object) -> bool:
    """Whether it is a matrix of `scipy.sparse` that holds floats. That package need not have been imported."""
    package = sys.modules.get("scipy.sparse")
    return package is not None and package.issparse(value) and value.dtype.kind in "fc"  # type: ignore[attr-defined]
