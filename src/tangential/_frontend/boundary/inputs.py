"""Everything that a call takes from Python: its arguments, and the globals, cells and class members that it reads.

Each is admitted when it is first needed. That writes Python which fetches it again on every call, guards whatever
the trace relied on, and passes its numbers to the compiled code. A site is the path to a value from an argument or a
name; it is the same from one attempt, and one specialization, to the next.
"""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tangential import _library
from tangential._declarations.requests import Operator
from tangential._frontend.boundary import examples, large_structures
from tangential._frontend.machine import heap, specializing
from tangential._frontend.running import exchange
from tangential._frontend.running.given_tables import table_fields
from tangential._frontend.running.guards import classes_in, equal_item, is_ruled
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.code import tuple_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.preamble import Admitted, Preamble
from tangential._frontend.values.compounds import Derived, Method, Partial
from tangential._frontend.values.numbers import ELEMENT_TYPES, as_scalar
from tangential._frontend.values.queries import keys_of, with_parts
from tangential._frontend.values.stand_ins import (
    READ_ONLY,
    UNBOUND,
    Abstract,
    Array,
    Cells,
    Object,
    Opaque,
    Reference,
    Scalar,
)
from tangential._intrinsics.registry import NATIVES, REPLACEMENTS, implementation_of
from tangential._ir.nodes import FLOAT64, INT, LARGEST_EXTENT, POINTER, ZERO, Value, constant
from tangential._library.python import prelude, tables
from tangential._source import patches
from tangential._source.origins import is_foreign, module_of

_LONGEST_STATIC_LIST = 16
_LONGEST_MIXED_LIST = 512
_MOST_KINDS = 16  # of function or class among the items of a list in memory, each of which has code of its own
_MOST_VALUES, _MOST_ARRAYS = 100_000, 20_000


class Inputs(Preamble):
    _enclosing: frozenset[type] = frozenset()  # the classes of the objects that are being admitted

    def argument(self, site: str, expression: str, value: Any) -> Any:
        with self._on_entry():
            return self._admit(site, expression, value, False)

    def constant(self, value: Any, is_ours: bool = False) -> Any:
        """An object that is reached through something already guarded. One that `is_ours` never changes."""
        if examples.is_constant(value) or examples.is_plain_number(value) or value is UNBOUND:
            return value
        if not is_ours:
            self.borrowed.append(value)
        return self.at_site(f"constant@{id(value)}", self.name_of(value), lambda: value)

    def trusted(self, value: Any, is_ours: bool = False) -> Any:
        """Likewise, where tuples are known to stay as they are."""
        if isinstance(value, tuple):
            return with_parts(value, [self.trusted(item, is_ours) for item in tuple.__iter__(value)])
        is_fixed = isinstance(value, types.FunctionType | slice if is_ours else slice) or _is_registered(value)
        return value if is_fixed else self.constant(value, is_ours)

    def at_site(self, site: str, expression: str, fetch: Callable[[], Any], is_stable: bool = True) -> Any:
        if site not in self._by_site:
            with self._on_entry():
                value = fetch()
                variable = self._fetch(expression, is_stable)
                self._by_site[site] = Admitted(site, variable, value, self._admit(site, variable, value, True))
        return self._by_site[site].stand_in

    def part_of(self, owner: Opaque, suffix: str, fetch: Callable[[], Any]) -> Any:
        """Data in a foreign object that the call does not change, such as a column of a table."""
        expression = self.handles[int(owner.handle.constant)] + suffix
        return self.at_site(f"{owner.source}{suffix}", expression, fetch, is_stable=False)

    def attribute(self, owner: Any, name: str) -> Any:
        """Of a function or a constant of the user's, with no descriptor. UNBOUND if there is none."""
        if isinstance(owner, types.FunctionType):
            record = self._function_variable(owner)
            site, variable = f"{record.site}.{name}", record.variable
        else:
            site, variable = f"constant@{id(owner)}.{name}", self.name_of(owner)
        if hasattr(owner, name):
            return self.at_site(site, f"{variable}.{name}", lambda: getattr(owner, name))
        self.guard_once(f"hasattr({variable}, {name!r})")
        return UNBOUND

    def key(self, value: Any) -> Any:
        """The stand-in for a dict's key or a frozenset's item. The container's guard says only what it equals."""
        if isinstance(value, tuple):
            return with_parts(value, list(map(self.key, tuple.__iter__(value))))
        if isinstance(value, frozenset) or not _may_change(value):
            return value
        return self.at_site(*self._keys[id(value)], lambda: value) if id(value) in self._keys else self.constant(value)

    def _note_key(self, site: str, expression: str, key: Any) -> None:
        """A function is admitted at once, since a search compares it with others as it is."""
        if isinstance(key, tuple | frozenset):
            for at, part in enumerate(tuple.__iter__(key) if isinstance(key, tuple) else key):
                if _may_change(part):
                    self._note_key(f"{site} {at}", self._part(expression, key, at, part), part)
        else:
            self._keys.setdefault(id(key), (site, expression))
            if isinstance(key, types.FunctionType):
                self.key(key)

    def _part(self, expression: str, key: Any, position: int, part: Any) -> str:
        if isinstance(key, tuple):
            return f"{expression}[{position}]"
        return f"{self.name_of(equal_item)}({expression}, {self.name_of(part)})"

    def _function_variable(self, function: Any) -> Admitted:
        if id(function) not in self._by_identity:
            self.constant(function)
        return self._by_identity.get(id(function)) or Admitted(
            f"constant@{id(function)}", self.name_of(function), function
        )

    def default(self, function: Any, key: int | str, is_library: bool) -> Any:
        attribute = "__defaults__" if isinstance(key, int) else "__kwdefaults__"
        value = getattr(function, attribute)[key]
        if is_library:
            return self.trusted(value, is_ours=True)
        owner, suffix = self._function_variable(function), f".{attribute}[{key!r}]"
        return self.at_site(owner.site + suffix, owner.variable + suffix, lambda: value)

    def cell(self, function: Any, position: int, is_library: bool) -> Any:
        cell = function.__closure__[position]
        fields = fields_of(cell)
        if is_library:
            return Object(
                Cells, {key: self.trusted(value, True) for key, value in fields.items()}, None, self.trace.store.outside
            )
        owner, suffix = self._function_variable(function), f".__closure__[{position}]"
        site = owner.site + suffix
        if site not in self._by_site:
            variable = self._fetch(owner.variable + suffix)
            if (record := self._shared(variable, cell)) is None:
                if not fields:
                    self.unless(f"{variable} != {self.name_of(types.CellType())}")
                record = Admitted(site, variable, cell, store=f"{variable}.cell_contents = new")
                self._by_identity[id(cell)] = record
                self._holder(record, f"{variable}.cell_contents", fields, static=False)
            self._by_site[site] = record
        return self._by_site[site].stand_in

    def entry(self, space: Any, name: str) -> Any:
        """The cell for a name in a module's globals, a class or a function."""
        table = space if isinstance(space, dict) else vars(space)
        site = f"{table.get('__name__') or getattr(space, '__name__', '')}@{id(space)}.{name}"
        if site not in self._by_site:
            if isinstance(space, dict):
                holder = self.name_of(space)
                store = f"{holder}[{name!r}] = new"
            else:
                owner = self.name_of(space) if isinstance(space, type) else self._function_variable(space).variable
                holder = self.define(f"vars({owner})") if isinstance(space, type) else f"{owner}.__dict__"
                store = f"setattr({owner}, {name!r}, new)"
            if name not in table:
                self.unless(f"{name!r} in {holder}")
            record = self._by_site[site] = Admitted(site, "None", None, store=store, entry=(id(space), name))
            self._holder(record, f"{holder}[{name!r}]", {"value": table[name]} if name in table else {}, static=True)
        return self._by_site[site].stand_in

    def _holder(self, record: Admitted, expression: str, fields: dict[str, Any], static: bool) -> None:
        with self._on_entry():
            static = static and not self.trace.plan.has(Decision.WRITTEN, record.site)
            admitted = {key: self._admit(f"{record.site}.", expression, value, static) for key, value in fields.items()}
            self._register(record, heap.new(self.trace, Cells, admitted, record.site))

    def module_attribute(self, module: types.ModuleType, name: str) -> Any:
        is_library = self.trace.in_library
        if is_library and (module, name) in self._of_library:
            return self._of_library[module, name]
        value, members = patches.as_the_user_sees(module, name, UNBOUND), vars(module)
        is_users = not is_foreign(module.__name__) and not f"{module.__name__}._".startswith("tangential._")
        if is_users and (name in members or value is UNBOUND):
            self.trace.observed.is_repeatable &= name in members or "__getattr__" not in members
            return heap.read(self.trace, self.entry(members, name), "value")
        if isinstance(value, types.ModuleType):
            _library.load()
        site = f"{module.__name__}@{id(module)}.{name}"
        is_fixed = value is UNBOUND or callable(value) or examples.is_constant(value) or examples.is_plain_number(value)
        if is_fixed and not is_users and is_library:
            return self._of_library.setdefault((module, name), self.trusted(getattr(module, name, UNBOUND)))
        if name not in members:
            if is_users or not is_fixed:
                return self.at_site(site, f"{self.name_of(module)}.{name}", lambda: value, is_stable=not is_users)
            self.guard_once(f"{name!r} in {self.name_of(members)}")
            return self.trusted(value)
        expression = f"{self.name_of(members)}[{name!r}]"
        if examples.is_plain_number(value) and self._is_static(site, "number", value):
            self.require(expression, value)
            return value
        return self.at_site(site, expression, lambda: value)

    def _register(self, record: Admitted, stand_in: Any) -> Any:
        record.stand_in = stand_in
        self._by_stand_in[id(stand_in)] = record
        if isinstance(stand_in, Object | Reference):
            record.initial = stand_in.fields.copy() if isinstance(stand_in, Object) else None
            self.objects.append(record)
        return stand_in

    def _shared(self, variable: str, value: Any) -> Admitted | None:
        if (earlier := self._by_identity.get(id(value))) is not None and earlier.variable != variable:
            self.unless(f"{variable} is not {earlier.variable}")
            earlier.paths += 1
        return earlier

    def _admit(self, site: str, expression: str, value: Any, static: bool) -> Any:
        cls = type(value)
        variable = self._fetch(expression, not isinstance(value, types.MethodType | types.BuiltinFunctionType))
        if examples.is_plain_number(value):
            return self._number(site, variable, value, static)
        if cls is str and not self._is_static(site, "text", value):
            return self._opaque(site, variable, value)
        if examples.is_constant(value) or _is_registered(value):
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
        if not (examples.is_plain_array(value) or examples.is_mutable_structure(value) or cls is types.FunctionType):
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
        by_default = static and (
            isinstance(value, bool | np.bool_) or (whole and 2 <= value <= examples.LONGEST_STATIC_EXTENT)
        )
        if (whole and not -(2**63) <= int(value) < 2**63) or self._is_static(site, "number", value, by_default):
            self.unless(f"type({variable}) is not {cls} or {variable} != {self.name_of(value)}")
            return value
        self.unless(f"type({variable}) is not {cls}")
        like = as_scalar(value)
        if ELEMENT_TYPES[like.dtype] is INT:
            number = self._integer(variable, site, int(value))
            if examples.LONGEST_STATIC_EXTENT < value <= LARGEST_EXTENT:
                # As for an extent. A smaller one gets code that serves any int.
                self.unless(f"not {examples.LONGEST_STATIC_EXTENT} < {variable} <= {LARGEST_EXTENT}")
                number.bounded(examples.LONGEST_STATIC_EXTENT + 1, LARGEST_EXTENT)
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
            if extent < 2 or self._is_static((site, axis), "extent", extent, extent <= examples.LONGEST_STATIC_EXTENT):
                tests.append(f"{extents}[{axis}] != {extent}")
                shape.append(constant(extent, INT))
            else:
                # Past the static extents, a slice such as `u[2:-2]` is known not to broadcast.
                least = 2 if extent <= examples.LONGEST_STATIC_EXTENT else examples.LONGEST_STATIC_EXTENT + 1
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
        kinds = {float if examples.is_plain_number(item) else type(item) for item in items}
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
        layout, address = examples.Describer(self.trace, is_result=False).in_memory(value, site), self.new_name()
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


def _may_change(key: Any) -> bool:
    if isinstance(key, tuple | frozenset):
        return any(map(_may_change, key))
    if isinstance(key, types.FunctionType):
        return not _is_registered(key)
    return not isinstance(key, Abstract) and not examples.is_constant(key) and examples.is_mutable_structure(key)


def _longest_static(items: Any) -> int:
    """Memory saves nothing where nearly every item needs code of its own."""
    if len(items) <= _LONGEST_MIXED_LIST:
        return _LONGEST_MIXED_LIST
    kinds = {id(item) if isinstance(item, types.FunctionType | type) else type(item) for item in items}
    return specializing.LONGEST_WRITTEN_OUT if len(kinds) > max(_MOST_KINDS, len(items) // 16) else _LONGEST_MIXED_LIST


def _is_registered(value: Any) -> bool:
    """Whether the compiler knows this callable by its identity."""
    if not callable(value):
        return False
    if isinstance(value, types.FunctionType) and (
        is_foreign(module_of(value)) or module_of(value).startswith("tangential._")
    ):
        return True
    return id(value) in NATIVES or id(value) in REPLACEMENTS or implementation_of(value) is not None or is_ruled(value)
