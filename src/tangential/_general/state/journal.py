"""The effects of a run: what it has changed, so that this can be undone, and what the world outside has told it."""

from __future__ import annotations

import array
import collections
import contextlib
import copy
import functools
import operator
import random
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from tangential._general.state.caches import remembered
from tangential._general.state.places import Place
from tangential._general.state.shadows import plain, root_of

_MISSING = object()
Undo = Callable[[], None]


def _kept_mapping(mapping: Any) -> Undo:
    base: Any = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
    old = dict.copy(mapping) if type(mapping) is dict else dict(base.items(mapping))

    def undo() -> None:
        # Keys may be objects whose hash needs what has just been undone. This way none is asked for.
        if base is dict and not all(type(key) is str for key in (*old, *dict.keys(mapping))):
            dict.clear(mapping)
            return dict.update(mapping, old)
        # It is not simply emptied, as other threads may be reading it.
        for key in dict.keys(mapping) - old.keys():
            base.__delitem__(mapping, key)
        is_in_order = all(map(operator.is_, base.__iter__(mapping), old))
        for key, value in old.items():
            if not is_in_order:
                base.pop(mapping, key, None)
            base.__setitem__(mapping, key, value)

    return undo


def _kept_items(container: Any, base: Any, add: Callable[..., None]) -> Undo:
    old = set(container) if base is set else list(base.__iter__(container))

    def undo() -> None:
        base.clear(container)
        add(container, old)

    return undo


def _kept_array(root: np.ndarray) -> Undo:
    old, watch = plain(root).copy(), weakref.ref(root)

    def undo() -> None:
        if (found := watch()) is not None and found.shape == old.shape:
            if is_frozen := not found.flags.writeable:
                found.flags.writeable = True
            plain(found)[...] = old
            if is_frozen:
                found.flags.writeable = False

    return undo


def _kept_attributes(holder: Any, names: list[str], base: Any = object) -> Undo:
    """Slots, the contents of a cell, or the members of a class."""

    def read(name: str) -> Any:
        with contextlib.suppress(AttributeError, ValueError, KeyError, TypeError):
            return vars(holder)[name] if base is type else object.__getattribute__(holder, name)
        return _MISSING

    old = {name: read(name) for name in names}

    def undo() -> None:
        for name in {*old, *(vars(holder) if base is type else ())}:
            if (value := old.get(name, _MISSING)) is not read(name):
                with contextlib.suppress(AttributeError):  # it is computed from the others
                    base.__delattr__(holder, name) if value is _MISSING else base.__setattr__(holder, name, value)

    return undo


@remembered
def _slots_of(cls: type) -> list[str]:
    """With the attributes of pandas' C classes, which hold the columns of a frame."""
    owners = (each for each in cls.__mro__ if "__slots__" in vars(each) or each.__module__ == "pandas._libs.internals")
    members = (item for owner in owners for item in vars(owner).items() if not item[0].endswith("__"))
    return [
        name for name, member in members if type(member) in (types.MemberDescriptorType, types.GetSetDescriptorType)
    ]


def keep(value: Any) -> Undo | None:
    """What will put the value's own contents back as they are now."""
    if isinstance(value, dict):
        return _kept_mapping(value)
    if isinstance(value, np.ndarray):
        return _kept_array(value)
    for base, add in ((list, list.extend), (set, set.update), (collections.deque, collections.deque.extend)):
        if isinstance(value, base):
            return _kept_items(value, base, add)
    if isinstance(value, bytearray | array.array):
        return functools.partial(operator.setitem, value, slice(None), value[:])
    if isinstance(value, type):
        return _kept_attributes(value, list(vars(value)), type)
    if type(value) is types.FunctionType:
        return _kept_attributes(value, ["__code__"])
    if type(value) is types.CellType:
        return _kept_attributes(value, ["cell_contents"])
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        core: Any = random.Random.__base__
        return functools.partial(core.setstate, value, core.getstate(value))
    if type(value).__module__.startswith("numpy.random"):
        if isinstance(value, np.random.RandomState):
            return functools.partial(value.set_state, value.get_state(legacy=False))
        if isinstance(bits := getattr(value, "bit_generator", value), np.random.BitGenerator):
            return functools.partial(setattr, bits, "state", bits.state)
    return _kept_attributes(value, slots) if (slots := _slots_of(type(value))) else None


class Journal:
    """Holds each thing as it was when the run first came to change it."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Callable[[], Any], Undo | None]] = {}

    def __contains__(self, value: Any) -> bool:
        return id(root_of(value) if isinstance(value, np.ndarray) else value) in self._entries

    def note(self, value: Any) -> None:
        if (key := id(value)) in (entries := self._entries):
            return
        if not isinstance(value, np.ndarray):
            entries[key] = (lambda: value), keep(value)
        elif (key := id(root := root_of(value))) not in entries and value.flags.writeable:
            entries[key] = weakref.ref(root, lambda _: entries.pop(key, None)), keep(root)

    def arrays(self) -> list[np.ndarray]:
        return [each for find, _ in list(self._entries.values()) if isinstance(each := find(), np.ndarray)]

    def forget(self, value: Any) -> None:
        self._entries.pop(id(value), None)

    def undo(self) -> None:
        for _, undo in list(self._entries.values()):
            if undo:
                undo()

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        later = Journal()
        for find, _ in list(self._entries.values()):
            later.note(find())
        try:
            self.undo()
            yield
        finally:
            later.undo()


class Unrecorded(BaseException):
    """A rehearsal has come to a call with effects that the real run did not make, or whose effects were not kept."""

    def __init__(self) -> None:
        self.place = Place.here()


class Recording:
    """The outcomes of a run's calls to the world outside. A rehearsal gets those, and makes no such call."""

    def __init__(self, original: Recording | None = None) -> None:
        self.is_replay = original is not None
        self._outcomes: dict[Hashable, list[Any]] = original._outcomes if original else {}
        self._used: collections.Counter[Hashable] = collections.Counter()

    def call(self, key: Hashable, function: Callable[[], Any], may_repeat: bool = False) -> Any:
        """With `may_repeat`, a rehearsal can make more of these calls than the real run did."""
        outcomes = self._outcomes.setdefault(key, [])
        if not self.is_replay:
            try:
                result = function()
            except Exception as error:
                outcomes.append((None, error))
                raise
            outcomes.append((_apart(result), None))
            return result
        turn = self._used[key]
        self._used[key] += 1
        if turn >= len(outcomes) and not may_repeat:
            raise Unrecorded
        result, failure = outcomes[min(turn, len(outcomes) - 1)] if outcomes else (None, None)
        if failure is not None:
            raise failure
        return _apart(result)

    def forget(self, key: Hashable) -> None:
        """The call has done more than return its result."""
        self._outcomes[key].clear()


def _apart(result: Any) -> Any:
    """A copy of whatever the caller may go on to change."""
    if type(result) in (list, tuple):
        return type(result)(map(_apart, result))
    if type(result) is dict:
        return {key: _apart(item) for key, item in result.items()}
    is_numpys = isinstance(result, np.ndarray) or type(result).__module__.startswith("numpy.random")
    return copy.deepcopy(result) if is_numpys else result
