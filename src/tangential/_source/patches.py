"""What the modules that we imitate held before anyone patched them, as `mock.patch("math.sin")` does.

The user's code sees a patch. Ours must not: NumPy's `hypot` does not change with `math.sqrt`, and what we register or
cache while a patch lasts is still in use after it.
"""

from __future__ import annotations

import importlib
import numbers
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from tangential._source.origins import is_scientific

_STANDARD = {"bisect", "builtins", "cmath", "copy", "functools", "heapq", "itertools", "math", "operator", "statistics"}
_OTHER_KINDS = ModuleType, numbers.Number
_originals: dict[ModuleType, dict[str, Any]] = {}
_lifted: dict[tuple[ModuleType, str], Any] = {}
_modules_seen = 0


def as_the_user_sees(module: ModuleType, name: str, default: Any) -> Any:
    return _lifted[module, name] if (module, name) in _lifted else getattr(module, name, default)


@contextmanager
def lifted() -> Iterator[None]:
    """Takes the patches off while the compiler runs."""
    global _lifted
    _note_new_modules()
    outer = _lifted
    _lifted = {
        (module, name): found
        for module, originals in _originals.items()
        for name, value in originals.items()
        if (found := vars(module).get(name, value)) is not value
    }
    try:
        _apply(patched=False)
        yield
    finally:
        _apply(patched=True)
        _lifted = outer


@contextmanager
def put_back() -> Iterator[None]:
    """Inside `lifted`, for code that has to see what the user's does."""
    try:
        _apply(patched=True)
        yield
    finally:
        _apply(patched=False)


def _apply(patched: bool) -> None:
    for (module, name), patch in _lifted.items():
        vars(module)[name] = patch if patched else _originals[module][name]


def _note_new_modules() -> None:
    global _modules_seen
    if _modules_seen == len(modules := sys.modules):
        return
    modules, _modules_seen = modules.copy(), len(modules)
    named = ((name, module) for name, module in modules.items() if name in _STANDARD or is_scientific(name))
    imitated = {name: module for name, module in named if isinstance(module, ModuleType)}
    inside: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)  # the members of the modules in each package
    for path, module in imitated.items():
        package = path
        while package := package.rpartition(".")[0]:
            inside[package][path] = vars(module)
    for name, module in imitated.items():
        if getattr(module.__spec__, "_initializing", False):
            _modules_seen = 0
        elif "._" not in name and module not in _originals:
            _originals[module] = _unpatched_members(module, inside[name])


def _unpatched_members(module: ModuleType, inner: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """It may be patched already. If so, the private module that it took the name from still has the original."""
    public = ((name, value) for name, value in vars(module).copy().items() if not name.startswith("_"))
    members = {name: each for name, each in public if callable(each) or isinstance(each, _OTHER_KINDS)}
    for path, source in inner.items():
        if path.rpartition(".")[0] == module.__name__ and "._" in path:
            for name in source.keys() & set(source.get("__all__", ())) & members.keys():
                found = members[name]
                is_own = not callable(found) or getattr(found, "__module__", None) == module.__name__
                if found is not source[name] and not is_own and all(e.get(name) is not found for e in inner.values()):
                    members[name] = source[name]
    return members


for _name in ("numpy", *sorted(_STANDARD - {"statistics"})):
    importlib.import_module(_name)
_note_new_modules()
