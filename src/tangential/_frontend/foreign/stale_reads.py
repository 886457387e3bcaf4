"""Refusing a call into Python whose code could read what compiled code has written.

The caller's objects and globals take their new values when the whole call ends. Python gets copies of those that it is
handed, but a function of the user's can also find the old ones by itself, through its globals and its closure.
"""

from __future__ import annotations

import functools
import gc
import types
from collections.abc import Iterable, Iterator
from typing import Any

from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary import worlds
from tangential._frontend.boundary.effects import Boundary
from tangential._frontend.boundary.forbidding import forbid
from tangential._frontend.running.captures import names_in
from tangential._frontend.running.guards import held_by
from tangential._frontend.running.handlers import MethodCall
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.state.trace import PythonCall, Trace
from tangential._frontend.values.compounds import Closure
from tangential._frontend.values.holes import Record
from tangential._frontend.values.layouts import reachable
from tangential._frontend.values.queries import keys_of
from tangential._frontend.values.stand_ins import Abstract, Object, Opaque, Reference
from tangential._source.origins import is_library, module_of

_TEXT_METHODS = "__repr__", "__str__", "__format__"
_CONSTRUCTORS = "__new__", "__init__", "__post_init__", "__init_subclass__"
_HOLDERS: tuple[type, ...] = (
    list,
    tuple,
    dict,
    set,
    types.SimpleNamespace,
    types.CellType,
    types.MethodType,
    functools.partial,
)
_HOLDERS += (property, staticmethod, classmethod)
_DATA = float, int, str, complex, bytes, types.NoneType


class StaleReads:
    """Made at the end of a trace, before its functions are lifted."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.reaches = trace, [] if trace.plan.is_stale else list(map(_Reach, trace.observed.python_calls))

    def forbid_derivatives(self) -> None:
        """A write to an array is seen at once, but its derivative is not. A rule answers for what it reads."""
        trace, inputs = self.trace, self.trace.inputs
        arrays = [each for each in inputs.arrays if each.stand_in.pointer not in inputs.seeded]
        for reach in (each for each in self.reaches if each.found and not each.call.is_ruled):
            if reached := tuple(each.stand_in for each in arrays if reach.includes(each)):
                with trace.builder.inside(region := reach.call.region):
                    count = len(region.operations)
                    forbid(trace, reached, None, _refusal(reach.call, "a differentiated value from an array"))
                added, region.operations[count:] = region.operations[count:], []
                position = next((at for at, each in enumerate(region.operations) if each is reach.call.operation), None)
                if position is not None:
                    region.operations[position:position] = added

    def require_none(self, boundary: Boundary) -> None:
        in_memory = [each for each in boundary.changed if isinstance(each.stand_in, Reference)]
        items = self.trace.inputs.described if boundary.writes_items else {}
        for reach in (each for each in self.reaches if each.found or each.entries):
            changed = *reach.call.changed, *in_memory, *boundary.written_lists
            if any(map(reach.includes, changed)) or not items.keys().isdisjoint(reach.found.keys()):
                raise _refusal(reach.call, "the old value of what this function has changed")


def _refusal(call: PythonCall, what: str) -> DifferentiationError:
    message = f"{call.operation.attributes.description} runs in Python, where it may read {what}"
    return DifferentiationError("unsupported", message, call.location, "pass that value as an argument")


class _Reach:
    """What the user's code can find from one call. A class or a module gives the members that such code names."""

    def __init__(self, call: PythonCall) -> None:
        self.call = call
        self.found: dict[int, Any] = {}
        self.entries: set[tuple[int, str]] = set()  # by the identity of a class, or of a module's globals
        self._names: set[str] = set()
        self._spaces: dict[int, Any] = {}
        pending = [root for part in _parts(call.given, set()) for root in self._roots(part)]
        while pending:
            fresh = {id(each): each for each in pending if not isinstance(each, _DATA) and id(each) not in self.found}
            self.found |= fresh
            pending = [child for each in fresh.values() for child in self._children(each)]
            pending += [member for space in self._spaces.values() for member in self._members(space, self._names)]

    def includes(self, record: Admitted) -> bool:
        return record.entry in self.entries if record.entry else id(record.value) in self.found

    def _roots(self, part: Any) -> Iterable[Any]:
        if isinstance(part, Closure):
            return self._named(part.label.code, part.label.globals)
        if isinstance(part, Object | Record | Reference):
            return self._methods(part.cls)
        if isinstance(part, Opaque):
            return [part.example] if part.is_given and not worlds.is_table(part) else []
        if isinstance(part, MethodCall):
            self._names.add(part.name)
        return [] if isinstance(part, Abstract | tuple) else [part]

    def _members(self, space: Any, names: Iterable[str]) -> list[Any]:
        """Those that have not been taken yet."""
        table = space if isinstance(space, dict) else vars(space)
        new = [name for name in names if (id(space), name) not in self.entries]
        self.entries.update((id(space), name) for name in new)
        return [table[name] for name in new if name in table]

    def _named(self, code: types.CodeType, space: dict[str, Any]) -> list[Any]:
        if is_library(space.get("__name__") or ""):
            return []
        self._names.update(names := set(names_in(code)))
        return self._members(space, names)

    def _methods(self, cls: type, is_made: bool = False) -> list[Any]:
        """Those that Python or a library calls by itself."""
        own = [each for each in cls.__mro__ if not is_library(each.__module__)]
        self._spaces |= {id(each): each for each in own}
        inherited = {name for each in cls.__mro__[:-1] if own and each not in own for name in vars(each)}

        def is_called(name: str) -> bool:
            if name in _CONSTRUCTORS:
                return is_made
            return name in _TEXT_METHODS or name in inherited or (name.startswith("__") and not self.call.gives_text)

        return [member for each in own for name, member in vars(each).items() if is_called(name) and callable(member)]

    def _children(self, value: Any) -> Iterable[Any]:
        if isinstance(value, types.FunctionType):
            kept = *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__
            return () if is_library(module_of(value)) else (*kept, *self._named(value.__code__, value.__globals__))
        if isinstance(value, types.ModuleType):
            self._spaces |= {} if is_library(value.__name__) else {id(vars(value)): vars(value)}
            return ()
        if isinstance(value, type):
            return self._methods(value, is_made=True)
        if isinstance(value, _HOLDERS) or not is_library(type(value).__module__):
            return *(each for each in gc.get_referents(value) if each is not type(value)), *self._methods(type(value))
        # A logger, say, holds the user's filters. It may also hold old arguments, which it will not read again.
        return filter(_is_hook, held_by([value]).values())


def _is_hook(value: Any) -> bool:
    cls = type(value)
    return not is_library(cls.__module__) and any(is_library(base.__module__) for base in cls.__mro__[1:-1])


def _parts(value: Any, seen: set[Object]) -> Iterator[Any]:
    for part in reachable(value):
        yield part
        if isinstance(part, Object) and part not in seen:
            seen.add(part)
            yield from _parts(tuple(part.fields[key] for key in keys_of(part.fields)), seen)
