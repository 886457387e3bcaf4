"""Seeing an argument as NumPy does: as numbers, or as the nodes of those numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tangential._general.running.calls import callee, member_of, seen, special
from tangential._general.running.iteration import iterate
from tangential._general.running.reach import Reach
from tangential._general.state.run import Run
from tangential._general.state.shadows import SCALARS, plain

NUMBERS = (*SCALARS, int, np.generic)


class Opaque(Exception):
    """An argument holds differentiated numbers, in a way that only foreign code can read."""


def overrides(value: Any, protocol: str) -> bool:
    """Whether NumPy hands a call over to the value's class, as it does to a `Series`."""
    if type(value) is np.ndarray or isinstance(value, NUMBERS):
        return False
    if type(value) in (list, tuple) and protocol == "__array_function__":
        return any(overrides(item, protocol) for item in value if not isinstance(item, list | tuple))
    default = getattr(np.ndarray, protocol)
    return getattr(type(seen(value)), protocol, default) is not default


def is_overridden(values: Iterable[Any], protocol: str) -> bool:
    return any([overrides(each, protocol) for each in values if type(each) is not np.ndarray])  # noqa: C419


def as_numbers(value: Any) -> Any:
    """A number or an array, with its nodes. An array of objects stays one."""
    return value if isinstance(value, (np.ndarray, *NUMBERS)) else callee(np.asarray)(value)


def has_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def zeros_like(array: np.ndarray) -> np.ndarray:
    """Nodes of constants, laid out as the array is."""
    zeros = np.empty_like(plain(array), complex if array.dtype.kind == "c" else float)
    zeros.fill(0)
    return zeros


class Nodes:
    """Makes nests of sequences like those of its arguments, with nodes for numbers. `found` says if there were any."""

    def __init__(self, run: Run) -> None:
        self.run, self.found, self.in_arrays = run, False, False

    def of(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.of, value))
        if has_objects(value):
            items = [self._of_object(item) for item in np.ndarray.ravel(np.asarray(value))]
            return np.array(items, complex if complex in map(type, items) else float).reshape(value.shape)
        if isinstance(value, np.ndarray | np.void) and value.dtype.kind == "V" and self.run.shadows.is_active(value):
            raise Opaque
        if (nodes := self.run.shadows.of(value)) is not None:
            self.found, self.in_arrays = True, self.in_arrays or isinstance(value, np.ndarray)
            return float(nodes) if type(nodes) is int else nodes
        if isinstance(value, np.ndarray):
            return zeros_like(value)
        if isinstance(value, (*NUMBERS, str, bytes)) or value is None:
            return 0.0
        return self._of_other(value)

    def _of_object(self, item: Any) -> Any:
        nodes = self.of(item) if isinstance(item, (*NUMBERS, str)) or _is_number_like(item) else 0.0
        return np.asarray(nodes).item() if np.size(nodes) == 1 else 0.0

    def _of_other(self, value: Any) -> Any:
        if isinstance(value, np.flatiter):
            return self.of(value.base).ravel()
        if convert := special(value, "__array__"):
            return self.of(convert())
        if member_of(type(value), "__len__") and member_of(type(value), "__getitem__"):
            if isinstance(value, memoryview) and Reach(self.run.shadows, [value]).is_active:
                raise Opaque
            return 0.0 if isinstance(value, dict) else self.of(list(iterate(value)))
        if convert := special(value, "__complex__") or special(value, "__float__"):
            return self.of(convert())
        if hasattr(value, "__array_interface__") and Reach(self.run.shadows, [value]).is_active:
            raise Opaque
        return 0.0


def _is_number_like(value: Any) -> bool:
    return bool(member_of(type(value), "__float__") or member_of(type(value), "__complex__"))
