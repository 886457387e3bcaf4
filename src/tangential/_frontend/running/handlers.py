"""The Python side of a callback from compiled code."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.running import exchange
from tangential._frontend.running.packing import Misfit, placeholders
from tangential._frontend.running.real_objects import fields_of
from tangential._frontend.running.recordings import Unrecorded
from tangential._frontend.values.layouts import ITEM
from tangential._frontend.values.queries import keys_of, type_name, type_of
from tangential._frontend.values.stand_ins import NOTHING, Array, Opaque, Reference, Scalar
from tangential._ir.nodes import Value
from tangential._source.origins import is_scientific, module_of
from tangential._source.stacks import Stack


@dataclass(frozen=True)
class MethodCall:
    name: str

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(receiver, self.name)(*arguments, **keywords)


def name_of(function: Any) -> str:
    if isinstance(function, MethodCall):
        return f".{function.name}"
    if isinstance(function, Opaque):
        function = function.example
    name = getattr(function, "__name__", None) or type(function).__name__
    name = getattr(function, "__qualname__", name).partition(".")[0] if name == "__init__" else name
    module = str(getattr(function, "__module__", None) or module_of(function))
    if isinstance(function, np.ufunc) and getattr(np, name, None) is not function:
        module = "scipy.special" if hasattr(sys.modules.get("scipy.special"), name) else ""
    public = ".".join(part for part in module.split(".") if not part.startswith("_"))
    return f"{public}.{name}" if is_scientific(module) else name


@dataclass(eq=False)
class Callback:
    """Runs one callback. If it raises one of `classes`, its first two results say which, and give the exception."""

    namespace: dict[str, Any]
    text: str  # an expression for the function, its arguments, the values of its keywords, and the expected extents
    names: tuple[str, ...]
    pattern: Any
    classes: list[type[BaseException]]
    description: str
    location: Location | None
    writes: bool = False
    rechecks: bool = False
    place: str = ""  # in a recording, if it is not to be run again
    reports: bool = False  # whether it may name its caller
    only_reads: bool = False
    is_guess: bool = False  # whether the type of its result is that of a trial, and may not hold for other inputs
    must_copy: bool = False  # whether it is an error if the result is a view of an argument
    _build: Any = None
    _stack: Any = None
    _exact: Any = None

    def __call__(self, memory: Any, *operands: Any) -> list[Any]:
        if self._build is None:
            self._exact = _class_in_one_slot(self.pattern)
            self._stack = self.reports and Stack(self.location)
            self._build = eval(f"lambda exchange, memory, r: {self.text}", self.namespace)
        if (current := exchange.RUNNING.get(id(memory))) is None:
            current = exchange.RUNNING[id(memory)] = exchange.Exchange(memory, [])
        current.forget()
        function, arguments, values, extents = self._build(current, memory, operands)
        watched = current.watched and [(each, fields_of(each)) for each in current.watched.values()]
        if self.reports and isinstance(function, MethodCall):
            function, arguments = getattr(arguments[0], function.name), arguments[1:]
        if self.names:
            function = functools.partial(function, **dict(zip(self.names, values)))
        if self.reports:
            function = functools.partial(self._stack.call, function)
        recording = current.recording if self.place else None
        result: Any
        try:
            if recording:
                call = functools.partial(function, *arguments)
                result = current.quietly(recording.run, self.place, call, self.writes and (arguments, values))
            else:
                result = current.quietly(function, *arguments)
        except tuple(self.classes) as error:
            code = next(code for code, cls in enumerate(self.classes, 1) if isinstance(error, cls))
            return [code, current.handle(error), *placeholders(self.pattern)]
        except AttributeError as error:
            vars(error)["is_wrong_guess"] = self.is_guess
            raise
        if self.writes or self.rechecks or watched:
            self._check_effects(current, watched)
        if self.must_copy and is_view((*arguments, *values), result):
            message = f"{self.description} has returned its argument's own memory, which this function then writes"
            raise DifferentiationError("foreign-write", message, self.location, "pass it a copy")
        slots: list[Any] = [0, 0.0] if self.classes else []
        if type(result) is self._exact and (self._exact is not int or int.bit_length(result) < 64):
            return [*slots, result]
        try:
            if self.is_guess and not _casts_faithfully(result, self.pattern):
                raise Misfit
            if self.pattern is not NOTHING:
                current.pack(self.pattern, result, slots, iter(extents))
        except Misfit:
            if recording and recording.lacks(self.place):
                raise Unrecorded(self.location) from None
            found = f"a `{type(result).__name__}`"
            found = f"an array of {result.dtype} with shape {result.shape}" if type(result) is np.ndarray else found
            message = f"{self.description} returned {found}, where {_describe(self.pattern)} was expected"
            if isinstance(self.pattern, Array) and np.ndim(result) == 2 and self.pattern.ndim == 1:
                message += "; annotate it tg.Matrix"
            are_arrays = isinstance(result, np.ndarray) and isinstance(self.pattern, Array)
            misfit: Any = (ValueError if are_arrays else TypeError)(message)
            misfit.is_wrong_guess = self.is_guess
            raise misfit from None
        return slots

    def _check_effects(self, current: exchange.Exchange, watched: Any) -> None:
        for array, narrow in current.narrowed if self.writes else ():
            array[...] = narrow
        changed = self.rechecks and current.unchanged is not None and not _holds(current.unchanged)
        for each, before in watched:
            after = fields_of(each)
            has_new_keys = list(keys_of(after)) != list(keys_of(before))
            changed |= has_new_keys or any(after[key] is not before[key] for key in keys_of(before))
        if changed:
            message = (
                f"{self.description} runs in Python, and changed a variable or an object that compiled code is using"
            )
            raise DifferentiationError("foreign-write", message, self.location, "have it return the new value instead")


def is_wrong_guess(error: BaseException) -> bool:
    return getattr(error, "is_wrong_guess", False)


def none_unless(test: Callable[..., Any], *arguments: Any) -> Any:
    return test(*arguments) or None


def is_view(sources: Iterable[Any], result: Any) -> bool:
    parts = [
        part for part in (result if isinstance(result, tuple | list) else [result]) if isinstance(part, np.ndarray)
    ]
    return any(np.may_share_memory(part, each) for each in sources if isinstance(each, np.ndarray) for part in parts)


def _class_in_one_slot(pattern: Any) -> type | None:
    """The class of the results that need no packing."""
    cls = type_of(pattern) if isinstance(pattern, Scalar) and not pattern.mixture else None
    return cls if cls in (float, int, bool, np.float64) else None


def _casts_faithfully(result: Any, pattern: Any) -> bool:
    """A bool or a short int does not behave as the wider number that it could be made."""
    if isinstance(result, tuple) and isinstance(pattern, tuple):
        return all(map(_casts_faithfully, result, pattern))
    if isinstance(result, list) and isinstance(pattern, Reference) and pattern.layout.is_list:
        return all(_casts_faithfully(item, pattern.layout.pattern(ITEM)) for item in result[:1])
    is_typed = isinstance(result, np.ndarray | np.generic | bool) and isinstance(pattern, Array | Scalar)
    if not is_typed or getattr(pattern, "mixture", None) or (found := np.result_type(result)) == pattern.dtype:
        return True
    return found.itemsize >= 4 and np.can_cast(found, pattern.dtype)


def _holds(condition: Any) -> bool:
    try:
        return bool(condition())
    except (LookupError, AttributeError, ValueError):
        return False


def _describe(pattern: Any) -> str:
    if isinstance(pattern, Array):
        is_shaped = any(isinstance(extent, Value) for extent in pattern.shape)
        return f"an array of {pattern.dtype} with rank {pattern.ndim}" + " and the shape of its value" * is_shaped
    has_parts = not isinstance(pattern, Scalar | Opaque | None)
    return f"a `{type_name(pattern)}`" + " of the same structure" * has_parts


@functools.cache
def reported(module: str) -> type:
    return type(f"object of {module}", (Reported,), {"__module__": module})


class _AnyInstance(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return True


class Reported(metaclass=_AnyInstance):
    """The base of made-up classes, of which only the module is known."""
