"""The compiled versions of each function, and making another when none of them fits a call."""

from __future__ import annotations

import functools
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tangential import _backend
from tangential._autodiff import Findings, Rehearsal, Report
from tangential._declarations import registry
from tangential._declarations.requests import Operator, Request
from tangential._diagnostics import DifferentiationError
from tangential._frontend.boundary import wrapper
from tangential._frontend.boundary.wrapper import Script
from tangential._frontend.entry import Traced, compiling, trace_call
from tangential._frontend.running.guards import MISS
from tangential._frontend.running.recordings import Recording
from tangential._frontend.state.plan import Plan
from tangential._frontend.syntax import resuming
from tangential._frontend.syntax.binding import forget_definitions
from tangential._protocols.lifetimes import Lease
from tangential._runtime import corrections, linear_maps, manifolds, owners, pipeline, rehearsals
from tangential._runtime.examination import Experience
from tangential._source import patches

Run = Callable[[Any, tuple[Any, ...], Mapping[str, Any], Any], Any]
_MOST_VERSIONS = 32
_MOST_FUNCTIONS = 512
_ONE_MODE_ERRORS = ("missing-rule", "forward-hook")
_EITHER_MODE = ("jacobian", "hessian", "hessian_vector_product")

_nesting = threading.local()


@contextmanager
def compilation() -> Iterator[None]:
    """Afterwards the frontend holds nothing of the user's, whether or not it has succeeded."""
    with compiling():
        depth = getattr(_nesting, "depth", 0)
        try:
            _nesting.depth = depth + 1
            yield
        except RecursionError:
            message = "this code or its arguments nest too deeply to compile"
            fix = "keep a long chain of objects in a list, and split a long expression into statements"
            raise DifferentiationError("too-large", message, pipeline.callers_location(), fix) from None
        finally:
            _nesting.depth = depth
            if not depth:
                forget_definitions()
                resuming.machine_for.cache_clear()


class Versions:
    """`runs` holds the most recently used first. It is replaced and never changed, so calls need no lock."""

    def __init__(self, request: Request, trace_nonfinite: bool, rehearsal: Rehearsal | None = None) -> None:
        self.request, self.trace_nonfinite, self.rehearsal = request, trace_nonfinite, rehearsal
        self.rehearsals: dict[Rehearsal, Versions] = {}
        self.experience = Experience()
        self.runs: tuple[Lease[Run], ...] = ()
        self.version = registry.version
        self.history: dict[object, set[Any]] = {}
        self.quick, self.watches = not trace_nonfinite, True
        self.watch: object = None  # forgets these versions when their code or class is freed

    def call(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any], settings: Any = None) -> Any:
        runs = self.runs if self.version == registry.version else ()
        for lease in runs:
            if (run := lease()) is not None and (result := run(function, arguments, keywords, settings)) is not MISS:
                if lease is not runs[0] and self.runs is runs:
                    self.runs = (lease, *(other for other in runs if other is not lease))
                return result
        try:
            with compilation():
                is_new = self.runs is runs or self.version != registry.version or not self.runs
                run = self._compile(function, arguments, keywords) if is_new else self.call
        except DifferentiationError as error:
            raise error.with_traceback(None) from None
        if (result := run(function, arguments, keywords, settings)) is MISS:
            raise RuntimeError(
                "an argument or a global changes each time that it is read, so it cannot be compiled for"
            )
        return result

    def attempt(
        self, function: Any, arguments: Any, keywords: Any, finish: Callable[[Traced], tuple[Report, Any]]
    ) -> Any:
        """Trace, and `finish`. A Jacobian whose rules serve only one mode is tried again in each."""
        plan, first = Plan(self.rehearsal), None
        for plan.mode in (None, "reverse", "forward"):
            with patches.lifted():
                traced = trace_call(self.request, function, arguments, keywords, plan, self.history)
                report, product = finish(traced)
            first = first or (traced, report, product)
            if not report.errors:
                return traced, report, product
            may_differ = self.request.kind in _EITHER_MODE or traced.trace.observed.operators
            if not may_differ or not all(error.code in _ONE_MODE_ERRORS for error in report.errors):
                break
        return first

    def _compile(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Run:
        def finish(traced: Traced) -> tuple[Report, Any]:
            shows_nan = traced.nan_test is not None and not traced.trace.observed.operators
            quick = self.quick and shows_nan and _can_run_twice(traced)
            report, executable = pipeline.build(traced, pipeline.Options(quick, self.trace_nonfinite, self.watches))
            return report, (executable, quick)

        traced, report, (executable, quick) = self.attempt(function, arguments, keywords, finish)
        if report.errors:
            raise combined(report.errors)
        if traced.trace.observed.manifolds and not self.rehearsal:
            along_path = Versions(self.request._replace(kind="differential", wrt=None, has_aux=False), False)
            along_path.watches = False
            manifolds.validate(
                traced.trace.observed.manifolds,
                (getattr(function, "__self__", function), arguments, dict(keywords)),
                along_path.call,
            )
        inputs, script = traced.trace.inputs, self._script(traced, report, executable, quick)
        source = wrapper.write(traced.boundary, report.active_parameters, script)
        memory = _backend.Memory()
        inputs.namespace.update(entry=executable.entry, Memory=type(memory), __name__=__name__)
        inputs.namespace.update(
            MISS=MISS, exchange=None, fits=memory.fits, instance=memory.instance, unshared=memory.unshared
        )
        exec(compile(source, "<compiled call>", "exec"), inputs.namespace)
        run: Run = inputs.namespace.pop("run")
        run = rehearsals.forgiving(run) if self.rehearsal else run
        for site, fact in inputs.facts.items():
            self.history.setdefault(site, set()).add(fact)
        for warning in report.warnings:
            warnings.warn_explicit(warning, None, warning.filename or "<unknown>", warning.lineno or 0)
        alive = [lease for lease in self.runs if lease() is not None and self.version == registry.version]
        self.runs = (Lease(run, owners.owner_among(inputs.namespace.values())), *alive)[:_MOST_VERSIONS]
        self.version = registry.version
        return run

    def _script(self, traced: Traced, report: Report, executable: Any, quick: bool) -> Script:
        name, kind, boundary, finish = traced.trace.inputs.name_of, self.request.kind, traced.boundary, []
        first = len(boundary.exporter.operands)  # of the findings among the outputs
        if traced.escaping is not None:
            kind = f"value_with_{kind.removeprefix('value_with_')}" if self.rehearsal else kind
            escape = functools.partial(linear_maps.escaped, kind, traced.escaping.bare, executable)
            finish.append(f"result = {name(escape)}(exchange, memory, r[-2], result)")
        saved = f"{name(rehearsals.save)}({boundary.overwritten()})" if boundary.has_effects else "()"
        if self.rehearsal:
            finish.append(f"return {name(rehearsals.outcome_of)}(r[{first}:], memory, {name(report.watched)}, result)")
            return Script(finish, [f"settings.saved.extend({saved})"], (), rehearsals.CONTROLS, "settings.recording")
        call, after = "function, arguments, keywords", []
        if quick:
            after.append(f"if {traced.nan_test}: return {name(weakref.WeakMethod(self._guarded))}()({call})")
        if report.watched is None:
            return Script([*finish, "return result"], after=after)
        recording = "exchange.recording" if boundary.has_foreign_effects else None
        has_nan = traced.nan_test or traced.escaping is not None
        found = f"r[{first}:{first + len(Findings._fields)}], {has_nan}, {traced.trace.observed.deepest > 1}"
        review = f"{name(weakref.WeakMethod(self._review))}()({call}, {found}, saved, {recording})"
        finish.append("return mend(result) if mend else result")
        after.append(f"mend = r[{first}] and {review}")
        return Script(finish, [f"saved = {saved}"], after, recording=f"{name(Recording)}()")

    def _review(
        self,
        function: Any,
        arguments: Any,
        keywords: Any,
        outputs: Any,
        has_nan: bool,
        is_nested: bool,
        saved: Any,
        recording: Any,
    ) -> Callable[[Any], Any]:
        """The call has come to a point where the path that it took may not give the derivative."""

        def rehearse(kind: Rehearsal, settings: rehearsals.Settings) -> Any:
            versions = self.rehearsals.get(kind) or self.rehearsals.setdefault(
                kind, Versions(self.request, False, kind)
            )
            return versions.call(function, arguments, keywords, settings)

        findings = Findings(*outputs) if has_nan else Findings(*outputs)._replace(poles=0.0)
        rehearser = rehearsals.Rehearser(rehearse, saved, recording, findings.turns, is_nested)
        return corrections.review(self.request.kind, self.request.has_aux, rehearser, findings, self.experience)

    def _guarded(self, function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        """A derivative held a NaN, which may be only zero times infinity. From now on that is guarded against."""
        self.quick, self.runs = False, ()
        return self.call(function, arguments, keywords)


def _can_run_twice(traced: Traced) -> bool:
    operations = (operation for function in traced.program.functions() for operation in function.body.walk())
    impure = any(
        o.name == "callback" and not o.attributes["pure"] and o.attributes["description"] != "raise" for o in operations
    )
    return not impure and not traced.boundary.has_effects


def combined(errors: list[DifferentiationError]) -> DifferentiationError:
    """The first error, with the others as notes."""
    for other in errors[1:]:
        errors[0].add_note(f"\n{other}")
    return errors[0]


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
            found.watch = weakref.ref(innermost, lambda _: _table.pop(key, None))
        if len(_table) > _MOST_FUNCTIONS:
            _table.pop(next(iter(_table.copy())), None)
    return found
