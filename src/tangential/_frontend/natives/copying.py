"""`copy.copy`, `copy.deepcopy`, and `asdict` and `astuple` of `dataclasses`."""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from tangential._frontend.data_model import containers, dicts, objects
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, flow, heap
from tangential._frontend.machine.new_containers import new_dict, new_list
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Native
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import ITEM, reachable
from tangential._frontend.values.numbers import integer
from tangential._frontend.values.queries import is_dict, is_instance, is_list, keys_of, parts_of
from tangential._frontend.values.stand_ins import UNBOUND, Array, Object, Opaque, Reference, Variant
from tangential._intrinsics.registry import Declined, native
from tangential._ir.nodes import INT, TRUE, Op, Value
from tangential._library.python import prelude, tables
from tangential._library.python.hashing import Hashed


@native(dataclasses.astuple)
def _as_tuple(trace: Trace, value: Any) -> Any:
    return _Copier(trace, deep=True, flatten=lambda fields: tuple(fields.values())).copy(value)


@native(dataclasses.asdict)
def _as_dict(trace: Trace, value: Any) -> Any:
    return _Copier(trace, deep=True, flatten=lambda fields: new_dict(trace, fields)).copy(value)


@native(copy.copy)
def _shallow_copy(trace: Trace, value: Any) -> Any:
    return _Copier(trace, deep=False).copy(value)


@native(copy.deepcopy)
def _deep_copy(trace: Trace, value: Any) -> Any:
    return _SharingCopier(trace, value).copy(value)


def copy_by_paths(trace: Trace, value: Any) -> Any:
    """A deep copy, which may have a part of its own for each path to one that the original shares."""
    return _Copier(trace, deep=True).copy(value)


class _Copier:
    def __init__(self, trace: Trace, deep: bool, flatten: Any = None) -> None:
        self.trace, self.deep, self.flatten = trace, deep, flatten
        self.copies: dict[int, tuple[Any, Any]] = {}  # by the identity of each stand-in
        self.enclosing: list[Any] = []

    def part(self, value: Any, key: object) -> Any:
        with self.trace.at(key):
            return self.copy(value) if self.deep else value

    def copy(self, value: Any) -> Any:
        trace = self.trace
        if isinstance(value, Variant):
            return flow.split(trace, value, lambda one: self._in_arm(self.copy, one))
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [self.part(item, at) for at, item in enumerate(tuple.__iter__(value))])
        if isinstance(value, Opaque):
            return foreign.call(trace, copy.deepcopy if self.deep else copy.copy, (value,), {})
        if not isinstance(value, Array) and not is_instance(value) and not is_dict(value):
            return value
        if id(value) not in self.copies:
            identity = value.layout.root() if isinstance(value, Reference) else value
            if identity in self.enclosing:
                raise Declined("is given a structure that holds itself")
            self.enclosing.append(identity)
            self.copies[id(value)] = value, self._copy_mutable(value)
            self.enclosing.pop()
        return self.copies[id(value)][1]

    def _in_arm(self, make: Callable[[Any], Any], value: Any) -> Any:
        """What is made there cannot be used outside."""
        outside, self.copies = self.copies, dict(self.copies)
        try:
            return make(value)
        finally:
            self.copies = outside

    def _copy_mutable(self, value: Any) -> Any:
        trace = self.trace
        if isinstance(value, Array):
            return arrays.copy_of(trace, value)
        if objects.special_method(trace, value, "__deepcopy__" if self.deep else "__copy__"):
            return trace.interpreter.call(prelude.copy_by_method, (value, self.deep))
        if isinstance(value, Reference) and is_list(value):
            trace.plan.decide(Decision.IN_MEMORY, trace.site("list"))
            result = new_list(trace, (), value.cls)

            def step(position: Value) -> Value:
                containers.append(trace, result, self.part(containers.item_at(trace, value, position), ITEM))
                return TRUE

            flow.loop(trace, heap.length(trace, value), step)
            return result
        if is_list(value):
            return new_list(trace, [self.part(item, at) for at, item in enumerate(value.fields)], value.cls)
        if is_dict(value):
            stored = dicts.copied_fields(trace, value)
        else:
            stored = {name: heap.read(trace, value, name) for name in heap.names(value)}
        fields = {name: self.part(item, name) for name, item in stored.items() if item is not UNBOUND}
        if self.flatten and dataclasses.is_dataclass(value.cls):
            return self.flatten({field.name: fields[field.name] for field in dataclasses.fields(value.cls)})
        if is_dict(value):
            return new_dict(trace, fields, value.cls)
        result = heap.new(trace, value.cls, fields, trace.site(value.cls))
        if self.deep and issubclass(value.cls, Hashed):
            trace.interpreter.call(Hashed._link_anew, (result,))
        return result


class _SharingCopier(_Copier):
    """Copies once what has several paths. Where only the run can tell, a table has each copy by its original's address.

    A small array or an object that travels by value has no address, and has to go to memory to be told from others.
    """

    def __init__(self, trace: Trace, whole: Any) -> None:
        super().__init__(trace, deep=True)
        parts = list(_paths_in(whole, {}, False))
        paths = Counter(kind for each in parts for kind in self._kinds(each))
        self.shared = {kind for kind, count in paths.items() if count > 1}
        self.memos: dict[object, Any] = {}
        for each in (each for each in parts if isinstance(each, Array | Reference)):
            if not self.shared.isdisjoint(self._kinds(each)) and _type_of(each) not in self.memos:
                with trace.at(
                    "memo", _type_of(each) if isinstance(each, Array) else (each.cls, each.layout.root().site)
                ):
                    self.memos[_type_of(each)] = trace.interpreter.call(tables.Table, ())
        trace.inputs.distinguish(*parts)

    def _kinds(self, value: Any) -> set[object]:
        """Two parts may be one only if they have a kind in common."""
        if isinstance(value, Array):
            is_sole = isinstance(value.pointer, Value) and self.trace.buffers.is_sole_pointer(value.pointer)
            return {value.pointer if is_sole else _type_of(value), *self.trace.buffers.frozen.get(value.pointer, ())}
        if isinstance(value, Reference):
            return {_type_of(value)}
        return value.sites if isinstance(value, Record) else value.frozen or {value}

    def _copy_mutable(self, value: Any) -> Any:
        trace, make = self.trace, super()._copy_mutable
        if not isinstance(value, Object | Array | Reference) or self.shared.isdisjoint(self._kinds(value)):
            return make(value)
        if isinstance(value, Object):
            result = make(value)
            if isinstance(result, Reference):
                trace.store.move_to_heap(value.frozen or {value.site})
            if isinstance(result, Object):
                result.frozen = result.frozen or {result.site}
            return result
        key = [trace.builder.emit(Op.ADDRESS, (value.pointer,), (INT,)).result]
        if isinstance(value, Array):
            trace.buffers.thaw(value.pointer)
            key += value.offset, *value.shape, *arrays.steps_of(trace, value)
        maker = Native(lambda _: self._in_arm(make, value))
        return trace.interpreter.call(tables.made_once, (self.memos[_type_of(value)], tuple(map(integer, key)), maker))


def _type_of(value: Array | Reference) -> object:
    return (value.dtype, value.ndim) if isinstance(value, Array) else value.layout.root()


def _paths_in(value: Any, seen: dict[Any, bool], is_optional: bool) -> Iterator[Any]:
    """Each array and object, twice if it may be met again where the first copy is not at hand."""
    if isinstance(value, Reference | Array | Object):
        if value in seen:
            yield from [value] * seen[value]
            return
        seen[value] = is_optional
        yield value
    if isinstance(value, Reference):
        held = [each for each in reachable(value) if isinstance(each, Reference | Array | Record)]
        yield from held[1:] * 2
    elif isinstance(value, Variant):
        for alternative in value.alternatives.values():
            yield from _paths_in(alternative, seen, True)
    else:
        parts = [value.fields[key] for key in keys_of(value.fields)] if isinstance(value, Object) else parts_of(value)
        for part in parts or ():
            yield from _paths_in(part, seen, is_optional)
