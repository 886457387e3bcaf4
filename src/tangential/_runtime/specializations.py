"""The compiled versions of each function, and getting another when none of them fits a call."""

from __future__ import annotations

import functools
import gc
import sys
import threading
import traceback
import types
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tangential._declarations import registry
from tangential._declarations.requests import Operator, Request
from tangential._diagnostics import DifferentiationError, Location
from tangential._frontend.running.guards import MISS, PROBE
from tangential._platform.frames import with_room
from tangential._platform.processes import register_at_fork
from tangential._protocols.batches import map_in_python
from tangential._protocols.lifetimes import Lease
from tangential._source import patches

if TYPE_CHECKING:
    from tangential._findings import Rehearsal
    from tangential._frontend.state.plan import Plan
    from tangential._runtime.linking import Run, Version

# Arrays of the caller's, each beside a copy of what it held.
Saved = list[tuple[np.ndarray, np.ndarray]]

_MOST_VERSIONS, _MOST_GUESSES = 32, 16
_MOST_PARTS, _DEEPEST = 16, 4
_MOST_FUNCTIONS = 512
_lock = threading.RLock()


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.RLock()


register_at_fork(after_in_child=_forget_other_threads)


def lock() -> threading.RLock:
    return _lock


@contextmanager
def exclusively() -> Iterator[None]:
    """One thread compiles at a time. The compiler is imported, and runs, with the user's patches off."""
    with _lock, patches.lifted():
        collects, is_first = gc.isenabled(), "tangential._runtime.linking" not in sys.modules
        gc.disable()  # the compiler makes objects by the million, and a collection would find nearly all alive
        try:
            yield
        finally:
            if is_first and not gc.get_freeze_count():
                # What is left is mostly its modules. This makes them old without the two collections that would.
                gc.freeze()
                gc.unfreeze()
            if collects:
                gc.enable()


class Call(NamedTuple):
    function: Any
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


def outline(value: Any, depth: int = _DEEPEST) -> Any:
    """Enough of a value to tell whether the compiler would refuse it again. A wrong guess costs only time."""
    cls = type(value)
    if isinstance(value, np.ndarray):
        return cls, value.dtype, value.ndim
    if isinstance(value, type | types.BuiltinFunctionType | np.ufunc | str | bool) or not depth:
        return value if isinstance(value, str | bool) else id(value) if depth else cls
    parts: Any = getattr(value, "__dict__", {}).values() if not isinstance(value, types.ModuleType) else ()
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
        return value.__code__, *(outline(each, depth - 1) for each in cells)
    if isinstance(value, types.MethodType | functools.partial):
        parts = (value.__func__, value.__self__) if isinstance(value, types.MethodType) else (value.func, *value.args)
    elif isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    return cls, frozenset(outline(part, depth - 1) for part, _ in zip(parts, range(_MOST_PARTS)))


class Versions:
    """`runs` holds the most recently used first. It is replaced and never changed, so calls need no lock."""

    def __init__(
        self, request: Request, trace_nonfinite: bool, rehearsal: Rehearsal | None = None, thrift: int = 0
    ) -> None:
        self.thrift = thrift  # how far its loops are checkpointed
        self.thriftier: Versions | None = None
        self.guesses = 0  # how many other holders have been tried, whose foreign results had other types
        self.retyped: Versions | None = None
        self.overflows: dict[Hashable, None] = {}  # the sizes of the latest calls that ran out of memory
        self.request, self.trace_nonfinite, self.rehearsal = request, trace_nonfinite, rehearsal
        self.rehearsals: dict[Rehearsal, Versions] = {}
        self.plans: dict[int, Plan] = {}  # by the identity of its arguments, while a call that has compiled runs
        self.experience: Any = None  # of examining its calls
        self.colouring: Any = None  # of its latest sparse Jacobian
        self.runs: tuple[Lease[Run], ...] = ()
        self.version = registry.version
        self.history: dict[object, set[Any]] = {}
        self.count = 0  # of the versions so far
        self.quick, self.watches = not trace_nonfinite, True
        self.fallback: Any = None  # takes the calls that the compiler refuses
        self.watch: object = None  # forgets these versions when their code or class is freed

    def call(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any], settings: Any = None) -> Any:
        runs = self.runs if self.version == registry.version else ()
        for lease in runs:
            if (run := lease()) is not None and (result := run(function, arguments, keywords, settings)) is not MISS:
                if lease is not runs[0] and self.runs is runs:
                    self.runs = (lease, *(other for other in runs if other is not lease))
                return result
        call = Call(function, arguments, keywords)
        try:
            if not (run := self.fallback and self.fallback.route(call)):
                with exclusively():
                    is_new = self.runs is runs or self.version != registry.version or not self.runs
                    run = with_room(self._add, call) if is_new else self.call
        except Exception as error:
            if not (run := self.fallback and self.fallback.accept(error, call)):
                raise (error.with_traceback(None) if isinstance(error, DifferentiationError) else error) from None
        try:
            result = run(*call, settings)
        finally:
            if not self.rehearsal:
                self.plans.pop(id(arguments), None)
        if result is MISS:
            message = "an argument or a global changes each time that it is read, or two lists share their objects"
            return self.call_elsewhere(call, DifferentiationError("unsupported", message, None, "pass a plain copy"))
        return result

    def _add(self, call: Call) -> Run:
        from tangential._runtime import linking, owners, warm_starts

        asked = *self.request[:3], self.request.writable
        options = asked, self.trace_nonfinite, self.rehearsal, self.quick, self.watches, self.thrift, self.count
        key, holder = warm_starts.key_for((options, self.guesses), call), weakref.ref(self)
        if (version := warm_starts.load(key, call)) is not None:
            run = linking.link(version, versions=holder)
            with patches.put_back():
                version = None if run(*call, PROBE) is MISS else version
        if version is None:
            version = self._compile(key, call)
            run = linking.link(version, versions=holder)
        if self.rehearsal:
            from tangential._runtime.rehearsals import forgiving

            run = forgiving(run)
        for site, fact in version.facts:
            self.history.setdefault(site, set()).add(fact)
        alive = [lease for lease in self.runs if lease() is not None and self.version == registry.version]
        self.runs = (Lease(run, owners.owner_among(version.namespace.values())), *alive)[:_MOST_VERSIONS]
        self.version, self.count = registry.version, self.count + 1
        return run

    def _compile(self, key: str, call: Call) -> Version:
        from tangential._backend import support

        support.prepare()
        from tangential._runtime import compiling, saving

        version, traced, report = compiling.make_version(self, call)
        for warning in report.warnings:
            warnings.warn_explicit(warning, None, warning.filename or "<unknown>", warning.lineno or 0)
        if not report.warnings:
            saving.save(key, version, traced.trace)
        if not self.rehearsal:
            self.plans[id(call.arguments)] = traced.trace.plan
        traced.program.entry.body.dismantle()
        traced.trace.builder.dismantle()
        return version

    def review(self, call: Call, *found: Any) -> Callable[[Any], Any]:
        """The call has come to a point where the path that it took may not give the derivative."""
        from tangential._runtime import corrections

        def rehearse(kind: Rehearsal, settings: Any) -> Any:
            known = self.rehearsals
            versions = known.get(kind) or known.setdefault(kind, Versions(self.request, False, kind, self.thrift))
            versions.plans, versions.guesses = self.plans, self.guesses
            return versions.call(*call, settings)

        self.experience = self.experience or corrections.Experience()
        return corrections.review(self.request, rehearse, self.experience, *found)

    def for_size(self, call: Call) -> Versions | None:
        """Those that a call like this one has needed, if these are known to run out of memory."""
        from tangential._runtime import budget

        if (budget.setting(), budget.size_of(call[1:])) not in self.overflows or self.thriftier is None:
            return None
        return self.thriftier.for_size(call) or self.thriftier

    def call_in_less(self, call: Call, saved: Saved, recording: Any, failure: Any) -> Any:
        """The call has run out of memory. `failure` is what to say if nothing more can be done."""
        from tangential._runtime import budget

        restore(saved)
        if failure:
            raise budget.exhausted(*failure)
        self.overflows = dict.fromkeys([(budget.setting(), budget.size_of(call[1:])), *self.overflows][:_MOST_VERSIONS])
        self.thriftier = self.thriftier or Versions(self.request, self.trace_nonfinite, None, self.thrift + 1)
        self.thriftier.guesses = self.guesses
        return self.thriftier.call(*call, recording and recording.resumed())

    def may_guess_again(self, arguments: tuple[Any, ...]) -> bool:
        """A version that was traced for this very call has the best guess that there is."""
        return id(arguments) not in self.plans and self.guesses < _MOST_GUESSES

    def call_retyped(self, call: Call, saved: Saved, recording: Any) -> Any:
        """A foreign result has another type than in the trial, as when a frame's column is now of floats."""
        restore(saved)
        self.retyped = self.retyped or Versions(self.request, self.trace_nonfinite, None, self.thrift)
        # The general tier could not replay the foreign calls so far.
        self.retyped.guesses, self.retyped.fallback = self.guesses + 1, None if recording else self.fallback
        return self.retyped.call(*call, recording and recording.resumed())

    def call_elsewhere(self, call: Call, error: DifferentiationError) -> Any:
        """Compiled code cannot take these values, as when it would write to a copy of what has another path."""
        if not (run := self.fallback and self.fallback.accept_once(error, Call(*call))):
            raise error
        return run(*call)

    def call_with_wider_ints(self, call: Call, saved: Saved, error: OverflowError) -> Any:
        """Python's own have no limit."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = Location(frame.filename, frame.lineno or 0, frame.name)
        refusal = DifferentiationError("unsupported", str(error), place, "compute this with floats")
        if not (run := self.fallback.accept_once(refusal, Call(*call))):
            raise error
        restore(saved)
        return run(*call)

    def call_in_turn(self, call: Call, saved: Saved) -> Any:
        """A member of a batch has a doubt. Alone it can be examined and mended, and among the others it could hide."""
        restore(saved)
        return map_in_python(self.request.wrt, *call)

    def call_guarded(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        """A derivative held a NaN, which may be only zero times infinity. From now on that is guarded against."""
        self.quick, self.runs = False, ()
        return self.call(function, arguments, keywords)


def restore(saved: Saved) -> None:
    for array, contents in saved:
        array[...] = contents


def _identity(function: Any) -> tuple[object, Any]:
    """What functions that may share compiled code have in common: how they wrap it, and the code or class inside."""
    if isinstance(function, types.FunctionType):
        return None, function.__code__
    if isinstance(function, Operator):
        wrapping: object = function._request
        inner = function._function
    elif isinstance(function, types.MethodType | functools.partial):
        wrapping, inner = type(function), function.__func__ if isinstance(function, types.MethodType) else function.func
    else:
        is_unique = isinstance(function, type) or not hasattr(function, "__dict__")
        return is_unique, function if is_unique else type(function)
    further, innermost = _identity(inner)
    return (wrapping, further), innermost


_table: dict[object, Versions] = {}


def versions_of(request: Request, function: Any, trace_nonfinite: bool = False) -> Versions:
    wrapping, innermost = _identity(function)
    key = request, wrapping, id(innermost), trace_nonfinite
    if (found := _table.get(key)) is None:
        found = _table[key] = Versions(request, trace_nonfinite)
        if isinstance(innermost, type | types.CodeType):
            found.watch = weakref.ref(innermost, functools.partial(_table.pop, key))
        if len(_table) > _MOST_FUNCTIONS:
            _table.pop(next(iter(_table.copy())), None)
    return found
