"""The Python that runs before each call of compiled code, as it is written, and the record of what it fetches."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tangential._frontend.state.code import Code
from tangential._frontend.state.plan import Decision
from tangential._frontend.values.queries import keys_of, leaves_of, with_parts
from tangential._frontend.values.stand_ins import Array, Object, Opaque, Reference
from tangential._ir.nodes import BOOL, INT, Type, Value

if TYPE_CHECKING:
    from tangential._frontend.state.trace import Trace

# How many values of one extent, length or string get their own code before it is made to serve them all.
_MOST_VARIATIONS = {"extent": 3, "length": 3, "text": 4, "number": 1}


@dataclass
class Admitted:
    site: Any
    variable: str
    value: Any
    stand_in: Any = None
    initial: Any = None  # the fields of an object on entry
    paths: int = 1
    store: str | None = None  # for a global or a cell, the statement that assigns `new` to it
    entry: tuple[int, str] | None = None  # for a global or a class's member, the identity of its holder and its name
    extents: dict[str, str] = field(default_factory=dict)  # of an array: the variable for each that is passed


class Preamble(ABC):
    """`history` has the values that each site has been specialized on in earlier versions."""

    def __init__(self, trace: Trace, history: dict[object, set[Any]]) -> None:
        self.trace, self.history = trace, history
        self.namespace: dict[str, Any] = {}
        self.definitions = Code()  # of the constants that are made from others, when the function is linked
        # Another process finds its own counterparts of the user's objects with these.
        self.expressions: dict[str, str] = {}  # for variables, definitions and the constants that guards compare with
        self.located: dict[str, Any] = {}  # each such object, by an expression for it
        self.foreign: dict[str, Any] = {}  # likewise the objects that are opaque, whose parts decide types
        self.borrowed: list[Any] = []  # the user's mutable objects among the constants, for which no copy will do
        self.guards = Code()
        self.array_guards = Code()  # run after the others
        self.worlds: dict[object, Value] = {}
        self.tried: dict[Value, Any] = {}  # for the pointers and extents of foreign results, what a trial gave
        self.parameters: list[str] = []
        self.handles: list[str] = []
        self.texts: dict[str, int] = {}  # the numbers of constant strings, if any string's is needed
        self.stable: list[str] = []  # conditions that foreign code must leave true
        self.facts: dict[object, Any] = {}
        self.integers: dict[Value, tuple[object, int]] = {}
        self.looked_up: dict[Value, list[Value]] = {}  # for what is read from a table, its position and entries
        self.arrays: list[Admitted] = []
        self.objects: list[Admitted] = []
        self.linked: list[int] = []
        self.roots: dict[str, Reference] = {}  # the stand-ins for those parameters, by site
        self.lengths: dict[object, int] = {}  # of the lists in memory
        self.described: dict[int, tuple[Reference, Any]] = {}  # the objects that those lead to, by identity
        self.optional: list[str] = []  # the sites of those structures in memory that could be written out instead
        self.possible_tables: list[str] = []  # and of the dicts that are written out, but need not be
        self.distinct: list[Admitted] = []
        self.seeded: set[Value] = set()
        self.spans: dict[int, tuple[Value, list[Admitted]]] = {}
        self._by_identity: dict[int, Admitted] = {}
        self._by_stand_in: dict[int, Admitted] = {}
        self._by_site: dict[object, Admitted] = {}
        self._keys: dict[int, tuple[str, str]] = {}  # by identity, the site and expression of each object that is one
        self._of_library: dict[tuple[ModuleType, str], Any] = {}  # what it has read from modules
        self._mismatches: set[str] = set()
        self._names: dict[int, str] = {}
        self._handles: dict[str, int] = {}
        self._count = 0

    # Admitting a value gives its stand-in. See `admission/inputs.py`.

    @abstractmethod
    def constant(self, value: Any, is_ours: bool = False) -> Any: ...

    @abstractmethod
    def trusted(self, value: Any, is_ours: bool = False) -> Any: ...

    @abstractmethod
    def at_site(self, site: str, expression: str, fetch: Callable[[], Any], is_stable: bool = True) -> Any: ...

    @abstractmethod
    def part_of(self, owner: Opaque, suffix: str, fetch: Callable[[], Any]) -> Any: ...

    @abstractmethod
    def attribute(self, owner: Any, name: str) -> Any: ...

    @abstractmethod
    def key(self, value: Any) -> Any: ...

    @abstractmethod
    def default(self, function: Any, key: int | str, is_library: bool) -> Any: ...

    @abstractmethod
    def cell(self, function: Any, position: int, is_library: bool) -> Any: ...

    @abstractmethod
    def entry(self, space: Any, name: str) -> Any: ...

    @abstractmethod
    def module_attribute(self, module: ModuleType, name: str) -> Any: ...

    # Writing the code.

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def name_of(self, value: Any) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = f"k{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def define(self, expression: str) -> str:
        name = self.new_name()
        self.expressions[name] = expression
        self.definitions.add(f"{name} = {expression}")
        return name

    def found_at(self, expression: str, value: Any) -> str:
        """The name of a constant that a guard is about to compare with this expression."""
        if id(value) not in self._names:
            self.expressions[self.name_of(value)], self.located[expression] = expression, value
        return self._names[id(value)]

    def require(self, expression: str, value: Any) -> None:
        self.guard_once(f"{expression} is not {self.found_at(expression, value)}")

    def unless(self, mismatch: str) -> None:
        self.guards.unless(mismatch)

    def guard_once(self, mismatch: str) -> None:
        if mismatch not in self._mismatches:
            self._mismatches.add(mismatch)
            self.unless(mismatch)

    def _fetch(self, expression: str, is_stable: bool = True, variable: str = "") -> str:
        if expression.isidentifier():
            return expression
        variable = variable or self.new_name()
        self.expressions[variable] = expression
        self.guards.add(f"{variable} = {expression}")
        if is_stable:
            self.stable.append(f"{variable} is {expression}")
        return variable

    def parameter(self, expression: str, type_: Type) -> Value:
        self.parameters.append(expression)
        return self.trace.entry.body.add_parameter(type_)

    def flag(self, condition: str) -> Value:
        variable = self.new_name()
        self.guards.add(f"{variable} = {condition}")
        return self.parameter(variable, BOOL)

    def _integer(self, expression: str, site: object, number: int) -> Value:
        value = self.parameter(expression, INT)
        self.integers[value] = site, number
        return value

    def _is_static(self, site: object, kind: str, fact: Any, by_default: bool = True) -> bool:
        if self.trace.plan.has(Decision.SPECIALIZED, site):
            return True
        if by_default:
            self.facts[site] = fact
        return by_default and len(self.history.get(lasting(site), set()) | {fact}) <= _MOST_VARIATIONS[kind]

    @contextmanager
    def _on_entry(self) -> Iterator[None]:
        trace = self.trace
        with trace.store.before_the_call(), trace.builder.inside(trace.entry.body):
            yield

    # What has been admitted.

    def records(self) -> list[Admitted]:
        return list(self._by_identity.values())

    def root_records(self) -> list[Admitted]:
        return [each for each in self.records() if each.site in self.roots]

    def is_stand_in(self, value: Any) -> bool:
        return id(value) in self._by_stand_in

    def variable_of(self, value: Any) -> str:
        return self._by_stand_in[id(value)].variable

    def handle_of(self, value: Any) -> int:
        return self._handle(self.variable_of(value))

    def _handle(self, variable: str) -> int:
        if variable not in self._handles:
            self._handles[variable] = len(self.handles)
            self.handles.append(variable)
        return self._handles[variable]

    def example_of(self, value: Any) -> Any:
        return self._by_stand_in[id(value)].value if self.is_stand_in(value) else None

    def site_of(self, value: Any) -> object:
        return self._by_stand_in[id(value)].site if self.is_stand_in(value) else None

    def paths_to(self, value: Any) -> int:
        return self._by_stand_in[id(value)].paths if self.is_stand_in(value) else 1

    def has_changed(self, value: Object) -> bool:
        initial = self._by_stand_in[id(value)].initial
        same_keys = len(initial) == len(value.fields) and list(keys_of(initial)) == list(keys_of(value.fields))
        return not same_keys or any(initial[key] is not value.fields[key] for key in keys_of(initial))

    def is_unchanged(self, value: Object) -> bool:
        """The object and all that it holds."""
        seen: set[Object] = set()
        in_memory = any(isinstance(leaf, Reference) for leaf in leaves_of(value, seen))
        return not in_memory and all(self.is_stand_in(each) and not self.has_changed(each) for each in seen)

    def arrays_in(self, value: Object) -> list[Array]:
        return [leaf for leaf in leaves_of(value) if isinstance(leaf, Array)]

    def distinguish(self, *values: Any) -> None:
        """The trace relies on these not being the same as any other input."""
        self.distinct += [self._by_stand_in[id(value)] for value in values if self.is_stand_in(value)]

    def as_key(self, value: Any) -> Any:
        """The object that a given dict holds as a key, if this stands for one. The inverse of `key`."""
        if isinstance(value, tuple):
            return with_parts(value, list(map(self.as_key, tuple.__iter__(value))))
        original = self.example_of(self.trace.store.origin(value)) if isinstance(value, Object) else None
        if id(original) not in self._keys:
            return value
        self.key(original)  # for the guard that the key is still this object
        return original

    def require_natural(self, value: Value) -> None:
        """The trace relies on this int not being negative. An argument that is gets code of its own."""
        if value in self.integers and value.low < 0:
            self.unless(f"{self.parameters[self.trace.entry.body.parameters.index(value)]} < 0")


def lasting(site: object) -> str:
    """The site without the addresses in it, as another process would have it too."""
    return re.sub(r"@\d+", "", str(site))
