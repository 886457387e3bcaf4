"""What the user's code can find by itself, when Python runs it."""

from __future__ import annotations

import dis
import functools
import gc
import itertools
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tangential._source.origins import is_foreign, is_library, is_sparse, module_of

_TEXT_METHODS = "__repr__", "__str__", "__format__"
_CONSTRUCTORS = "__new__", "__init__", "__post_init__", "__init_subclass__"
_REFLECTION = frozenset(["getattr", "globals", "vars", "eval", "__dict__"])
_MUTATORS = frozenset(["append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "setattr"])
_MUTATORS |= {"setdefault", "popitem", "add", "discard", "heappush", "heappop", "insort", "shuffle"}
_STORES = frozenset(["STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR", "STORE_DEREF"])
_CONTAINERS = list | tuple | dict | set | types.SimpleNamespace | types.CellType
_WRAPPERS = types.MethodType | functools.partial | property | staticmethod | classmethod
_DATA = float | int | str | complex | bytes | None
_LONGEST = 1024  # a longer container holds no hook of a library, and nothing that a message needs
_OF_MODELS = "tangential.layers", "tangential.optimizers"
_MOST_CAPTURED = 4096
_DEEPEST = 10  # within a library's object


class Sources(NamedTuple):
    """Where a search starts, beside the foreign objects that the call is given."""

    constants: Sequence[Any]
    codes: Sequence[tuple[types.CodeType, dict[str, Any]]] = ()  # each with its globals
    classes: Sequence[type] = ()  # of instances
    names: Sequence[str] = ()  # of the methods that are called
    gives_text: bool = False


class Reach:
    """The `most` nearest objects. A class or a module gives the members that some of that code names.

    `kept` has what was found in each of a library's objects, by its identity, and may serve many searches.
    """

    def __init__(self, sources: Sources, given: Iterable[Any], kept: dict[int, list[Any]], most: int) -> None:
        self.sources, self._kept = sources, kept
        self.found: dict[int, Any] = {}
        self.codes: list[types.CodeType] = []  # of the user's
        self._entries: set[tuple[int, str]] = set()  # by the identity of a class, a function or a module's globals
        self._names: set[str] = set(sources.names)
        self._spaces: dict[int, Any] = {}
        pending = [*sources.constants, *given, *(each for code in sources.codes for each in self._named(*code))]
        pending += [method for cls in sources.classes for method in self._methods(cls)]
        while pending and len(self.found) < most:
            fresh = {id(each): each for each in pending if not _leads_nowhere(each) and id(each) not in self.found}
            fresh = dict(itertools.islice(fresh.items(), most))
            self.found |= fresh
            pending = [child for each in fresh.values() for child in self._children(each)]
            for space in self._spaces.values():
                pending += self._members(space, self._names.intersection(_table_of(space)))
        # A message that is worded from an old value changes no number.
        self.is_endless = len(self.found) >= most and bool(self.codes) and not sources.gives_text

    def includes(self, value: Any) -> bool:
        return self.is_endless or id(value) in self.found

    def includes_entry(self, holder: int, name: str) -> bool:
        if self.is_endless:
            return True
        if self._names.isdisjoint(_REFLECTION):
            return (holder, name) in self._entries or (holder in self._spaces and name in self._names)
        return holder in self._spaces or any(holder == each for each, _ in self._entries)

    def may_write(self) -> bool:
        return not self._names.isdisjoint(_MUTATORS) or any(x.opname in _STORES for x in _instructions(self.codes))

    def assigned_names(self) -> set[str]:
        return {each.argval for each in _instructions(self.codes) if each.opname in ("STORE_GLOBAL", "STORE_ATTR")}

    def _members(self, space: Any, names: Iterable[str]) -> list[Any]:
        """Those that have not been taken yet."""
        table = _table_of(space)
        new = [name for name in names if (id(space), name) not in self._entries]
        self._entries.update((id(space), name) for name in new)
        return [table[name] for name in new if name in table]

    def _named(self, code: types.CodeType, space: dict[str, Any]) -> list[Any]:
        if is_library(space.get("__name__") or ""):
            return []
        self.codes.append(code)
        self._names.update(names := dict.fromkeys(names_in(code)))
        return self._members(space, names)

    def _methods(self, cls: type, is_made: bool = False) -> list[Any]:
        """Those that Python or a library calls by itself."""
        own = [each for each in cls.__mro__ if _is_users(each)]
        self._spaces |= {id(each): each for each in own}
        inherited = {name for each in cls.__mro__[:-1] if own and each not in own for name in vars(each)}

        def is_called(name: str) -> bool:
            if name in _CONSTRUCTORS:
                return is_made
            return name in _TEXT_METHODS or name in inherited or (name.startswith("__") and not self.sources.gives_text)

        return [member for each in own for name, member in vars(each).items() if is_called(name) and callable(member)]

    def _children(self, value: Any) -> Iterable[Any]:
        if isinstance(value, types.FunctionType) and not is_library(module_of(value)):
            self._spaces[id(value)] = value
            kept = *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__
            return *kept, *self._named(value.__code__, value.__globals__)
        if isinstance(value, types.ModuleType):
            self._spaces |= {} if is_library(value.__name__) else {id(vars(value)): vars(value)}
            return ()
        if isinstance(value, type):
            return self._methods(value, is_made=True)
        if is_long(value) and (self.sources.gives_text or _is_plain_data(value)):
            return ()
        if isinstance(value, _CONTAINERS | _WRAPPERS) or _is_users(type(value)):
            return *(each for each in gc.get_referents(value) if each is not type(value)), *self._methods(type(value))
        return self._within_library(value)

    def _within_library(self, value: Any) -> Iterable[Any]:
        if id(value) not in self._kept:
            module = str(module_of(value if isinstance(value, types.FunctionType) else type(value)))
            self._kept[id(value)] = kept_by_library(value) if is_foreign(module) else []
        return self._kept[id(value)]


class Captures(Reach):
    """A search that is quick enough for every call. It enters no long container, and few of a library's objects."""

    def __init__(self, root: Any, with_classes: bool = True) -> None:
        self._with_classes = with_classes
        self._globals: dict[int, dict[str, Any]] = {}
        super().__init__(Sources([root]), (), {}, _MOST_CAPTURED)

    def variables(self) -> list[tuple[Any, str]]:
        """The names that its code reads in classes, functions and modules, each with its class or its table."""
        spaces = self._spaces | self._globals
        entries = ((spaces[holder], name) for holder, name in self._entries)
        return [(space, name) for space, name in entries if name in _table_of(space)]

    def _named(self, code: types.CodeType, space: dict[str, Any]) -> list[Any]:
        self._globals[id(space)] = space
        return super()._named(code, space)

    def _methods(self, cls: type, is_made: bool = False) -> list[Any]:
        return super()._methods(cls, is_made) if self._with_classes else []

    def _children(self, value: Any) -> Iterable[Any]:
        return () if type(value) is np.ndarray or is_long(value) else super()._children(value)

    def _within_library(self, value: Any) -> Iterable[Any]:
        is_open = is_sparse(value) or module_of(type(value)).startswith(_OF_MODELS)
        return getattr(value, "__dict__", {}).values() if is_open else ()


def reachable(root: Any) -> list[Any]:
    """Without what classes hold."""
    return list(Captures(root, with_classes=False).found.values())


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from names_in(inner)


def _table_of(space: Any) -> Any:
    return space if isinstance(space, dict) else vars(space)


def _leads_nowhere(value: Any) -> bool:
    """Through a frame or a module's globals, everything would lead to everything."""
    return issubclass(type(value), _DATA | types.FrameType) or (type(value) is dict and "__builtins__" in value)


def is_long(value: Any) -> bool:
    return type(value) in (list, tuple, dict, set) and len(value) > _LONGEST


def _is_plain_data(container: Any) -> bool:
    return all(issubclass(cls, _DATA | np.number) for cls in set(map(type, gc.get_referents(container))))


def kept_by_library(holder: Any) -> list[Any]:
    """Its own containers, and the user's code at any depth, such as the filter of a logger's handler."""
    is_function = isinstance(holder, types.FunctionType)
    named = map(holder.__globals__.get, holder.__code__.co_names) if is_function else ()
    frontier, seen = [holder, *(each for each in named if not callable(each))], {id(holder)}
    found = [] if is_function else [x for x in getattr(holder, "__dict__", {}).values() if type(x) in (list, dict)]
    for _ in range(_DEEPEST):
        inner = gc.get_referents(*(each for each in frontier if not issubclass(type(each), type | types.ModuleType)))
        fresh = {id(each): each for each in inner if id(each) not in seen and not _leads_nowhere(each)}
        seen.update(fresh)
        found += filter(is_hook, fresh.values())
        frontier = [each for each in fresh.values() if not is_hook(each) and not is_long(each)]
    return found


def is_hook(value: Any) -> bool:
    if (cls := type(value)) is types.FunctionType:
        return not is_library(module_of(value))
    return _is_users(cls) and not all(map(_is_users, cls.__mro__[:-1]))


def _is_users(cls: type) -> bool:
    return type(cls.__module__) is str and not is_library(cls.__module__)  # Cython's own classes have a descriptor


def _instructions(codes: Iterable[types.CodeType]) -> Iterator[dis.Instruction]:
    """Leaves out those that assign a function's own variables."""
    for code in codes:
        own = {("STORE_DEREF", name) for name in code.co_cellvars}
        yield from (each for each in dis.get_instructions(code) if (each.opname, each.argrepr) not in own)
        yield from _instructions(each for each in code.co_consts if isinstance(each, types.CodeType))
