"""Attributes, items and `with`."""

from __future__ import annotations

import gc
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tangential._general.hooks.arithmetic import note_comparison, note_match
from tangential._general.leaves import moving, writing
from tangential._general.running import foreign
from tangential._general.running.calls import callee, is_hooked, member_of, seen, special
from tangential._general.running.iteration import iterate, unpack
from tangential._general.running.modules import Trust, is_written_in_c, trust_in
from tangential._general.running.reach import Reach, is_opaque
from tangential._general.running.rewriting import BINARY, HOOKS, hook
from tangential._general.running.swapping import ODD_PROPERTIES, SEEN, forget, see_again
from tangential._general.running.table import leaf, method
from tangential._general.state.run import KEYED, Run, current
from tangential._general.state.shadows import SCALARS, is_inexact, plain

_ADDRESSES = {"ctypes", "data", "__array_interface__", "__array_struct__"}
_OF_NUMBERS = {"real", "imag", "T", "flat", *_ADDRESSES}
_DEEPEST_PATTERN, _MOST_PARTS = 6, 200
_NOT_DATA = type, types.FunctionType, types.ModuleType
_NOTHING: Any = object()


@hook
def attribute(holder: Any, name: str) -> Any:
    if (run := current.run) is None:
        return getattr(holder, name)
    if type(holder) not in SEEN or isinstance(holder, type):
        seen(holder)
    if name in _OF_NUMBERS and isinstance(holder, (np.ndarray, *SCALARS)):
        return _of_numbers(run, holder, name)
    if name in ODD_PROPERTIES and type(member := member_of(type(holder), name)) is property:
        return callee(member.fget)(holder)
    if (run.shown or (run.shadows.taints and id(holder) in run.shadows.taints)) and not isinstance(holder, np.ndarray):
        return foreign.attribute(run, holder, name)
    return getattr(holder, name)


def _of_numbers(run: Run, holder: Any, name: str) -> Any:
    if isinstance(holder, np.ndarray):
        run.exposed += [holder] * (name in _ADDRESSES and not any(holder is each for each in run.exposed))
        return getattr(holder, name)
    if (nodes := run.shadows.of(holder)) is None or (result := getattr(holder, name)) is holder:
        return getattr(holder, name)
    if name in ("real", "imag", "T"):
        return run.shadows.mark(result, getattr(np.asarray(nodes), name))
    return getattr(callee(np.asarray)(holder), name)


@leaf(getattr)
def get_attribute(run: Run, _: Any, holder: Any, name: str, default: Any = _NOTHING, /) -> Any:
    try:
        return attribute(holder, name)
    except AttributeError:
        if default is _NOTHING:
            raise
    return default


def _note_attributes(run: Run, holder: Any) -> None:
    if isinstance(seen(holder), type) or not is_written_in_c(type(holder)) or type(holder) is types.CellType:
        run.journal.note(holder)
    if type(holder).__dictoffset__ and not isinstance(holder, type):
        run.journal.note(object.__getattribute__(holder, "__dict__"))


@leaf(setattr)
def set_attribute(run: Run, _: Any, holder: Any, name: str, value: Any, /) -> None:
    if isinstance(holder, np.ndarray) and name in ("real", "imag", "flat") and is_inexact(holder):
        is_flat = name == "flat"
        return special(getattr(plain(holder), name), "__setitem__")(slice(None) if is_flat else ..., value)
    _note_attributes(run, holder)
    if name == "__code__" and type(holder) is types.FunctionType:
        forget(holder)
    if _stores_in_c(holder, name) and (_is_outside(holder, name) or Reach(run.shadows, [value]).is_active):
        return foreign.call(run, holder.__setattr__, name, value)
    setattr(holder, name, value)
    if isinstance(holder, type) and (callable(value) or hasattr(type(value), "__get__")):
        see_again(holder)


def _is_outside(holder: Any, name: str) -> bool:
    """Whether a store there is an effect that the journal cannot undo."""
    owner = getattr(member_of(type(holder), name), "__objclass__", type(holder))
    return is_written_in_c(owner) and trust_in(owner.__module__) is not Trust.PURE


def _stores_in_c(holder: Any, name: str) -> bool:
    """Whether the value may be turned into a C number."""
    member = member_of(type(holder), name) if is_opaque(type(holder)) and not is_hooked(holder, "__setattr__") else None
    if getattr(member, "__objclass__", object).__module__ in ("pandas._libs.internals", "pandas._libs.arrays"):
        return False  # these hold objects
    return hasattr(type(member), "__set__") and type(member) not in (property, types.MemberDescriptorType)


@leaf(delattr)
@method((object, type, types.ModuleType, types.SimpleNamespace), "__setattr__ __delattr__")
def change_attribute(run: Run, function: Any, holder: Any, /, *arguments: Any) -> None:
    _note_attributes(run, holder)
    function(holder, *arguments)


@method((types.GetSetDescriptorType, types.MemberDescriptorType, property), "__set__ __delete__")
def change_by_descriptor(run: Run, function: Any, descriptor: Any, holder: Any, /, *arguments: Any) -> None:
    _note_attributes(run, holder)
    function(descriptor, holder, *arguments)


class _Attributes:
    """Takes the place of the holder in a store."""

    __slots__ = ("holder",)

    def __init__(self, holder: Any) -> None:
        _HOLDER.__set__(self, holder)

    def __getattribute__(self, name: str) -> Any:
        return _Updated(attribute(_HOLDER.__get__(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        callee(setattr)(_HOLDER.__get__(self), name, value)

    def __delattr__(self, name: str) -> None:
        callee(delattr)(_HOLDER.__get__(self), name)


_HOLDER = vars(_Attributes)["holder"]


class _Items:
    __slots__ = ("holder",)

    def __init__(self, holder: Any) -> None:
        self.holder = holder

    def __getitem__(self, index: Any) -> Any:
        return _Updated(item(self.holder, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        set_item(current.run, None, self.holder, index, value)

    def __delitem__(self, index: Any) -> None:
        (special(self.holder, "__delitem__") or (lambda _: operator.delitem(self.holder, index)))(index)


class _Updated:
    """The old value in an augmented assignment."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def _updating(hook: Callable[[Any, Any], Any]) -> Callable[[_Updated, Any], Any]:
    return lambda old, other: hook(old.value, other)


for _name in BINARY.values():
    setattr(_Updated, f"__i{_name}__", _updating(getattr(HOOKS, f"i{_name}")))
HOOKS.attributes = HOOKS.updated_attributes = _Attributes  # type: ignore[attr-defined]
HOOKS.items = HOOKS.updated_items = _Items  # type: ignore[attr-defined]


@hook
def item(holder: Any, index: Any) -> Any:
    kind = type(holder)
    if (
        kind is list
        or kind is tuple
        or (run := current.run) is None
        or (kind is dict and type(index) is str and not run.shadows.taints)
    ):
        return holder[index]
    if kind is np.ndarray:
        return moving.get_item(run, operator.getitem, holder, index)
    return found(index) if (found := special(holder, "__getitem__")) else holder[index]


@leaf(operator.setitem)
def set_item(run: Run | None, _: Any, holder: Any, index: Any, value: Any, /) -> None:
    if run is not None and type(holder) is np.ndarray:
        writing.set_item(run, operator.setitem, holder, index, value)
    elif run is not None and (found := special(holder, "__setitem__")):
        found(index, value)
    else:
        holder[index] = value


leaf(operator.getitem)(lambda _, __, holder, index: item(holder, index))
leaf(operator.contains)(lambda _, __, container, value: is_in(value, container))


@hook
def is_in(value: Any, container: Any) -> bool:
    if (run := current.run) is None:
        return value in container
    if isinstance(container, np.ndarray) and not is_hooked(container, "__contains__") and is_inexact(container):
        return bool(note_comparison(run, 0, container, value, container == seen(value), "eq").any())
    if run.key_in(container, value) is not value:
        return True
    if not isinstance(container, KEYED):  # a copy is noted as it is put into one of those
        run.seek(value)
    if member_of(type(seen(container)), "__contains__") is None:
        container = iterate(container)
    if (is_found := seen(value) in container) and not is_hooked(container, "__contains__"):
        is_number = isinstance(value, (*SCALARS, int)) and isinstance(container, list | tuple | set)
        note_match(run, *([value, *(each for each in container if each == value)] if is_number else [value]))
    return is_found


@method((operator.attrgetter, operator.itemgetter, operator.methodcaller), "__call__")
def by_getter(run: Run, getter: Any, holder: Any, /) -> Any:
    maker, given = getter.__reduce__()[:2]
    if type(getter) is operator.methodcaller:
        name, *rest = list(getattr(maker, "args", [])) + list(given)
        return callee(attribute(holder, name))(*rest, **getattr(maker, "keywords", {}))
    found = [item(holder, key) if type(getter) is operator.itemgetter else _dotted(holder, key) for key in given]
    return tuple(found) if len(found) > 1 else found[0]


def _dotted(holder: Any, path: str) -> Any:
    for name in path.split("."):
        holder = attribute(holder, name)
    return holder


class _Manager:
    def __init__(self, enter: Callable[..., Any], leave: Callable[..., Any], pattern: Any) -> None:
        self.enter, self.leave, self.pattern = enter, leave, pattern

    def __enter__(self) -> Any:
        value = self.enter()
        return unpack(value, self.pattern) if self.pattern else value

    def __exit__(self, *raised: Any) -> Any:
        return self.leave(*raised)


@hook
def manager(value: Any, pattern: Any) -> Any:
    if current.run is None or (is_hooked(value, "__enter__") and not pattern):
        return value
    enter, leave = special(value, "__enter__"), special(value, "__exit__")
    return _Manager(enter, leave, pattern) if enter and leave else value


@hook
def subject(value: Any) -> Any:
    """Of a `match`, whose patterns compare numbers out of sight."""
    if (run := current.run) is not None:
        parts = [value]
        for _ in range(_DEEPEST_PATTERN):
            if any([run.shadows.is_active(seen(part)) for part in parts]):  # noqa: C419
                run.doubts.note("match", run.doubts.slight)
            parts = gc.get_referents(*(part for part in parts if not isinstance(part, _NOT_DATA)))[:_MOST_PARTS]
    return value
