"""Noticing a change in what a function reads besides its arguments."""

import dis
import functools
import random
import types
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

import tangential as tg
from tangential._platform.files import is_standard

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_LIBRARIES = frozenset({"jax", "jaxlib", "numpy", "pandas", "scipy", "tangential", "torch"})
# Code that names one of these may read any attribute.
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "flatten", "key_paths"})
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_NOT_OF_INSTANCES = ("__init__", "__post_init__", "__repr__", "__str__")
_VALUES = (int, float, complex, str, bytes, np.generic, types.NoneType)


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that the code may read."""
    steps = list(dis.get_instructions(code))
    variables = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = variables | {step.argval for step in steps if step.opname in _ATTRIBUTE_READS}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            variables, names = variables | _names(constant)[0], names | _names(constant)[1]
        elif isinstance(constant, tuple):  # as the keywords of a class pattern are
            names |= {item for item in constant if isinstance(item, str)}
    return frozenset(variables), frozenset(names)


def _is_library(module: Any) -> bool:
    package = str(module).partition(".")[0]
    return is_standard(package) or package in _LIBRARIES


def attributes(x: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(x)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return (in_slots or {}) | (in_dict or {})


class Reach:
    """All that some values lead to, by a path to each, through closures, globals, containers and attributes.

    Of the user's objects, classes and modules it takes only the attributes that some code in reach names.
    """

    def __init__(self, roots: dict[str, Any]) -> None:
        self.names: set[str] = set()
        count = -1
        while count < len(self.names):
            count = len(self.names)
            self.values = self._walk(roots)

    def _walk(self, roots: dict[str, Any]) -> dict[str, Any]:
        found, seen, pending = {}, set(), deque(roots.items())
        while pending:
            path, x = pending.popleft()
            found[path] = x
            if not isinstance(x, _VALUES) and id(x) not in seen:
                seen.add(id(x))
                pending += self._parts(path, x)
        return found

    def _parts(self, path: str, x: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(x, types.FunctionType):
            yield from self._variables(path, x)
        elif isinstance(x, dict):
            yield from ((f"{path}[{key!r}]", item) for key, item in x.items())
        elif isinstance(x, list | tuple | deque):
            yield from ((f"{path}[{index}]", item) for index, item in enumerate(x))
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            yield from ((f"{path}.{name}", getattr(x, name, None)) for name in ("__self__", "__func__"))
        elif isinstance(x, functools.partial):
            yield from ((f"{path}.{name}", getattr(x, name)) for name in ("func", "args", "keywords"))
        elif isinstance(x, property | functools.cached_property | staticmethod | classmethod):
            yield from ((path + ".code", getattr(x, name)) for name in ("fget", "func", "__func__") if hasattr(x, name))
        elif isinstance(x, types.ModuleType):
            yield from self._named(path, {} if _is_library(x.__name__) else vars(x))
        elif isinstance(x, type):
            yield from self._of_class(path, x)
        elif tg.conforms(type(x), tg.Differentiable) and not isinstance(x, np.ndarray):
            if type(x).__module__.startswith("tangential"):
                yield from ((f"{path}.{name}", item) for name, item in attributes(x).items() if name != "_call")
            else:
                yield from self._named(path, attributes(x))
                members = self._of_class(f"{path}.__class__", type(x))
                yield from (member for member in members if not member[0].endswith(_NOT_OF_INSTANCES))
        elif type(x).__module__.startswith(("scipy", "numpy.polynomial", "torch.nn.modules")):
            fields = getattr(x, "__dict__", {}).items()
            yield from ((f"{path}.{name}", item) for name, item in fields if name != "_random_state")
        elif callable(x) and hasattr(x, "__wrapped__"):
            yield f"{path}.__wrapped__", x.__wrapped__

    def _variables(self, path: str, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        if not _is_library(function.__globals__.get("__name__")):
            read, names = _names(function.__code__)
            self.names |= names
            space = function.__globals__
            yield from ((f"{path}: {name}", space[name]) for name in sorted(read & space.keys()))
            yield f"{path}: defaults", (function.__defaults__, function.__kwdefaults__)
            yield from self._named(path, vars(function))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # an empty cell
                yield f"{path}: {name}", cell.cell_contents

    def _of_class(self, path: str, cls: type) -> Iterator[tuple[str, Any]]:
        for base in cls.__mro__:
            if not _is_library(base.__module__):
                yield from self._named(path if base is cls else f"{path}.{base.__name__}", vars(base))

    def _named(self, path: str, members: Any) -> Iterator[tuple[str, Any]]:
        takes_all = not self.names.isdisjoint(_REFLECTION)
        for name, item in list(members.items()):
            is_special = name.startswith("__") and name.endswith("__")
            if isinstance(item, types.FunctionType) if is_special else takes_all or name in self.names:
                yield f"{path}.{name}", item


def _state(x: Any) -> Any:
    """What can differ in `x` itself, and not in its parts."""
    if isinstance(x, GENERATORS) and not isinstance(x, random.SystemRandom):
        return _generator_state(x)
    if isinstance(x, dict | set):
        return type(x), list(x)
    if isinstance(x, list | tuple | deque):
        return type(x), len(x)
    if isinstance(x, _VALUES):
        return type(x), x if x == x else "NaN"
    if isinstance(x, types.FunctionType):
        return x.__code__
    if not isinstance(x, type) and (hasattr(type(x), "__array__") or isinstance(x, bytearray)):
        with suppress(TypeError, ValueError, RuntimeError):  # a tracer, or a tensor that requires a gradient
            return np.asarray(x)
    return id(x) if isinstance(x, type | types.ModuleType | np.ufunc) else type(x)


def _generator_state(x: Any) -> Any:
    if isinstance(x, random.Random):
        return x.getstate()
    state = x.get_state(legacy=False) if isinstance(x, np.random.RandomState) else getattr(x, "bit_generator", x).state
    return [np.asarray(part).tolist() for group in state.values() for part in _values(group)]


def _values(group: Any) -> Any:
    return group.values() if isinstance(group, dict) else [group]


def is_same(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        is_alike = (old.shape, old.dtype) == (new.shape, new.dtype)
        return is_alike and (np.array_equal(old, new) or old.tobytes() == new.tobytes())
    return not isinstance(old, np.ndarray) and not isinstance(new, np.ndarray) and bool(old == new)


class Watch:
    """The state in reach of some values, as it was at the start."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self._roots = roots
        states = {path: _state(x) for path, x in Reach(roots).values.items()}
        self._states = {
            path: state.copy() if isinstance(state, np.ndarray) else state for path, state in states.items()
        }

    def changed(self) -> dict[str, Any]:
        """What differs now, by its path."""
        now = Reach(self._roots).values
        earlier = self._states.items()
        return {path: now[path] for path, old in earlier if path in now and not is_same(old, _state(now[path]))}
