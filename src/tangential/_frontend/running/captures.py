"""What a Python function can reach, and putting that back as it was. This serves rules that run in Python."""

from __future__ import annotations

import contextlib
import functools
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tangential._source.origins import is_foreign, module_of

_DEEPEST = 8
_LONGEST = 256  # a longer container is taken to hold plain data
_latest: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from names_in(inner)


def _is_library(value: Any) -> bool:
    module = module_of(value)
    return module.startswith("tangential._") or (is_foreign(module) and not module.startswith("scipy.sparse"))


def _children(value: Any) -> Any:
    if isinstance(value, types.CellType):
        return [value.cell_contents] if value != types.CellType() else []
    if isinstance(value, list | tuple | dict):
        return [] if len(value) > _LONGEST else value.values() if isinstance(value, dict) else value
    if isinstance(value, types.MethodType):
        return value.__self__, value.__func__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type | types.ModuleType) or (_is_library(value) and type(value) is not types.SimpleNamespace):
        return []
    if isinstance(value, types.FunctionType):
        named = [value.__globals__.get(name) for name in names_in(value.__code__)]
        return *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, *named
    return getattr(value, "__dict__", None), *(getattr(value, name, None) for name in getattr(value, "__slots__", ()))


def reachable(root: Any) -> list[Any]:
    """Through closures, defaults, the globals that code names, containers and the user's objects."""
    found, frontier = {id(root): root}, [root]
    for _ in range(_DEEPEST):
        children = (child for value in frontier for child in _children(value))
        fresh = {id(x): x for x in children if id(x) not in found and not isinstance(x, float | int | str | None)}
        found |= fresh
        frontier = list(fresh.values())
    return list(found.values())


def is_same(left: np.ndarray, right: np.ndarray) -> bool:
    return np.array_equal(left, right) or left.tobytes() == right.tobytes()


def shared_copy(array: np.ndarray) -> np.ndarray:
    """Calls that find the same numbers share one copy, so a loop does not keep one for each step."""
    key = array.__array_interface__["data"][0], array.shape, array.strides, array.dtype
    if (kept := _latest.get(key)) is None or not is_same(kept, array):
        kept = _latest[key] = array.copy()
    return kept


def _overwrite(array: np.ndarray, numbers: np.ndarray) -> None:
    view = array.view()
    view.flags.writeable = True
    view[...] = numbers


class Snapshot:
    """The numbers in the arrays that something can reach."""

    def __init__(self, root: Any) -> None:
        arrays = [x for x in reachable(root) if type(x) is np.ndarray and x.dtype.kind in "biufc"]
        self._pairs = [(array, shared_copy(array)) for array in arrays]

    def _changed(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(array, kept) for array, kept in self._pairs if not is_same(array, kept)]

    def restore(self) -> None:
        for array, kept in self._changed():
            _overwrite(array, kept)

    @contextlib.contextmanager
    def revisited(self) -> Iterator[None]:
        """The arrays hold their old numbers for a while."""
        present = [(array, array.copy()) for array, _ in self._changed()]
        self.restore()
        try:
            yield
        finally:
            for array, numbers in present:
                _overwrite(array, numbers)
