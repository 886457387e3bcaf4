"""The tests that the generated guards of a call make through functions."""

from __future__ import annotations

import gc
import importlib.util
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from tangential._declarations import declared_sets, has_rules
from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.running.handlers import MethodCall, name_of
from tangential._frontend.running.packing import Misfit
from tangential._source.origins import module_of

_DEEPEST_HOLDER = 10
_LEAD_NOWHERE = float, int, str, type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType


def span(*arrays: np.ndarray) -> list[Any]:
    """One buffer over the memory of all the arrays, then the offset and steps of each in it."""
    size, bounds = arrays[0].itemsize, [byte_bounds(array) for array in arrays]
    low, high = min(first for first, _ in bounds), max(last for _, last in bounds)
    lowest = next(array for array, (first, _) in zip(arrays, bounds, strict=True) if first == low)
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in lowest.strides)
    start = lowest[forwards] if lowest.ndim else lowest
    found: list[Any] = [as_strided(start, ((high - low) // size,), (size,))]
    for array in arrays:
        places = (array.__array_interface__["data"][0] - low, *array.strides)
        if any(place % size for place in places) or not array.flags.aligned:
            raise Misfit
        found.append([place // size for place in places])
    return found


def overlap(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> bool:
    for this in these:
        for that in those:
            if this is that or ((this.base is not None or that.base is not None) and np.may_share_memory(this, that)):
                return True
    return False


def any_share(arrays: Sequence[np.ndarray]) -> bool:
    ordered = sorted((byte_bounds(array), position) for position, array in enumerate(arrays) if array.size)
    open_: list[tuple[int, int]] = []
    for (low, high), position in ordered:
        open_ = [(end, other) for end, other in open_ if end > low]
        if any(np.shares_memory(arrays[position], arrays[other]) for _, other in open_):
            return True
        open_.append((high, position))
    return False


def held_by(holders: Iterable[Any]) -> dict[int, Any]:
    """By identity, the objects themselves and what they lead to within a few steps."""
    found = {id(each): each for each in holders}
    frontier = list(found.values())
    for _ in range(_DEEPEST_HOLDER):
        tables = [each.flat for each in frontier if isinstance(each, np.ndarray) and each.dtype == object]
        targets = [each() for each in frontier if type(each) is weakref.ref]
        children = chain(gc.get_referents(*frontier), targets, *tables)
        inner = (each for each in children if not isinstance(each, _LEAD_NOWHERE))
        frontier = list({id(each): each for each in inner if id(each) not in found}.values())
        found |= {id(each): each for each in frontier}
    return found


def holds_any(holders: Sequence[Any], arrays: Sequence[np.ndarray], objects: Sequence[Any]) -> bool:
    """Whether a foreign container, view or iterator leads to one of the objects, or to the memory of an array."""
    wanted, found = set(map(id, objects)), held_by(holders)
    wanted |= {id(each.__dict__) for each in objects if hasattr(each, "__dict__")}
    held = [each for each in found.values() if isinstance(each, np.ndarray)]
    return not wanted.isdisjoint(found) or overlap(arrays, held)


def aliased_write(
    location: Location | None, what: str = "a differentiated value", use: str = "writes to it"
) -> DifferentiationError:
    message = f"{what} is reachable by two paths, and the function {use}"
    return DifferentiationError("aliased-write", message, location, "pass a copy for one of the paths")


# SciPy sorts a sparse matrix's arrays in place when it needs to, and compiled code has read them before the call.
SPARSE_STORAGE = "data", "indices", "indptr", "nnz", "row", "col", "coords", "size"
_KEEP_ORDER = {"transpose", "conj", "copy", "diagonal", "toarray", "tocsr", "tocsc"}
_KEEP_ORDER |= {"getattr", "getitem", "neg", "add", "sub", "mul", "matmul", "rmul", "rmatmul"}


def may_sort(function: Any) -> bool:
    is_named = isinstance(function, MethodCall) or module_of(function) in ("_operator", "builtins")
    return name_of(function).strip("._") not in _KEEP_ORDER if is_named else not hasattr(function, "keeps_order")


def is_unsorted(handed_over: Sequence[Any], read: Sequence[Any]) -> bool:
    unsorted = (each for each in handed_over if not getattr(each, "has_canonical_format", True))
    return any(np.may_share_memory(one.data, other.data) for one in unsorted for other in read)


def unsorted_matrix(location: Location | None) -> DifferentiationError:
    message = "SciPy may sort the entries of a sparse matrix in place, while compiled code is reading them"
    return DifferentiationError("unsupported", message, location, "call its `sum_duplicates()` beforehand")


# Python adds these to a class when they are first asked for.
_HARMLESS = ("__slotnames__", "__annotations__", "__annotations_cache__", "__annotate_func__", "__tangential_")


class Additions:
    """A new member goes last in its class, so there is none while `last` is still that."""

    __slots__ = ("last", "members", "names")

    def __init__(self, members: Mapping[str, Any]) -> None:
        self.members, self.names = members, frozenset(members)
        self.last = list(members)[-1]

    def matter(self) -> bool:
        names = list(self.members)
        if any(name not in self.names and not name.startswith(_HARMLESS) for name in names):
            return True
        self.last = names[-1]
        return False


def classes_in(key: Any) -> Any:
    return (type(key), *map(classes_in, tuple.__iter__(key))) if isinstance(key, tuple) else type(key)


def by_themselves(items: Iterable[Any]) -> dict[Any, Any]:
    """To find the item that equals another."""
    return {each: each for each in items}


def can_be_found(module: str) -> bool:
    """Without importing anything."""
    package = module.rpartition(".")[0]
    if package and package not in sys.modules:
        return can_be_found(package)
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False


def is_ruled(function: Any) -> bool:
    return has_rules(function) or (isinstance(function, types.FunctionType) and bool(declared_sets(function)))


MISS = object()  # what a compiled version returns for a call that it does not serve
PROBE = object()  # as its `settings`, asks only whether it does


def table_for_fits(*entries: Any) -> np.ndarray:
    """See `Memory.fits`. A dtype is entered by its address."""
    return np.array([id(entry) if isinstance(entry, np.dtype) else entry for entry in entries], np.int64)


@dataclass
class IsUsual:
    """Whether an instance has none of the methods as its own, and meets the library's condition for one of them."""

    methods: frozenset[str]
    condition: Callable[[Any, str], Any] | None
    name: str

    def __call__(self, instance: Any) -> bool:
        is_plain = self.methods.isdisjoint(vars(instance))
        return is_plain and (not self.condition or bool(self.condition(instance, self.name)))
