"""Where a trace finds the user's values by name: globals, cells, defaults, attributes and the keys of dicts.

A site is the path to a value from an argument or a name. It is the same from one attempt, and one version, to the next.
"""

from __future__ import annotations

import types
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from tangential import _library
from tangential._frontend.admission.kinds import is_constant, is_mutable_structure, is_plain_number
from tangential._frontend.machine import heap
from tangential._frontend.running.guards import by_themselves, is_ruled
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.preamble import Admitted, Preamble
from tangential._frontend.values.queries import with_parts
from tangential._frontend.values.stand_ins import UNBOUND, Abstract, Cells, Object, Opaque, Reference
from tangential._intrinsics.registry import NATIVES, REPLACEMENTS, implementation_of
from tangential._source import patches
from tangential._source.origins import is_foreign, module_of


class Names(Preamble):
    @abstractmethod
    def _admit(self, site: str, expression: str, value: Any, static: bool) -> Any: ...

    def constant(self, value: Any, is_ours: bool = False) -> Any:
        """An object that is reached through something already guarded. One that `is_ours` never changes."""
        if is_constant(value) or is_plain_number(value) or value is UNBOUND:
            return value
        if not is_ours:
            self.borrowed.append(value)
        return self.at_site(f"constant@{id(value)}", self.name_of(value), lambda: value)

    def trusted(self, value: Any, is_ours: bool = False) -> Any:
        """Likewise, where tuples are known to stay as they are."""
        if isinstance(value, tuple):
            return with_parts(value, [self.trusted(item, is_ours) for item in tuple.__iter__(value)])
        is_fixed = isinstance(value, types.FunctionType | slice if is_ours else slice) or is_registered(value)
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
        if not _may_change(key):
            return
        if not isinstance(key, tuple | frozenset):
            self._keys.setdefault(id(key), (site, expression))
            if isinstance(key, types.FunctionType):
                self.key(key)
            return
        is_tuple = isinstance(key, tuple)
        parts = self._fetch(expression if is_tuple else f"{self.name_of(by_themselves)}({expression})", False)
        for at, part in enumerate(tuple.__iter__(key) if isinstance(key, tuple) else key):
            if _may_change(part):
                self._note_key(f"{site} {at}", f"{parts}[{at if is_tuple else self.name_of(part)}]", part)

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
        is_fixed = value is UNBOUND or callable(value) or is_constant(value) or is_plain_number(value)
        if is_fixed and not is_users and is_library:
            return self._of_library.setdefault((module, name), self.trusted(getattr(module, name, UNBOUND)))
        if name not in members:
            if is_users or not is_fixed:
                return self.at_site(site, f"{self.name_of(module)}.{name}", lambda: value, is_stable=not is_users)
            self.guard_once(f"{name!r} in {self.name_of(members)}")
            return self.trusted(value)
        expression = f"{self.name_of(members)}[{name!r}]"
        if is_plain_number(value) and self._is_static(site, "number", value):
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


def _may_change(key: Any) -> bool:
    if isinstance(key, tuple | frozenset):
        return any(map(_may_change, key))
    if isinstance(key, types.FunctionType):
        return not is_registered(key)
    return not isinstance(key, Abstract) and not is_constant(key) and is_mutable_structure(key)


def is_registered(value: Any) -> bool:
    """Whether the compiler knows this callable by its identity."""
    if not callable(value):
        return False
    if isinstance(value, types.FunctionType) and (
        is_foreign(module_of(value)) or module_of(value).startswith("tangential._")
    ):
        return True
    return id(value) in NATIVES or id(value) in REPLACEMENTS or implementation_of(value) is not None or is_ruled(value)
