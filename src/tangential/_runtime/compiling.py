"""Making a version of a function for a call. This is where the compiler is imported, which a warm start never does."""

from __future__ import annotations

import functools
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tangential._autodiff import MOST_THRIFT, Report, Tapes
from tangential._declarations.requests import NeverReturns, Tier, WritesMore
from tangential._diagnostics import DifferentiationError, users_location
from tangential._findings import Findings, is_too_wide
from tangential._frontend.boundary import wrapper
from tangential._frontend.entry import Traced, trace_call
from tangential._frontend.running.handlers import is_wrong_guess
from tangential._frontend.running.recordings import Recording
from tangential._frontend.state.plan import Plan
from tangential._frontend.state.preamble import lasting
from tangential._frontend.syntax import binding, resuming
from tangential._runtime import budget, linear_maps, manifolds, pipeline, rehearsals
from tangential._runtime.linking import Version
from tangential._runtime.specializations import Call, Versions

_ONE_MODE_ERRORS = ("missing-rule", "forward-hook")
_EITHER_MODE = ("jacobian", "hessian", "hessian_vector_product")  # or their sparse kinds
_RECURSION_LIMIT = 12_000

_nesting = threading.local()


@contextmanager
def compilation() -> Iterator[None]:
    """With room for the recursion that mirrors the user's calls. Afterwards the frontend holds nothing of theirs."""
    depth, limit = getattr(_nesting, "depth", 0), sys.getrecursionlimit()
    try:
        _nesting.depth = depth + 1
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        yield
    except RecursionError:
        message = "this code or its arguments nest too deeply to compile"
        fix = "keep a long chain of objects in a list, and split a long expression into statements"
        raise DifferentiationError("too-large", message, pipeline.callers_location(), fix) from None
    finally:
        sys.setrecursionlimit(limit)
        _nesting.depth = depth
        if not depth:
            binding.forget_definitions()
            resuming.machine_for.cache_clear()


def attempt(
    versions: Versions, call: Call, finish: Callable[[Traced], tuple[Report, Any]]
) -> tuple[Traced, Report, Any]:
    """Trace, and `finish`. A function with sparse matrices or minima is tried with and without recipes."""
    # A rehearsal might compile without them, but would then have the matrices of the point that it has moved from.
    first = traced, report, _ = _in_each_mode(versions, call, finish, bool(versions.rehearsal))
    if not report.errors or not traced.trace.observed.could_use_recipes:
        return first
    second = _in_each_mode(versions, call, finish, not versions.rehearsal)
    return first if second[1].errors else second


def _in_each_mode(
    versions: Versions, call: Call, finish: Callable[[Traced], tuple[Report, Any]], uses_recipes: bool
) -> tuple[Traced, Report, Any]:
    """A Jacobian whose rules serve only one mode is tried again in each."""
    plan, outcomes = Plan(versions.rehearsal, versions.plans.get(id(call.arguments))), []
    plan.uses_recipes = uses_recipes
    with compilation():
        for plan.mode in (None, "reverse", "forward"):
            traced = trace_call(versions.request, *call, plan, versions.history)
            report, product = finish(traced)
            outcomes.append((traced, report, product))
            may_differ = versions.request.kind.endswith(_EITHER_MODE) or traced.trace.observed.operators
            if not report.errors or not may_differ or any(each.code not in _ONE_MODE_ERRORS for each in report.errors):
                break
    return outcomes[0] if report.errors else outcomes[-1]


def make_version(versions: Versions, call: Call) -> tuple[Version, Traced, Report]:
    def finish(traced: Traced) -> tuple[Report, Any]:
        if versions.request.writable is not None and not traced.trace.observed.errors:
            _require_no_effects(traced, versions.request.writable)
        shows_nan = traced.nan_test is not None and not traced.trace.observed.operators
        quick = versions.quick and shows_nan and _can_run_twice(traced)
        report, native = pipeline.build(
            traced, pipeline.Options(quick, versions.trace_nonfinite, versions.watches, versions.thrift)
        )
        return report, (native, quick)

    traced, report, (native, quick) = attempt(versions, call, finish)
    if report.errors:
        raise combined(report.errors)
    if not traced.returns and versions.fallback and versions.fallback.can_serve(NeverReturns(), call.function):
        raise NeverReturns
    if versions.request.tier == Tier.PART:
        report.warnings = []
    if traced.trace.observed.manifolds and not versions.rehearsal:
        along_path = Versions(versions.request._replace(kind="differential", wrt=None, has_aux=False), False)
        along_path.watches = False
        given = getattr(call.function, "__self__", call.function), call.arguments, dict(call.keywords)
        manifolds.validate(traced.trace.observed.manifolds, given, along_path.call)
    script = _within_budget(_script(versions, traced, report, quick), versions, traced, report.tapes)
    script = _with_wider_ints(_with_other_types(script, versions, traced), versions, traced)
    source = wrapper.write(traced.boundary, report.active_parameters, script)
    facts = [(lasting(site), fact) for site, fact in traced.trace.inputs.facts.items()]
    code = compile(source, "<compiled call>", "exec")
    return Version(code, traced.trace.inputs.namespace, native[0], native[1], facts), traced, report


def _require_no_effects(traced: Traced, writable: int) -> None:
    boundary = traced.boundary
    changed = [each.site for each in (*boundary.written, *boundary.changed)]
    changed += boundary.given_in_memory() if boundary.writes_linked else ()
    sites = (re.match(r"argument (\d+)", site) for site in changed)
    positions = {int(site[1]) if site else -1 for site in sites} - set(range(writable))
    if any(each.has_foreign_effects for function in traced.program.functions() for each in function.body.skeleton()):
        positions = {-1}
    if positions:
        raise WritesMore(positions)


def _script(versions: Versions, traced: Traced, report: Report, quick: bool) -> wrapper.Script:
    """In it, `versions()` is the holder of this version."""
    name, kind, boundary, finish = traced.trace.inputs.name_of, versions.request.kind, traced.boundary, []
    first = len(boundary.exporter.operands)  # of the findings among the outputs
    if traced.escaping is not None:
        kind = f"value_with_{kind.removeprefix('value_with_')}" if versions.rehearsal else kind
        escape = functools.partial(linear_maps.escaped, kind, traced.escaping.bare)
        finish.append(f"result = {name(escape)}(executable, exchange, memory, r[-2], result)")
    saved = _saved(traced)
    if versions.rehearsal:
        finish.append(f"return {name(rehearsals.outcome_of)}(r[{first}:], memory, {name(report.watched)}, result)")
        before = [f"settings.saved.extend({saved})"]
        return wrapper.Script(finish, before, (), rehearsals.CONTROLS, "settings.recording")
    call, after = "(function, arguments, keywords)", []
    if quick:
        after.append(f"if {traced.nan_test}: return versions().call_guarded{call}")
    if report.watched is None:
        return wrapper.Script([*finish, "return result"], after=after)
    recording = "exchange.recording" if boundary.has_foreign_effects else None
    if kind == "vmap" and not recording:
        after.append(f"if r[{first}]: return versions().call_in_turn({call}, saved)")
        return wrapper.Script(["return result"], [f"saved = {saved}"], after)
    has_nan = traced.nan_test or traced.escaping is not None
    found = f"r[{first}:{first + len(Findings._fields)}], {has_nan}, {traced.trace.observed.deepest > 1}"
    after.append(f"mend = r[{first}] and versions().review({call}, {found}, saved, {recording})")
    finish.append("return mend(result) if mend else result")
    makes_recording = f"settings or {name(Recording)}()" if recording else ""
    return wrapper.Script(finish, [f"saved = {saved}"], after, recording=makes_recording)


def _within_budget(script: wrapper.Script, versions: Versions, traced: Traced, tapes: Tapes) -> wrapper.Script:
    """A call that runs out of memory is undone, and made again with more checkpoints. Its recording goes with it."""
    name, boundary = traced.trace.inputs.name_of, traced.boundary
    is_last = versions.thrift == MOST_THRIFT or (versions.thrift > 0 and not tapes.can_shrink)
    limit = f"{name(budget.limit)}({is_last})"
    script = script._replace(controls=[*script.controls, *[limit] * bool(versions.thrift)])
    # To be undone, a call has to copy the arrays that it writes, which a mere sweep over them would feel.
    if versions.rehearsal or not (versions.thrift or tapes.recur or (tapes.places and not boundary.has_effects)):
        return script
    call, (script, recording) = "(function, arguments, keywords)", _undoable(script, traced)
    before = list(script.before)
    if not versions.thrift:
        is_known = f"versions().overflows and (other := versions().for_size({call}))"
        before.insert(0, f"if {is_known}: return other.call{call}")
    places = list(dict.fromkeys(str(users_location(place)) for place in tapes.places))
    failure = name((tuple(places), tapes.obstacle)) if is_last else None
    overflow = f"{name(budget.is_overflow)}(error)", f"versions().call_in_less({call}, saved, {recording}, {failure})"
    return script._replace(before=before, limit=limit, retries=[overflow])


def _with_other_types(script: wrapper.Script, versions: Versions, traced: Traced) -> wrapper.Script:
    """Likewise a call in which a foreign result lacks the type that it had for the data of an earlier call."""
    name, calls = traced.trace.inputs.name_of, traced.trace.observed.python_calls
    if versions.rehearsal or not any(each.operation.attributes.handler.is_guess for each in calls):
        return script
    script, recording = _undoable(script, traced)
    test = f"{name(is_wrong_guess)}(error) and versions().may_guess_again(arguments)"
    retry = test, f"versions().call_retyped((function, arguments, keywords), saved, {recording})"
    return script._replace(retries=[*script.retries, retry])


def _with_wider_ints(script: wrapper.Script, versions: Versions, traced: Traced) -> wrapper.Script:
    """Likewise a call whose ints outgrow 64 bits, if undoing it costs the other calls nothing."""
    boundary, name = traced.boundary, traced.trace.inputs.name_of
    if versions.rehearsal or boundary.has_foreign_effects or (not script.before and boundary.overwritten() != "()"):
        return script
    test = f"{name(is_too_wide)}(error) and versions().fallback and (wide := error)"
    saved = "saved" if script.before else "()"
    retry = f"versions().call_with_wider_ints((function, arguments, keywords), {saved}, wide)"
    return script._replace(retries=[*script.retries, (test, retry)])


def _undoable(script: wrapper.Script, traced: Traced) -> tuple[wrapper.Script, str | None]:
    """One that keeps `saved` and records its foreign calls, with the expression for that recording if it has any."""
    script = script._replace(before=script.before or [f"saved = {_saved(traced)}"])
    if not traced.boundary.has_foreign_effects:
        return script, None
    makes_recording = script.recording or f"settings or {traced.trace.inputs.name_of(Recording)}(False)"
    return script._replace(recording=makes_recording), "exchange.recording"


def _saved(traced: Traced) -> str:
    """An expression for the caller's arrays that may be written, with copies of them."""
    boundary = traced.boundary
    return f"{boundary.inputs.name_of(rehearsals.save)}({boundary.overwritten()})" if boundary.has_effects else "()"


def _can_run_twice(traced: Traced) -> bool:
    operations = (operation for function in traced.program.functions() for operation in function.body.skeleton())
    return not any(operation.has_foreign_effects for operation in operations) and not traced.boundary.has_effects


def combined(errors: list[DifferentiationError]) -> DifferentiationError:
    """The first error, with the others as notes."""
    errors[0]._others += errors[1:]
    for other in errors[1:]:
        errors[0].add_note(f"\n{other}")
    return errors[0]
