"""Writes the Python expression that makes a real value from the IR values that stand for it."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

import numpy as np

from tangential._frontend.machine import arrays
from tangential._frontend.machine.new_containers import require_order, try_as_table
from tangential._frontend.running import exchange
from tangential._frontend.running.real_objects import assemble, can_assemble, construct, overwrite
from tangential._frontend.state.buffers import is_new
from tangential._frontend.state.code import tuple_of
from tangential._frontend.state.plan import Decision, is_callers
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.compounds import Compound
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import copied_in, layouts_in, reachable
from tangential._frontend.values.numbers import INTEGER, mixture_of, number_of_class
from tangential._frontend.values.queries import is_iterator, is_known, parts_of, type_name
from tangential._frontend.values.stand_ins import (
    READ_ONLY,
    UNBOUND,
    Abstract,
    Array,
    Marker,
    Object,
    Opaque,
    Reference,
    Scalar,
    Variant,
)
from tangential._intrinsics.series import Column
from tangential._ir.nodes import BOOL, FALSE, ZERO, Value
from tangential._protocols import is_struct
from tangential._source.origins import is_fixed

_SET = object.__setattr__


def _is_changeable(cls: Any) -> bool:
    is_frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[union-attr]
    is_container = issubclass(getattr(cls, "stands_for", cls), MutableSequence | MutableMapping | MutableSet)
    return is_container or not (is_fixed(cls) or is_frozen)


class Exporter:
    """The expression reads `r[n]` for each of `operands`, with `memory` and `exchange`.

    At the end of a call, the caller's objects are themselves. In a callback, those that have changed are copies.
    """

    def __init__(self, trace: Trace, at_end: bool, writable: bool = True) -> None:
        self.trace, self.at_end, self.writable = trace, at_end, writable
        self.operands: dict[Value, int] = {}
        self.needs_exchange = False
        self.arrays: list[Array] = []
        self.mentions: Counter[int] = Counter()  # of each array and object, by its identity
        self._mentioned: list[Any] = []  # keeps those identities from being used again
        self._names: dict[int, tuple[Any, str]] = {}
        self._enclosing: set[Object] = set()
        # The sites of the changeable objects that it gives as copies: from memory, and from elsewhere.
        self._stored, self._loose = set[object](), Counter[object]()

    def _constant(self, value: Any) -> str:
        return self.trace.inputs.name_of(value)

    def operand(self, value: Value) -> str:
        if value.constant is not None:
            return repr(value.constant) if abs(value.constant) < float("inf") else self._constant(value.constant)
        return f"r[{self.operands.setdefault(value, len(self.operands))}]"

    def placeholder(self) -> int:
        """The position of an output that is false, unless the optimizer gives it a value."""
        return self.operands.setdefault(Value(BOOL, None), len(self.operands))

    def outputs(self) -> list[Value]:
        return [value if value.region else FALSE for value in self.operands]

    def _exchange(self, call: str) -> str:
        self.needs_exchange = True
        return f"exchange.{call}"

    def _original(self, value: Any) -> str:
        inputs = self.trace.inputs
        if self.at_end:
            return inputs.variable_of(value)
        return self._exchange(f"objects[{inputs.handle_of(value)}]")

    def expression(self, value: Any) -> str:
        if isinstance(value, Scalar):
            parts = [self.operand(part) for part in value.parts]
            number = f"complex({parts[0]}, {parts[1]})" if len(parts) == 2 else parts[0]
            if value.mixture or value.dtype == np.uint64:
                return f"{self._constant(number_of_class)}({self.operand(mixture_of(value).tag)}, {number})"
            return number if value.weak else f"{self._constant(value.dtype.type)}({number})"
        if isinstance(value, Array | Object):
            self.mentions[id(value)] += 1
            self._mentioned.append(value)
            if id(value) in self._names:
                return self._names[id(value)][1]
            text = self._array(value) if isinstance(value, Array) else self._object(value)
            name = self.trace.inputs.new_name()
            self._names[id(value)] = value, name
            return f"({name} := {text})"
        if isinstance(value, Reference):
            self._identify(copied_in(value))
            self.note_stored(value)
            self._keep_single()
            sites = copied_in(value) | {layout.root().site for layout in layouts_in(value)}
            for site in sites.intersection(self.trace.plan.sites(Decision.UNORDERED)):
                try_as_table(self.trace, site)
            text = self._exchange(f"read({self._constant(value.layout)}, {self.operand(value.pointer)})")
            return text if self.at_end else self._exchange(f"watch({text})")
        if isinstance(value, Opaque):
            return self._exchange(f"foreign({self.operand(value.handle)})")
        if value is exchange.CURRENT:
            self.needs_exchange = True
            return "exchange"
        if isinstance(value, Variant):
            return self._variant(value)
        if isinstance(value, Compound):
            if not can_assemble(value):
                self._refuse(value)
            parts = [self._constant(type(value)), self._constant(value.label), *map(self.expression, value.parts)]
            return f"{self._constant(assemble)}{tuple_of(parts)}"
        if (items := parts_of(value)) is not None and (not is_known(value) or any(map(callable, items))):
            text = tuple_of(map(self.expression, items))
            if isinstance(value, slice):
                return f"slice{text}"
            return text if type(value) is tuple else f"tuple.__new__({self._constant(type(value))}, {text})"
        return self._original(value) if self.trace.inputs.is_stand_in(value) else self._constant(value)

    def _refuse(self, value: Abstract) -> None:
        message = f"this {type_name(value)} exists only in compiled code, and cannot be handed to Python"
        self.trace.refuse(message, "use it inside the function, or make a list of an iterator")

    def _variant(self, value: Variant) -> str:
        choices, before, loose = [], self._loose, self._loose.copy()
        for tag, alternative in value.alternatives.items():
            names, self._loose = dict(self._names), before.copy()
            choices.append(f"{self.expression(alternative)} if {self.operand(value.tag)} == {tag} else ")
            self._names = names
            loose |= self._loose
        self._loose = loose
        return f"({''.join(choices)}None)"

    def _array(self, array: Array) -> str:
        inputs = self.trace.inputs
        if self.at_end and inputs.is_stand_in(array):
            return self._original(array)
        if not self.at_end:
            array = arrays.attached(self.trace, array)
        self.arrays.append(array)
        dtype = exchange.storage_dtype(array.dtype)
        parts = ["memory", self.operand(array.pointer), self._constant(dtype), tuple_of(map(self.operand, array.shape))]
        if array.steps is not None or array.offset is not ZERO:
            parts += [self.operand(array.offset), tuple_of(map(self.operand, array.steps)) if array.steps else "None"]
        text = f"{self._constant(exchange.view_of)}{tuple_of(parts)}"
        if is_new(array.pointer) and array.steps is None and array.offset is ZERO:
            text = f"memory.dense({', '.join([*parts[1:3], *map(self.operand, array.shape)])})"
        if dtype is INTEGER and array.dtype != INTEGER:
            narrow = self._constant(array.dtype)
            text = f"{text}.astype({narrow})" if self.at_end else self._exchange(f"narrow({text}, {narrow})")
        if array.flags & READ_ONLY or not self.writable:
            return f"{self._constant(exchange.read_only)}({text})"
        return text

    def fields(self, value: Object) -> str:
        if isinstance(value.fields, list):
            return f"[{', '.join(map(self.expression, value.fields))}]"
        if issubclass(value.cls, dict):
            require_order(self.trace, value)
        pairs = (f"{self._key(key)}: {self.expression(item)}" for key, item in value.fields.items())
        return f"{{{', '.join(pairs)}}}"

    def assignments(self, value: Object, variable: str, initial: Any) -> dict[str | None, str]:
        """Statements that bring the caller's object up to date, by the field that each sets if it is only one."""
        fields = value.fields
        is_plain = not issubclass(value.cls, list | dict) and fields.keys() == initial.keys()
        if not is_plain or any(isinstance(item, Variant | Marker) for item in fields.values()):
            return {None: self.overwriting(value, variable)}
        changed = {name: item for name, item in fields.items() if item is not initial[name]}
        return {name: self.assignment(value.cls, variable, name, item) for name, item in changed.items()}

    def assignment(self, cls: type, variable: str, key: Any, item: Any) -> str:
        """To a field or an item that exists. It passes over what the class overrides, which has had its effect."""
        base = next((each for each in (list, dict) if issubclass(cls, each)), None)
        assign = _SET if base is None else base.__setitem__
        return f"{self._constant(assign)}({variable}, {self._key(key)}, {self.expression(item)})"

    def overwriting(self, value: Object, variable: str) -> str:
        return f"{self._constant(overwrite)}({variable}, {self.fields(value)})"

    def rebinding(self, store: str, new: str) -> str:
        """Of a global or a cell, by the statement that assigns `new` to it."""
        return f"if (new := {new}) is not {self._constant(UNBOUND)}: {store}"

    def identity(self, value: Reference, variable: str) -> str:
        """The statement that says which of the caller's objects lies at an address."""
        return self._exchange(f"originals[{self.operand(value.pointer)}] = {variable}")

    def _key(self, key: Any) -> str:
        return repr(key) if type(key) in (str, int) else self._constant(key)

    def _object(self, value: Object) -> str:
        inputs = self.trace.inputs
        if inputs.is_stand_in(value) and (self.at_end or inputs.is_unchanged(value)):
            if not self.at_end:
                self.arrays += inputs.arrays_in(value)
                for array in inputs.arrays_in(value):
                    self.operand(array.pointer)
            text = self._original(value)
        else:
            if value in self._enclosing or is_iterator(value):
                self._refuse(value)
            self._identify(value.frozen or set())
            self._loose.update(value.frozen if value.frozen and _is_changeable(value.cls) else ())
            self._keep_single()
            self._enclosing.add(value)
            text = self._construction(value)
            if self.at_end and value.identity is not None:
                text = self._exchange(f"identified({self.operand(value.identity)}, {text})")
            self._enclosing.remove(value)
        # The fields of a `Series` do not show a change, and every later callback would look at them.
        return text if self.at_end or issubclass(value.cls, Column) else self._exchange(f"watch({text})")

    def _identify(self, sites: set[object]) -> None:
        """The copies of objects from these sites are handed over. One that is the caller's has to go back as itself."""
        trace = self.trace
        if not self.at_end or sites.issubset(trace.plan.sites(Decision.IDENTIFIED)):
            return
        copies = (copy for copy in trace.store.origins if isinstance(copy, Object))
        seeded = {copy.site for copy in copies if trace.inputs.is_stand_in(trace.store.origin(copy))}
        trace.plan.retrace(Decision.IDENTIFIED, *(site for site in sites if is_callers(site) or site in seeded))

    def note_stored(self, value: Reference) -> None:
        """Python will read this, and all that it leads to."""
        records = (each for each in reachable(value) if isinstance(each, Record) and _is_changeable(each.cls))
        self._stored.update(*(record.sites for record in records))

    def handed_over_twice(self) -> list[object]:
        """The sites of such objects of the call's own. They have to be in memory, to come back as one."""
        twice = self._stored & (self._loose.keys() | self.trace.store.stored_again)
        twice.update(site for site, count in self._loose.items() if count > 1)
        return [site for site in twice if self.at_end and not is_callers(site)]

    def _keep_single(self) -> None:
        self.trace.plan.retrace(Decision.IN_MEMORY, *self.handed_over_twice())

    def _construction(self, value: Object) -> str:
        cls, fields = value.cls, self.fields(value)
        if cls is list:
            return fields
        if (
            not isinstance(value.fields, list)
            and not any(isinstance(item, Variant | Marker) for item in value.fields.values())
            and cls.__dictoffset__
            and not cls.__module__.startswith(("tangential._frontend.", "tangential._library.python."))
            and not hasattr(cls, "in_python")
            and is_struct(cls)
            and cls.__new__ is object.__new__
            and not any(vars(base).get("__slots__") for base in cls.__mro__)
        ):
            return f"instance({self._constant(cls)}, '__dict__', {fields})"
        return f"{self._constant(construct)}({self._constant(cls)}, {fields})"
