"""`copy.copy`, `copy.deepcopy`, and `asdict` and `astuple` of `dataclasses`."""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tangential._frontend.boundary import callbacks
from tangential._frontend.data_model import containers, dicts, objects, operators
from tangential._frontend.foreign import foreign
from tangential._frontend.machine import arrays, failures, flow, heap, patterns
from tangential._frontend.machine.new_containers import new_dict, new_list
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Method, Native, Partial
from tangential._frontend.values.holes import Hole, Record
from tangential._frontend.values.layouts import ITEM, reachable
from tangential._frontend.values.numbers import integer
from tangential._frontend.values.queries import is_dict, is_instance, is_list, keys_of, parts_of, with_parts
from tangential._frontend.values.stand_ins import UNBOUND, Array, Object, Opaque, Reference, Variant
from tangential._intrinsics import are_written_later
from tangential._intrinsics.registry import Declined, native
from tangential._ir.nodes import FLOAT64, INT, TRUE, Op, Value, constant
from tangential._library.python import prelude, tables
from tangential._library.python.hashing import Hashed
from tangential._source.origins import is_fixed, owner_of

_STATE_METHODS = "__getstate__", "__setstate__"
_REDUCING_METHODS = "__reduce_ex__", "__reduce__", "__getnewargs_ex__", "__getnewargs__"


@native(dataclasses.astuple)
def _as_tuple(trace: Trace, value: Any) -> Any:
    return _Flattener(trace, lambda fields: tuple(fields.values())).copy(value)


@native(dataclasses.asdict)
def _as_dict(trace: Trace, value: Any) -> Any:
    return _Flattener(trace, lambda fields: new_dict(trace, fields)).copy(value)


@native(copy.copy)
def _shallow_copy(trace: Trace, value: Any) -> Any:
    return _Copier(trace, deep=False).copy(value)


@native(copy.deepcopy)
def _deep_copy(trace: Trace, value: Any) -> Any:
    return _SharingCopier(trace, value).copy(value)


def copy_by_paths(trace: Trace, value: Any) -> Any:
    """A deep copy, which may have a part of its own for each path to one that the original shares."""
    return _Copier(trace, deep=True, is_exact=False).copy(value)


def _pickling_methods(cls: Any) -> list[str]:
    """The class's own, which `copy` would call. Those that `dataclass` adds to one with slots keep every field."""
    owners = {name: owner_of(cls, name) for name in (*_REDUCING_METHODS, *_STATE_METHODS)}
    methods = {name: vars(owner)[name] for name, owner in owners.items() if owner and not is_fixed(owner)}
    return [name for name, method in methods.items() if getattr(method, "__module__", None) != "dataclasses"]


class _Copier:
    """If it `is_exact`, it keeps the order of arrays in memory and calls what `pickle` would, as `copy` does."""

    def __init__(self, trace: Trace, deep: bool, is_exact: bool = True) -> None:
        self.trace, self.deep, self.is_exact = trace, deep, is_exact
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
            return self._copy_foreign(value)
        if not isinstance(value, Array) and not is_instance(value) and not is_dict(value):
            return value
        if id(value) not in self.copies:
            identity = value.layout.root() if isinstance(value, Reference) else value
            if identity in self.enclosing:
                trace.plan.retrace(Decision.SPECIALIZED, *trace.inputs.optional)
                raise Declined("is given a structure that holds itself")
            self.enclosing.append(identity)
            self.copies[id(value)] = value, self._copy_mutable(value)
            self.enclosing.pop()
        return self.copies[id(value)][1]

    def _copy_by_state(self, value: Any, methods: list[str]) -> Any:
        call, cls = self.trace.interpreter.call, value.cls
        if issubclass(cls, list | dict) or hasattr(cls, "__slots__") or set(methods) - set(_STATE_METHODS):
            raise Declined(f"is given a `{cls.__name__}`, which has its own `{methods[0]}`")
        state = self.part(call(prelude.state_of, (value, "__getstate__" in methods)), "state")
        return call(prelude.with_state, (heap.new(self.trace, cls, {}, self.trace.site(cls)), state))

    def _copy_foreign(self, value: Opaque) -> Any:
        return foreign.call(self.trace, copy.deepcopy if self.deep else copy.copy, (value,), {})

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
            keeps_order = self.is_exact and value.ndim > 1
            return trace.interpreter.call(np.copy, (value,)) if keeps_order else arrays.copy_of(trace, value)
        if objects.special_method(trace, value, "__deepcopy__" if self.deep else "__copy__"):
            return trace.interpreter.call(prelude.copy_by_method, (value, self.deep))
        if self.is_exact and (methods := _pickling_methods(value.cls)):
            return self._copy_by_state(value, methods)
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
        if is_dict(value):
            return new_dict(trace, fields, value.cls)
        result = heap.new(trace, value.cls, fields, trace.site(value.cls))
        if self.deep and issubclass(value.cls, Hashed):
            trace.interpreter.call(Hashed._link_anew, (result,))
        return result


class _Flattener(_Copier):
    """Each path gets a copy of its own. What is not a dataclass, tuple, list or dict is copied whole."""

    def __init__(self, trace: Trace, build: Callable[[dict[str, Any]], Any]) -> None:
        super().__init__(trace, deep=True)
        self.build = build

    def copy(self, value: Any) -> Any:
        self.copies = {}
        return super().copy(value)

    def _copy_mutable(self, value: Any) -> Any:
        if isinstance(value, Array) or is_list(value) or issubclass(value.cls, dict | tables.Table):
            return super()._copy_mutable(value)
        if not dataclasses.is_dataclass(value.cls):
            return _deep_copy(self.trace, value)
        names = [field.name for field in dataclasses.fields(value.cls)]
        fields = {name: self.trace.interpreter.call(getattr, (value, name)) for name in names}
        return self.build({name: self.part(item, name) for name, item in fields.items()})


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
        self.views: dict[int, int] = {}  # a number for each identity, which is the same in every process
        views = (each for each in parts if isinstance(each, Array) and patterns.is_lost_view(trace, each))
        self.unsure = {_type_of(each) for each in views if not self.shared.isdisjoint(self._kinds(each))}
        for each in (each for each in parts if isinstance(each, Array | Reference)):
            if not self.shared.isdisjoint(self._kinds(each)) and _type_of(each) not in self.memos:
                with trace.at(
                    "memo", _type_of(each) if isinstance(each, Array) else (each.cls, each.layout.root().site)
                ):
                    self.memos[_type_of(each)] = trace.interpreter.call(tables.Table, ())
        trace.inputs.distinguish(*parts)
        self.foreign_memo: tuple[Any, ...] = ()
        if sum(isinstance(each, Opaque) and not foreign.is_unchanging(each) for each in parts) > 1:
            like = Opaque(Hole(FLOAT64), dict, {})
            self.foreign_memo = (callbacks.call_back(trace, dict, (), description="`deepcopy`", like=like),)

    def _copy_foreign(self, value: Opaque) -> Any:
        return foreign.call(self.trace, copy.deepcopy, (value, *self.foreign_memo), {})

    def copy(self, value: Any) -> Any:
        if isinstance(value, Method | Partial):
            return with_parts(value, [self.part(part, at) for at, part in enumerate(value.parts)])
        return super().copy(value)

    def _kinds(self, value: Any) -> set[object]:
        """Two parts may be one only if they have a kind in common."""
        if isinstance(value, Array):
            is_sole = isinstance(value.pointer, Value) and self.trace.buffers.is_sole_pointer(value.pointer)
            return {value.pointer if is_sole else _type_of(value), *self.trace.buffers.frozen.get(value.pointer, ())}
        if isinstance(value, Reference | Opaque):
            return {_type_of(value)} if isinstance(value, Reference) else set()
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
            patterns.rely_on_identity(trace, value)
            view = 0 if _type_of(value) in self.unsure else self.views.setdefault(value.identity, len(self.views))
            key += value.offset, *value.shape, *arrays.steps_of(trace, value), constant(view, INT)
        maker, memo = Native(lambda _: self._in_arm(make, value)), self.memos[_type_of(value)]
        before = trace.interpreter.call(len, (memo,)) if _type_of(value) in self.unsure else None
        made = trace.interpreter.call(tables.made_once, (memo, tuple(map(integer, key)), maker))
        if before is not None and trace.interpreter.call(are_written_later, (made,)):
            is_new = operators.binary(trace, "lt", before, trace.interpreter.call(len, (memo,)))
            message = "this may copy two views of the same elements, which compiled code cannot tell from one"
            refusal = trace.error("unsupported", message, "store copies of the views, as in `row.copy()`")
            failures.refuse_unless(trace, operators.truth(trace, is_new), refusal)
        return made


def _type_of(value: Array | Reference) -> object:
    return (value.dtype, value.ndim) if isinstance(value, Array) else value.layout.root()


def _paths_in(value: Any, seen: dict[Any, bool], is_optional: bool) -> Iterator[Any]:
    """Each array, object and foreign object, twice if it may be met again where the first copy is not at hand."""
    if isinstance(value, Opaque):
        yield value
    if isinstance(value, Reference | Array | Object):
        if value in seen:
            yield from [value] * seen[value]
            return
        seen[value] = is_optional
        yield value
    if isinstance(value, Reference):
        held = [each for each in reachable(value) if isinstance(each, Reference | Array | Record | Opaque)]
        yield from held[1:] * 2
    elif isinstance(value, Variant):
        for alternative in value.alternatives.values():
            yield from _paths_in(alternative, seen, True)
    else:
        parts = [value.fields[key] for key in keys_of(value.fields)] if isinstance(value, Object) else parts_of(value)
        for part in parts or ():
            yield from _paths_in(part, seen, is_optional)
