"""Tracing the linear map of a rule, a transpose or a hook, and checking what it returns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tangential._declarations import Rule
from tangential._diagnostics import DifferentiationError, users_location
from tangential._frontend.admission import examples
from tangential._frontend.calculus import ports
from tangential._frontend.data_model import iteration
from tangential._frontend.machine import flow, heap
from tangential._frontend.natives import copying
from tangential._frontend.rules.linearity import Flaw, Linearity
from tangential._frontend.running.python_rules import is_base_tangent, rule_error
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.position import Level
from tangential._frontend.state.trace import Trace
from tangential._frontend.tangents import protocol_functions
from tangential._frontend.tangents.structures import Walk, class_of, stored_parts
from tangential._frontend.values.holes import Record
from tangential._frontend.values.numbers import as_scalar, is_number
from tangential._frontend.values.queries import is_list, keys_of, leaves_of, parts_of, type_name, with_parts
from tangential._frontend.values.stand_ins import Array, Cells, Object, Opaque, Reference, Variant
from tangential._ir.nodes import Attributes, Failure, Op, Operation, Value
from tangential._protocols import StructTangent, fieldwise_tangent_type, is_struct

Complaint = Callable[[str], DifferentiationError]


def at_levels(trace: Trace, levels: Sequence[Level], linear: Level | None, step: object) -> Any:
    return trace.at(trace.node, step, len(levels), levels=tuple(levels), linear=linear)


def each(trace: Trace, step: str, function: Callable[[Any], Any], values: Any) -> list[Any]:
    """Each value's objects get sites of their own."""
    results = []
    for position, value in enumerate(values):
        with at_levels(trace, trace.here.levels, trace.here.linear, (step, position)):
            results.append(function(value))
    return results


def _traced(trace: Trace, body: Callable[[], Any]) -> tuple[flow.Ending, list[Operation]]:
    region, mark = trace.builder.region, len(trace.builder.region.operations)
    with trace.at(handlers=()):
        return flow.run(trace, body), region.operations[mark:]


def _named(name: str, operations: Sequence[Operation]) -> Iterator[Operation]:
    for operation in operations:
        inner = (inner for region in operation.regions for inner in region.walk())
        yield from (candidate for candidate in (operation, *inner) if candidate.name == name)


def without_foreign_values(trace: Trace, body: Callable[[], Any]) -> Any:
    """Tangents cannot be followed through opaque objects, or through what foreign code may write."""
    ending, operations = _traced(trace, body)
    if any(map(_is_untyped, _named(Op.CALLBACK, operations))):
        trace.refuse("this code passes tangents to foreign code", "let it run in Python")
    return flow.proceed(trace, ending)


def _complaining(complain: Complaint, exception: Any, text: str) -> DifferentiationError:
    return complain(str(exception(text)))


def must_return(trace: Trace, body: Callable[[], Any], complain: Complaint, rewords: bool = False) -> Any:
    """A map that always raises would have no effect on tangents, and so be dropped. `rewords` its other failures."""
    ending, operations = _traced(trace, body)
    checks = list(_named(Op.CHECK, operations))
    if ending.is_dead:
        if not checks:
            raise complain("it never returns")
        failure, inventor = checks[-1].attributes.failure, examples.Inventor(trace)
        error = failure.exception(failure.template.format(*(inventor.integer(x, 0) for x in checks[-1].operands[1:])))
        raise complain(str(error) if rewords else f"it raises {type(error).__name__}: {error}")
    for check in checks if rewords else ():
        failure = check.attributes.failure
        reworded = Failure(functools.partial(_complaining, complain, failure.exception), failure.template)
        check.attributes = check.attributes._replace(failure=reworded)
    return flow.proceed(trace, ending)


def conformed(trace: Trace, value: Any, tangent: Any, complain: Complaint) -> Any:
    """The tangent, once it is known to fit the value. That of a base class leaves the other fields zero."""
    cls, found = class_of(value), class_of(tangent)
    if is_struct(cls) and issubclass(found, StructTangent) and is_base_tangent(found, fieldwise_tangent_type(cls)):
        fields = stored_parts(trace, protocol_functions.zero_tangent(trace, value)) | stored_parts(trace, tangent)
        tangent = heap.new(trace, fieldwise_tangent_type(cls), fields, trace.site("widened"))

    def leaf(primal: Any, slope: Any) -> Any:
        if _kind(slope) == "c" and _kind(primal) != "c":
            raise complain("the value is real, but the tangent is complex")
        return primal

    must_return(trace, lambda: Walk(trace, "checked", leaf).visit(value, (tangent,)) and None, complain, rewords=True)
    return tangent


def _kind(leaf: Any) -> str:
    return as_scalar(leaf).dtype.kind if is_number(leaf) else getattr(getattr(leaf, "dtype", None), "kind", "")


def separated(trace: Trace, tangents: Any, count: int, complain: Complaint) -> Any:
    """The tangents of several parameters come in a tuple, and that of one comes bare."""
    if count == 1:
        return (tangents,)
    if isinstance(tangents, Opaque):
        trace.refuse("the type of this tangent is not known", "annotate it", "opaque-value")
    if not isinstance(tangents, tuple | Variant) and not is_list(tangents):
        raise complain(f"a `{type_name(tangents)}` stands where a tuple of {count} tangents is needed")
    return must_return(trace, lambda: iteration.destructure(trace, tangents, count, None), complain, rewords=True)


def _numbers_in(tangent: Any) -> Iterator[Value]:
    if is_number(tangent):
        yield from as_scalar(tangent).parts
    elif isinstance(tangent, Array):
        yield tangent.pointer
    for part in parts_of(tangent) or ():
        yield from _numbers_in(part)
    for key in keys_of(tangent.fields) if isinstance(tangent, Object) else ():
        yield from _numbers_in(tangent.fields[key])


def goes_by_body(trace: Trace, given: Any) -> bool:
    """Whether this call in a differential has been seen to take a tangent, to which no outer level's rule can apply."""
    if trace.plan.has(Decision.REFUSED, trace.site("on a tangent")):
        return True
    if trace.here.ruled_calls is not None:
        trace.here.ruled_calls.append((trace.site("on a tangent"), given))
    return False


def linear(
    trace: Trace, rule: Rule, body: Callable[[], Any], is_source: Callable[[Operation], bool], transposable: bool
) -> Any:
    """Refuses a map that is provably not linear. One that has to be `transposable` and is not goes to Python."""
    if rule.builtin:
        return body()
    calls_made: list[tuple[object, Any]] = []
    with trace.at(ruled_calls=calls_made if transposable else None):
        ending, operations = _traced(trace, body)
    linearity = Linearity(operations, is_source)
    tainted = [site for site, given in calls_made if any(map(linearity.varies, _numbers_in(given)))]
    trace.plan.retrace(Decision.REFUSED, *tainted)
    if flaw := linearity.flaw_in(_numbers_in(ending.result), rule.location):
        raise _nonlinear(rule, flaw)
    if transposable and (linearity.doubt or any(map(_is_untyped, linearity.foreign))):
        trace.refuse("this linear map cannot be compiled as one", "let it run in Python")
    return flow.proceed(trace, ending)


def _is_untyped(callback: Operation) -> bool:
    pattern = callback.attributes.handler.pattern if callback.runs_python else None
    parts = leaves_of(tuple(pattern.fields) if isinstance(pattern, Record) else pattern)
    return callback.attributes.writes or any(isinstance(part, Opaque) for part in parts)


def _nonlinear(rule: Rule, flaw: Flaw) -> DifferentiationError:
    fix = "a differential or pullback may only add tangents, and scale them by values that are not tangents"
    error = rule_error(rule, "nonlinear-map", f"this map is not linear: {flaw.problem}", fix)
    error._location = users_location(flaw.location) or rule.location
    return error


def is_tangent_at(level: Level) -> Callable[[Operation], bool]:
    return lambda operation: operation.name is Op.TANGENT_OF and operation.attributes.level == level.number


def keep_lists(trace: Trace, value: Any, seen: set[Object]) -> Any:
    """A pullback runs later, so it gets copies of the lists and objects in memory that it captures."""
    if isinstance(value, Reference) and value.cls is not Cells:
        return each(trace, f"kept {len(seen)}", lambda one: copying.copy_by_paths(trace, one), [value])[0]
    is_own = isinstance(value, Object) and value.born is trace.store.epochs[-1] and value.frozen is None
    if is_own and value not in seen:
        seen.add(value)
        for key in keys_of(value.fields) if value.cls is Cells else ():
            value.fields[key] = keep_lists(trace, value.fields[key], seen)
    elif parts := parts_of(value):
        return with_parts(value, [keep_lists(trace, part, seen) for part in parts])
    return value


class _Holder:
    """An adjoint must name its ports one by one, so the numbers of a value in memory share a single vector."""

    def __init__(self, trace: Trace, value: Any) -> None:
        self.trace, self.is_packed = trace, any(isinstance(leaf, Reference) for leaf in leaves_of(value))
        self.like = self.numbers = value
        if self.is_packed:
            zero = Walk(trace, "like", lambda leaf: protocol_functions.zero_tangent(trace, leaf), makes_tangent=False)
            self.like = zero.visit(value)
            self.numbers = ports.packed(trace, self.like, value)

    def numbers_of(self, tangent: Any) -> Any:
        return ports.packed(self.trace, self.like, tangent) if self.is_packed else tangent

    def tangent_from(self, numbers: Any) -> Any:
        return ports.unpacked(self.trace, self.like, numbers) if self.is_packed else numbers


def by_adjoint(
    trace: Trace,
    level: Level,
    points: list[Any],
    value: Any,
    pull_back: Callable[[Any], Any],
    complain: Complaint,
    rule: Rule | None = None,
) -> Any:
    """The tangent of `value`, by a linear map from those of `points` that is given by its transpose.

    Without a rule it is a hook, which need not be linear.
    """
    builder = trace.builder
    *holders, result = each(trace, "holder", lambda one: _Holder(trace, one), [*points, value])
    sources = each(trace, "source", lambda holder: ports.send(trace, level, holder.numbers), holders)
    target = ports.ports_for(trace, level, result.numbers)
    pointers = {leaf.pointer for leaf in leaves_of(target) if isinstance(leaf, Array)}

    def results() -> Any:
        (given,) = each(trace, "given", result.tangent_from, [ports.read(trace, target)])
        tangents = separated(trace, must_return(trace, lambda: pull_back(given), complain), len(points), complain)
        pairs = zip(holders, tangents, strict=True)
        return tuple(each(trace, "fit", lambda pair: conformed(trace, pair[0].like, pair[1], complain), pairs))

    def is_source(operation: Operation) -> bool:
        return operation.name is Op.LOAD and operation.operands[0] in pointers

    def body() -> None:
        tangents = results() if rule is None else linear(trace, rule, results, is_source, transposable=False)
        numbers = each(trace, "numbers", lambda pair: pair[0].numbers_of(pair[1]), zip(holders, tangents, strict=True))
        for source, tangent in zip(sources, numbers, strict=True):
            ports.write(trace, source, tangent, accumulate=True)

    arm = flow.run_inside(trace, builder.open(Op.ADJOINT), body)
    if any(changed is not trace.store.control for changed in arm.changes):
        message = "this runs in the reverse pass, where compiled code cannot change objects from outside"
        trace.refuse(message, "write to an array, or print")
    builder.emit(Op.ADJOINT, (), (), Attributes(level=level.number, linear=rule is not None), (arm.region,))
    return result.tangent_from(ports.read(trace, target))
