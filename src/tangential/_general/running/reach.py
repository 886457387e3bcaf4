"""Everything that code with no hooks could get at, from what it is given."""

from __future__ import annotations

import builtins
import dis
import functools
import gc
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tangential._general.running.modules import Trust, is_written_in_c, runs_as_it_is, trust_in
from tangential._general.state.caches import remembered
from tangential._general.state.places import Loss
from tangential._general.state.run import Run
from tangential._general.state.shadows import Shadows, root_of
from tangential._source.origins import is_library, module_of

# These hold no numbers that a run could have made.
INERT = (type(None), bool, range, types.CodeType, types.EllipsisType, types.FrameType, types.TracebackType, np.dtype)
_ATOMS = (float, int, complex, str, bytes, np.number, np.bool_)
_CLOSED = "numpy.random", "pandas._libs.hashtable"  # the second cannot grow while its arrays are referred to
_HARMLESS = (Trust.PURE, Trust.INSPECTS)
_CONTAINER_MODULES = {"builtins", "collections", "functools", "types", "typing", "weakref"}


@remembered
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that it reads or writes, and every name that it uses."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname.endswith(("_GLOBAL", "_NAME"))}
    inner = [_names(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return frozenset(own).union(*(x for x, _ in inner)), frozenset(code.co_names).union(*(x for _, x in inner))


@functools.cache
def _is_library(module: str) -> bool:
    return is_library(module) or runs_as_it_is(module)


class Reach:
    """It follows references, closures, and the globals and classes that the user's code names."""

    def __init__(self, shadows: Shadows, roots: Iterable[Any]) -> None:
        self.objects: dict[int, Any] = {}
        self.is_pure = True  # whether it has none of the user's code, and no handle on the world outside
        pending = list(roots)
        for value in pending:
            if id(value) not in self.objects and not isinstance(value, INERT):
                self.objects[id(value)] = value
                if not issubclass(type(value), _ATOMS):
                    pending += self._children(value)
        self.arrays: list[np.ndarray] = [each for each in self.objects.values() if issubclass(type(each), np.ndarray)]
        tainted = map(shadows.loss_of, self.objects.values() if shadows.taints else ())
        self.loss: Loss | None = next(filter(None, tainted), None)  # why something among these is tainted
        has_scalar = not shadows.scalars.keys().isdisjoint(self.objects.keys())
        self.is_active = has_scalar or self.loss is not None or any(map(shadows.is_active, self.arrays))

    def _children(self, value: Any) -> Iterable[Any]:
        cls = type(value)
        if cls in (tuple, list):
            return value
        if issubclass(cls, np.ndarray):
            items = np.ndarray.ravel(value).tolist() if value.dtype.hasobject else ()
            return *items, *getattr(value, "__dict__", {}).values()
        if cls is types.FunctionType:
            return self._named_by(value)
        if cls is types.BuiltinFunctionType:
            return [value.__self__]
        if issubclass(cls, type):
            return () if _is_library(str(value.__module__)) else (*vars(value).values(), *value.__bases__)
        if cls is Run:
            return ()
        if cls in (np.flatiter, np.void):
            return [value.base]
        if cls in (np.nditer, np.broadcast):
            try:
                return value.operands if cls is np.nditer else value.iters
            except ValueError:  # it has been closed
                return ()
        module = str(cls.__module__)
        if issubclass(cls, types.ModuleType) or module.startswith(_CLOSED) or "cython_function" in cls.__name__:
            return ()
        trust = trust_in(module)
        is_handle = trust not in _HARMLESS and (is_opaque(cls) or runs_as_it_is(module))
        self.is_pure &= not is_handle or module == "_thread"
        # A file or a logger leads to half the process. If it has been given a differentiated value, it is tainted.
        return () if is_handle and trust is not Trust.UNKNOWN else gc.get_referents(value)

    def _named_by(self, function: types.FunctionType) -> list[Any]:
        own = [function.__closure__, function.__defaults__, function.__kwdefaults__, function.__dict__]
        if _is_library(module_of(function)):
            return own
        self.is_pure = False
        globals_, names = _names(function.__code__)
        found = [function.__globals__.get(name) for name in globals_]
        for module in found:
            if isinstance(module, types.ModuleType) and not _is_library(module.__name__):
                members = (vars(module).get(name) for name in names)
                found += [member for member in members if not any(member is each for each in found)]
        return own + found


def _home_of(cls: type) -> str:
    """An extension's class that names no module seems to be a builtin. Those of Python's own are in lower case."""
    is_pythons = cls.__name__.islower() or cls in vars(builtins).values() or cls in vars(types).values()
    return cls.__module__ if cls.__module__ != "builtins" or is_pythons else ""


@remembered
def is_opaque(cls: type) -> bool:
    """Whether an instance may hold numbers that are not Python objects."""
    homes = {_home_of(base) for base in cls.__mro__ if is_written_in_c(base)}
    return not homes <= _CONTAINER_MODULES or issubclass(cls, bytearray | memoryview)


def are_apart(written: Sequence[Any], others: Reach) -> bool:
    """Whether each is found by no other path, and no other array lies over the memory of one."""
    holders = [id(_owner(each)) if isinstance(each, np.ndarray) else id(each) for each in written]
    seen = others.objects.keys() | {id(_owner(array)) for array in others.arrays}
    return len(set(holders)) == len(holders) and seen.isdisjoint(holders)


def _owner(array: np.ndarray) -> Any:
    """Of its memory, which need not be an array."""
    owner = root if (root := root_of(array)).base is None else root.base
    return owner.obj if isinstance(owner, memoryview) else owner
