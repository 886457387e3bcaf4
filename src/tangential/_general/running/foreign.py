"""Calls of code that has no hooks and no derivative. It runs exactly as often as in Python.

It is denied by default. If it can reach a differentiated value, the numbers that it makes or changes are poisoned, and
its other results are tainted. If it also has effects outside, so is whatever comes in from outside afterwards.
"""

from __future__ import annotations

import functools
import inspect
import io
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tangential._frontend.running.handlers import name_of
from tangential._general.running import swapping
from tangential._general.running.modules import Trust, is_written_in_c, runs_as_it_is, trust_in
from tangential._general.running.reach import INERT, Reach, is_opaque
from tangential._general.state.places import Loss, refusal
from tangential._general.state.run import Run, suspended
from tangential._general.state.shadows import SCALARS, is_inexact, plain, renewed, root_of
from tangential._source.origins import is_generated, is_library, module_of
from tangential._source.reach import is_hook, kept_by_library

GIVE_A_RULE = "give it a rule with @tg.derivative, or pass its arguments through tg.without_derivative"
_TO_TEXT = {"str", "repr", "ascii", "format", "format_map", "__mod__", "__str__", "__repr__", "__format__"}
# The exceptions among the functions of pure modules.
_WITH_EFFECTS = {"open", "input", "print", "breakpoint", "tofile", "fromfile", "_load_from_filelike", "TextReader"}
_WITH_EFFECTS |= {"spawn"}
_CLOCKS = {"now", "today", "utcnow"}


def receiver_of(function: Any) -> Any:
    receiver = getattr(function, "__self__", None)
    return None if isinstance(receiver, types.ModuleType | type) else receiver


def _trust(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Trust:
    name, receiver = getattr(function, "__name__", None), receiver_of(function)
    stream = keywords.get("file") or sys.stdout if function is print else receiver
    if any(stream is each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)) and stream is not None:
        return Trust.SINK
    is_bound_in_c = receiver is not None and type(function) is not types.MethodType
    owners = (each for each in type(receiver).__mro__ if name in vars(each) and is_written_in_c(each))
    owner = next(owners, type(receiver))
    module = owner.__module__ if is_bound_in_c else module_of(getattr(function, "__func__", function))
    if (trust := trust_in(str(module))) is not Trust.PURE:
        return trust
    makes_generator = module.startswith("numpy.random") and (name == "default_rng" or isinstance(function, type))
    is_unseeded = makes_generator and all(each is None for each in (*arguments, *keywords.values()))
    return Trust.READS if name in _WITH_EFFECTS or is_unseeded else Trust.CLOCK if name in _CLOCKS else trust


def call(run: Run, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    trust, roots = _trust(function, arguments, keywords), [function, *arguments, *keywords.values()]
    make_call = functools.partial(function, *arguments, **keywords)
    with suspended():
        if run.shown and type(receiver_of(function)) is io.StringIO and function.__name__.startswith(("getv", "read")):
            return _poisoned(run, run.recording.call(_key(function), make_call), loss_for(str))
        if trust is Trust.INSPECTS:
            return make_call()
        if trust in (Trust.SINK, Trust.CLOCK):
            return _show(run, function, make_call, roots[1:])
        before = Reach(run.shadows, roots + run.exposed * (trust is Trust.UNKNOWN))
        if trust is Trust.PURE and not before.is_pure and getattr(function, "__name__", None) not in _TO_TEXT:
            trust = Trust.READS
        trust = Trust.PURE if is_generated(function) or module_of(function).startswith("namedtuple_") else trust
        if trust is Trust.PURE:
            note_writes(run, before)
            if not before.is_active:
                return made(run, make_call())
        result = _Call(run, function, trust, roots, before).outcome(make_call)
        return made(run, result) if trust is Trust.PURE else result


def made(run: Run, result: Any) -> Any:
    """A rehearsal makes its own iterator too, so it may advance that."""
    if hasattr(type(result), "__next__"):
        run.made[id(result)] = result
    return result


def note_writes(run: Run, reach: Reach) -> None:
    for each in reach.objects.values():
        if not isinstance(each, (*SCALARS, int, str, tuple, type, types.BuiltinFunctionType, types.FunctionType)):
            run.journal.note(each)


def _key(function: Any, arguments: Any = ()) -> Hashable:
    """What a call in a rehearsal has in common with its counterpart in the real run."""
    return name_of(function), *(each for each in arguments if type(each) in (int, bool) and abs(each) < 2**31)


def _show(run: Run, function: Any, make_call: Callable[[], Any], given: list[Any]) -> Any:
    """A sink may be asked for what it was shown, or for what it has made of that."""
    receiver = receiver_of(function)
    package = _sink_of(module_of(getattr(function, "__func__", function))) or _sink_of(type(receiver).__module__)
    hooks = _hooks_of(run, function if receiver is None else receiver, given) if package == "logging" else []
    before = Reach(run.shadows, hooks) if hooks and Reach(run.shadows, given).is_active else None
    arrays = [(each, each.tobytes()) for each in before.arrays] if before else []
    result = run.recording.call(_key(function), make_call, may_repeat=True)
    if before:
        message = "the result depends on a number that a handler of this log has stored"
        stored = refusal("opaque-call", message, "keep the number in the function itself")
        _denied_if_new(run, hooks, before.objects, stored)
        for array in (each for each, old in arrays if each.tobytes() != old):
            _poisoned(run, array, stored)
    if trust_in(module_of(function)) is not Trust.CLOCK and io.StringIO in (type(sys.stdout), type(sys.stderr)):
        package = package or "sys"
    loss = run.shadows.loss_of(receiver) or run.shown.get(package)
    if not loss and (package or result is not None) and Reach(run.shadows, given).is_active:
        loss = loss_for(function)
        run.shown.update({package: loss} if package else {})
    if result is None or not loss:
        return result
    parts = list(result) if type(result) in (list, tuple) else [result]
    parts = [denied(run, np.array(each) if type(each) is np.ndarray else each, (), loss) for each in parts]
    return type(result)(parts) if type(result) in (list, tuple) else parts[0]


def _hooks_of(run: Run, logger: Any, given: list[Any]) -> list[Any]:
    """The user's handlers and filters, which run with no hooks of ours, and may store what they are shown."""
    if id(logger) not in run.loggers:
        run.loggers[id(logger)] = logger, list(filter(is_hook, kept_by_library(logger)))
    hooks = run.loggers[id(logger)][1]
    if any(map(is_hook, given)):  # it may be about to gain one
        run.loggers.clear()
    return hooks


def _sink_of(module: object) -> str:
    return str(module).partition(".")[0] if trust_in(str(module)) is Trust.SINK else ""


def loss_for(function: Any) -> Loss:
    if getattr(function, "__name__", None) in _TO_TEXT:
        message = "a differentiated value reaches the result through a string"
        return refusal("string-conversion", message, "keep the number itself")
    name, error = name_of(function), swapping.why_unhooked(getattr(function, "__func__", function))
    if error is None:
        why = "whose derivative is not known" if is_library(module_of(function)) else "which has no Python source"
        return refusal("opaque-call", f"cannot differentiate `{name}`, {why}", GIVE_A_RULE)
    if error.stale:
        return refusal("stale-source", error.reason, "reload the module, or restart Python")
    message = f"cannot differentiate a function with no source: {error.reason}"
    return refusal("no-source", message, "define it with `def` in a file, or give it a rule with @tg.derivative")


def _poisoned(run: Run, value: Any, loss: Loss) -> Any:
    """The value, or an equal scalar, since the one that was returned may be in use as a constant."""
    if is_inexact(value):
        return run.shadows.poison(value if isinstance(value, np.ndarray) else renewed(value), loss)
    if _may_hide_numbers(value):
        run.shadows.taint(root_of(value) if isinstance(value, np.ndarray) else value, loss)
    return value


def denied(run: Run, result: Any, given: Any, loss: Loss) -> Any:
    """The result of a call that could not be followed, with no derivative for what it has added to `given`."""
    return _denied_if_new(run, result, Reach(run.shadows, given).objects, loss)


def attribute(run: Run, holder: Any, name: str) -> Any:
    """A tainted object may make it now, and keep it. Any object of a sink may hold what that was shown."""
    if (loss := run.shadows.taints.get(id(holder)) or run.shown.get(_sink_of(type(holder).__module__))) is None:
        return getattr(holder, name)
    old = Reach(run.shadows, [holder]).objects
    result = getattr(holder, name)
    return result if inspect.isroutine(result) else _denied_if_new(run, result, old, loss)


def _denied_if_new(run: Run, result: Any, old: dict[int, Any], loss: Loss) -> Any:
    result = result if id(result) in old else _poisoned(run, result, loss)
    for value in Reach(run.shadows, [result]).objects.values():
        if id(value) not in old:
            _deny_in_place(run, value, loss)
    return result


def _deny_in_place(run: Run, value: Any, loss: Loss) -> None:
    if not run.shadows.is_active(value):
        run.shadows.poison(value, loss) if is_inexact(value) else _poisoned(run, value, loss)


def _may_hide_numbers(value: Any) -> bool:
    """Counts and positions are steps, like `floor`."""
    if isinstance(value, str):
        return any(map(str.isdigit, value))
    if isinstance(value, int):
        return abs(value) > 2**31
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "SUTV" or (value.dtype.itemsize == 1 and value.dtype.kind in "iu")
    if isinstance(value, (*INERT, type, types.FunctionType, types.ModuleType, np.ufunc)):
        return False
    is_generator = isinstance(value, types.GeneratorType | types.CoroutineType)
    return isinstance(value, bytes) or is_generator or is_opaque(type(value)) or runs_as_it_is(type(value).__module__)


class _Call:
    """One that has effects outside, or can reach a differentiated value."""

    def __init__(self, run: Run, function: Any, trust: Trust, roots: list[Any], before: Reach) -> None:
        self.run, self.function, self.trust, self.roots, self.before = run, function, trust, roots, before
        self.loss = (before.loss or loss_for(function)) if before.is_active else run.leak
        self.arrays = [(each, each.tobytes()) for each in map(plain, before.arrays) if each.flags.writeable]
        self.sizes = [(each, len(each)) for each in roots if type(each) in (list, dict)]

    def outcome(self, make_call: Callable[[], Any]) -> Any:
        run, key, result = self.run, _key(self.function, self.roots), None
        run.calls["with no derivative", name_of(self.function)] += self.before.is_active
        try:
            with swapping.paused() if self.trust is Trust.THREADS else suspended():
                result = make_call() if self.trust is Trust.PURE else self._recorded(key, make_call)
        finally:
            changed = [array for array, old in self.arrays if array.tobytes() != old]
            if self.trust is not Trust.PURE:
                self._note_effects(key, changed)
            result = self._deny(result, changed, self.loss) if self.loss else result
        return result

    def _recorded(self, key: Hashable, make_call: Callable[[], Any]) -> Any:
        """A rehearsal cannot ask again whether a number is zero. It can find out whether the answer matters."""
        run, result = self.run, self.run.recording.call(key, make_call)
        if not isinstance(result, int | float | np.bool_ | np.number):
            return result
        if self.before.is_active and any(map(self._has_zero, self.before.objects.values())):
            run.doubts.note(key, run.doubts.unrepeatable)
        return type(result)(not result) if key in run.contradicted else result

    def _has_zero(self, value: Any) -> bool:
        if not is_inexact(value) or (nodes := self.run.shadows.of(value)) is None:
            return False
        return bool(np.any((np.asarray(value) == 0) & (nodes != 0)))

    def _note_effects(self, key: Hashable, changed: list[np.ndarray]) -> None:
        run, receiver = self.run, receiver_of(self.function)
        if not run.recording.is_replay:
            if changed or any(len(container) != size for container, size in self.sizes):
                run.recording.forget(key)
            if isinstance(receiver, io.IOBase) and key[0].startswith("write"):  # type: ignore[index]
                receiver.flush()  # the recording keeps it open, where Python might have dropped it
        if self.loss and self.before.is_active:
            message = f"{self.loss.message}; the result depends on what came in from outside after that"
            run.leak = run.leak or self.loss._replace(message=message)
            if self.trust is Trust.THREADS:
                message = "a differentiated value is handed to another thread or process"
                run.refusal = refusal("opaque-call", message, "use a plain loop, or tg.summed_value_with_gradient")

    def _may_tell(self, result: Any) -> bool:
        """Whether it may be a guard or a fine measure, as an int may, or the length of a selection."""
        if not is_inexact(result):
            return isinstance(result, int | np.generic | np.ndarray)
        return np.ndim(result) == 1 and any(each.ndim == 1 and len(each) > len(result) for each in self.before.arrays)

    def _deny(self, result: Any, changed: list[np.ndarray], loss: Loss) -> Any:
        run, old, is_pure = self.run, self.before.objects, self.trust is Trust.PURE
        old_roots = {id(root_of(each)) for each in self.before.arrays}
        # A write cannot be seen if it stores the numbers that were there, as a second call with one buffer does.
        if self.before.is_active and (self.trust is Trust.UNKNOWN or type(self.function).__name__ == "fortran"):
            changed = [array for array, _ in self.arrays]
        elif is_pure and result is None:
            changed += [array for array, _ in self.arrays if not run.shadows.is_active(array)]
        for array in changed:
            if array.dtype.kind in "fcSUTV":
                _poisoned(run, array, loss)
        # An object in C can keep what it is given, or be filled as an argument of a call that gives nothing.
        filled = self.roots[1:] if result is None and self.before.is_active else []
        for holder in (receiver_of(self.function), *(each for each in filled if is_opaque(type(each)))):
            if holder is not None and not isinstance(holder, _VALUES):
                _poisoned(run, holder, loss)

        def is_new(value: Any) -> bool:
            return id(value) not in old and not (isinstance(value, np.ndarray) and id(root_of(value)) in old_roots)

        def deny(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(deny, value))
            if self.before.is_active and self._may_tell(value):
                run.doubts.note(name_of(self.function), run.doubts.slight)
                if isinstance(value, int | np.integer | np.bool_):
                    run.doubts.follow_step(lambda: np.asarray(value, float))
            is_kept = is_pure and not is_new(value) and (run.shadows.is_active(value) or not is_inexact(value))
            return value if is_kept else _poisoned(run, value, loss)

        result, returned = deny(result), Reach(run.shadows, [result]).objects
        for value in Reach(run.shadows, [result, *self.roots]).objects.values():
            # A cache inside unknown code may give back what it already held.
            if is_new(value) or (not is_pure and id(value) in returned):
                _deny_in_place(run, value, loss)
        return result


_VALUES = (*SCALARS, np.ndarray, np.generic, np.ufunc, int, str, bytes)
