"""The stand-in for each value that a call takes from Python.

A value is admitted when it is first needed. That writes Python which fetches it again on every call, guards whatever
the trace relied on, and passes its numbers to the compiled code.
"""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Collection
from typing import Any

import numpy as np

from tangential._declarations.requests import Operator
from tangential._frontend.admission import large_structures
from tangential._frontend.admission.describing import Describer
from tangential._frontend.admission.kinds import (
    LONGEST_STATIC_EXTENT,
    is_constant,
    is_mutable_structure,
    is_plain_array,
    is_plain_number,
)
from tangential._frontend.admission.names import Names, is_registered
from tangential._frontend.machine import heap, specializing
from tangential._frontend.running import exchange
from tangential._frontend.running.given_tables import table_fields
from tangential._frontend.running.guards import classes_in, is_ruled
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.code import tuple_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.values.compounds import Derived, Method, Partial
from tangential._frontend.values.numbers import ELEMENT_TYPES, as_scalar
from tangential._frontend.values.queries import keys_of, with_parts
from tangential._frontend.values.stand_ins import READ_ONLY, Array, Opaque, Reference, Scalar
from tangential._ir.nodes import FLOAT64, INT, LARGEST_EXTENT, POINTER, ZERO, Value, constant
from tangential._library.python import prelude, tables
from tangential._source.origins import is_foreign, module_of

_LONGEST_STATIC_LIST = 16
_LONGEST_MIXED_LIST = 512
_MOST_KINDS = 16  # of function or class among the items of a list in memory, each of which has code of its own
_MOST_VALUES, _MOST_ARRAYS = 100_000, 20_000


class Inputs(Names):
    _enclosing: frozenset[type] = frozenset()  # the classes of the objects that are being admitted

    def argument(self, site: str, expression: str, value: Any) -> Any:
        with self._on_entry():
            return self._admit(site, expression, value, False)

    def _admit(self, site: str, expression: str, value: Any, static: bool) -> Any:
        cls = type(value)
        variable = self._fetch(expression, not isinstance(value, types.MethodType | types.BuiltinFunctionType))
        if is_plain_number(value):
            return self._number(site, variable, value, static)
        if cls is str and not self._is_static(site, "text", value):
            return self._opaque(site, variable, value)
        if is_constant(value) or is_registered(value):
            name = self.found_at(variable, value)
            by_value = isinstance(
                value, str | bytes | range | frozenset | np.dtype | types.MethodType | types.BuiltinFunctionType
            )
            differs = f" and (type({variable}) is not type({name}) or {variable} != {name})" if by_value else ""
            self.unless(f"{variable} is not {name}{differs}")
            if isinstance(value, types.FunctionType) and not is_foreign(module_of(value)):
                self.require(f"{variable}.__code__", value.__code__)
            if isinstance(value, frozenset):
                self._note_key(f"{site} item", variable, value)
            return value
        self.require(f"type({variable})", cls)
        if isinstance(value, tuple | list | dict) and cls.__dictoffset__ and not is_foreign(cls.__module__):
            self.unless(f"bool({variable}.__dict__) is not {bool(value.__dict__)}")
        if isinstance(value, tuple | slice) and not getattr(value, "__dict__", None):
            return self._tuple(site, variable, value, static)
        if isinstance(value, types.MethodType | types.BuiltinFunctionType | functools.partial | Operator):
            return self._callable(site, variable, value, static)
        if (earlier := self._shared(variable, value)) is not None:
            if earlier.stand_in is None:
                self.trace.refuse(
                    "this structure holds itself, and changes in a way that depends on the data", "break the cycle"
                )
            return earlier.stand_in
        if not (is_plain_array(value) or is_mutable_structure(value) or cls is types.FunctionType):
            return self._opaque(site, variable, value)
        record = self._by_identity[id(value)] = Admitted(site, variable, value)
        if isinstance(value, types.FunctionType):
            self._guard_function(variable, value)
            return self._register(record, value)
        if isinstance(value, np.ndarray):
            self.arrays.append(record)
            return self._register(record, self._array(record))
        return self._structure(record, static)

    def _guard_function(self, variable: str, function: types.FunctionType) -> None:
        """Another with its code may take its place. It is not held, as that would keep what it has captured."""
        self.located[variable] = function
        self.require(f"{variable}.__code__", function.__code__)
        unlike = f"{variable}.__globals__ is not {self.found_at(f'{variable}.__globals__', function.__globals__)}"
        unlike += f" or len({variable}.__defaults__ or ()) != {len(function.__defaults__ or ())}"
        unlike += f" or {self.name_of(is_ruled)}({variable})"
        self.unless(f"{variable} is not {self.name_of(weakref.ref(function))}() and ({unlike})")

    def _number(self, site: str, variable: str, value: Any, static: bool) -> Any:
        cls = self.found_at(f"type({variable})", type(value))
        whole = isinstance(value, int | np.integer | np.bool_)
        by_default = static and (isinstance(value, bool | np.bool_) or (whole and 2 <= value <= LONGEST_STATIC_EXTENT))
        if (whole and not -(2**63) <= int(value) < 2**63) or self._is_static(site, "number", value, by_default):
            self.unless(f"type({variable}) is not {cls} or {variable} != {self.name_of(value)}")
            return value
        self.unless(f"type({variable}) is not {cls}")
        like = as_scalar(value)
        if ELEMENT_TYPES[like.dtype] is INT:
            number = self._integer(variable, site, int(value))
            if LONGEST_STATIC_EXTENT < value <= LARGEST_EXTENT:
                # As for an extent. A smaller one gets code that serves any int.
                self.unless(f"not {LONGEST_STATIC_EXTENT} < {variable} <= {LARGEST_EXTENT}")
                number.bounded(LONGEST_STATIC_EXTENT + 1, LARGEST_EXTENT)
            return Scalar(number, like.dtype, like.weak)
        expressions = (f"{variable}.real", f"{variable}.imag") if like.dtype.kind == "c" else (variable,)
        first, *rest = [self.parameter(expression, ELEMENT_TYPES[like.dtype]) for expression in expressions]
        if whole:
            self.integers[first] = site, int(value)
        return Scalar(first, like.dtype, like.weak, *rest)

    def _opaque(self, site: str, variable: str, value: Any) -> Opaque:
        self.require(f"type({variable})", type(value))
        self.foreign[variable] = value
        if isinstance(value, np.ndarray) or (module_of(value).startswith("pandas") and hasattr(type(value), "dtype")):
            self.unless(f"{variable}.dtype != {self.name_of(value.dtype)}")
        if isinstance(value, np.ndarray):
            self.unless(f"{variable}.ndim != {value.ndim}")
        return Opaque(constant(self._handle(variable), FLOAT64), type(value), value, site)

    def _tuple(self, site: str, variable: str, value: Any, static: bool) -> Any:
        if isinstance(value, slice):
            names = "start", "stop", "step"
            return slice(*[self._admit(f"{site}.{n}", f"{variable}.{n}", getattr(value, n), True) for n in names])
        is_long = type(value) is tuple and len(value) > _longest_static(value)
        if is_long and not self.trace.plan.has(Decision.SPECIALIZED, site):
            row = prelude.Row(value)
            return self._structure(
                Admitted(site, self._fetch(f"{self.name_of(prelude.Row)}({variable})", False), row), static
            )
        self.unless(f"len({variable}) != {len(value)}")
        getter = "{}[{}]" if type(value).__getitem__ is tuple.__getitem__ else "tuple.__getitem__({}, {})"
        items = enumerate(tuple.__iter__(value))
        return with_parts(
            value, [self._admit(f"{site}[{at}]", getter.format(variable, at), item, static) for at, item in items]
        )

    def _callable(self, site: str, variable: str, value: Any, static: bool) -> Any:
        def part(name: str) -> Any:
            return self._admit(f"{site}.{name}", f"{variable}.{name}", getattr(value, name), static)

        if isinstance(value, Operator):
            self.unless(f"{variable}._request != {self.name_of(value._request)}")
            return Derived(value._request, part("_function"))
        if isinstance(value, functools.partial):
            self.unless(f"tuple({variable}.keywords) != {tuple(value.keywords)!r}")
            given = (
                self._admit(f"{site}.{k}", f"{variable}.keywords[{k!r}]", v, static) for k, v in value.keywords.items()
            )
            return Partial(tuple(value.keywords), part("func"), part("args"), tuple(given))
        if isinstance(value, types.MethodType) and not is_foreign(module_of(value.__func__)):
            return Method(None, part("__func__"), part("__self__"))
        self.unless(f"{variable}.__name__ != {value.__name__!r}")
        return self.trace.interpreter.method_of(part("__self__"), value.__name__)

    def _array(self, record: Admitted) -> Array:
        site, variable, value, plan = record.site, record.variable, record.value, self.trace.plan
        dtype, name = np.dtype(value.dtype.type), self.name_of(value.dtype)
        tests = [f"({variable}.dtype is not {name} and {variable}.dtype != {name})"]
        shape: list[Value] = []
        extents = f"{variable}.shape"
        tests.append(f"len({extents}) != {value.ndim}")
        for axis, extent in enumerate(value.shape):
            if extent < 2 or self._is_static((site, axis), "extent", extent, extent <= LONGEST_STATIC_EXTENT):
                tests.append(f"{extents}[{axis}] != {extent}")
                shape.append(constant(extent, INT))
            else:
                # Past the static extents, a slice such as `u[2:-2]` is known not to broadcast.
                least = 2 if extent <= LONGEST_STATIC_EXTENT else LONGEST_STATIC_EXTENT + 1
                tests.append(f"{extents}[{axis}] < {least}")
                record.extents[f"{variable}_{axis}"] = f"{extents}[{axis}]"
                shape.append(self._integer(f"{variable}_{axis}", (site, axis), extent).bounded(least, LARGEST_EXTENT))
        self.array_guards.unless(*tests)
        self.array_guards.add(*(f"{extent} = {expression}" for extent, expression in record.extents.items()))
        flags = READ_ONLY if plan.has(Decision.WRITTEN, site) and not value.flags.writeable else 0
        if flags:
            self.unless(f"{variable}.flags.writeable")
        if group := plan.sites(Decision.SPANNED).get(site):
            if group not in self.spans:
                self.spans[group] = self.parameter(f"span{group}[0]", POINTER), []
            pointer, members = self.spans[group]
            members.append(record)
            layout = [self.parameter(f"span{group}[{len(members)}][{at}]", INT) for at in range(value.ndim + 1)]
            offset, *steps = [part.bounded(-LARGEST_EXTENT, LARGEST_EXTENT) for part in layout]
            self.tried.update(zip(steps, value.strides))  # for their order
            return Array(pointer, offset, tuple(shape), tuple(steps), dtype, flags).as_new_view()
        storage = exchange.storage_dtype(dtype)
        data = f"{self.name_of(exchange.stored)}({variable}, {self.name_of(storage)})"
        if storage == value.dtype:
            data = f"{variable} if {variable}.flags.carray else {data}"
        self.array_guards.add(f"{variable}_data = {data}")
        size = int(np.prod([extent.low for extent in shape], dtype=object)) * (2 if dtype.kind == "c" else 1)
        return Array(self.parameter(f"{variable}_data", POINTER).bounded(size), ZERO, tuple(shape), None, dtype, flags)

    def _is_dynamic_list(self, site: str, items: list[Any]) -> bool:
        if self.trace.plan.has(Decision.IN_MEMORY, site):
            return True
        kinds = {float if is_plain_number(item) else type(item) for item in items}
        is_uniform = len(kinds) <= 1 and not kinds & {types.FunctionType, str}
        short = len(items) <= (_LONGEST_STATIC_LIST if is_uniform else _longest_static(items))
        return not self._is_static(site, "length", len(items), short)

    def _accessors(self, variable: str, value: Any, fields: Any) -> list[str]:
        """Guards which fields or items there are, and gives the expression for each."""
        cls = type(value)
        if isinstance(value, list):
            counted, accessors = f"len({variable}) == {len(value)}", [f"{variable}[{at}]" for at in range(len(value))]
            if cls is not list and value:
                # A subclass may index in its own way, and slowly.
                accessors = [self.new_name() for _ in range(len(value))]
                self.guards.add(f"{tuple_of(accessors)} = list.__iter__({variable})")
                self.expressions |= {name: f"list.__getitem__({variable}, {at})" for at, name in enumerate(accessors)}
                self.stable += [f"{name} is {self.expressions[name]}" for name in accessors]
        elif isinstance(value, dict):
            counted = f"tuple({variable}) == {self.name_of(tuple(value))}"
            if not all(type(key) is str for key in value):  # 1 equals 1.0 and True
                classes = classes_in if any(isinstance(key, tuple) for key in value) else type
                expected = self.name_of(tuple(map(classes, value)))
                counted += f" and tuple(map({self.name_of(classes)}, {variable})) == {expected}"
            accessors = [
                f"{variable}.default_factory" if key not in value else f"{variable}[{self.name_of(key)}]"
                for key in fields
            ]
        else:
            stored, counted = getattr(value, "__dict__", None), "True"
            if stored is not None:
                self._fetch(f"{variable}.__dict__", variable=f"{variable}_dict")
                counted = f"len({variable}_dict) == {len(stored)}"
            accessors = [
                f"{variable}_dict[{key!r}]" if key in (stored or ()) else f"{variable}.{key}" for key in fields
            ]
            unset = [n for n in getattr(cls, "__slots__", ()) if n not in fields and not n.startswith("__")]
            counted += "".join(f" and not hasattr({variable}, {name!r})" for name in unset)
        self.unless(f"not ({counted})")
        self.stable.append(counted)
        return accessors

    def _require_room(self, parts: Collection[Any]) -> None:
        arrays = len(self.arrays) + sum(isinstance(part, np.ndarray) for part in parts)
        if len(self.parameters) + len(parts) > _MOST_VALUES or arrays > _MOST_ARRAYS:
            most = f"{_MOST_VALUES:,} separate values, or {_MOST_ARRAYS:,} separate arrays"
            specializing.refuse_too_large(self.trace, f"arguments and globals may hold at most {most}")

    def _linked(self, site: str, expression: str, value: Any) -> Reference:
        """It is copied into memory for each call, with all that it leads to."""
        layout, address = Describer(self.trace, is_result=False).in_memory(value, site), self.new_name()
        self.linked.append(len(self.parameters))
        self.guards.add(f"{address} = exchange.place({self.name_of(layout)}, {expression})")
        self.roots[site] = Reference(self.parameter(address, POINTER), layout)
        return self.roots[site]

    def _table(self, record: Admitted) -> Any:
        site, variable, parts = record.site, record.variable, self.new_name()
        if (key_class := type(next(iter(record.value)))) is str:
            self.texts = self.texts or {"": 0}
        given = f"{variable}, {self.name_of(key_class)}, exchange.number"
        self.guards.add(f"{parts} = {self.name_of(table_fields)}({given})")
        self.stable.append(f"list(map(id, {variable}.values())) == list(map(id, {parts}['held']))")
        table = record.stand_in = self.trace.store.new_object(tables.GivenTable, {}, site)
        for name, part in table_fields(record.value, key_class, len).items():
            place = f"{site}.{name}", f"{parts}[{name!r}]", part
            table.fields[name] = self._linked(*place) if type(part) is list else self._admit(*place, False)
        return self._register(record, table)

    def _structure(self, record: Admitted, static: bool) -> Any:
        trace, site, variable, value = self.trace, record.site, record.variable, record.value
        cls, fields = type(value), fields_of(value)
        if isinstance(value, list):
            is_linked = self._is_dynamic_list(site, value)
        elif isinstance(value, dict):
            if large_structures.is_table(trace, site, value):
                return self._table(record)
            is_linked = False
        else:
            is_linked = cls not in self._enclosing and large_structures.is_graph(trace, site, value)
        if is_linked:
            self.lengths[site] = len(fields)
            record.stand_in = self._linked(site, variable, value)
            return record.stand_in
        self._require_room(fields if isinstance(fields, list) else fields.values())
        accessors = self._accessors(variable, value, fields)
        if isinstance(value, dict):
            self._note_key(f"{site} key", f"tuple({variable})", tuple(value))
        if not trace.plan.has(Decision.IN_MEMORY, site):
            record.stand_in = trace.store.new_object(cls, [], site)
        spelled = ["." + key if isinstance(key, str) else f"[{key!r}]" for key in keys_of(fields)]
        is_static = static and not trace.plan.has(Decision.WRITTEN, site)
        rows = zip(keys_of(fields), spelled, accessors, strict=True)
        outer, self._enclosing = self._enclosing, self._enclosing | {cls}
        try:
            parts = [self._admit(site + step, text, fields[key], is_static) for key, step, text in rows]
        finally:
            self._enclosing = outer
        admitted = parts if isinstance(fields, list) else dict(zip(fields, parts, strict=True))
        if record.stand_in is None:
            return self._register(record, heap.new(trace, cls, admitted, site))
        record.stand_in.fields = admitted
        return self._register(record, record.stand_in)


def _longest_static(items: Any) -> int:
    """Memory saves nothing where nearly every item needs code of its own."""
    if len(items) <= _LONGEST_MIXED_LIST:
        return _LONGEST_MIXED_LIST
    kinds = {id(item) if isinstance(item, types.FunctionType | type) else type(item) for item in items}
    return specializing.LONGEST_WRITTEN_OUT if len(kinds) > max(_MOST_KINDS, len(items) // 16) else _LONGEST_MIXED_LIST
