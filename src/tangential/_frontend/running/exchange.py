"""Python values on their way into and out of one call of compiled code. Everything here runs with that call."""

from __future__ import annotations

import collections
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.running.graphs import Graph
from tangential._frontend.running.packing import (
    Handles,
    Misfit,
    Packer,
    is_in_order,
    number_slots,
    placeholders,
    require,
)
from tangential._frontend.running.real_objects import assemble, construct, fields_of
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Hole, Record, holes_of
from tangential._frontend.values.numbers import INTEGER, class_code, number_of_class
from tangential._frontend.values.queries import is_same_constant, keys_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import UNBOUND, Array, Marker, Opaque, Reference, Scalar, Variant

# By the identity of their memory, which is all that a callback is given.
RUNNING: dict[int, Exchange] = {}
CURRENT = Marker("exchange")  # as the argument of a callback, the one that is running


def storage_dtype(dtype: np.dtype) -> np.dtype:
    return INTEGER if dtype.kind in "iu" else dtype


def stored(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The array as compiled code reads it: itself if possible."""
    return np.require(array, dtype, ["C", "A"])


def view_of(
    memory: Any, address: int, dtype: np.dtype, shape: tuple[int, ...], offset: int = 0, steps: Any = None
) -> Any:
    source = memory.source(address)
    if source is not None and steps is None and not offset and source.shape == shape and source.dtype == dtype:
        return source
    flat = memory.view(address, dtype)
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, flat, offset * dtype.itemsize, steps and [step * dtype.itemsize for step in steps])


def read_only(array: np.ndarray) -> np.ndarray:
    result = array.view()
    result.setflags(write=False)
    return result


def _quietly(function: Callable[..., Any], /, *arguments: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*arguments)


class Exchange(Graph):
    """`objects` are the foreign ones, by their handles."""

    def __init__(self, memory: Any, objects: list[Any], writes: bool = False, texts: tuple[str, ...] = ()) -> None:
        super().__init__(memory, writes)
        self.objects = Handles(objects, texts)
        self.arrays: list[tuple[np.ndarray, np.ndarray]] = []  # as given, and as stored
        self.quietly: Any = _quietly  # makes a call with no warnings about floats, as compiled code gives none
        self.recording: Any = None
        self.desk: Any = None
        self.unchanged: Callable[[], bool] | None = None
        self.watched: dict[int, Any] = {}  # what foreign code must not change, by identity
        self.narrowed: list[tuple[np.ndarray, np.ndarray]] = []
        self.superseded: dict[int, Exception] = {}  # by identity: why a foreign object is out of date
        self._wrapped: dict[int, int] = {}  # the address of each array, by its identity
        self._given: dict[int, np.ndarray] = {}  # by the identity of the stored one

    def __enter__(self) -> Exchange:
        RUNNING[id(self.memory)] = self
        self._quiet = np.errstate(all="ignore")  # once for all the callbacks, each of which would feel it
        self._quiet.__enter__()
        self.quietly = operator.call
        return self

    def __exit__(self, *error: object) -> None:
        del RUNNING[id(self.memory)]
        self._quiet.__exit__(None, None, None)

    def handle(self, value: Any) -> float:
        self.objects.append(value)
        return float(len(self.objects) - 1)

    def number(self, text: str) -> int:
        assert self.objects.numbers
        return self.objects.numbers[text]

    def foreign(self, handle: float) -> Any:
        value = self.objects[int(handle)]
        if self.superseded and id(value) in self.superseded:
            raise self.superseded[id(value)]
        return value

    def identified(self, handle: int, copy: Any) -> Any:
        return copy if handle < 0 else self.objects[handle]

    def has_second_path(self, classes: tuple[type, ...], others: tuple[Any, ...]) -> bool:
        """Whether an object of these classes has gone into memory twice, or is also one of the others."""
        found = [id(each) for each in (*self.objects.copied, *self.imported.values()) if type(each) in classes]
        is_repeated = len(distinct := set(found)) < len(found) or not self.shared_classes.isdisjoint(classes)
        return is_repeated or not distinct.isdisjoint(map(id, others))

    def watch(self, value: Any) -> Any:
        self.watched[id(value)] = value
        return value

    def narrow(self, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        self.narrowed.append((array, array.astype(dtype)))
        return self.narrowed[-1][1]

    # Into memory.

    def pack(self, pattern: Any, value: Any, slots: list[Any], extents: Iterator[int] | None = None) -> None:
        """Add the values of the pattern's holes. For a callback's result, `extents` are those that are expected."""
        if isinstance(pattern, Scalar):
            slots += number_slots(pattern, value, extents is not None)
        elif isinstance(pattern, Array):
            self._pack_array(pattern, value, slots, extents)
        elif isinstance(pattern, tuple):
            require(isinstance(value, tuple | list) if extents else type(value) is type(pattern))
            require(len(value) == len(pattern))
            for part, item in zip(tuple.__iter__(pattern), value, strict=True):
                self.pack(part, item, slots, extents)
        elif isinstance(pattern, Opaque):
            slots.append(self.objects.add_one(pattern, value))
        elif isinstance(pattern, Variant):
            self._pack_variant(pattern, value, slots, extents)
        elif isinstance(pattern, Reference) and extents is not None:
            slots.append(self.place_result(pattern.layout, value, extents))
        elif isinstance(pattern, Reference):
            slots += self.addresses_of(pattern.layout, [value])
        elif isinstance(pattern, Record):
            lenient = extents is not None and isinstance(value, list | tuple) and issubclass(pattern.cls, list)
            require(type(value) is pattern.cls or lenient or (extents is not None and isinstance(value, dict)))
            fields = list(value) if lenient else fields_of(value)
            expected = pattern.fields
            self.objects.copied += [value] * (extents is None)
            require(len(fields) == len(expected) if isinstance(fields, list) else fields.keys() <= expected.keys())
            require(extents is not None or not isinstance(value, dict) or is_in_order(fields, pattern.fields))
            for key in keys_of(pattern.fields):
                self.pack(pattern.fields[key], fields[key] if key in keys_of(fields) else UNBOUND, slots, extents)
            if pattern.identity:
                slots.append(int(self.handle(value)) if extents is None else -1)
        else:
            require(is_same_constant(pattern, value))

    def _pack_array(self, pattern: Array, value: Any, slots: list[Any], extents: Iterator[int] | None) -> None:
        """A callback in a loop comes here for each result, so the usual case calls as little as it can."""
        if extents is None:
            require(type(value) is np.ndarray and value.dtype == pattern.dtype)
        elif type(value) is not np.ndarray or value.dtype != pattern.dtype:
            require(not isinstance(value, np.ma.MaskedArray | np.matrix))  # as a plain array it means something else
            value = np.asarray(value)
            require(np.can_cast(value.dtype, pattern.dtype, "same_kind"))
        if value.ndim != len(pattern.shape):
            raise Misfit
        sizes = [0] if type(pattern.offset) is Hole else []
        for extent, found in zip(pattern.shape, value.shape):
            if type(extent) is Hole:
                require(found >= extent.low)
                sizes.append(found)
            elif found != (next(extents or iter(())) if extent.constant is None else extent.constant):
                raise Misfit
        for axis, step in enumerate(pattern.steps or (), 1):
            if type(step) is Hole:
                sizes.append(math.prod(value.shape[axis:]))
        dtype = storage_dtype(pattern.dtype)
        slots.append(self._import_array(value, dtype) if extents is None else value.astype(dtype, "C"))
        slots += sizes

    def _import_array(self, value: np.ndarray, dtype: np.dtype) -> int:
        if id(value) in self.imported:
            self.shared = True
        else:
            data = stored(value, dtype) if value.flags.writeable or not self.writes else value.astype(dtype, order="C")
            self.arrays.append((value, data))
            self._given[id(data)] = value
            self.imported[id(value)], self._wrapped[id(value)] = value, self.memory.wrap(data)
        return self._wrapped[id(value)]

    def _pack_variant(self, pattern: Variant, value: Any, slots: list[Any], extents: Iterator[int] | None) -> None:
        for tag, alternative in pattern.alternatives.items():
            found: list[Any] = []
            try:
                self.pack(alternative, value, found, extents)
            except Misfit:
                continue
            slots.append(tag)
            for other, each in pattern.alternatives.items():
                slots += found if other == tag else placeholders(each)
            return
        raise Misfit

    def _slots_of(self, extents: Iterator[int] | None, pattern: Any, value: Any) -> list[Any]:
        slots: list[Any] = []
        self.pack(pattern, value, slots, extents)
        return slots

    def packer(self, extents: Iterator[int] | None) -> Packer:
        return Packer(functools.partial(self._slots_of, extents), self.addresses_of, self.objects, extents is not None)

    # Out of memory.

    def unpack(self, pattern: Any, slots: Iterator[Any]) -> Any:
        def value(part: Any) -> Any:
            return next(slots) if isinstance(part, Hole) else part.constant

        if isinstance(pattern, Scalar):
            number = complex(*map(value, pattern.parts)) if pattern.dtype.kind == "c" else value(pattern.value)
            return number_of_class(value(pattern.mixture.tag) if pattern.mixture else class_code(pattern), number)
        if isinstance(pattern, Array):
            address, offset, shape = value(pattern.pointer), value(pattern.offset), tuple(map(value, pattern.shape))
            steps = pattern.steps and tuple(map(value, pattern.steps))
            array = view_of(self.memory, address, storage_dtype(pattern.dtype), shape, offset, steps)
            if id(array) in self._given:
                return self._given[id(array)]
            return array if array.dtype == pattern.dtype else array.astype(pattern.dtype)
        if isinstance(pattern, Opaque):
            return self.foreign(value(pattern.handle))
        if isinstance(pattern, Reference):
            return self.read(pattern.layout, value(pattern.pointer))
        if isinstance(pattern, Variant):
            tag, result = value(pattern.tag), None
            for other, alternative in pattern.alternatives.items():
                if other == tag:
                    result = self.unpack(alternative, slots)
                else:
                    collections.deque(zip(holes_of(alternative), slots), maxlen=0)
            return result
        if isinstance(pattern, Record):
            fields = {key: self.unpack(pattern.fields[key], slots) for key in keys_of(pattern.fields)}
            copy = construct(pattern.cls, list(fields.values()) if isinstance(pattern.fields, list) else fields)
            return self.identified(value(pattern.identity), copy) if pattern.identity else copy
        if (parts := parts_of(pattern)) is None:
            return pattern
        built = [self.unpack(part, slots) for part in parts]
        if isinstance(pattern, Compound):
            return assemble(type(pattern), pattern.label, *built)
        return with_parts(pattern, built)

    def forget(self) -> None:
        """Compiled code is about to go on, and may change what has been read."""
        self._built.clear()
        # Foreign code that has kept an object can change it later. The dict and the test each hold one reference.
        if self.watched:
            self.watched = {key: self.watched[key] for key in self.watched if sys.getrefcount(self.watched[key]) > 2}
        self.narrowed.clear()

    def write_back(self) -> None:
        for given, data in self.arrays:
            if data is not given and given.flags.writeable:
                given[...] = data
        self.write_objects_back()
