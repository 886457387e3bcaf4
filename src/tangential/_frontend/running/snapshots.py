"""Putting what a Python function can reach back as it was, for a while. This serves rules that run in Python."""

from __future__ import annotations

import contextlib
import operator
import types
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tangential._source.origins import is_library, module_of
from tangential._source.reach import Captures, is_long

_ABSENT = object()
_latest: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()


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


class _Place(NamedTuple):
    """A variable, an attribute or an entry."""

    read: Callable[[], Any]
    write: Callable[[Any], None]


def _entry(table: dict[Any, Any], key: Any) -> _Place:
    return _Place(partial(dict.get, table, key, _ABSENT), partial(dict.__setitem__, table, key))


def _member(holder: Any, name: str) -> _Place:
    if isinstance(holder, type):
        return _Place(lambda: vars(holder).get(name, _ABSENT), partial(type.__setattr__, holder, name))
    return _entry(holder if isinstance(holder, dict) else vars(holder), name)


def _slot(descriptor: Any, holder: Any) -> _Place:
    def read() -> Any:
        with contextlib.suppress(AttributeError, ValueError):  # it is empty
            return descriptor.__get__(holder)
        return _ABSENT

    return _Place(read, partial(descriptor.__set__, holder))


def _places_in(value: Any) -> Iterator[_Place]:
    cls = type(value)
    if cls is types.CellType:
        yield _slot(types.CellType.cell_contents, value)
    elif issubclass(cls, dict):
        yield from (_entry(value, key) for key in dict.keys(value))
    elif cls is types.SimpleNamespace or not (issubclass(cls, type) or is_library(module_of(cls))):
        yield from (_member(value, name) for name in getattr(value, "__dict__", ()))
        members = (each for base in cls.__mro__ if "__slots__" in vars(base) for each in vars(base).values())
        yield from (_slot(each, value) for each in members if type(each) is types.MemberDescriptorType)


class Snapshot:
    """The arrays, lists and variables that something can reach."""

    def __init__(self, root: Any) -> None:
        captures = Captures(root)
        found = [each for each in captures.found.values() if not is_long(each)]
        self._arrays = [(x, shared_copy(x)) for x in found if type(x) is np.ndarray and x.dtype.kind in "biufc"]
        self._lists = [(each, each.copy()) for each in found if type(each) is list]
        places = [place for each in found for place in _places_in(each)]
        places += [_member(*each) for each in captures.variables()]
        self._places = [(place, old) for place in places if (old := place.read()) is not _ABSENT]

    @contextlib.contextmanager
    def revisited(self) -> Iterator[None]:
        """Meanwhile each has its old contents. What is added to a list or a count in that time stays added."""
        with contextlib.ExitStack() as stack:
            # All are copied first, as two may be views of the same numbers.
            arrays = [(array, kept, array.copy()) for array, kept in self._arrays if not is_same(array, kept)]
            for array, kept, numbers in arrays:
                stack.callback(_overwrite, array, numbers)
                _overwrite(array, kept)
            for items, old in self._lists:
                if len(items) != len(old) or not all(map(operator.is_, items, old)):
                    stack.callback(_put_back_items, items, len(old), items.copy())
                    items[:] = old
            for place, old in self._places:
                if (now := place.read()) is not old and now is not _ABSENT:
                    stack.callback(_put_back, place, old, now)
                    place.write(old)
            yield


def _put_back_items(items: list[Any], count: int, present: list[Any]) -> None:
    items[:count] = present


def _put_back(place: _Place, old: Any, present: Any) -> None:
    if (new := place.read()) is old:
        place.write(present)
    elif type(new) is type(old) is type(present) is int:
        place.write(present + new - old)
