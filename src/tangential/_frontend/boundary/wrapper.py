"""Writes the Python function that guards a call, enters its compiled code, and hands back the results and effects.

Beside the constants that the trace has named, it uses the names that `_runtime/linking.py` supplies.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from types import FunctionType
from typing import NamedTuple

from tangential._frontend.admission.class_guards import guard_classes
from tangential._frontend.boundary.effects import Boundary, can_span
from tangential._frontend.running import exchange, guards
from tangential._frontend.running.guards import aliased_write, any_share, holds_any, overlap, span, table_for_fits
from tangential._frontend.running.packing import Misfit
from tangential._frontend.state.code import Code, tuple_of
from tangential._frontend.state.kept import is_sparse
from tangential._frontend.state.plan import Decision
from tangential._frontend.state.preamble import Admitted
from tangential._frontend.state.trace import Trace
from tangential._frontend.values.queries import leaves_of, type_of
from tangential._frontend.values.stand_ins import Reference

_MOST_PAIRS = 64  # beyond which a set tells objects apart sooner


class Script(NamedTuple):
    """The statements that the runtime adds. `after` runs before the effects are handed over."""

    finish: Sequence[str]  # these return, given `result`
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    controls: Sequence[str] = ()  # more arguments for the native code
    recording: str = ""  # an expression, for the foreign code that has effects
    limit: str = ""  # an expression, for the bytes that the native code may use
    retries: Sequence[tuple[str, str]] = ()  # tests of an `error` that undo the call, each with what to return then


def write(boundary: Boundary, active: set[int], script: Script) -> str:
    """`active` has the positions of the parameters that are differentiated."""
    code, trace, inputs = Code(), boundary.trace, boundary.inputs
    guard_classes(inputs)
    records = bool(script.recording) and boundary.has_foreign_effects
    has_state = trace.observed.needs_exchange and (bool(inputs.handles) or trace.observed.rechecks)
    exchanges = has_state or boundary.exporter.needs_exchange or bool(inputs.linked or inputs.texts) or records
    with code.block("def run(function, arguments, keywords, settings)"):
        if exchanges:
            writes = boundary.writes_linked or any(isinstance(each.stand_in, Reference) for each in boundary.changed)
            given = f"Memory({script.limit}), [None] * {len(inputs.handles)}, {writes}"
            given += f", {inputs.name_of(tuple(inputs.texts))}" if inputs.texts else ""
            code.add(f"exchange = {inputs.name_of(exchange.Exchange)}({given})")
        with code.block("try"):
            code.add(*inputs.guards)
            _guard_arrays(code, boundary)
            _guard_identities(code, boundary)
            _guard_functions(code, boundary)
        with code.block(f"except {inputs.name_of((LookupError, AttributeError, ValueError, TypeError, Misfit))}"):
            code.add("return MISS")
        code.add("if settings is PROBE: return None")
        _refuse_aliases(code, boundary, active)
        _refuse_unsorted_matrices(code, trace)
        if records:
            code.add(f"exchange.recording = {script.recording}")
        code.add(*script.before)
        with code.block("try") if script.retries else nullcontext():
            _enter(code, boundary, script, exchanges)
        if script.retries:
            with code.block("except Exception as error"):
                code.add(f"if not any(retries := {_tests(script)}): raise", "r = memory = None")
            for at, (_, otherwise) in enumerate(script.retries):
                code.add(f"if r is None and retries[{at}]: return {otherwise}")
        code.add("memory = r[-1]", *script.after, *boundary.effects)
        if boundary.writes_linked and not trace.stage:
            code.add("exchange.write_back()")
        code.add(f"result = {boundary.result}", *script.finish)
    code.add(*inputs.definitions)
    return str(code)


def _tests(script: Script) -> str:
    return tuple_of(test for test, _ in script.retries)


def _variables(records: Iterable[Admitted]) -> str:
    return tuple_of(record.variable for record in records)


def _guard_arrays(code: Code, boundary: Boundary) -> None:
    """One native call stands for all the guards of the arrays, if they need no conversion."""
    inputs, written, expected = boundary.inputs, set(map(id, boundary.written)), []
    for record in inputs.arrays:
        array, is_written = record.value, id(record) in written
        if inputs.spans or not can_span(array) or (is_written and not array.flags.carray):
            return _guard_each_array(code, boundary)
        extents = [-extent.low if extent.constant is None else extent.constant for extent in record.stand_in.shape]
        expected += [is_written, array.dtype, array.ndim, *extents]
    if expected:
        table = inputs.define(f"{inputs.name_of(table_for_fits)}(*{inputs.name_of(tuple(expected))})")
        code.add(f"extents = fits{tuple_of([table, *(record.variable for record in inputs.arrays)])}")
        with code.block("if extents is not False"):
            code.add(f"{tuple_of(extent for record in inputs.arrays for extent in record.extents)} = extents")
            code.add(*(f"{record.variable}_data = {record.variable}" for record in inputs.arrays))
        with code.block("else"):
            _guard_each_array(code, boundary)


def _guard_each_array(code: Code, boundary: Boundary) -> None:
    inputs, spans = boundary.inputs, boundary.trace.plan.sites(Decision.SPANNED)
    code.add(*inputs.array_guards)
    for number, (_, members) in inputs.spans.items():
        code.add(f"span{number} = {inputs.name_of(span)}{_variables(members)}")
    for record in (*boundary.written, *boundary.viewed):
        if record.site not in spans and record.value.flags.c_contiguous:
            code.unless(f"not {record.variable}.flags.c_contiguous")
    for record in boundary.written:
        code.unless(f"{record.variable}.flags.writeable is not {record.value.flags.writeable}")
        group = spans.get(record.site, -1)
        if apart := [each for each in inputs.arrays if each is not record and spans.get(each.site) != group]:
            code.unless(f"{inputs.name_of(overlap)}({_variables([record])}, {_variables(apart)})")


def _guard_identities(code: Code, boundary: Boundary) -> None:
    inputs = boundary.inputs
    chosen = {id(each) for each in (*boundary.changed, *inputs.distinct)}
    by_class: dict[type, list[Admitted]] = defaultdict(list)
    for record in (*inputs.objects, *inputs.arrays):
        by_class[type(record.value)] += [record] * (record.value is not None)
    for alike in by_class.values():
        apart, others = ([each.variable for each in alike if (id(each) in chosen) is side] for side in (True, False))
        if len(apart) * len(alike) > _MOST_PAIRS:
            code.unless(f"len(set(map(id, {tuple_of(apart)})).difference(map(id, {tuple_of(others)}))) < {len(apart)}")
        elif pairs := [*itertools.combinations(apart, 2), *itertools.product(apart, others)]:
            code.unless(*(f"{one} is {other}" for one, other in pairs))


def _guard_functions(code: Code, boundary: Boundary) -> None:
    """Any function may take the place of one with its code. Those that were different have to stay so."""
    by_code: dict[int, list[Admitted]] = defaultdict(list)
    for record in (each for each in boundary.inputs.records() if type(each.value) is FunctionType):
        by_code[id(record.value.__code__)].append(record)
    for alike in (each for each in by_code.values() if len(each) > 1):
        code.unless(f"len(set({_variables(alike)})) < {len(alike)}")


def _refuse_aliases(code: Code, boundary: Boundary, active: set[int]) -> None:
    """What is written must have no path that would miss the write. One that is differentiated must have only one."""
    name = boundary.inputs.name_of

    def refuse(tests: list[str], what: str, use: str = "writes to it", is_final: bool = False) -> None:
        if tests:
            error = f"{name(aliased_write)}({name(boundary.location)}, {what!r}, {use!r})"
            otherwise = f"return versions().call_elsewhere((function, arguments, keywords), {error})"
            code.add(f"if {' or '.join(tests)}: {f'raise {error}' if is_final else otherwise}")

    for record in boundary.written:
        is_seeded = record.stand_in.pointer in boundary.inputs.seeded
        if is_seeded or boundary.positions[record.stand_in.pointer] in active:
            refuse(_tests_of_paths(boundary, record), "a differentiated value", is_final=is_seeded)
    refuse(_tests_of_items(boundary, active), "an item of a list")
    if (classes := boundary.trace.observed.unshared) and boundary.inputs.linked:
        others = _variables(each for each in boundary.inputs.objects if type(each.value) in classes)
        test = f"exchange.has_second_path({tuple_of(map(name, classes))}, {others})"
        refuse([test], "a differentiated object", "writes to it, or tells it from others")
    refuse(_tests_of_fields(boundary), "a field that is also an item of `vars()`")
    refuse(_tests_of_holders(boundary), "what a foreign object holds")


def _refuse_unsorted_matrices(code: Code, trace: Trace) -> None:
    inputs, name = trace.inputs, trace.inputs.name_of
    matrices = [variable for variable, value in inputs.foreign.items() if is_sparse(type(value))]
    handed_over = [each for each in matrices if each in trace.observed.holders.values()]
    expressions = set(inputs.expressions.values() if handed_over else ())
    read = [each for each in matrices if any(f"{each}.{part}" in expressions for part in guards.SPARSE_STORAGE)]
    for call in trace.observed.python_calls if read else ():
        if any(is_sparse(type_of(each)) for each in leaves_of(call.given)) and guards.may_sort(call.given[0]):
            test = f"{name(guards.is_unsorted)}({tuple_of(handed_over)}, {tuple_of(read)})"
            error = f"{name(guards.unsorted_matrix)}({name(call.location)})"
            return code.add(f"if {test}: return versions().call_elsewhere((function, arguments, keywords), {error})")


def _tests_of_paths(boundary: Boundary, record: Admitted) -> list[str]:
    inputs, spans = boundary.inputs, boundary.trace.plan.sites(Decision.SPANNED)
    members = inputs.spans[spans[record.site]][1] if record.site in spans else [record]
    if record.paths > 1:
        return ["True"]
    return [f"{inputs.name_of(any_share)}({_variables(members)})"] if len(members) > 1 else []


def _tests_of_items(boundary: Boundary, active: set[int]) -> list[str]:
    inputs, name = boundary.inputs, boundary.inputs.name_of
    if not inputs.linked or not boundary.has_effects:
        return []
    imported, items = "[given for given, _ in exchange.arrays]", boundary.writes_items
    given = [each for each in inputs.objects if each.value is not None]
    lists = [each for each in given if isinstance(each.value, list) and boundary.writes_linked]
    records = given if items else [*boundary.changed, *lists]
    tests = [f"{name(overlap)}({_variables(inputs.arrays if items else boundary.written)}, {imported})"]
    tests += [f"id({record.variable}) in exchange.imported" for record in records]
    if changed := [f"id({each.variable})" for each in boundary.changed if each.value is not None]:
        tests.append(f"not {{{', '.join(changed)}}}.isdisjoint(map(id, exchange.objects.copied))")
    if boundary.writes_linked:
        tests.append("not exchange.imported.keys().isdisjoint(map(id, exchange.objects.copied))")
    if items:
        tests.append(f"{name(any_share)}({imported})")
    if items and boundary.trace.observed.seeds_memory and not active.isdisjoint(inputs.linked):
        tests.append("exchange.shared")
    return tests


def _tests_of_fields(boundary: Boundary) -> list[str]:
    """A given dict may be the one in which a given object keeps its fields."""
    tests = []
    for objects, tables in (boundary.changed, boundary.inputs.objects), (boundary.inputs.objects, boundary.changed):
        own = [f"id({each.variable}.__dict__)" for each in objects if hasattr(each.value, "__dict__")]
        given = [each for each in tables if type(each.value) is dict]
        if own and given:
            tests.append(f"not {{{', '.join(own)}}}.isdisjoint(map(id, {_variables(given)}))")
    return tests


def _tests_of_holders(boundary: Boundary) -> list[str]:
    inputs, observed = boundary.inputs, boundary.trace.observed
    holders, any_may_change = observed.holders, observed.writes_parts
    if not holders or not (boundary.has_effects or any_may_change):
        return []
    written, altered = (inputs.arrays, inputs.objects) if any_may_change else (boundary.written, boundary.changed)
    arrays = _variables(each for each in written if not each.site.startswith(tuple(holders)))
    objects = _variables(each for each in altered if each.value is not None)
    if boundary.writes_linked or (any_may_change and inputs.linked):
        arrays += " + tuple(given for given, _ in exchange.arrays)"
        objects += " + (*exchange.objects.copied, *exchange.imported.values())"
    return [f"{inputs.name_of(holds_any)}({tuple_of(holders.values())}, {arrays}, {objects})"]


def _enter(code: Code, boundary: Boundary, script: Script, exchanges: bool) -> None:
    trace, inputs, journal = boundary.trace, boundary.inputs, boundary.journal
    arguments = [*inputs.parameters, *script.controls]
    if exchanges:
        code.add(f"exchange.objects[:{len(inputs.handles)}] = {tuple_of(inputs.handles)}")
        if trace.observed.rechecks:
            code.add(f"exchange.unchanged = lambda: all({tuple_of(inputs.stable)})")
    if exchanges or trace.observed.needs_exchange or journal.has_pointers or script.limit:
        code.add("memory = exchange.memory" if exchanges else f"memory = Memory({script.limit})")
        arguments = [*arguments, "memory"]
    journal.open(code)
    spans = trace.plan.sites(Decision.SPANNED)
    copied = [each.variable for each in boundary.written if each.site not in spans and each.value.flags.writeable]
    cleanup = [f"if {variable}_data is not {variable}: {variable}[...] = {variable}_data" for variable in copied]
    if trace.observed.needs_exchange and not exchanges:
        # Most callbacks only word an error, so the first that runs makes the exchange.
        cleanup.append(f"{inputs.name_of(exchange)}.RUNNING.pop(id(memory), None)")
    recovers = (journal.statements or boundary.writes_linked) and not trace.stage
    with ExitStack() as blocks:
        if recovers or cleanup:
            blocks.enter_context(code.block("try"))
        call = f"r = entry{tuple_of(arguments)}"
        code.add(*([f"with exchange: {call}", "exchange.forget()"] if exchanges else [call]))
    if recovers:
        with code.block("except BaseException as error"):
            recover = f"{inputs.name_of(journal.recovery(boundary.writes_linked))}(globals(), locals())"
            code.add(f"if not any({_tests(script)}): {recover}" if script.retries else recover, "raise")
    if cleanup:
        with code.block("finally"):
            code.add(*cleanup)
