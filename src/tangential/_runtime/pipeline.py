"""From a traced program to native code, by way of the disk cache."""

from __future__ import annotations

import builtins
import json
import os
import sys
import traceback
from typing import Any, NamedTuple

from tangential import _backend, _optimize
from tangential._autodiff import Report, Tapes, differentiate
from tangential._backend.compiler import compile_program, prepare_support
from tangential._diagnostics import LIBRARY, Diagnostic, Location, users_location
from tangential._frontend.calculus.selection import HIGHER_ORDER
from tangential._frontend.entry import Traced
from tangential._ir.nodes import Failure, Op, Operation, Program
from tangential._ir.printer import to_text
from tangential._ir.verifier import verify
from tangential._runtime import cache
from tangential._runtime.tracebacks import Site
from tangential._watching import keep_fine_slopes, watch


class Options(NamedTuple):
    """If `quick`, zero times infinity gives NaN, and the caller has to try again without."""

    quick: bool = False
    trace_nonfinite: bool = False
    watches: bool = False
    thrift: int = 0
    is_explained: bool = False


def _optimizes() -> bool:
    return os.environ.get("TANGENTIAL_OPTIMIZE") != "0"


def transform(traced: Traced, options: Options, finish: bool = True) -> Report:
    """Optimizes and differentiates the program in place. The report has the trace's errors too."""
    program, trace = traced.program, traced.trace

    def verify_if_asked() -> None:
        if os.environ.get("TANGENTIAL_VERIFY") == "1" and not trace.observed.errors:
            verify(program)

    def between_levels(_: Program) -> None:
        verify_if_asked()
        if _optimizes():
            _optimize.optimize(program)

    verify_if_asked()
    program.may_call, program.keeps_history = len(program.functions()) > 1, options.is_explained
    try:
        (_optimize.prepare if _optimizes() else _optimize.lower)(program)
        verify_if_asked()
        keep_fine_slopes(program)
        rehearsal, trusted = trace.plan.rehearsal, trace.observed.in_moves
        watched = watch(program, rehearsal, trusted, options.quick and not rehearsal) if options.watches else None
        verify_if_asked()
        report = differentiate(program, between_levels, options.quick, options.trace_nonfinite, options.thrift)
        report.watched = watched
    except Exception:
        # What is left of a program with refused statements is differentiated only in the hope of more errors.
        if not trace.observed.errors:
            raise
        report = Report()
    report.errors = _distinct(_root_causes([*trace.observed.errors, *report.errors], trace.observed.doubts))
    report.errors.sort(key=_order_of_calls)
    # That a derivative is constant is no surprise.
    is_explained = report.errors or trace.observed.detaches
    doubted = [each for each in report.warnings if not (is_explained or each._request.endswith(HIGHER_ORDER))]
    report.warnings = _distinct([w for w in report.warnings if w.code != "constant-result" or w in doubted])
    report.warnings = [] if trace.stage else report.warnings
    if not report.errors:
        verify_if_asked()
        if finish and _optimizes():
            _optimize.finish(program, bool(options.thrift))
            verify_if_asked()
    return report


def _root_causes(errors: list[Any], doubts: list[Any]) -> list[Any]:
    """That the result of a call is opaque is not worth an error, if the call cannot be differentiated at all."""
    return errors if any(error.code in ("opaque-call", "no-source") for error in errors) else doubts + errors


def _order_of_calls(diagnostic: Diagnostic) -> list[int]:
    return [location.line for location in diagnostic._location.chain()][::-1] if diagnostic._location else []


def callers_location() -> Location | None:
    """For an error about a function that has no line of its own."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("tangential", "contextlib"):
            return Location(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def _distinct(diagnostics: list[Any]) -> list[Any]:
    found: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        location = diagnostic._location = users_location(diagnostic._location) or callers_location()
        place = location and (location.filename, location.line, location.column, location.end_column)
        found.setdefault((diagnostic.code, place), diagnostic)
    return list(found.values())


def _action(site: Operation) -> Any:
    return site.attributes.failure or site.attributes.handler


class _Sites:
    """Names each check and callback of the final program by what the traced one held, so that it can be stored."""

    def __init__(self, program: Program) -> None:
        operations = [operation for function in program.functions() for operation in function.body.walk()]
        self.locations: list[Location | None] = list({id(o.location): o.location for o in operations}.values())
        self.attributes = [_action(o) for o in operations if o.name is Op.CHECK or o.runs_python]
        self._places = {id(each): at for listed in (self.locations, self.attributes) for at, each in enumerate(listed)}
        self.key = " ".join(
            f"{self._places[id(o.location)]}{'l' * (getattr(o.location, 'function', '') == LIBRARY)}"
            for o in operations
        )
        places: dict[str, int] = {}
        self.key += str([places.setdefault(each.place(), len(places)) for each in self.locations if each])
        self.key += " ".join(str(self._places[id(each)]) for each in self.attributes)

    def number(self, location: Location | None) -> int | None:
        return None if location is None else self._places[id(location)]

    def location(self, number: int | None) -> Location | None:
        return None if number is None else self.locations[number]

    def describe(self, site: Any) -> list[Any]:
        """Raises LookupError if the site cannot be stored."""
        attribute = _action(site)
        location = self.number(site.location)
        if id(attribute) in self._places:
            return [self._places[id(attribute)], location]
        if site.name is not Op.CHECK or vars(builtins)[attribute.exception.__name__] is not attribute.exception:
            raise LookupError
        return [[attribute.exception.__name__, attribute.template], location]

    def restore(self, attribute: Any, location: int | None) -> Site:
        if isinstance(attribute, int):
            return Site(self.attributes[attribute], self.location(location))
        found = Failure(vars(builtins)[attribute[0]], attribute[1])
        return Site(found, self.location(location))


def build(traced: Traced, options: Options) -> tuple[Report, tuple[bytes, list[Site]] | None]:
    """With the object code and its sites, unless there are errors."""
    program = traced.program
    if traced.trace.observed.errors or traced.trace.observed.doubts:
        return transform(traced, options), None
    sites = _Sites(program)
    observed, rehearsal = traced.trace.observed, traced.trace.plan.rehearsal
    settings = [_backend.target_description(), options, _optimizes(), sorted(program.linked), program.replacements]
    settings += [observed.detaches, rehearsal, [location in observed.in_moves for location in sites.locations]]
    key = f"{settings}\n{sites.key}\n{to_text(program, bounds=True)}"
    if (data := cache.read(key)) is not None:
        heading, _, object_code = data.partition(b"\n")
        stored = json.loads(heading)
        watched = stored["watched"] and [sites.location(number) for number in stored["watched"]]
        report = Report(active_parameters=set(stored["active"]), watched=watched, tapes=Tapes(**stored["tapes"]))
        report.tapes.places = list(map(sites.location, stored["tapes"]["places"]))
        return report, (object_code, [sites.restore(*site) for site in stored["sites"]])
    prepare_support(program)
    report = transform(traced, options)
    if report.errors:
        return report, None
    compiled = compile_program(program)
    try:
        described = [sites.describe(site) for site in compiled.sites]
    except LookupError:
        described = None
    if described is not None and not report.warnings:
        watched = report.watched and [sites.number(location) for location in report.watched]
        entry = {"active": sorted(report.active_parameters), "sites": described, "watched": watched}
        entry["tapes"] = vars(report.tapes) | {"places": list(map(sites.number, report.tapes.places))}
        heading = json.dumps(entry).encode()
        cache.write(key, heading + b"\n" + compiled.object_code)
    return report, (compiled.object_code, [Site(_action(site), site.location) for site in compiled.sites])
